"""Regression metrics that one wild target cannot decide."""

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from river import optim
from river.metrics.base import RegressionMetric

from streamcatoni.checks import number
from streamcatoni.components.window import Window
from streamcatoni.estimators.mean import CatoniMean
from streamcatoni.estimators.pickling import VersionedPickle

# The widest window of `utils.Rolling` that `revert` can serve.
REVERTIBLE = 10_000
WORST = sys.float_info.max


class CatoniMetric(RegressionMetric, VersionedPickle):
    """The robust mean of a per-sample loss: `CatoniMean` where River's metrics have `stats.Mean`.

    It works in `utils.Rolling` for windows of up to 10,000 samples, and takes no weights. Rare huge
    errors are set aside whether the target or the model is to blame. `set_aside` counts them,
    and the printed metric shows the count.

    Parameters
    ----------
    loss
        Any function of `(y_true, y_pred)`, such as one of `optim.losses`. By default, the absolute
        error.
    contamination
        The share of samples that may be wild, if that is more than about 3%.

    Examples
    --------
    >>> from river import optim
    >>> metric = CatoniMetric(optim.losses.Huber(1.0))
    >>> for y in [1, 2, 3] * 20 + [1e9]:
    ...     metric.update(y_true=y, y_pred=0)
    >>> round(metric.get(), 1)
    1.5
    """

    _learnt = ("_mean", "_losses", "_reverted")

    def __init__(
        self, loss: Callable[[float, float], float] | None = None, contamination: float = 0.0
    ) -> None:
        if loss is not None and not callable(loss):
            raise TypeError(f"loss must be a function of (y_true, y_pred), got {loss!r}")
        self.loss = optim.losses.Absolute() if loss is None else loss
        self.contamination = contamination
        self._mean = CatoniMean(contamination=contamination)
        # A summary cannot forget, so the losses are also kept while a revert may yet come. After
        # the first one they alone are used.
        self._losses: deque[float] | None = deque()
        self._reverted = False
        self._window: Window | None = None

    @property
    def works_with_weights(self) -> bool:
        return False

    @property
    def set_aside(self) -> int:
        """How many errors were too large to count. Many mean that the model, too, is to blame."""
        return (self._window or self._mean).set_aside

    def update(self, y_true: float, y_pred: float, w: float = 1.0) -> None:
        """Add a sample. Both values must be finite."""
        if self._window:
            self._window.expect_repeat()
            self._window.add(self._checked(y_true, y_pred, w))
            return
        loss = self._checked(y_true, y_pred, w)
        self._mean.update(loss)
        if self._losses is not None:
            self._losses.append(loss)
            if len(self._losses) > REVERTIBLE + 1:
                self._losses = None

    def revert(self, y_true: float, y_pred: float, w: float = 1.0) -> None:
        """Take back a sample."""
        loss = self._checked(y_true, y_pred, w)
        if self._losses is None:
            raise ValueError(f"the first revert must come within {REVERTIBLE:,} samples")
        window = self._window or Window(self._mean.assumptions, self._losses)
        try:
            window.remove(loss)
        except ValueError:
            raise ValueError(f"no sample had y_true={y_true} and y_pred={y_pred}") from None
        self._window, self._reverted = window, True

    def get(self) -> float:
        """The robust mean of the losses; 0.0 when empty."""
        return (self._window or self._mean).get()

    def __repr__(self) -> str:
        aside = self.set_aside
        return super().__repr__() + (f" ({aside:,} set aside)" if aside else "")

    def _restore(self, learnt: dict[str, Any]) -> None:
        super()._restore(learnt)
        if self._reverted and self._losses is not None:
            self._window = Window(self._mean.assumptions, self._losses)

    def _eval(self, y_true: float, y_pred: float) -> float:
        """One sample's loss, under the name that River's mean metrics give it."""
        return self.loss(y_true, y_pred)

    def _checked(self, y_true: float, y_pred: float, w: float) -> float:
        if w != 1:
            raise ValueError(f"{type(self).__name__} takes no weights, got w={w}")
        # The difference is a finite float for most pairs, and never if either is not finite.
        if type(y_true) is not float or type(y_pred) is not float or (y_true - y_pred) * 0.0:
            y_true, y_pred = number("y_true", y_true), number("y_pred", y_pred)
        return capped_loss(self._eval, y_true, y_pred)


class CatoniMAE(CatoniMetric):
    """Robust mean absolute error, in place of `metrics.MAE`. See `CatoniMetric`.

    Examples
    --------
    >>> metric = CatoniMAE()
    >>> for y in [1, 2, 3] * 20 + [1e9]:
    ...     metric.update(y_true=y, y_pred=0)
    >>> round(metric.get(), 2)
    2.0
    """

    def __init__(self, contamination: float = 0.0) -> None:
        super().__init__(optim.losses.Absolute(), contamination)


class CatoniMSE(CatoniMetric):
    """Robust mean squared error, in place of `metrics.MSE`. See `CatoniMetric`.

    Examples
    --------
    >>> metric = CatoniMSE()
    >>> for y in [1, 2, 3] * 20 + [1e200]:
    ...     metric.update(y_true=y, y_pred=0)
    >>> round(metric.get(), 1)
    4.6
    """

    def __init__(self, contamination: float = 0.0) -> None:
        super().__init__(optim.losses.Squared(), contamination)


def capped_loss(loss: Callable[[float, float], float], y_true: float, y_pred: float) -> float:
    """The loss, or the largest float if it overflows or is NaN."""
    try:
        value = loss(y_true, y_pred)
    except OverflowError:
        return WORST
    return float(value) if value <= WORST else WORST
