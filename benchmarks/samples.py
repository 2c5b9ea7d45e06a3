"""The samples that a verdict takes, beside GrowthBook's sequential test on the same rows.

python -m benchmarks.samples [--runs 100] [--only SECTION] [--hillstrom FILE]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from river import tree

from benchmarks.evidence import races
from benchmarks.evidence.contest import Race, ours_in_order
from benchmarks.evidence.growthbook import GrowthBook, add_environment_option, growthbook
from benchmarks.evidence.tables import print_table
from streamcatoni.simulate import Bernoulli, Lognormal

Table = Iterator[list[object]]
_STEADY_AND_WILD = races.steady(Lognormal(10, 0.5), Lognormal(13, 1.4))


def clean(peer: GrowthBook, args: argparse.Namespace) -> Table:
    """Clean rewards"""
    yield ["Arms", "Ours", "GrowthBook", "Absolute"]
    cases = {
        "Lognormal, 10 and 12": races.lognormals(10, 12),
        "Lognormal, 10 and 11": races.lognormals(10, 11),
        "Conversions, 4% and 5%": races.steady(Bernoulli(0.04), Bernoulli(0.05)),
        "10 (log-sd 0.5) and 13 (log-sd 1.4)": _STEADY_AND_WILD,
    }
    if args.hillstrom:
        cases["Hillstrom"] = races.resampled(args.hillstrom, "No E-Mail", "Mens E-Mail")
    for name, race in cases.items():
        methods = ours_in_order(contamination=0), peer.test(), peer.test(difference="absolute")
        yield [name, *(race.score(method, args.runs) for method in methods)]


def fraud(peer: GrowthBook, args: argparse.Namespace) -> Table:
    """With contamination=0.01"""
    yield ["Arms", "Ours", "GrowthBook", "Capped at 99%", "Capped at 95%"]
    cases = {
        "10, 12 and 15, fraud": races.lognormals(10, 12, 15, fraud=True),
        "10 and 12, fraud": races.lognormals(10, 12, fraud=True),
        "10, 11 and 12, fraud": races.lognormals(10, 11, 12, fraud=True, rows=1_000_000),
        "10 (log-sd 0.5) and 13 (log-sd 1.4)": races.steady(
            Lognormal(10, 0.5), Lognormal(13, 1.4), rows=300_000
        ),
        "More ads, half the payers": Race(races.fewer_payers),
    }
    methods = ours_in_order(contamination=0.01), peer.test(), peer.test(0.99), peer.test(0.95)
    for name, race in cases.items():
        yield [name, *(race.score(method, args.runs) for method in methods)]


def drift(peer: GrowthBook, args: argparse.Namespace) -> Table:
    """Weekends and a ramp"""
    yield ["Arms", "Nothing stated", "`bounds`", "`std`"]
    for name, draw, bounds, std in (
        ("Conversions, 2% and 2.3%", races.weekend_conversions, (0, 1), 0.18),
        ("Lognormal, 10 and 11", races.weekend_revenue, (0, 200), 21),
    ):
        stated = {}, {"bounds": bounds}, {"std": std}
        methods = (ours_in_order(contamination=0, **options) for options in stated)
        yield [name, *(Race(draw).score(method, args.runs) for method in methods)]


def covariates(peer: GrowthBook, args: argparse.Namespace) -> Table:
    """With a covariate"""
    yield ["Rewards", "Ours", "GrowthBook, absolute", "With CUPED"]
    model = tree.HoeffdingTreeRegressor(grace_period=50, delta=0.01, leaf_prediction="mean")
    for name, draw, regressor in (
        ("Gaussian, 55% explained", races.gaussian_covariate, None),
        ("Lognormal, 55% explained", races.skewed_covariate, None),
        ("A daily curve, with a Hoeffding tree", races.curved_covariate, model),
    ):
        own = ours_in_order(contamination=0, covariate="before", regressor=regressor)
        methods = own, *(peer.test(covariate=c, difference="absolute") for c in (None, "before"))
        yield [name, *(Race(draw).score(method, args.runs) for method in methods)]


def guardrails(peer: GrowthBook, args: argparse.Namespace) -> Table:
    """Guardrails, under drift and fraud"""
    yield ["Guardrails", "Harmful variant named", "Harmless one named", "Its samples"]
    for count in range(1, len(races.GUARDRAILS) + 1):
        metrics = dict([*races.GUARDRAILS.items()][:count])
        method = ours_in_order(contamination=races.FRAUD, control=0, metrics=metrics)
        harmful, harmless = (
            Race(partial(races.guarded, count=count, harmful=harm)).score(method, args.runs)
            for harm in (True, False)
        )
        yield [count, harmful.right, harmless.right, f"{harmless.samples:,}"]


def main() -> None:
    sections = {each.__name__: each for each in (clean, fraud, drift, covariates, guardrails)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100, help="seeded runs of each method")
    parser.add_argument("--only", choices=sections, nargs="+", default=sections)
    parser.add_argument(
        "--hillstrom",
        type=Path,
        help="the MineThatData e-mail test as a CSV file: its segment as arm, its spend as value",
    )
    add_environment_option(parser)
    args = parser.parse_args()
    with growthbook(args.environment) as peer:
        for section in map(sections.get, args.only):
            table = section(peer, args)
            print_table(f"{section.__doc__}, {args.runs} runs", next(table), table)


if __name__ == "__main__":
    main()
