"""What is taken off a value before arms are compared: a ratio's share, a covariate's prediction.

Whatever is taken off a block's values was fitted on earlier blocks, so it cannot bias the test.
"""

import copy
import math
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.estimators.assumptions import Pair
from streamcatoni.experiment.caps import automatic_range, capped_moments
from streamcatoni.experiment.metric import Metric
from streamcatoni.experiment.rewards import StoredValues, Values
from streamcatoni.maths.matched import Indexes, add_in_order

# The range of a prediction limits the stakes, so this much of a covariate is clipped at each end.
_CLIPPED = 0.003
# The weight that earlier fits keep at each refit, as a regressor's first predictions are poor.
_MEMORY = 0.9
_SHRUNK = 4.0


class Term(msgspec.Struct, frozen=True, array_like=True):
    """`slope` times an input that is clipped to a range, and measured from `centre`."""

    low: float = 0.0
    high: float = 0.0
    centre: float = 0.0
    slope: float = 0.0

    @property
    def span(self) -> float:
        return self.high - self.low or 1.0

    def scaled(self, values: Floats) -> Floats:
        """The input in units of its range. A missing one stands at the centre."""
        scaled: Floats = (values.clip(self.low, self.high) - self.centre) / self.span
        scaled[np.isnan(scaled)] = 0.0
        return scaled


class StoredAdjustment(msgspec.Struct):
    terms: tuple[Term, Term, Term]
    sums: list[float]
    scatter: list[float]
    covariates: StoredValues


class Adjustment:
    """The ratio and the line of one metric.

    Attributes
    ----------
    terms
        For the value itself, its denominator and its covariate.
    regressor
        If there is one, its prediction takes the covariate's place.
    """

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self.regressor: Any = copy.deepcopy(metric.regressor)
        self.terms = Term(), Term(), Term()
        self._used = [0, *([1] if metric.per else []), *([2] if metric.covariate else [])]
        self._covariates = Values()
        # Sums of products of 1 and the three scaled inputs, since the last fit.
        self._sums, self._scatter = np.zeros((4, 4)), np.zeros((3, 3))

    @property
    def reach(self) -> float:
        """How far apart two adjustments can be."""
        return sum(abs(term.slope) * (term.high - term.low) for term in self.terms[1:])

    def take(self, inputs: list[Floats], starts: Indexes, step: int) -> list[Floats]:
        """What to take off whole blocks' values, the covariate's part last. They are then learnt.

        `inputs` are the values, the denominators and the covariates; `starts` the blocks' starts.
        """
        if self.regressor is not None:
            inputs = [*inputs[:2], self._predictions(inputs[0], inputs[2], starts)]
        if self._metric.covariate:
            self._covariates.extend(inputs[2][~np.isnan(inputs[2])])
            self._covariates.fold(self._covariates.n, step)
        scaled = {i: self.terms[i].scaled(inputs[i]) for i in self._used}
        self._sums[0, 0] += len(inputs[0])
        for i, first in scaled.items():
            products = {0: first} | {j + 1: first * scaled[j] for j in scaled if j <= i}
            for j, product in products.items():
                total = add_in_order(self._sums[j, i + 1], np.add.reduceat(product, starts))
                self._sums[j, i + 1] = self._sums[i + 1, j] = total
        return [scaled[i] * (self.terms[i].slope * self.terms[i].span) for i in self._used[1:]]

    def refit(self, value: Term, denominator: Term | None, contamination: float) -> float:
        """Fit to the blocks so far, and return the share of the noise that is left."""
        spans = np.array([term.span for term in self.terms])
        if n := self._sums[0, 0]:
            centred = self._sums[1:, 1:] - np.outer(self._sums[0, 1:], self._sums[0, 1:]) / n
            self._scatter = _MEMORY * self._scatter + centred
        self._sums = np.zeros((4, 4))
        ratio = line = Term()
        if denominator and denominator.centre:
            ratio = msgspec.structs.replace(denominator, slope=value.centre / denominator.centre)
        if self._covariates.n:
            sample = self._covariates.summary()
            ends: Pair = automatic_range([sample], max(contamination, _CLIPPED))
            line = Term(*ends, capped_moments(sample, *ends)[0])
        rescale = spans / [value.span, ratio.span, line.span]
        # A range that has shrunk this much had let a forgery in, which would rule the fit for good.
        rescale[rescale > _SHRUNK] = 0.0
        self._scatter = scatter = self._scatter * np.outer(rescale, rescale)
        residual = np.array([1.0, -ratio.slope * ratio.span / value.span, 0.0])
        if scatter[2, 2] > 0:
            # A prediction gets no wider a range than the value has.
            residual[2] = -np.clip(residual @ scatter[2] / scatter[2, 2], -1, 1)
            line = msgspec.structs.replace(line, slope=float(-residual[2] * value.span / line.span))
        self.terms = value, ratio, line
        left = float(residual @ scatter @ residual) / scatter[0, 0] if scatter[0, 0] > 0 else 1.0
        return math.sqrt(max(left, 1e-4))

    def stored(self) -> StoredAdjustment:
        sums, scatter = self._sums.ravel().tolist(), self._scatter.ravel().tolist()
        return StoredAdjustment(self.terms, sums, scatter, self._covariates.stored())

    def restore(self, stored: StoredAdjustment) -> None:
        self.terms = stored.terms
        self._sums = np.reshape(stored.sums, (4, 4))
        self._scatter = np.reshape(stored.scatter, (3, 3))
        self._covariates.restore(stored.covariates)

    def _predictions(self, values: Floats, covariates: Floats, starts: Indexes) -> Floats:
        name, model, own = self._metric.covariate, self.regressor, self.terms[0]
        predictions = np.full(len(values), np.nan)
        rows = list(zip(covariates.tolist(), values.clip(own.low, own.high).tolist(), strict=True))
        for start, stop in pairwise([*starts.tolist(), len(values)]):
            known = [i for i in range(start, stop) if not math.isnan(rows[i][0])]
            predictions[known] = [model.predict_one({name: rows[i][0]}) for i in known]
            for i in known if own.low < own.high else ():
                model.learn_one({name: rows[i][0]}, rows[i][1])
        predictions[np.isinf(predictions)] = np.nan
        return predictions
