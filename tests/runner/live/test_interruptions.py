"""Windows through which the experiment did not run."""

import pytest

from streamcatoni.runner.wire.assignment import takes_part
from streamcatoni.runner.wire.items import Message
from tests.runner.harness import encode, experiment, topic
from tests.runner.live.test_fleets import fleet, report
from tests.runner.live.units import expose, pay, windowed

PLAIN = {"std": None, "control": "a", "bounds": (0, 1), "minimize": True, "contamination": 0}
GUARDED = PLAIN | {"tolerance": 0.1}


def interrupt(b, settings, seconds, other):
    """Expose 2,000 units, and put `other` in force for `seconds` of their windows."""
    expose(b, range(2000))
    b.drain(10)
    b.reload(other)
    b.now += seconds
    b.restart()
    b.reload(windowed(**settings))
    b.drain(100)


@pytest.mark.parametrize("settings", [GUARDED, PLAIN | {"margin": 0.1}])
@pytest.mark.parametrize("change", [{"status": "paused"}, {"status": "stopped"}, {"traffic": 0}])
def test_an_arm_that_was_not_served_is_not_proved_harmless(bench, settings, change):
    b = bench(windowed(**settings))
    interrupt(b, settings, 80, windowed(**settings, **change))
    assert (b.snapshot.verdict.samples, b.counts.interrupted, b.snapshot.done) == (0, 2000, False)
    assert "2,000 windows that have closed were interrupted" in b.snapshot.verdict.reason
    expose(b, range(2000, 4000))
    pay(b, range(2001, 4000, 4), 1)
    b.drain(110)
    assert b.totals == {"a": (1000, 0), "b": (1000, 500)}
    assert (b.snapshot.verdict.best, b.snapshot.verdict.proved) == ("a", True)


def test_a_moment_of_pause_costs_no_sample(bench):
    b = bench(windowed(**GUARDED))
    interrupt(b, GUARDED, 0.5, windowed(**GUARDED, status="paused"))
    assert (b.snapshot.verdict.samples, b.snapshot.verdict.proved) == (2000, True)


def test_less_traffic_interrupts_only_the_units_that_it_leaves_out(bench):
    b = bench(windowed(**GUARDED))
    interrupt(b, GUARDED, 80, windowed(**GUARDED, traffic=0.3))
    assert b.snapshot.verdict.samples == sum(takes_part("test", str(u), 0.3) for u in range(2000))


def test_windows_whose_rewards_were_not_read_give_no_sample(bench):
    b = bench(windowed(**PLAIN))
    interrupt(b, PLAIN, 80, experiment("other"))
    assert (b.snapshot.verdict.samples, b.counts.interrupted) == (0, 2000)


def test_a_test_for_a_winner_keeps_them_but_they_clear_no_later_tolerance(bench):
    b = bench(windowed(**PLAIN))
    interrupt(b, PLAIN, 80, windowed(**PLAIN, status="paused"))
    assert (b.snapshot.verdict.samples, b.snapshot.verdict.certified) == (2000, True)
    assert "2,000 units were served alike" in str(b.snapshot.verdict.warnings)
    b.reload(windowed(**PLAIN, margin=0.1))
    assert (b.snapshot.done, "units_in_both_arms" in b.codes) == (False, True)


def test_devices_that_name_their_firmware_run_on_through_a_stop(bench):
    b = bench(fleet(margin=1))
    report(b, [(d, "ab"[d % 2], 5) for d in range(200)])
    b.reload(fleet(margin=1, status="stopped"))
    b.drain(110)
    assert b.totals == {"a": (100, 500), "b": (100, 500)}


@pytest.mark.parametrize("status", ["paused", "stopped"])
def test_firmware_that_is_rolled_back_meanwhile_is_not_proved_harmless(bench, status):
    b = bench(fleet(margin=1, control="a"))
    report(b, [(d, "ab"[d % 2], 5) for d in range(200)])
    b.reload(fleet(margin=1, control="a", status=status))
    report(b, [(d, "a", 5) for d in range(200)])
    b.drain(110)
    assert "units_in_both_arms" in b.codes and not b.snapshot.verdict.certified


def decided_with_windows_open(b):
    """b loses on 2,000 units, while 20,000 more are at the start of their windows."""
    expose(b, range(2000))
    pay(b, range(1, 2000, 4), 1)
    b.drain(105)
    expose(b, range(2000, 22_000))
    b.drain(11)
    assert b.snapshot.assign == ("a",)
    b.drain(110)


def test_windows_that_a_decision_cut_into_do_not_clear_the_arm_later(bench):
    b = bench(windowed(**GUARDED))
    decided_with_windows_open(b)
    assert (b.totals["b"], b.counts.interrupted, b.codes) == ((1000, 500), 10_000, set())
    b.reload(windowed(**GUARDED, delta=0.01))
    assert (b.snapshot.verdict.best, b.snapshot.verdict.proved) == ("a", True)


def test_nor_do_they_count_under_a_margin_that_is_added_later(bench):
    b = bench(windowed(**PLAIN))
    decided_with_windows_open(b)
    b.reload(windowed(**PLAIN, margin=0.1))
    assert (b.totals["b"], b.snapshot.verdict.best) == ((1000, 500), "a")
    assert b.snapshot.verdict.proved


def test_an_arm_that_is_served_again_after_a_doubt_gives_samples_again(bench):
    b = bench(windowed(**PLAIN))
    decided_with_windows_open(b)
    pay(b, range(0, 2000, 2), 1, ts=1_000_050)
    assert b.snapshot.assign == ("a", "b")
    b.drain(5)
    expose(b, range(30_000, 32_000))
    b.drain(120)
    assert b.totals["b"][0] == 2000


@pytest.mark.parametrize("order", [1, -1])
def test_a_late_upload_from_before_a_stop_keeps_its_rewards(bench, order):
    b, start = bench(windowed(control="a")), 1_000_000.0
    b.reload(windowed(control="a", status="stopped"))
    b.now += 90
    exposure = Message(topic("exposures"), encode({"id": 1, "unit": 1, "arm": "b", "ts": start}))
    reward = Message(topic("rewards"), encode({"id": 1, "unit": 1, "reward": 3, "ts": b.now}))
    for batch in [[exposure, reward]] if order == 1 else [[reward], [exposure]]:
        b.step(*batch)
    b.drain(200)
    assert b.totals["b"] == (1, 3)
