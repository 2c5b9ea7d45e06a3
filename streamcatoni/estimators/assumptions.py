"""What the user assumes of a stream."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypedDict

from streamcatoni.checks import number, one_of
from streamcatoni.maths.counts import count_bound, share_of

Adversary = Literal["huber", "strong"]
Std = float | Literal["auto"]
Pair = tuple[float, float]

ESTIMATED_SCALE = "The standard deviation is estimated from the data, so nothing is certified."


class AssumptionKeywords(TypedDict, total=False):
    """The keywords of `Assumptions`, for a function that passes them on."""

    std: Std | None
    moment: Pair | None
    bounds: Pair | None
    contamination: float
    adversary: Adversary
    delta: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Assumptions:
    """The checked keywords that every estimator and experiment takes. See `CatoniMean`."""

    std: Std | None = None
    moment: Pair | None = None
    bounds: Pair | None = None
    contamination: float = 0.0
    adversary: Adversary = "huber"
    delta: float = 0.05

    def __post_init__(self) -> None:
        given = [name for name in ("std", "moment", "bounds") if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"pass only one of std, moment and bounds, got {' and '.join(given)}")
        one_of("adversary", self.adversary, ("huber", "strong"))
        checked: dict[str, Any] = {
            "contamination": number("contamination", self.contamination, at_least=0, below=0.5),
            "delta": number("delta", self.delta, above=0, below=1),
        }
        if isinstance(self.std, str):
            if self.std != "auto":
                raise ValueError(f"std must be a number above 0 or 'auto', got {self.std!r}")
        elif self.std is not None:
            checked["std"] = _length("std", self.std)
        if self.moment is not None:
            p, v = _pair("moment", self.moment, "(p, v)")
            checked["moment"] = (
                number("moment's p", p, above=1, at_most=2),
                _length("moment's v", v),
            )
        if self.bounds is not None:
            low, high = (
                number("bounds", end) for end in _pair("bounds", self.bounds, "(low, high)")
            )
            if not low < high:
                raise ValueError(f"bounds must be (low, high) with low < high, got {self.bounds}")
            _length("the distance between the bounds", high - low)
            checked["bounds"] = low, high
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def p(self) -> float:
        """The order of the moment that is finite."""
        return self.moment[0] if self.moment else 2.0

    @property
    def scale(self) -> float | None:
        """σ, with E|X - μ|^p ≤ σ^p; None if it is to be estimated or nothing is assumed."""
        if self.moment:
            return float(self.moment[1] ** (1 / self.moment[0]))
        if self.bounds:
            return (self.bounds[1] - self.bounds[0]) / 2
        return None if isinstance(self.std, str) else self.std

    @property
    def capped_bets(self) -> bool:
        """Whether the pair test can use the capped bets, which need no count of forgeries."""
        return self.adversary == "huber" and self.bounds is None

    @property
    def suffix(self) -> str:
        """The settings that are not the default, as the tail of a name: `_std_2.0`."""
        parts: list[Any] = []
        for field in fields(self):
            if (value := getattr(self, field.name)) != field.default:
                parts += [field.name, *(value if isinstance(value, tuple) else [value])]
        return "".join(f"_{part}" for part in parts)

    def require(self) -> None:
        """Raise unless something is assumed of the tails, as any interval needs."""
        if self.std is None and self.moment is None and self.bounds is None:
            raise ValueError(
                "an interval or a verdict needs a bound on the tails. Pass one of: std=<an upper "
                "bound on the clean standard deviation, from past data: see suggest_assumption>; "
                "moment=(p, v) if the variance may be infinite; bounds=(low, high) for conversions "
                "or capped values; or std='auto' to estimate it, without a guarantee"
            )

    def corrupt_count(self, n: int, beta: float) -> int:
        """How many of n points may be corrupt, at all n but for a chance of `beta`."""
        if self.adversary == "strong":
            return share_of(n, self.contamination)
        return count_bound(n, self.contamination, beta)


def _length(name: str, value: Any) -> float:
    # The outer limits keep every stake and its inverse within floating point.
    return number(name, number(name, value, above=0), at_least=1e-290, at_most=1e290)


def _pair(name: str, value: Any, form: str) -> tuple[Any, Any]:
    if isinstance(value, str | bytes | Mapping | set) or not hasattr(value, "__len__"):
        raise TypeError(f"{name} must be a pair {form}, got {value!r}")
    if len(value) != 2:
        raise ValueError(f"{name} must be a pair {form}, got {value!r}")
    first, second = value
    return first, second


# For signatures that must spell the keywords out, as River reads them.
DEFAULTS = Assumptions()
