"""Tables for the tests, and ways to look at what was read."""

import numpy as np
import pandas as pd


def pairs(batches):
    """Every (arm, reward) of some batches, in order."""
    return [
        (batch.names[code], value)
        for batch in batches
        for code, value in zip(batch.codes.tolist(), batch.rewards.tolist(), strict=True)
    ]


def codes(verdict):
    return {finding.code for finding in verdict.findings}


def ramp(n, seed=0, step=True):
    """The level rises by one deviation as the worse arm's share goes from 10% to 90%."""
    rng = np.random.default_rng(seed)
    along = np.arange(n) / n
    along = along.round() if step else along
    worse = rng.random(n) < 0.1 + 0.8 * along
    values = rng.normal(10 + along - 0.05 * worse)
    arms = np.where(worse, "worse", "better")
    return pd.DataFrame({"arm": arms, "value": values, "time": np.arange(n)})


def shop(n, seed=0):
    """The new arm earns 1 more, and has 30% refunds for the old one's 5%."""
    rng = np.random.default_rng(seed)
    new, before = rng.random(n) < 0.5, rng.integers(0, 40, n) / 4
    return pd.DataFrame(
        {
            "arm": np.where(new, "new", "old"),
            "value": before + new + rng.integers(0, 9, n) / 4,
            "before": before,
            "refund": (rng.random(n) < 0.05 + 0.25 * new).astype(float),
            "visits": rng.integers(1, 4, n),
            "channel": rng.choice(["phone", "desk"], n),
            "day": [f"{day}/01/2024" for day in rng.integers(10, 20, n)],
        }
    )
