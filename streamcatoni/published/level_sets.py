"""Where Σ ψ(α (x - θ)) crosses a level, from a summary that may have merged its values."""

import math

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.influence import Influence


def level_set(sample: Buckets, alpha: float, psi: Influence, level: float) -> tuple[float, float]:
    """The ends of {θ : |Σ ψ| ≤ level}. Merged values can only move them outward."""
    return _lower_end(sample, alpha, psi, level), -_lower_end(sample.negated(), alpha, psi, level)


def _lower_end(sample: Buckets, alpha: float, psi: Influence, level: float) -> float:
    from scipy.optimize import brentq

    # The sum is above the level while at most `spare` values are short of ψ's upper plateau, and
    # not above it once one more has reached the lower plateau.
    spare = math.ceil((sample.n - level / psi.A) / 2) - 1
    if spare < 0:
        return -math.inf
    merged = np.flatnonzero(sample.mins < sample.maxs)
    reach = psi.knee / alpha
    low = _ranked(sample.mins, sample.counts, spare) - reach
    high = (_ranked(sample.maxs, sample.counts, spare) if len(merged) else low + reach) + reach

    def excess(theta: float) -> float:
        with np.errstate(over="ignore"):
            z = alpha * (sample.means - theta)
            pulls = psi(z)
            if len(merged):
                least = alpha * (sample.mins[merged] - theta)
                most = alpha * (sample.maxs[merged] - theta)
                bent = pulls[merged] - _curvature_loss(least, z[merged], most, psi)
                pulls[merged] = np.fmax(bent, psi(least))
        return float((pulls * sample.counts).sum()) - level

    if excess(low) <= 0:
        return low
    if excess(high) >= 0:
        return high
    return float(brentq(excess, low, high, xtol=1e-13 * reach, maxiter=3000))


def _ranked(values: Floats, counts: Floats, below: int) -> float:
    """The value with `below` others before it."""
    order = np.argsort(values, kind="stable")
    return float(values[order[np.searchsorted(np.cumsum(counts[order]), below, side="right")]])


def _curvature_loss(least: Floats, mean: Floats, most: Floats, psi: Influence) -> Floats:
    """How far a bucket's average ψ can lie from ψ at its mean.

    At most half the range of ψ' times the mean absolute deviation, which is largest with every
    value at an end. ψ' = -h'/h, and both -h' and h fall as |z| grows, which bounds that range.
    """
    near = np.minimum(np.maximum(np.maximum(least, -most), 0), psi.knee)
    far = np.minimum(np.maximum(-least, most), psi.knee)
    (rise_near, h_near), (rise_far, h_far) = (
        (1 - psi.p * psi.C * u ** (psi.p - 1), 1 - u + psi.C * u**psi.p) for u in (near, far)
    )
    slopes = np.where(near < far, rise_near / h_far - rise_far / h_near, 0)
    with np.errstate(invalid="ignore"):
        loss: Floats = slopes * (mean - least) * ((most - mean) / (most - least))
    return loss
