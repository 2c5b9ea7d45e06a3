"""Proposition B.1 and eq. 66: from a Huber rate to a fraction that is never exceeded.

Each value is corrupt with probability `rate`, so the number S_n of corrupt ones among the first n
passes n · rate about half the time. The η_n here have P(S_n ≤ n η_n for all n) ≥ 1 - β. An error
bound at level δ with η = η_n then fails with probability at most δ + β.
"""

import math
import warnings
from bisect import bisect_left
from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
from scipy.special import betaincc, betaln

from streamcatoni.checks import integer, number, one_of
from streamcatoni.maths.counts import count_bound

Proxy = Literal["kearns_saul", "half", "printed"]
Mixture = Literal["beta_binomial", "exponential"]


def stitched_eta(n: int, rate: float, beta: float = 0.05, proxy: Proxy = "kearns_saul") -> float:
    """Proposition B.1: rate + 1.7 sqrt(V (log log 2n + 0.72 log(10.4/β)) / n), at most 1.

    Parameters
    ----------
    proxy
        The variance proxy V. "kearns_saul" is the least valid one, (1 - 2r) / (2 log((1 - r)/r)),
        and "half" is 1/4. "printed" is r(1 - r), our reading of a factor that is illegible in our
        copy of the paper: it does not hold, and warns.

    Examples
    --------
    >>> round(stitched_eta(1000, rate=0.01), 4)
    0.0525
    """
    n, rate, beta = _checked(n, rate, beta)
    if one_of("proxy", proxy, get_args(Proxy)) == "printed":
        warnings.warn('the "printed" proxy does not give a valid bound', stacklevel=2)
        variance = rate * (1 - rate)
    elif proxy == "half" or abs(rate - 0.5) < 1e-6:
        variance = 0.25
    else:
        variance = (1 - 2 * rate) / (2 * (math.log1p(-rate) - math.log(rate)))
    spread = variance * (math.log(math.log(2 * n)) + 0.72 * math.log(10.4 / beta))
    return min(rate + 1.7 * math.sqrt(spread / n), 1.0)


def mixture_eta(
    n: int, rate: float, beta: float = 0.05, mixture: Mixture = "beta_binomial", n_opt: int = 1000
) -> float:
    """η_n from a mixture of likelihood ratios: much nearer the rate than the stitched form.

    Parameters
    ----------
    mixture
        "beta_binomial" is that of Howard et al. (2021), tightest near `n_opt`, for β < 1/2.
        "exponential" is the one that `CatoniMean` and `Experiment` use, and needs no `n_opt`.

    Examples
    --------
    >>> mixture_eta(1000, rate=0.01)
    0.019
    """
    n, rate, beta = _checked(n, rate, beta)
    if one_of("mixture", mixture, get_args(Mixture)) == "exponential":
        return count_bound(n, rate, beta) / n

    def refuted(k: int) -> bool:
        return log_beta_binomial(k, n, rate, beta, n_opt) >= -math.log(beta)

    # The mixture is at most 1 up to the expected count.
    return (bisect_left(range(n + 1), True, lo=math.floor(n * rate), key=refuted) - 1) / n


def eta_from(
    n0: int,
    rate: float,
    beta: float = 0.05,
    form: Proxy | Mixture = "kearns_saul",
    n_opt: int = 1000,
) -> float:
    """Eq. 66: one η that holds at every n ≥ n0, with probability at least 1 - β.

    `form` is a proxy of `stitched_eta` or a mixture of `mixture_eta`.

    Examples
    --------
    >>> round(eta_from(1000, rate=0.01, form="beta_binomial"), 4)
    0.02
    """
    one_of("form", form, get_args(Proxy) + get_args(Mixture))
    if form == "beta_binomial" or form == "exponential":
        # At a fixed k/n a mixture is convex in n and starts from 1, so the first fraction that is
        # refuted at n0 stays refuted.
        return min(mixture_eta(n0, rate, beta, form, n_opt) + 1 / n0, 1.0)
    return stitched_eta(n0, rate, beta, form)


def log_beta_binomial(k: int, n: int, rate: float, beta: float = 0.05, n_opt: int = 1000) -> float:
    """The log of the one-sided beta-binomial mixture after k corrupt values in n."""
    n, rate, beta = _checked(n, rate, number("beta", beta, above=0, below=0.5))
    if integer("k", k) > n:
        raise ValueError(f"k must be at most n = {n}, got {k}")
    level = -math.log(2 * beta)
    weight = max(
        integer("n_opt", n_opt, at_least=1) / (2 * level + math.log1p(2 * level)) - 1, 1e-3
    )

    def log_integral(a: float, b: float) -> float:
        tail = float(betaincc(a, b, rate))
        return float(betaln(a, b)) + (math.log(tail) if tail else -math.inf)

    a, b = weight * rate, weight * (1 - rate)
    likelihood = k * math.log(rate) + (n - k) * math.log1p(-rate)
    return log_integral(a + k, b + n - k) - log_integral(a, b) - likelihood


def crossing_probability(eta: Callable[[int], float], rate: float, horizon: int) -> float:
    """The exact probability that S_n > n · eta(n) for some n ≤ horizon.

    Examples
    --------
    >>> crossing_probability(lambda n: 0.5, rate=0.5, horizon=3)
    0.625
    """
    rate = number("rate", rate, at_least=0, at_most=1)
    # The law of S_n on the paths that have not crossed.
    alive, step, crossed = np.ones(1), np.array([1 - rate, rate]), 0.0
    for n in range(1, integer("horizon", horizon) + 1):
        alive = np.convolve(alive, step)
        # n · (k/n) can fall just short of k in floating point.
        allowed = math.floor(n * number("eta(n)", eta(n), at_least=0) + 1e-9)
        crossed += float(alive[allowed + 1 :].sum())
        alive = alive[: allowed + 1]
    return crossed


def _checked(n: int, rate: float, beta: float) -> tuple[int, float, float]:
    return (
        integer("n", n, at_least=1),
        number("rate", rate, above=0, below=1),
        number("beta", beta, above=0, below=1),
    )
