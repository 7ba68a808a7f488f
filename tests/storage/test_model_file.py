"""Files from earlier releases load, and damaged ones get a clear error."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fixtures.make_model_files import FOLDER, fitted_models
from storage.fuzz import FILES, FIXTURES, attempt, mutated, sealed

from oddsmith import LogisticRegression, ModelFileError, load, save
from oddsmith.storage import envelope as document
from oddsmith.storage.migrations import from_format_1

TEXT = (FOLDER / "logistic.json").read_text(encoding="utf-8")


def short(file):
    return f"{file.parent.name}-{file.stem}"


@pytest.mark.parametrize("file", FILES, ids=short)
def test_stored_files_predict_as_they_did(file):
    expected = json.loads(file.with_suffix(".expected").read_text())
    X = np.array(expected["rows"]) if file.stem == "wide" else pl.DataFrame(expected["rows"])
    model = load(file)
    np.testing.assert_allclose(model.predict_proba(X), expected["probabilities"], atol=1e-12)
    assert model.predict(X).tolist() == expected["predictions"]


def test_every_kind_of_model_is_stored_in_the_current_format():
    assert set(fitted_models()) == {file.stem for file in FOLDER.glob("*.json")}


@pytest.mark.parametrize("file", FILES, ids=short)
def test_saving_a_stored_file_again_loses_nothing(tmp_path, file):
    save(load(file), tmp_path / "new.json")
    new, old = (json.loads(path.read_bytes()) for path in (tmp_path / "new.json", file))
    assert holds(new["model"], (from_format_1(old) if old["version"] == 1 else old)["model"])
    assert repr(load(tmp_path / "new.json")) == repr(load(file))


def test_a_tuned_model_of_format_1_gets_its_search_back():
    model = load(FIXTURES / "format1" / "tuned.json")
    assert (type(model).__name__, model.missing) == ("LogisticRegressionCV", "indicator")
    assert (model.Cs, model.cv, model.l1_ratios) == (4, 3, [0.5, 1.0])
    assert (model.model_.spec.tuning.Cs, model.model_.spec.tuning.cv) == (4, 3)


def test_a_format_1_file_from_the_command_loads_with_its_options():
    model = load(FIXTURES / "format1" / "command.json")
    assert type(model) is LogisticRegression
    assert (model.features, model.l1_ratio, model.standardize) == (["dose", "site"], 1, True)


def holds(new, old):
    """Whether `new` has every value of `old` in the same place."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        json.dumps(json.loads(TEXT), indent=8, sort_keys=True).encode(),
    ],
    ids=["crlf", "bom", "utf-16", "re-indented"],
)
def test_a_change_of_layout_is_no_edit(tmp_path, content):
    (tmp_path / "m.json").write_bytes(content)
    assert (load(tmp_path / "m.json").coef_ == load(FOLDER / "logistic.json").coef_).all()


BAD_FILES = {
    "it is empty": b"",
    "cut short": TEXT[: len(TEXT) // 2].encode(),
    "edited": TEXT.replace('"north"', '"south"').encode(),
    "not valid Unicode": TEXT.replace("north", r"\ud800").encode(),
    "Upgrade oddsmith": TEXT.replace('"version": 2', '"version": 3').encode(),
    "no valid version": TEXT.replace('"version": 2', '"version": "2"').encode(),
    "lacks": b'{"coef": [1, 2]}',
    "not an oddsmith model": b"[1]",
    "not JSON": pickle.dumps(Path),
    "nested too deeply": b"[" * 200_000,
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, cause):
    (tmp_path / "m.json").write_bytes(BAD_FILES[cause])
    with pytest.raises(ModelFileError, match=cause):
        load(tmp_path / "m.json")


@pytest.mark.parametrize("name", ["absent.json", "."])
def test_an_unreadable_path_is_named(tmp_path, name):
    with pytest.raises(ModelFileError, match="Cannot read"):
        load(tmp_path / name)


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "m.json").open("wb") as file:
        file.truncate(document.MOST_MODEL_BYTES + 1)
    with pytest.raises(ModelFileError, match="too large"):
        load(tmp_path / "m.json")
    (tmp_path / "m.json").write_bytes(b"[" + b"[]," * (document.MOST_MODEL_VALUES // 2) + b"0]")
    with pytest.raises(ModelFileError, match="too large"):
        load(tmp_path / "m.json")


@pytest.mark.parametrize(
    ("name", "place", "value", "cause"),
    [
        ("logistic", "model.fit.coef", [[1.0, 2.0]], "`coef` has the shape"),
        ("logistic", "model.fit.coef.0.1", float("nan"), "not finite"),
        ("logistic", "model.fit.coef.0.1", "1.5", "model.fit.coef"),
        ("logistic", "model.fit.coef.0.1", 1.5, "`estimates` differs"),
        ("logistic", "model.fit.kind", "os.system", "invalid value 'os.system'"),
        ("logistic", "model.fit.extra", 1, "at `model.fit`, .* unknown field `extra`"),
        ("logistic", "model.event", 2, "`event` is no class"),
        ("logistic", "model.classes.values", ["yes", "no"], "not sorted"),
        ("logistic", "model.classes.type", "U999999999", "not labels"),
        ("logistic", "estimator.name", "save", "at `estimator`"),
        ("logistic", "model.spec.method.C", -1, "C must be a number above 0"),
        ("logistic", "model.schema.terms.0.column", "site", "`terms`"),
        ("lda", "model.spec.tuning", {"Cs": 3}, "Cs"),
        ("decision", "estimator.decision_parameters.estimator", 1, "at `estimator`"),
        ("logistic", "estimator.parameters.shell", True, "at `estimator`"),
        ("lda", "model.fit.priors", [0.5, 0.5, 0.5], "sum to 1"),
        ("qda", "model.fit.moments.scatter.0.0.0", -1.0, "negative variance"),
        ("decision", "model.decision.costs", [[0.0, 1.0]], "`costs`"),
    ],
)
def test_a_right_checksum_does_not_excuse_wrong_content(tmp_path, name, place, value, cause):
    holder = content = json.loads((FOLDER / f"{name}.json").read_bytes())
    *steps, last = (int(step) if step.isdigit() else step for step in place.split("."))
    for step in steps:
        holder = holder[step]
    holder[last] = value
    (tmp_path / "m.json").write_text(sealed(content))
    with pytest.raises(ModelFileError, match=cause):
        load(tmp_path / "m.json")


@pytest.mark.parametrize("file", FILES, ids=short)
def test_mutated_files_give_only_our_errors(tmp_path, file):
    generator = random.Random(0)
    outcomes = {attempt(file, mutated(file, generator), tmp_path) for _ in range(60)}
    assert outcomes == {"refused", "scored"}
