"""The regression loss whose derivative is Catoni's ψ."""

import math
from typing import Any

import numpy as np
from river.optim.losses import RegressionLoss

from streamcatoni.checks import number
from streamcatoni.estimators.pickling import VersionedPickle
from streamcatoni.maths.influence import influence

_PSI = influence(2.0)
_SCALARS = (float, int)


class CatoniLoss(RegressionLoss, VersionedPickle):
    """Catoni's loss: the squared error near zero, and a straight line beyond `scale`.

    Its gradient is 2 · scale · ψ((y_pred - y_true) / scale). For small errors that is the gradient
    of `optim.losses.Squared`, so learning rates carry over, and no target can make it larger than
    1.39 · scale. The constant that minimises the loss is Catoni's estimate with α = 1 / scale.

    Parameters
    ----------
    scale
        The error, in the target's units, beyond which a sample pulls no harder: a few times the
        usual error. The default suits targets standardised by `TargetCatoniScaler`.

    Examples
    --------
    >>> loss = CatoniLoss(scale=2)
    >>> round(loss(y_true=0, y_pred=0.1), 4), round(loss.gradient(y_true=0, y_pred=0.1), 4)
    (0.01, 0.1999)
    >>> round(loss.gradient(y_true=1e9, y_pred=0), 4)
    -2.7726

    References
    ----------
    [^1]: Catoni (2012). Challenging the empirical mean and empirical variance: a deviation study.
    """

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = number("scale", scale, above=0)

    def __str__(self) -> str:
        # A model's repr spells out River's own classes, and shows any other by this.
        return f"{type(self).__name__} (scale={self.scale:g})"

    def __call__(self, y_true: Any, y_pred: Any) -> Any:
        error = abs(y_pred - y_true)
        scale = self.scale
        u: Any
        pull: Any
        if isinstance(error, _SCALARS):
            u = min(error, scale) / scale
            pull, angle = _PSI.scalar(u)[0], math.atan(u / (2 - u))
        else:
            u = np.minimum(np.asarray(error, dtype=float), scale) / scale
            pull, angle = _PSI(np.atleast_1d(u)).reshape(u.shape), np.arctan(u / (2 - u))
        # The integral of ψ(t) = -log(1 - t + t²/2) from 0 to u; past the knee at 1, ψ is A.
        curved = (u - 1) * pull + 2 * (u - angle)
        return 2 * scale * (scale * curved + _PSI.A * (error - scale * u))

    def gradient(self, y_true: Any, y_pred: Any) -> Any:
        """The derivative of the loss with respect to `y_pred`, for floats or arrays."""
        error = y_pred - y_true
        scale = self.scale
        if isinstance(error, _SCALARS):
            return 2.0 * scale * _PSI.scalar(error / scale)[0]
        u = np.clip(np.asarray(error, dtype=float), -scale, scale) / scale
        return 2.0 * scale * _PSI(np.atleast_1d(u)).reshape(u.shape)
