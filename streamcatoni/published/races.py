"""River policies that earn while they learn, under a budget of corruption.

The model is that of Lykouris, Mirrokni and Paes Leme (2018). Each round an adversary who knows the
past and the policy's distribution over arms, but not its draw, may change any arm's reward. Its
budget bounds the sum over rounds of the largest change.
"""

import abc
import math
import random
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from river.bandit.base import ArmID

from streamcatoni.checks import integer, number
from streamcatoni.components.policy_base import FixedArmsPolicy, Values
from streamcatoni.estimators.assumptions import DEFAULTS, Assumptions
from streamcatoni.published.layer import Layer

# Pulls of one arm whose rewards may be outstanding. Older ones are taken to be lost.
_IN_FLIGHT = 100_000


class _Race(FixedArmsPolicy):
    """Layers of arm elimination, of which each round draws one. Higher ones overrule lower ones."""

    _learnt = (*FixedArmsPolicy._learnt, "_rng", "_layers", "_waiting")

    def __init__(
        self,
        horizon: int,
        bounds: tuple[float, float],
        delta: float,
        arms: Iterable[ArmID] | None,
        seed: int | None = None,
    ) -> None:
        assumed = Assumptions(bounds=bounds, delta=delta)
        if assumed.bounds is None:
            raise TypeError("bounds must be (lowest, highest) reward, got None")
        self.horizon = integer("horizon", horizon, at_least=2)
        self.bounds, self.delta = assumed.bounds, assumed.delta
        self._low, self._range = self.bounds[0], self.bounds[1] - self.bounds[0]
        self._rng = random.Random(seed)
        self._layers: list[Layer[ArmID]] = []
        super().__init__(arms)

    @abc.abstractmethod
    def _design(self, union: float) -> list[tuple[float, float, float]]:
        """Each layer's probability, noise and slack, lowest layer first, given K · horizon / δ."""

    @property
    def active(self) -> list[ArmID]:
        """The arms that the lowest layer with any still plays: the current candidates."""
        return next((list(layer.active) for layer in self._layers if layer.active), [])

    @property
    def ranking(self) -> list[ArmID]:
        """All arms, best first: by the number of layers that have dropped them, then by mean."""
        layers = [set(layer.active) for layer in self._layers]
        return sorted(super().ranking, key=lambda arm: sum(arm not in layer for layer in layers))

    def distribution(self) -> dict[ArmID, float]:
        """Each arm's probability of being the next pull, if all are on offer."""
        chances = dict.fromkeys(self._require_arms(), 0.0)
        unspent = 0.0
        for layer, chance in zip(self._layers, self._chances, strict=True):
            unspent += chance
            if (index := layer.upcoming()) is not None:
                chances[layer.active[index]] += unspent
                unspent = 0.0
        return chances

    def _start(self, arms: tuple[ArmID, ...]) -> None:
        design = self._design(len(arms) * self.horizon / self.delta)
        self._layers = [Layer(arms, noise, slack) for _, noise, slack in design]
        self._chances = [chance for chance, _, _ in design]
        self._edges = list(accumulate(self._chances))[:-1]
        # For each arm, the layers that await its rewards; None where a layer only lent the arm.
        self._waiting: dict[ArmID, deque[int | None]] = {
            arm: deque(maxlen=_IN_FLIGHT) for arm in arms
        }

    def _draw(self) -> int:
        return bisect_right(self._edges, self._rng.random()) if self._edges else 0

    def _pull(self, arm_ids: Sequence[ArmID]) -> ArmID:
        offered = None if arm_ids is self._arms else set(arm_ids)
        drawn = self._draw()
        for level in range(drawn, len(self._layers)):
            layer = self._layers[level]
            if (index := layer.upcoming(offered)) is not None:
                # An empty layer borrows an arm from the next one up, and no layer learns from it.
                arm = layer.play(index) if level == drawn else layer.active[index]
                self._waiting[arm].append(drawn if level == drawn else None)
                return arm
        return self._best_arm(arm_ids)

    def _learn(self, arm: ArmID, reward: float, values: Values) -> None:
        # The newest pull is matched first, so pulls that never get a reward shift nothing. A reward
        # with no pull, as from a log, gets a layer by the same odds.
        waiting = self._waiting[arm]
        level = waiting.pop() if waiting else self._draw()
        if level is None:
            return
        scaled = (reward - self._low) / self._range
        for loser in self._layers[level].learn(arm, 0.0 if scaled < 0 else min(scaled, 1.0)):
            for layer in self._layers[: level + 1]:
                layer.drop(loser)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"horizon": 1000, "bounds": (0, 1)}


