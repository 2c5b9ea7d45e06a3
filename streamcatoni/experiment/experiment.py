"""The one implementation of phases and elimination."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from typing import Any, Self, Unpack

from streamcatoni.checks import finite_array, listing, number
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.experiment import monitors, stored
from streamcatoni.experiment.events import Contradicted, Eliminated, Event, Finished, PhaseEnded
from streamcatoni.experiment.progress import Ending, Final, Look, Progress
from streamcatoni.experiment.reporting import Reporter, status_of
from streamcatoni.experiment.rules import GROWTH, Decision, Phase
from streamcatoni.experiment.settings import Arm, FixedRule, Options, Settings
from streamcatoni.experiment.track import GATHER, MAX_QUEUE, Track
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
        lockstep = settings.adversary == "strong" or settings.fixed_rule is not None
        tracks = {arm: Track(settings.assumptions[arm], lockstep) for arm in settings.arms}
        self._adopt(settings, _fresh_progress(settings), tracks)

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
        return self._progress.phase

    @property
    def done(self) -> bool:
        """Whether a final verdict stands. `contradicted` is not final."""
        return self._progress.final is not None

    @property
    def suspended(self) -> bool:
        """Whether the last phase found the assumptions contradicted, so that nothing is decided."""
        return bool(self._progress.contradicted)

    @property
    def choice(self) -> Arm:
        """The arm to serve after the test: the best, else the control, else the leader."""
        final, control = self._progress.final, self.settings.control
        if control is not None and (final is None or final.best is None):
            return control
        return self._reporter.leader(self._progress)

    @property
    def wanted(self) -> int:
        """How many more rewards for each active arm would end the phase."""
        if self._lockstep:
            return max(1, min(max(self._shortfalls()), MAX_QUEUE))
        return max(1, -((self._samples - self._progress.next_phase) // len(self.active)))

    @property
    def verdict(self) -> Verdict:
        """What the rewards so far show. Reading it changes nothing."""
        if self._verdict is None or self._verdict.samples != self._samples:
            self._verdict = self._reporter.verdict(self._progress)
        return self._verdict

    def observe(self, arm: Arm, reward: float) -> Events:
        """Add one reward, and return what it caused: usually nothing."""
        try:
            fresh = self._fresh[arm]
            if not isfinite(reward):
                raise TypeError
        except (KeyError, TypeError, OverflowError):
            fresh, reward = self._track(arm).fresh, number("reward", reward)
        fresh.append(reward)
        self._samples += 1
        return self._advance() if self._samples >= self._wake else ()

    def observe_many(self, arm: Arm, values: Iterable[float]) -> Events:
        """Add a list, array or column of one arm's rewards: all, or none if one is bad."""
        return self.observe_batch({arm: values})

    def observe_batch(self, rewards: Mapping[Any, Iterable[float]]) -> Events:
        """Add rewards for several arms, all or none, and test only once they are all in."""
        checked = [
            (self._track(arm), finite_array(f"rewards[{arm!r}]", values))
            for arm, values in rewards.items()
        ]
        for track, values in checked:
            track.extend(values)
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
        old, progress = self._progress, _fresh_progress(settings)
        if changed == ["control"]:
            progress = old
        elif self._samples:
            progress.shares = old.shares
            progress.changed = tuple(dict.fromkeys([*old.changed, *changed]))
            self._resume_phases(settings, progress)
        for arm, track in self._tracks.items():
            track.assumptions = settings.assumptions[arm]
        self._adopt(settings, progress, self._tracks)
        return self._advance()

    @classmethod
    def judge(cls, buffers: Mapping[Any, Buffer], **options: Unpack[Options]) -> Verdict:
        """The verdict of one test on finished data, whatever order they came in."""
        settings = Settings(tuple(buffers), **options)
        tracks = {arm: Track(settings.assumptions[arm], lockstep=False) for arm in settings.arms}
        for track, buffer in zip(tracks.values(), buffers.values(), strict=True):
            if buffer.bounds != settings.bounds:
                raise ValueError(f"a buffer has bounds {buffer.bounds}, not {settings.bounds}")
            track.buffer = buffer
        experiment = cls._assembled(settings, _fresh_progress(settings), tracks)
        experiment.conclude()
        return experiment.verdict

    def to_bytes(self) -> bytes:
        """The settings, the rewards and the decisions, in a versioned format."""
        return stored.dump(self.settings, self._progress, self._tracks)

    @classmethod
    def from_bytes(cls, data: bytes, rule: FixedRule | None = None) -> Self:
        """The experiment that `to_bytes` wrote. A rule of your own is not stored: pass it."""
        return cls._assembled(*stored.load(data, rule))

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[bytes, FixedRule | None]]:
        return self.from_bytes, (self.to_bytes(), self.settings.fixed_rule)

    def __repr__(self) -> str:
        return f"<Experiment of {listing(self.arms)}: {self._samples:,} samples>"

    @classmethod
    def _assembled(cls, settings: Settings, progress: Progress, tracks: dict[Arm, Track]) -> Self:
        experiment = cls.__new__(cls)
        experiment._adopt(settings, progress, tracks)
        return experiment

    def _adopt(self, settings: Settings, progress: Progress, tracks: dict[Arm, Track]) -> None:
        self.settings, self._progress, self._tracks = settings, progress, tracks
        self.active = tuple(arm for arm in settings.arms if arm not in progress.eliminated)
        """The arms that are not eliminated."""
        self._fresh = {arm: track.fresh for arm, track in tracks.items()}
        self._lockstep = tracks[settings.arms[0]].tested is not None
        self._samples = sum(track.n for track in tracks.values())
        self._reporter = Reporter(settings, tracks)
        self._verdict = None
        self._wake = 0

    def _track(self, arm: Arm) -> Track:
        try:
            return self._tracks[arm]
        except (KeyError, TypeError):
            raise ValueError(f"unknown arm {arm!r}: the arms are {listing(self.arms)}") from None

    def _shortfalls(self) -> list[int]:
        """What each active arm lacks of a count fixed in advance."""
        return [max(0, self._progress.next_phase - self._tracks[a].testable) for a in self.active]

    def _common_count(self) -> int:
        """How many of each arm's rewards the next test uses, where all arms use the same."""
        if self.settings.fixed_rule:
            return self._progress.next_phase
        # The pair test holds at all equal counts, so it can skip to the latest.
        return min(self._tracks[arm].testable for arm in self.active)

    def _until_phase(self) -> int:
        """The fewest further rewards that can end the phase."""
        if self._lockstep:
            return sum(self._shortfalls())
        wait = self._progress.next_phase - self._samples
        if self.suspended:
            return wait
        # An arm with a small share may double without the total growing much. Checking that costs
        # a step for each arm, so it is not done too often.
        looks = self._progress.looks
        doubling = min(max(2 * looks[arm].n, 16) - self._tracks[arm].n for arm in self.active)
        return min(wait, max(doubling, 16 * len(self.active)) if doubling > 0 else 0)

    def _advance(self) -> Events:
        for track in self._tracks.values():
            if len(track.fresh) >= GATHER:
                track.settle()
        events: list[Event] = []
        limit = self.settings.max_samples or math.inf
        while (wait := GATHER if self.done else self._until_phase()) <= 0:
            events += self._run_phase(last=False)
        if self._samples >= limit and not self.suspended:
            events += self._last_phase("max_samples")
        if self._lockstep:
            count = self._common_count()
            for track in self._tracks.values():
                track.bound_queue(count)
        wait = min(wait, max(GATHER, 16 * len(self.arms)))
        self._wake = int(min(self._samples + wait, limit if self._samples < limit else math.inf))
        return tuple(events)

    def _last_phase(self, ending: Ending) -> list[Event]:
        events: list[Event] = []
        # A published rule holds only at its own counts.
        if not self.done and not (self._lockstep and self.settings.fixed_rule):
            events += self._run_phase(last=True)
        if not self.done and not self.suspended:
            events.append(self._finish(ending, None))
        return events

    def _run_phase(self, last: bool) -> list[Event]:
        settings, progress, tracks = self.settings, self._progress, self._tracks
        if self._lockstep:
            common = self._common_count()
            counts = dict.fromkeys(self.active, common)
            # An arm revived by new settings must first catch up with those already tested.
            in_step, so_far, least = common >= self._most_tested(), common, 1
        else:
            counts = {arm: tracks[arm].n for arm in self.active}
            in_step, so_far, least = True, self._samples, len(self.active)

        known = progress.contradicted
        progress.phase += 1
        phase = Phase(settings, progress, tracks, counts)
        if settings.fixed_rule:
            decision = phase.by_fixed_rule(settings.fixed_rule, progress.phase)
            progress.next_phase = settings.fixed_rule.count(progress.phase + 1, settings)
        else:
            decision = phase.by_pair_test(self._samples, last) if in_step else Decision()
            progress.next_phase = max(math.ceil(GROWTH * so_far), so_far + least)
        monitors.note_shares(progress, tracks, self._samples)

        self._verdict = None
        events: list[Event] = [PhaseEnded(self._samples, progress.phase)]
        if not set(progress.contradicted) <= set(known):
            events.append(Contradicted(self._samples, progress.contradicted))
        events += [Eliminated(self._samples, *pair) for pair in decision.beaten.items()]
        # The shares are judged among the arms that took part in this phase.
        if decision.ending:
            events.append(self._finish(decision.ending, decision.best))
        if decision.beaten:
            progress.eliminated |= dict.fromkeys(decision.beaten, self._samples)
            self.active = tuple(arm for arm in self.active if arm not in decision.beaten)
        return events

    def _most_tested(self) -> int:
        return max(track.tested.n if track.tested else 0 for track in self._tracks.values())

    def _resume_phases(self, settings: Settings, progress: Progress) -> None:
        """Start at the first phase that uses every reward already tested."""
        tested = self._most_tested()
        if rule := settings.fixed_rule:
            while progress.next_phase < tested:
                progress.phase += 1
                progress.next_phase = rule.count(progress.phase + 1, settings)
        else:
            progress.phase, progress.next_phase = self.phase, max(1, tested)

    def _finish(self, ending: Ending, best: Arm | None) -> Finished:
        for track in self._tracks.values():
            track.settle()
        warnings, steady = monitors.stream_warnings(self._progress, self._tracks)
        leader = self._reporter.leader(self._progress) if best is None else best
        self._progress.final = Final(ending, best, leader, tuple(warnings), steady)
        self._verdict = None
        return Finished(self._samples, status_of(ending), best)


def _fresh_progress(settings: Settings) -> Progress:
    progress = Progress(dict.fromkeys(settings.arms, Look()))
    if settings.fixed_rule:
        progress.next_phase = settings.fixed_rule.count(1, settings)
    return progress
