"""Changing the configuration, and the clock, of a runner that goes on."""

import pytest

from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.findings import Finding
from streamcatoni.runner.live.clock import Drained
from streamcatoni.runner.storage.saved import read_state
from streamcatoni.runner.wire.assignment import takes_part
from streamcatoni.runner.wire.sources import SourceConfig
from tests.runner.harness import experiment, topic
from tests.runner.live.units import expose, pay, rows, windowed

WINNING = ("ab" * 100, [0, 4] * 100)


def test_a_pause_serves_the_control_and_decides_nothing_until_it_ends(bench):
    b = bench(windowed(control="a"))
    expose(b, range(200))
    b.reload(windowed(control="a", status="paused"))
    expose(b, [200, 201])
    pay(b, range(1, 202, 2), 4)
    b.drain(20)
    expose(b, [300], "a")
    pay(b, [301], 9)
    b.drain(100)
    assert (b.snapshot.mode, b.snapshot.assign, b.snapshot.done) == ("paused", ("a",), False)
    assert b.totals == {"a": (101, 0), "b": (101, 404)}
    # The reward may be of a unit whose exposure, from before the pause, is still to come.
    assert (b.counts.excluded, b.counts.unmatched) == (1, 1)
    assert read_state(b.config.state).snapshots["test"] == b.snapshot
    b.reload(windowed(control="a"))
    assert (b.snapshot.assign, b.snapshot.verdict.proved) == (("b",), True)


def test_the_silence_of_a_pause_does_not_waive_min_samples(bench):
    b = bench(windowed(control="a", min_samples=500))
    expose(b, range(200))
    pay(b, range(1, 200, 2), 4)
    b.reload(windowed(control="a", min_samples=500, status="paused"))
    b.drain(5000)
    b.reload(windowed(control="a", min_samples=500))
    b.drain(50)
    assert not b.snapshot.done


@pytest.mark.parametrize(
    ("gap", "serve", "assign"), [(0, None, "a"), (4, None, "b"), (4, "a", "a"), (0, "b", "b")]
)
def test_a_stopped_experiment_serves_what_it_is_told_or_else_its_choice(bench, gap, serve, assign):
    settings = {"control": "a", "min_samples": 500}
    b = bench(experiment(**settings))
    rows(b, "ab" * 100, [0, gap] * 100)
    assert b.snapshot.assign == ("a", "b")
    b.reload(experiment(status="stopped", serve=serve, **settings))
    b.now += 61
    rows(b, "b", [1])
    assert (b.snapshot.assign, b.snapshot.verdict.samples, b.counts.excluded) == ((assign,), 200, 1)
    assert gap or "was stopped" in b.snapshot.verdict.reason


def test_a_removed_experiment_is_published_as_stopped_once_and_can_come_back(bench):
    b = bench(experiment(control="a"), experiment("other"))
    rows(b, "ab", [0, 0])
    b.reload(experiment("other"))
    state = b.snapshot.to_dict()
    assert (state["mode"], state["counting"], state["assign"]) == ("stopped", False, ["a"])
    assert b.send({"producer": "p", "seq": 0, "arm": "a", "reward": 1}).acks == {"test": {"p": 0}}
    [event] = b.restart().reports["test"].events
    b.step(published={"test": event["number"]})
    assert "test" not in b.restart().reports and b.intake.router.filters == [topic("+", "other")]
    b.reload(experiment(control="a"))
    assert (b.snapshot.mode, b.snapshot.counting, b.snapshot.verdict.samples) == (
        "running",
        True,
        3,
    )


def test_a_bad_configuration_is_refused_whole_and_the_old_one_goes_on(bench):
    b = bench(experiment(control="a"), experiment("other"), experiment("third"))
    rows(b, "ab", [0, 0])
    before, filters = read_state(b.config.state).snapshots, b.intake.router.filters
    bad = (experiment("other", minimize=True), experiment("third", arms=("a", "c")))
    with pytest.raises(ValueError, match=r"(?s)'other': minimize cannot.*'third': arms cannot"):
        b.reload(experiment("new"), experiment(control="a", status="paused"), *bad, prefix="x")
    assert (read_state(b.config.state).snapshots, b.intake.router.filters) == (before, filters)
    rows(b, *WINNING)
    assert (b.snapshot.mode, b.snapshot.assign) == ("running", ("b",))


def test_only_units_within_the_traffic_count_and_a_ramp_loses_no_reward(bench):
    b = bench(windowed(control="a", traffic=0.1))
    inside = [unit for unit in range(1000) if takes_part("test", str(unit), 0.1)]
    expose(b, range(1000))
    pay(b, range(1000), 1)
    assert (b.counts.open_windows, b.counts.unmatched) == (len(inside), 0)
    assert b.counts.excluded == 2 * (1000 - len(inside))
    b.drain(500)
    b.reload(windowed(control="a"))
    expose(b, range(1000))
    b.drain(110)
    assert (b.snapshot.verdict.samples, b.counts.early) == (1000, 0)
    assert sum(total for _, total in b.totals.values()) == len(inside)


