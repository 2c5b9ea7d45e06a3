import collections
import copy
import itertools
import math
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import bandit

from streamcatoni.components.aecat import AECat
from streamcatoni.experiment.experiment import Experiment

OPTIONS = {"std": 1.0, "contamination": 0.01}
MEANS = {"a": 0.0, "b": 1.5, "c": 0.8}


def play(policy, steps, means=MEANS, seed=0):
    rng = random.Random(seed)
    history = []
    for _ in range(steps):
        arm = policy.pull(list(means))
        forged = arm == "a" and rng.random() < 0.005
        history.append((arm, 1e9 if forged else rng.gauss(means[arm], 1)))
        policy.update(*history[-1])
    return history


@given(st.integers(2, 40), st.integers(1, 1500))
def test_pulls_without_rewards_are_even_and_advance_nothing(count, pulls):
    policy = AECat(range(count), **OPTIONS)
    phase = policy.experiment.phase
    seen = collections.Counter(policy.pull(range(count)) for _ in range(pulls))
    assert {seen[arm] for arm in range(count)} <= {pulls // count, -(-pulls // count)}
    assert (policy.experiment.phase, policy.verdict.samples, policy._n) == (phase, 0, 0)


def test_keeps_playing_the_winner():
    policy = AECat(**OPTIONS)
    history = play(policy, 3000)
    assert (policy.verdict.status, policy.verdict.best) == ("winner", "b")
    assert {arm for arm, _ in history[-1000:]} == {"b"}
    assert (policy.ranking[0], policy.tests) == ("b", 1)


KINDS = [OPTIONS, {"contamination": 0.01}, {"contamination": 0.01, "bounds": (-5, 6)}]


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("minimize", [False, True])
def test_a_winner_that_collapses_after_a_long_run_is_replaced(options, minimize):
    def signed(means):
        return {arm: -mean if minimize else mean for arm, mean in means.items()}

    policy = AECat(**options, minimize=minimize)
    play(policy, 40_000, signed(MEANS))
    assert (policy.verdict.best, policy.tests) == ("b", 1)
    pulls = [arm for arm, _ in play(policy, 6000, signed(MEANS | {"b": -1.0}), seed=1)]
    assert set(pulls[:150]) == set(MEANS) and set(pulls[-1000:]) == {"c"}
    verdict = policy.verdict
    assert (verdict.best, verdict.certified, policy.tests, verdict.delta) == ("c", True, 2, 0.025)
    assert "tested_again" in [finding.code for finding in verdict.findings]


def test_a_winner_that_falls_but_stays_ahead_or_meets_allowed_forgeries_is_kept():
    policy = AECat(**OPTIONS)
    play(policy, 3000, {"a": 0.0, "b": 3.0, "c": 0.5})
    rng = random.Random(0)
    for _ in range(20_000):
        policy.update(policy.pull(), -1e9 if rng.random() < 0.008 else rng.gauss(2.9, 1))
    assert (policy.verdict.best, policy.tests) == ("b", 1)


def test_later_tests_share_one_delta():
    policy, deltas = AECat(std=1.0, contamination=0.0), []
    for turn in range(5):
        play(policy, 1500, {0: 3.0 * (turn % 2), 1: 3.0 - 3 * (turn % 2)}, seed=turn)
        assert (policy.verdict.best, policy.tests) == (1 - turn % 2, turn + 1)
        deltas.append(policy.verdict.delta)
    assert deltas == pytest.approx([0.05, 0.05 / 2, 0.05 / 6, 0.05 / 12, 0.05 / 20])


@pytest.mark.parametrize("options", KINDS[:2])
def test_a_verdict_that_later_rewards_overtake_is_not_acted_on(options):
    policy = AECat(**options)
    play(policy, 8000)
    rng = random.Random(0)
    for _ in range(3000):
        for arm, mean in (MEANS | {"c": 4.0}).items():
            policy.update(arm, rng.gauss(mean, 1))
    assert (policy.tests, policy.pull()) == (2, "c")


def test_a_flooded_arm_is_not_made_the_winner():
    policy, rng = AECat(list(MEANS), **OPTIONS), random.Random(0)
    for _ in range(6000):
        arm = policy.pull()
        policy.update(arm, 1e6 if arm == "a" and rng.random() < 0.4 else rng.gauss(MEANS[arm], 1))
    assert policy.verdict.status == "contradicted"
    assert {"a", "b"} <= {policy.pull() for _ in range(100)}


@pytest.mark.parametrize("options", [{"bounds": (-2, 2)}, {"std": 1.1}, {"min_samples": 50}])
def test_traffic_that_alternates_makes_no_winner(options):
    for seed in range(10):
        policy, rng = AECat(["a", "b"], seed=seed, contamination=0, **options), random.Random(seed)
        for step in range(400):
            policy.update(policy.pull(), (-1) ** step + rng.gauss(0, 0.1))
        assert policy.verdict.best is None


def test_weights_set_the_shares_of_the_pulls():
    policy = AECat(contamination=0.0, weights={"a": 8, "b": 1, "c": 1})
    history = play(policy, 3000, dict.fromkeys("abc", 0.0))
    assert sum(arm == "a" for arm, _ in history) == pytest.approx(2400, abs=70)
    assert not policy.verdict.findings
    assert sum(policy.pull(["a", "b"]) == "a" for _ in range(900)) == pytest.approx(800, abs=30)


def test_arms_that_are_seldom_offered_void_nothing():
    policy, rng = AECat(list(MEANS), contamination=0.0), random.Random(0)
    for _ in range(8000):
        arm = policy.pull(list(MEANS) if rng.random() < 0.9 else ["a", "c"])
        policy.update(arm, rng.gauss(MEANS[arm], 1))
    assert (policy.verdict.best, policy.verdict.certified, policy.tests) == ("b", True, 1)


def test_a_guardrail_takes_its_values_with_the_reward():
    refunds = {"refund": {"bounds": (0, 1), "minimize": True, "tolerance": 0.1}}
    policy = AECat(list(MEANS), contamination=0.0, control="a", metrics=refunds)
    rng = random.Random(0)
    for _ in range(6000):
        arm = policy.pull()
        policy.update(arm, rng.gauss(MEANS[arm], 1), {"refund": arm == "b" or rng.random() < 0.1})
    assert policy.verdict.best == policy.pull() == "c"
    assert policy.clone().metrics == policy.metrics


def test_it_follows_an_experiment_that_is_ended_from_outside():
    policy = AECat(**OPTIONS, control="c")
    play(policy, 30, dict.fromkeys("abc", 0.0))
    policy.experiment.conclude()
    assert set([policy.pull() for _ in range(200)][100:]) == {"c"}


def test_an_eliminated_arm_is_never_pulled_again():
    policy = AECat(list(MEANS), **OPTIONS)
    rng = random.Random(1)
    while not policy.experiment.done:
        arm = policy.pull()
        assert arm in policy.experiment.active
        policy.update(arm, rng.gauss(MEANS[arm], 1))
    assert policy._counts["a"] < policy._counts["c"]


def test_agrees_with_an_experiment_and_with_rivers_books():
    policy, experiment = AECat(**OPTIONS), Experiment(list(MEANS), **OPTIONS, weights="any")
    history = play(policy, 2000)
    for arm, reward in history:
        experiment.observe(arm, reward)
    assert policy.verdict.to_dict() == experiment.verdict.to_dict()
    assert policy._n == 2000
    assert policy._counts == collections.Counter(arm for arm, _ in history)
    assert policy._rewards["c"].get() == pytest.approx(policy.verdict.arms["c"].raw_mean)


@pytest.mark.parametrize("minimize", [False, True])
def test_ranking_ignores_a_forgery(minimize):
    policy = AECat(**OPTIONS, minimize=minimize)
    play(policy, 3000, MEANS | {"b": 3.0})
    policy.update("c", -1e12 if minimize else 1e12)
    assert policy.ranking == (["a", "c", "b"] if minimize else ["b", "c", "a"])
    assert repr(policy).splitlines()[1].split()[0] == policy.ranking[0]


@pytest.mark.parametrize("options", [{"rule": "paper"}, {"adversary": "strong"}])
def test_rules_with_counts_fixed_in_advance(options):
    policy = AECat(**OPTIONS, **options)
    play(policy, 6000)
    assert policy.verdict.best == policy.pull() == "b"


def test_plays_the_control_when_nothing_wins():
    policy = AECat(**OPTIONS, control="c", max_samples=60)
    play(policy, 100, dict.fromkeys("abc", 0.0))
    assert policy.verdict.status == "inconclusive"
    assert {policy.pull() for _ in range(5)} == {"c"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: p.update("typo", 1.0), ValueError, "'typo'.*'a', 'b', 'c'"),
        (lambda p: p.update(["a"], 1.0), ValueError, "unknown arm"),
        (lambda p: p.update("a", math.nan), ValueError, "reward"),
        (lambda p: p.update("a", -math.inf), ValueError, "reward"),
        (lambda p: p.update("a", np.float32("nan")), ValueError, "reward"),
        (lambda p: p.update("a", "1"), TypeError, "reward"),
        (lambda p: p.update("a", None), TypeError, "reward"),
        (lambda p: p.pull(["a", "typo"]), ValueError, "'typo'"),
        (lambda p: p.pull([]), ValueError, "at least one"),
        (lambda p: p.pull("abc"), TypeError, "list"),
    ],
)
def test_bad_input_changes_nothing(call, error, message):
    policy = AECat(**OPTIONS)
    play(policy, 20)
    before = pickle.dumps(policy)
    with pytest.raises(error, match=message):
        call(policy)
    assert pickle.dumps(policy) == before


