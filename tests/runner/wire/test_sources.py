import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcatoni.runner.config import load_config
from streamcatoni.runner.wire.items import Arrivals, Item, Reading, RejectedItem, SkippedItem
from streamcatoni.runner.wire.payloads import MAX_ITEMS
from streamcatoni.runner.wire.sources import SourceConfig, Sources
from tests.runner.harness import encode

NOON = 1738324800


def source(**changes):
    usual = {"topic": "fleet/+", "unit": "topic[1]", "reward": "$.v", "at_least_once": True}
    return SourceConfig(**usual | changes)


def read(configs, *payloads, topic="fleet/d1", windowed=True):
    sources = Sources(configs, ["a", "b"], windowed=windowed, columns=["battery", "before"])
    arrivals = Arrivals()
    for payload in payloads:
        sources.at(topic)(encode(payload), False, arrivals)
    return arrivals.exposures + arrivals.rewards


def outcomes(items):
    names = {SkippedItem: "skipped"}
    return [i.code if type(i) is RejectedItem else names.get(type(i), i.reward) for i in items]


@pytest.mark.parametrize(
    ("keys", "payload"),
    [
        # Zigbee2MQTT, with last_seen set to ISO_8601, ISO_8601_local and epoch.
        ({"ts": "$.last_seen"}, {"v": 7, "last_seen": "2025-01-31T12:00:00.000Z"}),
        ({"ts": "$.last_seen"}, {"v": 7, "last_seen": "2025-01-31T13:00:00+01:00"}),
        ({"ts": "$.last_seen"}, {"v": 7, "last_seen": NOON * 1000}),
        # Tasmota writes local time.
        (
            {"ts": "$.Time", "reward": "$.ENERGY.Power", "timezone": "Europe/Oslo"},
            {"Time": "2025-01-31T13:00:00", "ENERGY": {"Power": 7}},
        ),
        ({"ts": "$.Time", "timezone": "-05:00"}, {"Time": "2025-01-31T07:00:00", "v": 7}),
        ({"ts": "$.Time", "timezone": "UTC"}, {"Time": "2025-01-31T14:00:00+02:00", "v": 7}),
        # The Things Network.
        (
            {"ts": "$.received_at", "reward": "$.uplink_message.decoded_payload.temp"},
            {
                "received_at": "2025-01-31T12:00:00.000000406Z",
                "uplink_message": {"f_cnt": 13, "decoded_payload": {"temp": 7}},
            },
        ),
        # AWS: a rule's timestamp(), and seconds as a string.
        ({"ts": "$.timestamp"}, {"v": 7, "timestamp": NOON * 1000}),
        ({"ts": "$.t.timeInSeconds"}, {"v": 7, "t": {"timeInSeconds": str(NOON)}}),
    ],
)
def test_times_as_devices_write_them(keys, payload):
    [item] = read([source(**keys)], payload)
    assert (item.reward, item.ts) == (7, NOON)


def test_a_time_without_a_zone_names_the_setting():
    [item] = read([source(ts="$.Time")], {"v": 1, "Time": "2025-01-31T13:00:00"})
    assert item.code == "ts" and "'fleet/+' a timezone" in item.reason


@pytest.mark.parametrize("now", [1761438600, 1761442200])
def test_an_hour_that_repeats_is_the_nearer_one(monkeypatch, now):
    monkeypatch.setattr(time, "time", lambda: now + 5)
    oslo = source(ts="$.t", timezone="Europe/Oslo")
    assert read([oslo], {"v": 1, "t": "2025-10-26T02:30:00"})[0].ts == now


def test_a_clock_that_was_never_set_gives_no_time_unless_its_unit_is_stated():
    unset = [{"v": 1, "t": t} for t in ("1970-01-01T00:00:07Z", "2000-01-01T00:01:00Z", 7000)]
    assert [item.ts for item in read([source(ts="$.t")], *unset)] == [None] * 3
    assert read([source(ts="$.t", ts_unit="ms")], unset[2])[0].ts == 7


