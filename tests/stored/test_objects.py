"""Pickles of results, settings and whole pipelines name module paths, and must keep loading.

`python -m tests.stored.test_objects NAME` adds an archive. Those that exist are never rewritten.
"""

import dataclasses
import pickle
import sys
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import pytest
from river import feature_extraction, linear_model

import streamcatoni as sc
from streamcatoni import published, simulate
from streamcatoni.runner.config import Config, ExperimentConfig
from tests.experiment.arms import fed, gaussian

FOLDER = Path(__file__).parent / "objects"


def samples():
    values = np.random.default_rng(0).lognormal(size=3000)
    draws = gaussian(0, a=0, b=1, c=-1)
    experiment, events = fed(draws, 4, std=1, contamination=0.01, control="a")
    yield from {type(event).__name__: event for event in events}.items()
    yield "Verdict", experiment.verdict
    yield "Settings", experiment.settings
    yield "Plan", sc.plan(std=3, contamination=0.01, gap=0.5)
    yield "Suggestion", sc.suggest_assumption(values)
    yield "Estimate", sc.catoni_mean(values, std=3)
    yield "Adaptive", published.unknown_eta_mean(values, std=3, max_eta=0.05)
    yield "PaperRule", published.PaperRule(gamma=1.1)
    yield "SECBAIRule", published.SECBAIRule(warm_up=False)
    yield "Theorem41", published.Theorem41()
    yield "Lognormal", simulate.Lognormal(10)
    yield "Huber", simulate.Huber(rate=0.01, forged=100)
    shop = ExperimentConfig(name="shop", arms=["a", "b"], std=1, contamination=0.01)
    yield "Config", Config(state=Path("state.db"), experiments=(shop,))
    rule = published.SECBAIRule(warm_up=False, growth=1.2)
    yield "goes-on-own-rule", fed(gaussian(0, a=0, b=0), 2, std=1, contamination=0.1, rule=rule)[0]
    pipeline = sc.CatoniScaler() | sc.TargetCatoniScaler(linear_model.LinearRegression())
    exercise_pipeline(pipeline, 3000)
    yield "goes-on-pipeline", pipeline
    totals = feature_extraction.Agg(on="x", by=None, how=sc.CatoniMean(std=1))
    exercise_transformer(totals)
    yield "goes-on-agg", totals


def exercise_pipeline(pipeline, steps):
    for x, noise in np.random.default_rng(steps).random((steps, 2)).tolist():
        pipeline.learn_one({"x": x}, x + noise)
    return pipeline.predict_one({"x": 0.5})


def exercise_transformer(step):
    for x in range(50):
        step.learn_one({"x": x % 3})
    return list(step.transform_one({"x": 0}).values())


def fields(record):
    """A record's plain fields, as a program reads them."""
    if isinstance(record, msgspec.Struct):
        names = record.__struct_fields__
    else:
        names = [field.name for field in dataclasses.fields(record)]
    plain = {name: getattr(record, name) for name in names}
    return {k: v for k, v in plain.items() if isinstance(v, str | int | float)}


def stored():
    for path in sorted(FOLDER.glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            for name, expected in msgspec.msgpack.decode(archive.read("expected")).items():
                yield pytest.param(name, archive.read(name), expected, id=f"{path.stem}-{name}")


def facts(name, loaded):
    if name == "goes-on-own-rule":
        loaded.observe_batch({"a": [0.0] * 50, "b": [0.0] * 50})
        return {"samples": loaded.samples, "certified": loaded.verdict.certified}
    if name == "goes-on-pipeline":
        return {"prediction": round(exercise_pipeline(loaded, 5), 1)}
    if name == "goes-on-agg":
        return {"mean": round(exercise_transformer(loaded)[0], 1)}
    return fields(loaded)


@pytest.mark.parametrize(("name", "data", "expected"), list(stored()))
def test_a_released_pickle_loads_whole(name, data, expected):
    loaded = pickle.loads(data)
    assert repr(loaded) and str(loaded)
    assert expected.items() <= facts(name, loaded).items()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with zipfile.ZipFile(FOLDER / f"{sys.argv[1]}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
        expected = {}
        for name, sample in samples():
            archive.writestr(name, data := pickle.dumps(sample))
            expected[name] = facts(name, pickle.loads(data))
        archive.writestr("expected", msgspec.msgpack.encode(expected))
