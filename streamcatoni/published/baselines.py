"""The estimators that Bhatt et al. (2022) compare theirs with.

Their constants have not been confirmed against the original papers, except where a docstring says
so. Use them for comparison, not for a guarantee. Each splits the sample, so it shuffles it first:
sorted input would otherwise bias the result.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamcatoni.checks import Floats, finite_array, number
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.radii import Infeasible, largest_eta, least_size


class Baseline(NamedTuple):
    """An estimate, and its error bound in standard deviations, where a constant is known."""

    estimate: float
    relative_radius: float | None


def trimmed_mean(values: Any, eta: float = 0.0, delta: float = 0.05, seed: int = 0) -> Baseline:
    """Clip one half of the sample to the other half's e and 1 - e quantiles, and average it.

    With halves of N values, e = 8η + 12 log(4/δ)/N, as Bhatt et al. quote it. It must be below 1/2,
    so η < 1/16. The radius 10 √e is unconfirmed.

    Examples
    --------
    >>> round(trimmed_mean([9.0, 10.0, 11.0] * 330 + [1e9] * 10, eta=0.01).estimate)
    10

    References
    ----------
    Lugosi and Mendelson (2021). Robust multivariate mean estimation: the optimality of trimmed
    mean. Annals of Statistics.
    """

    def share(n: int, eta: float) -> float:
        return 8 * eta + 12 * math.log(4 / delta) / (n // 2)

    sample = _prepared(values, eta, delta, seed, lambda n, eta: n > 1 and share(n, eta) < 0.5)
    guide, rest = _halves(sample)
    cut = share(len(sample), eta)
    ranks = [math.ceil(cut * len(guide)) - 1, math.ceil((1 - cut) * len(guide)) - 1]
    low, high = np.partition(guide, ranks)[ranks]
    return Baseline(float(_average(np.clip(rest, low, high))), 10 * math.sqrt(cut))


def median_of_means(values: Any, eta: float = 0.0, delta: float = 0.05, seed: int = 0) -> Baseline:
    """The median of the means of equal blocks, enough of them that most hold no corrupt value.

    With a = 4η/(1 + 2η) and b = 4/(1 - 2η) there are max(b log(1/δ), a n) blocks, rounded up. These
    constants and the radius are unconfirmed.

    Examples
    --------
    >>> round(median_of_means([9.0, 10.0, 11.0] * 330 + [1e9] * 10, eta=0.01).estimate)
    10

    References
    ----------
    Laforgue, Staerman and Clémençon (2021). Generalization bounds in the presence of outliers: a
    median-of-means study. ICML.
    """

    def works(n: int, eta: float) -> bool:
        return -4 * math.log(delta) <= n * (1 - 2 * eta)

    sample = _prepared(values, eta, delta, seed, works)
    n, b = len(sample), 4 / (1 - 2 * eta)
    confidence = max(-math.log(delta), n * 4 * eta / (1 + 2 * eta) / b)
    blocks = min(math.ceil(b * confidence), n)
    means = _average(sample[: n - n % blocks].reshape(blocks, -1))
    factor = (3 - 2 * eta) / math.sqrt(2 * (1 - 2 * eta) ** 3)
    return Baseline(
        Buckets.exact(means).median, 4 * factor * math.sqrt(math.e * (1 + confidence) / n)
    )


def shortest_interval_mean(
    values: Any, rate: float = 0.0, delta: float = 0.05, seed: int = 0
) -> Baseline:
    """Average one half of the sample within the shortest interval that holds most of the other.

    For a Huber `rate` below 1/4. With halves of N values, a = max(rate, log(1/δ)/N) and
    l = log(4/δ)/N, the interval holds a share 1 - 2a - sqrt(2al) - l. That share is unconfirmed,
    and only the order of the error is known. If no value of the first half falls inside, the
    estimate is the interval's middle.

    Examples
    --------
    >>> round(shortest_interval_mean([9.0, 10.0, 11.0] * 330 + [1e9] * 10, rate=0.01).estimate)
    10

    References
    ----------
    Prasad, Balakrishnan and Ravikumar (2020). A robust univariate mean estimator is all you need.
    AISTATS.
    """

    def works(n: int, rate: float) -> bool:
        noise = math.log(4 / delta) / (n // 2) if n > 1 else math.inf
        return 2 * rate + math.sqrt(rate * noise) + noise < 0.5

    guide, rest = _halves(_prepared(values, rate, delta, seed, works, "rate"))
    half = len(guide)
    spoilt, noise = max(rate, -math.log(delta) / half), math.log(4 / delta) / half
    held = max(math.ceil(half * (1 - 2 * spoilt - math.sqrt(2 * spoilt * noise) - noise)), 1)
    guide.sort()
    first = int(np.argmin(guide[held - 1 :] / 2 - guide[: half - held + 1] / 2))
    ends = guide[[first, first + held - 1]]
    inside = rest[(ends[0] <= rest) & (rest <= ends[1])]
    return Baseline(float(_average(inside if len(inside) else ends)), None)


def _prepared(
    values: Any,
    eta: float,
    delta: float,
    seed: int,
    works: Callable[[int, float], bool],
    name: str = "eta",
) -> Floats:
    """A shuffled copy of the values, if the method is feasible for them."""
    number(name, eta, at_least=0, at_most=1)
    number("delta", delta, above=0, below=1)
    sample = finite_array("values", values)
    n = len(sample)
    if not works(n, eta):
        most = largest_eta(lambda lower: works(n, lower), eta)
        raise Infeasible.at(n, eta, most, least_size(lambda size: works(size, eta), n))
    return np.random.default_rng(seed).permutation(sample)


def _halves(sample: Floats) -> tuple[Floats, Floats]:
    return sample[: len(sample) // 2], sample[len(sample) // 2 :]


def _average(values: Floats) -> Floats:
    """The mean along the last axis, divided first so that values near 1e308 do not overflow."""
    means: Floats = (values / values.shape[-1]).sum(axis=-1)
    return means
