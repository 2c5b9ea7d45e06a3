"""From the bytes of a message to its JSON values, within limits and as firmware prints them."""

import codecs
import re
from typing import Any

import msgspec
import numpy as np

from streamcatoni.runner.wire.fields import DECIMAL, InvalidValue
from streamcatoni.runner.wire.topics import MAX_NAME

MAX_BYTES = 2 * 2**20
MAX_ITEMS = 20_000
MAX_DEPTH = 32

_PARTS = msgspec.json.Decoder(list[msgspec.Raw])
# Decimals stay text, so that an arm 1.10 is not 1.1 and 1e999 spoils only its own item.
_ANY = msgspec.json.Decoder(float_hook=str)
UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|([-+]?(?:nan|inf(?:inity)?))', re.I | re.S)
_HUGE = re.compile(rb'"(?:[^"\\]|\\.)*+"?|(\d{4000,}+)(?![.eE])|\d[-+.eE\d]*+', re.S)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def json_values(payload: bytes) -> list[Any]:
    """Return the elements of an array, or else the one value.

    An `InvalidValue` stands in for an element, or a whole message, that cannot be read.
    """
    try:
        parts = _split(payload)
    except InvalidValue as error:
        return [error]
    values = []
    for part in parts:
        try:
            values.append(_value(part))
        except UNREADABLE as error:
            values.append(InvalidValue("json", f"not valid JSON: {error}"))
    return values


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
    if payload.count(b"[") + payload.count(b"{") > MAX_DEPTH and depth(payload) > MAX_DEPTH:
        raise InvalidValue("limit", f"a message may nest {MAX_DEPTH} levels deep")
    if len(payload) <= MAX_NAME and DECIMAL.fullmatch(payload.decode("latin-1")):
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
    except UNREADABLE as error:
        raise InvalidValue("json", f"not valid JSON: {error}") from None
    if len(parts) > MAX_ITEMS:
        raise InvalidValue("limit", f"an array may hold {MAX_ITEMS} items, got {len(parts)}")
    return parts


def depth(payload: bytes) -> int:
    """Return how deep the brackets outside strings nest, without recursion."""
    unescaped = payload.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    opening = (brackets == ord("[")) | (brackets == ord("{"))
    return int(np.cumsum(2 * opening.astype(np.int8) - 1, dtype=np.int32).max(initial=0))
