"""Finished data as a test needs them: read once, put in order, with what the reading found."""

import math
import os
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, repeat, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from streamcatoni.checks import integer, listing, number, one_of
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import REWARD, Options, Settings
from streamcatoni.experiment.unordered import summaries_suffice
from streamcatoni.files import ordering
from streamcatoni.files.batch import Batch, is_dask, recut, under_common_names
from streamcatoni.files.columns import fold
from streamcatoni.files.dialect import Dialect
from streamcatoni.files.labels import check_count, in_sorted_order
from streamcatoni.files.ramps import RampCheck
from streamcatoni.files.request import Measure, Remarks, Request
from streamcatoni.files.row_findings import row_findings, unit_findings
from streamcatoni.files.units import AGGREGATES


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The keywords of `analyze` that are about the data, not about the test."""

    arm: str | None = None
    reward: str | None = None
    unit: str | None = None
    time: str | None = None
    by: str | None = None
    arms: Sequence[Any] | None = None
    aggregate: str | Mapping[str, str] | None = None
    empty: float | Mapping[str, float] | None = None
    in_order: bool = False
    unordered: bool = False
    independent: bool = False
    dialect: Dialect | None = None

    def __post_init__(self) -> None:
        if self.in_order and (self.time is not None or self.unordered):
            raise ValueError("in_order goes with neither time nor unordered; pass one of them")


@dataclass(frozen=True)
class Samples:
    """Rows or units.

    Attributes
    ----------
    segments
        The code of each segment that has rows.
    segment_findings
        What is in doubt about a segment alone.
    shares_by_segment
        Whether the arms' shares differ between the segments.
    batches
        Their names are `settings.arms`, and their numbers the reward and `settings.columns`.
    buffers
        Each arm's rewards in place of `batches`, if no test would use their order.
    """

    settings: Settings
    counts: dict[Any, int]
    skipped: int
    findings: list[Finding]
    segments: dict[Any, int]
    segment_findings: dict[Any, list[Finding]]
    shares_by_segment: bool
    batches: Iterator[Batch]
    buffers: dict[Any, Buffer] | None

    def columns(self, batch: Batch) -> dict[str, Any]:
        return dict(zip(self.settings.columns, batch.numbers[1:], strict=True))


def read_table(data: Any, request: Request, remarks: Remarks) -> Generator[Batch, None, None]:
    """Read a file, a Dask frame or a table in memory, loading only the library that it needs."""
    if isinstance(data, str | os.PathLike):
        from streamcatoni.files.reader import read_file

        yield from read_file(data if isinstance(data, str) else Path(data), request, remarks)
    elif is_dask(data):
        from streamcatoni.files.partitions import parts_of_frame, read_parts

        yield from read_parts(parts_of_frame(data, request), request.unit is not None, remarks)
    else:
        from streamcatoni.files.frames import read_frame

        yield read_frame(data, request, remarks)


def _read_mapping(rewards: Mapping[Any, Any]) -> Generator[Batch, None, None]:
    if any(map(is_dask, rewards.values())):
        from streamcatoni.files.partitions import parts_of_arrays, read_parts

        yield from read_parts(parts_of_arrays(rewards), False, Remarks())
    else:
        from streamcatoni.files.frames import read_values

        yield from under_common_names(read_values(rewards[arm], arm) for arm in rewards)


@contextmanager
def open_samples(
    data: Any, table: TableOptions, options: Options, seed: int | None = None
) -> Iterator[Samples]:
    """Read and check all of `data`. Temporary files are removed when the block ends.

    The samples follow their times, and otherwise an order drawn from `seed`. Without a seed they
    are for one test at the end, and are only put in order if that needs it.
    """
    early, remarks, ramps = _checked_early(table.arms, options), Remarks(), RampCheck()
    arms = None if table.arms is None else early.arms
    if table.arm is not None and table.reward is not None:
        read = read_table(data, _request(table, early), remarks)
    else:
        arms = _arms_of_mapping(data, table, early)
        read = _read_mapping({arm: data[arm] for arm in arms})
    census = _Census()
    with ExitStack() as stack:
        watched = census.counting(ramps.watching(stack.enter_context(closing(read))), table)
        folded = _folded(watched, early) if seed is None and _needs_no_order(table, early) else None
        ordered = stack.enter_context(closing(_ordered(watched, table, seed or 0)))
        # Nothing comes out until everything has gone in.
        first = list(filter(None, [next(ordered, None)]))
        counts = dict(zip_longest(census.arms, ramps.whole.counts.tolist(), fillvalue=0))
        settings = Settings(_arms(arms, counts), **options)
        position = {str(arm): i for i, arm in enumerate(settings.arms)}
        recode = np.array([position.get(str(name), -1) for name in census.arms], np.int16)
        findings = [
            *ramps.findings(table.time, table.in_order, table.unordered),
            *unit_findings(remarks, counts, settings, table.unit),
            *row_findings(remarks, counts, arms is not None),
        ]
        batches = (
            replace(batch, names=settings.arms, codes=recode.take(batch.codes))
            for batch in chain(first, ordered)
        )
        batches = stack.enter_context(closing(ordering.prefetched(batches)))
        as_read = {str(name): name for name in census.arms}
        names = {arm: as_read[str(arm)] for arm in settings.arms}
        counts = {arm: counts[name] for arm, name in names.items()}
        buffers = None if folded is None else {arm: folded[name] for arm, name in names.items()}
        ordered_anyway = table.time is not None or table.in_order or table.unordered
        by_segment = {} if ordered_anyway else ramps.segment_findings(census.segments)
        segments = census.segments, by_segment, ramps.shares_differ_by_segment
        yield Samples(settings, counts, remarks.skipped, findings, *segments, batches, buffers)


class _Census:
    """The names that a stream has brought so far, and the segments that have rows."""

    def __init__(self) -> None:
        self.arms: Sequence[Any] = ()
        self.segments: dict[Any, int] = {}

    def counting(self, batches: Iterable[Batch], table: TableOptions) -> Iterator[Batch]:
        for batch in batches:
            self.arms = batch.names
            if table.arm is not None:
                check_count(len(batch.names), "arm", table.arm)
            if batch.segments is not None:
                check_count(len(batch.segment_names), "segment", str(table.by))
                present = np.flatnonzero(np.bincount(batch.segments + 1)[1:]).tolist()
                self.segments |= {batch.segment_names[code]: code for code in present}
            yield batch


def _needs_no_order(table: TableOptions, settings: Settings) -> bool:
    plain = table.time is None and table.by is None and not table.in_order
    return plain and summaries_suffice(settings)


def _folded(batches: Iterable[Batch], settings: Settings) -> dict[Any, Buffer]:
    buffers: dict[Any, Buffer] = defaultdict(lambda: Buffer(settings.bounds))
    for batch in recut(batches, repeat(ordering.RUN_ROWS)):
        for name, rows in zip(batch.names, batch.split(batch.codes, len(batch.names)), strict=True):
            buffers[name].extend(rows.rewards)
    return buffers


def _ordered(
    batches: Iterable[Batch], table: TableOptions, seed: int
) -> Generator[Batch, None, None]:
    if table.in_order:
        yield from ordering.as_given(batches)
        return
    random = ordering.seeded(integer("seed", seed))
    if table.time is not None:
        yield from ordering.sorted_by(lambda batch: np.asarray(batch.times), batches, random)
    else:
        yield from ordering.shuffled(batches, random)


def _checked_early(arms: Sequence[Any] | None, options: Options) -> Settings:
    """Refuse bad settings before a long read. Those that name arms may have to wait."""
    if arms is not None:
        return Settings(arms, **options)  # type: ignore[arg-type]  # It makes the tuple.
    general: dict[str, Any] = {**options, "control": "a", "weights": None}
    if isinstance(std := options.get("std"), Mapping):
        general["std"] = next(iter(std.values()), None)
    return Settings(("a", "b"), **general)


def _arms_of_mapping(data: Any, table: TableOptions, settings: Settings) -> tuple[Any, ...]:
    bare = TableOptions(arms=table.arms, unordered=table.unordered, independent=table.independent)
    if not isinstance(data, Mapping) or table != bare or settings.columns:
        raise TypeError(
            "pass a table with both arm= and reward= naming its columns, or a mapping from arm to "
            f"rewards with no keyword that names a column; got {type(data).__name__}, "
            f"arm={table.arm!r} and reward={table.reward!r}"
        )
    return tuple(data if table.arms is None else (one_of("an arm", x, data) for x in settings.arms))


def _request(table: TableOptions, settings: Settings) -> Request:
    covariates = {metric.covariate for metric in settings.measured.values()} - {None}
    outcomes = [
        table.reward,
        *(settings.metrics or ()),
        *(m.per for m in settings.measured.values()),
    ]
    if clashes := [x for x in covariates if fold(str(x)) in {fold(str(y)) for y in outcomes if y}]:
        raise ValueError(
            f"a covariate must be fixed before the assignment, so {listing(clashes)} cannot be the "
            "reward, a metric or a denominator too"
        )
    aggregates = _by_column("aggregate", table.aggregate, table, settings)
    empties = _by_column("empty", table.empty, table, settings)
    if table.unit is None and set(aggregates.values()) - {"sum"}:
        raise ValueError("aggregate makes one sample of a unit's rows, so name the unit's column")
    thresholds = [name for name, metric in settings.measured.items() if metric.above is not None]
    if table.unit is not None and (unsaid := [x for x in thresholds if x not in aggregates]):
        raise ValueError(
            f"above is compared with one value for each unit, so give {listing(unsaid)} an "
            "aggregate of its own, such as mean, max or sum"
        )
    measures = tuple(
        Measure(
            table.reward if name == REWARD else name,
            # A sum of a covariate would grow with the unit's rows, which the arm can change.
            "first"
            if name in covariates
            else one_of("aggregate", aggregates.get(name, "sum"), AGGREGATES),
            number("empty", empties[name]) if name in empties else math.nan,
        )
        for name in (REWARD, *settings.columns)
    )
    return Request(
        measures,
        table.arm,
        table.unit,
        table.time,
        table.by,
        arms=None if table.arms is None else settings.arms,
        find_repeats=not table.independent,
        dialect=table.dialect or Dialect(),
    )


def _by_column(keyword: str, given: Any, table: TableOptions, settings: Settings) -> dict[str, Any]:
    """One value is the reward's. A mapping names columns, and may call the reward's "reward"."""
    if not isinstance(given, Mapping):
        return {} if given is None else {REWARD: given}
    names = {table.reward: REWARD, REWARD: REWARD} | {name: name for name in settings.columns}
    return {names[one_of(f"a column in {keyword}", x, names)]: given[x] for x in given}


def _arms(stated: tuple[Any, ...] | None, counts: Mapping[Any, int]) -> tuple[Any, ...]:
    if stated is None:
        return tuple(in_sorted_order(counts))
    if absent := [arm for arm in stated if str(arm) not in set(map(str, counts))]:
        found = listing(in_sorted_order(counts))
        raise ValueError(f"no row is of the arm {listing(absent)}; the arms are {found}")
    return stated
