"""Model selection as an experiment whose rewards are losses."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from river.metrics.base import RegressionMetric
from river.model_selection.base import ModelSelectionRegressor

from streamcatoni.checks import integer, number
from streamcatoni.components.metrics import CatoniMAE, capped_loss
from streamcatoni.components.profiles import Profile
from streamcatoni.estimators.assumptions import DEFAULTS, Pair, Std
from streamcatoni.estimators.mean import CatoniMean
from streamcatoni.estimators.pickling import VersionedPickle
from streamcatoni.experiment.events import Eliminated, Event, Finished
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.verdict import Verdict

# In units from the mean of the rows' least losses.
_WILD = 40.0
# A loss counts as at most about this many times the best model's.
_WORST_RATIO = 100.0
_NOT_CERTIFIED = Finding(
    "learning_models",
    "The models' losses depend on each other and drift as the models learn, so a race is never "
    "certified.",
)


class RacingRegressor(ModelSelectionRegressor, VersionedPickle):
    """Trains several regressors side by side, and stops training each one that is clearly worse.

    Every surviving model predicts each sample before it learns from it, and its loss goes to an
    `Experiment` whose arms are the models' positions. Predictions come from the survivor with the
    lowest robust mean loss. The losses are dependent and drift, so the verdict is never certified:
    a model that learns slowly may be dropped before it would have caught up.

    Parameters
    ----------
    models
        Two or more regressors.
    metric
        A metric that averages a per-sample loss, such as `metrics.MAE` or `CatoniMSE`. Only that
        loss is used. By default, the absolute error.
    contamination
        The share of samples that may be wild.
    std, moment, bounds
        What is known of the losses, as for `CatoniMean`. By default their spread is estimated.
    delta
        The smaller it is, the more evidence an elimination takes.
    margin
        Settle for a model once no other can beat its mean loss by this much.
    burn_in
        The number of first samples whose losses stay out of the race, while the models warm up.

    Examples
    --------
    >>> import random
    >>> from river import linear_model, optim
    >>> from streamcatoni.components.loss import CatoniLoss
    >>> losses = [optim.losses.Squared(), CatoniLoss()]
    >>> models = [linear_model.LinearRegression(loss=loss) for loss in losses]
    >>> race = RacingRegressor(models, contamination=0.02)
    >>> rng = random.Random(0)
    >>> for _ in range(3000):
    ...     x = rng.gauss(0, 1)
    ...     race.learn_one({"x": x}, 1e4 if rng.random() < 0.01 else 2 * x + rng.gauss(0, 0.5))
    >>> race.verdict.best, race.verdict.certified, race.best_model.loss
    (1, False, CatoniLoss({'scale': 1.0}))
    """

    _learnt = ("_experiment", "_n", "_losses", "_least_losses")
    _migrations = (lambda old: old | {"models": old["data"]},)

    def __init__(
        self,
        models: Iterable[Any],
        metric: RegressionMetric | None = None,
        *,
        contamination: float,
        std: Std | None = None,
        moment: Pair | None = None,
        bounds: Pair | None = None,
        delta: float = DEFAULTS.delta,
        margin: float = 0.0,
        burn_in: int = 100,
    ) -> None:
        metric = CatoniMAE() if metric is None else metric
        if not hasattr(metric, "_eval"):
            raise TypeError(
                f"metric must average a per-sample loss, as MAE does, got {type(metric).__name__}"
            )
        super().__init__(models, metric)
        self.contamination, self.delta, self.margin = contamination, delta, margin
        self.std, self.moment, self.bounds = std, moment, bounds
        self.burn_in = integer("burn_in", burn_in)
        self._loss: Callable[[float, float], float] = metric._eval
        self._experiment = Experiment(
            range(len(self)),
            contamination=contamination,
            std="auto" if std is None and moment is None and bounds is None else std,
            moment=moment,
            bounds=bounds,
            delta=delta,
            margin=margin,
            minimize=True,
            min_samples=0,
        )
        self._experiment.report([_NOT_CERTIFIED])
        self._n = 0
        self._least_losses = Profile(contamination=self._experiment.settings.contamination)
        # The survivors' mean losses, which pick the model to predict with.
        self._losses = self._fresh_losses()

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        for params in super()._unit_test_params():
            yield {**params, "contamination": 0.01}

    @property
    def best_model(self) -> Any:
        """The survivor with the lowest robust mean loss so far."""
        losses = self._losses
        return self.models[min(losses, key=lambda index: losses[index].get())]

    @property
    def active_models(self) -> list[Any]:
        """The models that are still trained."""
        return [self.models[index] for index in self._losses]

    @property
    def verdict(self) -> Verdict:
        """The race so far, with each model under its position in `models`."""
        return self._experiment.verdict

    def learn_one(self, x: dict[Any, Any], y: float, **kwargs: Any) -> None:
        """Score, then train, the surviving models on a row and its finite target."""
        y = number("y", y)
        models = self.models
        if len(self._losses) == 1:
            self.best_model.learn_one(x, y, **kwargs)
            return
        losses = {i: capped_loss(self._loss, y, models[i].predict_one(x)) for i in self._losses}
        least, usual = min(losses.values()), self._least_losses
        # A model that has diverged would pass for a flood of forgeries, and hold the race.
        cap = least + (_WORST_RATIO * (abs(least) + abs(usual.mean)) or 1.0)
        for index in losses:
            models[index].learn_one(x, y, **kwargs)
        if self._n == self.burn_in:
            self._losses = self._fresh_losses()
        self._n += 1
        # A row that even the best model misses wildly has a wild target, and tells no model apart.
        counts = self._n > self.burn_in and least <= usual.mean + _WILD * usual.unit
        usual.add(least)
        events: list[Event] = []
        for index, loss in losses.items():
            loss = min(loss, cap)
            self._losses[index].update(loss)
            if counts:
                events += self._experiment.observe(index, loss)
        for event in events:
            if isinstance(event, Eliminated):
                self._keep(self._experiment.active)
            elif isinstance(event, Finished) and event.best is not None:
                self._keep([event.best])

    def _restore(self, learnt: dict[str, Any]) -> None:
        super()._restore(learnt)
        self._experiment.reconfigure(min_samples=0)
        self._experiment.report([_NOT_CERTIFIED])

    def _fresh_losses(self) -> dict[int, CatoniMean]:
        settings: dict[str, Any] = {"bounds": self.bounds, "contamination": self.contamination}
        return {index: CatoniMean(**settings) for index in range(len(self))}

    def _keep(self, survivors: Collection[object]) -> None:
        self._losses = {i: losses for i, losses in self._losses.items() if i in survivors}
