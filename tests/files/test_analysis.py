"""`analyze` and `estimate` in Python give one answer, whatever holds the data."""

import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamcatoni import CatoniMean, Dialect
from streamcatoni.files.analysis import analyze, estimate
from tests.files.rows import codes, shop

OPTIONS = {"std": 1, "contamination": 0.01}
COLUMNS = {"arm": "arm", "reward": "value"}
BY_X = {**COLUMNS, "by": "x"}
TABLES = {
    "lists": dict,
    "arrays": lambda columns: {name: np.array(cells) for name, cells in columns.items()},
    "pandas": pd.DataFrame,
    "pandas with NA": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas of objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas categories": lambda columns: pd.DataFrame(columns).astype({"arm": "category"}),
    "pandas columns": lambda columns: dict(pd.DataFrame(columns).items()),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "arrow": pa.table,
}
tables = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)


@pytest.fixture(scope="module")
def rewards():
    rng = np.random.default_rng(0)
    rewards = {"a": rng.normal(0, 1, 500), "b": rng.normal(1, 1, 500)}
    rewards["a"][:3] = 1e6
    return rewards


@pytest.fixture(scope="module")
def columns(rewards):
    order = np.random.default_rng(1).permutation(1000)
    values = np.concatenate([rewards["a"], rewards["b"]])
    return {"arm": np.repeat(["a", "b"], 500)[order].tolist(), "value": values[order].tolist()}


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series])
def test_a_mapping_of_columns_names_the_winner_that_the_plain_mean_misses(rewards, column):
    verdict = analyze({arm: column(x) for arm, x in rewards.items()}, **OPTIONS)
    assert (verdict.status, verdict.best, verdict.samples) == ("winner", "b", 1000)
    assert verdict.arms["a"].raw_mean == pytest.approx(rewards["a"].mean())


