"""Catoni's influence function ψ for a finite p-th moment (Bhatt et al. 2022, eq. 67 and 69)."""

from functools import lru_cache
from math import log1p

import numpy as np

from streamcatoni.checks import Floats, number


class Influence:
    """ψ(x) = -sign(x) log h(min(|x|, knee)), where h(u) = 1 - u + C u^p.

    Attributes
    ----------
    C
        The least constant with (1 + C x^p)² ≥ 1 + x² for all x ≥ 0.
    knee
        Where ψ becomes flat.
    W
        1 - h(knee).
    A
        The bound on |ψ|.
    tolerance
        Λ: the paper's guarantees need a corrupted fraction below it.
    curvature
        A bound on (h'/h)², and so on ψ'' right of zero.
    """

    __slots__ = ("A", "C", "W", "curvature", "knee", "p", "tolerance")

    def __init__(self, p: float) -> None:
        self.p = p = number("p", p, above=1, at_most=2)
        excess = p - 1
        self.C: float = (excess / p) ** (p / 2) * ((1 - excess) / excess) ** ((1 - excess) / 2)
        self.knee: float = (p * self.C) ** (-1 / excess)
        self.W = excess / p * self.knee
        self.A = -log1p(-self.W)
        self.tolerance = self.W / (2 * self.A)
        # Both |h'| and h fall on [0, knee], so on a cell the ratio is at most this.
        power, drop = self._parts(self.knee * np.linspace(0, 1, 2049) ** 2)
        self.curvature = float(((1 - p * self.C * power[:-1]) / (1 + drop[1:])).max() ** 2)

    def __call__(self, x: Floats) -> Floats:
        """ψ of every element."""
        _, drop = self._parts(x)
        np.log1p(drop, out=drop)
        return np.copysign(drop, x, out=drop)

    def with_slope(self, x: Floats) -> tuple[Floats, Floats]:
        """ψ and ψ' of every element."""
        power, drop = self._parts(x)
        slope = 1.0 - (power if self.p == 2 else self.p * self.C * power)
        slope /= 1.0 + drop
        np.log1p(drop, out=drop)
        return np.copysign(drop, x, out=drop), slope

    def scalar(self, x: float) -> tuple[float, float]:
        """ψ and ψ' of one float, without NumPy's overhead."""
        u, p = x if x > 0.0 else -x, self.p
        if u >= self.knee:
            return self.A if x > 0.0 else -self.A, 0.0
        scaled: float = self.C * (u if p == 2.0 else u ** (p - 1.0))
        drop = u * (scaled - 1.0)
        return -log1p(drop) if x > 0.0 else log1p(drop), (1.0 - p * scaled) / (1.0 + drop)

    def _parts(self, x: Floats) -> tuple[Floats, Floats]:
        """u^(p-1) and h(u) - 1, for u = min(|x|, knee)."""
        u = np.abs(x)
        np.minimum(u, self.knee, out=u)
        power = u if self.p == 2 else u ** (self.p - 1)
        drop = power * self.C
        drop -= 1.0
        drop *= u
        return power, drop


@lru_cache(maxsize=64)
def influence(p: float = 2.0) -> Influence:
    """The shared ψ for the moment `p`, with 1 < p ≤ 2.

    Examples
    --------
    >>> round(influence(2).tolerance, 4)
    0.3607
    """
    return Influence(p)
