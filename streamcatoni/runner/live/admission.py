"""Which items an experiment takes: those that are valid, and that it has not seen."""

import logging
from typing import Any

from streamcatoni.checks import listing
from streamcatoni.runner.config import ExperimentConfig
from streamcatoni.runner.storage.saved import IntakeState
from streamcatoni.runner.storage.seen import SeenItems
from streamcatoni.runner.wire.items import Item, Kind, RejectedItem

MAX_AHEAD = 300.0
"""Seconds by which a `ts` may be ahead of the runner's clock, unless the grace period is longer."""
_REPORTS_A_SECOND = 5

log = logging.getLogger("streamcatoni.runner")


class Admission:
    """Checks one experiment's items. `rejections` is a sample of events; the reader clears it."""

    def __init__(self, config: ExperimentConfig, state: IntakeState, seen: SeenItems) -> None:
        self._config, self._state, self._seen = config, state, seen
        self._arms = frozenset(config.arms)
        self._second = self._reported = 0
        self.rejections: list[dict[str, Any]] = []

    def admit(self, kind: Kind, items: list[Item], now: float) -> list[Item]:
        """Return the items that are valid and new, after marks for rewards that windows lose."""
        # A bad item uses up its seq, or its producer would resend it for ever. It does not use up
        # its id, so that it can be corrected.
        valid, lost = [], []
        for item in self._seen.new_by_seq(items):
            if fault := self._fault(kind, item, now):
                self._reject(kind, item, *fault, now)
                if kind == "rewards" and self._config.window is not None:
                    if item.unit is None:
                        self._state.losses.nameless += 1
                    else:
                        ts = None if self._is_ahead(item, now) else item.ts
                        lost.append(Item(unit=item.unit, ts=ts, id=item.id))
            else:
                valid.append(item)
        fresh = self._seen.new_by_id(kind, valid)
        self._state.counts.accepted += len(fresh)
        return lost + fresh if lost else fresh

    def _is_ahead(self, item: Item, now: float) -> bool:
        return item.ts is not None and item.ts > now + max(MAX_AHEAD, self._config.grace)

    def _fault(self, kind: Kind, item: Item, now: float) -> tuple[str, str] | None:
        """Return the code and the reason for which this experiment cannot use `item`, if any."""
        if type(item) is RejectedItem:
            return item.code, item.reason
        if kind == "rewards" and item.reward is None:
            return "reward", "reward is missing or null"
        if self._config.window is not None:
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
        counts = self._state.counts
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
                log.warning(
                    "%s: rejected among %s: %s %s", self._config.name, kind, reason, known or ""
                )
