"""How far the buffer's root and interval are from those on the exact sample.

    python -m benchmarks.buffer [N]

At the default of ten million values the exact interval needs about 10 GB of memory.
"""

import sys
from typing import NamedTuple

import numpy as np

from streamcatoni import CatoniMean
from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.inference import Inference
from streamcatoni.maths.buckets import Buckets


class Gap(NamedTuple):
    root_error: float
    contains: bool
    widening: float
    size: int


def awkward_streams(n, seed=0):
    """Streams whose clean part has a standard deviation of at most 2.2, with 1% or less forged."""
    rng = np.random.default_rng(seed)
    normal, skewed, forged = rng.normal(size=n), rng.lognormal(size=n), rng.random(n) < 0.01
    scattered = 10 ** rng.uniform(0, 300, n) * rng.choice([-1, 1], n)
    return {
        "normal": normal,
        "lognormal": skewed,
        "sorted": np.sort(skewed),
        "reversed": np.sort(skewed)[::-1],
        "offset": np.where(forged, 1e15, normal + 1e9),
        "corrupt first": np.where(np.arange(n) < n // 100, 1e15 + 1e14 * normal, normal),
        "corrupt first, all around": np.where(np.arange(n) < n // 100, 1e6 * normal, normal),
        "300 orders": np.where(forged, scattered, skewed),
        "near overflow": np.where(forged, 1.7e308 * rng.uniform(-1, 1, n), normal),
        "mostly zero": np.where(forged, 1e6, 5 * skewed * (rng.random(n) < 0.01)),
        "integers": rng.poisson(3, n).astype(float),
    }


def fed(values, way, **settings):
    stats = [CatoniMean(**settings) for _ in range(100 if way == "merged" else 1)]
    for i, part in enumerate(np.array_split(values, 1 if way == "one batch" else 100)):
        stats[i % len(stats)].update_many(part)
    return sum(stats)


def compare(values, **settings):
    """The gap for each way of feeding the values, with the root's in standard errors."""
    assumptions = Assumptions(**settings)
    clipped = values.clip(*assumptions.bounds) if assumptions.bounds else values
    exact = Inference(Buckets.exact(clipped), assumptions)
    lower, upper = exact.interval
    # Each end is found to a millionth of the width, or to the spacing of floats.
    slack = 1e-5 * (upper - lower) + 4 * np.spacing(abs(upper))
    exact_root, standard_error = exact.fit.centre, assumptions.scale / len(values) ** 0.5
    gaps = {}
    for way in ("one batch", "batches", "merged"):
        stat = fed(values, way, **settings)
        low, high = stat.interval()
        gaps[way] = Gap(
            abs(Inference(stat.buffer.view(), assumptions).fit.centre - exact_root)
            / standard_error,
            low <= lower + slack and upper - slack <= high,
            (high - low) / (upper - lower) - 1,
            len(stat.to_bytes()),
        )
    return gaps


def main(n=10_000_000):
    print("| Stream | Estimate's error, in standard errors | Holds the exact | Wider by | Bytes |")
    print("|---|--:|---|--:|--:|")
    for name, values in awkward_streams(n).items():
        error, contains, widening, size = zip(
            *compare(values, std=2.2, contamination=0.01).values(), strict=True
        )
        holds = "yes" if all(contains) else "no"
        print(
            f"| {name} | {max(error):.4f} | {holds} | {max(widening):z.3%} | {max(size):,} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
