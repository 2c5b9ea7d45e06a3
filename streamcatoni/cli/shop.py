"""The demo's shop: three checkouts, a daily cycle, an undeclared ramp, and fraud."""

import asyncio
import math
from collections.abc import Callable, Iterator

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.cli.local_service import LocalService
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.runner.config import ExperimentConfig
from streamcatoni.simulate import Lognormal

REVENUE = {"coupons": Lognormal(10), "classic": Lognormal(12), "wallet": Lognormal(15)}
CONTROL = "classic"
FORGED_ARM, FRAUD_RATE, FORGED_VALUE = "coupons", 0.01, 10_000
EXPERIMENT = ExperimentConfig(
    name="checkout", arms=tuple(REVENUE), contamination=FRAUD_RATE, control=CONTROL
)

SWING, SHOPPERS_A_DAY = 0.3, 1500
FIRST_SHARE, RAMP_SHOPPERS = 0.1, 2000

# Intervals narrow like the root of n, so traffic that grows exponentially narrows them at a steady
# pace. The usual decision then comes after about 6 s, and the shop closes after 14 s.
TICK_SECONDS, _FIRST_CROWD, _GROWTH, _TICKS = 0.1, 20, 1.035, 140


def crowds() -> Iterator[range]:
    """The numbers of the shoppers who come in each tick."""
    start = 0
    for tick in range(_TICKS):
        yield (crowd := range(start, start + round(_FIRST_CROWD * _GROWTH**tick)))
        start = crowd.stop


def ramp(shopper: int) -> float:
    """The share of shoppers who are offered any checkout. The rest get the control."""
    return min(FIRST_SHARE + (1 - FIRST_SHARE) * shopper / RAMP_SHOPPERS, 1)


def orders(crowd: range, arms: list[str], rng: np.random.Generator) -> Floats:
    """What each shopper is reported to have spent."""
    values = np.array([REVENUE[arm].draw(1, rng)[0] for arm in arms])
    values *= 1 + SWING * np.sin(math.tau * np.array(crowd) / SHOPPERS_A_DAY)
    forged = (np.array(arms) == FORGED_ARM) & (rng.random(len(arms)) < FRAUD_RATE)
    return np.where(forged, FORGED_VALUE, values)


async def trade(
    service: LocalService, seed: int, speed: float, show: Callable[[Verdict], None]
) -> None:
    """Send shoppers to the arms that the runner's state names, until its verdict is final."""
    rng, client = np.random.default_rng(seed), service.client
    clock = asyncio.get_running_loop().time
    start = clock()
    for tick, crowd in enumerate(crowds(), start=1):
        arms = [
            client.assign(f"shopper-{seed}-{shopper}") if rng.random() < ramp(shopper) else CONTROL
            for shopper in crowd
        ]
        await service.send(arms, orders(crowd, arms, rng))
        show(service.snapshot.verdict)
        if service.snapshot.done:
            return
        await asyncio.sleep(start + tick * TICK_SECONDS / speed - clock())
    show(await service.conclude())
