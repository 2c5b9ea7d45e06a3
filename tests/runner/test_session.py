"""A broker that has forgotten the runner, and so what it was to keep for it."""

import asyncio

import numpy as np
import pytest

from streamcatoni.runner import Client, Runner
from streamcatoni.runner.embedded import free_port
from streamcatoni.runner.storage.database import Store
from streamcatoni.runner.transport.dialer import Dialer
from tests.brokers import KINDS, Mosquitto, Rabbit
from tests.runner.harness import Service, configure, publish, topic, totals, until


def lost(runner):
    return "lost_session" in {finding.code for finding in runner.snapshots["test"].verdict.findings}


def items(first, means):
    values = np.random.default_rng(first).normal(means, 1, (500, 2)).ravel()
    return [[{"id": first + i, "arm": "ab"[i % 2], "reward": x} for i, x in enumerate(values)]]


async def run_briefly(config):
    async with Runner(config) as runner:
        pass
    return runner


async def test_rewards_that_went_with_the_session_void_the_verdict(broker, tmp_path):
    config = configure(tmp_path, url=broker.url)
    await run_briefly(config)
    assert not lost(await run_briefly(config))
    await publish(broker.url, topic("rewards"), items(0, [5, 0]))
    await asyncio.to_thread(broker.forget)
    async with Runner(config) as runner:
        await publish(broker.url, topic("rewards"), items(1000, [0, 1]))
    verdict = runner.snapshots["test"].verdict
    assert (verdict.samples, verdict.certified, verdict.best) == (1000, False, None)
    assert lost(runner) and lost(await run_briefly(config))


async def test_a_broker_that_restarts_with_its_sessions_loses_nothing(broker, tmp_path):
    if not hasattr(broker, "log"):
        pytest.skip("the embedded broker has no disk")
    config = configure(tmp_path, url=broker.url)
    await run_briefly(config)
    await publish(broker.url, topic("rewards"), items(0, [0, 1]))
    await asyncio.to_thread(broker.stop)
    await asyncio.to_thread(broker.start)
    verdict = (await run_briefly(config)).snapshots["test"].verdict
    assert (verdict.samples, verdict.certified, verdict.best) == (1000, True, "b")


async def test_a_loss_shows_even_if_the_connection_that_was_told_of_it_broke(mosquitto, tmp_path):
    config = configure(tmp_path, url=mosquitto.url)
    await run_briefly(config)
    mosquitto.forget()
    store = Store(config.state)
    store.close()
    async with Dialer(config.broker).connect(store.client_id, keep_session=True) as link:
        assert not link.session_present
    assert lost(await run_briefly(config))


@pytest.mark.parametrize(
    ("sent", "key", "overflows"), [(900, "id", False), (1100, "id", True), (1100, "seq", True)]
)
async def test_a_default_mosquitto_that_overflows_is_noticed(sent, key, overflows, tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true\n") as broker:
        config = configure(tmp_path, url=broker.url)
        await run_briefly(config)
        shared = {"reward": 0, "producer": "p"} if key == "seq" else {"reward": 0}
        singles = [{key: i, "arm": "ab"[i % 2], **shared} for i in range(sent)]
        await publish(broker.url, topic("rewards"), singles)
        runner = await run_briefly(config)
    verdict = runner.snapshots["test"].verdict
    assert (verdict.samples < sent) == lost(runner) == (not verdict.certified) == overflows


async def test_a_verdict_reached_on_what_an_overflow_left_is_not_certified(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true\n") as broker:
        config = configure(tmp_path, url=broker.url)
        await run_briefly(config)
        await publish(broker.url, topic("rewards"), [*items(0, [0, 1])[0], *items(1000, [5, 0])[0]])
        runner = await run_briefly(config)
    assert lost(runner) and not runner.snapshots["test"].verdict.certified


async def test_numbered_producers_fill_a_lost_session(mosquitto, tmp_path):
    config = configure(tmp_path, url=mosquitto.url)
    async with Client(mosquitto.url, "test", ["a", "b"], timeout=60) as client:
        async with Runner(config):
            await client.reward_many([0.0, 1.0] * 5, arms=["a", "b"] * 5)
            await client.flush()
        await client.reward_many([0.0, 1.0] * 500, arms=["a", "b"] * 500)
        await asyncio.sleep(0.1)
        await asyncio.to_thread(mosquitto.forget)
        async with Runner(config) as runner:
            await client.flush()
            await until(lambda: not lost(runner))
    assert totals(runner.snapshots["test"]) == {"a": (505, 0), "b": (505, 505)}
    assert runner.snapshots["test"].verdict.certified


async def test_the_runners_own_broker_loses_its_session_only_in_a_crash(tmp_path):
    config = configure(tmp_path, url=f"mqtt://127.0.0.1:{free_port()}", embedded=True)
    await run_briefly(config)
    with Service(config) as service:
        await service.start()
        await publish(config.broker.url, topic("rewards"), items(0, [0, 0]))
        assert (await service.stop())["test"]["certified"]
        await service.start()
    elsewhere = configure(tmp_path, url=f"mqtt://127.0.0.1:{free_port()}", embedded=True)
    assert lost(await run_briefly(elsewhere))


@pytest.mark.skipif("rabbitmq" not in KINDS, reason="mosquitto's shortest expiry is an hour")
async def test_an_expired_session_is_a_lost_one(tmp_path, caplog):
    with Rabbit(tmp_path, "mqtt.max_session_expiry_interval_seconds = 1\n") as broker:
        config = configure(tmp_path, url=broker.url)
        await run_briefly(config)
        assert "session for only 1 s" in caplog.text
        await asyncio.sleep(4)
        assert lost(await run_briefly(config))
