import asyncio
import json

import numpy as np
import pytest

from streamcatoni.runner.client import outbox
from streamcatoni.runner.client.client import Client
from streamcatoni.runner.embedded import free_port
from streamcatoni.runner.runner import Runner
from streamcatoni.runner.wire.items import Item
from tests.brokers import Mosquitto
from tests.runner.harness import configure, experiment, publish, topic, totals, until


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(outbox, "FIRST_PATIENCE", 0.1)


def test_the_outbox_resends_only_once_the_runner_has_shown_a_loss():
    box = outbox.Outbox()
    box.producer = "p"
    for _ in range(3):
        box.add("rewards", [Item("a", 1.0)])
        box.seal()
    assert [box.next_packet(0).last for _ in range(3)] == [0, 1, 2]
    box.acknowledge(0, now=0)
    assert box.next_packet(0.05) is None
    assert json.loads(box.next_packet(1).payload) == {"producer": "p", "holds_from": 1}
    assert box.next_packet(1) is None
    box.acknowledge(0, now=1)
    assert [box.next_packet(1).last for _ in range(2)] == [1, 2]
    box.add("rewards", [Item("a", 1.0)])
    box.acknowledge(10**9, now=1)
    assert box.buffered == 1


async def test_it_follows_the_state_and_keeps_serving_while_the_broker_is_down(broker, tmp_path):
    config = configure(tmp_path, experiment(arms=("a", "b", "c")), url=broker.url)
    async with Runner(config) as runner, Client(broker.url, "test") as client:
        assert client.active == ("a", "b", "c")
        values = np.random.default_rng(0).normal([0, 3, 3] * 100)
        await client.reward_many(values, arms=np.array(list("abc") * 100))
        await until(lambda: client.active == ("b", "c"))
        broker.kill()
        await until(lambda: not client.connected)
        assert {client.assign(unit) for unit in range(50)} == {"b", "c"}
        for _ in range(2):
            client.reward(3, arm="b", id="order-1")
        await asyncio.to_thread(broker.start)
        await client.flush()
        await runner.drain()
        assert runner.snapshots["test"].verdict.samples == 301


async def test_it_resends_what_the_broker_confirmed_and_dropped(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 3") as broker:
        config = configure(tmp_path, url=broker.url)
        async with Runner(config):
            pass
        async with Client(broker.url, "test") as client:
            for value in range(30):
                client.reward(value, arm="a")
                await asyncio.sleep(0.03)
            async with Runner(config) as runner:
                await client.flush()
    snapshot = runner.snapshots["test"]
    assert (totals(snapshot)["a"], snapshot.counts.missing) == ((30, 435), 0)


async def test_it_goes_on_when_the_runner_starts_afresh(mosquitto, tmp_path):
    async with Client(mosquitto.url, "test", arms=["a", "b"], timeout=0.1) as client:
        for folder in ("first", "second"):
            async with Runner(configure(tmp_path / folder, url=mosquitto.url)) as runner:
                await client.reward_many([1, 2], arms="a")
                await client.flush()
    counts = runner.snapshots["test"].counts
    assert (counts.accepted, counts.missing) == (2, 2)


async def test_it_splits_messages_to_fit_the_broker(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true\nmax_packet_size 8000") as broker:
        config = configure(tmp_path, url=broker.url)
        async with Runner(config) as runner, Client(broker.url, "test", max_buffered=500) as client:
            await client.reward_many(np.ones(2000), arms="a")
    assert totals(runner.snapshots["test"])["a"] == (2000, 2000)


async def test_without_a_broker_it_assigns_buffers_to_its_bound_and_says_what_it_loses():
    url = f"mqtt://127.0.0.1:{free_port()}"
    with pytest.raises(ConnectionError, match="2 items of 'test' were not acknowledged"):
        async with Client(url, "test", ["a", "b"], max_buffered=2, timeout=0.1) as client:
            client.reward(1, arm=client.assign("u"))
            client.reward(1, arm="a")
            with pytest.raises(BufferError, match="max_buffered is 2"):
                client.reward(1, arm="a")
    with pytest.raises(RuntimeError, match="async with"):
        client.reward(1, arm="a")
    with pytest.raises(ConnectionError, match="no connection"):
        async with Client(url, "test", timeout=1):
            pass


async def test_bad_input_and_a_bad_state_change_nothing(mosquitto, tmp_path, caplog):
    config = configure(tmp_path, url=mosquitto.url)
    async with Runner(config), Client(mosquitto.url, "test") as client:
        for call, message in [
            (lambda: client.reward(float("nan"), arm="a"), "finite"),
            (lambda: client.reward(1, arm="c"), "one of 'a', 'b'"),
            (lambda: client.reward(1, unit="u"), "needs arm="),
            (lambda: client.reward(1, arm="a", id="\ud800"), "surrogates"),
            (lambda: client.expose("u"), "no window"),
            (lambda: client.assign(None), "string or an int"),
            (lambda: Client(mosquitto.url, "a/#"), "without '/'"),
        ]:
            with pytest.raises((ValueError, TypeError), match=message):
                call()
        with pytest.raises(ValueError, match="one name or 2"):
            await client.reward_many([1, 2], arms=["a"])
        forged = [b"{", client.state | {"assign": []}, client.state | {"assign": ["<script>"]}]
        await publish(mosquitto.url, topic("state"), forged)
        await until(lambda: caplog.text.count("ignored a message") == 3)
        assert (client.buffered, client.active) == (0, ("a", "b"))
