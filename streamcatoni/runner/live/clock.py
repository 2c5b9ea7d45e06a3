"""Which windows are over, by the runner's clock, the senders' clocks and the broker's backlog."""

import math
from collections import deque
from typing import NamedTuple

from streamcatoni.runner.wire.items import Item

_BACKFILL_PAUSE = 60.0
"""A backfill is over after a silence of this long, or of the grace period if that is longer."""
_RESEND_TIME = 60.0
"""After an outage producers get the grace period, up to this, to come back and resend."""

Limits = tuple[float, float]


class Drained(NamedTuple):
    """All that the broker took in before `time` has been read, on a connection that old by then."""

    time: float
    connected_for: float = math.inf


class WindowClock:
    """How far one experiment's events have got. It is kept in memory only, and outlives reloads."""

    def __init__(self) -> None:
        self._drained = Drained(-math.inf, connected_for=-math.inf)
        # The latest event time that was not in the future, and when such an event last arrived.
        self._newest = self._heard = -math.inf
        # A sliding minimum of the times of backfilled events, as (expiry, time), both ascending.
        self._backfill: deque[tuple[int, float]] = deque()

    def note(self, items: list[Item], now: float, grace: float) -> None:
        """Take the times of items that were received at `now`."""
        past = [ts for item in items if (ts := now if item.ts is None else item.ts) <= now]
        if not past:
            return
        self._newest, self._heard = max(self._newest, *past), now
        if (oldest := min(past)) < now - grace:
            while self._backfill and self._backfill[-1][1] >= oldest:
                self._backfill.pop()
            # Whole seconds bound the length of the queue.
            expiry = math.ceil(now + max(grace, _BACKFILL_PAUSE))
            if not self._backfill or self._backfill[-1][0] < expiry:
                self._backfill.append((expiry, oldest))

    def mark_drained(self, drained: Drained) -> None:
        self._drained = drained
        while self._backfill and self._backfill[0][0] <= drained.time:
            self._backfill.popleft()

    def limits(self, length: float, grace: float) -> tuple[Limits, Limits] | None:
        """Return two pairs of limits on when a window was opened and its exposure received.

        It is over if it meets both of the first pair, and either of the second.
        """
        if self._drained.connected_for < min(grace, _RESEND_TIME):
            return None
        settled = self._drained.time - grace
        # While events keep coming their own times lead, so that a backfill is not overtaken by
        # the clock. Once they pause, the clock does.
        horizon = settled if self._heard <= settled else min(settled, self._newest - grace)
        # Live events say nothing of how far a backfill has got; the oldest that still arrive do.
        # They hold a window no longer than a live one stays open, or one bad clock would stall all.
        reached = self._backfill[0][1] - grace if self._backfill else math.inf
        return (horizon - length, settled), (reached - length, settled - length)
