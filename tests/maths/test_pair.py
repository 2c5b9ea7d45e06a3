"""The search over pairs of means, held against a dense grid."""

import numpy as np
import pytest

from streamcatoni.maths import pair
from streamcatoni.maths.bets import WEIGHTS, MomentBet, RangeBet
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.capped import CappedEvidence, capped_bets
from streamcatoni.maths.evidence import Evidence

FAMILIES = {
    "capped": lambda sample: CappedEvidence(sample, capped_bets(2.0, 0.03), 1.0, 0.03),
    "capped, p = 1.4": lambda sample: CappedEvidence(sample, capped_bets(1.4, 0.0), 1.0, 0.0),
    "strong": lambda sample: Evidence(sample, MomentBet(1.0, 2.0), 1, True),
    "range": lambda sample: Evidence(sample, RangeBet(-5, 5, True), 1, False),
}
GRID = np.linspace(-2, 3, 251)


def arms(family, rng):
    """Two arms with a few values far out, each with a poor guess."""
    for gap in (0.9, 0):
        x = np.append(rng.normal(gap, size=rng.integers(80, 200)), rng.uniform(-5, 5, 4))
        sample = Buckets.exact(x.clip(-5, 5))
        yield tuple(pair.Side(family(s), rng.normal()) for s in (sample, sample.negated()))


def dense(above, below, a_means, b_means):
    """The mixture at every pair of these means."""
    a, b = (
        np.array([e.wealth.sums(m) for m in ms]) for e, ms in ((above, a_means), (below, -b_means))
    )
    return above.wealth.weights.mixture(a, b)


def test_the_mixture_starts_at_one():
    assert pair.Weights(WEIGHTS).mixture(0 * WEIGHTS, 0 * WEIGHTS) == pytest.approx(1)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_pair_passes_just_below_the_weakest_point_of_the_null_and_never_above(name):
    rng, passed = np.random.default_rng(1), 0
    for _ in range(6):
        (a, b), margin = arms(FAMILIES[name], rng), rng.choice([0, 0.2, -0.1])
        weakest = dense(a[0], b[1], GRID, GRID + margin)[np.triu_indices(len(GRID))].min()
        assert not pair.beats(a[0], b[1], 1 / (1.001 * weakest), margin)
        if weakest > 1:
            assert pair.beats(a[0], b[1], 1 / (0.7 * weakest), margin)
            passed += 1
    assert passed >= 3


def test_equal_means_do_not_stand_for_the_whole_null():
    # Each arm is far on the other's wrong side, so at any common mean one of them wins its cap.
    a, b = (
        (pair.Side(FAMILIES["capped"](x), 50.0), pair.Side(FAMILIES["capped"](x.negated()), -50.0))
        for x in (Buckets.exact(np.linspace(-1, 1, 200) + mean) for mean in (0, 100))
    )
    common = np.linspace(-20, 120, 281)
    assert np.diag(dense(a[0], b[1], common, common)).min() > 1e6
    assert not pair.beats(a[0], b[1], 0.01, 0.0)
    assert pair.beats(b[0], a[1], 0.01, 0.0)


# Under the strong adversary a difference comes from each arm's own ends.
@pytest.mark.parametrize("name", sorted(FAMILIES.keys() - {"strong"}))
def test_the_region_holds_every_pair_that_is_not_refuted_and_little_more(name):
    rng = np.random.default_rng(2)
    for _ in range(3):
        a, b = arms(FAMILIES[name], rng)
        kept = (dense(a[0], b[1], GRID, GRID) < 40) & (dense(a[1], b[0], -GRID, -GRID) < 40)
        gaps, found = (GRID[:, None] - GRID)[kept], pair.region(a, b, 1 / 40)
        lower, upper = (found.a_low - found.b_high).min(), (found.a_high - found.b_low).max()
        assert lower <= gaps.min()
        assert gaps.max() <= upper
        assert upper - lower < 1.06 * np.ptp(gaps) + 0.04
