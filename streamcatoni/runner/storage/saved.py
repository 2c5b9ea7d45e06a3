"""An experiment as the state file holds it, and reading that file without a runner."""

import logging
import os
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from streamcatoni.experiment.experiment import Experiment
from streamcatoni.runner.storage.database import is_locked, reading
from streamcatoni.runner.storage.history import History
from streamcatoni.runner.storage.journal import Journal, write_checkpoint
from streamcatoni.runner.wire.snapshot import Counts, Point, Snapshot

log = logging.getLogger("streamcatoni.runner")


class Losses(msgspec.Struct):
    """The rewards that an experiment's windows have lost.

    Attributes
    ----------
    damaged
        For each arm, the closed windows that lack a reward.
    nameless
        Rejected rewards whose unit could not be read.
    waiting
        Rejected rewards whose unit is not exposed yet.
    at_decision
        The excess when a decision was taken, if there was one. Later samples dilute the losses,
        but do not take that decision again.

    """

    damaged: dict[str, int] = {}
    nameless: int = 0
    waiting: int = 0
    at_decision: str | None = None


class IntakeState(msgspec.Struct):
    """The stored part of an experiment beside its samples.

    `events` are those the broker has not confirmed, and `announced` numbers all there have been.
    `drained` is a time up to which the broker's backlog is known to have been read.
    """

    window: float | None
    aggregate: str
    updated: float
    counts: Counts = msgspec.field(default_factory=Counts)
    events: list[dict[str, Any]] = []
    announced: int = 0
    losses: Losses = msgspec.field(default_factory=Losses)
    drained: float = 0.0


class SavedExperiment:
    """One experiment of a state file."""

    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self._db, self.name = db, name
        query = "SELECT key, progress FROM experiments WHERE name = ?"
        self.key, progress = db.execute(query, (name,)).fetchone()
        self.progress = msgspec.json.decode(progress, type=IntakeState)
        self.journal = Journal(db, self.key)
        self.history = History(db, self.key)

    def write(self) -> None:
        progress = msgspec.json.encode(self.progress).decode()
        self._db.execute("UPDATE experiments SET progress = ? WHERE key = ?", (progress, self.key))

    def snapshot(self) -> Snapshot:
        """Describe the experiment. A verdict that fails must not take others down with it."""
        experiment, progress, problem = self.journal.experiment, self.progress, self.journal.failure
        try:
            verdict = experiment.verdict
            assign = (experiment.choice,) if experiment.done else experiment.active
        except Exception as error:
            log.exception("%s: the verdict could not be computed", self.name)
            problem = f"the verdict failed with {error!r}; samples are still stored"
            verdict = Experiment(experiment.arms, **experiment.settings.options).verdict
            assign = experiment.active
        return Snapshot(
            name=self.name,
            verdict=verdict,
            counts=msgspec.structs.replace(progress.counts, reasons=dict(progress.counts.reasons)),
            assign=tuple(map(str, assign)),
            done=experiment.done,
            window=progress.window,
            updated=progress.updated,
            problem=problem,
        )


def create(db: sqlite3.Connection, name: str, state: IntakeState, empty: Experiment) -> None:
    """Store an experiment, unless there is one of that name."""
    row = (name, msgspec.json.encode(state).decode())
    added = db.execute("INSERT OR IGNORE INTO experiments (name, progress) VALUES (?, ?)", row)
    if added.rowcount:
        write_checkpoint(db, added.lastrowid or 0, empty)


@dataclass(frozen=True)
class SavedState:
    """Every experiment of a state file, as of its last commit. `live` says a runner has it open."""

    live: bool
    snapshots: dict[str, Snapshot]
    histories: dict[str, tuple[Point, ...]]


def read_state(path: str | os.PathLike[str]) -> SavedState:
    """Read a state file without changing it, whether or not a runner is using it."""
    path = Path(path)
    snapshots, histories = {}, {}
    with reading(path) as db:
        for [name] in db.execute("SELECT name FROM experiments ORDER BY key").fetchall():
            saved = SavedExperiment(db, name)
            snapshots[name] = saved.snapshot()
            histories[name] = saved.history.ending_with(snapshots[name].point)
    return SavedState(is_locked(path), snapshots, histories)
