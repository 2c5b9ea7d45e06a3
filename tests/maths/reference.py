"""The definitions, point by point and without shortcuts, to hold the fast code against."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from streamcatoni.maths.bets import WEIGHTS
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
