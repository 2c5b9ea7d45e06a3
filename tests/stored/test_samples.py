"""What a release has serialised must open whole in every later one.

A release that raises a format adds an archive with `python -m tests.stored.test_samples NAME`, and
leaves the others as they are.
"""

import copy
import json
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from streamcatoni import (
    AECat,
    CatoniMean,
    CatoniScaler,
    CatoniUCB,
    Experiment,
    Metric,
    RollingCatoniMean,
)
from tests.components.public import CLASSES, exercise
from tests.experiment.arms import fed, feed, gaussian

FOLDER = Path(__file__).parent
MEANS = {
    "exact": (100, {}),
    "folded": (50_000, {"moment": (1.5, 3.0), "contamination": 0.01}),
    "bounded": (50_000, {"bounds": (0, 5), "adversary": "strong", "delta": 0.01}),
}
EXPERIMENTS = {
    "running": {"std": {"a": 1, "b": 1, "c": "auto"}, "control": "b"},
    "finished": {"std": 1, "margin": 1.0},
    "strong": {"bounds": (-5, 5), "adversary": "strong"},
    "paper": {"std": 1, "rule": "paper"},
}
# With an automatic cap, and fed row by row, so that it is stored midway through a block.
ROWS = {
    "contamination": 0.001,
    "control": "b",
    "weights": dict.fromkeys("abc", 1),
    "covariate": "before",
    "metrics": {
        "refund": Metric(bounds=(0, 1), minimize=True, tolerance=0.01),
        "clicks": Metric(per="views"),
    },
}


def feed_rows(experiment, seed, n):
    rng = np.random.default_rng(seed)
    arms, before, views = rng.integers(3, size=n), rng.normal(size=n), rng.integers(1, 9, n)
    columns = {"before": before, "refund": rng.random(n) < 0.05, "views": views}
    columns["clicks"] = rng.binomial(views, 0.3)
    experiment.observe_indexed(arms, before + rng.normal(size=n) - (arms == 0), columns)


def facts(model):
    """What must never change. Intervals may, as the method is tuned."""
    if isinstance(model, CatoniMean):
        return {"name": model.name, "n": model.n, "mean": round(model.raw_mean, 9)}
    verdict = model.verdict
    arms = {
        k: [arm.n, round(arm.raw_mean, 9), arm.eliminated_at] for k, arm in verdict.arms.items()
    }
    return {"arms": arms, "status": verdict.status, "best": verdict.best, "phase": model.phase}


def samples():
    for name, (n, settings) in MEANS.items():
        stat = CatoniMean(**settings)
        stat.update_many(np.random.default_rng(0).lognormal(size=n))
        yield f"CatoniMean-{name}", stat.to_bytes(), facts(stat)
    for name, options in EXPERIMENTS.items():
        experiment, _ = fed(gaussian(0, a=-1, b=0, c=0), 7, 333, contamination=0.01, **options)
        yield f"Experiment-{name}", experiment.to_bytes(), facts(experiment)
    experiment = Experiment(["a", "b", "c"], **ROWS)
    feed_rows(experiment, 0, 7001)
    yield "Experiment-rows", experiment.to_bytes(), facts(experiment)
    models = {cls.__name__: cls(**next(cls._unit_test_params())) for cls in CLASSES}
    models["AECat-decided"] = AECat(std=1, contamination=0, margin=1)
    models["CatoniUCB-window"] = CatoniUCB(window_size=100, seed=0)
    models["CatoniScaler-window"] = CatoniScaler(window_size=50)
    for name, model in models.items():
        exercise(model, 0, 300)
        data = pickle.dumps(model)
        yield f"pickle-{name}", data, exercise(pickle.loads(data), 1, 5)


def stored():
    for path in sorted(FOLDER.glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            for name, expected in json.loads(archive.read("expected.json")).items():
                yield pytest.param(name, archive.read(name), expected, id=f"{path.stem}-{name}")


@pytest.mark.parametrize(("name", "data", "expected"), list(stored()))
def test_a_stored_sample_opens_whole_and_goes_on(name, data, expected):
    if name.startswith("pickle"):
        assert exercise(pickle.loads(data), 1, 5) == pytest.approx(expected, rel=1e-2)
    elif name.startswith("CatoniMean"):
        stat = CatoniMean.from_bytes(data)
        assert facts(stat) == expected
        assert (stat + stat).get() == pytest.approx(stat.get(), rel=0.1)
    elif name == "Experiment-rows":
        experiment, unbroken = Experiment.from_bytes(data), Experiment(["a", "b", "c"], **ROWS)
        assert facts(experiment) == expected
        feed_rows(unbroken, 0, 7001)
        for each in experiment, unbroken:
            feed_rows(each, 1, 1000)
        for name in "refund", "clicks":
            ours, theirs = (each.verdict.metrics[name]["c"] for each in (experiment, unbroken))
            assert (ours.n, ours.estimate) == pytest.approx((theirs.n, theirs.estimate), rel=0.05)
    else:
        experiment = Experiment.from_bytes(data)
        assert facts(experiment) == expected
        feed(experiment, gaussian(1, a=-1, b=0, c=0), 1, 1000)
        assert experiment.samples == 3 * (7 * 333 + 1000)


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_every_river_class_has_a_sample_and_a_version(cls):
    assert f"pickle-{cls.__name__}" in [sample.values[0] for sample in stored()]
    if cls is not CatoniMean:
        assert cls(**next(cls._unit_test_params())).__getstate__()[0] == 2


def test_a_pickle_of_a_newer_format_is_refused():
    stat = RollingCatoniMean(5)
    with pytest.raises(ValueError, match="upgrade streamcatoni"):
        stat.__setstate__((3, stat.__getstate__()[1]))


def test_a_pickle_holds_the_arguments_and_the_named_fields_only():
    stat = RollingCatoniMean(5, std=2)
    stat._cache = "not part of the format"
    assert set(stat.__getstate__()[1]) == {*stat._get_params(), *stat._learnt}


class Counting(RollingCatoniMean):
    def update(self, x):
        super().update(x)
        self.calls = getattr(self, "calls", 0) + 1


def test_a_subclass_of_a_user_keeps_its_own_attributes():
    stat = Counting(5)
    stat.update(3)
    assert (copy.deepcopy(stat).calls, copy.deepcopy(stat).get()) == (1, 3)


if __name__ == "__main__":
    with zipfile.ZipFile(FOLDER / f"{sys.argv[1]}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
        expected = {}
        for name, data, expected[name] in samples():
            archive.writestr(name, data)
        archive.writestr("expected.json", json.dumps(expected, indent=1))
