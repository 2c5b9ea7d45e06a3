"""Points too far out to be clean, by Markov's inequality and a bound on how many can be."""

from functools import lru_cache

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.maths.buckets import Buckets, largest
from streamcatoni.maths.counts import count_bounds

# In units of σ.
DISTANCES: Floats = np.append(4 * 2 ** (np.arange(13) / 2), [1024, 16384])


@lru_cache(maxsize=1024)
def _clean_limits(n: int, p: float, beta: float) -> Floats:
    """For each distance t, how many clean points may lie more than tσ from the mean."""
    return count_bounds(n, DISTANCES**-p, beta / len(DISTANCES))


@np.errstate(over="ignore")
def forged_below(
    sample: Buckets, anchor: float, scale: float, p: float, beta: float
) -> tuple[int, float]:
    """How many points are certainly corrupt among those below a line, and that line.

    `anchor` must not exceed the mean. The count is ever too high with probability at most `beta`.
    """
    lines = anchor - DISTANCES * scale
    if not sample.means[0] < lines[0]:
        return 0, -np.inf
    excess = (sample.maxs < lines[:, None]) @ sample.counts - _clean_limits(sample.n, p, beta)
    # Among equal counts the farthest line removes the most harmful points.
    best = len(lines) - 1 - int(excess[::-1].argmax())
    return max(0, int(excess[best])), float(lines[best])


def mildest_below(sample: Buckets, line: float, count: int) -> tuple[Floats, Floats]:
    """The `count` largest points below `line`, each at its bucket's maximum."""
    far = sample.maxs < line
    return largest(sample.maxs[far], sample.counts[far], count)


@np.errstate(over="ignore")
def surely_forged(sample: Buckets, scale: float, p: float, beta: float) -> Floats:
    """For each distance t, a lower bound on the number of corrupt points that needs no budget.

    Wherever the mean is, the window of tσ to either side of it holds all but a few clean points.
    """
    counts = np.zeros(len(DISTANCES))
    if not len(sample):
        return counts
    widths = 2 * scale * DISTANCES
    useful = widths < sample.mins.max() - sample.maxs.min()
    if not useful.any():
        return counts
    by_min, by_max = sample.mins.argsort(kind="stable"), sample.maxs.argsort(kind="stable")
    mins, starts = sample.mins[by_min], sample.maxs[by_max]
    begun = np.append(0, sample.counts[by_min].cumsum())
    ended = sample.counts[by_max].cumsum() - sample.counts[by_max]
    # A window holds every bucket that it touches, and the fullest starts at some bucket's maximum.
    reached = mins.searchsorted(starts + widths[useful, None], "right")
    outside = sample.n - (begun[reached] - ended).max(axis=1)
    counts[useful] = outside - _clean_limits(sample.n, p, beta)[useful]
    return counts.clip(0)
