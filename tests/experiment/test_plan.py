import json
import math
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.evidence.plans import CASES
from streamcatoni import Experiment, suggest_assumption
from streamcatoni.cli.main import main
from streamcatoni.experiment.planning import plan
from streamcatoni.simulate import Huber, Lognormal, StudentT, sample, what_if

UNIT = {"std": 1, "contamination": 0.01}
HISTORY = sample(Lognormal(10), 5000, seed=0).values


@cache
def half_a_sigma():
    return plan(gap=0.5, **UNIT)


@pytest.mark.parametrize(
    "name",
    [
        "std: Gaussian, gap 0.6σ, ε = 1%, strong",
        "std: Gaussian, gap 0.5σ, ε = 1% forged at 6σ",
        "std: Gaussian, no gap, margin 0.1σ",
        "bounds: 30% and 36%, ε = 1% forged",
        "pilot: lognormal, 10 and 15",
        "pilot: lognormal, 10 and 11.5, ε = 0.5%, 4 arms",
        "pilot: lognormal, no gap, ε = 1%",
        "pilot: revenue, 5% and 7% buy, ε = 0.01%",
        "pilot and covariate: Gaussian",
    ],
)
def test_the_samples_are_within_a_factor_two_of_simulated_runs(name):
    found = CASES[name].compare(runs=15)
    assert found.planned_status == found.usual_status
    assert np.abs(np.log2(np.divide(found.planned, found.simulated))).max() <= 1


@pytest.mark.parametrize(
    "name",
    [
        "std: Gaussian, gap 0.2σ, 3 times too high",
        "std: lognormal, gap 0.17σ, ε = 1%",
        "pilot: lognormal, 10 and 11.5, ε = 0.5%, 4 arms",
    ],
)
def test_halfway_a_verdict_forecasts_what_remains(name):
    (ratios,) = CASES[name].remaining(runs=16, shares=(0.5,))
    assert 0.5 < np.nanmedian(ratios) < 2


def test_the_smallest_gap_parts_winners_from_inconclusive_runs():
    law = StudentT(4, scale=math.sqrt(0.5))
    options = {"std": 1, "contamination": 0.05}
    smallest = plan(gap=1, **options).smallest_gap
    for factor, status in ((0.7, "inconclusive"), (1.4, "winner")):
        assert plan(gap=factor * smallest, **options).status == status
        laws = {"a": law, "b": law + factor * smallest}
        assert what_if(laws, runs=3, **options).statuses == {status: 3}


def test_forgeries_can_hide_a_gap_below_the_smallest_under_attack_and_no_other():
    law, options = StudentT(4, scale=math.sqrt(0.5)), {"std": 1, "contamination": 0.05}
    smallest = plan(gap=1, **options).smallest_gap_under_attack
    for factor, status in ((0.7, "inconclusive"), (1.4, "winner")):
        gap = factor * smallest
        attacks = {"a": Huber(0.05, 3.8), "b": Huber(0.05, gap - 3.8)}
        outcomes = what_if({"a": law, "b": law + gap}, attacks, runs=3, **options)
        assert outcomes.statuses == {status: 3}


def test_everything_that_makes_a_test_harder_costs_samples():
    easy = half_a_sigma()
    for change in ({"arms": 3}, {"delta": 0.001}, {"std": 1.5}, {"contamination": 0.03}):
        harder = plan(gap=0.5, **UNIT | change)
        assert harder.samples / harder.arms > easy.samples / 2
    assert plan(gap=0.5, margin=0.2, **UNIT).samples < easy.samples
    assert easy.samples < easy.forecasts[0].samples_under_attack
    assert plan(gap=1, adversary="strong", **UNIT).smallest_gap > 2 * easy.smallest_gap


@settings(max_examples=2)
@given(st.integers(-200, 200))
def test_the_unit_does_not_matter(exponent):
    unit = 10.0**exponent
    scaled, plain = plan(std=unit, contamination=0.01, gap=unit / 2), half_a_sigma()
    assert scaled.samples == pytest.approx(plain.samples, rel=0.05)
    assert scaled.smallest_gap / unit == pytest.approx(plain.smallest_gap, rel=0.05)


def test_lower_is_better_mirrors_a_conversion_rate():
    options = {"bounds": (0, 1), "contamination": 0.001, "gap": 0.02}
    falling = plan(baseline=0.04, minimize=True, **options)
    assert falling.samples == pytest.approx(plan(baseline=0.96, **options).samples, rel=0.05)
    assert falling.samples < plan(baseline=0.04, **options).samples


def test_without_a_gap_round_ones_are_forecast():
    found = plan(**UNIT)
    gaps, samples = zip(*((row.gap, row.samples) for row in found.forecasts), strict=True)
    assert len(gaps) >= 3
    assert found.smallest_gap < gaps[0]
    assert sorted(samples, reverse=True) == list(samples)


def test_without_contamination_or_a_margin_equal_arms_never_end():
    found = plan(std=1, contamination=0, gap=0)
    assert (found.smallest_gap, found.status, found.samples) == (0, "inconclusive", None)


