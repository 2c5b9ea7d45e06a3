"""Windows through which the experiment did not run."""

import pytest

from streamcatoni.runner.wire.assignment import takes_part
from tests.runner.harness import experiment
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
