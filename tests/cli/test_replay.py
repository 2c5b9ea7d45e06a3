import asyncio
import json
import os
import signal
import subprocess

import numpy as np
import pytest

from streamcatoni.cli import local_service
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.files.samples import TableOptions, open_samples
from streamcatoni.runner.config import BrokerConfig, ExperimentConfig
from tests.brokers import Mosquitto, program
from tests.files.rows import pairs, ramp, shop
from tests.runner.traffic import connect

COLUMNS = ("--arm", "arm", "--reward", "value")
ASSUMED = ("--std", 1, "--contamination", 0.01)


def export(path, means, n, forged=0):
    """A file sorted by arm, whose first `forged` rows are huge."""
    values = np.random.default_rng(0).normal(np.repeat(list(means.values()), n))
    values[:forged] = 1e6
    rows = zip(np.repeat(list(means), n), values, strict=True)
    path.write_text("arm,value\n" + "".join(f"{arm},{value}\n" for arm, value in rows))
    return path


@pytest.fixture
def file(tmp_path):
    return export(tmp_path / "sorted.csv", {"old": 0.0, "new": 0.4}, 5000, forged=50)


@pytest.fixture
def replay(invoke):
    def run(file, *args, **options):
        result = invoke("replay", file, *COLUMNS, *ASSUMED, "--json", *args, **options)
        return json.loads(result.stdout)

    return run


def test_it_stops_where_an_experiment_fed_row_by_row_does(replay, file):
    result = replay(file)
    experiment = Experiment(["new", "old"], std=1, contamination=0.01)
    with open_samples(
        file, TableOptions(arm="arm", reward="value"), {"contamination": 0}, 0
    ) as rows:
        for arm, reward in pairs(rows.batches):
            if not experiment.done:
                experiment.observe(arm, reward)
    assert (result["status"], result["best"], result["certified"]) == ("winner", "new", True)
    assert result["samples"] == pytest.approx(experiment.samples, rel=0.11)
    assert result["accepted"] == result["samples"] < result["rows"] / 4
    assert result["plain_mean_pick"] == "old"


def test_the_seed_alone_decides_the_result(replay, file):
    first = replay(file, "--seed", 7)
    assert first == replay("-", "--seed", 7, input=file.read_bytes())
    assert first["arms"] != replay(file, "--seed", 8)["arms"]


def test_in_order_sends_the_rows_as_they_stand(replay, file):
    result = replay(file, "--in-order", "--max-samples", 3000)
    assert (result["best"], result["seed"]) == (None, None)
    assert (result["arms"]["old"]["n"], result["arms"]["new"]["n"]) == (3000, 0)


def test_a_file_that_runs_out_is_inconclusive(invoke, tmp_path):
    file = export(tmp_path / "tied.csv", {"a": 0, "b": 0}, 150)
    file.write_text(file.read_text() + "a,NA\n")
    text = invoke("replay", file, *COLUMNS, *ASSUMED, "--plot", tmp_path / "plot.png").stdout
    assert text.startswith("Inconclusive (300 samples")
    assert "Replayed 300 of 300 rows, shuffled with seed 0. Skipped 1 row" in text
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("args", "best"),
    [
        (["--minimize"], "old"),
        (["--adversary", "strong", "--control", "old"], "new"),
        (["--rule", "paper"], "new"),
    ],
)
def test_the_comparison_options_reach_the_runner(replay, tmp_path, args, best):
    result = replay(export(tmp_path / "far.csv", {"old": 0, "new": 3}, 3000), *args)
    assert result["best"] == best
    assert result["certified"] == ("paper" not in args)
    assert (result["control"] == "old") == ("--control" in args)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--std", 1], "--contamination"),
        ([*ASSUMED, "--control", "older"], "'older'"),
        ([*ASSUMED, "--username", "me"], "--username needs --broker"),
        ([*ASSUMED, "--broker", "http://127.0.0.1"], "mqtt://"),
    ],
)
def test_bad_input_is_named(invoke, file, args, message):
    assert message in invoke("replay", file, *COLUMNS, *args, code=2).stderr


