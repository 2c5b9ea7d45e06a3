"""Which test decides, by how the arms' rewards were mixed."""

import numpy as np
import pytest

from streamcatoni import Experiment
from tests.experiment.arms import codes, finished, gaussian, played

STATED = [{"std": 2.3}, {"bounds": (0, 25)}]


def stages(seed, *parts):
    """Arms and Gaussian rewards for each (rows, share of arm 1, level) in turn."""
    rng = np.random.default_rng(seed)
    rows, shares, levels = zip(*parts, strict=True)
    arms = (rng.random(sum(rows)) < np.repeat(shares, rows)).astype(int)
    return arms, rng.normal(np.repeat(levels, rows), 2)


@pytest.mark.parametrize("options", STATED, ids=str)
@pytest.mark.parametrize("shares", [(0.01, 0.99), (0.01, 1.0), (0.002, 0.998)])
def test_a_rise_as_a_canary_takes_nearly_everyone_makes_no_winner(shares, options):
    for seed in range(5):
        arms, rewards = stages(seed, (10_000, shares[0], 10), (10_000, shares[1], 11))
        assert not played(arms, rewards, contamination=0, **options).verdict.proved
        assert not finished(arms, rewards, contamination=0, **options).proved


@pytest.mark.parametrize("options", STATED, ids=str)
def test_rows_in_order_of_time_do_not_compare_before_with_after(options):
    arms, rewards = stages(0, (5000, 0, 10), (5000, 1, 11))
    verdict = finished(arms, rewards, contamination=0, **options)
    assert verdict.best is None and "not measured side by side" in verdict.reason


@pytest.mark.parametrize("options", [{}, *STATED], ids=str)
def test_periods_with_one_arm_alone_do_not_hide_what_the_rest_shows(options):
    arms, rewards = stages(0, (40_000, 0, 10), (20_000, 0.5, 10.6), (40_000, 1, 11.2))
    verdict = finished(arms, rewards - 0.4 * arms, contamination=0, **options)
    assert (verdict.best, verdict.proved) == (0, True)
    assert "different times" in str(verdict) and "Extreme values" not in str(verdict)


@pytest.mark.parametrize("start", [20, 200])
def test_lists_fed_in_turn_after_a_mixed_start_are_compared_whole(start):
    experiment, draws = Experiment(["a", "b"], std=1, contamination=0), gaussian(0, a=0, b=0.1)
    experiment.observe_batch({arm: draw(start) for arm, draw in draws.items()})
    for arm, draw in draws.items():
        experiment.observe_many(arm, draw(20_000))
    assert experiment.verdict.best == "b" and "assumes_steady" in codes(experiment.verdict)


def test_two_small_arms_that_rarely_meet_are_compared_within_bounds():
    rng = np.random.default_rng(0)
    arms = rng.choice(3, 600_000, p=[0.994, 0.003, 0.003])
    converted = rng.random(len(arms)) < np.array([0.2, 0.3, 0.2])[arms]
    assert finished(arms, converted, bounds=(0, 1), contamination=0.001).best == 1
