import io
import json

import numpy as np
import polars as pl
import pytest

from oddsmith import GaussianDiscriminantAnalysis


@pytest.fixture
def rows(folder):
    generator = np.random.default_rng(0)
    y = np.arange(45) % 3
    table = pl.DataFrame({"u": y + generator.normal(size=45), "v": generator.normal(size=45)})
    table = table.with_columns(y=np.array(list("abc"))[y], n=generator.integers(1, 4, 45))
    table.write_csv(folder / "rows.csv")
    return table


@pytest.mark.parametrize(
    ("options", "decision"),
    [
        ("", {}),
        ("--stream", {}),
        ("--cost a=4 --prior a=0.1,b=0.6", {"costs": {"a": 4}, "priors": [0.1, 0.6, 0.3]}),
    ],
)
def test_leave_one_out_equals_refitting(run, rows, options, decision):
    line = f"fit rows.csv -t y --weights n --model lda --leave-one-out --json {options}"
    result = json.loads(run(line).stdout)["leave_one_out"]
    priors, wrong = GaussianDiscriminantAnalysis().fit(rows, "y", "n").priors_, 0
    for index, (label, weight) in enumerate(rows.select("y", "n").rows()):
        others = rows.with_columns(pl.col("n") - (pl.int_range(pl.len()) == index))
        model = GaussianDiscriminantAnalysis(priors=priors).fit(others, "y", "n")
        wrong += weight * (model.decide(**decision).predict(rows[index])[0] != label)
    assert result["error_rate"] == pytest.approx(wrong / rows["n"].sum())


def test_axes_are_the_projection(run, rows):
    run("fit rows.csv -t y --model lda -o m.json")
    scores = pl.read_csv(io.StringIO(run("predict m.json rows.csv --axes").stdout))
    expected = GaussianDiscriminantAnalysis().fit(rows, "y").transform(rows)
    np.testing.assert_allclose(scores.select("LD1", "LD2").to_numpy(), expected, atol=1e-12)


@pytest.mark.usefixtures("rows")
def test_markdown_has_every_result(run):
    text = run("fit rows.csv -t y --model qda --leave-one-out --markdown").stdout
    assert "| class | rows | prior |" in text
    assert "| actual | a | b | c |" in text
    assert "| term | estimate |" in run("fit p.csv -t sex --markdown").stdout


@pytest.mark.usefixtures("rows")
def test_options_that_do_not_apply_are_refused(run, refused):
    assert "--model lda" in refused("fit rows.csv -t y --leave-one-out")
    assert "--json" in refused("fit rows.csv -t y --markdown --json")
    run("fit rows.csv -t y --model qda -o m.json")
    assert "Only LDA has axes" in refused("predict m.json rows.csv --axes -o out.csv")


def test_the_tests_and_the_check_of_normality_are_printed(run, rows):
    line = "fit rows.csv -t y --exclude n --model lda --normality"
    model = GaussianDiscriminantAnalysis().fit(rows.drop("n"), "y")
    found = json.loads(run(f"{line} --json").stdout)
    assert found["tests"]["box_m"] == pytest.approx(model.summary().tests["box_m"])
    assert found["normality"][0] == pytest.approx(model.normality(rows).row(0, named=True))
    assert all(title in run(line).stdout for title in ("Wilks", "F to remove", "Mardia"))
