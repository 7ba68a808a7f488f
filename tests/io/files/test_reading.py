"""Files as people save them give the clean file's rows, or a message that names the cause."""

import datetime as dt
import gzip
import io
import re
import sys
import unicodedata

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from tables import design, learnt, loans

from oddsmith import DataError, DataFile, DataWarning, LogisticRegression, ParameterError
from oddsmith.io.inputs import Inputs
from oddsmith.notices import collecting, command_spelling

TABLE = loans(300).with_columns(pl.col("region").replace("north", "Zürich, Höngg"))
CLEAN = TABLE.write_csv()
SEMICOLONS = TABLE.write_csv(separator=";")
HEADER, BODY = CLEAN.split("\n", 1)


def european(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text)


def with_line(number, line):
    lines = CLEAN.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :], ""])


def workbook(**sheets):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return out.getvalue()


def parquet(table):
    out = io.BytesIO()
    table.write_parquet(out)
    return out.getvalue()


ROWS = [TABLE.columns, *TABLE.rows()]
VARIANTS = {
    "clean": CLEAN,
    "tabs": TABLE.write_csv(separator="\t"),
    "bars": TABLE.write_csv(separator="|"),
    "decimal commas": european(SEMICOLONS),
    "quoted decimal commas": european(TABLE.write_csv(quote_style="always")),
    "thousands points": re.sub(r"(\d)(\d{3},)", r"\1.\2", european(SEMICOLONS)),
    "currency": re.sub(r"(?m)^(-?)(\d+\.\d+)", r"\1$\2", CLEAN),
    "brackets": re.sub(r"(?m)^-(\d+\.\d+)", r"(\1)", CLEAN),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "spaces after separators": re.sub(r",(?! )", ", ", CLEAN),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "title": "Loans, by region\n\n" + CLEAN,
    "padded title": "Loans,,,,\nRows:,300,,,\n,,,,\n" + CLEAN,
    "group names": "Loan,Person,Person,Person,Result\n" + CLEAN,
    "blank rows": with_line(5, "\n  \n,,,,") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "footnote": CLEAN + "\nSource: simulated\n",
    "total": CLEAN + "Total,9000,,,\n",
    "saved index": "\n".join(f"{n or ''},{line}" for n, line in enumerate(CLEAN.splitlines())),
    "row names": "\n".join([HEADER, *(f"{n},{line}" for n, line in enumerate(BODY.splitlines()))]),
    "spaces": TABLE.write_csv(separator=" "),
    "spaces and decimal commas": european(TABLE.write_csv(separator=" ")),
    "aligned": "".join(f'  {a:>9} {b:>4}\t "{c}"  {d!s:6} {e:7}\r\n' for a, b, c, d, e in ROWS),
    "doubled tabs": TABLE.write_csv(separator="\t", quote_style="non_numeric").replace(
        '\t"good', '\t\t"good'
    ),
    "spaces and a comment sign": "# " + TABLE.write_csv(separator=" "),
    "repeated header": with_line(100, HEADER) + HEADER,
    "joined files with marks": "\ufeff" + with_line(250, "\ufeff" + HEADER),
    "questions": with_line(2, 'How much?,How old?,"Where, now?",Own it?,Repaid?'),
    "units": with_line(2, "EUR,years,,,"),
    "workbook with further headers": workbook(
        loans=[ROWS[0], ["EUR", "years"], *ROWS[1:90], ROWS[0], *ROWS[90:]]
    ),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": parquet(TABLE),
    "workbook": workbook(loans=ROWS),
    "workbook with title and notes": workbook(notes=[["Hi"]], loans=[[], ["Loans"], [], *ROWS]),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "data [1]"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_rows_of_the_frame(variant, saved):
    path, (expected, _) = saved(VARIANTS[variant]), learnt(TABLE, "status")
    data, _ = learnt(path, "status")
    assert data.names == expected.names
    np.testing.assert_array_equal(design(data.rows), design(expected.rows))
    assert data.counts.rows.tolist() == expected.counts.rows.tolist()
    with collecting():
        scored = expected.encoding.rows(Inputs(str(path)))
    np.testing.assert_array_equal(design(scored), design(expected.rows))


def test_standard_input_is_read_once(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(VARIANTS["gzip"])))
    source = DataFile("-")
    assert len(LogisticRegression().fit(source, "status").predict(source)) == 300


