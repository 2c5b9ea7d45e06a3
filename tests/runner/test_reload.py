"""A configuration that changes, while the runner runs or between its runs."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from streamcatoni.runner import Client, Runner, SourceConfig
from streamcatoni.runner.embedded import free_port
from tests.runner.harness import (
    Service,
    configure,
    experiment,
    listening,
    publish,
    topic,
    totals,
    until,
)

ITEMS = [{"id": i, "arm": "a", "reward": 1} for i in range(150)]
# Far more than a broker keeps in flight.
BACKLOG = [{"id": i, "arm": "a", "reward": 1} for i in range(2000)]


def reading(where):
    keys = {"arm": "a", "reward": "$.reward", "id": "$.id", "independent": True}
    return experiment(sources=(SourceConfig(topic=where, **keys),))


async def test_experiments_come_and_go_while_another_loses_nothing(broker, tmp_path):
    def config(*others):
        return configure(tmp_path, experiment(), *others, url=broker.url)

    async def send():
        for first in range(0, 3000, 10):
            items = [{"id": i, "arm": "ab"[i % 2], "reward": 1} for i in range(first, first + 10)]
            await publish(broker.url, topic("rewards"), [items])

    async with Runner(config()) as runner:
        sending = asyncio.create_task(send())
        await runner.reload(config(experiment("new", control="a")))
        assert list(runner.snapshots) == ["test", "new"]
        async with Client(broker.url, "new", timeout=60) as client:
            await client.reward_many([1.0] * 10, arms="b")
            await client.flush()
            await runner.reload(config())
            await until(lambda: client.state["mode"] == "stopped")
            assert {client.assign(unit) for unit in range(50)} == {"a"}
            client.reward(1, arm="a")
        while not sending.done():
            await runner.reload(config(experiment("more")))
            await runner.reload(config())
            await asyncio.sleep(0.05)
        await sending
    assert totals(runner.snapshots["test"]) == {"a": (1500, 1500), "b": (1500, 1500)}
    assert totals(runner.snapshots["new"]) == {"a": (0, 0), "b": (10, 10)}
    assert runner.snapshots["test"].verdict.certified


async def test_a_refused_configuration_changes_nothing(mosquitto, tmp_path):
    config = configure(tmp_path, url=mosquitto.url)
    added = experiment("added")
    refused = {
        "arms cannot change": replace(config, experiments=(added, experiment(arms=("x", "y")))),
        "state, broker.url cannot change without a restart": configure(tmp_path / "other", added),
    }
    with pytest.raises(RuntimeError, match="not running"):
        await Runner(config).reload(config)
    async with Runner(config) as runner:
        for cause, bad in refused.items():
            with pytest.raises(ValueError, match=cause):
                await runner.reload(bad)
        await publish(mosquitto.url, topic("rewards"), ITEMS)
    assert runner.config is config and list(runner.snapshots) == ["test"]
    assert runner.snapshots["test"].counts.accepted == len(ITEMS)
    with pytest.raises(RuntimeError, match="has stopped"):
        await runner.reload(config)


async def test_a_reload_while_the_broker_is_down_is_published_once_it_is_back(mosquitto, tmp_path):
    async with Runner(configure(tmp_path, url=mosquitto.url)) as runner:
        mosquitto.stop()
        await until(lambda: not runner.connected)
        await runner.reload(configure(tmp_path, experiment(), experiment("new"), url=mosquitto.url))
        mosquitto.start()
        async with Client(mosquitto.url, "new", timeout=60) as client:
            client.reward(1, arm="a")
    assert runner.snapshots["new"].counts.accepted == 1


@pytest.mark.parametrize("edit", ["prefix", "source", "overlapping source"])
async def test_an_edited_topic_keeps_its_backlog_and_is_then_left(edit, broker, tmp_path):
    before = configure(tmp_path, reading("old/+"), url=broker.url)
    old, new, after = {
        "prefix": (
            topic("rewards"),
            "team/test/rewards",
            configure(tmp_path, reading("old/+"), url=broker.url, prefix="team"),
        ),
        "source": ("old/d1", "new/d1", replace(before, experiments=(reading("new/+"),))),
        "overlapping source": ("old/d1", "old/d2", replace(before, experiments=(reading("+/d2"),))),
    }[edit]
    async with Runner(before):
        pass
    await publish(broker.url, old, BACKLOG)
    async with Runner(after) as runner:
        await until(runner._session._preparing.done)
        await publish(broker.url, old, [{"id": "late", "arm": "a", "reward": 100}])
        await publish(broker.url, new, [{"id": "new", "arm": "a", "reward": 1}])
    snapshot = runner.snapshots["test"]
    assert (totals(snapshot)["a"], snapshot.counts.unrouted) == ((2001, 2001), 0)
    assert snapshot.verdict.certified


async def test_a_drain_waits_for_a_backlog_on_another_filter(broker, tmp_path):
    async def send():
        await publish(broker.url, topic("rewards"), BACKLOG)
        await publish(broker.url, "old/d1", [item | {"id": -1 - item["id"]} for item in BACKLOG])

    async with Runner(configure(tmp_path, reading("old/+"), url=broker.url)) as runner:
        await runner.drain()
        # The runner's loop is blocked meanwhile, so both backlogs wait in the broker.
        with ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, send()).result()
        await runner.drain()
        assert runner.snapshots["test"].counts.accepted == 2 * len(BACKLOG)


async def test_a_new_prefix_takes_the_state_from_the_old_one(mosquitto, tmp_path):
    async with (
        Runner(configure(tmp_path, url=mosquitto.url)) as runner,
        listening(mosquitto.url, "+/test/state") as heard,
    ):
        await runner.reload(configure(tmp_path, url=mosquitto.url, prefix="team"))
        await until(lambda: (topic("state"), b"") in {message[:2] for message in heard})
    assert "team/test/state" in {message.topic for message in heard}


async def test_sighup_reloads_the_file_and_a_bad_one_is_refused_whole(tmp_path):
    keys = {"url": f"mqtt://127.0.0.1:{free_port()}", "embedded": True}
    both = configure(tmp_path, experiment(), experiment("new"), **keys)
    with Service(configure(tmp_path, **keys)) as service:
        await service.start()
        service.write(both)
        service.path.write_text(f"{service.path.read_text()}\ncolour = 1")
        assert "not reloaded" in (line := await service.reload()) and "colour" in line
        service.path.unlink()
        assert "No such file" in await service.reload()
        async with listening(keys["url"], topic("state", "+")) as heard:
            await publish(keys["url"], topic("rewards"), ITEMS)
            await until(lambda: heard and json.loads(heard[-1].payload)["accepted"] == len(ITEMS))
            assert {message.topic for message in heard} == {topic("state")}
            assert "not reloaded" not in await service.reload(both)
            await until(lambda: topic("state", "new") in {message.topic for message in heard})
        await publish(keys["url"], topic("rewards", "new"), ITEMS[:7])
        states = await service.stop()
    assert [state["accepted"] for state in states.values()] == [len(ITEMS), 7]
