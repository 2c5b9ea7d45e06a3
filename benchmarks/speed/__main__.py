"""Print the timings of the chosen sections as Markdown, then how they stand against the targets."""

import argparse
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from benchmarks.speed import (
    client,
    components,
    decisions,
    features,
    means,
    published,
    service,
    startup,
)
from benchmarks.speed.timing import Table, markdown

SECTIONS: dict[str, Callable[[int], Iterator[Table]]] = {
    "update": means.update,
    "get": means.get,
    "groups": means.groups,
    "batch": means.batch,
    "interval": means.interval,
    "merge": means.merge,
    "policy": decisions.policy,
    "experiment": decisions.experiment,
    "verdict": decisions.verdict,
    "drivers": decisions.drivers,
    "features": features.features,
    "components": components.components,
    "rolling": components.rolling,
    "published": published.methods,
    "startup": startup.startup,
    "runner": service.runner,
    "client": client.client,
}
# This one prints its own table, and has no target.
FILES = [sys.executable, "-m", "benchmarks.files", "--only", "speed", "--repeats", "2"]


def main(argv: list[str] | None = None) -> None:
    names = [*SECTIONS, "files"]
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--most", type=float, default=1e7, help="cap the sizes, for a quick look")
    args = parser.parse_args(argv)
    if unknown := set(args.sections) - set(names):
        parser.error(
            f"unknown section {', '.join(sorted(unknown))}; choose from {', '.join(names)}"
        )
    if not 1000 <= args.most <= 1e7 or args.most % 1000:
        parser.error(f"--most must be a multiple of 1000 up to 1e7, got {args.most:g}")

    print(
        f"Python {platform.python_version()}, {platform.machine()}; least CPU time of a few runs."
    )
    # Once glibc has freed a block this large it recycles NumPy's temporaries instead of mapping
    # each afresh, which would triple the peers' times in whichever section came first.
    bytes(30_000_000)
    scores = []
    for name in args.sections or names:
        start = time.monotonic()
        if name == "files":
            print("\n### `analyze` on a file\n", flush=True)
            subprocess.run(FILES, check=True)
        else:
            for table in SECTIONS[name](int(args.most)):
                print(f"\n{table.markdown()}", flush=True)
                scores += table.scores()
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    if scores:
        header = ["Work", "Target", "Median case", "Worst case", "Outcome"]
        print(f"\n### Targets\n\n{markdown(header, scores)}")


if __name__ == "__main__":
    main()
