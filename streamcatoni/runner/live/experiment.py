"""One experiment in a runner: from decoded items to counted samples."""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from streamcatoni.experiment.events import Event, Finished, PhaseEnded
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.findings import Finding
from streamcatoni.runner.config import ExperimentConfig
from streamcatoni.runner.live.admission import Admission
from streamcatoni.runner.live.losses import loss_findings
from streamcatoni.runner.live.windows import CLOSE_AT_ONCE, Drained, Windows
from streamcatoni.runner.storage.saved import IntakeState, SavedExperiment, create
from streamcatoni.runner.storage.seen import SeenItems
from streamcatoni.runner.storage.units import StoredUnits
from streamcatoni.runner.wire.items import Arrivals
from streamcatoni.runner.wire.snapshot import Snapshot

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

    """

    def __init__(self, db: sqlite3.Connection, config: ExperimentConfig, now: float) -> None:
        blank = IntakeState(config.window, config.aggregate, now)
        create(db, config.name, blank, Experiment(config.arms, **config.options))
        super().__init__(db, config.name)
        self._config = config
        self.changed = self.urgent = True
        self.closing = False
        self._findings: list[Finding] | None = None
        self._stored_drain = self.progress.drained
        self.seen = SeenItems(db, self.key, self.progress.counts)
        self.admission = Admission(config, self.progress, self.seen)
        self._windows = None
        if config.window is not None:
            units = StoredUnits(db, self.key)
            self._windows = Windows(units, self.progress, config.window, config.grace)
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
        if experiment.settings != before or any(not isinstance(e, PhaseEnded) for e in events):
            self._note(events)
            self.journal.checkpoint()
            self._save(now)
        self._report({})

    def take(self, arrivals: Arrivals, now: float) -> None:
        """Count the items of one batch, each at most once."""
        self.progress.counts.duplicates += arrivals.replayed
        exposures = self.admission.admit("exposures", arrivals.exposures, now)
        rewards = self.admission.admit("rewards", arrivals.rewards, now)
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
        self._report({})
        self.changed = self.urgent = False
        snapshot = self.snapshot()
        self.history.record(snapshot.point)
        return snapshot

    def _observe(self, samples: Mapping[str, Sequence[float]]) -> None:
        if samples:
            self._report(samples)
            self._note(self.journal.observe(samples))

    def _report(self, coming: Mapping[str, Sequence[float]]) -> None:
        """Tell the experiment what its losses amount to, once it has these samples too."""
        experiment, state = self.journal.experiment, self.progress
        findings = []
        if state.counts.rejected or state.counts.missing or state.losses.damaged:
            arms = experiment.verdict.arms
            samples = {str(a): s.n + len(coming.get(str(a), ())) for a, s in arms.items()}
            findings = loss_findings(state, samples, experiment.settings.contamination)
        if findings != self._findings:
            self._findings = findings
            self._note(experiment.report(findings))
            self.journal.checkpoint()
            self._write()

    def _note(self, events: Iterable[Event]) -> None:
        """Queue the decisions among `events` for publication."""
        for event in events:
            self.urgent = True
            if isinstance(event, PhaseEnded):
                continue
            self.progress.announced += 1
            document = {**event.to_dict(), "number": self.progress.announced}
            log.info("%s: %s", self.name, msgspec.json.encode(document).decode())
            if isinstance(event, Finished):
                document["verdict"] = self.snapshot().verdict.to_dict()
            self.progress.events.append(document)

    def _save(self, now: float) -> None:
        self.changed = True
        self.progress.updated = now
        self._write()

    def _write(self) -> None:
        self._stored_drain = self.progress.drained
        self.write()
