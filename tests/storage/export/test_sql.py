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

LEVELS = ["it's", "back\\", '"서울"', "`tick`]"]


@pytest.fixture
def model():
    X, y = two_normals()
    days = pl.Series(X[:, 1] * 100).cast(pl.Int32).cast(pl.Date)
    frame = pl.DataFrame({"a": X[:, 0], "day": days, 'a `b`] "c"': LEVELS * 250})
    return LogisticRegression().fit(frame, y)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_with_its_text_intact(model, dialect):
    (query,) = sqlglot.parse(to_sql(model, table="my.loans", dialect=dialect, keep="id"), dialect)
    assert query.named_selects == ["id", "prediction", "p_False", "p_True"]
    texts = {node.name for node in query.find_all(sqlglot.exp.Literal, sqlglot.exp.National)}
    assert texts > set(LEVELS)
    assert 'a `b`] "c"' in {node.name for node in query.find_all(sqlglot.exp.Column)}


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


def test_sqlite_reads_text_as_a_number_only_if_it_is_one():
    X, y = two_normals()
    model = LogisticRegression().fit(pl.DataFrame({"a": X[:, 0]}), y)
    probabilities = SQLite().score(model, pl.DataFrame({"a": [" 1.5 ", "", "NA", "1,5", "1x"]}))[1]
    expected = model.predict_proba(pl.DataFrame({"a": [1.5, None, None]}))
    np.testing.assert_allclose(probabilities[:3], expected)
    assert np.isnan(probabilities[3:]).all()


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
