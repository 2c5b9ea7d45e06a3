"""One experiment in a runner: from decoded items to counted samples."""

import logging
import sqlite3
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from streamcatoni.experiment.events import Eliminated, Event, Finished, PhaseEnded
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import REWARD, Settings
from streamcatoni.runner.config import ExperimentConfig
from streamcatoni.runner.live import balance, interruptions, losses, operation, waiting, windows
from streamcatoni.runner.live.admission import Admission
from streamcatoni.runner.live.clock import Drained, WindowClock
from streamcatoni.runner.storage import journal
from streamcatoni.runner.storage.records import Interruption, Operation, Withdrawal, increase
from streamcatoni.runner.storage.saved import SavedExperiment
from streamcatoni.runner.storage.seen import SeenItems
from streamcatoni.runner.storage.units import StoredUnits, Unit
from streamcatoni.runner.wire.items import Arrivals, Item
from streamcatoni.runner.wire.snapshot import Snapshot

_IDLE_WRITE = 10.0
"""An idle experiment stores its proof of an empty backlog each grace period, or this if longer."""

Columns = Mapping[str, Sequence[float | None]]

log = logging.getLogger("streamcatoni.runner")


class LiveExperiment(SavedExperiment):
    """An experiment that takes items. Every method runs inside the caller's transaction.

    Attributes
    ----------
    now
        The time of that transaction. The caller sets it, and calls `save` at its end.
    changed
        Whether there is anything that the last snapshot lacks.
    urgent, tested
        Whether that includes a decision, and the end of a phase.
    closing
        Whether more windows are over than one commit could close.

    """

    def __init__(self, db: sqlite3.Connection, name: str, clock: WindowClock, now: float) -> None:
        super().__init__(db, name)
        self.now = now
        self.changed = self.urgent = self._unsaved = True
        self.closing = self.tested = False
        self.seen = SeenItems(db, self.key, self.state)
        self.admission = Admission(self, self.seen)
        self.windows = windows.Windows(self, StoredUnits(db, self.key), clock)
        self._stored_drain = self.state.times.drained
        self._indexes = {str(arm): index for index, arm in enumerate(self.experiment.arms)}
        self._settings = self.experiment.settings
        self._topics: list[str] = []
        if self.experiment.samples and not self.state.samples:
            self._adopt_format_1()
        self._note(self.journal.replayed)
        if any(not isinstance(event, PhaseEnded) for event in self.journal.replayed):
            self.journal.checkpoint()

    def _adopt_format_1(self) -> None:
        arms = self.experiment.verdict.arms
        self.state.samples = {str(arm): summary.n for arm, summary in arms.items()}
        if self.experiment.done:
            # Its exposures have followed the verdict since, and say nothing of the split.
            self.state.balance.exposed = {}
        if self.experiment.done or len(self._active) < len(arms):
            # The decision itself has moved units to another arm.
            self.state.losses.crossed = {}
            self._note_decision(list(self._indexes))

    @property
    def _active(self) -> list[str]:
        return [str(arm) for arm in self.experiment.active]

    def configure(self, config: ExperimentConfig) -> None:
        """Apply a configuration to the stored data, or raise ValueError."""
        state, experiment = self.state, self.experiment
        self._topics = [source.topic for source in config.sources]
        self._settings = config.settings
        before, active, done = experiment.settings, self._active, experiment.done
        try:
            operation.check_meaning(state, experiment, config)
            state.aggregates = operation.aggregates_of(config)
            self._operate(operation.operation_of(config))
            options = operation.core_options(config)
            if experiment.settings != Settings(before.arms, **options):
                # Decisions are about to be taken again, on all the samples and their losses.
                # No hold may end before then, under the settings that are being replaced.
                held = [finding for finding in state.reported if finding.holds]
                self._report([*held, *self._findings(reopened=True)])
            events = experiment.reconfigure(**options)
        except ValueError as error:
            raise ValueError(f"experiment {self.name!r}: {error} under another name") from None
        if experiment.settings != before:
            if events or (active, done) != (self._active, experiment.done):
                state.losses.decided, state.losses.at_decision = {}, None
                state.balance.arms, state.balance.until = (), None
                self._note_withdrawn()
                if done or len(active) < len(self._indexes):
                    balance.restart_shares(state, active, self.now + state.operation.grace)
            state.tested = 0
            self._note(events)
            self.journal.checkpoint()
            self._touch()
        self.tick()

    def remove(self) -> None:
        """Stop an experiment that is no longer in the configuration."""
        if not self.state.operation.removed:
            self._operate(operation.removed(self.state.operation))
            self._announce({"event": "removed"})

    def _operate(self, new: Operation) -> None:
        state = self.state
        if new == state.operation:
            return
        if new.weights != state.operation.weights and state.counts.exposed:
            # Until clients have heard of them, exposures follow the weights before.
            balance.restart_shares(state, self._active, self.now + new.grace)
        if operation.operate(state, new, self.now):
            if state.window is None:
                self._add(journal.EndBlock())
            else:
                self._mark_boundary()
        self._touch()

    def take(self, arrivals: Arrivals) -> None:
        """Count the items of one batch, each at most once."""
        state = self.state
        state.counts.duplicates += arrivals.replayed
        exposures = self.admission.admit("exposures", arrivals.exposures, self.now)
        rewards = self.admission.admit("rewards", arrivals.rewards, self.now)
        if state.times.started is None and state.counts.accepted:
            state.times.started = self.now
        if state.window is None:
            self._take_rows(rewards)
        else:
            # A pause moves no device that names its own arm, so that one was moved by hand.
            splitting = state.operation.share or state.operation.self_opening
            contending = self._active if splitting and not self.experiment.done else ()
            self.windows.add(exposures, rewards, self.now, contending)
        self._touch()

    def _take_rows(self, rewards: list[Item]) -> None:
        state = self.state
        if state.operation.share < 1:
            kept = [r for r in rewards if operation.is_counted(state, self.name, r.unit, self.now)]
            state.counts.excluded += len(rewards) - len(kept)
            rewards = kept
        units = [str(item.unit) for item in rewards if item.unit is not None]
        if units and not state.operation.independent:
            state.counts.repeats += self.seen.repeats(units)
        columns = {
            name: [item.values.get(name) if item.values else None for item in rewards]
            for name in self.columns
        }
        indexes = self._indexes
        arms = [indexes[str(item.arm)] for item in rewards]
        self._observe(arms, [item.reward for item in rewards], columns)

    def close_windows(self, drained: Drained | None) -> None:
        """Make samples of the windows that are over, given when the backlog was last empty."""
        state = self.state
        if state.window is None:
            return
        if drained is not None:
            state.times.drained = min(drained.time, self.now)
            self.windows.clock.mark_drained(drained._replace(time=state.times.drained))
        closed = self.windows.close()
        self.closing = len(closed) == windows.CLOSE_AT_ONCE
        if closed:
            self._sample(interruptions.usable(state, self.name, self._settings, closed))
            self._touch()
        elif state.times.drained - self._stored_drain >= max(state.operation.grace, _IDLE_WRITE):
            self._unsaved = True

    def _sample(self, due: list[Unit]) -> None:
        state, columns = self.state, self.windows.measure(due)
        corrupt = losses.has_losses(state) or any(unit.lost or unit.crossed for unit in due)
        start = 0
        while start < len(due):
            # A decision may fall at any sample, so losses are judged in step with the samples.
            size = max(32, sum(state.samples.values()) // 10) if corrupt else len(due)
            end = self._end_of_split(due, start, min(start + size, len(due)))
            self._take_units(due[start:end], {n: x[start:end] for n, x in columns.items()})
            start = end

    def _mark_boundary(self) -> None:
        """Note that the units exposed from here on are split in another way."""
        if self.state.units not in self.state.boundaries:
            self.state.boundaries.append(self.state.units)

    def _end_of_split(self, due: list[Unit], start: int, end: int) -> int:
        """End the block if the split changed at `start`, and return how far the split lasts."""
        boundaries = self.state.boundaries
        while boundaries and boundaries[0] <= due[start].position:
            del boundaries[0]
            self._add(journal.EndBlock())
        later = (i for i in range(start, end) if due[i].position >= boundaries[0])
        return next(later, end) if boundaries else end

    def _take_units(self, units: list[Unit], columns: dict[str, list[float | None]]) -> None:
        state = self.state
        for unit in units:
            if unit.lost or unit.crossed:
                increase(state.losses.damaged if unit.lost else state.losses.crossed, unit.arm)
        state.last_closed = max(state.last_closed, *(unit.position for unit in units))
        rewards = columns.pop(REWARD)
        kept = [i for i, reward in enumerate(rewards) if reward is not None]
        further = {name: [values[i] for i in kept] for name, values in columns.items()}
        arms = [self._indexes[units[i].arm] for i in kept]
        self._observe(arms, [rewards[i] for i in kept], further)

    def _observe(self, arms: list[int], rewards: list[float | None], columns: Columns) -> None:
        if not arms:
            return
        findings = self._findings(coming=True)
        if _holding(findings) != _holding(self.state.reported):
            self._report(findings)
        indexes = np.array(arms)
        counts = np.bincount(indexes, minlength=len(self._indexes)).tolist()
        for arm, count in zip(self._indexes, counts, strict=True):
            increase(self.state.samples, arm, count)
        self._add(journal.OrderedSamples.of(indexes, rewards, columns))

    @property
    def deadline(self) -> float | None:
        """When time alone will end a hold."""
        held = self.state.operation.share and "min_duration" in _holding(self.state.reported)
        return waiting.earliest_decision(self.state) if held else None

    def tick(self) -> None:
        """Do what the passing of time calls for."""
        state, samples = self.state, self.experiment.samples
        if (deadline := self.deadline) is not None and deadline <= self.now:
            self._report(self._findings())
            self._touch()
        if samples > state.tested and waiting.has_run_out(state):
            self._report(self._findings())
            state.tested = samples
            self._add(journal.TestNow())
            self._touch()

    def conclude(self) -> None:
        """End an experiment whose data have run out."""
        self._report(self._findings())
        self._add(journal.Conclude())
        self._touch()

    def tell(self, findings: Iterable[Finding]) -> None:
        """Replace what the sender knows about the data as a whole."""
        self.state.told = list(findings)
        self._touch()

    def lose_session(self, connected: float) -> None:
        """Note the broker's loss, unless the experiment had ended before this connection."""
        state = self.state
        listening = state.counts.open_windows or operation.is_counted(
            state, self.name, None, self.now
        )
        recent = any(basis.time >= connected for basis in state.losses.decided.values())
        if listening and (recent or not self.experiment.done):
            losses.lose_session(state, self.now)
            self._touch()

    def lose_unrouted(self, items: int) -> None:
        self.state.counts.unrouted += items
        self._touch()

    def absorb_step(self, seconds: float) -> None:
        """Keep every span of time at its true length, although the clock has stepped."""
        times = self.state.times
        self.windows.stored.widen(seconds)
        for name in ("started", "halted", "changed", "exposed"):
            if moment := getattr(times, name):
                setattr(times, name, moment + seconds)
        spans: list[Interruption | Withdrawal] = [
            *self.state.interruptions,
            *self.state.withdrawals,
        ]
        for each in spans:
            each.start, each.end = each.start + seconds, each.end and each.end + seconds
        # A proof that is too old is safe, and one from the future is not.
        times.drained += min(seconds, 0)
        self._stored_drain = times.drained
        self.state.balance.since += seconds if self.state.balance.since else 0
        times.stepped = seconds if self.state.counts.open_windows else times.stepped
        self._touch()

    def forget_events(self, published: int) -> None:
        """Drop the events up to number `published`, which the broker has confirmed."""
        self.state.events = [event for event in self.state.events if event["number"] > published]
        self._unsaved = True

    def refresh(self) -> Snapshot:
        """Take a snapshot, and add it to the history."""
        self._report(self._findings())
        self.tick()
        self._note_withdrawn()
        self.changed = self.urgent = self.tested = False
        snapshot = self.snapshot()
        self.history.record(snapshot.point)
        return snapshot

    def save(self) -> None:
        if self._unsaved:
            self._unsaved, self._stored_drain = False, self.state.times.drained
            self.write()

    def _findings(self, coming: bool = False, reopened: bool = False) -> list[Finding]:
        """Return all that the service knows and the experiment cannot see."""
        state, active, settings = self.state, self._active, self._settings
        undecided = [] if self.experiment.done else active
        if reopened:
            undecided = list(self._indexes)
        findings = [
            *state.told,
            *losses.corruption_findings(state, undecided, settings, coming),
            *losses.session_findings(state, self.seen),
            *losses.item_findings(state),
        ]
        if state.window is not None:
            findings += balance.exposure_findings(state, active)
            guardrails = [name for name, m in (settings.metrics or {}).items() if m.tolerance]
            findings += balance.silence_findings(state, active, guardrails)
            findings += interruptions.findings(state, settings)
        if undecided:
            findings += waiting.holds(state, self.now)
            units = self.windows.stored
            if not coming and (text := waiting.waiting_for(state, units, self._topics)):
                findings.append(Finding("waiting", text))
        return findings

    def _report(self, findings: list[Finding]) -> None:
        state = self.state
        if findings != state.reported:
            if _holding(state.reported) and not _holding(findings):
                state.tested = 0
            state.reported = findings
            self._add(journal.Findings(findings))

    def _add(self, entry: journal.Entry) -> None:
        self._unsaved = True
        self._note(self.journal.add(entry))

    def _note(self, events: Sequence[Event]) -> None:
        """Queue the decisions among `events` for publication."""
        dropped = [str(event.arm) for event in events if isinstance(event, Eliminated)]
        if dropped or any(isinstance(event, Finished) for event in events):
            self._note_decision([*self._active, *dropped])
        for event in events:
            self.tested = True
            if isinstance(event, Finished):
                self._announce(event.to_dict())
                self.state.events[-1]["verdict"] = self.snapshot().verdict.to_dict()
            elif not isinstance(event, PhaseEnded):
                self._announce(event.to_dict())

    def _note_decision(self, arms: list[str]) -> None:
        state = self.state
        losses.note_decision(state, arms, self.now)
        if state.window is not None:
            self._mark_boundary()
        self._note_withdrawn()
        if self.experiment.done:
            state.balance.arms, state.balance.until = tuple(arms), state.units

    def _note_withdrawn(self) -> None:
        if self.state.window is not None and (self.state.losses.decided or self.state.withdrawals):
            served = map(str, self.experiment.serving)
            interruptions.note_withdrawn(self.state, self._indexes.keys() - served, self.now)
            self._unsaved = True

    def _announce(self, event: dict[str, object]) -> None:
        self.urgent = True
        self.state.announced += 1
        self.state.events.append({**event, "number": self.state.announced})
        log.info("%s: %s", self.name, msgspec.json.encode(self.state.events[-1]).decode())

    def _touch(self) -> None:
        self.changed = self._unsaved = True
        self.state.times.updated = self.now


def _holding(findings: Iterable[Finding]) -> set[str]:
    return {finding.code for finding in findings if finding.holds}
