"""`CatoniUCB`'s mean regret over 10,000 pulls, beside the best of River's policies in hindsight.

River's are tuned for each set of arms, on the very runs that are reported, and again under fraud.
Fraud turns 1% of the worst arm's rewards into 1,000 deviations.
"""

from functools import partial

import numpy as np
from river import bandit, proba

import streamcatoni as sc
from benchmarks.speed.timing import markdown
from streamcatoni.simulate import Bernoulli, Gaussian, Huber, Lognormal, ZeroInflated, streams

PULLS, RUNS, FRAUD_RUNS = 10_000, 50, 10
# From the worst arm to the best.
ARMS = {
    "Gaussian": [Gaussian(mean, 2) for mean in (9, 9.5, 10, 10.5, 11)],
    "Lognormal": [Lognormal(mean, 1) for mean in (10, 11, 12, 13, 15)],
    "0/1": [Bernoulli(rate) for rate in (0.1, 0.12, 0.15, 0.17, 0.22)],
    "Mostly zero": [ZeroInflated(rate, Lognormal(30, 0.6)) for rate in (0.06, 0.08, 0.1, 0.14)],
    "The best is the wildest": [Lognormal(9, 0.5), Lognormal(10, 0.5), Lognormal(12, 1.3)],
}


def _rivers(laws):
    std = np.mean([law.std for law in laws])
    for width in (0.35, 0.5, 0.7, 1.0):
        yield f"UCB({width * std:.2g})", partial(bandit.UCB, width * std)
    for decay in (0.001, 0.003):
        yield f"EpsilonGreedy(1, {decay})", partial(bandit.EpsilonGreedy, 1.0, decay)
    gaussian = partial(bandit.ThompsonSampling, proba.Gaussian(), burn_in=30)
    yield "ThompsonSampling", gaussian
    if isinstance(laws[0], Bernoulli):
        yield "ThompsonSampling(Beta)", bandit.ThompsonSampling


def _regret(make, laws, attacks, runs):
    means, total = np.array([law.mean for law in laws]), 0.0
    for run in range(runs):
        sources = streams(dict(enumerate(laws)), attacks, seed=(2, run)).values()
        rewards, policy = [iter(draw(PULLS).tolist()) for draw in sources], make(seed=run)
        arms, pulls = list(range(len(laws))), [0] * len(laws)
        for _ in range(PULLS):
            arm = policy.pull(arms)
            policy.update(arm, next(rewards[arm]))
            pulls[arm] += 1
        total += (means.max() - means) @ pulls
    return total / runs


def table():
    lines = []
    for name, laws in ARMS.items():
        line = [name]
        for attacks, runs in ((None, RUNS), ({0: Huber(0.01, 1000 * laws[0].std)}, FRAUD_RUNS)):
            ours = _regret(sc.CatoniUCB, laws, attacks, runs)
            # A Beta distribution takes any reward as a success, so it ignores the fraud's size.
            best, policy = min((_regret(f, laws, attacks, runs), n) for n, f in _rivers(laws))
            line += [f"{ours:,.0f}", f"{best:,.0f} `{policy}`", f"{ours / best:.2f}"]
        lines.append(line)
    header = ["Ours", "River's best", "Ratio"]
    return markdown(["Regret", *header, *(f"Fraud: {word.lower()}" for word in header)], lines)
