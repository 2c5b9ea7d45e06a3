"""Buffers of Dask arrays and frames. Only buffers travel between workers, merged in a tree."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from streamcatoni.estimators.assumptions import Pair
from streamcatoni.extras import needs
from streamcatoni.files.frames import chosen_columns, fold_frame, fold_values
from streamcatoni.files.summary import ArmBuffers, Request

with needs("dask"):
    from dask.delayed import delayed

_FAN_IN = 8


def fold_arrays(rewards: Mapping[Any, Any], bounds: Pair | None) -> ArmBuffers:
    """Each arm's rewards, given bare as a Dask array or column, or in memory."""
    leaves = []
    for arm, values in rewards.items():
        leaf = partial(fold_values, arm=arm, bounds=bounds)
        if not hasattr(values, "to_delayed"):
            leaves.append(delayed(leaf(values), traverse=False))
            continue
        if getattr(values, "ndim", 1) > 1 and values.shape[1:] != (1,):
            raise ValueError(f"data must be one column of numbers, got shape {values.shape}")
        parts = values.to_delayed()
        leaves += map(delayed(leaf), getattr(parts, "flat", parts))
    return _merged(leaves)


def fold_partitions(frame: Any, request: Request) -> ArmBuffers:
    """The rows of a Dask frame. Only the named columns are read."""
    if not hasattr(frame, "columns"):
        raise TypeError(f"data with named columns must be a frame, got {type(frame).__name__}")
    columns = chosen_columns(list(frame.columns), request)
    frame = frame[columns]
    if request.unit is not None:
        # This brings each unit's rows into one partition, where they can be summed.
        frame = frame.shuffle(on=columns[-1], ignore_index=True)
    leaf = delayed(partial(fold_frame, request=request))
    return _merged([leaf(part) for part in frame.to_delayed()])


def _merged(level: list[Any]) -> ArmBuffers:
    merge = delayed(ArmBuffers.merged)
    while len(level) > 1:
        level = [merge(level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    folded: ArmBuffers = level[0].compute()
    return folded
