"""River's and MABWiser's policies, on the same streams as ours.

python -m benchmarks.peers [--runs 20]
"""

import argparse
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from river import bandit, proba

from benchmarks.evidence.contest import Method, Outcome, ours
from benchmarks.evidence.races import instance
from benchmarks.evidence.tables import print_table
from streamcatoni.simulate import Lognormal, Stream

# A policy never stops by itself. Its answer is the arm that it pulled most.
PULLS, BURN_IN, BATCH = 10_000, 100, 50

# Each with UCB's width, which is a bound on the standard deviation, and our contamination.
CASES = {
    "10, 11 and 12, fraud": (instance(*map(Lognormal, (10, 11, 12)), fraud=True), 16, 0.01),
    "10, 12 and 15, fraud": (instance(*map(Lognormal, (10, 12, 15)), fraud=True), 20, 0.01),
    "10 and 12": (instance(Lognormal(10), Lognormal(12)), 16, 0),
}


def _most_pulled(draws: Mapping[str, Stream]) -> Outcome:
    return Outcome(max(draws, key=lambda arm: draws[arm].drawn), PULLS)


def river_policy(build: Callable[..., bandit.base.Policy], **settings: Any) -> Method:
    seeds = iter(range(1 << 30))

    def run(draws: Mapping[str, Stream]) -> Outcome:
        policy, arms = build(**settings, burn_in=BURN_IN, seed=next(seeds)), list(draws)
        for _ in range(PULLS):
            arm = policy.pull(arms)
            policy.update(arm, draws[arm].one())
        return _most_pulled(draws)

    return run


def mabwiser_policy(policy: Any) -> Method:
    seeds = iter(range(1 << 30))

    def run(draws: Mapping[str, Stream]) -> Outcome:
        mab, chosen, pulls = MAB(list(draws), policy, seed=next(seeds)), list(draws) * BURN_IN, 0
        while chosen:
            mab.partial_fit(np.array(chosen), np.array([draws[arm].one() for arm in chosen]))
            pulls += len(chosen)
            chosen = [mab.predict() for _ in range(min(BATCH, PULLS - pulls))]
        return _most_pulled(draws)

    return run


def methods(std: float, contamination: float) -> dict[str, Method]:
    return {
        "streamcatoni": ours(contamination=contamination),
        "River `EpsilonGreedy`": river_policy(bandit.EpsilonGreedy, epsilon=0.1),
        "River `UCB`": river_policy(bandit.UCB, delta=std),
        "River `ThompsonSampling`": river_policy(
            bandit.ThompsonSampling, reward_obj=proba.Gaussian()
        ),
        "MABWiser `EpsilonGreedy`": mabwiser_policy(LearningPolicy.EpsilonGreedy(0.1)),
        "MABWiser `UCB1`": mabwiser_policy(LearningPolicy.UCB1(std)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=20, help="seeded runs of each method")
    args = parser.parse_args()
    rows: dict[str, list[int]] = {}
    for arms, std, contamination in CASES.values():
        for name, method in methods(std, contamination).items():
            rows.setdefault(name, []).append(arms.score(method, args.runs).right)
    title = f"Runs of {args.runs} that chose the best arm"
    print_table(title, ["Method", *CASES], ([name, *right] for name, right in rows.items()))


if __name__ == "__main__":
    main()
