"""The runner without its network: a batch of messages in, one commit, and what to publish out."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamcatoni.experiment.findings import Finding
from streamcatoni.runner.config import Config
from streamcatoni.runner.live.experiment import LiveExperiment
from streamcatoni.runner.live.routing import Router
from streamcatoni.runner.live.windows import Drained
from streamcatoni.runner.storage.database import Store
from streamcatoni.runner.wire.items import Message
from streamcatoni.runner.wire.snapshot import Point, Snapshot

REFRESH = 0.5
"""Seconds between snapshots of an experiment that keeps changing."""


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
        Whether the broker has forgotten the runner, and so what it had queued for it.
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
    retire_routes: bool = False
    findings: Mapping[str, Sequence[Finding]] = field(default_factory=dict)


class Report(NamedTuple):
    """An experiment after a commit, with the events that the broker has yet to confirm."""

    snapshot: Snapshot
    history: tuple[Point, ...]
    events: tuple[dict[str, Any], ...]


@dataclass
class Outcome:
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
    """The experiments of one state file. It blocks, and belongs to the thread that built it."""

    def __init__(self, config: Config) -> None:
        self.store = Store(config.state)
        self._closing: set[str] = set()
        self._behind: set[str] = set()
        self._next_refresh = 0.0
        try:
            self.reload(config, time.time())
        except BaseException:
            self.store.close()
            raise

    def reload(self, config: Config, now: float) -> None:
        """Run the experiments of `config` from now on, or raise and change nothing."""
        router = Router(config)
        with self.store.transaction():
            experiments = self._load(config, now)
        self.config, self.router, self._experiments = config, router, experiments
        self._behind, self._closing = set(experiments), self._closing & experiments.keys()

    def _load(self, config: Config, now: float) -> dict[str, LiveExperiment]:
        return {e.name: LiveExperiment(self.store.db, e, now) for e in config.experiments}

    def step(self, step: Step) -> Outcome:
        """Commit all of `step`, or raise `OSError` and commit none of it."""
        arrivals = self.router.sort(step.messages)
        outcome = Outcome()
        with self._transaction(step.now):
            experiments = self._experiments
            for name, number in step.published.items():
                experiments[name].forget_events(number)
            for name, items in arrivals.items():
                live = experiments[name]
                live.take(items, step.now)
                outcome.acks[name], live.seen.acks = live.seen.acks, {}
                outcome.rejections[name], live.admission.rejections = live.admission.rejections, []
            closing = {*step.drained, *self._closing}
            for name in closing:
                experiments[name].close_windows(step.drained.get(name), step.now)
            self._closing = {name for name in closing if experiments[name].closing}
            for name in step.conclude:
                experiments[name].conclude(step.now)
            self._behind.update(
                n for n in (*arrivals, *closing, *step.conclude) if experiments[n].changed
            )
            outcome.reports = self._refresh(step.refresh)
        outcome.closing = bool(self._closing)
        if self._closing or self._behind:
            outcome.due = 0.0 if self._closing else max(0.0, self._next_refresh - time.monotonic())
        return outcome

    def _refresh(self, forced: bool) -> dict[str, Report]:
        start = time.monotonic()
        everything = forced or start >= self._next_refresh
        reports = {}
        for name in self._behind:
            live = self._experiments[name]
            if everything or live.urgent:
                snapshot = live.refresh()
                history = live.history.ending_with(snapshot.point)
                reports[name] = Report(snapshot, history, tuple(live.progress.events))
        self._behind -= reports.keys()
        if everything and reports:
            # However many experiments there are, verdicts get at most half of the time.
            self._next_refresh = start + max(REFRESH, 2 * (time.monotonic() - start))
        return reports

    @contextmanager
    def _transaction(self, now: float) -> Iterator[None]:
        try:
            with self.store.transaction():
                if not self._experiments:
                    self._experiments = self._load(self.config, now)
                    self._behind = set(self._experiments)
                yield
        except BaseException:
            # Memory is ahead of the disk now, so the next step loads the last commit again.
            self._experiments = {}
            raise

    def close(self) -> None:
        self.store.close()
