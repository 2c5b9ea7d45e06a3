"""Devices as they are: items from topics and payloads that were not designed for the runner."""

import re
import reprlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from streamcatoni.runner.wire import items as wire
from streamcatoni.runner.wire.items import Item, Kind
from streamcatoni.runner.wire.topics import check_filter

_LEVEL = re.compile(r"topic\[(-?\d{1,4})\]")
_STEP = re.compile(r"""\.([^.\[\]]+)|\[(\d{1,6})\]|\["([^"]*)"\]|\['([^']*)'\]""")
_FIELDS = ("arm", "reward", "unit", "ts", "producer", "seq")


class SourceConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A topic filter, and where in its messages each field is.

    A field is `topic[1]` (a level, from 0, or from the end if negative), `$.stats.rtt` (a JSON
    field) or `$` (the whole payload). `arm` may also be the name of an arm, and `id` a list.
    """

    topic: str
    kind: Kind = "rewards"
    arm: str | None = None
    reward: str | None = None
    unit: str | None = None
    ts: str | None = None
    id: str | tuple[str, ...] = ()
    producer: str | None = None
    seq: str | None = None
    at_least_once: bool = False


@dataclass(frozen=True)
class _Selector:
    """A level of the topic, a constant, or else a path into the JSON value."""

    level: int | None = None
    constant: str | None = None
    path: tuple[str | int, ...] = ()

    def pick(self, levels: Sequence[str], value: Any) -> Any:
        if self.level is not None:
            return levels[self.level] if -len(levels) <= self.level < len(levels) else None
        if self.constant is not None:
            return self.constant
        for step in self.path:
            if isinstance(value, dict):
                value = value.get(step)
            elif isinstance(value, list) and isinstance(step, int) and step < len(value):
                value = value[step]
            else:
                return None
        return value


class Source:
    """A checked `SourceConfig` that decodes messages.

    Examples
    --------
    >>> config = SourceConfig(topic="fleet/+/rtt", arm="topic[1]", reward="$", at_least_once=True)
    >>> [item] = Source(config, ["v1", "v2"], windowed=False).decode("fleet/v2/rtt", b"12.5")
    >>> item.arm, item.reward
    ('v2', 12.5)

    """

    def __init__(self, config: SourceConfig, arms: Collection[str], *, windowed: bool) -> None:
        check_filter(config.topic)
        _check_fields(config, windowed)
        self.config = config
        self.pattern = config.topic.split("/")
        self._fields = {
            field: self._parse(field, text, arms if field == "arm" else ())
            for field in _FIELDS
            if (text := getattr(config, field)) is not None
        }
        for field in wire.unused_fields(config.kind, windowed=windowed):
            self._fields.pop(field, None)
        parts = [config.id] if isinstance(config.id, str) else config.id
        self._id = [self._parse("id", text, ()) for text in parts]
        self._id_is_in_topic = all(part.level is not None for part in self._id)

    def _parse(self, field: str, text: str, constants: Collection[str]) -> _Selector:
        if found := _LEVEL.fullmatch(text):
            level, count = int(found[1]), len(self.pattern)
            if self.pattern[-1] != "#" and not -count <= level < count:
                raise ValueError(
                    f"{field} = {text!r}, but {self.config.topic!r} has levels 0 to {count - 1}"
                )
            return _Selector(level=level)
        if text.startswith("$") and not _STEP.sub("", text[1:]):
            steps = _STEP.findall(text)
            return _Selector(path=tuple(int(i) if i else a + b + c for a, i, b, c in steps))
        if text in constants:
            return _Selector(constant=text)
        raise ValueError(
            f"{field} must be a topic level such as 'topic[1]', a JSON field such as '$.stats.rtt' "
            f"or '$' for the whole payload{', or an arm' if constants else ''}, "
            f"got {reprlib.repr(text)}"
        )

    def decode(self, topic: str, payload: bytes) -> list[Item]:
        """Read one message; an array gives an item for each element."""
        levels = topic.split("/")

        def build(value: Any, position: int) -> Item:
            item = wire.from_fields({f: s.pick(levels, value) for f, s in self._fields.items()})
            if not self._id:
                return item
            try:
                parts = [wire.name("id", part.pick(levels, value)) for part in self._id]
            except wire.InvalidValue as error:
                refused = isinstance(item, wire.RejectedItem)
                return item if refused else wire.refuse(item, error.code, str(error))
            if None not in parts:
                # Devices count for themselves, so an id is unique within its topic only.
                scope = [topic, position] if self._id_is_in_topic else [topic]
                item.id = msgspec.json.encode([*scope, *parts]).decode()
            return item

        if len(topic) > 1024:
            return [wire.RejectedItem(code="limit", reason="a topic may hold 1024 characters")]
        return wire.decode_each(payload, build)


def _check_fields(config: SourceConfig, windowed: bool) -> None:
    where = f"the source {config.topic!r}"
    if config.kind == "exposures" and not windowed:
        raise ValueError(f"{where} gives exposures, so its experiment needs a window")
    if config.kind == "exposures":
        needed = ("unit", "arm")
    else:
        needed = ("unit" if windowed else "arm", "reward")
    for field in needed:
        if getattr(config, field) is None:
            raise ValueError(f"{where} must say where `{field}` is")
    if (config.producer is None) != (config.seq is None):
        raise ValueError(f"{where} must give `producer` and `seq` together")
    if not (config.id or config.seq or config.at_least_once):
        raise ValueError(
            f"{where} must say where `id` is; if its messages have none, set "
            "at_least_once = true to accept that a redelivered message counts twice"
        )
