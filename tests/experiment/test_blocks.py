"""Blocks and caps depend on the order of the rows, and on nothing else."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import linear_model

from streamcatoni import Experiment
from streamcatoni.experiment.blocks import Cutter, in_proportion
from tests.experiment.arms import codes, lognormal, traffic

runs = st.lists(st.tuples(st.integers(0, 2), st.sampled_from([1, 2, 15, 16, 40])), min_size=1)


def ends_of(arms, cuts=()):
    cutter, edges = Cutter(), sorted({0, *cuts, len(arms)})
    return [a + int(end) for a, b in pairwise(edges) for end in cutter.cut(arms[a:b], 48)[0]]


@settings(max_examples=300)
@given(runs, st.lists(st.integers(0, 500)))
def test_batching_moves_no_blocks_end(stream, cuts):
    arms = np.repeat(*np.array(stream).T)
    ends = ends_of(arms)
    assert ends == ends_of(arms, [cut % len(arms) for cut in cuts]) == sorted(set(ends))
    assert ends == ends_of(arms, range(len(arms)))


def test_long_runs_become_blocks_of_one_turn_each_and_go_back():
    arms = np.concatenate([np.repeat([0, 1, 2] * 4, 100), np.tile([0, 1, 2], 100)])
    ends = ends_of(arms)
    assert [end for end in ends if 360 <= end <= 1000] == [360, 400, 700, 1000]
    assert set(np.diff(ends[-4:])) == {48}


@given(st.lists(st.integers(0, 300), min_size=2, max_size=4).filter(any))
def test_unordered_rewards_are_dealt_evenly(counts):
    arms, ends = in_proportion(np.array(counts), 32)
    each = np.array(
        [np.bincount(part, minlength=len(counts)) for part in np.split(arms, ends[:-1])]
    )
    assert each.sum(axis=0).tolist() == counts
    assert np.ptp(each, axis=0).max() <= 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"std": 20},
        {"bounds": (0, 40), "margin": 0.1},
        {"covariate": "z", "metrics": {"m": {"per": "c", "tolerance": 9}}, "control": 0},
        {"covariate": "z", "regressor": linear_model.BayesianLinearRegression()},
    ],
    ids=lambda options: "-".join(options),
)
def test_calls_reads_and_restarts_change_nothing(options):
    n = 3000 if "regressor" in options else 30_000
    rng = np.random.default_rng(0)
    arms = rng.choice(3, n, p=[0.45, 0.45, 0.1])
    arms[500:900] = np.repeat([0, 1, 2, 0, 1, 2, 0, 1], 50)
    rewards = lognormal(rng, np.array([10, 10.1, 6])[arms])
    whole, parts = (Experiment(range(3), contamination=0.001, **options) for _ in range(2))
    every = {"z": np.where(rng.random(n) < 0.1, np.nan, rewards + rng.normal(0, 9, n))}
    every |= {"m": np.where(rng.random(n) < 0.1, np.nan, rng.random(n)), "c": rng.poisson(2, n)}
    columns = {name: every[name] for name in whole.settings.columns}
    expected, events = whole.observe_rows(arms, rewards, columns), ()
    for i, (start, stop) in enumerate(pairwise([0, *sorted(rng.integers(n, size=12)), n])):
        further = {name: values[start:stop] for name, values in columns.items()}
        if i % 3:
            events += parts.observe_rows(arms[start:stop].tolist(), rewards[start:stop], further)
        for row in () if i % 3 else range(start, stop):
            events += parts.observe(
                arms[row], rewards[row], {k: v[row] for k, v in columns.items()}
            )
        parts = pickle.loads(pickle.dumps(parts)) if i % 2 else parts
        assert parts.verdict.samples == stop
    assert events == expected
    assert parts.verdict == whole.verdict


def test_sorted_lists_make_no_winner():
    for seed in range(20):
        rng, experiment = np.random.default_rng(seed), Experiment(["a", "b"], contamination=0)
        a, b = np.sort(rng.lognormal(size=(2, 2000)))
        experiment.observe_batch({"a": a, "b": b[::-1]})
        assert experiment.verdict.best is None


def in_turns(level, gap, **options):
    rng, experiment = np.random.default_rng(0), Experiment([0, 1], contamination=0, **options)
    for turn in range(200):
        experiment.observe_many(turn % 2, rng.normal(level(turn) + gap * (turn % 2), 1, 32))
    return experiment


def test_turns_are_compared_and_assume_steady_arms():
    verdict = in_turns(lambda turn: 0, 0.3).verdict
    assert (verdict.best, verdict.certified, codes(verdict)) == (1, True, ["assumes_steady"])


@pytest.mark.parametrize("options", [{}, {"std": 1.5}, {"bounds": (-5, 60)}], ids=str)
def test_turns_under_drift_decide_nothing_until_the_arms_mix(options):
    experiment = in_turns(
        lambda turn: turn / 4 if turn < 9 else 3, 0.2, min_samples=1000, **options
    )
    assert (experiment.done, experiment.held) == (False, True)
    assert "drift" in codes(experiment.verdict)
    rng, arms, _ = traffic(1, 30_000)
    experiment.observe_rows(arms, rng.normal(3 + 0.3 * arms))
    assert (experiment.verdict.best, experiment.verdict.certified) == (1, True)


@pytest.mark.parametrize(("options", "best"), [({}, None), ({"bounds": (-5, 6)}, "b")])
def test_arms_one_after_the_other_need_an_assumption(options, best):
    rng, experiment = (
        np.random.default_rng(0),
        Experiment(["a", "b"], contamination=0, **options),
    )
    experiment.observe_many("a", rng.normal(0, 1, 3000))
    experiment.observe_many("b", rng.normal(0.5, 1, 3000))
    experiment.conclude()
    verdict = experiment.verdict
    assert (verdict.best, "state std or bounds" in verdict.reason) == (best, best is None)


@pytest.mark.parametrize(
    ("arms", "rewards", "columns", "message"),
    [
        (["a", "c"], [1, 2], {"m": [0, 0]}, "unknown arm 'c'"),
        ("ab", [1, 2], {"m": [0, 0]}, "an arm for each reward"),
        (["a", "b"], [1], {"m": [0]}, "arms has 2 rows, but rewards has 1 and 'm' has 1"),
        (["a", "b"], [1, np.nan], {"m": [0, 0]}, r"rewards\[1\]"),
        (["a", "b"], [1, 2], {"m": [0, np.inf]}, "m must be finite or missing"),
        (["a", "b"], [1, 2], {"m": [0, "x"]}, "must be a real number"),
        (["a", "b"], [1, 2], {"n": [0, 0]}, "unknown metric 'n'.*needs 'm' too"),
        (["a", "b"], [1, 2], None, "needs 'm' too"),
    ],
)
def test_bad_rows_are_named_and_change_nothing(arms, rewards, columns, message):
    experiment = Experiment(["a", "b"], contamination=0, metrics={"m": {}})
    experiment.observe("a", 1, {"m": None})
    before = experiment.to_bytes()
    with pytest.raises((ValueError, TypeError), match=message):
        experiment.observe_rows(arms, rewards, columns)
    with pytest.raises(ValueError, match="needs 'm' too"):
        experiment.observe("a", 1)
    with pytest.raises(ValueError, match="needs 'm' too"):
        experiment.observe_many("a", [1])
    assert experiment.to_bytes() == before
