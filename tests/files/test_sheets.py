"""Delimited text as people save it gives the clean result, or names what is wrong."""

import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamcatoni.files.database import BATCH_ROWS

ODD = ["x", "1_2", "+-1", "inf"]
PAIRS = [("a", 1.5), ("b", -2.25), ("a", 1234.5)]
CLEAN = "arm,value\na,1.5\nb,-2.25\na,1234.5\n"
SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "title": 'The "arm, value report\n\n' + CLEAN,
    "padded title": "Export,\r\n,\r\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n,\n   \n"),
    "header case and spaces": CLEAN.replace("arm,value", " ARM , Value "),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"arm","value"\n"a","1.5"\n"b","-2.25"\n"a","1,234.5"\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": CLEAN.replace("\n", ",\n", 1),
    "other columns": 'value,note,arm\n1.5,"x\ny",a\n-2.25,#,b\n1234.5,\'t,a\n',
    "wrapped header": 'arm,"long\nnote",value\na,,1.5\nb,,-2.25\na,,1234.5\n',
    "backslashes": 'arm,value,note\na,1.5,"a \\"b\\", c"\nb,-2.25,x\na,1234.5,y\n',
    "thousands points": "arm;value\na;1,5\nb;-2,25\na;1.234,5\n",
    "thousands spaces": "arm;value\na;1,5\nb;\u22122,25\na;1\u202f234,5\n",
    "swiss": "arm;value\na;1.5\nb;-2.25\na;1'234.5\n",
    "currency": 'arm,value\na,$1.50\nb,-$2.25\na,"$1,234.50"\n',
    "euros": "arm;value\na;1,50 €\nb;-2,25 €\na;1.234,50 €\n",
    "percentages": "arm,value\na,150.00%\nb,-225%\na,123450.0%\n",
    "french percentages": "arm;value\na;150,00\u00a0%\nb;-225,00 %\na;123 450,00 %\n",
    "accounting": 'arm,value\na, $1.50 \nb, $(2.25)\na," $1,234.50 "\n',
    "exponents": "arm,value\na,1.5E0\nb,-225e-2\na,+1.2345e3\n",
}


@pytest.mark.parametrize("form", SAME)
def test_gives_the_clean_result(read, form):
    assert read(SAME[form]) == (PAIRS, 0)


