"""The inputs and settings that every section is timed on."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamcatoni.checks import Floats

SHAPES = ("heavy-tailed", "sorted", "discrete", "contaminated")
# An upper bound on the standard deviation of every shape's clean values.
STD = 2.0
ASSUMING: dict[str, dict[str, Any]] = {
    "std": {"std": STD, "contamination": 0.0},
    "std, 1% contamination": {"std": STD, "contamination": 0.01},
}
SETTINGS: dict[str, dict[str, Any]] = {"no arguments": {}, **ASSUMING}


def sample(shape: str, n: int, seed: int = 0) -> Floats:
    """Student's t with 3 degrees of freedom, as is, sorted or 0.5% forged; or Poisson counts."""
    rng = np.random.default_rng(seed)
    if shape == "discrete":
        return rng.poisson(0.5, n).astype(float)
    values = rng.standard_t(3, n)
    if shape == "sorted":
        values.sort()
    if shape == "contaminated":
        values[rng.random(n) < 0.005] = 1e6
    return values


def cases(sizes: Iterable[int]) -> Iterator[tuple[str, Floats]]:
    """Every shape at every size, with its label."""
    for n in sorted(set(sizes)):
        for shape in SHAPES:
            yield f"{n:,} {shape}", sample(shape, n)


def up_to(most: int, *sizes: float) -> list[int]:
    """The sizes, none above `most`."""
    return sorted({min(int(n), most) for n in sizes})
