"""Where in a device's message a value is: a level of the topic, or a path into the JSON.

The paths are a small part of JSONPath. jsonpath-ng, python-jsonpath and jsonpath-rfc9535 each take
18 times as long or more for `$.stats.rtt`, and a source reads several fields of every message.
"""

import re
import reprlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from streamcatoni.runner.wire.fields import DECIMAL

ABSENT: Any = object()
"""What a path gives when the message lacks it, which is not the same as a null."""
Indexes = tuple[int, ...]

_LEVEL = re.compile(r"topic\[(-?\d{1,4})\]")
_STEP = re.compile(r"""\.([^.\[\]]+)|\[(\d{1,6}|\*)\]|\["([^"]*)"\]|\['([^']*)'\]""")


@dataclass(frozen=True)
class Path:
    """A level of the topic, a constant, or else steps into the JSON value, with None for `[*]`.

    Examples
    --------
    >>> path, message = Path.parse("reward", "$.values[*].v", "#"), {"values": [{"v": 3}, {"v": 4}]}
    >>> [path.pick([], message, indexes) for indexes in path.spread(message)]
    [3, 4]

    """

    level: int | None = None
    constant: str | None = None
    steps: tuple[str | int | None, ...] = ()

    @classmethod
    def parse(cls, field: str, text: str, topic: str, constants: Collection[str] = ()) -> "Path":
        """Read what a source with the filter `topic` says of `field`."""
        if found := _LEVEL.fullmatch(text):
            level, count = int(found[1]), topic.count("/") + 1
            if not topic.endswith("#") and not -count <= level < count:
                raise ValueError(f"{field} = {text!r}, but {topic!r} has levels 0 to {count - 1}")
            return cls(level=level)
        if text.startswith("$") and not _STEP.sub("", text[1:]):
            # A payload that is an array is read element by element in any case.
            steps = _STEP.findall(text.removeprefix("$[*]"))
            return cls(
                steps=tuple(
                    None if index == "*" else int(index) if index else a + b + c
                    for a, index, b, c in steps
                )
            )
        if text in constants:
            return cls(constant=text)
        raise ValueError(
            f"{field} must be a topic level such as 'topic[1]', a JSON field such as '$.stats.rtt' "
            f"or '$.values[*].v', or '$' for the whole payload{', or an arm' if constants else ''}"
            f", got {reprlib.repr(text)}"
        )

    @property
    def stars(self) -> int:
        return self.steps.count(None)

    def pick(self, levels: Sequence[str], value: Any, indexes: Indexes = ()) -> Any:
        """Return the value, with each `[*]` at the next of `indexes`."""
        if self.level is not None:
            return levels[self.level] if -len(levels) <= self.level < len(levels) else ABSENT
        if self.constant is not None:
            return self.constant
        for step in self.steps:
            if step is None:
                step, indexes = indexes[0], indexes[1:]
            if type(value) is dict:
                value = value.get(step, ABSENT)
            elif type(value) is list and type(step) is int and step < len(value):
                value = value[step]
            else:
                return ABSENT
        return value

    def spread(self, value: Any) -> Iterator[Indexes]:
        """Yield each way to fill in the `[*]` of this path."""
        if None not in self.steps:
            yield ()
            return
        star = self.steps.index(None)
        array, rest = Path(steps=self.steps[:star]).pick((), value), self.steps[star + 1 :]
        for index, element in enumerate(array if type(array) is list else ()):
            if None in rest:
                yield from ((index, *inner) for inner in Path(steps=rest).spread(element))
            else:
                yield (index,)


class Condition:
    """One entry of `where`: a value, a list of values, `{not = ...}` or `{exists = ...}`."""

    def __init__(self, key: str, wanted: Any, topic: str) -> None:
        self.path = Path.parse("each key of where", key, topic)
        self._negated, values = False, wanted
        if isinstance(wanted, dict) and wanted.keys() == {"not"}:
            self._negated, values = True, wanted["not"]
        values = list(values) if isinstance(values, list | tuple) else [values]
        if wanted in ({"exists": True}, {"exists": False}):
            self._negated, values = wanted["exists"], [None, ABSENT]
        elif not values or not all(isinstance(x, str | int | float) for x in values):
            raise ValueError(
                f"where must give {key!r} a value, a list of values, {{not = ...}} or "
                f"{{exists = true}}, got {reprlib.repr(wanted)}"
            )
        self._texts = {x for x in values if isinstance(x, str)}
        self._numbers = {x for x in values if type(x) in (int, float)}
        self._others = [x for x in values if type(x) is bool or x is None or x is ABSENT]

    def holds(self, value: Any) -> bool:
        """Judge the value that `path` picked."""
        if type(value) is str:
            # Decimals and the levels of a topic come as text.
            equal = value in self._texts or bool(
                self._numbers and DECIMAL.fullmatch(value) and float(value) in self._numbers
            )
        elif type(value) is int:
            equal = value in self._numbers or str(value) in self._texts
        else:
            equal = any(value is other for other in self._others)
        return equal != self._negated
