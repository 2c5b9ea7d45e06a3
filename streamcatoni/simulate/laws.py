"""Laws of clean rewards. Each knows its true mean and an assumption that it meets."""

import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamcatoni.checks import Floats, finite_array, number


class Law(ABC):
    """A distribution to draw from. `law + 1.5` is the same law moved by 1.5.

    Attributes
    ----------
    mean
        The true mean.
    std
        The true standard deviation, which may be infinite.
    """

    mean: float
    std: float

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """n independent values."""

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The least and greatest possible value, if both are finite."""
        return None

    def moment(self, p: float) -> float:
        """E|X - mean|^p for 1 < p ≤ 2, or an upper bound on it where there is no closed form."""
        return self._moment(number("p", p, above=1, at_most=2))

    def assumption(self, p: float = 2.0) -> dict[str, Any]:
        """The keyword that truthfully describes the law: `std` for p = 2, otherwise `moment`."""
        v = self.moment(p)
        if v == math.inf:
            raise ValueError(f"{self} has no finite moment of order {p}; pass a smaller p")
        return {"std": self.std} if p == 2 else {"moment": (p, v)}

    def _moment(self, p: float) -> float:
        return math.pow(self.std, p)  # Jensen's inequality

    def _set(self, **attributes: object) -> None:
        vars(self).update(attributes)

    def __add__(self, shift: float) -> "Law":
        return _Shifted(self, number("shift", shift))

    def __sub__(self, shift: float) -> "Law":
        return self + -number("shift", shift)


@dataclass(frozen=True)
class _Shifted(Law):
    law: Law
    shift: float

    def __post_init__(self) -> None:
        self._set(mean=self.law.mean + self.shift, std=self.law.std)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self.law.draw(n, rng) + self.shift

    @property
    def bounds(self) -> tuple[float, float] | None:
        ends = self.law.bounds
        return ends and (ends[0] + self.shift, ends[1] + self.shift)

    def _moment(self, p: float) -> float:
        return self.law.moment(p)

    def __repr__(self) -> str:
        return f"{self.law!r} + {self.shift}"


@dataclass(frozen=True)
class Gaussian(Law):
    """The normal law."""

    mean: float = 0.0
    std: float = 1.0

    def __post_init__(self) -> None:
        self._set(mean=number("mean", self.mean), std=number("std", self.std, above=0))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.normal(self.mean, self.std, n)

    def _moment(self, p: float) -> float:
        return math.pow(self.std * math.sqrt(2), p) * math.gamma((p + 1) / 2) / math.sqrt(math.pi)


@dataclass(frozen=True)
class StudentT(Law):
    """mean + scale · t(df), for df > 1. Moments of order df and above are infinite."""

    df: float
    mean: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        df, scale = number("df", self.df, above=1), number("scale", self.scale, above=0)
        std = scale * math.sqrt(df / (df - 2)) if df > 2 else math.inf
        self._set(df=df, scale=scale, mean=number("mean", self.mean), std=std)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self.mean + self.scale * rng.standard_t(self.df, n)

    def _moment(self, p: float) -> float:
        if p >= self.df:
            return math.inf
        log = math.lgamma((p + 1) / 2) + math.lgamma((self.df - p) / 2) - math.lgamma(self.df / 2)
        return math.pow(self.scale * math.sqrt(self.df), p) * math.exp(log) / math.sqrt(math.pi)


@dataclass(frozen=True)
class Lognormal(Law):
    """A lognormal law given by its own mean and the standard deviation of its logarithm.

    Examples
    --------
    >>> round(Lognormal(mean=10, log_sd=1).std, 2)
    13.11
    """

    mean: float = 1.0
    log_sd: float = 1.0

    def __post_init__(self) -> None:
        mean = number("mean", self.mean, above=0)
        log_sd = number("log_sd", self.log_sd, above=0, at_most=25)
        self._set(mean=mean, log_sd=log_sd, std=mean * math.sqrt(math.expm1(log_sd**2)))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.lognormal(math.log(self.mean) - self.log_sd**2 / 2, self.log_sd, n)


@dataclass(frozen=True)
class Pareto(Law):
    """P(X > x) = (minimum/x)^shape, for shape > 1. The variance is infinite up to shape 2.

    Examples
    --------
    >>> law = Pareto(1.8)
    >>> law.mean, law.std, round(law.moment(1.5), 3)
    (2.25, inf, 3.987)
    """

    shape: float
    minimum: float = 1.0

    def __post_init__(self) -> None:
        shape, minimum = (
            number("shape", self.shape, above=1),
            number("minimum", self.minimum, above=0),
        )
        mean = minimum * shape / (shape - 1)
        std = mean / math.sqrt(shape * (shape - 2)) if shape > 2 else math.inf
        self._set(shape=shape, minimum=minimum, mean=mean, std=std)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self.minimum * (1 + rng.pareto(self.shape, n))

    def _moment(self, p: float) -> float:
        from scipy.special import beta, hyp2f1

        a = self.shape
        if p >= a:
            return math.inf
        # In units of the mean, the integrals over [1 - 1/a, 1] and [1, ∞).
        below = a ** -(p + 1) / (p + 1) * hyp2f1(a + 1, p + 1, p + 2, 1 / a)
        above = beta(p + 1, a - p)
        return float(self.mean**p * a * (1 - 1 / a) ** a * (below + above))


@dataclass(frozen=True)
class Discrete(Law):
    """Finitely many values; equally likely by default, which resamples a data set."""

    values: Sequence[float]
    probabilities: Sequence[float] | None = None

    def __post_init__(self) -> None:
        values = finite_array("values", self.values).copy()
        if not len(values):
            raise ValueError("values must hold at least one number")
        weights = None
        if self.probabilities is not None:
            weights = finite_array("probabilities", self.probabilities).copy()
            if len(weights) != len(values) or weights.min() < 0 or abs(weights.sum() - 1) > 1e-9:
                raise ValueError(
                    f"probabilities must be {len(values)} numbers of at least 0 that sum to 1, "
                    f"got {weights}"
                )
            self._set(probabilities=tuple(weights.tolist()))
        self._set(values=tuple(values.tolist()), _values=values, _weights=weights)
        self._set(mean=float(np.average(values, weights=weights)))
        self._set(std=math.sqrt(self._moment(2)))

    def __repr__(self) -> str:
        shown = f"{reprlib.repr(self.values)}, {reprlib.repr(self.probabilities)}"
        return f"Discrete({shown})"

    @property
    def _arrays(self) -> tuple[Floats, Floats | None]:
        return vars(self)["_values"], vars(self)["_weights"]

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        values, weights = self._arrays
        return rng.choice(values, n, p=weights)

    @property
    def bounds(self) -> tuple[float, float]:
        return min(self.values), max(self.values)

    def _moment(self, p: float) -> float:
        values, weights = self._arrays
        return float(np.average(np.abs(values - self.mean) ** p, weights=weights))


class Constant(Discrete):
    """Always the same value."""

    def __init__(self, value: float) -> None:
        super().__init__([number("value", value)])


class Bernoulli(Discrete):
    """1 with probability `rate`, otherwise 0: a conversion."""

    def __init__(self, rate: float) -> None:
        rate = number("rate", rate, at_least=0, at_most=1)
        super().__init__([0.0, 1.0], [1 - rate, rate])


class TwoPoint(Discrete):
    """A rare high value and a common low one, with E|X - mean|^p exactly scale^p.

    With `probability` η this is the law on which an adversary who removes the rare value does the
    most harm. A negative `scale` puts the rare value below the mean.

    Examples
    --------
    >>> TwoPoint(0.2, mean=0, scale=1).values
    (-0.5, 2.0)
    """

    def __init__(
        self, probability: float, mean: float = 0.0, scale: float = 1.0, p: float = 2.0
    ) -> None:
        q = number("probability", probability, above=0, below=1)
        p, mean = number("p", p, above=1, at_most=2), number("mean", mean)
        jump = number("scale", scale) / (q * (1 - q) ** p + (1 - q) * q**p) ** (1 / p)
        super().__init__([mean - q * jump, mean + (1 - q) * jump], [1 - q, q])


class HardLaw(Discrete):
    """Theorem 4.4's law: ±a/2 and ±a with probability η/4 each, else 0; a = scale η^(-1/p)."""

    def __init__(self, eta: float, scale: float = 1.0, p: float = 2.0) -> None:
        eta, p = number("eta", eta, above=0, below=1), number("p", p, above=1, at_most=2)
        a = number("scale", scale, above=0) * eta ** (-1 / p)
        super().__init__([-a, -a / 2, 0.0, a / 2, a], [eta / 4, eta / 4, 1 - eta, eta / 4, eta / 4])


