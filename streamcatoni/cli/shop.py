"""The demo's shop: three checkouts, shoppers who follow the published state, and fraud."""

import asyncio
import math
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from streamcatoni.cli.local_service import LocalService
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.runner.config import ExperimentConfig
from streamcatoni.simulate import Huber, Lognormal, streams

REVENUE = {"coupons": Lognormal(10), "classic": Lognormal(12), "wallet": Lognormal(15)}
FORGED_ARM, FRAUD_RATE, FORGED_VALUE = "coupons", 0.01, 10_000
EXPERIMENT = ExperimentConfig(
    name="checkout",
    arms=tuple(REVENUE),
    std=math.ceil(max(law.std for law in REVENUE.values())),
    contamination=FRAUD_RATE,
    max_samples=200_000,
)

# Intervals narrow like the root of n, so traffic that grows exponentially narrows them at a steady
# pace. The usual decision, near 16,000 shoppers, then comes after 9 s, and the limit after 16 s.
TICK_SECONDS, _FIRST_CROWD, _GROWTH = 0.1, 20, 1.038


def crowds() -> Iterator[int]:
    """How many shoppers come in each tick."""
    return (round(_FIRST_CROWD * _GROWTH**tick) for tick in count())


async def trade(
    service: LocalService, seed: int, speed: float, show: Callable[[Verdict], None]
) -> None:
    """Send shoppers to the arms that the runner's state names, until its verdict is final."""
    revenue = streams(REVENUE, {FORGED_ARM: Huber(FRAUD_RATE, FORGED_VALUE)}, seed)
    clock = asyncio.get_running_loop().time
    start = clock()
    for tick, crowd in enumerate(crowds(), start=1):
        shoppers = range(service.sent, service.sent + crowd)
        arms = [service.client.assign(f"shopper-{seed}-{shopper}") for shopper in shoppers]
        await service.send(arms, np.array([revenue[arm].one() for arm in arms]))
        show(service.snapshot.verdict)
        if service.snapshot.done:
            return
        await asyncio.sleep(start + tick * TICK_SECONDS / speed - clock())
