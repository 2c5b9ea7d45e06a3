"""A run of checked rows, wherever they were read from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcatoni.checks import Floats

Codes = NDArray[np.int16]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Batch:
    """Row i is of the arm `names[codes[i]]`. In a stream of batches, names are only ever added.

    Attributes
    ----------
    numbers
        The rewards, then the further measures. They are finite, or NaN where missing.
    times
        Numbers that put the rows in order.
    segments
        Positions in `segment_names`, or -1 for a row in no segment.
    """

    names: Sequence[Any]
    codes: Codes
    numbers: tuple[Floats, ...]
    times: Floats | None = None
    segments: Codes | None = None
    segment_names: Sequence[Any] = ()

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Batch:
        if isinstance(rows, slice):
            return self.with_arrays([array[rows] for array in self.arrays])
        return self.with_arrays([array.take(rows) for array in self.arrays])

    @property
    def rewards(self) -> Floats:
        return self.numbers[0]

    @property
    def arrays(self) -> list[NDArray[Any]]:
        """Everything that has an entry for each row."""
        optional = [array for array in (self.times, self.segments) if array is not None]
        return [self.codes, *self.numbers, *optional]

    def with_arrays(self, arrays: Sequence[NDArray[Any]]) -> Batch:
        """Other rows under the same names, given as `arrays` lists them."""
        codes, *rest = arrays
        segments = None if self.segments is None else rest.pop()
        times = None if self.times is None else rest.pop()
        return replace(self, codes=codes, numbers=tuple(rest), times=times, segments=segments)

    def split(self, codes: Codes, count: int) -> list[Batch]:
        """The rows with each code from 0 to `count` - 1, in their order."""
        if count <= 4:
            return [self[np.flatnonzero(codes == code)] for code in range(count)]
        ends = np.bincount(codes + 1, minlength=count + 1).cumsum()
        rows = self[np.argsort(codes, kind="stable")]
        return [rows[start:stop] for start, stop in pairwise(ends)]

    def where(self, kept: NDArray[np.bool_]) -> Batch:
        return self if kept.all() else self[np.flatnonzero(kept)]


def joined(batches: Sequence[Batch]) -> Batch:
    """Successive batches of one stream, as one."""
    if len(batches) == 1:
        return batches[0]
    parts = zip(*(batch.arrays for batch in batches), strict=True)
    return batches[-1].with_arrays([np.concatenate(part) for part in parts])


def recut(batches: Iterable[Batch], sizes: Iterable[int]) -> Iterator[Batch]:
    """Cut the rows at `sizes`, wherever the given batches end. The last piece may be short."""
    remaining = iter(batches)
    rest: Batch | None = None
    for size in sizes:
        parts = []
        while size and (rest := rest or next(remaining, None)) is not None:
            parts.append(rest[:size])
            rest, size = rest[size:], size - len(parts[-1])
        if any(parts):
            yield joined(parts)
        if size:
            return


def under_common_names(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Make one stream of batches that each have names of their own."""
    arms: dict[Any, int] = {}
    segments: dict[Any, int] = {}

    def recoded(codes: Codes, names: Sequence[Any], known: dict[Any, int]) -> Codes:
        positions = [known.setdefault(name, len(known)) for name in names]
        return np.array([*positions, -1], np.int16)[codes]

    for batch in batches:
        if batch.segments is not None:
            codes = recoded(batch.segments, batch.segment_names, segments)
            batch = replace(batch, segments=codes, segment_names=tuple(segments))
        codes = recoded(batch.codes, batch.names, arms)
        yield replace(batch, codes=codes, names=tuple(arms))


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "to_delayed")
