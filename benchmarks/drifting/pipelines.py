"""Progressive validation of `LinearRegression` behind our scalers and River's.

The data are all the regression sets that River bundles. A time series is predicted from its last
two values. Corruption multiplies each feature value and target by 100 with probability 1%.
"""

import itertools
import random
import statistics

from river import datasets, linear_model, preprocessing

import streamcatoni as sc
from benchmarks.speed.timing import markdown

SEEDS = 20
SCALERS = [
    preprocessing.StandardScaler,
    preprocessing.RobustScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.AdaptiveStandardScaler,
]
TARGET_SCALERS = [
    preprocessing.TargetStandardScaler,
    preprocessing.TargetMinMaxScaler,
    lambda regressor: regressor,
]


def _lagged(series):
    ys = [y for _, y in series]
    return [({1: last, 2: before}, y) for before, last, y in zip(ys, ys[1:], ys[2:], strict=False)]


def _data():
    yield "AirlinePassengers", _lagged(datasets.AirlinePassengers())
    yield "ChickWeights", list(datasets.ChickWeights())
    numbers = [
        ({name: value for name, value in x.items() if not isinstance(value, str)}, y)
        for x, y in datasets.SolarFlare()
    ]
    yield "SolarFlare", [(x, y["c-class-flares"]) for x, y in numbers]
    yield "SP500Stocks", list(datasets.SP500Stocks())
    yield "TrumpApproval", list(datasets.TrumpApproval())
    yield "WaterFlow", _lagged(datasets.WaterFlow())


def error(scaler, target_scaler, rows, rate=0.0, seed=0):
    """The mean absolute error of predictions made before learning, on clean targets."""
    model = scaler() | target_scaler(linear_model.LinearRegression())
    rng, errors = random.Random(seed), []
    for x, y in rows:
        x = {name: 100 * value if rng.random() < rate else value for name, value in x.items()}
        if not (corrupt := rng.random() < rate):
            errors.append(abs(y - model.predict_one(x)))
        model.learn_one(x, 100 * y if corrupt else y)
    return statistics.fmean(errors)


def table():
    ours, standard = (sc.CatoniScaler, sc.TargetCatoniScaler), (SCALERS[0], TARGET_SCALERS[0])
    lines = []
    for name, rows in _data():
        rivers = [error(*pair, rows) for pair in itertools.product(SCALERS, TARGET_SCALERS)]
        corrupted = [
            statistics.median(error(*pair, rows, 0.01, seed) for seed in range(SEEDS))
            for pair in (ours, standard)
        ]
        clean, best = error(*ours, rows), min(e for e in rivers if e == e)
        figures = clean, rivers[0], best, clean / best, *corrupted
        lines.append([f"`{name}`", *(f"{figure:,.4g}" for figure in figures)])
    header = ["MAE", "Ours", "Standard", "River's best", "Ours / best"]
    return markdown([*header, "Corrupted: ours", "Corrupted: standard"], lines)