@tables
def test_every_table_agrees_with_the_file(table, tmp_path):
    rows = shop(600).assign(user=lambda rows: rows.arm + (rows.index // 2).astype(str))
    rows.to_csv(path := tmp_path / "export.csv")
    options = {"control": "old", "covariate": "before", "metrics": {"refund": {"per": "visits"}}}
    options |= {"time": "day", "by": "channel", "unit": "user", "contamination": 0}
    found = analyze(table(rows.to_dict("list")), **COLUMNS, **options)
    assert found == analyze(path, **COLUMNS, **options)
    assert found.samples == rows.user.nunique()


@pytest.mark.parametrize("assumed", [{}, {"adversary": "strong"}, {"rule": "paper"}], ids=str)
def test_summaries_decide_as_rows_in_a_random_order_do(columns, assumed):
    options = {**COLUMNS, **OPTIONS, **assumed}
    summed, ordered = (analyze(columns, in_order=x, **options) for x in (False, True))
    assert (summed.best, summed.findings) == (ordered.best, ordered.findings)
    for arm, summary in summed.arms.items():
        assert summary.lower == pytest.approx(ordered.arms[arm].lower, abs=0.01)


def test_a_table_sorted_by_arm_agrees_with_the_mapping(rewards):
    table = {"arm": np.repeat(["a", "b"], 500), "value": np.concatenate([*rewards.values()])}
    verdict = analyze(rewards, **OPTIONS)
    assert verdict == analyze(table, **COLUMNS, **OPTIONS)
    assert "drift_not_checked" in codes(verdict)


@tables
@pytest.mark.parametrize("arms", [3, 40])
def test_empty_cells_are_skipped_and_counted(table, arms):
    columns = {"arm": [*range(arms), None, 0, 99], "value": [*[1.0] * arms, 1.0, np.nan, None]}
    verdict = analyze(table(columns), **COLUMNS, **OPTIONS)
    counts = {repr(arm): summary.n for arm, summary in verdict.arms.items()}
    assert counts == {str(arm): 1 for arm in range(arms)} | {"99": 0}
    assert "Skipped 3 rows with an empty or NA cell." in verdict.warnings


@tables
@pytest.mark.parametrize("cells", [["1,5", "2", "n/a"], ["150%", "200.0%", ""], ["1.5", "2", None]])
def test_numbers_stored_as_text_are_read_as_in_a_file(table, cells):
    verdict = analyze(table({"arm": [*"abb"], "value": cells}), **COLUMNS, **OPTIONS)
    assert [(arm.n, arm.raw_mean) for arm in verdict.arms.values()] == [(1, 1.5), (1, 2)]


def test_the_dialect_settles_ambiguous_text_in_a_frame():
    table = pd.DataFrame({"arm": ["a", "b"], "value": ["1.234", "56"]})
    with pytest.raises(ValueError, match=r"value\[0\].*could be 1.234 or 1234"):
        analyze(table, **COLUMNS, **OPTIONS)
    verdict = analyze(table, **COLUMNS, **OPTIONS, dialect=Dialect(decimal=","))
    assert verdict.arms["a"].raw_mean == 1234


def test_stray_arms_are_named_and_can_be_left_out(columns):
    table = {"arm": [*columns["arm"], "c", "c"], "value": [*columns["value"], 1.0, 1.0]}
    blocked = analyze(table, **COLUMNS, **OPTIONS)
    assert blocked.best is None
    assert any("--arms 'a,b'" in warning for warning in blocked.warnings)
    verdict = analyze(table, arms=["b", "a"], **COLUMNS, **OPTIONS)
    assert (verdict.best, list(verdict.arms), verdict.samples) == ("b", ["b", "a"], 1000)
    assert "Left out 2 rows of other arms: 'c'." in verdict.warnings


def test_visitors_lost_from_one_arm_void_the_certificate():
    rng = np.random.default_rng(0)
    arms, buys = rng.integers(0, 2, 600_000), rng.random(600_000) < 0.05
    kept = buys | (arms == 0) | (rng.random(600_000) > 0.08)
    table, options = {"arm": arms[kept], "value": buys[kept]}, {**COLUMNS, "contamination": 0}
    for weights in (None, {0: 1, 1: 1}):
        verdict = analyze(table, **options, weights=weights)
        assert (verdict.best, verdict.certified) == (None, False)
        assert "share_mismatch" in codes(verdict)
    assert analyze(table, **options, weights="any").certified


def test_segments_share_delta_and_leave_the_whole_as_it_was():
    rows = shop(12_000)
    rows.loc[(rows.channel == "phone") & (rows.arm == "new"), "value"] -= 2
    rows.loc[:9, "channel"] = None
    options = {**COLUMNS, "contamination": 0, "control": "old"}
    verdict = analyze(rows, by="channel", **options)
    assert {name: x.best for name, x in verdict.segments.items()} == {"desk": "new", "phone": "old"}
    assert [x.delta for x in verdict.segments.values()] == [0.025, 0.025]
    assert sum(x.samples for x in verdict.segments.values()) == verdict.samples - 10
    assert dataclasses.replace(verdict, segments={}) == analyze(rows, **options)


def test_a_covariate_narrows_the_difference_and_may_be_missing():
    rows = shop(6000)
    rows.loc[:99, "before"] = None
    options = {**COLUMNS, "contamination": 0, "control": "old"}
    plain, helped = (
        analyze(rows, **options, covariate=name).arms["new"].difference for name in (None, "before")
    )
    assert helped.lower < 1 < helped.upper
    assert helped.upper - helped.lower < 0.8 * (plain.upper - plain.lower)


@tables
@pytest.mark.parametrize(
    ("values", "error", "message"),
    [([1.0, np.inf], ValueError, r"value\[1\]"), (["1", "two"], ValueError, r"value\[1\].*'two'")],
)
def test_a_bad_reward_is_named(table, values, error, message):
    with np.errstate(invalid="ignore"), pytest.raises(error, match=message):
        analyze(table({"arm": ["a", "b"], "value": values}), **COLUMNS, **OPTIONS)


@pytest.mark.parametrize(
    ("data", "keywords", "error", "message"),
    [
        ({"a": [1.0], "b": [np.nan]}, {}, ValueError, r"data\['b'\]\[0\]"),
        ({"a": [1.0]}, {}, ValueError, "two arms"),
        ({"a": [1, 2], "b": [1]}, {"max_samples": 2}, ValueError, "uses all 3"),
        ({"a": [1], "b": [1]}, {"unit": "a"}, TypeError, "arm= and reward="),
        (pd.DataFrame({"a": [1], "b": [2]}), {}, TypeError, "arm= and reward="),
        ([1, 2], COLUMNS, TypeError, "got list"),
        ({"arm": ["a"], "x": [1]}, COLUMNS, ValueError, "the columns are 'arm', 'x'"),
        ({"arm": ["a"], "value": [1, 2]}, COLUMNS, ValueError, "equally long"),
        ({"a": [1], "b": [1]}, {"covariate": "x"}, TypeError, "arm= and reward="),
        ("not read yet", {**COLUMNS, "covariate": "Value"}, ValueError, "fixed before"),
        ("not read yet", {**COLUMNS, "empty": {"x": 0}}, ValueError, "a column in empty"),
        ({"arm": [0] * 101, "value": [0] * 101, "x": range(101)}, BY_X, ValueError, "segments"),
        ("not read yet", {**COLUMNS, "delta": 2}, ValueError, "delta"),
    ],
)
def test_a_mistake_is_named(data, keywords, error, message):
    with pytest.raises(error, match=message):
        analyze(data, **keywords, **OPTIONS)


def test_estimate_is_an_estimator_that_saw_the_column(columns):
    expected = CatoniMean(bounds=(-1, 2))
    expected.update_many(columns["value"])
    with pytest.warns(UserWarning, match="Skipped 1 row with"):
        stat = estimate({"x": [*columns["value"], None]}, column="x", bounds=(-1, 2))
    for found in (stat, estimate(pl.Series(columns["value"]), bounds=(-1, 2))):
        assert (found.n, found.get(), found.interval()) == (
            1000,
            expected.get(),
            expected.interval(),
        )


def test_data_in_memory_need_no_extra():
    script = (
        "import sys; sys.modules.update(duckdb=None, pyarrow=None, dask=None, pandas=None)\n"
        "from streamcatoni.files.analysis import analyze\n"
        "options = dict(arm='a', reward='v', std=1, contamination=0)\n"
        "print(analyze({'a': ['x', 'y'], 'v': [1, 2]}, **options).leader)\n"
        "analyze('data.csv', **options)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "y\n"
    assert "MissingExtra" in result.stderr
    assert '".[files]"' in result.stderr
