"""GrowthBook's sequential t-test, run by gbstats itself.

gbstats needs NumPy 1 and pandas 1, so it lives in a virtual environment and a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.evidence.contest import Outcome, RowMethod, looks
from benchmarks.evidence.traffic import Rows

REQUIREMENT = "gbstats==0.8.0"
# The test is asymptotic, so it is spared the smallest samples.
FIRST_LOOK = 100


def add_environment_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--environment",
        type=Path,
        default=Path(".venv-gbstats"),
        help="the virtual environment for gbstats, created if need be",
    )


class GrowthBook:
    """Asks a running gbstats process."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def test(
        self, cap: float | None = None, covariate: str | None = None, difference: str = "relative"
    ) -> RowMethod:
        """Read as often as an experiment is, until one arm beats all the others.

        `cap` is the quantile of all the arms' rewards so far at which they are capped. A
        `covariate` turns CUPED on. The `difference` is relative by default, or "absolute".
        """

        def run(rows: Rows) -> Outcome:
            for n in looks(FIRST_LOOK * rows.arm_count, len(rows)):
                arms, y = rows.arms[:n], rows.rewards[:n]
                if cap is not None:
                    y = np.minimum(y, np.quantile(y, cap))
                terms = [None, y, y * y]
                if covariate:
                    x = rows.columns[covariate][:n]
                    terms += [x, x * x, x * y]
                sums = [np.bincount(arms, term).tolist() for term in terms]
                print(
                    json.dumps([difference, [*zip(*sums, strict=True)]]),
                    file=self._process.stdin,
                    flush=True,
                )
                if (best := json.loads(self._process.stdout.readline())) is not None:
                    return Outcome(best, n)
            return Outcome(None, len(rows))

        return run


@contextmanager
def growthbook(environment: Path) -> Iterator[GrowthBook]:
    """Start gbstats, installing it first if `environment` lacks it."""
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(environment, with_pip=True)
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*install, REQUIREMENT], check=True, stdout=sys.stderr)
    command = [python, "-I", Path(__file__).with_name("gbstats_worker.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        yield GrowthBook(run)
