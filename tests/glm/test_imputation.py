"""missing="multiple": R's pooled values, the laws that hold for any seed, and what is refused."""

import pickle

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import case_names, data_table, load_case
from scipy import stats
from scipy.special import expit

from oddsmith import (
    DataError,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    LogisticRegressionCV,
    OddsmithWarning,
    OrdinalRegression,
    ParameterError,
    SeparationWarning,
    load,
    logistic_path,
    save,
)
from oddsmith.io.data_file import DataFile
from oddsmith.storage.export.verify import verify_sql

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")


def simulated(n_rows=400, seed=0):
    """Gaps in a skewed number, a category and a two-valued number."""
    g = np.random.default_rng(seed)
    z = g.normal(size=n_rows)
    x, group = (
        np.exp(z / 2 + g.normal(size=n_rows) / 2),
        np.digitize(z + g.normal(size=n_rows), [-1, 1]),
    )
    flag = (g.random(n_rows) < expit(z)) * 1.0
    y = g.random(n_rows) < expit(np.log(x) + group / 2 - flag)
    table = pl.DataFrame({"z": z, "x": x, "g": np.array(["a", "b", "c"])[group], "flag": flag})
    kept = {name: pl.Series(g.random(n_rows) > 0.2) for name in ("x", "g", "flag")}
    blanked = (pl.when(mask).then(pl.col(name)).alias(name) for name, mask in kept.items())
    return table.with_columns(*blanked, y=y * 1)


def imputing(imputations=4, **options):
    return LogisticRegression(missing="multiple", imputations=imputations, **options)


def completed(summary):
    """The design, with a constant, and the other vectors of each imputation."""
    for fitted in summary._fitted.each():
        block = fitted.data.rows.whole
        yield sm.add_constant(block.x.array()), block


@pytest.mark.parametrize("name", case_names("imputed"))
def test_it_agrees_with_mice(name):
    case = load_case(name)
    table = data_table(case["data"]).select(*case["features"], case["target"])
    model = imputing(100, categorical=case["categorical"]).fit(table, case["target"])
    terms, expected = model.summary(table).terms, case["expected"]
    assert terms["estimate"].to_list() == [*model.intercept_, *model.coef_[0]]
    for row in terms.to_dicts():
        term, chance = row["term"], expected["monte_carlo_error"]
        error, reach = expected["std_error"][term], 4 * 2**0.5
        allowed = reach * chance["coef"][term] + 0.3 * error
        assert row["estimate"] == pytest.approx(expected["coef"][term], abs=allowed)
        allowed = reach * chance["std_error"][term] + 0.1 * error
        assert row["std_error"] == pytest.approx(error, abs=allowed)
        assert row["missing_information"] == pytest.approx(
            expected["missing_information"][term], abs=0.15
        )


@pytest.mark.parametrize("errors", ["model", "robust", "cluster"])
def test_rubins_rules_on_statsmodels_fits(errors):
    table, m = simulated().with_columns(site=np.arange(400) % 25, shift=np.arange(400) % 3 / 4), 6
    model = imputing(m, exclude="site").fit(table, "y", offset="shift")
    summary = model.summary(
        table, robust=errors == "robust", cluster="site" if errors == "cluster" else None
    )
    coefs, covariances = [], []
    for x, block in completed(summary):
        how = {"model": {}, "robust": {"cov_type": "HC0"}}.get(errors)
        if how is None:
            how = {"cov_type": "cluster", "cov_kwds": {"groups": block.group, "use_correction": 0}}
        fit = sm.GLM(block.y, x, sm.families.Binomial(), offset=block.offset).fit(tol=1e-12, **how)
        coefs.append(fit.params)
        covariances.append(fit.cov_params() * (25 / 24 if errors == "cluster" else 1))
    mean, within = np.mean(coefs, axis=0), np.mean(covariances, axis=0)
    between, full = (1 + 1 / m) * np.cov(np.transpose(coefs)), 24 if errors == "cluster" else 394
    total = (within + between).diagonal()
    share = between.diagonal() / total
    df = 1 / (share**2 / (m - 1) + (full + 3) / ((full + 1) * full * (1 - share)))
    terms = summary.terms
    np.testing.assert_allclose(terms["estimate"], mean, rtol=1e-6)
    np.testing.assert_allclose(terms["high"], mean + stats.t.isf(0.025, df) * total**0.5, rtol=1e-5)
    rise = share / (1 - share)
    np.testing.assert_allclose(
        terms["missing_information"], (rise + 2 / (df + 3)) / (rise + 1), 1e-5
    )
    tests = {row["variable"]: row for row in summary.tests().to_dicts()}
    assert tests["x"]["p_value"] == pytest.approx(terms["p_value"][2])
    inverse = np.linalg.inv(within[3:5, 3:5])
    d1 = mean[3:5] @ inverse @ mean[3:5] / (2 + np.trace(between[3:5, 3:5] @ inverse))
    assert tests["g"]["statistic"] == pytest.approx(2 * d1, rel=1e-5)
    assert stats.chi2.sf(2 * d1, 2) < tests["g"]["p_value"] < stats.f.sf(d1 * 0.9, 2, 5)


