"""Further metrics, guardrails, covariates and ratios."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from river import linear_model, neighbors

from streamcatoni import Experiment, Verdict
from streamcatoni.experiment.events import Eliminated
from streamcatoni.experiment.metric import Metric
from tests.experiment.arms import codes, finished, lognormal, played, traffic

REFUND = {"refund": Metric(bounds=(0, 1), minimize=True, tolerance=0.02)}


def shop(revenue, refunds, seed=0, n=120_000, **options):
    rng = np.random.default_rng(seed)
    arms = rng.integers(len(revenue), size=n)
    columns = {"refund": rng.random(n) < np.array(refunds)[arms]}
    options = {"contamination": 0.001, "control": 0, "metrics": REFUND} | options
    return played(arms, rng.normal(np.array(revenue)[arms]), columns, **options)


@pytest.mark.parametrize("options", [{}, {"std": 1}], ids=str)
def test_a_better_arm_wins_only_once_it_is_safe(options):
    early = shop([0, 1], [0.05, 0.05], n=1800, **options)
    assert (early.active, early.verdict.metrics["refund"][1].status) == ((0, 1), "undecided")
    assert "tolerance of 'refund'" in early.verdict.reason
    verdict = shop([0, 1], [0.05, 0.05], **options).verdict
    refund = verdict.metrics["refund"]
    assert (verdict.best, verdict.certified, refund[1].status) == (1, True, "safe")
    assert (refund[0].status, refund[0].difference, refund[1].rate) == (None, None, True)
    assert refund[1].difference.lower < 0 < refund[1].difference.upper < 0.02
    assert (
        Verdict.from_dict(json.loads(json.dumps(verdict.to_dict()))).metrics["refund"]["1"]
        == refund[1]
    )


def test_a_harmful_arm_is_eliminated_says_why_and_eliminates_nobody():
    experiment = shop([0, 0.2, 3], [0.05, 0.05, 0.09])
    verdict = experiment.verdict
    assert (verdict.best, verdict.arms[2].eliminated_for) == (1, "refund")
    assert verdict.metrics["refund"][2].status == "harmed"
    assert verdict.arms[0].eliminated_at >= verdict.arms[2].eliminated_at
    assert experiment.trusted


def test_the_control_stays_when_every_variant_harms():
    experiment = Experiment([0, 1], contamination=0, control=0, metrics=REFUND)
    arms = np.arange(2000) % 2
    events = experiment.observe_rows(arms, arms, {"refund": arms})
    assert Eliminated(events[-1].samples, 1, 0, "refund") in events
    assert (experiment.choice, "1 harms 'refund'" in experiment.verdict.reason) == (0, True)


def test_the_control_keeps_its_traffic_while_an_arm_is_unproved():
    experiment = shop([0, 1, 2], [0.05, 0.0, 0.07], n=9000)
    assert experiment.verdict.metrics["refund"][1].status == "safe"
    assert experiment.serving == (0, 1, 2)


@pytest.mark.parametrize("asking", [{"margin": 0.2}, {"tolerance": 0.2}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_a_safe_variant_is_cleared_and_a_worse_one_is_not(asking, seed):
    verdict = shop([0, 0], [0.05, 0.05], seed, **asking).verdict
    assert (verdict.best, verdict.certified, verdict.metrics["refund"][1].status) == (
        1,
        True,
        "safe",
    )
    assert shop([0, -0.4], [0.05, 0.05], seed, **asking).verdict.best == 0


def test_an_arm_at_the_tolerance_is_never_named_and_the_test_ends():
    metrics = {"refund": Metric(bounds=(0, 1), minimize=True, tolerance=0.05, contamination=0.02)}
    verdict = shop([0, 1], [0.05, 0.1], metrics=metrics).verdict
    assert (verdict.status, "raise the tolerance" in verdict.reason) == ("inconclusive", True)


def test_a_share_above_a_threshold_comes_with_quantiles():
    rng, arms, _ = traffic(0, 20_000)
    latency = lognormal(rng, 100 + 30 * arms, 0.5)
    metrics = {"slow": Metric(above=250, minimize=True, tolerance=0.01)}
    verdict = finished(
        arms, 0 * arms, {"slow": latency}, contamination=0, control=0, metrics=metrics
    )
    slow, own = verdict.metrics["slow"][1], latency[arms == 1]
    assert (slow.status, slow.capped, verdict.best) == ("harmed", None, 0)
    assert slow.estimate == pytest.approx((own > 250).mean(), abs=0.002)
    assert [*slow.quantiles.values()] == pytest.approx(
        np.quantile(own, [0.5, 0.95, 0.99]), rel=0.02
    )


def test_missing_values_are_counted_and_clear_no_arm_that_hides_them():
    rng, arms, _ = traffic(0, 20_000)
    refund = np.where(arms & (rng.random(len(arms)) < 0.1), np.nan, 0.0)
    options = {"contamination": 0, "control": 0, "metrics": REFUND}
    verdict = finished(arms, rng.normal(arms), {"refund": refund}, **options)
    summary = verdict.metrics["refund"][1]
    assert (summary.missing, summary.status) == (np.isnan(refund).sum(), "undecided")
    assert (verdict.best, codes(verdict)) == (None, ["missing_values"])


def test_a_tolerance_that_the_automatic_cap_puts_out_of_reach_is_said():
    rng, arms, _ = traffic(0, 3000)
    options = {"contamination": 0.01, "control": 0, "metrics": {"m": Metric(tolerance=0.01)}}
    verdict = finished(arms, arms, {"m": rng.normal(size=3000)}, **options)
    assert "tolerance_too_small" in codes(verdict)


def width(verdict):
    difference = verdict.arms[1].difference
    assert difference.lower < 0.1 < difference.upper
    assert difference.estimate == pytest.approx(
        verdict.arms[1].estimate - verdict.arms[0].estimate, abs=0.02
    )
    return difference.upper - difference.lower


def test_a_covariate_narrows_the_interval_even_when_some_are_missing_or_forged():
    rng, arms, _ = traffic(0, 20_000)
    before = rng.normal(size=len(arms))
    rewards = 2 * before + rng.normal(0.1 * arms)
    before[::20], before[7::1000] = np.nan, 1e9
    options = {"contamination": 0, "control": 0}
    adjusted = finished(arms, rewards, {"z": before}, covariate="z", **options)
    assert width(adjusted) < 0.6 * width(finished(arms, rewards, **options))


def test_a_regressor_learns_what_a_line_cannot_and_survives_a_pickle():
    rng, arms, _ = traffic(0, 2000)
    before = rng.uniform(-2, 2, len(arms))
    rows = arms, 2 * before**2 + rng.normal(0.1 * arms), {"z": before}
    options = {"contamination": 0, "control": 0, "covariate": "z"}
    model = neighbors.KNNRegressor(engine=neighbors.LazySearch(100))
    assert width(finished(*rows, regressor=model, **options)) < 0.8 * width(
        finished(*rows, **options)
    )

    experiment = played(*rows, regressor=linear_model.LinearRegression(), **options)
    assert pickle.loads(pickle.dumps(experiment)).verdict == experiment.verdict
    with pytest.raises(ValueError, match="stored with a regressor for 'reward'"):
        Experiment.from_bytes(experiment.to_bytes())


def sessions(seed, n, rates, visits):
    rng, arms, _ = traffic(seed, n)
    count = 1 + rng.poisson(np.array(visits)[arms] * rng.lognormal(size=n))
    clicks = rng.binomial(count, np.array(rates)[arms] * 2 * rng.beta(1, 1, n))
    return arms, clicks, {"sessions": count}


def test_a_ratio_is_tested_by_unit():
    options = {"contamination": 0, "per": "sessions", "control": 0}
    same = [played(*sessions(s, 5000, [0.2, 0.2], [4, 4]), **options).verdict for s in range(20)]
    assert sum(verdict.best is not None for verdict in same) <= 1
    verdict = finished(*sessions(0, 30_000, [0.2, 0.22], [4, 4]), **options)
    old, new = verdict.arms.values()
    assert (verdict.best, verdict.certified) == (1, True)
    assert old.lower < 0.2 < old.upper
    assert 0 < new.difference.lower < 0.02 < new.difference.upper < 0.04


def test_a_ratio_whose_denominators_differ_is_not_certified():
    verdict = finished(*sessions(0, 30_000, [0.2, 0.24], [4, 3]), contamination=0, per="sessions")
    assert (verdict.best, verdict.certified, codes(verdict)) == (1, False, ["denominators_differ"])
    assert "use it" not in verdict.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": REFUND}, "'refund' need one: pass control="),
        ({"metrics": REFUND, "control": 0, "contamination": 0.02}, "can never be cleared"),
        ({"metrics": {"m": {"tolerence": 1}}}, "metric 'm'.*tolerence"),
        ({"metrics": {"m": {"above": 1, "per": "n"}}}, "neither bounds nor per"),
        ({"metrics": ["m"]}, "map each name"),
        ({"metrics": {"reward": {}}}, "own name"),
        ({"covariate": "z", "std": 1, "rule": "paper"}, "cannot be used with a published rule"),
        ({"regressor": linear_model.LinearRegression()}, "so name one"),
        ({"weights": {0: 1}}, "each of the arms"),
        ({"weights": {0: 1, 1: 0}}, "weight of 1 must be above 0"),
    ],
)
def test_an_impossible_setting_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Experiment([0, 1], **{"contamination": 0} | options)


def test_a_tolerance_can_be_corrected_but_a_metric_cannot_be_added():
    experiment = shop([0, 1], [0.05, 0.15], min_samples=100)
    assert experiment.verdict.best == 0
    experiment.reconfigure(metrics={"refund": Metric(bounds=(0, 1), minimize=True, tolerance=0.3)})
    assert experiment.verdict.best == 1
    with pytest.raises(ValueError, match="metrics cannot change"):
        experiment.reconfigure(metrics=REFUND | {"more": {}})


@pytest.mark.parametrize(("errors", "contamination"), [(0, 0), (0, 0.01), (0.01, 0.01)])
def test_a_guardrail_on_rare_errors_needs_no_bounds(errors, contamination):
    metrics = {"refund": Metric(minimize=True, tolerance=0.05)}
    options = {"metrics": metrics, "contamination": contamination, "n": 8000 if errors else 24_000}
    verdict = shop([0, 1], [errors, errors], **options).verdict
    assert (verdict.best, "range_guessed" in codes(verdict)) == (1, not errors)
    assert shop([0, 1], [errors, 0.1], **options).verdict.best == 0


def test_guardrails_alone_decide_beside_a_constant_reward():
    rng, arms, _ = traffic(0, 30_000)
    columns = {"refund": rng.random(len(arms)) < 0.05}
    options = {"contamination": 0, "control": 0, "metrics": REFUND, "margin": 1}
    assert played(arms, np.zeros(len(arms)), columns, **options).verdict.best == 1


def test_a_covariate_that_is_recorded_differently_by_arm_makes_no_winner():
    for seed in range(10):
        rng, arms, _ = traffic(seed, 10_000)
        before = rng.normal(10, 3, len(arms))
        rewards = rng.normal(before, 2)
        before[(arms == 1) & (rng.random(len(arms)) < 0.2)] = 0
        verdict = played(arms, rewards, {"z": before}, contamination=0, covariate="z").verdict
        assert (verdict.best, codes(verdict)) == (None, ["covariate_differs"])


def test_a_null_of_pandas_is_a_missing_value():
    experiment = Experiment([0, 1], contamination=0, metrics={"m": {}})
    experiment.observe(0, 1, {"m": pd.NA})
    experiment.observe_rows([0, 0], [1, 2], {"m": pd.Series([True, None], dtype="boolean")})
    assert experiment.verdict.metrics["m"][0].missing == 2


def test_a_cap_that_lags_a_steep_trend_clears_no_harmful_variant():
    for seed in range(10):
        rng, arms, time = traffic(seed, 20_000)
        rewards = rng.normal(300 * time - 0.27 * arms)
        assert played(arms, rewards, contamination=0, control=0, tolerance=0.2).verdict.best != 1


def test_rare_harm_that_is_taken_for_fraud_is_named():
    rng, arms, _ = traffic(0, 40_000)
    cost = rng.normal(1, 0.1, len(arms)) + 100 * (arms & (rng.random(len(arms)) < 0.005))
    options = {"contamination": 0.01, "control": 0}
    metrics = {"cost": Metric(minimize=True, tolerance=0.05)}
    verdict = finished(arms, rng.normal(arms), {"cost": cost}, metrics=metrics, **options)
    assert "Plain means of 'cost' put 0 ahead of 1" in verdict.warnings[0]


def test_rows_without_a_denominator_stay_counted():
    experiment = Experiment([0, 1], contamination=0, per="n")
    experiment.observe_rows([0, 1, 0], [1, 2, 3], {"n": [4, None, 4]})
    verdict = pickle.loads(pickle.dumps(experiment)).verdict
    assert (verdict.samples, verdict.arms[0].raw_mean, codes(verdict)) == (
        3,
        0.5,
        ["missing_values"],
    )


@pytest.mark.parametrize(("slower", "best"), [(0, 1), (15, 0)])
def test_broken_clocks_do_not_hold_a_canary(slower, best):
    rng, arms, _ = traffic(0, 2000, (0.2, 0.2))
    options = {"contamination": 0.01, "control": 0, "minimize": True, "tolerance": 5}
    broken, latency = rng.random(len(arms)) < 0.005, rng.normal(80 + slower * arms, 8)
    assert finished(arms, np.where(broken, 3.6e6, latency), **options).best == best
    doubtful = finished(arms, np.where(broken, 1e5, latency), **options)
    assert (doubtful.best, "extreme values" in doubtful.reason) == (None, True)


@pytest.mark.parametrize("usual", [0.0, 1.0])
def test_a_rate_without_an_event_yet_is_cleared_no_sooner_than_with_bounds(usual):
    options = {"contamination": 0, "control": 0, "tolerance": 0.005, "minimize": not usual}

    def proved(n, **more):
        return finished(np.arange(n) % 2, np.full(n, usual), **options, **more).proved

    assert (proved(600), proved(600, bounds=(0, 1)), proved(6000)) == (False, False, True)


@pytest.mark.parametrize(("lacking", "voided"), [((0, 1), True), ((0.3, 0.3), False)])
def test_a_covariate_must_be_missing_alike_in_every_arm(lacking, voided):
    rng, arms, _ = traffic(0, 4000)
    before = rng.lognormal(2, 1, len(arms))
    rewards = before * rng.lognormal(0, 0.3, len(arms))
    before[rng.random(len(arms)) < np.array(lacking)[arms]] = np.nan
    verdict = finished(arms, rewards, {"before": before}, contamination=0, covariate="before")
    assert ("covariate_differs" in codes(verdict), verdict.certified) == (voided, not voided)


def test_a_ratio_and_a_guardrail_may_both_be_missing_for_most_rows():
    rng, arms, _ = traffic(0, 200_000)
    orders = np.where(rng.random(len(arms)) < 0.1, 1, np.nan)
    columns = {"orders": orders, "refund": orders * (rng.random(len(arms)) < 0.05)}
    rewards = lognormal(rng, 10.0 + 2 * arms)
    options = {"contamination": 0, "control": 0, "per": "orders", "metrics": REFUND}
    assert finished(arms, rewards, columns, **options).best == 1
