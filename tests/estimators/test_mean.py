import copy
import math
import pickle
from decimal import Decimal

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from streamcatoni import CatoniMean
from streamcatoni.maths.counts import count_bound
from streamcatoni.simulate import Lognormal, ZeroInflated, sample
from tests.maths import reference

ASSUMED = [
    {"std": 2.0},
    {"std": 2.0, "contamination": 0.02},
    {"std": 2.0, "contamination": 0.02, "adversary": "strong"},
    {"moment": (1.3, 2.5), "contamination": 0.02},
    {"bounds": (-5.0, 5.0)},
    {"bounds": (-5.0, 5.0), "contamination": 0.02, "adversary": "strong"},
    {"std": "auto", "contamination": 0.01},
]
assumed = st.sampled_from(ASSUMED)
any_floats = st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=60)


@st.composite
def samples(draw, sizes=(3, 30, 300, 1500, 20_000)):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from(sizes))
    values = np.where(rng.random(n) < 0.005, 300.0, rng.lognormal(sigma=0.8, size=n))
    return values.round() if draw(st.booleans()) else values


def batch(values, **settings):
    stat = CatoniMean(**settings)
    stat.update_many(values)
    return stat


def one_by_one(values, **settings):
    stat = CatoniMean(**settings)
    for x in values:
        stat.update(x)
    return stat


def results(stat):
    return stat.get(), *stat.interval(), *stat.contamination_interval()


@pytest.mark.parametrize("p", [1.2, 1.6, 2.0])
@pytest.mark.parametrize(("contamination", "adversary"), [(0, "huber"), (0.02, "huber")])
def test_the_interval_is_the_one_defined(p, contamination, adversary):
    x = np.random.default_rng(0).uniform(-1, 1, size=400)
    stat = batch(x, moment=(p, 1.0), contamination=contamination, adversary=adversary)
    k, level = count_bound(400, contamination, 0.05 / 4), 0.015 if contamination else 0.025
    lower, upper = (sign * reference.lower_end(sign * x, 1, p, k, False, level) for sign in (1, -1))
    assert stat.interval() == pytest.approx((lower, upper), abs=1e-5)
    assert stat.interval()[0] <= lower + 1e-12


def test_under_too_low_a_std_get_is_catonis_root_with_the_tuned_alpha():
    x = np.random.default_rng(0).lognormal(size=1000)
    k = 4 * math.log(2) * count_bound(1000, 0.01, 0.0125) / 1000 + 2 * math.log(40) / 1000
    alpha = math.sqrt(k * (1 - k)) / 0.9
    root = brentq(lambda m: reference.psi(alpha * (x - m), 2).sum(), 0, 5, xtol=1e-13)
    assert batch(x, std=0.9, contamination=0.01).get() == pytest.approx(root, abs=1e-9)


@pytest.mark.parametrize("feed", [batch, one_by_one])
@pytest.mark.parametrize("payers", [0.05, 0.01])
def test_mostly_zero_revenue_gets_its_plain_mean_with_or_without_blatant_fraud(feed, payers):
    law, rng = ZeroInflated(payers, Lognormal(100)), np.random.default_rng(0)
    x = sample(law, 20_000, seed=1).values
    stat = feed(x, std=law.std, contamination=0.01)
    assert (stat.get(), stat.set_aside) == (pytest.approx(x.mean(), rel=1e-3), 0)
    forged = rng.random(len(x)) < 0.008
    stat = feed(np.where(forged, rng.uniform(1e4, 1e5, len(x)), x), std=law.std, contamination=0.01)
    assert stat.get() == pytest.approx(x[~forged].mean(), rel=0.03)
    assert stat.set_aside == forged.sum()


def test_a_burst_of_forgeries_between_two_solutions_hardly_moves_the_estimate():
    stat = one_by_one(np.random.default_rng(0).normal(size=8200), std=1, contamination=0.01)
    for _ in range(80):
        stat.update(50.0)
        assert abs(stat.get()) < 0.03


def test_a_bare_estimator_says_how_many_values_it_set_aside():
    rng = np.random.default_rng(0)
    x = rng.permutation([*rng.normal(5, 0.5, 970), *rng.normal(200, 5, 30)])
    stat = one_by_one(x)
    assert (round(stat.get(), 1), stat.set_aside) == (5.0, 30)
    assert stat.warnings[0].startswith("30 of 1,000 values were set aside")
    assert (batch(x[x < 100]).set_aside, batch(x[x < 100]).warnings) == (0, ())


