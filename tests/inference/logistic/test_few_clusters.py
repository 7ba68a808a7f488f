"""Bell and McCaffrey's correction, on simulated trials that assign whole clusters."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.linalg import fractional_matrix_power

from oddsmith import LogisticRegression
from oddsmith.errors import ParameterError


def trial(seed, n_clusters, n_treated, size=25):
    generator = np.random.default_rng(seed)
    site = np.arange(n_clusters).repeat(size)
    log_odds = 0.7 * generator.normal(size=n_clusters)[site]
    X = np.column_stack([site < n_treated, generator.normal(size=len(site))])
    return X, log_odds + generator.logistic(size=len(site)) > 0, site


def test_errors_and_degrees_are_those_of_the_rows_hat_matrix():
    X, y, site = trial(0, 9, 3)
    model = LogisticRegression().fit(X, y)
    summary = model.summary(X, y, cluster=site, interval="satterthwaite")
    p = model.predict_proba(X)[:, 1]
    design = np.column_stack([np.ones(len(y)), X]) * np.sqrt(p * (1 - p))[:, None]
    residuals, inverse = (y - p) / np.sqrt(p * (1 - p)), np.linalg.pinv(design)
    rest = np.eye(len(y)) - design @ inverse
    for row, term in zip(inverse, summary.terms.to_dicts(), strict=True):
        parts = np.zeros((9, len(y)))
        for part, own in zip(parts, site == np.arange(9)[:, None], strict=True):
            part[own] = fractional_matrix_power(rest[own][:, own], -0.5).real @ row[own]
        error, values = (
            np.linalg.norm(parts @ residuals),
            np.linalg.eigvalsh(parts @ rest @ parts.T),
        )
        half = error * stats.t.ppf(0.975, values.sum() ** 2 / (values @ values))
        assert (term["std_error"], term["high"] - term["estimate"]) == pytest.approx((error, half))
    assert summary.table()["crude OR (95% CI)"].count() == 3
    assert "CR2" in str(summary) and "too narrow" not in str(summary)


def test_three_treated_clusters_of_twenty_are_covered():
    covered = []
    for seed in range(200):
        X, y, site = trial(seed, 20, 3)
        model = LogisticRegression().fit(X, y)
        terms = model.summary(X, y, cluster=site, interval="satterthwaite").terms
        covered.append(terms["p_value"][1] > 0.05)
    assert np.mean(covered) >= 0.92


@pytest.mark.parametrize(("n_treated", "is_named"), [(1, True), (3, True), (20, False)])
def test_plain_clustered_errors_name_the_terms_that_need_it(n_treated, is_named):
    X, y, site = trial(1, 40, n_treated)
    notes = LogisticRegression().fit(X, y).summary(X, y, cluster=site).notes
    assert any("too narrow for `x0`, on" in note for note in notes) == is_named


def test_one_treated_cluster_has_no_interval():
    X, y, site = trial(2, 10, 1)
    summary = LogisticRegression().fit(X, y).summary(X, y, cluster=site, interval="satterthwaite")
    assert summary.terms["low"].is_null().to_list() == [False, True, False]


def test_it_needs_clusters():
    rows = pl.DataFrame({"x": [0, 1, 0, 1], "y": [0, 0, 1, 1]})
    with pytest.raises(ParameterError, match="need cluster="):
        LogisticRegression().fit(rows, "y").summary(rows, interval="satterthwaite")
