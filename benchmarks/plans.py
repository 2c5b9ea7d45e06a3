"""Forecasts of the samples, by `plan` and by a running verdict, against simulated experiments.

    python -m benchmarks.plans [--runs 30] [--only TEXT]

It exits with 1 if a plan that does not ask for a pilot is off by more than a factor of 2.
"""

import argparse
import sys

import numpy as np

from benchmarks.evidence.plans import CASES
from benchmarks.evidence.tables import print_table

# The shares of the planned samples at which `remaining` is read.
SHARES = (0.25, 0.5, 0.75)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=30, help="seeded runs of each instance")
    parser.add_argument("--only", default="", help="only the instances whose name holds this")
    args = parser.parse_args()
    names, wrong, named = [name for name in CASES if args.only in name], [], []
    pooled: list[list[float]] = [[] for _ in SHARES]

    def planned(name: str) -> list[object]:
        found = CASES[name].compare(args.runs)
        ratios = np.divide(found.planned, found.simulated)
        ending = found.planned_status
        if ending != found.usual_status:
            ending += f", but mostly {found.usual_status}"
        if any("plan from a pilot" in warning for warning in found.warnings):
            ending += "; asks for a pilot"
        elif ending != found.usual_status or np.abs(np.log2(ratios)).max() > 1:
            wrong.append(name)
        named.extend([name] * (found.usual_status != "inconclusive" and found.planned[0] > 2000))
        return [name, ending, f"{found.planned[0]:,}", *(f"{ratio:.2f}" for ratio in ratios)]

    def remaining(name: str) -> list[object]:
        cells = []
        for every, found in zip(pooled, CASES[name].remaining(args.runs, SHARES), strict=True):
            every += found
            ratios = np.array(found)
            made = ratios[~np.isnan(ratios)]
            cells.append(
                f"{np.median(made):.2f} ({len(made)} of {len(ratios)})" if len(made) else ""
            )
        return [name, *cells]

    header = ["Instance", "Ending", "Planned", "At power 0.5", "At 0.8"]
    print_table("Planned over simulated samples", header, map(planned, names))
    header = ["Instance", *(f"At {share:.0%}" for share in SHARES)]
    print_table("`remaining` over the samples still needed", header, map(remaining, named))
    print("\nOver all runs:", ", ".join(f"{np.nanmedian(every):.2f}" for every in pooled))
    print(f"\nPlans off by more than a factor of 2: {'; '.join(wrong) or 'none'}.")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
