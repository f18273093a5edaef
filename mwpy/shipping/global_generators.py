"""The global generators of `random` and NumPy, each by its module's name."""

import importlib
import random
import sys
from collections.abc import Mapping
from typing import Any


def generator(name: str) -> Any:
    return importlib.import_module(name).random.__self__


def name_of(item: object) -> str | None:
    """If it is one of them."""
    if type(item).__name__ not in ("Random", "RandomState"):
        return None
    loaded = filter(sys.modules.__contains__, ("random", "numpy.random"))
    return next((name for name in loaded if item is generator(name)), None)


def states() -> dict[str, Any]:
    found: dict[str, Any] = {"random": random.getstate()}
    if module := sys.modules.get("numpy.random"):
        found["numpy.random"] = module.get_state(legacy=False)
    return found


def restore(saved: Mapping[str, Any]) -> None:
    if "random" in saved:
        random.setstate(saved["random"])
    if "numpy.random" in saved:
        module, state = importlib.import_module("numpy.random"), saved["numpy.random"]
        if type(module.get_bit_generator()).__name__ != state["bit_generator"]:
            module.set_bit_generator(getattr(module, state["bit_generator"])())
        module.set_state(state)
