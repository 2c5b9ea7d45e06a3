"""A whole roll-out as an operator runs it: a process, a file, signals and a real broker."""

import asyncio
import time
from collections import Counter

import numpy as np

from streamcatoni.runner import Client, ExperimentConfig
from streamcatoni.runner.storage.saved import read_state
from streamcatoni.runner.wire.assignment import takes_part
from tests.runner.harness import Service, configure, experiment, until

# "pushy" earns the most, and is refunded far more often than the guardrail allows.
SPEND = {"old": 10.0, "new": 12.0, "pushy": 14.0}
REFUNDS = {"old": 0.02, "new": 0.02, "pushy": 0.15}


class Shop:
    """Visitors who are assigned, exposed and then spend, with a record of what was reported."""

    def __init__(self, client, other):
        self.client, self.other = client, other
        self.rng = np.random.default_rng(0)
        self.visitors = 0
        self.units, self.spent = Counter(), Counter()

    def visit(self, count):
        """Return how many of `count` new visitors were shown each arm."""
        shown, running = Counter(), self.state["mode"] == "running"
        for unit in range(self.visitors, self.visitors + count):
            now = time.time()
            shown[arm := self.client.expose(unit, ts=now)] += 1
            spend = round(self.rng.normal(SPEND[arm], 8))
            self.client.reward(spend, unit=unit, ts=now)
            if self.rng.random() < REFUNDS[arm]:
                self.client.reward(1, unit=unit, metric="refund", ts=now)
            if running and takes_part("checkout", str(unit), self.state["traffic"]):
                self.units[arm] += 1
                self.spent[arm] += spend
            self.other.reward(1, arm="ab"[unit % 2])
        self.visitors += count
        return shown

    @property
    def state(self):
        return self.client.state

    async def counted(self):
        await self.client.flush()
        await until(lambda: self.state["samples"] >= self.units.total())


async def test_from_a_small_share_to_a_winner(mosquitto, tmp_path):
    def config(**keys):
        checkout = ExperimentConfig(
            name="checkout",
            arms=tuple(SPEND),
            control="old",
            contamination=0.001,
            metrics={"refund": {"bounds": (0, 1), "minimize": True, "tolerance": 0.05}},
            window=1,
            grace=2,
            **keys,
        )
        return configure(tmp_path, checkout, experiment("other"), url=mosquitto.url)

    async def operate(**keys):
        assert "not reloaded" not in await service.reload(config(**keys))
        wanted = (keys["traffic"], keys.get("status", "running"))
        await until(lambda: (shop.state["traffic"], shop.state["mode"]) == wanted)

    async def crash():
        """Kill the runner with items on their way to it."""
        await asyncio.sleep(shop.rng.uniform(0.02, 0.1))
        service.kill()
        await service.start()

    with Service(config(traffic=0.05)) as service:
        await service.start()
        async with (
            Client(mosquitto.url, "checkout", timeout=120) as client,
            Client(mosquitto.url, "other", timeout=120) as other,
        ):
            shop = Shop(client, other)
            shop.visit(4000)
            assert 150 < shop.units.total() < 250
            early = {unit: arm for unit in range(4000) if (arm := client.assign(unit)) != "old"}
            await crash()
            await shop.counted()

            await operate(traffic=0.5)
            assert {unit: client.assign(unit) for unit in early} == early
            shop.visit(1000)
            assert 600 < shop.units.total() < 800
            assert "not reloaded" in await service.reload(config(traffic=0.5, minimize=True))
            await shop.counted()

            await operate(traffic=0.5, status="paused")
            assert shop.visit(500) == {"old": 500}
            await crash()
            await client.flush()
            assert shop.visit(500) == {"old": 500}

            await operate(traffic=0.5)
            assert client.active == tuple(SPEND)
            for turn in range(8):
                if client.done:
                    break
                shop.visit(6000)
                if turn == 0:
                    await crash()
                await shop.counted()
            assert client.done and {client.assign(unit) for unit in early} == {"new"}
        await service.stop()

    snapshots = read_state(service.config.state).snapshots
    verdict, counts = snapshots["checkout"].verdict, snapshots["checkout"].counts
    assert (verdict.status, verdict.best, verdict.proved) == ("winner", "new", True)
    assert verdict.arms["pushy"].eliminated_for == "refund"
    found = {name: (arm.n, round(arm.n * arm.raw_mean)) for name, arm in verdict.arms.items()}
    assert found == {arm: (shop.units[arm], shop.spent[arm]) for arm in SPEND}
    assert (counts.rejected, counts.missing, counts.late, counts.open_windows) == (0, 0, 0, 0)
    assert snapshots["other"].verdict.samples == shop.visitors
