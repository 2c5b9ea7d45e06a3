"""The Huber-robust confidence sequence of Wang and Ramdas (2023)."""

import math
from collections.abc import Iterator
from typing import Any

from streamcatoni.checks import finite_array, number
from streamcatoni.estimators.assumptions import DEFAULTS, Assumptions
from streamcatoni.estimators.batch import stated_scale
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.influence import Influence
from streamcatoni.maths.radii import Infeasible, rounded_down
from streamcatoni.maths.root import sorted_root
from streamcatoni.published.level_sets import level_set
from streamcatoni.published.statistic import BufferedStatistic


class _Phi(Influence):
    """Their φ, which is ψ with C = 1/p."""

    def __init__(self, p: float) -> None:
        self.p, self.C, self.knee, self.W, self.A = p, 1 / p, 1.0, 1 - 1 / p, math.log(p)
        self.tolerance = self.W / (2 * self.A)


class WangRamdas(BufferedStatistic):
    """A confidence sequence for the mean under Huber contamination, with the authors' constant λ.

    It is the set of θ with |Σ φ(λ (x - θ))| ≤ log(2/δ) + n log(1 + λ^p v/p + (p - 1/p) ε), where
    λ = (ε/v)^(1/p) / 2. It covers independent contamination, not an adversary who sees the sample.

    Parameters
    ----------
    contamination
        The Huber rate ε, above 0.
    std, moment
        One of: a bound on the clean standard deviation; (p, v) with E|X - μ|^p ≤ v.
    delta
        The probability of ever missing the mean, half of it on each side.

    Examples
    --------
    >>> stat = WangRamdas(std=1, contamination=0.01)
    >>> stat.update_many([9.0, 10.0, 11.0] * 330 + [1e9] * 10)
    >>> [round(end, 2) for end in stat.interval()]
    [9.74, 10.54]

    References
    ----------
    Wang and Ramdas (2023). Huber-robust confidence sequences. AISTATS.
    """

    def __init__(
        self,
        *,
        contamination: float,
        std: float | None = None,
        moment: tuple[float, float] | None = None,
        delta: float = DEFAULTS.delta,
    ) -> None:
        if std is None and moment is None:
            raise ValueError("pass std, a bound on the clean standard deviation, or moment=(p, v)")
        rate = number("contamination", contamination, above=0)
        assumed = Assumptions(std=std, moment=moment, contamination=rate, delta=delta)
        p = assumed.p
        growth = 0.5**p / p + p - 1 / p
        if rate >= (most := (p - 1) / growth):
            raise Infeasible(
                f"contamination must be below {rounded_down(most)} at p = {p}, or the interval is "
                f"unbounded for ever; got {rate}",
                most,
            )
        super().__init__()
        self.contamination, self.delta = rate, assumed.delta
        self.std, self.moment = std, assumed.moment
        self._phi = _Phi(p)
        self._stake = 0.5 * math.pow(rate, 1 / p) / stated_scale(assumed)
        self._drift = math.log1p(growth * rate)

    def interval(self) -> tuple[float, float]:
        """The lower and upper end, valid at all times. They are infinite at first."""
        return self._interval(self._buffer.view())

    def _interval(self, sample: Buckets) -> tuple[float, float]:
        level = math.log(2 / self.delta) + sample.n * self._drift
        return level_set(sample, self._stake, self._phi, level)

    def _estimate(self, sample: Buckets) -> float:
        return sorted_root(sample.means.tolist(), sample.counts.tolist(), self._stake, self._phi)[0]

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"std": 1.0, "contamination": 0.01}


def wang_ramdas_interval(
    values: Any,
    *,
    contamination: float,
    std: float | None = None,
    moment: tuple[float, float] | None = None,
    delta: float = DEFAULTS.delta,
) -> tuple[float, float]:
    """The interval of `WangRamdas` after these values, computed from every one of them."""
    sequence = WangRamdas(contamination=contamination, std=std, moment=moment, delta=delta)
    return sequence._interval(Buckets.exact(finite_array("values", values)))