async def retained(port):
    """The topics with a retained message. They all come before the echo of a later one."""
    topics = []
    async with connect(port) as client:
        await client.subscribe("#")
        await client.publish("marker")
        async for message in client.messages:
            if message.topic.value == "marker":
                break
            topics.append(message.topic.value)
    return topics


@pytest.mark.parametrize("interrupted", [False, True])
async def test_a_given_broker_carries_the_rows_and_is_left_clean(
    launch, scratch, tmp_path, interrupted
):
    gap, n = (0, 100_000) if interrupted else (1, 500)
    file = export(tmp_path / "rows.csv", {"a": 0, "b": gap}, n)
    with Mosquitto(tmp_path) as broker:
        async with connect(broker.port) as witness:
            await witness.subscribe("team/+/replay/rewards")
            options = ("--std", 1, "--contamination", 0, "--broker", broker.url, "--prefix", "team")
            process = launch("replay", file, *COLUMNS, *options)
            async with asyncio.timeout(120):
                # The runner's own probe is an empty list.
                first = await anext(x async for x in witness.messages if x.payload != b"[]")
        assert json.loads(first.payload)[0]["arm"] in "ab"
        if interrupted:
            os.killpg(process.pid, signal.SIGINT)
        out, err = await asyncio.to_thread(process.communicate)
        assert process.returncode == interrupted and "Traceback" not in err
        assert out.startswith("Winner: b") != interrupted
        assert await retained(broker.port) == []
    assert not list(scratch.iterdir())


def test_it_logs_in_with_a_password_from_the_environment(invoke, replay, tmp_path):
    file, passwords = export(tmp_path / "far.csv", {"a": 0, "b": 3}, 200), tmp_path / "passwords"
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", passwords, "me", "right"], check=True)
    with Mosquitto(tmp_path, f"password_file {passwords}\n") as broker:
        login = ("--broker", broker.url, "--username", "me", "--password-env", "SECRET")
        assert replay(file, *login, env={"SECRET": "right"})["best"] == "b"
        refused = invoke("replay", file, *COLUMNS, *ASSUMED, *login, env={"SECRET": "xyz"}, code=2)
    assert "authorized" in refused.stderr and "xyz" not in refused.output


async def test_a_broker_that_goes_away_ends_the_replay(tmp_path, monkeypatch):
    monkeypatch.setattr(local_service, "_PATIENCE", 0.5)
    experiment = ExperimentConfig(name="x", arms=("a", "b"), std=1, contamination=0)
    with Mosquitto(tmp_path) as broker, pytest.raises(ConnectionError, match="no progress"):
        async with local_service.start_service(experiment, BrokerConfig(url=broker.url)) as running:
            broker.stop()
            await running.send(["a"], np.ones(1))


def test_a_ramp_needs_its_time_column(invoke, tmp_path):
    ramp(2000).to_csv(path := tmp_path / "ramp.csv", index=False)
    arguments = ("replay", path, *COLUMNS, "--contamination", 0, "--json")
    blind = json.loads(invoke(*arguments).stdout)
    assert (blind["best"], blind["certified"]) == (None, False)
    assert "possible_ramp" in [finding["code"] for finding in blind["findings"]]
    for order in (["--time", "time"], ["--in-order"]):
        timed = json.loads(invoke(*arguments, *order).stdout)
        assert timed["certified"] and timed["best"] != "worse"


def test_units_lost_from_one_arm_void_the_replay(replay, tmp_path):
    path = export(tmp_path / "lost.csv", {"a": 0, "b": 3}, 500)
    result = replay(path, "--weights", "a=2,b=3")
    assert (result["best"], result["certified"]) == (None, False)


def test_a_guardrail_travels_with_each_row(invoke, tmp_path):
    shop(4000).to_csv(path := tmp_path / "shop.csv", index=False)
    guarded = ("--control", "old", "--metric", "refund,minimize,bounds=0:1,tolerance=0.05")
    arguments = (*COLUMNS, "--contamination", 0, "--covariate", "before", *guarded, "--json")
    result = json.loads(invoke("replay", path, *arguments).stdout)
    assert (result["best"], result["metrics"]["refund"]["new"]["status"]) == ("old", "harmed")
