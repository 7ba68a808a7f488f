"""Dask collections give what the same rows give in memory, with a cluster and without."""

import operator
import os
import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from parted import MODELS, assert_same_fit, heard, loans
from polars.testing import assert_frame_equal
from scipy import sparse

import oddsmith
from oddsmith import GaussianDiscriminantAnalysis, LogisticRegression
from oddsmith.errors import DataError, ParameterError
from oddsmith.io.cluster import workers as passes

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

LOANS = loans().to_pandas()
COMPLETE = LOANS.dropna()
X = COMPLETE[["income", "age", "branch"]].to_numpy(float)
Y = COMPLETE["status"].to_numpy(str)
CHUNKS = (0, 300, 0, 500, len(X) - 800)


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def on_cluster(client):
    with dask.config.set(scheduler=client), client.as_current():
        yield client


@pytest.fixture(params=["cluster", "threads"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("on_cluster")


def frame_of(*parts):
    return dd.from_map(
        partial(operator.getitem, parts),
        range(len(parts)),
        meta=parts[0][:0],
        enforce_metadata=False,
    )


def frame():
    return frame_of(LOANS[:0], LOANS[:200], LOANS[:0], LOANS[200:900], LOANS[900:])


def array():
    return da.from_array(X, chunks=(CHUNKS, 2))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.usefixtures("on_cluster")
def test_every_model_agrees(name):
    assert_same_fit(MODELS[name], frame(), LOANS, sample_weight="count")


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_local_schedulers(scheduler):
    with dask.config.set(scheduler=scheduler):
        assert_same_fit(LogisticRegression, frame(), LOANS)


@pytest.mark.parametrize("make", [LogisticRegression, GaussianDiscriminantAnalysis])
@pytest.mark.usefixtures("anywhere")
def test_arrays_with_vectors_in_other_chunks(make):
    weight = COMPLETE["count"].to_numpy()
    ours = make().fit(array(), da.from_array(Y, chunks=400), sample_weight=weight)
    np.testing.assert_allclose(ours.coef_, make().fit(X, Y, weight).coef_, atol=1e-7)
    with pytest.raises(DataError, match="but y has 10 values"):
        make().fit(array(), Y[:10])


def test_a_class_of_weight_zero_is_left_out():
    y = np.where(np.arange(len(Y)) < 9, "odd", Y)
    ours, warned = heard(LogisticRegression().fit, array(), y, y != "odd")
    theirs, expected = heard(LogisticRegression().fit, X, y, y != "odd")
    assert warned == expected
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)


@pytest.mark.parametrize("labels", [("a", "A", "b"), ("a", "a ", "")])
def test_labels_of_an_array_stay_as_spelled(labels):
    y = np.array(labels)[np.arange(len(X)) % 3]
    ours, theirs = (GaussianDiscriminantAnalysis().fit(x, y) for x in (array(), X))
    assert ours.classes_.tolist() == sorted(labels)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)


def test_a_single_value_is_no_vector():
    with pytest.raises(DataError, match="sample_weight should be a 1d array"):
        LogisticRegression().fit(array(), Y, sample_weight=2)


def test_sparse_partitions():
    ours = LogisticRegression().fit(array().rechunk({1: -1}).map_blocks(sparse.csr_matrix), Y)
    np.testing.assert_allclose(ours.coef_, LogisticRegression().fit(X, Y).coef_, atol=1e-7)


