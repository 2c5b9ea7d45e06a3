"""Putting rows in a seeded random order or in order of time, in memory that does not grow.

Both write sorted runs to a temporary file, and then gather one slice of every run at a time. The
draws depend on the seed and on the rows' positions alone. They never see a row's content, which
would put like rewards into one block, nor where a reader's batches end.
"""

import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise, repeat

import numpy as np
from numpy.random import Generator as Random

from streamcatoni.checks import Floats
from streamcatoni.files.batch import Batch, Indices, recut

# So many rows are sorted or shuffled at once. They fit the processor's cache, and 24 bits.
RUN_ROWS = 1 << 18
_PILES = 256
# A slice of all runs that is larger than this many runs is put in order through a file again.
_MOST_RUNS = 8
# Of the sorted keys in a run, so many are kept in memory to choose the slices by.
_MARKS = 256
_IN_MEMORY = 64 << 20
# Simulated data are often drawn from small seeds, and must not share their stream with the order.
_SALT = 0x6F72646572


def seeded(seed: int) -> Random:
    return np.random.default_rng([_SALT, seed])


class Runs:
    """Batches in a file without a name, which stays in memory while it is small."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115  # See `close`.
        self._offsets: list[int] = []
        self.lengths: list[int] = []

    def close(self) -> None:
        self._file.close()

    def append(self, run: Batch) -> None:
        self._offsets.append(self._file.tell())
        self.lengths.append(len(run))
        self._model = run[np.empty(0, np.intp)]
        for array in run.arrays:
            self._file.write(np.ascontiguousarray(array).data)

    def gather(self, slices: list[tuple[int, int, int]]) -> Batch:
        """The rows from `start` to `stop` of each (run, start, stop), once all runs are in."""
        total = sum(stop - start for _, start, stop in slices)
        arrays = [np.empty(total, array.dtype) for array in self._model.arrays]
        done = 0
        for run, start, stop in slices:
            offset = self._offsets[run]
            for array in arrays:
                self._file.seek(offset + start * array.itemsize)
                self._file.readinto(array[done : done + stop - start].data)
                offset += self.lengths[run] * array.itemsize
            done += stop - start
        return self._model.with_arrays(arrays)

    def between(self, starts: Indices, stops: Indices) -> Iterator[Batch]:
        """One slice of each run: as a single batch, unless that would be too large."""
        slices = [(int(i), int(starts[i]), int(stops[i])) for i in np.flatnonzero(stops > starts)]
        if (stops - starts).sum() > _MOST_RUNS * RUN_ROWS:
            yield from (self.gather([piece]) for piece in slices)
        elif slices:
            yield self.gather(slices)


def prefetched(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    """Let another thread prepare each batch while the caller works on the one before."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch


def as_given(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same order. As with the other orders, all rows are read before the first is given."""
    with closing(Runs()) as runs:
        for run in recut(batches, repeat(RUN_ROWS)):
            runs.append(run)
        for run_number, length in enumerate(runs.lengths):
            yield runs.gather([(run_number, 0, length)])


def shuffled(batches: Iterable[Batch], random: Random) -> Iterator[Batch]:
    """Deal the rows at random onto piles, and shuffle each. Every order is equally likely."""
    with closing(Runs()) as runs:
        edges = []
        for run in recut(batches, repeat(RUN_ROWS)):
            order, ends = _dealt(len(run), random)
            runs.append(run[order])
            edges.append(ends)
        groups = min(_PILES, -(-sum(runs.lengths) // RUN_ROWS))
        if not groups:
            return
        cuts = np.array(edges).T[np.arange(groups + 1) * _PILES // groups]
        for starts, stops in pairwise(cuts):
            pieces = runs.between(starts, stops)
            if (stops - starts).sum() > _MOST_RUNS * RUN_ROWS:
                yield from shuffled(pieces, random)
            else:
                yield from (pile[random.permutation(len(pile))] for pile in pieces)


def _dealt(count: int, random: Random) -> tuple[Indices, Indices]:
    """Rows in the order of a pile drawn for each, and the piles' edges among them."""
    # With the row's number below the pile's, a plain sort is twice as quick as an argsort.
    keys = random.integers(0, _PILES, count, np.uint8).astype(np.uint32) << np.uint32(24)
    keys |= np.arange(count, dtype=np.uint32)
    keys.sort()
    starts = keys.searchsorted(np.arange(_PILES, dtype=np.uint32) << np.uint32(24))
    return (keys & np.uint32(0xFFFFFF)).astype(np.intp), np.append(starts, count)


def sorted_by(
    key: Callable[[Batch], Floats], batches: Iterable[Batch], random: Random
) -> Iterator[Batch]:
    """In rising order of `key`, and rows with the same key at random."""
    stride = max(1, RUN_ROWS // _MARKS)
    with closing(Runs()) as runs:
        marks = []
        for run in recut(batches, repeat(RUN_ROWS)):
            run = _sorted(run, key(run))
            runs.append(run)
            marks.append(key(run)[::stride].copy())
        if not marks:
            return
        lows, repeats = np.unique(
            np.sort(np.concatenate(marks))[:: RUN_ROWS // stride], return_counts=True
        )
        # A key that fills more than a run gets a slice of its own.
        crowded = lows[repeats > 1]
        lows = np.union1d(lows, np.nextafter(crowded, np.inf))
        cuts = np.array(
            [
                np.append(key(runs.gather([(i, 0, length)])).searchsorted(lows), length)
                for i, length in enumerate(runs.lengths)
            ]
        ).T
        for is_tie, starts, stops in zip(np.isin(lows, crowded), cuts, cuts[1:], strict=False):
            pieces = runs.between(starts, stops)
            if is_tie:
                yield from shuffled(pieces, random)
            elif (stops - starts).sum() > _MOST_RUNS * RUN_ROWS:
                yield from sorted_by(key, pieces, random)
            else:
                yield from (_ties_shuffled(piece, key, random) for piece in pieces)


def _sorted(batch: Batch, keys: Floats) -> Batch:
    if (keys[1:] >= keys[:-1]).all():
        return batch
    # Only a stable sort leaves ties in the same order on every processor.
    return batch[np.argsort(keys, kind="stable")]


def _ties_shuffled(batch: Batch, key: Callable[[Batch], Floats], random: Random) -> Batch:
    batch = _sorted(batch, key(batch))
    keys = key(batch)
    if (rises := keys[1:] > keys[:-1]).all():
        return batch
    ranks = np.append(0, rises.cumsum())
    order = random.permutation(len(batch))
    places = (ranks[order] << 32) | np.arange(len(batch))
    places.sort()
    return batch[order[places & 0xFFFFFFFF]]
