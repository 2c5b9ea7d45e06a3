"""Regret under a budget of corruption, in the model of Lykouris, Mirrokni and Paes Leme (2018)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from streamcatoni.checks import integer, number
from streamcatoni.simulate.laws import Law
from streamcatoni.simulate.sources import Seed, streams

if TYPE_CHECKING:
    from river.bandit.base import ArmID, Policy

_BLOCK = 8192


@dataclass(frozen=True)
class Game:
    """What an adversary knows in every round.

    Attributes
    ----------
    best
        The index of the arm with the highest mean.
    bounds
        The range that rewards must stay in.
    chances
        Gives each arm's probability of being played this round. It never reveals the draw.
    """

    best: int
    bounds: tuple[float, float]
    chances: Callable[[], Sequence[float]]


@dataclass(frozen=True)
class Adversary(ABC):
    """Changes rewards before the learner draws, and pays each round for its largest change.

    Parameters
    ----------
    budget
        The most that it may pay in all, in the rewards' units.
    """

    budget: float

    def __post_init__(self) -> None:
        number("budget", self.budget, at_least=0)

    @abstractmethod
    def corrupt(self, clean: Sequence[float], game: Game) -> Mapping[int, float]:
        """The rewards that it wants this round, by the arm's index, given the clean ones."""


@dataclass(frozen=True)
class Suppress(Adversary):
    """Gives the best arm the lowest reward from the first round on, whether or not it is played."""

    def corrupt(self, clean: Sequence[float], game: Game) -> Mapping[int, float]:
        return {game.best: game.bounds[0]}


@dataclass(frozen=True)
class Ambush(Adversary):
    """Gives the best arm the lowest reward, but only in rounds where it is likely to be played.

    A predictable learner soon stops playing that arm, after which the attack is nearly free.

    Parameters
    ----------
    threshold
        The probability from which it strikes.
    """

    threshold: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        number("threshold", self.threshold, above=0, at_most=1)

    def corrupt(self, clean: Sequence[float], game: Game) -> Mapping[int, float]:
        return {game.best: game.bounds[0]} if game.chances()[game.best] >= self.threshold else {}


@dataclass(frozen=True)
class Regret:
    """How a policy did.

    Attributes
    ----------
    pseudo_regret
        The sum over rounds of the played arm's gap to the best clean mean.
    regret
        What the best single arm in hindsight paid beyond the policy, after corruption.
    spent
        The corruption that the adversary paid for.
    pulls
        How often each arm was played.
    """

    pseudo_regret: float
    regret: float
    spent: float
    pulls: dict[ArmID, int]


def play(
    policy: Policy,
    laws: Mapping[ArmID, Law],
    horizon: int,
    adversary: Adversary | None = None,
    *,
    seed: Seed = None,
) -> Regret:
    """Let a River policy play `horizon` rounds. The policy keeps what it learns.

    An adversary needs bounded laws, and keeps rewards within their joint range. One that adapts
    needs a policy with a `distribution()` method, or one of River's own.

    Examples
    --------
    >>> from river.bandit import UCB
    >>> from streamcatoni.simulate import Bernoulli
    >>> laws = {"a": Bernoulli(0.7), "b": Bernoulli(0.5)}
    >>> result = play(UCB(delta=1, seed=0), laws, 5000, Ambush(budget=100), seed=0)
    >>> result.pulls["b"] > 4900, result.spent < 50
    (True, True)
    """
    sources = streams(laws, seed=seed).values()
    arms, horizon = list(laws), integer("horizon", horizon)
    if not arms:
        raise ValueError("laws must hold at least one arm")
    if not isinstance(adversary, Adversary | None):
        raise TypeError(f"adversary must be one such as Ambush(100) or None, got {adversary!r}")
    means = np.array([law.mean for law in laws.values()])
    referee = adversary and _Referee(adversary, _game(policy, laws, int(means.argmax())))
    position = {arm: i for i, arm in enumerate(arms)}
    pulls, totals, earned = [0] * len(arms), np.zeros(len(arms)), 0.0
    for start in range(0, horizon, _BLOCK):
        rounds = np.column_stack([draw(min(_BLOCK, horizon - start)) for draw in sources]).tolist()
        for rewards in rounds:
            if referee and referee.left > 0:
                referee.corrupt(rewards)
            arm = policy.pull(arms)
            played = position[arm]
            policy.update(arm, rewards[played])
            pulls[played] += 1
            earned += rewards[played]
        totals += np.sum(rounds, axis=0)
    return Regret(
        pseudo_regret=float((means.max() - means) @ pulls),
        regret=float(totals.max() - earned),
        spent=referee.adversary.budget - referee.left if referee else 0.0,
        pulls=dict(zip(arms, pulls, strict=True)),
    )


class _Referee:
    """Holds an adversary to the rewards' range and to its budget."""

    def __init__(self, adversary: Adversary, game: Game) -> None:
        self.adversary, self.game, self.left = adversary, game, float(adversary.budget)

    def corrupt(self, rewards: list[float]) -> None:
        (low, high), cost = self.game.bounds, 0.0
        for arm, wanted in self.adversary.corrupt(tuple(rewards), self.game).items():
            change = min(max(number("a corrupted reward", wanted), low), high) - rewards[arm]
            change = min(max(change, -self.left), self.left)
            rewards[arm] += change
            cost = max(cost, abs(change))
        self.left -= cost


def _game(policy: Policy, laws: Mapping[ArmID, Law], best: int) -> Game:
    arms = list(laws)
    ends: list[float] = []
    for arm, law in laws.items():
        if law.bounds is None:
            raise ValueError(f"a budgeted adversary needs bounded rewards, but {arm!r} has {law}")
        ends += law.bounds

    distribution = getattr(policy, "distribution", None)
    if distribution and not policy.ranking:
        # The policy learns its arms from a pull. One that gets no reward changes no estimate.
        policy.pull(arms)

    def chances() -> list[float]:
        if distribution:
            known = distribution()
            return [known[arm] for arm in arms]
        if not type(policy).__module__.startswith("river."):
            raise TypeError(f"an adaptive adversary needs {type(policy).__name__}.distribution()")
        # River's policies change nothing but their random state in a pull. So a rehearsal is an
        # independent draw from the distribution, and tells no more than that does.
        rehearsed = policy.pull(arms)
        return [float(arm == rehearsed) for arm in arms]

    return Game(best, (min(ends), max(ends)), chances)
