"""Counting units: an exposure opens a window, and the rewards within it become one sample.

Every window has the same length and closes by time alone, never because a reward came. So the
units that have become samples are no richer in fast buyers than the rest.
"""

from collections import Counter
from collections.abc import Collection

from streamcatoni.experiment.settings import REWARD
from streamcatoni.experiment.shares import note_counts
from streamcatoni.runner.live import aggregates
from streamcatoni.runner.live.balance import note_span
from streamcatoni.runner.live.clock import WindowClock
from streamcatoni.runner.live.losses import count_corrupt
from streamcatoni.runner.live.operation import is_counted
from streamcatoni.runner.storage.records import Aggregate, increase
from streamcatoni.runner.storage.saved import SavedExperiment
from streamcatoni.runner.storage.units import Reward, StoredUnits, Unit
from streamcatoni.runner.wire.items import Item, Reading

CLOSE_AT_ONCE = 20_000
"""The most windows that one commit closes."""


class Windows:
    """The units of one experiment. They are on disk.

    An item without a `ts` may have sat in a backlog, so its time is a range: from when the backlog
    was last proved empty to its receipt.
    """

    def __init__(self, saved: SavedExperiment, stored: StoredUnits, clock: WindowClock) -> None:
        self.stored, self.clock = stored, clock
        self._name, self._covariates, self._columns = saved.name, saved.covariates, saved.columns
        self._state = state = saved.state
        self._counts = state.counts
        self._length = state.window or 0.0
        self._arms = [str(arm) for arm in saved.experiment.arms]
        # A denominator that is no metric is summed.
        self._kinds = dict.fromkeys(saved.columns, Aggregate().kind)
        self._kinds |= {name: aggregate.kind for name, aggregate in state.aggregates.items()}

    def add(
        self, exposures: list[Item], rewards: list[Item], now: float, contending: Collection[str]
    ) -> None:
        """Take new items that were received at `now`. A `reward` of None marks a rejected one.

        Only a unit of a `contending` arm is at fault if it turns up in another: the experiment
        itself moves the rest.
        """
        state, items = self._state, [*exposures, *rewards]
        self.clock.note(items, now, state.operation.grace)
        units = self.stored.find({str(item.unit) for item in items})
        since = min(state.times.drained, now)
        if state.operation.share < 1:
            exposures = self._counted(exposures, units, since, 0.0)
            rewards = self._counted(rewards, units, since, self._length)
        readings = [item for item in rewards if type(item) is Reading]
        if not {item.arm for item in readings}.issubset(self._arms):
            rewards = self._since_joining(rewards, set(units))
            readings = [item for item in readings if item.arm in self._arms]
        opened, changed = self._expose(units, exposures + readings, since, now, contending)
        unmatched = []
        for item in rewards:
            name, ts = str(item.unit), item.ts
            id = None if item.id is None else str(item.id)
            unit = units.get(name)
            if ts is not None:
                reward = Reward(name, ts, ts, True, self._values(item), id, now)
            else:
                # It came after its exposure, even if that one's clock is ahead.
                latest = now if unit is None else max(now, unit.opened)
                reward = Reward(name, since, latest, False, self._values(item), id, now)
            if unit is None:
                unmatched.append(reward)
                self._count_waiting(reward, 1)
            elif self._credit(unit, reward, opening=type(item) is Reading):
                changed[name] = unit
        self.stored.add(opened.values(), unmatched)
        self.stored.update(unit for name, unit in changed.items() if name not in opened)

    def _counted(
        self, items: list[Item], units: dict[str, Unit], since: float, reach: float
    ) -> list[Item]:
        """Leave out the items of units that have no window and do not take part.

        An item that opens none may belong to an exposure, `reach` earlier, that has yet to come.
        """
        kept = []
        for item in items:
            time = (since if item.ts is None else item.ts) - reach * (type(item) is not Reading)
            if str(item.unit) in units or is_counted(self._state, self._name, item.unit, time):
                kept.append(item)
            else:
                self._counts.excluded += 1
        return kept

    def _since_joining(self, rewards: list[Item], joined: set[str]) -> list[Item]:
        """Leave out what a device read, on firmware that is no arm, before it had a window."""
        kept = []
        for item in rewards:
            if type(item) is Reading:
                if item.arm in self._arms:
                    joined.add(str(item.unit))
                elif str(item.unit) not in joined:
                    continue
            kept.append(item)
        return kept

    def _values(self, item: Item) -> dict[str, float] | None:
        if item.reward is None:
            return None
        values = {item.metric or REWARD: item.reward}
        for name, value in item.values.items() if item.values else ():
            if value is not None and name not in self._covariates:
                values.setdefault(name, value)
        return values

    def _expose(
        self,
        units: dict[str, Unit],
        exposures: list[Item],
        since: float,
        now: float,
        contending: Collection[str],
    ) -> tuple[dict[str, Unit], dict[str, Unit]]:
        """Open new units' windows, with the rewards that waited. Return those, and the crossed."""
        opened: dict[str, Unit] = {}
        crossed: dict[str, Unit] = {}
        first = self._state.units
        for item in exposures:
            name, arm, ts = str(item.unit), str(item.arm), item.ts
            if (unit := units.get(name)) is None:
                if ts is None:
                    unit = Unit(name, arm, since, now, False, now, first + len(opened))
                else:
                    unit = Unit(name, arm, ts, ts, True, now, first + len(opened))
                units[name] = opened[name] = unit
                if item.values:
                    given = ((key, item.values.get(key)) for key in self._covariates)
                    unit.summaries = {key: [1.0, x] for key, x in given if x is not None}
            elif unit.arm != arm and unit.arm in contending and self._cross(unit, ts or since):
                crossed[name] = unit
        if opened:
            self._count_exposed(opened.values(), now)
            if self._counts.unmatched or self._state.losses.waiting:
                for reward in self.stored.pop_unmatched(opened):
                    if self._came_before(reward, opened[reward.unit]):
                        self._counts.early += reward.values is not None
                    else:
                        self._credit(opened[reward.unit], reward, opening=False)
                    self._count_waiting(reward, -1)
        return opened, crossed

    def _came_before(self, reward: Reward, unit: Unit) -> bool:
        """Tell whether the runner's clock too puts a reward before the exposure, so none is wrong.

        An exposure without a `ts` may have been held up, but a device reports whether or not it has
        had one.
        """
        operation = self._state.operation
        start = min(unit.earliest, unit.received) - operation.grace
        return max(reward.latest, reward.received) < start and (unit.stamped or operation.mapped)

    def _cross(self, unit: Unit, time: float) -> bool:
        """Note that a unit was in a second arm at `time`. Tell whether the unit changed."""
        if unit.crossed or time > unit.opened + self._length:
            return False
        unit.crossed = True
        self._counts.conflicts += 1
        if unit.closed and not unit.lost:
            count_corrupt(self._state.losses, unit, crossed=True)
        return True

    def _count_exposed(self, units: Collection[Unit], now: float) -> None:
        state, balance = self._state, self._state.balance
        state.units += len(units)
        state.times.exposed = now
        self._counts.open_windows += len(units)
        for arm, count in Counter(unit.arm for unit in units).items():
            increase(self._counts.exposed, arm, count)
        if state.operation.share and balance.until is None:
            for arm, count in Counter(u.arm for u in units if u.earliest >= balance.since).items():
                increase(balance.exposed, arm, count)
            note_counts(balance.earlier, [balance.exposed.get(arm, 0) for arm in self._arms])

    def _count_waiting(self, reward: Reward, change: int) -> None:
        if reward.values is None:
            self._state.losses.waiting += change
        else:
            self._counts.unmatched += change

    def _credit(self, unit: Unit, reward: Reward, opening: bool) -> bool:
        """Add a reward to its unit if it may fall in the window. Tell whether the unit changed."""
        accepted, grace = reward.values is not None, self._state.operation.grace
        if reward.earliest > unit.opened + self._length:
            self._counts.late += accepted
            return False
        # Times of receipt say little about which of two events came first.
        lead = grace if reward.stamped and unit.stamped else grace + self._length
        if reward.latest < unit.earliest - lead:
            self._counts.early += accepted
            if opening:  # Any reading could have opened the window; an older one is not missed.
                return False
        elif unit.closed:
            self._counts.late += accepted
        elif reward.values is not None:
            if unit.summaries is None:
                unit.summaries = {}
            for name, value in reward.values.items():
                kind, summary = self._kinds[name], unit.summaries.get(name)
                unit.summaries[name] = aggregates.add(kind, summary, value, reward.latest)
            if unit.lost and reward.id:
                unit.recover(reward.id)
            return True
        if unit.closed and not (unit.lost or unit.crossed):
            count_corrupt(self._state.losses, unit, crossed=False)
        unit.lose(reward.id)
        return True

    def close(self) -> list[Unit]:
        """Close the windows that are over, and return them in the order of their exposures."""
        limits = self.clock.limits(self._length, self._state.operation.grace)
        due = self.stored.close(*limits, CLOSE_AT_ONCE) if limits else []
        self._counts.open_windows -= len(due)
        return due

    def measure(self, due: list[Unit]) -> dict[str, list[float | None]]:
        """Count closed windows, and return by name each one's value: None if it has none."""
        for arm, count in self._compared(due).items():
            increase(self._state.balance.closed, arm, count)
        return {name: self._column(name, due) for name in (REWARD, *self._columns)}

    def _column(self, name: str, due: list[Unit]) -> list[float | None]:
        summaries = [unit.summaries.get(name) if unit.summaries else None for unit in due]
        if name in self._covariates:
            return [summary[1] if summary else None for summary in summaries]
        aggregate = self._state.aggregates.get(name, Aggregate())
        values = [aggregates.result(aggregate.kind, summary) for summary in summaries]
        empty = [unit for unit, value in zip(due, values, strict=True) if value is None]
        for arm, count in self._compared(empty).items():
            increase(self._state.balance.empty.setdefault(name, {}), arm, count)
        if name == REWARD:
            self._counts.empty_windows += len(empty)
            for arm, count in Counter(unit.arm for unit in empty).items():
                increase(self._counts.empty_by_arm, arm, count)
        if aggregate.kind == "change":
            for unit, summary, value in zip(due, summaries, values, strict=True):
                if summary and value is not None:
                    note_span(self._state, name, unit, aggregates.span(summary))
        stand_in = aggregates.stand_in(aggregate)
        return [stand_in if value is None else value for value in values]

    def _compared(self, units: list[Unit]) -> Counter[str]:
        """Count by arm the units that were exposed while the arms were compared."""
        until = self._state.balance.until
        return Counter(unit.arm for unit in units if until is None or unit.position < until)
