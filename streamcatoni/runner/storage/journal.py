"""An `Experiment` kept on disk: a checkpoint, and a short journal of what it was told since."""

import logging
import sqlite3
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamcatoni.estimators.storage import floats_from_bytes, floats_to_bytes
from streamcatoni.experiment.events import Event, PhaseEnded
from streamcatoni.experiment.experiment import Events, Experiment
from streamcatoni.experiment.findings import Finding
from streamcatoni.runner.storage.checksums import seal, unseal

# A checkpoint costs about a millisecond an arm; these bound what a restart has to replay.
_MAX_ENTRIES = 256
_MAX_BYTES = 2**21

log = logging.getLogger("streamcatoni.runner")


class OrderedSamples(msgspec.Struct, array_like=True, tag="rows"):
    """Samples in order: little-endian positions among the arms, and doubles. NaN is missing."""

    arms: bytes
    rewards: bytes
    columns: dict[str, bytes]

    @classmethod
    def of(
        cls,
        arms: ArrayLike,
        rewards: Sequence[float | None],
        columns: Mapping[str, Sequence[float | None]],
    ) -> "OrderedSamples":
        packed = {name: floats_to_bytes(values) for name, values in columns.items()}
        return cls(np.array(arms, "<u4").tobytes(), floats_to_bytes(rewards), packed)

    def apply(self, experiment: Experiment) -> Events:
        arms = np.frombuffer(self.arms, "<u4").astype(np.intp)
        columns = {name: floats_from_bytes(data) for name, data in self.columns.items()}
        return experiment.observe_indexed(arms, floats_from_bytes(self.rewards), columns or None)


class UnorderedSamples(msgspec.Struct, array_like=True, tag="batch"):
    """Each arm's samples with no order between the arms, which is all that format 1 kept."""

    rewards: dict[str, bytes]

    def apply(self, experiment: Experiment) -> Events:
        return experiment.observe_batch({a: floats_from_bytes(x) for a, x in self.rewards.items()})


class Findings(msgspec.Struct, array_like=True, tag="report"):
    findings: list[Finding]

    def apply(self, experiment: Experiment) -> Events:
        return experiment.report(self.findings)


class EndBlock(msgspec.Struct, array_like=True, tag="end_block"):
    def apply(self, experiment: Experiment) -> Events:
        experiment.end_block()
        return ()


class TestNow(msgspec.Struct, array_like=True, tag="test_now"):
    def apply(self, experiment: Experiment) -> Events:
        return experiment.test_now()


class Conclude(msgspec.Struct, array_like=True, tag="conclude"):
    def apply(self, experiment: Experiment) -> Events:
        return experiment.conclude()


Entry = OrderedSamples | UnorderedSamples | Findings | EndBlock | TestNow | Conclude
_ENTRY = msgspec.msgpack.Decoder(Entry)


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

    def __init__(self, db: sqlite3.Connection, key: int, entries: int) -> None:
        self._db = db
        self._key = key
        self.entries = self._bytes = 0
        self.failure: str | None = None
        found = db.execute("SELECT data FROM checkpoints WHERE experiment = ?", (key,)).fetchone()
        query = "SELECT data FROM journal WHERE experiment = ? ORDER BY position"
        stored = [unseal(data) for [data] in db.execute(query, (key,))]
        if found is None or not isinstance(found[0], bytes) or len(stored) != entries:
            raise sqlite3.DatabaseError("a checkpoint or a part of its journal is gone")
        self.experiment = Experiment.from_bytes(found[0])
        self.replayed: list[Event] = []
        for data in stored:
            self.replayed += self._apply(_ENTRY.decode(data), len(data))

    def add(self, entry: Entry) -> Events:
        """Record an entry, and apply it to the experiment."""
        data = msgspec.msgpack.encode(entry)
        events = self._apply(entry, len(data))
        due = self.entries > _MAX_ENTRIES or self._bytes > _MAX_BYTES
        if self.failure is None and (due or any(not isinstance(e, PhaseEnded) for e in events)):
            self.checkpoint()
        else:
            row = (self._key, self.entries, seal(data))
            self._db.execute("INSERT INTO journal VALUES (?, ?, ?)", row)
        return events

    def checkpoint(self) -> None:
        """Store the experiment whole, and empty the journal."""
        if self.failure is None:
            write_checkpoint(self._db, self._key, self.experiment)
            self.entries = self._bytes = 0

    def _apply(self, entry: Entry, size: int) -> Events:
        self.entries += 1
        self._bytes += size
        if self.failure is not None:
            return ()
        try:
            return entry.apply(self.experiment)
        except Exception as error:
            log.exception("the statistics failed; samples are kept for the next start")
            self.failure = f"the statistics failed with {error!r}; samples are still stored"
            return ()


def write_checkpoint(db: sqlite3.Connection, key: int, experiment: Experiment) -> None:
    db.execute("REPLACE INTO checkpoints VALUES (?, ?)", (key, experiment.to_bytes()))
    db.execute("DELETE FROM journal WHERE experiment = ?", (key,))