class ActiveArmElimination(_Race):
    """Plays the arms in turn, and drops one for good once another is surely better.

    After n pulls an arm's half-width is sqrt(log(2KT/δ)/n) + budget/n, on rewards scaled to [0, 1].
    With no budget, a little early fraud can make it drop the best arm. These constants are
    unconfirmed, but the width is valid by Hoeffding's inequality.

    Parameters
    ----------
    horizon
        T, the number of rounds. The policy goes on after it, without its guarantee.
    bounds
        The lowest and highest reward. Others are clipped.
    budget
        A known bound on the total corruption, in the rewards' units.
    delta
        The probability of dropping the best arm. It is not the multiplier that `UCB` calls delta.
    arms
        By default, those of the first `pull`.

    Examples
    --------
    >>> policy = ActiveArmElimination(horizon=1000, bounds=(0, 1))
    >>> for _ in range(200):
    ...     arm = policy.pull(["a", "b"])
    ...     policy.update(arm, arm == "b")
    >>> policy.active
    ['b']

    References
    ----------
    Lykouris, Mirrokni and Paes Leme (2018). Stochastic bandits robust to adversarial corruptions.
    STOC.
    """

    def __init__(
        self,
        *,
        horizon: int,
        bounds: tuple[float, float],
        budget: float = 0.0,
        delta: float = DEFAULTS.delta,
        arms: Iterable[ArmID] | None = None,
    ) -> None:
        self.budget = number("budget", budget, at_least=0)
        super().__init__(horizon, bounds, delta, arms)

    def _design(self, union: float) -> list[tuple[float, float, float]]:
        return [(1.0, math.log(2 * union), self.budget / self._range)]


class FastSlowRace(_Race):
    """For a known budget Z: a fast elimination, and a slow one that is drawn once in Z rounds.

    The slow one meets little of the corruption, and overrules the fast one. With l = log(8KT/δ)
    their half-widths are sqrt(l/n) and sqrt(l/n) + 2l/n; these constants are unconfirmed. The slow
    one has only T/Z pulls, so recovery from an attack takes a long horizon.

    Parameters
    ----------
    budget
        A bound on the total corruption, in the rewards' units. Z is max(budget/range, 2).
    seed
        Seeds the choice of layer. An adversary who knows it can see the draws.
    horizon, bounds, delta, arms
        As for `ActiveArmElimination`.

    Examples
    --------
    >>> FastSlowRace(budget=10, horizon=1000, bounds=(0, 1), arms=["a", "b"]).distribution()
    {'a': 1.0, 'b': 0.0}
    """

    def __init__(
        self,
        *,
        budget: float,
        horizon: int,
        bounds: tuple[float, float],
        delta: float = DEFAULTS.delta,
        arms: Iterable[ArmID] | None = None,
        seed: int | None = None,
    ) -> None:
        self.budget, self.seed = number("budget", budget, at_least=0), seed
        super().__init__(horizon, bounds, delta, arms, seed)

    def _design(self, union: float) -> list[tuple[float, float, float]]:
        slow, noise = 1 / max(self.budget / self._range, 2), math.log(8 * union)
        return [(1 - slow, noise, 0.0), (slow, noise, 2 * noise)]

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"horizon": 1000, "bounds": (0, 1), "budget": 10}


class MultiLayerRace(_Race):
    """For an unknown budget: log₂ T eliminations, of which the j-th is drawn with probability 2^-j.

    Some layer is drawn rarely enough to meet little corruption, and it overrules those below, so
    the regret grows in proportion to the corruption C that really occurs, over the gap Δ. With
    l = log(4KT log₂(T)/δ) the half-width is sqrt(l/n) + l/n, so recovery from an attack may take
    4KCl/Δ² rounds.

    Parameters
    ----------
    seed
        Seeds the choice of layer. An adversary who knows it can see the draws.
    horizon, bounds, delta, arms
        As for `ActiveArmElimination`.

    Examples
    --------
    >>> policy = MultiLayerRace(horizon=5000, bounds=(0, 1), seed=1)
    >>> for _ in range(5000):
    ...     arm = policy.pull(["a", "b"])
    ...     policy.update(arm, arm == "b")
    >>> policy.ranking
    ['b', 'a']
    """

    def __init__(
        self,
        *,
        horizon: int,
        bounds: tuple[float, float],
        delta: float = DEFAULTS.delta,
        arms: Iterable[ArmID] | None = None,
        seed: int | None = None,
    ) -> None:
        self.seed = seed
        super().__init__(horizon, bounds, delta, arms, seed)

    def _design(self, union: float) -> list[tuple[float, float, float]]:
        depth = math.ceil(math.log2(self.horizon))
        noise = math.log(4 * union * math.log2(self.horizon))
        chances = [0.5**j for j in range(1, depth + 1)]
        chances[0] += 0.5**depth
        return [(chance, noise, noise) for chance in chances]