def hard_pair(eta: float, scale: float = 1.0, p: float = 2.0) -> tuple[Law, Law]:
    """Two laws at the moment bound that are 0 with probability 1 - η, and else +a or -a.

    An adversary can turn a sample of either into all zeros about half the time, so no estimator
    avoids an error as large as the first law's mean.

    Examples
    --------
    >>> [round(law.mean, 3) for law in hard_pair(0.2)]
    [0.5, -0.5]
    """
    low, high = TwoPoint(number("eta", eta, above=0, below=1), 0, scale, p).values
    return Discrete([0, high - low], [1 - eta, eta]), Discrete([0, low - high], [1 - eta, eta])


@dataclass(frozen=True)
class ZeroInflated(Law):
    """A draw from `spend` with probability `rate`, otherwise 0: revenue per visitor."""

    rate: float
    spend: Law

    def __post_init__(self) -> None:
        rate, spend = number("rate", self.rate, above=0, at_most=1), a_law("spend", self.spend)
        std = math.sqrt(rate * (spend.std**2 + (1 - rate) * spend.mean**2))
        self._set(rate=rate, mean=rate * spend.mean, std=std)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        values = np.zeros(n)
        buys = rng.random(n) < self.rate
        values[buys] = self.spend.draw(int(buys.sum()), rng)
        return values

    @property
    def bounds(self) -> tuple[float, float] | None:
        ends = self.spend.bounds
        return ends and (min(ends[0], 0.0), max(ends[1], 0.0))

    def _moment(self, p: float) -> float:
        # Minkowski's inequality moves the buyers' moment from their own mean to the overall one.
        buyers = math.pow(self.spend.moment(p), 1 / p) + abs(self.spend.mean - self.mean)
        mixed = self.rate * math.pow(buyers, p) + (1 - self.rate) * math.pow(abs(self.mean), p)
        return min(mixed, super()._moment(p))


def a_law(name: str, value: Law | float) -> Law:
    """Return `value` if it is a law."""
    if not isinstance(value, Law):
        raise TypeError(f"{name} must be a law such as Gaussian(0, 1), got {value!r}")
    return value
