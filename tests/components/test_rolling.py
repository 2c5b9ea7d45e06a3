import datetime as dt
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import utils

from streamcatoni import CatoniMean, RollingCatoniMean
from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.point import locate

SETTINGS = [{}, {"std": 2.0, "contamination": 0.05}, {"moment": (1.5, 3.0)}, {"bounds": (0, 5)}]
FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@given(
    st.lists(FLOATS, max_size=30),
    st.lists(st.floats(-10, 10), min_size=1, max_size=40),
    st.sampled_from(SETTINGS),
)
def test_values_that_left_leave_no_trace(past, window, settings):
    stat = RollingCatoniMean(len(window), **settings)
    for x in [*past, 1e18, *window]:
        stat.update(x)
        assert math.isfinite(stat.get())
    fresh = CatoniMean(**settings)
    fresh.update_many(window)
    assert (stat.n, stat.get()) == (len(window), fresh.get())
    if settings:
        assert stat.interval() == fresh.interval()
        assert stat.contamination_interval() == fresh.contamination_interval()


def test_a_large_window_is_not_summarised():
    values = np.random.default_rng(0).lognormal(size=30_000)
    stat = RollingCatoniMean(20_000)
    stat.update_many(values)
    exact = locate(sorted(values[-20_000:].tolist()), [1.0] * 20_000, Assumptions())
    assert stat.get() == exact.centre


def awkward(kind, n):
    rng = np.random.default_rng(0)
    noise = rng.standard_t(3, n)
    return {
        "heavy": noise,
        "forged": np.where(rng.random(n) < 0.02, 1e12, noise),
        "trend": noise + np.arange(n) / 20,
        "mostly zero": (rng.random(n) < 0.05) * (3 + noise),
        "constant, then not": noise * (np.arange(n) > n / 2),
    }[kind]


@pytest.mark.parametrize("kind", ["heavy", "forged", "trend", "mostly zero", "constant, then not"])
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("size", [100, 1000])
def test_steps_stay_near_the_root(kind, settings, size):
    values, stat = awkward(kind, 4 * size), RollingCatoniMean(size, **settings)
    gaps = []
    for count, x in enumerate(values.tolist(), 1):
        stat.update(x)
        stepped = stat.get()
        if count >= size and count % (size // 20 + 2) == 0:
            window, exact = values[count - size : count], stat.clone()
            exact.update_many(window)
            error = max(window[window < 1e12].std(), 1.0) / math.sqrt(size)
            gaps.append(abs(stepped - exact.get()) / error)
    assert np.mean(gaps) < 0.4 and max(gaps) < 1.5


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("past", [1e18, -1.7e308])
def test_a_wild_stretch_leaves_no_trace_in_a_stepped_window(settings, past):
    stat, values = RollingCatoniMean(200, **settings), 2 + awkward("heavy", 200) / 10
    for x in [*values.tolist(), *[past] * 130, *values.tolist()]:
        stat.update(x)
        assert math.isfinite(stat.get())
    assert stat.get() == pytest.approx(values.mean(), abs=0.01)


def test_in_rivers_windows():
    sized, rolled = RollingCatoniMean(60), utils.Rolling(RollingCatoniMean, window_size=60)
    timed = utils.TimeRolling(RollingCatoniMean, period=dt.timedelta(minutes=60))
    for minute, x in enumerate(awkward("forged", 500).tolist()):
        t = dt.datetime(2027, 1, 1) + dt.timedelta(minutes=minute)
        for stat, when in (sized, {}), (rolled, {}), (timed, {"t": t}):
            if minute % 7 == 0:
                with pytest.raises(ValueError, match="x must be"):
                    stat.update(math.nan, **when)
            stat.update(x, **when)
            assert sorted(stat._values) == sorted(sized._values)
            assert stat.get() == pytest.approx(sized.get(), abs=0.15)
    assert sized.set_aside == timed.set_aside == sum(x == 1e12 for x in sized._values)
    with pytest.raises(ValueError, match="cannot be reverted"):
        sized.revert(12345.0)


def test_follows_a_shift_through_forgeries():
    rng = np.random.default_rng(0)
    stat = RollingCatoniMean(500, std=1.0, contamination=0.02)
    for mean in (0, 50):
        stat.update_many(np.where(rng.random(600) < 0.01, 1e9, rng.normal(mean, 1, 600)))
        lower, upper = stat.interval()
        assert mean - 0.5 < lower < mean < upper < mean + 0.5
        assert not stat.contradicted
    stat.update_many(rng.normal(0, 1, 250))
    assert stat.contradicted


def test_bad_input_changes_nothing():
    stat = RollingCatoniMean(2)
    assert stat.get() == 0.0
    stat.update_many([1, 3])
    for bad, error in ((math.nan, ValueError), (math.inf, ValueError), ("1", TypeError)):
        with pytest.raises(error):
            stat.update(bad)
        with pytest.raises(error):
            stat.update_many([bad, 7, 8])
    assert stat.get() == 2.0
    with pytest.raises(ValueError, match="std"):
        stat.interval()
    with pytest.raises(ValueError, match="window_size"):
        RollingCatoniMean(0)
