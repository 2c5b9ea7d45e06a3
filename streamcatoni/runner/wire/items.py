"""Rewards and exposures, and how an experiment's own topics carry them. No payload raises."""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from streamcatoni.runner.wire import fields, payloads
from streamcatoni.runner.wire.fields import MAX_SECONDS, MAX_SEQ, InvalidValue
from streamcatoni.runner.wire.payloads import MAX_BYTES, MAX_DEPTH, MAX_ITEMS
from streamcatoni.runner.wire.topics import MAX_NAME

MAX_PACKET = 16 * 2**20
"""Up to this size an oversized message is counted; beyond it the broker must not send it."""

Kind = Literal["rewards", "exposures"]
Readers = Mapping[str, Callable[[str, Any], Any]]
_Text = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME)]
_Whole = Annotated[int, msgspec.Meta(ge=0, le=MAX_SEQ)]


class Message(NamedTuple):
    """An MQTT message. `retained` marks one that the broker replays on subscription."""

    topic: str
    payload: bytes
    retained: bool = False


class Item(msgspec.Struct, gc=False, omit_defaults=True):
    """A reward or an exposure. Which fields it needs depends on the experiment.

    `metric` names the further metric or denominator whose value is in `reward`. `values` holds
    further values by name: an exposure's covariates, or the rest of a reward's row.

    With `producer` and `holds_from` but no `seq` it is a question: it asks for an acknowledgement
    that takes the numbers below `holds_from`, which the producer no longer has, as given. The
    producer has used the numbers below `next_seq`. One that gives up says when, in `left_at`.
    """

    arm: _Text | _Whole | None = None
    reward: float | None = None
    unit: _Text | _Whole | None = None
    ts: float | None = None
    id: _Text | _Whole | None = None
    producer: _Text | None = None
    seq: _Whole | None = None
    holds_from: _Whole | None = None
    metric: _Text | None = None
    values: dict[_Text, float | None] | None = None
    next_seq: _Whole | None = None
    left_at: float | None = None


class Reading(Item, gc=False):
    """A device's reward that names its arm, and so opens its unit's window if none is open."""


class SkippedItem(Item, gc=False):
    """What stands in for a device's message that no source means. It uses up its `seq`."""


class RejectedItem(Item, gc=False):
    """What stands in for a bad item or message. It keeps the sound fields that say which."""

    code: str = ""
    reason: str = ""


@dataclass
class Arrivals:
    """What one batch holds for one experiment. `replayed` counts retained items without an id."""

    exposures: list[Item] = field(default_factory=list)
    rewards: list[Item] = field(default_factory=list)
    replayed: int = 0

    def add(self, kind: Kind, items: Iterable[Item], retained: bool, no_id: str | None) -> None:
        """Take a message's items. `no_id` is why one without an id is rejected, if it is."""
        kept = self.rewards if kind == "rewards" else self.exposures
        for item in items:
            if (
                item.id is not None
                or (item.producer and (item.seq is not None or item.holds_from is not None))
                or type(item) in (RejectedItem, SkippedItem)
            ):
                kept.append(item)
            elif no_id is not None:
                kept.append(refuse(item, "id", no_id))
            elif retained:
                # Every subscription replays it, and nothing tells whether it was counted.
                self.replayed += 1
            else:
                kept.append(item)


READERS: Readers = {
    "producer": fields.producer,
    "seq": fields.sequence_number,
    "arm": fields.name,
    "reward": fields.measure,
    "unit": fields.unit,
    "ts": fields.moment,
    "id": fields.name,
    "holds_from": fields.sequence_number,
    "metric": fields.name,
    "values": fields.measures,
    "next_seq": fields.sequence_number,
    "left_at": fields.finite,
}
"""For each field of an item, what checks its JSON value."""


