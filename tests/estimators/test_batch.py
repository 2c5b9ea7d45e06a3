import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from streamcatoni import catoni_mean
from streamcatoni.estimators.batch import _most_corrupt
from streamcatoni.published import Infeasible, Theorem31, Theorem41, Tuned, influence
from streamcatoni.simulate import Huber, Lognormal, Pareto, RemoveTail, TwoPoint, sample


@pytest.mark.parametrize("n", [101, 5000, 100_000])
@pytest.mark.parametrize("p", [1.5, 2])
def test_it_is_the_exact_root(n, p):
    values = sample(Lognormal(10), n, Huber(0.01, 1e6), seed=n).values
    before = values.copy()
    result = catoni_mean(values, moment=(p, 14**p), contamination=0.01)
    exact = optimize.brentq(lambda t: influence(p)(result.alpha * (values - t)).sum(), 0, 100)
    assert result.estimate == pytest.approx(exact, rel=1e-9)
    assert np.array_equal(values, before)


def test_each_adversary_gets_its_eta_and_delta():
    values = np.arange(1000.0)
    strong = catoni_mean(values, std=300, contamination=0.01, adversary="strong")
    assert strong.radius == Tuned().bound(1000, 300, 0.01, 0.05).radius
    huber = catoni_mean(values, std=300, contamination=0.01)
    assert huber.eta == stats.binom.ppf(1 - 0.05 / 4, 1000, 0.01) / 1000
    assert huber.radius == pytest.approx(Tuned().bound(1000, 300, huber.eta, 0.0375).radius)
    assert catoni_mean(values, std=300).radius == Tuned().bound(1000, 300).radius


@pytest.mark.parametrize("theorem", [None, Theorem31(), Theorem41()])
def test_the_radius_holds_on_the_hardest_law_and_the_best_one_is_nearly_reached(theorem):
    law, attack = TwoPoint(0.05), RemoveTail(0.05, -1e9, one_look=True)
    options = {"std": 1, "contamination": 0.05, "adversary": "strong", "theorem": theorem}
    results = [catoni_mean(sample(law, 2000, attack, seed).values, **options) for seed in range(50)]
    worst = max(abs(result.estimate) / result.radius for result in results)
    assert (0.75 if theorem is None else 0.2) < worst <= 1


def test_it_covers_an_infinite_variance():
    law = Pareto(1.7)
    for seed in range(20):
        values = sample(law, 5000, Huber(0.01, -1e6), seed).values
        lower, upper = catoni_mean(values, **law.assumption(1.5), contamination=0.01).interval
        assert lower < law.mean < upper


def test_bounds_clip():
    assert catoni_mean([0, 1, 0, 50] * 25, bounds=(0, 1)).estimate == pytest.approx(0.5)


@given(st.lists(st.floats(-1e6, 1e6), min_size=30, max_size=80), st.floats(0.01, 100))
def test_negating_and_scaling_carry_through(values, factor):
    base = catoni_mean(values, std=1e4, contamination=0.01)
    turned = catoni_mean(-factor * np.array(values), std=factor * 1e4, contamination=0.01)
    assert turned.estimate == pytest.approx(
        -factor * base.estimate, abs=1e-5 * base.radius * factor
    )
    assert turned.radius == pytest.approx(factor * base.radius)


@pytest.mark.parametrize(("n", "rate"), [(10, 0.01), (40, 0.2), (300, 0.33)])
def test_a_refusal_under_huber_names_settings_that_work(n, rate):
    with pytest.raises(Infeasible) as caught:
        catoni_mean(np.zeros(n), std=1, contamination=rate)
    error = pickle.loads(pickle.dumps(caught.value))
    assert catoni_mean(np.zeros(error.min_samples), std=1, contamination=rate).estimate == 0
    assert catoni_mean(np.zeros(n), std=1, contamination=0.999 * error.max_eta).estimate == 0
    for size, share in [(error.min_samples - 1, rate), (n, 1.001 * error.max_eta)]:
        with pytest.raises(Infeasible):
            catoni_mean(np.zeros(size), std=1, contamination=share)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1.0] * 20, {}, "Pass one of: std"),
        ([1.0] * 20, {"std": "auto"}, "use CatoniMean"),
        ([1.0, float("nan")], {"std": 1}, r"values\[1\] must be a finite"),
        ([], {"std": 1, "contamination": 0.01}, "for 0 values"),
        ([1.0] * 999, {"std": 1, "contamination": 0.4}, "a contamination below 0.3"),
        ([1.0] * 20, {"std": 1, "theorem": "3.1"}, "theorem must be"),
    ],
)
def test_bad_input(values, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        catoni_mean(values, **options)


@given(st.integers(1, 10**8), st.floats(1e-9, 0.499), st.floats(1e-9, 0.25))
def test_the_binomial_quantile_is_the_least_count_with_a_small_tail(n, rate, beta):
    k = _most_corrupt(n, rate, beta)
    assert stats.binom.sf(k, n, rate) <= beta * (1 + 1e-9)
    assert stats.binom.sf(k - 1, n, rate) > beta * (1 - 1e-9)
