"""Print the River components' errors, regret and speed beside River's own, as Markdown."""

import argparse

from benchmarks.drifting import pipelines, regret, tracking
from benchmarks.speed import components

PARTS = {
    "pipelines": pipelines.table,
    "tracking": tracking.table,
    "regret": regret.table,
    "speed": lambda: "\n\n".join(table.markdown() for table in components.rolling(10**5)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.drifting", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    for part in parser.parse_args().only:
        print(PARTS[part](), end="\n\n", flush=True)
