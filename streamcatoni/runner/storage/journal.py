"""An `Experiment` kept on disk: a checkpoint, and a short journal of the samples since."""

import logging
import sqlite3
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from streamcatoni.experiment.events import Event, PhaseEnded
from streamcatoni.experiment.experiment import Experiment

# A checkpoint costs about a millisecond an arm; these bound what a restart has to replay.
_MAX_ENTRIES = 256
_MAX_BYTES = 2**21
_ENTRY = msgspec.msgpack.Decoder(dict[str, bytes])

log = logging.getLogger("streamcatoni.runner")


class Journal:
    """The stored experiment with the given key. Its methods run inside the caller's transaction.

    Attributes
    ----------
    replayed
        What replaying the journal caused. Every decision forces a checkpoint, so this holds
        nothing but phases unless another release wrote the journal.
    failure
        Set if the statistics raised. Samples are then still journalled, so none is lost, and are
        tried again at the next start.

    """

    def __init__(self, db: sqlite3.Connection, key: int) -> None:
        self._db = db
        self._key = key
        self._entries = self._bytes = 0
        self.failure: str | None = None
        [data] = db.execute("SELECT data FROM checkpoints WHERE experiment = ?", (key,)).fetchone()
        self.experiment = Experiment.from_bytes(data)
        self.replayed: list[Event] = []
        entries = "SELECT data FROM journal WHERE experiment = ? ORDER BY position"
        for [entry] in db.execute(entries, (key,)):
            self.replayed += self._apply(entry)

    def observe(self, samples: Mapping[str, Sequence[float]]) -> tuple[Event, ...]:
        """Record one batch of samples and add it to the experiment."""
        packed = {arm: np.array(values, "<f8").tobytes() for arm, values in samples.items()}
        entry = msgspec.msgpack.encode(packed)
        events = self._apply(entry)
        due = self._entries > _MAX_ENTRIES or self._bytes > _MAX_BYTES
        if self.failure is None and (due or any(not isinstance(e, PhaseEnded) for e in events)):
            self.checkpoint()
        else:
            row = (self._key, self._entries, entry)
            self._db.execute("INSERT INTO journal VALUES (?, ?, ?)", row)
        return events

    def checkpoint(self) -> None:
        """Store the experiment whole, and empty the journal."""
        if self.failure is None:
            write_checkpoint(self._db, self._key, self.experiment)
            self._entries = self._bytes = 0

    def _apply(self, entry: bytes) -> tuple[Event, ...]:
        self._entries += 1
        self._bytes += len(entry)
        if self.failure is not None:
            return ()
        samples = {arm: np.frombuffer(data, "<f8") for arm, data in _ENTRY.decode(entry).items()}
        try:
            return self.experiment.observe_batch(samples)
        except Exception as error:
            log.exception("the statistics failed; samples are kept for the next start")
            self.failure = f"the statistics failed with {error!r}; samples are still stored"
            return ()


def write_checkpoint(db: sqlite3.Connection, key: int, experiment: Experiment) -> None:
    db.execute("REPLACE INTO checkpoints VALUES (?, ?)", (key, experiment.to_bytes()))
    db.execute("DELETE FROM journal WHERE experiment = ?", (key,))
