"""Gini, KS, gains, net benefit, calibration's intervals and curve, segments, and plain risks."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from scipy.stats import ks_2samp
from sklearn.naive_bayes import GaussianNB

from oddsmith import LogisticRegression, evaluate
from oddsmith.errors import DataError, ParameterError
from tests.reference import case_names, case_table, load_case


def risks(n=600, seed=0):
    rng = np.random.default_rng(seed)
    p = expit(rng.normal(-1, 1.3, n))
    return p, (rng.random(n) < p).astype(int)


@pytest.mark.parametrize("name", case_names("validation"))
def test_the_figures_match_r(name):
    case = load_case(name)
    model = LogisticRegression().fit(case_table(case), case["target"])
    for side, key in (("train", "data"), ("test", "test_data")):
        if expected := case["expected"][side]:
            result = evaluate(model, case_table(case, key))
            found = result.metrics | {"somers_d": result.metrics["gini"]}
            for metric in ("auc", "somers_d", "ks", "observed_expected", "brier"):
                assert found[metric] == pytest.approx(expected[metric], rel=1e-6)
            lines = result.net_benefit.filter(pl.col("threshold").is_in(case["thresholds"]))
            assert lines["net_benefit"].to_list() == pytest.approx(expected["net_benefit"])
            assert lines["treat_all"].to_list() == pytest.approx(expected["net_benefit_all"])


@pytest.mark.parametrize("sampling", [False, True])
def test_calibration_intervals_match_statsmodels(sampling):
    p, y = risks()
    w = np.random.default_rng(1).uniform(1, 9, len(y)) if sampling else None
    found, z = evaluate(p, y=y, sample_weight=w).metrics, logit(p)
    weights = np.ones(len(y)) if w is None else w
    designs = {"slope": (sm.add_constant(z), None), "intercept": (np.ones((len(y), 1)), z)}
    for name, (X, offset) in designs.items():
        fit = sm.GLM(y, X, sm.families.Binomial(), offset, var_weights=weights).fit()
        # The design effect: the sandwich of sampled rows, over that of repeated ones.
        squares = ((y - fit.mu) * (X @ fit.cov_params()[-1])) ** 2
        error = fit.bse[-1] * np.sqrt((weights**2 @ squares) / (weights @ squares))
        ends = [found[f"calibration_{name}_{end}"] for end in ("low", "high")]
        assert ends == pytest.approx(fit.params[-1] + np.array([-1.96, 1.96]) * error, abs=1e-4)


def test_gains_and_ks_with_ties():
    p, y = risks()
    result = evaluate(p := p.round(1), y)
    assert result.metrics["ks"] == pytest.approx(ks_2samp(p[y == 1], p[y == 0]).statistic)
    for line in result.gains.iter_rows(named=True):
        above = p >= line["threshold"]
        assert line["share_of_rows"] == pytest.approx(above.mean())
        assert line["lift"] == pytest.approx(y[above].mean() / y.mean())
    assert result.net_benefit["net_benefit"][49] == pytest.approx((2 * y - 1) @ (p >= 0.5) / len(y))


def test_a_frequency_is_repeated_rows_and_sampling_weights_have_no_scale():
    p, y = risks(300)
    w, by = np.arange(300) % 3 + 1, np.arange(300) % 2

    def judged(weight, kind):
        return evaluate(p, y=y, sample_weight=weight, weight_kind=kind, by=by)

    repeated = evaluate(p.repeat(w), y=y.repeat(w), by=by.repeat(w))
    pairs = (judged(w, "auto"), repeated), (judged(w, "sampling"), judged(70 * w, "sampling"))
    for first, second in pairs:
        assert first.metrics == pytest.approx(second.metrics)
        for table in ("net_benefit", "calibration_curve", "segments"):
            a, b = (getattr(e, table).cast(pl.Float64).to_numpy() for e in (first, second))
            np.testing.assert_allclose(a, b, rtol=1e-6)


def test_the_smooth_curve_follows_a_bend():
    rng = np.random.default_rng(0)
    z = rng.normal(size=20_000)
    result = evaluate(expit(z), y=rng.random(len(z)) < expit(z + 0.2 * z**2))
    curve = result.calibration_curve
    at = logit(curve["predicted"].to_numpy())
    assert curve["observed"].to_numpy() == pytest.approx(expit(at + 0.2 * at**2), abs=0.025)
    assert result.is_miscalibrated
    assert sum(evaluate(*risks(300, seed)).is_miscalibrated for seed in range(100)) <= 2


@pytest.mark.parametrize("estimator", [LogisticRegression(features=["z"]), GaussianNB()])
def test_a_segment_is_its_rows_alone(estimator):
    p, y = risks()
    table = pl.DataFrame({"z": logit(p), "y": y, "site": [10, 9, None] * 200})
    model = estimator.fit(table.select("z"), y)
    result = evaluate(model, table, "y", by="site")
    assert result.segments["segment"].to_list() == ["9", "10", None]
    line, rows = result.segments.row(0, named=True), table.filter(site=9)
    alone = evaluate(model, rows.select("z"), rows["y"]).metrics
    assert all(line[key] == pytest.approx(alone[key]) for key in line.keys() & alone.keys())
    alarm, event = model.predict(rows.select("z")) == 1, rows["y"].to_numpy() == 1
    assert line["decision_rate"] == pytest.approx(alarm.mean())
    assert line["false_positive_rate"] == pytest.approx(alarm[~event].mean())
    assert line["false_negative_rate"] == pytest.approx(1 - alarm[event].mean())
    assert "Decisions by `site`" in str(result)
    json.dumps(result.to_dict(), allow_nan=False)


def test_undersampled_rows_are_weighted_to_the_priors():
    p, y = risks()
    rule = (
        LogisticRegression().fit(X := logit(p)[:, None], y).decide(priors={1: 0.02}, costs={1: 30})
    )
    result, w = evaluate(rule, X, y), np.where(y, 0.02 / y.mean(), 0.98 / (1 - y.mean()))
    alarm = rule.predict(X) == 1
    assert result.by_class["precision"][1] == pytest.approx(np.average(y[alarm], weights=w[alarm]))
    assert result.by_class["rows"].to_list() == np.bincount(y).tolist()
    plain = evaluate(rule, X, y, reweight=False).metrics
    assert result.metrics["cost"] == pytest.approx(plain["cost_at_priors"])
    assert result.metrics["auc_low"] == pytest.approx(plain["auc_low"])
    assert "weighted to the priors" in str(result)


def test_plain_risks_are_judged_as_their_model_is():
    p, y = risks()
    labels = np.array(["no", "yes"])[y]
    model = LogisticRegression().fit(X := logit(p)[:, None], labels)
    both, expected = (
        model.predict_proba(X),
        pytest.approx(evaluate(model, X, labels).metrics, abs=1e-8),
    )
    assert evaluate(both, y=labels).metrics == expected
    assert evaluate(both[:, 1].tolist(), y=labels).metrics == expected
    assert evaluate("p", pl.DataFrame({"p": both[:, 1], "y": y, "o": p}), "y").metrics == expected
    assert evaluate(both[:, 0], y=labels, event="no").metrics["auc"] == pytest.approx(
        expected.expected["auc"]
    )
    assert np.isnan(evaluate([0.1, 0.2], y=[0, 0]).to_dict()["metrics"]["auc"] or np.nan)


def test_what_cannot_be_judged_is_refused():
    with pytest.raises(DataError, match="Row 1 has 40"):
        evaluate([0.5, 40], y=[0, 1])
    with pytest.raises(DataError, match="1 column"):
        evaluate([0.5, 0.4, 0.1], y=[0, 1, 2])
    with pytest.raises(ParameterError, match="distinct values"):
        evaluate(*risks(1200), by=np.arange(1200))
