"""A bandit policy that earns while it learns."""

import math
import random
import statistics
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from river.bandit.base import ArmID

from streamcatoni.checks import integer, number, one_of
from streamcatoni.components.arm_estimate import ArmEstimate
from streamcatoni.components.policy_base import FixedArmsPolicy, Values

# These three were chosen by simulation, on other arms than those of the benchmark.
# The square of the bonus, in units of variance · log(t/n)/n.
_WIDTH = 0.7
# An early variance is often too low: it counts double at this many rewards an arm.
_EARLY = 100
# Each arm gets this many times the root of the arms' average count, so none is dropped for good.
_LEAST = 0.6


class CatoniUCB(FixedArmsPolicy):
    """Plays the arm with the highest optimistic robust mean, in place of `bandit.UCB`.

    It estimates the rewards' scale, so it has nothing to tune, and sets aside rewards that lie
    about 30 deviations out. An arm with n of t rewards has a bonus proportional to
    sqrt(variance · log(t/n) / n). It aims at the total reward and proves nothing: to find the best
    arm with a guarantee, use `AECat`.

    Parameters
    ----------
    arms
        The arms, as ints or strings. By default, those offered to the first `pull`.
    contamination
        The share of an arm's rewards that may be forged. A higher one costs little.
    window_size
        Count only this many of the latest rewards, over all arms, for arms that change.
    minimize
        Whether lower rewards are better.
    seed
        Seeds the choice among arms that have too few rewards.

    Examples
    --------
    >>> import random
    >>> rng = random.Random(0)
    >>> means = {"a": 0.0, "b": 1.0, "c": 0.2}
    >>> policy, pulls = CatoniUCB(seed=0), []
    >>> for _ in range(3000):
    ...     pulls.append(arm := policy.pull(["a", "b", "c"]))
    ...     policy.update(arm, 1e6 if rng.random() < 0.01 else rng.gauss(means[arm], 1))
    >>> policy.ranking[0], pulls.count("b") > 2850
    ('b', True)
    """

    _learnt = (*FixedArmsPolicy._learnt, "_rng", "_estimates", "_history")

    def __init__(
        self,
        arms: Iterable[ArmID] | None = None,
        *,
        contamination: float = 0.01,
        window_size: int | None = None,
        minimize: bool = False,
        seed: int | None = None,
    ) -> None:
        self.contamination = number("contamination", contamination, at_least=0, below=0.5)
        if window_size is not None:
            window_size = integer("window_size", window_size, at_least=1)
        self.window_size, self.seed = window_size, seed
        self.minimize = one_of("minimize", minimize, (False, True))
        self._rng = random.Random(seed)
        # The arm of each reward in the window.
        self._history: deque[ArmID] = deque()
        super().__init__(arms)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"seed": 0}
        yield {"arms": ["a", "b"], "window_size": 50, "minimize": True, "seed": 0}

    @property
    def ranking(self) -> list[ArmID]:
        """All arms by robust mean, best first. Those without a reward come last."""
        estimates = self._estimates if self._arms else {}
        return sorted(estimates, key=lambda arm: (not estimates[arm].n, -estimates[arm].mean))

    def _estimate(self, arm: ArmID) -> float:
        return self._estimates[arm].mean * (-1 if self.minimize else 1)

    def _start(self, arms: tuple[ArmID, ...]) -> None:
        if self.window_size and self.window_size < 10 * len(arms):
            raise ValueError(
                f"window_size must be at least 10 for each arm, so {10 * len(arms)}, "
                f"got {self.window_size}"
            )
        forgets = self.window_size is not None
        self._estimates = {arm: ArmEstimate(self.contamination, forgets) for arm in arms}

    def _learn(self, arm: ArmID, reward: float, values: Values) -> None:
        estimate = self._estimates[arm]
        estimate.add(-reward if self.minimize else reward)
        if estimate.due:
            self._fit(estimate)
        if self.window_size:
            self._history.append(arm)
            if len(self._history) > self.window_size:
                estimate = self._estimates[self._history.popleft()]
                estimate.forget_oldest()
                if estimate.due:
                    self._fit(estimate)

    def _fit(self, estimate: ArmEstimate) -> None:
        others = (other.unit for other in self._estimates.values() if other is not estimate)
        estimate.fit(statistics.median_low([u for u in others if u < math.inf] or [math.inf]))

    def _pull(self, arm_ids: Sequence[ArmID]) -> ArmID:
        estimates = self._estimates
        t = len(self._history) or self._n
        least = max(2.0, _LEAST * math.sqrt(t / len(estimates)))
        # At random, so that pulls are spread while their rewards are outstanding.
        if few := [arm for arm in arm_ids if estimates[arm].n < least]:
            return self._rng.choice(few)

        pooled, top, floor = 0.0, -math.inf, math.inf
        for estimate in estimates.values():
            pooled += estimate.n * estimate.variance
            if estimate.mean > top:
                top = estimate.mean
            if estimate.lowest < floor:
                floor = estimate.lowest
        pooled /= t
        width = _WIDTH * (1 + _EARLY * len(estimates) / t)
        best, highest = arm_ids[0], -math.inf
        for arm in arm_ids:
            estimate = estimates[arm]
            n, mean = estimate.n, estimate.mean
            # Skewed rewards vary more at a higher mean. Were this arm the best, so would its own.
            growth = (top - floor) / (mean - floor) if 3 * (mean - floor) > top - floor else 3.0
            variance = growth**estimate.power * estimate.variance
            if variance < pooled:
                variance = pooled
            index = mean + math.sqrt(width * variance * math.log(t / n) / n)
            if index > highest or (index == highest and n < estimates[best].n):
                best, highest = arm, index
        return best
