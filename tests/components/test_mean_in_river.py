"""Our means in the places where River takes `stats.Mean`."""

import copy
import pickle
import random

import pytest
from river import bandit, compose, dummy, feature_extraction, linear_model, preprocessing, stats

from streamcatoni import CatoniMean, EWCatoniMean, RollingCatoniMean

MEANS = {"a": 10.0, "b": 20.0}


@pytest.fixture(
    params=[
        CatoniMean(),
        CatoniMean(std=1.0, contamination=0.03),
        RollingCatoniMean(100),
        EWCatoniMean(0.02),
    ],
    ids=lambda stat: stat.name,
)
def stat(request):
    return request.param.clone()


def rows(n=600):
    rng = random.Random(0)
    for i in range(n):
        shop = "ab"[i % 2]
        value = 1e9 if i % 50 == 30 else rng.gauss(MEANS[shop], 1)
        yield {"shop": shop, "price": value}, value


def test_agg(stat):
    agg = feature_extraction.Agg(on="price", by="shop", how=stat)
    for x, _ in rows():
        agg.learn_one(x)
    for shop, mean in MEANS.items():
        expected = {f"price_{stat.name}_by_shop": pytest.approx(mean, abs=0.5)}
        assert agg.transform_one({"shop": shop}) == expected
    assert stat.n == 0


def test_target_agg_feeds_a_model_from_the_first_row(stat):
    agg = feature_extraction.TargetAgg(by="shop", how=stat)
    model = agg | preprocessing.StandardScaler() | linear_model.LinearRegression()
    for x, y in rows():
        assert isinstance(model.predict_one(x), float)
        model.learn_one(x, y)
    assert list(agg.transform_one({"shop": "a"}).values()) == [pytest.approx(10, abs=0.5)]
    assert list(agg.transform_one({"shop": "new"}).values()) == [0.0]
    restored = pickle.loads(pickle.dumps(model))
    assert restored.predict_one({"shop": "a"}) == model.predict_one({"shop": "a"})


def test_stat_imputer(stat):
    imputer = preprocessing.StatImputer(("price", stat))
    for x, _ in rows():
        imputer.learn_one(x if x["shop"] == "a" else {"price": None})
    assert imputer.transform_one({"price": None}) == {"price": pytest.approx(10, abs=0.5)}


def test_statistic_regressor(stat):
    model = dummy.StatisticRegressor(stat)
    assert model.predict_one({}) == 0.0
    for x, y in list(rows())[::2]:
        model.learn_one(x, y)
    assert model.predict_one({}) == pytest.approx(10, abs=0.5)
    assert model.clone().predict_one({}) == 0.0


def test_links(stat):
    after, before = stats.Shift(1) | stat, stat.clone() | stats.EWMean(0.1)
    for _, y in list(rows())[::2]:
        after.update(y)
        before.update(y)
    assert (after.get(), before.get()) == pytest.approx((10, 10), abs=0.5)
    assert after.name == f"{stat.name}_of_shift_1"


@pytest.mark.parametrize(
    "policy",
    [bandit.EpsilonGreedy(0.3, seed=0), bandit.UCB(delta=5, seed=0, burn_in=5)],
    ids=lambda policy: type(policy).__name__,
)
def test_reward_obj(stat, policy):
    def favourite(reward_obj):
        rng = random.Random(0)
        player = type(policy)(**policy._get_params() | {"reward_obj": reward_obj})
        for _ in range(500):
            arm = player.pull(list(MEANS))
            forged = arm == "a" and player._counts[arm] == 4
            player.update(arm, 1e9 if forged else rng.gauss(MEANS[arm], 1))
        assert "Arm ID" in repr(player)
        return player.ranking[0], player._counts.most_common(1)[0][0]

    assert favourite(stats.Mean()) == ("a", "a")
    assert favourite(stat) == ("b", "b")


def test_settings_do_not_collide_in_a_union():
    variants = [
        CatoniMean(),
        CatoniMean(std=1.0),
        CatoniMean(std=2.0),
        CatoniMean(std=2.0, contamination=0.01),
        CatoniMean(bounds=(0, 50)),
        RollingCatoniMean(10),
        RollingCatoniMean(20),
        RollingCatoniMean(20, std=1.0),
    ]
    union = compose.TransformerUnion(
        *(feature_extraction.Agg("price", "shop", s) for s in variants)
    )
    for x, _ in rows(20):
        union.learn_one(x)
    assert len(union.transform_one({"shop": "a"})) == len(variants)


def test_repr_and_copies_are_like_those_of_mean(stat):
    plain = stats.Mean()
    assert repr(stat).split(":")[1] == repr(plain).split(":")[1]
    for each in (stat, plain):
        each.update(1234.5)
    assert repr(stat).split(":")[1] == repr(plain).split(":")[1]
    other = copy.deepcopy(stat)
    other.update(0.0)
    assert (stat.n, other.n, stat.clone().n) == (1, 2, 0)


def test_ten_thousand_groups_take_about_two_kib_each():
    rng = random.Random(0)
    template = CatoniMean()
    template.update_many([rng.gauss(0, 1) for _ in range(49)])
    # Groups start as deep copies, so each needs only its fiftieth value, and a read.
    agg = feature_extraction.TargetAgg(by="group", how=template)
    for group in range(10_000):
        agg.learn_one({"group": group}, rng.gauss(0, 1))
        agg.transform_one({"group": group})
    assert agg._raw_memory_usage / 10_000 < 2048
