"""The runner without its network: a batch of messages in, one commit, and what to publish out."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from paho.mqtt.client import topic_matches_sub

from streamcatoni.experiment.findings import Finding
from streamcatoni.runner.config import Config
from streamcatoni.runner.live import operation
from streamcatoni.runner.live.clock import Drained, WindowClock
from streamcatoni.runner.live.experiment import LiveExperiment
from streamcatoni.runner.live.routing import Router, routes_of
from streamcatoni.runner.storage.database import Store
from streamcatoni.runner.storage.saved import stored_states
from streamcatoni.runner.wire.items import Message
from streamcatoni.runner.wire.snapshot import Point, Snapshot
from streamcatoni.runner.wire.topics import Topics

REFRESH = 0.5
"""Seconds between snapshots of an experiment that keeps changing."""
_CLOCK_STEP = 2.0
"""A clock that gains or loses more seconds than this between two commits has stepped."""

log = logging.getLogger("streamcatoni.runner")


@dataclass(frozen=True)
class Step:
    """The work of one commit.

    Attributes
    ----------
    now
        When the messages were received, in Unix seconds.
    drained
        For each experiment with such news, proof that its backlog was empty.
    published
        For each experiment with such news, the last event that the broker has confirmed.
    conclude
        Experiments whose data have run out.
    refresh
        Whether to renew every snapshot that is behind, due or not.
    steady
        A monotonic clock, read beside `now`, which shows when that one steps.
    lost_session
        Whether the broker has lost messages that it was to keep for the runner.
    connected
        With that, when the connection began: a verdict from since then may lack them.
    retire_routes
        Whether all that was sent to the topics of earlier configurations has been read.
    findings
        For each experiment with such news, what its sender knows about the data as a whole.

    """

    now: float
    messages: Sequence[Message] = ()
    drained: Mapping[str, Drained] = field(default_factory=dict)
    published: Mapping[str, int] = field(default_factory=dict)
    conclude: Collection[str] = ()
    refresh: bool = False
    steady: float | None = None
    lost_session: bool = False
    connected: float = math.inf
    retire_routes: bool = False
    findings: Mapping[str, Sequence[Finding]] = field(default_factory=dict)


class Report(NamedTuple):
    """An experiment after a commit, with the events that the broker has yet to confirm."""

    snapshot: Snapshot
    history: tuple[Point, ...]
    events: tuple[dict[str, Any], ...]


@dataclass
class Committed:
    """What a commit gives to publish, by experiment.

    Attributes
    ----------
    closing
        Whether windows that are over are still open.
    due
        Seconds after which a step is needed even without messages.

    """

    reports: dict[str, Report] = field(default_factory=dict)
    acks: dict[str, dict[str, int]] = field(default_factory=dict)
    rejections: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    closing: bool = False
    due: float | None = None


class Intake:
    """The experiments of one state file. It blocks, and belongs to the thread that built it.

    An experiment that leaves the configuration is stopped, and answers its clients until the runner
    ends.
    """

    def __init__(self, config: Config, now: float | None = None) -> None:
        self.store = Store(config.state)
        self._experiments: dict[str, LiveExperiment] = {}
        self._clocks: defaultdict[str, WindowClock] = defaultdict(WindowClock)
        self._offset: float | None = None
        self._next_refresh = self._next_phase = 0.0
        try:
            self.reload(config, time.time() if now is None else now)
        except BaseException:
            self.store.close()
            raise

    def reload(self, config: Config, now: float) -> None:
        """Run the experiments of `config` from now on, or raise and change nothing."""
        db, wanted = self.store.db, {e.name: e for e in config.experiments}
        experiments, faults = {}, []
        with self.store.transaction():
            stored = stored_states(db)
            # A removed experiment whose end was published is left alone: another runner may have
            # its name by now.
            ending = [n for n, s in stored.items() if not s.operation.removed or s.events]
            for name in dict.fromkeys([*wanted, *ending, *self._experiments]):
                if name not in stored:
                    operation.start(db, wanted[name], now)
                live = experiments[name] = LiveExperiment(db, name, self._clocks[name], now)
                try:
                    if name in wanted:
                        live.configure(wanted[name])
                    else:
                        live.remove()
                except ValueError as error:
                    faults.append(str(error))
                live.save()
            if faults:
                raise ValueError("\n".join(faults))
            current = routes_of(config)
            routes = [current, *(former for former in self.store.routes() if former != current)]
            self.store.save_routes(routes)
            router = Router(routes, experiments)
        self.config, self.router, self._experiments = config, router, experiments
        self._stale = False

    def step(self, step: Step) -> Committed:
        """Commit all of `step`, or raise `OSError` and commit none of it."""
        if self._stale:
            self.reload(self.config, step.now)
        # If the commit fails, memory is ahead of the disk, and the next step loads that again.
        self._stale = True
        with self.store.transaction():
            outcome = self._apply(step)
        self._stale = False
        if step.steady is not None:
            self._offset = step.now - step.steady
        return outcome

    def _apply(self, step: Step) -> Committed:
        experiments, outcome = self._experiments, Committed()
        for live in experiments.values():
            live.now = step.now
        # A proof of an empty backlog that spans a step of the clock has no time.
        drained = {} if self._absorb_clock_step(step) else step.drained
        arrivals, unrouted = self.router.sort(step.messages)
        self._note_losses(step, unrouted)
        for name, live in experiments.items():
            if name in step.published:
                live.forget_events(step.published[name])
            if name in step.findings:
                live.tell(step.findings[name])
            if name in arrivals:
                live.take(arrivals[name])
                outcome.acks[name], live.seen.acks = live.seen.acks, {}
                outcome.rejections[name], live.admission.rejections = live.admission.rejections, []
            if name in drained or live.closing:
                live.close_windows(drained.get(name))
            live.tick()
            if name in step.conclude:
                live.conclude()
        if step.retire_routes and len(routes := self.store.routes()) > 1:
            self.store.save_routes(routes[:1])
            self.router = Router(routes[:1], experiments)
        outcome.reports = self._refresh(step.refresh)
        waits = []
        for live in experiments.values():
            live.save()
            outcome.closing |= live.closing
            if live.changed:
                waits.append(self._next_refresh - time.monotonic())
            if live.deadline is not None:
                waits.append(live.deadline - step.now)
        outcome.due = 0.0 if outcome.closing else max(0.0, min(waits)) if waits else None
        return outcome

    def _absorb_clock_step(self, step: Step) -> bool:
        if step.steady is None or self._offset is None:
            return False
        seconds = step.now - step.steady - self._offset
        if abs(seconds) <= _CLOCK_STEP:
            return False
        log.warning("the clock stepped by %+.0f seconds; open windows keep their length", seconds)
        for name, live in self._experiments.items():
            live.windows.clock = self._clocks[name] = WindowClock()
            live.absorb_step(seconds)
        return True

    def _note_losses(self, step: Step, unrouted: int) -> None:
        if unrouted:
            # Nothing tells whose they were, but only a source reads topics of other forms.
            configs = self.config.experiments
            for config in [e for e in configs if e.sources] or configs:
                self._experiments[config.name].lose_unrouted(unrouted)
        if step.lost_session:
            prefixes = [self.config.broker.prefix, *self.router.former_prefixes]
            for name, live in self._experiments.items():
                # One that was added since had nothing in that session.
                own = [Topics(prefix, name).of("rewards") for prefix in prefixes]
                if any(topic_matches_sub(f, topic) for f in self.store.filters for topic in own):
                    live.lose_session(step.connected)

    def _refresh(self, forced: bool) -> dict[str, Report]:
        start = time.monotonic()
        everything = forced or start >= self._next_refresh
        phases = start >= self._next_phase
        reports = {}
        for name, live in self._experiments.items():
            if live.changed and (everything or live.urgent or (live.tested and phases)):
                snapshot = live.refresh()
                history = live.history.ending_with(snapshot.point)
                reports[name] = Report(snapshot, history, tuple(live.state.events))
        if everything and reports:
            # However many experiments there are, verdicts get at most half of the time.
            self._next_refresh = start + max(REFRESH, 2 * (time.monotonic() - start))
        if reports:
            # In a backlog every commit ends a phase. Verdicts for those get a twentieth of it.
            self._next_phase = start + 20 * (time.monotonic() - start)
        return reports

    def close(self) -> None:
        self.store.close()
