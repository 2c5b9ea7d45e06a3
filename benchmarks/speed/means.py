"""The estimators: value by value, in groups, in batches, and their intervals."""

import copy
import math
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from ddsketch import DDSketch
from river import feature_extraction, stats
from scipy.optimize import brentq
from statsmodels.robust.norms import estimate_location

from benchmarks.speed.inputs import ASSUMING, SETTINGS, SHAPES, STD, cases, sample, up_to
from benchmarks.speed.timing import Job, Table, Target
from streamcatoni import CatoniMean, catoni_mean
from streamcatoni.checks import Floats

ROOT = "NumPy and `brentq`"


def plain_root(values: Floats) -> float:
    """Catoni's root as one would write it, with a tight bracket and α for 1% contamination."""
    alpha = math.sqrt(0.028 + 7.4 / len(values)) / STD

    def score(theta: float) -> float:
        z = np.clip(alpha * (values - theta), -1, 1)
        return float(np.sum(-np.sign(z) * np.log1p(z * z / 2 - np.abs(z))))

    median = np.median(values)
    return brentq(score, median - 1 / alpha, median + 1 / alpha, xtol=1e-9)


def _each(work: Callable[..., object], data: Any, settings: dict[str, Any]) -> dict[str, Job]:
    """`work(make, data)` for a `CatoniMean` of each setting."""
    return {name: partial(work, partial(CatoniMean, **kw), data) for name, kw in settings.items()}


def feed(make: Callable[[], Any], values: list[float]) -> None:
    stat = make()
    for x in values:
        stat.update(x)


def _sketch(values: list[float]) -> None:
    sketch = DDSketch()
    for x in values:
        sketch.add(x)


def feed_and_read(make: Callable[[], Any], values: list[float]) -> None:
    stat = make()
    for x in values:
        stat.update(x)
        stat.get()


def update(most: int) -> Iterator[Table]:
    mean, quantile = "`stats.Mean`", "`RollingQuantile(1000)`"
    targets = Target(mean, 1 / 2), Target(quantile, 2), Target("DDSketch", 4)
    table = Table("`update`", "value", targets)
    for case, array in cases(up_to(most, 1e3, 1e5, 1e6)):
        values = array.tolist()
        peers = {
            mean: partial(feed, stats.Mean, values),
            quantile: partial(feed, partial(stats.RollingQuantile, 0.5, 1000), values),
            "DDSketch": partial(_sketch, values),
        }
        table.time(case, _each(feed, values, SETTINGS), peers, len(values))
    yield table


def get(most: int) -> Iterator[Table]:
    table = Table("`update` then `get`", "value", (Target("`stats.MAD`", 1 / 3),))
    for case, array in cases(up_to(most, 1e3, 1e5, 1e6)):
        values = array.tolist()
        ours = _each(feed_and_read, values, SETTINGS)
        peers = {"`stats.MAD`": partial(feed_and_read, stats.MAD, values)}
        table.time(case, ours, peers, len(values), judged=len(values) == 10**6)
    yield table


def groups(most: int) -> Iterator[Table]:
    def aggregate(make: Callable[[], Any], rows: list[tuple[dict[str, int], float]]) -> None:
        agg = feature_extraction.TargetAgg(by="group", how=make())
        for x, y in rows:
            agg.transform_one(x)
            agg.learn_one(x, y)

    table = Table("`TargetAgg`, groups of 100 values", "row", (Target("`stats.Mean`", 1 / 5),))
    for case, values in cases(up_to(most, 1e5)):
        count = len(values) // 100
        rows = [({"group": i % count}, y) for i, y in enumerate(values.tolist())]
        peers = {"`stats.Mean`": partial(aggregate, stats.Mean, rows)}
        table.time(case, _each(aggregate, rows, SETTINGS), peers, len(rows))
    yield table


def batch(most: int) -> Iterator[Table]:
    def at_once(make: Callable[[], CatoniMean], values: Floats) -> float:
        stat = make()
        stat.update_many(values)
        return stat.get()

    huber = "statsmodels' Huber location"
    folded = Table("`update_many` and `get`", "value", (Target(ROOT, 5), Target(huber, 2)))
    exact = Table("`catoni_mean`", "value", (Target(ROOT, 2),))
    for case, values in cases(up_to(most, 1e3, 1e5, 1e7)):
        n = len(values)
        root = {ROOT: partial(plain_root, values)}
        peers = {**root, huber: partial(estimate_location, values, STD)}
        folded.time(case, _each(at_once, values, SETTINGS), peers, n, judged=n == 10**7)
        ours = {name: partial(catoni_mean, values, **kw) for name, kw in ASSUMING.items()}
        exact.time(case, ours, root, n)
    yield from (folded, exact)


def interval(most: int) -> Iterator[Table]:
    def fresh_interval(stat: CatoniMean) -> None:
        # One more value, so that no cached answer is timed.
        stat.update(0.0)
        stat.interval()

    root, smallest = "one root on 1e5 values", "itself on 1e5 values"
    table = Table("`interval()`", "call", (Target(root, 1), Target(smallest, 1 / 2)))
    for shape in SHAPES:
        reference = sample(shape, min(most, 10**5))
        for name, options in ASSUMING.items():
            base = CatoniMean(**options)
            base.update_many(reference)
            for n in up_to(10 * most, 1e3, 1e5, 1e7, 1e8):
                stat = CatoniMean(**options)
                block = sample(shape, min(n, 10**7))
                for _ in range(n // len(block)):
                    stat.update_many(block)
                peers = {
                    root: partial(plain_root, reference),
                    smallest: partial(fresh_interval, copy.deepcopy(base)),
                }
                ours = {"`interval()`": partial(fresh_interval, stat)}
                table.time(f"{n:,} {shape}; {name}", ours, peers, judged=n >= 10**5)
    yield table


def merge(most: int) -> Iterator[Table]:
    def sketch_merge(sketch: DDSketch) -> None:
        total = DDSketch()
        total.merge(sketch)
        total.merge(sketch)

    merging = Table("`a + b`", "merge")
    saving = Table("`to_bytes` and `from_bytes`", "round trip")
    for case, values in cases(up_to(most, 1e3, 1e5)):
        stat, sketch = CatoniMean(std=STD), DDSketch()
        stat.update_many(values)
        for x in values.tolist():
            sketch.add(x)
        ours = {"`CatoniMean`": partial(stat.__add__, stat)}
        merging.time(case, ours, {"DDSketch": partial(sketch_merge, sketch)})
        saving.time(
            case,
            {"`CatoniMean`": lambda stat=stat: CatoniMean.from_bytes(stat.to_bytes())},
            {"DDSketch, pickled": lambda sketch=sketch: pickle.loads(pickle.dumps(sketch))},
        )
    yield from (merging, saving)