def test_a_message_without_the_field_is_skipped_and_a_failed_reading_is_not():
    payloads = [
        {"v": True},
        {"action": "single"},
        b"online",
        b"",
        {"v": None},
        b'{"v": 1',
        b"{\xff",
    ]
    items = read([source()], *payloads)
    assert outcomes(items) == [1, "skipped", "skipped", "skipped", None, "json", "json"]
    assert items[-1].unit == "d1"


@pytest.mark.parametrize(
    ("where", "meant"),
    [
        ({"$.type": "reading"}, [0, 1]),
        ({"$.type": "reading", "$.port": 2}, [1]),
        ({"$.port": [1, 3]}, [0]),
        ({"$.ok": True}, [2]),
        ({"$.type": {"not": "reading"}}, [2, 3]),
        ({"$.type": {"exists": False}}, [3]),
        ({"$.port": {"exists": True}}, [0, 1]),
        ({"topic[1]": "d2"}, []),
    ],
)
def test_where(where, meant):
    payloads = [
        {"v": 0, "type": "reading", "port": 1, "ok": 1},
        {"v": 1, "type": "reading", "port": 2.0},
        {"v": 2, "type": "button", "port": None, "ok": True},
        {"v": 3},
    ]
    expected = [v if v in meant else "skipped" for v in range(4)]
    assert outcomes(read([source(where=where)], *payloads)) == expected


def test_where_passes_a_message_on_and_a_named_arm_opens_the_window():
    by_build = [source(arm=arm, where={"$.fw": fw}) for arm, fw in (("a", "1.9"), ("b", "1.10"))]
    new, old, bad = read(
        by_build, b'{"fw": 1.10, "v": 1}', {"fw": "1.9", "v": 2}, b'{"fw": "1.9", "v": nan}'
    )
    assert (type(new), new.arm, old.arm, bad.code, bad.arm) == (Reading, "b", "a", "reward", "a")
    boots = source(topic="boots/+", kind="exposures", arm="$.fw")
    assert type(read([*by_build, boots], {"fw": "1.9", "v": 2})[0]) is Item


def test_batched_readings_share_the_messages_fields():
    batch = {"n": 5, "values": [{"v": 1, "t": NOON}, {"other": 9}, {"v": 2, "t": NOON + 1}]}
    keys = {"reward": "$.values[*].v", "ts": "$.values[*].t"}
    items = read([source(**keys, id="$.n")], batch, batch, {"values": []})
    assert outcomes(items) == [1, 2, 1, 2, "skipped"]
    assert [(item.unit, item.ts) for item in items[:2]] == [("d1", NOON), ("d1", NOON + 1)]
    assert items[0].id == items[2].id != items[1].id
    # A reading with an id of its own is the same wherever it stands in a batch.
    shifted = {"values": batch["values"][2:]}
    _, first, again = read([source(**keys, id="$.values[*].t")], batch, shifted)
    assert first.id == again.id


def test_arrays_that_nest_or_run_side_by_side():
    gateway = source(reward="$.nodes[*].v[*]", unit="$.nodes[*].name", ts="$.nodes[*].t[*]")
    nodes = [{"name": "x", "v": [1, 2], "t": [NOON, NOON + 1]}, {"name": "y", "v": [3]}]
    items = [(item.unit, item.reward, item.ts) for item in read([gateway], {"nodes": nodes})]
    assert items == [("x", 1, NOON), ("x", 2, NOON + 1), ("y", 3, None)]
    assert outcomes(read([source(reward="$[*].v")], [{"v": 1}, {"v": 2}])) == [1, 2]


def test_a_message_gives_a_limited_number_of_items():
    batched, most = [source(reward="$.v[*]")], {"v": [1] * MAX_ITEMS}
    assert len(read(batched, most)) == MAX_ITEMS
    assert (
        outcomes(read(batched, {"v": [1] * (MAX_ITEMS + 1)}, [most, {"v": [1]}])) == ["limit"] * 2
    )


