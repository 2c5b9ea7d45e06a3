"""The runner's throughput on mosquitto, beside a bare aiomqtt loop that keeps nothing.

Each contender drains a backlog that the broker holds for it. The runner commits every batch to
disk and runs the statistics; the bare loop only calls `json.loads`.

    python -m benchmarks.runner_speed [--repeats 3] [--only WORDS]
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
import uuid
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import aiomqtt
import numpy as np
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamcatoni.runner.runner import Runner
from streamcatoni.runner.wire.items import Message
from streamcatoni.runner.wire.sources import SourceConfig
from tests.brokers import Mosquitto
from tests.runner.harness import Bench, configure, encode, experiment, publish, topic

DEVICES = SourceConfig(
    topic="fleet/+", arm="$.fw", reward="$.stats.rtt", id="$.n", independent=True
)
UNITS = SourceConfig(topic="fleet/+", unit="$.d", arm="$.fw", reward="$.stats.rtt", id="$.n")


def item(i, value, style):
    """Item number `i` of a stream in which the arms are equal, so that the test never ends."""
    arm = "ab"[i % 2]
    if style == "device":
        return {"fw": arm, "n": i, "stats": {"rtt": value}}
    if style == "fleet":
        return {"fw": arm, "d": i % 10_000, "n": i, "stats": {"rtt": value}}
    if style == "uuid":
        return {"id": str(uuid.uuid5(uuid.NAMESPACE_OID, str(i))), "arm": arm, "reward": value}
    if style == "unit":
        return {"producer": "p", "seq": i, "arm": arm, "unit": f"u{i}", "reward": value}
    return {"producer": "p", "seq": i, "arm": arm, "reward": value}


def payloads(count, size, style="seq"):
    values = np.random.default_rng(0).standard_t(4, count).round(3).tolist()
    items = [item(i, value, style) for i, value in enumerate(values)]
    return items if size == 1 else [items[i : i + size] for i in range(0, count, size)]


@asynccontextmanager
async def stopwatch(count):
    """Yield a dict that gets the rate, the rate per CPU second and the loop's longest hold."""
    result = {"hold": 0.0}

    async def tick():
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.01)
            result["hold"] = max(result["hold"], time.perf_counter() - before - 0.01)

    ticker = asyncio.create_task(tick())
    wall, cpu = time.perf_counter(), time.process_time()
    yield result
    result["rate"] = count / (time.perf_counter() - wall)
    result["cpu"] = count / (time.process_time() - cpu)
    ticker.cancel()


async def bare(broker, folder, count, size, version=aiomqtt.ProtocolVersion.V5):
    properties = Properties(PacketTypes.CONNECT)
    properties.SessionExpiryInterval = 3600
    session = {"clean_start": False, "properties": properties}
    if version != aiomqtt.ProtocolVersion.V5:
        session = {"clean_session": False}
    client = partial(aiomqtt.Client, "127.0.0.1", broker.port, identifier="bare", protocol=version)
    async with client(**session) as first:
        await first.subscribe(topic("rewards"), 1)
    await publish(broker.url, topic("rewards"), payloads(count, size))
    async with stopwatch(count) as result, client(**session) as second:
        async for message in second.messages:
            json.loads(message.payload)
            count -= size
            if not count:
                break
    return result


async def durable(broker, folder, count, size, style="seq", experiments=1):
    names = [f"e{i}" for i in range(experiments)]
    extra = {
        "device": {"sources": (DEVICES,)},
        "fleet": {"sources": (UNITS,), "window": 3600},
        "unit": {"window": 3600},
    }.get(style, {})
    tests = [experiment(name, std=1.5, contamination=1e-4, **extra) for name in names]
    config = configure(folder, *tests, url=broker.url)
    async with Runner(config):
        pass
    backlog = payloads(count // experiments, size, style)
    # In turns, as live experiments would arrive.
    turn = len(backlog) if experiments == 1 else max(1, len(backlog) // 20)
    for start in range(0, len(backlog), turn):
        for name in names:
            where = {"device": "fleet/d1", "fleet": "fleet/d1", "unit": topic("exposures", name)}
            where = where.get(style, topic("rewards", name))
            await publish(broker.url, where, backlog[start : start + turn])
    async with stopwatch(count) as result, Runner(config) as runner:
        await runner.drain()
    assert sum(s.counts.accepted for s in runner.snapshots.values()) == count
    assert not any(s.done for s in runner.snapshots.values())
    return result


CASES = {
    "Bare loop, 1 a message": partial(bare, count=30_000, size=1),
    "Bare loop on MQTT 3.1.1, 1 a message": partial(
        bare, count=30_000, size=1, version=aiomqtt.ProtocolVersion.V311
    ),
    "Bare loop, 100 a message": partial(bare, count=1_000_000, size=100),
    "Runner, 1 a message": partial(durable, count=100_000, size=1),
    "Runner, 1 a message, UUIDs": partial(durable, count=100_000, size=1, style="uuid"),
    "Runner, 1 a message, mapped device": partial(durable, count=100_000, size=1, style="device"),
    "Runner, 1 a message, mapped device with a window": partial(
        durable, count=100_000, size=1, style="fleet"
    ),
    "Runner, 100 a message": partial(durable, count=1_000_000, size=100),
    "Runner, 100 a message, UUIDs": partial(durable, count=500_000, size=100, style="uuid"),
    "Runner, 100 a message, exposures": partial(durable, count=500_000, size=100, style="unit"),
    "Runner, 100 a message, 100 experiments": partial(
        durable, count=1_000_000, size=100, experiments=100
    ),
}


def renewal(experiments=50):
    """CPU milliseconds to commit a reward for one experiment and renew its verdict."""
    names = [f"e{i}" for i in range(experiments)]
    first, *later = payloads(10_005, 10_000)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), *(experiment(n, std=1.5, contamination=0.001) for n in names))
        for payload in (first, *later):
            start = time.process_time()
            bench.step(*(Message(topic("rewards", name), encode(payload)) for name in names))
        elapsed = time.process_time() - start
        bench.intake.close()
    return 1000 * elapsed / experiments


def measure(case):
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder)) as broker:
        return asyncio.run(case(broker, Path(folder)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="only the rows whose name holds this")
    arguments = parser.parse_args()
    print("| Consumer | Items/s | x bare | Per CPU second | x bare | Longest hold of the loop |")
    print("|---|--:|--:|--:|--:|--:|")
    base = None
    for name, case in CASES.items():
        if base and arguments.only not in name:
            continue
        runs = [measure(case) for _ in range(arguments.repeats)]
        rate, cpu = (statistics.median(run[key] for run in runs) for key in ("rate", "cpu"))
        base = base or (rate, cpu)
        hold = 1000 * max(run["hold"] for run in runs)
        print(
            f"| {name} | {round(rate, -2):,.0f} | {rate / base[0]:.1f} | {round(cpu, -2):,.0f} "
            f"| {cpu / base[1]:.1f} | {hold:.0f} ms |",
            flush=True,
        )
    print(f"\nRenewing the state of a two-armed experiment takes {renewal():.1f} ms of CPU.")


if __name__ == "__main__":
    main()
