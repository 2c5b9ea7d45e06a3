"""The wire format: from a payload to items. No payload makes this module raise."""

import codecs
import math
import re
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from streamcatoni.runner.wire.topics import MAX_NAME, is_level

MAX_BYTES = 2 * 2**20
MAX_ITEMS = 20_000
MAX_DEPTH = 32
MAX_SEQ = 2**53 - 1
"""The largest integer that every JSON library keeps exact."""
MAX_PACKET = 16 * 2**20
"""Up to this size an oversized message is counted; beyond it the broker must not send it."""

Kind = Literal["rewards", "exposures"]
_Text = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME)]
_Whole = Annotated[int, msgspec.Meta(ge=0, le=MAX_SEQ)]


class Message(NamedTuple):
    """An MQTT message. `retained` marks one that the broker replays on subscription."""

    topic: str
    payload: bytes
    retained: bool = False


class Item(msgspec.Struct, gc=False, omit_defaults=True):
    """A reward or an exposure. Which fields it needs depends on the experiment.

    With `producer` and `holds_from` but no `seq` it is neither: it asks for an acknowledgement
    that takes the numbers below `holds_from`, which the producer no longer has, as given.
    """

    arm: _Text | _Whole | None = None
    reward: float | None = None
    unit: _Text | _Whole | None = None
    ts: float | None = None
    id: _Text | _Whole | None = None
    producer: _Text | None = None
    seq: _Whole | None = None
    holds_from: _Whole | None = None


class RejectedItem(Item, gc=False):
    """What stands in for a bad item or message. It keeps the sound fields that say which."""

    code: str = ""
    reason: str = ""


