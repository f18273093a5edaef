"""Running the parts that a folder of receipts lacks, each as one task."""

import argparse
import dataclasses
import gc
import random
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mwpy
from mwpy_apps.common.arguments import AppParser
from mwpy_apps.footballpool import parts, receipts
from mwpy_apps.footballpool.claims import Claim
from mwpy_apps.footballpool.hooks import FootballPool
from mwpy_apps.footballpool.space import Space
from mwpy_apps.footballpool.statements import Rejected

FORMAT = 1
"""Of the master's state."""


@dataclasses.dataclass
class Part(mwpy.DataTask):
    """It has neither a receipt nor a code if a signal stopped it."""

    number: int
    count: int
    receipt: str = mwpy.result_field()
    code: list[str] = mwpy.result_field()


class PartWorker(mwpy.Worker):
    def unpack_worker_init_data(self, data: list[str]) -> None:
        self._arguments = data

    def execute_task(self, task: Part) -> None:
        arguments = [*self._arguments, "--check", f"--part={task.number}/{task.count}"]
        with tempfile.TemporaryDirectory() as folder:
            # With more tries, nobody would hear of a piece that the checker rejected once.
            outcome = mwpy.run(
                FootballPool,
                arguments,
                transport="inline",
                progress=False,
                run_dir=folder,
                task_tries=1,
            )
            if outcome.status == "failed":
                raise RuntimeError(f"part {task.number}: {outcome.error}")
            path = outcome.result.get("receipt")
            task.receipt = Path(path).read_text(encoding="ascii") if path else ""
            task.code = outcome.result["solution"] or []
        # Cycles hold an ended run's 100 MB of arrays, and ten such would pass a job's memory.
        gc.collect()


class MissingParts(mwpy.Master):
    """Run the parts of a football-pool claim that a folder has no receipt for, and add theirs."""

    task_class, worker_class = Part, PartWorker

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("folder", type=Path, help="it holds at least one receipt")

    def get_userinfo(self, argv: list[str]) -> None:
        parser = AppParser("{}; see `mwpy run footballpool-parts --help`")
        self.add_arguments(parser)
        self.folder = parser.parse_args(argv).folder.absolute()
        try:
            found = parts.read_receipts(self.folder)
            if not found:
                raise Rejected("it has no receipt; make the first with --check --part 1/N")
            self.claim = parts.one_claim({place: each.claim for place, each in found.items()})
        except Rejected as error:
            raise mwpy.UsageError(f"{self.folder}: {error}") from None
        assert self.claim.part is not None
        self.count, self.dealt = self.claim.part[1], next(iter(found.values())).dealt
        self.closed = {parts.number_of(each.claim) for each in found.values()}
        self.code: list[str] | None = None

    def setup_initial_tasks(self) -> list[Part]:
        """In a random order, so that two people who start at once seldom do the same."""
        numbers = [number for number in range(1, self.count + 1) if number not in self.closed]
        random.SystemRandom().shuffle(numbers)
        return [Part(number, self.count) for number in numbers]

    def pack_worker_init_data(self) -> list[str]:
        symbols, matches, radius, size = self.claim[:4]
        return f"--symbols {symbols} --matches {matches} --radius {radius} --refute {size}".split()

    def act_on_completed_task(self, task: Part) -> None:
        if task.code and len(task.code) <= self.claim.refuted:
            Space(*self.claim[:3]).check_cover(task.code)
            self.code = task.code
            self.stop()
        elif task.receipt:
            self._keep(task.receipt, self.claim._replace(part=(task.number, self.count)))
            self.closed.add(task.number)
        else:
            self.add_task(Part(task.number, self.count))

    def _keep(self, text: str, claim: Claim) -> None:
        path = receipts.store_receipt(self.run_dir, claim, text)
        receipt = receipts.read_receipt(path)
        path.unlink()
        if receipt.claim != claim or (self.count > 1 and receipt.dealt != self.dealt):
            raise mwpy.UsageError(
                f"part {parts.number_of(claim)} does not add up with those in {self.folder}; "
                "run the version of mwpy that made them"
            )
        receipts.store_receipt(self.folder, claim, text)

    def write_master_state(self) -> Any:
        """The folder holds the rest."""
        return {"format": FORMAT, "claim": [*self.claim[:4], self.count], "code": self.code}

    def read_master_state(self, data: Any) -> None:
        if data["claim"] != [*self.claim[:4], self.count]:
            raise mwpy.UsageError(f"{self.folder} now has the receipts of another claim")
        self.code = data["code"]

    def progress_figures(self) -> Mapping[str, Any]:
        return {"done": f"{len(self.closed) / self.count:.1%}"}

    def result(self) -> dict[str, Any]:
        counts = {"receipts": len(self.closed), "missing": self.count - len(self.closed)}
        return counts | {"solution": self.code}
