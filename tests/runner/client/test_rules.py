import math
from collections import Counter
from datetime import UTC, datetime
from uuid import UUID

import msgspec
import numpy as np
import pytest

from streamcatoni.runner.client.rules import PublishedState, Rules, name
from streamcatoni.runner.wire.assignment import takes_part

UNITS = [str(number) for number in range(2000)]


def rules(**changes):
    state = {"arms": {}, "assign": ("a", "b"), "done": False, "window": 60.0, "outside": "a"}
    state |= {"columns": ("refund", "sessions", "before"), "covariates": ("before",)}
    return Rules("x", "ab", PublishedState(**state | changes))


def reward(rules, value=1, arm=None, unit=None, metric=None, values=None):
    return rules.reward(value, arm, unit, None, None, metric, values)


def test_names_as_programs_hold_them():
    uuid = "123e4567-e89b-12d3-a456-426614174000"
    assert name("unit", UUID(uuid.upper())) == uuid
    assert {name("unit", x) for x in (42, 42.0, np.int32(42), np.float64(42), np.str_(42))} == {
        "42"
    }
    for bad in (True, 42.5, math.nan, 2.0**60, b"42", "", "x" * 201, "a\0"):
        with pytest.raises((TypeError, ValueError), match="unit must be"):
            name("unit", bad)


def test_units_outside_the_traffic_get_the_control_and_no_exposure():
    ramp = rules(traffic=0.2, weights={"a": 1, "b": 3})
    arms = {unit: ramp.assign(unit) for unit in UNITS}
    exposed = {unit for unit, arm in arms.items() if ramp.exposure(unit, arm, None, None)}
    assert exposed == {unit for unit in UNITS if takes_part("x", unit, 0.2)}
    assert {arms[unit] for unit in set(UNITS) - exposed} == {"a"}
    assert Counter(arms[unit] for unit in exposed)["b"] == pytest.approx(300, abs=50)
    # Its window may have opened before the traffic fell.
    assert all(reward(ramp, unit=unit) for unit in UNITS)


def test_without_a_window_their_rewards_are_not_sent():
    ramp = rules(traffic=0.2, window=None)
    inside = [takes_part("x", unit, 0.2) for unit in UNITS]
    arms = [ramp.assign(unit) for unit in UNITS]
    assert [bool(reward(ramp, arm=arm)) for arm in arms] == inside
    assert [bool(reward(ramp, arm="a", unit=unit)) for unit in UNITS] == inside
    many = ramp.rewards(range(2000), arms, None, None, None)
    assert [item.reward for item in many] == np.flatnonzero(inside).tolist()


@pytest.mark.parametrize("mode", ["paused", "stopped"])
def test_only_a_running_experiment_takes_new_units(mode):
    idle = rules(mode=mode, assign=("b",), traffic=0.2)
    assert {idle.assign(unit) for unit in UNITS} == {"b"}
    assert not any(idle.exposure(unit, "b", None, None) for unit in UNITS)
    assert reward(idle, unit="u").reward == 1


def test_a_fallback_is_served_and_not_counted_until_there_is_a_state():
    blind = Rules("x", "ab", fallback="b")
    arm = blind.assign("u")
    assert arm == "b" and reward(blind, arm=arm) is None
    assert rules().exposure("u", arm, None, None) is None


def test_metrics_denominators_and_covariates_go_where_they_belong():
    units, rows = rules(), rules(window=None)
    noon = datetime(2025, 1, 31, 12, tzinfo=UTC)
    exposure = units.exposure("u", "a", noon, {"before": np.float32(30)})
    assert (exposure.ts, exposure.values) == (1738324800, {"before": 30})
    assert reward(units, unit="u", metric="sessions").metric == "sessions"
    row = reward(rows, arm="a", values={"refund": True, "before": math.nan, "sessions": None})
    assert row.values == {"refund": 1, "before": None, "sessions": None}
    many = rows.rewards(
        [1, 2], ["b", "a"], None, None, {"refund": [np.nan, 1], "before": [None, 5]}
    )
    assert msgspec.json.decode(msgspec.json.encode(list(many))) == [
        {"arm": "b", "reward": 1, "values": {"refund": None, "before": None}},
        {"arm": "a", "reward": 2, "values": {"refund": 1, "before": 5}},
    ]
    for call, message in [
        (lambda: reward(units, unit="u", metric="refunds"), "may carry 'refund', 'sessions'"),
        (lambda: reward(units, unit="u", metric="before"), "covariates go with expose"),
        (lambda: units.exposure("u", "a", None, {"refund": 1}), "may carry 'before'"),
        (lambda: units.exposure("u", "a", noon.replace(tzinfo=None), None), "time zone"),
        (lambda: reward(rows, arm="a", values={"refund": math.inf}), "refund must be a finite"),
        (lambda: reward(rows, arm="a", values=[1]), "mapping by name"),
        (lambda: rows.rewards([1], "a", None, None, {"refund": ["no"]}), r"refund\[0\] must be"),
        (lambda: rows.rewards([1], "a", None, None, {"refund": [1, 0]}), "must have 1 values"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
