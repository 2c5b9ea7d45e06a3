"""The matched bet, against exact enumeration."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcatoni.maths import matched
from streamcatoni.maths.matched import Bets, Cumulants

RHO = np.array([[0.95, 0.8, 0.5, 0.2, 0.03]])
unit = st.one_of(st.sampled_from([0.0, 1.0]), st.floats(0, 1))


def cumulants(values):
    values = np.asarray(values, dtype=float)
    return Cumulants.of(np.zeros(len(values), dtype=int), values, np.array([float(len(values))]))


def log_wealth(a, b, contamination=0.0, effect=0.0):
    sums = matched.pair_sums(cumulants(a), cumulants(b))
    bets = Bets.placed(sums, RHO, np.array([[1.0], [0.0], [-1.0], [1.0]]))
    return bets.on(0, 1).log_wealth(effect, contamination)


def assignments(units, in_a):
    for chosen in itertools.combinations(range(units), in_a):
        yield list(chosen), [i for i in range(units) if i not in chosen]


@pytest.mark.parametrize("seed", range(600))
def test_the_mean_wealth_over_all_assignments_is_at_most_one(seed):
    rng = np.random.default_rng(seed)
    units = int(rng.integers(2, 10))
    as_a = [rng.random(units), rng.random(units) < rng.random(), rng.random(units) ** 6][seed % 3]
    as_b = np.minimum(1, as_a + (seed % 2) * rng.random(units) * (rng.random(units) < 0.3))
    splits = assignments(units, int(rng.integers(1, units)))
    wealth = np.mean([np.exp(log_wealth(as_a[a], as_b[b])) for a, b in splits], axis=0)
    assert wealth.max() <= 1 + 1e-12


def test_a_bet_without_its_fourth_term_would_be_caught():
    outcomes, wealth = np.array([1.0, 0.0]), []
    for a, b in assignments(2, 1):
        sums = matched.pair_sums(cumulants(outcomes[a]), cumulants(outcomes[b]))
        sums[4] = 0
        bets = Bets.placed(sums, RHO, np.array([[1.0], [0.0], [-1.0], [1.0]]))
        wealth.append(np.exp(bets.on(0, 1).log_wealth(0.0, 0.0)))
    assert np.mean(wealth, axis=0).max() > 1.01


@pytest.mark.parametrize("seed", range(30))
def test_the_fee_covers_forgeries_and_the_effect(seed):
    rng = np.random.default_rng(seed)
    units, rate, effect = 4, 0.2, rng.uniform(-0.3, 0.3)
    as_b = rng.uniform(0.3, 0.7, units)
    total = 0.0
    for forged in itertools.product([False, True], repeat=units):
        chance = math.prod(rate if f else 1 - rate for f in forged)
        as_a, worse = np.where(forged, 1.0, as_b + effect), np.where(forged, 0.0, as_b)
        splits = assignments(units, 1 + seed % 3)
        wealth = [np.exp(log_wealth(as_a[a], worse[b], rate, effect)) for a, b in splits]
        total += chance * np.mean(wealth, axis=0)
    assert 0.99 < total.max() <= 1 + 1e-12


@given(st.lists(unit, min_size=1, max_size=2), st.lists(unit, min_size=2, max_size=5))
def test_the_sums_are_the_moments_of_sets_drawn_with_replacement(a, b):
    k, fuller = divmod(len(b), len(a))
    expected = np.zeros(5)
    for size in [k + 1] * fuller + [k] * (len(a) - fuller):
        gaps = np.array([x - np.mean(y) for x in a for y in itertools.product(b, repeat=size)])
        expected += [np.mean(gaps**power) for power in range(5)]
    assert matched.pair_sums(cumulants(a), cumulants(b))[:, 0] == pytest.approx(expected, abs=1e-9)
    mirrored = matched.pair_sums(cumulants(b), cumulants(a))[:, 0]
    assert mirrored == pytest.approx(expected * [1, -1, 1, -1, 1], abs=1e-9)


@given(st.lists(unit, min_size=2, max_size=7), st.integers(1, 2))
def test_a_level_is_a_pair_with_a_constant(values, sets):
    level = matched.level_sums(cumulants(values), np.array([float(sets)]))
    assert level == pytest.approx(matched.pair_sums(cumulants(values), cumulants([0] * sets)))


@pytest.mark.parametrize("horizon", [10, 1e4, math.inf])
def test_the_ends_are_where_the_mixture_reaches_its_level(horizon):
    rng = np.random.default_rng(0)
    sums = matched.pair_sums(cumulants(rng.random(900) ** 0.5), cumulants(rng.random(900)))
    rho = matched.stakes_for(np.array([0.4]))
    bets = Bets.placed(sums, rho, np.array([[1.0], [0.0], [-1.0], [1.0]])).on(0, 1)
    weights = matched.log_weights(horizon)
    assert np.exp(weights).sum() == pytest.approx(1)
    assert 0 < rho.min() < rho.max() < 1
    odds = weights + math.log(0.025)
    end, rate = bets.lower_end(0.01, odds), bets.most_contamination(0.0, odds)
    assert [bets.refute(end + step, 0.01, odds) for step in (-1e-9, 1e-5)] == [True, False]
    assert [bets.refute(0.0, rate + step, odds) for step in (-1e-9, 1e-5)] == [True, False]
