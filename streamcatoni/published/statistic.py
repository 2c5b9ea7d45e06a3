"""What the published streaming statistics share."""

import abc
from typing import Any, Self

from river import stats

from streamcatoni.checks import finite_array, number
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.estimators.pickling import VersionedPickle
from streamcatoni.maths.buckets import Buckets


class BufferedStatistic(stats.base.Univariate, VersionedPickle):
    """A statistic in bounded memory that is solved afresh when it is read after an update."""

    _learnt = ("_buffer",)

    def __init__(self, bounds: tuple[float, float] | None = None) -> None:
        self._buffer = Buffer(bounds)
        self._solved = 0, 0.0

    @abc.abstractmethod
    def _estimate(self, sample: Buckets) -> float:
        """The estimate from at least one value."""

    @property
    def name(self) -> str:
        """The class and its settings, which keeps two of them apart as River's feature names."""
        settings = (f"{key}_{value}" for key, value in self._get_params().items() if value)
        return "_".join([type(self).__name__.lower(), *settings])

    @property
    def n(self) -> int:
        """The number of values seen."""
        return self._buffer.n

    def update(self, x: float) -> None:
        """Take one finite number."""
        # x - x is 0 for finite floats only.
        self._buffer.add(x if type(x) is float and x - x == 0 else number("x", x))

    def update_many(self, values: Any) -> None:
        """Take many finite numbers, or none of them if one is bad."""
        self._buffer.extend(finite_array("values", values))

    def get(self) -> float:
        """The estimate; 0.0 before the first value."""
        if self._solved[0] != self.n:
            self._solved = self.n, self._estimate(self._buffer.view())
        return self._solved[1]

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        ours, theirs = self._get_params(), other._get_params()
        for name, value in ours.items():
            if value != theirs[name]:
                raise ValueError(f"both parts must have one {name}, got {value} and {theirs[name]}")
        merged = self.clone()
        merged._buffer = self._buffer + other._buffer
        return merged
