"""The pair test as an experiment applies it."""

import math

import numpy as np
import pytest

from streamcatoni import Experiment
from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.inference import Inference
from streamcatoni.experiment import comparison
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.capped import capped_bets
from streamcatoni.simulate import Gaussian, Huber, Lognormal, ZeroInflated, sample
from tests.maths import reference


def judged(rewards, **options):
    experiment = Experiment.for_finished_data(rewards, **options)
    experiment.observe_batch(rewards)
    experiment.conclude()
    return experiment.verdict


@pytest.mark.parametrize("arms", [2, 5])
def test_an_arm_is_dropped_where_the_defined_mixture_reaches_its_share_of_delta(arms):
    noise, bets = np.random.default_rng(0).uniform(-1, 1, 150), capped_bets(2.0, 0.01)
    best, rival = noise + 0.47, noise
    weakest = min(
        bets.weights.mixture(*(reference.capped_sums(bets, z, 0.01) for z in (best - m, m - rival)))
        for m in np.linspace(0.1, 0.4, 13)
    )
    # The matched test keeps a tenth of δ, in case it must take over.
    enough = 2 * (arms - 1) / (0.9 * weakest)
    rewards = {0: best} | dict.fromkeys(range(1, arms), rival)
    for factor, winner in ((0.98, None), (1.15, 0)):
        assert judged(rewards, std=1, contamination=0.01, delta=factor * enough).best == winner


@pytest.mark.parametrize("options", [{}, {"rule": "paper"}, {"adversary": "strong"}], ids=str)
def test_an_early_burst_decides_nothing(options):
    rng = np.random.default_rng(0)
    a, b = rng.normal(21, 0.5, 4000), rng.normal(21.5, 0.5, 4000)
    a[5:16] = 6553.5
    experiment = Experiment(["a", "b"], std=1, contamination=0.01, **options)
    for n, rewards in enumerate(zip(a, b, strict=True), 1):
        for arm, reward in zip("ab", rewards, strict=True):
            experiment.observe(arm, reward)
        if n == 17:
            assert (experiment.verdict.status, experiment.verdict.best) == ("contradicted", None)
    assert (experiment.verdict.best, experiment.verdict.certified) == ("b", "rule" not in options)


def test_a_burst_within_the_count_bound_holds_the_pair_test_and_contradicts_nothing():
    clean, assumed = (
        np.random.default_rng(0).normal(0, 0.5, 2000),
        Assumptions(std=1, contamination=0.02),
    )
    for forged, held in ((40, False), (60, True)):
        found = Inference(Buckets.exact(np.append(clean[forged:], [1e6] * forged)), assumed)
        assert (found.doubtful, found.contradicted) == (held, False)


def test_a_step_of_a_few_deviations_is_too_wide_a_spread_but_no_proof_of_forgery():
    rng, assumed = np.random.default_rng(0), Assumptions(std=1, contamination=0.001)
    for step, overspent in ((6, False), (10, False), (100, True)):
        found = Inference(Buckets.exact(rng.normal([[0], [step]], size=(2, 500))), assumed)
        assert (found.doubtful, found.too_spread, found.overspent) == (True, True, overspent)


def test_forgeries_that_use_up_the_spread_do_not_end_a_test_that_can_be_won():
    for seed in range(3):
        rewards = {
            arm: sample(Gaussian(mean), 3000, Huber(0.1, forged), (seed, mean > 1.5)).values
            for arm, mean, forged in (("a", 2, -5), ("b", 1.15, 5))
        }
        experiment = Experiment(rewards, std=1, contamination=0.1)
        experiment.observe_rows(["a", "b"] * 3000, np.column_stack([*rewards.values()]).ravel())
        assert experiment.verdict.best == "a"


@pytest.mark.parametrize("sign", [1, -1])
def test_a_control_well_away_from_zero_gives_a_finite_relative_difference(sign):
    laws = {"none": ZeroInflated(0.006, Lognormal(110, 0.7))}
    laws["mail"] = ZeroInflated(0.0125, Lognormal(115, 0.7))
    rewards = {
        arm: sign * sample(law, 21_000, seed=seed).values
        for seed, (arm, law) in enumerate(laws.items())
    }
    verdict = judged(rewards, std=17, contamination=0, control="none")
    control, found = verdict.arms["none"], verdict.arms["mail"].difference
    assert min(sign * control.lower, sign * control.upper) > 0.1
    true = sign * (laws["mail"].mean / laws["none"].mean - 1)
    assert found.relative_lower < true < found.relative_upper
    assert max(-found.relative_lower, found.relative_upper) < 6
    assert math.copysign(1, found.lower) == math.copysign(1, found.relative_lower)


@pytest.mark.parametrize("adversary", ["huber", "strong"])
def test_differences_and_the_fraud_survived_share_delta_among_the_arms(adversary):
    noise = np.random.default_rng(0).uniform(-1, 1, 300)

    def figures(arms, delta):
        assumed = Assumptions(std=1, contamination=0.001, adversary=adversary, delta=delta)
        a, b = (Inference(Buckets.exact(noise + mean), assumed) for mean in (0.7, 0))
        found = comparison.difference(a, b, arms)
        return found.lower, comparison.fraud_survived(a, b, 1, 0.0, arms, 0.001, 0.49)

    assert figures(11, 0.05) == pytest.approx(figures(2, 0.005), rel=1e-3)
    assert all(np.less(figures(11, 0.05), figures(2, 0.05)))
