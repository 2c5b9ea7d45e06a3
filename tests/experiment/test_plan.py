import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.evidence.plans import CASES
from streamcatoni.cli.main import main
from streamcatoni.experiment.planning import plan
from streamcatoni.simulate import Huber, Lognormal, StudentT, sample, what_if

UNIT = {"std": 1, "contamination": 0.01}


@pytest.mark.parametrize(
    "name",
    [
        "Gaussian, gap 1σ",
        "Gaussian, gap 0.3σ, ε = 1%",
        "Gaussian, gap 0.6σ, ε = 1%, strong",
        "Gaussian, gap 0.5σ, ε = 1% forged at 8σ",
        "Gaussian, no gap, margin 0.1σ",
        "Pareto(1.8), p = 1.5, gap 1, ε = 0.1%",
        "failures, 30% and 25%, ε = 1%",
        "pilot: the same, capped at 100",
    ],
)
def test_the_samples_are_within_a_factor_two_of_the_simulated_median(name):
    found, planned, usual, median = CASES[name].compare(runs=15)
    assert found.status == usual
    assert median / 2 <= planned <= 2 * median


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
        attacks = {"a": Huber(0.05, 5.4), "b": Huber(0.05, gap - 5.4)}
        outcomes = what_if({"a": law, "b": law + gap}, attacks, runs=3, **options)
        assert outcomes.statuses == {status: 3}


def test_everything_that_makes_a_test_harder_costs_samples():
    easy = plan(gap=0.5, **UNIT)
    for change in ({"arms": 3}, {"delta": 0.001}, {"std": 1.5}, {"contamination": 0.03}):
        harder = plan(gap=0.5, **UNIT | change)
        assert harder.samples / harder.arms > easy.samples / 2
    assert plan(gap=0.5, margin=0.2, **UNIT).samples < easy.samples
    assert easy.samples < easy.forecasts[0].samples_under_attack
    assert plan(gap=1, adversary="strong", **UNIT).smallest_gap > 2 * easy.smallest_gap


@settings(max_examples=4)
@given(st.integers(-200, 200))
def test_the_unit_does_not_matter(exponent):
    unit = 10.0**exponent
    scaled, plain = plan(std=unit, contamination=0.01, gap=unit / 2), plan(gap=0.5, **UNIT)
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
    assert not plan(gap=0.3, **UNIT).warnings


def test_extreme_settings_get_sensible_answers():
    assert plan(gap=1e300, **UNIT).samples == plan(gap=1e5, **UNIT).samples < 100
    assert plan(std=1, contamination=1e-300, gap=0).samples is None


def test_too_much_contamination_leaves_no_gap():
    found = plan(bounds=(0, 1), baseline=0.9, contamination=0.2)
    assert found.smallest_gap == math.inf
    assert found.status == "inconclusive"
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["smallest_gap"] is None


def test_a_pilot_gives_the_bound_and_its_forgeries_do_not_count():
    history = sample(Lognormal(10), 5000, Huber(0.005, 1e6), seed=0)
    forged, clean = (plan(pilot=x, contamination=0.01, gap=5) for x in history[:2])
    assert 13.1 < forged.assumptions.std < 22
    assert forged.samples == pytest.approx(clean.samples, rel=0.2)
    assert "Set aside as forged" in str(forged)


def test_a_bound_that_the_pilot_exceeds_is_warned_of():
    history = sample(Lognormal(10), 5000, seed=0).values
    assert "void the guarantee" in plan(pilot=history, std=5, contamination=0, gap=5).warnings[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs one of"),
        ({"std": "auto"}, "pass a number, or a pilot"),
        ({"std": 1, "baseline": 3}, "baseline goes with bounds"),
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


def command(line):
    return CliRunner().invoke(main, ["plan", *line.split()])


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--std 3 --gap 0.5", {"std": 3, "gap": 0.5}),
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
    assert f"{expected.samples:,}" in command(f"{line} --contamination 0.01").stdout


def test_the_command_reads_a_pilot_file(tmp_path, monkeypatch):
    values = sample(Lognormal(10), 1500, seed=0).values.tolist()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "past.csv").write_text("day,amount\nmon,\n" + "".join(f"mon,{x}\n" for x in values))
    result = command("--pilot past.csv --column amount --contamination 0.01 --gap 5 --json")
    document, expected = json.loads(result.stdout), plan(pilot=values, contamination=0.01, gap=5)
    assert (document["std"], document["samples"]) == (expected.assumptions.std, expected.samples)
    assert len(document["warnings"]) == len(expected.warnings) + 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--std 1", "--contamination"),
        ("--contamination 0.01", "--pilot FILE"),
        ("--contamination 0.01 --std 1 --column x", "need a --pilot"),
        ("--contamination 0.01 --std 1 --bounds 0 1", "only one of"),
    ],
)
def test_the_command_refuses_bad_input(line, message):
    result = command(line)
    assert result.exit_code == 2
    assert message in result.stderr