def test_a_gap_near_the_smallest_asks_for_a_pilot():
    assert "plan from a pilot" in plan(gap=0.11, **UNIT).warnings[0]
    assert not half_a_sigma().warnings


def test_extreme_settings_get_sensible_answers():
    assert plan(gap=1e300, **UNIT).samples == plan(gap=1e5, **UNIT).samples < 100
    assert plan(std=1, contamination=1e-300, gap=0).samples is None
    assert plan(pilot=HISTORY, contamination=0, gap=2, min_samples=10**13).samples is None


def test_bounds_that_are_far_too_wide_cost_samples_in_proportion():
    options = {"pilot": HISTORY, "contamination": 0, "gap": 2}
    wide, wider = (plan(bounds=(0, high), **options).samples for high in (1e5, 1e9))
    assert wider / wide == pytest.approx(1e4, rel=0.3)


def test_too_much_contamination_leaves_no_gap():
    found = plan(bounds=(0, 1), baseline=0.9, contamination=0.2)
    assert found.smallest_gap == math.inf
    assert found.status == "inconclusive"
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["smallest_gap"] is None


def test_a_pilot_alone_plans_a_capped_test_and_suggests_a_bound():
    found = plan(pilot=HISTORY, contamination=0.01, gap=2)
    assert found.assumptions.scale is None
    assert 30 < found.capped[1] < HISTORY.max()
    assert found.suggestion == suggest_assumption(HISTORY)
    assert f"std={found.suggestion.std}" in str(found)


def test_an_automatic_cap_waits_for_min_samples():
    options = {"pilot": HISTORY, "contamination": 0, "gap": "100%"}
    assert plan(**options).samples == 1600
    assert plan(**options, min_samples=0).samples < 500


def test_a_pilot_s_forgeries_are_no_part_of_today_s_mean():
    history = sample(Lognormal(10), 5000, Huber(0.005, 1e300), seed=0)
    forged, clean = (plan(pilot=x, contamination=0.01, gap="30%") for x in history[:2])
    assert forged.baseline == pytest.approx(clean.baseline, rel=0.01)
    assert clean.samples <= forged.samples < 2 * clean.samples
    assert "taken to be forged" in forged.warnings[0]


def test_rare_purchases_that_the_cap_would_hide_end_as_the_experiment_does():
    rng = np.random.default_rng(0)
    arms = rng.integers(2, size=60_000)
    rewards = rng.uniform(0.05, 0.15, len(arms)) * (1 + arms) + 100 * (
        rng.random(len(arms)) < 0.006
    )
    experiment = Experiment([0, 1], contamination=0.01)
    experiment.observe_indexed(arms, rewards)
    found = plan(pilot=rewards[arms == 0], contamination=0.01, gap=0.1)
    assert found.status == experiment.verdict.status == "inconclusive"
    assert "only you know whether they are genuine" in found.warnings[1]
    assert found.suggestion.std > rewards.std()


def test_on_sparse_rewards_it_says_what_the_contamination_amounts_to():
    found = plan(bounds=(0, 1), baseline=0.02, contamination=0.01, gap="10%")
    assert found.status == "inconclusive"
    assert "50% of your non-zero rewards" in found.warnings[0]
    assert "More samples would not" in str(found)
    assert "contamination=0.0002" in found.warnings[0]
    assert plan(bounds=(0, 1), baseline=0.02, contamination=0.0002, gap="10%").status == "winner"


def test_a_pilot_of_conversions_needs_no_bounds():
    options = {"contamination": 0.001, "gap": "25%"}
    piloted = plan(pilot=np.arange(10_000) % 25 == 0, **options)
    stated = plan(bounds=(0, 1), baseline=0.04, **options)
    assert piloted.samples == pytest.approx(stated.samples, rel=0.1)


def test_percentages_power_and_days():
    options = {"std": 3, "contamination": 0, "baseline": -5}
    median, most = (plan(gap="10%", power=p, per_day=100, **options) for p in (0.5, 0.8))
    assert median.samples == plan(gap=0.5, **options).samples
    assert 1.4 < most.samples / median.samples < 2
    assert most.days == math.ceil(most.samples / 100)
    assert "0.5 (10%)" in str(most)
    assert "80% of runs" in str(most)


def test_a_covariate_saves_what_it_explains_and_may_be_missing():
    before, noise, unrelated = np.random.default_rng(0).standard_normal((3, 6000))
    options = {"pilot": before + noise, "contamination": 0, "gap": 0.05}
    halved, plain = plan(covariate=before, **options), plan(**options)
    assert halved.explained == pytest.approx(0.5, abs=0.05)
    assert 1.8 < plain.samples / halved.samples < 2.6
    assert plan(covariate=unrelated, **options).samples == pytest.approx(plain.samples, rel=0.05)
    patchy = [x if i % 2 else None for i, x in enumerate(before)]
    assert halved.samples < plan(covariate=patchy, **options).samples < plain.samples


