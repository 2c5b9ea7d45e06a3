"""What our bandit policies share: a fixed set of arms, checked input and River's bookkeeping."""

import abc
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, cast

from river import stats, utils
from river.bandit.base import ArmID, Policy

from streamcatoni.checks import listing, number
from streamcatoni.estimators.pickling import VersionedPickle
from streamcatoni.experiment.settings import checked_arms

Values = Mapping[str, float | None] | None


class FixedArmsPolicy(Policy, VersionedPickle):
    """A policy over arms that are fixed by `arms`, or else by the first `pull`.

    A subclass stores its own arguments, then calls `super().__init__(arms)`, and implements
    `_start`, `_pull` and `_learn`. It may override `ranking` and `_estimate`. River's `_rewards`
    (plain means), `_counts` and `_n` are kept current here.

    Parameters
    ----------
    arms
        Two or more arms, as ints or strings.
    """

    _learnt: ClassVar[tuple[str, ...]] = ("_arms", "_rewards", "_counts", "_n")

    _takes_values = False

    def __init__(self, arms: Iterable[ArmID] | None = None) -> None:
        super().__init__()
        self._arms: tuple[ArmID, ...] = ()
        # Maps whatever equals an arm, such as a NumPy integer, to the arm itself.
        self._known: dict[ArmID, ArmID] = {}
        # A private copy of the last `arm_ids`, and what `_pull` is given for it.
        self._offer: Sequence[ArmID] | None = None
        self._offered: tuple[ArmID, ...] = ()
        if arms is not None:
            self._adopt(checked_arms(arms))
        self.arms: list[ArmID] | None = None if arms is None else list(self._arms)

    @abc.abstractmethod
    def _start(self, arms: tuple[ArmID, ...]) -> None:
        """Set up for these arms. Called once; it may refuse them by raising."""

    @abc.abstractmethod
    def _pull(self, arm_ids: Sequence[ArmID]) -> ArmID:
        """Choose among known arms. `arm_ids is self._arms` whenever all are on offer."""

    @abc.abstractmethod
    def _learn(self, arm: ArmID, reward: float, values: Values) -> None:
        """Take a finite reward of a known arm, before `_counts` and `_n` include it."""

    def _estimate(self, arm: ArmID) -> float:
        """The arm's estimated mean, for `ranking` and `repr`."""
        return cast("stats.Mean", self._rewards[arm]).get()

    def pull(self, arm_ids: Sequence[ArmID] | None = None) -> ArmID:
        """Choose the arm to play next.

        Parameters
        ----------
        arm_ids
            The arms on offer: any of the policy's arms, and by default all of them.
        """
        if arm_ids is None:
            return self._pull(self._require_arms())
        if type(arm_ids) is not type(self._offer) or arm_ids != self._offer:
            self._read_offer(arm_ids)
        return self._pull(self._offered)

    def update(self, arm_id: ArmID, reward: float, values: Values = None) -> None:
        """Record a reward. An unknown arm or a reward that is not finite changes nothing.

        Parameters
        ----------
        arm_id
            The arm that was played.
        reward
            What it paid.
        values
            For `AECat`, its metrics and covariates, as in `Experiment.observe`.
        """
        try:
            arm = self._known[arm_id]
        except (KeyError, TypeError):
            arm = self._arm(arm_id)
        # x - x is 0 for finite floats only.
        if type(reward) is not float or reward - reward:
            reward = number("reward", reward)
        if values is not None and not (self._takes_values and isinstance(values, Mapping)):
            raise TypeError(f"{type(self).__name__} takes one reward, and got {values!r} too")
        self._learn(arm, reward, values)
        self._rewards[arm].update(reward)  # type: ignore[union-attr, call-arg, arg-type]
        self._counts[arm] += 1
        self._n += 1

    @property
    def ranking(self) -> list[ArmID]:
        """All arms, best first. Those without a reward come last."""
        return sorted(self._arms, key=lambda arm: (not self._counts[arm], -self._estimate(arm)))

    def _best_arm(self, arm_ids: Iterable[ArmID]) -> ArmID:
        offered = set(arm_ids)
        return next(arm for arm in self.ranking if arm in offered)

    def __repr__(self) -> str:
        if not self._arms:
            return f"{type(self).__name__}: no arms yet"
        arms = self.ranking
        counts = [self._counts[arm] for arm in arms]
        return utils.pretty.print_table(
            headers=["Arm ID", "Reward", "Pulls", "Share"],
            columns=[
                [str(arm) for arm in arms],
                [f"{self._estimate(arm):,.6g}" if self._counts[arm] else "-" for arm in arms],
                [f"{count:,d}" for count in counts],
                [f"{count / max(self._n, 1):.2%}" for count in counts],
            ],
        )

    def _restore(self, learnt: dict[str, Any]) -> None:
        if learnt["_arms"] != self._arms:
            self._adopt(learnt["_arms"])
        super()._restore(learnt)

    def _adopt(self, arms: tuple[ArmID, ...]) -> None:
        self._start(arms)
        self._arms = arms
        self._known = {arm: arm for arm in arms}

    def _read_offer(self, arm_ids: Sequence[ArmID]) -> None:
        if isinstance(arm_ids, str | bytes) or not isinstance(arm_ids, Iterable):
            raise TypeError(f"arm_ids must be a list of arms, got {reprlib.repr(arm_ids)}")
        given = list(arm_ids)
        if not self._arms:
            self._adopt(checked_arms(given))
        offered = tuple(dict.fromkeys(map(self._arm, given)))
        if not offered:
            raise ValueError("arm_ids must hold at least one arm")
        self._offered = self._arms if len(offered) == len(self._arms) else offered
        self._offer = arm_ids if isinstance(arm_ids, range | tuple) else given

    def _require_arms(self) -> tuple[ArmID, ...]:
        if not self._arms:
            raise ValueError(
                f"{type(self).__name__} has no arms yet: pass arms=[...], or call pull(arms) first"
            )
        return self._arms

    def _arm(self, arm: ArmID) -> ArmID:
        try:
            return self._known[arm]
        except (KeyError, TypeError):
            arms = listing(self._require_arms())
            raise ValueError(f"unknown arm {reprlib.repr(arm)}: the arms are {arms}") from None
