import asyncio
import json
import socket
import time

import numpy as np
import pytest

from streamcatoni.runner.client.client import Client
from streamcatoni.runner.embedded import free_port
from streamcatoni.runner.live import clock
from streamcatoni.runner.live.experiment import LiveExperiment
from streamcatoni.runner.runner import Runner
from streamcatoni.runner.wire.items import MAX_BYTES, MAX_PACKET
from streamcatoni.runner.wire.sources import SourceConfig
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


def bare(where, arm="a"):
    return SourceConfig(topic=where, arm=arm, reward="$", at_least_once=True, independent=True)


async def test_rewards_in_state_and_events_out(broker, tmp_path):
    values = np.random.default_rng(0).normal([0, 1] * 300)
    values[0] = 1e6
    items = [{"id": i, "arm": "ab"[i % 2], "reward": x} for i, x in enumerate(values)]
    async with listening(broker.url, topic("events")) as heard:
        async with Runner(configure(tmp_path, url=broker.url)):
            await publish(broker.url, topic("rewards"), [b"{", items[:300], *items[290:]])
        await until(lambda: len(heard) == 3)
    events = {event["event"]: event for event in (json.loads(m.payload) for m in heard)}
    assert events["eliminated"]["arm"] == "a" and events["finished"]["verdict"]["best"] == "b"
    assert "not valid JSON" in events["rejected"]["reason"]
    async with listening(broker.url, topic("state")) as heard:
        await until(lambda: heard)
    state = json.loads(heard[0].payload)
    keys = ("status", "assign", "accepted", "duplicates", "rejected", "missing")
    assert [state[key] for key in keys] == ["winner", ["b"], 600, 10, 1, 0]


async def test_a_batch_that_was_not_committed_is_not_acknowledged(broker, tmp_path, monkeypatch):
    def crash(*arguments):
        time.sleep(0.2)  # Time enough for an early acknowledgement to reach the broker.
        raise MemoryError

    config = configure(tmp_path, url=broker.url)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        async with Runner(config):
            patch.setattr(LiveExperiment, "take", crash)
            await publish(broker.url, topic("rewards"), [{"id": 1, "arm": "a", "reward": 1}])
    async with Runner(config) as runner:
        pass
    assert runner.snapshots["test"].counts.accepted == 1


async def test_a_change_is_published_without_a_phase_or_further_traffic(broker, tmp_path):
    async with Runner(configure(tmp_path, url=broker.url)), Client(broker.url, "test") as client:
        for count in (1, 2):
            await publish(broker.url, topic("rewards"), [b"{"])
            await until(lambda count=count: client.state["rejected"] == count)


async def test_retained_and_overlapping_sources_count_once(broker, tmp_path):
    tests = (
        experiment(sources=(bare("fleet/+/rtt"),)),
        experiment("all", sources=(bare("fleet/#"),)),
    )
    config = configure(tmp_path, *tests, url=broker.url)
    async with Runner(config):
        await publish(broker.url, "fleet/d1/rtt", [5], retain=True)
    for _ in range(2):
        async with Runner(config) as runner:
            pass
    assert [totals(snapshot)["a"] for snapshot in runner.snapshots.values()] == [(1, 5), (1, 5)]


async def test_a_changed_filter_leaves_no_second_subscription(broker, tmp_path):
    for where in ("fleet/#", "fleet/+"):
        config = configure(tmp_path, experiment(sources=(bare(where),)), url=broker.url)
        async with Runner(config) as runner:
            await publish(broker.url, "fleet/d1", [5])
    assert totals(runner.snapshots["test"])["a"] == (2, 10)


