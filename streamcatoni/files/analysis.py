"""One verdict or one estimate from finished data, wherever they are held."""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, Unpack

from streamcatoni.checks import Floats
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Options
from streamcatoni.experiment.unordered import judge
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.files.batch import Batch, is_dask, recut
from streamcatoni.files.dialect import Dialect
from streamcatoni.files.labels import in_sorted_order
from streamcatoni.files.ordering import seeded, shuffled
from streamcatoni.files.request import Measure, Remarks, Request, skipped_note
from streamcatoni.files.samples import Samples, TableOptions, open_samples, read_table
from streamcatoni.files.segments import owed_to_segments

if TYPE_CHECKING:
    from streamcatoni.estimators.mean import CatoniMean

_PILOT_ROWS = 1_000_000


def analyze(
    data: Any,
    *,
    arm: str | None = None,
    reward: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    by: str | None = None,
    arms: Sequence[Any] | None = None,
    aggregate: str | Mapping[str, str] | None = None,
    empty: float | Mapping[str, float] | None = None,
    in_order: bool = False,
    unordered: bool = False,
    independent: bool = False,
    dialect: Dialect | None = None,
    **options: Unpack[Options],
) -> Verdict:
    """Compare arms on finished data, with one test on all rows.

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
        A column such as the user. The rows of one unit make one sample.
    time
        The column that says when each row was assigned. Arms are then compared among rows of the
        same time, so that neither drift nor a ramp can fake a winner. Without it, nothing is
        certified if the arms' shares shift along the rows.
    by
        A column, fixed before the assignment, whose values each get a verdict in `segments`. Those
        verdicts share one `delta`.
    arms
        The arms to compare. Rows of any other are left out and counted.
    aggregate
        How a unit's rewards become one: "sum" (the default), "mean", "count", "any", "min", "max",
        "first", "last" or "change". A mapping gives it by column, for metrics too.
    empty
        The value of a row or unit that has no reward, such as 0. A mapping gives it by column.
    in_order
        Whether the rows stand in order of time, oldest first, which serves in place of `time`.
    unordered
        Whether the order of the rows means nothing, so that shifting shares are no sign of a ramp.
    independent
        Whether the rows are independent although a column repeats within one arm.
    dialect
        What text leaves open, such as its decimal mark.
    options
        The keywords of `Experiment`, of which only `contamination` is required. Those of metrics,
        covariates and denominators name columns.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> old, new = rng.normal(10, 2, 4000), rng.normal(11, 2, 4000)
    >>> old[:20] = 1e6
    >>> verdict = analyze({"old": old, "new": new}, contamination=0.01)
    >>> verdict.status, verdict.best, round(verdict.arms["old"].raw_mean)
    ('winner', 'new', 5010)
    """
    table = TableOptions(
        arm=arm,
        reward=reward,
        unit=unit,
        time=time,
        by=by,
        arms=arms,
        aggregate=aggregate,
        empty=empty,
        in_order=in_order,
        unordered=unordered,
        independent=independent,
        dialect=dialect,
    )
    return compare(data, table, options)[0]


def compare(data: Any, table: TableOptions, options: Options) -> tuple[Verdict, int]:
    """The verdict of `analyze`, and the number of rows skipped."""
    with open_samples(data, table, options) as samples:
        settings = samples.settings
        if (count := sum(samples.counts.values())) > (settings.max_samples or count):
            raise ValueError(f"analyze uses all {count:,} samples; leave max_samples out")
        if samples.buffers is not None:
            return judge(settings, samples.buffers, samples.findings), samples.skipped
        whole = _experiment(samples, samples.findings, settings.delta)
        doubts = [finding for finding in samples.findings if finding.voids]
        segments = {
            name: _experiment(
                samples,
                doubts + samples.segment_findings.get(name, []),
                settings.delta / len(samples.segments),
            )
            for name in in_sorted_order(samples.segments)
        }
        for batch in samples.batches:
            whole.observe_indexed(batch.codes, batch.rewards, samples.columns(batch))
            for name, rows in _by_segment(batch, samples).items():
                segments[name].observe_indexed(rows.codes, rows.rewards, samples.columns(rows))
    for experiment in (whole, *segments.values()):
        experiment.conclude()
    verdicts = {x if type(x) is int else str(x): segments[x].verdict for x in segments}
    if samples.shares_by_segment and owed_to_segments(whole.verdict, verdicts.values()):
        text = (
            f"The arms' shares differ by {table.by!r}, and the result for "
            f"{whole.verdict.best!r} does not hold within its segments."
        )
        whole.report([*samples.findings, Finding("segments_disagree", text)])
    return dataclasses.replace(whole.verdict, segments=verdicts), samples.skipped


def _experiment(samples: Samples, findings: list[Finding], delta: float) -> Experiment:
    options: dict[str, Any] = samples.settings.options | {"delta": delta}
    experiment = Experiment.for_finished_data(samples.settings.arms, **options)
    experiment.report(findings)
    return experiment


def _by_segment(batch: Batch, samples: Samples) -> dict[Any, Batch]:
    """Each segment's rows, in their order."""
    if batch.segments is None:
        return {}
    parts = batch.split(batch.segments, len(batch.segment_names))
    return {name: parts[code] for name, code in samples.segments.items()}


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
    stat, skipped = summarise(data, column, unit, dialect, **assumptions)
    if skipped:
        warnings.warn(skipped_note(skipped), stacklevel=2)
    return stat


def summarise(
    data: Any, column: str | None, unit: str | None, dialect: Dialect | None, **assumptions: Any
) -> tuple[CatoniMean, int]:
    """The estimator of `estimate`, and the number of rows skipped."""
    # They bring in River and narwhals, which a verdict on a file has no need to wait for.
    from streamcatoni.estimators.mean import CatoniMean
    from streamcatoni.files.frames import read_values

    stat, remarks = CatoniMean(**assumptions), Remarks()
    request = Request((Measure(column),), unit=unit, dialect=dialect or Dialect())
    is_table = column is not None or unit is not None or isinstance(data, str | os.PathLike)
    # A plain buffer keeps no order, which finished data need not have.
    buffer = Buffer(stat.bounds)
    if is_dask(data):
        from streamcatoni.files.partitions import fold_parts, parts_of_arrays, parts_of_frame

        parts = parts_of_frame(data, request) if is_table else parts_of_arrays({"": data})
        buffer = fold_parts(parts, stat.bounds, remarks)
    elif is_table:
        with closing(read_table(data, request, remarks)) as batches:
            for batch in batches:
                buffer.extend(batch.rewards)
    else:
        buffer.extend(read_values(data, "").rewards)
    stat.buffer = buffer
    return stat, remarks.skipped


def read_columns(
    data: Any, columns: Sequence[str | None], unit: str | None, dialect: Dialect | None
) -> tuple[list[Floats], int]:
    """A pilot's values and covariates, from up to a million random rows; and the rows skipped."""
    measures = (Measure(columns[0]), *(Measure(name, "first") for name in columns[1:]))
    request, remarks = Request(measures, unit=unit, dialect=dialect or Dialect()), Remarks()
    with closing(read_table(data, request, remarks)) as batches:
        sample = next(recut(shuffled(batches, seeded(0)), [_PILOT_ROWS]), None)
    if sample is None:
        raise ValueError("the pilot has no rows")
    return list(sample.numbers), remarks.skipped
