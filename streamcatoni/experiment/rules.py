"""One phase of elimination: by the pair test, or by a rule with counts fixed in advance."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from streamcatoni.estimators.inference import Budget, Inference
from streamcatoni.experiment import comparison
from streamcatoni.experiment.monitors import DRIFT
from streamcatoni.experiment.progress import Ending, Look, Progress
from streamcatoni.experiment.screen import rough_ends
from streamcatoni.experiment.settings import Arm, FixedRule, Settings
from streamcatoni.experiment.track import Track
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.scale import estimated_scale

GROWTH = 1.05
# Two intervals just touch at a separation of 1. The pair test passes from about 0.71, or from 0.5
# where a range limits the stakes.
_NEAR, _NEAR_IN_RANGE = 0.66, 0.48


@dataclass
class Decision:
    """What one phase found. `beaten` maps each loser to the arm that beat it."""

    beaten: dict[Arm, Arm] = field(default_factory=dict)
    ending: Ending | None = None
    best: Arm | None = None


class Phase:
    """Tests the active arms once, and keeps the looks and the fraud figure in `progress` current.

    Skipping a test is always safe, so an arm is read only when it might be near a decision.

    Parameters
    ----------
    counts
        Each active arm's number of rewards for this phase.
    """

    def __init__(
        self,
        settings: Settings,
        progress: Progress,
        tracks: Mapping[Arm, Track],
        counts: Mapping[Arm, int],
    ) -> None:
        self._settings, self._progress, self._tracks = settings, progress, tracks
        self._counts, self._looks = counts, progress.looks
        shared = settings.assumptions[settings.arms[0]]
        self._budget = Budget.for_pairs(shared, settings.delta, len(settings.arms))
        self._readings: dict[Arm, Inference] = {}
        self._near = _NEAR_IN_RANGE if settings.bounds else _NEAR
        self._seen: set[Arm] = set()

    def by_fixed_rule(self, rule: FixedRule, phase: int) -> Decision:
        """Apply a published rule as it is printed."""
        settings = self._settings
        samples = {arm: self._sample(arm) for arm in self._counts}
        turned = {arm: s.negated() if settings.minimize else s for arm, s in samples.items()}
        losers = rule.losers(phase, turned, settings)
        if not losers:
            return Decision()
        self._readings = {
            arm: Inference(s, settings.assumptions[arm], self._budget) for arm, s in samples.items()
        }
        survivors = [arm for arm in samples if arm not in losers]
        leader = max(survivors, key=lambda arm: settings.sign * self._readings[arm].estimate)
        for loser in losers:
            self._note_fraud(leader, loser, 0.0, proved=0.0)
        decision = Decision(dict.fromkeys(losers, leader))
        if len(survivors) == 1:
            decision.ending, decision.best = "winner", leader
        return decision

    def by_pair_test(self, samples: int, last: bool) -> Decision:
        """Set the arm with the best lower end against the others. `last` skips nothing."""
        looks, counts, progress = self._looks, self._counts, self._progress
        # One arm that still contradicts the assumptions is enough to suspend everything.
        for arm in progress.contradicted:
            self._read([arm])
            if arm in progress.contradicted:
                return Decision()
        if last:
            self._read(list(counts))
        else:
            self._glance([arm for arm, n in counts.items() if n >= looks[arm].due])
        if not self._seen:
            return Decision()
        champion, near = self._contest()
        decision = Decision()
        for arm in near:
            if not progress.contradicted and self._beats(champion, arm, 0.0):
                decision.beaten[arm] = champion
                self._note_fraud(champion, arm, 0.0, self._settings.contamination)
        rivals = [arm for arm in counts if arm != champion and arm not in decision.beaten]
        if not rivals:
            decision.ending, decision.best = "winner", champion
        elif self._within_margin(champion, rivals):
            decision.ending, decision.best = "within_margin", champion
        elif self._inseparable(champion, rivals, samples, last):
            decision.ending = "inseparable"
        else:
            self._schedule(champion, rivals)
        return decision

    def _sample(self, arm: Arm, rough: bool = False) -> Buckets:
        track = self._tracks[arm]
        if track.tested is not None:
            return track.release(self._counts[arm]).view()
        return track.glance() if rough else track.settle()

    def _glance(self, arms: list[Arm]) -> None:
        """Bring the looks up to date as cheaply as possible."""
        settings, doubtful = self._settings, []
        for arm in arms:
            if arm in self._seen:
                continue
            assumed, n = settings.assumptions[arm], self._counts[arm]
            k = assumed.corrupt_count(n, self._budget.corrupt)
            if ends := rough_ends(self._sample(arm, rough=True), assumed, k, self._budget.end):
                self._looks[arm] = Look(n, *comparison.oriented(ends, settings.sign))
                self._seen.add(arm)
            else:
                doubtful.append(arm)
        self._read(doubtful)

    def _read(self, arms: list[Arm]) -> None:
        settings, looks = self._settings, self._looks
        readings = {
            arm: Inference(self._sample(arm), settings.assumptions[arm], self._budget)
            for arm in arms
            if arm not in self._readings
        }
        if not readings:
            return
        own = {arm: reading.scale or 0.0 for arm, reading in readings.items()}
        if settings.scale_estimated:
            known = max(
                look.scale or settings.assumptions[a].scale or 0 for a, look in looks.items()
            )
            readings = comparison.with_borrowed_scales(readings, known)
        for arm, reading in readings.items():
            ends = comparison.oriented(reading.ends, settings.sign)
            looks[arm] = Look(self._counts[arm], *ends, own[arm])
        self._readings |= readings
        self._seen.update(readings)
        self._progress.contradicted = (
            *(arm for arm in self._progress.contradicted if arm not in readings),
            *(arm for arm, reading in readings.items() if reading.contradicted),
        )

    def _contest(self) -> tuple[Arm, list[Arm]]:
        """The arm with the best lower end and those that it may beat, read as they are now."""
        looks = self._looks
        while True:
            champion = max(self._counts, key=lambda arm: looks[arm].low)
            if champion not in self._seen:
                self._glance([champion])
                continue
            near = [a for a in self._counts if self._separation(champion, a, 0.0) >= self._near]
            if stale := [arm for arm in near if arm not in self._seen]:
                self._glance(stale)
            elif near and champion not in self._readings:
                self._read([champion])
            else:
                self._read(near)
                return champion, near

    def _separation(self, a: Arm, b: Arm, margin: float) -> float:
        """The distance between the intervals' middles, over the sum of their half-widths."""
        first, second = self._looks[a], self._looks[b]
        reach = (first.high - first.low) / 2 + (second.high - second.low) / 2
        if a == b or not 0 < reach < math.inf:
            return 0.0
        return 1 - (second.high - first.low - margin) / reach

    def _pairs(self, a: Arm, b: Arm) -> list[tuple[Inference, Inference]]:
        """The readings that must all pass: as assumed, and under drift at the scale seen too.

        Drift adds variance that a bound on the noise alone need not cover.
        """
        pair = self._readings[a], self._readings[b]
        if self._settings.bounds or max(self._tracks[arm].drift() for arm in (a, b)) <= DRIFT:
            return [pair]
        seen = max(estimated_scale(r.sample, r.k) or 0.0 for r in pair)
        first, second = (
            Inference(r.sample, r.assumptions, r.budget, max(r.scale or 0.0, seen)) for r in pair
        )
        return [pair, (first, second)]

    def _beats(self, a: Arm, b: Arm, margin: float) -> bool:
        return self._separation(a, b, margin) >= self._near and all(
            comparison.beats(*pair, self._settings.sign, margin) for pair in self._pairs(a, b)
        )

    def _note_fraud(self, a: Arm, b: Arm, margin: float, proved: float) -> None:
        settings, progress = self._settings, self._progress
        for pair in self._pairs(a, b):
            progress.fraud_survived = comparison.fraud_survived(
                *pair, settings.sign, margin, len(settings.arms), proved, progress.fraud_survived
            )

    def _within_margin(self, champion: Arm, rivals: list[Arm]) -> bool:
        margin = self._settings.margin
        if not margin or self._margin_separation(champion, rivals) < self._near:
            return False
        self._read([champion, *rivals])
        if self._progress.contradicted or not all(self._beats(champion, r, margin) for r in rivals):
            return False
        for rival in rivals:
            self._note_fraud(champion, rival, margin, self._settings.contamination)
        return True

    def _margin_separation(self, champion: Arm, rivals: list[Arm]) -> float:
        return min(self._separation(champion, arm, self._settings.margin) for arm in rivals)

    def _inseparable(self, champion: Arm, rivals: list[Arm], samples: int, last: bool) -> bool:
        settings, progress = self._settings, self._progress
        fewest = min(self._counts[arm] for arm in (champion, *rivals))
        too_soon = samples < progress.next_forecast and not last
        if fewest * settings.contamination < comparison.FEWEST_FORGERIES or too_soon:
            return False
        progress.next_forecast = math.ceil(1.2 * samples)
        for rival in sorted(rivals, key=lambda arm: self._looks[arm].high):
            self._read([champion, rival])
            pair = self._pairs(champion, rival)[-1]
            if progress.contradicted or not comparison.inseparable(*pair, settings.margin):
                return False
        return True

    def _schedule(self, champion: Arm, rivals: list[Arm]) -> None:
        """Separation grows like the root of n, so a distant decision can wait several phases."""
        by_margin = self._margin_separation(champion, rivals) if self._settings.margin else 0.0
        # Among many arms the intervals are wider, so a separation moves less by chance.
        waits, longest = {}, 1.5 if len(rivals) < 50 else 1.9
        for arm in rivals:
            separation = max(abs(self._separation(champion, arm, 0.0)), by_margin, 1e-3)
            waits[arm] = min((0.75 * self._near / separation) ** 2, longest)
        waits[champion] = min(waits.values())
        for arm in self._seen & waits.keys():
            look = self._looks[arm]
            self._looks[arm] = replace(look, due=max(math.floor(look.n * waits[arm]), look.n) + 1)
