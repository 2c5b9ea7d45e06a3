"""Tries to make an experiment name one of several equal arms, on unsteady and forged traffic.

    python -m benchmarks.matched [--runs 100] [--only TEXT]

It exits with 1 if that happens more often than δ, or if a broken test goes unnoticed.
"""

import argparse
import sys

from benchmarks.evidence.equal_arms import BREAKAGES, CELLS, DELTA, STATED
from benchmarks.evidence.tables import print_table


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100, help="seeded runs in each cell")
    parser.add_argument("--only", default="", help="only the traffic whose name holds this")
    args = parser.parse_args()
    allowed, faults = DELTA * args.runs, []

    def sound(name: str) -> list[object]:
        errors = {stated: CELLS[name].errors(stated, args.runs) for stated in STATED}
        faults.extend(f"{name}, {stated}" for stated, n in errors.items() if n > allowed)
        return [name, *errors.values()]

    def broken(how: str) -> list[object]:
        name, breakage = BREAKAGES[how]
        with breakage():
            errors = CELLS[name].errors("bounds", args.runs)
        faults.extend([f"{how} was not caught"] * (errors <= allowed))
        return [how, name, errors]

    names = [name for name in CELLS if args.only in name]
    print_table(f"Errors in {args.runs:,} runs", ["Traffic", *STATED], map(sound, names))
    hows = [how for how, (name, _) in BREAKAGES.items() if name in names]
    print_table("With a broken test", ["Fault", "Traffic", "Errors"], map(broken, hows))
    print(f"\nFailed: {'; '.join(faults) or 'nothing'}.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