REFUSED = [
    ("arm,value\na,1\n\nb,about 2\n", "row 4, column 'value': 'about 2'"),
    ("Title\n\narm,value\na,1\nb,#DIV/0!\n", "row 5, column 'value'"),
    *((f"arm,value\na,{x}\n", "row 2") for x in ["inf", "1e999", "1_2", "+-1", "5%%", "-", "1 2"]),
    ("arm;value\na;1.234\nb;56\n", "row 2.*could be 1.234 or 1234.*--decimal"),
    ('arm,value\na,"1,234"\nb,56\n', "row 2.*could be 1.234 or 1234"),
    ('arm,value\na,2.5\nb,"1,234"\n', "row 3.*could be 1.234 or 1234"),
    ("arm,value\na,1.234\nb,56\n", "row 2.*could be 1.234 or 1234"),
    ("arm;value\na;2,5\nb;1.234\n", "row 3.*could be 1.234 or 1234"),
    ("arm;value\na;2.5\nb;3,5\n", "row 3.*decimal point.*'2.5'"),
    ("arm,value\na,5%\nb,6\n", "row 2.*is a percentage, but '6' is not"),
    ("arm,value\na,$1\nb,€2\n", "row 3.*one currency"),
    ("arm,value\na,1\nb,2,5\n", "row 3 has 3 cells"),
    ("arm,value\na,1,5\nb,2,5\n", "row 2 has 3 cells"),
    ("arm,value,note\na,1,x\nb,2\n", "row 3 has 2 cells"),
    ('arm,value,note\na,1,"x\nb,2,y\na,3,z\n', "row 2 has a quote"),
    ("arm,value\na,1\nb,2\nTotal,3\n", "row 4 looks like a totals row"),
    ("arm,value\na,1\na,2\na Total,3\nb,2\nb,2\n", "row 4 looks like a totals row"),
    ("arm,value\n" + "a,1\nb,2\n" * 9 + "Razem,27\n", "row 20 looks like a totals row"),
    ("a,1\narm,value\nb,2\n", "row 1 looks like data"),
    ("arm,value\nControl,1\ncontrol,2\n", "row 3.*same arm as 'Control'"),
    ("arm,value\n\x1b[1ma,1\n", "row 2.*control character"),
    ("arm,value,value\na,1,2\n", "several columns"),
    (
        "Title\ngroup;amount\na;1,5\n",
        "no column 'value' or 'arm'; the columns are 'group', 'amount'",
    ),
    ("arm,value\n", "no rewards"),
    ("arm,value\na,\nb,NA\n", "no rewards. Skipped 2 rows"),
    ("", "no rows"),
    ("arm,value\né,1\n".encode("cp1252"), "--encoding"),
    ("arm,value\n" + "".join(f"u{i},1\n" for i in range(5001)), "more than 5,000"),
    ("arm,value\n" + "x" * 2_000_001, "longer than"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=range(len(REFUSED)))
def test_names_the_fault(read, content, message):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read(content)


def test_arm_names_stay_text(read):
    names = ["NA", "007", "7", "true", "null", "#1", "1.0", "'x", "y'", "total", "total"]
    pairs, _ = read("arm,value\n" + "".join(f"{name},1\n" for name in names))
    assert [arm for arm, _ in pairs] == names


def test_names_that_look_alike_in_print_are_one_arm(read):
    assert read("arm,value\n\u00e9 a,1\ne\u0301\u00a0a,2\n")[0] == [("é a", 1), ("é a", 2)]


def test_empty_and_na_cells_are_skipped_and_counted(read):
    assert read("arm,value\na,\na,NA\nb, n/a \nb,NaN\n,5\nb,NULL\na,1\n,\n") == ([("a", 1)], 6)


@pytest.mark.parametrize("words", ["TRUE False", "yes No", "Y N", "t f", "WAHR FALSCH", "100% 0"])
def test_words_for_true_and_false_are_conversions(read, words):
    assert read("arm,value\na,{}\nb,{}\n".format(*words.split()))[0] == [("a", 1), ("b", 0)]


def test_a_percentage_is_the_number_that_the_sheet_holds(read):
    assert read("arm,value\na,80.10%\nb,0.7%\n")[0] == [("a", 0.801), ("b", 0.007)]


@pytest.mark.parametrize(
    ("cells", "decimal", "values"),
    [
        ("1.234 56", ".", [1.234, 56]),
        ("1.234 56", ",", [1234, 56]),
        ("1,234 56", ".", [1234, 56]),
        ("1.234 0.125", None, [1.234, 0.125]),
        ("1.234 1234.567", None, [1.234, 1234.567]),
        ("1,234 2,5", None, [1.234, 2.5]),
        ("1,234 1,234,567", None, [1234, 1234567]),
        ("1.234 2,5 1.000,5", None, [1234, 2.5, 1000.5]),
        ("12,34,567.5", None, [1234567.5]),
    ],
)
@pytest.mark.parametrize("header", ["arm;value", "value"])
def test_the_decimal_mark_comes_from_the_whole_column(read, header, cells, decimal, values):
    rows = [header, *(header.replace("value", cell) for cell in cells.split())]
    pairs, _ = read("\n".join(rows), arm=None, decimal=decimal)
    assert [value for _, value in pairs] == values


def test_three_decimals_between_commas_need_no_option(read):
    assert read("arm,value\na,1.234\nb,0\n")[0] == [("a", 1.234), ("b", 0)]
    assert read("arm,value\na,1.234\nb,56\nb,0.5\n")[0][0] == ("a", 1.234)


def test_a_decimal_comma_first_met_far_down(read):
    pairs, _ = read("arm;value\na;1,250\n" + "a;7\n" * 2 * BATCH_ROWS + "b;2,5\n")
    assert (pairs[0], pairs[-1]) == (("a", 1.25), ("b", 2.5))


@pytest.mark.parametrize(
    ("last", "message"),
    [("b;2,5", "decimal point"), ("b;1;2", "3 cells"), *((f"b;{x}", x[-2:]) for x in ODD)],
)
def test_a_fault_far_down_names_its_row(read, last, message):
    with pytest.raises(ValueError, match=f"row {BATCH_ROWS + 13}.*{message}"):
        read("arm;value\n\n" + "a;0.5\n" * (BATCH_ROWS + 10) + last)


def test_odd_cells_far_down_among_plain_numbers_are_read(read):
    plain = "a,0.5\n" * 2 * BATCH_ROWS
    pairs, skipped = read(f'arm,value\n{plain}b,NA\nb,"1,234.5"\n,\n{plain}')
    assert (len(pairs), pairs[2 * BATCH_ROWS], skipped) == (4 * BATCH_ROWS + 1, ("b", 1234.5), 1)


def test_a_stream_that_is_tidied_halfway_gives_each_row_once(read):
    # Long rows fill several of DuckDB's buffers, so that batches come before the line of spaces.
    rows = [f"a,{i},{'x' * 150}\n" for i in range(200_000)]
    rows[5] += "\n,,\n"
    rows[-5] += "  \n"
    assert read("arm,value,note\n" + "".join(rows)) == ([("a", i) for i in range(200_000)], 0)


def test_a_totals_row_is_found_without_an_arm_column(read):
    with pytest.raises(ValueError, match="row 5 looks like a totals row"):
        read("day,value\nMon,1\nTue,4\n\nAverage,2.5\n", arm=None)


@pytest.mark.parametrize("cells", ["1 2 3", "0 1 0 0 1", "5 -5 " * 9 + "2 2"])
def test_a_last_value_that_equals_the_sum_by_chance_is_kept(read, cells):
    pairs, _ = read("\n".join(["value", *cells.split()]), arm=None)
    assert len(pairs) == len(cells.split())


def test_a_lone_column_needs_neither_a_name_nor_a_header(read):
    expected = ([("", 1.5), ("", 2.0)], 1)
    assert read("1,5\n\n2\n", arm=None, reward=None) == expected
    assert read('amount\n1.5\n""\n2\n', arm=None, reward=None) == expected
    with pytest.raises(ValueError, match="name the column"):
        read(CLEAN, arm=None, reward=None)


def test_what_is_stated_is_used(read):
    assert read(CLEAN.replace(",", " "), delimiter=" ")[0] == PAIRS
    assert read(CLEAN.replace(",", "\t"), delimiter="tab")[0] == PAIRS
    assert read("rows,3\n" + CLEAN, skip=1)[0] == PAIRS
    assert read("\n" * 150 + CLEAN, skip=150)[0] == PAIRS
    assert read(CLEAN.encode("utf-16"), encoding="utf-16")[0] == PAIRS
    assert read("arm,value\n€,1\n".encode("cp1252"), encoding="cp1252")[0] == [("€", 1)]
    with pytest.raises(ValueError, match="no encoding 'ansii'"):
        read(CLEAN, encoding="ansii")


@settings(suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from(["a", "b, c", "d;e", 'say "f"', "#g", "NA"]),
            st.floats(-1e7, 1e7).map(lambda x: round(x, 3)),
            st.text('x,;"\n\t ', max_size=4),
        ),
        min_size=1,
        max_size=8,
    ),
    delimiter=st.sampled_from(",;\t|"),
    marks=st.sampled_from([(".", ""), (",", ""), (".", ","), (",", "."), (",", "\u00a0")]),
    digits=st.sampled_from([0, 2, 3]),
    end=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "\ufeff", "Report\n\n"]),
)
def test_a_saved_sheet_is_read_rightly_or_called_ambiguous(
    read, rows, delimiter, marks, digits, end, title
):
    style = str.maketrans({".": marks[0], ",": marks[1]})
    cells = [(arm, f"{x:,.{digits}f}".translate(style), note) for arm, x, note in rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end)
    writer.writerows([("arm", "value", "note"), *cells])
    expected = [(arm, round(x, digits)) for arm, x, _ in rows]
    assert read(title + text.getvalue(), decimal=marks[0])[0] == expected
    if delimiter == "," and marks[1] == "." and not any(0 < abs(x) < 1000 for _, x in expected):
        return  # Between commas, a column of nothing but 1.234 has the format's own meaning.
    try:
        assert read(title + text.getvalue())[0] == expected
    except ValueError as error:
        assert "could be" in str(error)
