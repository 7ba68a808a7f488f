"""Which rows of a file are its header, and what a model remembers of its training file."""

import numpy as np
import polars as pl
import pytest
from tables import design, learnt, loans

import oddsmith
from oddsmith import DataError, DataFile, LogisticRegression
from oddsmith.io.streaming import cutting
from oddsmith.notices import collecting

TABLE = loans(120)
WORDS = TABLE.select("region", owner=pl.col("owner").cast(pl.String) + "ly", status="status")
QUESTIONS = 'Where do you live?,Do you own it?,Did you pay?\n"{""Id"":""A""}",{B},{C}\n'


@pytest.fixture(params=[False, True], ids=["in memory", "streamed"])
def saved(request, tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "CHUNK_BYTES", 900)

    def save(text, encoding="utf-8", /, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_bytes(text.encode(encoding))
        return DataFile(path, stream=request.param, **options)

    return save


def assert_same_rows(file, table):
    data, notes = learnt(file, "status")
    expected, _ = learnt(table, "status")
    assert data.names == expected.names
    assert data.encoding.classes.tolist() == ["bad", "good"]
    np.testing.assert_array_equal(
        np.vstack(list(data.rows.map(lambda b: b.x.array()))), design(expected.rows)
    )
    return notes


def reloaded(file, target, folder):
    with collecting():
        oddsmith.save(LogisticRegression().fit(file, target), folder / "model.json")
    return oddsmith.load(folder / "model.json")


@pytest.mark.parametrize(
    "table", [TABLE.drop("amount"), WORDS, WORDS.sort(pl.all()), TABLE.select("age", "owner")]
)
def test_a_first_row_of_whole_numbers_or_words_is_no_header(table, saved):
    with pytest.raises(DataError, match=r"Line 1 of .* holds data.*header_line"):
        learnt(saved(table.write_csv(include_header=False)), "x1")


@pytest.mark.parametrize("names", ["0,1,2", "2019,2020,status", "7157,67200,status", "a,b,good"])
def test_numbers_may_name_columns(names, saved):
    rows = TABLE.select("age", b=pl.col("age") // 2, c="status").write_csv(include_header=False)
    assert saved(f"{names}\n{rows}").header.names == names.split(",")


@pytest.mark.parametrize("names", ["A,B,grade", "1990,2015,grade"])
def test_names_may_look_like_their_values_if_the_target_is_named(names, saved):
    values = "ABC" if names[0] == "A" else ["1200", "2400", "3100"]
    rows = "".join(f"{values[n % 3]},{values[n % 2]},{'pf'[n % 5 > 1]}\n" for n in range(40))
    assert saved(f"{names}\n{rows}").header.names == names.split(",")
    with pytest.raises(DataError, match="holds data"):
        learnt(saved("0,1,p\n1,1,f\n0,0,p\n1,0,f\n"), "p")


@pytest.mark.parametrize("last", ["sick", "2021"])
def test_a_header_of_numbers_repeats_only_where_its_numbers_do(last, saved):
    values = ("well", "sick") if last == "sick" else (0, 1)
    text = f"2019,2020,{last}\n" + "".join(f"{n},{n % 7},{values[n % 2]}\n" for n in range(150))
    assert learnt(saved(text, header_line=1), last)[0].rows.n_rows == 150
    assert learnt(saved(text * 2, header_line=1), last)[0].rows.n_rows == 300


def test_a_header_above_every_row_is_skipped(saved):
    header, *lines = WORDS.write_csv().splitlines(keepends=True)
    assert "repeat its header" in assert_same_rows(saved(header + header.join(lines)), WORDS)


def test_a_title_and_a_footnote_do_not_make_spaces_the_separator(saved):
    text = "Our loan survey\n" + WORDS.write_csv(separator="\t") + "Source: our books\n"
    assert "Left out the end" in assert_same_rows(saved(text), WORDS)


def test_a_first_row_of_new_levels_is_scored(saved, tmp_path):
    model = reloaded(saved(WORDS.write_csv()), "status", tmp_path)
    text = WORDS.drop("status").write_csv().replace("\n", "\nabroad,partly\n", 1)
    with pytest.warns(oddsmith.DataWarning, match="2 unseen levels"):
        assert len(model.predict(saved(text))) == 121


def test_a_repeated_header_and_a_surveys_questions_are_skipped(saved):
    header, *lines = WORDS.write_csv().splitlines(keepends=True)
    top = header + QUESTIONS
    notes = assert_same_rows(
        saved("".join([top, *lines[:90], header.upper() + QUESTIONS, *lines[90:]])), WORDS
    )
    assert "Skipped line 2 of" in notes
    assert "Skipped line 3 of" in notes
    assert "repeat its header" in notes
    with pytest.raises(DataError, match=r"line 92 of .* another order"):
        learnt(saved("".join([header, *lines[:90], "owner,region,status\n", *lines])), "status")


def test_lines_are_counted_past_a_repeated_header(saved):
    rows = "".join(f"{n},{n % 2}\n" for n in range(30))
    with pytest.raises(DataError, match=r"line 64 of .* has `oops`"):
        learnt(saved(f"x,y\n{rows}\nx,y\n{rows}oops,1\n"), "y")


def test_cases_that_are_spelled_like_the_header_or_are_rare_stay(saved):
    rows = "smoker,sick\nnever,well\nsmoker,well\nnever,sick\n" * 9
    assert learnt(saved("smoker,sick\n" + rows, header_line=1), "sick")[0].rows.n_rows == 36
    rare = WORDS.write_csv().replace("\n", "\nwest,maybe,good\n", 1)
    assert learnt(saved(rare), "status")[0].rows.n_rows == 121
    places = "city,land\n" + "Bern,CH\nOslo,NO\nRiga,LV\nRome,IT\nKyiv,UA\n" * 20
    assert sum(table.size for table in saved(places).tables()) == 100


@pytest.mark.parametrize("text", ["home town\nNew York\nSan Diego\n", "dose\n5 mg\n7 mg\n"])
def test_spaces_in_one_column_of_text_separate_nothing(text, saved):
    assert len(saved(text).header.names) == 1


def test_a_space_in_every_line_of_a_csv_file_separates_nothing(saved):
    text = "Loan data\nid,start time\n" + "".join(f"{n},2024-03-02 10:{n}\n" for n in range(10, 40))
    assert saved(text).header.names == ["id", "start time"]


def test_a_model_remembers_the_encoding_separator_and_decimal_mark(saved, tmp_path):
    table = TABLE.with_columns(pl.col("region").replace({"north": "Łódź", "east": "Győr"}))
    text = table.write_csv(separator=":").replace(".", ",")
    model = reloaded(saved(text, "cp1250", separator=":", encoding="cp1250"), "status", tmp_path)
    new = pl.DataFrame({"amount": [1.25], "age": [30], "region": ["Łódź"], "owner": [True]})
    same = "amount:age:region:owner\n1,250:30:Łódź:true\n"
    for file in saved(same, "cp1250"), saved(same), saved(new.write_csv(), "utf-16"):
        np.testing.assert_allclose(model.predict_proba(file), model.predict_proba(new))


def test_a_model_remembers_that_there_was_no_header(saved, tmp_path):
    table = TABLE.select(x0="status", x1="age", x2=pl.col("amount").round(), x3="region")
    model = reloaded(saved(table.write_csv(include_header=False), header_line=0), "x0", tmp_path)
    new, expected = table.head(2), model.predict_proba(table.head(2))
    for text in new.write_csv(include_header=False), new.write_csv(), new[:, ::-1].write_csv():
        np.testing.assert_allclose(model.predict_proba(saved(text)), expected)
    with pytest.warns(oddsmith.DataWarning, match="lack the target, `x0`"):
        found = model.predict_proba(saved(new.drop("x0").write_csv(include_header=False)))
    np.testing.assert_allclose(found, expected)
    with pytest.raises(DataError, match="has 2 columns, and the training file had 4"):
        model.predict(saved("30,east\n"))


def test_a_model_knows_its_header_and_questions_in_a_short_file(saved, tmp_path):
    def exported(table):
        return table.write_csv().replace("\n", "\n" + QUESTIONS, 1)

    model = reloaded(saved(exported(WORDS)), "status", tmp_path)
    with collecting():
        found = model.predict_proba(saved("Wave,2,May\n" + exported(WORDS.head(1))))
    np.testing.assert_allclose(found, model.predict_proba(WORDS.head(1)))
