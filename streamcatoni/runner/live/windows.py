"""Counting units: an exposure opens a window, and the rewards within it become one sample.

Every window has the same length and closes by time alone, never because a reward came. So the
units that have become samples are no richer in fast buyers than the rest.
"""

import math
import sys
from collections import defaultdict, deque
from typing import NamedTuple

from streamcatoni.runner.storage.saved import IntakeState
from streamcatoni.runner.storage.units import Reward, StoredUnits, Unit
from streamcatoni.runner.wire.items import Item

CLOSE_AT_ONCE = 20_000
"""The most windows that one commit closes."""
_BACKFILL_PAUSE = 60.0
"""A backfill is over after a silence of this long, or of the grace period if that is longer."""
_RESEND_TIME = 60.0
"""After an outage producers get the grace period, up to this, to come back and resend."""


class Drained(NamedTuple):
    """All that the broker took in before `time` has been read, on a connection that old by then."""

    time: float
    connected_for: float = math.inf


class Windows:
    """The units of one experiment. They are on disk; memory holds only a few clock readings.

    An item without a `ts` may have sat in a backlog, so its time is a range: from when the backlog
    was last proved empty, which is `drained` at the start, to its receipt.
    """

    def __init__(
        self, stored: StoredUnits, state: IntakeState, length: float, grace: float
    ) -> None:
        self._stored = stored
        self._counts, self._losses, self._aggregate = state.counts, state.losses, state.aggregate
        self._length = length
        self._grace = grace
        self._drained = Drained(state.drained, connected_for=-math.inf)
        # The latest event time that was not in the future, and when such an event last arrived.
        self._newest = -math.inf
        self._heard = -math.inf
        # A sliding minimum of the times of backfilled events, as (expiry, time), both ascending.
        self._backfill: deque[tuple[int, float]] = deque()

    def add(self, exposures: list[Item], rewards: list[Item], now: float) -> None:
        """Take new items that were received at `now`. A `reward` of None marks a rejected one."""
        self._note_times([*exposures, *rewards], now)
        units = self._stored.find({str(item.unit) for item in (*exposures, *rewards)})
        since = min(self._drained.time, now)
        changed = self._expose(units, exposures, since, now)
        unmatched = []
        for item in rewards:
            name, ts = str(item.unit), item.ts
            id = None if item.id is None else str(item.id)
            unit = units.get(name)
            if ts is not None:
                reward = Reward(name, ts, ts, True, item.reward, id)
            else:
                # It came after its exposure, even if that one's clock is ahead.
                latest = now if unit is None else max(now, unit.opened)
                reward = Reward(name, since, latest, False, item.reward, id)
            if unit is None:
                unmatched.append(reward)
                self._count_waiting(reward, 1)
            elif self._credit(unit, reward):
                changed[name] = unit
        self._stored.save(changed.values(), unmatched)

    def _note_times(self, items: list[Item], now: float) -> None:
        past = [ts for item in items if (ts := now if item.ts is None else item.ts) <= now]
        if not past:
            return
        self._newest, self._heard = max(self._newest, *past), now
        if (oldest := min(past)) < now - self._grace:
            while self._backfill and self._backfill[-1][1] >= oldest:
                self._backfill.pop()
            # Whole seconds bound the length of the queue.
            expiry = math.ceil(now + max(self._grace, _BACKFILL_PAUSE))
            if not self._backfill or self._backfill[-1][0] < expiry:
                self._backfill.append((expiry, oldest))

    def _expose(
        self, units: dict[str, Unit], exposures: list[Item], since: float, now: float
    ) -> dict[str, Unit]:
        """Open the windows of new units, with the rewards that waited for them."""
        opened = {}
        for item in exposures:
            name, arm, ts = str(item.unit), str(item.arm), item.ts
            if name in units:
                self._counts.conflicts += units[name].arm != arm
            elif ts is None:
                units[name] = opened[name] = Unit(name, arm, since, now, False, now)
            else:
                units[name] = opened[name] = Unit(name, arm, ts, ts, True, now)
        self._counts.open_windows += len(opened)
        if opened and (self._counts.unmatched or self._losses.waiting):
            for reward in self._stored.pop_unmatched(opened):
                self._credit(opened[reward.unit], reward)
                self._count_waiting(reward, -1)
        return opened

    def _count_waiting(self, reward: Reward, change: int) -> None:
        if reward.value is None:
            self._losses.waiting += change
        else:
            self._counts.unmatched += change

    def _credit(self, unit: Unit, reward: Reward) -> bool:
        """Add a reward to its unit if it may fall in the window. Tell whether the unit changed."""
        accepted = reward.value is not None
        if reward.earliest > unit.opened + self._length:
            self._counts.late += accepted
            return False
        # Times of receipt say little about which of two events came first.
        lead = self._grace if reward.stamped and unit.stamped else self._grace + self._length
        if reward.latest < unit.earliest - lead:
            self._counts.early += accepted
        elif unit.closed:
            self._counts.late += accepted
        elif reward.value is not None:
            # Forged rewards must not add up to infinity.
            total = unit.total + reward.value
            unit.total = max(-sys.float_info.max, min(total, sys.float_info.max))
            unit.rewards += 1
            if unit.lost and reward.id:
                unit.recover(reward.id)
            return True
        if unit.closed and not unit.lost:
            self._count_damaged(unit.arm)
        unit.lose(reward.id)
        return True

    def _count_damaged(self, arm: str) -> None:
        self._losses.damaged[arm] = self._losses.damaged.get(arm, 0) + 1

    def mark_drained(self, drained: Drained) -> None:
        self._drained = drained
        while self._backfill and self._backfill[0][0] <= drained.time:
            self._backfill.popleft()

    def close(self) -> tuple[int, dict[str, list[float]]]:
        """Close the windows that are over, oldest first. Return how many, and their samples."""
        if self._drained.connected_for < min(self._grace, _RESEND_TIME):
            return 0, {}
        settled = self._drained.time - self._grace
        # While events keep coming their own times lead, so that a backfill is not overtaken by
        # the clock. Once they pause, the clock does.
        horizon = settled if self._heard <= settled else min(settled, self._newest - self._grace)
        # Live events say nothing of how far a backfill has got; the oldest that still arrive do.
        # They hold a window no longer than a live one stays open, or one bad clock would stall all.
        reached = self._backfill[0][1] - self._grace if self._backfill else math.inf
        both = (horizon - self._length, settled)
        either = (reached - self._length, settled - self._length)
        due = self._stored.close(both, either, CLOSE_AT_ONCE)
        samples: defaultdict[str, list[float]] = defaultdict(list)
        for unit in due:
            if unit.lost:
                self._count_damaged(unit.arm)
            self._counts.empty_windows += not unit.rewards
            if self._aggregate == "sum":
                samples[unit.arm].append(unit.total)
            elif unit.rewards:
                samples[unit.arm].append(unit.total / unit.rewards)
        self._counts.open_windows -= len(due)
        return len(due), samples
