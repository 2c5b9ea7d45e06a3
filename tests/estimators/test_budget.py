"""Every way to be wrong has its share of δ, and the shares add up to it."""

import numpy as np
import pytest

from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.budget import Budget
from streamcatoni.estimators.inference import Inference
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.counts import count_bound
from streamcatoni.maths.outliers import DISTANCES

# With whether a count of forgeries and counts of far points can fail: in an interval, in a pair.
CASES = [
    ({"std": 1}, (0, 0), (0, 0)),
    ({"std": 1, "contamination": 0.01}, (1, 1), (0, 0)),
    ({"std": 1, "contamination": 0.01, "adversary": "strong"}, (0, 1), (0, 1)),
    ({"bounds": (0, 1), "contamination": 0.01}, (1, 0), (1, 0)),
    ({"bounds": (0, 1), "contamination": 0.01, "adversary": "strong"}, (0, 0), (0, 0)),
]


@pytest.mark.parametrize(("keywords", "interval", "pair"), CASES, ids=str)
@pytest.mark.parametrize("arms", [2, 7])
def test_the_shares_add_up(keywords, interval, pair, arms):
    assumed = Assumptions(**keywords)
    one = Budget.for_interval(assumed, 0.03)
    assert one.anchor == one.end
    assert 2 * one.end + np.dot(interval, (one.corrupt, 2 * one.far)) == pytest.approx(0.03)
    two = Budget.for_pairs(assumed, 0.03, arms)
    each_arm = np.dot(pair, (two.corrupt, 2 * (two.anchor + two.far)))
    assert 2 * (arms - 1) * two.end + arms * each_arm == pytest.approx(0.03)


def test_the_counts_are_bounded_at_their_shares():
    x = np.append(np.tile([-1.0, 1.0], 50_000), np.full(900, -80.0))
    found = Inference(Buckets.exact(x), Assumptions(std=1, contamination=0.01))

    def clean(distance, beta):
        return count_bound(len(x), distance**-2.0, beta / len(DISTANCES))

    assert found.k == count_bound(len(x), 0.01, 0.05 / 4)
    assert found.side(1).forged[0] == 900 - clean(64, 0.075 * 0.05)
    assert found.surely_forged == 900 - clean(32, 0.05)
