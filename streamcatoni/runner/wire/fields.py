"""The value of one field, from what JSON held: a name, a number or a time.

Decimals come here as text, and None stands for a field that is null or absent.
"""

import math
import re
import reprlib
import time
from datetime import datetime, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Any

from streamcatoni.runner.wire.topics import MAX_NAME, is_level

MAX_SEQ = 2**53 - 1
"""The largest integer that every JSON library keeps exact."""
MAX_SECONDS = 1e11
"""As seconds this is the year 5138, and as milliseconds 1973, so a later time is not in seconds."""
TICKS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
"""How many of each unit of time make a second."""

DECIMAL = re.compile(r"\s*+[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?\s*+", re.ASCII)
_PRINTED_FLOAT = re.compile(r"-?(?:0|[1-9]\d*+)\.(?:0++|\d++[eE]\+?\d\d?)", re.ASCII)
is_producer = lru_cache(maxsize=4096)(is_level)


class InvalidValue(ValueError):
    """A value that the wire format does not allow. `code` is one of a fixed few."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def name(field: str, value: Any) -> str | None:
    """Return an arm, an id or a metric as text: 7 and "7" are the same name."""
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


def unit(field: str, value: Any) -> str | None:
    """Return a unit as the text by which it is counted."""
    text = name(field, value)
    return text and unit_key(text)


def unit_key(text: str) -> str:
    """Spell a whole number that has passed through a float as the integer it was.

    Examples
    --------
    >>> [unit_key(text) for text in ("42.0", "1.2345678E7", "1.10", "007.0", "12e4")]
    ['42', '12345678', '1.10', '007.0', '12e4']

    """
    if "." in text and _PRINTED_FLOAT.fullmatch(text):
        whole, denominator = Decimal(text).as_integer_ratio()
        if denominator == 1 and len(str(whole)) <= MAX_NAME:
            return str(whole)
    return text


def finite(field: str, value: Any) -> float | None:
    """Return a number, which may have been sent as a string."""
    if value is None:
        return None
    text = str(value) if type(value) is int else value
    if isinstance(text, str) and DECIMAL.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    raise InvalidValue(field, f"{field} must be a finite number, got {reprlib.repr(value)}")


def measure(field: str, value: Any) -> float | None:
    """Return a reward or a further value. True and false are 1 and 0."""
    return float(value) if type(value) is bool else finite(field, value)


def measures(field: str, value: Any) -> dict[str, float | None] | None:
    """Return further values by their names. A NaN is missing, as it is for `Experiment`."""
    if value is None:
        return None
    if not isinstance(value, dict):
        raise InvalidValue(
            field, f"{field} must be an object of names and numbers, got {reprlib.repr(value)}"
        )
    try:
        return {
            str(name("its name", key)): None if _is_nan(x) else measure(reprlib.repr(key), x)
            for key, x in value.items()
        }
    except InvalidValue as error:
        raise InvalidValue(field, f"in {field}, {error}") from None


def _is_nan(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip("+-").lower() == "nan"


def moment(
    field: str,
    value: Any,
    ticks: float | None = None,
    zone: tzinfo | None = None,
    advice: str = "end it with Z or an offset such as +02:00",
) -> float | None:
    """Return Unix seconds, from a count of `ticks` since 1970 or from ISO 8601 text.

    Without `ticks` the size of a count tells its unit. Text without an offset is read in `zone`,
    or else refused with `advice`.

    Examples
    --------
    >>> {moment("ts", x) for x in (1700000000, 1700000000000, "2023-11-14T23:13:20+01:00")}
    {1700000000.0}

    """
    try:
        count = finite(field, value)
    except InvalidValue:
        return _written_moment(field, value, zone, advice)
    return count and (count / ticks if ticks else seconds(count))


def seconds(count: float) -> float:
    """Return Unix seconds for a count of seconds, milliseconds, microseconds or nanoseconds."""
    return next((count / x for x in TICKS.values() if count < MAX_SECONDS * x), count)


def _written_moment(field: str, value: Any, zone: tzinfo | None, advice: str) -> float:
    try:
        written = datetime.fromisoformat(value.upper())
        if written.tzinfo is not None:
            return written.timestamp()
        if zone is not None:
            # When clocks go back an hour repeats. A live message is from the nearer of the two.
            both = [written.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)]
            return min(both, key=lambda candidate: abs(candidate - time.time()))
    except (AttributeError, ValueError, OverflowError):
        raise InvalidValue(
            field,
            f"{field} must be a Unix time or text such as '2025-01-31T12:00:00Z', "
            f"got {reprlib.repr(value)}",
        ) from None
    raise InvalidValue(field, f"{field} {reprlib.repr(value)} has no time zone; {advice}")


def producer(field: str, value: Any) -> str | None:
    """Return a sender's name, which becomes a level of a topic."""
    text = name(field, value)
    if text is not None and not is_producer(text):
        raise InvalidValue(
            field, f"{field} must be printable, without '/', '+' or '#', got {reprlib.repr(value)}"
        )
    return text


def sequence_number(field: str, value: Any) -> int | None:
    number = finite(field, value)
    if number is None:
        return None
    if not number.is_integer() or not 0 <= number <= MAX_SEQ:
        raise InvalidValue(
            field, f"{field} must be a whole number from 0 to 2^53 - 1, got {number:g}"
        )
    return int(number)
