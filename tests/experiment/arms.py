"""Small seeded experiments for the tests."""

import numpy as np

from streamcatoni import Experiment


def gaussian(seed, forged=None, **means):
    """Draw functions with unit noise. `forged` maps an arm to the value of 1% of its rewards."""

    def draw_for(arm, rng):
        def draw(n):
            clean = rng.normal(means[arm], size=n)
            if arm not in (forged or {}):
                return clean
            return np.where(rng.random(n) < 0.01, forged[arm], clean)

        return draw

    return {arm: draw_for(arm, np.random.default_rng([seed, i])) for i, arm in enumerate(means)}


def fed(draws, rounds, size=50, **options):
    """An experiment that got `rounds` batches for every arm, and its events."""
    experiment = Experiment(draws, **options)
    return experiment, feed(experiment, draws, rounds, size)


def feed(experiment, draws, rounds, size=50):
    batches = ({arm: draw(size) for arm, draw in draws.items()} for _ in range(rounds))
    return [event for batch in batches for event in experiment.observe_batch(batch)]


def traffic(seed, n, shares=(0.5, 0.5)):
    """A generator, the arms of n visitors and their times from 0 to 1, as arm 1's share moves."""
    rng, time = np.random.default_rng(seed), np.arange(n) / n
    return rng, (rng.random(n) < shares[0] + (shares[1] - shares[0]) * time).astype(int), time


def lognormal(rng, means, log_sd=1.0):
    return means * np.exp(log_sd * rng.normal(size=len(means)) - np.square(log_sd) / 2)


def played(arms, rewards, columns=None, **options):
    """An experiment that got these rows, in order, until it was done."""
    experiment, start = Experiment(range(max(arms) + 1), **options), 0
    while start < len(arms) and not experiment.done:
        rows = slice(start, start := start + 2 * experiment.wanted)
        further = {name: values[rows] for name, values in (columns or {}).items()}
        experiment.observe_indexed(arms[rows], rewards[rows], further)
    return experiment


def finished(arms, rewards, columns=None, **options):
    """The verdict of one test on all these rows."""
    experiment = Experiment.for_finished_data(range(max(arms) + 1), **options)
    experiment.observe_indexed(arms, rewards, columns)
    experiment.conclude()
    return experiment.verdict


def codes(verdict):
    return [finding.code for finding in verdict.findings]
