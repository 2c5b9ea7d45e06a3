"""Rewards through kills, restarts, cut connections and lost sessions.

Rewards are whole numbers, so the sums are exact. They come from this package's client, which
resends what the runner has not acknowledged: in arrays, or one by one from four threads. Or they
come from a plain publisher that sends each once with an id. The plain one shows that the runner
alone loses nothing, so it is spared the faults in which a broker loses what it confirmed. In a
last run it is not spared a lost session, and the verdict must then say so. mosquitto takes packets
of at most 128 KiB throughout.

    python -m benchmarks.faults [--rewards 1000000] [--broker mosquitto]
"""

import argparse
import asyncio
import logging
import signal
import tempfile
from collections import Counter
from contextlib import AsyncExitStack, suppress
from itertools import cycle
from pathlib import Path

import numpy as np

from streamcatoni.runner.client.client import Client
from streamcatoni.runner.storage.saved import read_state
from tests.brokers import ALL_KINDS, KINDS, Proxy, start_broker
from tests.runner.harness import Service, configure, experiment, publish, topic, totals, until

FAULTS = {
    "runner kills": 20,
    "broker restarts": 5,
    "broker kills": 2,
    "cut connections": 5,
    "lost sessions": 2,
}
ARMS = ("a", "b", "c")
CLIENTS = 3
THREADS = 4
MESSAGE = 100


def make_rewards(count):
    """The arms are equal, so that every fault strikes an experiment that is still running."""
    rng = np.random.default_rng(0)
    arms = rng.integers(len(ARMS), size=count)
    return np.array(ARMS)[arms], np.ceil(rng.lognormal(4, 1, count))


def expected_totals(arms, values):
    return {arm: (int((arms == arm).sum()), values[arms == arm].sum()) for arm in ARMS}


def survivable(faults, kind, sender):
    if sender != "plain":
        return faults
    spared = {"broker kills", "lost sessions"}
    if kind == "embedded":  # It has no disk.
        spared.add("broker restarts")
    return {fault: count for fault, count in faults.items() if fault not in spared}


class Stage:
    """A broker, a runner that reaches it through a proxy, and the ways to send to them."""

    def __init__(self, broker, proxy, service, arms, values):
        self.broker, self.proxy, self.service = broker, proxy, service
        self.arms, self.values = arms, values
        self.rng = np.random.default_rng(2)
        self.clients = []
        self.in_flight = 0

    async def strike(self, fault):
        if fault == "runner kills":
            self.service.kill()
            await self.service.start()
        elif fault == "lost sessions":
            self.service.kill()
            await asyncio.to_thread(self.broker.forget)
            await self.service.start()
        elif fault == "cut connections":
            self.proxy.cut()
        else:
            await asyncio.to_thread(self.broker.kill if "kills" in fault else self.broker.stop)
            await asyncio.to_thread(self.broker.start)

    async def by_client(self, part, fault, send=None):
        sending = asyncio.create_task((send or self._send)(self.arms[part], self.values[part]))
        if fault is not None:
            # Strike once the runner is at work on this part, at a random depth.
            depth = part[0] + self.rng.uniform(0, 0.5) * len(part)
            while not sending.done() and sum(c.acknowledged for c in self.clients) <= depth:
                await asyncio.sleep(0)
            self.in_flight += any(client.buffered for client in self.clients)
            await self.strike(fault)
        await until(sending.done)
        sending.result()

    async def _send(self, arms, values):
        """Send small messages in turn from each client, and wait for the runner only at the end."""
        for start, client in zip(range(0, len(values), MESSAGE), cycle(self.clients)):
            part = slice(start, start + MESSAGE)
            await client.reward_many(values[part], arms=arms[part])
            with suppress(TimeoutError):
                async with asyncio.timeout(0):
                    await client.flush()
        for client in self.clients:
            await client.flush()

    async def by_threads(self, part, fault):
        await self.by_client(part, fault, self._send_from_threads)

    async def _send_from_threads(self, arms, values):
        """Let several threads share one client, as the plain routes of a web framework do."""
        client = self.clients[0]

        def report(share):
            for arm, value in zip(arms[share].tolist(), values[share].tolist(), strict=True):
                client.reward(value, arm=arm)

        shares = [slice(first, None, THREADS) for first in range(THREADS)]
        await asyncio.gather(*(asyncio.to_thread(report, share) for share in shares))
        await client.flush()

    async def by_plain(self, part, fault):
        """Queue a part while the runner is frozen, and strike a moment into its work on it."""
        signal_runner, sent = self.service.process.send_signal, part[-1] + 1
        items = [{"id": i, "arm": self.arms[i], "reward": self.values[i]} for i in part.tolist()]
        signal_runner(signal.SIGSTOP)
        messages = [items[i : i + MESSAGE] for i in range(0, len(items), MESSAGE)]
        await publish(self.broker.url, topic("rewards"), messages)
        signal_runner(signal.SIGCONT)
        if fault is not None:
            await asyncio.sleep(self.rng.uniform(0, 2e-6) * len(part))
            signal_runner(signal.SIGSTOP)
            self.in_flight += self.snapshot().counts.accepted < sent
            await self.strike(fault)
            self.service.process.send_signal(signal.SIGCONT)
        # A marker that is rejected, so that a loss shows in the table and not as a wait.
        markers = self.snapshot().counts.rejected
        await publish(self.broker.url, topic("rewards"), [{"producer": "mark", "seq": markers}])
        while self.snapshot().counts.rejected == markers:
            await asyncio.sleep(0.1)

    def snapshot(self):
        assert self.service.process.poll() is None, self.service.log.read_text()
        return read_state(self.service.config.state).snapshots["test"]


