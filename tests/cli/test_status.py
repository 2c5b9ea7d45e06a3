import asyncio
import json

import pytest

from streamcatoni.runner.config import load_config
from streamcatoni.runner.embedded import EmbeddedBroker
from streamcatoni.runner.runner import Runner
from tests.runner.traffic import publish, send

EXPERIMENT = '[[experiment]]\nname = "{}"\narms = ["a", "b"]\nstd = 1\ncontamination = 0.01\n'


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "experiment.toml"
    with EmbeddedBroker() as broker:
        head = f'state = "state.db"\n[broker]\nurl = "{broker.url}"\n'
        path.write_text(head + EXPERIMENT.format("checkout"))
        yield path


async def test_it_agrees_with_the_runner_while_it_runs_and_afterwards(invoke, config, tmp_path):
    async with Runner(load_config(config)) as runner:
        await send(runner, "checkout", {"a": 0, "b": 1}, 20)
        await publish(runner, "checkout", b"{broken")
        await send(runner, "checkout", {"a": 0, "b": 1}, 300, seed=1)
        during = json.loads((await asyncio.to_thread(invoke, "status", config, "--json")).stdout)
        published = json.loads(json.dumps(runner.snapshots["checkout"].to_dict()))
    assert during == {"live": True, "experiments": {"checkout": published}}
    stored = (tmp_path / "state.db").read_bytes()
    files = "--plot", tmp_path / "plot.svg", "--report", tmp_path / "report.html"
    text = invoke("status", config, *files).stdout
    assert text.startswith("No runner is using")
    assert "[checkout]\nWinner: b (640 samples, certified)" in text
    assert "640 accepted, 0 duplicates, 1 rejected, 0 missing.\n" in text
    assert "1 item was rejected for unreadable JSON." in text
    assert "Traffic: All units get 'b'." in text
    report = (tmp_path / "report.html").read_text()
    assert "b is the best arm" in report and "No runner was running" in report
    assert "Intervals over time" in (tmp_path / "plot.svg").read_text()
    assert (tmp_path / "state.db").read_bytes() == stored


async def test_an_experiment_added_since_has_not_started(invoke, config, tmp_path):
    async with Runner(load_config(config)):
        config.write_text(config.read_text() + EXPERIMENT.format("later"))
    assert "[later]\nNot started" in invoke("status", config).stdout
    only = json.loads(invoke("status", config, "--experiment", "later", "--json").stdout)
    assert only == {"live": False, "experiments": {"later": None}}
    plot = ("--plot", tmp_path / "plot.png")
    assert "pass --experiment" in invoke("status", config, *plot, code=2).stderr
    assert "not started" in invoke("status", config, "--experiment", "later", *plot, code=2).stderr
    assert "'checkout', 'later'" in invoke("status", config, "--experiment", "x", code=2).stderr


def test_before_any_run_it_says_so_and_creates_nothing(invoke, config, tmp_path):
    assert "streamcatoni run" in invoke("status", config, code=2).stderr
    assert list(tmp_path.iterdir()) == [config]
