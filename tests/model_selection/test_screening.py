"""`screen`, and the question that a fit asks about a leak. The loans are simulated."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from oddsmith import DataFile, LogisticRegression, screen
from oddsmith.io.inputs import Inputs
from oddsmith.model_selection.leaks import leak_notes

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")


@pytest.fixture(scope="module")
def loans():
    rng, n_rows = np.random.default_rng(0), 1500
    income, owner = rng.lognormal(10, 1, n_rows).round(), rng.integers(0, 2, n_rows)
    bad = rng.logistic(size=n_rows) > np.log(income) - 9.5 + owner
    return pl.DataFrame(
        {
            "income": income,
            "owner": np.array(["no", "yes"])[owner],
            "branch": np.char.add("b", rng.integers(0, 300, n_rows).astype(str)),
            "recovered": np.where(bad & (rng.random(n_rows) < 0.2), rng.random(n_rows), np.nan),
            "arrears": bad * 4 + rng.normal(size=n_rows),
            "stage": np.where(bad, 3, rng.choice([1, 2, 4, 5], n_rows)),
            "bad": bad * 1,
        }
    ).fill_nan(None)


def test_the_measures_agree_with_plain_ones(loans):
    rows = screen(loans, "bad").rows_by_key("column", named=True, unique=True)
    bad, owner = loans["bad"].to_numpy(), (loans["owner"] == "yes").to_numpy()
    assert rows["income"]["auc"] == pytest.approx(roc_auc_score(bad, -loans["income"]), abs=5e-4)
    assert rows["owner"]["auc"] == pytest.approx(roc_auc_score(bad, ~owner))
    p, q = owner[bad == 1].mean(), owner[bad == 0].mean()
    value = (p - q) * np.log(p * (1 - q) / (q * (1 - p)))
    assert rows["owner"]["information_value"] == pytest.approx(value)
    assert rows["branch"]["auc"] < 0.55  # 300 levels of noise would reach 0.8 on their own rows.
    assert [name for name in rows if rows[name]["gives_away"]] == ["stage", "arrears", "recovered"]
    assert rows["recovered"]["reason"] == "all of the rows that have a value are of the class `1`"


def test_weights_streams_and_dask_change_nothing(loans, tmp_path):
    loans = loans.drop("branch")
    loans.write_parquet(tmp_path / "loans.parquet")
    expected = screen(loans, "bad")
    streamed = DataFile(tmp_path / "loans.parquet", stream=True)
    for other in (loans.reverse(), streamed, dd.from_pandas(loans.to_pandas(), npartitions=3)):
        assert_frame_equal(screen(other, "bad"), expected)
    weighted = screen(loans, "bad", sample_weight=1 + (np.arange(len(loans)) < 500))
    assert_frame_equal(weighted, screen(pl.concat([loans, loans.head(500)]), "bad"))


def test_more_classes_in_an_array():
    rng, y = np.random.default_rng(0), np.arange(300) % 4
    table = screen(np.column_stack([rng.normal(size=300) + y / 2, y]), y)
    assert table.select("column", "gives_away").rows() == [("x1", True), ("x0", False)]


@pytest.mark.parametrize("target", ["sex", "species"])
def test_the_penguins_raise_no_question(target):
    assert not screen("examples/penguins.csv", target)["gives_away"].any()


def test_a_few_rows_raise_no_question():
    assert not screen(np.arange(8.0)[:, None], np.arange(8) > 3)["gives_away"].any()


@pytest.mark.parametrize("formula", [None, "log(income) + owner + recovered"])
def test_the_note_says_how_good_the_model_is_without(loans, formula):
    rows = loans.select("income", "owner", "recovered", "bad")
    model, inputs = LogisticRegression(C=1, formula=formula).fit(rows, "bad").model_, Inputs(rows)
    (note,) = leak_notes(model, model.labelled(inputs), inputs)
    honest = LogisticRegression(C=1, exclude="recovered").fit(rows, "bad").predict_proba(rows)
    assert note.text.startswith("Does `recovered` give the outcome away?")
    stated = float(note.text.partition("the AUC is ")[2][:4])
    assert stated == pytest.approx(roc_auc_score(rows["bad"], honest[:, 1]), abs=0.015)


def test_with_more_classes_the_note_gives_the_accuracy_and_not_one_class_auc():
    y = np.arange(300) % 3
    rows = pl.DataFrame({"leak": y.astype(str), "first": y == 0, "y": y}).cast({"first": pl.Int8})
    model = LogisticRegression(C=1).fit(rows, "y").model_
    (note,) = leak_notes(model, model.labelled(Inputs(rows)), Inputs(rows))
    assert "Without it, 67% of rows get the right class" in note.text
