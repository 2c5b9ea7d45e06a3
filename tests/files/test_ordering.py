"""Orders that depend on the seed and the rows' positions alone, however small memory is."""

import collections
from itertools import islice, repeat

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from streamcatoni.files import ordering
from streamcatoni.files.batch import Batch, recut
from streamcatoni.files.ordering import as_given, seeded, shuffled, sorted_by

quick = settings(suppress_health_check=list(HealthCheck), max_examples=40, deadline=None)


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    for name, value in {"RUN_ROWS": 4, "_MARKS": 2, "_MOST_RUNS": 2, "_IN_MEMORY": 64}.items():
        monkeypatch.setattr(ordering, name, value)


def numbered(times, cut=1000):
    """Each row's reward is its position."""
    rows = np.arange(len(times))
    whole = Batch((0, 1), (rows % 2).astype(np.int16), (rows * 1.0,), np.array(times, float))
    return recut([whole], repeat(cut))


def positions(batches):
    batches = list(batches)
    assert all((batch.codes == batch.rewards % 2).all() and len(batch) <= 8 for batch in batches)
    return [int(x) for batch in batches for x in batch.rewards]


def by_time(batches, random):
    return sorted_by(lambda batch: batch.times, batches, random)


@quick
@given(st.lists(st.integers(0, 5) | st.integers(-1000, 1000), max_size=120), st.integers(1, 9))
def test_rows_follow_their_times_wherever_batches_end(times, cut):
    order = positions(by_time(numbered(times, cut), seeded(0)))
    assert sorted(order) == list(range(len(times)))
    assert [times[row] for row in order] == sorted(times)
    assert order == positions(by_time(numbered(times), seeded(0)))


@pytest.mark.parametrize("count", [0, 1, 50, 3000])
def test_a_shuffle_is_a_seeded_permutation(count):
    first, again, other = (
        positions(shuffled(numbered([0] * count, cut), seeded(seed)))
        for seed, cut in [(1, 7), (1, 1000), (2, 7)]
    )
    assert sorted(first) == positions(as_given(numbered([0] * count))) == list(range(count))
    assert first == again
    assert (first != other) == (count > 1)


@pytest.mark.parametrize(
    ("order", "times"), [(shuffled, [0] * 6), (by_time, [0] * 9), (by_time, [1, 0, 0, 2, 0])]
)
def test_rows_that_nothing_tells_apart_come_in_any_order_equally_often(order, times):
    tied = [row for row, time in enumerate(times) if time == 0]
    watched = tied[0], tied[1], tied[-1]
    counts = collections.Counter(
        tuple(row for row in positions(order(numbered(times), seeded(seed))) if row in watched)
        for seed in range(300)
    )
    assert len(counts) == 6
    assert chisquare(list(counts.values())).pvalue > 0.001


@quick
@given(st.lists(st.integers(0, 20), max_size=8), st.lists(st.integers(1, 30), max_size=20))
def test_recutting_keeps_the_rows_and_gives_the_sizes(lengths, sizes):
    rows = np.arange(sum(lengths))
    parts = np.split(rows, np.cumsum(lengths))
    cut = list(recut([Batch((0,), 0 * part, (part,)) for part in parts], sizes))
    assert [x for batch in cut for x in batch.rewards] == rows[: sum(sizes)].tolist()
    assert [len(batch) for batch in cut[:-1]] == list(islice(sizes, len(cut[:-1])))
