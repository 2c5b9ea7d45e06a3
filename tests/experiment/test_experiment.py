"""Phases, eliminations and the state they leave."""

import asyncio
import copy
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcatoni import Experiment, identify_best_arm, run
from streamcatoni.experiment.events import Contradicted, Eliminated, Finished
from streamcatoni.experiment.methods import in_step
from streamcatoni.experiment.paper import PaperRule
from tests.experiment.arms import fed, feed, gaussian

BASE = {"std": 1, "contamination": 0.01}
VARIANTS = [
    BASE,
    {"std": 1, "contamination": 0},
    {"std": "auto", "contamination": 0.01},
    {"std": {"a": 1, "b": 3, "c": "auto"}, "contamination": 0.01},
    {"moment": (1.5, 1), "contamination": 0.005},
    {"bounds": (-4, 5), "contamination": 0.01},
    {"contamination": 0.01},
    {"contamination": 0, "min_samples": 0},
    BASE | {"adversary": "strong"},
    BASE | {"rule": "paper"},
    BASE | {"rule": PaperRule(gamma=1.1)},
]
variants = st.sampled_from(VARIANTS)
seeds = st.integers(0, 10**6)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize(("minimize", "best"), [(False, "c"), (True, "a")])
def test_the_best_arm_wins(options, minimize, best):
    verdict = identify_best_arm(gaussian(0, a=0, b=0.7, c=1.4), minimize=minimize, **options)
    assert (verdict.status, verdict.best, verdict.leader) == ("winner", best, best)
    assert [arm for arm, summary in verdict.arms.items() if summary.active] == [best]
    assert verdict.certified == ("rule" not in options and "auto" not in str(options))
    assert verdict.samples == sum(summary.n for summary in verdict.arms.values()) < 20_000


def test_fraud_fools_the_plain_mean_but_not_the_verdict():
    verdict = identify_best_arm(gaussian(0, {"a": 1e6, "b": -1e6}, a=0, b=0.2), **BASE)
    assert verdict.best == "b"
    assert verdict.arms["a"].raw_mean > verdict.arms["b"].raw_mean
    assert verdict.arms["a"].lower < 0 < verdict.arms["a"].upper


def test_a_poor_arm_goes_early_and_is_drawn_no_more():
    arms = identify_best_arm(gaussian(0, a=-2, b=0, c=0.2), **BASE).arms
    assert 10 * arms["a"].n < arms["b"].n == arms["c"].n
    assert arms["a"].eliminated_at < arms["b"].eliminated_at


def test_events_tell_the_story_once_and_later_rewards_only_count():
    experiment, events = fed(gaussian(0, a=0, b=0.7, c=1.4), 20, **BASE)
    story = [event for event in events if isinstance(event, Eliminated | Finished)]
    assert [(event.arm, event.by) for event in story[:-1]] == [("a", "c"), ("b", "c")]
    assert story[-1].to_dict() == {
        "event": "finished",
        "samples": story[-2].samples,
        "status": "winner",
        "best": "c",
    }
    assert experiment.observe_many("a", np.full(50_000, 9.0)) == experiment.observe("c", 0) == ()
    assert (experiment.verdict.best, experiment.choice) == ("c", "c")
    assert experiment.verdict.arms["a"].n == 51_000


def test_a_silent_arm_blocks_no_elimination_but_does_block_a_winner():
    experiment = Experiment(["a", "b", "silent"], **BASE)
    feed(experiment, gaussian(0, a=0, b=1), 20)
    assert experiment.active == ("b", "silent")
    assert (experiment.verdict.status, experiment.verdict.leader) == ("running", "b")


def test_very_unequal_counts_still_decide():
    experiment, draws = Experiment(["a", "c"], **BASE), gaussian(0, a=0, c=1)
    experiment.observe_many("a", draws["a"](1_000_000))
    experiment.observe_many("c", draws["c"](100))
    experiment.conclude()
    assert experiment.verdict.best == "c"


@pytest.mark.parametrize("options", [BASE | {"adversary": "strong"}, BASE | {"rule": "paper"}])
def test_fixed_counts_use_each_arms_first_rewards_and_queue_the_rest(options, monkeypatch):
    monkeypatch.setattr(in_step, "MAX_QUEUE", 1500)
    draws = gaussian(0, a=0, b=1)
    experiment = Experiment(draws, **options)
    assert experiment.observe_many("a", draws["a"](10_000)) == ()
    assert any("surplus" in warning for warning in experiment.verdict.warnings)
    experiment.observe_many("b", draws["b"](1000))
    assert (experiment.verdict.best, experiment.verdict.arms["a"].n) == ("b", 10_000)
    queued = experiment._observations.rewards["a"]
    assert (queued.tested.n <= 1000, queued.overflow > 8000) == (True, True)


@pytest.mark.parametrize("options", [BASE | {"adversary": "strong"}, BASE | {"rule": "paper"}])
def test_arms_in_step_never_overflow_the_queue(options, monkeypatch):
    monkeypatch.setattr(in_step, "MAX_QUEUE", 100)
    experiment, _ = fed(gaussian(0, a=0, b=0), 30, 9000, **options | {"std": 300})
    assert not any("surplus" in warning for warning in experiment.verdict.warnings)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("limit", [1, 2, 100])
