"""The Catoni mean of a sliding window."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from river.stats.base import RollingUnivariate

from streamcatoni.checks import finite_array, integer, number
from streamcatoni.components.window import Window
from streamcatoni.estimators.assumptions import DEFAULTS, Adversary, Assumptions, Pair, Std
from streamcatoni.estimators.pickling import VersionedPickle


class RollingCatoniMean(RollingUnivariate[float], VersionedPickle):
    """Catoni mean of the latest values, for streams that drift.

    It is cheap to read at every step, whatever the size of the window. A window of up to 40 values
    is solved at each read. In a larger one, a read may be one Newton step from a recent root, which
    is typically a small part of a standard error from the exact one.

    Parameters
    ----------
    window_size
        The number of values kept. By default they stay until they are reverted, which is how
        `utils.Rolling` and `utils.TimeRolling` work.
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

    The mean of the last hour:

    >>> import datetime as dt
    >>> from river import utils
    >>> hourly = utils.TimeRolling(RollingCatoniMean, period=dt.timedelta(hours=1))
    >>> for minute in range(180):
    ...     t = dt.datetime(2027, 1, 1) + dt.timedelta(minutes=minute)
    ...     hourly.update(1e9 if minute == 150 else minute % 3 + minute // 60, t=t)
    >>> round(hourly.get(), 1)
    3.0
    """

    _learnt = ("_values", "_estimate")
    _migrations = (lambda old: old | {"window_size": old["_size"], "_values": old["_window"]},)

    def __init__(
        self,
        window_size: int | None = None,
        *,
        std: Std | None = None,
        moment: Pair | None = None,
        bounds: Pair | None = None,
        contamination: float = DEFAULTS.contamination,
        adversary: Adversary = DEFAULTS.adversary,
        delta: float = DEFAULTS.delta,
    ) -> None:
        self._size = window_size
        if window_size is not None:
            self._size = integer("window_size", window_size, at_least=1)
        self.std, self.moment, self.bounds = std, moment, bounds
        self.contamination, self.adversary, self.delta = contamination, adversary, delta
        settings = self._get_params()
        del settings["window_size"]
        self.assumptions = Assumptions(**settings)
        self._values: deque[float] = deque(maxlen=self._size)
        self._window = Window(self.assumptions, self._values)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"window_size": 10}
        yield {}
        yield {"window_size": 10, "std": 1.0, "contamination": 0.01}

    @property
    def window_size(self) -> int | None:  # type: ignore[override]
        return self._size

    @property
    def name(self) -> str:
        """The class's name, the window and the settings that are not the default."""
        return super().name.removesuffix("_None") + self.assumptions.suffix

    @property
    def n(self) -> int:
        """The number of values in the window."""
        return len(self._values)

    @property
    def set_aside(self) -> int:
        """How many values of the window are too far out to count in `get`."""
        return self._window.set_aside

    def update(self, x: float) -> None:
        """Add one finite value, and drop the oldest if the window is full."""
        # x - x is 0 for finite floats only.
        if type(x) is not float or x - x:
            self._window.expect_repeat()
            x = number("x", x)
        self._window.add(x)

    def update_many(self, values: Iterable[float]) -> None:
        """Add finite values in order: all of them, or none if one is bad."""
        self._values.extend(finite_array("values", values)[-(self._size or 0) :].tolist())
        self._window.unsettle()

    def revert(self, x: float) -> None:
        """Take back a value that is in the window."""
        self._window.remove(x if type(x) is float else number("x", x))

    def get(self) -> float:
        """Catoni's root for the window; 0.0 when empty."""
        return self._window.get()

    def interval(self) -> Pair:
        """(lower, upper) for the mean of this one window. Needs `std`, `moment` or `bounds`.

        It misses with probability at most `delta` for a window chosen in advance, whose clean
        values share one mean. Unlike `CatoniMean.interval`, it does not hold at all times: read it
        over many windows and some will miss.
        """
        lower, upper = self._window.inference().interval
        return min(lower, self.get()), max(upper, self.get())

    def contamination_interval(self) -> Pair:
        """(lower, upper) for the share of this one window that is corrupt."""
        return self._window.inference().contamination_interval

    @property
    def contradicted(self) -> bool:
        """Whether the window refutes the assumptions."""
        return self._window.inference().contradicted

    @property
    def _estimate(self) -> float:
        return self.get()

    def _restore(self, learnt: dict[str, Any]) -> None:
        estimate = learnt.pop("_estimate", None)
        super()._restore(learnt)
        self._window = Window(self.assumptions, self._values, estimate)
