"""The matched test, which compares capped means within blocks and needs only random assignment."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.estimators.assumptions import Pair
from streamcatoni.experiment.cautions import Cautions, Matching, Objection
from streamcatoni.experiment.methods.growth import growth_until
from streamcatoni.experiment.methods.protocol import Arms
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.series import Series
from streamcatoni.experiment.settings import REWARD, Arm
from streamcatoni.experiment.traffic import have_shifted
from streamcatoni.maths.matched import Bets, log_weights

# With fewer forgeries than this expected in an arm, no forecast ends a test.
_FEWEST_FORGERIES = 30
# A covariate that favours an arm by this many standard errors may not have been fixed beforehand.
# The lead must then stand without it, by the second figure.
_SUSPECT, _PLAIN_LEAD = 1.5, 2.0
# An automatic cap that clips this much more than it was meant to has not kept up.
_LAGGING = 0.1
# Values that have never varied say nothing of their scale, so rare ones get this long to come.
_UNVARIED = 10_000


class Lead(NamedTuple):
    """By how much one arm is better, its standard error, and how much forgeries could fake."""

    estimate: float
    error: float
    fakeable: float


class MatchedTest:
    """A `PairwiseTest` on one metric. It keeps nothing, as the evidence is in the `Series`.

    Parameters
    ----------
    level
        The chance that it ever wrongly proves one given arm better than another.
    """

    contradicted: Arms = ()

    def __init__(self, observations: Observations, series: Series, level: float) -> None:
        self._observations, self._position = observations, observations.position
        self.series, self._level = series, level
        self._weights = log_weights(observations.horizon)
        self.sign = -1 if series.metric.minimize else 1
        self.cautions = Cautions(
            observations.settings,
            series.metric,
            lambda arm: series.compared(self._position[arm]),
            capped=series.metric.range is None,
            scale=observations.settings.stated_scale if series.name == REWARD else None,
            matching=self._matching,
        )

    @property
    def least(self) -> int:
        """The rewards that both arms need, unless the data have run out."""
        chosen = self._observations.settings.min_samples is not None
        return _UNVARIED if not chosen and self.series.unvaried else self.cautions.least

    @property
    def unit(self) -> float:
        """What one of the metric's units is in those of its values: a ratio's mean denominator."""
        if not (denominator := self.series.denominator) or not denominator.cap:
            return 1.0
        if denominator.cap.centre:
            return abs(denominator.cap.centre)
        means = [seen.summary().mean for seen in denominator.values if seen.n]
        return abs(sum(means)) / max(len(means), 1) or 1.0

    def ranking(self, counts: Mapping[Arm, int], last: bool) -> list[Arm]:
        def standing(arm: Arm) -> float:
            leads = [self.lead(arm, other) for other in counts if other != arm]
            known = [lead.estimate - 2 * lead.error for lead in leads if lead]
            return sum(known) / len(known) if known else -math.inf

        if len(counts) > 4:
            # The arms' own levels order them well enough, at a cost that does not grow with K².
            sets, sums, *_ = self.series.now()[1]
            own = {arm: self.series.comparison(self._position[arm])[0] for arm in counts}
            levels = {arm: self.sign * sums[i] / sets[i] for arm, i in own.items() if sets[i]}
            return sorted(counts, key=lambda arm: -levels.get(arm, -math.inf))
        return sorted(counts, key=standing, reverse=True)

    def beats(self, arm: Arm, rivals: Sequence[Arm], margin: float) -> bool:
        rate, effect, odds = self.series.contamination, -margin * self.unit, self._odds(self._level)
        return all(self._bets(arm, rival).refute(effect, rate, odds) for rival in rivals)

    def proves(self, arm: Arm, rival: Arm, margin: float, out_of_data: bool) -> bool:
        """`beats`, with every caution."""
        return (
            self.beats(arm, [rival], margin)
            and self.beats(arm, [rival], margin - self.handicap(arm, rival))
            and not self.obstacle(arm, rival, margin, out_of_data)
        )

    def obstacle(self, arm: Arm, rival: Arm, margin: float, out_of_data: bool) -> Objection | None:
        """What a test that has passed still waits for."""
        if not self.beats(arm, [rival], margin):
            return None
        if not out_of_data and min(map(self.count, (arm, rival))) < self.least:
            text = f"each arm needs min_samples={self.least:,} rewards first"
            return Objection(text, ends_by_itself=True)
        far = self.cautions.handicap(arm, rival) / self.unit
        if far and not self.beats(arm, [rival], margin - far):
            return Objection(
                "the lead rests on values far outside the bounds; if they are genuine, test again "
                "with wider ones"
            )
        return self.objection(arm, rival, margin)

    def handicap(self, arm: Arm, rival: Arm) -> float:
        """How much more lead it takes to leave out what may have faked some.

        The shares may have changed within one block, at a step in the level. So once they have
        shifted, a block that stands far out from the others does not count.
        """
        lone = self.series.lone_block(self._position[arm], self._position[rival], self.sign)
        if lone and not have_shifted(self._observations, (arm, rival)):
            lone = 0.0
        return (self.cautions.handicap(arm, rival) + lone) / self.unit

    def objection(self, arm: Arm, rival: Arm, margin: float) -> Objection | None:
        if (under := self.series.denominator) and not (under.cap and under.cap.centre):
            forgeries = under.contamination * min(map(self.count, (arm, rival)))
            return Objection(
                f"too few rows have any {under.name!r} for a ratio, once contamination="
                f"{under.contamination:g} of them are set aside",
                lasting=forgeries > 3 * _FEWEST_FORGERIES,
            )
        found = self.cautions.objection(arm, rival, margin * self.unit)
        # A cap that lags behind a steep trend clips both arms alike, and so shrinks their gap.
        clipped = self.series.clipped_share() if margin > 0 else 0.0
        lagging = clipped > _LAGGING + 3 * self.series.contamination
        if lagging and not self.beats(arm, [rival], margin * (1 - clipped)):
            return Objection(
                f"the level moves so fast that the cap has clipped {clipped:.0%} of the values, "
                "which hides part of any difference; bounds would settle that"
            )
        if not found and self.imbalance(rival, arm) > _SUSPECT and (lead := self.lead(arm, rival)):
            taken, error = self.series.imbalance(self._position[arm], self._position[rival])
            plain = lead.estimate + self.sign * taken / self.unit
            if plain + margin < _PLAIN_LEAD * math.hypot(lead.error, error / self.unit):
                return Objection(
                    f"the lead of {arm!r} rests on a difference in the covariate, which chance "
                    "must first even out"
                )
        return found

    def imbalance(self, arm: Arm, rival: Arm) -> float:
        """The standard errors by which `arm`'s covariates promise more, beyond any forgeries."""
        series = self.series
        if not series.metric.covariate or not series.cap:
            return 0.0
        taken, error = series.imbalance(self._position[arm], self._position[rival])
        beyond = max(abs(taken) - series.contamination * series.cap.reach, 0.0)
        return math.copysign(beyond / error, self.sign * taken) if error else 0.0

    def unequally_recorded(self, arm: Arm, rival: Arm) -> float:
        """Standard errors between the shares that lack the covariate, beyond any forgeries."""
        pair, _ = self.series.comparison(self._position[arm], self._position[rival])
        return self.series.lacking_covariate.errors(pair, self.series.contamination)

    def fraud_survived(self, arm: Arm, rival: Arm, margin: float, most: float) -> float:
        found = self._bets(arm, rival).most_contamination(
            -margin * self.unit, self._odds(self._level)
        )
        return min(max(found, self.series.contamination), most)

    def inseparable(self, arm: Arm, rivals: Sequence[Arm], samples: int, last: bool) -> bool:
        margin = self._observations.settings.margin
        return all(
            self.hopeless(arm, rival, margin) and self.hopeless(rival, arm, margin)
            for rival in rivals
        )

    def rest(self, arm: Arm, rivals: Sequence[Arm]) -> None:
        """Nothing is scheduled, as a test costs little."""

    def hopeless(self, arm: Arm, rival: Arm, margin: float) -> bool:
        """A forecast that `arm` will never be proved better than `rival` less `margin`."""
        forgeries = self.series.contamination * min(map(self.count, (arm, rival)))
        if lead := self.lead(arm, rival):
            rate = self.series.contamination
            rows = min(self.series.rows_in_run(self._position[a]) for a in (arm, rival))
            if rate * rows < _FEWEST_FORGERIES:
                return False
            # One more value at the far end stands for those too rare to have come. A lead at the
            # very edge of what can be faked would otherwise run for ever.
            error = max(lead.error, lead.fakeable / (rate * rows))
            return lead.estimate + 3 * error + margin < 1.1 * lead.fakeable
        # Fewer values differ from the rest than may be forged, so the cap has hidden them all.
        cap = self.series.cap
        return cap is not None and cap.low == cap.high and forgeries > 3 * _FEWEST_FORGERIES

    def count(self, arm: Arm) -> int:
        return self.series.values[self._position[arm]].n

    def lead(self, arm: Arm, rival: Arm) -> Lead | None:
        """In the metric's units, with larger being better. None before they have met in a block."""
        index, sign = self.series.comparison(self._position[arm], self._position[rival])
        sets, total, root_squares, ranges = (float(part[index]) for part in self.series.now()[1])
        if not sets:
            return None
        rate, scale = self.series.contamination, sets * self.unit
        fakeable = rate / (1 - rate) * ranges / scale
        return Lead(self.sign * sign * total / scale, root_squares / scale, fakeable)

    def nearness(self, arms: Arms, margin: float) -> float:
        """The most standard errors by which one of the arms leads another less `margin`."""
        pairs = self.series.pairs_among([self._position[arm] for arm in arms])
        sets, sums, root_squares, ranges = (part[pairs] for part in self.series.now()[1])
        rooms = np.abs(sums) + margin * self.unit * sets - self.series.contamination * ranges
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.nan_to_num(rooms / root_squares).max())

    def growth_needed(self, arm: Arm, rival: Arm, margin: float) -> float:
        """A forecast of the factor by which the rewards must grow before `arm` passes."""
        if not (lead := self.lead(arm, rival)):
            return math.inf
        bets, odds = self._bets(arm, rival), self._odds(self._level)

        def passes(growth: float, luck: float) -> bool:
            effect = -(margin + luck) * self.unit
            return Bets(growth * bets.parts).refute(effect, self.series.contamination, odds)

        fewest = min(map(self.count, (arm, rival)))
        return max(growth_until(passes, lead.error), self.least / fewest)

    def lowest(self, arm: Arm, rival: Arm) -> float:
        """The proved lower end of the lead."""
        ends = self._bets(arm, rival).lower_end(self.series.contamination, self._odds(self._level))
        return ends / self.unit

    def level_of(self, arm: Arm, level: float) -> tuple[float, Pair] | None:
        """An arm's capped mean and its ends, each of which is ever wrong with chance `level`."""
        index, _ = self.series.comparison(self._position[arm])
        bets, totals = self.series.now()
        if not totals.sets[index]:
            return None
        rate, odds = self.series.contamination, self._odds(level)
        low, high = (sign * bets.on(index, sign).lower_end(rate, odds) for sign in (1, -1))
        return float(totals.sums[index] / totals.sets[index]), (low, high)

    def _odds(self, level: float) -> Floats:
        odds: Floats = self._weights + np.log(level * self.series.share_of_delta)
        return odds

    def _bets(self, arm: Arm, rival: Arm) -> Bets:
        index, sign = self.series.comparison(self._position[arm], self._position[rival])
        return self.series.now()[0].on(index, sign * self.sign)

    def _matching(self, arm: Arm, rival: Arm) -> Matching | None:
        series, lead = self.series, self.lead(arm, rival)
        if not lead or not series.used:
            return None
        plain = series.clipped_mean(self._position[arm]) - series.clipped_mean(
            self._position[rival]
        )
        shift = lead.estimate * self.unit - self.sign * plain
        return Matching(series.used, shift, lead.error * self.unit)
