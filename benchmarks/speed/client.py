"""The client's calls, from one thread and from four, while its loop packs and sends beside them."""

import asyncio
import json
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from hashlib import sha256
from pathlib import Path

from benchmarks.speed.timing import Table

PAHO = "paho, a message each"
HASH = "one SHA-256, modulo 2"


@contextmanager
def _serving(url: str):
    """Yield two clients on a loop in another thread, and a way to wait for both to be empty."""
    from streamcatoni.runner import Client

    loop, stack = asyncio.SelectorEventLoop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    try:
        clients = [run(stack.enter_async_context(Client(url, n))) for n in ("even", "ramp")]
        yield *clients, lambda: [run(client.flush()) for client in clients]
    finally:
        run(stack.aclose())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def client(most: int) -> Iterator[Table]:
    import paho.mqtt.client as paho

    from tests.brokers import Mosquitto
    from tests.runner.harness import Service, configure, experiment

    calls = min(most, 40_000)
    units = [f"user-{i}" for i in range(calls)]
    ramp = {"window": 3600, "control": "a", "traffic": 0.5, "weights": {"a": 3, "b": 1}}
    tests = experiment("even"), experiment("ramp", **ramp)
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder)) as broker,
        # In a process of its own, so that its time is not counted.
        Service(configure(Path(folder), *tests, url=broker.url)) as service,
        ThreadPoolExecutor(4) as pool,
    ):
        asyncio.run(service.start())
        plain = paho.Client(paho.CallbackAPIVersion.VERSION2)
        plain.connect("127.0.0.1", broker.port)
        plain.loop_start()

        def publish(unit: str) -> None:
            plain.publish("unread", json.dumps({"unit": unit, "reward": 1.5}))

        def bucket(unit: str) -> str:
            return "ab"[sha256(f"even\0{unit}".encode()).digest()[0] % 2]

        def spread(call: Callable[[str], object], threads: int, then=lambda: None, share=1.0):
            def part(start: int) -> None:
                for unit in units[start : int(share * calls) : threads]:
                    call(unit)

            return lambda: (list(pool.map(part, range(threads))), then())

        with _serving(broker.url) as (even, ramped, flush):
            assigning = Table("`Client.assign`", "call")
            reporting = Table("`Client.reward` and `expose`", "call, until the runner has it")
            for threads, case in ((1, "1 thread"), (4, "4 threads")):
                ours = {"Even": even.assign, "Weights and traffic": ramped.assign}
                ours = {name: spread(call, threads) for name, call in ours.items()}
                assigning.time(case, ours, {HASH: spread(bucket, threads)}, calls)
                ours = {
                    "Reward of an arm": lambda _: even.reward(1.5, arm="a"),
                    "Reward of a unit": lambda unit: ramped.reward(1.5, unit=unit),
                    "Exposure": ramped.expose,
                }
                ours = {name: spread(call, threads, flush) for name, call in ours.items()}
                peers = {PAHO: spread(publish, threads, share=0.1)}
                reporting.time(case, ours, peers, calls, shares={PAHO: 0.1})
        plain.disconnect()
        plain.loop_stop()
    yield assigning
    yield reporting
