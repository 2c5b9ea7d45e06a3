import json
import math

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from streamcatoni.runner.live.clock import Drained
from streamcatoni.runner.wire import items as wire
from streamcatoni.runner.wire.items import Message, RejectedItem, decode
from streamcatoni.runner.wire.payloads import MAX_BYTES, MAX_DEPTH, MAX_ITEMS
from streamcatoni.runner.wire.sources import SourceConfig
from tests.runner.harness import Bench, experiment, topic


def outcomes(payload):
    return [
        item.code if isinstance(item, RejectedItem) else item.reward for item in decode(payload)
    ]


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (b'{"reward": 12.5}', [12.5]),
        (b'{"reward": "12.5"}', [12.5]),
        (b'{"reward": " 1e3 "}', [1000.0]),
        (b'\xef\xbb\xbf{"reward": 12}\r\n', [12.0]),
        (b'{"reward": 12.5}\0', [12.5]),
        (b'{"reward": 1, "extra": {"nested": [1, "nan"]}}', [1.0]),
        (b"[]", []),
        (
            b'[{"reward": 1}, {"reward": nan}, {"reward": -nan}, {"reward": 2}]',
            [1, *["reward"] * 2, 2],
        ),
        (b'[{"reward": NaN}, {"reward": -Infinity}, {"reward": inf}]', ["reward"] * 3),
        (b'[{"reward": 1e999}, {"reward": 3}]', ["reward", 3.0]),
        (b'[{"reward": 3, "battery": nan}]', [3.0]),
        (b'[{"reward": 3}, 7, null, [], {"arm": "\xff"}]', [3.0, *["json"] * 4]),
        (
            b'[{"reward": true}, {"reward": "1_0"}, {"reward": "12,5"}, {"reward": []}]',
            [1, *["reward"] * 3],
        ),
        (b'{"reward": 1, "seq": -1}', ["seq"]),
        (b'{"reward": 1, "seq": 1.5}', ["seq"]),
        (b'{"reward": 1, "seq": 9007199254740992}', ["seq"]),
        (b'{"reward": 1, "producer": "a/#"}', ["producer"]),
        (b'{"reward": 1, "producer": "a\\uffff"}', ["producer"]),
        (b'{"reward": 1, "id": "a\\u0000b"}', ["id"]),
        (b'{"reward": 1', ["json"]),
        (b"", ["json"]),
    ],
)
def test_payloads(payload, expected):
    assert outcomes(payload) == expected


def test_repairing_nan_leaves_strings_alone():
    good, _ = decode(rb'[{"arm": "banana \" inf", "reward": 1}, {"reward": nan}]')
    assert good.arm == 'banana " inf'


def test_a_decimal_arm_keeps_its_text():
    assert decode(b'{"arm": 1.10}')[0].arm == "1.10"


def test_a_unit_that_passed_through_a_float_meets_its_exposure(bench):
    b = bench(experiment(window=10, grace=0))
    b.send({"id": 1, "unit": 42, "arm": "a"}, to="exposures")
    b.send(
        b'{"id": 1, "unit": 42.0, "reward": 1}',
        b'{"id": 2, "unit": "42.0", "reward": 2}',
        b'{"id": 3, "unit": 4.2E1, "reward": true}',
    )
    b.drain(60)
    assert (b.totals["a"], b.counts.unmatched) == ((1, 4), 0)


@pytest.mark.parametrize(
    "ts",
    [
        1738324800.25,
        1738324800250,
        "1738324800250",
        1738324800250000,
        1738324800250000000,
        "2025-01-31T12:00:00.25Z",
        "2025-01-31t12:00:00.250000000z",
        "2025-01-31 13:00:00.250+0100",
    ],
)
def test_a_time_in_any_unit_or_spelling(ts):
    [item] = decode(json.dumps({"ts": ts}).encode())
    assert item.ts == pytest.approx(1738324800.25, abs=1e-5)


def test_further_values_are_kept_or_their_item_is_rejected():
    row, *bad = decode(
        b'[{"metric": "refund", "values": {"a": true, "b": nan, "c": null, "d": "2.5"}},'
        b'{"values": {"a": "no"}}, {"values": [1]}, {"metric": ""}, {"ts": "2025-01-31T12:00"}]'
    )
    assert (row.metric, row.values) == ("refund", {"a": 1, "b": None, "c": None, "d": 2.5})
    assert [item.code for item in bad] == ["values", "values", "metric", "ts"]
    assert "end it with Z" in bad[-1].reason


def test_without_a_window_a_unit_is_kept_if_it_is_sound():
    unused = wire.unused_fields("rewards", windowed=False)
    items = decode(b'[{"unit": "u", "ts": "soon"}, {"unit": ""}]', unused)
    assert [(isinstance(item, RejectedItem), item.unit) for item in items] == [(0, "u"), (0, None)]


