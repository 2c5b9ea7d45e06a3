"""A device is one sample."""

import numpy as np
import pytest

from streamcatoni.runner.wire.items import Message
from streamcatoni.runner.wire.sources import SourceConfig
from tests.runner.harness import encode, experiment
from tests.runner.live.units import expose, pay, rows, windowed

DEVICES = SourceConfig(
    topic="fleet/+",
    unit="topic[1]",
    arm="$.fw",
    reward="$.v",
    ts="$.t",
    ts_unit="s",
    at_least_once=True,
)


def fleet(**changes):
    return windowed(**{"aggregate": "mean", "minimize": True, "sources": (DEVICES,)} | changes)


def report(b, readings):
    """Each reading is a device, its firmware, a value and perhaps a time."""
    payloads = ((d, dict(zip(("fw", "v", "t"), rest, strict=False))) for d, *rest in readings)
    b.step(*(Message(f"fleet/{device}", encode(payload)) for device, payload in payloads))


def test_the_first_reading_opens_the_window_and_chatty_devices_count_once(bench):
    b, rng = bench(fleet(std=None, contamination=0.02)), np.random.default_rng(0)
    report(b, [(d, "ab"[d % 2], rng.normal(100 + 20 * (d % 2), 5)) for d in range(200)])
    report(b, [(d, "b", 1) for d in (1, 3)] * 2000)
    assert "200 units wait in open windows" in b.snapshot.verdict.reason
    assert "first at 1970-01-12 13:48:30 UTC" in b.snapshot.verdict.reason
    b.drain(110)
    verdict = b.snapshot.verdict
    assert (verdict.best, verdict.certified, verdict.samples) == ("a", True, 200)
    report(b, [(0, "a", 5)])
    b.drain(110)
    assert (b.snapshot.verdict.samples, b.counts.late, b.snapshot.assign) == (200, 1, ("a",))


@pytest.mark.parametrize("weights", [None, {"a": 1, "b": 1}])
def test_firmware_that_silences_its_slowest_devices_from_the_start_does_not_win(bench, weights):
    b, levels = bench(fleet(std=None, weights=weights)), np.linspace(70, 130, 300).tolist()
    report(b, [(d, "ab"[d % 2], x) for d, x in enumerate(levels) if d % 2 == 0 or x < 106])
    b.drain(110)
    assert "90 devices have reported in 'b'" in str(b.snapshot.verdict.warnings)
    assert ("share_mismatch" in b.codes, b.snapshot.assign) == (True, ("a", "b"))


@pytest.mark.parametrize("weights", [{"a": 4, "b": 1}, "any"])
def test_an_uneven_fleet_is_decided_once_its_weights_are_stated(bench, weights):
    b = bench(fleet(std=None))
    report(b, [(d, "ab"[d % 5 == 0], d % 7 + 50 * (d % 5 > 0)) for d in range(500)])
    b.drain(110)
    assert not b.snapshot.done
    b.reload(fleet(std=None, weights=weights))
    assert (b.snapshot.verdict.best, b.snapshot.verdict.proved) == ("b", True)


@pytest.mark.parametrize("together", [False, True])
def test_readings_on_other_firmware_are_lost_only_within_a_window(bench, together):
    b = bench(fleet())
    before = [(d, "factory", 99) for d in range(200)]
    after = [(d, "ab"[d % 2], 4 * (d % 2)) for d in range(200)]
    for readings in [before + after] if together else [before, after]:
        report(b, readings)
    b.drain(110)
    assert (b.totals, b.snapshot.verdict.proved) == ({"a": (100, 0), "b": (100, 400)}, True)
    report(b, [(d, "factory", 99, b.now - 50) for d in range(20)])
    assert "lost_rewards" in b.codes


@pytest.mark.parametrize("earlier", [50, 5000])
def test_readings_from_before_a_staged_update_are_neither_counted_nor_lost(bench, earlier):
    readings = SourceConfig(topic="fleet/+", unit="topic[1]", reward="$.v", at_least_once=True)
    b = bench(fleet(sources=(readings,)))
    report(b, [(d, "a", 9) for d in range(200)])
    b.drain(earlier)
    expose(b, range(200))
    report(b, [(d, "ab"[d % 2], 9 - 4 * (d % 2)) for d in range(200)])
    b.drain(110)
    assert (b.totals, b.counts.early) == ({"a": (100, 900), "b": (100, 500)}, 200)
    assert (b.snapshot.verdict.best, b.snapshot.verdict.proved) == ("b", True)


