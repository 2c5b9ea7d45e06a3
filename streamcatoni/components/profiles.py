"""The robust centre and spread of one feature, which the pipeline steps share."""

import math
from collections import deque
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from streamcatoni.checks import integer, number
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.estimators.pickling import VersionedPickle
from streamcatoni.maths.influence import influence
from streamcatoni.maths.root import middle_pair, midpoint, sorted_root
from streamcatoni.maths.scale import Spread, between

# A value pulls on the mean and the variance as if it were at most this many units away.
_FENCE = 4.0
# One that is this many fences away is set aside.
_GROSS = 10.0
# Until this many values differ from the median, each one that does is a reason to fit again.
_FEW = 8
# Values are taken in by batches, so the statistics may lag by one value in this many.
_LAG = 128
_MOST_PENDING = 2048
# Values beyond the fence on one side are a change, once wild ones would make so long a run with at
# most this probability. They are taken to be 1% of all, unless more is stated.
_CHANCE = 1e-4
# With each further value of a run, the spread may widen by this factor.
_WIDENING = 8.0
# The widening ends with the run this many units from the mean.
_PLACE = 3.5
_TINY, _HUGE = 1e-300, 1e307


def usual_distance(spread: Spread, suspects: float, median: float) -> float:
    """The unit of a `Profile`, which this many of the farthest values cannot set."""
    if spread.count < 2:
        # A lone departure from a constant cannot vouch for its own size.
        return abs(median) or math.inf
    unit = spread.reach(suspects)[0] * math.sqrt(suspects / spread.count)
    return max(unit, _TINY) * (1 + 10 / spread.count)


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    arguments = {"window_size": old["_recent"].maxlen, "contamination": old["_contamination"]}
    return old | arguments | {"usual_unit": old["unit"], "_farthest": old["_fence"]}


