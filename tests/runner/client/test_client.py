import asyncio
import json
import multiprocessing
import time

import numpy as np
import pytest

from streamcatoni.runner.client import outbox
from streamcatoni.runner.client.client import Client
from streamcatoni.runner.embedded import free_port
from streamcatoni.runner.runner import Runner
from tests.brokers import Mosquitto
from tests.runner.harness import configure, experiment, publish, topic, totals, until


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(outbox, "FIRST_PATIENCE", 0.1)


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
    assert (counts.accepted, counts.missing) == (2, 0)


@pytest.mark.parametrize("limit", ["max_packet_size 131072", "message_size_limit 131072"])
async def test_a_burst_before_the_connection_fits_the_brokers_limit(tmp_path, limit):
    with Mosquitto(tmp_path, f"allow_anonymous true\n{limit}") as broker:
        async with (
            Runner(configure(tmp_path, url=broker.url)) as runner,
            Client(broker.url, "test", ["a", "b"], timeout=0) as client,
        ):
            client.timeout = 120
            assert not client.connected
            for _ in range(10_000):
                client.reward(1, arm="a")
    assert totals(runner.snapshots["test"])["a"] == (10_000, 10_000)


async def test_it_follows_a_pause_on_a_broker_that_retains_nothing(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true\nretain_available false") as broker:
        config = configure(tmp_path, experiment(control="b", status="paused"), url=broker.url)
        async with Runner(config), Client(broker.url, "test", ["a", "b"], timeout=120) as client:
            await until(lambda: client.state)
            assert {client.assign(unit) for unit in range(20)} == {"b"}
            assert client.state["mode"] == "paused"


async def test_many_rewards_wait_for_room(mosquitto, tmp_path):
    async with (
        Runner(configure(tmp_path, url=mosquitto.url)) as runner,
        Client(mosquitto.url, "test", max_buffered=500, timeout=120) as client,
    ):
        await client.reward_many(np.ones(2000), arms="a")
        assert client.acknowledged >= 1500
    assert totals(runner.snapshots["test"])["a"] == (2000, 2000)


async def test_each_call_from_busy_threads_counts_once_or_raises(mosquitto, tmp_path):
    made = [0] * 4

    def report(thread):
        while True:
            try:
                client.reward(thread, arm="a")
                made[thread] += 1
            except BufferError:
                time.sleep(0.001)
            except RuntimeError as error:
                return str(error)

    async with (
        Runner(configure(tmp_path, url=mosquitto.url)) as runner,
        Client(mosquitto.url, "test", max_buffered=20_000, timeout=120) as client,
    ):
        threads = asyncio.gather(*(asyncio.to_thread(report, n) for n in range(4)))
        await until(lambda: sum(made) > 100_000)
    assert set(await threads) == {"the client works only inside its `async with` block"}
    total = sum(thread * count for thread, count in enumerate(made))
    assert totals(runner.snapshots["test"])["a"] == (sum(made), pytest.approx(total, abs=0.01))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
async def test_a_forked_child_is_refused_and_the_parent_goes_on(mosquitto, tmp_path):
    def child():
        for call in (lambda: client.reward(1, arm="a"), lambda: client.assign("u")):
            with pytest.raises(RuntimeError, match="in each worker, after the fork"):
                call()

    async with (
        Runner(configure(tmp_path, url=mosquitto.url)) as runner,
        Client(mosquitto.url, "test", timeout=120) as client,
    ):
        client.reward(2, arm="a")
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        await asyncio.to_thread(process.join)
        client.reward(3, arm="a")
    assert (process.exitcode, totals(runner.snapshots["test"])["a"]) == (0, (2, 5))


async def test_another_loop_may_not_await_it():
    async with Client(f"mqtt://127.0.0.1:{free_port()}", "test", ["a", "b"]) as client:
        with pytest.raises(RuntimeError, match="loop that entered it"):
            await asyncio.to_thread(asyncio.run, client.reward_many([1], arms="a"))
        assert client.buffered == 0


@pytest.mark.parametrize("cancellations", [1, 2])
async def test_a_cancelled_block_says_what_is_unconfirmed(caplog, cancellations):
    url = f"mqtt://127.0.0.1:{free_port()}"
    client = Client(url, "test", ["a", "b"], timeout=0.1 if cancellations == 1 else 120)

    async def serve():
        async with client:
            await client.reward_many(range(500), arms="a")
            await asyncio.Future()

    task = asyncio.create_task(serve())
    await until(lambda: client.buffered)
    for _ in range(cancellations):
        task.cancel()
        await asyncio.sleep(0)
    with pytest.raises(asyncio.CancelledError) as raised:
        await task
    assert "500 items" in raised.value.__notes__[0] and "500 items" in caplog.text
    kept = [item for message in client.unconfirmed for item in json.loads(message.payload)]
    assert [item["reward"] for item in kept] == list(range(500))


async def test_it_leaves_a_removed_experiment_without_waiting_or_raising(mosquitto, tmp_path):
    async with Runner(configure(tmp_path, url=mosquitto.url)):
        pass
    async with Client(mosquitto.url, "test", timeout=1000) as client:
        client.reward(1, arm="a")
        removed = client.state | {"mode": "stopped", "counting": False, "assign": ["b"]}
        await publish(mosquitto.url, topic("state"), [removed])
        await client.flush()
        assert {client.assign(unit) for unit in range(20)} == {"b"}
        client.reward(1, arm="b")
        await client.reward_many([1, 2], arms="b")
    assert client.buffered == 1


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
            (lambda: client.assign(None), "a whole number or a UUID"),
            (lambda: client.assign(42.5), "a whole number or a UUID"),
            (lambda: client.reward(1, arm="a", metric="refund"), "values={'refund'"),
            (lambda: client.reward(1, arm="a", values={"refund": 1}), "no further value"),
            (lambda: Client(mosquitto.url, "test", ["a"], fallback="b"), "one of 'a'"),
            (lambda: Client(mosquitto.url, "a/#"), "without '/'"),
        ]:
            with pytest.raises((ValueError, TypeError), match=message):
                call()
        with pytest.raises(ValueError, match="one name or 2"):
            await client.reward_many([1, 2], arms=["a"])
        forged = [b"{", client.state | {"assign": []}, client.state | {"assign": ["<script>"]}]
        forged += [client.state | {"weights": {"a": 1}}, client.state | {"traffic": 0.5}]
        await publish(mosquitto.url, topic("state"), forged)
        await until(lambda: caplog.text.count("ignored a message") == 5)
        assert (client.buffered, client.active) == (0, ("a", "b"))
