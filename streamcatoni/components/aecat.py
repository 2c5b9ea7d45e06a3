"""Best-arm identification as a River bandit policy."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, Unpack

import numpy as np
from river.bandit.base import ArmID

from streamcatoni.components.decline import DeclineWatch
from streamcatoni.components.policy_base import FixedArmsPolicy, Values
from streamcatoni.experiment.events import PhaseEnded
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Options, Settings
from streamcatoni.experiment.verdict import Verdict

# Pulls are drawn up for this many laps of the arms at a time.
_LAPS = 32
# Checking a final verdict costs as much as a phase. It is done whenever the rewards have grown by
# a quarter, within these limits.
_CHECK_GAPS = 1024, 65_536


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    return old | {"options": {name: old[name] for name in Options.__annotations__ if name in old}}


class AECat(FixedArmsPolicy):
    """Adversarial elimination with Catoni's estimator: finds the best arm, then plays it.

    `pull` spreads evenly over the arms still in the running, whether or not their rewards have come
    back, and only `update` moves the experiment on. Once the verdict is final, `pull` gives the
    best arm, else the control, else the leader. If the verdict can no longer be trusted, or that
    arm's rewards lose half their lead, a fresh test of all arms starts.

    Parameters
    ----------
    arms
        The arms, as ints or strings. By default, those offered to the first `pull`.
    seed
        Seeds the order of the pulls.
    options
        The keywords of `Experiment`; only `contamination` is required. `delta` is the probability
        that the first test names a wrong arm, and all later tests share one more `delta`. `weights`
        set the shares of the pulls, and the rewards must then come in those shares.

    Attributes
    ----------
    tests
        How many tests have been started.

    Examples
    --------
    >>> import random
    >>> rng = random.Random(0)
    >>> means = {"a": 0.0, "b": 1.0, "c": 0.2}
    >>> policy = AECat(contamination=0.02)
    >>> for _ in range(5000):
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

    _learnt = (
        *FixedArmsPolicy._learnt,
        *("tests", "_experiment", "_rng", "_playing", "_lap", "_turns", "_turn"),
        *("_watch", "_check_at"),
    )
    _migrations = (_from_version_1,)
    _takes_values = True

    def __init__(
        self,
        arms: Iterable[ArmID] | None = None,
        *,
        seed: int | None = 0,
        **options: Unpack[Options],
    ) -> None:
        self.seed, self.options = seed, options
        self._rng = np.random.default_rng(seed)
        self.tests = self._turn = self._check_at = 0
        self._playing: tuple[ArmID, ...] = ()
        self._lap: list[ArmID] = []
        self._turns: dict[ArmID, int] = {}
        self._standings: list[ArmID] = []
        self._watch: DeclineWatch | None = None
        super().__init__(arms)
        # Bad settings are refused here, not at the first pull. River reads each as an attribute.
        vars(self).update(Settings(self._arms or self._stand_ins(), **options).options)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"std": 1.0, "contamination": 0.01}
        yield {"contamination": 0.01}
        yield {"arms": ["a", "b"], "bounds": (0, 1), "contamination": 0.0, "control": "a"}

    @property
    def experiment(self) -> Experiment:
        """The current test, for its `active` arms or a cheap `done`."""
        self._require_arms()
        return self._experiment

    @property
    def verdict(self) -> Verdict:
        """Where the current test stands. It exists as soon as the arms are known."""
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
        for by_arm in (self.options.get("std"), self.options.get("weights")):
            if isinstance(by_arm, Mapping):
                return tuple(by_arm)
        control = self.options.get("control")
        return (0, 1) if control is None else (control, f"not {control}")

    def _start(self, arms: tuple[ArmID, ...]) -> None:
        # The arms on offer, or a log that is replayed, may rightly make the counts differ.
        options: Any = self.options | {"weights": self.options.get("weights") or "any"}
        self._begin(Experiment(arms, **options))
        self._turns = dict.fromkeys(arms, 0)

    def _begin(self, experiment: Experiment) -> None:
        self._experiment, self._sign = experiment, experiment.settings.sign
        self.tests += 1
        self._playing, self._lap, self._standings, self._watch = experiment.arms, [], [], None

    def _test_again(self, cause: str) -> None:
        """The k-th further test has δ/(k(k + 1)), and these add up to δ."""
        settings, k = self._experiment.settings, self.tests
        delta = settings.delta * (max(k - 1, 1) / (k + 1))
        text = f"Test {k + 1}, at delta={delta:.2g}, began after {self._n:,} rewards: {cause}."
        self._begin(Experiment(settings.arms, **settings.with_delta(delta).options))
        self._experiment.report([Finding("tested_again", text)])

    def _learn(self, arm: ArmID, reward: float, values: Values) -> None:
        events = self._experiment.observe(arm, reward, values)
        if (watch := self._watch) is None:
            # An ordinary phase changes nothing here, unless it ends a doubt about an elimination.
            if events and (
                self._playing != self._experiment.active
                or not all(isinstance(event, PhaseEnded) for event in events)
            ):
                self._follow()
        elif arm == self._playing[0] and watch.alarms(self._sign * reward):
            self._test_again(f"the rewards of {arm!r} had got worse")
        elif self._n >= self._check_at:
            self._follow()

    def _follow(self) -> None:
        """Play the arms that the experiment serves, or test again if it distrusts its verdict."""
        experiment = self._experiment
        if experiment.done and not experiment.trusted:
            self._test_again("the last verdict could no longer be trusted")
            return
        playing = experiment.serving
        if playing != self._playing:
            self._playing, self._lap = playing, [arm for arm in self._lap if arm in playing]
            self._watch = None
        self._standings = []
        if not experiment.done:
            self._watch = None
            return
        self._watch = self._watch or DeclineWatch.over(experiment, playing[0])
        least, most = _CHECK_GAPS
        self._check_at = self._n + min(max(experiment.samples // 4, least), most)

    def _restore(self, learnt: dict[str, Any]) -> None:
        super()._restore(learnt)
        if self._arms and "_playing" not in learnt:
            # Version 1 knew neither weights nor distrust.
            self._experiment.reconfigure(weights="any")
            self._follow()

    def _pull(self, arm_ids: Sequence[ArmID]) -> ArmID:
        if arm_ids is self._arms and self._lap:
            return self._lap.pop()
        if self._experiment.done is (self._watch is None):
            # The experiment was concluded or reconfigured from outside.
            self._follow()
        if arm_ids is self._arms:
            return self._next_laps().pop()
        return self._pull_among(arm_ids)

    def _shares(self, arms: Sequence[ArmID]) -> list[float] | None:
        """The arms' weights if pulls are to be drawn by chance; None if the arms take turns.

        The matched test rests on chance. With a stated `std` the arms are taken to be steady.
        """
        settings = self._experiment.settings
        if isinstance(settings.weights, Mapping):
            return [settings.weights[arm] for arm in arms]
        return [1.0] * len(arms) if settings.matched and not settings.tails_stated else None

    def _next_laps(self) -> list[ArmID]:
        arms, shares = self._playing, self._shares(self._playing)
        if len(arms) == 1:
            self._lap = [arms[0]] * (8 * _LAPS)
            return self._lap
        laps = np.tile(np.arange(len(arms)), (_LAPS, 1))
        if shares is None:
            # A fixed order could stay in step with periodic traffic, or a log written in turns.
            # So each arm takes each place once in as many laps as there are arms, in random order.
            shifts = laps.copy()
            self._rng.permuted(shifts[1:], axis=1, out=shifts[1:])
            laps = (laps + shifts.reshape(-1, 1)[:_LAPS]) % len(arms)
        elif len(set(shares)) == 1:
            self._rng.shuffle(laps.reshape(-1))
        else:
            laps = self._rng.choice(len(arms), laps.shape, p=np.divide(shares, sum(shares)))
        self._lap = [arms[position] for position in laps.reshape(-1)[::-1].tolist()]
        return self._lap

    def _pull_among(self, offered: Sequence[ArmID]) -> ArmID:
        """One of the playing arms on offer, or else the best of the rest."""
        playing = set(self._playing)
        if not (contenders := [arm for arm in offered if arm in playing]):
            # A ranking takes milliseconds, so it is kept until the experiment's next decision.
            self._standings = self._standings or self.ranking
            return min(offered, key=self._standings.index)
        if shares := self._shares(contenders):
            edges = list(accumulate(shares))
            return contenders[bisect(edges[:-1], self._rng.random() * edges[-1])]
        arm = min(contenders, key=self._turns.__getitem__)
        self._turn += 1
        self._turns[arm] = self._turn
        return arm
