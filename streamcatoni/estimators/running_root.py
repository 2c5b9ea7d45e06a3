"""A point estimate that costs no root-finding on most reads."""

import math
import sys
from bisect import bisect

from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.buffer import EXACT, Buffer
from streamcatoni.estimators.inference import Inference
from streamcatoni.estimators.point import Fit, locate
from streamcatoni.maths.influence import influence
from streamcatoni.maths.scale import beyond

_LARGEST = sys.float_info.max


class RunningRoot:
    """Solves for the root at some counts, and takes one Newton step from there in between.

    Those counts depend on the values alone, so the result does not depend on when it was last read.
    """

    __slots__ = (
        "_alpha",
        "_centre",
        "_expires",
        "_high",
        "_low",
        "_patience",
        "_psi",
        "_pull",
        "_reach",
        "_room",
        "_slope",
        "_solved",
        "_start",
        "_usual",
        "_wait",
        "assumptions",
        "fit",
        "n",
        "value",
    )

    _wait: float
    _room: float
    fit: Fit
    """The last solution."""

    def __init__(self, assumptions: Assumptions, n: int = 0, value: float = 0.0) -> None:
        self.assumptions = assumptions
        self.n, self.value = n, value
        self._solved = self._expires = 0

    def get(self, buffer: Buffer) -> float:
        """The estimate for a buffer that has only grown since the last call."""
        pending, offset = buffer.pending, buffer.folded_n
        n = offset + len(pending)
        if n == self.n:
            return self.value
        if n >= self._expires or self._solved < buffer.settled:
            # From one solution to eight for each doubling of n.
            digits = 3 if n < 8 else 1 if n < 128 else 3 if n < 4096 else 4
            shift = max(0, n.bit_length() - digits)
            self._expires = (n >> shift) + 1 << shift
            self._solve(buffer, max(n >> shift << shift, buffer.settled))
        bounds = self.assumptions.bounds
        while self.n < n:
            x = pending[self.n - offset]
            self.n += 1
            if bounds:
                x = bounds[0] if x < bounds[0] else bounds[1] if x > bounds[1] else x
            distance = x - self._centre
            if -self._reach <= distance <= self._reach:
                pull, slope = self._psi(self._alpha * distance)
                self._pull += pull
                self._slope += slope
                self._room -= pull * pull
                if self._room < 0.0:
                    self._solve(buffer, self.n)
                    continue
                if slope:
                    continue
            # More values than usual where ψ is flat mean a new scale, or a burst of forgeries.
            self._patience -= 1
            steps = self.n - self._solved
            if self._patience + steps * self._usual < 0 and steps >= self._wait:
                self._solve(buffer, self.n)
        value = self._start
        if self._pull:
            value += self._pull / self._slope / self._alpha
        self.value = self._low if value < self._low else self._high if value > self._high else value
        return self.value

    def _solve(self, buffer: Buffer, n: int) -> None:
        assumptions = self.assumptions
        if n <= EXACT and not buffer.folded_n:
            values, counts = sorted(buffer.pending[:n]), [1.0] * n
            if assumptions.bounds:
                low, high = assumptions.bounds
                values = [low if x < low else high if x > high else x for x in values]
        else:
            sample = buffer.view(n)
            values, counts = sample.means.tolist(), sample.counts.tolist()

        def inference() -> Inference:
            return Inference(buffer.view(n), assumptions)

        self.fit = fit = locate(values, counts, assumptions, lambda: inference().surely_forged)
        psi = influence(assumptions.p)
        self.n = self._solved = n
        self._psi, self._alpha, self._reach = psi.scalar, fit.alpha, fit.reach
        self._centre = self._start = fit.centre
        self._pull, self._slope, self._room = 0.0, max(fit.slope, n / 2), fit.room
        self._low, self._high = assumptions.bounds or (-_LARGEST, _LARGEST)
        scale = assumptions.scale
        if not fit.alpha:
            # A median cannot be stepped. Without a scale, any other value may give it one.
            self._reach = -1.0 if scale else 0.0
            self._patience, self._usual, self._wait = 0.0, 0.0, n // 64 if scale else 0
            return
        flat = beyond(values, counts, fit.centre, min(fit.reach, psi.knee / fit.alpha))
        self._patience, self._usual = 3 + math.sqrt(n) / 32, 3 * flat / n
        if not scale:
            self._wait = (n - max(counts)) / 64
            return
        # Forgeries within the budget narrow the interval as they come, so the estimate follows
        # them closely. Past the budget there is no interval to stay in.
        self._wait = 0 if flat < 2 * assumptions.contamination * n - 30 else n / 64
        if not assumptions.bounds and fit.room == math.inf:
            # A root leaves the interval only if far points move it by about a standard error.
            below, above = (bisect(values, fit.centre + t * scale) for t in (-3, 3))
            pull = abs(sum(counts[:below]) - sum(counts[above:])) * psi.A / fit.alpha
            if pull > 2 * scale * n ** (1 / psi.p):
                lower, upper = inference().interval
                self._start = min(max(fit.centre, lower), upper)
