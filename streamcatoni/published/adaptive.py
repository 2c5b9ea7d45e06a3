"""Catoni's estimate when only a range is known for η (the paper's section 6) or for the moment.

Here η is the paper's: a fraction of the sample that an adversary may replace. For a Huber rate,
get it from `eta_from`.
"""

import abc
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamcatoni.checks import finite_array, integer, number
from streamcatoni.estimators.assumptions import DEFAULTS, Assumptions
from streamcatoni.estimators.batch import chosen_theorem, clipped, stated_scale
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.influence import influence
from streamcatoni.maths.radii import Infeasible, Theorem, Theorem31, rounded_down
from streamcatoni.published.ladder import Adaptive, Rung, descend, eta_rungs, scale_rungs
from streamcatoni.published.level_sets import level_set
from streamcatoni.published.statistic import BufferedStatistic


class _AdaptiveMean(BufferedStatistic):
    _p: float

    @abc.abstractmethod
    def _rungs(self, n: int) -> list[Rung]: ...

    def fixed_n_result(self) -> Adaptive:
        """Everything about the estimate. Its bounds hold at one n chosen in advance, not at all n.

        Raises `Infeasible` while there are too few values.
        """
        sample, rungs = self._buffer.view(), self._rungs(self.n)
        result = descend(rungs, self._p, sample.means, sample.counts)
        if np.array_equal(sample.mins, sample.maxs):
            return result
        # The first rung's exact root lies between these, whatever the buffer has merged.
        low, high = level_set(sample, rungs[0].alpha, influence(self._p), 0.0)
        radius, (lower, upper) = rungs[0].radius, result.interval
        return replace(result, interval=(min(lower, low - radius), max(upper, high + radius)))

    def _estimate(self, sample: Buckets) -> float:
        try:
            rungs = self._rungs(sample.n)
        except Infeasible:
            return sample.median
        return descend(rungs, self._p, sample.means, sample.counts).estimate

    def _require_room(self, name: str, eta: float, theorem: Theorem) -> None:
        most = theorem.max_eta(self._p)
        if eta >= most:
            limit = rounded_down(most) if most else "0"
            raise Infeasible(f"{name} must be below {limit} for any n, got {eta}", most)


class UnknownEtaMean(_AdaptiveMean):
    """A streaming mean whose error follows the true corrupted fraction, not the bound on it.

    `get()` is the median until there are enough values for every rung.

    Parameters
    ----------
    max_eta
        A bound on the corrupted fraction.
    std, moment, bounds
        Exactly one of them, as for `catoni_mean`.
    delta
        The probability that any rung at or above the true fraction misses the mean.
    theorem
        `Theorem31(omega)` gives section 6 as printed. By default each rung has its best α.

    Examples
    --------
    >>> stat = UnknownEtaMean(std=1, max_eta=0.2)
    >>> stat.update_many([9.0, 10.0, 11.0] * 3330 + [1e9] * 10)
    >>> round(stat.get(), 2)
    10.02

    References
    ----------
    Bhatt, Fang, Li and Samorodnitsky (2022). Minimax M-estimation under adversarial contamination.
    ICML. Section 6.
    """

    def __init__(
        self,
        *,
        max_eta: float,
        std: float | None = None,
        moment: tuple[float, float] | None = None,
        bounds: tuple[float, float] | None = None,
        delta: float = DEFAULTS.delta,
        theorem: Theorem | None = None,
    ) -> None:
        self._assumed = assumed = Assumptions(std=std, moment=moment, bounds=bounds, delta=delta)
        super().__init__(assumed.bounds)
        self.max_eta = number("max_eta", max_eta, at_least=1e-12)
        self.std, self.moment, self.bounds = std, assumed.moment, assumed.bounds
        self.delta, self.theorem = assumed.delta, chosen_theorem(theorem)
        self._scale, self._p = stated_scale(assumed), assumed.p
        self._require_room("max_eta", self.max_eta, self.theorem)

    def _rungs(self, n: int) -> list[Rung]:
        return eta_rungs(n, self._scale, self.max_eta, self.delta, self._p, self.theorem)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"std": 1.0, "max_eta": 0.1}