def test_each_limit_is_exact():
    def nested(depth):
        return b'{"reward": 1, "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

    def array(length):
        return json.dumps([{"reward": 1}] * length).encode()

    def named(length):
        return json.dumps({"reward": 1, "id": "é" * length}).encode()

    assert outcomes(b'{"reward": 1}'.ljust(MAX_BYTES)) == [1]
    assert outcomes(b'{"reward": 1}'.ljust(MAX_BYTES + 1)) == ["limit"]
    assert outcomes(array(MAX_ITEMS)) == [1] * MAX_ITEMS
    assert outcomes(array(MAX_ITEMS + 1)) == ["limit"]
    assert outcomes(nested(MAX_DEPTH)) == [1]
    assert outcomes(nested(MAX_DEPTH + 1)) == outcomes(nested(500_000)) == ["limit"]
    assert (outcomes(named(200)), outcomes(named(201))) == ([1], ["id"])
    assert outcomes(json.dumps({"reward": 1, "note": '\\"[{' * 99}).encode()) == [1]


scalars = (
    st.none()
    | st.booleans()
    | st.integers(-3, 9)
    | st.integers()
    | st.floats()
    | st.sampled_from(["a", "b", "p", "12.5", "", "\0", "\ud800", "x" * 300, 1e308, -1e308, 2**53])
    | st.sampled_from(["42.0", 42.0, 1.7e12, 1700000000123456789, "2025-01-31T12:00:00Z"])
    | st.text(max_size=5)
)
keys = st.sampled_from([*wire.Item.__struct_fields__, "code", "other"])
values = st.recursive(
    scalars, lambda x: st.lists(x, max_size=3) | st.dictionaries(keys, x), max_leaves=6
)
plausible = st.fixed_dictionaries(
    {
        "arm": st.sampled_from("ab"),
        "reward": st.floats(),
        "id": st.integers(),
        "unit": st.integers(0, 5),
    }
)
items = st.builds(lambda a, b: a | b, plausible, st.dictionaries(keys, values, max_size=3))
documents = (values | items | st.lists(items | values, max_size=6)).map(
    lambda x: json.dumps(x).encode()
)
damaged = st.builds(
    lambda text, at, junk: text[:at] + junk + text[at + 1 :],
    documents,
    st.integers(0, 80),
    st.binary(max_size=3) | st.sampled_from([b"nan", b'"', b"\\", b"[", b"9" * 5000]),
)
payloads = documents | damaged | st.binary()


@settings(max_examples=300)
@example(b'{"reward":1,"other":%s}' % (b"9" * 5000), ())
@example(b'{"\x80":null}', ())
@given(payloads, st.sampled_from([(), ("unit", "ts"), ("arm",), ("reward",)]))
def test_any_payload_decodes_to_sound_items_the_same_by_both_paths(payload, unused):
    def normal(item):
        item = msgspec.structs.replace(item, **dict.fromkeys(set(unused) - {"unit"}))
        names = [None if x is None else str(x) for x in (item.arm, item.unit, item.id)]
        numbers = item.reward, item.ts, item.seq, item.holds_from, item.next_seq, item.left_at
        assert item.reward is None or math.isfinite(item.reward)
        return (
            isinstance(item, RejectedItem),
            names,
            item.producer,
            item.metric,
            item.values,
            numbers,
        )

    one_by_one = wire._decode_each(payload, unused)
    assert [*map(normal, decode(payload, unused))] == [*map(normal, one_by_one)]


def test_no_message_ends_the_runner_or_touches_another_experiment(tmp_path, caplog):
    source = SourceConfig(
        topic="fleet/#", arm="$.arm", reward="$.reward", id=("topic[2]", "$.id"), independent=True
    )
    bench = Bench(
        tmp_path,
        experiment("test"),
        experiment("plain", sources=(source,)),
        experiment("units", window=1, grace=0, at_least_once=True),
    )
    bench.send([{"id": i, "producer": "p", "seq": i, "arm": "a", "reward": i} for i in range(5)])
    before = bench.snapshot
    leaves = [topic(leaf, name) for leaf in ("rewards", "exposures") for name in ("plain", "units")]
    topics = st.sampled_from(
        [*leaves, "fleet/x/y", "fleet", topic("state"), topic("rewards", "gone")]
    )

    @settings(max_examples=150)
    @given(st.lists(st.builds(Message, topics, payloads, st.booleans()), max_size=5))
    def fuzz(messages):
        bench.now += 1
        outcome = bench.step(*messages, drained={"units": Drained(bench.now)})
        assert "test" not in {*outcome.reports, *outcome.acks}
        for report in outcome.reports.values():
            assert report.snapshot.problem is None
            json.dumps(report.snapshot.to_dict(), allow_nan=False)

    fuzz()
    assert "decoder failed" not in caplog.text
    for name in ("plain", "units"):
        snapshot = bench.reports[name].snapshot
        assert snapshot.verdict.samples > 0 and snapshot.counts.rejected > 0
    assert bench.restart().reports["test"].snapshot == before
    bench.intake.close()
