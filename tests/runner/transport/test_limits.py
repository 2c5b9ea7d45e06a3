"""Brokers with limits of their own: each is fitted, or named as the cause of a stop."""

import asyncio
import json
from contextlib import asynccontextmanager

import iotcore
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamcatoni.runner import BrokerConfig, Client, Runner, announcer
from streamcatoni.runner.embedded import free_port
from tests.brokers import LOSSLESS, Mosquitto
from tests.runner.harness import (
    configure,
    connect,
    experiment,
    listening,
    publish,
    topic,
    totals,
    until,
)

MANY_ARMS = tuple(f"variant-{number}" for number in range(1000))


def limited(folder, settings):
    return Mosquitto(folder, f"{LOSSLESS}{settings}\n")


async def refusal(config):
    with pytest.raises(ConnectionError) as error:
        async with Runner(config):
            pass
    return str(error.value)


@pytest.mark.parametrize("keys", [{}, {"protocol": "3.1.1", "retain": False}])
async def test_without_retained_messages_the_state_is_repeated(keys, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(announcer, "REPEAT", 0.1)
    with limited(tmp_path, "retain_available false") as broker:
        config = configure(tmp_path, url=broker.url, **keys)
        async with Runner(config) as runner, Client(config.broker, "test", timeout=60) as client:
            client.reward(1, arm=client.assign(7))
    assert runner.snapshots["test"].counts.accepted == 1
    assert "no connection" not in caplog.text


@pytest.mark.parametrize("keys", [{}, {"protocol": "3.1.1", "max_packet": 131072}])
async def test_a_state_too_large_for_a_packet_is_abridged(keys, tmp_path, caplog):
    with limited(tmp_path, "max_packet_size 131072") as broker:
        config = configure(tmp_path, experiment(arms=MANY_ARMS), url=broker.url, **keys)
        async with Runner(config) as runner, Client(config.broker, "test", timeout=60) as client:
            assert client.state["abridged"] and client.active == MANY_ARMS
            async with listening(broker.url, topic("events")) as heard:
                client.reward(1, arm=client.assign(7))
                await client.flush()
                await runner.conclude("test")
                await until(lambda: heard)
    assert json.loads(heard[-1].payload)["verdict"]["status"] == "inconclusive"
    assert runner.snapshots["test"].counts.accepted == 1
    assert "no connection" not in caplog.text


@pytest.mark.parametrize(
    ("settings", "protocol", "cause"),
    [
        ("max_packet_size 8192", "5", "does not fit the broker's packets of 8,192 bytes"),
        ("max_packet_size 8192", "3.1.1", "max_packet or retain = false"),
        ("message_size_limit 8192", "5", "max_packet or retain = false"),
        ("retain_available false", "3.1.1", "max_packet or retain = false"),
        ("max_qos 0", "5", "only QoS 0; run a broker of your own, and bridge"),
    ],
)
async def test_a_broker_that_cannot_be_fitted_stops_the_start(settings, protocol, cause, tmp_path):
    with limited(tmp_path, settings) as broker:
        test = experiment(arms=MANY_ARMS)
        assert cause in await refusal(configure(tmp_path, test, url=broker.url, protocol=protocol))


async def test_a_state_that_a_reload_cannot_fit_does_not_stop_the_others(tmp_path):
    with limited(tmp_path, "max_packet_size 8192") as broker:
        config = configure(tmp_path, url=broker.url)
        huge = experiment("huge", arms=MANY_ARMS)
        async with Runner(config) as runner:
            await runner.reload(configure(tmp_path, experiment(), huge, url=broker.url))
            await until(lambda: runner.problem)
            assert "the state of 'huge' does not fit" in runner.problem
            await publish(broker.url, topic("rewards"), [{"id": 1, "arm": "a", "reward": 1}])
    assert runner.snapshots["test"].counts.accepted == 1


@asynccontextmanager
async def answering(code=0, heard=None, **terms):
    """Yield the URL of a server that answers a connection with this CONNACK, and nothing more.

    What it is then sent is added to the list `heard`.
    """
    properties = Properties(PacketTypes.CONNACK)
    for name, value in terms.items():
        setattr(properties, name, value)
    body = bytes([0, code]) + properties.pack()

    async def answer(reader, writer):
        await reader.read(1000)
        writer.write(bytes([0x20, len(body)]) + body)
        (heard if heard is not None else []).append(await reader.read())
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@pytest.mark.parametrize(
    ("code", "terms", "cause"),
    [
        (0, {"WildcardSubscriptionAvailable": 0}, "no wildcard subscriptions"),
        (0x9D, {"ServerReference": "elsewhere"}, "Server moved; it refers to 'elsewhere'"),
        (0x87, {"ReasonString": "ask Jo"}, "Not authorized; it says 'ask Jo'"),
        (1, {}, 'set protocol to the version of MQTT that it speaks, "5" or "3.1.1"'),
    ],
)
async def test_what_a_broker_says_at_the_connection_is_passed_on(code, terms, cause, tmp_path):
    async with answering(code, **terms) as url:
        assert cause in await refusal(configure(tmp_path, url=url))


@pytest.mark.parametrize(("terms", "most"), [({"ReceiveMaximum": 10}, 10), ({}, 20)])
async def test_no_more_messages_are_in_flight_than_the_broker_takes(terms, most):
    heard = []
    async with answering(heard=heard, **terms) as url:
        async with connect(url) as link:
            for _ in range(50):
                link.publish("somewhere", b"1")
        await until(lambda: heard)
    assert heard[0].count(b"somewhere") == most


async def test_messages_past_the_brokers_limit_follow_in_order(tmp_path):
    with limited(tmp_path, "max_inflight_messages 3") as broker:
        async with listening(broker.url, "numbers") as heard:
            await publish(broker.url, "numbers", range(200))
            await until(lambda: len(heard) == 200)
    assert [int(message.payload) for message in heard] == list(range(200))


async def test_a_session_that_the_broker_will_not_keep_for_long_is_warned_of(tmp_path, caplog):
    async with answering(SessionExpiryInterval=86400, WildcardSubscriptionAvailable=0) as url:
        await refusal(configure(tmp_path, url=url))
    assert "keeps the runner's session for only 86,400 s" in caplog.text


async def serve_over_3_1_1(url, folder):
    config = configure(folder, url=url, protocol="3.1.1")
    async with Runner(config), Client(config.broker, "test", timeout=60) as client:
        await client.reward_many([1.0] * 5000, arms="a")
    items = [{"id": i, "arm": "b", "reward": 2} for i in range(300)]
    await publish(url, topic("rewards"), items, protocol="3.1.1")
    async with Runner(config) as runner:
        pass
    snapshot = runner.snapshots["test"]
    assert totals(snapshot) == {"a": (5000, 5000), "b": (300, 600)}
    assert "lost_session" not in {finding.code for finding in snapshot.verdict.findings}


async def test_mqtt_3_1_1_carries_a_client_and_a_backlog(broker, tmp_path):
    if not hasattr(broker, "log"):
        pytest.skip("the embedded broker speaks only MQTT 5")
    await serve_over_3_1_1(broker.url, tmp_path)


async def test_a_broker_that_speaks_only_3_1_1_is_served_once_it_is_named(tmp_path):
    port = free_port()
    (tmp_path / "old.toml").write_text(
        "id = 0\n[router]\nmax_connections = 100\nmax_outgoing_packet_count = 200\n"
        "max_segment_size = 16777216\nmax_segment_count = 4\n"
        f'[v4.1]\nname = "v4"\nlisten = "127.0.0.1:{port}"\nnext_connection_delay_ms = 1\n'
        "[v4.1.connections]\nconnection_timeout_ms = 60000\nmax_payload_size = 16777216\n"
        "max_inflight_count = 100\n"
    )
    old = iotcore.Broker(config_path=str(tmp_path / "old.toml"), listen="127.0.0.1")
    old.start(timeout=30)
    try:
        runner = Runner(configure(tmp_path, url=f"mqtt://127.0.0.1:{port}"))
        task = asyncio.create_task(runner.run())
        await until(lambda: runner.problem)
        assert "set protocol" in runner.problem
        runner.stop()
        await task
        await serve_over_3_1_1(runner.config.broker.url, tmp_path)
    finally:
        old.stop()


@pytest.mark.parametrize(
    "keys", [{"protocol": "4"}, {"max_packet": 100}, {"protocol": "3.1.1", "embedded": True}]
)
def test_a_protocol_or_limit_that_cannot_work_is_refused(keys):
    with pytest.raises(ValueError, match=next(iter(keys))):
        BrokerConfig(**keys)