def test_max_samples_is_met_exactly(options, limit):
    verdict = identify_best_arm(gaussian(0, a=0, b=0, c=0), max_samples=limit, **options)
    assert (verdict.status, verdict.samples, verdict.best) == ("inconclusive", limit, None)
    assert "max_samples" in verdict.reason


@settings(max_examples=15)
@given(seeds, variants)
def test_reading_and_storing_change_nothing(seed, options):
    rng = np.random.default_rng(seed)
    rows = [("abc"[i], rng.normal(0.4 * i)) for i in rng.integers(3, size=1500)]
    quiet, busy = (Experiment(list("abc"), **options) for _ in range(2))
    for i, row in enumerate(rows):
        assert quiet.observe(*row) == busy.observe(*row)
        if i % 200 == 0:
            assert busy.verdict == busy.verdict
            busy = pickle.loads(pickle.dumps(busy))
    assert quiet.verdict == busy.verdict == copy.deepcopy(busy).verdict


@settings(max_examples=15)
@given(seeds, st.sampled_from([options for options in VARIANTS if "bounds" not in options]))
def test_minimizing_negated_rewards_is_the_mirror(seed, options):
    draws = gaussian(seed, a=0, b=0.5, c=1.2)
    negated = {arm: lambda n, draw=draw: -draw(n) for arm, draw in draws.items()}
    down = identify_best_arm(negated, minimize=True, **options)
    up = identify_best_arm(gaussian(seed, a=0, b=0.5, c=1.2), **options)
    assert (up.status, up.best, up.samples) == (down.status, down.best, down.samples)
    assert up.arms["c"].lower == pytest.approx(-down.arms["c"].upper)


def test_a_large_experiment_is_stored_small_and_whole():
    experiment, _ = fed(gaussian(0, a=0, b=0), 60, 5001, std=1, contamination=0)
    data = experiment.to_bytes()
    assert len(data) < 2 * 65536
    assert Experiment.from_bytes(data).verdict == experiment.verdict


def test_a_burst_suspends_decisions_only_while_it_lasts():
    draws = gaussian(0, a=0, b=1)
    experiment = Experiment(draws, **BASE)
    events = experiment.observe_batch({"a": [*draws["a"](300), *[1e6] * 30], "b": draws["b"](330)})
    assert events[-1] == Contradicted(660, ("a",))
    assert (experiment.verdict.status, experiment.done) == ("contradicted", False)
    assert experiment.verdict.arms["a"].upper == math.inf
    assert experiment.conclude()[-1].kind == "phase"
    feed(experiment, draws, 60)
    assert experiment.verdict.best == "b"


@pytest.mark.parametrize("extra", [{}, {"adversary": "strong"}, {"rule": "paper"}])
def test_corrected_settings_test_the_eliminations_again(extra):
    draws = gaussian(0, a=0, b=1)
    experiment, _ = fed(draws, 10, **BASE | extra)
    assert experiment.done
    assert experiment.reconfigure(**BASE | extra) == ()
    experiment.reconfigure(**BASE | extra | {"std": 10})
    assert (experiment.verdict.status, experiment.active) == ("running", ("a", "b"))
    assert any("settings changed" in w and "std" in w for w in experiment.verdict.warnings)
    experiment.reconfigure(**BASE | extra | {"std": 1.1})
    feed(experiment, draws, 1)
    assert (experiment.verdict.best, experiment.samples) == ("b", 1100)


@pytest.mark.parametrize(
    "change", [{"minimize": True}, {"adversary": "strong"}, {"rule": "paper"}, {"std": -1}]
)
def test_a_refused_change_is_named_and_changes_nothing(change):
    experiment, _ = fed(gaussian(0, a=0, b=0), 2, **BASE)
    before = experiment.to_bytes()
    with pytest.raises(ValueError, match=next(iter(change))):
        experiment.reconfigure(**BASE | change)
    assert experiment.to_bytes() == before


@pytest.mark.parametrize(
    ("arm", "reward", "error", "message"),
    [
        ("typo", 1.0, ValueError, "unknown arm 'typo': the arms are 'a', 'b'"),
        (("a",), 1.0, ValueError, "unknown arm"),
        ("a", math.nan, ValueError, "nan"),
        ("a", math.inf, ValueError, "inf"),
        ("a", "1", TypeError, "'1'"),
        ("a", None, TypeError, "None"),
    ],
)
def test_a_bad_reward_is_named_and_changes_nothing(arm, reward, error, message):
    experiment, _ = fed(gaussian(0, a=0, b=0), 1, **BASE)
    before = experiment.to_bytes()
    with pytest.raises(error, match=message):
        experiment.observe(arm, reward)
    with pytest.raises(error, match=message):
        experiment.observe_batch({"b": [1.0], arm: [1.0, reward]})
    assert experiment.to_bytes() == before


