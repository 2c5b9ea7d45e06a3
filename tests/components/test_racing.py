import math
import pickle
import random

import pytest
from river import base, datasets, linear_model, metrics, optim, preprocessing

from streamcatoni import CatoniMSE, RacingRegressor


class Constant(base.Regressor):
    def __init__(self, value):
        self.value = value
        self.learnt = 0

    def learn_one(self, x, y):
        self.learnt += 1

    def predict_one(self, x):
        return self.value


def raced(values, n=3000, wild=0.0, **options):
    race = RacingRegressor(map(Constant, values), **{"contamination": 0.01} | options)
    rng = random.Random(0)
    for _ in range(n):
        race.learn_one({}, 1e9 if rng.random() < wild else rng.gauss(0, 1))
    return race


@pytest.mark.parametrize("metric", [None, metrics.MSE(), CatoniMSE()])
def test_losers_stop_training_and_wild_targets_do_not_decide(metric):
    race = raced([10.0, 0.0, 2.0], wild=0.005, metric=metric)
    far, best, near = (model.learnt for model in race.models)
    assert far <= near < 2000 < best == 3000
    assert race.active_models == [race.best_model] == [race.models[1]]
    assert (race.verdict.status, race.verdict.best, race.predict_one({})) == ("winner", 1, 0.0)


@pytest.mark.parametrize("options", [{}, {"std": 1.0}, {"bounds": (0, 5)}, {"moment": (1.5, 1.0)}])
def test_never_certified(options):
    assert not raced([3.0, 0.0], n=10, **options).verdict.certified
    verdict = raced([3.0, 0.0], **options).verdict
    assert (verdict.best, verdict.certified) == (1, False)
    assert "never certified" in " ".join(verdict.warnings)


def test_equal_models_both_stay_unless_there_is_a_margin():
    assert [model.learnt for model in raced([0.1, -0.1]).models] == [3000, 3000]
    race = raced([0.1, -0.1], margin=0.5)
    assert race.verdict.status == "within_margin"
    assert race.active_models == [race.models[race.verdict.best]]


@pytest.mark.parametrize("broken", [math.nan, math.inf, 1e200])
def test_a_model_that_diverged_loses(broken):
    race = raced([broken, 0.0], metric=CatoniMSE())
    assert race.verdict.best == 1


def test_burn_in_is_not_counted():
    race = raced([5.0, 0.0], n=210, burn_in=200)
    assert race.verdict.samples == 20
    assert race.best_model is race.models[1]


def test_picks_a_learning_rate_on_real_data():
    def model(rate):
        regressor = linear_model.LinearRegression(optim.SGD(rate), intercept_lr=0.1)
        return preprocessing.StandardScaler() | regressor

    race = RacingRegressor(map(model, [1.0, 0.05, 0.001]), contamination=0.0)
    for x, y in datasets.TrumpApproval():
        race.learn_one(x, y)
    assert race.best_model is race.models[2]
    assert race.active_models == [race.best_model]


def test_bad_input():
    race = raced([0.0, 1.0], n=150)
    before = pickle.dumps(race)
    with pytest.raises(ValueError, match="y must be"):
        race.learn_one({}, math.nan)
    assert pickle.dumps(race) == before
    with pytest.raises(TypeError, match="per-sample loss"):
        raced([0.0, 1.0], metric=metrics.R2())
    with pytest.raises(ValueError, match="At least 2"):
        raced([0.0])
