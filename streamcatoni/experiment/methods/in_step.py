"""Methods that test the same number of rewards from every arm, and queue the rest."""

import math
from array import array
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from streamcatoni.checks import Floats, listing
from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.budget import Budget
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.estimators.inference import Inference
from streamcatoni.estimators.storage import floats_from_bytes, floats_to_bytes
from streamcatoni.experiment import comparison
from streamcatoni.experiment.accounting import TestName
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.methods.elimination import eliminate, pair_cautions
from streamcatoni.experiment.methods.pair import PairTest
from streamcatoni.experiment.methods.protocol import (
    GROWTH,
    Arms,
    Assessment,
    Decision,
    Outlook,
    Standing,
)
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.rewards import ArmRewards, StoredValues
from streamcatoni.experiment.settings import Arm, FixedRule
from streamcatoni.experiment.traffic import Traffic
from streamcatoni.maths.buckets import Buckets

# The most rewards by which one arm can be ahead of the test.
MAX_QUEUE = 1 << 20


class QueuedRewards(ArmRewards):
    """Rewards that are tested only up to a count.

    Attributes
    ----------
    tested, queue
        The rewards up to the last phase's count, and those that wait for a later phase.
    overflow
        Rewards that found the queue full. They are in `buffer`, but take no part in tests.
    """

    def __init__(self, assumptions: Assumptions) -> None:
        super().__init__(assumptions)
        self.tested, self.queue, self.overflow = Buffer(assumptions.bounds), array("d"), 0

    def extend(self, values: Floats) -> None:
        super().extend(values)
        self.queue.frombytes(values.tobytes())

    def sample(self, count: int, rough: bool = False) -> Buckets:
        """The first `count` rewards, as far as the queue reaches."""
        needed = max(0, count - self.tested.n)
        self.tested.extend(np.array(self.queue[:needed]))
        self.tested.compact()
        del self.queue[:needed]
        return self.tested.view()

    def bound_queue(self, count: int) -> None:
        """Keep the queue within its limit. The first `count` rewards need not wait in it."""
        if len(self.queue) > MAX_QUEUE:
            self.sample(count)
            self.overflow += len(self.queue[MAX_QUEUE:])
            del self.queue[MAX_QUEUE:]

    def stored(self) -> StoredValues:
        stored = super().stored()
        stored.tested, stored.queue = self.tested.stored(), floats_to_bytes(self.queue)
        stored.overflow = self.overflow
        return stored

    def restore(self, stored: StoredValues) -> Self:
        if stored.tested:
            self.tested = Buffer.restored(stored.tested, self.tested.bounds)
        self.queue = array("d", floats_from_bytes(stored.queue).tobytes())
        self.overflow = stored.overflow
        return super().restore(stored)


class _InStep:
    """The pace that both methods share. A phase ends once every arm has `_next_count` rewards."""

    _next_count: int

    def __init__(self, observations: Observations) -> None:
        self._observations, rewards = observations, observations.rewards
        self._settings, self._rewards = observations.settings, rewards
        self._cautions = pair_cautions(observations)
        # Finished data have no order to queue them in, and are tested whole.
        self._queues = {a: seen for a, seen in rewards.items() if isinstance(seen, QueuedRewards)}

    def until_phase(self, active: Arms, samples: int) -> int:
        wait = sum(self._shortfalls(active))
        if wait or len(active) == 1:
            count = self._count(active)
            for seen in self._queues.values():
                seen.bound_queue(count)
        return wait

    def wanted(self, active: Arms, samples: int) -> int:
        return min(max(self._shortfalls(active)), MAX_QUEUE)

    def assess(self, active: Arms) -> Assessment:
        traffic = Traffic.of(self._observations, active)
        findings = traffic.findings()
        if ahead := [arm for arm, seen in self._queues.items() if seen.overflow and arm in active]:
            text = (
                f"More than {MAX_QUEUE:,} rewards of {listing(ahead)} arrived ahead of the other "
                "arms'; the surplus is counted, but takes no part in eliminations."
            )
            findings.append(Finding("queue_overflow", text))
        return Assessment("pair", bool(traffic.drifting), findings)

    def outlook(self, standing: Standing, leader: Arm, test: TestName) -> Outlook:
        return Outlook()

    def _count(self, active: Arms) -> int:
        """How many of each arm's rewards the next test uses."""
        return self._next_count

    def _testable(self, arm: Arm) -> int:
        return self._rewards[arm].n - (self._queues[arm].overflow if self._queues else 0)

    def _shortfalls(self, active: Arms) -> list[int]:
        return [max(0, self._next_count - self._testable(arm)) for arm in active]

    def _most_tested(self) -> int:
        return max((seen.tested.n for seen in self._queues.values()), default=0)


class EqualCounts(_InStep):
    """The pair test under the strong adversary, who could otherwise steer the counts."""

    def __init__(self, observations: Observations, state: Mapping[str, Any]) -> None:
        super().__init__(observations)
        self._next_count = state.get("next_phase", max(1, self._most_tested()))
        self._pair = PairTest(self._settings, self._rewards, state.get("pair", {}))

    def state(self) -> dict[str, Any]:
        return {"next_phase": self._next_count, "pair": self._pair.state()}

    def run_phase(self, standing: Standing) -> Decision:
        active = standing.active
        count = self._count(active)
        self._next_count = max(math.ceil(GROWTH * count), count + 1)
        # An arm revived by new settings must first catch up with those already tested.
        if count < self._most_tested():
            return Decision()
        counts = {arm: count if self._queues else self._rewards[arm].n for arm in active}
        return eliminate(self._pair, self._cautions, self._settings.margin, counts, standing)

    def _count(self, active: Arms) -> int:
        # The pair test holds at all equal counts, so it can skip to the latest.
        return min(map(self._testable, active))


class PublishedRule(_InStep):
    """A rule with counts fixed in advance, applied as it is printed."""

    def __init__(
        self, rule: FixedRule, observations: Observations, state: Mapping[str, Any]
    ) -> None:
        super().__init__(observations)
        self._rule = rule
        self._phase: int = state.get("phase", 0)
        # After a change of settings, start at the first phase that uses every reward tested.
        tested = self._most_tested()
        while (count := rule.count(self._phase + 1, self._settings)) < tested:
            self._phase += 1
        self._next_count = count

    def state(self) -> dict[str, Any]:
        return {"phase": self._phase}

    def run_phase(self, standing: Standing) -> Decision | None:
        if standing.thorough and self._queues:
            return None
        settings, active = self._settings, standing.active
        decision = Decision()
        enough = standing.out_of_data or self._next_count >= self._cautions.least
        seen = {arm: self._rewards[arm].sample(self._next_count) for arm in active}
        turned = {arm: s.negated() if settings.minimize else s for arm, s in seen.items()}
        self._phase += 1
        self._next_count = self._rule.count(self._phase + 1, settings)
        if enough and (losers := self._rule.losers(self._phase, turned, settings)):
            arms, sign = len(settings.arms), settings.sign
            budget = Budget.for_pairs(settings.assumptions[active[0]], settings.delta, arms)
            read = {arm: Inference(s, settings.assumptions[arm], budget) for arm, s in seen.items()}
            survivors = [arm for arm in active if arm not in losers]
            leader = max(survivors, key=lambda arm: sign * read[arm].estimate)
            for loser in losers:
                decision.beaten[loser] = leader
                claim = read[leader], read[loser], sign, 0.0, arms, 0.0
                decision.survivals.append(partial(comparison.fraud_survived, *claim))
            if len(survivors) == 1:
                decision.ending, decision.best = "winner", leader
        return decision