def test_bounds_plan_the_pair_test_where_the_experiment_uses_it():
    options = {"bounds": (0, 1), "baseline": 0.3, "contamination": 0.01, "gap": 0.1}
    matched = plan(arms=64, **options)
    assert plan(arms=65, **options).samples > 1.1 * matched.samples
    with pytest.raises(ValueError, match="more than 64 arms"):
        plan(pilot=HISTORY, contamination=0.01, arms=65)


def test_a_bound_that_the_pilot_exceeds_is_warned_of():
    assert "void the guarantee" in plan(pilot=HISTORY, std=5, contamination=0, gap=5).warnings[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs one of"),
        ({"std": "auto"}, "pass a number, or a pilot"),
        ({"pilot": HISTORY, "baseline": 3}, "leave baseline out"),
        ({"std": 1, "gap": "10%"}, "needs today's mean"),
        ({"std": 1, "gap": "ten%"}, "a percentage such as"),
        ({"std": 1, "power": 80}, "power must be"),
        ({"std": 1, "per_day": 0}, "per_day must be above 0"),
        ({"std": 1, "covariate": HISTORY}, "needs the pilot's own values"),
        ({"pilot": HISTORY, "covariate": HISTORY[1:]}, "equally long"),
        ({"pilot": HISTORY, "gap": "150%", "minimize": True}, "can fall"),
        ({"std": 1, "gap": -1}, "gap must be at least 0"),
        ({"std": 1, "gap": math.nan}, "gap must be a finite number"),
        ({"std": 1, "arms": 1}, "arms must be at least 2"),
        ({"std": 1, "margin": -1}, "margin"),
        ({"bounds": (0, 1)}, "needs the baseline"),
        ({"bounds": (0, 1), "baseline": 4}, "baseline must be above 0 and below 1"),
        ({"bounds": (0, 1), "baseline": 0.9, "gap": 0.2}, "gap must be at most 0.1"),
        ({"bounds": (0, 1), "pilot": np.zeros(50)}, "do not vary"),
        ({"pilot": [1, 2, 3]}, "at least 20 values"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        plan(contamination=0.01, **options)


def test_a_keyword_that_a_plan_cannot_follow_is_refused():
    with pytest.raises(TypeError, match="does not take 'weights'"):
        plan(weights={0: 9, 1: 1}, **UNIT)


def command(line):
    return CliRunner().invoke(main, ["plan", *line.split()])


@pytest.mark.parametrize(
    ("line", "options"),
    [
        (
            "--bounds 0 1 --baseline 0.3 --gap 10% --power 0.8 --per-day 500",
            {"bounds": (0, 1), "baseline": 0.3, "gap": "10%", "power": 0.8, "per_day": 500},
        ),
        ("--moment 1.5 4 --gap 2 --arms 3", {"moment": (1.5, 4), "gap": 2, "arms": 3}),
        (
            "--bounds 0 1 --baseline 0.3 --margin 0.05 --minimize",
            {"bounds": (0, 1), "baseline": 0.3, "margin": 0.05, "minimize": True},
        ),
    ],
)
def test_the_command_prints_the_function_s_plan(line, options):
    expected = plan(contamination=0.01, **options)
    document = json.loads(command(f"{line} --contamination 0.01 --json").stdout)
    assert document == expected.to_dict()
    assert document["samples"] == expected.samples
    assert f"{expected.samples:,}" in str(expected)


def test_the_command_reads_a_pilot_file(tmp_path, monkeypatch):
    values = sample(Lognormal(10), 1500, seed=0).values.tolist()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "past.csv").write_text("day,amount\nmon,\n" + "".join(f"mon,{x}\n" for x in values))
    result = command("--pilot past.csv --column amount --contamination 0.01 --gap 5 --json")
    document, expected = json.loads(result.stdout), plan(pilot=values, contamination=0.01, gap=5)
    assert document["samples"] == expected.samples
    assert document["suggestion"] == expected.suggestion.options
    assert len(document["warnings"]) == len(expected.warnings) + 1


def test_the_command_reads_a_pilot_s_covariate(tmp_path, monkeypatch):
    before, noise = np.random.default_rng(0).standard_normal((2, 3000))
    monkeypatch.chdir(tmp_path)
    table = np.c_[before + noise, before]
    np.savetxt("past.csv", table, "%.4f", ",", header="spend,before", comments="")
    result = command("--pilot past.csv --column spend --covariate before --contamination 0 --json")
    assert json.loads(result.stdout)["explained"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--std 1", "--contamination"),
        ("", "--contamination X, which may be 0; and one of --pilot FILE"),
        ("--contamination 0.01 --std 1 --gap big", "--gap"),
        ("--contamination 0.01 --std 1 --column x", "needs a --pilot"),
        ("--contamination 0.01 --std 1 --bounds 0 1", "only one of"),
    ],
)
def test_the_command_refuses_bad_input(line, message):
    result = command(line)
    assert result.exit_code == 2
    assert message in result.stderr