def test_a_fleet_that_cannot_tell_says_that_only_new_devices_help(bench):
    b = bench(fleet(std=None))
    assert "Nothing has arrived on 'fleet/+'" in b.snapshot.verdict.reason
    report(b, [(d, "ab"[d % 2], d % 7) for d in range(60)])
    b.drain(110)
    assert b.snapshot.verdict.status == "running" and "only new units" in b.snapshot.verdict.reason


def test_a_quiet_moment_in_thin_traffic_does_not_waive_min_samples(bench):
    b = bench(windowed(min_samples=500))
    for start in range(0, 40, 2):
        expose(b, (start, start + 1))
        pay(b, (start,), 50)
        b.drain(200)
    assert not b.snapshot.done
    b.drain(1000)
    assert b.snapshot.verdict.best == "a"


@pytest.mark.parametrize(
    ("aggregate", "one_reading", "three"),
    [
        ("sum", 0, 270),
        ("count", 1, 3),
        ("any", 0, 1),
        ("mean", 0, 90),
        ("min", 0, 80),
        ("max", 0, 100),
        ("last", 0, 90),
        ("change", None, -10),
    ],
)
def test_aggregates_follow_the_devices_own_times(bench, aggregate, one_reading, three):
    b = bench(fleet(aggregate=aggregate))
    report(b, [(1, "a", 80, b.now - 5), (2, "b", 0)])
    b.restart()
    report(b, [(1, "a", 90, b.now - 1), (1, "a", 100, b.now - 9)])
    b.drain(110)
    assert b.totals == {"a": (1, three), "b": (0, 0) if one_reading is None else (1, one_reading)}


def silent_fleet(b):
    """The arms are equal, but `b` knocks its slowest 40% offline."""
    latency = np.random.default_rng(0).normal(100, 15, 600)
    expose(b, range(600))
    pay(b, [d for d in range(600) if d % 2 == 0 or latency[d] < 103.8], lambda d: latency[d])
    b.drain(110)
    return b.snapshot.verdict


def test_firmware_that_silences_its_slowest_devices_does_not_win(bench):
    b = bench(windowed(aggregate="mean", minimize=True, std=15, contamination=0))
    verdict = silent_fleet(b)
    assert (verdict.best, verdict.certified, b.snapshot.assign) == (None, False, ("a", "b"))
    assert "silent_units" in b.codes and b.counts.empty_by_arm == {"b": 600 - verdict.samples}
    with pytest.raises(ValueError, match="empty cannot change"):
        b.reload(windowed(aggregate="mean", minimize=True, std=15, contamination=0, empty=500))


def test_with_a_value_for_silence_that_firmware_loses(bench):
    verdict = silent_fleet(bench(windowed(aggregate="mean", minimize=True, std=None, empty=500)))
    assert (verdict.best, verdict.certified, verdict.samples) == ("a", True, 600)


def test_devices_that_are_silent_alike_hold_nothing(bench):
    b = bench(windowed(aggregate="mean"))
    expose(b, range(400))
    pay(b, range(240), lambda unit: 4 * (unit % 2))
    b.drain(110)
    assert (b.snapshot.verdict.best, b.snapshot.verdict.certified) == ("b", True)


def test_a_device_whose_readings_are_all_bad_counts_against_its_arm(bench):
    b = bench(fleet())
    report(b, [(d, "ab"[d % 2], "nan" if d % 10 == 1 else d % 2) for d in range(200)])
    b.drain(110)
    assert "lost_rewards" in b.codes and b.counts.empty_by_arm == {"b": 20}


@pytest.mark.parametrize(("both", "wait", "best"), [(100, 1, None), (1, 1, "b"), (100, 101, "b")])
def test_units_in_both_arms_within_their_window_count_as_contamination(bench, both, wait, best):
    b = bench(windowed())
    expose(b, range(200))
    pay(b, range(1, 200, 2), 4)
    b.drain(wait)
    expose(b, [*range(both)] * 2, lambda unit: "ba"[unit % 2])
    b.drain(110)
    assert (b.snapshot.verdict.best, "units_in_both_arms" in b.codes) == (best, best is None)
    assert b.counts.conflicts == (both if wait == 1 else 0)


