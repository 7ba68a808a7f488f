import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from reference import case_names, data_table, load_case

from oddsmith import GaussianDiscriminantAnalysis, LogisticRegression, LogisticRegressionCV, load

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_fit_prints_results_and_keeps_notes_apart(run):
    result = run("fit p.csv --target sex -o m.json")
    for words in ("species[Gentoo]", "std_error", "`male`", "3 levels, base Adelie"):
        assert words in result.stdout
    assert " ".join(result.output.split()).count("Dropped 11 rows with no target.") == 1
    assert "Saved the model to m.json" in result.stderr
    assert "\x1b" not in result.output


@pytest.mark.parametrize(
    ("flags", "estimator"),
    [
        ("", LogisticRegression()),
        ("--firth --event female", LogisticRegression(firth=True, event="female")),
        (
            "--formula 'species * log(body_mass_g)'",
            LogisticRegression(formula="species * log(body_mass_g)"),
        ),
        ("--solver gradient-ascent", LogisticRegression(solver="gradient_ascent")),
        (
            "--categorical year --missing drop",
            LogisticRegression(categorical=["year"], missing="drop"),
        ),
        ("--model lda --shrinkage auto", GaussianDiscriminantAnalysis(shrinkage="auto")),
        (
            "--model qda --pooling 0.5",
            GaussianDiscriminantAnalysis(covariance="per_class", pooling=0.5),
        ),
        (
            "--model naive_bayes",
            GaussianDiscriminantAnalysis(covariance="per_class", shrinkage=1.0),
        ),
    ],
)
def test_the_command_fits_what_python_fits(run, flags, estimator):
    run(f"fit p.csv -t sex -o m.json {flags}")
    loaded = load("m.json")
    assert loaded.get_params() == estimator.get_params()
    expected = estimator.fit("p.csv", "sex").predict_proba("p.csv")
    assert np.array_equal(loaded.predict_proba("p.csv"), expected)


@pytest.mark.parametrize("name", case_names("glm"))
def test_json_matches_r(run, name):
    case = load_case(name)
    flags = [f"--features '{column}'" for column in case["features"]]
    flags += [f"--categorical '{column}'" for column in case["categorical"]]
    flags += [f"--{role} {case[role]}" for role in ("weights", "offset", "cluster") if case[role]]
    data_table(case["data"]).write_csv("d.csv")
    line = f"fit d.csv -t {case['target']} --missing drop --json {' '.join(flags)}"
    terms = {row["term"]: row for row in strict(run(line).stdout)["terms"]}
    errors = (case["expected"]["cluster"] if case["cluster"] else case["expected"])["std_error"]
    for term, estimate in case["expected"]["coef"].items():
        assert terms[term]["estimate"] == pytest.approx(estimate, abs=1e-3 * errors[term])
        assert terms[term]["std_error"] == pytest.approx(errors[term], rel=1e-4)


@pytest.mark.parametrize("model", ["logistic", "lda", "qda", "naive-bayes", "auto"])
def test_json_is_strict_and_show_agrees(run, model):
    fitted = strict(
        run(
            f"fit p.csv -t species --model {model} --cost Gentoo=3,Adelie=2 -o m.json --json"
        ).stdout
    )
    shown = strict(run("show m.json --json").stdout)
    for key in ("model", "target", "classes", "event", "columns", "decision"):
        assert shown[key] == fitted[key]
    assert fitted["warnings"]
    chosen = fitted["comparison"]["simplest"] if model == "auto" else model.replace("-", "_")
    assert fitted["model"] == chosen
    text = run("show m.json").stdout
    for words in ("bill_length_mm", "Columns", "least expected cost"):
        assert words in text


def test_the_summary_options_reach_the_summary(run):
    for flags, options in {
        "--robust --level 0.9": {"robust": True, "level": 0.9},
        "--interval profile": {"interval": "profile"},
    }.items():
        terms = strict(run(f"fit p.csv -t sex --json {flags}").stdout)["terms"]
        expected = LogisticRegression().fit("p.csv", "sex").summary("p.csv", **options).terms
        assert [row["low"] for row in terms] == pytest.approx(expected["low"].to_list())


def test_columns_are_chosen_by_list_by_repeat_or_by_a_name_with_a_comma(run):
    pl.read_csv("p.csv").rename({"body_mass_g": "mass, g"}).write_csv("p.csv")
    run("fit p.csv -t sex --features 'year, bill_depth_mm' --features 'mass, g' -o m.json")
    assert set(load("m.json").terms_) == {"year", "bill_depth_mm", "mass, g"}
    run("fit p.csv -t sex --exclude species,island,year --exclude 'mass, g' -o m.json")
    assert load("m.json").terms_ == ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]


