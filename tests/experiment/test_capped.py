"""Verdicts on capped means: on real traffic, and where a cap could mislead."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from streamcatoni import Experiment, identify_best_arm
from tests.experiment.arms import codes, finished, gaussian, lognormal, played, traffic

STATED = [{}, {"bounds": (0, 100)}, {"std": 4}]


@pytest.mark.parametrize("options", STATED, ids=str)
def test_a_rise_during_a_ramp_makes_no_winner(options):
    for seed in range(8):
        rng, arms, time = traffic(seed, 20_000, (0.1, 0.9))
        rewards = rng.normal(10 + 3 * time, 3)
        assert played(arms, rewards, contamination=0.01, **options).verdict.best is None


@pytest.mark.parametrize("options", STATED, ids=str)
def test_a_winner_is_certified_through_weekends_and_a_ramp(options):
    rng, arms, time = traffic(0, 60_000, (0.1, 0.5))
    level = 10 * np.where(time * 28 % 7 > 5, 1.4, 1) + 0.3 * arms
    verdict = played(arms, rng.normal(level, 3), contamination=0, **options).verdict
    assert (verdict.best, verdict.certified) == (1, True)
    assert verdict.arms[1].estimate > verdict.arms[0].estimate


def test_the_table_follows_the_verdict_where_plain_means_do_not():
    rng, arms, time = traffic(0, 20_000, (0.9, 0.1))
    verdict = finished(arms, rng.normal(10 + 5 * time + 0.3 * arms), contamination=0, control=0)
    old, new = verdict.arms.values()
    assert (verdict.best, new.estimate > old.estimate, new.raw_mean < old.raw_mean) == (
        1,
        True,
        True,
    )
    assert new.difference.lower < 0.3 < new.difference.upper < new.difference.lower + 0.25
    assert "plain_means_disagree" in codes(verdict)


def test_the_verdict_names_its_cap_and_the_share_beyond_it():
    rng, arms, _ = traffic(0, 8000)
    rewards = lognormal(rng, 10 + 3 * arms)
    verdict = finished(arms, rewards, contamination=0.01)
    low, high = verdict.capped
    assert f"{high:.4g}" in verdict.reason
    outside = ((rewards < low) | (rewards > high))[arms == 1].mean()
    assert verdict.arms[1].beyond_cap == pytest.approx(outside, abs=0.002)
    assert finished(arms, rewards, contamination=0, bounds=(0, 40)).capped == (0, 40)
    assert finished(arms, rewards, contamination=0, bounds=(0, 1e4)).capped is None
    assert finished(arms, rewards, contamination=0, std=20).capped is None


def test_the_intervals_hold_the_truth_and_the_relative_ones_are_finite():
    rng, arms, _ = traffic(0, 40_000)
    converted = rng.random(len(arms)) < 0.04 + 0.01 * arms
    verdict = finished(arms, converted, contamination=0, control=0)
    difference = verdict.arms[1].difference
    assert (verdict.best, verdict.rate) == (1, True)
    assert 0.03 < verdict.arms[0].lower < 0.04 < verdict.arms[0].upper < 0.05
    assert 0 < difference.relative_lower < 0.25 < difference.relative_upper < 0.7


@pytest.mark.parametrize("contamination", [0, 0.01])
def test_a_wild_arm_is_not_lost_to_the_cap(contamination):
    for seed in range(10):
        rng, arms, _ = traffic(seed, 10_000)
        rewards = lognormal(rng, 10 + 3 * arms, np.where(arms, 1.4, 0.5))
        assert played(arms, rewards, contamination=contamination).verdict.best != 0


def ads_and_payers(seed, n):
    """Arm 1 shows more ads and has half the payers, so it earns 45% less."""
    rng, arms, _ = traffic(seed, n)
    bought = rng.random(n) < np.where(arms, 0.003, 0.006)
    return arms, rng.normal(np.where(arms, 0.14, 0.1), 0.02) + bought * rng.normal(100, 20, n)


@pytest.mark.parametrize("options", [{}, {"std": "auto"}], ids=str)
def test_rare_purchases_are_not_taken_for_fraud(options):
    verdicts = [
        played(*ads_and_payers(seed, 30_000), contamination=0.01, **options).verdict
        for seed in range(10)
    ]
    assert [verdict.best for verdict in verdicts] == [None] * 10
    if not options:
        assert {verdict.status for verdict in verdicts} == {"inconclusive"}
        assert "lower contamination" in verdicts[0].reason


def test_rare_purchases_decide_once_the_contamination_lets_them():
    verdict = played(*ads_and_payers(0, 200_000), contamination=0).verdict
    assert (verdict.best, verdict.capped[1] > 100) == (0, True)


def test_a_verdict_that_plain_means_reverse_says_what_it_discounted():
    verdict = finished(*ads_and_payers(0, 40_000), std=0.11, contamination=0.01)
    [text] = [f.text for f in verdict.findings if f.code == "plain_means_disagree"]
    arms, rewards = ads_and_payers(0, 40_000)
    payers = np.bincount(arms[rewards > 1])
    assert f"{payers[0]} in 0 (8" in text
    assert f"{payers[1]} in 1 (" in text


def test_forgeries_in_one_arm_do_not_block_it():
    rng, arms, _ = traffic(0, 30_000)
    forged = (arms == 0) & (rng.random(len(arms)) < 0.01)
    rewards = np.where(forged, 1e6, lognormal(rng, 10 + 5 * arms))
    verdict = played(arms, rewards, contamination=0.01).verdict
    assert (verdict.best, verdict.certified, verdict.samples < 4000) == (1, True, True)
    assert verdict.fraud_survived >= 0.01


@pytest.mark.parametrize("minimize", [False, True])
def test_a_flood_that_lifts_the_cap_names_no_winner(minimize):
    rng, arms, _ = traffic(0, 6000)
    forged = (arms == 0) & (rng.random(len(arms)) < 0.3)
    rewards = np.where(forged, 1e9, lognormal(rng, 10 + 2 * arms))
    verdict = played(arms, rewards, contamination=0.01, minimize=minimize).verdict
    assert (verdict.status, "of another order" in verdict.reason) == ("inconclusive", True)


def test_min_samples_delays_a_decision_until_the_data_run_out():
    def rows(**options):
        rng, arms, _ = traffic(0, 400)
        return played(arms, rng.normal(2 * arms), contamination=0.01, **options)

    experiment = rows()
    assert (experiment.done, "min_samples=800" in experiment.verdict.reason) == (False, True)
    assert experiment.test_now()[-1].best == 1
    assert rows(min_samples=0).verdict.best == rows(std=1).verdict.best == 1
    assert not rows(std=1, min_samples=300).done
    assert not rows(std=1, min_samples=300, rule="paper").done


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"contamination": 0.01}, "inconclusive"),
        ({"contamination": 0, "margin": 0.1}, "within_margin"),
    ],
)
def test_equal_arms_end_by_themselves(options, status):
    verdict = identify_best_arm(gaussian(0, a=0, b=0), **options)
    assert (verdict.status, verdict.samples < 100_000) == (status, True)


def test_sparse_rewards_are_told_what_the_contamination_amounts_to():
    rng, arms, _ = traffic(0, 30_000)
    rewards = (rng.random(len(arms)) < 0.02) * rng.lognormal(3, 1, len(arms))
    reason = finished(arms, rewards, contamination=0.01).reason
    assert "non-zero rewards; 1% of those would be contamination=0.0002" in reason
    assert "collect more" not in reason


def test_corrected_settings_test_the_capped_evidence_again():
    rng, arms, _ = traffic(0, 6000)
    experiment = played(arms, rng.normal(0.3 * arms), contamination=0)
    assert experiment.verdict.best == 1
    experiment.reconfigure(contamination=0.1)
    assert (experiment.verdict.best, experiment.active) == (None, (0, 1))
    experiment.reconfigure(contamination=0, std=1.05)
    assert (experiment.verdict.best, experiment.verdict.capped) == (1, None)


def test_the_forecast_is_of_the_right_size():
    ratios = []
    for seed in range(30):
        rng, arms, _ = traffic(seed, 60_000)
        rewards = rng.normal(0.07 * arms)
        early = played(arms[:4000], rewards[:4000], contamination=0).verdict
        if early.remaining:
            needed = played(arms, rewards, contamination=0).samples
            ratios.append((early.samples + early.remaining) / needed)
    assert len(ratios) > 5
    assert 2 / 3 < np.median(ratios) < 1.5


@pytest.mark.parametrize("scale", [1e-140, 1, 1e130])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_units_and_offsets_change_nothing(scale, offset):
    rng, arms, _ = traffic(0, 5000)
    rewards = rng.normal(0.3 * arms)
    rewards[::1500] = 1.7e308
    with np.errstate(over="ignore"):
        moved = np.minimum(scale * (rewards + offset), 1.7e308)
    verdict = finished(arms, moved, contamination=0.005, control=0)
    assert verdict.best == 1
    assert verdict.arms[1].difference.estimate / scale == pytest.approx(0.3, abs=0.06)


def test_an_experiment_stored_without_blocks_goes_on_soundly():
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored" / "format-1.zip") as archive:
        data = archive.read("Experiment-running")
    for gap, best in (0, None), (0.3, "c"):
        experiment = Experiment.from_bytes(data)
        experiment.reconfigure(std=1, contamination=0)
        rng, arms, time = traffic(0, 20_000, (0.1, 0.9))
        experiment.observe_indexed(arms + 1, rng.normal(time + gap * arms))
        verdict = experiment.verdict
        assert (verdict.best, verdict.certified) == (best, True)
        assert "matched_took_over" in codes(verdict)


def test_the_figures_are_for_the_cap_that_is_named():
    ratios, misses, runs = [], 0, 200
    for seed in range(runs):
        rng, arms, _ = traffic(seed, 20_000)
        rewards = (rng.random(len(arms)) < 0.02) * rng.lognormal(3, 1, len(arms))
        verdict = finished(arms, rewards, contamination=0)
        own = verdict.arms[0]
        ratios.append(own.estimate / rewards[arms == 0].clip(*verdict.capped).mean())
        truth = 0.02 * rng.lognormal(3, 1, 100_000).clip(*verdict.capped).mean()
        misses += not own.lower < truth < own.upper
    assert np.median(ratios) == pytest.approx(1, abs=0.03)
    assert misses <= runs * 0.05 / 2  # Each of two arms has half of δ.


def test_an_arm_that_loses_with_or_without_its_flood_is_eliminated():
    rng = np.random.default_rng(0)
    arms = rng.integers(3, size=9000)
    latency = rng.normal(np.array([5, 6, 7])[arms], 0.3)
    latency[(arms == 2) & (rng.random(len(arms)) < 0.1)] = 30_000
    assert played(arms, latency, contamination=0.001, minimize=True).verdict.best == 0


def test_a_corrected_contamination_moves_the_cap_past_a_flood():
    rng, arms, _ = traffic(0, 14_000)
    rewards = np.where((arms == 0) & (rng.random(len(arms)) < 0.05), 1e9, rng.normal(10 + arms))
    experiment = played(arms[:6000], rewards[:6000], contamination=0.01)
    assert experiment.verdict.status == "inconclusive"
    experiment.reconfigure(contamination=0.06)
    experiment.observe_rows(arms[6000:], rewards[6000:])
    assert (experiment.verdict.best, experiment.verdict.capped[1] < 20) == (1, True)


def test_one_block_in_which_the_shares_and_the_level_jump_makes_no_winner():
    winners = 0
    for seed in range(60):
        rng, later = np.random.default_rng(seed), np.arange(3000) >= 192
        arms = (rng.random(3000) < np.where(later, 0.9, 0.1)).astype(int)
        verdict = played(arms, rng.normal(6 * later), bounds=(-5, 11), contamination=0).verdict
        winners += verdict.best is not None
    assert winners <= 3
