"""Each feature of a comparison, through each interface, beside the same rows with none."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.speed.inputs import up_to
from benchmarks.speed.timing import Table
from streamcatoni import Experiment

# The keywords, and the same as options. The arms are equal, so no test ends early.
FEATURES: dict[str, tuple[dict[str, Any], str]] = {
    "nothing stated": ({}, ""),
    "std": ({"std": 30}, "--std 30"),
    "bounds": ({"bounds": (0, 50)}, "--bounds 0 50"),
    "covariate": ({"covariate": "before"}, "--covariate before"),
    "ratio": ({"per": "visits"}, "--per visits"),
    "guardrail": (
        {"metrics": {"delay": {"above": 3, "minimize": True, "tolerance": 0.02}}},
        "--metric delay,above=3,minimize,tolerance=0.02",
    ),
}


def _rows(n: int) -> pl.DataFrame:
    rng = np.random.default_rng(n)
    before = rng.gamma(0.5, 20, n)
    columns = {"arm": rng.choice(["a", "b"], n), "value": rng.gamma(2, before / 2 + 1)}
    further = {"before": before, "visits": 1 + rng.poisson(2, n), "delay": rng.weibull(0.8, n)}
    return pl.DataFrame(columns | further)


def _python(rows: pl.DataFrame, keywords: dict[str, Any], singly: bool) -> None:
    experiment = Experiment(["a", "b"], contamination=0, control="a", **keywords)
    names = list(experiment.settings.columns)
    if not singly:
        experiment.observe_rows(rows["arm"], rows["value"], {name: rows[name] for name in names})
    elif names:
        for arm, reward, value in rows.select("arm", "value", *names).iter_rows():
            experiment.observe(arm, reward, {names[0]: value})
    else:
        for arm, reward in rows.select("arm", "value").iter_rows():
            experiment.observe(arm, reward)
    experiment.verdict.to_dict()


def _command(command: str, path: Path, options: str) -> None:
    shared = f"--arm arm --reward value --contamination 0 --control a --json {options}"
    program = [sys.executable, "-m", "streamcatoni", command, str(path), *shared.split()]
    subprocess.run(program, check=True, capture_output=True)


def features(most: int) -> Iterator[Table]:
    table = Table("From rows to a verdict; `replay` sends them over MQTT", "run")
    with tempfile.TemporaryDirectory() as folder:
        for n in up_to(most, 2000, 500_000):
            rows, path = _rows(n), Path(folder) / f"{n}.csv"
            rows.write_csv(path, float_precision=4)
            for name, (keywords, options) in FEATURES.items():
                ours = {
                    "`observe`": partial(_python, rows, keywords, True),
                    "`observe_rows`": partial(_python, rows, keywords, False),
                    "`analyze`": partial(_command, "analyze", path, options),
                    "`replay`": partial(_command, "replay", path, options),
                }
                plain = {"`observe_rows`, nothing stated": partial(_python, rows, {}, False)}
                table.time(f"{n:,} rows, {name}", ours, plain)
    yield table
