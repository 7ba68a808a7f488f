"""Clusters and strata: R's answers, coverage, and the sandwich written out."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from inference_cases import design, trial
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from reference import case_names, case_table, load_case
from scipy import stats
from scipy.special import expit

from oddsmith import DataFile, LogisticRegression
from oddsmith.errors import DataError, ParameterError
from oddsmith.inference.wald import chi_square_tail
from oddsmith.io.streaming import cutting

RANDOM = np.random.default_rng(1)
SURVEY = (
    trial()
    .drop("grade")
    .with_columns(
        w=RANDOM.uniform(1, 4, 400),
        region=RANDOM.choice(["n", "s", "e"], 400),
        ward=np.arange(400) % 5,
    )
)
FEATURES = ["age", "treated", "site"]


@pytest.mark.parametrize("name", case_names("cluster", "survey"))
def test_against_r(name):
    case = load_case(name)
    table, expected, weights = case_table(case), case["expected"], case.get("weights")
    model = LogisticRegression(features=case["features"], weight_kind="sampling", tol=1e-9)
    model.fit(table, case["target"], weights)
    summary = model.summary(table, cluster=case["cluster"], strata=case.get("strata"))
    assert summary.to_dict()["df"] == expected["df"]
    for row in summary.terms.to_dicts():
        coef, error, ends = (expected[key][row["term"]] for key in ("coef", "std_error", "ci"))
        p_value = 2 * stats.t.sf(abs(coef / error), expected["df"])
        found = [row[key] for key in ("estimate", "std_error", "low", "high", "p_value")]
        assert_allclose(found, [coef, error, *ends, p_value], rtol=1e-6)


def by_hand(model, table, clusters):
    A, weights = design(table), table["w"].to_numpy()
    p = model.predict_proba(table)[:, 1]
    scores = A * (weights * ((table["cured"] == "yes").to_numpy() - p))[:, None]
    bread, meat = np.linalg.inv(A.T * (weights * p * (1 - p)) @ A), 0
    for region in "nse":
        own = (table["region"] == region).to_numpy()
        totals = [scores[own & (clusters == c)].sum(axis=0) for c in np.unique(clusters[own])]
        meat += len(totals) * np.cov(totals, rowvar=False)
    return bread @ meat @ bread


@pytest.mark.parametrize("cluster", [None, "ward"])
@pytest.mark.parametrize("idle", [False, True])
def test_the_covariance_under_strata(cluster, idle):
    """Rows and clusters of weight 0 were drawn, but give no degree of freedom."""
    table = SURVEY.with_columns(pl.col("w") * (pl.col("ward") > 0)) if idle else SURVEY
    model = LogisticRegression(features=FEATURES).fit(table, "cured", "w")
    summary = model.summary(table, strata="region", cluster=cluster)
    clusters = table["ward"].to_numpy() if cluster else np.arange(400)
    assert_allclose(summary.covariance, by_hand(model, table, clusters), rtol=1e-6)
    assert summary.to_dict()["df"] == (15 if cluster else 400) * (0.8 if idle else 1) - 3


@pytest.mark.parametrize("cluster", [None, "ward"])
def test_any_source_gives_the_same_design(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "CHUNK_BYTES", 4000)
    model = LogisticRegression(features=FEATURES).fit(SURVEY, "cured", "w")
    expected = model.summary(SURVEY, strata="region", cluster=cluster)
    SURVEY.write_csv(path := tmp_path / "s.csv")
    streamed = DataFile(path, stream=True)
    for X in (streamed, dd.from_pandas(SURVEY.to_pandas(), 3), SURVEY.reverse()):
        found = model.summary(X, strata="region", cluster=cluster)
        assert_frame_equal(found.terms, expected.terms)
    found = model.summary(streamed, strata=SURVEY["region"], cluster=cluster)
    assert_frame_equal(found.risks("site", by="ward"), expected.risks("site", by="ward"))
    X, y, w = design(SURVEY)[:, 1:], SURVEY["cured"], SURVEY["w"]
    roles = {"strata": SURVEY["region"].to_list(), "cluster": cluster and SURVEY[cluster]}
    found = LogisticRegression().fit(X, y, w).summary(X, y, sample_weight=w, **roles)
    assert_allclose(found.terms["low"], expected.terms["low"], rtol=1e-6)


def test_whole_weights_under_strata_are_sampling_weights_unless_they_count():
    table = SURVEY.with_columns(pl.col("w").round())
    model = LogisticRegression(features=FEATURES).fit(table, "cured", "w")
    assert model.summary(table, strata="region").weight_kind == "sampling"
    cases = SURVEY["site", "treated", "cured"]
    counts = cases.group_by(pl.all()).len()
    counted = LogisticRegression().fit(counts, "cured", "len").summary(counts, strata="site")
    assert counted.weight_kind == "frequency"
    expanded = LogisticRegression().fit(cases, "cured").summary(cases, strata="site")
    assert_frame_equal(counted.terms, expanded.terms)


def test_mistakes_name_their_cause():
    model = LogisticRegression(features=FEATURES).fit(SURVEY, "cured", "w")
    ward = SURVEY["ward"] * (SURVEY["region"] != "s")
    with pytest.raises(DataError, match="stratum `s` has only one cluster"):
        model.summary(SURVEY, strata="region", cluster=ward)
    with pytest.raises(DataError, match="stratum `alone` has only one row"):
        model.summary(SURVEY, strata=["alone", *SURVEY["region"][1:]])
    with pytest.raises(DataError, match="gap at row 2"):
        model.summary(SURVEY, strata=SURVEY["region"].clone().scatter(2, None))
    with pytest.raises(DataError, match="region"):
        model.summary(SURVEY, strata="regio")
    with pytest.raises(ParameterError, match="strata"):
        model.summary(SURVEY, strata="region", interval="profile")


def test_six_clusters_cover_and_their_joint_test_holds_its_size():
    random, ward, covered, rejected = np.random.default_rng(0), np.arange(300) // 50, [], []
    for _ in range(200):
        x, site = random.normal(size=300), random.integers(4, size=300)
        y = random.random(300) < expit(random.normal(0, 0.7, 6)[ward] * (1 + x))
        X = pl.DataFrame({"x": x, "site": site.astype(str)})
        summary = LogisticRegression().fit(X, y).summary(X, y, cluster=ward)
        covered.append(summary.terms["low"][1] < 0 < summary.terms["high"][1])
        rejected.append(summary.tests()["p_value"][1] < 0.05)
    assert np.mean(covered) >= 0.93
    assert np.mean(rejected) <= 0.07


def test_intervals_cover_when_a_few_rows_hold_much_of_the_weight():
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        X, w = random.normal(size=(500, 2)), random.lognormal(0, 2, 500)
        y = random.random(500) < expit(X[:, 0] - 1)
        summary = LogisticRegression().fit(X, y, w).summary(X, y, sample_weight=w)
        low, high = summary.terms["low", "high"].to_numpy().T
        covered.append((low < [-1, 1, 0]) & (high > [-1, 1, 0]))
    assert np.mean(covered) >= 0.93
    assert "weights are so uneven" in summary.error_note


@pytest.mark.parametrize("df", [1, 2, 3, 10, 501])
def test_the_tail_of_chi_square(df):
    for statistic in (0, 1e-9, 0.5, df, 40, 900):
        assert chi_square_tail(statistic, df) == pytest.approx(
            stats.chi2.sf(statistic, df), 1e-11, 0
        )
