"""`oddsmith validate`, and `evaluate --by`."""

import json

import pytest

from oddsmith import LogisticRegression, validate

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")


def test_a_file_or_a_saved_model_gives_pythons_figures(run):
    run("fit p.csv -t sex --exclude year -o m.json")
    expected = validate(LogisticRegression(exclude="year"), "p.csv", "sex", resamples=4).corrected
    for command in ("m.json p.csv", "p.csv -t sex --exclude year"):
        result = json.loads(run(f"validate {command} --resamples 4 --json").stdout)
        assert result["corrected"] == pytest.approx(expected)
    result = json.loads(run("evaluate m.json p.csv --by year --json").stdout)
    assert [line["segment"] for line in result["segments"]] == ["2007", "2008", "2009"]
    assert result["provenance"] == "training"
