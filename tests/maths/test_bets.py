"""The inequalities that the guarantee rests on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from streamcatoni.maths.bets import MomentBet, RangeBet
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.counts import count_bound, share_of
from streamcatoni.maths.evidence import Evidence
from streamcatoni.maths.influence import influence
from streamcatoni.maths.outliers import surely_forged
from tests.maths import reference
from tests.maths.reference import lumped

orders = st.sampled_from([1.01, 1.1, 1.3, 1.49, 1.5, 1.7, 2.0])
seeds = st.integers(0, 2**32)


@given(orders, st.floats(1e-6, 0.5), st.sampled_from([-1, 1]))
def test_moment_bets_are_fair_on_two_point_laws_at_the_bound(p, q, sign):
    points, chances = sign * np.array([1 - q, -q]), np.array([q, 1 - q])
    bet = MomentBet((chances @ np.abs(points) ** p) ** (1 / p), p)
    assert (np.exp(bet.payoffs(points, 0.0) - bet.fees[:, None]) @ chances <= 1 + 1e-12).all()


@given(st.floats(1e-6, 1 - 1e-6), st.booleans())
def test_range_bets_are_fair(q, paired):
    wealth = np.exp(RangeBet(2.0, 5.0, paired).payoffs(np.array([2.0, 5.0]), 2 + 3 * q))
    assert wealth @ [1 - q, q] == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("p", [1.01, 1.1, 1.3, 1.49, 1.5, 1.6, 1.9, 2.0])
def test_psi_is_concave_right_of_zero_or_bends_by_at_most_its_curvature(p):
    psi = influence(p)
    x = np.linspace(0, psi.knee, 20_001)
    bend = np.diff(psi.with_slope(x)[1]) / np.diff(x)
    assert bend.max() <= (1e-9 if p >= 1.5 else psi.curvature)


@given(orders, st.floats(-30, 30))
def test_the_scalar_and_array_forms_of_psi_agree(p, x):
    value, slope = influence(p).with_slope(np.array([x]))
    assert influence(p).scalar(x) == pytest.approx((value[0], slope[0]), abs=1e-9)
    assert value[0] == pytest.approx(reference.psi(x, p), abs=1e-9)


@given(seeds, orders, st.integers(0, 12), st.booleans())
def test_exact_sums_are_the_worst_case_over_all_corrupt_sets(seed, p, k, strong):
    rng = np.random.default_rng(seed)
    x, m = rng.standard_t(2, 40).round(1), rng.normal() * 3
    sums = Evidence(Buckets.exact(x), MomentBet(1.5, p), k, strong).sums(m)
    assert sums == pytest.approx(reference.worst_case_sums(x, m, 1.5, p, k, strong), abs=1e-9)


@pytest.mark.parametrize("strong", [False, True])
@pytest.mark.parametrize("p", [1.05, 1.3, 1.5, 2.0, "range", "paired"])
def test_buckets_never_overstate_the_evidence(p, strong):
    rng = np.random.default_rng(0)
    for _ in range(150):
        x, m, k = rng.standard_t(2, 30) * rng.choice([1, 10]), rng.normal() * 3, rng.integers(20)
        if isinstance(p, str):
            bet, x = RangeBet(-15.0, 15.0, p == "paired"), x.clip(-15, 15)
        else:
            bet = MomentBet(1.0, p)
        coarse, exact = (Evidence(s, bet, k, strong) for s in (lumped(x, rng), Buckets.exact(x)))
        assert (coarse.sums(m) <= exact.sums(m) + 1e-9).all()


@given(seeds)
def test_buckets_never_overstate_the_forgeries(seed):
    rng = np.random.default_rng(seed)
    x = np.append(rng.normal(size=150), rng.normal(size=50) * 100)
    exact = surely_forged(Buckets.exact(x), 1.0, 2.0, 0.05)
    assert 20 <= exact.max() <= 50
    assert (surely_forged(lumped(x, rng), 1.0, 2.0, 0.05) <= exact).all()


@given(seeds, orders, st.floats(1e-3, 5))
def test_a_sum_of_bets_stays_within_its_sag_of_the_chord(seed, p, width):
    x = np.random.default_rng(seed).normal(size=3)
    steps = np.linspace(0, 1, 41)
    for bet in (MomentBet(0.7, p), RangeBet(-6.0, 6.0, paired=True)):
        sums = np.array([bet.payoffs(x, width * step).sum(axis=1) for step in steps])
        chord = sums[0] + np.outer(steps, sums[-1] - sums[0])
        assert (sums >= chord - bet.sag(len(x), width) - 1e-12).all()


@pytest.mark.parametrize(("q", "beta"), [(0.001, 0.05), (0.02, 0.01), (0.3, 0.05)])
def test_a_binomial_path_passes_the_count_bound_with_at_most_beta(q, beta):
    alive = np.array([1.0])
    for n in range(1, 3001):
        alive = np.convolve(alive, [1 - q, q])[: count_bound(n, q, beta) + 1]
    assert beta / 20 < 1 - alive.sum() <= beta


@given(st.integers(0, 10**9), st.floats(1e-9, 0.45))
def test_the_count_bound_is_monotone_and_above_the_quantile(n, q):
    bound = count_bound(n, q, 0.01)
    assert stats.binom.ppf(0.99, n, q) <= bound <= n
    assert bound <= min(count_bound(n + 1, q, 0.01), count_bound(n, q * 1.01, 0.01))


def test_a_share_is_taken_of_the_decimal_as_written():
    assert [share_of(100, 0.29), share_of(99, 0.01), share_of(10**6, 1e-05)] == [29, 0, 10]
