import collections
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import bandit

from streamcatoni import CatoniUCB

STEPS = 3000


def pulled(policy, table):
    """The arms played, where row t of the table holds each arm's reward in round t."""
    arms, played = range(table.shape[1]), []
    for rewards in table.tolist():
        played.append(arm := policy.pull(arms))
        policy.update(arm, rewards[arm])
    return np.array(played)


def clean(kind, seed=0):
    rng, shape = np.random.default_rng(seed), (STEPS, 3)
    return {
        "normal": rng.normal([0, 0.4, 1], size=shape),
        "skewed": [5, 7, 14] * rng.lognormal(-0.5, 1, shape),
        "0/1": 1.0 * (rng.random(shape) < [0.1, 0.15, 0.3]),
        "constant": np.zeros(shape) + np.arange(3),
    }[kind]


@pytest.mark.parametrize("kind", ["normal", "skewed", "0/1", "constant"])
def test_plays_the_best_arm_in_any_units(kind):
    played = pulled(CatoniUCB(seed=0), clean(kind))
    assert (played == 2).mean() > 0.9
    assert (pulled(CatoniUCB(seed=0), clean(kind) * 2.0**-60) == played).all()
    assert (pulled(CatoniUCB(seed=0, minimize=True), -clean(kind)) == played).all()


@pytest.mark.parametrize("kind", ["normal", "skewed", "0/1"])
@pytest.mark.parametrize(("victim", "forged"), [(0, 1e4), (2, -1e4), (0, 1.7e308)])
def test_forgeries_that_mislead_rivers_policy_do_not_mislead_it(kind, victim, forged):
    table = clean(kind, seed=1)
    scale = table.std()
    table[np.random.default_rng(2).random(STEPS) < 0.02, victim] = forged
    table[:5, victim] = np.where(np.arange(5) % 2, table[:5, victim], forged)
    assert (pulled(CatoniUCB(seed=0), table) == 2).mean() > 0.85
    if abs(forged) < 1e300:
        assert (pulled(bandit.UCB(scale, burn_in=200, seed=0), table) == 2).mean() < 0.5


def test_a_window_follows_arms_that_change_places():
    table = np.concatenate([clean("normal"), clean("normal", 1) + np.array([0, 0, -1])])
    policy = CatoniUCB(window_size=500, seed=0)
    assert (pulled(policy, table)[STEPS + 600 :] == 1).mean() > 0.7
    assert policy.ranking[0] == 1
    assert (pulled(CatoniUCB(seed=0), table)[STEPS + 600 :] == 1).mean() < 0.3


def test_pulls_are_spread_while_no_reward_has_come():
    policy = CatoniUCB(["a", "b", "c"], seed=0)
    assert min(collections.Counter(policy.pull() for _ in range(300)).values()) > 70
    assert {policy.pull(["a", "c"]) for _ in range(30)} == {"a", "c"}


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.just(0.0), max_size=80),
    st.sampled_from([None, 20]),
)
def test_any_finite_rewards_give_finite_estimates(rewards, window_size):
    policy = CatoniUCB([0, 1], window_size=window_size, seed=0)
    for reward in rewards:
        policy.update(policy.pull(), reward)
        assert all(math.isfinite(policy._estimate(arm)) for arm in (0, 1))


def test_memory_is_bounded_and_bad_input_changes_nothing():
    policy = CatoniUCB(seed=0)
    pulled(policy, np.tile(clean("skewed"), (15, 1)))
    before = pickle.dumps(policy)
    for arm, reward, message in ((7, 1.0, "unknown arm"), (0, math.nan, "reward")):
        with pytest.raises(ValueError, match=message):
            policy.update(arm, reward)
    assert pickle.dumps(policy) == before and len(before) < 100_000
    with pytest.raises(ValueError, match="window_size must be at least 10 for each arm"):
        CatoniUCB([0, 1], window_size=5)
