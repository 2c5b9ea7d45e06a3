"""The capped bets and the doubt bets, held against their definitions."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.capped import CappedEvidence, capped_bets
from streamcatoni.maths.doubt import Doubt
from streamcatoni.maths.folding import coarsened
from tests.maths import reference
from tests.maths.reference import lumped

ORDERS = [1.01, 1.2, 1.5, 2.0]
orders, rates = st.sampled_from(ORDERS), st.sampled_from([0.0, 0.001, 0.05, 0.4])


def awkward(rng, n=25):
    """Values at every distance, so that each stake has some in its dip and some at its caps."""
    return rng.standard_t(1.5, n) * rng.choice([0.3, 1, 10])


@given(orders, rates, st.floats(1e-6, 0.5), st.sampled_from([-1, 1]), st.floats(-1e6, 1e6))
def test_a_bet_is_fair_at_the_bound_whatever_is_forged(p, rate, q, sign, forged):
    points, chances = sign * np.array([1 - q, -q]), np.array([q, 1 - q])
    z = np.append(points / (chances @ np.abs(points) ** p) ** (1 / p), forged)
    paid = reference.capped_payoffs(capped_bets(p, rate), z, rate)
    assert paid.min() > 0
    assert (paid @ np.append((1 - rate) * chances, rate) <= 1 + 1e-12).all()


@given(orders, rates)
def test_the_weights_sum_to_one(p, rate):
    bets = capped_bets(p, rate)
    nothing = np.zeros(bets.caps.size)
    assert bets.weights.mixture(nothing, nothing) == pytest.approx(1)
    assert np.exp(bets.log_shares).sum() == pytest.approx(1)


@given(st.integers(0, 2**32), orders, rates)
def test_the_sums_of_an_exact_sample_are_the_definition(seed, p, rate):
    rng, bets = np.random.default_rng(seed), capped_bets(p, rate)
    x, m = awkward(rng).round(1), rng.normal() * 3
    sums = CappedEvidence(Buckets.exact(x), bets, 1.5, rate).sums(m)
    assert len(sums) >= 8 * bets.caps.shape[-1]
    assert sums == pytest.approx(reference.capped_sums(bets, (x - m) / 1.5, rate)[: len(sums)])


@pytest.mark.parametrize("p", ORDERS)
@pytest.mark.parametrize("rate", [0.0, 0.05])
def test_no_bound_overstates_the_exact_sample_at_any_mean_that_it_covers(p, rate):
    rng, bets, steps = np.random.default_rng(0), capped_bets(p, rate), np.linspace(0, 1, 9)
    for _ in range(25):
        x, m, width = awkward(rng, rng.integers(1, 12)), rng.normal() * 3, 10 ** rng.uniform(-1, 1)
        across = np.array([reference.capped_sums(bets, x - m - width * t, rate) for t in steps])
        below = [reference.capped_sums(bets, x - m + d, rate) for d in (0, 0.3, 1, 3, 10, 1e9)]
        for sample in (Buckets.exact(x), lumped(x, rng)):
            evidence = CappedEvidence(sample, bets, 1.0, rate)
            used = len(evidence.sums(m))
            assert (evidence.sums(m) <= across[0, :used] + 1e-9).all()
            assert (evidence.floors(m, m + width, steps) <= across[:, :used] + 1e-9).all()
            assert (evidence.sums_up_to(m) <= np.min(below, axis=0)[:used] + 1e-9).all()


@pytest.mark.parametrize("p", [1.2, 2.0])
def test_the_summary_of_a_large_sample_gives_up_little_and_gains_nothing(p):
    x, bets = np.random.default_rng(0).lognormal(size=3000), capped_bets(p, 0.01)
    summary = coarsened(Buckets.exact(x), 2.2, p)
    exact, coarse = (
        CappedEvidence(s, bets, 2.2, 0.01).sums(1.35) for s in (Buckets.exact(x), summary)
    )
    assert len(summary) < 200
    assert (coarse <= exact + 1e-9).all()
    assert coarse.max() > exact.max() - 0.1


@pytest.mark.parametrize("p", [1.3, 2.0])
def test_doubt_is_proved_only_below_its_least_value_and_seen_only_up_to_it(p):
    rng = np.random.default_rng(0)
    for _ in range(12):
        x, rate = rng.gamma(2, size=150) * rng.uniform(1, 1.6), rng.choice([0, 0.02])
        least = math.exp(min(reference.doubt(x - m, p, rate) for m in np.linspace(0, 5, 251)))
        exact, coarse = (Doubt(s, 1.0, p, rate, False) for s in (Buckets.exact(x), lumped(x, rng)))
        assert not exact.proved(1.001 * least)
        assert not coarse.proved(1.001 * least)
        assert exact.proved(least / 3)
        assert (exact.seen(0.5 * least), exact.seen(1.5 * least)) == (True, False)


def test_a_spread_barely_too_wide_is_proved_in_the_end_and_not_just_doubted():
    x = Buckets.exact(norm.ppf((np.arange(20_000) + 0.5) / 20_000))
    many = Buckets.points(x.means, 1e4 * x.counts)
    assert Doubt(many, 0.995, 2.0, 0.0, False).proved(200)
    assert not Doubt(many, 1.0, 2.0, 0.0, False).seen(2)


def test_a_strong_adversary_who_replaces_the_middle_raises_no_doubt():
    x = np.random.default_rng(0).choice([-2.0, 0.0, 2.0], 100_000, p=[0.125, 0.75, 0.125])
    x[np.flatnonzero(x == 0)[:5000]] = 1e6
    assert not Doubt(Buckets.exact(x), 1.0, 2.0, 0.05, strong=True).seen(2)
    assert Doubt(Buckets.exact(x), 1.0, 2.0, 0.05, strong=False).proved(200)
