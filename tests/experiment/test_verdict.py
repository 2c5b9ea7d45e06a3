"""What a verdict says, and that people can act on it."""

import dataclasses
import json
import math

import numpy as np
import pytest

from streamcatoni import Experiment, Verdict, identify_best_arm
from tests.experiment.arms import fed, feed, gaussian

BASE = {"std": 1, "contamination": 0.01}


def warned(verdict, words):
    return any(words in warning for warning in verdict.warnings)


@pytest.mark.parametrize(
    ("forged", "options"),
    [
        ({}, BASE),
        ({"a": 1e6, "b": 1e6}, BASE),
        ({"a": 3.5}, BASE),
        ({}, BASE | {"margin": 0.001}),
        ({}, BASE | {"adversary": "strong"}),
        ({}, BASE | {"std": "auto"}),
        ({"a": 4}, {"bounds": (-4, 4), "contamination": 0.01}),
    ],
    ids=str,
)
def test_an_a_a_test_with_contamination_ends_by_itself(forged, options):
    verdict = identify_best_arm(gaussian(0, forged, a=0, b=0), **options)
    assert (verdict.status, verdict.best) == ("inconclusive", None)
    assert "could fake" in verdict.reason


@pytest.mark.parametrize("contamination", [0, 0.01])
def test_an_a_a_test_with_a_margin_ends_within_it(contamination):
    draws = gaussian(0, a=0, b=0, c=-1)
    verdict = identify_best_arm(draws, std=1, contamination=contamination, margin=0.2)
    assert (verdict.status, verdict.fraud_survived >= contamination) == ("within_margin", True)
    assert [summary.active for summary in verdict.arms.values()] == [True, True, False]
    assert verdict.best in "ab"


def test_a_small_gap_that_can_be_told_apart_is_not_given_up():
    assert identify_best_arm(gaussian(0, a=0, b=0.075), **BASE).best == "b"


def test_an_a_a_test_seldom_names_a_winner():
    verdicts = [
        identify_best_arm(gaussian(seed, a=0, b=0), std=1, contamination=0, max_samples=1000)
        for seed in range(100)
    ]
    assert sum(verdict.status == "winner" for verdict in verdicts) <= 5


def test_too_small_a_std_is_contradicted_not_decided():
    verdict = identify_best_arm(gaussian(0, a=0, b=0), std=0.05, contamination=0.01)
    assert (verdict.status, verdict.best, verdict.certified) == ("contradicted", None, False)
    assert warned(verdict, "would fit")


def test_the_fraud_survived_is_the_largest_rate_that_still_wins():
    def verdict(contamination):
        return fed(gaussian(0, a=0, b=0.5, c=-1), 1, 5000, std=1, contamination=contamination)[
            0
        ].verdict

    survived = verdict(0).fraud_survived
    assert 0.05 < survived < 0.3
    assert f"{math.floor(1000 * survived) / 10:g}%" in verdict(0).reason
    assert verdict(0.01).fraud_survived == pytest.approx(survived, rel=0.05)
    assert (verdict(survived).best, verdict(1.07 * survived).best) == ("b", None)


@pytest.mark.parametrize(
    "options",
    [BASE, BASE | {"adversary": "strong"}, {"bounds": (5, 16), "contamination": 0.01}],
    ids=str,
)
def test_differences_from_the_control_hold_the_truth(options):
    draws = gaussian(0, {"b": 1e6} if "adversary" not in options else {}, a=10, b=11, c=9.5)
    arms = fed(draws, 1, 4000, control="a", **options)[0].verdict.arms
    assert arms["a"].difference is None
    for arm, gap in (("b", 1), ("c", -0.5)):
        difference = arms[arm].difference
        assert difference.lower < gap < difference.upper < difference.lower + 0.7
        assert difference.relative_lower < gap / 10 < difference.relative_upper
        assert difference.relative == pytest.approx(gap / 10, abs=0.015)
        if "adversary" not in options:
            assert difference.lower > arms[arm].lower - arms["a"].upper


def test_a_control_near_zero_has_no_relative_interval():
    difference = fed(gaussian(0, a=0, b=1), 2, control="a", **BASE)[0].verdict.arms["b"].difference
    assert (difference.relative_lower, difference.relative_upper) == (-math.inf, math.inf)


def test_with_no_best_the_choice_is_the_control_and_else_the_leader():
    for control, choice in (("a", "a"), (None, "b")):
        experiment, _ = fed(gaussian(0, a=0, b=2), 1, 5, control=control, max_samples=10, **BASE)
        assert (experiment.done, experiment.choice) == (True, choice)


def test_auto_is_marked_and_an_all_zero_arm_borrows_a_scale():
    rng = np.random.default_rng(0)
    draws = {"none": np.zeros, "some": lambda n: 10.0 * (rng.random(n) < 0.2)}
    verdict = identify_best_arm(draws, std="auto", contamination=0)
    assert (verdict.best, verdict.certified, verdict.scale_estimated) == ("some", False, True)
    assert "std estimated" in str(verdict)
    assert warned(verdict, "estimated")
    assert 0 < verdict.arms["none"].upper < 2


