"""Choosing an arm: the policy, the experiment and its drivers."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from river import bandit
from scipy.stats import ttest_ind

from benchmarks.speed.inputs import ASSUMING, SHAPES, cases, sample, up_to
from benchmarks.speed.timing import Table, Target
from streamcatoni import AECat, Experiment, identify_best_arm, run
from streamcatoni.checks import Floats

UCB = "`bandit.UCB`"
# UCB's cost per step does not depend on the step, so it plays this fraction of the game.
UCB_SHARE = 20


def play(make: Callable[[], Any], means: list[float], noise: list[float]) -> None:
    policy = make()
    arms = list(range(len(means)))
    for x in noise:
        arm = policy.pull(arms)
        policy.update(arm, means[arm] + x)


def policy(most: int) -> Iterator[Table]:
    steps = min(most, 10**6)
    for count, speedup in ((10, 2), (100, 5)):
        table = Table(f"`AECat` pull and update, {count} arms", "step", (Target(UCB, speedup),))
        for shape in SHAPES:
            noise = sample(shape, steps).tolist()
            # Sorted rewards drift, which contradicts the assumptions: that path is timed too.
            for gaps, spacing in (("equal means", 0.0), ("means spread over 1", 1 / count)):
                means = [spacing * arm for arm in range(count)]
                ours = {
                    name: partial(play, partial(AECat, **options), means, noise)
                    for name, options in ASSUMING.items()
                }
                ucb = partial(play, partial(bandit.UCB, 1, seed=0), means, noise[::UCB_SHARE])
                shares = {UCB: 1 / UCB_SHARE}
                table.time(f"{steps:,} {shape}, {gaps}", ours, {UCB: ucb}, steps, shares=shares)
        yield table


def _observe(count: int, options: dict[str, Any], rewards: list[float]) -> None:
    experiment = Experiment(range(count), **options)
    for arm, reward in zip(itertools.cycle(range(count)), rewards):
        experiment.observe(arm, reward)


def experiment(most: int) -> Iterator[Table]:
    two = "itself at 2 arms"
    table = Table("`Experiment.observe`, equal means", "reward", (Target(two, 1 / 2),))
    n = min(most, 10**6)
    for shape in ("heavy-tailed", "contaminated"):
        rewards = sample(shape, n).tolist()
        for name, options in ASSUMING.items():
            if shape == "contaminated" and not options["contamination"]:
                continue
            for count in (10, 100, 1000):
                ours = {"`observe`": partial(_observe, count, options, rewards)}
                peers = {two: partial(_observe, 2, options, rewards)}
                table.time(f"{n:,} {shape}, {count:,} arms; {name}", ours, peers, n)
    yield table


def verdict(most: int) -> Iterator[Table]:
    def judge(options: dict[str, Any], groups: dict[str, Floats]) -> None:
        experiment = Experiment(groups, **options)
        experiment.observe_batch(groups)
        experiment.conclude()
        experiment.verdict.to_dict()

    table = Table("A verdict on two arrays: `observe_batch`, `conclude` and `verdict`", "verdict")
    for case, values in cases(up_to(most, 1e3, 1e5, 1e7)):
        groups = {"a": values[::2].copy(), "b": values[1::2] + 0.3}
        ours = {name: partial(judge, options, groups) for name, options in ASSUMING.items()}
        yuen = partial(ttest_ind, *groups.values(), equal_var=False, trim=0.02)
        table.time(case, ours, {"SciPy's trimmed t-test": yuen})
    yield table


def drivers(most: int) -> Iterator[Table]:
    def identify(options: dict[str, Any], values: Floats) -> int:
        rng = np.random.default_rng(0)
        draws = {arm: lambda n, mean=mean: mean + rng.choice(values, n) for arm, mean in arms}
        return identify_best_arm(draws, **options).samples

    def stream(options: dict[str, Any], values: list[float]) -> int:
        async def rewards() -> AsyncIterator[tuple[int, float]]:
            for (arm, mean), x in zip(itertools.cycle(arms), values):
                yield arm, mean + x

        return asyncio.run(run(Experiment(range(len(arms)), **options), rewards())).samples

    means = [0.0, 0.0, 0.0, 0.0, 0.3]
    arms = list(enumerate(means))
    table = Table("From the first reward to the verdict, 5 arms", "verdict")
    values = sample("heavy-tailed", min(most, 10**6))
    noise = values.tolist()
    for name, options in ASSUMING.items():
        for driver, job in (
            ("identify_best_arm", partial(identify, options, values)),
            ("run", partial(stream, options, noise)),
        ):
            n = job()
            ucb = partial(play, partial(bandit.UCB, 1, seed=0), means, noise[:n])
            case = f"`{driver}`, {n:,} rewards; {name}"
            table.time(case, {"Driver": job}, {f"{UCB} for as many steps": ucb})
    yield table
