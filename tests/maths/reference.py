"""The definitions, point by point and without shortcuts, to hold the fast code against."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from streamcatoni.maths.bets import WEIGHTS
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.influence import influence

RUNGS = np.arange(len(WEIGHTS))[:, None]


def psi(x, p):
    constants = influence(p)
    u = np.minimum(np.abs(x), constants.knee)
    return -np.sign(x) * np.log(1 - u + constants.C * u**p)


def moment_bets(x, m, scale, p):
    stakes = 2.0 ** (-RUNGS / p)
    return psi(stakes * (x - m) / scale, p) - np.log(1 + influence(p).C * stakes**p)


def worst_case_sums(x, m, scale, p, k, strong):
    """The least clean sum, over every choice of at most k corrupt points."""
    bets = np.sort(moment_bets(x, m, scale, p), axis=1)
    top = bets[:, len(x) - k :]
    if strong:
        worst = moment_bets(np.array([-np.inf]), m, scale, p)
        return bets.sum(axis=1) - (top - worst).sum(axis=1)
    return bets.sum(axis=1) - np.maximum(top, 0).sum(axis=1)


def lower_end(x, scale, p, k, strong, level):
    def surplus(m):
        return logsumexp(worst_case_sums(x, m, scale, p, k, strong), b=WEIGHTS) + np.log(level)

    centre = np.median(x)
    return brentq(surplus, centre - 50 * scale, centre + 50 * scale, xtol=1e-12)


def lumped(x, rng):
    """Buckets of arbitrary, overlapping groups: far coarser than the buffer's."""
    order = np.argsort(x + rng.normal(size=len(x)) * rng.choice([0, 0.3, 3]))
    groups = np.array_split(x[order], rng.integers(1, len(x) + 1))
    rows = [(len(g), np.clip(g.mean(), g.min(), g.max()), g.min(), g.max()) for g in groups]
    return Buckets(*np.array(sorted(rows, key=lambda row: row[1])).T)


def capped_payoffs(bets, z, rate):
    """What each value pays, by stake, shape, cap and value."""
    s, b = bets.stakes[:, None, None, None], bets.shapes[:, :, None, None]
    caps = bets.caps[..., None]
    return np.minimum((1 + s * z + b * np.abs(z) ** bets.p) / (1 + b), caps) / (
        1 - rate + rate * caps
    )


def capped_sums(bets, z, rate):
    sums = np.log(capped_payoffs(bets, z, rate)).sum(axis=-1)
    return logsumexp(sums + bets.log_shares, axis=1).ravel()


def doubt(z, p, rate):
    b, t = 2.0 ** -np.arange(1, 9)[:, None, None], np.array([3, 8, 24, 100])[:, None]
    paid = np.minimum(1 + b * (np.abs(z) ** p - 1), 1 + b * t) / (1 + rate * b * t)
    return logsumexp(np.log(paid).sum(axis=-1), b=1 / 32)
