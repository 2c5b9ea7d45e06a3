"""Formats and packing."""

import bz2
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

from streamcatoni.files.database import connect
from streamcatoni.files.reader import read_file
from streamcatoni.files.request import Measure, Remarks, Request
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
        (zipped(b"", ["[Content_Types].xml", "xl/workbook.xml"]), "workbook cannot be read"),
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


def test_standard_input_leaves_no_file(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(FORMATS["csv"]))))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    batches = read_file("-", Request((Measure("value"),), "arm"), Remarks())
    assert pairs([next(batches)]) == [("007", 1.25), ("NA", -2)]
    assert list(tmp_path.iterdir())
    batches.close()
    assert not list(tmp_path.iterdir())
