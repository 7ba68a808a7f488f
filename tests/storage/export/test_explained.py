import numpy as np
import polars as pl
import pytest
from loans import KINDS, fitted, loans

from oddsmith import LogisticRegression, to_sql


def _run(database, model, frame, **options):
    query = to_sql(model, table="new", dialect=database.dialect, keep="row", **options)
    numbered = frame.with_columns(row=pl.int_range(pl.len()))
    return database.run(f"{query} ORDER BY 1", numbered, "new")


@pytest.mark.parametrize(
    ("database", "kind"),
    [
        *((name, kind) for name in ("SQLite", "PostgreSQL", "MariaDB") for kind in KINDS),
        *(("DuckDB", kind) for kind in ("logistic", "steps", "lda classes")),  # It plans slowly.
    ],
    indirect=["database"],
)
def test_sql_gives_the_same_reasons_and_points(database, kind):
    model, X = fitted(kind, 0.1, priors=database.dialect != "sqlite"), loans(60, 5, 0.1)
    names, rows = _run(database, model, X, reasons=3)
    assert names[-3:] == ["reason_1", "reason_2", "reason_3"]
    scored = [row[1] is not None for row in rows]  # A Gaussian export leaves out rare gaps.
    assert sum(scored) > 55
    wanted = zip(model.reasons(X, 3).rows(), scored, strict=True)
    assert [row[-3:] for row in rows] == [own if has else (None,) * 3 for own, has in wanted]
    if len(model.classes_) == 2:
        card = model.scorecard()
        points = np.array([row[1] for row in _run(database, card, X)[1]], float)
        np.testing.assert_array_equal(points, np.where(scored, card.score(X), np.nan))


def test_ties_go_to_the_earlier_column_and_places_may_stay_empty(database):
    debt = loans()["debt"]
    X = pl.DataFrame({"z's": debt * 3, "a": debt, "m": debt / 7 + 1})
    model = LogisticRegression(C=1, event="bad").fit(X, loans()["outcome"])
    own = model.reasons(X, 4).rows()
    assert set(own) == {("z's", "a", "m", None), (None,) * 4}
    assert [row[-4:] for row in _run(database, model, X, reasons=4)[1]] == own


@pytest.mark.parametrize("column", ["amount", "income"])
def test_a_column_of_costs_decides_alike(engine, agrees, column):
    X = loans(80, 6).with_columns(amount=pl.col("exposure").exp())
    rule = fitted("logistic").decide(costs={"bad": column}, abstain_cost=0.35)
    assert len(set(agrees(rule, X))) == 3
    lacking = X[:2].with_columns(pl.Series(column, [None, -1.0]))
    assert not {*engine.score(rule, lacking)[0]} & {*rule.actions_}
