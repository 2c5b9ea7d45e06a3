import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import stats

from streamcatoni import EWCatoniMean

N = 4000
LEVEL = 3 + np.sin(np.arange(N) / 300)


def track(stat, values):
    return np.array([stat.update(x) or stat.get() for x in np.asarray(values).tolist()])


def error(stat, values, truth=LEVEL):
    return np.abs(track(stat, values) - truth)[100:].mean()


def drifting(kind):
    rng = np.random.default_rng(1)
    return {
        "normal": LEVEL + rng.normal(size=N),
        "skewed": LEVEL * rng.lognormal(-0.5, 1, N),
        "rare": 100.0 * (rng.random(N) < LEVEL / 100),
        "two modes": LEVEL + rng.normal(size=N) + rng.choice([-30, 70], N, p=[0.7, 0.3]),
    }[kind]


@pytest.mark.parametrize("kind", ["normal", "skewed", "rare", "two modes"])
@pytest.mark.parametrize("rate", [0.5, 0.1, 0.01])
def test_tracks_clean_values_as_rivers_mean_does(kind, rate):
    values = drifting(kind)
    assert error(EWCatoniMean(rate), values) < 1.1 * error(stats.EWMean(rate), values)


@pytest.mark.parametrize("spike", [30, -1e6, 1.7e308])
@pytest.mark.parametrize("first", [0, 1, 5])
def test_spikes_do_not_move_it_even_at_the_start(spike, first):
    values = drifting("normal")
    values[first::100] = spike
    stat = EWCatoniMean(0.05)
    assert error(stat, values) < error(stats.RollingQuantile(0.5, 39), values)
    assert stat.n == N and 39 <= stat.set_aside <= 42


@pytest.mark.parametrize(("rate", "delay"), [(0.5, 3), (0.1, 4), (0.001, 6)])
@pytest.mark.parametrize("jump", [100, -1e12])
def test_follows_a_jump_and_its_end(rate, delay, jump):
    truth = np.repeat([0, jump, 0], 500)
    misses = track(EWCatoniMean(rate), truth + np.random.default_rng(0).normal(size=1500)) - truth
    late = np.flatnonzero(np.abs(misses) > 5)
    assert set(late) <= {start + i for start in (500, 1000) for i in range(delay - 1)}


def test_follows_a_wider_spread():
    values = np.random.default_rng(0).normal(size=1000) * np.repeat([1, 1000], 500)
    stat = EWCatoniMean(0.1)
    track(stat, values)
    assert stat.set_aside < 30


def test_constants():
    assert track(EWCatoniMean(), [5] * 20 + [1e9, 5])[-2:] == pytest.approx(5, abs=1e-3)
    assert track(EWCatoniMean(), [0] * 20 + [8, 0]).tolist()[-2:] == pytest.approx([4, 2], rel=0.01)


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.just(0.0), max_size=60),
    st.sampled_from([1, 0.5, 1e-9]),
)
def test_any_finite_stream_gives_a_mean_within_its_range(values, rate):
    for count, mean in enumerate(track(EWCatoniMean(rate), values).tolist(), 1):
        slack = 1e-9 * max(map(abs, values[:count])) + 1e-300
        assert math.isfinite(mean)
        assert min(values[:count]) - slack <= mean <= max(values[:count]) + slack


def test_bad_input_changes_nothing_and_memory_is_constant():
    stat = EWCatoniMean()
    assert stat.get() == 0.0
    track(stat, drifting("skewed"))
    before = pickle.dumps(stat)
    for bad, kind in ((math.nan, ValueError), (math.inf, ValueError), ("1", TypeError)):
        with pytest.raises(kind, match="x must be"):
            stat.update(bad)
    assert pickle.dumps(stat) == before and len(before) < 500
    for rate in (0, 1.5, math.nan):
        with pytest.raises(ValueError, match="fading_factor"):
            EWCatoniMean(rate)
