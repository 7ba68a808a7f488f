"""Small batches are scored without the compiler, and warn once. The manual's service runs."""

import json
import os
import re
import subprocess
import sys
import warnings
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fixtures.make_model_files import FOLDER, rows_for
from numba.core.dispatcher import Dispatcher
from samples import simulated
from scipy import sparse

import oddsmith
from oddsmith import (
    AdditiveLogisticRegression,
    DataError,
    DataWarning,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
)

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")


def without_kernels(work, *arguments):
    def refuse(kernel, *_):
        raise AssertionError(f"{kernel.__name__} would be compiled")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dispatcher, "__call__", refuse)
        return work(*arguments)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_few_rows_get_without_kernels_what_many_get_with_them(path):
    model, many = oddsmith.load(path), rows_for(path.stem, 240, 3)
    if path.stem != "wide":
        many[0, "dose"] = many[1, "age"] = many[2, "site"] = many[1, "dose"] = None
        many[4, "site"], many[5, "age"] = "unseen", 500
    for name in ("predict_proba", "predict_log_proba", "predict", "flags", "reasons"):
        try:
            expected = getattr(model, name)(many)
        except oddsmith.ParameterError:
            assert name == "reasons"
            continue
        for n_rows in (3, 48):
            found = without_kernels(getattr(model, name), many[:n_rows])
            if name.endswith("proba"):
                np.testing.assert_allclose(found, expected[:n_rows], rtol=1e-9, atol=1e-200)
            else:
                assert np.array_equal(found, expected[:n_rows])


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        GaussianDiscriminantAnalysis(covariance="per_class"),
        AdditiveLogisticRegression(interactions=0, curves="steps"),
    ],
    ids=type,
)
def test_arrays_too(model):
    X, y = simulated(300, 3)
    expected = model.fit(X, y).predict_proba(X)
    for few in (X[:199], sparse.csr_array(X[:7]), X[:1].tolist(), X[:0]):
        found = without_kernels(model.predict_proba, few)
        np.testing.assert_allclose(found, expected[: len(found)], rtol=1e-11)
    assert not without_kernels(model.flags, sparse.csr_array(X[:7]))["outside_range"].any()
    with pytest.raises(DataError, match="row 1"):
        model.predict_proba(np.array([[0, 0, 0], [0, np.inf, 0]]))


def test_an_array_is_matched_to_a_frames_columns_by_position():
    X, y = simulated(300, 3)
    model = LogisticRegression().fit(frame := pl.DataFrame(X, ["a", "b", "c"]), y)
    with pytest.warns(DataWarning, match="by position: `a`, `b` and `c`"):
        assert np.array_equal(model.predict_proba(X[:2]), model.predict_proba(frame[:2]))
    with pytest.raises(DataError, match="NaN at row 0, column `b`"):
        model.predict_proba(np.array([[0, np.nan, 0]]))


def warned(action, batches):
    model = oddsmith.load(FOLDER / "logistic.json")
    before = dict(vars(model))
    with warnings.catch_warnings(record=True) as caught:
        warnings.resetwarnings()
        warnings.simplefilter(action)
        for batch in batches:
            with warnings.catch_warnings():  # As other libraries do, which makes Python forget.
                model.predict_proba(batch)
    assert vars(model) == before
    return [str(warning.message) for warning in caught]


def test_a_warning_comes_once_for_each_column():
    record = rows_for("logistic", 9, 0).drop_nulls().row(0, named=True)
    towns = [[record | {"site": f"town {n}"}] * n for n in (1, 2, 3)]
    first, second = warned("default", [*towns, record | {"age": None}, *towns])
    assert "`town 1`" in first
    assert "`age`" in second
    assert len(warned("always", towns)) == 3
    assert len(warned("default", [towns[0] * 200, towns[0] * 201])) == 2
    for _ in range(2):
        with pytest.raises(DataWarning):
            warned("error", towns)


SERVER = """
import os, sys, service, wsgiref.simple_server
service.score('[{"species": "Adelie", "body_mass_g": 1}]')  # Polars runs before the fork.
server = wsgiref.simple_server.make_server("127.0.0.1", 0, service.app)
print(server.server_port, flush=True)
server.timeout = 60
if sys.platform == "linux" and os.fork():
    os.wait()
else:
    for _ in range(int(sys.argv[1])):
        server.handle_request()
"""


@pytest.fixture
def cold(tmp_path):
    """The options of a process with an empty cache, beside the manual's model."""
    model = LogisticRegression(features=["species", "body_mass_g"])
    oddsmith.save(model.fit(ROOT / "examples/penguins.csv", "sex"), tmp_path / "model.json")
    paths = str(Path(oddsmith.__file__).parents[1])
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": paths}
    yield model, {"cwd": tmp_path, "env": env, "text": True}
    assert not list(tmp_path.rglob("*.nbc"))


def test_the_manuals_service_runs_in_a_forked_worker(cold, tmp_path):
    model, options = cold
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text("utf-8"), re.S)
    (tmp_path / "service.py").write_text(next(block for block in blocks if "def app" in block))
    good = [
        [{"species": "Adelie", "body_mass_g": 3750}, {"species": "gentoo", "body_mass_g": None}],
        [{"species": "Emperor", "body_mass_g": "4100"}],
        [{"species": "King", "body_mass_g": 4100.5}],
    ]
    masses = ["heavy", [1, 2], {"g": 1}, 10**400]
    bad = ["model.json", [], [{}], *([{"species": "Adelie", "body_mass_g": m}] for m in masses)]
    bodies, answers = [*map(json.dumps, good + bad), "{", ""], []
    command, pipe = [sys.executable, "-c", SERVER, str(len(bodies))], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, **options) as server:
        port = int(server.stdout.readline())
        for body in bodies:
            (connection := HTTPConnection("127.0.0.1", port, timeout=60)).request("POST", "/", body)
            with connection.getresponse() as response:
                answers.append((response.status, response.read()))
        log = server.stderr.read()
    assert [status for status, _ in answers] == [200] * 3 + [400] * 9, log
    for records, (_, answer) in zip(good, answers, strict=False):
        found = [[*row["probabilities"].values()] for row in json.loads(answer)]
        assert found == model.predict_proba(records).tolist()
    assert json.loads(answers[2][1])[0]["flags"] == "unseen level: species"
    assert log.count("unseen level") == 1


def test_the_command_compiles_nothing_for_a_small_file(cold):
    model, options = cold
    command = [sys.executable, "-m", "oddsmith", "predict", "model.json", "-", "--reasons", "1"]
    done = subprocess.run(
        command, input="species,body_mass_g\nAdelie,\nGentoo,5000\n", capture_output=True, **options
    )
    expected = model.predict_proba({"species": ["Adelie", "Gentoo"], "body_mass_g": [None, 5000]})
    np.testing.assert_allclose(pl.read_csv(done.stdout.encode())["p_male"], expected[:, 1])
