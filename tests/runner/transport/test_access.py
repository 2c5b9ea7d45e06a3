"""A runner that is granted its subscriptions, and may still be sent nothing."""

import asyncio
import json

import pytest

from streamcatoni.runner import Runner, SourceConfig
from streamcatoni.runner.transport import access
from tests.brokers import LOSSLESS, Mosquitto
from tests.runner.harness import configure, experiment, listening, publish, topic, until

# The runner's login gets the rules of each test. Everyone else is anonymous, and may do anything.
RULES = "topic readwrite #\nuser runner\n{}\n"


@pytest.fixture
def guarded(tmp_path, monkeypatch):
    """Starts a mosquitto on which the login `runner` has only the given rights."""
    monkeypatch.setattr(access, "ROUND", 0.3)

    def start(*rights, more=""):
        (tmp_path / "acl").write_text(RULES.format("\n".join(f"topic {r}" for r in rights)))
        return Mosquitto(tmp_path, f"{LOSSLESS}acl_file {tmp_path}/acl\n{more}\n")

    return start


@pytest.mark.parametrize(
    ("rights", "protocol", "cause"),
    [
        (["write #"], "5", "streamcatoni/test/probe.* did not come back"),
        (["write #"], "3.1.1", "streamcatoni/test/probe.* did not come back"),
        (["write #", "read +/+/probe", "read +/+/exposures"], "5", "test/rewards.* did not come"),
    ],
)
async def test_a_runner_that_cannot_hear_stops_and_says_so(
    rights, protocol, cause, guarded, tmp_path
):
    with guarded(*rights) as broker:
        config = configure(tmp_path, url=broker.url, username="runner", protocol=protocol)
        with pytest.raises(ConnectionError, match=cause) as error:
            async with Runner(config):
                pass
        async with listening(broker.url, topic("state")) as heard:
            await until(lambda: heard)
    assert json.loads(heard[0].payload)["problem"] in str(error.value)


@pytest.mark.parametrize("queue", ["", "max_queued_messages 9"])
@pytest.mark.parametrize(("allowed", "denied"), [("probe", "state"), ("state", "probe")])
async def test_a_runner_that_may_not_write_stops(allowed, denied, queue, guarded, tmp_path):
    # With no limit on its queues, mosquitto 2.0.11 also hangs up after a message that it forbids.
    with guarded("read #", f"write +/+/{allowed}", more=queue) as broker:
        config = configure(tmp_path, url=broker.url, username="runner")
        with pytest.raises(ConnectionError, match=f"may not write '.*/{denied}': Not auth"):
            await Runner(config).run()


async def test_the_right_to_write_rewards_is_not_needed(guarded, tmp_path, caplog):
    with guarded("read #", "write +/+/probe", "write +/+/state") as broker:
        async with Runner(configure(tmp_path, url=broker.url, username="runner")) as runner:
            await publish(broker.url, topic("rewards"), [{"id": 1, "arm": "a", "reward": 1}])
    assert (runner.snapshots["test"].counts.accepted, runner.problem) == (1, None)
    assert "refused" not in caplog.text


async def test_a_trickle_from_devices_is_not_taken_for_a_backlog(guarded, tmp_path):
    source = SourceConfig(topic="rtt", arm="a", reward="$", at_least_once=True, independent=True)
    with guarded("write #", "read rtt") as broker:
        test = experiment(sources=(source,))
        runner = Runner(configure(tmp_path, test, url=broker.url, username="runner"))
        task = asyncio.create_task(runner.run())
        while not runner.problem:
            await publish(broker.url, "rtt", [5])
            await asyncio.sleep(0.05)
        assert "did not come back" in runner.snapshots["test"].problem
        # Until the trickle ends, it may yet be a backlog on a slow line.
        with pytest.raises(ConnectionError, match="did not come back"):
            await task


async def test_a_long_backlog_is_not_taken_for_silence(broker, tmp_path):
    config = configure(tmp_path, experiment(), experiment("quiet"), url=broker.url)
    async with Runner(config):
        pass
    items = [{"id": i, "arm": "a", "reward": 1} for i in range(6000)]
    await publish(broker.url, topic("rewards"), items)
    async with Runner(config) as runner:
        await runner.drain()
    assert (runner.snapshots["test"].counts.accepted, runner.problem) == (6000, None)


async def test_an_added_experiment_that_cannot_be_read_stops_no_other_and_recovers(
    guarded, tmp_path
):
    with guarded("write #", "read +/test/+") as broker:
        keys = {"url": broker.url, "username": "runner"}
        async with Runner(configure(tmp_path, **keys)) as runner:
            await runner.reload(configure(tmp_path, experiment(), experiment("new"), **keys))
            await until(lambda: runner.problem)
            assert "streamcatoni/new/rewards" in runner.snapshots["new"].problem
            await publish(broker.url, topic("rewards"), [{"id": 1, "arm": "a", "reward": 1}])
            await until(lambda: runner.snapshots["test"].counts.accepted)
            guarded("readwrite #")
            broker.reconfigure()
            await until(lambda: not runner.problem)
    assert runner.snapshots["new"].problem is None
