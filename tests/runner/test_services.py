"""The files in services/, run together, and the commands and vectors that the docs show."""

import asyncio
import hashlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from aiohttp.test_utils import TestClient, TestServer
from msgspec.structs import replace

from services import shop
from streamcatoni.runner.config import load_config
from streamcatoni.runner.live.intake import Intake, Step
from streamcatoni.runner.live.windows import Drained
from streamcatoni.runner.runner import Runner
from streamcatoni.runner.wire.assignment import Split
from tests.brokers import Mosquitto, program
from tests.runner.harness import configure, experiment, listening, publish, topic, until

ROOT = Path(__file__).parents[2]
SERVICES = ROOT / "services"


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


async def test_the_shop_keeps_a_visitors_arm_and_counts_an_order_once(config):
    app = shop.build_shop(replace(config.broker, username="shop"))
    async with Runner(config) as runner, TestClient(TestServer(app)) as browser:
        pages = [await (await browser.get("/")).text() for _ in range(8)]
        assert len({re.search("<button>(.*)</button>", page)[1] for page in pages}) == 1
        for _ in range(2):
            assert (await browser.post(re.search('action="(.*?)"', pages[0])[1])).ok
    counts = runner.snapshots["checkout"].counts
    assert (counts.accepted, counts.duplicates, counts.open_windows) == (9, 1, 1)
    assert app[shop.CLIENT].buffered == 0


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
    assert (snapshot.verdict.best, snapshot.verdict.samples) == ("1.9.0", 2000)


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


def test_the_documented_hash_vectors():
    page = (ROOT / "docs" / "wire-format.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| `(.+?)` \| `(.+?)` \| `(\w{8})` \| `(\w{8})` \| `(\w+)` \|", page)
    assert len(rows) >= 4
    for name, unit, *scores, arm in rows:
        texts = [f"{name}\0{candidate}\0{unit}" for candidate in ("control", "wallet")]
        assert [hashlib.sha256(text.encode()).hexdigest()[:8] for text in texts] == scores
        assert Split(name, ["control", "wallet"]).arm(unit) == arm
