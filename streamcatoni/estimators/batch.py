"""The paper's estimate and error bound for one finished sample."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Unpack

import numpy as np

from streamcatoni.checks import Floats, finite_array
from streamcatoni.estimators.assumptions import AssumptionKeywords, Assumptions
from streamcatoni.maths.radii import Infeasible, Theorem, Tuned, least_size
from streamcatoni.maths.root import catoni_root


@dataclass(frozen=True)
class Estimate:
    """A mean with its error bound, for a sample whose size was fixed in advance.

    Attributes
    ----------
    estimate
        The root of Σ ψ(α (x - θ)).
    radius
        The estimate misses the clean mean by more with probability at most δ.
    n
        The number of values.
    alpha
        The α used.
    eta
        The corrupted fraction that the radius allows for.
    """

    estimate: float
    radius: float
    n: int
    alpha: float
    eta: float

    @property
    def interval(self) -> tuple[float, float]:
        """The estimate ± the radius."""
        return self.estimate - self.radius, self.estimate + self.radius


def catoni_mean(
    values: Any, *, theorem: Theorem | None = None, **assumptions: Unpack[AssumptionKeywords]
) -> Estimate:
    """Catoni's estimate of the mean, solved on all the values, with the paper's error bound.

    The radius is a worst case that does not depend on the values, and holds at one sample size
    chosen in advance. `CatoniMean` may be read at any time, and is usually narrower.

    Parameters
    ----------
    values
        Finite numbers: a list, array, column or iterable.
    std, moment, bounds
        Exactly one of: a bound on the clean values' standard deviation; (p, v) with
        E|X - μ|^p ≤ v; a range to clip the values to.
    contamination
        The share of values that may be arbitrary.
    adversary
        Under "strong", η is `contamination`. Under "huber" the number of corrupt values is
        binomial, so η is its 1 - δ/4 quantile over n, and the radius gets the other 3δ/4.
    delta
        The probability of missing by more than the radius.
    theorem
        `Theorem31(omega)` or `Theorem41(h, tau, B)` from `streamcatoni.published`, for the paper's
        own α and radius. By default the best α is used.

    Raises
    ------
    Infeasible
        A ValueError with the least n and the largest contamination that would have a bound.

    Examples
    --------
    >>> values = [9.0, 10.0, 11.0] * 330 + [1e9] * 10
    >>> result = catoni_mean(values, std=1, contamination=0.01, adversary="strong")
    >>> round(result.estimate, 2), round(result.radius, 2)
    (10.04, 0.19)

    References
    ----------
    Bhatt, Fang, Li and Samorodnitsky (2022). Minimax M-estimation under adversarial contamination.
    ICML.
    """
    assumed = Assumptions(**assumptions)
    scale, theorem = stated_scale(assumed), chosen_theorem(theorem)
    sample = clipped(values, assumed)
    n, p = len(sample), assumed.p
    eta, level = assumed.contamination, assumed.delta
    random_count = assumed.adversary == "huber" and eta > 0
    if random_count:
        eta, level = _most_corrupt(n, eta, level / 4) / max(n, 1), 0.75 * level
    if n > theorem.min_samples(eta, level, p):
        bound = theorem.unchecked(n, scale, eta, level, p)
        return Estimate(catoni_root(sample, bound.alpha, p), bound.radius, n, bound.alpha, eta)
    raise _huber_refusal(n, theorem, assumed) if random_count else theorem.refusal(n, eta, level, p)


def stated_scale(assumed: Assumptions) -> float:
    """σ, which the published bounds need to have been chosen without looking at the sample."""
    if assumed.scale is None:
        if assumed.std == "auto":
            raise ValueError(
                'this bound needs a stated std, moment or bounds; for std="auto" use CatoniMean'
            )
        assumed.require()
    assert assumed.scale is not None
    return assumed.scale


def chosen_theorem(theorem: Theorem | None) -> Theorem:
    """The caller's theorem, or the best parameters."""
    if not isinstance(theorem, Theorem | None):
        raise TypeError(
            f"theorem must be Tuned(), Theorem31(...) or Theorem41(...), got {theorem!r}"
        )
    return theorem or Tuned()


def clipped(values: Any, assumed: Assumptions) -> Floats:
    """The values as a checked array, within the bounds if there are any."""
    sample = finite_array("values", values)
    return sample if assumed.bounds is None else np.clip(sample, *assumed.bounds)


@lru_cache(maxsize=256)
def _most_corrupt(n: int, rate: float, beta: float) -> int:
    """The least k with P(Binomial(n, rate) > k) ≤ β."""
    # scipy.stats is slow to import, and its quantile is wrong for a β below 1e-16.
    from scipy.special import betainc

    return bisect_left(range(n), True, key=lambda k: float(betainc(k + 1, n - k, rate)) <= beta)


def _huber_refusal(n: int, theorem: Theorem, assumed: Assumptions) -> Infeasible:
    """Speaks of the Huber rate, not of η, because that is what the caller can change."""
    from scipy.special import betaincinv

    rate, beta, level = assumed.contamination, assumed.delta / 4, 0.75 * assumed.delta

    def allowed(size: int) -> int:
        """The most corrupt values that a sample of this size has a bound for."""
        most = theorem.max_eta(assumed.p, n=size, delta=level) if size else 0.0
        return math.ceil(most * size) - 1

    def works(size: int) -> bool:
        return _most_corrupt(size, rate, beta) <= allowed(size)

    k = allowed(n)
    most = float(betaincinv(k + 1, n - k, beta)) if k >= 0 else None
    return Infeasible.at(n, rate, most, least_size(works, n))
