"""Checks on what callers pass in. Each error names the value and what is allowed."""

import math
import operator
import reprlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
T = TypeVar("T")


def number(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
) -> float:
    """Return `value` as a finite float within the given limits."""
    try:
        if isinstance(value, np.complexfloating | np.str_ | np.bytes_):
            raise TypeError
        finite = math.isfinite(value)
    except TypeError:
        raise TypeError(f"{name} must be a real number, got {reprlib.repr(value)}") from None
    except OverflowError:
        raise ValueError(f"{name} must be a finite number, got an integer above 1e308") from None
    if not finite:
        raise ValueError(f"{name} must be a finite number, got {value}")
    result = float(value)
    if (
        (above is not None and result <= above)
        or (at_least is not None and result < at_least)
        or (below is not None and result >= below)
        or (at_most is not None and result > at_most)
    ):
        limits = {"above": above, "at least": at_least, "below": below, "at most": at_most}
        allowed = " and ".join(f"{word} {x:g}" for word, x in limits.items() if x is not None)
        raise ValueError(f"{name} must be {allowed}, got {value}")
    return result


def integer(name: str, value: Any, *, at_least: int = 0) -> int:
    """Return `value` as an int. A whole float such as 1e6 counts as one."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        result = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, got {reprlib.repr(value)}") from None
    if result < at_least:
        raise ValueError(f"{name} must be at least {at_least}, got {value}")
    return result


def one_of(name: str, value: T, allowed: Collection[T]) -> T:
    """Return `value` if it is among `allowed`."""
    if not any(value == option for option in allowed):
        raise ValueError(f"{name} must be one of {listing(allowed)}, got {reprlib.repr(value)}")
    return value


def listing(items: Collection[Any], most: int = 12) -> str:
    """Spell out a collection for a message, cut short when it is long."""
    shown = ", ".join(repr(item) for item, _ in zip(items, range(most), strict=False))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def finite_array(name: str, values: Any) -> Floats:
    """Return a list, array, column, one-column frame or iterable as a flat array of finite floats.

    The result may share memory with `values`.
    """
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a sequence of numbers, got {reprlib.repr(values)}")
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.any(values.mask):
        raise ValueError(f"{name} has masked entries; pass {name}.compressed()")
    if not hasattr(values, "__array__") and not isinstance(values, list | tuple):
        values = list(values)
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.asarray(values, dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be one column of numbers, got shape {array.shape}")
    if array.dtype.kind in "biuf":
        array = array.astype(np.float64, copy=False)
        finite = np.isfinite(array)
        if not finite.all():
            first = int(finite.argmin())
            number(f"{name}[{first}]", array[first])
        return array
    # NumPy has turned a list of numbers with one string into strings, so look at the original.
    items = values if isinstance(values, list | tuple) else array
    if array.dtype.kind in "mM":
        raise TypeError(f"{name} must be real numbers, got {array.dtype}")
    return np.array([number(f"{name}[{i}]", x) for i, x in enumerate(items)], dtype=np.float64)
