"""A type that declares an order sets the base level, the event and the base class. Simulated."""

import pickle
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.tree import DecisionTreeClassifier

import oddsmith
from oddsmith import BayesDecision, DataFile, LogisticRegression, OddsmithWarning
from oddsmith.io.order import merged_order

DOSES, STATES = ["none", "low", "unused", "high"], ["control", "case"]
TERMS = ["x", "dose[low]", "dose[high]"]


def study(ordered=True):
    draw = np.random.default_rng(0)
    x, dose = draw.normal(size=400), draw.choice(["high", "low", "none"], 400)
    is_case = draw.logistic(size=400) < x + (dose == "high")
    frame = pd.DataFrame({"x": x, "dose": pd.Categorical(dose, DOSES, ordered)})
    frame["state"] = pd.Categorical(np.where(is_case, "case", "control"), STATES, ordered)
    return frame.sort_values("dose", ascending=False, ignore_index=True)


def in_files(frame, folder):
    """Each file's dictionary holds only its own levels."""
    for at, levels in enumerate([["none", "high"], ["none", "low", "high"]]):
        part = frame[frame.dose.isin(levels)].iloc[at % 2 :: 2]
        part = part.assign(dose=part.dose.cat.set_categories(levels))
        part.to_parquet(folder / f"{at}.parquet", index=False)
    return str(folder / "*.parquet")


def in_file(frame, folder):
    pq.write_table(pa.table(frame).replace_schema_metadata(), folder / "one", row_group_size=90)
    return str(folder / "one")


CONTAINERS = {
    "pandas": lambda frame, _: frame,
    "enum": lambda frame, _: pl.from_pandas(frame).cast(
        {"dose": pl.Enum(DOSES), "state": pl.Enum(STATES)}
    ),
    "arrow": lambda frame, _: pa.table(frame),
    "pandas on arrow": lambda frame, _: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "dask": lambda frame, _: dd.from_pandas(frame, npartitions=3),
    "parquet": in_file,
    "streamed": lambda frame, folder: DataFile(in_file(frame, folder), stream=True),
    "files": in_files,
    "streamed files": lambda frame, folder: DataFile(in_files(frame, folder), stream=True),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("formula", [None, "x + C(dose)"])
def test_every_container_keeps_the_order(container, formula, tmp_path):
    table = CONTAINERS[container](study(), tmp_path)
    model = LogisticRegression(formula=formula).fit(table, "state")
    assert model.terms_ == TERMS
    assert model.classes_.tolist() == ["case", "control"]
    summary = model.summary(table)
    assert summary.event == "case"
    assert summary.terms["estimate"][1] == pytest.approx(-model.coef_[0, 0])
    assert summary.terms["odds_ratio"][1] > 2


def test_an_unordered_categorical_declares_nothing(tmp_path):
    frame = study(ordered=False)
    for table in (frame, pa.table(frame), in_file(frame, tmp_path)):
        model = LogisticRegression().fit(table, "state")
        assert model.terms_ == ["x", "dose[low]", "dose[none]"]
        assert model.summary(table).event == "control"


def test_a_vector_declares_its_order_beside_an_array_or_a_table():
    frame = study()
    state, enum = frame.state, pl.Series(frame.state.tolist(), dtype=pl.Enum(STATES))
    for y in (state, state.array, enum, pa.array(state), pa.chunked_array([pa.array(state)])):
        for X in (frame[["x"]], frame[["x"]].to_numpy()):
            assert LogisticRegression().fit(X, y).summary(X, y).event == "case"
    numbers = state.cat.rename_categories([2, 1])
    assert LogisticRegression().fit(X, numbers).summary(X, numbers).event == 1


@pytest.mark.parametrize("interval", ["wald", "profile"])
def test_more_classes_are_compared_with_the_first(interval):
    frame = study()[["x", "dose"]]
    recoded = frame.assign(dose=frame.dose.cat.codes)
    ours, sorted_ = (
        LogisticRegression().fit(table, "dose").summary(table, interval=interval)
        for table in (frame, recoded)
    )
    assert ours.terms["class"].to_list() == ["low", "low", "high", "high"]
    assert "against `none`" in str(ours)
    np.testing.assert_allclose(ours.terms[:, 2:], sorted_.terms[:, 2:], rtol=1e-5)


def test_scores_follow_the_sorted_classes_as_scorers_assume():
    frame = study()
    X, text = frame[["x", "dose"]], frame.state.astype(str)
    model, plain = (LogisticRegression().fit(X, y) for y in (frame.state, text))
    np.testing.assert_array_equal(model.coef_, plain.coef_)
    for name in ("roc_auc", "neg_log_loss"):
        assert get_scorer(name)(model, X, frame.state) == get_scorer(name)(plain, X, text)
    assert get_scorer("roc_auc")(model, X, frame.state) > 0.7


def test_decisions_and_judgements_speak_of_the_last_class():
    frame = study()
    X, y = frame[["x"]], frame.state
    tree = DecisionTreeClassifier(max_depth=2)
    for inner in (LogisticRegression(), oddsmith.GaussianDiscriminantAnalysis(), tree):
        rule = BayesDecision(inner, threshold=0.2).fit(X, y)
        np.testing.assert_array_equal(rule.predict(X) == "case", rule.predict_proba(X)[:, 0] >= 0.2)
        assert oddsmith.evaluate(clone(inner).fit(X, y), X, y).event == "case"
    assert oddsmith.compare(X, y, models={"plain": LogisticRegression()}).event == "case"
    assert LogisticRegression(event="control").fit(X, y).summary(X, y).event == "control"


@pytest.mark.parametrize("event", [None, "control"])
def test_a_saved_model_keeps_the_order(event, tmp_path):
    frame = study()
    model = LogisticRegression(event=event).fit(frame, "state")
    oddsmith.save(model, tmp_path / "m.json")
    for again in (oddsmith.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert (again.event, again.model_.encoding.order) == (event, (1, 0))
        assert again.summary(frame.astype({"state": str})).event == (event or "case")


def test_a_file_whose_order_cannot_be_read_says_so(tmp_path, monkeypatch):
    study().to_parquet(tmp_path / "s.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.warns(OddsmithWarning, match="pip install pyarrow"):
        LogisticRegression().fit(tmp_path / "s.parquet", "state")


@given(
    st.permutations("abcdef"),
    st.sets(st.sampled_from("abcdef")),
    st.sets(st.sampled_from("abcdef")),
)
def test_merging_keeps_the_order_of_each_part(whole, ours, theirs):
    parts = [tuple(x for x in whole if x in part) for part in (ours, theirs)]
    merged = merged_order(*parts)
    assert [tuple(x for x in merged if x in part) for part in parts] == parts
