"""The quick cut of `python -m benchmarks.validity`, and broken bounds that it must catch."""

import dataclasses
import json
import sys

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks import validity
from benchmarks.evidence.cells import ATTACKS, BROKEN, CERTIFIED, COVERED, DELTA, NOT_COVERED, Cell
from benchmarks.evidence.trials import Trial, count_errors, count_false_winners
from streamcatoni.estimators import lower_end
from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.inference import Inference
from streamcatoni.experiment import comparison
from streamcatoni.experiment.methods.pair import PairTest
from streamcatoni.maths.bets import MomentBet
from streamcatoni.maths.capped import CappedEvidence
from streamcatoni.maths.evidence import Evidence
from streamcatoni.simulate import sample

RUNS = 20


def shortened(family, attack, horizon=1500, delta=DELTA):
    return Cell(dataclasses.replace(family, horizon=horizon), attack, delta)


def too_many(errors, runs):
    """Whether a rate of δ would give as many errors less than once in 1,000 tries."""
    return binom.sf(errors - 1, runs, DELTA) < 1e-3


@pytest.mark.parametrize("attack", ATTACKS)
def test_errors_are_rarer_than_delta(attack):
    found = [
        count_errors(shortened(family, attack), RUNS, seed)
        for seed, family in enumerate(CERTIFIED.values())
    ]
    for error in ("missed", "wrong"):
        assert not any(too_many(counts[error], RUNS) for counts in found)
        assert sum(counts[error] for counts in found) <= DELTA * RUNS * len(found)


def test_errors_with_an_estimated_scale_are_rarer_than_delta():
    found = [
        count_errors(shortened(family, "none"), RUNS, seed)
        for seed, family in enumerate(COVERED.values())
    ]
    for error in ("missed", "wrong"):
        assert sum(counts[error] for counts in found) <= DELTA * RUNS * len(found)


def no_fee(monkeypatch):
    """Bets that do not pay for their variance."""
    build = MomentBet.__init__

    def free(self, scale, p):
        build(self, scale, p)
        self.fees = np.zeros_like(self.fees)

    monkeypatch.setattr(MomentBet, "__init__", free)


def half_the_count(monkeypatch):
    """Allows for half the forgeries, and does not notice the rest."""
    monkeypatch.setattr(
        Assumptions, "corrupt_count", lambda self, n, _: int(self.contamination * n / 2)
    )
    monkeypatch.setattr(Inference, "contradicted", False)


def nothing_struck_out(monkeypatch):
    """The count is right, so only the check on the shortcut can see this one."""
    monkeypatch.setattr(
        lower_end, "Evidence", lambda sample, bet, k, strong, *_: Evidence(sample, bet, 0, strong)
    )


def free_forgeries(monkeypatch):
    """Capped bets that pay nothing for the contamination, with no rough interval to skip them."""
    monkeypatch.setattr(PairTest, "_all_near", lambda *_: True)
    monkeypatch.setattr(
        comparison, "CappedEvidence", lambda *given: CappedEvidence(*given[:-1], 0.0)
    )
    monkeypatch.setattr(Trial, "_pair_may_pass", lambda *_: True)


def strong_taken_for_huber(monkeypatch):
    """Forgets the clean values that the adversary removed."""
    monkeypatch.setattr(
        lower_end, "Evidence", lambda sample, bet, k, _, *far: Evidence(sample, bet, k, False, *far)
    )


@pytest.mark.parametrize(
    ("breakage", "law", "attack", "errors"),
    [
        (no_fee, "Gaussian", "none", ["missed"]),
        (half_the_count, "two-point, 50%", "both far", ["missed"]),
        (nothing_struck_out, "two-point, 50%", "bursts", ["missed"]),
        (free_forgeries, "two-point, 50%", "both far", ["wrong"]),
        (strong_taken_for_huber, "two-point, 2%", "strong", ["missed"]),
    ],
)
def test_a_broken_bound_is_caught(monkeypatch, breakage, law, attack, errors):
    cell = shortened(CERTIFIED[law], attack, horizon=3000)
    assert count_errors(cell, 10)["missed"] <= 1
    breakage(monkeypatch)
    found = count_errors(cell, 10)
    assert all(too_many(found[error], 10) for error in errors), found


@pytest.mark.parametrize(
    ("family", "attack"),
    [
        (CERTIFIED["two-point, 50%"], "none"),
        (dataclasses.replace(CERTIFIED["two-point, 50%"], rate=0.002), "bursts"),
        (CERTIFIED["1% conversions"], "none"),
        (NOT_COVERED["±1, and 0.1% at 100"], "none"),
    ],
)
def test_the_shortcut_changes_no_run(family, attack):
    # So large a δ makes errors common enough to compare.
    trial, errors = Trial(shortened(family, attack, horizon=600, delta=0.9)), 0
    for run in range(1, 10):
        quick, full = (trial.run((0, run), shortcut) for shortcut in (True, False))
        del quick["experiments"], full["experiments"]
        assert +quick == +full
        errors += full.total()
    assert errors


@pytest.mark.parametrize("name", CERTIFIED)
def test_each_law_meets_its_assumption_and_each_burst_its_bound(name):
    cell = Cell(CERTIFIED[name], "bursts")
    law, trial = cell.family.law, Trial(cell)
    if trial.assumed.bounds:
        assert law.bounds == trial.assumed.bounds
    else:
        assert law.moment(trial.assumed.p) == pytest.approx(trial.assumed.scale**trial.assumed.p)
    forged = sample(law, cell.horizon, cell.attacks["up"], 0).corrupt.cumsum()[trial.looks - 1]
    assert (forged - trial.most_forged)[trial.looks >= 1000].max() == 0


@pytest.mark.parametrize(
    ("name", "attack"),
    [("Gaussian, `std` 2 times too low", "none"), ("Gaussian, twice the stated fraud", "both far")],
)
def test_doubt_keeps_a_false_assumption_from_naming_a_winner(monkeypatch, name, attack):
    cell = shortened(BROKEN[name][0], attack, horizon=2500)
    assert count_false_winners(cell, 10)["wrong"] <= 1
    for guard in ("doubtful", "contradicted"):
        monkeypatch.setattr(Inference, guard, False)
    assert too_many(count_false_winners(cell, 10)["wrong"], 10)


def test_the_command_resumes_and_fails_on_a_broken_promise(tmp_path, monkeypatch, capsys):
    file = tmp_path / "cells.jsonl"
    keys = [key for key, _ in validity.jobs(shortcut=True) if key[0] == "broken"]
    stored = {"wrong": 77}
    file.write_text("".join(json.dumps([key, 2, stored]) + "\n" for key in keys[1:]))
    arguments = ["--only", "broken", "--runs", "2", "--resume", str(file)]
    monkeypatch.setattr(sys, "argv", ["validity", *arguments])
    assert validity.main() == 1
    assert capsys.readouterr().out.count("| 77 ") == len(keys) - 1
    assert len(file.read_text().splitlines()) == len(keys)