def test_effects_are_means_over_the_imputations():
    table = simulated()
    summary = imputing(10).fit(table, "y").summary(table)
    fits = [sm.Logit(block.y, x).fit(disp=0).get_margeff() for x, block in completed(summary)]
    slopes, errors = np.array([(fit.margeff[1], fit.margeff_se[1]) for fit in fits]).T
    found = summary.effects().row(1, named=True)
    assert found["estimate"] == pytest.approx(slopes.mean(), rel=0.02)
    total = np.mean(errors**2) + 1.1 * slopes.var(ddof=1)
    assert found["std_error"] == pytest.approx(total**0.5, rel=0.05)


@settings(max_examples=6)
@given(st.integers(0, 100), st.sampled_from([None, "z * x + g + flag", "ns(x, 3) + z + g:flag"]))
def test_units_and_row_order_change_nothing(seed, formula):
    table = simulated(200, seed).with_columns(site=np.arange(200) % 20)
    other = table.with_columns(pl.col("x") * 1.8 + 32, pl.col("z") / 1e4, pl.col("flag") + 1)
    other = other.sample(fraction=1, shuffle=True, seed=seed)
    if formula and ":" in formula:  # Without its main effect, the origin of `flag` is the model's.
        other = other.with_columns(pl.col("flag") - 1)
    first, second = (
        imputing(formula=formula, exclude="site").fit(t, "y").summary(t, cluster="site").tests()
        for t in (table, other)
    )
    np.testing.assert_allclose(first["p_value"], second["p_value"], rtol=1e-5)


def test_the_seed_fixes_the_imputations():
    table = simulated()
    coefs = [imputing(random_state=s).fit(table, "y").coef_.tolist() for s in (None, None, 1, 1, 2)]
    assert coefs[0] == coefs[1] != coefs[2] == coefs[3] != coefs[4]


def test_a_frequency_is_repeated_rows_and_a_sampling_weight_has_no_scale():
    table, counts = simulated(), np.arange(400) % 3

    def terms(rows, weights=None):
        summary = imputing().fit(rows, "y", weights).summary(rows, sample_weight=weights)
        return summary.terms.drop("term").to_numpy()

    np.testing.assert_allclose(terms(table, counts), terms(table[np.arange(400).repeat(counts)]))
    np.testing.assert_allclose(terms(table, counts + 0.3), terms(table, (counts + 0.3) * 7), 1e-5)


def test_an_interaction_and_a_logarithm_keep_their_size():
    """Gaps depend on the exposure and the outcome together, which biases the complete rows."""
    g, n_rows = np.random.default_rng(0), 12_000
    z = g.normal(size=n_rows)
    e = (g.random(n_rows) < expit(z)) * 1
    y = (g.random(n_rows) < expit(0.5 * z + e * z)) * 1
    x = np.where(g.random(n_rows) < np.where(e == y, 0.55, 0.1), np.nan, np.exp(z))
    table = pl.DataFrame({"e": e, "x": x, "y": y})
    terms = imputing(5, formula="e * log(x)").fit(table, "y").summary(table).terms
    assert (abs(terms["estimate"] - pl.Series([0.0, 0, 0.5, 1])) < 2.5 * terms["std_error"]).all()
    assert LogisticRegression(missing="drop", formula="e * log(x)").fit(table, "y").coef_[0, 0] < -1


def test_a_domain_of_two_columns_is_kept():
    table = simulated().with_columns(top=pl.col("x").fill_null(9) + np.linspace(0.01, 1, 400))
    summary = imputing(formula="log(top - x) + z").fit(table, "y").summary(table)
    assert summary.terms["std_error"].is_finite().all()


def test_more_classes():
    g, n_rows = np.random.default_rng(0), 3000
    x = g.normal(size=n_rows)
    y = (np.outer(x, [0, 1, -1]) + g.gumbel(size=(n_rows, 3))).argmax(axis=1)
    table = pl.DataFrame({"x": np.where(g.random(n_rows) < 0.2 + 0.2 * y, np.nan, x), "y": y})
    terms = imputing(8).fit(table, "y").summary(table).terms
    assert (abs(terms["estimate"] - pl.Series([0, 1, 0, -1])) < 2.5 * terms["std_error"]).all()


def test_separated_imputations_are_counted_and_firths_are_pooled():
    table = simulated().with_columns(rare=(pl.col("y") == 0) & (pl.int_range(400) < 16))
    with pytest.warns(SeparationWarning) as told:
        summary = imputing().fit(table, "y").summary(table)
    assert sum(issubclass(w.category, SeparationWarning) for w in told) == 1
    assert "separated in 4 of the 4 imputations" in " ".join(summary.notes)
    assert summary.terms["p_value"].is_null().to_list() == [False] * 6 + [True]
    firth = imputing(firth=True).fit(table, "y")
    assert firth.summary(table).terms["high"].is_finite().all()
    with pytest.raises(ParameterError, match="Use Wald intervals"):
        firth.summary(table, interval="profile")


