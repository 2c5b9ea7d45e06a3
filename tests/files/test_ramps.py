"""A ramp while the level drifts never certifies the worse arm."""

import numpy as np
import pytest

from streamcatoni import analyze
from tests.files.rows import codes, ramp

COLUMNS = {"arm": "arm", "reward": "value", "contamination": 0}
assumptions = pytest.mark.parametrize("assumed", [{}, {"std": 1.2}, {"bounds": (5, 16)}], ids=str)


@assumptions
@pytest.mark.parametrize(("rows", "step"), [(5000, False), (5000, True), (60, True)])
def test_without_a_time_nothing_is_certified(assumed, rows, step):
    verdict = analyze(ramp(rows, step=step), **COLUMNS, **assumed)
    assert (verdict.best, verdict.certified) == (None, False)
    assert "possible_ramp" in codes(verdict)
    assert "--time" in verdict.reason and "--unordered" in verdict.reason


@assumptions
def test_with_a_time_the_better_arm_wins_in_any_order_of_rows(assumed):
    rows = ramp(20_000)
    rows.loc[rows.arm == "worse", "value"] -= 0.2
    assert rows.groupby("arm").value.mean().idxmax() == "worse"
    for table in (rows.sort_values("value"), rows.sort_values("arm")):
        verdict = analyze(table, time="time", **COLUMNS, **assumed)
        assert (verdict.best, verdict.proved) == ("better", True)
    assert analyze(rows, in_order=True, **COLUMNS, **assumed).best == "better"


def test_the_user_may_say_that_the_order_means_nothing():
    verdict = analyze(ramp(3000), unordered=True, **COLUMNS)
    assert verdict.certified and codes(verdict) == {"drift_not_checked"}


def test_a_time_too_coarse_to_hold_the_ramp_is_no_cover():
    rows = ramp(6000).assign(day=lambda rows: rows.time // 2000)
    verdict = analyze(rows, time="day", **COLUMNS)
    assert not verdict.certified and "too coarse" in " ".join(verdict.warnings)
    assert analyze(rows.assign(day=rows.time // 3000), time="day", **COLUMNS).certified


@pytest.mark.parametrize("columns", [["arm"], ["value"], ["arm", "value"]])
@pytest.mark.parametrize("rising", [True, False])
def test_a_sorted_table_gives_the_true_difference(columns, rising):
    rng = np.random.default_rng(0)
    rows = ramp(4000).assign(arm=rng.integers(0, 2, 4000))
    rows["value"] = rng.normal(0.3 * rows.arm)
    verdict = analyze(rows.sort_values(columns, ascending=rising), control=0, **COLUMNS)
    assert (verdict.best, codes(verdict)) == (1, {"drift_not_checked"})
    assert verdict.arms[1].difference.estimate == pytest.approx(0.3, abs=0.1)


def test_sorted_rewards_cannot_pass_for_an_order_of_time():
    with pytest.raises(ValueError, match="sorted by reward"):
        analyze(ramp(100).sort_values("value"), in_order=True, **COLUMNS)


def test_steady_shares_under_drift_raise_no_doubt():
    rng = np.random.default_rng(0)
    arms = rng.integers(0, 2, 6000)
    table = {"arm": arms, "value": rng.normal(np.arange(6000) / 6000 + 0.3 * arms)}
    verdict = analyze(table, **COLUMNS)
    assert (verdict.best, verdict.findings) == (1, ())


def test_dates_between_which_the_shares_change_say_what_is_assumed():
    rows = ramp(6000).assign(day=lambda rows: rows.time // 2000).sort_values("arm")
    assert "not within one" in " ".join(analyze(rows, time="day", **COLUMNS).warnings)


def platforms(share_of_ios, new_on_ios, level, n=100_000):
    """Equal arms, split evenly but on iOS."""
    rng, time = np.random.default_rng(0), np.arange(n) / n
    ios = rng.random(n) < share_of_ios
    new = rng.random(n) < np.where(ios, new_on_ios(time), 0.5)
    rows = {"arm": np.where(new, "new", "old"), "os": np.where(ios, "ios", "web")}
    return analyze(rows | {"value": rng.normal(level(time, ios))}, by="os", **COLUMNS)


def test_a_ramp_in_one_small_segment_is_seen_there():
    verdict = platforms(0.02, lambda time: 0.1 + 0.4 * (time > 0.5), lambda time, ios: time > 0.5)
    assert (verdict.segments["ios"].certified, verdict.segments["web"].certified) == (False, True)


def test_a_lead_that_comes_from_the_segments_shares_is_not_certified():
    verdict = platforms(0.5, lambda time: 0.1, lambda time, ios: ios)
    assert not verdict.proved and "segments_disagree" in codes(verdict)
    assert all(segment.certified for segment in verdict.segments.values())


def test_a_guardrail_that_only_the_segments_shares_clear_is_not_certified():
    rng = np.random.default_rng(0)
    ios = rng.random(20_000) < 0.5
    new = rng.random(len(ios)) < np.where(ios, 0.2, 0.8)
    rows = {"arm": np.where(new, "new", "old"), "os": ios, "value": rng.normal(1.0 * new)}
    rows["delay"] = rng.normal(100 * ios + 20 * new, 10)
    metrics = {"delay": {"minimize": True, "tolerance": 5}}
    verdict = analyze(rows, by="os", control="old", metrics=metrics, **COLUMNS)
    assert not verdict.proved and "segments_disagree" in codes(verdict)
