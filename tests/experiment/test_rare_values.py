"""Guardrails and ratios whose values are mostly zero, or missing."""

import numpy as np
import pytest

from streamcatoni import Experiment, Metric
from tests.experiment.arms import codes, finished, lognormal, played, traffic


def guarded(rng, arms, columns, contamination=0, **metric):
    """The verdict on a test in which arm 1 earns more."""
    metrics = {"harm": Metric(minimize=True, **metric)}
    rewards, options = lognormal(rng, 10.0 + 4 * arms), {"control": 0, "metrics": metrics}
    return played(arms, rewards, columns, contamination=contamination, **options).verdict


@pytest.mark.parametrize(
    ("rate", "contamination", "tolerance"), [(0.002, 0, 0.03), (0.02, 0.01, 0.25)]
)
def test_rare_large_refunds_in_one_arm_are_not_waved_through(rate, contamination, tolerance):
    for seed in range(12):
        rng, arms, _ = traffic(seed, 4000)
        refunds = (rng.random(len(arms)) < rate * arms) * rng.lognormal(4, 0.5, len(arms))
        assert guarded(rng, arms, {"harm": refunds}, contamination, tolerance=tolerance).best != 1


def test_a_ratio_whose_denominator_the_cap_hides_clears_nothing():
    rng, arms, _ = traffic(0, 40_000)
    items = (rng.random(len(arms)) < 0.01) * (1 + rng.poisson(0.5, len(arms)))
    columns = {"items": items, "harm": rng.binomial(items, 0.1 + 0.4 * arms)}
    verdict = guarded(rng, arms, columns, 0.01, per="items", tolerance=0.05)
    assert (verdict.status, verdict.metrics["harm"][1].status) == ("inconclusive", "undecided")


def test_a_gap_in_the_log_of_both_arms_during_a_ramp_does_not_block_a_guardrail():
    rng, early = np.random.default_rng(0), np.arange(60_000) < 4000
    arms = (rng.random(len(early)) < np.where(early, 0.1, 0.5)).astype(int)
    harm = np.where(early, np.nan, rng.random(len(arms)) < 0.02)
    assert guarded(rng, arms, {"harm": harm}, tolerance=0.01).best == 1


def test_a_covariate_that_differs_by_arm_voids_a_ratio_too():
    rng, arms, _ = traffic(0, 40_000)
    chance, sessions = rng.beta(2, 6, len(arms)), 1 + rng.poisson(4, len(arms))
    before = rng.binomial(30, chance) * (rng.random(len(arms)) > 0.2 * arms)
    columns, options = {"n": sessions, "before": before}, {"per": "n", "covariate": "before"}
    verdict = finished(arms, rng.binomial(sessions, chance), columns, contamination=0, **options)
    assert verdict.best is None and "covariate_differs" in codes(verdict)


def test_an_arm_that_broke_another_guardrail_does_not_void_a_ratio():
    rng = np.random.default_rng(0)
    arms = rng.integers(3, size=60_000)
    sessions = 1 + rng.poisson(np.where(arms == 2, 6, 3))
    columns = {"n": sessions, "harm": rng.random(len(arms)) < np.where(arms == 2, 0.3, 0.02)}
    metrics = {"harm": Metric(bounds=(0, 1), minimize=True, tolerance=0.02)}
    clicks = rng.binomial(sessions, np.where(arms == 1, 0.25, 0.2))
    verdict = finished(arms, clicks, columns, contamination=0, control=0, per="n", metrics=metrics)
    assert (verdict.best, verdict.certified) == (1, True)


def test_values_that_one_arm_lacks_count_against_a_tolerance_that_is_added_later():
    rng, arms, _ = traffic(0, 20_000)
    harm = np.where(rng.random(len(arms)) < 0.3 * arms, np.nan, rng.normal(size=len(arms)))
    experiment = Experiment([0, 1], contamination=0, control=0, metrics={"harm": Metric()})
    experiment.observe_indexed(arms, lognormal(rng, 10.0 + 4 * arms), {"harm": harm})
    experiment.reconfigure(metrics={"harm": Metric(tolerance=0.5)})
    assert experiment.verdict.best is None and "cannot be cleared" in str(experiment.verdict)
