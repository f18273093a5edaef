"""An open subtree, in the form that tasks and checkpoints hold."""

from typing import Any, NamedTuple

FORMAT = 1


class Branch(NamedTuple):
    """The permutations that put `facilities[t]` at `locations[t]` for each t."""

    bound: int
    facilities: bytes = b""
    locations: bytes = b""
    share: float = 1.0
    """Of the whole tree, if siblings are taken to be of one size."""
    root_bound: int = 0

    def pack(self) -> list[Any]:
        return [FORMAT, *self[1:]]

    @classmethod
    def unpack(cls, bound: float, data: list[Any]) -> "Branch":
        check_format(data[0])
        return cls(int(bound), *data[1:])


def check_format(found: int) -> None:
    if found != FORMAT:
        raise ValueError(
            f"the run has QAP format {found}, and this mwpy reads format {FORMAT}; "
            "use the mwpy that began it"
        )
