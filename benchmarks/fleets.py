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
# The share of broken devices, and what is stated.
CASES = (
    (0.0, {"contamination": 0.02}),
    (0.02, {"contamination": 0.02}),
    (0.02, {"contamination": 0.02, "std": 16}),
    (0.0, {"contamination": 0.0}),
)


def verdict_on(messages, **changes):
    [firmware] = (e for e in load_experiments(EXAMPLE) if e.name == "firmware")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), replace(firmware, name="test", **changes))
        bench.step(*(Message(topic, encode(payload)) for topic, payload in messages))
        bench.drain(firmware.window + firmware.grace)
        bench.intake.close()
    return bench.snapshot.verdict


def winners(runs, stated, devices, **conditions):
    fleets = (fleet.messages(devices, seed=seed, **conditions) for seed in range(runs))
    return Counter(verdict_on(each, **stated).best for each in fleets)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--devices", type=int, default=300)
    arguments = parser.parse_args()
    print("| Broken devices | Stated | Winners when equal | Right with a gap of 10 ms | Wrong |")
    print("|--:|---|--:|--:|--:|")
    for broken, stated in CASES:
        equal, apart = (
            winners(
                arguments.runs, {"std": None} | stated, arguments.devices, gap=gap, broken=broken
            )
            for gap in (0, 10)
        )
        keys = ", ".join(f"`{key} = {value:g}`" for key, value in stated.items())
        counts = (arguments.runs - equal[None], apart["1.9.0"], apart["1.8.2"])
        print(f"| {broken:.0%} | {keys} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    main()
