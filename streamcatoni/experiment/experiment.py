"""Runs phases, and applies what they decide."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from typing import Any, Self, Unpack

import numpy as np

from streamcatoni.checks import Floats, finite_array, listing, number
from streamcatoni.experiment import changes, stored
from streamcatoni.experiment.certificate import holding
from streamcatoni.experiment.events import Contradicted, Eliminated, Event, Finished, PhaseEnded
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.methods.choice import method_for, rewards_for
from streamcatoni.experiment.methods.protocol import Arms, Decision, Ending, Standing
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.outcome import Outcome
from streamcatoni.experiment.report import Reporter
from streamcatoni.experiment.rewards import ArmRewards
from streamcatoni.experiment.rows import RowChecker
from streamcatoni.experiment.settings import Arm, FixedRule, Options, Settings
from streamcatoni.experiment.shares import note_counts
from streamcatoni.experiment.stored import State
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.matched import Indexes

Events = tuple[Event, ...]
# The most rows that wait to be sorted by arm, and that are sorted at once.
_INBOX, _SLICE = 1 << 14, 1 << 18


class Experiment:
    """Finds the arm with the best mean, as rewards arrive in any order and any number.

    It may be read at any time and stopped at any time: under its assumptions the chance that it
    ever names a wrong winner is at most `delta`. It has no I/O and no clock, and is not
    thread-safe. Rewards for an eliminated arm, or after the final verdict, are kept and counted.

    Parameters
    ----------
    arms
        Two or more names: strings or ints.
    contamination
        The largest share of any one arm's rewards that may be forged. Required.
    std, moment, bounds, adversary, delta
        As for `CatoniMean`. With `std` or `moment` true means are compared, and `std` may map each
        arm to its own. Otherwise rewards are capped: to `bounds`, or automatically.
    minimize
        Whether a lower mean is better.
    margin
        Stop as `within_margin` once no arm can be better than one of them by this much.
    control
        The arm from which the others' differences are reported.
    max_samples
        Stop as `inconclusive` after this many rewards over all arms.
    rule
        `"paper"` is Algorithm 1 of Bhatt et al. as published, and is never certified.
    weights
        Each arm's intended share of the rewards, to be checked; or `"any"`.
    min_samples
        Rewards in each arm before any decision: by default 800 with an automatic cap, else 0.
    covariate, regressor, per, tolerance
        As in `Metric`, for the reward. With a `tolerance` it is a guardrail, and picks no winner.
    metrics
        Further metrics and guardrails, by name.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> experiment = Experiment(["old", "new"], contamination=0.01)
    >>> _ = experiment.observe("old", 1e6)
    >>> while not experiment.done:
    ...     _ = experiment.observe("old", rng.normal(10.0))
    ...     _ = experiment.observe("new", rng.normal(10.5))
    >>> experiment.verdict.status, experiment.verdict.best
    ('winner', 'new')
    """

    _verdict: Verdict | None
    _checked: tuple[int, list[Finding]] | None

    def __init__(self, arms: Iterable[Arm], **options: Unpack[Options]) -> None:
        settings = Settings(arms, **options)  # type: ignore[arg-type]  # It makes the tuple.
        self._adopt(State(Observations(settings, rewards_for(settings)), Outcome(), {}))

    @classmethod
    def for_finished_data(cls, arms: Iterable[Arm], **options: Unpack[Options]) -> Self:
        """An experiment that takes all its rewards, and then tests them once, at `conclude`."""
        settings = Settings(arms, **options)  # type: ignore[arg-type]
        observations = Observations(settings, rewards_for(settings, finished=True), finished=True)
        return cls._assembled(State(observations, Outcome(), {}))

    @property
    def arms(self) -> Arms:
        return self.settings.arms

    @property
    def samples(self) -> int:
        """The number of rewards seen, over all arms."""
        return self._taken + len(self._new_arms)

    @property
    def phase(self) -> int:
        """The number of phases that have ended."""
        return self._outcome.phase

    @property
    def done(self) -> bool:
        """Whether a final verdict stands. `contradicted` is not final."""
        return self._outcome.final is not None

    @property
    def suspended(self) -> bool:
        """Whether the last phase found the assumptions contradicted, so that nothing is decided."""
        return bool(self._outcome.contradicted)

    @property
    def held(self) -> bool:
        """Whether a finding keeps anything from being decided."""
        return bool(self._holds())

    @property
    def trusted(self) -> bool:
        """Whether what has been decided may be acted on. It costs about as much as a phase."""
        return not any(finding.voids for finding in self._holds())

    @property
    def choice(self) -> Arm:
        """The arm to serve after the test: a trusted best, else the control, else the leader."""
        final, control = self._outcome.final, self.settings.control
        if control is not None and (final is None or final.best is None or not self.trusted):
            return control
        self._take()
        return final.leader if final else self._reporter.leader(self._reporter.assess().test)

    @property
    def serving(self) -> Arms:
        """The arms that should get traffic. A decision that is not trusted takes none away."""
        outcome = self._outcome
        if (outcome.final or outcome.eliminated) and not self.trusted:
            again = self.arms if outcome.final else (*self.active, *outcome.contradicted)
            return tuple(arm for arm in self.arms if arm in again and arm not in outcome.harmed)
        return (self.choice,) if outcome.final else self.active

    @property
    def wanted(self) -> int:
        """How many more rewards for each active arm would end the phase."""
        self._take()
        return max(1, self._method.wanted(self.active, self._taken))

    @property
    def regressors(self) -> dict[str, Any]:
        """Each metric's regressor, as it has learnt so far. `to_bytes` cannot hold them."""
        self._take()
        return self._observations.regressors

    @property
    def verdict(self) -> Verdict:
        """What the rewards so far show. Reading it changes nothing."""
        if self._verdict is None or self._verdict.samples != self.samples:
            self._take()
            self._verdict = self._reporter.verdict(self._taken)
        return self._verdict

    def rewards(self, arm: Arm) -> Buckets:
        """A summary of an arm's rewards so far, clipped to any `bounds`."""
        self._take()
        seen = self._observations.rewards[self.arms[self._checker.position(arm)]]
        return ArmRewards.sample(seen, seen.n)

    def observe(
        self, arm: Arm, reward: float, values: Mapping[str, float | None] | None = None
    ) -> Events:
        """Add one reward, and return what it caused: usually nothing.

        `values` holds its metrics, denominators and covariates by name, with None if missing.
        """
        try:
            position = self._positions[arm]
            if not isfinite(reward):
                raise TypeError
        except (KeyError, TypeError, OverflowError):
            position, reward = self._checker.position(arm), number("reward", reward)
        if values is not None or self._has_columns:
            self._new_values.extend(self._checker.row(values))
        self._new_rewards.append(reward)
        arms = self._new_arms
        arms.append(position)
        return self._advance() if len(arms) >= self._room else ()

    def observe_rows(
        self,
        arms: Iterable[Arm],
        rewards: Iterable[float],
        columns: Mapping[str, Iterable[float | None]] | None = None,
    ) -> Events:
        """As `observe` for each row, in order of time: all of them, or none if one is bad."""
        return self.observe_indexed(self._checker.indexes(arms), rewards, columns)

    def observe_indexed(
        self,
        indexes: Iterable[int],
        rewards: Iterable[float],
        columns: Mapping[str, Iterable[float | None]] | None = None,
    ) -> Events:
        """`observe_rows`, with each arm given as its position in `arms`, which is quicker."""
        positions = self._checker.checked_indexes(indexes)
        table, start = self._checker.table(len(positions), rewards, columns), 0
        events: list[Event] = []
        self._take()
        while start < len(positions):
            rows = slice(start, start + max(1, min(self._until_due, _SLICE)))
            self._add(positions[rows], table[:, rows])
            start = rows.stop
            if self._until_due <= 0:
                events += self._advance()
        return tuple(events)

    def observe_many(self, arm: Arm, values: Iterable[float]) -> Events:
        """Add a list, array or column of one arm's rewards: all, or none if one is bad."""
        return self.observe_batch({arm: values})

    def observe_batch(self, rewards: Mapping[Any, Iterable[float]]) -> Events:
        """Add rewards that have no order between their arms, and test once they are all in."""
        checked = {
            self._checker.position(arm): finite_array(f"rewards[{arm!r}]", values)
            for arm, values in rewards.items()
        }
        self._checker.row(None)
        self._take()
        self._observations.add_unordered(checked)
        self._count(sum(map(len, checked.values())))
        return self._advance() if self._until_due <= 0 else ()

    def end_block(self) -> None:
        """Say that the arms' shares of the traffic change here, so that no block straddles that."""
        self._take()
        self._observations.end_block()
        self._forget()

    def test_now(self) -> Events:
        """Say that no more rewards are expected for now: test, and waive `min_samples`."""
        self.end_block()
        self._outcome.idle_at = self._taken
        return () if self.done else tuple(self._run_phase(thorough=True))

    def conclude(self) -> Events:
        """Say that the data have run out: test once more, and end as `inconclusive` if need be."""
        return self._end("out_of_data")

    def report(self, findings: Iterable[Finding]) -> Events:
        """Replace the findings made outside, such as lost rewards. Some hold every decision."""
        findings, before = tuple(findings), self._outcome.reported
        if findings == before:
            return ()
        self._outcome.reported = findings
        self._forget()
        released = holding(self.settings, before) and not holding(self.settings, findings)
        if self.done or not released or self._observations.finished:
            return ()
        self._take()
        return (*self._run_phase(thorough=True), *self._advance())

    def reconfigure(self, **keywords: Any) -> Events:
        """Apply corrected settings to the rewards so far, and test every elimination again.

        Keywords that are left out keep their values, except that `std` and `moment` replace each
        other. What gives the stored rewards their meaning, such as `bounds`, cannot change. New
        `weights` apply from now on, and reopen nothing.
        """
        self._take()
        if (state := changes.applied(self._state(), keywords)) is None:
            return ()
        self._adopt(state)
        return self._advance()

    def to_bytes(self) -> bytes:
        """The settings, the rewards and the decisions, in a versioned format."""
        self._take()
        return stored.dump(self._state())

    @classmethod
    def from_bytes(
        cls, data: bytes, rule: FixedRule | None = None, regressors: Mapping[str, Any] | None = None
    ) -> Self:
        """The experiment that `to_bytes` wrote. Pass a rule of your own, and any `regressors`."""
        return cls._assembled(stored.load(data, rule, regressors or {}))

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[Any, ...]]:
        return self.from_bytes, (self.to_bytes(), self.settings.fixed_rule, self.regressors)

    def __repr__(self) -> str:
        return f"<Experiment of {listing(self.arms)}: {self.samples:,} samples>"

    @classmethod
    def _assembled(cls, state: State) -> Self:
        experiment = cls.__new__(cls)
        experiment._adopt(state)
        return experiment

    def _state(self) -> State:
        return State(self._observations, self._outcome, self._method.state())

    def _adopt(self, state: State) -> None:
        self._observations, self._outcome = observations, outcome = state[:2]
        self.settings = observations.settings
        self._method = method_for(observations, state.method)
        self._reporter = Reporter(observations, self._method, outcome)
        self._checker = RowChecker(self.settings)
        self._positions, self._has_columns = self._checker.positions, bool(self._checker.names)
        self._new_arms, self._new_rewards, self._new_values = array("I"), array("d"), array("d")
        self._taken, self._until_due, self._room = observations.samples, 0, 0
        self._follow_outcome()
        self._schedule()

    def _follow_outcome(self) -> None:
        self.active = tuple(arm for arm in self.arms if arm not in self._outcome.eliminated)
        """The arms that are not eliminated."""
        self._observations.follow(() if self.done else self.active)
        self._forget()

    def _forget(self) -> None:
        self._verdict = self._checked = None

    def _holds(self) -> list[Finding]:
        if self._checked is None or self._checked[0] != self.samples:
            self._take()
            findings, _ = self._reporter.findings(self._reporter.assess())
            self._checked = self._taken, holding(self.settings, findings)
        return self._checked[1]

    def _take(self) -> None:
        """Pass on the rows that `observe` has gathered."""
        if rows := len(self._new_arms):
            further = np.array(self._new_values).reshape(rows, -1).T
            arms, table = np.array(self._new_arms), np.vstack([self._new_rewards, further])
            del self._new_arms[:], self._new_rewards[:], self._new_values[:]
            self._add(arms, table)

    def _add(self, arms: Indexes, table: Floats) -> None:
        self._observations.add(arms, table)
        self._count(len(arms))

    def _count(self, rows: int) -> None:
        self._taken += rows
        self._until_due -= rows
        self._room = min(self._until_due, _INBOX)

    def _schedule(self) -> None:
        """Find out how many more rewards can arrive before anything is due."""
        wait = self._method.until_phase(self.active, self._taken)
        if self.done or self._observations.finished:
            wait = max(64, self._taken // 4)
        elif (room := (self.settings.max_samples or 0) - self._taken) > 0:
            wait = min(wait, room)
        self._until_due, self._room = wait, min(wait, _INBOX)

    def _advance(self) -> Events:
        self._take()
        events: list[Event] = []
        if self._observations.finished:
            note_counts(self._observations.earlier_counts, self._observations.counts)
        else:
            while not self.done and self._method.until_phase(self.active, self._taken) <= 0:
                events += self._run_phase()
            reached = self._taken >= (self.settings.max_samples or math.inf)
            waiting = self.suspended or holding(self.settings, self._outcome.reported)
            if reached and not waiting:
                events += self._end("max_samples")
        self._schedule()
        return tuple(events)

    def _end(self, ending: Ending) -> Events:
        events = () if self.done else self.test_now()
        if self.done or self.suspended:
            return events
        return (*events, *self._apply(Decision(ending=ending)))

    def _run_phase(self, thorough: bool = False) -> list[Event]:
        outcome, samples = self._outcome, self._taken
        idle, held = samples == outcome.idle_at, bool(holding(self.settings, outcome.reported))
        standing = Standing(self.active, samples, thorough, idle, held)
        if (decision := self._method.run_phase(standing)) is None:
            return []
        note_counts(self._observations.earlier_counts, self._observations.counts)
        outcome.phase += 1
        self._forget()
        events: list[Event] = [PhaseEnded(samples, outcome.phase)]
        known = outcome.contradicted
        held, outcome.contradicted = self._reporter.check(decision)
        if not set(outcome.contradicted) <= set(known):
            events.append(Contradicted(samples, outcome.contradicted))
        return events if held else events + self._apply(decision)

    def _apply(self, decision: Decision) -> list[Event]:
        if not decision.beaten and not decision.ending:
            return []
        outcome, samples = self._outcome, self._taken
        for survival in decision.survivals:
            outcome.fraud_survived = survival(outcome.fraud_survived)
        self._observations.end_block()
        events: list[Event] = [
            Eliminated(samples, arm, by, decision.harmed.get(arm))
            for arm, by in decision.beaten.items()
        ]
        outcome.harmed |= decision.harmed
        # The traffic is judged among the arms that took part in this phase.
        if decision.ending:
            outcome.final = final = self._reporter.final(decision.ending, decision.best)
            events.append(Finished(samples, final.status, final.best))
        outcome.eliminated |= dict.fromkeys(decision.beaten, samples)
        self._follow_outcome()
        return events
