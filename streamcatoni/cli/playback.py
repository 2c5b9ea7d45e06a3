"""Plays a file's rewards to a runner, in slices that keep pace with its phases."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamcatoni.cli.local_service import LocalService, start_service
from streamcatoni.experiment.methods.protocol import GROWTH
from streamcatoni.experiment.settings import Options
from streamcatoni.experiment.shares import share_findings
from streamcatoni.files.batch import recut
from streamcatoni.files.samples import Samples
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


async def play(samples: Samples, options: Options, broker: BrokerConfig | None) -> LocalService:
    """Send rows until the verdict is final or they run out, and return the finished service."""
    settings = samples.settings
    keys: dict[str, Any] = {**options}
    experiment = ExperimentConfig(name="replay", arms=settings.arms, **keys)
    least = _LEAST_PER_ARM * len(settings.arms)
    sizes = slice_sizes(least, MESSAGE_ITEMS, settings.max_samples or math.inf)
    # The runner judges the split by exposures, and sees none here. The file shows it whole.
    split = [x for x in share_findings(samples.counts, settings.weights) if x.voids]
    findings = [x for x in samples.findings if x.code != "skipped_rows"]
    async with start_service(experiment, broker) as service:
        await service.runner.report(experiment.name, [*findings, *split])
        with watch() as show:
            for rows in recut(samples.batches, sizes):
                arms = np.array(rows.names, object)[rows.codes].tolist()
                await service.send(arms, rows.rewards, samples.columns(rows))
                show(service.snapshot.verdict)
                if service.snapshot.done:
                    break
            show(await service.conclude())
    return service
