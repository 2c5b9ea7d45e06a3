"""The scalers, the clipper and the detector."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import anomaly, compose, datasets, linear_model, preprocessing

from streamcatoni import CatoniClipper, CatoniDetector, CatoniScaler, TargetCatoniScaler

STEPS = [CatoniScaler, CatoniClipper, CatoniDetector]


def trained(step, values):
    for value in np.asarray(values).tolist():
        step.learn_one({"x": value})
    return step


def answer(step, value):
    if isinstance(step, CatoniDetector):
        return step.score_one({"x": value})
    return step.transform_one({"x": value})["x"]


def normal(n, forged=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(n) < forged, 1e12, rng.normal(100, 5, n))


@pytest.mark.parametrize("values", [normal(3000), np.arange(3000.0), np.arange(3000) % 2 * 1e-9])
def test_on_clean_data_the_scaler_is_rivers_at_every_step(values):
    ours, rivers = CatoniScaler(), preprocessing.StandardScaler()
    for value in values.tolist():
        scaled = [answer(trained(scaler, [value]), value) for scaler in (ours, rivers)]
        assert scaled[0] == pytest.approx(scaled[1], rel=0.05, abs=0.05)


@pytest.mark.parametrize("first", [100.0, 1e12, -1.7e308])
@pytest.mark.parametrize("window_size", [None, 1000])
def test_forgeries_barely_move_anything(first, window_size):
    values = [first, *normal(5000, forged=0.01)]
    scaler, clipper, detector = (trained(step(window_size=window_size), values) for step in STEPS)
    assert [answer(scaler, x) for x in (95, 100, 105)] == pytest.approx([-1, 0, 1], abs=0.2)
    assert 4 <= answer(scaler, 1e12) < 5
    assert [answer(clipper, x) for x in (85, 115)] == [85, 115]
    assert [answer(clipper, x) for x in (-math.inf, 1e12)] == pytest.approx([78, 122], abs=3)
    assert answer(detector, 150) == pytest.approx(10, rel=0.2)


@pytest.mark.parametrize(("forged", "contamination"), [(0.03, 0.0), (0.2, 0.2)])
def test_much_contamination(forged, contamination):
    values = normal(5000, forged)
    scaler, clipper, detector = (trained(s(contamination=contamination), values) for s in STEPS)
    assert [answer(scaler, x) for x in (95, 105)] == pytest.approx([-1, 1], abs=0.1)
    assert answer(clipper, 1e12) < 135
    assert answer(detector, 150) > 6


def test_scaler_options():
    assert answer(trained(CatoniScaler(threshold=None), normal(999)), 600) > 90
    centred = trained(CatoniScaler(with_std=False), normal(999))
    assert answer(centred, 110) == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize("share", [0.005, 0.05, 0.4])
@pytest.mark.parametrize("forged", [False, True])
def test_mostly_zero_features(share, forged):
    rng = np.random.default_rng(0)
    clean = (rng.random(8000) < share) * rng.uniform(500, 1500, 8000)
    values = clean.copy()
    values[[3000, 7000]] = 1e15 if forged else 0
    scaler, clipper, detector = (trained(step(), values) for step in STEPS)
    assert answer(scaler, 1000) == pytest.approx((1000 - clean.mean()) / clean.std(), rel=0.05)
    assert [answer(clipper, x) for x in (0, 1500)] == [0, 1500]
    assert answer(clipper, 1e15) < 10_000
    assert answer(detector, 1500) < 2 < 100 < answer(detector, 1e6)


def test_a_guarded_detector_learns_a_feature_that_was_always_zero():
    guard = anomaly.ThresholdFilter(CatoniDetector(), threshold=4)
    for i in range(2000):
        x = {"x": 30.0 * (i > 500 and i % 100 == 0)}
        assert not guard.classify(guard.score_one(x))
        guard.learn_one(x)
    assert guard.classify(guard.score_one({"x": 1e4}))


def test_one_spike_among_constants():
    values = [5.0] * 100 + [1e18]
    assert answer(trained(CatoniClipper(), values), 1e18) < 30
    assert answer(trained(CatoniDetector(), values), 1e18) > 1e6
    assert answer(trained(CatoniScaler(), [5.0] * 100), 7) == 0


def test_a_window_follows_a_shift():
    values = [*normal(3000), *(normal(400) + 1e6)]
    scaler = trained(CatoniScaler(window_size=200), values)
    assert answer(scaler, 1e6 + 105) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("level", [25.0, 5000.0])
def test_a_run_on_one_side_is_followed_and_leaves_nothing_behind(level):
    values = [*normal(3000), *(normal(8, seed=1) - 100 + level)]
    scaler, clipper, detector = (trained(step(), values) for step in STEPS)
    assert answer(clipper, level) == level
    assert abs(answer(scaler, level)) < 4 < answer(detector, level)
    for step in (scaler, clipper):
        trained(step, [100.0])
    assert answer(clipper, level) == pytest.approx(100, abs=25)
    assert answer(scaler, 105) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("tail", "most"), [([1e9], 125), ([1e9, -1e9] * 5, 125), ([1e9] * 2, 300)])
def test_a_few_far_values_are_no_change(tail, most):
    assert answer(trained(CatoniClipper(), [*normal(3000), *tail]), 1e9) < most


def test_the_pipeline_predicts_the_low_flow():
    flows = [y for _, y in datasets.WaterFlow()]
    model = CatoniScaler() | TargetCatoniScaler(linear_model.LinearRegression())
    low = []
    for before, last, y in zip(flows, flows[1:], flows[2:], strict=False):
        if y < 30:
            low.append(model.predict_one({"before": before, "last": last}))
        model.learn_one({"before": before, "last": last}, y)
    assert len(low) > 25 and np.median(low) < 40


def test_a_forged_flag_reaches_the_model_no_larger_than_a_true_one():
    scaler = trained(CatoniScaler(), np.arange(500) % 20 == 0)
    assert answer(scaler, 100.0) == pytest.approx(answer(scaler, 1.0), rel=0.05)


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.just(0.0), max_size=40),
    st.sampled_from(STEPS),
    st.sampled_from([None, 2, 7]),
)
def test_any_finite_stream_gives_finite_answers(values, kind, window_size):
    step = kind(window_size=window_size)
    for value in values:
        assert math.isfinite(answer(step, value))
        assert math.isfinite(answer(trained(step, [value]), value))


@pytest.mark.parametrize("kind", STEPS)
def test_memory_is_bounded(kind):
    assert len(pickle.dumps(trained(kind(), normal(40_000)))) < 64 * 1024


def test_new_and_missing_features_are_as_in_river():
    scaler, rivers = CatoniScaler(), preprocessing.StandardScaler()
    clipper, detector = CatoniClipper(), CatoniDetector()
    for step in (scaler, rivers, clipper, detector):
        trained(step, normal(100))
    for row in ({}, {"new": 1e9}):
        assert scaler.transform_one(row) == rivers.transform_one(row)
        assert clipper.transform_one(row) == row
        assert detector.score_one(row) == 0


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize("bad", ["3", None, [1.0], 1j])
def test_a_feature_that_is_no_number_is_named_and_changes_nothing(kind, bad):
    step = trained(kind(), normal(30))
    before = pickle.dumps(step)
    with pytest.raises(TypeError, match="feature 'city'"):
        step.learn_one({"x": 1.0, "city": bad})
    with pytest.raises(TypeError, match="feature 'x'"):
        answer(step, bad)
    assert pickle.dumps(step) == before


def test_select_type_routes_text_around_the_scaler():
    numbers = compose.SelectType(float) | CatoniScaler()
    model = numbers + (compose.SelectType(str) | preprocessing.OneHotEncoder())
    for value in (1.0, 3.0):
        model.learn_one({"x": value, "city": "Oslo"})
    assert model.transform_one({"x": 3.0, "city": "Oslo"}) == pytest.approx(
        {"x": 1, "city_Oslo": 1}
    )


@pytest.mark.parametrize("kind", STEPS)
def test_nan_is_missing_and_numpy_scalars_are_floats(kind):
    values = normal(200).astype(np.float32)
    step = kind()
    for value in values:
        for each in (math.nan, value, math.inf):
            step.learn_one({"x": each})
    assert answer(step, 107) == answer(trained(kind(), values), 107)
    missing = answer(step, math.nan)
    assert missing == 0 if kind is CatoniDetector else math.isnan(missing)


@pytest.mark.parametrize("kind", [CatoniScaler, CatoniClipper])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_give_what_rows_give(kind, frame):
    values = [math.nan, *normal(500, forged=0.02)]
    step = kind()
    step.learn_many(frame({"x": values}))
    result = step.transform_many(frame({"x": values, "new": values}))
    assert isinstance(result, frame)
    by_row = trained(kind(), values)
    for name in ("x", "new"):
        expected = [by_row.transform_one({name: value})[name] for value in values]
        np.testing.assert_allclose(result[name].to_numpy(), expected)


@pytest.mark.parametrize(
    "guard",
    [
        anomaly.ThresholdFilter(CatoniDetector(), threshold=4),
        anomaly.ThresholdFilter(CatoniDetector(), threshold=4, protect_anomaly_detector=False),
        anomaly.QuantileFilter(CatoniDetector(), q=0.95),
    ],
)
def test_a_filter_keeps_wild_rows_from_the_model(guard):
    rng = np.random.default_rng(0)
    model = guard.clone() | linear_model.LinearRegression()
    for i, x in enumerate(rng.normal(size=3000).tolist()):
        model.learn_one({"x": 1e6 if i % 100 == 99 else x}, 2 * x)
    assert model.predict_one({"x": 1.0}) == pytest.approx(2, abs=0.05)


def test_target_scaler():
    rng = np.random.default_rng(0)
    model = TargetCatoniScaler(linear_model.LinearRegression())
    for i, x in enumerate(rng.normal(size=3000).tolist()):
        model.learn_one({"x": x}, 1e15 if i % 200 == 0 else 1e6 + 1000 * x, w=1.0)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="y must be"):
        model.learn_one({"x": 0.0}, math.nan)
    assert pickle.dumps(model) == before
    assert pickle.loads(before).predict_one({"x": 1.0}) == pytest.approx(1e6 + 1000, abs=100)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (CatoniClipper, "threshold", 0),
        (CatoniScaler, "threshold", math.nan),
        (CatoniScaler, "window_size", 1),
        (CatoniScaler, "contamination", 0.5),
        (CatoniDetector, "grace_period", -1),
    ],
)
def test_bad_settings(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value})
