"""Widths and samples against published methods, and the accuracy of suggested bounds.

    python -m benchmarks.targets [--only SECTION]

It exits with 1 if a target is missed.
"""

import argparse
import itertools
import statistics
import sys
from collections.abc import Iterator

from benchmarks.evidence.contest import Instance, Score, ours
from benchmarks.evidence.limit import best_bet_samples
from benchmarks.evidence.tables import print_table
from streamcatoni import CatoniMean, catoni_mean
from streamcatoni.estimators.suggest import suggest_assumption
from streamcatoni.published.aecat import figure1_means
from streamcatoni.published.wang_ramdas import wang_ramdas_interval
from streamcatoni.simulate import (
    Evenly,
    Gaussian,
    Huber,
    Lognormal,
    Pareto,
    StudentT,
    ZeroInflated,
    sample,
)

SEEDS, RUNS = 40, 100
MISSED = "**missed**"
Rows = Iterator[list[str]]


def _judged(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else MISSED}"


def widths() -> Rows:
    """Median widths at 1% contamination, in standard deviations."""
    laws = {"Gaussian": Gaussian(), "t(3)": StudentT(3), "lognormal": Lognormal()}
    for n, (forged, target), (name, law) in itertools.product(
        (1000, 100_000), (("none", 5), ("at 10σ", 3), ("at 1e6", 12)), laws.items()
    ):
        value = {"at 10σ": law.mean + 10 * law.std, "at 1e6": 1e6}.get(forged)
        assumed, found = {"std": law.std, "contamination": 0.01}, []
        for seed in range(SEEDS):
            values = sample(law, n, value and Huber(0.01, value), seed).values
            stat = CatoniMean(**assumed)
            stat.update_many(values)
            ends = stat.interval(), wang_ramdas_interval(values, **assumed)
            found.append([(upper - lower) / law.std for lower, upper in ends])
        own, theirs = map(statistics.median, zip(*found, strict=True))
        ratio, least = theirs / own, 2 if n == 1000 else target
        judged = _judged(f"≥ {least}", ratio >= least)
        yield [f"{n:,}", forged, name, f"{own:.3f}", f"{theirs:.3f}", f"{ratio:.2f}", judged]


def strong_widths() -> Rows:
    """The same on Gaussian data against the strong adversary, beside the paper's fixed-n bound."""
    assumed = {"std": 1, "contamination": 0.01, "adversary": "strong"}
    for n, (forged, value) in itertools.product(
        (1000, 100_000), (("none", None), ("at 10σ", 10), ("at 1e6", 1e6))
    ):
        found = []
        for seed in range(SEEDS):
            values = sample(Gaussian(), n, value and Evenly(0.01, value), seed).values
            stat = CatoniMean(**assumed)
            stat.update_many(values)
            lower, upper = stat.interval()
            found.append(upper - lower)
        fixed = 2 * catoni_mean(values, **assumed).radius
        yield [f"{n:,}", forged, f"{statistics.median(found):.3f}", f"{fixed:.3f}"]


def _paper_instances() -> Iterator[tuple[str, Instance, float, float, float]]:
    """Each with its `std`, its η, and how many times fewer samples than the paper's rule is due."""
    law = Lognormal()
    shifted = Instance({str(i): law + 0.1 * law.std * i for i in range(3)})
    yield "3 lognormal arms 0.1σ apart", shifted, law.std, 0, 4
    for (eta, target), arms in itertools.product(((0.02, 3.5), (0.05, 2), (0.1, 1 / 1.5)), (5, 10)):
        laws = {str(i): Gaussian(mean) for i, mean in enumerate(figure1_means(arms))}
        noise = {arm: Huber(eta, Gaussian(law.mean, 3)) for arm, law in laws.items()}
        attack = {arm: Evenly(eta, -5 if arm == "0" else 5) for arm in laws}
        yield f"Figure 1, {arms} arms, noise", Instance(laws, noise), 1, eta, target
        yield f"Figure 1, {arms} arms, attack", Instance(laws, attack), 1, eta, target


