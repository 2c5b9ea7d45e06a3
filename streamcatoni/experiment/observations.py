"""Everything that an experiment has seen: each arm's values, and the blocks that they came in."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.estimators.storage import floats_from_bytes, floats_to_bytes
from streamcatoni.experiment.blocks import BLOCK, Cutter, in_proportion
from streamcatoni.experiment.rewards import GATHER, ArmRewards
from streamcatoni.experiment.series import Blocks, Series, StoredSeries
from streamcatoni.experiment.settings import REWARD, Arm, Settings
from streamcatoni.maths.matched import Indexes

# The caps move at the first end of a block after the rows have grown by this factor.
_CAP_GROWTH = 1.25
# Blocks are bet on in groups of about this many rows, which stay in the processor's cache.
_GROUP = 1 << 15
# Values that need not be stored midway are folded in larger steps, which is quicker.
_LARGE_STEP = 1 << 17


class StoredBlocks(msgspec.Struct):
    cutter: Cutter
    open_arms: bytes
    open_rows: bytes
    rows: int
    next_cap: int
    together: bytes
    by_turns: bool
    horizon: float
    active: list[int]
    series: list[StoredSeries]


class Observations:
    """Rows are a table with a line for the reward, and one for each of the settings' columns.

    No result depends on how ordered rows are batched, or on when `catch_up` is called.

    Attributes
    ----------
    series
        Each metric's evidence, the reward's first. Empty if the settings allow no matched test.
    active
        The positions of the arms that set the caps. With none, the caps stay where they are.
    together
        For two arms, how many rewards of the first were in blocks that held the second.
    by_turns
        Whether the present bets include a block of turns.
    earlier_counts
        Each arm's count at some earlier times.
    horizon
        The most rewards that an arm was ever meant to get. It shapes the bets, so it never changes.
    """

    def __init__(
        self, settings: Settings, rewards: Mapping[Arm, ArmRewards], finished: bool = False
    ) -> None:
        self.settings, self.rewards, self.finished = settings, rewards, finished
        count, own = len(settings.arms), {REWARD: list(rewards.values())}
        measured = settings.measured if settings.matched else {}
        self.series = {n: Series(n, metric, count, own.get(n)) for n, metric in measured.items()}
        self.position = {arm: i for i, arm in enumerate(settings.arms)}
        self.active: Sequence[int] = range(count)
        self.together = np.zeros((count, count) if measured else (0, 0))
        self.by_turns, self.cutter = False, Cutter()
        self.earlier_counts: list[list[int]] = []
        self.horizon = ((not finished and settings.max_samples) or math.inf) / count
        self._names = (REWARD, *settings.columns)
        self._step = _LARGE_STEP if finished else GATHER
        self._waiting: list[tuple[Indexes, Floats]] = []
        self._waiting_rows = self._rows = self._next_cap = 0

    @property
    def counts(self) -> list[int]:
        return [seen.n for seen in self.rewards.values()]

    @property
    def samples(self) -> int:
        """The rows so far, with those whose reward lacks its denominator."""
        return sum(self.counts) + (int(self.series[REWARD].missing.sum()) if self.series else 0)

    @property
    def block_size(self) -> int:
        return BLOCK * max(2, len(self.active))

    @property
    def regressors(self) -> dict[str, Any]:
        self.catch_up()
        found = {name: s.adjustment and s.adjustment.regressor for name, s in self.series.items()}
        return {name: model for name, model in found.items() if model is not None}

    def reconfigure(self, settings: Settings) -> None:
        self.catch_up()
        self.settings = settings
        rates = [series.contamination for series in self.series.values()]
        for arm, seen in self.rewards.items():
            seen.assumptions = settings.assumptions[arm]
        for series, metric in zip(self.series.values(), settings.measured.values(), strict=False):
            series.set_metric(metric)
        if rates != [series.contamination for series in self.series.values()] and self._rows:
            self.follow(settings.arms)
            self.end_block()
            self._move_caps()
            for series in self.series.values():
                series.drop_outdated_bets()

    def add(self, arms: Indexes, table: Floats) -> None:
        """Take rows in order of time, with each arm as its position."""
        self._keep(arms, table)
        if not self.series:
            return self._fold()
        self._waiting.append((arms.astype(np.uint8), table))
        self._waiting_rows += len(arms)
        # Blocks can wait until they are read, but a fold that is due must not depend on that.
        if any(len(seen.fresh) >= self._step for seen in self.rewards.values()):
            self.catch_up()
        return None

    def add_unordered(self, rewards: Mapping[int, Floats]) -> None:
        """Take several arms' rewards that have no order between them."""
        seen, counts = list(self.rewards.values()), np.zeros(len(self.rewards), dtype=np.int64)
        if not self.series:
            for arm, values in rewards.items():
                seen[arm].extend(values)
            return self._fold()
        if len(rewards := {arm: values for arm, values in rewards.items() if len(values)}) < 2:
            return self._add_turn(rewards)
        self.end_block()
        counts[list(rewards)] = [len(values) for values in rewards.values()]
        arms, ends = in_proportion(counts, self.block_size)
        # Left in their own order, sorted lists would meet in lopsided blocks.
        rng, table = np.random.default_rng(self._rows), np.empty((len(self._names), len(arms)))
        table[1:] = np.nan
        for arm in sorted(rewards):
            table[0, arms == arm] = values = rng.permutation(rewards[arm])
            seen[arm].extend(values)
        self._bet(arms, table, ends, _LARGE_STEP if counts.max() > _LARGE_STEP else self._step)
        return self._fold()

    def catch_up(self, end_block: bool = False) -> None:
        """Bet on every block that has ended."""
        if self._waiting_rows <= self.cutter.open * (not end_block):
            return
        arms, table = self._waiting[0]
        if len(self._waiting) > 1:
            arms, table = (np.concatenate(p, axis=-1) for p in zip(*self._waiting, strict=True))
        known = self.cutter.open
        ends: Indexes = np.empty(0, dtype=np.intp)
        if len(arms) > known:
            ends, turns = self.cutter.cut(arms[known:], self.block_size)
            ends, self.by_turns = ends + known, self.by_turns or turns
        if end_block and self.cutter.end_block():
            ends = np.append(ends, len(arms))
        self._bet(arms, table, ends, self._step)
        closed = len(arms) - self.cutter.open
        self._waiting = [(arms[closed:].copy(), table[:, closed:].copy())] * bool(self.cutter.open)
        self._waiting_rows = self.cutter.open

    def end_block(self) -> None:
        self.catch_up(end_block=True)

    def follow(self, active: Sequence[Arm]) -> None:
        """Let these arms set the caps and the size of the blocks, from a new block on."""
        if (positions := [self.position[arm] for arm in active]) != list(self.active):
            self.end_block()
            self.active = positions

    def start_again(self) -> None:
        """Forget the bets of every metric, as those on turns prove nothing under drift."""
        for series in self.series.values():
            series.start_again()
        self.by_turns = False

    def stored(self) -> StoredBlocks | None:
        if not self.series:
            return None
        self.catch_up()
        arms, table = self._waiting[0] if self._waiting else (np.empty(0), np.empty(0))
        return StoredBlocks(
            self.cutter,
            arms.tobytes(),
            floats_to_bytes(table),
            self._rows,
            self._next_cap,
            floats_to_bytes(self.together),
            self.by_turns,
            self.horizon,
            list(self.active),
            [series.stored(name != REWARD) for name, series in self.series.items()],
        )

    def restore(self, stored: StoredBlocks) -> None:
        self.cutter, self._rows, self._next_cap = stored.cutter, stored.rows, stored.next_cap
        self.together = floats_from_bytes(stored.together).reshape(self.together.shape)
        self.by_turns, self.horizon, self.active = stored.by_turns, stored.horizon, stored.active
        table = floats_from_bytes(stored.open_rows).reshape(len(self._names), -1)
        self._waiting = [(np.frombuffer(stored.open_arms, np.uint8), table)]
        self._waiting_rows = self.cutter.open
        for series, entry in zip(self.series.values(), stored.series, strict=True):
            series.restore(entry)

    def _add_turn(self, rewards: Mapping[int, Floats]) -> None:
        """One arm's rewards alone keep their place in the stream."""
        for arm, values in rewards.items():
            for start in range(0, len(values), _LARGE_STEP):
                part = values[start : start + _LARGE_STEP]
                table = np.full((len(self._names), len(part)), np.nan)
                table[0] = part
                self.add(np.full(len(part), arm, dtype=np.uint8), table)

    def _keep(self, arms: Indexes, table: Floats) -> None:
        """Give each arm its values."""
        columns = dict(zip(self._names, table, strict=True))
        rows, rewards = list(_rows_by_arm(arms, len(self.rewards))), list(self.rewards.values())
        for arm, own in rows if not self.series else ():
            rewards[arm].extend(table[0].take(own))
        for series in self.series.values():
            kept = series.complete(columns)
            for arm, own in rows:
                present = own if kept is None else own[kept[own]]
                series.missing[arm] += len(own) - len(present)
                for part in filter(None, (series, series.denominator)):
                    part.values[arm].extend(columns[part.name].take(present))

    def _fold(self) -> None:
        """Keep memory bounded, when no reward waits in an open block."""
        for seen in self.rewards.values():
            if len(seen.fresh) >= self._step:
                seen.fold(seen.n, _LARGE_STEP)
                seen.fold(seen.n, self._step)

    def _bet(self, arms: Indexes, table: Floats, ends: Indexes, step: int) -> None:
        """Pass the blocks with these ends to each series, and move the caps when that is due."""
        count, first, start = len(self.rewards), 0, 0
        most_blocks = max(1, 4 * _GROUP // (count * (count + 1) * 8))
        while first < len(ends):
            wanted = min(self._next_cap - self._rows, _GROUP)
            last = min(int(ends.searchsorted(start + wanted)), len(ends) - 1)
            last = min(max(last, first), first + most_blocks - 1)
            stop, blocks = int(ends[last]), last + 1 - first
            cells = np.arange(blocks).repeat(np.diff(ends[first : last + 1], prepend=start))
            cells += np.multiply(arms[start:stop], blocks, dtype=np.intp)
            counts = np.bincount(cells, minlength=count * blocks).astype(np.float64)
            counts = counts.reshape(count, blocks)
            self.together += counts @ (counts.T > 0)
            columns = dict(zip(self._names, table[:, start:stop], strict=True))
            for series in self.series.values():
                series.add(Blocks(cells, counts, columns), step)
            self._rows += stop - start
            if self._rows >= self._next_cap:
                self._move_caps()
            first, start = last + 1, stop

    def _move_caps(self) -> None:
        self._next_cap = max(math.ceil(_CAP_GROWTH * self._rows), self._rows + BLOCK)
        stated = self.settings.stated_scale, self.settings.margin
        for name, series in self.series.items() if self.active else ():
            series.move_cap(self.active, *stated if name == REWARD else ())


def _rows_by_arm(arms: Indexes, count: int) -> Iterator[tuple[int, Indexes]]:
    if count <= 4:
        return ((arm, (arms == arm).nonzero()[0]) for arm in range(count))
    order = arms.astype(np.min_scalar_type(count)).argsort(kind="stable")
    ends = np.bincount(arms, minlength=count).cumsum().tolist()
    spans = enumerate(zip([0, *ends], ends, strict=False))
    return ((arm, order[start:stop]) for arm, (start, stop) in spans if start < stop)
