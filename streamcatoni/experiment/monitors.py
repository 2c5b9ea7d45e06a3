"""Checks of the rewards against the assumptions, and against a verdict."""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from streamcatoni.checks import listing
from streamcatoni.estimators.assumptions import Assumptions, Pair
from streamcatoni.estimators.inference import Inference
from streamcatoni.experiment import caps
from streamcatoni.experiment.figures import percent
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import REWARD, Arm
from streamcatoni.maths.buckets import Buckets

# This many values far outside the bounds, beyond the budget, are no flood.
_GLITCHES = 3
# In one arm alone, values this many ranges outside the bounds can be a flood.
_FLOOD_OUTSIDE = 30
# Plain means that differ by this many standard errors are worth an explanation.
_SIGNIFICANT = 2.0
# After a verdict, a flood is this share of the winner's rewards, this many ranges beyond the cap.
_FLOOD_SHARE, _FLOOD_RANGES, _FEWEST_SINCE = 0.05, 5, 100


def tail_finding(arm: Arm, inference: Inference, spread_explained: bool) -> Finding | None:
    """What an arm's rewards say against a `std` or `moment`. Drift explains a wide spread."""
    if inference.overspent if spread_explained else inference.contradicted:
        return Finding("contradicted", f"Arm {arm!r}: {inference.warning}.")
    return None


def bounds_finding(
    whose: str, sample: Buckets, others: Iterable[Buckets], assumed: Assumptions
) -> Finding | None:
    """What values say against stated bounds. A tail that they cap thins out; a flood does not."""
    assert assumed.bounds
    far, n = caps.FarOutside.of(sample, assumed.bounds, others, _FLOOD_OUTSIDE), sample.n
    allowed, count = assumed.corrupt_count(n, assumed.delta / 4), far.below + far.above
    if count > allowed + _GLITCHES + far.near / 4:
        text = (
            f"{whose}: {count:,} of {n:,} values are far outside bounds={assumed.bounds}, where "
            f"contamination={assumed.contamination:g} allows {allowed:,}."
        )
        return Finding("contradicted", text)
    if count + far.near > 10 + 0.1 * n:
        text = (
            f"{whose}: {count + far.near:,} of {n:,} values are outside bounds={assumed.bounds}, "
            "and the mean is that of the clipped values."
        )
        return Finding("clipped", text)
    return None


def plain_means_finding(
    name: str,
    best: Arm,
    samples: Mapping[Arm, Buckets],
    sign: int,
    margin: float,
    counted: Callable[[Arm], Pair],
) -> Finding | None:
    """Says what was discounted, if plain means put another of these arms clearly ahead.

    `counted` gives the range within which an arm's values counted in full.
    """

    def is_ahead(arm: Arm, limits: Pair | None = None) -> bool:
        pair = samples[arm], samples[best]
        lead, error = caps.plain_lead(*pair, *limits or caps.wider_range(pair, 0.0))
        return sign * lead - margin > _SIGNIFICANT * error

    if not (ahead := [a for a, s in samples.items() if s.n and samples[best].n and is_ahead(a)]):
        return None
    parts = []
    for arm in (*ahead[:3], best):
        if (far := caps.outside(sample := samples[arm], *counted(arm))).n:
            top = np.abs(sample.means).max()
            own, total = (float(s.counts @ np.abs(s.means / top)) for s in (far, sample))
            parts.append(f"{far.n:,} in {arm!r} ({percent(own / total)} of its total)")
    why = "That is because the arms' rewards came at different times."
    if parts and not is_ahead(ahead[0], counted(ahead[0])):
        why = (
            f"The verdict discounts extreme values: {', '.join(parts)}. If they are genuine, "
            "lower contamination, and raise any std or bounds."
        )
    of = "" if name == REWARD else f" of {name!r}"
    return Finding(
        "plain_means_disagree", f"Plain means{of} put {listing(ahead)} ahead of {best!r}. {why}"
    )


def level_of(sample: Buckets, cap: Pair) -> tuple[int, float]:
    """A sample's count and its mean, with room beyond a cap for the level to move."""
    return sample.n, caps.capped_moments(sample, *_around(cap, 1))[0]


def change_since(
    then: tuple[int, float], sample: Buckets, cap: Pair, rival: float, sign: int, rate: float
) -> str | None:
    """What has befallen a winner's rewards, if no weekend could explain it.

    They may come alone by now, so only a flood or a fall to half of `rival`'s level counts.
    """
    far = caps.outside(sample, *_around(cap, _FLOOD_RANGES)).n
    if far > (_FLOOD_SHARE + 3 * rate) * sample.n and sample.n > then[0]:
        return f"has {far:,} of its {sample.n:,} rewards far beyond the cap"
    mean, spread = caps.capped_moments(sample, *_around(cap, 1))
    if (since := sample.n - then[0]) < _FEWEST_SINCE:
        return None
    later = mean + (mean - then[1]) * then[0] / since
    noise = 5 * spread * math.sqrt(1 / since + 1 / then[0])
    if sign * (rival - later) > max(noise, abs(rival) / 2, abs(later) / 2):
        return f"has averaged {later:.4g} since the verdict, where the next arm had {rival:.4g}"
    return None


def _around(cap: Pair, ranges: float) -> Pair:
    return cap[0] - ranges * (cap[1] - cap[0]), cap[1] + ranges * (cap[1] - cap[0])


def sparse_advice(contamination: float, nonzero: float) -> str | None:
    """What the contamination amounts to, if only the share `nonzero` of rewards is not zero."""
    if not 0 < nonzero < min(0.25, 10 * contamination):
        return None
    amount = "more than all" if contamination > nonzero else percent(contamination / nonzero)
    return (
        f"{percent(contamination)} of the samples is {amount} of your non-zero rewards; "
        f"{percent(contamination)} of those would be "
        f"contamination={np.format_float_positional(contamination * nonzero, 1, fractional=False)}."
    )