def test_bad_settings_are_refused_before_the_arms_are_known():
    with pytest.raises(ValueError, match="std"):
        AECat(contamination=0.01, rule="paper")
    with pytest.raises(ValueError, match="delta"):
        AECat(**OPTIONS, delta=1)
    with pytest.raises(TypeError, match="contamination"):
        AECat(std=1.0)


def test_a_refused_first_pull_fixes_no_arms():
    policy = AECat(std={"x": 1.0, "y": 2.0}, contamination=0.0, control="y")
    with pytest.raises(ValueError):
        policy.pull(["x", "z"])
    with pytest.raises(ValueError, match="no arms yet"):
        policy.update("x", 1.0)
    assert policy.ranking == []
    assert policy.pull(["x", "y"]) == "x"


def test_numpy_arms_and_rewards_become_plain():
    policy = AECat(**OPTIONS)
    assert type(policy.pull(np.arange(3))) is int
    assert policy.pull(np.arange(3)) == 1
    policy.update(np.int64(2), np.float32(0.5))
    policy.update(1, True)
    assert [policy.verdict.arms[arm].n for arm in range(3)] == [0, 1, 1]


def test_only_offered_arms_are_pulled():
    policy = AECat(list(MEANS), **OPTIONS)
    offer = list(MEANS)
    policy.pull(offer)
    offer.remove("b")
    assert collections.Counter(policy.pull(offer) for _ in range(10)) == {"a": 5, "c": 5}
    play(policy, 3000)
    assert (policy.pull(["a", "b"]), policy.pull(["a", "c"])) == ("b", "c")


