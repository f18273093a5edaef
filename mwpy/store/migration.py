"""The names in pickles of format 1 that have moved since.

Such pickles are in `run.json`, the checkpoint, `problem.pickle` and `calls.sqlite`, and inside one
another. So none is rewritten, and each name is translated as it is read.
"""

import importlib
from types import ModuleType

_PICKLING = "mwpy.shipping.pickling"
MOVED = {
    ("mwpy.by_value", "own_class"): (_PICKLING, "own_class"),
    ("mwpy.by_value", "_cached"): (_PICKLING, "cached"),
    ("mwpy.runtime.master_state", "_the_master"): (_PICKLING, "external"),
    ("mwpy.runtime.outcome", "Outcome"): ("mwpy.outcome", "Outcome"),
    ("mwpy.runtime.outcome", "Stats"): ("mwpy.outcome", "Stats"),
    ("cloudpickle.cloudpickle", "subimport"): (__name__, "import_unless_gone"),
}


def import_unless_gone(name: str) -> ModuleType | None:
    """cloudpickle stores an import of each submodule that a function's names might spell.

    A function that uses `mwpy` and `self.runtime` thus imports `mwpy.runtime`, and never uses it.
    """
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("mwpy."):
            raise
        return None
