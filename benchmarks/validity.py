"""Tries to break every guarantee, and prints how often each was broken.

    python -m benchmarks.validity [--runs 1000] [--jobs 2] [--resume FILE] [--only SECTION]

It exits with 1 if an error that is promised to be rarer than δ was not.
"""

import argparse
import json
import sys
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from benchmarks.evidence.cells import ATTACKS, BROKEN, CERTIFIED, COVERED, DELTA, NOT_COVERED, Cell
from benchmarks.evidence.tables import print_table
from benchmarks.evidence.trials import count_errors, count_false_winners

Counts = dict[str, int]
Job = Callable[..., Counts]
AUTO_ATTACKS = ("none", "both far")


def jobs(shortcut: bool) -> Iterator[tuple[tuple[str, str, str], Job]]:
    """Every cell, under its section, row and column."""
    errors = partial(count_errors, shortcut=shortcut)
    for section, families, attacks in (
        ("certified", CERTIFIED, ATTACKS),
        ("auto", COVERED, AUTO_ATTACKS),
        ("auto", NOT_COVERED, AUTO_ATTACKS[:1]),
    ):
        for name, family in families.items():
            for attack in attacks:
                yield (section, name, attack), partial(errors, Cell(family, attack))
    for name, (family, attacks) in BROKEN.items():
        for attack in attacks:
            yield ("broken", name, attack), partial(count_false_winners, Cell(family, attack))


def measure(args: argparse.Namespace) -> dict[tuple[str, str, str], Counts]:
    """Run the cells that the file of an earlier, interrupted run does not hold."""
    wanted = {key: job for key, job in jobs(not args.no_shortcut) if args.only in (None, key[0])}
    found = {}
    if args.resume and args.resume.exists():
        lines = map(json.loads, args.resume.read_text().splitlines())
        found = {tuple(key): counts for key, runs, counts in lines if runs == args.runs}
    with ProcessPoolExecutor(args.jobs) as pool:
        started = {
            pool.submit(job, args.runs, zlib.crc32(" ".join(key).encode())): key
            for key, job in wanted.items()
            if key not in found
        }
        for future in as_completed(started):
            key = started[future]
            found[key] = future.result()
            print(*key, found[key], sep=": ", file=sys.stderr)
            if args.resume:
                with args.resume.open("a") as file:
                    print(json.dumps([key, args.runs, found[key]]), file=file)
    return {key: found[key] for key in wanted}


def promised(key: tuple[str, str, str]) -> tuple[str, ...]:
    """The counts of a cell that must stay within δ."""
    section, row, _ = key
    if section == "broken":
        return ("wrong",)
    return () if row in NOT_COVERED else ("missed", "wrong")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000, help="seeded runs in each cell")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--resume", type=Path, help="keep finished cells in this file")
    parser.add_argument("--only", choices=["certified", "auto", "broken"])
    parser.add_argument("--no-shortcut", action="store_true", help="read every look in full")
    args = parser.parse_args()
    results = measure(args)

    for section, title, first, shown in (
        ("certified", "Stated assumption: missed / wrong", "Law", ("missed", "wrong")),
        ("auto", 'std="auto": missed / wrong', "Law", ("missed", "wrong")),
        ("broken", "False assumption: winners", "Law", ("wrong",)),
    ):
        rows: dict[str, dict[str, str]] = {}
        for (part, row, column), counts in results.items():
            if part == section:
                rows.setdefault(row, {})[column] = " / ".join(str(counts[name]) for name in shown)
        if rows:
            columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
            body = ([row, *(cells.get(c, "") for c in columns)] for row, cells in rows.items())
            print_table(f"{title}, of {args.runs:,} runs", [first, *columns], body)

    broken = [
        f"{', '.join(key)}: {name} {counts[name]}"
        for key, counts in results.items()
        for name in promised(key)
        if counts[name] > DELTA * args.runs
    ]
    print(f"\nAbove δ = {DELTA}: {'; '.join(broken) or 'none of the promised counts'}.")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