def test_an_encoding_that_shows_late_is_found_and_announced(saved):
    path = saved(("x,city\n" + "1,Paris\n" * 20_000 + "2,Zürich\n3,Genève\n").encode("cp1252"))
    with pytest.warns(DataWarning, match="not UTF-8"):
        assert DataFile(path).table.typed("city")[-2] == "Zürich"


def test_gap_markers_hold_in_every_column_and_can_be_replaced(saved):
    path = saved("x,v,y\n1,a,0\nNA,?,1\n#N/A,NA,0\n-9,b,1\n5,a,n/a\n")
    data, notes = learnt(path, "y")
    assert design(data.rows).tolist() == [[1, 0], [-4, 0.5], [-4, 0.5], [-9, 1]]
    assert data.encoding.classes.tolist() == [0, 1]
    assert "Dropped 1 row with no target" in notes
    data, _ = learnt(DataFile(saved("x,v,y\n1,NA,0\n-9,b,1\n3,b,1\n"), na="-9"), "y")
    assert design(data.rows).tolist() == [[1, 0], [2, 1], [3, 1]]


def test_a_row_of_gap_markers_is_still_a_row(saved):
    assert DataFile(saved("a,b\n1,2\nNA,NA\n\n3,4\n")).table.typed("a").to_list() == [
        "1",
        "NA",
        "3",
    ]


def test_the_schema_decides_the_kinds_in_a_file_of_one_row(saved):
    data, _ = learnt(saved("code,x,y\n01,1,0\n1,2,1\nA,3,1\n"), "y")
    assert data.names == ("code[1]", "code[A]", "x")
    source = DataFile(saved("id,x,code\n007,2.50,01\n"))
    assert design(data.encoding.rows(Inputs(source))).tolist() == [[0, 0, 2.5]]
    assert [source.table.typed(name).item() for name in ("id", "x")] == ["007", "2.50"]


def test_options_settle_what_is_ambiguous(saved):
    path = saved("x;day;y\n1.234;01/02/2024;a\n2.345;01/03/2024;b\n")
    with command_spelling(), pytest.raises(DataError, match=r"`1.234` on line 2.*--decimal"):
        learnt(path, "y")
    with command_spelling(), pytest.raises(DataError, match="--date-order"):
        learnt(DataFile(path, decimal=","), "y")
    data, _ = learnt(DataFile(path, decimal=",", date_order="mdy"), "y")
    assert design(data.rows).tolist() == [[1234, 19724], [2345, 19725]]
    assert design(data.encoding.rows(Inputs(saved("x,day\n1,01/02/2024\n"))))[0, 1] == 19724


def test_a_file_without_a_header_needs_an_option(saved):
    path = saved("1.5  2 a\n2.5 10 b\n")
    with pytest.raises(DataError, match=r"holds data.*header_line"):
        learnt(path, "x2")
    data, _ = learnt(DataFile(path, header_line=0), "x2")
    assert design(data.rows).tolist() == [[1.5, 2], [2.5, 10]]


def test_a_workbook_keeps_its_digits_dates_and_codes(saved):
    day = dt.date(2024, 1, 13)
    rows = [["x", "day", "v", "y"], [1e-12, day, "01", 0], ["n/a", day, "A", 1], [3e-12, day, 1, 1]]
    path = saved(workbook(first=rows, second=ROWS))
    data, _ = learnt(DataFile(path, sheet="first"), "y")
    assert data.names == ("x", "day", "v[1]", "v[A]")
    np.testing.assert_allclose(design(data.rows)[:, :2], [[x * 1e-12, 19735] for x in (1, 2, 3)])
    with pytest.warns(DataWarning, match="Read the largest, `second`"):
        assert DataFile(path).table.n_rows == 300
    with pytest.raises(DataError, match="Did you mean `second`"):
        learnt(DataFile(path, sheet="secnd"), "y")