@pytest.mark.usefixtures("anywhere")
def test_a_frame_with_series():
    parts = frame()
    features = ["income", "region"]
    ours, _ = heard(
        LogisticRegression().fit, parts[features], parts["status"], offset=parts["count"]
    )
    theirs, _ = heard(
        LogisticRegression().fit, LOANS[features], LOANS["status"], offset=LOANS["count"]
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    lazy = ours.predict_proba(parts, offset=parts["count"])
    expected = heard(theirs.predict_proba, LOANS, offset="count")[0]
    np.testing.assert_allclose(heard(lazy.compute)[0], expected, atol=1e-7)
    with pytest.raises(DataError, match="X and y hold different rows"):
        LogisticRegression().fit(parts[features], parts[parts["age"] > 30]["status"])


@pytest.mark.usefixtures("on_cluster")
def test_summary_evaluation_and_separation():
    ours, theirs = assert_same_fit(LogisticRegression, frame(), LOANS)
    summary, expected = (
        ours.summary(frame(), cluster="branch"),
        theirs.summary(LOANS, cluster="branch"),
    )
    for table in (lambda s: s.terms, lambda s: s.effects(), lambda s: s.diagnostics()):
        assert_frame_equal(table(summary), table(expected), abs_tol=1e-7)
    judged = [heard(oddsmith.evaluate, ours.decide(threshold=0.3), x) for x in (frame(), LOANS)]
    assert judged[0][0].metrics == pytest.approx(judged[1][0].metrics, rel=1e-4)
    assert sorted(judged[0][1]) == sorted(judged[1][1])
    flagged = LOANS.assign(flagged=(LOANS.index < 3) * 1.0)
    model, _ = assert_same_fit(LogisticRegression, dd.from_pandas(flagged, 3), flagged)
    assert model.separated_terms_ == ["flagged"]


def test_clusters_of_an_array_span_partitions():
    model, branch = LogisticRegression().fit(X, Y), COMPLETE["branch"].to_numpy()
    ours, theirs = (model.summary(x, Y, cluster=branch).terms for x in (array(), X))
    assert_frame_equal(ours, theirs, abs_tol=1e-9)


@pytest.mark.parametrize("kind", ["array", "frame"])
@pytest.mark.usefixtures("anywhere")
def test_predictions_are_lazy(kind):
    whole = X if kind == "array" else COMPLETE.drop(columns="status")
    parts = array() if kind == "array" else frame_of(whole[:0], whole[:400], whole[400:])
    logistic, lda = LogisticRegression().fit(whole, Y), GaussianDiscriminantAnalysis().fit(whole, Y)
    rule = logistic.decide(costs={"bad": 3}, abstain_cost=0.4)
    numeric = [logistic.predict_proba, logistic.predict_log_proba, logistic.decision_function]
    numeric += [rule.expected_cost, lda.transform, lda.score_samples]
    for method in [*numeric, rule.predict, logistic.predict]:
        lazy, expected = method(parts), method(whole)
        assert isinstance(lazy, da.Array)
        assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
        check = np.testing.assert_allclose if method in numeric else np.testing.assert_array_equal
        check(lazy.compute(), expected)
    y = da.from_array(Y, chunks=500)
    assert rule.score(parts, y) == pytest.approx(rule.score(whole, Y))
    flags = lda.flags(parts)
    assert isinstance(flags, dd.DataFrame)
    assert flags.compute().to_dict("list") == lda.flags(whole).to_dict(as_series=False)


@pytest.mark.usefixtures("anywhere")
def test_faults_name_the_partition():
    with pytest.raises(DataError, match=r"partition 1.*differ.*`age`"):
        LogisticRegression().fit(frame_of(LOANS, LOANS.drop(columns="age")), "status")
    broken = X.copy()
    broken[305, 1] = np.nan
    with pytest.raises(DataError, match="partition 3: X holds NaN at row 5, column 1"):
        LogisticRegression().fit(da.from_array(broken, chunks=(CHUNKS, 3)), Y)
    with pytest.raises(DataError, match="no rows"):
        LogisticRegression().fit(frame_of(LOANS[:0], LOANS[:0]), "status")


def test_what_needs_the_rows_is_refused_by_name():
    for parts, y in ((frame(), "status"), (array(), Y)):
        with pytest.raises(DataError, match="Dask collection"):
            oddsmith.compare(parts, y, cv=[([0], [1])])
    with pytest.raises(ParameterError, match="`partial_fit`"):
        LogisticRegression(solver="stochastic_ascent").partial_fit(array(), Y)


def test_only_sums_and_a_sample_leave_the_workers(on_cluster, monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(400_000, 5))
    y = random.logistic(size=len(x)) < x[:, 0]
    received, gather = [], on_cluster.gather

    def counting(futures):
        results = gather(futures)
        received.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(on_cluster, "gather", counting)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        model = LogisticRegression().fit(da.from_array(x, chunks=(10_000, 5)), y)
    *sums, profiled, sample = sorted(received)
    assert profiled + sample < 0.2 * x.nbytes
    assert max(sums) < 50_000
    np.testing.assert_allclose(model.coef_, LogisticRegression().fit(x, y).coef_, atol=1e-5)


def test_a_killed_worker_changes_nothing(on_cluster, monkeypatch):
    undisturbed = heard(LogisticRegression().fit, frame(), "status")[0]
    submit, calls = passes.ClusterStore._submit, []

    def killing(store, tasks):
        calls.append(1)
        if len(calls) == 3:
            holder = on_cluster.who_has(store.futures)[store.futures[3].key][0]
            os.kill(on_cluster.run(os.getpid, workers=[holder])[holder], 9)
        return submit(store, tasks)

    monkeypatch.setattr(passes.ClusterStore, "_submit", killing)
    disturbed = heard(partial(LogisticRegression().fit, frame(), "status"))[0]
    assert len(calls) > 3
    assert np.array_equal(disturbed.coef_, undisturbed.coef_)


def reordered(how):
    """Simulated rows, and the same rows as a Dask frame whose order is not set."""
    rng, n = np.random.default_rng(0), 1200
    rows = pd.DataFrame(
        {"key": rng.permutation(n), "x": rng.normal(size=n), "tie": rng.integers(9, size=n)}
    )
    rows["w"], rows["o"] = rng.integers(1, 4, n), rng.normal(size=n)
    rows["y"] = 2 * rows.x + rows.o + rng.logistic(size=n) > 0
    if how == "merge":
        left, right = rows[["key", "x"]], rows.drop(columns="x")
        return rows, dd.from_pandas(left, 5).merge(
            dd.from_pandas(right, 4), on="key", broadcast=False
        )
    return rows, getattr(dd.from_pandas(rows, 5), how)("tie")


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("how", ["merge", "sort_values", "set_index"])
def test_columns_of_a_shuffled_frame_stay_paired(how):
    def results(frame):
        X, vectors = frame[["x"]], {"sample_weight": frame.w, "offset": frame.o}
        model = LogisticRegression().fit(X, frame.y, **vectors)
        summary = model.summary(X, frame.y, cluster=frame.key % 40, **vectors)
        loss = oddsmith.evaluate(model, X, frame.y, **vectors).metrics["log_loss"]
        scores = np.sort(np.asarray(model.decision_function(X, offset=frame.o)))
        return [*model.coef_[0], *summary.terms["std_error"], loss, *scores]

    rows, lazy = reordered(how)
    np.testing.assert_allclose(results(lazy), results(rows), atol=1e-7)


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("how", ["merge", "sort_values"])
def test_what_was_shuffled_apart_is_refused_until_it_is_persisted(how):
    def pairs(frame):
        yield frame[["x"]].to_dask_array(), frame.y.to_dask_array()
        yield frame[["x"]], frame.y.compute().to_numpy()

    rows, lazy = reordered(how)
    expected = LogisticRegression().fit(rows[["x"]], rows.y).coef_
    for apart, persisted in zip(pairs(lazy), pairs(lazy.persist()), strict=True):
        with pytest.raises(DataError, match="persist"):
            LogisticRegression().fit(*apart)
        np.testing.assert_allclose(LogisticRegression().fit(*persisted).coef_, expected)


def test_a_series_is_not_paired_with_a_frame_that_dask_has_sorted():
    rows = reordered("merge")[0].set_index("key")
    with pytest.raises(DataError, match="same labels in another order"):
        LogisticRegression().fit(dd.from_pandas(rows[["x"]], 3), rows.y)
