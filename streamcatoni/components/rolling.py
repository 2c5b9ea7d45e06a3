"""The Catoni mean of a sliding window."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
from river.stats.base import RollingUnivariate

from streamcatoni.checks import finite_array, integer, number
from streamcatoni.estimators.assumptions import DEFAULTS, Adversary, Assumptions, Pair, Std
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.estimators.inference import Inference
from streamcatoni.estimators.pickling import VersionedPickle
from streamcatoni.estimators.running_root import RunningRoot
from streamcatoni.maths.buckets import Buckets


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


def exact_estimate(values: Collection[float], assumptions: Assumptions) -> float:
    """What `CatoniMean.get` estimates, with nothing summarised or stepped."""
    return RunningRoot(assumptions).get(_Unfolded(values, assumptions.bounds))


class RollingCatoniMean(RollingUnivariate[float], VersionedPickle):
    """Catoni mean of the latest values, for streams that drift.

    It is exact: every result is computed from the values in the window and nothing else, so one
    that has left leaves no trace. `update` takes constant time; the first `get` after it solves
    for the root, in time proportional to the window.

    Parameters
    ----------
    window_size
        The number of values kept.
    std, moment, bounds, contamination, adversary, delta
        As for `CatoniMean`, but about the values of one window.

    Examples
    --------
    >>> stat = RollingCatoniMean(window_size=5)
    >>> stat.update_many([1, 2, 1e18, 3, 4])
    >>> round(stat.get(), 1)
    2.5
    >>> stat.update_many([5, 6, 7])
    >>> stat.get()
    5.0
    """

    _learnt = ("_window", "_estimate")
    _migrations = (lambda old: old | {"window_size": old["_size"]},)

    def __init__(
        self,
        window_size: int,
        *,
        std: Std | None = None,
        moment: Pair | None = None,
        bounds: Pair | None = None,
        contamination: float = DEFAULTS.contamination,
        adversary: Adversary = DEFAULTS.adversary,
        delta: float = DEFAULTS.delta,
    ) -> None:
        self._size = integer("window_size", window_size, at_least=1)
        self.std, self.moment, self.bounds = std, moment, bounds
        self.contamination, self.adversary, self.delta = contamination, adversary, delta
        settings = self._get_params()
        del settings["window_size"]
        self.assumptions = Assumptions(**settings)
        self._window: deque[float] = deque(maxlen=self._size)
        self._estimate: float | None = 0.0

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"window_size": 10}
        yield {"window_size": 10, "std": 1.0, "contamination": 0.01}

    @property
    def window_size(self) -> int:
        return self._size

    @property
    def name(self) -> str:
        """The class's name, the window and the settings that are not the default."""
        return super().name + self.assumptions.suffix

    @property
    def n(self) -> int:
        """The number of values in the window."""
        return len(self._window)

    def update(self, x: float) -> None:
        """Add one finite value, and drop the oldest if the window is full."""
        # x - x is 0 for finite floats only.
        self._window.append(x if type(x) is float and not x - x else number("x", x))
        self._estimate = None

    def update_many(self, values: Iterable[float]) -> None:
        """Add finite values in order: all of them, or none if one is bad."""
        self._window.extend(finite_array("values", values)[-self._size :].tolist())
        self._estimate = None

    def get(self) -> float:
        """Catoni's root for the window; 0.0 when empty."""
        if self._estimate is None:
            self._estimate = exact_estimate(self._window, self.assumptions)
        return self._estimate

    def interval(self) -> Pair:
        """(lower, upper) for the mean of this one window. Needs `std`, `moment` or `bounds`.

        It misses with probability at most `delta` for a window chosen in advance, whose clean
        values share one mean. Unlike `CatoniMean.interval`, it does not hold at all times: read it
        over many windows and some will miss.
        """
        lower, upper = self._inference().interval
        return min(lower, self.get()), max(upper, self.get())

    def contamination_interval(self) -> Pair:
        """(lower, upper) for the share of this one window that is corrupt."""
        return self._inference().contamination_interval

    @property
    def contradicted(self) -> bool:
        """Whether the window refutes the assumptions."""
        return self._inference().contradicted

    def _inference(self) -> Inference:
        return Inference(_Unfolded(self._window, self.assumptions.bounds).view(), self.assumptions)
