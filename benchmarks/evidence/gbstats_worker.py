"""Runs inside gbstats' own environment: one line of sums in, the winning arm or null out."""

import json
import sys
from itertools import combinations

from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import RegressionAdjustedStatistic, SampleMeanStatistic


def statistic(n, total, squares, *covariate):
    """With a covariate's sum, squares and products it is CUPED's, whose θ the test fits."""
    own = SampleMeanStatistic(n=n, sum=total, sum_squares=squares)
    if not covariate:
        return own
    return RegressionAdjustedStatistic(
        n=n,
        post_statistic=own,
        pre_statistic=statistic(n, *covariate[:2]),
        post_pre_sum_of_products=covariate[2],
        theta=0,
    )


def winner(difference, sums):
    """The arm that is significantly better than every other, under the default settings."""
    config = SequentialConfig(difference_type=difference)
    arms = [statistic(*arm) for arm in sums]
    wins = [0] * len(arms)
    for a, b in combinations(range(len(arms)), 2):
        lower, upper = SequentialTwoSidedTTest(arms[a], arms[b], config).compute_result().ci
        wins[a] += upper < 0
        wins[b] += lower > 0
    return wins.index(len(arms) - 1) if len(arms) - 1 in wins else None


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(winner(*json.loads(line))), flush=True)
