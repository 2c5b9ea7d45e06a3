"""No certificate, decision or advice that the data contradict."""

import math

import numpy as np
import pytest
from scipy.special import logsumexp

from streamcatoni import Experiment, Finding
from streamcatoni.estimators.budget import Budget
from streamcatoni.estimators.inference import Inference
from streamcatoni.experiment import accounting
from streamcatoni.experiment.findings import CONSEQUENCES
from streamcatoni.experiment.settings import Settings
from streamcatoni.maths.matched import log_weights
from tests.experiment.arms import codes, fed, feed, finished, gaussian, played, traffic

BASE = {"std": 1, "contamination": 0.01}


@pytest.mark.parametrize("options", [{}, {"rule": "paper"}, {"adversary": "strong"}], ids=str)
@pytest.mark.parametrize("seed", range(5))
def test_an_early_burst_names_no_wrong_winner(options, seed):
    arms = np.arange(12_000) % 2
    rewards = np.random.default_rng(seed).normal(21 + 0.5 * arms)
    rewards[10:32:2] = 6553.5
    assert played(arms[:200], rewards[:200], **BASE | options).verdict.status == "contradicted"
    assert played(arms, rewards, **BASE | options).verdict.best == 1


def test_a_burst_that_starts_with_the_second_value_names_no_wrong_winner():
    arms = np.arange(12_000) % 2
    rewards = np.random.default_rng(0).normal(21 + 0.5 * arms)
    rewards[2:24:2] = 6553.5
    assert played(arms, rewards, **BASE).verdict.best == 1


def test_a_cap_on_a_price_list_keeps_working():
    rng, arms, _ = traffic(0, 200_000)
    prices = rng.choice([9, 29, 4999], len(arms), p=[0.7, 0.27, 0.03])
    revenue = prices * (rng.random(len(arms)) < 0.05 + 0.015 * arms)
    verdict = finished(arms, revenue, bounds=(0, 100), contamination=0)
    assert (verdict.best, verdict.certified) == (1, True)


def test_a_lead_that_rests_on_one_arms_values_outside_the_bounds_says_so():
    rng, arms, _ = traffic(0, 40_000)
    rewards = np.where((arms == 0) & (rng.random(len(arms)) < 0.05), 9, rng.random(len(arms)) < 0.1)
    verdict = finished(arms, rewards, bounds=(0, 1), contamination=0)
    assert verdict.best is None and "far outside the bounds" in verdict.reason


def far_outside(share, n):
    rng, arms, _ = traffic(0, n)
    converted = rng.random(n) < np.where(arms, 0.11, 0.1)
    return arms, np.where((arms == 0) & (rng.random(n) < share), 1e9, converted)


def test_a_flood_outside_the_bounds_is_a_contradiction():
    verdict = played(*far_outside(0.05, 40_000), bounds=(0, 1), contamination=0.001).verdict
    assert (verdict.status, verdict.certified) == ("contradicted", False)
    assert "far outside bounds" in verdict.warnings[0]


def test_a_decision_must_hold_with_far_values_counted_against_it():
    def best(wins, extreme):
        experiment = Experiment(["a", "b"], bounds=(0, 1), contamination=0)
        experiment.observe_batch(
            {"a": [1] * wins + [extreme] * 3 + [0] * 9, "b": [0] * (wins + 12)}
        )
        return experiment.verdict.best

    wins = next(wins for wins in range(100) if best(wins, 1.0))
    assert (best(wins, 1.0), best(wins, 1e9)) == ("a", None)


def test_an_ordinary_cap_on_heavy_revenue_keeps_working():
    rng, arms, _ = traffic(0, 200_000)
    revenue = (1 + 0.1 * arms) * rng.pareto(1.2, len(arms))
    verdict = finished(arms, revenue, bounds=(0, 5), contamination=0)
    assert (verdict.best, verdict.certified, verdict.capped) == (1, True, (0, 5))


