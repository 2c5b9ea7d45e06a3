"""The evidence that a mean is above m, whichever points are corrupt, and the lower end it gives."""

from __future__ import annotations

import math

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.maths.bets import WEIGHTS, Bet
from streamcatoni.maths.buckets import Buckets, largest
from streamcatoni.maths.pair import Weights
from streamcatoni.maths.root import midpoint

_LOG_WEIGHTS = np.log(WEIGHTS)
_PAIR_WEIGHTS = Weights(WEIGHTS)


class Evidence:
    """Sums of bets with the k most helpful points struck out.

    For any cap τ ≥ 0, the clean points' sum is at least Σ min(g, τ) - kτ. The best τ is the bet of
    the k-th largest point. At m = μ the clean sum is the log of a non-negative supermartingale.

    Parameters
    ----------
    sample
        At least one point.
    k
        How many points may be corrupt.
    strong
        Whether the corrupt points replaced clean ones that the adversary chose. The lost points
        then count at the worst bet.
    forged
        Values and counts, at most `k` in all, that are no smaller than as many points known to be
        corrupt. They use up that much of `k`.
    """

    def __init__(
        self,
        sample: Buckets,
        bet: Bet,
        k: int,
        strong: bool,
        forged: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.sample, self.bet, self._strong = sample, bet, strong
        wide = sample.maxs > sample.mins
        self._wide = sample[wide]
        points, counts = [sample.means[~wide]], [sample.counts[~wide]]
        self._struck = k
        if forged is not None:
            points.append(forged[0])
            counts.append(-forged[1])
            self._struck -= round(float(forged[1].sum()))
        if strong and k:
            points.append(np.array([bet.low]))
            counts.append(np.array([float(k)]))
        if self._struck:
            points.append(largest(sample.mins, sample.counts, self._struck)[0][-1:])
            counts.append(np.array([-float(self._struck)]))
        self._points, self._counts = np.concatenate(points), np.concatenate(counts)
        self.weights, self.low, self.high = _PAIR_WEIGHTS, bet.low, bet.high
        self._guess, self.stride = bet.first_guess(sample)
        self._known: dict[float, Floats] = {}
        self._fees = bet.fees * (sample.n if strong else sample.n - k)

    @np.errstate(over="ignore", invalid="ignore")
    def sums(self, m: float) -> Floats:
        """For each stake, a lower bound on the clean sample's sum of bets at m."""
        if m in self._known:
            return self._known[m]
        payoffs = self.bet.payoffs(self._points, m)
        if self._struck:
            cap = payoffs[:, -1:]
            if not self._strong:
                np.maximum(cap, self.bet.fees[:, None], out=cap)
            payoffs = np.minimum(payoffs, cap)
        else:
            cap = np.full((len(WEIGHTS), 1), np.inf)
        sums = payoffs @ self._counts - self._fees
        if len(self._wide):
            sums += self.bet.bucket_payoffs(self._wide, m, cap) @ self._wide.counts
        self._known[m] = sums
        return sums

    # These bets fall with m.
    sums_up_to = sums

    def floors(self, left: float, right: float, steps: Floats) -> Floats:
        """The clean sums are monotone in m, and lie below their chords by no more than the sag."""
        first, last = self.sums(left), self.sums(right)
        chord = first + (last - first) * steps[:, None]
        return np.fmax(chord - self.bet.sag(self.sample.n, right - left), last)

    def lower_end(self, level: float, precision: float = 1e-6) -> float:
        """The largest m found whose mixture of bets reaches 1/`level`.

        It ever exceeds the mean with probability at most `level`, while k holds. `precision` is a
        fraction of the interval's length; the error is always on the safe side.
        """
        offset = _LOG_WEIGHTS + math.log(level)
        m, length = self._guess, self.stride
        proved, refuted = self.bet.low, self.bet.high
        previous: tuple[float, Floats] | None = None
        stride, possible = length, False
        for attempt in range(400):
            terms = self.sums(m) + offset
            passed = _log_sum(terms) >= 0
            possible |= passed
            proved, refuted = (m, refuted) if passed else (proved, m)
            tolerance = max(precision * length, 2 * math.ulp(m))
            if refuted - proved <= tolerance:
                break
            if previous is None:
                guess = m + length if passed else m - length
            elif attempt < 8 or attempt % 3 == 0:
                guess = _crossing(*previous, m, terms)
                if abs(guess - proved) <= tolerance:
                    break
                guess -= tolerance / 2
            else:
                guess = math.nan
            if not proved < guess < refuted or guess == m:
                if not possible:
                    possible = _log_sum(self.sums(max(self.bet.low, -_LARGEST)) + offset) >= 0
                    if not possible:
                        break
                stride *= max(4, stride / length)
                guess = _between(proved, refuted, stride, length)
                if not proved < guess < refuted:
                    break
            previous, m = (m, terms), guess
        return proved


_LARGEST = float(np.finfo(np.float64).max)


def _log_sum(terms: Floats) -> float:
    top = float(terms.max())
    return top + math.log(np.exp(terms - top).sum())


@np.errstate(all="ignore")
def _crossing(m0: float, terms0: Floats, m1: float, terms1: Floats) -> float:
    """Where the mixture would reach its level if each sum were linear in m, as each nearly is."""
    slopes = (terms1 - terms0) / (m1 - m0)
    # One term alone reaches the level here. The mixture is convex, so Newton's method goes right.
    shift = np.where(slopes < 0, -terms1 / slopes, -np.inf).max()
    for _ in range(4):
        shares = np.exp(terms1 + slopes * shift)
        total = shares.sum()
        shift -= np.log(total) * total / (shares @ slopes)
    return m1 + float(shift)


def _between(low: float, high: float, stride: float, length: float) -> float:
    """Step into an open bracket, or halve a closed one: by magnitude first, if it is vast."""
    if math.isinf(low):
        return max(high - stride, -_LARGEST)
    if math.isinf(high):
        return min(low + stride, _LARGEST)
    if high / 2 - low / 2 > 1e6 * (min(abs(low), abs(high)) + length):
        vast = math.sqrt(max(-low, high)) * math.sqrt(min(abs(low), abs(high)) + length)
        return vast if high > -low else -vast
    return midpoint(low, high)
