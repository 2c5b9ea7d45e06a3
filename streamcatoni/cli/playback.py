"""Plays a file's rewards to a runner, in slices that keep pace with its phases."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.cli.local_service import LocalService, start_service
from streamcatoni.experiment.methods.protocol import GROWTH
from streamcatoni.files.batch import Batch
from streamcatoni.reports.terminal import watch
from streamcatoni.runner.client.outbox import MESSAGE_ITEMS
from streamcatoni.runner.config import BrokerConfig, ExperimentConfig

# Each slice waits for the broker, and next to nothing is decided by fewer rewards an arm.
_LEAST_PER_ARM = 8


def slice_sizes(least: int, most: int, limit: float = math.inf) -> Iterator[int]:
    """Sizes that grow as the phases do, from `least` to `most` each, and `limit` in all.

    Examples
    --------
    >>> list(slice_sizes(least=3, most=1000, limit=10))
    [3, 3, 3, 1]
    """
    sent = 0
    while sent < limit:
        size = int(min(max(least, math.ceil(GROWTH * sent) - sent), most, limit - sent))
        yield size
        sent += size


def slices(batches: Iterable[Batch], sizes: Iterable[int]) -> Iterator[tuple[list[str], Floats]]:
    """Cut the rows at `sizes`, wherever the reader's batches end. The last slice may be short."""
    remaining = iter(batches)
    arms, values = np.empty(0, object), np.empty(0)
    for size in sizes:
        while len(values) < size and (batch := next(remaining, None)) is not None:
            arms = np.concatenate([arms, np.array(batch.names, object)[batch.codes]])
            values = np.concatenate([values, batch.values])
        if not len(values):
            return
        yield arms[:size].tolist(), values[:size]
        arms, values = arms[size:], values[size:]


async def play(
    batches: Iterable[Batch], experiment: ExperimentConfig, broker: BrokerConfig | None
) -> LocalService:
    """Send rows until the verdict is final or they run out, and return the finished service."""
    least = _LEAST_PER_ARM * len(experiment.arms)
    sizes = slice_sizes(least, MESSAGE_ITEMS, experiment.max_samples or math.inf)
    async with start_service(experiment, broker) as service:
        with watch() as show:
            for arms, values in slices(batches, sizes):
                await service.send(arms, values)
                show(service.snapshot.verdict)
                if service.snapshot.done:
                    break
            show(await service.conclude())
    return service
