"""Worker processes on a local cluster give the result of one process."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from streamcatoni.files.analysis import analyze, estimate
from tests.files.rows import codes, shop

OPTIONS = {"std": 40, "contamination": 0.02}
COLUMNS = {"arm": "arm", "reward": "value"}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(2, 1, processes=True, scheduler_kwargs={"dashboard": False}, **local) as nodes,
        Client(nodes) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame():
    """Sorted by arm, so that most partitions lack the other."""
    rng = np.random.default_rng(0)
    n = 100_000
    values = rng.lognormal(0, 1, 2 * n) * np.repeat([6, 18], n)
    values[: n // 500] = 1e6
    values[rng.choice(2 * n, 50, replace=False)] = np.nan
    users = np.concatenate([rng.integers(0, n // 2, n), rng.integers(n, n + n // 2, n)])
    return pd.DataFrame({"arm": np.repeat(["a", "b"], n), "value": values, "user": users})


@pytest.mark.parametrize("unit", [None, "user"])
def test_a_partitioned_frame(frame, unit):
    options = {**COLUMNS, **OPTIONS, "unit": unit, "std": 90 if unit else 40}
    verdict = analyze(dd.from_pandas(frame, 20), **options)
    assert verdict == analyze(frame, **options)
    assert (verdict.best, codes(verdict) & {"repeated_units"}) == (
        ("b", set()) if unit else (None, {"repeated_units"})
    )


@pytest.mark.parametrize("scheduler", [None, "synchronous"])
def test_the_whole_read_out_on_a_cluster_and_without(scheduler):
    rows = shop(3000).sort_values("channel", ignore_index=True)
    ids = rows.index % 700 * 2 + (rows.arm == "new")
    rows["user"] = [f"{x}.0" if i % 3 else f"{x}" for i, x in enumerate(ids)]
    options = {"control": "old", "covariate": "before", "metrics": {"refund": {"per": "visits"}}}
    options |= {"time": "day", "by": "channel", "unit": "user", "contamination": 0}
    with dask.config.set(
        {"scheduler": scheduler, "dataframe.shuffle.method": "disk"} if scheduler else {}
    ):
        verdict = analyze(dd.from_pandas(rows, 5), **COLUMNS, **options)
    assert verdict == analyze(rows, **COLUMNS, **options)
    assert verdict.samples == len(set(ids))


def test_ids_that_a_null_has_rounded_are_refused():
    rows = pd.DataFrame({"arm": [*"abab"], "value": 1, "user": [2**60, 2**60 + 1, 2**60 + 2, None]})
    with pytest.raises(ValueError, match="too large to be exact"):
        analyze(dd.from_pandas(rows, 2), unit="user", **COLUMNS, **OPTIONS)


def test_arrays_columns_and_lists_by_arm(frame):
    a, b = (part.value.dropna() for _, part in frame.groupby("arm"))
    spread = {"a": da.from_array(a.to_numpy(), 9400), "b": dd.from_pandas(b, 3), "c": [0.0] * 9999}
    verdict = analyze(spread, **OPTIONS)
    assert verdict == analyze({"a": a, "b": b, "c": spread["c"]}, **OPTIONS)
    assert verdict.best == "b"


def test_the_estimator_is_built_on_the_workers(cluster):
    values = da.random.default_rng(0).lognormal(0, 1, 1_000_000, chunks=50_000)
    before = cluster.run(lambda dask_worker: dask_worker.state.executed_count)
    spread = estimate(values, bounds=(0, 20))
    after = cluster.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(after.values()) - sum(before.values()) > 20
    single = estimate(values.compute(), bounds=(0, 20))
    assert (spread.n, spread.get()) == (1_000_000, pytest.approx(single.get()))
    assert spread.interval() == pytest.approx(single.interval(), abs=1e-4)


def test_empty_partitions_change_nothing(frame):
    spread = dd.from_pandas(frame, 20)
    found = analyze(spread[spread.user % 100_000 < 5].query("user < 100002"), **COLUMNS, **OPTIONS)
    rows = frame[frame.user % 100_000 < 5].query("user < 100002")
    assert found == analyze(rows, **COLUMNS, **OPTIONS)


def test_a_fault_on_a_worker_is_named(frame):
    with pytest.raises(ValueError, match="finite number, got nan"):
        estimate(dd.from_pandas(frame.value, 4))
    with pytest.raises(ValueError, match="one column"):
        estimate(da.zeros((4, 4), chunks=1))
    with pytest.raises(ValueError, match="is in both"):
        mixed = dd.from_pandas(frame.assign(user=frame.user % 100_000), 4)
        analyze(mixed, unit="user", **COLUMNS, **OPTIONS)