def _samples(score: Score) -> str:
    faults = {"wrong": score.wrong, "without a winner": score.undecided}
    notes = ", ".join(f"{count} {fault}" for fault, count in faults.items() if count)
    return f"{score.samples:,} ({notes})" if notes else f"{score.samples:,}"


def against_paper() -> Rows:
    for name, instance, std, eta, target in _paper_instances():
        own, paper = (
            instance.score(ours(std=std, contamination=eta, rule=rule), RUNS)
            for rule in ("sequential", "paper")
        )
        ratio, limit = paper.samples / own.samples, best_bet_samples(instance, std, eta)
        judged = _judged(f"≥ {target:.2g}", own.right == RUNS and ratio >= target)
        figures = [f"{limit:,.0f}", _samples(own), _samples(paper), f"{ratio:.2f}"]
        yield [name, f"{eta:g}", *figures, judged]


def stated_bounds() -> Rows:
    """Samples under a `std` that is loose, tight, or beside fraud."""
    shop = Instance({str(m): Lognormal(m) for m in (10, 12, 15)}, {"10": Huber(0.01, 1000)})
    near = Instance({"a": Gaussian(), "b": Gaussian(0.2)})
    clean = Instance({"a": Lognormal(10), "b": Lognormal(12)})
    for name, instance, std, rate, most in (
        ("Lognormal 10, 12, 15; 1% of the worst forged", shop, 20, 0.01, 10_000),
        ("Gaussian, gap 0.2σ", near, 3, 0, 7000),
        ("Lognormal 10 and 12", clean, 16, 0, 2418),
    ):
        own = instance.score(ours(std=std, contamination=rate), 2 * RUNS)
        limit = best_bet_samples(instance, std, rate)
        judged = _judged(f"≤ {most:,}", own.samples <= most)
        yield [name, str(std), f"{limit:,.0f}", _samples(own), judged]


def suggestions() -> Rows:
    """Of 200 histories, how often the suggested bound is true, and how far above the truth."""
    laws = {
        "Gaussian": Gaussian(),
        "t(3)": StudentT(3),
        "lognormal": Lognormal(),
        "95%-zero revenue": ZeroInflated(0.05, Lognormal()),
        "Pareto(2.2)": Pareto(2.2),
        "Pareto(1.5)": Pareto(1.5),
    }
    for (name, law), n in itertools.product(laws.items(), (1000, 20_000)):
        found = [suggest_assumption(sample(law, n, seed=(1, seed)).values) for seed in range(200)]
        bounds = [each.moment or (2, each.std**2) for each in found]
        ratios = [(v / law.moment(p)) ** (1 / p) for p, v in bounds]
        counts = (
            sum(ratio >= 1 for ratio in ratios),
            sum(each.moment is not None for each in found),
            sum("too heavy" in str(each) for each in found),
        )
        yield [name, f"{n:,}", f"{statistics.median(ratios):.2f}", *map(str, counts)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["widths", "paper", "stated", "suggest"])
    args = parser.parse_args()
    missed = 0
    for section, title, header, rows in (
        (
            "widths",
            "Width against Wang-Ramdas",
            "n|Forged|Law|Ours|Wang-Ramdas|Ratio|Target",
            widths(),
        ),
        (
            "widths",
            "Width against the strong adversary",
            "n|Forged|Ours|Paper, one n",
            strong_widths(),
        ),
        (
            "paper",
            "Samples against the paper's rule",
            "Instance|η|Best bet|Ours|Paper|Ratio|Target",
            against_paper(),
        ),
        (
            "stated",
            "Samples under a stated std",
            "Instance|std|Best bet|Ours|Target",
            stated_bounds(),
        ),
        (
            "suggest",
            "Suggested bounds, of 200",
            "Law|n|Median ratio|True|Moment|Warned",
            suggestions(),
        ),
    ):
        if args.only in (None, section):
            table = list(rows)
            print_table(title, header.split("|"), table)
            missed += sum(MISSED in row[-1] for row in table)
    print(f"\nTargets missed: {missed}.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
