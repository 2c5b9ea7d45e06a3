"""The files in services/, run together, and the commands and vectors that the docs show."""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import aiomqtt
import pytest
from msgspec.structs import replace

from streamcatoni.runner.config import load_config
from streamcatoni.runner.live.clock import Drained
from streamcatoni.runner.live.intake import Intake, Step
from streamcatoni.runner.runner import Runner
from streamcatoni.runner.storage.database import Store
from streamcatoni.runner.transport.dialer import Dialer
from streamcatoni.runner.wire.sources import SourceConfig
from tests.brokers import SERVICES, Mosquitto, program
from tests.runner.harness import configure, experiment, listening, publish, topic, totals, until

ROOT = Path(__file__).parents[2]


@pytest.fixture
def config(tmp_path, monkeypatch):
    """The example configuration, on a broker with the example's settings and access list."""
    monkeypatch.setenv("STREAMCATONI_PASSWORD", "test")
    passwords = tmp_path / "passwords"
    passwords.write_text("".join(f"{name}:test\n" for name in ("runner", "shop", "fleet", "d1")))
    subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True)
    settings = re.sub(
        r"(?m)^(listener|persistence_location) .*", "", (SERVICES / "mosquitto.conf").read_text()
    )
    settings = settings.replace("/mosquitto/config/passwords", str(passwords))
    with Mosquitto(tmp_path, settings.replace("/mosquitto/config", str(SERVICES))) as broker:
        example = load_config(SERVICES / "experiment.toml")
        yield replace(
            example, state=tmp_path / "state.db", broker=replace(example.broker, url=broker.url)
        )


def login(name):
    return {"username": name, "password_env": "STREAMCATONI_PASSWORD"}


async def test_the_fleet_finds_the_faster_firmware(config):
    arguments = ["--broker", config.broker.url, "--username", "fleet", "--seconds", "0"]
    async with Runner(config):
        fleet = await asyncio.create_subprocess_exec(
            sys.executable, SERVICES / "fleet.py", *arguments
        )
        assert await fleet.wait() == 0
    intake = Intake(config)
    later = time.time() + 4000
    outcome = intake.step(Step(later, drained={"firmware": Drained(later)}))
    intake.close()
    snapshot = outcome.reports["firmware"].snapshot
    assert (snapshot.verdict.best, snapshot.verdict.samples) == ("1.9.0", 600)


async def test_the_access_list_admits_devices_and_keeps_forgers_from_the_state(config, caplog):
    url, reading = config.broker.url, {"boot": 1, "n": 1, "stats": {"rtt_ms": 41.5}}
    async with Runner(config) as runner:
        await publish(url, "sensors/wifi/d1/status", [reading], **login("d1"))
        await publish(url, "sensors/wifi/d2/status", [reading], **login("d1"))
        await publish(url, topic("state", "checkout"), [b"forged"], retain=True, **login("shop"))
        async with listening(url, topic("state", "checkout"), **login("shop")) as heard:
            await until(lambda: heard)
        await runner.drain()
    assert json.loads(heard[0].payload)["status"] == "running"
    assert runner.snapshots["sensors"].counts.accepted == 1
    assert caplog.text.count("the broker refused") == 2


async def test_mosquitto_pub_and_sub_drive_an_experiment_as_the_docs_show(broker, tmp_path):
    for name in ("mosquitto_pub", "mosquitto_sub", "bash"):
        program(name)
    page = (ROOT / "docs" / "wire-format.md").read_text(encoding="utf-8")
    script = re.search(r"```sh\n(.*?)```", page, re.S)[1].replace("1883", str(broker.port))
    checkout = experiment("checkout", arms=("control", "wallet"), std=20)
    async with Runner(configure(tmp_path, checkout, url=broker.url)):
        # A home without a ~/.config/mosquitto_pub that could name another broker.
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        shell = await asyncio.create_subprocess_exec(
            "bash", "-ec", script, stdout=subprocess.PIPE, env=environment
        )
        output, _ = await shell.communicate()
    state = json.loads(output.splitlines()[-1])
    assert (shell.returncode, state["status"], state["best"]) == (0, "winner", "wallet")


@pytest.mark.parametrize("limit", ["max_qos 0", "acl_file {acl}"])
async def test_the_bridge_brings_devices_from_a_broker_that_the_runner_cannot_use(limit, tmp_path):
    (acl := tmp_path / "acl").write_text("pattern readwrite sensors/#\n")
    theirs = Mosquitto(tmp_path / "theirs", f"allow_anonymous true\n{limit.format(acl=acl)}\n")
    bridge = re.sub(r"(?m)^bridge_capath .*", "", (SERVICES / "bridge.conf").read_text())
    bridge = bridge.replace("devices.example.com:8883", f"127.0.0.1:{theirs.port}")
    settings = re.sub(
        r"(?m)^(listener|persistence_location|\w+_file|allow_anonymous) .*",
        "",
        (SERVICES / "mosquitto.conf").read_text(),
    )
    keys = {"arm": "topic[1]", "reward": "$.rtt", "id": "$.n", "independent": True}
    test = experiment(sources=(SourceConfig(topic="sensors/+/+/status", **keys),))
    with theirs, Mosquitto(tmp_path / "ours", f"allow_anonymous true\n{settings}{bridge}") as ours:
        with pytest.raises(ConnectionError, match=r"only QoS 0|may not write"):
            await Runner(configure(tmp_path / "direct", test, url=theirs.url)).run()
        config = configure(tmp_path, test, url=ours.url)
        async with Runner(config):
            pass
        device = aiomqtt.Client("127.0.0.1", theirs.port)
        async with listening(ours.url, "sensors/#") as heard, device:
            while not heard:
                await device.publish("sensors/a/d1/status", '{"n": 0, "rtt": 2}')
                await asyncio.sleep(0.05)
            for n in range(1, 300):
                await device.publish("sensors/a/d1/status", f'{{"n": {n}, "rtt": 2}}')
            await until(lambda: b"299" in heard[-1].payload)
        # Sent at QoS 0, they still outlive a runner that dies before it has committed them.
        store = Store(config.state)
        store.close()
        async with Dialer(config.broker).connect(store.client_id, keep_session=True) as link:
            assert await link.receive(60)
        async with Runner(config) as runner:
            pass
    assert totals(runner.snapshots["test"])["a"] == (300, 600)
