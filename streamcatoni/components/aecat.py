"""Best-arm identification as a River bandit policy."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Unpack

from river.bandit.base import ArmID

from streamcatoni.components.policy_base import FixedArmsPolicy
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.settings import Options, Settings
from streamcatoni.experiment.verdict import Verdict

# The rotation starts one arm later after this many laps. Otherwise it could stay in step with
# periodic traffic, or with a log written in turns, and never collect some arm's rewards.
_LAPS_PER_SHIFT = 32


class AECat(FixedArmsPolicy):
    """Adversarial elimination with Catoni's estimator: finds the best arm, then plays it.

    `pull` rotates over the arms still in the running, whether or not their rewards have come back,
    and only `update` moves the experiment on. Once the verdict is final, `pull` gives the best arm,
    else the control, else the leader. Pass exactly one of `std`, `moment` and `bounds`.

    Parameters
    ----------
    arms
        The arms, as ints or strings. By default, those offered to the first `pull`.
    options
        The keywords of `Experiment`. Its `delta` is the probability of naming a wrong arm, not the
        bonus factor of `bandit.UCB`.

    Examples
    --------
    >>> import random
    >>> rng = random.Random(0)
    >>> means = {"a": 0.0, "b": 1.0, "c": 0.2}
    >>> policy = AECat(std=1.0, contamination=0.02)
    >>> for _ in range(3000):
    ...     arm = policy.pull(["a", "b", "c"])
    ...     forged = arm == "a" and rng.random() < 0.01
    ...     policy.update(arm, 1e6 if forged else rng.gauss(means[arm], 1))
    >>> policy.verdict.status, policy.verdict.best, policy.pull()
    ('winner', 'b', 'b')

    References
    ----------
    [^1]: Bhatt, Fang, Li and Samorodnitsky (2022). Minimax M-estimation under adversarial
        contamination. ICML.
    """

    _learnt = (*FixedArmsPolicy._learnt, "_experiment", "_lap", "_shifts", "_turns", "_turn")
    _migrations = (
        lambda old: old | {"options": {k: old[k] for k in Options.__annotations__ if k in old}},
    )

    def __init__(self, arms: Iterable[ArmID] | None = None, **options: Unpack[Options]) -> None:
        self.options = options
        self._lap: list[ArmID] = []
        self._shifts = 0
        self._turns: dict[ArmID, int] = {}
        self._turn = 0
        self._standings: list[ArmID] = []
        super().__init__(arms)
        # Bad settings are refused here, not at the first pull. River reads each as an attribute.
        vars(self).update(Settings(self._arms or self._stand_ins(), **options).options)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"std": 1.0, "contamination": 0.01}
        yield {"arms": ["a", "b"], "bounds": (0, 1), "contamination": 0.0, "control": "a"}

    @property
    def experiment(self) -> Experiment:
        """The experiment that the policy drives, for its `active` arms or a cheap `done`."""
        self._require_arms()
        return self._experiment

    @property
    def verdict(self) -> Verdict:
        """Where the experiment stands. It exists as soon as the arms are known."""
        return self.experiment.verdict

    @property
    def ranking(self) -> list[ArmID]:
        """The best arm, then the other survivors and the eliminated, each by robust estimate."""
        if not self._arms:
            return []
        verdict = self.verdict
        sign = 1 if self.experiment.settings.minimize else -1

        def place(arm: ArmID) -> tuple[bool, bool, bool, float]:
            summary = verdict.arms[arm]
            return arm != verdict.best, not summary.active, not summary.n, sign * summary.estimate

        return sorted(self._arms, key=place)

    def _estimate(self, arm: ArmID) -> float:
        return self.verdict.arms[arm].estimate

    def _stand_ins(self) -> tuple[ArmID, ...]:
        """Arms that fit the settings, while the real ones are unknown."""
        std, control = self.options.get("std"), self.options.get("control")
        if isinstance(std, Mapping):
            return tuple(std)
        return (0, 1) if control is None else (control, f"not {control}")

    def _start(self, arms: tuple[ArmID, ...]) -> None:
        self._experiment = Experiment(arms, **self.options)
        self._turns = dict.fromkeys(arms, 0)

    def _learn(self, arm: ArmID, reward: float) -> None:
        if self._experiment.observe(arm, reward):
            playing = set(self._playing())
            self._lap = [arm for arm in self._lap if arm in playing]
            self._standings = []

    def _pull(self, arm_ids: Sequence[ArmID]) -> ArmID:
        if arm_ids is self._arms:
            return (self._lap or self._next_laps()).pop()
        return self._pull_among(arm_ids)

    def _playing(self) -> Sequence[ArmID]:
        experiment = self._experiment
        return (experiment.choice,) if experiment.done else experiment.active

    def _next_laps(self) -> list[ArmID]:
        arms = list(self._playing())
        shift = self._shifts % len(arms)
        self._shifts += 1
        self._lap = (arms[shift:] + arms[:shift])[::-1] * _LAPS_PER_SHIFT
        return self._lap

    def _pull_among(self, offered: Sequence[ArmID]) -> ArmID:
        """The playing arm on offer that has waited longest, or else the best of the rest."""
        playing = set(self._playing())
        if contenders := [arm for arm in offered if arm in playing]:
            arm = min(contenders, key=self._turns.__getitem__)
            self._turn += 1
            self._turns[arm] = self._turn
            return arm
        # A ranking takes milliseconds, so it is kept until the experiment's next event.
        self._standings = self._standings or self.ranking
        return min(offered, key=self._standings.index)
