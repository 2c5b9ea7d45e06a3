import sys

import pytest

from streamcatoni.runner.live import windows
from tests.runner.harness import experiment


@pytest.fixture
def b(bench):
    return bench(experiment(window=100, grace=10, at_least_once=True))


def expose(b, unit, arm="a", **fields):
    b.send({"unit": unit, "arm": arm, **fields}, to="exposures")


def reward(b, unit, value, **fields):
    b.send({"unit": unit, "reward": value, **fields})


@pytest.mark.parametrize(("aggregate", "expected"), [("sum", (3, 604)), ("mean", (2, 6))])
def test_a_unit_is_one_sample_however_much_it_sends(bench, aggregate, expected):
    b = bench(experiment(window=100, grace=10, aggregate=aggregate, at_least_once=True))
    for unit in ("chatty", "buyer", "browser"):
        expose(b, unit)
    b.send([{"unit": "chatty", "reward": 2}] * 300, {"unit": "buyer", "reward": 4})
    b.drain(109)
    assert (b.snapshot.verdict.samples, b.counts.open_windows) == (0, 3)
    b.drain(1)
    assert (b.totals["a"], b.counts.open_windows, b.counts.empty_windows) == (expected, 0, 1)


def test_a_unit_keeps_its_first_arm_and_is_never_a_second_sample(b):
    expose(b, 7, "b")
    expose(b, "7", "a", ts=b.now - 50)
    reward(b, 7, 5, arm="a")
    b.drain(110)
    expose(b, 7, "b")
    b.drain(110)
    assert (b.totals["b"], b.totals["a"][0], b.counts.conflicts) == ((1, 5), 0, 1)


def test_a_reward_may_come_before_its_exposure(b):
    start = b.now
    reward(b, "stamped", 1, ts=start)
    reward(b, "stamped", 100, ts=start - 50)
    reward(b, "plain", 2)
    assert b.counts.unmatched == 3
    b.restart()
    b.drain(30)
    expose(b, "stamped", ts=start - 5)
    expose(b, "plain")
    b.drain(110)
    assert (b.totals["a"], b.counts.unmatched, b.counts.early) == ((2, 3), 0, 1)


def test_late_rewards_are_counted_as_late(b):
    start = b.now
    expose(b, "u", ts=start)
    b.drain(105)
    reward(b, "u", 1, ts=start + 100)
    reward(b, "u", 10, ts=start + 101)
    reward(b, "u", 100)
    b.drain(10)
    reward(b, "u", 1000, ts=start + 50)
    assert (b.totals["a"], b.counts.late) == ((1, 1), 3)


def test_a_backlog_closes_no_window_and_makes_no_reward_late(b):
    start = b.now
    expose(b, "u", ts=start)
    b.now += 5000
    b.restart()
    expose(b, "fresh")
    reward(b, "u", 1, ts=start + 99)
    reward(b, "u", 2)
    assert b.snapshot.verdict.samples == 0
    b.drain(1, connected_for=9)
    assert b.snapshot.verdict.samples == 0
    b.drain(1, connected_for=10)
    assert (b.totals["a"], b.counts.late) == ((1, 3), 0)


def test_a_backfill_runs_on_its_own_time_and_a_future_ts_closes_nothing(b):
    expose(b, "old", ts=1000)
    for step in range(1, 20):
        b.drain(5)
        expose(b, step, ts=1000 + step)
        expose(b, f"ahead{step}", ts=b.now + 200)
    expose(b, "milliseconds", ts=b.now * 1000)
    reward(b, "old", 7, ts=1050)
    b.drain(1)
    assert (b.snapshot.verdict.samples, b.counts.reasons) == (0, {"ts": 1})
    for _ in range(13):
        b.drain(5)
        expose(b, "later", ts=1110)
    assert b.totals["a"][1] == 7 and b.counts.late == 0
    b.drain(60)
    assert b.totals["a"] == (21, 7)


def test_live_events_do_not_close_the_windows_of_a_backfill(bench):
    b = bench(experiment(window=1000, grace=10, at_least_once=True))
    b.send([{"unit": unit, "arm": "a", "ts": 1000} for unit in range(3)], to="exposures")
    for unit in range(3):
        expose(b, f"live{unit}", "b")
        expose(b, f"straggler{unit}", "b", ts=b.now - 20)
        b.drain(50)
        reward(b, unit, 5, ts=1500)
    for _ in range(3):
        assert b.snapshot.verdict.samples == 0
        expose(b, "backfill", "b", ts=2010)
        b.drain(20)
    assert (b.totals["a"], b.counts.late, b.counts.open_windows) == ((3, 15), 0, 7)


def test_a_clock_that_is_stuck_holds_a_window_no_longer_than_its_length(b):
    expose(b, "live", "b")
    expose(b, "old", ts=1000)
    for _ in range(11):
        assert b.snapshot.verdict.samples == 0
        b.send({"unit": "stuck", "reward": 1, "ts": 0}, {"unit": "other", "reward": 1})
        b.drain(10)
    assert b.snapshot.verdict.samples == 2


def test_an_exposure_without_a_time_may_date_from_the_whole_outage(b):
    b.drain(1)
    reward(b, "u", 100, ts=b.now)
    b.drain(1000)
    down = b.now
    b.now += 5000
    b.restart()
    expose(b, "u")
    reward(b, "u", 5, ts=down + 1)
    b.drain(110)
    assert (b.totals["a"], b.counts.early, b.counts.late) == ((1, 5), 1, 0)


def test_a_waiting_reward_without_a_time_may_date_from_the_whole_outage(b):
    b.drain(1)
    down = b.now
    b.now += 5000
    b.restart()
    reward(b, "u", 5)
    reward(b, "before", 100)
    b.restart()
    expose(b, "u", ts=down + 1)
    expose(b, "before", "b", ts=down - 101)
    b.drain(110)
    assert (b.totals, b.counts.late) == ({"a": (1, 5), "b": (1, 0)}, 1)


def test_forged_rewards_cannot_add_up_to_infinity(b):
    expose(b, "u")
    b.send([{"unit": "u", "reward": 1e308}] * 3)
    b.drain(110)
    assert b.snapshot.verdict.arms["a"].raw_mean == pytest.approx(sys.float_info.max)


def test_many_windows_close_over_several_commits(b, monkeypatch):
    monkeypatch.setattr(windows, "CLOSE_AT_ONCE", 4)
    b.send([{"unit": unit, "arm": "a"} for unit in range(6)], to="exposures")
    assert (b.drain(110).due, b.snapshot.verdict.samples) == (0, 4)
    assert (b.step().closing, b.snapshot.verdict.samples) == (False, 6)


def test_an_exposure_and_a_reward_may_share_an_id_and_each_counts_once(b):
    for _ in range(2):
        expose(b, "u", id="e1")
        reward(b, "u", 3, id="e1")
    b.send({"arm": "a", "reward": 1})
    b.drain(110)
    assert (b.totals["a"], b.counts.duplicates, b.counts.reasons) == ((1, 3), 2, {"unit": 1})