def test_a_saved_model_makes_the_same_imputations_and_knows_its_rows(tmp_path):
    table = simulated()
    model = imputing(random_state=np.random.default_rng()).fit(table, "y")
    save(model, tmp_path / "model.json")
    for copy in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert copy.summary(table).terms.equals(model.summary(table).terms)
        np.testing.assert_array_equal(copy.predict_proba(table), model.predict_proba(table))
    with pytest.raises(DataError, match="not the rows"):
        model.summary(table.with_columns(pl.col("x").reverse()))


def test_without_gaps_it_is_the_plain_fit():
    table = simulated().drop_nulls()
    terms = imputing().fit(table, "y").summary(table).terms
    assert terms["missing_information"].to_list() == [0] * 6
    plain = LogisticRegression().fit(table, "y").summary(table).terms
    assert terms.drop("missing_information").equals(plain)


def test_a_tuned_penalty_is_applied_to_each_imputation():
    table = simulated()
    tuned = LogisticRegressionCV(missing="multiple", imputations=4, Cs=3, cv=3).fit(table, "y")
    fixed = imputing(C=tuned.C_, standardize=True).fit(table, "y")
    np.testing.assert_allclose(tuned.coef_, fixed.coef_, rtol=1e-5)


def test_refusals(tmp_path):
    table = simulated()
    table.write_csv(path := tmp_path / "rows.csv")
    refused = {
        "integrates gaps out": lambda: GaussianDiscriminantAnalysis(missing="multiple").fit(
            table, "y"
        ),
        "streamed or on Dask": lambda: imputing().fit(DataFile(path, stream=True), "y"),
        "in batches": lambda: imputing(solver="stochastic_ascent").partial_fit(table, "y"),
        "A path takes no": lambda: logistic_path(table, "y", missing="multiple"),
        "from 2 to 1,000, not 1": lambda: imputing(1).fit(table, "y"),
    }
    for cause, call in refused.items():
        with pytest.raises(ParameterError, match=cause):
            call()
    with pytest.raises(DataError, match="400,000,000 cases"):
        imputing(weight_kind="frequency").fit(table, "y", np.full(400, 1e6))
    with pytest.warns(OddsmithWarning, match="imputations has no effect"):
        LogisticRegression(imputations=5).fit(table, "y")


def test_an_ordinal_outcome_shapes_the_draws():
    g, n_rows = np.random.default_rng(0), 4000
    x = g.normal(size=n_rows)
    e = (g.random(n_rows) < expit(x)) * 1
    y = np.digitize(x + g.logistic(size=n_rows), [-1, 0, 1.5])
    gaps = g.random(n_rows) < np.where(e == (y > 1), 0.55, 0.1)
    table = pl.DataFrame({"e": e, "x": np.where(gaps, np.nan, x), "y": y})
    model = OrdinalRegression(missing="multiple", imputations=8).fit(table, "y")
    terms = model.summary(table).terms.filter(pl.col("term").is_in(["e", "x"]))
    assert (abs(terms["estimate"] - pl.Series([0, 1])) < 2.5 * terms["std_error"]).all()
    assert terms["missing_information"][1] > 0.1
    np.testing.assert_allclose(model.cutpoints_, [-1, 0, 1.5], atol=0.15)


def test_counts_are_their_cases():
    table = simulated(150).with_columns(n=3, k=pl.col("y") + pl.int_range(150) % 3).drop("y")
    cases = table[np.arange(150).repeat(3)].with_columns(y=pl.int_range(450) % 3 < pl.col("k"))
    cases = cases.drop("k", "n").with_columns(row=np.arange(450) // 3)
    counted, plain = imputing().fit(table, "k", trials="n"), imputing(exclude="row").fit(cases, "y")
    np.testing.assert_allclose(counted.coef_, plain.coef_, rtol=1e-6)
    errors = plain.summary(cases, cluster="row").terms["std_error"]  # Trials share their gaps.
    for ours in ({}, {"robust": True}):
        np.testing.assert_allclose(counted.summary(table, **ours).terms["std_error"], errors, 0.03)


def test_an_array_is_its_table_and_gaps_are_scored_as_expected_values():
    table = simulated().drop("g")
    X, y = table.drop("y").to_numpy(), table["y"].to_numpy()
    model = imputing().fit(table, "y")
    np.testing.assert_allclose(imputing().fit(X, y).predict_proba(X), model.predict_proba(table))
    blank = pl.DataFrame({"z": [-1.0, 1.0], "x": np.nan, "flag": 0.0})
    assert np.diff(model.decision_function(blank)) > 2 * model.coef_[0, 0] + model.coef_[0, 1] / 2
    verify_sql(model.model_, "sqlite", table)


def test_a_total_is_aliased_though_its_part_has_gaps():
    table = simulated().with_columns(total=pl.col("z") + pl.col("x").fill_null(1.5))
    assert imputing().fit(table, "y").aliased_terms_ == ["total"]