@pytest.mark.parametrize(
    ("counts", "weights", "found"),
    [
        ((300_000, 276_596), None, ["share_mismatch"]),
        ((300_000, 276_596), {0: 1, 1: 1}, ["share_mismatch"]),
        ((300_000, 276_596), "any", []),
        ((90_000, 10_000), None, ["uneven_shares"]),
        ((90_000, 10_100), {0: 9, 1: 1}, []),
        ((90_000, 9_300), {0: 9, 1: 1}, ["share_mismatch"]),
        ((50_000, 49_500), None, []),
    ],
)
def test_lost_visitors_void_the_certificate(counts, weights, found):
    experiment = Experiment([0, 1], bounds=(0, 1), contamination=0, weights=weights)
    rng = np.random.default_rng(0)
    rates = [0.1, 0.1 * 300_000 / 276_596]
    experiment.observe_batch({arm: rng.random(counts[arm]) < rates[arm] for arm in (0, 1)})
    verdict, voided = experiment.verdict, found == ["share_mismatch"]
    assert (codes(verdict), verdict.certified, experiment.held) == (found, not voided, voided)
    if voided:
        assert (verdict.best, "state the true weights" in verdict.reason) == (None, True)


def test_new_weights_count_from_now_but_hide_no_loss():
    def after(first, weights):
        experiment = Experiment([0, 1], contamination=0, weights={0: 9, 1: 1})
        experiment.observe_batch({0: np.zeros(9000), 1: np.zeros(first)})
        experiment.reconfigure(weights=weights)
        experiment.observe_batch({0: np.zeros(5000), 1: np.zeros(5000)})
        return codes(experiment.verdict)

    assert (after(1000, {0: 1, 1: 1}), after(700, {0: 1, 1: 1})) == ([], ["share_mismatch"])


def test_a_contradiction_in_an_eliminated_arm_voids_the_certificate():
    experiment, _ = fed(gaussian(0, a=0, b=1), 2, **BASE)
    assert (experiment.verdict.proved, experiment.serving) == (True, ("b",))
    experiment.observe_many("a", [-1e6] * 50)
    verdict = experiment.verdict
    assert (verdict.best, verdict.certified, verdict.arms["a"].contradicted) == ("b", False, True)
    assert "use it" not in verdict.reason
    assert (experiment.trusted, experiment.serving) == (False, ("a", "b"))


@pytest.mark.parametrize("options", [{"std": 1}, {}, {"bounds": (-5, 6)}], ids=str)
def test_an_overtaken_winner_is_no_longer_advised(options):
    options = {"contamination": 0.01, "control": "a", **options}
    experiment, _ = fed(gaussian(0, a=0, b=0.5), 20, **options)
    assert experiment.verdict.reason.endswith("stop the test and use it.")
    feed(experiment, gaussian(1, a=1, b=0), 20)
    verdict = experiment.verdict
    assert (verdict.best, verdict.certified, experiment.choice) == ("b", False, "a")
    assert "do not act on that" in verdict.reason


def test_an_eliminated_arm_that_has_pulled_ahead_voids_a_later_winner():
    experiment, _ = fed(gaussian(0, a=1.45, b=1.6, c=0), 17, contamination=0.01)
    assert experiment.active == ("a", "b")
    feed(experiment, gaussian(1, a=1.45, b=1.6, c=4), 150)
    assert (experiment.verdict.best, experiment.trusted) == ("b", False)


@pytest.mark.parametrize("options", [{"std": 1}, {}], ids=str)
def test_a_later_weekend_leaves_a_winner_certified(options):
    experiment, _ = fed(gaussian(0, a=0, b=0.5), 20, contamination=0.01, **options)
    feed(experiment, gaussian(1, a=2, b=2.5), 20)
    assert experiment.verdict.proved


@pytest.mark.parametrize("code", [c for c, does in CONSEQUENCES.items() if does.problem])
def test_a_finding_holds_decisions_until_it_is_withdrawn(code):
    draws, experiment = gaussian(0, a=0, b=1), Experiment(["a", "b"], max_samples=300, **BASE)
    experiment.report([Finding(code, "Seen.")])
    feed(experiment, draws, 4)
    experiment = Experiment.from_bytes(experiment.to_bytes())
    verdict = experiment.verdict
    assert (experiment.done, experiment.held, experiment.serving) == (False, True, ("a", "b"))
    assert ("Seen." if code == "min_duration" else CONSEQUENCES[code].remedy) in verdict.reason
    assert verdict.certified == (CONSEQUENCES[code].effect == "holds")
    assert experiment.report([])[-1].best == "b"


def test_an_uncertified_method_is_held_only_by_a_contradiction():
    experiment = Experiment(["a", "b"], rule="paper", **BASE)
    experiment.report([Finding("lost_rewards", "Seen.")])
    feed(experiment, gaussian(0, a=0, b=1), 10)
    assert (experiment.verdict.best, experiment.verdict.certified) == ("b", False)
    assert experiment.trusted


RAILS = {"metrics": {name: {"tolerance": 1} for name in "xyz"}, "control": 0}


