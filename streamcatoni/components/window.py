"""Catoni's root of values that come and go, cheap enough to read after every change."""

import math
from collections import deque
from collections.abc import Collection

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.estimators.assumptions import Assumptions, Pair
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.estimators.inference import Inference
from streamcatoni.estimators.running_root import RunningRoot
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.influence import influence

# Up to this many values, every read solves for the root.
_SOLVED_EACH_TIME = 40
# The longest Newton step that is trusted, in units of 1/α.
_LONGEST_STEP = 0.25


class _Unfolded(Buffer):
    """A buffer of given values that is read exactly, however many they are."""

    def __init__(self, values: Collection[float], bounds: Pair | None) -> None:
        super().__init__(bounds)
        # NumPy sorts much faster than the estimate's own sort would.
        self.pending.frombytes(np.sort(np.fromiter(values, float, len(values))).tobytes())
        self.settled = len(values)

    def view(self, n: int | None = None) -> Buckets:
        sample = Buckets.exact(np.array(self.pending))
        return sample.clipped(*self.bounds) if self.bounds else sample


class Window:
    """Solves for the root now and then, and takes one Newton step from there in between.

    The step needs only Σψ and Σψ' at the last root, to which a value adds as it comes and from
    which it takes the same as it goes. The root is solved again once half the values are new, or
    sooner if their spread, their level or the number set aside has moved.

    Attributes
    ----------
    values
        Finite floats, oldest first. After changing them directly, call `unsettle`.

    Parameters
    ----------
    estimate
        What `get` gave for these values, to be given again until they change.
    """

    def __init__(
        self, assumptions: Assumptions, values: deque[float], estimate: float | None = None
    ) -> None:
        self.assumptions, self.values = assumptions, values
        self._bounds = assumptions.bounds
        self._psi = influence(assumptions.p)
        # Each value that came (1) or went (-1) since the last read, while there is room for it.
        self._changes: list[tuple[float, float]] = []
        self._room, self._most_room, self._life = -1, 0, 0
        # The last solution, and the sums at its centre.
        self._estimate = self._start = self._centre = self._alpha = self._reach = 0.0
        self._pull = self._slope = self._squares = 0.0
        self._aside = math.nan
        self._spread = self._usually_aside = self._leeway = 0.0
        if estimate is not None:
            self._estimate, self._room = estimate, 0
        self._removed: float | None = None
        self._spared: float | None = None

    @property
    def set_aside(self) -> int:
        """How many of the values are too far out to count."""
        self.get()
        if math.isnan(self._aside):
            self._solve()
        return round(self._aside)

    def add(self, x: float) -> None:
        """Take a value, in place of the oldest if `values` is full."""
        values = self.values
        self._room -= 1
        if self._room >= 0:
            if len(values) == values.maxlen:
                self._changes.append((values[0], -1.0))
            self._changes.append((x, 1.0))
        values.append(x)
        self._removed = self._spared = None

    def remove(self, x: float) -> None:
        """Drop the oldest value that equals `x`, or raise ValueError."""
        if x == self._spared:
            self._removed, self._spared = x, None
            return
        try:
            self.values.remove(x)
        except ValueError:
            raise ValueError(f"{x} cannot be reverted: no sample in the window has it") from None
        self._removed = x
        self._room -= 1
        if self._room >= 0:
            self._changes.append((x, -1.0))

    def expect_repeat(self) -> None:
        """Call before an update that may be refused: `utils.Rolling` then repeats its revert."""
        self._spared = self._removed

    def unsettle(self) -> None:
        """Make the next read solve."""
        self._room = -1

    def inference(self) -> Inference:
        return Inference(_Unfolded(self.values, self.assumptions.bounds).view(), self.assumptions)

    def get(self) -> float:
        """The estimate; 0.0 when empty."""
        if self._room < 0 or (self._changes and not self._stepped()):
            self._solve()
        return self._estimate

    def _stepped(self) -> bool:
        """Take the changes in by a step from the last root, and say if that can be trusted."""
        centre, alpha, reach, bounds = self._centre, self._alpha, self._reach, self._bounds
        pull, slope, squares, psi = self._pull, self._slope, self._squares, self._psi.scalar
        for x, sign in self._changes:
            distance = (min(max(x, bounds[0]), bounds[1]) if bounds else x) - centre
            if -reach <= distance <= reach:
                own_pull, own_slope = psi(alpha * distance)
                pull += sign * own_pull
                slope += sign * own_slope
                squares += sign * own_pull * own_pull
            elif alpha:
                self._aside += sign
            else:
                return False
        self._life -= len(self._changes)
        self._changes.clear()
        self._room = self._most_room
        self._pull, self._slope, self._squares = pull, slope, squares
        if self._life < 0 or abs(self._aside - self._usually_aside) > self._leeway:
            return False
        if not alpha:
            return True
        if not abs(pull) < _LONGEST_STEP * slope:
            return False
        spread = squares - pull * pull / len(self.values)
        estimate = self._start + pull / slope / alpha
        self._estimate = min(max(estimate, bounds[0]), bounds[1]) if bounds else estimate
        return self._spread <= 2 * spread <= 4 * self._spread and not estimate - estimate

    def _solve(self) -> None:
        n = len(self.values)
        buffer, root = _Unfolded(self.values, self._bounds), RunningRoot(self.assumptions)
        self._estimate = self._start = root.get(buffer)
        self._aside = self._usually_aside = float(root.fit.set_aside if n else 0)
        self._changes.clear()
        # After more unread changes than this, a solution is the quicker.
        most, unread = n // 10, self._most_room - self._room
        self._room = self._most_room = 0
        if n <= _SOLVED_EACH_TIME or unread > most:
            return
        self._room = self._most_room = most
        self._life, self._leeway = n, 2 + n / 64
        self._centre, self._alpha, self._slope, self._reach = root.fit[:4]
        self._pull = self._squares = self._spread = 0.0
        if not self._alpha:
            # A median cannot be stepped.
            self._reach = 0.0
            return
        self._squares = self._spread = self._sum_of_squares(np.frombuffer(buffer.pending))

    def _sum_of_squares(self, values: Floats) -> float:
        with np.errstate(over="ignore"):
            distances = (values.clip(*self._bounds) if self._bounds else values) - self._centre
            pulls = self._psi(self._alpha * distances[np.abs(distances) <= self._reach])
        return float(pulls @ pulls)
