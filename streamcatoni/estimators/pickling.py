"""What the pickle of a River object holds, and how an older one is brought up to date."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar

from river.base import Base

from streamcatoni.estimators.buffer import Buffer, StoredBuffer
from streamcatoni.estimators.storage import Format, Migration, migrations_from

_BUFFER = Format("Buffer", StoredBuffer)


class VersionedPickle(Base):
    """Pickles a format version, the constructor's arguments and the fields named in `_learnt`.

    Loading calls the constructor, so whatever follows from the arguments is never stored. To change
    the arguments or the fields, add a step to `_migrations`. Version 1 held every attribute, so its
    step has work to do only where a name differs.
    """

    _learnt: ClassVar[tuple[str, ...]] = ()
    _migrations: ClassVar[Sequence[Migration]] = (dict,)

    def __getstate__(self) -> Any:
        names = [*_parameters(type(self).__init__), *self._field_names(vars(self))]
        fields = {name: getattr(self, name) for name in names if hasattr(self, name)}
        for name, value in fields.items():
            if isinstance(value, Buffer):
                fields[name] = _BUFFER.pack(value.stored())
        return len(self._migrations) + 1, fields

    def __setstate__(self, state: Any) -> None:
        # The parts of a version 1 object carry no number: only their attributes, or their slots.
        version, fields = state if isinstance(state, tuple) else (None, state)
        for step in migrations_from(type(self).__name__, version or 1, self._migrations):
            fields = step(fields)
        arguments: dict[str, Any] = {}
        for name, parameter in _parameters(type(self).__init__).items():
            if name in fields:
                spread = parameter.kind == parameter.VAR_KEYWORD
                arguments.update(fields[name] if spread else {name: fields[name]})
        type(self).__init__(self, **arguments)
        self._restore({name: fields[name] for name in self._field_names(fields) if name in fields})

    def _restore(self, learnt: dict[str, Any]) -> None:
        """Put what was learnt into an object that is fresh from its constructor."""
        for name, value in learnt.items():
            if isinstance(value, bytes) and isinstance(empty := getattr(self, name, None), Buffer):
                value = Buffer.restored(_BUFFER.unpack(value), empty.bounds)
            setattr(self, name, value)

    def _field_names(self, attributes: dict[str, Any]) -> Sequence[str]:
        """The schema. That of a user's subclass is unknown, so it keeps every attribute."""
        if type(self).__module__.startswith("streamcatoni."):
            return self._learnt
        return [name for name in attributes if not hasattr(type(self), name)]


@cache
def _parameters(constructor: Callable[..., None]) -> dict[str, inspect.Parameter]:
    return dict(list(inspect.signature(constructor).parameters.items())[1:])