@pytest.mark.parametrize("rails", [{}, RAILS], ids=["alone", "guarded"])
@pytest.mark.parametrize("stated", [{"std": 1}, {"bounds": (0, 1)}, {}], ids=str)
def test_the_tests_that_may_decide_spend_delta_once(stated, rails):
    settings = Settings(range(5), contamination=0, delta=0.04, **stated, **rails)
    spent = sum(accounting.delta_of(settings, t) for t in ["matched", *["pair"] * bool(stated)])
    if rails:
        safe, harmed = accounting.guardrail_levels(settings)
        spent += 4 * max(safe, 3 * harmed)
    assert spent == pytest.approx(0.04)


def three_arms(**options):
    rng = np.random.default_rng(0)
    experiment = Experiment.for_finished_data(range(3), contamination=0.01, control=0, **options)
    rewards = {arm: rng.normal(0.1 * arm, 1, 1500) for arm in range(3)}
    experiment.observe_batch(rewards)
    return experiment


@pytest.mark.parametrize(("stated", "share"), [({}, 1), ({"bounds": (-5, 5)}, 0.9)], ids=str)
def test_each_capped_end_has_its_share_of_delta(stated, share):
    experiment = three_arms(**stated)
    verdict, series = experiment.verdict, experiment._observations.series["reward"]

    def level(end, *arms):
        wealth = series.now()[0].on(*series.comparison(*arms)).log_wealth(end, 0.01)
        return math.exp(-logsumexp(wealth + log_weights(math.inf)))

    delta = 0.05 * share * 0.95
    assert level(verdict.arms[1].lower, 1) == pytest.approx(delta / 6, rel=1e-3)
    assert level(verdict.arms[2].difference.lower, 2, 0) == pytest.approx(delta / 4, rel=1e-3)
    assert experiment._method._matched._level == pytest.approx(0.05 * share / 4)
    shares = []
    for _ in range(30):
        shares.append(series.share_of_delta)
        series.start_again()
    assert sum(shares) == pytest.approx(1)


def test_each_interval_for_a_true_mean_has_its_share_of_delta():
    experiment = three_arms(std=1)
    assumed = experiment.settings.with_delta(0.045).assumptions[1]
    alone = Inference(experiment.rewards(1), assumed, Budget.for_interval(assumed, 0.045 / 3))
    summary = experiment.verdict.arms[1]
    assert (summary.lower, summary.upper) == pytest.approx(alone.interval, abs=1e-6)
    assert experiment._method._pair._settings.delta == pytest.approx(0.045)


def test_corrected_settings_do_not_forget_lost_visitors():
    experiment = Experiment([0, 1], bounds=(0, 1), contamination=0)
    experiment.observe_batch({0: np.arange(300_000) < 30_000, 1: np.arange(276_596) < 30_000})
    experiment.conclude()
    experiment.reconfigure(margin=1e-6)
    assert (experiment.verdict.best, experiment.verdict.certified) == (None, False)
    experiment.conclude()
    experiment.reconfigure(weights="any")
    assert (experiment.verdict.best, experiment.verdict.certified) == (1, True)


def test_a_burst_outside_the_bounds_names_no_wrong_winner():
    arms = np.arange(40_000) % 2
    rewards = np.random.default_rng(0).normal(21 + 3 * arms)
    rewards[10:70:2] = 6553.5
    options = {"bounds": (0, 100), "contamination": 0.01}
    assert played(arms[:200], rewards[:200], **options).verdict.status == "contradicted"
    assert played(arms, rewards, **options).verdict.best == 1


@pytest.mark.parametrize("options", [{}, {"bounds": (0, 20)}], ids=str)
@pytest.mark.parametrize(("later", "stands"), [(1e9, False), (2, False), (8, True), (15, True)])
def test_a_winner_served_alone_stands_through_a_weekend_but_no_flood(options, later, stands):
    experiment, _ = fed(gaussian(0, a=10, b=11), 20, contamination=0.01, **options)
    feed(experiment, gaussian(1, b=later), 100)
    verdict = experiment.verdict
    assert (verdict.best, verdict.certified, "use it" in verdict.reason) == ("b", stands, stands)


def test_a_published_rule_that_the_release_stored_stays_uncertified():
    experiment, _ = fed(gaussian(0, a=0, b=2), 10, rule="paper", **BASE)
    experiment._outcome.final = experiment._outcome.final._replace(findings=())
    assert codes(Experiment.from_bytes(experiment.to_bytes()).verdict) == ["published_rule"]
