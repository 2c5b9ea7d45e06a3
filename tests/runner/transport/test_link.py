import asyncio
import inspect
import json

import aiomqtt
import paho.mqtt.client
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamcatoni.runner.client.client import Client
from streamcatoni.runner.config import BrokerConfig
from streamcatoni.runner.runner import Runner
from streamcatoni.runner.transport import link as link_module
from streamcatoni.runner.transport.dialer import Dialer
from streamcatoni.runner.transport.dots import Dots
from streamcatoni.runner.wire.items import Message
from tests.brokers import Rabbit
from tests.runner.harness import (
    configure,
    connect,
    experiment,
    publish,
    topic,
    totals,
)


async def test_aiomqtt_still_has_the_private_attributes_that_the_link_uses():
    client = aiomqtt.Client("127.0.0.1")
    assert isinstance(client._client, paho.mqtt.client.Client)
    assert isinstance(client._disconnected, asyncio.Future)
    assert {"command", "packet"} <= client._client._in_packet.keys()
    assert list(inspect.signature(client._client._handle_publish).parameters) == []
    assert client._client._ping_t == 0 and callable(client._client._send_pingreq)
    assert client._client._max_inflight_messages == client._client.max_inflight_messages > 0


async def test_a_commit_longer_than_the_keepalive_keeps_the_connection(mosquitto):
    async with connect(mosquitto.url, keepalive=1) as link:
        await link.subscribe(["slow"])
        link.publish("slow", b"1")
        while not await link.receive(None):
            pass
        await asyncio.sleep(3.5)
        link.check()


async def test_properties_that_paho_cannot_read_do_not_block_the_queue(broker, tmp_path):
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = [("note", "\ufeff" + "x" * 300)]
    sender = aiomqtt.Client("127.0.0.1", broker.port, protocol=aiomqtt.ProtocolVersion.V5)
    async with Runner(configure(tmp_path, url=broker.url)) as runner, sender:
        # RabbitMQ hangs up on QoS 2.
        for id, qos in enumerate((0, 1 if isinstance(broker, Rabbit) else 2, 1)):
            item = json.dumps({"id": id, "arm": "a", "reward": 1})
            await sender.publish(topic("rewards"), item, qos, properties=properties)
    assert runner.snapshots["test"].counts.accepted == 3


async def test_a_link_holds_one_batch_and_what_it_did_not_acknowledge_returns(broker, monkeypatch):
    monkeypatch.setattr(link_module, "BATCH_MESSAGES", 10)
    dialer = Dialer(BrokerConfig(url=broker.url))
    async with dialer.connect("reader", keep_session=True) as link:
        await link.subscribe(["numbers"])
    await publish(broker.url, "numbers", range(300))
    async with dialer.connect("reader", keep_session=True) as link:
        await asyncio.sleep(0.2)
        assert 0 < len(await link.receive(None)) <= 12
    received = []
    async with dialer.connect("reader", keep_session=True) as link:
        while len(received) < 300:
            received += [int(message.payload) for message in await link.receive(None)]
            link.acknowledge()
    assert received == list(range(300))


LEVELS = st.lists(st.text("ab.", min_size=1, max_size=4), min_size=1, max_size=4)


@given(LEVELS, st.sampled_from(["+", "#"]), st.text("ab", min_size=1))
def test_a_topic_gets_back_the_dots_that_became_slashes(levels, wildcard, leaf):
    dots, topic = Dots(), "/".join([*levels, leaf])
    dots.expect(["/".join([*levels, wildcard])])
    arrived = [Message(spelling, b"", False) for spelling in (topic, topic.replace(".", "/"))]
    assert [message.topic for message in dots.restore(arrived)] == [topic, topic]


def test_a_topic_that_was_subscribed_to_with_slashes_keeps_them():
    dots = Dots()
    dots.expect(["fleet/1.9/+", "fleet/1/9/+"])
    assert dots.restore([Message("fleet/1/9/rtt", b"", False)])[0].topic == "fleet/1/9/rtt"


async def test_a_name_with_a_dot_is_served_live_and_from_a_backlog(broker, tmp_path):
    config = configure(tmp_path, experiment("checkout.v2"), url=broker.url)
    async with Runner(config), Client(broker.url, "checkout.v2", timeout=60) as client:
        await client.reward_many([1.0] * 100, arms="a")
    items = [{"id": i, "arm": "b", "reward": 2} for i in range(50)]
    await publish(broker.url, topic("rewards", "checkout.v2"), items)
    async with Runner(config) as runner:
        pass
    assert totals(runner.snapshots["checkout.v2"]) == {"a": (100, 100), "b": (50, 100)}


class Windowless(asyncio.SelectorEventLoop):
    """Like the default loop of Windows."""

    add_reader = asyncio.AbstractEventLoop.add_reader


@pytest.mark.parametrize("party", ["runner", "client"])
def test_a_loop_that_cannot_watch_a_socket_is_named(party, mosquitto, tmp_path):
    async def enter():
        config = configure(tmp_path, url=mosquitto.url)
        async with Runner(config) if party == "runner" else Client(config.broker, "test", ["a"]):
            pass

    refused = pytest.raises(RuntimeError, match=r"Windowless has none.*run_loop")
    with asyncio.Runner(loop_factory=Windowless) as loop, refused:
        loop.run(enter())
