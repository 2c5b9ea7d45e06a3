"""The runner's memory under long load and behind a backlog, and its time to restart.

The load is an hour of 1,000 items a second, ten times a usual 100, sent as fast as it is taken.
A third is numbered rewards, a third rewards with UUIDs, and a third exposures and rewards of
units whose windows keep closing. Linux only.

    python -m benchmarks.runner_soak [--items 3600000] [--backlog 1000000]
"""

import argparse
import asyncio
import json
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np

from benchmarks.runner_speed import payloads
from streamcatoni.runner.client.client import Client
from streamcatoni.runner.live.intake import Intake
from tests.brokers import Mosquitto, program
from tests.runner.harness import Service, configure, experiment, publish, topic, until

ROUND = 3000
EQUAL_ARMS = {"std": 1.5, "contamination": 1e-4}


def seconds_to_open(config):
    start = time.perf_counter()
    Intake(config).close()
    return time.perf_counter() - start


async def soak(broker, folder, items):
    tests = [experiment(name, **EQUAL_ARMS) for name in ("numbered", "uuids")]
    tests.append(experiment("units", window=2, grace=1, **EQUAL_ARMS))
    config = configure(folder, *tests, url=broker.url)
    rng, rounds, third = np.random.default_rng(0), items // ROUND, ROUND // 3
    print("| Minutes of load | Items | Memory | State file |\n|--:|--:|--:|--:|")
    with Service(config) as service:
        await service.start()
        async with Client(broker.url, "numbered") as numbered, Client(broker.url, "units") as units:
            for turn in range(1, rounds + 1):
                values = rng.standard_t(4, third).tolist()
                await numbered.reward_many(values, arms=["a", "b"] * (third // 2))
                rows = [
                    {"id": str(uuid.uuid4()), "arm": "ab"[i % 2], "reward": value}
                    for i, value in enumerate(values)
                ]
                await publish(broker.url, topic("rewards", "uuids"), [rows])
                for i, value in enumerate(values[: third // 2]):
                    units.expose(f"{turn}-{i}")
                    units.reward(value, unit=f"{turn}-{i}")
                await asyncio.gather(numbered.flush(), units.flush())
                if turn % (rounds // 6) == 0:
                    disk = config.state.stat().st_size / 1e6
                    print(
                        f"| {turn * ROUND / 60_000:.0f} | {turn * ROUND:,} "
                        f"| {service.memory():.0f} MB | {disk:.0f} MB |",
                        flush=True,
                    )
        service.kill()
    print(f"\nAfter a kill the state opens in {seconds_to_open(config):.2f} s.\n")


async def backlog(broker, folder, count, size):
    config = configure(folder, experiment(**EQUAL_ARMS), url=broker.url)
    with Service(config) as service:
        await service.start()
        idle = service.memory()
        await service.stop()
        lines = [json.dumps(payload) for payload in payloads(count, size)]
        command = [program("mosquitto_pub"), "-h", "127.0.0.1", "-p", str(broker.port), "-q", "1"]
        # mosquitto_pub takes a packet number that has wrapped around for its last.
        for start in range(0, len(lines), 50_000):
            sender = await asyncio.create_subprocess_exec(
                *command, "-t", topic("rewards"), "-l", stdin=asyncio.subprocess.PIPE
            )
            await sender.communicate("\n".join([*lines[start : start + 50_000], ""]).encode())
        await service.start()
        async with Client(broker.url, "test") as watcher:
            await until(lambda: watcher.state["accepted"] == count, limit=900)
        print(
            f"| {count:,} | {size} | {idle:.0f} MB | {service.memory('VmHWM'):.0f} MB |", flush=True
        )


def on_a_broker(measure, *arguments):
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder)) as broker:
        asyncio.run(measure(broker, Path(folder), *arguments))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=3_600_000)
    parser.add_argument("--backlog", type=int, default=1_000_000)
    arguments = parser.parse_args()
    on_a_broker(soak, arguments.items)
    print("| Backlog | Rewards a message | Memory when idle | Peak |\n|--:|--:|--:|--:|")
    for size in (1000, 1):
        on_a_broker(backlog, arguments.backlog, size)


if __name__ == "__main__":
    main()
