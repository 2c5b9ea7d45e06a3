"""How many of n points may be corrupt: Proposition B.1's bound, as a mixture that is valid."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np

from streamcatoni.checks import Floats

_TILTS = 2.0 ** (4 - np.arange(34) / 2)
_WEIGHTS = 1 / (1 + (np.abs(np.arange(34) - 9) / 4) ** 2)
_LOG_WEIGHTS = np.log(_WEIGHTS / _WEIGHTS.sum())


def count_bounds(n: int, rates: Floats, beta: float) -> Floats:
    """`count_bound` for several positive rates at once."""
    # Σ u exp(k t) / (1 + q (e^t - 1))^n is a martingale in a Binomial path k, so by Ville's
    # inequality it ever reaches 1/β with probability at most β.
    offsets = _LOG_WEIGHTS + math.log(beta) - n * np.log1p(np.outer(rates, np.expm1(_TILTS)))
    # Its logarithm is convex in k, so from above Newton's method stays above the crossing.
    k = (-offsets / _TILTS).min(axis=1)
    for _ in range(20):
        terms = np.exp(offsets + np.outer(k, _TILTS))
        total = terms.sum(axis=1)
        step = np.log(total) * total / (terms @ _TILTS)
        k -= step
        if step.max() < 1e-4:
            break
    bounds: Floats = np.minimum(np.floor(k + 1e-9), n)
    return bounds


@lru_cache(maxsize=4096)
def count_bound(n: int, q: float, beta: float) -> int:
    """A count that a Binomial(n, q) path ever exceeds with probability at most `beta`.

    It does not fall as `n` or `q` grows.

    Examples
    --------
    >>> count_bound(1000, 0.01, 0.05)
    20
    """
    return int(count_bounds(n, np.array([q]), beta)[0]) if n and q else 0


def share_of(n: int, q: float) -> int:
    """floor(q n) for the decimal that `q` was written as: 29 for 0.29 of 100."""
    return math.floor(Fraction(repr(q)) * n)
