"""One verdict or one estimate from finished data, wherever they are held."""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Options, Settings
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.files.batch import skipped_note
from streamcatoni.files.dialect import Dialect
from streamcatoni.files.summary import ArmBuffers, Request

if TYPE_CHECKING:
    from streamcatoni.estimators.mean import CatoniMean


def analyze(
    data: Any,
    *,
    arm: str | None = None,
    reward: str | None = None,
    unit: str | None = None,
    dialect: Dialect | None = None,
    **options: Unpack[Options],
) -> Verdict:
    """Compare arms on finished data, with one test on all rows, whatever their order.

    Parameters
    ----------
    data
        A mapping from each arm to its rewards: a list, an array, or a pandas, Polars or Dask
        column. Or, with `arm` and `reward`, a table: a pandas, Polars, Arrow or Dask frame, a
        dictionary of columns, or the path of a file. A table's rows with an empty cell are
        skipped, and counted in the verdict's warnings.
    arm, reward
        The names of the table's columns.
    unit
        A column such as the user. The rewards of one unit are summed into one sample.
    dialect
        What a file leaves open, such as its decimal mark.
    options
        The keywords of `Experiment`: `contamination`, one of `std`, `moment` and `bounds`, ...

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> old, new = rng.normal(10, 2, 2000), rng.normal(11, 2, 2000)
    >>> old[:10] = 1e6
    >>> verdict = analyze({"old": old, "new": new}, std=2, contamination=0.01)
    >>> verdict.status, verdict.best, round(verdict.arms["old"].raw_mean)
    ('winner', 'new', 5010)
    """
    return compare(data, Request(reward, arm, unit), dialect, **options)[0]


def compare(
    data: Any, request: Request, dialect: Dialect | None, **options: Unpack[Options]
) -> tuple[Verdict, int]:
    """The verdict of `analyze`, and the number of rows skipped."""
    request = dataclasses.replace(request, bounds=_checked_early(options).bounds)
    if request.arm is not None and request.reward is not None:
        folded = _fold_table(data, request, dialect)
        # A table's order of rows must not show in the verdict.
        arms = sorted(folded.buffers, key=lambda name: (isinstance(name, str), name))
    elif isinstance(data, Mapping) and request == Request(bounds=request.bounds):
        folded = _fold_bare(data, request)
        arms = list(data)
    else:
        raise TypeError(
            "pass a mapping from arm to rewards, or a table with both arm= and reward= naming "
            f"its columns; got {type(data).__name__}, arm={request.arm!r} and "
            f"reward={request.reward!r}"
        )
    findings = [Finding("skipped_rows", skipped_note(folded.skipped))] if folded.skipped else []
    verdict = Experiment.judge({arm: folded.buffers[arm] for arm in arms}, findings, **options)
    if verdict.samples > (options.get("max_samples") or verdict.samples):
        raise ValueError(f"analyze uses all {verdict.samples:,} samples; leave max_samples out")
    return verdict, folded.skipped


def estimate(
    data: Any,
    *,
    column: str | None = None,
    unit: str | None = None,
    dialect: Dialect | None = None,
    **assumptions: Any,
) -> CatoniMean:
    """A `CatoniMean` that has seen all of `data`.

    Parameters
    ----------
    data
        A list, an array, or a pandas, Polars or Dask column. Or, with `column`, a table as in
        `analyze`. Its rows with an empty cell are skipped, and counted in a warning.
    column
        The name of the table's column. A file with only one needs none.
    unit, dialect
        As in `analyze`.
    assumptions
        The keywords of `CatoniMean`.

    Examples
    --------
    >>> orders = {"user": ["ann", "bob", "ann"], "amount": [1.0, 4.0, 3.0]}
    >>> stat = estimate(orders, column="amount", unit="user", bounds=(0, 10))
    >>> stat.n, stat.get()
    (2, 4.0)
    """
    stat, skipped = summarise(data, Request(column, None, unit), dialect, **assumptions)
    if skipped:
        warnings.warn(skipped_note(skipped), stacklevel=2)
    return stat


def summarise(
    data: Any, request: Request, dialect: Dialect | None, **assumptions: Any
) -> tuple[CatoniMean, int]:
    """The estimator of `estimate`, and the number of rows skipped."""
    # It brings in River, which a verdict has no need to wait for.
    from streamcatoni.estimators.mean import CatoniMean

    stat = CatoniMean(**assumptions)
    is_table = request != Request() or isinstance(data, str | os.PathLike)
    request = dataclasses.replace(request, bounds=stat.bounds)
    folded = _fold_table(data, request, dialect) if is_table else _fold_bare({"": data}, request)
    stat.buffer = folded.buffers[""]
    return stat, folded.skipped


def _fold_table(data: Any, request: Request, dialect: Dialect | None) -> ArmBuffers:
    """Read a file, a Dask frame or a table in memory, loading only the library that it needs."""
    if isinstance(data, str | os.PathLike):
        from streamcatoni.files.reader import open_rewards

        file = data if isinstance(data, str) else Path(data)
        with open_rewards(
            file, reward=request.reward, arm=request.arm, unit=request.unit, dialect=dialect
        ) as rewards:
            folded = ArmBuffers.of(rewards.batches(progress=True), request.bounds)
            return ArmBuffers(folded.buffers, rewards.skipped)
    if _is_dask(data):
        from streamcatoni.files.partitions import fold_partitions

        return fold_partitions(data, request)
    from streamcatoni.files.frames import fold_frame

    return fold_frame(data, request)


def _fold_bare(rewards: Mapping[Any, Any], request: Request) -> ArmBuffers:
    if any(map(_is_dask, rewards.values())):
        from streamcatoni.files.partitions import fold_arrays

        return fold_arrays(rewards, request.bounds)
    from streamcatoni.files.frames import fold_values

    return ArmBuffers.merged([fold_values(rewards[arm], arm, request.bounds) for arm in rewards])


def _is_dask(data: Any) -> bool:
    return hasattr(type(data), "to_delayed")


def _checked_early(options: Options) -> Settings:
    """Refuse bad settings before a long read. Those that name arms have to wait for the data."""
    general: dict[str, Any] = {**options, "control": None}
    if isinstance(std := options.get("std"), Mapping):
        general["std"] = next(iter(std.values()), None)
    return Settings(("a", "b"), **general)
