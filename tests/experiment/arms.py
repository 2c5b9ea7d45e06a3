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