@pytest.mark.parametrize(
    ("counts", "words"),
    [((0, 500, 500), "No data for 'a'"), ((200, 500, 500), "even share"), ((470, 500, 530), None)],
)
def test_an_arm_far_from_its_share_warns(counts, words):
    experiment = Experiment(list("abc"), **BASE)
    experiment.observe_batch({arm: np.zeros(n) for arm, n in zip("abc", counts, strict=True)})
    assert warned(experiment.verdict, words) if words else not experiment.verdict.warnings


def test_steady_even_traffic_raises_no_warning_at_any_look():
    rng = np.random.default_rng(0)
    experiment = Experiment(range(3), std=30, contamination=0.01)
    for _ in range(60):
        for arm in rng.integers(3, size=200).tolist():
            forged, bought = rng.random() < 0.01, rng.random() < 0.02
            experiment.observe(arm, 1e6 if forged else bought * rng.lognormal(4))
        assert (experiment.verdict.warnings, experiment.verdict.certified) == ((), True)


def drifting(seed, step, shares, contamination=0, **changes):
    """An A/A test whose mean steps up, with a's share of the traffic before and after."""
    rng = np.random.default_rng(seed)
    experiment = Experiment(["a", "b"], std=1, contamination=contamination)
    for mean, share in zip((0, step), shares, strict=True):
        for _ in range(40):
            n = rng.binomial(50, share)
            experiment.observe_batch(
                {"a": rng.normal(mean, 1, n), "b": rng.normal(mean, 1, 50 - n)}
            )
    experiment.reconfigure(**changes)
    return experiment.verdict


@pytest.mark.parametrize("step", [1, 4])
def test_common_drift_warns_and_makes_no_winner(step):
    verdicts = [drifting(seed, step, (0.5, 0.5)) for seed in range(20)]
    assert sum(verdict.status == "winner" for verdict in verdicts) <= 1
    assert sum(warned(verdict, "drift") for verdict in verdicts) >= 19
    assert not any(warned(verdict, "shifted") for verdict in verdicts)


@pytest.mark.parametrize("contamination", [0, 0.01])
@pytest.mark.parametrize("shares", [(0.9, 0.1), (0.5, 0.1), (0.3, 0.7)])
def test_drift_with_shifting_shares_goes_to_the_matched_test(shares, contamination):
    for seed in range(5):
        verdict = drifting(seed, 1, shares, contamination)
        assert (verdict.best, verdict.certified, verdict.capped is None) == (None, True, False)
        assert warned(verdict, "shifted")


def test_feeding_arm_after_arm_stays_certified():
    experiment = Experiment(["a", "b"], **BASE)
    for arm, draw in gaussian(0, a=0, b=0.5).items():
        experiment.observe_many(arm, draw(5000))
    verdict = experiment.verdict
    assert (verdict.best, verdict.certified, verdict.capped) == ("b", True, None)
    assert [finding.code for finding in verdict.findings] == ["assumes_steady"]


@pytest.mark.parametrize("rounds", [0, 1, 30])
def test_the_dictionary_is_strict_json_and_gives_the_verdict_back(rounds):
    experiment = Experiment(["a", "b"], control="a", **BASE)
    feed(experiment, gaussian(0, a=1, b=2), rounds, 3)
    verdict = experiment.verdict
    document = json.loads(json.dumps(verdict.to_dict(), allow_nan=False))
    assert Verdict.from_dict(document | {"accepted": 1}) == verdict
    assert (document["arms"]["a"]["lower"] is None) == (rounds < 2)


def test_a_verdict_is_immutable():
    verdict = Experiment(["a", "b"], **BASE).verdict
    with pytest.raises(dataclasses.FrozenInstanceError):
        verdict.best = "a"
    with pytest.raises(TypeError):
        verdict.arms["c"] = verdict.arms["a"]


def test_names_stay_text_in_a_terminal_and_a_notebook():
    verdict = identify_best_arm(gaussian(0, **{"<script>": 0, "\x1b[2J": 3}), **BASE)
    assert "\x1b" not in str(verdict)
    assert "<script>" in str(verdict)
    assert "<script>" not in verdict._repr_html_()
    assert "<td>&lt;script&gt;</td>" in verdict._repr_html_()


@pytest.mark.parametrize("std", [1.05, 3])
def test_a_corrected_std_does_not_forget_drift(std):
    verdict = drifting(0, 1, (0.9, 0.1), std=std)
    assert (verdict.best, warned(verdict, "shifted")) == (None, True)


def test_a_std_that_was_far_too_small_leaves_no_false_drift():
    experiment, _ = fed(gaussian(0, a=0, b=0.3), 40, std=0.01, contamination=0)
    experiment.reconfigure(std=1)
    assert (experiment.verdict.best, experiment.verdict.certified) == ("b", True)


@pytest.mark.parametrize("assumed", [{"bounds": (0, 1)}, {"std": 1}], ids=str)
def test_an_a_a_test_of_constants_ends_by_itself(assumed):
    verdict = identify_best_arm({"a": np.zeros, "b": np.zeros}, contamination=0.01, **assumed)
    assert "could fake" in verdict.reason


def test_later_rewards_that_overturn_the_winner_warn():
    experiment, _ = fed(gaussian(0, a=0, b=1), 2, **BASE)
    feed(experiment, gaussian(1, a=3, b=1), 20)
    verdict = experiment.verdict
    assert (verdict.best, verdict.certified, warned(verdict, "test again")) == ("b", False, True)
