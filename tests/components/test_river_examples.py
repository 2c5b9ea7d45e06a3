import pytest
from river import bandit

from examples import river_bandit
from examples.river_pipeline import error, robust, standard
from streamcatoni import AECat


def test_robustness_is_free_on_clean_data():
    assert error(robust(), 0) == pytest.approx(error(standard(), 0), rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_the_robust_pipeline_at_least_halves_the_error_on_corrupted_data(seed):
    assert error(robust(), 0.01, seed) <= error(standard(), 0.01, seed) / 2


def test_the_bot_fools_a_plain_policy_but_not_aecat():
    assert river_bandit.play(bandit.EpsilonGreedy(0.1, seed=0)).most_common(1)[0][0] == "popup"
    policy = AECat(contamination=0.01)
    assert river_bandit.play(policy).most_common(1)[0][0] == policy.verdict.best == "wallet"
