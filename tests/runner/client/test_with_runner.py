"""What the client reports, as the runner counts it."""

import asyncio
import time

import numpy as np
import pytest

from streamcatoni import Experiment
from streamcatoni.runner import Client, Runner
from streamcatoni.runner.wire.assignment import takes_part
from tests.brokers import Mosquitto
from tests.runner.harness import configure, experiment, publish, totals, until


async def test_rows_reach_the_experiment_whole_and_in_order(mosquitto, tmp_path):
    rng = np.random.default_rng(0)
    arms, before = rng.choice(["a", "b"], 3000), rng.normal(size=3000)
    rewards = before + np.linspace(0, 5, 3000) + (arms == "b") * 0.3 + rng.normal(size=3000)
    columns = {"before": before, "refund": np.where(np.arange(3000) % 100, before > 1, np.nan)}
    keys = {"std": None, "control": "a", "covariate": "before", "metrics": {"refund": {}}}
    config = configure(tmp_path, experiment(**keys), url=mosquitto.url)
    async with Runner(config) as runner, Client(mosquitto.url, "test", timeout=120) as client:
        for row in range(1500):
            values = {key: column[row] for key, column in columns.items()}
            client.reward(rewards[row], arm=arms[row], values=values)
        rest = {key: column[1500:] for key, column in columns.items()}
        await client.reward_many(rewards[1500:], arms=arms[1500:], columns=rest)
    alone = Experiment(["a", "b"], **config.experiments[0].options)
    alone.observe_rows(arms, rewards, columns)
    verdict = runner.snapshots["test"].verdict
    assert verdict.arms["b"].difference == alone.verdict.arms["b"].difference
    assert verdict.metrics == alone.verdict.metrics
    assert sum(summary.missing for summary in verdict.metrics["refund"].values()) == 30


async def test_a_ramp_counts_only_the_units_that_take_part(mosquitto, tmp_path):
    keys = {"std": None, "control": "a", "traffic": 0.2, "window": 1, "grace": 0.5}
    keys |= {"covariate": "before", "per": "sessions", "metrics": {"refund": {}}}
    config = configure(tmp_path, experiment(**keys), url=mosquitto.url)
    inside = [unit for unit in range(300) if takes_part("test", str(unit), 0.2)]
    async with Runner(config) as runner, Client(mosquitto.url, "test", timeout=120) as client:
        now = time.time()
        for unit in range(300):
            client.expose(unit, ts=now, values={"before": unit})
            client.reward(6, unit=unit, ts=now)
            client.reward(2, unit=unit, ts=now, metric="sessions")
            client.reward(unit in inside, unit=unit, ts=now, metric="refund")
        with pytest.raises(ValueError, match="may carry 'refund', 'sessions'"):
            client.reward(1, unit=1, metric="refunds")
        await until(lambda: runner.snapshots["test"].verdict.samples == len(inside))
    snapshot = runner.snapshots["test"]
    assert (snapshot.counts.excluded, snapshot.counts.unmatched) == (3 * (300 - len(inside)), 0)
    for arm in "ab":
        assert snapshot.verdict.arms[arm].estimate == pytest.approx(3)
        assert snapshot.verdict.metrics["refund"][arm].estimate == pytest.approx(1)


async def test_leaving_says_what_a_full_queue_may_have_dropped(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 3") as broker:
        config = configure(tmp_path, url=broker.url)
        async with Runner(config):
            pass
        with pytest.raises(ConnectionError, match="10 items of 'test' were not acknowledged"):
            async with Client(broker.url, "test", timeout=120) as client:
                for value in range(10):
                    client.reward(value, arm="a")
                    client._courier.send()
                    await asyncio.sleep(0.01)
                client.timeout = 0.1
        async with Runner(config) as runner:
            await runner.drain()
            counts = runner.snapshots["test"].counts
            assert counts.accepted <= 3 and counts.missing == 10 - counts.accepted
            for where, payload, _ in client.unconfirmed:
                await publish(broker.url, where, [payload])
                await runner.drain()
    snapshot = runner.snapshots["test"]
    assert (totals(snapshot)["a"], snapshot.counts.missing) == ((10, 45), 0)
