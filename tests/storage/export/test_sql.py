import re
from datetime import date

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot
from engines import SQLite
from samples import simulated, two_normals
from sklearn.naive_bayes import GaussianNB

from oddsmith import BayesDecision, ExportError, LogisticRegression, ParameterError, to_sql
from oddsmith.storage.export.dialects import DIALECTS

AWKWARD = 'a `b`] "c"'
LEVELS = ["it's", "back\\", '"서울"', "`tick`]"]


def fitted(name):
    X, y = two_normals()
    days = pl.Series(X[:, 1] * 100).cast(pl.Int32).cast(pl.Date)
    frame = pl.DataFrame({"a": X[:, 0], "day": days, name: LEVELS * 250})
    return LogisticRegression().fit(frame, y)


@pytest.fixture
def model():
    return fitted(AWKWARD)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_with_its_text_intact(dialect):
    model = fitted(name := DIALECTS[dialect].output_name(AWKWARD))
    (query,) = sqlglot.parse(to_sql(model, table="my.loans", dialect=dialect, keep="id"), dialect)
    assert query.named_selects == ["id", "prediction", "p_False", "p_True"]
    texts = {node.name for node in query.find_all(sqlglot.exp.Literal, sqlglot.exp.National)}
    assert texts > set(LEVELS)
    assert name in {node.name for node in query.find_all(sqlglot.exp.Column)}


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("a.b", '"a"."b"'),
        ('"a.b"', '"a.b"'),
        (["a.b", "c"], '"a.b"."c"'),
        ('x."y""z"', '"x"."y""z"'),
    ],
)
def test_table_names(model, table, expected):
    assert f"FROM {expected} AS t" in to_sql(model, table=table, dialect="PostgreSQL")


@pytest.mark.parametrize("database", ["SQLite", "MariaDB"], indirect=True)  # The others raise.
@pytest.mark.parametrize(
    ("column", "texts"),
    [("a", [" -1.5e0 ", "1,5", "1x", "oops"]), ("day", ["1970-02-01", "soon", "2024-13-45"])],
)
def test_text_that_is_no_number_or_date_gets_no_score(database, model, column, texts):
    clean = pl.DataFrame({"a": -1.5, "day": date(1970, 2, 1), AWKWARD: LEVELS[:3]})
    clean = clean.with_columns(clean[column].scatter([1, 2], None))
    spelled = pl.Series(column, [texts[0], "", "NA", *texts[1:]])
    new = pl.concat([clean, clean])[: len(spelled)].with_columns(spelled)
    predictions, probabilities = database.score(model, new)
    np.testing.assert_allclose(probabilities[:3], model.predict_proba(clean))
    assert np.isnan(probabilities[3:]).all()
    assert set(predictions[3:]) == {None}
    query = to_sql(model.scorecard(), table="new", dialect=database.dialect)
    assert [row == (None,) for row in database.run(query, new, "new")[1]] == [
        at >= 3 for at in range(len(new))
    ]


def test_a_level_that_differs_from_a_gap_marker_in_case_or_accent_is_no_gap(agrees):
    X, y = two_normals()
    model = LogisticRegression().fit(
        pl.DataFrame({"a": X[:, 0], "g": np.where(X[:, 1] > 0, "p", "q")}), y
    )
    agrees(model, pl.DataFrame({"a": 2.0, "g": ["NA", "nA", "ná", "ṕ"]}))


def test_hyperbolic_functions_keep_their_digits(database):
    x = [sign * size for sign in (1, -1) for size in (0.0, 1e-12, 9e-4, 2e-3, 0.7, 19, 21, 1e9)]
    dialect = DIALECTS[database.dialect]
    both = ", ".join(dialect.pattern(name).format("x") for name in ("tanh", "arcsinh"))
    rows = database.run(f"SELECT {both} FROM new", pl.DataFrame({"x": x}, strict=False), "new")[1]
    np.testing.assert_allclose(rows, np.c_[np.tanh(x), np.arcsinh(x)], rtol=1e-12)


@pytest.mark.parametrize(
    ("dialect", "labels", "wanted", "barred"),
    [
        ("tsql", [False, True], "THEN CAST(1 AS BIT)", r"GREATEST|TANH|ASINH|LN\(|\(1 = 1\)"),
        ("redshift", [0, 1], 'CAST(CAST(t."owner" AS INTEGER) AS VARCHAR', "TANH|ASINH"),
        ("bigquery", [0.0, 1.0], "AS `p_0_0`", r"`[^`\s]*\.[^`\s]*`"),
    ],
)
def test_what_a_dialect_lacks_is_not_asked_of_it(dialect, labels, wanted, barred):
    X, y = two_normals()
    frame = pl.DataFrame({"a": X[:, 0], "owner": X[:, 1] > 0})
    model = LogisticRegression(formula="tanh(a) + arcsinh(a) + owner")
    query = to_sql(model.fit(frame, np.array(labels)[y * 1]), table="t", dialect=dialect)
    sqlglot.parse_one(query, dialect)
    assert wanted in query
    assert not re.search(barred, query)


def test_sqlite_does_not_take_an_absent_column_for_text(model):
    with pytest.raises(Exception, match="no such column"):
        SQLite().score(model, pl.DataFrame({"a": [1.0], "day": ["2024-01-01"]}))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"dialect": "postgress"}, ParameterError, "Did you mean `postgres`"),
        ({"table": ""}, ParameterError, "needs a name"),
        ({"table": "a\0"}, ExportError, "NUL"),
        ({"keep": [1]}, ParameterError, "names of columns"),
        ({"keep": "Prediction"}, ExportError, "same name"),
        ({"dialect": "bigquery", "keep": "a.b"}, ExportError, "no column can be called"),
    ],
)
def test_mistakes(model, options, error, words):
    with pytest.raises(error, match=words):
        to_sql(model, **{"table": "t", "dialect": "sqlite"} | options)


def test_too_many_columns_for_the_database():
    model = LogisticRegression(C=1).fit(*simulated(30, 1700, 3))
    with pytest.raises(ExportError, match="postgres allows 1,664"):
        to_sql(model, table="t", dialect="postgres")


def test_another_librarys_model_is_refused():
    with pytest.raises(ExportError, match="GaussianNB is not an oddsmith model"):
        to_sql(BayesDecision(GaussianNB()).fit(*two_normals()), table="t", dialect="duckdb")


def test_each_variable_has_a_named_line_that_no_column_can_shadow():
    X, y = two_normals()
    columns = {"a": X[:, 0], "Effect_a": X[:, 1], "kind (x)": ["p", "q\nr"] * 500}
    frame = pl.DataFrame(columns)
    model = LogisticRegression().fit(frame, y)
    text = to_sql(model, table="rows", dialect="duckdb", keep=["Effect_a"])
    for name in ("effect_a_2", "effect_Effect_a", "effect_kind_x", "log_odds_True"):
        assert text.count(f' AS "{name}"') == 1
    assert max(map(len, text.splitlines())) < 160
    database = duckdb.connect()
    database.execute('CREATE TABLE rows (a DOUBLE, Effect_a DOUBLE, "kind (x)" TEXT)')
    database.executemany("INSERT INTO rows VALUES (?, ?, ?)", frame.head(20).rows())
    kept, _, _, scored = zip(*database.sql(text).fetchall(), strict=True)
    np.testing.assert_array_equal(kept, X[:20, 1])
    np.testing.assert_allclose(scored, model.predict_proba(frame.head(20))[:, 1], atol=1e-12)