async def run(kind, sender, folder, arms, values, faults):
    """Return the final snapshot, and how many faults struck with rewards on their way."""
    schedule = np.random.default_rng(1).permutation(list(Counter(faults).elements())).tolist()
    parts = np.array_split(np.arange(len(values)), len(schedule) + 1)
    test = experiment(arms=ARMS, std=160.0, contamination=0)
    async with AsyncExitStack() as stack:
        broker = stack.enter_context(start_broker(kind, folder, "max_packet_size 131072\n"))
        proxy = stack.enter_context(Proxy(broker.port))
        service = stack.enter_context(Service(configure(folder, test, url=proxy.url)))
        await service.start()
        stage = Stage(broker, proxy, service, arms, values)
        for _ in range({"client": CLIENTS, "threads": 1, "plain": 0}[sender]):
            stage.clients.append(await stack.enter_async_context(Client(proxy.url, "test")))
        for part, fault in zip(parts, [*schedule, None], strict=True):
            await getattr(stage, f"by_{sender}")(part, fault)
        return stage.snapshot(), stage.in_flight


def runs(kind):
    """Yield each sender with its faults."""
    yield from (("client", FAULTS), ("threads", FAULTS))
    spared = survivable(FAULTS, kind, "plain")
    yield from (("plain", spared), ("plain", spared | {"lost sessions": 1}))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rewards", type=int, default=1_000_000)
    parser.add_argument("--broker", choices=ALL_KINDS, action="append")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    arms, values = make_rewards(arguments.rewards)
    expected = expected_totals(arms, values)
    print(
        f"| Broker | Sender | {' | '.join(fault.capitalize() for fault in FAULTS)} "
        "| With rewards in flight | Lost | Doubled | Repeats dropped | Counts and sums | Verdict |"
        f"\n|---|---|{'--:|' * 9}---|---|"
    )
    sound = True
    for kind in arguments.broker or KINDS:
        for sender, faults in runs(kind):
            with tempfile.TemporaryDirectory() as folder:
                snapshot, hits = asyncio.run(run(kind, sender, Path(folder), arms, values, faults))
            found = totals(snapshot)
            surplus = [found[arm][0] - expected[arm][0] for arm in ARMS]
            voids = ", ".join(f.code for f in snapshot.verdict.findings if f.voids)
            may_lose = sender == "plain" and "lost sessions" in faults and "lost_session" in voids
            sound &= found == expected or (may_lose and max(surplus) <= 0)
            print(
                f"| {kind} | {sender} | {' | '.join(str(faults.get(f, 0)) for f in FAULTS)} "
                f"| {hits} | {-sum(min(0, n) for n in surplus):,} "
                f"| {sum(max(0, n) for n in surplus):,} | {snapshot.counts.duplicates:,} "
                f"| {'as sent' if found == expected else 'different'} | {voids or 'certified'} |",
                flush=True,
            )
    raise SystemExit(0 if sound else 1)


if __name__ == "__main__":
    main()
