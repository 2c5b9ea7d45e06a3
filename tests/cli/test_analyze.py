import contextlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from streamcatoni import analyze
from streamcatoni.cli.main import main
from streamcatoni.experiment.metric import Metric
from tests.files.rows import shop

SETTINGS = "--arm arm --reward value --std 1 --contamination 0.01"


@pytest.fixture(autouse=True)
def export(tmp_path, monkeypatch):
    """Sorted by arm. Forgeries give the worse arm the higher plain mean."""
    rng = np.random.default_rng(0)
    rows = [f"old,{x}" for x in [1e6, 1e6, "", *rng.normal(10, 1, 800)]]
    rows += [f"new,{x}" for x in rng.normal(11, 1, 800)]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("\n".join(["arm,value", *rows]))
    return tmp_path / "data.csv"


def run(arguments, **keywords):
    return CliRunner().invoke(main, ["analyze", *arguments.split()], **keywords)


def test_the_table_has_the_plain_mean_beside_the_robust_one():
    result = run(f"data.csv {SETTINGS}")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.startswith("Winner: new (1,602 samples, certified")
    assert "plain mean" in result.stdout
    assert "Skipped 1 row" in result.stdout


def test_json_is_the_verdict_and_the_same_from_standard_input(export):
    verdict = json.loads(run(f"data.csv {SETTINGS} --json").stdout)
    piped = run(f"- {SETTINGS} --json", input=export.read_text())
    assert json.loads(piped.stdout) == verdict
    assert (verdict["best"], verdict["skipped"]) == ("new", 1)
    assert verdict["arms"]["old"]["raw_mean"] > 1000 > 11 > verdict["arms"]["old"]["upper"]


def test_a_name_that_the_output_cannot_encode_is_escaped(export):
    export.write_text(export.read_text().replace("new", "новый"), encoding="utf-8")
    result = CliRunner(charset="cp1252").invoke(main, f"analyze data.csv {SETTINGS}")
    assert result.stdout.startswith("Winner: \\u043d")


def test_comparison_options_reach_the_verdict(tmp_path):
    settings = SETTINGS.replace("--std 1", "--std old=1 --std new=1.5")
    result = run(f"data.csv {settings} --minimize --control new --json --plot plot.png")
    verdict = json.loads(result.stdout)
    assert verdict["best"] == "old"
    assert verdict["arms"]["old"]["difference"]["estimate"] == pytest.approx(-1, abs=0.2)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"absent.csv {SETTINGS}", "does not exist"),
        (f"data.csv {SETTINGS} --reward amount", "the columns are 'arm', 'value'"),
        (f"data.csv {SETTINGS} --unit arm", "two different roles"),
        (f"data.csv {SETTINGS} --control none", "one of 'new', 'old'"),
        (f"data.csv {SETTINGS} --delta nan", "delta must be a finite number"),
        (f"data.csv {SETTINGS} --bounds 0 1", "only one of"),
        (f"data.csv {SETTINGS} --delimiter ab", "one character"),
        (f"data.csv {SETTINGS} --format parquet", "cannot be read"),
        (f"data.csv {SETTINGS} --plot plot.doc", ".png"),
        (f"data.csv {SETTINGS} --plot absent/plot.png", "no folder"),
        ("data.csv --reward value", "arm; --contamination X"),
        (f"data.csv {SETTINGS} --metric x --covariate y", "no column 'x' or 'y'"),
        (f"data.csv {SETTINGS} --metric value,tolerance=1", "control= one of 'new', 'old'"),
        (f"data.csv {SETTINGS} --arms old,newer", "no row is of the arm 'newer'"),
        (f"data.csv {SETTINGS} --aggregate max", "name the unit"),
        (f"data.csv {SETTINGS} --experiment x", "needs --config"),
        (f"data.csv {SETTINGS} --sheet x", "not a workbook"),
        (f"data.csv {SETTINGS} --in-order --unordered", "one of them"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(arguments, message):
    result = run(arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


CONFIG = """
[[experiment]]
name = "other"
arms = ["a", "b"]
contamination = 0.1

[[experiment]]
name = "shop"
arms = ["old", "new"]
contamination = 0.001
control = "old"
covariate = "before"
max_samples = 10
window = 3600
metrics.refund = {bounds = [0, 1], minimize = true, tolerance = 0.05, aggregate = "any"}
"""


def test_a_config_file_and_flags_mean_what_the_keywords_do(tmp_path):
    rows = shop(3000).assign(user=lambda rows: rows.arm + (rows.index // 4).astype(str))
    rows.replace({"refund": {0: None}}).to_csv("shop.csv", index=False)
    (tmp_path / "shop.toml").write_text(CONFIG)
    guardrail = Metric(bounds=(0, 1), minimize=True, tolerance=0.05)
    keywords = {"control": "old", "covariate": "before", "metrics": {"refund": guardrail}}
    keywords |= {"arms": ["old", "new"], "unit": "user", "aggregate": {"refund": "any"}}
    expected = analyze(rows, arm="arm", reward="value", contamination=0, **keywords)
    assert expected.metrics["refund"]["new"].status == "harmed"
    common = "shop.csv --arm arm --reward value --unit user --contamination 0"
    flags = "--arms old,new --control old --covariate before --metric refund,minimize,bounds=0:1"
    for rest in (
        "--config shop.toml --experiment shop",
        f"{flags},tolerance=0.05,aggregate=any,empty=0",
    ):
        assert run(f"{common} {rest}").stdout == f"{expected}\n"
    assert "'other', 'shop'; name one" in run(f"{common} --config shop.toml").stderr


def test_a_report_holds_the_metrics_and_segments(tmp_path):
    shop(2000).to_csv("shop.csv", index=False)
    run(f"shop.csv {SETTINGS} --control old --metric refund --by channel --report report.html")
    page = (tmp_path / "report.html").read_text()
    assert all(word in page for word in ("shop.csv", "refund", "phone"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_beside_clean_json():
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "streamcatoni", "analyze", "data.csv", "--json"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command + SETTINGS.split(), stdout=subprocess.PIPE, stderr=theirs, env=environment
    ) as child:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while text := terminal.read(4096):
                shown += text
        assert json.load(child.stdout)["best"] == "new"
    assert b"Reading" in shown
