"""Notices that a chosen arm has got worse, from its own rewards alone."""

import math
from typing import Self

from streamcatoni.components.profiles import usual_distance
from streamcatoni.estimators.pickling import VersionedPickle
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.settings import Arm
from streamcatoni.maths.scale import Spread

# Rewards are capped to this many units from the median of those in the test.
_CAP = 8.0
# Limits within which no square overflows.
_HUGE = 1e150


class DeclineWatch(VersionedPickle):
    """Page's CUSUM: the largest total by which the latest rewards fall short of a bar.

    Good rewards bring that total back to 0 and no lower, so a long good run does not delay the
    alarm. The level for an alarm grows as log(n²/δ), which keeps false ones rare over all n. They
    cost only another test, and no verdict rests on this.

    Parameters
    ----------
    bar
        The level that the arm should keep, with larger being better.
    depth, height
        The most that one reward counts below and above the bar.
    scale
        The total shortfall that makes a steady arm e times less likely.
    """

    _learnt = ("_shortfall", "_n")

    def __init__(self, bar: float, depth: float, height: float, scale: float, delta: float) -> None:
        self.bar, self.depth, self.height, self.scale, self.delta = bar, depth, height, scale, delta
        self._shortfall, self._n = 0.0, 0

    @classmethod
    def over(cls, experiment: Experiment, arm: Arm) -> Self:
        """A watch whose bar is halfway down to the best other arm in the test, less any margin."""
        settings, summaries = experiment.settings, experiment.verdict.arms
        sample = experiment.rewards(arm).clipped(-_HUGE, _HUGE)
        if not sample.n:
            return cls(0.0, 0.0, 0.0, math.inf, settings.delta)
        sample = sample.negated() if settings.minimize else sample
        median = sample.median
        spread = Spread(sample.means.tolist(), sample.counts.tolist(), median)
        unit = usual_distance(spread, spread.suspects(settings.contamination * sample.n), median)
        cap = min(_CAP * unit, _HUGE)
        sample = sample.clipped(median - cap, median + cap)
        level = sample.mean
        std = math.sqrt((sample.means - level) ** 2 @ sample.counts / sample.n)

        others = [s for name, s in summaries.items() if name != arm and not s.eliminated_for]
        own = summaries[arm].estimate
        lead = min((settings.sign * (own - s.estimate) for s in others if s.n), default=0.0)
        # A ratio's lead is in other units. With no lead, the bar must clear the level's own error.
        room = max(0.0 if settings.per else lead / 2, 3 * std / math.sqrt(sample.n))
        room = min(room + settings.margin + (settings.tolerance or 0.0), _HUGE)
        if not room:
            room = abs(level) / 100 or 1 / _HUGE
        depth, forged = 2 * max(room, std), settings.contamination
        bar = level - room - forged * (room + depth) / (1 - forged)
        # Bernstein's exponent, for an arm whose mean is half the room above the bar.
        return cls(bar, depth, median + cap - bar, std * std / room + depth / 3, settings.delta)

    def alarms(self, reward: float) -> bool:
        """Take a reward, with larger being better, and say whether the arm has got worse."""
        self._n += 1
        short = self.bar - reward
        if short > self.depth:
            short = self.depth
        elif short < -self.height:
            short = -self.height
        total = self._shortfall + short
        self._shortfall = total = total if total > 0.0 else 0.0
        if total <= self.scale:
            return False
        return total > self.scale * math.log((self._n + 100) ** 2 / self.delta)
