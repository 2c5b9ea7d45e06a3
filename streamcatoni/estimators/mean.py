"""The incremental Catoni mean."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from math import isfinite
from struct import Struct
from typing import Any, Self

import msgspec
from river.stats.base import Univariate

from streamcatoni.checks import finite_array, number
from streamcatoni.estimators.assumptions import (
    DEFAULTS,
    ESTIMATED_SCALE,
    Adversary,
    Assumptions,
    Pair,
    Std,
)
from streamcatoni.estimators.buffer import Buffer, StoredBuffer
from streamcatoni.estimators.inference import Inference
from streamcatoni.estimators.running_root import RunningRoot
from streamcatoni.estimators.storage import Format
from streamcatoni.estimators.timed_buffer import TimedBuffer
from streamcatoni.estimators.timeline import DRIFT, StoredTimeline, Timeline


class _Stored(msgspec.Struct):
    assumptions: dict[str, Any]
    buffer: StoredBuffer
    estimate: float
    timeline: StoredTimeline | None


# Version 1 kept no timeline.
_FORMAT = Format("CatoniMean", _Stored, [lambda document: document | {"timeline": None}])
_DRIFTING = (
    "earlier and later values differ in level, so they share no one mean to certify; follow it "
    "with RollingCatoniMean or EWCatoniMean, or shuffle the values if their order means nothing"
)


class CatoniMean(Univariate[float]):
    """Running mean of heavy-tailed values, some of which may be forged.

    `get` always works. `interval` needs one of `std`, `moment` and `bounds`, and then holds the
    clean mean at every look, except with probability `delta` over the whole stream. Memory is
    bounded, and the serialised form stays under 64 KiB.

    Parameters
    ----------
    std
        An upper bound on the clean values' standard deviation. `"auto"` estimates it, and the
        interval is then not certified.
    moment
        (p, v) with E|X - μ|^p ≤ v and 1 < p ≤ 2, for an infinite variance.
    bounds
        (low, high). Values are clipped to this range, and the mean is that of the clipped values.
    contamination
        The share of values that may be arbitrary: ε, or the paper's η.
    adversary
        `"huber"`: a coin that does not look at the clean values decides which are replaced.
        `"strong"`: someone who has seen the sample decides.
    delta
        The probability that the interval ever misses the mean.

    Examples
    --------
    >>> import numpy as np
    >>> values = np.random.default_rng(0).normal(10, 2, size=10_000)
    >>> values[::100] = 1e6
    >>> stat = CatoniMean(std=2, contamination=0.01)
    >>> stat.update_many(values)
    >>> round(stat.raw_mean), round(stat.get(), 1)
    (10010, 10.0)
    >>> lower, upper = stat.interval()
    >>> 9.8 < lower < 10 < upper < 10.2
    True

    References
    ----------
    [^1]: Bhatt, Fang, Li and Samorodnitsky (2022). Minimax M-estimation under adversarial
        contamination. ICML.
    """

    _most_recent: int

    def __init__(
        self,
        *,
        std: Std | None = None,
        moment: Pair | None = None,
        bounds: Pair | None = None,
        contamination: float = DEFAULTS.contamination,
        adversary: Adversary = DEFAULTS.adversary,
        delta: float = DEFAULTS.delta,
    ) -> None:
        assumptions = Assumptions(
            std=std,
            moment=moment,
            bounds=bounds,
            contamination=contamination,
            adversary=adversary,
            delta=delta,
        )
        self._adopt(assumptions, TimedBuffer(assumptions))

    # River reads a constructor's arguments back from attributes of the same names.
    std = property(lambda self: self.assumptions.std)
    moment = property(lambda self: self.assumptions.moment)
    bounds = property(lambda self: self.assumptions.bounds)
    contamination = property(lambda self: self.assumptions.contamination)
    adversary = property(lambda self: self.assumptions.adversary)
    delta = property(lambda self: self.assumptions.delta)

    @property
    def name(self) -> str:
        """The class's name and the settings that are not the default, for River's feature keys."""
        return super().name + self.assumptions.suffix

    @property
    def buffer(self) -> Buffer:
        """The store of the values seen. One that is assigned is taken to have no order."""
        return self._flushed()

    @buffer.setter
    def buffer(self, buffer: Buffer) -> None:
        self._adopt(self.assumptions, TimedBuffer(self.assumptions, buffer))
        self._buffer.forget_order()

    @property
    def n(self) -> int:
        """The number of values seen."""
        return self.buffer.n

    @property
    def raw_mean(self) -> float:
        """The plain mean, forgeries included and nothing clipped."""
        return self.buffer.raw_mean

    @property
    def set_aside(self) -> int:
        """How many of the values are so far from the rest that the estimate leaves them out."""
        return self._inference().fit.set_aside

    def update(self, x: float) -> None:
        """Add one finite value."""
        try:
            if isfinite(x):
                # A list is the quickest to append to, but four times the size: keep it short.
                recent = self._recent
                recent.append(x)
                if len(recent) >= self._most_recent:
                    self._most_recent = min(8 + self.buffer.n // 8, 512)
                return
        except (TypeError, OverflowError):
            pass
        number("x", x)

    def update_many(self, values: Iterable[float]) -> None:
        """Add a list, array or column of finite values: all of them, or none if one is bad."""
        self.buffer.extend(finite_array("values", values))

    def get(self) -> float:
        """The estimate, without the values that are `set_aside`; 0.0 when empty.

        After `update` it may be one Newton step from a recent solution.
        """
        if len(self._recent) == 1:
            # A pipeline reads after every update, so this is worth its own path.
            self._buffer.add(self._recent.pop())
            return self._root.get(self._buffer)
        return self._root.get(self.buffer)

    def interval(self) -> Pair:
        """(lower, upper) for the clean mean. As wide as can be while `contradicted`."""
        lower, upper = self._inference().interval
        estimate = self.get()
        return min(lower, estimate), max(upper, estimate)

    def contamination_interval(self) -> Pair:
        """(lower, upper) for the share of the values so far that were corrupt.

        The lower end counts values too far out to be clean. The upper is what was assumed, or 1
        while that is contradicted.
        """
        return self._inference().contamination_interval

    @property
    def contradicted(self) -> bool:
        """Whether the values so far refute the assumptions."""
        return self._inference().contradicted

    @property
    def drifting(self) -> bool:
        """Whether earlier and later values differ in level. It is checked under a stated bound."""
        timeline = self._flushed().timeline()
        return timeline is not None and timeline.shift(self.assumptions) > DRIFT

    @property
    def certified(self) -> bool:
        """Whether the interval has its guarantee: a stated bound, not refuted, and no drift."""
        return self.assumptions.scale is not None and not (self.contradicted or self.drifting)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What a reader of the estimate and the interval should know, in plain sentences."""
        clauses = [self.buffer.clipping_warning, _DRIFTING if self.drifting else None]
        if self.std or self.assumptions.scale:
            clauses.insert(0, self._inference().warning)
        if not self.assumptions.scale and (count := self.set_aside):
            clauses.append(
                f"{count:,} of {self.n:,} values were set aside as too far from the rest; if they "
                f"are genuine, state a std that covers them, or use raw_mean ({self.raw_mean:.6g})"
            )
        found = tuple(f"{clause[0].upper()}{clause[1:]}." for clause in clauses if clause)
        return (ESTIMATED_SCALE, *found) if self.std == "auto" else found

    def with_assumptions(self, **changes: Any) -> Self:
        """An estimator of the same values under corrected settings. The bounds cannot change."""
        assumptions = dataclasses.replace(self.assumptions, **changes)
        if assumptions.bounds != self.bounds:
            raise ValueError(f"bounds must stay {self.bounds}, got {assumptions.bounds}")
        return self._assembled(assumptions, self.buffer.copy(), self._buffer.past)

    def __add__(self, other: CatoniMean) -> Self:
        """As if one estimator had seen this stream and then the other."""
        if not isinstance(other, CatoniMean):
            return NotImplemented
        if self.assumptions != other.assumptions:
            raise ValueError(
                f"only estimators with equal settings merge, got {self.name} and {other.name}"
            )
        merged = self._flushed().joined(other._flushed())
        return self._assembled(self.assumptions, merged, merged.past)

    def __radd__(self, other: int) -> Self:
        """Lets `sum` start from 0."""
        return self.__copy__() if other == 0 else NotImplemented

    def to_bytes(self) -> bytes:
        """The settings and the values, in a versioned format."""
        settings, buffer = dataclasses.asdict(self.assumptions), self.buffer.stored()
        # The timeline need not cover the values that are stored as they came.
        past = self._buffer.timeline() if buffer.buckets else self._buffer.past
        return _FORMAT.pack(_Stored(settings, buffer, self.get(), past.stored() if past else None))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The estimator that `to_bytes` wrote."""
        stored = _FORMAT.unpack(data)
        assumptions = Assumptions(**stored.assumptions)
        buffer = Buffer.restored(stored.buffer, assumptions.bounds)
        past = Timeline.restored(stored.timeline) if stored.timeline else None
        stat = cls._assembled(assumptions, buffer, past)
        stat._root = RunningRoot(assumptions, stat.n, stored.estimate)
        return stat

    def __reduce__(self) -> tuple[Callable[[bytes], Self], tuple[bytes]]:
        return self.from_bytes, (self.to_bytes(),)

    def __copy__(self) -> Self:
        stat = self._assembled(self.assumptions, self.buffer.copy(), self._buffer.past)
        stat._root = RunningRoot(self.assumptions, self._root.n, self._root.value)
        return stat

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()

    @classmethod
    def _assembled(cls, assumptions: Assumptions, buffer: Buffer, past: Timeline | None) -> Self:
        stat = cls.__new__(cls)
        stat._adopt(assumptions, TimedBuffer(assumptions, buffer, past))
        return stat

    def _adopt(self, assumptions: Assumptions, buffer: TimedBuffer) -> None:
        self.assumptions, self._buffer, self._root = assumptions, buffer, RunningRoot(assumptions)
        self._recent: list[float] = []
        self._most_recent = 8

    def _flushed(self) -> TimedBuffer:
        if recent := self._recent:
            self._buffer.pending.frombytes(Struct(f"{len(recent)}d").pack(*recent))
            recent.clear()
            self._buffer.spill()
        return self._buffer

    def _inference(self) -> Inference:
        return Inference(self.buffer.view(), self.assumptions)
