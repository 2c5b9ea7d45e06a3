"""What the experiment is given: rows in order, with their further values."""

import numpy as np
import pytest

from streamcatoni import Experiment
from streamcatoni.runner.wire.sources import SourceConfig
from tests.runner.harness import experiment
from tests.runner.live.units import expose, pay, rows, windowed

REFUND = {"bounds": (0, 1), "minimize": True, "tolerance": 0.2}


def evidence(verdict):
    return [(a.n, a.estimate, a.lower, a.upper, a.difference) for a in verdict.arms.values()]


@pytest.mark.parametrize("window", [None, 100])
@pytest.mark.parametrize("size", [37, 1500])
def test_commits_and_restarts_leave_the_order_of_arrival_as_it_was(bench, size, window):
    rng = np.random.default_rng(0)
    arms = rng.choice(["a", "b"], 1500).tolist()
    rewards = (rng.lognormal(size=1500) + np.linspace(0, 9, 1500)).tolist()
    b = bench(windowed(std=None, control="a", window=window, min_samples=10_000))
    for start in range(0, 1500, size):
        units = range(start, min(start + size, 1500))
        if window:
            expose(b, units, arms.__getitem__)
            pay(b, units[::-1], rewards.__getitem__)
            b.drain(30)
        else:
            rows(b, arms[start : start + size], rewards[start : start + size])
        if start % 10 == 0:
            b.restart()
    expose(b, ["still open"], "a", ts=b.now + 200) if window else None
    b.drain(110)
    direct = Experiment(["a", "b"], contamination=0.01, control="a", min_samples=10_000)
    direct.observe_rows(arms, rewards)
    assert evidence(b.snapshot.verdict) == evidence(direct.verdict)


def test_a_rise_during_a_ramp_makes_no_winner_of_equal_arms(bench):
    rng = np.random.default_rng(0)
    b = bench(experiment(std=None, bounds=(0, 100)))
    for level, share in ((10, 0.1), (13, 0.5)):
        rows(
            b,
            rng.choice(["a", "b"], 20_000, p=[1 - share, share]).tolist(),
            rng.normal(level, 2, 20_000).tolist(),
        )
    means = [arm.raw_mean for arm in b.snapshot.verdict.arms.values()]
    assert means[1] > means[0] + 1 and b.snapshot.verdict.best is None


def test_a_unit_has_a_value_for_each_metric_and_its_covariate_from_the_exposure(bench, monkeypatch):
    def spy(self, indexes, rewards, columns, real=Experiment.observe_indexed):
        seen.update(columns, reward=rewards)
        return real(self, indexes, rewards, columns)

    seen = {}
    monkeypatch.setattr(Experiment, "observe_indexed", spy)
    metrics = {"refund": {"aggregate": "any"}, "latency": {"aggregate": "max"}}
    b = bench(windowed(std=None, covariate="before", per="sessions", metrics=metrics))
    pay(b, [0], 250, metric="latency")
    expose(b, [0], values={"before": 30})
    expose(b, [0], values={"before": 99})
    expose(b, [1])
    pay(b, [0, 0], 5, values={"sessions": 1, "latency": 100})
    pay(b, [0, 0], 7, metric="refund")
    b.restart()
    b.drain(110)
    expected = {
        "reward": [10, 0],
        "refund": [1, 0],
        "latency": [250, np.nan],
        "sessions": [2, 0],
        "before": [30, np.nan],
    }
    np.testing.assert_equal(seen, expected)


@pytest.mark.parametrize(("refunds", "best"), [(0.05, "b"), (0.6, "a")])
@pytest.mark.parametrize("window", [None, 100])
def test_a_guardrail_decides_whether_the_better_arm_wins(bench, window, refunds, best):
    rng = np.random.default_rng(0)
    b = bench(windowed(std=None, control="a", window=window, metrics={"refund": REFUND}))
    spend = rng.normal([10, 12] * 1000).tolist()
    refunded = (rng.random(2000) < [0.05, refunds] * 1000).tolist()
    if window:
        expose(b, range(2000))
        pay(b, range(2000), spend.__getitem__)
        pay(b, np.flatnonzero(refunded).tolist(), 1, metric="refund")
        b.drain(110)
    else:
        values = enumerate(zip(spend, refunded, strict=True))
        b.send(
            [
                {"id": i, "arm": "ab"[i % 2], "reward": x, "values": {"refund": r}}
                for i, (x, r) in values
            ]
        )
    verdict = b.snapshot.verdict
    assert (verdict.best, verdict.proved) == (best, True)
    assert verdict.metrics["refund"]["b"].status == ("safe" if best == "b" else "harmed")