def unused_fields(kind: Kind, *, windowed: bool) -> tuple[str, ...]:
    """Return the fields for which an experiment never rejects an item of this kind."""
    if not windowed:
        return ("unit", "ts")
    return ("arm",) if kind == "rewards" else ("reward",)


def decode(payload: bytes, unused: tuple[str, ...] = ()) -> list[Item]:
    """Read a message of the rewards or exposures topic.

    The `unused` fields may hold anything, and so may the items' fields of those names, but for
    `unit`: that is a sound name or None, since a unit that repeats matters without a window too.

    Examples
    --------
    >>> good, bad = decode(b'[{"arm": "a", "reward": "12.5"}, {"arm": "b", "reward": nan}]')
    >>> good.reward, bad.reason
    (12.5, "reward must be a finite number, got 'nan'")

    """
    return _decode_clean(payload, unused) or _decode_each(payload, unused)


@cache
def _decoder(unused: tuple[str, ...]) -> msgspec.json.Decoder[Item | list[Item]]:
    unchecked = [(name, Any, None) for name in unused if name != "unit"]
    lenient: Any = msgspec.defstruct("Item", unchecked, bases=(Item,), gc=False)
    return msgspec.json.Decoder(lenient | list[lenient])


def _decode_clean(payload: bytes, unused: tuple[str, ...]) -> list[Item] | None:
    """Decode in one call a message that has nothing to refuse.

    In an array of 100 this takes about a tenth of the time of `_decode_each`.
    """
    braces = payload.count(b"{")
    if len(payload) > MAX_BYTES or braces > 2 * MAX_ITEMS or b"\\u0000" in payload:
        return None
    try:
        # Given bytes, the decoder would not check the text of the fields that it skips.
        decoded = _decoder(unused).decode(payload.decode())
    except payloads.UNREADABLE:
        return None
    items = decoded if isinstance(decoded, list) else [decoded]
    # Each item takes one brace, so only what is left over can nest.
    spare = braces + payload.count(b"[") - len(items)
    if len(items) > MAX_ITEMS or (spare >= MAX_DEPTH and payloads.depth(payload) > MAX_DEPTH):
        return None
    timed, producer = "ts" not in unused, None
    for item in items:
        if item.producer != producer:
            producer = item.producer
            if producer is not None and not fields.is_producer(producer):
                return None
        if (unit := item.unit) and type(unit) is str and "." in unit:
            item.unit = fields.unit_key(unit)
        if timed and (ts := item.ts) and ts >= MAX_SECONDS:
            item.ts = fields.seconds(ts)
    return items


def _decode_each(payload: bytes, unused: tuple[str, ...]) -> list[Item]:
    items: list[Item] = []
    for value in payloads.json_values(payload):
        if isinstance(value, dict):
            items.append(from_fields(value, unused=unused))
        elif isinstance(value, InvalidValue):
            items.append(RejectedItem(code=value.code, reason=str(value)))
        else:
            reason = f"an item must be an object, got {reprlib.repr(value)}"
            items.append(RejectedItem(code="json", reason=reason))
    return items


def from_fields(
    given: Mapping[str, Any],
    readers: Readers = READERS,
    build: type[Item] = Item,
    unused: tuple[str, ...] = (),
) -> Item:
    """Build an item from JSON values. A null is the same as a missing field."""
    sound, fault = {}, None
    for name, value in given.items():
        if read := readers.get(name):
            try:
                sound[name] = read(name, value)
            except InvalidValue as error:
                if fault is None and name not in unused:
                    fault = error.code, str(error)
    return build(**sound) if fault is None else refuse(build(**sound), *fault)


def refuse(item: Item, code: str, reason: str) -> RejectedItem:
    """Return what stands in for `item`. Only a `Reading` keeps its arm, and opens its window."""
    arm = item.arm if type(item) is Reading else None
    which = (item.unit, item.ts, item.id, item.producer, item.seq)
    return RejectedItem(arm, None, *which, metric=item.metric, code=code, reason=reason)
