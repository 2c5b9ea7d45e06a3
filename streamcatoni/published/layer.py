"""One instance of active arm elimination: a layer of the races in Lykouris et al. (2018)."""

import math
from collections.abc import Container, Iterable
from typing import Generic, TypeVar

from streamcatoni.estimators.pickling import VersionedPickle

Arm = TypeVar("Arm")


class Layer(VersionedPickle, Generic[Arm]):
    """Plays its active arms in turn, and drops one whose interval lies below another's.

    Rewards are in [0, 1]. After n of them an arm's half-width is sqrt(noise/n) + slack/n.
    """

    _learnt = ("active", "_totals", "_spans", "_turn", "_bar", "_floor")
    _migrations = (
        lambda old: old | {"arms": old["_totals"], "noise": old["_noise"], "slack": old["_slack"]},
    )

    def __init__(self, arms: Iterable[Arm], noise: float, slack: float) -> None:
        self.arms, self.noise, self.slack = list(arms), noise, slack
        self.active = list(self.arms)
        self._totals = dict.fromkeys(self.active, (0, 0.0))
        self._spans = dict.fromkeys(self.active, (-math.inf, math.inf))
        self._turn = 0
        # At least the highest lower end, and at most the lowest upper end. While they are in order
        # no arm can be dropped, which makes most updates independent of the number of arms.
        self._bar, self._floor = -math.inf, math.inf

    def upcoming(self, offered: Container[Arm] | None = None) -> int | None:
        """The index in `active` of the arm whose turn it is, among those on offer."""
        size = len(self.active)
        if offered is None:
            return self._turn % size if size else None
        turns = ((self._turn + step) % size for step in range(size))
        return next((i for i in turns if self.active[i] in offered), None)

    def play(self, index: int) -> Arm:
        """Take that arm's turn. With every reward in, this order is least-pulled first."""
        self._turn = (index + 1) % len(self.active)
        return self.active[index]

    def learn(self, arm: Arm, reward: float) -> list[Arm]:
        """Record a reward, unless the arm has been dropped, and return the arms to drop now."""
        if arm not in self._spans:
            return []
        n, total = self._totals[arm]
        n, total = self._totals[arm] = n + 1, total + reward
        mean, width = total / n, math.sqrt(self.noise / n) + self.slack / n
        lower, upper = self._spans[arm] = mean - width, mean + width
        if lower > self._bar:
            self._bar = lower
        if upper < self._floor:
            self._floor = upper
        if self._floor >= self._bar:
            return []
        self._bar = bar = max(lower for lower, _ in self._spans.values())
        self._floor = min(upper for _, upper in self._spans.values() if upper >= bar)
        return [other for other, (_, upper) in self._spans.items() if upper < bar]

    def drop(self, arm: Arm) -> None:
        """Stop playing an arm, if it is still active."""
        if self._spans.pop(arm, None) is not None:
            index = self.active.index(arm)
            del self.active[index]
            self._turn -= index < self._turn