def test_copies_continue_alike_and_clones_start_afresh():
    policy = AECat(**OPTIONS)
    play(policy, 50)
    copies = copy.deepcopy(policy), pickle.loads(pickle.dumps(policy))
    expected = play(policy, 1000)
    assert all(play(other, 1000) == expected for other in copies)
    assert policy.clone().pull([7, 8]) == 7


class Gaussians(gym.Env):
    action_space = gym.spaces.Discrete(3)
    observation_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.np_random.normal([0, 0, 2][action]), False, False, {}


def test_evaluate():
    env = gym.wrappers.TimeLimit(Gaussians(), 600)
    trace = list(bandit.evaluate([AECat(**OPTIONS)], env, n_episodes=2, seed=0))
    assert len(trace) == 1200
    assert {step["arm"] for step in trace if step["step"] < 3} == {0, 1, 2}
    assert {step["arm"] for step in trace if step["step"] > 500} == {2}


def test_evaluate_on_rivers_own_environment():
    env = gym.make("river_bandits/CandyCaneContest-v0", max_episode_steps=300)
    policy = AECat(bounds=(0, 1), contamination=0.0)
    trace = bandit.evaluate([policy], env, n_episodes=1, seed=0)
    assert set(collections.Counter(step["arm"] for step in trace).values()) == {3}


@pytest.mark.parametrize("order", ["random", "abc", "bca", "cba"])
def test_evaluate_offline(order):
    rng = random.Random(0)
    logged = rng.choices("abc", k=9000) if order == "random" else itertools.cycle(order)
    history = [
        (list(MEANS), None, arm, rng.gauss(MEANS[arm], 1)) for arm in itertools.islice(logged, 9000)
    ]
    policy = AECat(**OPTIONS)
    _, used = bandit.evaluate_offline(policy, history)
    assert used == pytest.approx(3000, rel=0.1)
    assert policy.verdict.best == "b"