class InvalidValue(ValueError):
    """A value that the wire format does not allow. `code` is one of a fixed few."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


_PARTS = msgspec.json.Decoder(list[msgspec.Raw])
# Decimals stay text, so that an arm 1.10 is not 1.1 and 1e999 spoils only its own item.
_ANY = msgspec.json.Decoder(float_hook=str)
_UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)

_DECIMAL = re.compile(r"\s*+[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?\s*+", re.ASCII)
_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|([-+]?(?:nan|inf(?:inity)?))', re.I | re.S)
_HUGE = re.compile(rb'"(?:[^"\\]|\\.)*+"?|(\d{4000,}+)(?![.eE])|\d[-+.eE\d]*+', re.S)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_is_producer = lru_cache(maxsize=4096)(is_level)


def unused_fields(kind: Kind, *, windowed: bool) -> tuple[str, ...]:
    """Return the fields that an experiment does not read in an item of this kind."""
    if not windowed:
        return ("unit", "ts")
    return ("arm",) if kind == "rewards" else ("reward",)


def decode(payload: bytes, unused: tuple[str, ...] = ()) -> list[Item]:
    """Read a message of the rewards or exposures topic. `unused` fields may hold anything.

    Examples
    --------
    >>> good, bad = decode(b'[{"arm": "a", "reward": "12.5"}, {"arm": "b", "reward": nan}]')
    >>> good.reward, bad.reason
    (12.5, "reward must be a finite number, got 'nan'")

    """
    return _decode_clean(payload, unused) or decode_each(payload, partial(_from_object, unused))


@cache
def _decoder(unused: tuple[str, ...]) -> msgspec.json.Decoder[Item | list[Item]]:
    fields = [(field, Any, None) for field in unused]
    lenient: Any = msgspec.defstruct("Item", fields, bases=(Item,), gc=False)
    return msgspec.json.Decoder(lenient | list[lenient])


def _decode_clean(payload: bytes, unused: tuple[str, ...]) -> list[Item] | None:
    """Decode in one call a message that needs no conversion and has nothing to refuse.

    In an array of 100 this takes a twelfth of the time of `decode_each`.
    """
    braces = payload.count(b"{")
    if len(payload) > MAX_BYTES or braces > MAX_ITEMS or b"\\u0000" in payload:
        return None
    try:
        # Given bytes, the decoder would not check the text of the fields that it skips.
        decoded = _decoder(unused).decode(payload.decode())
    except _UNREADABLE:
        return None
    items = decoded if isinstance(decoded, list) else [decoded]
    # Each item takes one brace, so only what is left over can nest.
    if braces + payload.count(b"[") - len(items) >= MAX_DEPTH and _depth(payload) > MAX_DEPTH:
        return None
    for producer in {item.producer for item in items}:
        if producer is not None and not _is_producer(producer):
            return None
    return items


def decode_each(payload: bytes, build: Callable[[Any, int], Item]) -> list[Item]:
    """Split a payload into its JSON values and `build` an item from each and its position."""
    try:
        parts = _split(payload)
    except InvalidValue as error:
        return [RejectedItem(code=error.code, reason=str(error))]
    items: list[Item] = []
    for position, part in enumerate(parts):
        try:
            value = _value(part)
        except _UNREADABLE as error:
            items.append(RejectedItem(code="json", reason=f"not valid JSON: {error}"))
        else:
            items.append(build(value, position))
    return items


def _value(part: bytes | msgspec.Raw) -> Any:
    try:
        return _ANY.decode(part)
    except msgspec.ValidationError:
        # An integer too long for Python. As a decimal it stays text, and spoils only its own field.
        return _ANY.decode(_HUGE.sub(lambda found: found[0] + b".0" * bool(found[1]), bytes(part)))


def _split(payload: bytes) -> list[bytes] | list[msgspec.Raw]:
    if len(payload) > MAX_BYTES:
        raise InvalidValue("limit", f"a message may hold {MAX_BYTES} bytes, got {len(payload)}")
    # C strings are often sent with their terminator.
    payload = payload.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\n\0")
    if payload.count(b"[") + payload.count(b"{") > MAX_DEPTH and _depth(payload) > MAX_DEPTH:
        raise InvalidValue("limit", f"a message may nest {MAX_DEPTH} levels deep")
    if len(payload) <= MAX_NAME and _DECIMAL.fullmatch(payload.decode("latin-1")):
        # printf writes +1.5 and 007, which JSON forbids.
        return [b'"%s"' % payload.strip()]
    try:
        return _elements(payload)
    except InvalidValue as error:
        lowered = payload.lower()
        if error.code != "json" or not (b"nan" in lowered or b"inf" in lowered):
            raise
    # Firmware prints nan and inf bare. Quoted, they spoil one item and not the whole array.
    return _elements(_NOT_FINITE.sub(lambda found: found[1] or b'"%s"' % found[2], payload))


def _elements(payload: bytes) -> list[msgspec.Raw]:
    try:
        if not payload.startswith(b"["):
            return [msgspec.json.decode(payload, type=msgspec.Raw)]
        parts = _PARTS.decode(payload)
    except _UNREADABLE as error:
        raise InvalidValue("json", f"not valid JSON: {error}") from None
    if len(parts) > MAX_ITEMS:
        raise InvalidValue("limit", f"an array may hold {MAX_ITEMS} items, got {len(parts)}")
    return parts


def _depth(payload: bytes) -> int:
    """Return how deep the brackets outside strings nest, without recursion."""
    unescaped = payload.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    opening = (brackets == ord("[")) | (brackets == ord("{"))
    return int(np.cumsum(2 * opening.astype(np.int8) - 1, dtype=np.int32).max(initial=0))


def _from_object(unused: tuple[str, ...], value: Any, position: int) -> Item:
    if not isinstance(value, dict):
        return RejectedItem(
            code="json", reason=f"an item must be an object, got {reprlib.repr(value)}"
        )
    for field in unused:
        value.pop(field, None)
    return from_fields(value)


def from_fields(fields: Mapping[str, Any]) -> Item:
    """Build an item from JSON values. A null is the same as a missing field."""
    get = fields.get
    try:
        producer, seq = _producer(get("producer")), _seq("seq", get("seq"))
        return Item(
            name("arm", get("arm")),
            _finite("reward", get("reward")),
            name("unit", get("unit")),
            _finite("ts", get("ts")),
            name("id", get("id")),
            producer,
            seq,
            _seq("holds_from", get("holds_from")),
        )
    except InvalidValue as error:
        refused = RejectedItem(code=error.code, reason=str(error))
    for field, read in (("unit", name), ("ts", _finite), ("id", name), ("seq", _seq)):
        with suppress(InvalidValue):
            setattr(refused, field, read(field, get(field)))
    with suppress(InvalidValue):
        refused.producer = _producer(get("producer"))
    return refused


def refuse(item: Item, code: str, reason: str) -> RejectedItem:
    """Return what stands in for `item`."""
    return RejectedItem(
        None, None, item.unit, item.ts, item.id, item.producer, item.seq, None, code, reason
    )


def name(field: str, value: Any) -> str | None:
    """Return an arm, a unit or an id as text: 7 and "7" are the same name."""
    if value is None:
        return None
    text = str(value) if type(value) is int else value
    # SQLite's JSON functions cut a string at a NUL, which would make two names one.
    if not isinstance(text, str) or not 0 < len(text) <= MAX_NAME or "\0" in text:
        raise InvalidValue(
            field,
            f"{field} must be a whole number or text of 1 to {MAX_NAME} characters without NUL, "
            f"got {reprlib.repr(value)}",
        )
    return text


def _finite(field: str, value: Any) -> float | None:
    if value is None:
        return None
    text = str(value) if type(value) is int else value
    if isinstance(text, str) and _DECIMAL.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    raise InvalidValue(field, f"{field} must be a finite number, got {reprlib.repr(value)}")


def _producer(value: Any) -> str | None:
    text = name("producer", value)
    if text is not None and not _is_producer(text):
        raise InvalidValue(
            "producer",
            f"producer must be printable, without '/', '+' or '#', got {reprlib.repr(value)}",
        )
    return text


def _seq(field: str, value: Any) -> int | None:
    number = _finite(field, value)
    if number is None:
        return None
    if not number.is_integer() or not 0 <= number <= MAX_SEQ:
        raise InvalidValue(
            field, f"{field} must be a whole number from 0 to 2^53 - 1, got {number:g}"
        )
    return int(number)