def test_unknown_and_missing_metrics_are_counted_and_change_nothing(bench):
    b = bench(experiment(std=None, metrics={"refund": {}}))
    rows(b, "a", [1], metric="refund")
    rows(b, "a", [1], values={"refnud": 1})
    assert (b.counts.reasons, b.snapshot.verdict.samples) == ({"metric": 1, "values": 1}, 0)
    assert "No item has become a sample: 2 rejected" in b.snapshot.verdict.reason
    assert "'refund'" in b.counts.examples["values"]
    rows(b, "a", [1])
    assert b.snapshot.verdict.metrics["refund"]["a"].missing == 1


def test_an_order_and_its_refund_may_share_an_id(bench):
    b = bench(windowed(metrics={"refund": {}}))
    for _ in range(2):
        pay(b, [0], 1, id="order-7")
        pay(b, [0], 1, id="order-7", metric="refund")
    assert (b.counts.accepted, b.counts.duplicates) == (2, 2)


def test_a_misspelt_metric_is_no_reward_and_does_not_clear_its_guardrail(bench):
    b = bench(windowed(control="a", metrics={"refund": REFUND}))
    expose(b, range(2000))
    pay(b, range(1, 2000, 2), 4)
    pay(b, range(1, 2000, 2), 1, metric="refnud")
    b.drain(110)
    assert (b.totals["b"], b.counts.reasons) == ((1000, 4000), {"metric": 1000})
    assert b.snapshot.verdict.best is None and "refnud" in " ".join(b.snapshot.verdict.warnings)


def test_one_message_of_a_device_feeds_several_metrics(bench):
    same = {"topic": "d/+", "unit": "topic[1]", "arm": "$.fw", "id": "$.n"}
    sources = (
        SourceConfig(reward="$.rtt", **same),
        SourceConfig(reward="$.level", metric="drain", **same),
    )
    metrics = {"drain": {"aggregate": "change"}}
    b = bench(windowed(std=None, aggregate="mean", sources=sources, metrics=metrics))
    b.send(*[{"fw": "a", "n": n, "rtt": 10 + n, "level": 90 - n} for n in (0, 4, 4)], to="d/1")
    b.drain(110)
    assert (b.totals["a"], b.counts.accepted, b.counts.duplicates) == ((1, 12), 4, 2)
    assert b.snapshot.verdict.metrics["drain"]["a"].n == 1


def test_a_guardrail_that_one_arm_misspells_for_some_units_is_not_cleared(bench):
    b = bench(windowed(control="a", metrics={"refund": REFUND}))
    expose(b, range(8000))
    pay(b, range(1, 8000, 2), 4)
    pay(b, range(0, 8000, 100), 1, metric="refund")
    pay(b, range(1, 8000, 10), 1, metric="refunds")
    b.drain(110)
    assert b.snapshot.verdict.best is None and "lost_rewards" in b.codes


def test_lost_values_count_against_a_guardrails_own_contamination(bench):
    b = bench(windowed(control="a", metrics={"refund": REFUND | {"contamination": 0}}))
    expose(b, range(2000))
    pay(b, [1, 3], None, metric="refund")
    b.drain(110)
    assert "contamination = 0 of 'refund'" in " ".join(b.snapshot.verdict.warnings)
    b.reload(windowed(control="a", metrics={"refund": REFUND}))
    assert "lost_rewards" not in b.codes


def test_a_threshold_on_units_needs_an_aggregate():
    with pytest.raises(ValueError, match="give 'ms' an aggregate"):
        windowed(metrics={"ms": {"above": 250}})


@pytest.mark.parametrize(("name", "held"), [("clicks", False), ("Refunds", True)])
def test_only_a_name_like_a_metrics_is_a_loss_whenever_the_tolerance_is_set(bench, name, held):
    b = bench(windowed(control="a", metrics={"refund": REFUND | {"tolerance": None}}))
    expose(b, range(8000))
    pay(b, range(0, 8000, 25), 1, metric="refund")
    pay(b, range(1, 8000, 10), 1, metric=name)
    b.drain(110)
    b.reload(windowed(control="a", metrics={"refund": REFUND}))
    assert ("lost_rewards" in b.codes) == held


def test_a_guardrail_that_one_arm_sends_under_quite_another_name_is_not_cleared(bench):
    b = bench(windowed(control="a", metrics={"refund": REFUND}))
    expose(b, range(8000))
    pay(b, range(0, 8000, 100), 1, metric="refund")
    pay(b, range(1, 8000, 10), 1, metric="chargeback")
    b.drain(110)
    assert "lost_rewards" in b.codes
