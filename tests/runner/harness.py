"""Ways to drive a runner: without a network, through a broker, and as a process."""

import asyncio
import json
import secrets
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import msgspec

from streamcatoni.runner.config import BrokerConfig, Config, ExperimentConfig
from streamcatoni.runner.live.clock import Drained
from streamcatoni.runner.live.intake import Intake, Step
from streamcatoni.runner.transport.dialer import Dialer
from streamcatoni.runner.wire.items import Message


def experiment(name="test", **changes):
    settings = {"arms": ("a", "b"), "std": 1.0, "contamination": 0.01}
    return ExperimentConfig(name=name, **settings | changes)


def configure(folder, *experiments, url="mqtt://127.0.0.1:1", **broker):
    return Config(
        state=folder / "state.db",
        broker=BrokerConfig(url=url, **broker),
        experiments=experiments or (experiment(),),
    )


def encode(payload):
    return payload if isinstance(payload, bytes) else json.dumps(payload).encode()


def topic(leaf, name="test"):
    return f"streamcatoni/{name}/{leaf}"


class Bench:
    """An intake fed by hand, on a clock that the test sets."""

    def __init__(self, folder, *experiments):
        self.config = configure(folder, *experiments)
        self.now = 1_000_000.0
        self.intake = Intake(self.config, self.now)
        self.reports = {}
        self.step()

    def step(self, *messages, **more):
        outcome = self.intake.step(Step(self.now, messages, refresh=True, **more))
        self.reports |= outcome.reports
        return outcome

    def send(self, *payloads, to="rewards", retained=False):
        """Commit the payloads as one batch. `to` is a whole topic, or the last level of one."""
        where = to if "/" in to else topic(to)
        return self.step(*(Message(where, encode(payload), retained) for payload in payloads))

    def drain(self, seconds, **more):
        """Let time pass with no backlog."""
        self.now += seconds
        return self.step(drained={"test": Drained(self.now, **more)})

    def restart(self):
        self.intake.close()
        self.intake = Intake(self.config, self.now)
        return self.step()

    def reload(self, *experiments, **broker):
        config = configure(self.config.state.parent, *experiments, **broker)
        self.intake.reload(config, self.now)
        self.config = config
        return self.step()

    @property
    def codes(self):
        return {finding.code for finding in self.snapshot.verdict.findings}

    @property
    def snapshot(self):
        return self.reports["test"].snapshot

    @property
    def counts(self):
        return self.snapshot.counts

    @property
    def totals(self):
        return totals(self.snapshot)


def totals(snapshot):
    """Each arm's count and sum."""
    return {name: (a.n, round(a.n * a.raw_mean, 3)) for name, a in snapshot.verdict.arms.items()}


def connect(url, **broker):
    dialer = Dialer(BrokerConfig(url=url, **broker))
    return dialer.connect(f"t{secrets.token_hex(6)}", keep_session=False)


async def publish(url, where, payloads, *, retain=False, **broker):
    """Publish at QoS 1, and wait until the broker has confirmed it all."""
    async with connect(url, **broker) as link:
        for payload in payloads:
            link.publish(where, encode(payload), retain=retain)
            while link.unconfirmed >= 20:
                await link.receive(None)
        while link.unconfirmed:
            await link.receive(None)


@asynccontextmanager
async def listening(url, *filters, **broker):
    """Yield a list that fills with the messages on `filters`."""
    heard = []

    async def listen(link):
        while True:
            heard.extend(await link.receive(None))
            link.acknowledge()

    async with connect(url, **broker) as link:
        task = asyncio.create_task(listen(link))
        try:
            await link.subscribe(filters)
            yield heard
        finally:
            task.cancel()


async def until(condition, limit=120):
    """Wait for a condition. The limit only keeps a failure from hanging."""
    async with asyncio.timeout(limit):
        while not condition():
            await asyncio.sleep(0.02)


class Service:
    """`streamcatoni run` in a process of its own."""

    def __init__(self, config):
        self.path = config.state.with_name("experiment.toml")
        self.log = config.state.with_name("runner.log")
        self.process = None
        self.write(config)

    def write(self, config):
        self.config = config
        self.path.write_text(_toml(msgspec.to_builtins(config, enc_hook=str)))

    async def reload(self, config=None):
        """Send SIGHUP, and return the line in which it says what became of the file."""

        def answers():
            assert self.process.poll() is None, self.log.read_text()
            return [line for line in self.log.read_text().splitlines() if " reloaded" in line]

        if config is not None:
            self.write(config)
        before = len(answers())
        self.process.send_signal(signal.SIGHUP)
        await until(lambda: len(answers()) > before)
        return answers()[-1]

    async def start(self):
        """Start it, and wait until it has subscribed."""
        self.launch()
        await until(lambda: "subscribed" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def launch(self):
        command = [sys.executable, "-m", "streamcatoni", "run", str(self.path), "--json"]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)

    def kill(self):
        assert self.process.poll() is None, self.log.read_text()
        self.process.kill()
        self.process.communicate()

    async def stop(self):
        """Send SIGTERM, and return the final states."""
        self.process.send_signal(signal.SIGTERM)
        output, _ = await asyncio.to_thread(self.process.communicate)
        assert self.process.returncode == 0, self.log.read_text()
        return json.loads(output)["experiments"]

    def memory(self, field="VmRSS"):
        """Resident memory in MB, or its peak with "VmHWM". Linux only."""
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process is not None and self.process.poll() is None:
            self.kill()


def _toml(value, top=True):
    """A configuration as TOML, with inline tables."""
    if isinstance(value, dict):
        pairs = [f'"{key}" = {_toml(x, False)}' for key, x in value.items() if x is not None]
        return "\n".join(pairs) if top else f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_toml(x, False) for x in value)}]"
    return json.dumps(value)
