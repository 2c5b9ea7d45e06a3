"""Each River component beside the one it replaces."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from river import (
    anomaly,
    bandit,
    linear_model,
    metrics,
    model_selection,
    optim,
    preprocessing,
    stats,
)

import streamcatoni as ours
from benchmarks.speed.inputs import SETTINGS, SHAPES, cases, sample, up_to
from benchmarks.speed.means import feed_and_read
from benchmarks.speed.timing import Table, Target, quoted

Make = Callable[[], Any]
Rows = list[tuple[dict[int, float], float]]
FEATURES = 5


def _transform(make: Make, rows: Rows) -> None:
    step = make()
    for x, _ in rows:
        step.learn_one(x)
        step.transform_one(x)


def _detect(make: Make, rows: Rows) -> None:
    detector = make()
    for x, _ in rows:
        detector.score_one(x)
        detector.learn_one(x)


def _regress(make: Make, rows: Rows) -> None:
    model = make()
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)


def _score(make: Make, rows: Rows) -> None:
    metric = make()
    for x, y in rows:
        metric.update(y, x[0])
    metric.get()


def _play(make: Make, rows: Rows) -> None:
    policy, arms = make(), range(FEATURES)
    for rewards, _ in rows:
        arm = policy.pull(arms)
        policy.update(arm, rewards[arm])


def _linear(**options: Any) -> Any:
    return linear_model.LinearRegression(**options)


def _candidates() -> list[Any]:
    rates = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
    return [ours.CatoniScaler() | _linear(optimizer=optim.SGD(rate)) for rate in rates]


_SCALERS = {
    "RobustScaler": preprocessing.RobustScaler,
    "StandardScaler": preprocessing.StandardScaler,
}
# The work, the loop that is timed, our components and River's.
_PAIRS: list[tuple[str, Callable[[Make, Rows], None], dict[str, Make], dict[str, Make]]] = [
    (
        "Scaling and clipping: learn and transform",
        _transform,
        {"CatoniScaler": ours.CatoniScaler, "CatoniClipper": ours.CatoniClipper},
        _SCALERS,
    ),
    (
        "Anomaly detection: score and learn",
        _detect,
        {"CatoniDetector": ours.CatoniDetector},
        {"HalfSpaceTrees": partial(anomaly.HalfSpaceTrees, seed=0)},
    ),
    (
        "`LinearRegression` with a robust loss: predict and learn",
        _regress,
        {"CatoniLoss": lambda: _linear(loss=ours.CatoniLoss())},
        {"Huber": lambda: _linear(loss=optim.losses.Huber())},
    ),
    (
        "`LinearRegression` with a scaled target: predict and learn",
        _regress,
        {"TargetCatoniScaler": lambda: ours.TargetCatoniScaler(_linear())},
        {"TargetStandardScaler": lambda: preprocessing.TargetStandardScaler(_linear())},
    ),
    (
        "A bandit on 5 arms: pull and update",
        _play,
        {"CatoniUCB": ours.CatoniUCB},
        {"UCB": partial(bandit.UCB, 1.0)},
    ),
    ("Metrics: update", _score, {"CatoniMAE": ours.CatoniMAE}, {"MAE": metrics.MAE}),
    (
        "Selection among 5 models: predict and learn",
        _regress,
        {"RacingRegressor": lambda: ours.RacingRegressor(_candidates(), contamination=0.01)},
        {"GreedyRegressor": lambda: model_selection.GreedyRegressor(_candidates())},
    ),
]


def _jobs(work: Callable[[Make, Rows], None], makers: dict[str, Make], rows: Rows) -> Any:
    return quoted({name: partial(work, make, rows) for name, make in makers.items()})


def components(most: int) -> Iterator[Table]:
    tables = [Table(title, f"row of {FEATURES} features") for title, *_ in _PAIRS]
    for case, values in cases(up_to(most, 1e3, 1e5)):
        features = values.reshape(-1, FEATURES).tolist()
        noise = sample("heavy-tailed", len(features), seed=1).tolist()
        rows = [(dict(enumerate(x)), x[0] + e) for x, e in zip(features, noise, strict=True)]
        for table, (_, work, mine, rivers) in zip(tables, _PAIRS, strict=True):
            table.time(case, _jobs(work, mine, rows), _jobs(work, rivers, rows), len(rows))
    yield from tables


def rolling(most: int) -> Iterator[Table]:
    def read_rarely(make: Make, values: list[float]) -> None:
        stat = make()
        for start in range(0, len(values), 1000):
            for x in values[start : start + 1000]:
                stat.update(x)
            stat.get()

    def time_means(
        table: Table, case: str, work: Any, makers: dict[str, Make], values: Any
    ) -> None:
        peers = {"`MAD`": stats.MAD, "`RollingQuantile`": partial(stats.RollingQuantile, 0.5, 100)}
        jobs = [
            {name: partial(work, f, values) for name, f in fs.items()} for fs in (makers, peers)
        ]
        table.time(case, *jobs, len(values))

    fading = Table("`EWCatoniMean`: `update` then `get`", "value", (Target("`MAD`", 1 / 3),))
    each = Table("`RollingCatoniMean`: `update` then `get`", "value", (Target("`MAD`", 0.07),))
    rarely = Table("`RollingCatoniMean`: `get` after each 1,000th `update`", "value")
    for shape in SHAPES:
        values = sample(shape, min(30_000, most)).tolist()
        time_means(fading, shape, feed_and_read, {"0.1": partial(ours.EWCatoniMean, 0.1)}, values)
        for size in (100, 1000, 10_000):
            mine = {
                name: partial(ours.RollingCatoniMean, size, **options)
                for name, options in SETTINGS.items()
            }
            time_means(each, f"window {size:,}, {shape}", feed_and_read, mine, values)
            if shape == "contaminated":
                time_means(rarely, f"window {size:,}", read_rarely, mine, values)
    yield from (fading, each, rarely)