@pytest.mark.parametrize("n", [3000, 40_000])
@pytest.mark.parametrize("feed", [batch, one_by_one])
def test_drift_takes_the_certificate_however_the_values_got_there(feed, n):
    rng = np.random.default_rng(0)
    early, late, steady = (rng.normal(level, size=n) for level in (0, 0.5, 0))
    first, whole = feed(early, std=1), feed([*early, *late], std=1)
    restored = pickle.loads(pickle.dumps(first))
    restored.update_many(late)
    ways = [
        whole,
        restored,
        first + feed(late, std=1),
        feed(steady[:50], std=1) + pickle.loads(pickle.dumps(whole)),
        copy.copy(whole).with_assumptions(std=2),
    ]
    for stat in ways:
        assert (stat.drifting, stat.certified) == (True, False)
        assert "differ in level" in stat.warnings[-1]
    assert first.certified
    assert (first + feed(steady, std=1)).certified
    assert feed(rng.permutation([*early, *late]), std=1.1).certified


def test_an_assigned_buffer_has_no_order_but_later_values_are_compared_with_it():
    rng, stat = np.random.default_rng(0), CatoniMean(std=1)
    stat.buffer = batch(np.sort(rng.normal(size=3000))).buffer
    assert stat.certified
    stat.update_many(rng.normal(0.5, size=3000))
    assert stat.drifting


def test_twice_the_stated_std_is_contradicted_and_a_fitting_one_is_named():
    stat = batch(np.random.default_rng(0).normal(0, 2, 1_000_000), std=1)
    assert (stat.contradicted, stat.certified) == (True, False)
    assert "spread 2 times as far" in stat.warnings[0]
    assert "std=2.2 would fit" in stat.warnings[0]
    assert stat.with_assumptions(std=2.2).certified


def test_the_share_forged_has_no_upper_end_below_one_once_the_budget_is_refuted():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(2000) < 0.735, 1e4, rng.normal(size=2000))
    least, most = batch(x, std=1, contamination=0.01).contamination_interval()
    assert (round(least, 1), most) == (0.3, 1)


@given(samples(), assumed, st.sampled_from([batch, one_by_one]))
def test_negating_the_data_mirrors_every_result(values, settings, feed):
    estimate, lower, upper, *rates = results(feed(values, **settings))
    mirrored = results(feed(-values, **settings))
    assert mirrored == pytest.approx((-estimate, -upper, -lower, *rates), abs=1e-7)


@given(samples(), assumed, st.floats(-1e4, 1e4), st.floats(1e-3, 1e3))
def test_shifting_and_scaling_carry_through(values, settings, shift, scale):
    moved = dict(settings)
    if isinstance(settings.get("std"), float):
        moved["std"] *= scale
    elif "moment" in settings:
        moved["moment"] = (1.3, 2.5 * scale**1.3)
    elif "bounds" in settings:
        moved["bounds"] = (shift - 5 * scale, shift + 5 * scale)
    before = results(batch(values, **settings))[:3]
    after = results(batch(shift + scale * values, **moved))[:3]
    # Beyond the exact range the buckets' edges do not move with the data.
    tolerance = 1e-5 if len(values) <= 2048 else 0.01 * (before[2] - before[1])
    assert [(x - shift) / scale for x in after] == pytest.approx(before, abs=tolerance, rel=1e-5)


@given(samples(), assumed, st.integers(2, 40))
def test_reading_changes_nothing(values, settings, looks):
    read = CatoniMean(**settings)
    for part in np.array_split(values, looks):
        for x in part:
            read.update(x)
        read.get()
    assert results(read) == results(read)
    read.to_bytes()
    for x in values[:50]:
        read.update(x)
    assert results(read) == results(one_by_one([*values, *values[:50]], **settings))


@given(any_floats | samples(), assumed, st.sampled_from([batch, one_by_one]))
def test_the_estimate_is_finite_and_inside_the_interval(values, settings, feed):
    stat = feed(values, **settings)
    estimate, lower, upper, least, most = results(stat)
    assert not stat.contradicted or stat.warnings
    assert math.isfinite(estimate)
    assert lower <= estimate <= upper
    assert 0 <= least <= most <= 1


@given(any_floats)
def test_with_no_assumption_the_estimate_stays_within_the_data(values):
    stat = CatoniMean()
    for n, x in enumerate(values, 1):
        stat.update(x)
        assert min(values[:n]) <= stat.get() <= max(values[:n])


