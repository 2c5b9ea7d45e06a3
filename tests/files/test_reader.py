"""Formats, packing, order and units."""

import bz2
import collections
import gzip
import io
import lzma
import sys
import tempfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import chisquare

from streamcatoni.files import spill
from streamcatoni.files.batch import Batch
from streamcatoni.files.database import connect
from streamcatoni.files.reader import open_rewards
from tests.files.rows import pairs


def parquet(**columns):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream)
    return stream.getvalue()


def zipped(content, names=("data",)):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return stream.getvalue()


FORMATS = {
    "csv": b"arm,value\n007,1.25\nNA,\nNA,-2\n",
    "jsonl": b'{"arm":"007","value":1.25}\n{"arm":"NA"}\n\n{"Value":"-2","arm":"NA","x":[]}\n',
    "json": b'\xef\xbb\xbf[{"arm":"007","value":1.25},{"value":null},{"arm":"NA","value":-2}]',
    "parquet": parquet(Arm=["007", "NA", "NA"], value=[1.25, None, -2]),
    "parquet of text": parquet(arm=["007", "NA", "NA"], value=["1.25", "", "-2"]),
}
PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_packed_or_not_under_any_name(read, kind, packer):
    content = PACKERS[packer](FORMATS[kind])
    assert read(content, name="export.gz") == ([("007", 1.25), ("NA", -2)], 1)


@pytest.mark.parametrize("packer", list(PACKERS)[1:])
def test_a_cut_off_download_is_refused(read, packer):
    packed = PACKERS[packer](b"arm,value\n" + b"".join(b"a,%d\n" % i for i in range(50_000)))
    with pytest.raises(ValueError, match="cannot be unpacked"):
        read(packed[: len(packed) * 3 // 4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FORMATS["parquet"][:-20], "cannot be read"),
        (parquet(arm=["a", "b"], value=[1, np.inf]), "row 2, column 'value': inf"),
        (parquet(arm=["a"], value=[[1]]), "row 1, column 'value'"),
        (parquet(arm=["a"], amount=[1]), "the columns are 'arm', 'amount'"),
        (b'{"arm":"a","value":1}\n{"arm":"a","value":"x"}', "record 2, column 'value'"),
        (b'{"arm":"a","value":1}\n{"arm":"a","value":', "line 2 is not valid JSON"),
        (b'// note\n{"arm":"a","value":1}', "line 1 is not valid JSON"),
        (b'{"arm":"a","value":1,"value":2}', "duplicate key"),
        (b'{"arm":"a","amount":1}', "the columns are 'amount', 'arm'"),
        (zipped(b"", ["a.csv", "b.csv"]), "one file"),
        (zipped(b"", ["[Content_Types].xml", "xl/workbook.xml"]), "save the sheet as CSV"),
    ],
    ids=range(11),
)
def test_names_the_fault(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_json_key_may_first_appear_far_down(read):
    assert read('{"arm":"a"}\n' * 5000 + '{"arm":"b","value":2}') == ([("b", 2)], 5000)


def test_parquet_keeps_booleans_and_whole_number_arms(read):
    assert read(parquet(arm=[1, 2], value=[True, False]))[0] == [("1", 1), ("2", 0)]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_file_and_column_names_are_never_sql_or_patterns(read, tmp_path, kind):
    column = "it's); SELECT 1 --"
    content = {
        "csv": f"arm,{column}\na,1\n",
        "jsonl": f'{{"arm":"a","{column}":1}}',
        "parquet": parquet(arm=["a"], **{column: [1]}),
    }[kind]
    (tmp_path / "arm=b").mkdir()
    (tmp_path / "arm=b" / "it's 1x").write_text("another file")
    assert read(content, reward=column, name="arm=b/it's [1]*")[0] == [("a", 1)]


def test_the_database_never_fetches_an_extension(tmp_path):
    query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert connect(tmp_path).sql(query).fetchall() == [("false",), ("false",)]


def test_standard_input_can_be_read_twice_and_leaves_no_file(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(FORMATS["csv"]))))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with open_rewards("-", arm="arm", reward="value") as rewards:
        assert (rewards.arms, rewards.count, rewards.skipped) == (("007", "NA"), 2, 1)
        assert pairs(rewards.batches()) == [("007", 1.25), ("NA", -2)]
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())


def test_a_shuffle_through_many_piles_is_a_seeded_permutation(monkeypatch, tmp_path):
    monkeypatch.setattr(spill, "_PILE_ROWS", 100)
    rows = [("ab"[i // 500], float(i)) for i in range(1000)]
    path = tmp_path / "sorted.csv"
    path.write_text("arm,value\n" + "".join(f"{arm},{x}\n" for arm, x in rows))
    with open_rewards(path, arm="arm", reward="value") as rewards:
        first, again, other = (pairs(rewards.shuffled(seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert sorted(first) == rows
    assert 30 < [arm for arm, _ in first[:100]].count("a") < 70


def test_a_shuffle_is_uniform_however_the_rows_are_batched(monkeypatch, tmp_path):
    monkeypatch.setattr(spill, "_PILE_ROWS", 2)

    def order(seed, *parts):
        batches = [Batch(("",), np.zeros(len(p), np.int16), np.array(p, float)) for p in parts]
        return tuple(x for b in spill.shuffle(batches, 3, seed, tmp_path) for x in b.values)

    counts = collections.Counter(order(seed, [0, 1, 2]) for seed in range(600))
    assert len(counts) == 6
    assert chisquare(list(counts.values())).pvalue > 0.001
    assert all(order(seed, [0], [1, 2]) == order(seed, [0, 1, 2]) for seed in range(20))


def test_a_unit_is_one_sample(read):
    text = "user,arm,value\n7,a,1\n007,b,2\n 7,a,4\nNA,b,8\n,a,8\n007,b,\n9,a,0\n"
    assert read(text, unit="user") == ([("a", 5), ("b", 2), ("a", 0)], 3)


@pytest.mark.parametrize(
    ("rows", "message"),
    [("u,a,1\nu,b,1", "unit 'u' is in both 'a' and 'b'"), ("u,a,1e308\n" * 2, "more than 1e308")],
)
def test_a_unit_without_a_sum_is_named(read, rows, message):
    with pytest.raises(ValueError, match=message):
        read(f"user,arm,value\n{rows}", unit="user")