FAULTS = {
    "`age` holds numbers, but line 253 of .* has `4o`": "Title\n\n"
    + with_line(251, "1.5,4o,east,true,bad"),
    "Line 251 of .* has 6 fields": with_line(251, "1,5,40,east,true,bad"),
    "Line 3 of .* has 4 fields": with_line(3, "1.5,east,true,bad"),
    "Line 251 of .* has 4 fields": with_line(251, "1.5,40,true,bad"),
    "Line 302 of .* has 3 fields": CLEAN + "1.5,40,ea",
    "starts on line 302 .* quote": CLEAN + '1.5,40,"east,true,bad\n',
    "2 columns are named `age`": CLEAN.replace("amount", "age"),
    "target `status` holds numbers, but line 22": "x,status\n" + "1,0\n2,1\n" * 10 + "3,l\n",
    "row 3 of sheet `a` of .* has `4o`": workbook(
        a=[*ROWS[:2], [1, "4o", "east", True, "bad"], *ROWS[2:]]
    ),
    "is empty": " \n",
    "no rows": HEADER,
    "damaged gzip": VARIANTS["gzip"][:-20],
    "damaged Parquet": VARIANTS["parquet"][:-20],
    "damaged zip or workbook": VARIANTS["workbook"][:-200],
    "not a table in a known format": np.random.default_rng(0).bytes(5000),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_file_gets_a_message_that_names_the_cause(message, saved):
    with pytest.raises(DataError, match=message):
        learnt(saved(FAULTS[message]), "status")


def test_a_path_that_is_no_file_is_refused(tmp_path):
    with pytest.raises(DataError, match="is a folder"):
        learnt(tmp_path, "y")
    with pytest.raises(DataError, match="There is no file"):
        learnt(tmp_path / "absent.csv", "y")


@pytest.mark.parametrize(
    "option",
    [{"separator": "::"}, {"decimal": ";"}, {"encoding": "hex"}, {"date_order": "ymd"}],
)
def test_a_bad_option_is_refused(option):
    with pytest.raises(ParameterError, match=next(iter(option))):
        DataFile("any.csv", **option)


PIECES = [
    *b'a y 1 2.5 , , , ; " NA 01/02/2024 Total \xff \x00 \xef\xbb\xbf'.split(),
    b" ",
    b"\r",
    b"\n",
    b"\n",
]


@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_junk_raises_only_our_own_errors(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "junk.csv"
    path.write_bytes(b"a,y\n" + b"".join(pieces))
    try:
        data, _ = learnt(path, "y")
    except DataError:
        return
    assert np.isfinite(design(data.rows)).all()


def test_a_model_remembers_its_gap_markers(saved):
    data, _ = learnt(DataFile(saved("x,v,y\n1,a,0\n-9,b,1\n3,-,1\n"), na=["-9", "-"]), "y")
    for new in (saved("x,v\n-9.0,-\n"), pl.DataFrame({"x": [-9], "v": ["-"]})):
        with pytest.warns(DataWarning, match="Filled 2"):
            assert design(data.encoding.rows(Inputs(new))).tolist() == [[2, 0.5]]


def test_points_that_may_group_thousands_are_not_guessed(saved):
    assert learnt(saved("x\ty\n1.250\ta\n2.000\tb\n"), "y")[0].encoding.schema.columns[0].high == 2
    with pytest.raises(DataError, match="thousands"):
        learnt(saved("x\ty\n1.250\ta\n950\tb\n"), "y")


def test_a_stray_cell_far_from_the_table_is_refused_before_it_takes_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 1, 2])
        sheet.write("AB1000000", "note")
    with pytest.raises(DataError, match="row 1,000,000 and column AB"):
        _ = DataFile(tmp_path / "a.xlsx").table