@pytest.mark.parametrize("keys", [{"id": "$.n"}, {"producer": "topic[1]", "seq": "$.n"}])
def test_one_message_feeds_several_metrics_each_once(keys):
    exposure = source(
        kind="exposures", arm="$.fw", values={"before": "$.b", "battery": "$.x"}, **keys
    )
    configs = [source(**keys), source(metric="battery", reward="$.level", **keys), exposure]
    message = {"n": 0, "v": 1, "level": 90, "fw": "a", "b": 3}
    items = read(configs, message)
    assert [(i.reward, i.metric) for i in items] == [(None, None), (1, None), (90, "battery")]
    assert items[0].values == {"before": 3, "battery": None}
    assert items[1].id != items[2].id and sum(item.seq == 0 for item in items) == ("seq" in keys)
    assert read(configs, message) == items


def test_a_skipped_message_uses_up_its_number():
    [item] = read([source(producer="topic[1]", seq="$.n")], {"n": 4, "action": "single"})
    assert item == SkippedItem(producer="d1", seq=4)


def test_an_id_is_spelled_as_in_stored_states():
    by_field, by_topic = (
        read([source(id=("$.boot", "$.n"))], {"v": 1, "boot": "x", "n": 7}),
        read([source(id="topic[1]")], {"v": 1}),
    )
    assert (by_field[0].id, by_topic[0].id) == ('["fleet/d1","x","7"]', '["fleet/d1",0,"d1"]')


def test_a_message_without_its_id_names_the_source():
    [item] = read([source(id="$.n", at_least_once=False)], {"v": 1})
    assert item.code == "id" and "the source 'fleet/+'" in item.reason


def test_one_error_lists_what_a_source_lacks_and_points_at_it(tmp_path):
    path = tmp_path / "experiment.toml"
    path.write_text(
        'state = "s"\n[[experiment]]\nname = "x"\narms = ["a", "b"]\nstd = 1\ncontamination = 0\n'
        'at_least_once = true\n[[experiment.source]]\ntopic = "fleet/+"\narm = "a"\n'
    )
    wanted = r"`unit`.*independent = true.*`reward`.*its own \[\[experiment.source.*source\[0\]"
    with pytest.raises(ValueError, match=wanted):
        load_config(path)


@pytest.mark.parametrize(
    ("keys", "windowed", "message"),
    [
        ({}, False, "needs a `window`"),
        ({"unit": None, "independent": True, "arm": "a"}, True, "where `unit` is"),
        ({"independent": True, "arm": "a", "metric": "battery"}, False, "go in `values`"),
        ({"metric": "batery"}, True, "no 'batery'; .* are 'battery', 'before'"),
        ({"ts": "$.t[*]"}, True, r"more \[\*\] than `reward`"),
        ({"ts": "$.t", "ts_unit": "min"}, True, "one of 's', 'ms'"),
        ({"ts": "$.t", "timezone": "Mars/Base"}, True, "such as 'Europe/Oslo'"),
        ({"where": {"type": "reading"}}, True, "each key of where must be"),
        ({"where": {"$.n": {"above": 3}}}, True, "a list of values"),
    ],
)
def test_a_source_that_does_not_fit_is_refused(keys, windowed, message):
    with pytest.raises(ValueError, match=f"source 1, 'fleet/\\+': .*{message}"):
        read([source(**keys)], windowed=windowed)


def test_a_source_that_would_never_be_read_is_refused():
    with pytest.raises(ValueError, match=r"source 2.*never be read"):
        read([source(where={"$.a": 1}), source(where={"$.a": 1, "$.b": 2})])


trees = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda x: st.lists(x, max_size=3) | st.dictionaries(st.sampled_from("vtn"), x),
    max_leaves=8,
)


@settings(max_examples=200)
@given(trees.map(lambda tree: json.dumps(tree).encode()) | st.binary(max_size=8))
def test_no_payload_raises_or_vanishes(payload):
    keys = {"ts": "$.t", "timezone": "UTC", "producer": "topic[1]", "seq": "$.n"}
    configs = [
        source(reward="$.v[*]", where={"$.n": {"not": [0, "x"]}}, id="$.t", **keys),
        source(metric="battery", reward="$", values={"before": "$.v"}, **keys),
    ]
    assert read(configs, payload) or payload.strip() == b"[]"
