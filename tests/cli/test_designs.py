"""The command on ordered, matched and counted outcomes. Simulated data."""

import io
import json

import polars as pl
import pytest
from numpy.testing import assert_allclose
from studies import MODELS, study

from oddsmith import load

TABLE = study()
OPTIONS = {
    "ordinal": "-t grade --model ordinal --order none,mild,bad,awful",
    "conditional": "-t case --model conditional --groups set",
    "counts": "-t events --trials cases",
}


@pytest.fixture(autouse=True)
def _rows(folder):
    TABLE.write_csv(folder / "s.csv")


@pytest.mark.parametrize("kind", OPTIONS)
def test_the_command_fits_saves_and_scores_as_python_does(run, kind):
    fit, expected = f"fit s.csv {OPTIONS[kind]} --features dose,age,site", MODELS[kind](TABLE)
    printed = json.loads(run(f"{fit} --robust --json -o m.json").stdout)
    errors = expected.summary(TABLE, robust=True).terms["std_error"]
    assert_allclose([term["std_error"] for term in printed["terms"]], errors, rtol=1e-7)
    scored = pl.read_csv(io.StringIO(run("predict m.json s.csv").stdout))
    assert_allclose(scored.select("^p_.*$"), expected.predict_proba(TABLE), atol=1e-8)
    assert scored["prediction"].to_list() == expected.predict(TABLE).tolist()
    run(f"{fit} --penalty lasso -o m.json")
    assert 0.5 < load("m.json").coef_[0, 0] / expected.coef_[0, 0] < 1


def test_counts_are_evaluated_and_compared_by_their_trials(run):
    fit = f"s.csv {OPTIONS['counts']} --features dose,age,site"
    run(f"fit {fit} --model auto --groups set -o m.json")
    assert f"{TABLE['cases'].sum():,}" in run("evaluate m.json s.csv").stdout
    assert "logistic" in run(f"compare {fit}").stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-t grade --model ordinal", "--order A,B,C"),
        ("-t grade --order none,mild", "--order does not apply to --model logistic"),
        ("-t case --model conditional", "Add --groups"),
        (f"{OPTIONS['conditional']} --cost 1=3", "has no intercept"),
        (f"{OPTIONS['ordinal']} --firth", "--firth does not apply to --model ordinal"),
        ("-t cases --trials events", "more events than trials"),
    ],
)
def test_mistakes_are_refused_with_the_way_out(refused, options, cause):
    assert cause in " ".join(refused(f"fit s.csv {options} --features dose").split())
