"""What a worker's children print, on its way to the master: whole lines, at a limited rate."""

from mwpy.common.token_bucket import TokenBucket
from mwpy.protocol.messages import Output

BURST_CHARACTERS = 64_000
CHARACTERS_A_SECOND = 2000
MAX_LINE_CHARACTERS = 2000
_LEAST_CHARGE = 40  # For a line, so that empty ones are limited too.


class OutputThrottle:
    """Cuts output into lines. Each line is either passed on or counted as dropped."""

    def __init__(self) -> None:
        self._limit = TokenBucket(CHARACTERS_A_SECOND, BURST_CHARACTERS)
        self._unfinished: dict[int, str] = {}
        self._waiting: list[Output] = []
        self._dropped = 0

    def on_text(self, slot: int, text: str, *, last: bool = False) -> None:
        *lines, rest = (self._unfinished.pop(slot, "") + text).split("\n")
        if rest and last:
            lines.append(rest)
        elif rest:
            self._unfinished[slot] = rest[:MAX_LINE_CHARACTERS]
        kept = []
        for line in lines:
            if self._limit.tokens <= 0:
                break
            kept.append(line[:MAX_LINE_CHARACTERS])
            self._limit.tokens -= max(len(kept[-1]), _LEAST_CHARGE)
        if kept:
            self._waiting.append(Output(slot, kept, self._dropped))
            self._dropped = 0
        self._dropped += len(lines) - len(kept)

    def on_tick(self, seconds: float) -> None:
        if not self._waiting:  # Or lines would pile up while there is no master.
            self._limit.refill(seconds)
        if self._dropped and self._limit.tokens > CHARACTERS_A_SECOND:
            self.report_dropped()

    def report_dropped(self) -> None:
        """Tell of the lines that were dropped, without waiting for another to go with."""
        if self._dropped:
            self._waiting.append(Output(0, [], self._dropped))
            self._dropped = 0

    def take(self) -> list[Output]:
        taken, self._waiting = self._waiting, []
        return taken
