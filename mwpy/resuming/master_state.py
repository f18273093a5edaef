"""A master's own state in the checkpoint: what its hooks pack, or else its attributes pickled.

The pickle also has the `variables` that hooks have changed, and the global random generators.
"""

import contextlib
import math
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

from mwpy.errors import AppError, CodecError, DamageError, StoreError, UsageError
from mwpy.protocol import codec
from mwpy.resuming.variables import Variables
from mwpy.shipping import global_generators, pickling
from mwpy.shipping.array_views import ArrayViews, view_of
from mwpy.shipping.pickling import Code
from mwpy.shipping.user_code import UserCode
from mwpy.shipping.value_digest import value_digest
from mwpy.store.database import Database
from mwpy.store.streams import read_stream, write_stream

_PACKED, _PICKLED = b"c", b"p"
_OURS = "_mwpy"  # In the pickled attributes, the place of all that is no attribute.


def overrides(master: object, hook: str) -> bool:
    """Whether an app defines a hook that `mwpy.Master` also has."""
    return sum(hook in vars(each) for each in type(master).__mro__) > 1


def declared(master_class: type, attribute: str) -> list[str]:
    """The names that a class and its bases list in a class attribute such as `transient`."""
    lists = (vars(each).get(attribute, ()) for each in master_class.__mro__)
    return [name for each in lists for name in ([each] if isinstance(each, str) else each)]


class MasterState:
    """Saves and restores one master. Make it before `get_userinfo` runs.

    Values go by label: an attribute's is its name, and a variable's is that of `Variables`.
    """

    def __init__(self, master: Any, database: Database, code: Code, is_saved: bool) -> None:
        self._master, self._database, self._code = master, database, code
        self._transient = {_OURS, *declared(type(master), "transient")}
        self._packs = overrides(master, "write_master_state")
        self._encode = codec.Encoder(math.inf).encode
        self._views = ArrayViews()
        self.modules_imported: set[str] = set()  # By `get_userinfo`.
        self.variables: Variables | None = None  # None for an app that is all mwpy's own.
        if is_saved and (users := UserCode.of(type(master))).is_used:
            packer = type(master).write_master_state.__module__
            inherits = self._packs and not users.owns_loaded(packer)
            self.variables = Variables(master, users, self._transient, attributes=inherits)

    @contextlib.contextmanager
    def around_get_userinfo(self) -> Iterator[None]:
        loaded, self._first_states = set(sys.modules), global_generators.states()
        yield
        self.modules_imported = sys.modules.keys() - loaded
        if self.variables:
            self.variables.after_get_userinfo()

    def rewind(self, labels: Collection[str]) -> None:
        """Put these variables and global generators back as `get_userinfo` found them."""
        global_generators.restore({k: v for k, v in self._first_states.items() if k in labels})
        if self.variables:
            self.variables.reset(labels)

    def packed_attributes(self) -> dict[str, Any]:
        """Those that are left to the app's own `write_master_state`."""
        items = vars(self._master).items() if self._packs else ()
        return {name: value for name, value in items if name != _OURS}

    def values(self) -> dict[str, Any]:
        """All that would be pickled now."""
        attributes = self._attributes()
        variables = self.variables and self.variables.to_save(attributes.values(), self._fails)
        return attributes | {
            f"{_OURS} {label}": value for label, value in (variables or {}).items()
        }

    def save(self) -> None:
        if self._packs:
            try:
                packed = self._encode(type(self._master).write_master_state(self._master))
            except CodecError as error:
                raise AppError(f"write_master_state: {error}") from None
            with write_stream(self._database, "master") as file:
                file.writelines([_PACKED, packed])
        if self._packs and not self.variables:
            return
        values = self.values()
        if self.variables:
            modules = self.variables.modules_of(self.variables.saved)
            values[_OURS] = {"modules": modules, "random": global_generators.states()}
        self._pickle(values)
        if self._views.missed_some():
            self._pickle(values)
            self._views.missed_some()

    def load(self) -> tuple[Any, dict[str, Any]]:
        """What was packed, if anything, and the values."""
        packed, values = None, {}
        for kind in "master", "variables":
            with read_stream(self._database, kind) as file:
                if (form := file.read(1)) == _PACKED:
                    packed = [codec.decode(file.read())]
                elif form == _PICKLED:
                    script = type(self._master).__module__
                    values = pickling.load(file, self._resolve, script)
        if (packed is not None) != self._packs:
            way = "with" if packed else "without"
            raise UsageError(f"the run began {way} write_master_state, and must go on {way} it")
        return packed, values

    def restore(self, packed: Any, values: dict[str, Any]) -> None:
        ours = values.pop(_OURS, {"modules": [], "random": {}})
        labels = {name: name.partition(" ")[2] for name in values if name.startswith(f"{_OURS} ")}
        if self.variables:
            saved = {label: values[name] for name, label in labels.items()}
            self.variables.restore(saved, ours["modules"])
        left_out = labels.keys() | self._transient
        vars(self._master).update({k: v for k, v in values.items() if k not in left_out})
        if packed is not None:
            type(self._master).read_master_state(self._master, *packed)
        global_generators.restore(ours["random"])

    def _attributes(self) -> dict[str, Any]:
        items = () if self._packs else vars(self._master).items()
        return {name: value for name, value in items if name not in self._transient}

    def _key_of(self, item: Any) -> Any:
        if item is self._master:
            return "master"
        return global_generators.name_of(item) or self._views.key_of(item)

    def _resolve(self, key: Any = "master") -> Any:
        if isinstance(key, str):
            return self._master if key == "master" else global_generators.generator(key)
        return view_of(*key)

    def _pickle(self, values: dict[str, Any]) -> None:
        try:
            with write_stream(self._database, "variables" if self._packs else "master") as file:
                file.write(_PICKLED)
                pickling.dump(values, file, self._code, self._key_of)
        except (StoreError, DamageError, MemoryError):
            raise
        except Exception as error:
            culprits = [name for name, value in values.items() if self._fails(value)]
            owner = f"{type(self._master).__name__}'s attribute"
            what = "the variable" if all(name.startswith(_OURS) for name in culprits) else owner
            raise AppError(
                f"{what} {', '.join(repr(shown(name)) for name in culprits)} cannot be "
                f"checkpointed ({error}); name it in the class attribute `transient`, and set it "
                "in get_userinfo or act_on_resume"
            ) from None

    def _fails(self, value: Any) -> bool:
        try:
            pickling.dumps(value, self._code, self._key_of)
        except Exception:
            return True
        return False

    def digests(
        self,
        values: dict[str, Any],
        only: Collection[str] | None = None,
        on_module: Callable[[str], object] = lambda _: None,
    ) -> dict[str, str | None]:
        wanted = (name for name in values if only is None or name in only)
        return {name: value_digest(values[name], on_module, self._master) for name in wanted}

    def values_of(self, other: Any, labels: Collection[str]) -> dict[str, tuple[Any, str | None]]:
        """With their digests, and with the attributes of another master of the class."""
        values = self.values() | vars(other)
        return {k: (v, value_digest(v, left_out=other)) for k, v in values.items() if k in labels}


def shown(label: str) -> str:
    return label.removeprefix(f"{_OURS} ")
