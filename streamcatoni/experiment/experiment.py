"""The one implementation of phases and elimination."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from typing import Any, Self, Unpack

from streamcatoni.checks import finite_array, listing, number
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.experiment import monitors, stored
from streamcatoni.experiment.certificate import holding
from streamcatoni.experiment.events import Contradicted, Eliminated, Event, Finished, PhaseEnded
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.methods.choice import method_for, rewards_for
from streamcatoni.experiment.methods.protocol import Ending
from streamcatoni.experiment.outcome import Final, Outcome
from streamcatoni.experiment.rewards import GATHER, ArmRewards
from streamcatoni.experiment.settings import Arm, FixedRule, Options, Settings
from streamcatoni.experiment.stored import State
from streamcatoni.experiment.summaries import Reporter
from streamcatoni.experiment.verdict import Verdict

Events = tuple[Event, ...]
# The stored rewards mean something else under other values of these.
_FIXED = ("minimize", "bounds", "adversary", "rule")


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
        As for `CatoniMean`; one of the first three is required. `std` may map each arm to its own.
    minimize
        Whether a lower mean is better.
    margin
        Stop as `within_margin` once no arm can be better than one of them by this much.
    control
        The arm from which the others' differences are reported.
    max_samples
        Stop as `inconclusive` after this many rewards over all arms.
    rule
        `"sequential"` is the pair test. `"paper"` is Algorithm 1 of Bhatt et al. as published, and
        is never certified.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> experiment = Experiment(["old", "new"], std=1, contamination=0.01)
    >>> _ = experiment.observe("old", 1e6)
    >>> while not experiment.done:
    ...     _ = experiment.observe("old", rng.normal(10.0))
    ...     _ = experiment.observe("new", rng.normal(10.5))
    >>> experiment.verdict.status, experiment.verdict.best
    ('winner', 'new')
    """

    _verdict: Verdict | None

    def __init__(self, arms: Iterable[Arm], **options: Unpack[Options]) -> None:
        settings = Settings(arms, **options)  # type: ignore[arg-type]  # It makes the tuple.
        self._adopt(State(settings, rewards_for(settings)))

    @property
    def arms(self) -> tuple[Arm, ...]:
        return self.settings.arms

    @property
    def samples(self) -> int:
        """The number of rewards seen, over all arms."""
        return self._samples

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
    def choice(self) -> Arm:
        """The arm to serve after the test: the best, else the control, else the leader."""
        final, control = self._outcome.final, self.settings.control
        if control is not None and (final is None or final.best is None):
            return control
        return self._reporter.leader(self._outcome)

    @property
    def wanted(self) -> int:
        """How many more rewards for each active arm would end the phase."""
        return max(1, self._method.wanted(self.active, self._samples))

    @property
    def verdict(self) -> Verdict:
        """What the rewards so far show. Reading it changes nothing."""
        if self._verdict is None or self._verdict.samples != self._samples:
            known = [*self._method.findings(self.active), *self._outcome.reported]
            self._verdict = self._reporter.verdict(self._outcome, self._shares, known)
        return self._verdict

    def observe(self, arm: Arm, reward: float) -> Events:
        """Add one reward, and return what it caused: usually nothing."""
        try:
            fresh = self._fresh[arm]
            if not isfinite(reward):
                raise TypeError
        except (KeyError, TypeError, OverflowError):
            fresh, reward = self._rewards_of(arm).fresh, number("reward", reward)
        fresh.append(reward)
        self._samples += 1
        return self._advance() if self._samples >= self._wake else ()

    def observe_many(self, arm: Arm, values: Iterable[float]) -> Events:
        """Add a list, array or column of one arm's rewards: all, or none if one is bad."""
        return self.observe_batch({arm: values})

    def observe_batch(self, rewards: Mapping[Any, Iterable[float]]) -> Events:
        """Add rewards for several arms, all or none, and test only once they are all in."""
        checked = [
            (self._rewards_of(arm), finite_array(f"rewards[{arm!r}]", values))
            for arm, values in rewards.items()
        ]
        for seen, values in checked:
            seen.extend(values)
            self._samples += len(values)
        return self._advance() if self._samples >= self._wake else ()

    def conclude(self) -> Events:
        """Say that the data have run out: test once more, and end as `inconclusive` if need be."""
        return tuple(self._last_phase("out_of_data"))

    def reconfigure(self, **changes: Any) -> Events:
        """Apply corrected settings to the rewards so far, and test every elimination again.

        Keywords that are left out keep their values, except that `std` and `moment` replace each
        other. `minimize`, `bounds`, `adversary` and `rule` cannot change.
        """
        if changes.get("std") is not None or changes.get("moment") is not None:
            changes = {"std": None, "moment": None, "bounds": None} | changes
        settings = Settings(self.arms, **self.settings.options | changes)
        before, after = self.settings.options, settings.options
        changed = [name for name in after if after[name] != before[name]]
        if refused := [name for name in changed if name in _FIXED]:
            name = refused[0]
            raise ValueError(
                f"{name} cannot change in a running experiment, from {before[name]!r} to "
                f"{after[name]!r}; start a new experiment"
            )
        if not changed:
            return ()
        state = self._state()._replace(settings=settings)
        if changed != ["control"]:
            old = self._outcome
            since = tuple(dict.fromkeys([*old.changed, *changed])) if self._samples else ()
            outcome = Outcome(old.phase, changed=since, reported=old.reported)
            state = state._replace(outcome=outcome, method=None)
        for arm, seen in self._rewards.items():
            seen.assumptions = settings.assumptions[arm]
        self._adopt(state)
        return self._advance()

    def report(self, findings: Iterable[Finding]) -> Events:
        """Replace the findings made outside, such as lost rewards. Some hold every decision."""
        findings, before = tuple(findings), self._outcome.reported
        if findings == before:
            return ()
        self._outcome.reported, self._verdict = findings, None
        if holding(before) and not holding(findings) and not self.done:
            return (*self._run_phase(last=True), *self._advance())
        return ()

    @classmethod
    def judge(
        cls,
        buffers: Mapping[Any, Buffer],
        findings: Iterable[Finding] = (),
        **options: Unpack[Options],
    ) -> Verdict:
        """The verdict of one test on finished data, whatever order they came in."""
        settings = Settings(tuple(buffers), **options)
        rewards = {arm: ArmRewards(settings.assumptions[arm]) for arm in settings.arms}
        for seen, buffer in zip(rewards.values(), buffers.values(), strict=True):
            if buffer.bounds != settings.bounds:
                raise ValueError(f"a buffer has bounds {buffer.bounds}, not {settings.bounds}")
            seen.buffer = buffer
        experiment = cls._assembled(State(settings, rewards))
        experiment.report(findings)
        experiment.conclude()
        return experiment.verdict

    def to_bytes(self) -> bytes:
        """The settings, the rewards and the decisions, in a versioned format."""
        return stored.dump(self._state())

    @classmethod
    def from_bytes(cls, data: bytes, rule: FixedRule | None = None) -> Self:
        """The experiment that `to_bytes` wrote. A rule of your own is not stored: pass it."""
        return cls._assembled(stored.load(data, rule))

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[bytes, FixedRule | None]]:
        return self.from_bytes, (self.to_bytes(), self.settings.fixed_rule)

    def __repr__(self) -> str:
        return f"<Experiment of {listing(self.arms)}: {self._samples:,} samples>"

    @classmethod
    def _assembled(cls, state: State) -> Self:
        experiment = cls.__new__(cls)
        experiment._adopt(state)
        return experiment

    def _state(self) -> State:
        method = self._method.state()
        return State(self.settings, self._rewards, self._outcome, self._shares, method)

    def _adopt(self, state: State) -> None:
        self.settings = settings = state.settings
        self._rewards, self._shares = state.rewards, list(state.shares)
        self._outcome = state.outcome or Outcome()
        self._method = method_for(settings, self._rewards, state.method)
        self.active = tuple(arm for arm in settings.arms if arm not in self._outcome.eliminated)
        """The arms that are not eliminated."""
        self._fresh = {arm: seen.fresh for arm, seen in self._rewards.items()}
        self._samples = sum(seen.n for seen in self._rewards.values())
        self._reporter = Reporter(settings, self._rewards)
        self._verdict = None
        self._wake = 0

    def _rewards_of(self, arm: Arm) -> ArmRewards:
        try:
            return self._rewards[arm]
        except (KeyError, TypeError):
            raise ValueError(f"unknown arm {arm!r}: the arms are {listing(self.arms)}") from None

    def _advance(self) -> Events:
        for seen in self._rewards.values():
            if len(seen.fresh) >= GATHER:
                seen.settle()
        events: list[Event] = []
        limit = self.settings.max_samples or math.inf
        while (wait := self._method.until_phase(self.active, self._samples)) <= 0 and not self.done:
            events += self._run_phase(last=False)
        if self._samples >= limit and not self.suspended and not holding(self._outcome.reported):
            events += self._last_phase("max_samples")
        wait = min(GATHER if self.done else wait, max(GATHER, 16 * len(self.arms)))
        self._wake = int(min(self._samples + wait, limit if self._samples < limit else math.inf))
        return tuple(events)

    def _last_phase(self, ending: Ending) -> list[Event]:
        events = [] if self.done else self._run_phase(last=True)
        if not self.done and not self.suspended:
            events.append(self._finish(ending, None))
        return events

    def _run_phase(self, last: bool) -> list[Event]:
        outcome, samples = self._outcome, self._samples
        decision = self._method.run_phase(self.active, samples, last, outcome.fraud_survived)
        if decision is None:
            return []
        monitors.note_shares(self._shares, [seen.n for seen in self._rewards.values()])
        outcome.phase += 1
        self._verdict = None
        events: list[Event] = [PhaseEnded(samples, outcome.phase)]
        if not set(decision.contradicted) <= set(outcome.contradicted):
            events.append(Contradicted(samples, decision.contradicted))
        outcome.contradicted = decision.contradicted
        if holding(outcome.reported):
            return events
        outcome.fraud_survived = decision.fraud_survived
        events += [Eliminated(samples, *pair) for pair in decision.beaten.items()]
        # The shares are judged among the arms that took part in this phase.
        if decision.ending:
            events.append(self._finish(decision.ending, decision.best))
        if decision.beaten:
            outcome.eliminated |= dict.fromkeys(decision.beaten, samples)
            self.active = tuple(arm for arm in self.active if arm not in decision.beaten)
        return events

    def _finish(self, ending: Ending, best: Arm | None) -> Finished:
        for seen in self._rewards.values():
            seen.settle()
        findings = monitors.stream_findings(self._shares, self._rewards, self.active)
        leader = self._reporter.leader(self._outcome) if best is None else best
        self._outcome.final = final = Final(ending, best, leader, tuple(findings))
        self._verdict = None
        return Finished(self._samples, final.status, best)
