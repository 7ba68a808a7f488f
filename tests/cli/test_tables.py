"""The further tables of `fit`, and what its summary says of the data."""

import json
import re
from pathlib import Path

import polars as pl
import pytest

from oddsmith import GaussianDiscriminantAnalysis, LogisticRegression
from oddsmith.notices import collecting

FORMULA = "species + ns(bill_depth_mm, df=2) + body_mass_g"
FIT = f"fit p.csv -t sex --formula '{FORMULA}'"


def summary(**options):
    with collecting():
        return LogisticRegression(formula=FORMULA).fit("p.csv", "sex").summary("p.csv", **options)


def test_the_tables_are_the_librarys(run):
    asked = "--risks species --effects ratio --by island --at bill_depth_mm=17,19 --covariance"
    rows = "--contrast body_mass_g=4000,species=Gentoo --against body_mass_g=3000"
    found = json.loads(
        run(f"{FIT} {asked} {rows} --curve bill_depth_mm --strata year --json").stdout
    )
    own, options = summary(strata="year"), {"by": "island", "at": {"bill_depth_mm": [17, 19]}}
    a, b = {"body_mass_g": 4000, "species": "Gentoo"}, {"body_mass_g": 3000}
    expected = {
        "risks of species": own.risks("species", **options).to_dicts(),
        "effects": own.effects("ratio", **options).to_dicts(),
        "curve of bill_depth_mm": own.curve("bill_depth_mm", [17, 19], reference=17).to_dicts(),
        "covariance": own.covariance.to_dicts(),
        "contrast": [own.contrast(a, b)],
        "tests": own.tests().filter(pl.col("df") > 1).to_dicts(),
    }
    for key, lines in expected.items():
        assert found[key] == [pytest.approx(line) for line in lines]


def test_the_table_is_written_or_printed(run):
    table = summary().table({"body_mass_g": 500})
    texts = {"t.md": table.to_markdown(), "t.html": table.to_html(), "t.csv": table.to_csv()}
    for path, text in texts.items():
        run(f"{FIT} --table {path} --per body_mass_g=500")
        assert Path(path).read_text(encoding="utf-8").endswith(text)
    assert table[-1, 4] in run(f"{FIT} --table - --per body_mass_g=500").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--per year=2", "needs --table"),
        ("--table t.docx", ".md"),
        ("--table t.md --per yea=2", "Did you mean `year`"),
        ("--table t.md --per year=two", "needs a number"),
        ("--contrast year", "COLUMN=VALUE"),
        ("--risks year --model lda", "logistic"),
        ("--strata species --cluster island", "`Chinstrap` and `Gentoo`"),
    ],
)
def test_mistakes(refused, options, message):
    assert message in refused(f"fit p.csv -t sex -o m.json {options}")


@pytest.mark.parametrize("model", ["logistic", "lda"])
def test_what_was_done_is_said_once_in_every_format(run, model):
    table = pl.read_csv("p.csv", null_values="NA").with_columns(
        name=pl.format("bird {}", pl.row_index()),
        twice=2 * pl.col("year"),
        w=pl.row_index() % 3 + 0.5,
    )
    table[[20, 30, 40], "bill_length_mm"] = None
    table.write_csv("q.csv")
    with collecting():
        kind = LogisticRegression if model == "logistic" else GaussianDiscriminantAnalysis
        fitted = kind().fit("q.csv", "sex", "w")
    own = fitted.summary(*["q.csv"] * (model == "logistic"))
    line = f"fit q.csv -t sex --weights w --model {model}"
    texts = [str(own), own.to_markdown(), own._repr_html_(), json.dumps(own.to_dict())]
    texts += [run(f"{line} {more}").output for more in ("-o m.json", "--markdown")]
    texts.append(run("show m.json").output)
    facts = [
        "Dropped 11 rows",
        "3 (missing|gaps)",
        "seldom",
        "aliased",
        "are sampling",
    ]
    for text in texts:
        counts = [len(re.findall(fact, " ".join(text.split()))) for fact in facts]
        assert counts == [1] * len(facts), text
    run(f"{line} --report r.html")
    prose = re.sub(r"<table.*?</table>", "", Path("r.html").read_text(encoding="utf-8"))
    assert [len(re.findall(fact, prose)) for fact in facts] == [1] * len(facts)


def test_few_events_get_a_caution(run):
    assert "few events" not in run(FIT).output
    pl.read_csv("p.csv").gather_every(12).write_csv("q.csv")
    said = run("fit q.csv -t sex --features species,year,flipper_length_mm").output
    assert said.count("few events") == 1


@pytest.mark.parametrize(("model", "fact"), [("lda", "Used shrinkage"), ("logistic", "are shrunk")])
def test_shrinkage_is_said_once(run, model, fact):
    pl.read_csv("p.csv").gather_every(50).write_csv("q.csv")
    said = run(f"fit q.csv -t species --model {model}")
    assert " ".join(said.stdout.split()).count(fact) == 1
    assert fact not in said.stderr