class Profile(VersionedPickle):
    """A fit to all values so far, redone as they quadruple or surprise it, and stepped in between.

    A run of values beyond the fence on one side widens `std` and `unit` until it lies well within
    them, and only while it lasts. So a change of level passes, the farther the later, and a short
    burst leaves nothing behind.

    Attributes
    ----------
    n
        The number of values taken in.
    mean
        Catoni's root, with gross values set aside and ψ flat beyond the fence.
    std
        The standard deviation of the same values, each moved inside the fence.
    usual_unit
        The usual distance from the median among the values that differ from it. It is about `std`
        on continuous data, and about the size of the other values on mostly zero data. It errs on
        the high side while values are few, and is infinite while they give no idea of it.
    unit
        `usual_unit`, or more during a run.
    """

    _learnt = (
        *("n", "mean", "std", "unit", "usual_unit", "_variance", "_weight", "_fence", "_plateau"),
        *("_patience", "_batch", "_fit_at", "_fresh", "_recent", "_buffer"),
        *("_farthest", "_run", "_widened"),
    )
    _migrations = (_from_version_1,)

    def __init__(self, window_size: int | None = None, contamination: float = 0.0) -> None:
        self.window_size, self.contamination = window_size, contamination
        self.n = 0
        self.mean = self.std = self._variance = self._patience = self._weight = 0.0
        self.unit = self.usual_unit = math.inf
        # The largest distance from the mean among the values inside the fence.
        self._farthest = 0.0
        # The distances of the latest values of a run, and the least spread that it calls for.
        length = math.ceil(math.log(_CHANCE) / math.log(max(contamination, 0.01)) - 1e-9)
        self._run: deque[float] = deque(maxlen=length)
        self._widened = 0.0
        self._fence = _TINY
        self._plateau: float | None = None
        self._batch = self._fit_at = 1
        self._fresh: list[float] = []
        # The window, or else the values that have yet to reach the buffer.
        self._recent: deque[float] = deque(maxlen=window_size)
        self._buffer = None if window_size else Buffer()

    def add(self, x: float) -> None:
        """Take one finite float."""
        if self._run or abs(x - self.mean) > self._farthest:
            self._watch(x - self.mean)
        fresh = self._fresh
        fresh.append(x)
        if len(fresh) >= self._batch:
            self._step()

    def reach(self, threshold: float) -> float:
        """How far from the mean a value may be before it is scaled.

        Where most values are equal, `threshold` units are many times `std`, and would upset a
        linear model. So the reach exceeds `threshold` times `std` only as ordinary values have.
        """
        if threshold == math.inf:
            return threshold
        seen = self._farthest * max(1.0, threshold / _FENCE)
        return min(threshold * self.unit, max(threshold * self.std, seen) or math.inf)

    def _watch(self, distance: float) -> None:
        """Follow a value that is the farthest yet, or that comes during a run."""
        run, widened = self._run, self._widened
        inside = abs(distance) <= _FENCE * self.usual_unit
        if inside or (run and (run[-1] > 0) != (distance > 0)):
            run.clear()
            widened = 0.0
        if inside:
            self._farthest = max(self._farthest, min(abs(distance), _HUGE))
        else:
            run.append(distance)
            if len(run) == run.maxlen:
                most = _WIDENING * max(widened, self.usual_unit)
                widened = min(min(map(abs, run)) / _PLACE, most, _HUGE)
        if widened != self._widened:
            self._widened = widened
            self._set(self.mean, self._variance, self._weight)

    def _step(self) -> None:
        fresh, self._fresh = self._fresh, []
        self.n += len(fresh)
        self._recent.extend(fresh)
        if self._buffer and len(self._recent) >= _MOST_PENDING:
            self._buffer.extend(np.array(self._recent, float))
            self._buffer.compact()
            self._recent.clear()
        # In units of the fence, so that no square overflows.
        mean, fence = self.mean, self._fence
        total = squares = 0.0
        weight = self._weight + len(fresh)
        for x in fresh:
            u = (x - mean) / fence
            if not -1.0 <= u <= 1.0:
                self._patience -= 1.0
                gross = abs(u) > _GROSS
                weight -= gross
                u = 0.0 if gross else math.copysign(1.0, u)
            total += u
            squares += u * u
        departed = self._plateau is not None and fresh[0] != self._plateau
        if departed or self._patience < 0.0 or self.n >= self._fit_at:
            self._fit()
            return
        shift = total / weight
        variance = (self._weight * self._variance + squares) / weight - shift * shift
        self._set(mean + shift * fence, max(variance, 0.0), weight)

    def _set(self, mean: float, variance: float, weight: float) -> None:
        self.mean, self._variance, self._weight = mean, variance, weight
        self.std, self.unit = self._fence * math.sqrt(variance), self.usual_unit
        if self._widened:
            self.std, self.unit = max(self.std, self._widened), max(self.unit, self._widened)

    def _sample(self) -> tuple[list[float], list[float]]:
        """Ascending values, and how often each was seen."""
        if not self._buffer or not self._buffer.n:
            return sorted(map(float, self._recent)), [1.0] * len(self._recent)
        buffer = self._buffer.copy()
        buffer.extend(np.array(self._recent, float))
        sample = buffer.view()
        return sample.means.tolist(), sample.counts.tolist()

    def _fit(self) -> None:
        values, counts = self._sample()
        n = round(sum(counts))
        left, right = middle_pair(values, counts)
        median = midpoint(left, right)
        spread = Spread(values, counts, median)
        differing = spread.count
        suspects = spread.suspects(self.contamination * n)
        self.usual_unit = usual_distance(spread, suspects, median)
        self._patience = suspects / 2 if differing >= 2 else 0.0
        widest = max(values[-1] - median, median - values[0])
        fence = _FENCE * (self.usual_unit if self.usual_unit < math.inf else widest)
        self._fence = fence = min(max(fence, _TINY), _HUGE)

        gross = _GROSS * fence
        kept = between(values, left - gross, right + gross)
        values, counts = values[kept], counts[kept]
        mean = sorted_root(values, counts, 1 / fence, influence(2.0))[0]
        squares = sum(
            [
                count * u * u if -1.0 <= (u := (x - mean) / fence) <= 1.0 else count
                for x, count in zip(values, counts, strict=True)
            ]
        )
        inside = values[between(values, mean - fence, mean + fence)] or [mean]
        self._farthest = max(mean - inside[0], inside[-1] - mean)
        self._set(mean, squares / sum(counts), sum(counts))

        self._plateau = median if differing < _FEW else None
        self._batch = 1 if differing < _FEW else min(1 + n // _LAG, _MOST_PENDING)
        self._fit_at = self.n + (3 * n if self._buffer else max(1, n // 2))


class Profiles(dict[Hashable, Profile]):
    """The profile of each feature seen so far."""

    def __init__(self, window_size: int | None = None, contamination: float = 0.0) -> None:
        self.contamination = number("contamination", contamination, at_least=0, below=0.5)
        if window_size is not None:
            window_size = integer("window_size", window_size, at_least=2)
        self.window_size = window_size

    def __missing__(self, name: Hashable) -> Profile:
        profile = self[name] = Profile(self.window_size, self.contamination)
        return profile

    def learn(self, x: Mapping[Any, Any]) -> None:
        """Take a row: all of it, or none if a value is not a number. NaN and ±inf are skipped."""
        row = numeric(x)
        if row is not x:
            row = {name: value for name, value in row.items() if math.isfinite(value)}
        for name, value in row.items():
            self[name].add(value)


def numeric(x: Mapping[Any, Any]) -> Mapping[Any, float]:
    """`x` itself if it holds finite Python numbers; else a copy in floats, NaN and ±inf kept."""
    # A sum is the quickest look at every value.
    try:
        total = sum(x.values(), 0.0)
        if type(total) is float and not total - total:
            return x
    except (TypeError, OverflowError):
        pass
    return {
        name: float(value)
        if isinstance(value, float | np.floating)
        else number(f"feature {name!r}", value)
        for name, value in x.items()
    }
