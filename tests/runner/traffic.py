"""Rewards for the tests of the page and its neighbours."""

import asyncio

import aiomqtt
import numpy as np

from streamcatoni.runner.client.client import Client


async def send(runner, experiment, means, n, seed=0):
    """Send n unit Gaussians for each arm, and wait until the snapshots show them."""
    rng = np.random.default_rng(seed)
    values = rng.normal(list(means.values()), 1, (n, len(means)))
    async with Client(runner.config.broker, experiment) as client:
        await client.reward_many(values.ravel(), arms=list(means) * n)
        await client.flush()
    await runner.drain()


async def publish(runner, experiment, *payloads):
    """Send raw messages to the rewards topic, and wait until the snapshots show them."""
    broker = runner.config.broker
    async with connect(broker.port) as client:
        for payload in payloads:
            await client.publish(f"{broker.prefix}/{experiment}/rewards", payload, qos=1)
    await runner.drain()


def connect(port):
    return aiomqtt.Client("127.0.0.1", port, protocol=aiomqtt.ProtocolVersion.V5)


async def until_connected(runner, connected):
    async with asyncio.timeout(60):
        while runner.connected != connected:
            await runner.changed()
