"""How closely `EWCatoniMean` follows a moving level, as a ratio of mean absolute errors.

Clean, it stands beside `EWMean`. With 1% of the values 100 deviations too high, it stands beside
a rolling median whose values have the same mean age.
"""

import numpy as np
from river import stats

import streamcatoni as sc
from benchmarks.speed.timing import markdown

N, SEEDS, RATES = 10_000, 5, (0.5, 0.1, 0.01)


def _streams(rng):
    t, noise = np.arange(N), rng.normal(size=N)
    walk, cycle = np.cumsum(rng.normal(0, 0.05, N)), 10 + 3 * np.sin(t / 230)
    yield "Random walk", walk, walk + noise
    yield "Cycle", cycle, cycle + noise
    for size in (5, 50):
        steps = np.repeat(rng.normal(0, size, N // 500), 500)
        yield f"Jumps of about {size} deviations", steps, steps + noise
    yield "Cycle, Student t(4)", cycle, cycle + rng.standard_t(4, N)
    yield "Cycle, lognormal", cycle, cycle * rng.lognormal(-0.32, 0.8, N)
    yield "Cycle, 0/1", cycle / 100, 1.0 * (rng.random(N) < cycle / 100)


def _error(stat, values, truth):
    path = [stat.update(x) or stat.get() for x in values.tolist()]
    return np.abs(path - truth)[100:].mean()


def table():
    errors = {}
    for seed in range(SEEDS):
        rng = np.random.default_rng([1, seed])
        for name, truth, clean in _streams(rng):
            spiked = clean + (rng.random(N) < 0.01) * 100 * (clean - truth).std()
            pairs = [(stats.EWMean(rate), rate, clean) for rate in RATES]
            pairs += [(stats.RollingQuantile(0.5, round(2 / r - 1)), r, spiked) for r in RATES]
            errors[name] = errors.get(name, 0) + np.array(
                [[_error(s, x, truth) for s in (sc.EWCatoniMean(r), peer)] for peer, r, x in pairs]
            )
    header = [f"{kind}, {rate}" for kind in ("Clean", "Spikes") for rate in RATES]
    lines = [[name, *(f"{a / b:.2f}" for a, b in both)] for name, both in errors.items()]
    return markdown(["Error over the peer's, by `fading_factor`", *header], lines)