def test_reading_options_give_the_clean_files_model(run):
    run("fit p.csv -t sex -o clean.json")
    table = pl.read_csv("p.csv", null_values=["", "NA"])
    text = table.write_csv(separator=":", decimal_comma=True, null_value="néant")
    Path("odd.txt").write_bytes(f"Penguins\n{text}".encode("cp850"))
    options = "--separator : --decimal , --encoding cp850 --na néant,- --header-line 2"
    run(f"fit odd.txt -t sex -o odd.json {options}")
    assert np.array_equal(load("odd.json").coef_, load("clean.json").coef_)


def test_labels_may_hold_the_signs_of_the_options(run):
    table = pl.read_csv("p.csv").with_columns(
        pl.col("sex").replace({"male": "<=5", "female": "a:b"})
    )
    table.write_csv("p.csv")
    run("fit p.csv -t sex --cost '<=5=4' --cost 'a:b:<=5=2' --prior a:b=0.1 -o m.json")
    rule = load("m.json")
    assert rule.decision_.costs.tolist() == [[0, 2], [4, 0]]
    assert rule.priors_.tolist() == [0.9, 0.1]


def test_users_text_cannot_steer_the_terminal(run):
    name = "[bold]\x1b[2Jx[/oops]"
    table = pl.read_csv("p.csv").rename({"island": name})
    table.with_columns(pl.col("sex").replace({"male": "m\x1b]0;t\x07"})).write_csv("p.csv")
    for line in (
        "fit p.csv -t sex -o m.json --threshold 0.4",
        "show m.json",
        "fit p.csv -t sex --model lda",
    ):
        output = run(line).output
        assert r"[bold]\x1b[2Jx[/oops]" in output
        assert "\x1b" not in output
    assert "\x1b" not in run("fit p.csv -t nothing_like_it", 2).output


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("p.csv -t spcies", "Did you mean `species`?"),
        ("p.csv -t sex --features iland", "Did you mean `island`?"),
        ("p.csv -t sex --event mael", "Did you mean `male`?"),
        ("p.csv -t sex --model lad", "Did you mean `lda`?"),
        ("p.csv", "--target"),
        ("q.csv -t sex", "There is no file `q.csv`"),
        ("p.csv -t sex --model lda --firth", "--firth does not apply to --model lda"),
        ("p.csv -t sex --model auto --solver newton", "--solver does not apply"),
        ("p.csv -t sex --model lda --level 0", "--level does not apply"),
        ("p.csv -t sex --shrinkage 0.2", "use --model lda or qda"),
        ("p.csv -t sex --model lda --shrinkage 2", "--shrinkage must be from 0 to 1"),
        ("p.csv -t sex --cost 5", "--cost needs a label and a number"),
        ("p.csv -t sex --cost male=nan", "finite"),
        ("p.csv -t sex --cost male=2 --cost male=3", "given twice"),
        ("p.csv -t sex --cost male=2 --threshold 0.3", "contradict"),
        ("p.csv -t sex --prior male=1.5", "--prior"),
        ("p.csv -t species --threshold 0.3", "needs two classes"),
        ("p.csv -t species --on-separation raise", "separate"),
        ("p.csv -t sex --features ''", "names no column"),
        ("p.csv -t sex --level 95", "--level must be between"),
        ("p.csv -t sex --abstain-cost -1", "--abstain-cost must be"),
        ("p.csv -t sex --prior male=0,2", "--prior needs a label and a number"),
        ("p.csv -t sex -o new/", "is a folder"),
        ("p.csv -t sex --formula 'iland + year'", "Did you mean `island`?"),
        ("p.csv -t sex --formula year --features year", "names its own columns"),
        ("p.csv -t sex -o p.csv", "also an input"),
        ("p.csv -t sex --report m.json", "two outputs"),
        ("p.csv -t sex --penalty lasso --robust", "--robust does not go with --penalty"),
        ("p.csv -t sex --penalty laso", "Did you mean `lasso`?"),
        ("p.csv -t sex -o nowhere/m.json", "no folder"),
    ],
)
def test_a_mistake_names_its_cause(refused, line, cause):
    assert cause in refused(f"fit -o m.json {line}")


@pytest.mark.parametrize(("name", "ratios"), [("ridge", (0.0,)), ("lasso", (1.0,))])
def test_a_penalty_is_chosen_as_in_python(run, name, ratios):
    assert "cross-validation chose" in run(f"fit p.csv -t sex --penalty {name} -o m.json").stderr
    expected, loaded = LogisticRegressionCV(l1_ratios=ratios).fit("p.csv", "sex"), load("m.json")
    assert (loaded.C_, loaded.l1_ratio_, loaded.standardize) == (expected.C_, *ratios, True)
    assert np.array_equal(loaded.coef_, expected.coef_)


def test_each_command_writes_its_report(run, refused):
    for line in ("fit p.csv -t sex -o m.json", "evaluate m.json p.csv", "compare p.csv -t sex"):
        assert "also an input" in refused(f"{line} --report p.csv")
        strict(run(f"{line} --report r.html --json").stdout)
        assert "<svg" in Path("r.html").read_text("utf-8")
        Path("r.html").unlink()
