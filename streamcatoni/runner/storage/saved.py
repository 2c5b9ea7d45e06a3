"""An experiment as the state file holds it, and reading that file without a runner."""

import copy
import logging
import os
import sqlite3
from dataclasses import dataclass
from pathlib import Path

import msgspec

from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.settings import Arm, Settings
from streamcatoni.runner.storage.checksums import seal, unseal
from streamcatoni.runner.storage.database import is_locked, reading
from streamcatoni.runner.storage.history import History
from streamcatoni.runner.storage.journal import Journal, write_checkpoint
from streamcatoni.runner.storage.records import IntakeState
from streamcatoni.runner.wire.snapshot import Point, Snapshot

_STATE = msgspec.json.Decoder(IntakeState)

log = logging.getLogger("streamcatoni.runner")


class SavedExperiment:
    """One experiment of a state file.

    Attributes
    ----------
    columns, covariates
        The names that a sample has values for beside its reward, and the covariates among them.

    """

    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self._db, self.name = db, name
        found = db.execute("SELECT key, state FROM experiments WHERE name = ?", (name,)).fetchone()
        if found is None:
            raise sqlite3.DatabaseError(f"the experiment {name!r} is not in its index")
        self.key, self.state = found[0], _STATE.decode(unseal(found[1]))
        self.journal = Journal(db, self.key, self.state.entries)
        self.experiment = self.journal.experiment
        self.history = History(db, self.key)
        settings = self.experiment.settings
        self.columns, self.covariates = settings.columns, _covariates(settings)

    def write(self) -> None:
        self.state.entries = self.journal.entries
        state = seal(msgspec.json.encode(self.state))
        self._db.execute("UPDATE experiments SET state = ? WHERE key = ?", (state, self.key))

    def snapshot(self) -> Snapshot:
        """Describe the experiment. A verdict that fails must not take others down with it."""
        experiment, state, problem = self.experiment, self.state, self.journal.failure
        settings, operation = experiment.settings, state.operation
        try:
            verdict, trusted = experiment.verdict, experiment.trusted
            assign = self._served(experiment)
        except Exception as error:
            log.exception("%s: the verdict could not be computed", self.name)
            problem = f"the verdict failed with {error!r}; samples are still stored"
            blank = Experiment(experiment.arms, **settings.options)
            verdict, trusted = blank.verdict, False
            assign = experiment.active if operation.share else self._served(blank)
        return Snapshot(
            name=self.name,
            verdict=verdict,
            counts=copy.deepcopy(state.counts),
            assign=tuple(map(str, assign)),
            done=experiment.done,
            window=state.window,
            updated=state.times.updated,
            problem=problem,
            trusted=trusted,
            mode=operation.status,
            counting=not operation.removed,
            weights=operation.weights if isinstance(operation.weights, dict) else None,
            traffic=operation.traffic,
            max_samples=settings.max_samples,
            min_duration=operation.min_duration,
            outside=None if settings.control is None else str(settings.control),
            started=state.times.started,
            columns=self.columns,
            covariates=self.covariates,
        )

    def _served(self, experiment: Experiment) -> tuple[Arm, ...]:
        operation, control = self.state.operation, experiment.settings.control
        if operation.status == "running":
            return tuple(experiment.serving)
        if operation.status == "stopped" and operation.serve is not None:
            return (operation.serve,)
        if control is not None and (operation.status == "paused" or not experiment.trusted):
            return (control,)
        return (experiment.choice,)


def _covariates(settings: Settings) -> tuple[str, ...]:
    named = (metric.covariate for metric in settings.measured.values())
    return tuple(dict.fromkeys(filter(None, named)))


def stored_states(db: sqlite3.Connection) -> dict[str, IntakeState]:
    """Return the state of every experiment, the oldest first."""
    rows = db.execute("SELECT name, state FROM experiments ORDER BY key")
    return {name: _STATE.decode(unseal(state)) for name, state in rows}


def create(db: sqlite3.Connection, name: str, state: IntakeState, empty: Experiment) -> None:
    row = (name, seal(msgspec.json.encode(state)))
    added = db.execute("INSERT INTO experiments (name, state) VALUES (?, ?)", row)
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
        for name in stored_states(db):
            saved = SavedExperiment(db, name)
            snapshots[name] = saved.snapshot()
            histories[name] = saved.history.ending_with(snapshots[name].point)
    return SavedState(is_locked(path), snapshots, histories)
