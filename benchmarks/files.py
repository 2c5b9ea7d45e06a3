"""`streamcatoni analyze` as a whole command: its speed beside peers, and its peak memory.

    python -m benchmarks.files [--only speed|metrics|memory] [--repeats N]

It writes up to 3 GB of temporary files. Unix only, since it asks the kernel for each child's use.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STD, CONTAMINATION = 20, 0.01

# Three lognormal arms with means 10, 12 and 15; 1% of the worst arm's rewards are forged.
WRITE = """
import sys, duckdb
path, rows, columns = sys.argv[1], int(sys.argv[2]), sys.argv[3]
duckdb.sql("SET enable_progress_bar = false")
duckdb.sql(f'''COPY (
    WITH draws AS (
        SELECT i, hash(i // 4, 0) % 3 AS k, (hash(i + 1e12::BIGINT) + 1.0) / 2^64 AS u,
            hash(i + 2e12::BIGINT) / 2^64 AS v, hash(i + 3e12::BIGINT) % 100 = 0 AS forged,
            hash(i + 4e12::BIGINT) / 2^64 AS w
        FROM range({rows}) AS t(i))
    SELECT {columns} FROM (
        SELECT 'u' || i // 4 AS "user", ['control', 'wallet', 'express'][k::INT + 1] AS arm,
            CASE WHEN forged AND k = 0 THEN 10000 ELSE round([10, 12, 15][k::INT + 1]
                * exp(sqrt(-2 * ln(u)) * cos(2 * pi() * v) - 0.5), 4) END AS "value",
            TIMESTAMP '2024-01-01' + to_seconds(i // 40) AS "time", round(50 * w, 2) AS basket,
            (w < 0.05)::INT AS refund, round(100 * exp(2 * v), 1) AS latency, (8 * u)::INT AS clicks
        FROM draws)
) TO '{path}' ''')
"""

# The least that a pandas user would write: Catoni's root for each arm, with no interval or test.
PEER = f"""
import sys
import numpy as np, pandas as pd
from scipy.optimize import brentq

def psi(z):
    a = np.minimum(np.abs(z), 1.0)
    return np.copysign(-np.log(1 - a + a * a / 2), z)

alpha = np.sqrt({CONTAMINATION}) / {STD}
for arm, column in pd.read_csv(sys.argv[1], engine=sys.argv[2]).groupby("arm")["value"]:
    x = column.to_numpy()
    print(arm, brentq(lambda m: psi(alpha * (x - m)).sum(), x.min(), x.max(), xtol=1e-6))
"""

METRICS = ("basket", "refund", "latency", "clicks")
# Polars is the quickest of the frames that tea-tasting takes.
TEA_TASTING = f"""
import sys
import polars as pl, tea_tasting as tt

metrics = {{name: tt.Mean(name) for name in ("value", *{METRICS})}}
experiment = tt.Experiment(metrics, variant="arm")
print(experiment.analyze(pl.read_csv(sys.argv[1]), control="control", all_variants=True))
"""


def write(path, rows, columns='arm, "value"'):
    # In a child, because a process inherits its parent's peak memory.
    subprocess.run([sys.executable, "-c", WRITE, path, str(rows), columns], check=True)
    return path


def run(*arguments):
    """Seconds, CPU seconds, peak megabytes and output of one Python process."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, use = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments[:3]} failed")
    megabytes = use.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, use.ru_utime + use.ru_stime, megabytes, output


def analyze(path, extra="", contamination=CONTAMINATION):
    settings = f"--arm arm --reward value --contamination {contamination} --json {extra}"
    *use, output = run("-m", "streamcatoni", "analyze", path, *settings.split())
    if (best := json.loads(output)["best"]) != "express":
        raise SystemExit(f"the best arm is 'express', but analyze named {best!r}")
    return use


def side_by_side(commands, repeats):
    # The first round only fills the caches of bytecode and of the disk.
    rounds = [[command() for command in commands.values()] for _ in range(1 + repeats)][1:]
    print(f"| 5 million CSV rows, median of {repeats} | Seconds | CPU seconds | Peak MB |")
    print("|---|--:|--:|--:|")
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        wall, cpu, peak = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {wall:.2f} | {cpu:.2f} | {peak:.0f} |")
    print()


def speed(folder, repeats):
    path = write(folder / "speed.csv", 5_000_000)
    commands = {
        "`analyze`": lambda: analyze(path),
        "`analyze --std`": lambda: analyze(path, f"--std {STD}"),
        "pandas `read_csv`, SciPy `brentq`": lambda: run("-c", PEER, path, "c")[:3],
        'The same with `engine="pyarrow"`': lambda: run("-c", PEER, path, "pyarrow")[:3],
    }
    side_by_side(commands, repeats)


def metrics(folder, repeats):
    path = write(folder / "metrics.csv", 5_000_000, ", ".join(["arm", '"value"', *METRICS]))
    further = " ".join(f"--metric {name}" for name in METRICS)
    commands = {
        "`analyze`, one of five metrics": lambda: analyze(path, "--control control"),
        "`analyze`, all five": lambda: analyze(path, f"--control control {further}"),
        "tea-tasting on Polars, all five": lambda: run("-c", TEA_TASTING, path)[:3],
    }
    side_by_side(commands, repeats)


def memory(folder):
    print("| 50 million rows | File MB | Peak MB |\n|---|--:|--:|")
    for name, suffix, label, option in [
        ("CSV", "csv", "", ""),
        ("CSV, zstd", "csv.zst", "", ""),
        ("JSON Lines", "jsonl", "", ""),
        ("Parquet", "parquet", "", ""),
        ("CSV, `--time`", "csv", '"time", ', "--time time"),
        ("CSV, `--unit` with 12.5 million units", "csv", '"user", ', "--unit user"),
    ]:
        path = write(folder / f"memory.{suffix}", 50_000_000, f'{label}arm, "value"')
        # A sum of four rewards is forged four times as often.
        *_, peak = analyze(path, option, CONTAMINATION * (4 if "unit" in option else 1))
        print(f"| {name} | {path.stat().st_size / 1e6:,.0f} | {peak:.0f} |", flush=True)
        path.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["speed", "metrics", "memory"])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = os.path.join(folder, "bytecode")
        for part in (speed, metrics):
            if arguments.only in (None, part.__name__):
                part(Path(folder), arguments.repeats)
        if arguments.only in (None, "memory"):
            memory(Path(folder))


if __name__ == "__main__":
    main()
