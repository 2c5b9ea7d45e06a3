"""Which items an experiment takes: those that are valid, and that it has not seen."""

import logging
import reprlib
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from streamcatoni.checks import listing
from streamcatoni.runner.storage.records import increase
from streamcatoni.runner.storage.saved import SavedExperiment
from streamcatoni.runner.storage.seen import SeenItems
from streamcatoni.runner.wire.items import Item, Kind, Reading, RejectedItem, SkippedItem

MAX_AHEAD = 300.0
"""Seconds by which a `ts` may be ahead of the runner's clock, unless the grace period is longer."""
_REPORTS_A_SECOND = 5

Fault = tuple[str, str]

log = logging.getLogger("streamcatoni.runner")


class Admission:
    """Checks one experiment's items. `rejections` is a sample of events; the reader clears it."""

    def __init__(self, saved: SavedExperiment, seen: SeenItems) -> None:
        self._name, self._state, self._seen = saved.name, saved.state, seen
        self._arms = dict.fromkeys(map(str, saved.experiment.arms))
        self._windowed = saved.state.window is not None
        self._columns, self._covariates = saved.columns, saved.covariates
        self._metrics = [name for name in saved.columns if name not in saved.covariates]
        self._second = self._reported = 0
        self.rejections: list[dict[str, Any]] = []

    def admit(self, kind: Kind, items: list[Item], now: float) -> list[Item]:
        """Return the items that are valid and new, after marks for rewards that windows lose."""
        # A bad item uses up its seq, or its producer would resend it for ever. It does not use up
        # its id, so that it can be corrected.
        valid, lost, arms = [], [], self._arms
        plain = kind == "rewards" and not self._windowed
        for item in self._seen.new_by_seq(items, now):
            if (
                plain
                and item.arm in arms
                and item.reward is not None
                and not (item.values or item.metric)
            ):
                valid.append(item)
            elif type(item) is SkippedItem:
                self._state.counts.skipped += 1
            elif fault := self._fault(kind, item, now):
                self._reject(kind, item, *fault, now)
                if kind == "rewards" and self._windowed and self._is_meant(item.metric):
                    lost += self._mark(item, now)
            else:
                valid.append(item)
        fresh = self._seen.new_by_id(kind, valid)
        self._state.counts.accepted += len(fresh)
        losses = self._state.losses
        if not (losses.unnumbered or self._seen.all_numbered):
            losses.unnumbered = any(item.seq is None or not item.producer for item in fresh)
        return lost + fresh if lost else fresh

    def _is_meant(self, metric: str | None) -> bool:
        """Tell whether a reward is for this experiment's samples, perhaps under a misspelt name."""
        return metric is None or _resembles(metric, tuple(self._metrics))

    def _mark(self, item: Item, now: float) -> list[Item]:
        """Return what tells a unit that it lacks this reward."""
        if item.unit is None:
            self._state.losses.nameless += 1
            return []
        ts = None if self._is_ahead(item, now) else item.ts
        # A device whose readings are all bad must not stay out of the experiment for that.
        opens = type(item) in (Reading, RejectedItem) and item.arm is not None
        return [
            (Reading if opens else Item)(item.arm if opens else None, None, item.unit, ts, item.id)
        ]

    def _is_ahead(self, item: Item, now: float) -> bool:
        return item.ts is not None and item.ts > now + max(MAX_AHEAD, self._state.operation.grace)

    def _fault(self, kind: Kind, item: Item, now: float) -> Fault | None:
        """Return the code and the reason for which this experiment cannot use `item`, if any."""
        if type(item) is RejectedItem:
            return item.code, item.reason
        if (item.metric is not None or item.values) and (fault := self._name_fault(kind, item)):
            return fault
        if kind == "rewards" and item.reward is None:
            return "reward", "reward is missing or null"
        if self._windowed:
            if item.unit is None:
                return "unit", "unit is missing or null, and this experiment counts units"
            if item.ts is not None and self._is_ahead(item, now):
                return "ts", f"ts is {item.ts - now:,.0f} seconds ahead of the runner's clock"
            if kind == "rewards" and type(item) is not Reading:
                return None
        elif kind == "exposures":
            return "unit", "this experiment has no window, so it takes no exposures"
        if item.arm is None:
            return "arm", "arm is missing or null"
        if str(item.arm) in self._arms:
            return None
        return "arm", f"arm must be one of {listing(self._arms)}, got {item.arm!r}"

    def _name_fault(self, kind: Kind, item: Item) -> Fault | None:
        if item.metric is not None:
            if kind == "exposures" or not self._windowed:
                return "metric", "only a reward with a window names a metric; use values"
            if item.metric not in self._metrics:
                known = listing(self._metrics) or "none"
                return "metric", f"there is no metric {item.metric!r}; the experiment has {known}"
        if kind == "exposures":
            allowed, what = self._covariates, "an exposure carries covariates"
        elif self._windowed and type(item) is not Reading:
            allowed, what = tuple(self._metrics), "a reward carries metrics and denominators"
        else:
            allowed, what = self._columns, "a reward carries the experiment's further values"
        if unknown := [name for name in item.values or () if name not in allowed]:
            return (
                "values",
                f"{what}, here {listing(allowed) or 'none'}; got {reprlib.repr(unknown)}",
            )
        return None

    def _reject(self, kind: Kind, item: Item, code: str, reason: str, now: float) -> None:
        counts = self._state.counts
        counts.rejected += 1
        increase(counts.reasons, code)
        counts.examples[code] = reason
        if int(now) != self._second:
            self._second, self._reported = int(now), 0
        if self._reported < _REPORTS_A_SECOND:
            self._reported += 1
            known = {f: v for f in ("id", "producer", "seq") if (v := getattr(item, f)) is not None}
            self.rejections.append(
                {"event": "rejected", "kind": kind, "code": code, "reason": reason, **known}
            )
            if self._reported == 1:
                log.warning("%s: rejected among %s: %s %s", self._name, kind, reason, known or "")


@lru_cache(maxsize=256)
def _resembles(name: str, names: tuple[str, ...]) -> bool:
    return bool(get_close_matches(name.casefold(), [each.casefold() for each in names]))