def test_a_device_that_is_updated_within_its_window_is_in_both_arms(bench):
    b = bench(fleet())
    report(b, [(1, "a", 5), (1, "b", 5), (1, "b", 5)])
    assert b.counts.conflicts == 1


@pytest.mark.parametrize(("independent", "best"), [(False, None), (True, "b")])
def test_units_that_repeat_without_a_window_are_not_certified(bench, independent, best):
    b = bench(experiment(independent=independent))
    items = [{"id": i, "unit": i % 20, "arm": "ab"[i % 2], "reward": i % 2 * 4} for i in range(400)]
    b.send(items)
    verdict = b.snapshot.verdict
    assert (verdict.best, verdict.certified) == (best, independent)
    assert ("repeated_units" in b.codes, b.counts.repeats) == (not independent, 380 * (not best))


def test_messages_that_are_not_meant_are_counted_apart(bench):
    b = bench(fleet())
    b.send({"fw": "a", "button": "pressed"}, to="fleet/1")
    assert "skipped_messages" in b.codes
    report(b, [(d, "ab"[d % 2], 4 * (d % 2)) for d in range(100)])
    b.send(*[{"fw": "a", "button": "pressed"}] * 99, to="fleet/0")
    b.drain(110)
    assert (b.counts.skipped, b.counts.rejected, b.snapshot.verdict.proved) == (100, 0, True)


def test_rewards_that_lack_an_exposure_are_named_as_the_reason(bench):
    b = bench(windowed())
    pay(b, range(3000), 1)
    assert "3,000 rewards wait for their unit's exposure" in b.snapshot.verdict.reason


def lossy(unit):
    """A tenth of the units of `b` go missing."""
    return unit % 20 != 1


@pytest.mark.parametrize(
    ("weights", "voided"),
    [(None, True), ({"a": 1, "b": 1}, True), ({"a": 10, "b": 9}, False), ("any", False)],
)
def test_exposures_are_judged_against_the_weights(bench, weights, voided):
    b = bench(windowed(weights=weights))
    expose(b, filter(lossy, range(16_000)))
    assert ("share_mismatch" in b.codes, b.snapshot.verdict.certified) == (voided, not voided)


def test_a_mismatch_outlasts_a_change_of_weights_unless_that_explains_it(bench):
    b = bench(windowed())
    expose(b, filter(lossy, range(16_000)))
    b.reload(windowed(weights={"a": 1, "b": 3}))
    assert "share_mismatch" in b.codes
    b.reload(windowed(weights={"a": 10, "b": 9}))
    assert "share_mismatch" not in b.codes


def test_counts_of_bare_rewards_may_differ_from_the_weights(bench):
    b = bench(experiment(weights={"a": 1, "b": 1}))
    rows(b, "aab" * 1000, [0, 0, 4] * 1000)
    assert b.snapshot.verdict.proved and b.snapshot.weights == {"a": 1, "b": 1}


@pytest.mark.parametrize("stamped", [True, False])
def test_a_purchase_before_the_exposure_is_lost_only_if_that_may_have_been_held_up(bench, stamped):
    b = bench(windowed())
    pay(b, range(0, 200, 2), 50, ts=b.now)
    b.drain(1000)
    b.restart()
    expose(b, range(200), ts=b.now if stamped else None)
    pay(b, range(1, 200, 2), 4, ts=b.now)
    b.drain(110)
    assert (b.totals, b.counts.early) == ({"a": (100, 0), "b": (100, 400)}, 100)
    assert (b.snapshot.verdict.proved, "lost_rewards" in b.codes) == (stamped, not stamped)


@pytest.mark.parametrize(("readings", "best"), [(10, "a"), (4, None)])
def test_a_battery_that_falls_silent_within_its_window_has_not_drained_less(bench, readings, best):
    b = bench(fleet(std=None, aggregate="change", minimize=False))
    for k in range(10):
        awake = [d for d in range(200) if d % 2 == 0 or k < readings]
        report(b, [(d, "ab"[d % 2], 100 - k * (1 + d % 2 / 2 + d % 7 / 20), b.now) for d in awake])
        b.drain(10)
    b.drain(110)
    assert (b.snapshot.verdict.best, "silent_units" in b.codes) == (best, best is None)
