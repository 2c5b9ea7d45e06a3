"""Lepski's method: descend through ever bolder assumptions while their intervals still agree."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from streamcatoni.checks import Floats, number
from streamcatoni.maths.influence import influence
from streamcatoni.maths.radii import Infeasible, Theorem, Theorem31, largest_eta, least_size
from streamcatoni.maths.root import catoni_root, midpoint


class Rung(NamedTuple):
    """One assumption about the unknown, η or σ, with the α and the radius that follow from it."""

    assumed: float
    alpha: float
    radius: float


@dataclass(frozen=True)
class Adaptive:
    """An estimate that has adapted to an unknown η or σ.

    Attributes
    ----------
    estimate
        The middle of what the agreeing rungs' intervals have in common.
    interval
        The first rung's, the only one that is a confidence interval, for an n fixed in advance.
    last_estimate
        The root at the last agreeing rung: eq. 18 of the paper. Its error can be `rungs[chosen]`'s
        radius more than `error_bound`.
    rungs
        All the assumptions, the most cautious first.
    chosen
        The index of the last agreeing rung, J₀.
    """

    estimate: float
    interval: tuple[float, float]
    last_estimate: float
    rungs: tuple[Rung, ...]
    chosen: int

    def error_bound(self, truth: float) -> float:
        """The error of `estimate`, with probability 1 - δ, if the unknown is really `truth`."""
        truth = number("truth", truth, at_least=0, at_most=self.rungs[0].assumed)
        return 2 * [rung for rung in self.rungs if rung.assumed >= truth][-1].radius


def descend(rungs: list[Rung], p: float, values: Floats, counts: Floats | None = None) -> Adaptive:
    """Intersect the rungs' intervals for as long as something is left."""
    low, high = -math.inf, math.inf
    roots: list[float] = []
    for rung in rungs:
        root = catoni_root(values, rung.alpha, p, counts)
        if root - rung.radius > high or root + rung.radius < low:
            break
        low, high = max(low, root - rung.radius), min(high, root + rung.radius)
        roots.append(root)
    first = roots[0] - rungs[0].radius, roots[0] + rungs[0].radius
    return Adaptive(midpoint(low, high), first, roots[-1], tuple(rungs), len(roots) - 1)


def eta_rungs(
    n: int, scale: float, max_eta: float, delta: float, p: float, theorem: Theorem
) -> list[Rung]:
    """Section 6: η_k = η 4^(-k) at level δ 2^(-k-1), down to where noise outweighs bias."""

    def plan(size: int, eta: float) -> tuple[Theorem, list[tuple[float, float]]] | None:
        if not size or eta >= theorem.max_eta(p):
            return None
        fixed, least = theorem, math.log(4 / delta) / (2 * influence(p).A * size)
        if isinstance(theorem, Theorem31):
            # Ω stays what it is at the top rung.
            omega = theorem.omega_at(eta)
            fixed, least = Theorem31(omega), least * 16 * omega / (omega + 4) ** 2
        depth = max(1, math.ceil(math.log(eta / least, 4)))
        levels = [(eta / 4**k, delta / 2 ** (k + 1)) for k in range(depth + 1)]
        feasible = all(size > fixed.min_samples(*level, p) for level in levels)
        return (fixed, levels) if feasible else None

    found = plan(n, max_eta)
    if found is None:
        most = largest_eta(lambda eta: plan(n, eta) is not None, max_eta)
        raise Infeasible.at(n, max_eta, most, least_size(lambda m: bool(plan(m, max_eta)), n))
    fixed, levels = found
    bounds = [fixed.unchecked(n, scale, eta, level, p) for eta, level in levels]
    return [Rung(eta, b.alpha, b.radius) for (eta, _), b in zip(levels, bounds, strict=True)]


def scale_rungs(
    n: int, scales: tuple[float, float], eta: float, delta: float, p: float, theorem: Theorem
) -> list[Rung]:
    """σ_j = σ_max 2^(-j) down to σ_min, sharing δ equally."""
    depth = math.ceil(math.log2(scales[1]) - math.log2(scales[0]))
    unit = theorem.bound(n, 1.0, eta, delta / (depth + 1), p)
    halved = [math.ldexp(scales[1], -j) for j in range(depth + 1)]
    return [Rung(scale, unit.alpha / scale, unit.radius * scale) for scale in halved]