class UnknownMomentMean(_AdaptiveMean):
    """A streaming mean whose error follows the true scale, by Lepski's method.

    Its error is at most 4 times the radius for the true scale, at a δ that is shared between the
    rungs. `get()` is the median until there are enough values for a bound.

    Parameters
    ----------
    scales
        The least scale worth trying, and a bound on the true one. The scale is (E|X - μ|^p)^(1/p):
        the standard deviation at p = 2.
    p
        The order of the moment.
    eta
        The corrupted fraction.
    delta
        The probability that any rung at or above the true scale misses the mean.
    theorem
        As for `catoni_mean`.

    Examples
    --------
    >>> stat = UnknownMomentMean(scales=(0.1, 1e6), eta=0.01)
    >>> stat.update_many([9.0, 10.0, 11.0] * 330 + [1e9] * 10)
    >>> round(stat.get(), 1)
    10.0
    """

    def __init__(
        self,
        *,
        scales: tuple[float, float],
        p: float = 2.0,
        eta: float = 0.0,
        delta: float = DEFAULTS.delta,
        theorem: Theorem | None = None,
    ) -> None:
        super().__init__()
        ends = finite_array("scales", scales).tolist()
        if len(ends) != 2 or not 1e-300 <= ends[0] <= ends[1] <= 1e300:
            raise ValueError(f"scales must be (least, most) within 1e-300 to 1e300, got {scales}")
        self.scales = ends[0], ends[1]
        self.p = self._p = influence(p).p
        self.eta = number("eta", eta, at_least=0)
        self.delta, self.theorem = number("delta", delta, above=0, below=1), chosen_theorem(theorem)
        self._require_room("eta", self.eta, self.theorem)

    def _rungs(self, n: int) -> list[Rung]:
        return scale_rungs(n, self.scales, self.eta, self.delta, self.p, self.theorem)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"scales": (0.1, 10.0)}


def unknown_eta_mean(
    values: Any,
    *,
    max_eta: float,
    std: float | None = None,
    moment: tuple[float, float] | None = None,
    bounds: tuple[float, float] | None = None,
    delta: float = DEFAULTS.delta,
    theorem: Theorem | None = None,
) -> Adaptive:
    """What `UnknownEtaMean` gives, solved on every one of the values."""
    stat = UnknownEtaMean(
        max_eta=max_eta, std=std, moment=moment, bounds=bounds, delta=delta, theorem=theorem
    )
    sample = clipped(values, stat._assumed)
    return descend(stat._rungs(len(sample)), stat._p, sample)


def unknown_moment_mean(
    values: Any,
    *,
    scales: tuple[float, float],
    p: float = 2.0,
    eta: float = 0.0,
    delta: float = DEFAULTS.delta,
    theorem: Theorem | None = None,
) -> Adaptive:
    """What `UnknownMomentMean` gives, solved on every one of the values."""
    stat = UnknownMomentMean(scales=scales, p=p, eta=eta, delta=delta, theorem=theorem)
    sample = finite_array("values", values)
    return descend(stat._rungs(len(sample)), stat.p, sample)


def printed_adaptive_bound(
    n: int, std: float, true_eta: float, chosen: int, omega: float, delta: float = 0.05
) -> float:
    """Eq. 20: the error that the paper states for `last_estimate`, at rung `chosen`.

    Its proof takes that rung's interval to hold the mean, which nothing ensures once the rung is
    below the true η. `Adaptive.error_bound` is the bound that holds. `delta` is the one given to
    `unknown_eta_mean`, which is twice the paper's.
    """
    n, omega = integer("n", n, at_least=1), Theorem31(omega).omega_at(0)
    spoilt = influence().A * number("true_eta", true_eta, at_least=0, at_most=1)
    noise = 2 * math.log(4 / number("delta", delta, above=0, below=1)) / n
    depth = 2 * integer("chosen", chosen) * math.log(2) / n
    shrink = 1 - (omega + 4) * spoilt / 2 - depth - noise
    spread = (omega + 4) * math.sqrt(spoilt / omega) + math.sqrt(depth) + 2 * math.sqrt(noise)
    return number("std", std, above=0) * spread / shrink if shrink > 0 else math.inf