@pytest.mark.parametrize(
    ("arms", "options", "message"),
    [
        (["a"], BASE, "at least two"),
        ("ab", BASE, "list of names"),
        ([1, "1"], BASE, "distinct"),
        ([1.5, 2.5], BASE, "string or an int"),
        (["a", "b"], {"std": 1}, "needs contamination"),
        (range(65), {"contamination": 0}, "more than 64 arms.*std=.*moment=.*bounds="),
        (["a", "b"], {"contamination": 0, "rule": "paper"}, "published rule.*std="),
        (["a", "b"], BASE | {"std": {"a": 1}}, "each of the arms"),
        (["a", "b"], BASE | {"control": "c"}, "control must be one of 'a', 'b', got 'c'"),
        (["a", "b"], BASE | {"margin": -1}, "margin must be at least 0"),
        (["a", "b"], BASE | {"max_samples": 0}, "max_samples must be at least 1"),
        (["a", "b"], BASE | {"minimize": "no"}, "minimize"),
        (["a", "b"], BASE | {"rule": "fast"}, "'sequential', 'paper', got 'fast'"),
        (["a", "b"], BASE | {"margn": 1}, "margn"),
    ],
)
def test_an_impossible_setting_is_named(arms, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Experiment(arms, **options)


def test_numpy_names_become_plain_ones():
    for arms in (np.arange(2), np.array(["a", "b"])):
        experiment = Experiment(arms, **BASE)
        experiment.observe(arms[0], 1)
        assert [type(arm) for arm in experiment.verdict.arms] == [type(arms[0].item())] * 2


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_judging_finished_data_tests_once(options):
    def judged(n):
        experiment = Experiment.for_finished_data(list("abc"), **options)
        assert feed(experiment, gaussian(0, a=0, b=0.7, c=1.4), 2, n) == []
        experiment.conclude()
        assert experiment.phase == 1
        return experiment.verdict

    assert [judged(n).status for n in (0, 3, 20_000)] == ["inconclusive"] * 2 + ["winner"]


def test_a_draw_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="'b' was asked for 1 rewards and gave 2"):
        identify_best_arm({"a": np.zeros, "b": lambda n: np.zeros(2 * n)}, **BASE)


async def stream(draws, rounds):
    for _ in range(rounds):
        for arm, draw in draws.items():
            yield arm, draw(1)[0]


async def test_run_takes_no_reward_past_the_verdict():
    rewards = stream(gaussian(0, a=0, b=1), 1000)
    verdict = await run(Experiment(["a", "b"], **BASE), rewards)
    assert verdict.best == "b"
    assert verdict.samples + len([pair async for pair in rewards]) == 2000


async def test_run_takes_metrics():
    rows = ((*row, {"m": 1}) async for row in stream(gaussian(0, a=0, b=1), 1000))
    verdict = await run(Experiment(["a", "b"], metrics={"m": {}}, **BASE), rows)
    assert (verdict.best, verdict.metrics["m"]["b"].estimate) == ("b", 1)
    with pytest.raises(ValueError, match="leave weights out"):
        identify_best_arm(gaussian(0, a=0, b=1), weights={"a": 9, "b": 1}, **BASE)


async def test_run_returns_when_the_stream_ends_or_contradicts():
    short = await run(Experiment(["a", "b"], **BASE), stream(gaussian(0, a=0, b=0), 50))
    assert (short.status, short.samples) == ("inconclusive", 100)
    experiment = Experiment(["a", "b"], std=0.01, contamination=0)
    assert (await run(experiment, stream(gaussian(0, a=0, b=0), 10**9))).status == "contradicted"


async def test_run_lets_other_tasks_cancel_it():
    experiment = Experiment(["a", "b"], std=1e6, contamination=0)
    task = asyncio.create_task(run(experiment, stream(gaussian(0, a=0, b=0), 10**9)))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert experiment.samples > 0


async def test_run_returns_when_a_contradiction_goes_on():
    experiment = Experiment(["a", "b"], std=0.01, contamination=0)
    feed(experiment, gaussian(0, a=0, b=0), 1)
    assert experiment.suspended
    verdict = await run(experiment, stream(gaussian(1, a=0, b=0), 5000))
    assert (verdict.status, verdict.samples < 200) == ("contradicted", True)


@pytest.mark.parametrize("first", range(100_000, 100_032, 5))
def test_a_small_arm_is_tested_without_waiting_for_the_total_to_grow(first):
    experiment, draws = Experiment(["a", "b"], **BASE), gaussian(0, a=0, b=5)
    experiment.observe_many("a", draws["a"](first))
    for x in draws["b"](100):
        experiment.observe("b", x)
    assert experiment.verdict.best == "b"


def test_reconfigure_keeps_the_keywords_left_out():
    experiment = Experiment(["a", "b"], delta=0.001, margin=0.1, control="a", **BASE)
    before = experiment.settings.options
    experiment.reconfigure(moment=(1.5, 2))
    assert experiment.settings.options == before | {"std": None, "moment": (1.5, 2.0)}