async def test_a_restart_with_a_backlog_closes_no_window_early(broker, tmp_path, monkeypatch):
    # Only the probe is to keep these windows open.
    monkeypatch.setattr(clock, "_BACKFILL_PAUSE", -1.0)
    config = configure(tmp_path, experiment(window=1000, grace=0), url=broker.url)
    async with Runner(config):
        pass
    units = [{"id": i, "unit": i, "ts": 5000, "arm": "a", "reward": 2} for i in range(1500)]
    await publish(broker.url, topic("exposures"), [units])
    await publish(broker.url, topic("rewards"), units)
    async with Runner(config) as runner:
        while not runner.snapshots["test"].verdict.samples:
            await runner.changed()
    snapshot = runner.snapshots["test"]
    assert (totals(snapshot)["a"], snapshot.counts.late) == ((1500, 3000), 0)


async def test_an_oversized_message_is_refused_and_the_next_one_counts(mosquitto, tmp_path):
    big = [b" " * (MAX_BYTES + 1), b" " * (MAX_PACKET + 1), {"id": 1, "arm": "a", "reward": 1}]
    async with Runner(configure(tmp_path, url=mosquitto.url)) as runner:
        await publish(mosquitto.url, topic("rewards"), big)
    counts = runner.snapshots["test"].counts
    assert (counts.reasons, counts.accepted) == ({"limit": 1}, 1)


async def test_a_temporary_runner_concludes_and_leaves_nothing(broker, tmp_path):
    config = configure(tmp_path, url=broker.url)
    async with Runner(config, temporary=True) as runner:
        await publish(broker.url, topic("rewards"), [{"id": 1, "arm": "a", "reward": 1}])
        verdict = (await runner.conclude("test")).verdict
    assert (verdict.status, verdict.samples) == ("inconclusive", 1)
    assert runner.history("test")[-1].samples == 1
    async with listening(broker.url, topic("+")) as heard:
        await publish(broker.url, topic("rewards"), [{"id": 2, "arm": "a", "reward": 1}])
        await until(lambda: heard)
    assert [message.topic for message in heard] == [topic("rewards")]
    async with Runner(config) as runner:
        pass
    assert runner.snapshots["test"].counts.accepted == 1


async def test_the_runner_can_start_its_own_broker_and_drains_it_before_stopping(tmp_path):
    url = f"mqtt://127.0.0.1:{free_port()}"
    async with Runner(configure(tmp_path, url=url, embedded=True)) as runner:
        items = [{"id": i, "arm": "a", "reward": 1} for i in range(500)]
        await publish(url, topic("rewards"), items)
    assert runner.snapshots["test"].counts.accepted == 500
    with pytest.raises(ConnectionError):
        async with connect(url):
            pass


async def test_the_runner_restarts_its_own_broker_after_a_crash(tmp_path):
    url = f"mqtt://127.0.0.1:{free_port()}"
    config = configure(tmp_path, url=url, embedded=True, keepalive=1)
    async with Runner(config) as runner, Client(config.broker, "test", timeout=60) as client:
        # iotcore 0.4 slices a topic at its first byte, and its router ends on this one.
        with pytest.raises(ConnectionError):
            await publish(url, "état", [1], keepalive=1)
        client.reward(1, arm="a")
    assert runner.snapshots["test"].counts.accepted == 1


async def test_it_waits_for_a_broker_that_is_down(mosquitto, tmp_path):
    mosquitto.stop()
    runner = Runner(configure(tmp_path, url=mosquitto.url))
    task = asyncio.create_task(runner.run())
    await until(lambda: runner.problem)
    assert mosquitto.url in runner.problem and not runner.connected
    mosquitto.start()
    await runner.ready()
    assert runner.problem is None
    runner.stop()
    await task


async def test_it_stops_while_a_broker_says_nothing_and_hangs_up(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        runner = Runner(configure(tmp_path, url=f"mqtt://127.0.0.1:{silent.getsockname()[1]}"))
        task = asyncio.create_task(runner.run())
        peer, _ = await asyncio.to_thread(silent.accept)
        await asyncio.to_thread(peer.recv, 1)
        runner.stop()
        await task
        with peer:
            peer.settimeout(60)
            while await asyncio.to_thread(peer.recv, 1000):
                pass
    assert runner.problem is None
