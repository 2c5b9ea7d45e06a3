"""A quick cut of benchmarks/matched.py."""

import pytest
from scipy.stats import binom

from benchmarks.evidence.equal_arms import BREAKAGES, CELLS, DELTA

RUNS = 16
# A sound test errs more often than this in one set of seeds in a thousand.
MOST = binom.isf(0.001, RUNS, DELTA)


@pytest.mark.parametrize(
    ("traffic", "stated"),
    [
        ("step of 1σ", "nothing"),
        ("step of 6σ", "bounds"),
        ("ramp of 1σ", "std"),
        ("cycle of 1σ", "nothing"),
        ("five arms, step of 1σ", "nothing"),
        ("weekends and a ramp", "nothing"),
        ("weekends and a ramp", "std"),
        ("rise from 10 to 13 in a ramp", "bounds"),
        ("forgeries at the caps", "bounds"),
        ("forgeries at 4σ", "nothing"),
        ("bursts", "bounds"),
        ("play the winner", "nothing"),
        ("turns of 500, ramp of 1σ", "nothing"),
        ("sorted batches", "bounds"),
        ("forged covariates, cycle", "nothing"),
        ("`analyze`, step of 1σ", "std"),
        ("`analyze` with `time`, step of 1σ", "nothing"),
        ("clicks per session", "nothing"),
    ],
)
def test_no_equal_arm_is_named(traffic, stated):
    assert CELLS[traffic].errors(stated, RUNS) <= MOST


@pytest.mark.parametrize("fault", BREAKAGES)
def test_a_broken_test_is_caught(fault):
    traffic, breakage = BREAKAGES[fault]
    with breakage():
        assert CELLS[traffic].errors("bounds", RUNS) > MOST
