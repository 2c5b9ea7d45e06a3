"""Cuts a stream into the small blocks within which arms are compared."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamcatoni.maths.matched import Indexes

# A block has this many rewards for each active arm. Larger ones would let a change of the shares
# inside a block fake a difference.
BLOCK = 16
# So many successive runs of one arm, each of a block's share or more, are turns.
_RUNS = 4
_LONGEST_BLOCK = 1 << 17


class Cutter(msgspec.Struct):
    """Finds where blocks end, from the order of the arms alone and however that is batched.

    Attributes
    ----------
    open
        The rows in the block that has not ended.
    first
        Whether that is the first block. It may serve only to find a cap, so it is half as long.
    turns
        Whether the arms come in long runs. A block is then one turn of every arm.
    arm, run
        The arm of the latest row, and how many of its rows have come in succession.
    streak
        How many successive runs have gone against the present value of `turns`.
    had_turn
        The arms in the open block, while `turns`.
    longest
        Each arm's longest run that has ended, if it has had one of a block's share or more.
    """

    open: int = 0
    first: bool = True
    turns: bool = False
    arm: int = -1
    run: int = 0
    streak: int = 0
    had_turn: list[int] = []
    longest: dict[int, int] = {}

    def cut(self, arms: Indexes, size: int) -> tuple[Indexes, bool]:
        """The positions among further rows at which blocks end, and whether any was of turns."""
        starts = np.flatnonzero(arms[1:] != arms[:-1]) + 1
        if arms[0] != self.arm:
            starts = np.concatenate([[0], starts])
        lengths = np.diff(starts, prepend=-self.run)
        if len(ended := np.flatnonzero(long := lengths >= BLOCK)):
            self._note_runs(
                np.where(starts[ended], arms[starts[ended] - 1], self.arm), lengths[ended]
            )
        self.arm = int(arms[-1])
        self.run = len(arms) - int(starts[-1]) if len(starts) else self.run + len(arms)
        if not self.turns and not self.streak and not long[-1:].any() and not _streaks(long):
            return self._fill(0, len(arms), size), False
        ends: list[int] = []
        position, any_turns = 0, self.turns
        for start, was_long, arm in zip(
            starts.tolist(), long.tolist(), arms[starts].tolist(), strict=True
        ):
            self.streak = self.streak + 1 if was_long != self.turns else 0
            if self.streak < _RUNS and not self.turns:
                continue
            ends += self._fill(position, start, size).tolist()
            position = start
            if self.streak == _RUNS or arm in self.had_turn:
                ends += [start] * bool(self.end_block())
            if self.streak == _RUNS:
                self.turns, self.streak, any_turns = not self.turns, 0, True
            self.had_turn += [arm] * self.turns
        ends += self._fill(position, len(arms), size).tolist()
        return np.array(ends, dtype=np.intp), any_turns

    def longest_run(self, arm: int) -> int:
        return max(self.longest.get(arm, 0), self.run * (arm == self.arm))

    def _note_runs(self, arms: Indexes, lengths: Indexes) -> None:
        for arm in np.unique(arms).tolist():
            self.longest[arm] = max(self.longest.get(arm, 0), int(lengths[arms == arm].max()))
        self.longest = dict(sorted(self.longest.items()))

    def end_block(self) -> int:
        """End the open block, and return its length."""
        length, self.open, self.had_turn = self.open, 0, []
        self.first &= not length
        return length

    def _fill(self, start: int, stop: int, size: int) -> Indexes:
        """The ends of the blocks that the rows from `start` to `stop` fill."""
        size = _LONGEST_BLOCK if self.turns else size
        ends = np.arange(start + size // (1 + self.first) - self.open, stop + 1, size)
        self.open = stop - int(ends[-1]) if len(ends) else self.open + stop - start
        self.first &= not len(ends)
        return ends


def _streaks(long: NDArray[np.bool_]) -> bool:
    """Whether `_RUNS` successive runs are long."""
    where = np.flatnonzero(long)
    return bool((where[_RUNS - 1 :] - where[: 1 - _RUNS] == _RUNS - 1).any())


def in_proportion(counts: Indexes, size: int) -> tuple[Indexes, Indexes]:
    """The arms of rows that have no order, dealt evenly into blocks, and where those end."""
    blocks = -(-int(counts.sum()) // size)
    each = np.diff(np.arange(blocks + 1)[:, None] * counts // blocks, axis=0)
    arms = np.tile(np.arange(len(counts), dtype=np.uint8), blocks).repeat(each.ravel())
    lengths = each.sum(axis=1)
    return arms, lengths[lengths > 0].cumsum()
