"""Which rows of a table count, the same for files and frames."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streamcatoni.files.batch import Batch
from streamcatoni.files.request import Remarks, Request


def usable_rows(
    batch: Batch, has_unit: NDArray[np.bool_] | None, request: Request, remarks: Remarks
) -> NDArray[np.bool_]:
    """Those with a wanted arm, a unit if there are units, and something to add. Others are counted.

    The arm's code is -1 where its cell is empty.
    """
    usable = batch.codes >= 0
    if np.isnan(request.measures[0].empty):
        # A unit's reward and its other measures may stand in different rows.
        needed = batch.numbers if has_unit is not None else [batch.rewards]
        usable &= ~np.logical_and.reduce([np.isnan(values) for values in needed])
    if has_unit is not None:
        usable &= has_unit
    remarks.skipped += len(batch) - int(np.count_nonzero(usable))
    if request.arms is not None:
        wanted = set(map(str, request.arms))
        is_stray = np.array([*(str(name) not in wanted for name in batch.names), False])
        if is_stray.any():
            stray = usable & is_stray[batch.codes]
            for code, count in enumerate(np.bincount(batch.codes[stray]).tolist()):
                remarks.left_out[batch.names[code]] += count
            usable &= ~stray
    return usable


def completed(samples: Batch, request: Request, remarks: Remarks) -> Batch:
    """Rows or units with their stand-ins for missing values, less the units with no reward."""
    numbers = tuple(
        values if np.isnan(measure.empty) else np.where(np.isnan(values), measure.empty, values)
        for measure, values in zip(request.measures, samples.numbers, strict=True)
    )
    samples = replace(samples, numbers=numbers)
    if request.unit is None:
        return samples
    rewarded = samples.where(~np.isnan(samples.rewards))
    remarks.skipped += len(samples) - len(rewarded)
    return rewarded
