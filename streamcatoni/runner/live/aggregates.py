"""How a unit's values become one.

A summary is `[count, value]`. For `last` and `change` the time of that value follows, and then
the first value and its time.
"""

import sys

from streamcatoni.runner.storage.records import Aggregate

_LARGEST = sys.float_info.max
_ZERO_IF_EMPTY = ("sum", "count", "any")


def add(kind: str, summary: list[float] | None, value: float, time: float) -> list[float]:
    """Return the summary with one more value. Values of the same time keep their order."""
    if summary is None:
        return [1.0, value, time, value, time] if kind in ("last", "change") else [1.0, value]
    summary[0] += 1
    if kind in ("sum", "mean"):
        summary[1] = _finite(summary[1] + value)
    elif kind == "any":
        summary[1] = summary[1] or value
    elif kind == "min":
        summary[1] = min(summary[1], value)
    elif kind == "max":
        summary[1] = max(summary[1], value)
    elif kind != "count":
        if time >= summary[2]:
            summary[1:3] = value, time
        elif time < summary[4]:
            summary[3:] = value, time
    return summary


def result(kind: str, summary: list[float] | None) -> float | None:
    """Return the one value, or None if there were too few."""
    if summary is None:
        return None
    count, value = summary[0], summary[1]
    if kind == "mean":
        return value / count
    if kind == "count":
        return count
    if kind == "any":
        return float(value != 0)
    if kind == "change":
        return _finite(value - summary[3]) if count > 1 else None
    return value


def span(summary: list[float]) -> float:
    """Return the seconds over which a `change` was taken."""
    return summary[2] - summary[4]


def stand_in(aggregate: Aggregate) -> float | None:
    """Return the value of a unit without a result, if it has one."""
    return 0.0 if aggregate.empty is None and aggregate.kind in _ZERO_IF_EMPTY else aggregate.empty


def _finite(value: float) -> float:
    """Forged rewards must not add up to infinity."""
    return value if -_LARGEST <= value <= _LARGEST else _LARGEST if value > 0 else -_LARGEST
