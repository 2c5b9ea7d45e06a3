"""Run an experiment to its end, on functions that draw rewards or on an async stream."""

import asyncio
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from typing import Any, Unpack

from streamcatoni.checks import finite_array
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.settings import Arm, Options
from streamcatoni.experiment.verdict import Verdict

MAX_SAMPLES = 10_000_000
Row = tuple[Arm, float] | tuple[Arm, float, Mapping[str, float | None]]


def identify_best_arm(
    draws: Mapping[Any, Callable[[int], Iterable[float]]], **options: Unpack[Options]
) -> Verdict:
    """Draw from the surviving arms, phase by phase, until the verdict is final or contradicted.

    Parameters
    ----------
    draws
        For each arm, a function that gives as many new rewards as it is asked for.
    options
        The keywords of `Experiment`. `max_samples` is 10,000,000 unless given.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> draws = {"a": lambda n: rng.normal(0, 1, n), "b": lambda n: rng.normal(0.5, 1, n)}
    >>> identify_best_arm(draws, std=1, contamination=0.01).best
    'b'
    """
    if not isinstance(draws, Mapping) or not all(map(callable, draws.values())):
        raise TypeError(f"draws must map each arm to a function draw(n), got {draws!r}")
    if isinstance(options.get("weights"), Mapping):
        raise ValueError("identify_best_arm draws from every arm alike, so leave weights out")
    if options.get("max_samples") is None:
        options["max_samples"] = MAX_SAMPLES
    experiment = Experiment(draws, **options)
    limit = experiment.settings.max_samples or MAX_SAMPLES
    while True:
        room, batch = limit - experiment.samples, {}
        size = max(1, min(experiment.wanted, room // len(experiment.active)))
        for arm in experiment.active[:room]:
            batch[arm] = finite_array(f"the draws of {arm!r}", draws[arm](size)).copy()
            if len(batch[arm]) != size:
                raise ValueError(f"{arm!r} was asked for {size} rewards and gave {len(batch[arm])}")
        experiment.observe_batch(batch)
        if experiment.done or experiment.suspended:
            return experiment.verdict


async def run(experiment: Experiment, rewards: AsyncIterable[Row]) -> Verdict:
    """Feed (arm, reward) pairs to `experiment` until its verdict is final or contradicted.

    A third item gives the row's metrics. No reward past that point is taken from the stream.
    One that ends first gives `inconclusive`.

    Examples
    --------
    >>> import asyncio, random
    >>> async def rewards(rng):
    ...     while True:
    ...         yield "a", rng.gauss(0, 1)
    ...         yield "b", rng.gauss(1, 1)
    >>> experiment = Experiment(["a", "b"], std=1, contamination=0.01)
    >>> asyncio.run(run(experiment, rewards(random.Random(0)))).best
    'b'
    """
    if not experiment.done:
        async for row in rewards:
            events = experiment.observe(*row)
            if events and (experiment.done or experiment.suspended):
                break
            # A stream that never waits would otherwise starve other tasks, and ignore a timeout.
            if events or not experiment.samples % 4096:
                await asyncio.sleep(0)
        else:
            experiment.conclude()
    return experiment.verdict
