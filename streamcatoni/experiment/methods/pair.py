"""The pair test, which compares true means under a stated bound on the tails."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import msgspec

from streamcatoni.estimators.inference import Budget, Inference
from streamcatoni.experiment import comparison
from streamcatoni.experiment.methods.protocol import Arms
from streamcatoni.experiment.methods.screen import rough_ends
from streamcatoni.experiment.settings import Arm, Settings
from streamcatoni.experiment.traffic import DRIFT
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.scale import estimated_scale

# Two intervals just touch at a separation of 1. The pair test passes from about 0.71, or from 0.5
# where a range limits the stakes.
_NEAR, _NEAR_IN_RANGE = 0.66, 0.48


class Source(Protocol):
    """One arm's rewards, as far as a test may use them."""

    def sample(self, count: int, rough: bool = False) -> Buckets: ...

    def drift(self) -> float: ...


class LastTested(msgspec.Struct, frozen=True, array_like=True):
    """An arm's count and ends when last tested, with larger being better, and its next turn."""

    n: int = 0
    low: float = -math.inf
    high: float = math.inf
    scale: float = 0.0
    due: int = 4


class _Stored(msgspec.Struct):
    last_tested: list[LastTested] = []
    next_forecast: int = 0
    contradicted: Arms = ()


class PairTest:
    """A `PairwiseTest`. Skipping a test is safe, so an arm is read only when near a decision."""

    def __init__(self, settings: Settings, sources: Mapping[Arm, Source], state: Any) -> None:
        stored = msgspec.convert(state, _Stored)
        self._settings, self._sources = settings, sources
        self.last_tested = dict.fromkeys(settings.arms, LastTested())
        self.last_tested.update(zip(settings.arms, stored.last_tested, strict=False))
        self._next_forecast, self.contradicted = stored.next_forecast, stored.contradicted
        shared = settings.assumptions[settings.arms[0]]
        self._budget = Budget.for_pairs(shared, settings.delta, len(settings.arms))
        self._near = _NEAR_IN_RANGE if settings.bounds else _NEAR
        self._counts: Mapping[Arm, int] = {}
        self._readings: dict[Arm, Inference] = {}
        self._seen: set[Arm] = set()

    def state(self) -> Any:
        stored = _Stored([*self.last_tested.values()], self._next_forecast, self.contradicted)
        return msgspec.to_builtins(stored)

    def ranking(self, counts: Mapping[Arm, int], last: bool) -> list[Arm]:
        self._counts, self._readings, self._seen = counts, {}, set()
        # One arm that still contradicts the assumptions is enough to suspend everything.
        for arm in self.contradicted:
            self._read([arm])
            if arm in self.contradicted:
                return []
        if last:
            self._read(list(counts))
        else:
            self._glance([arm for arm, n in counts.items() if n >= self.last_tested[arm].due])
        if not self._seen:
            return []
        champion = self._contest()
        return sorted(counts, key=lambda arm: (arm != champion, -self.last_tested[arm].low))

    def beats(self, arm: Arm, rivals: Sequence[Arm], margin: float) -> bool:
        if not self._all_near(arm, rivals, margin):
            return False
        self._read([arm, *rivals])
        return (
            not self.contradicted
            and self._all_near(arm, rivals, margin)
            and all(
                comparison.beats(*pair, self._settings.sign, margin)
                for rival in rivals
                for pair in self._pairs(arm, rival)
            )
        )

    def fraud_survived(self, arm: Arm, rival: Arm, margin: float, most: float) -> float:
        settings = self._settings
        for pair in self._pairs(arm, rival):
            most = comparison.fraud_survived(
                *pair, settings.sign, margin, len(settings.arms), settings.contamination, most
            )
        return most

    def inseparable(self, arm: Arm, rivals: Sequence[Arm], samples: int, last: bool) -> bool:
        settings = self._settings
        fewest = min(self._counts[other] for other in (arm, *rivals))
        too_soon = samples < self._next_forecast and not last
        if fewest * settings.contamination < comparison.FEWEST_FORGERIES or too_soon:
            return False
        self._next_forecast = math.ceil(1.2 * samples)
        for rival in sorted(rivals, key=lambda other: self.last_tested[other].high):
            self._read([arm, rival])
            pair = self._pairs(arm, rival)[-1]
            if self.contradicted or not comparison.inseparable(*pair, settings.margin):
                return False
        return True

    def rest(self, arm: Arm, rivals: Sequence[Arm]) -> None:
        """Separation grows like the root of n, so a distant decision can wait several phases."""
        margin = self._settings.margin
        by_margin = min(self._separation(arm, rival, margin) for rival in rivals) if margin else 0.0
        # Among many arms the intervals are wider, so a separation moves less by chance.
        waits, longest = {}, 1.5 if len(rivals) < 50 else 1.9
        for rival in rivals:
            separation = max(abs(self._separation(arm, rival, 0.0)), by_margin, 1e-3)
            waits[rival] = min((0.75 * self._near / separation) ** 2, longest)
        waits[arm] = min(waits.values())
        for seen in self._seen & waits.keys():
            last = self.last_tested[seen]
            due = max(math.floor(last.n * waits[seen]), last.n) + 1
            self.last_tested[seen] = msgspec.structs.replace(last, due=due)

    def _all_near(self, arm: Arm, rivals: Sequence[Arm], margin: float) -> bool:
        return all(self._separation(arm, rival, margin) >= self._near for rival in rivals)

    def _glance(self, arms: list[Arm]) -> None:
        """Bring the arms' ends up to date as cheaply as possible."""
        settings, doubtful = self._settings, []
        for arm in arms:
            if arm in self._seen:
                continue
            assumed, n = settings.assumptions[arm], self._counts[arm]
            k = assumed.corrupt_count(n, self._budget.corrupt)
            if ends := rough_ends(
                self._sources[arm].sample(n, rough=True), assumed, k, self._budget.end
            ):
                self.last_tested[arm] = LastTested(n, *comparison.oriented(ends, settings.sign))
                self._seen.add(arm)
            else:
                doubtful.append(arm)
        self._read(doubtful)

    def _read(self, arms: list[Arm]) -> None:
        settings, tested = self._settings, self.last_tested
        readings = {
            arm: Inference(
                self._sources[arm].sample(self._counts[arm]),
                settings.assumptions[arm],
                self._budget,
            )
            for arm in arms
            if arm not in self._readings
        }
        if not readings:
            return
        own = {arm: reading.scale or 0.0 for arm, reading in readings.items()}
        if settings.scale_estimated:
            known = max(
                last.scale or settings.assumptions[a].scale or 0 for a, last in tested.items()
            )
            readings = comparison.with_borrowed_scales(readings, known)
        for arm, reading in readings.items():
            ends = comparison.oriented(reading.ends, settings.sign)
            tested[arm] = LastTested(self._counts[arm], *ends, own[arm])
        self._readings |= readings
        self._seen.update(readings)
        self.contradicted = (
            *(arm for arm in self.contradicted if arm not in readings),
            *(arm for arm, reading in readings.items() if reading.contradicted),
        )

    def _contest(self) -> Arm:
        """The arm with the best lower end, once it and those that it may beat have been read."""
        tested = self.last_tested
        while True:
            champion = max(self._counts, key=lambda arm: tested[arm].low)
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
                return champion

    def _separation(self, a: Arm, b: Arm, margin: float) -> float:
        """The distance between the intervals' middles, over the sum of their half-widths."""
        first, second = self.last_tested[a], self.last_tested[b]
        reach = (first.high - first.low) / 2 + (second.high - second.low) / 2
        if a == b or not 0 < reach < math.inf:
            return 0.0
        return 1 - (second.high - first.low - margin) / reach

    def _pairs(self, a: Arm, b: Arm) -> list[tuple[Inference, Inference]]:
        """The readings that must all pass: as assumed, and under drift at the scale seen too.

        Drift adds variance that a bound on the noise alone need not cover.
        """
        pair = self._readings[a], self._readings[b]
        if self._settings.bounds or max(self._sources[arm].drift() for arm in (a, b)) <= DRIFT:
            return [pair]
        seen = max(estimated_scale(r.sample, r.k) or 0.0 for r in pair)
        first, second = (
            Inference(r.sample, r.assumptions, r.budget, max(r.scale or 0.0, seen)) for r in pair
        )
        return [pair, (first, second)]
