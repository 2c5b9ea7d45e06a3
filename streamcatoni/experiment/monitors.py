"""Checks of the rewards against the assumptions, and against a verdict."""

from collections.abc import Callable, Mapping

import numpy as np

from streamcatoni.checks import listing
from streamcatoni.estimators.assumptions import Assumptions, Pair
from streamcatoni.estimators.inference import Inference
from streamcatoni.experiment import caps
from streamcatoni.experiment.figures import percent
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Arm, Settings
from streamcatoni.maths.buckets import Buckets

# This many values far outside the bounds, beyond the budget, are no flood.
_GLITCHES = 3
# Plain means that differ by this many standard errors are worth an explanation.
_SIGNIFICANT = 2.0
# A test of true means gives values this many scales from the median little weight.
_DISCOUNTED = 4.0


def tail_finding(arm: Arm, inference: Inference, spread_explained: bool) -> Finding | None:
    """What an arm's rewards say against a `std` or `moment`. Drift explains a wide spread."""
    if inference.overspent if spread_explained else inference.contradicted:
        return Finding("contradicted", f"Arm {arm!r}: {inference.warning}.")
    return None


def bounds_finding(whose: str, sample: Buckets, assumed: Assumptions) -> Finding | None:
    """What values say against stated bounds. A tail that they cap thins out; a flood does not."""
    assert assumed.bounds
    far, n = caps.FarOutside.of(sample, *assumed.bounds), sample.n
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
    settings: Settings,
    best: Arm,
    samples: Mapping[Arm, Buckets],
    capped: Pair | None,
    scale_of: Callable[[Arm], float | None],
) -> Finding | None:
    """Says what was discounted, if plain means put another of these arms clearly ahead."""

    def is_ahead(arm: Arm) -> bool:
        pair = samples[arm], samples[best]
        lead, error = caps.plain_lead(*pair, *caps.wider_range(pair, 0.0))
        return settings.sign * lead - settings.margin > _SIGNIFICANT * error

    if not (ahead := [a for a, s in samples.items() if s.n and samples[best].n and is_ahead(a)]):
        return None
    parts = []
    for arm in (*ahead[:3], best):
        sample, reach = samples[arm], _DISCOUNTED * (scale_of(arm) or np.inf)
        far = caps.outside(sample, *capped or (sample.median - reach, sample.median + reach))
        if far.n:
            top = np.abs(sample.means).max()
            own, total = (float(s.counts @ np.abs(s.means / top)) for s in (far, sample))
            parts.append(f"{far.n:,} in {arm!r} ({percent(own / total)} of its total)")
    why = "That is because the arms' rewards came at different times."
    if parts:
        why = (
            f"The verdict discounts extreme values: {', '.join(parts)}. If they are genuine, "
            "lower contamination, or allow for them in std or bounds."
        )
    text = f"Plain means put {listing(ahead)} ahead of {best!r}. {why}"
    return Finding("plain_means_disagree", text)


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
