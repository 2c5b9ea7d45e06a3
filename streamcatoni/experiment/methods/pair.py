"""The pair test, which compares true means under a stated bound on the tails."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import msgspec

from streamcatoni.estimators.budget import Budget
from streamcatoni.estimators.inference import Inference
from streamcatoni.experiment import comparison
from streamcatoni.experiment.methods.protocol import Arms
from streamcatoni.experiment.settings import Arm, Settings
from streamcatoni.maths.buckets import Buckets

# Two rough intervals just touch at a separation of 1. The pair test passes from about 0.71, from
# 0.5 where a range limits the stakes, and from 0.84 once the choice among the caps matters.
_NEAR, _NEAR_IN_RANGE, _NEAR_WITH_CAPS = 0.66, 0.48, 0.8


class Source(Protocol):
    """One arm's rewards, as far as a test may use them."""

    def sample(self, count: int, rough: bool = False) -> Buckets: ...


class LastTested(msgspec.Struct, frozen=True, array_like=True):
    """An arm's count and rough ends when last read, with larger being better, and its next turn."""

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
    """A `PairwiseTest`. Skipping a test is safe, so one is made only when near a decision."""

    def __init__(self, settings: Settings, sources: Mapping[Arm, Source], state: Any) -> None:
        stored = msgspec.convert(state, _Stored)
        self._settings, self._sources = settings, sources
        self._last_tested = dict.fromkeys(settings.arms, LastTested())
        self._last_tested.update(zip(settings.arms, stored.last_tested, strict=False))
        self._next_forecast, self.contradicted = stored.next_forecast, stored.contradicted
        shared = settings.assumptions[settings.arms[0]]
        self._budget = Budget.for_pairs(shared, settings.delta, len(settings.arms))
        self._near, self._capped = _NEAR, shared.capped_bets
        self._counts: Mapping[Arm, int] = {}
        self._last = False
        # This phase's arms: as the cheapest route gave them, and in the form that tests use.
        self._glanced: dict[Arm, Inference] = {}
        self._tested: dict[Arm, Inference] = {}

    def state(self) -> Any:
        stored = _Stored([*self._last_tested.values()], self._next_forecast, self.contradicted)
        return msgspec.to_builtins(stored)

    def ranking(self, counts: Mapping[Arm, int], last: bool) -> list[Arm]:
        self._counts, self._last, self._glanced, self._tested = counts, last, {}, {}
        tested, settings = self._last_tested, self._settings
        caps_matter = self._capped and settings.contamination * min(counts.values()) >= 0.5
        self._near = (
            _NEAR_IN_RANGE if settings.bounds else _NEAR_WITH_CAPS if caps_matter else _NEAR
        )
        self.contradicted = tuple(arm for arm in self.contradicted if arm in counts)
        # One arm that still contradicts the assumptions is enough to suspend everything.
        for arm in self.contradicted:
            self._glance([arm])
            if arm in self.contradicted:
                return []
        self._glance([arm for arm, n in counts.items() if last or n >= tested[arm].due])
        if not self._glanced:
            return []
        while (champion := max(counts, key=lambda arm: tested[arm].low)) not in self._glanced:
            self._glance([champion])
        return sorted(counts, key=lambda arm: (arm != champion, -tested[arm].low))

    def beats(self, arm: Arm, rivals: Sequence[Arm], margin: float) -> bool:
        if not self._all_near(arm, rivals, margin):
            return False
        self._glance([arm, *rivals])
        if self.contradicted or not self._all_near(arm, rivals, margin):
            return False
        sign = self._settings.sign
        return all(comparison.beats(self._read(arm), self._read(r), sign, margin) for r in rivals)

    def fraud_survived(self, arm: Arm, rival: Arm, margin: float, most: float) -> float:
        settings = self._settings
        rest = len(settings.arms), settings.contamination, most
        return comparison.fraud_survived(
            self._read(arm), self._read(rival), settings.sign, margin, *rest
        )

    def inseparable(self, arm: Arm, rivals: Sequence[Arm], samples: int, last: bool) -> bool:
        settings = self._settings
        fewest = min(self._counts[other] for other in (arm, *rivals))
        too_soon = samples < self._next_forecast and not last
        if fewest * settings.contamination < comparison.FEWEST_FORGERIES or too_soon:
            return False
        self._next_forecast = math.ceil(1.2 * samples)
        for rival in sorted(rivals, key=lambda other: self._last_tested[other].high):
            self._glance([arm, rival])
            pair = self._read(arm), self._read(rival)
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
        for seen in self._glanced.keys() & waits.keys():
            last = self._last_tested[seen]
            due = max(math.floor(last.n * waits[seen]), last.n) + 1
            self._last_tested[seen] = msgspec.structs.replace(last, due=due)

    def _all_near(self, arm: Arm, rivals: Sequence[Arm], margin: float) -> bool:
        return self._last or all(self._separation(arm, r, margin) >= self._near for r in rivals)

    def _glance(self, arms: list[Arm]) -> None:
        """Bring the arms' rough ends up to date, and see whether they refute the assumptions."""
        settings, tested = self._settings, self._last_tested
        fresh = {
            arm: self._inference(arm, self._sources[arm].sample(self._counts[arm], rough=True))
            for arm in arms
            if arm not in self._glanced
        }
        own = {arm: seen.scale or 0.0 for arm, seen in fresh.items()}
        if fresh and settings.scale_estimated:
            known = max(t.scale or settings.assumptions[a].scale or 0 for a, t in tested.items())
            fresh = comparison.with_borrowed_scales(fresh, known)
        for arm, seen in fresh.items():
            ends = comparison.oriented(seen.rough_ends, settings.sign)
            tested[arm] = LastTested(self._counts[arm], *ends, own[arm])
        self._glanced |= fresh
        self.contradicted = (
            *(arm for arm in self.contradicted if arm not in fresh),
            *(arm for arm, seen in fresh.items() if seen.contradicted),
        )

    def _read(self, arm: Arm) -> Inference:
        if arm not in self._tested:
            self._glance([arm])
            rough, sample = self._glanced[arm], self._sources[arm].sample(self._counts[arm])
            same = sample is rough.sample
            self._tested[arm] = rough if same else self._inference(arm, sample, rough.scale)
        return self._tested[arm]

    def _inference(self, arm: Arm, sample: Buckets, scale: float | None = None) -> Inference:
        return Inference(sample, self._settings.assumptions[arm], self._budget, scale)

    def _separation(self, a: Arm, b: Arm, margin: float) -> float:
        """The distance between the intervals' middles, over the sum of their half-widths."""
        first, second = self._last_tested[a], self._last_tested[b]
        reach = (first.high - first.low) / 2 + (second.high - second.low) / 2
        if a == b or not 0 < reach < math.inf:
            return 0.0
        return 1 - (second.high - first.low - margin) / reach