@pytest.mark.parametrize("settings", ASSUMED, ids=str)
@pytest.mark.parametrize("n", [0, 1, 2, 100, 20_000])
def test_every_getter_works_on_few_values_and_on_constants(settings, n):
    stat = one_by_one([3.0] * n, **settings)
    lower, upper = stat.interval()
    assert (stat.n, stat.get(), stat.raw_mean) == (n, 3.0 * (n > 0), 3.0 * (n > 0))
    assert lower < 3 < upper
    assert stat.contamination_interval()[0] == 0
    assert not stat.contradicted
    assert stat.certified == (settings.get("std") != "auto") == (not stat.warnings)


@pytest.mark.parametrize("settings", [{}, *ASSUMED], ids=str)
def test_the_stepped_estimate_stays_near_the_root(settings):
    values = np.random.default_rng(1).lognormal(sigma=0.8, size=40_000)
    stat = CatoniMean(**settings)
    for n, x in enumerate(values, 1):
        stat.update(x)
        if n % 997 == 0:
            assert abs(stat.get() - batch(values[:n], **settings).get()) < 0.25 * 1.3 / n**0.5


@pytest.mark.parametrize("feed", [batch, one_by_one])
def test_with_no_assumption_forgeries_are_resisted_and_skew_is_kept(feed):
    rng = np.random.default_rng(0)
    forged = np.where(rng.random(20_000) < 0.04, 1e4, rng.normal(10, size=20_000))
    assert feed(forged).get() == pytest.approx(10, rel=0.01)
    for clean in (rng.lognormal(size=20_000), 1.0 * (rng.random(20_000) < 0.01)):
        assert feed(clean).get() == pytest.approx(clean.mean(), rel=0.01)
    assert feed([7.0] * 50 + [1e18]).get() == 7
    assert feed([1.0, 2.0, 1e9]).get() <= 2
    assert feed([0.0] * 45 + [1.0] * 5).get() == pytest.approx(0.1, abs=0.02)


def test_blatant_forgeries_narrow_the_interval_and_are_counted():
    rng = np.random.default_rng(0)
    clean, forged = rng.normal(size=100_000), rng.random(100_000) < 0.01
    hidden, blatant = (
        batch(x, std=1, contamination=0.01) for x in (clean, np.where(forged, 1e6, clean))
    )
    assert np.ptp(blatant.interval()) < np.ptp(hidden.interval()) / 2
    assert blatant.interval()[0] < 0 < blatant.interval()[1]
    least, most = blatant.contamination_interval()
    assert 0.009 < least <= forged.mean() <= most < 0.012


def test_forgeries_contradict_only_while_they_are_beyond_the_budget():
    rng = np.random.default_rng(0)
    glitch = batch([*rng.normal(size=500), 1e9, -1e9], std=1)
    assert (glitch.contradicted, glitch.certified) == (True, False)
    assert "too far out" in glitch.warnings[0]
    stat = batch([*rng.normal(size=500), *[1e9] * 50], std=1, contamination=0.01)
    assert (stat.contradicted, stat.certified) == (True, False)
    assert stat.interval() == (-math.inf, math.inf)
    assert abs(stat.get()) < 0.3
    assert not stat.with_assumptions(contamination=0.1).contradicted
    stat.update_many(rng.normal(size=10_000))
    assert -0.2 < stat.interval()[0] < 0 < stat.interval()[1] < 0.2


def test_bounds_clip_the_mean_but_not_the_plain_mean():
    stat = batch([0, 1, True, 1000], bounds=(0, 1))
    assert (stat.get(), stat.raw_mean) == (0.75, 250.5)


@given(samples(), assumed, st.floats(0, 1))
def test_a_sum_is_one_estimator_of_both_streams(values, settings, share):
    cut = int(share * len(values))
    left, right = batch(values[:cut], **settings), batch(values[cut:], **settings)
    assert results(left + right) == pytest.approx(results(batch(values, **settings)), abs=1e-3)
    assert (left.n, right.n) == (cut, len(values) - cut)


@given(samples((0, 5, 3000, 6000, 20_000)), assumed)
def test_every_copy_gives_the_same_results_and_is_independent(values, settings):
    stat = one_by_one(values, **settings)
    copies = [CatoniMean.from_bytes(stat.to_bytes()), pickle.loads(pickle.dumps(stat))]
    for other in [*copies, copy.deepcopy(stat)]:
        assert results(other) == pytest.approx(results(stat), rel=1e-12)
        other.update(1.0)
        assert (other.n, stat.n, other.name) == (len(values) + 1, len(values), stat.name)
        assert math.isfinite(other.get())