@pytest.mark.parametrize("change", [{"traffic": 0.999999}, {"weights": {"a": 1, "b": 9}}])
@pytest.mark.parametrize("window", [None, 100])
def test_a_block_ends_where_the_split_changed(bench, monkeypatch, change, window):
    def send(units):
        return expose(b, units) if window else rows(b, ["a"] * len(units), units)

    ends = []
    monkeypatch.setattr(Experiment, "end_block", lambda self: ends.append(self.samples))
    b = bench(windowed(control="a", window=window))
    send(range(7))
    b.reload(windowed(control="a", window=window, **change))
    send(range(7, 20))
    b.drain(110)
    # The last block of a fleet ends when its windows have all closed.
    assert (ends, b.snapshot.verdict.samples) == ([7, 20] if window else [7], 20)


def test_exposures_after_a_change_are_judged_by_the_new_weights(bench):
    b = bench(windowed(weights={"a": 9, "b": 1}))
    expose(b, range(2000), lambda unit: "ab"[unit % 10 == 0])
    b.reload(windowed(weights={"a": 1, "b": 1}))
    expose(b, range(2000, 3000), lambda unit: "ab"[unit % 10 == 0])
    b.drain(10)
    expose(b, range(3000, 5000))
    assert "share_mismatch" not in b.codes
    expose(b, range(5000, 6000), "a")
    assert "share_mismatch" in b.codes


def test_min_duration_counts_running_time_from_the_first_item(bench):
    settings = {"control": "a", "min_duration": 1000}
    b = bench(experiment(**settings))
    b.now += 5000
    rows(b, *WINNING)
    assert b.step().due == 1000 and "1970-01-12 15:26:40 UTC" in b.snapshot.verdict.warnings[-1]
    b.now += 400
    b.reload(experiment(status="paused", **settings))
    b.now += 5000
    assert b.reload(experiment(**settings)).due == 600
    b.now += 599
    b.restart()
    assert not b.snapshot.done
    b.now += 1
    assert b.step().due is None and b.snapshot.verdict.proved


@pytest.mark.parametrize("idle", [{"status": "paused"}, {"traffic": 0}])
def test_min_duration_does_not_run_before_the_launch(bench, idle):
    settings = {"control": "a", "min_duration": 1000}
    b = bench(experiment(**settings, **idle))
    rows(b, "a", [0])
    b.now += 5000
    b.reload(experiment(**settings))
    rows(b, *WINNING)
    assert (b.snapshot.done, b.step().due) == (False, 1000)


def test_findings_from_the_sender_hold_the_decision(bench):
    b = bench()
    b.step(findings={"test": [Finding("possible_ramp", "The shares shift.")]})
    b.restart()
    rows(b, *WINNING)
    assert (b.snapshot.assign, b.snapshot.verdict.certified) == (("a", "b"), False)


@pytest.mark.parametrize("stamp", ["none", "stepped", "true"])
@pytest.mark.parametrize("seconds", [3600, -200])
def test_a_step_of_the_clock_closes_no_window_and_loses_no_reward(bench, seconds, stamp):
    def wait(more):
        nonlocal steady
        b.now, steady = b.now + more, steady + more
        b.step(steady=steady, drained={"test": Drained(b.now)})

    def ts():
        return {"none": None, "stepped": b.now, "true": start + steady}[stamp]

    b, steady = bench(windowed()), 0
    start = b.now
    wait(0)
    expose(b, range(200), ts=ts())
    pay(b, range(0, 200, 2), 4, ts=ts())
    b.now += seconds
    for _ in range(5):
        wait(10)
    pay(b, range(1, 200, 2), 8, ts=ts())
    assert b.counts.open_windows == 200
    wait(60 + max(0, -seconds))
    assert b.totals == {"a": (100, 400), "b": (100, 800)}
    assert (b.snapshot.verdict.best, "clock_step" in b.codes) == ("b", True)


def source(where):
    mapped = SourceConfig(
        topic=where, arm="$.a", reward="$.v", independent=True, at_least_once=True
    )
    return experiment(sources=(mapped,))


def test_the_backlog_of_an_earlier_prefix_or_source_still_counts(bench):
    b = bench(source("old/+"))
    b.reload(source("new/+"), prefix="x")
    b.restart()
    assert (b.intake.router.filters, b.intake.router.former_prefixes) == (
        ["new/+", "x/test/+"],
        ["streamcatoni"],
    )
    rows(b, "a", [1])
    for where in ("old/1", "new/1"):
        b.send({"a": "b", "v": 2}, to=where)
    b.step(retire_routes=True)
    assert (b.totals, b.counts.unrouted) == ({"a": (1, 1), "b": (2, 4)}, 0)
    assert b.intake.router.former_prefixes == []


def test_items_without_a_route_void_the_certificate(bench):
    b = bench(source("fleet/+"))
    b.send([{"a": "a", "v": 9}] * 30, to="elsewhere/1")
    assert "unrouted_messages" in b.codes
    rows(b, *WINNING)
    assert (b.counts.unrouted, b.snapshot.verdict.best) == (30, None)
