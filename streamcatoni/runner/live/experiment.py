"""One experiment in a runner: from decoded items to counted samples."""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from streamcatoni.checks import listing
from streamcatoni.experiment.events import Event, Finished, PhaseEnded
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.runner.config import ExperimentConfig
from streamcatoni.runner.live.routing import Arrivals
from streamcatoni.runner.live.windows import CLOSE_AT_ONCE, Drained, Windows
from streamcatoni.runner.storage.journal import write_checkpoint
from streamcatoni.runner.storage.saved import IntakeState, SavedExperiment
from streamcatoni.runner.storage.seen import SeenItems
from streamcatoni.runner.wire.items import Item, Kind, RejectedItem
from streamcatoni.runner.wire.snapshot import Snapshot

MAX_AHEAD = 300.0
"""Seconds by which a `ts` may be ahead of the runner's clock, unless the grace period is longer."""
_REPORTS_A_SECOND = 5
_IDLE_WRITE = 10.0
"""An idle experiment stores its proof of an empty backlog each grace period, or this if longer."""

log = logging.getLogger("streamcatoni.runner")


class LiveExperiment(SavedExperiment):
    """An experiment that takes items. Every method runs inside the caller's transaction.

    Attributes
    ----------
    changed
        Whether there is anything that the last snapshot lacks.
    urgent
        Whether that includes the end of a phase.
    closing
        Whether more windows are over than one commit could close.
    rejections
        A sample of what was rejected, as events. The reader clears it.

    """

    def __init__(self, db: sqlite3.Connection, config: ExperimentConfig, now: float) -> None:
        _create(db, config, now)
        super().__init__(db, config.name)
        self._db = db
        self._config = config
        self._arms = frozenset(config.arms)
        self._second = self._reported = 0
        self.changed = self.urgent = True
        self.closing = False
        self._stored_drain = self.progress.drained
        self.rejections: list[dict[str, Any]] = []
        counts = self.progress.counts
        self.ledger = SeenItems(db, self.key, counts)
        self._windows = None
        if config.window is not None:
            self._windows = Windows(
                db,
                self.key,
                counts,
                self.progress.losses,
                length=config.window,
                grace=config.grace,
                aggregate=config.aggregate,
                drained=self.progress.drained,
            )
        self._reconfigure(now)

    def _reconfigure(self, now: float) -> None:
        config, experiment = self._config, self.journal.experiment
        fixed = {
            "arms": (sorted(map(str, experiment.arms)), sorted(map(str, config.arms))),
            "window": (self.progress.window, config.window),
            "aggregate": (self.progress.aggregate, config.aggregate),
        }
        before = experiment.settings
        try:
            for key, (stored, wanted) in fixed.items():
                if stored != wanted:
                    raise ValueError(
                        f"{key} cannot change in a running experiment, from {stored!r} to "
                        f"{wanted!r}; start a new experiment"
                    )
            events = [*self.journal.replayed, *experiment.reconfigure(**config.options)]
        except ValueError as error:
            raise ValueError(f"experiment {self.name!r}: {error} under another name") from None
        if experiment.settings != before:
            self.progress.losses.at_decision = None
            if experiment.done or len(experiment.active) < len(experiment.arms):
                self._note_decision()
        if experiment.settings != before or any(not isinstance(e, PhaseEnded) for e in events):
            self._note(events)
            self.journal.checkpoint()
            self._save(now)

    def take(self, arrivals: Arrivals, now: float) -> None:
        """Count the items of one batch, each at most once."""
        self.progress.counts.duplicates += arrivals.replayed
        exposures = self._admit("exposures", arrivals.exposures, now)
        rewards = self._admit("rewards", arrivals.rewards, now)
        if self._windows is not None:
            self._windows.add(exposures, rewards, now)
        else:
            samples: defaultdict[str, list[Any]] = defaultdict(list)
            for item in rewards:
                samples[str(item.arm)].append(item.reward)
            self._observe(samples)
        self._save(now)

    def close_windows(self, drained: Drained | None, now: float) -> None:
        """Make samples of the windows that are over, given when the backlog was last empty."""
        if self._windows is None:
            return
        if drained is not None:
            self._windows.mark_drained(drained)
            self.progress.drained = drained.time
        closed, samples = self._windows.close()
        self.closing = closed == CLOSE_AT_ONCE
        if closed:
            self._observe(samples)
            self._save(now)
        elif self.progress.drained - self._stored_drain >= max(self._config.grace, _IDLE_WRITE):
            self._write()

    def conclude(self, now: float) -> None:
        """End an experiment whose data have run out."""
        self._note(self.journal.experiment.conclude())
        self.journal.checkpoint()
        self._save(now)

    def forget_events(self, published: int) -> None:
        """Drop the events up to number `published`, which the broker has confirmed."""
        self.progress.events = [e for e in self.progress.events if e["number"] > published]
        self._write()

    def refresh(self) -> Snapshot:
        """Take a snapshot, and add it to the history."""
        self.changed = self.urgent = False
        snapshot = self.snapshot()
        self.history.record(snapshot.point)
        return snapshot

    def _admit(self, kind: Kind, items: list[Item], now: float) -> list[Item]:
        """Return the items that are valid and new, after marks for rewards that windows lose."""
        # A bad item uses up its seq, or its producer would resend it for ever. It does not use up
        # its id, so that it can be corrected.
        valid, lost = [], []
        for item in self.ledger.new_by_seq(items):
            if fault := self._fault(kind, item, now):
                self._reject(kind, item, *fault, now)
                if kind == "rewards" and self._windows is not None:
                    if item.unit is None:
                        self.progress.losses.nameless += 1
                    else:
                        ts = None if self._is_ahead(item, now) else item.ts
                        lost.append(Item(unit=item.unit, ts=ts, id=item.id))
            else:
                valid.append(item)
        fresh = self.ledger.new_by_id(kind, valid)
        self.progress.counts.accepted += len(fresh)
        return lost + fresh if lost else fresh

    def _is_ahead(self, item: Item, now: float) -> bool:
        return item.ts is not None and item.ts > now + max(MAX_AHEAD, self._config.grace)

    def _fault(self, kind: Kind, item: Item, now: float) -> tuple[str, str] | None:
        """Return the code and the reason for which this experiment cannot use `item`, if any."""
        if type(item) is RejectedItem:
            return item.code, item.reason
        if kind == "rewards" and item.reward is None:
            return "reward", "reward is missing or null"
        if self._windows is not None:
            if item.unit is None:
                return "unit", "unit is missing or null, and this experiment counts units"
            if self._is_ahead(item, now):
                return "ts", f"ts {item.ts:.0f} is in the future; it must be in Unix seconds"
            if kind == "rewards":
                return None
        elif kind == "exposures":
            return "unit", "this experiment has no window, so it takes no exposures"
        if item.arm in self._arms:
            return None
        if item.arm is None:
            return "arm", "arm is missing or null"
        if str(item.arm) in self._arms:
            return None
        return "arm", f"arm must be one of {listing(self._config.arms)}, got {item.arm!r}"

    def _reject(self, kind: Kind, item: Item, code: str, reason: str, now: float) -> None:
        counts = self.progress.counts
        counts.rejected += 1
        counts.reasons[code] = counts.reasons.get(code, 0) + 1
        if int(now) != self._second:
            self._second, self._reported = int(now), 0
        if self._reported < _REPORTS_A_SECOND:
            self._reported += 1
            known = {f: v for f in ("id", "producer", "seq") if (v := getattr(item, f)) is not None}
            self.rejections.append(
                {"event": "rejected", "kind": kind, "code": code, "reason": reason, **known}
            )
            if self._reported == 1:
                log.warning("%s: rejected among %s: %s %s", self.name, kind, reason, known or "")

    def _observe(self, samples: Mapping[str, Sequence[float]]) -> None:
        if samples:
            self._note(self.journal.observe(samples))

    def _note(self, events: Iterable[Event]) -> None:
        """Queue the decisions among `events` for publication."""
        for event in events:
            self.urgent = True
            if isinstance(event, PhaseEnded):
                continue
            self._note_decision()
            self.progress.announced += 1
            document = {**event.to_dict(), "number": self.progress.announced}
            log.info("%s: %s", self.name, msgspec.json.encode(document).decode())
            if isinstance(event, Finished):
                document["verdict"] = self.snapshot().verdict.to_dict()
            self.progress.events.append(document)

    def _note_decision(self) -> None:
        # Missing items are left out: they may yet arrive, and count here if they come too late.
        losses = self.progress.losses
        with suppress(Exception):  # The snapshot reports a verdict that fails.
            losses.at_decision = losses.at_decision or losses.excess(self.journal.experiment)

    def _save(self, now: float) -> None:
        self.changed = True
        self.progress.updated = now
        self._write()

    def _write(self) -> None:
        self._stored_drain = self.progress.drained
        progress = msgspec.json.encode(self.progress).decode()
        self._db.execute("UPDATE experiments SET progress = ? WHERE key = ?", (progress, self.key))


def _create(db: sqlite3.Connection, config: ExperimentConfig, now: float) -> None:
    """Store an empty experiment, unless there is one of that name."""
    progress = msgspec.json.encode(IntakeState(config.window, config.aggregate, now)).decode()
    added = db.execute(
        "INSERT OR IGNORE INTO experiments (name, progress) VALUES (?, ?)", (config.name, progress)
    )
    if added.rowcount:
        write_checkpoint(db, added.lastrowid or 0, Experiment(config.arms, **config.options))
