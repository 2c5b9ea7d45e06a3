import json

from hypothesis import given
from hypothesis import strategies as st

from streamcatoni.runner.client.outbox import Outbox
from streamcatoni.runner.wire.items import Item


def opened(most=1000):
    box = Outbox(most)
    box.producer, box.closed = "p", False
    return box


def sent(box, now=0):
    return list(iter(lambda: box.next_packet(now), None))


def test_it_resends_only_once_the_runner_has_shown_a_loss():
    box = opened()
    for _ in range(3):
        box.add("rewards", Item("a", 1.0))
        box.seal()
    assert [packet.last for packet in sent(box)] == [0, 1, 2]
    box.acknowledge(0, now=0)
    assert sent(box, 0.5) == []
    [question] = sent(box, 2)
    assert json.loads(question.payload) == {"producer": "p", "holds_from": 1, "next_seq": 3}
    box.acknowledge(0, now=2)
    assert [packet.last for packet in sent(box, 2)] == [1, 2]
    box.add("rewards", Item("a", 1.0))
    box.acknowledge(10**9, now=2)
    assert box.buffered == 1


def test_a_new_connection_carries_what_is_unconfirmed_and_then_a_question():
    box = opened()
    box.add("rewards", Item("a", 1.0))
    box.seal()
    box.reconnect(1000)
    [first] = sent(box)
    box.reconnect(1000)
    again, question = sent(box)
    assert again == first and json.loads(question.payload)["next_seq"] == 1


@given(st.lists(st.integers(1, 150), min_size=1, max_size=40), st.lists(st.integers(100, 900)))
def test_rewards_keep_their_order_and_fit_each_connections_limit(sizes, limits):
    box = opened()
    for place, size in enumerate(sizes):
        box.add("rewards", Item("ab"[place % 2], float(place), id="x" * size))
    box.add("exposures", Item("a", unit="u"))
    box.seal()
    for limit in limits:
        box.reconnect(limit)
        packets = [packet for packet in sent(box) if packet.payload.startswith(b"[")]
        assert all(len(packet.payload) <= limit for packet in packets)
        assert all(json.loads(packet.payload)[-1]["seq"] == packet.last for packet in packets)
        items = [item for packet in packets for item in json.loads(packet.payload)]
        assert [item["seq"] for item in items] == list(range(len(sizes) + 1))
        assert items[0]["unit"] == "u"
        for place, (size, item) in enumerate(zip(sizes, items[1:], strict=True)):
            # Only an item that no message could hold is emptied, for the runner to reject.
            assert item.get("reward") == place or size + 60 > min(limits)


def test_an_item_added_as_the_outbox_closes_is_refused_or_numbered():
    class ClosesMeanwhile(list):
        def append(self, item):
            for step in steps:
                box.close() if step == "close" else super().append(item)

    for steps, kept in ((["close", "append", "close"], False), (["append", "close"], True)):  # noqa: B007
        box = opened()
        box._open["rewards"] = box._rewards = ClosesMeanwhile()
        assert box.add("rewards", Item("a", 1.0)) == kept
        assert box.buffered == len(box.unconfirmed()) == kept
