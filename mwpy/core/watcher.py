"""What the scheduler tells whoever records the run. Nothing here can affect scheduling."""

from typing import Literal

from mwpy.core.messages import Output, Report
from mwpy.core.pool import Lease, Member
from mwpy.errors import TaskError

Departure = Literal["evicted", "lost", "released"]


class Watcher:
    """This base ignores everything. No method is called once a task, so tiny tasks stay cheap."""

    def on_joined(self, member: Member, now: float) -> None:
        pass

    def on_left(self, member: Member, how: Departure, now: float) -> None:
        """The member still has its leases."""

    def on_report(
        self, member: Member, lease: Lease | None, report: Report, seconds: float, now: float
    ) -> None:
        """`seconds` is the time in tasks that the tally has granted."""

    def on_output(self, member: Member, output: Output, now: float) -> None:
        pass

    def on_given_up(self, task: str, error: TaskError, now: float) -> None:
        pass
