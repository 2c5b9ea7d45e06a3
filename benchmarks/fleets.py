"""How often simulated fleets name a winner, through the runner's intake without its network.

The devices are those of services/fleet.py, and the experiment is `firmware` of
services/experiment.toml.

    python -m benchmarks.fleets [--runs 200]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from services import fleet
from streamcatoni.runner.config import load_experiments
from streamcatoni.runner.wire.items import Message
from tests.runner.harness import Bench, encode

EXAMPLE = Path(fleet.__file__).with_name("experiment.toml")
# The gap in ms, the share of broken devices, and the contamination that is allowed for.
CASES = ((0, 0.0, 0.0), (0, 0.01, 0.02), (10, 0.0, 0.02), (10, 0.01, 0.02), (10, 0.02, 0.02))


def verdict_on(messages, **changes):
    [firmware] = (e for e in load_experiments(EXAMPLE) if e.name == "firmware")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), replace(firmware, name="test", **changes))
        bench.step(*(Message(topic, encode(payload)) for topic, payload in messages))
        bench.drain(firmware.window + firmware.grace)
        bench.intake.close()
    return bench.snapshot.verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--devices", type=int, default=300)
    arguments = parser.parse_args()
    print("| Gap | Broken devices | `contamination` | 1.9.0 wins | 1.8.2 wins |")
    print("|--:|--:|--:|--:|--:|")
    for gap, broken, contamination in CASES:
        fleets = (
            fleet.messages(arguments.devices, gap=gap, broken=broken, seed=seed)
            for seed in range(arguments.runs)
        )
        best = Counter(verdict_on(each, contamination=contamination).best for each in fleets)
        print(
            f"| {gap} | {broken:.0%} | {contamination} | {best['1.9.0']} | {best['1.8.2']} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
