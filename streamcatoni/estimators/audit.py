"""The contamination rate, from events that were checked one by one."""

import math
from typing import Any

import numpy as np
from river import stats

from streamcatoni.checks import finite_array, integer, number
from streamcatoni.estimators.pickling import VersionedPickle


def rate_interval(
    flagged: int, n: int, delta: float = 0.05, a: float = 0.5, b: float = 0.5
) -> tuple[float, float]:
    """A confidence sequence for a rate, after `flagged` of n audited events were found corrupt.

    With probability at least 1 - δ it holds the rate at every n. It is the set of rates whose
    likelihood is above δ times the likelihood averaged over a Beta(a, b) prior.

    Examples
    --------
    >>> [round(end, 4) for end in rate_interval(3, 100)]
    [0.0019, 0.1229]

    References
    ----------
    Howard, Ramdas, McAuliffe and Sekhon (2021). Time-uniform, nonparametric, nonasymptotic
    confidence sequences. Annals of Statistics.
    """
    from scipy.special import betaln

    k, n = integer("flagged", flagged), integer("n", n)
    if k > n:
        raise ValueError(f"flagged must be at most n = {n}, got {k}")
    a, b = number("a", a, above=0), number("b", b, above=0)
    floor = math.log(number("delta", delta, above=0, below=1))
    floor += float(betaln(a + k, b + n - k) - betaln(a, b))

    def end(sign: int) -> float:
        """Newton's method on the log-odds t, where the log-likelihood is concave."""
        hits = k if sign < 0 else n - k
        if not hits:
            return float(sign > 0)
        # The log-likelihood is below hits · t, so this starts outside and closes in from there.
        t = floor / hits
        for _ in range(200):
            log_rest = -float(np.logaddexp(0, t))
            step = (floor - hits * t - n * log_rest) / (hits - n * math.exp(t + log_rest))
            if step < 1e-14:
                break
            t += step
        return math.exp(-float(np.logaddexp(0, sign * t)))

    return end(-1), end(+1)


class AuditedRate(stats.base.Univariate, VersionedPickle):
    """The share of corrupt events among those spot-checked, with an interval valid at all times.

    Give it True for each audited event that proved corrupt and False for each that proved clean.
    The events must be picked at random, not because they look odd. The upper end is then a
    defensible `contamination`, for the kinds of corruption that an audit can recognise.

    Parameters
    ----------
    delta
        The probability that the interval ever misses the rate.

    Examples
    --------
    >>> audit = AuditedRate()
    >>> audit.update_many([False] * 995 + [True] * 5)
    >>> audit.get()
    0.005
    >>> [round(end, 4) for end in audit.interval()]
    [0.0005, 0.018]
    """

    _learnt = ("n", "flagged")

    def __init__(self, delta: float = 0.05) -> None:
        self.delta = number("delta", delta, above=0, below=1)
        self.n = 0
        self.flagged = 0

    def update(self, x: Any) -> None:
        """Count one label: True or 1 for corrupt, False or 0 for clean."""
        if number("a label", x) not in (0, 1):
            raise ValueError(f"a label must be True, False, 1 or 0, got {x}")
        self.flagged += bool(x)
        self.n += 1

    def update_many(self, labels: Any) -> None:
        """Count many labels, or none of them if one is bad."""
        array = finite_array("labels", labels)
        bad = np.flatnonzero((array != 0) & (array != 1))
        if len(bad):
            raise ValueError(f"labels[{bad[0]}] must be True, False, 1 or 0, got {array[bad[0]]}")
        self.flagged += int(np.count_nonzero(array))
        self.n += len(array)

    def get(self) -> float:
        """The share flagged so far; 0.0 before the first label."""
        return self.flagged / self.n if self.n else 0.0

    def interval(self) -> tuple[float, float]:
        """The lower and upper end for the rate; (0, 1) before the first label."""
        return rate_interval(self.flagged, self.n, self.delta)

    def __add__(self, other: "AuditedRate") -> "AuditedRate":
        if not isinstance(other, AuditedRate):
            return NotImplemented
        if other.delta != self.delta:
            raise ValueError(f"both audits must have one delta, got {self.delta} and {other.delta}")
        merged = AuditedRate(self.delta)
        merged.n, merged.flagged = self.n + other.n, self.flagged + other.flagged
        return merged
