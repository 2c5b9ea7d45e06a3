"""Finding a column that repeats and stays within one arm, as a unit of assignment does.

Its rows are not independent, so a test that takes each for a sample is too sure of itself. Of n
rows about 90√n are looked at. Whatever the order of the rows, that many hold dozens of repeats once
a row has, on average, 0.02 others of its unit.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcatoni.files.batch import Batch, Indices

# The first rows, from which most columns can be ruled out without reading the rest.
HEAD_ROWS = 2048
# Each cell as a 64-bit hash, with 0 for an empty one.
Hashes = NDArray[np.uint64]

_ALL_UP_TO = 16384
_FALSE_ALARM = 1e-4
# An amount, not an id. Some analytics ids are two long numbers with a point between them.
_AMOUNT = re.compile(r"-?\d{1,6}[.,]\d*[1-9]\d*(e-\d+)?")


class _Repeats(NamedTuple):
    """For each value that stands in several rows."""

    rows: Indices
    mixed: NDArray[np.bool_]
    chance_of_one_arm: NDArray[np.float64]


def _repeats(cells: NDArray[Any], arms: NDArray[Any]) -> _Repeats:
    order = np.argsort(cells)
    cells, arms = cells[order], arms[order]
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    rows = np.diff(starts, append=len(cells))
    mixed = np.minimum.reduceat(arms, starts) != np.maximum.reduceat(arms, starts)
    sizes, size_of = np.unique(rows[rows > 1], return_inverse=True)
    shares = np.bincount(arms) / len(arms)
    with np.errstate(under="ignore"):
        chances = (shares[:, None] ** sizes).sum(axis=0)
    return _Repeats(rows[rows > 1], mixed[rows > 1], np.maximum(chances, 1e-300)[size_of])


def could_be_unit(cells: Sequence[Any], arms: Sequence[Any]) -> bool:
    """Judge a column by its first cells: not if it holds amounts, or plainly crosses the arms."""
    texts = ("" if cell is None else str(cell)[:100] for cell in cells)
    filled = [(text, str(arm)) for text, arm in zip(texts, arms, strict=True) if text]
    if not filled:
        return True
    if sum(bool(_AMOUNT.fullmatch(cell)) for cell, _ in filled) > len(filled) / 2:
        return False
    found = _repeats(*(np.unique(x, return_inverse=True)[1] for x in zip(*filled, strict=True)))
    often_mixed = found.mixed.sum() >= max(10, (1 - found.chance_of_one_arm).sum() / 2)
    return not (often_mixed or found.rows[found.mixed].sum() > 0.9 * len(filled))


def sampled_rows(before: int, count: int) -> Indices:
    """Which to look at, of `count` rows that follow `before` others."""
    if (end := before + count) <= _ALL_UP_TO:
        return np.arange(count)
    size = min(count, math.ceil(count * math.sqrt(4096 / end)))
    return np.random.default_rng([_ALL_UP_TO, before]).choice(count, size, False, shuffle=False)


class RepeatCheck:
    """A sample of the columns that could be units. With a unit named, its rows count as one."""

    def __init__(self) -> None:
        self._parts: list[tuple[Sequence[Any], NDArray[np.int16], Mapping[str, Hashes]]] = []

    def add(self, batch: Batch, rows: Indices, cells: Mapping[str, Hashes]) -> None:
        """Take the `cells` of the given rows of a batch."""
        if cells and len(rows):
            self._parts.append((batch.names, batch.codes[rows], cells))

    def include(self, other: RepeatCheck) -> None:
        self._parts += other._parts

    def units(self) -> list[str]:
        """The columns that behave like a unit of assignment. The coarsest comes first."""
        if not self._parts:
            return []
        known: dict[Any, int] = {}
        arms = np.concatenate(
            [
                np.array([known.setdefault(name, len(known)) for name in names])[codes]
                for names, codes, _ in self._parts
            ]
        )
        distinct = {}
        for column in self._parts[0][2]:
            cells = np.concatenate([part[column] for _, _, part in self._parts])
            if cells.any() and _is_unit(cells[cells != 0], arms[cells != 0]):
                distinct[column] = len(np.unique(cells))
        return sorted(distinct, key=distinct.__getitem__)


def _is_unit(cells: Hashes, arms: Indices) -> bool:
    """Whether repeats keep to one arm far beyond chance, and are more than the arm's other name."""
    lowest, highest = np.full(arms.max() + 1, cells.max()), np.zeros(arms.max() + 1, cells.dtype)
    np.minimum.at(lowest, arms, cells)
    np.maximum.at(highest, arms, cells)
    if np.count_nonzero(lowest < highest) < 2:
        return False
    found = _repeats(cells, arms)
    values, mixed = len(found.mixed), int(found.mixed.sum())
    if mixed > (1 - found.chance_of_one_arm).sum() / 4:
        return False
    ways = math.lgamma(values + 1) - math.lgamma(mixed + 1) - math.lgamma(values - mixed + 1)
    surprise = np.log(found.chance_of_one_arm[~found.mixed]).sum()
    return bool(ways + surprise < math.log(_FALSE_ALARM))
