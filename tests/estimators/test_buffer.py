"""The buffer stays small, and loses next to nothing against the exact sample."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.buffer import awkward_streams, compare, fed
from streamcatoni import CatoniMean
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.folding import MAX_BUCKETS, fold

STREAMS = awkward_streams(60_000)


@pytest.mark.parametrize("name", STREAMS)
def test_root_and_interval_match_the_exact_ones(name):
    values = STREAMS[name]
    for gap in compare(values, std=2.2, contamination=0.01).values():
        assert gap.root_error <= 0.05
        assert gap.contains
        assert gap.widening <= 0.02
        assert gap.size <= 65536


@pytest.mark.parametrize(
    "settings",
    [
        {"std": 2.2},
        {"moment": (1.2, 2.0), "contamination": 0.01},
        {"moment": (1.7, 3.0), "contamination": 0.01, "adversary": "strong"},
        {"bounds": (0.1, 7.3), "contamination": 0.01},
        {"bounds": (0.1, 7.3), "contamination": 0.01, "adversary": "strong"},
    ],
    ids=str,
)
def test_every_assumption_matches_the_exact_result(settings):
    for gap in compare(STREAMS["lognormal"][:30_000], **settings).values():
        assert (gap.root_error <= 0.05, gap.contains, gap.widening <= 0.02) == (True,) * 3


def test_ten_million_values_take_flat_memory_and_under_64_kib():
    rng, stat, held = np.random.default_rng(0), CatoniMean(std=2.2, contamination=0.01), []
    tracemalloc.start()
    for _ in range(100):
        values = rng.lognormal(size=100_000)
        values[:1000] = 10 ** rng.uniform(-300, 300, 1000) * rng.choice([-1, 1], 1000)
        stat.update_many(values)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    for x in values[:16_000]:
        stat.update(x)
    assert held[-1] - held[9] < 65536
    assert max(len(stat.to_bytes()), len(pickle.dumps(stat))) <= 65536
    lower, upper = stat.interval()
    assert lower < np.exp(0.5) < upper


def test_the_bucket_cap_holds_when_every_part_is_centred_elsewhere():
    rng, merged = np.random.default_rng(0), Buffer()
    for _ in range(60):
        part = Buffer()
        scale = 10 ** rng.uniform(-9, 9)
        part.extend(rng.normal() * 1e3 + scale * rng.standard_cauchy(20_000) ** 3)
        merged += part
        assert len(merged.view()) <= MAX_BUCKETS
    assert merged.view().n == 1_200_000


def test_folding_caps_any_number_of_buckets_and_respects_the_cuts():
    ends = np.sort(np.random.default_rng(0).standard_cauchy((2, 6000)) ** 2 + 1, axis=0)
    parts = [
        Buckets(np.full(1, 2.0), (low + high) / 2, low, high) for low, high in ends.T[..., None]
    ]
    folded = fold(parts, np.linspace(-1, 1, 999), cuts=(-0.3001, 0.7001))
    assert len(folded) <= MAX_BUCKETS
    assert folded.n == 12_999
    assert not any(((folded.mins < cut) & (cut < folded.maxs)).any() for cut in (-0.3001, 0.7001))


@given(st.lists(st.lists(st.floats(allow_nan=False, allow_infinity=False)), min_size=1))
def test_any_floats_fold_into_sound_buckets(batches):
    folded = Buckets.exact(np.empty(0))
    for batch in batches:
        folded = fold([folded], np.array(batch))
    values = [x for batch in batches for x in batch]
    assert folded.n == len(values)
    assert ((folded.mins <= folded.means) & (folded.means <= folded.maxs)).all()
    assert all(((folded.mins <= x) & (x <= folded.maxs)).any() for x in values)
    assert np.isfinite(folded.mean)


@pytest.mark.parametrize("way", ["one batch", "batches", "merged"])
def test_the_plain_mean_survives_folding(way):
    assert fed(STREAMS["offset"], way).raw_mean == pytest.approx(STREAMS["offset"].mean(), 1e-12)
    assert fed(np.full(40_000, 1.5e308), way).raw_mean == 1.5e308