def test_damaged_foreign_or_newer_bytes_are_refused():
    data = batch(np.arange(20_000.0), std=1e4).to_bytes()
    kind, version, *rest = msgspec.msgpack.decode(data)
    for bad, message in [
        (data[:-5], "not a serialised"),
        (b"", "not a serialised"),
        (msgspec.msgpack.encode([kind, version + 1, *rest]), "upgrade"),
        (msgspec.msgpack.encode(["Experiment", version, *rest]), "Experiment"),
        (data[:900] + bytes([data[900] ^ 1]) + data[901:], "damaged"),
    ]:
        with pytest.raises(ValueError, match=message):
            CatoniMean.from_bytes(bad)


@pytest.mark.parametrize(
    ("bad", "error", "named"),
    [
        (math.nan, ValueError, "nan"),
        (-math.inf, ValueError, "-inf"),
        (10**400, ValueError, "1e308"),
        ("12", TypeError, "'12'"),
        (None, TypeError, "None"),
        (1j, TypeError, "1j"),
        ([1.0, 2.0], TypeError, "1.0"),
    ],
    ids=repr,
)
def test_a_bad_value_is_named_and_changes_nothing(bad, error, named):
    stat = batch([1.0, 2.0], std=1)
    before = stat.to_bytes()
    with pytest.raises(error, match=named):
        stat.update(bad)
    with pytest.raises(error, match=rf"values\[20000\].*{named}"):
        stat.update_many([1.0] * 20_000 + [bad])
    assert stat.to_bytes() == before


def test_any_real_number_and_any_iterable_is_taken():
    stat = one_by_one([1, True, np.float32(1), Decimal(1), np.int8(1)])
    for values in ((1,), iter([1.0]), range(1, 2), np.ones((1, 1)), [Decimal(1)], []):
        stat.update_many(values)
    assert (stat.n, stat.get()) == (10, 1.0)
    for bad in ("123", 5.0, {1: 2}, np.ones((2, 2)), np.ma.masked_equal([1, 2], 2)):
        with pytest.raises((TypeError, ValueError), match="values"):
            stat.update_many(bad)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"std": 0}, "std must be above 0, got 0"),
        ({"std": math.nan}, "std must be a finite number"),
        ({"std": "big"}, "or 'auto', got 'big'"),
        ({"std": 1, "bounds": (0, 1)}, "only one"),
        ({"moment": (2.5, 1)}, "above 1 and at most 2, got 2.5"),
        ({"moment": 2}, "pair"),
        ({"bounds": (1, 1)}, "low < high"),
        ({"bounds": (0, math.inf)}, "finite"),
        ({"contamination": 1}, "at least 0 and below 0.5, got 1"),
        ({"adversary": "weak"}, "'huber', 'strong', got 'weak'"),
        ({"delta": 0}, "delta must be above 0 and below 1"),
    ],
    ids=str,
)
def test_an_impossible_setting_is_named(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CatoniMean(**settings)


def test_an_interval_without_an_assumption_says_what_to_pass():
    with pytest.raises(ValueError, match=r"std=.*moment=.*bounds=.*auto"):
        CatoniMean().interval()


def test_different_settings_do_not_merge():
    with pytest.raises(ValueError, match=r"std_1\.0 and catonimean_std_2\.0"):
        CatoniMean(std=1) + CatoniMean(std=2)


def test_a_late_burst_of_forgeries_hardly_stretches_the_interval():
    values = np.random.default_rng(0).normal(size=200_000)
    values[:2000] = 1e6
    values.sort()
    stepped, solved = (feed(values, std=1, contamination=0.01) for feed in (one_by_one, batch))
    assert np.ptp(stepped.interval()) <= 1.02 * np.ptp(solved.interval())
    assert abs(stepped.get() - solved.get()) <= 0.2 / 200_000**0.5


@pytest.mark.parametrize("values", [[0.0] * 1024 + [1.0] * 10, [5.0] * 8192 + [9.0] * 100])
def test_the_first_values_after_a_run_of_constants_count(values):
    shift = np.mean(values) - values[0]
    assert one_by_one(values).get() - values[0] == pytest.approx(shift, rel=0.25)


def test_bounds_that_clip_most_values_warn():
    assert "100 of 100 values are outside" in batch([7.0] * 100, bounds=(0, 1)).warnings[0]
    assert not batch([0, 1] * 50 + [7.0] * 5, bounds=(0, 1)).warnings
