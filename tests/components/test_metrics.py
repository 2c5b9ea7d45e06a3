import math
import pickle

import numpy as np
import pytest
from river import datasets, dummy, evaluate, linear_model, metrics, optim, stats, utils

from streamcatoni import CatoniMAE, CatoniMetric, CatoniMSE, RollingCatoniMean
from streamcatoni.components.metrics import REVERTIBLE


def scored(metric, truths, prediction=0.0):
    for y in truths:
        metric.update(y, prediction)
    return metric


NOISE = np.random.default_rng(0).normal(size=2000).tolist()


@pytest.mark.parametrize(("ours", "rivers"), [(CatoniMAE, metrics.MAE), (CatoniMSE, metrics.MSE)])
def test_agrees_with_river_on_clean_data(ours, rivers):
    assert scored(ours(), NOISE).get() == pytest.approx(scored(rivers(), NOISE).get(), rel=0.01)


@pytest.mark.parametrize("wild", [1e6, 1e200])
def test_one_wild_target_does_not_decide_a_comparison(wild):
    truths = [*NOISE[:500], wild, *NOISE[500:]]
    if wild < 1e100:
        assert scored(metrics.MSE(), truths, 1.0).is_better_than(scored(metrics.MSE(), truths))
    for kind in (CatoniMAE, CatoniMSE):
        assert scored(kind(), truths).is_better_than(scored(kind(), truths, 1.0))


def test_progressive_validation_beside_a_river_metric():
    model = dummy.StatisticRegressor(stats.Mean())
    both = metrics.MAE() + CatoniMetric(optim.losses.Absolute())
    plain, robust = evaluate.progressive_val_score(datasets.TrumpApproval(), model, both).get()
    assert robust == pytest.approx(plain, rel=0.05)
    assert not CatoniMAE().works_with(linear_model.LogisticRegression())


def test_a_stated_contamination_withstands_more():
    truths = [1e9 if i % 5 == 0 else y for i, y in enumerate(NOISE)]
    assert scored(CatoniMAE(contamination=0.2), truths).get() == pytest.approx(0.8, abs=0.05)


def test_rolling():
    metric, stat = utils.Rolling(CatoniMAE, window_size=50), RollingCatoniMean(50)
    for i, y in enumerate([1e18, *NOISE[:200]]):
        metric.update(y, 0.0)
        stat.update(abs(y))
        assert i < 50 or metric.get() == pytest.approx(stat.get(), abs=0.03)
    assert pickle.loads(pickle.dumps(metric)).get() == pytest.approx(stat.get(), abs=0.03)


def test_it_says_how_many_errors_it_set_aside():
    truths = [*NOISE[:300], *[1e4] * 7]
    for metric in CatoniMAE(), utils.Rolling(CatoniMAE, window_size=200):
        assert scored(metric, truths).set_aside == 7
        assert repr(metric).endswith("(7 set aside)")
    assert "aside" not in str(scored(CatoniMAE(), NOISE))


def test_revert_is_refused_when_it_cannot_be_exact():
    with pytest.raises(ValueError, match="no sample"):
        scored(CatoniMAE(), [1.0]).revert(2.0, 0.0)
    metric = scored(CatoniMAE(), [1.0] * (REVERTIBLE + 2))
    with pytest.raises(ValueError, match="10,000"):
        metric.revert(1.0, 0.0)


@pytest.mark.parametrize(
    ("args", "message"),
    [((math.nan, 0.0), "y_true"), ((0.0, math.inf), "y_pred"), ((1.0, 0.0, 2.0), "weights")],
)
def test_bad_input_changes_nothing(args, message):
    metric = scored(CatoniMAE(), NOISE[:10])
    before = pickle.dumps(metric)
    with pytest.raises(ValueError, match=message):
        metric.update(*args)
    assert pickle.dumps(metric) == before
