"""By what factor the rewards must grow before a test passes, if more come like those so far."""

import math
from collections.abc import Callable
from dataclasses import replace

from streamcatoni.estimators.budget import Budget
from streamcatoni.estimators.inference import Inference
from streamcatoni.experiment import comparison
from streamcatoni.experiment.accounting import delta_of
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.settings import Arm
from streamcatoni.maths.bisection import last_holding

# A lead that would need more growth than this is not told from chance, and gets no forecast.
_IN_SIGHT = 50.0
# A test is read at every phase, so the median run passes on about this much of a lucky swing.
_LUCK = 0.3


def growth_until(passes: Callable[[float, float], bool], error: float) -> float:
    """`passes` takes a growth and an addition to the lead, whose standard error is `error` now."""

    def passes_by_then(extra: float) -> bool:
        return passes(1 + extra, _LUCK * error * math.sqrt(extra / (1 + extra)))

    if not passes(_IN_SIGHT, 0.0):
        return math.inf
    return 1 + last_holding(passes_by_then, _IN_SIGHT, 0.04, ratio=1.3)


def pair_growth(observations: Observations, arm: Arm, rival: Arm, error: float) -> float:
    """For the pair test, which pays for the stated spread whatever the rewards' own."""
    settings = observations.settings
    if settings.scale_estimated:
        return math.inf
    arms, delta = len(settings.arms), delta_of(settings, "pair")
    # Repeating the rewards would turn a spread that is high by chance into a contradiction.
    budget = Budget.for_pairs(settings.assumptions[arm], delta, arms)._replace(doubt=math.inf)
    rewards = [observations.rewards[each] for each in (arm, rival)]
    samples = [(seen.sample(seen.n), seen.assumptions) for seen in rewards]

    def passes(growth: float, luck: float) -> bool:
        a, b = (
            Inference(replace(sample, counts=growth * sample.counts), assumed, budget)
            for sample, assumed in samples
        )
        return comparison.beats(a, b, settings.sign, settings.margin + luck)

    return max(growth_until(passes, error), settings.least_samples / min(s.n for s in rewards))
