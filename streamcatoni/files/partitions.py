"""Dask arrays and frames. Workers read and check the partitions, and sum the units.

For an estimate only buffers travel, merged in a tree. A comparison needs one order over all rows,
so their numbers come to the caller, one partition at a time.
"""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streamcatoni.estimators.assumptions import Pair
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.extras import needs
from streamcatoni.files import frames
from streamcatoni.files.batch import Batch, is_dask, under_common_names
from streamcatoni.files.frame_cells import labels_of
from streamcatoni.files.ordering import seeded, sorted_by
from streamcatoni.files.repeats import HEAD_ROWS
from streamcatoni.files.request import Remarks, Request

with needs("dask"):
    from dask.base import compute, get_scheduler, persist
    from dask.delayed import delayed

_FAN_IN = 8
# Columns that are added for the shuffle by unit.
_PLACE, _KEY = "streamcatoni place", "streamcatoni unit"

Part = tuple[Batch, Remarks]


def parts_of_arrays(rewards: Mapping[Any, Any]) -> list[Any]:
    """A delayed `Part` for each piece of each arm's bare rewards, in Dask or in memory."""
    parts = []
    for arm, values in rewards.items():
        read = partial(_read_values, arm=arm)
        if not is_dask(values):
            parts.append(delayed(read(values), traverse=False))
            continue
        if getattr(values, "ndim", 1) > 1 and values.shape[1:] != (1,):
            raise ValueError(f"data must be one column of numbers, got shape {values.shape}")
        pieces = values.to_delayed()
        parts += map(delayed(read), getattr(pieces, "flat", pieces))
    return parts


def parts_of_frame(frame: Any, request: Request) -> list[Any]:
    """A delayed `Part` for each partition. With units, its last numbers are their places."""
    if not hasattr(frame, "columns"):
        raise TypeError(f"data with named columns must be a frame, got {type(frame).__name__}")
    frame = frames.with_index(frame)
    head = frame._meta
    if frames.locate(list(frame.columns), request).others:
        head = frame.partitions[0].map_partitions(lambda rows: rows.head(HEAD_ROWS)).compute()
    names = frames.needed_columns(frames.columns_of(head), request)
    frame = frame[names]
    if (unit := frames.locate(names, request).unit) is not None:
        # This brings each unit's rows into one partition, where they can be summed.
        meta = frame._meta.assign(**{_PLACE: np.zeros(0), _KEY: np.zeros(0, np.uint64)})
        frame = frame.map_partitions(_with_places, names[unit], meta=meta)
        frame = frame.shuffle(on=_KEY, ignore_index=True)
    read = delayed(partial(_read_partition, request=request))
    return [read(rows, number) for number, rows in enumerate(frame.to_delayed())]


def _read_values(values: Any, arm: Any) -> Part:
    return frames.read_values(values, arm), Remarks()


def _with_places(rows: Any, unit: Any, partition_info: Any = None) -> Any:
    """Note where each row stood, and a key that all spellings of its unit share."""
    from pandas.util import hash_array  # type: ignore[import-untyped]

    units, owners = labels_of(frames.columns_of(rows)[unit], str(unit), of_units=True)
    keys = hash_array(np.array([*map(str, units), ""], object))[owners]
    places = partition_info["number"] * 2.0**32 + np.arange(len(rows))
    return rows.assign(**{_PLACE: places, _KEY: keys})


def _read_partition(rows: Any, number: int, request: Request) -> Part:
    remarks, places = Remarks(), None
    if request.unit is not None:
        rows = rows.sort_values(_PLACE)
        rows, places = rows.drop(columns=[_PLACE, _KEY]), rows[_PLACE].to_numpy()
    batch, first = frames.read_columns(
        frames.columns_of(rows), request, remarks, number * len(rows)
    )
    if places is not None:
        batch = replace(batch, numbers=(*batch.numbers, places[first]))
    return batch, remarks


def read_parts(parts: list[Any], by_unit: bool, remarks: Remarks) -> Iterator[Batch]:
    """The samples in the order in which one process would have read them."""

    def batches() -> Iterator[Batch]:
        for batch, noticed in _computed(parts):
            remarks.include(noticed)
            yield batch

    named = under_common_names(batches())
    if not by_unit:
        yield from named
        return
    for batch in sorted_by(lambda batch: batch.numbers[-1], named, seeded(0)):
        yield replace(batch, numbers=batch.numbers[:-1])


def _computed(parts: list[Any]) -> Iterator[Part]:
    """Run the whole graph once. The results wait on a cluster's workers, or else on disk."""
    if hasattr(getattr(get_scheduler(), "__self__", None), "gather"):
        yield from (part.compute() for part in persist(*parts))
        return
    with tempfile.TemporaryDirectory(prefix="streamcatoni-") as folder:
        paths = [Path(folder, str(number)) for number in range(len(parts))]
        compute(*map(delayed(_save), parts, paths))
        yield from (pickle.loads(path.read_bytes()) for path in paths)


def _save(part: Part, path: Path) -> None:
    path.write_bytes(pickle.dumps(part))


def fold_parts(parts: list[Any], bounds: Pair | None, remarks: Remarks) -> Buffer:
    """One buffer of all the rewards."""
    level = list(map(delayed(partial(_fold, bounds=bounds)), parts))
    merge: Callable[[list[Any]], Any] = delayed(_merge)
    while len(level) > 1:
        level = [merge(level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    folded: tuple[Buffer, int] = level[0].compute()
    remarks.skipped += folded[1]
    return folded[0]


def _fold(part: Part, bounds: Pair | None) -> tuple[Buffer, int]:
    buffer = Buffer(bounds)
    buffer.extend(part[0].rewards)
    return buffer, part[1].skipped


def _merge(folded: list[tuple[Buffer, int]]) -> tuple[Buffer, int]:
    buffers, skipped = zip(*folded, strict=True)
    return sum(buffers[1:], buffers[0]), sum(skipped)
