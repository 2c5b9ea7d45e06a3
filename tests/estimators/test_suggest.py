import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcatoni import CatoniMean
from streamcatoni.estimators.suggest import suggest_assumption
from streamcatoni.simulate import (
    Bernoulli,
    Discrete,
    Gaussian,
    Huber,
    Lognormal,
    Pareto,
    StudentT,
    ZeroInflated,
    sample,
)

SEEDS = range(20)


def drawn(law, seed=0, n=5000, attack=None):
    return sample(law, n, attack, seed).values


def heavy(suggestion):
    return any("too heavy for a variance" in warning for warning in suggestion.warnings)


@pytest.mark.parametrize(
    "law",
    [
        Gaussian(1e9, 2),
        StudentT(4),
        Lognormal(10),
        Bernoulli(0.02),
        ZeroInflated(0.1, Lognormal(50, 0.7)),
        Discrete([0, 10, 100], [0.9, 0.08, 0.02]),
        Discrete([0, 1, 2, 3], [0.9, 0.09, 0.009, 0.001]),
    ],
    ids=repr,
)
def test_a_std_is_above_the_truth_but_not_by_much(law):
    found = [suggest_assumption(drawn(law, seed), contamination=0.01) for seed in SEEDS]
    ratios = np.array([suggestion.std / law.std for suggestion in found])
    assert (ratios >= 1).sum() >= 19
    assert np.median(ratios) < 1.6
    assert sum(map(heavy, found)) <= 3
    assert sum(suggestion.set_aside > 0 for suggestion in found) <= 1


@pytest.mark.parametrize("law", [Pareto(1.5), StudentT(1.5)], ids=repr)
def test_an_infinite_variance_gets_a_warning_and_a_moment(law):
    found = [suggest_assumption(drawn(law, seed, n=20_000)) for seed in SEEDS]
    assert all(heavy(suggestion) and suggestion.std is None for suggestion in found)
    assert sum(v >= law.moment(p) for p, v in (s.moment for s in found)) >= 16


def test_a_tail_too_heavy_for_a_mean_is_sent_to_bounds():
    assert "perhaps for a mean" in str(suggest_assumption(drawn(StudentT(1.01))))


@pytest.mark.parametrize("forged", [2000, -1e308, Lognormal(1e6), Discrete([-1e4, 1e9, 1e100])])
@pytest.mark.parametrize("rate", [0.001, 0.01])
def test_forgeries_do_not_carry_it_off(forged, rate):
    history = sample(Lognormal(10), 5000, Huber(rate, forged), seed=1)
    found = suggest_assumption(history.values, contamination=0.01)
    assert found.set_aside == history.corrupt.sum() > 0
    assert found.std == pytest.approx(suggest_assumption(history.clean).std, rel=0.1)
    assert f"Set aside as forged: {found.set_aside} of 5,000" in str(found)


def test_forgeries_do_not_drag_a_large_genuine_value_out_with_them():
    history = drawn(Lognormal(10)).tolist()
    assert sorted(history)[-1] > 3 * sorted(history)[-2]
    assert suggest_assumption(history, contamination=0.01).set_aside == 0
    assert suggest_assumption(history + [1e6] * 30, contamination=0.01).set_aside == 30


def test_forgeries_among_mostly_zeros_are_set_aside():
    history = sample(Bernoulli(0.01), 10_000, Huber(0.01, 500), seed=2)
    assert 0.1 <= suggest_assumption(history.values, contamination=0.01).std <= 0.13


def test_no_more_is_set_aside_than_the_contamination_allows():
    history = drawn(Gaussian(), attack=Huber(0.05, 1000))
    found = suggest_assumption(history, contamination=0.01)
    assert (found.set_aside, found.std > 200) == (0, True)
    assert f"kept: {(history == 1000).sum()} of 5,000 values" in str(found)
    assert suggest_assumption(history, contamination=0.05).std < 1.2
    assert suggest_assumption([*drawn(Gaussian()), 1e6], contamination=0).set_aside == 0


@pytest.mark.parametrize("seed", range(5))
def test_rare_purchases_are_kept_and_the_other_bound_is_shown(seed):
    rng = np.random.default_rng(seed)
    payers = rng.random(20_000) < 0.006
    revenue = rng.exponential(0.1, 20_000) + payers * rng.lognormal(math.log(100), 0.5, 20_000)
    found = suggest_assumption(revenue)
    # The true standard deviation is 9.9.
    assert (found.set_aside, 9.9 < found.std < 17) == (0, True)
    share = float(re.search(r"contamination=([0-9.]+),", str(found))[1])
    without = suggest_assumption(revenue, contamination=share)
    assert (without.set_aside, without.std) == (payers.sum(), 0.11)
    assert f"kept: {payers.sum()} of 20,000 values" in str(found)
    assert "gives std=0.11" in str(found)
    assert f"keeping them gives std={found.std}" in str(without)


def test_the_options_build_an_estimator_and_its_buffer_is_history():
    history = drawn(Lognormal(10))
    found = suggest_assumption(history)
    stat = CatoniMean(**found.options)
    stat.update_many(history)
    assert stat.std == found.std
    assert suggest_assumption(stat.buffer) == found == suggest_assumption(pd.Series(history))


def test_a_short_history_is_said_to_be_short():
    assert "Only 50 values" in str(suggest_assumption(drawn(Gaussian(), n=50)))


@pytest.mark.parametrize(
    ("values", "options", "error", "message"),
    [
        ([], {}, ValueError, "at least 20 values that differ"),
        ([3.0] * 500, {}, ValueError, "got 0 among 500"),
        ([1.0, math.nan], {}, ValueError, r"values\[1\]"),
        ("123", {}, TypeError, "sequence of numbers"),
        (range(100), {"contamination": 0.5}, ValueError, "contamination"),
        (np.linspace(-1, 1, 100) * 1e308, {}, ValueError, "spread"),
    ],
)
def test_bad_input_is_named(values, options, error, message):
    with pytest.raises(error, match=message):
        suggest_assumption(values, **options)


@given(st.lists(st.floats(-1e100, 1e100).map(lambda x: round(x, 9)), min_size=25, unique=True))
def test_any_values_meet_the_bound_that_they_suggest(values):
    found = suggest_assumption(values, contamination=0)
    p, v = found.moment or (2, found.std**2)
    assert np.mean(np.abs(np.array(values) - np.mean(values)) ** p) <= v
    assert found.options == suggest_assumption([-x for x in values]).options
