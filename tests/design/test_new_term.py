"""A new kind of term takes one class, one record and one export step."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from oddsmith import LogisticRegression
from oddsmith.design.dataset import training_data
from oddsmith.design.settings import TermSettings
from oddsmith.design.terms.plain import ArrayColumns
from oddsmith.design.terms.term import Term
from oddsmith.errors import ExportError
from oddsmith.glm import LogisticSettings
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.models.fitting import fit
from oddsmith.models.spec import Spec
from oddsmith.storage.export.sql import model_sql
from oddsmith.storage.export.steps import call
from oddsmith.storage.export.terms import term_steps
from oddsmith.storage.export.verify import verify_sql
from oddsmith.storage.records.base import Record, plain
from oddsmith.storage.records.schema import SchemaRecord
from oddsmith.storage.records.terms import RECORDS, TermRecord

KNOTS = (-1.0, 0.0, 1.0)


@dataclass(frozen=True)
class Hinges(Term):
    """max(x − knot, 0) for each knot."""

    column: str
    knots: tuple[float, ...]
    smoothing: float = 0.0
    convex: bool = False

    @property
    def name(self):
        return f"hinges({self.column})"

    @property
    def columns(self):
        return (self.column,)

    @property
    def names(self):
        return [f"{self.column}>{knot:g}" for knot in self.knots]

    @property
    def penalty(self):
        differences = np.diff(np.eye(self.width), axis=0)
        return self.smoothing * differences.T @ differences if self.smoothing else None

    @property
    def bounds(self):
        return Bounds(np.zeros(self.width), np.full(self.width, np.inf)) if self.convex else None

    def encode(self, rows):
        return [np.maximum(rows.columns[self.column].values - knot, 0) for knot in self.knots]


class HingesRecord(Record, frozen=True, tag_field="kind", tag="hinges"):
    column: str
    knots: tuple[float, ...]

    @classmethod
    def of(cls, term, _):
        return cls(term.column, term.knots)

    def restored(self, _):
        return Hinges(self.column, self.knots)


@term_steps.register
def _hinges(term: Hinges, source):
    x = source.values[term.column]
    return [call("largest", call("subtract", x, knot), 0.0) for knot in term.knots]


def table(n_rows=600):
    random = np.random.default_rng(0)
    x, site = random.normal(size=n_rows) * 1.5, random.choice(["a", "b", "c"], n_rows)
    y = random.random(n_rows) < expit(np.sin(2 * x) + x / 2 + (site == "b"))
    return pl.DataFrame({"x": x, "site": site, "y": y})


def by_hand(frame):
    x, site = frame["x"].to_numpy(), frame["site"].to_numpy()
    return np.c_[np.ones(len(x)), x, site == "b", site == "c", np.maximum(x[:, None] - KNOTS, 0)]


def fitted(term, frame):
    inputs = Inputs(frame, "y")
    encoding = training_data(inputs, TermSettings()).encoding
    schema = replace(encoding.schema, terms=(*encoding.schema.terms, term))
    data = replace(encoding, schema=schema).labelled(inputs)
    return fit(Spec(TermSettings(), LogisticSettings(tol=1e-8)), data)


@pytest.mark.parametrize("n_rows", [600, 21_000])
def test_it_is_fitted_and_scored(n_rows):
    frame = table(n_rows)
    model = fitted(Hinges("x", KNOTS), frame)
    expected = sm.Logit(frame["y"].to_numpy(), by_hand(frame)).fit(disp=0)
    assert model.encoding.schema.names == ("x", "site[b]", "site[c]", "x>-1", "x>0", "x>1")
    assert_allclose(model.fit.coef[0], expected.params, atol=1e-7)
    assert_allclose(model.probabilities(model.rows(Inputs(frame)))[:, 1], expected.predict())


def test_it_is_tested_as_one_variable_and_counts_in_marginal_effects():
    frame, estimator = table(), LogisticRegression()
    estimator._model = model = fitted(Hinges("x", KNOTS), frame)
    summary, A, y = estimator.summary(frame), by_hand(frame), frame["y"].to_numpy()
    full, without = (sm.Logit(y, columns).fit(disp=0) for columns in (A, A[:, [0, 2, 3]]))
    row = summary.tests().filter(variable="x").row(0, named=True)
    assert (row["df"], row["statistic"]) == (4, pytest.approx(2 * (full.llf - without.llf)))
    coef, p = model.fit.coef[0], full.predict()
    slopes = coef[1] + (A[:, 4:] > 0) @ coef[4:]
    effect = summary.effects().filter(variable="x")["estimate"].item()
    assert effect == pytest.approx(np.mean(p * (1 - p) * slopes))


@pytest.mark.parametrize(("smoothing", "convex"), [(20, False), (0, True), (20, True)])
def test_its_penalty_and_bounds_reach_the_fit(smoothing, convex):
    frame = table()
    A, y = by_hand(frame), frame["y"].to_numpy()

    def loss(coef):
        scores, roughness = A @ coef, np.square(np.diff(coef[4:])).sum()
        return np.logaddexp(0, scores).sum() - scores @ y + smoothing * roughness / 2

    bounds = [(None, None)] * 4 + [(0 if convex else None, None)] * 3
    best = minimize(loss, np.zeros(7), jac="3-point", bounds=bounds, options={"ftol": 0})
    coef = fitted(Hinges("x", KNOTS, smoothing, convex), frame).fit.coef[0]
    assert_allclose(coef, best.x, atol=1e-5)
    assert np.abs(coef - fitted(Hinges("x", KNOTS), frame).fit.coef[0]).max() > 0.1


def test_its_record_restores_it(monkeypatch):
    class Widened(SchemaRecord, frozen=True):
        terms: tuple[TermRecord | HingesRecord, ...]

    monkeypatch.setitem(RECORDS, Hinges, HingesRecord)
    schema = fitted(Hinges("x", KNOTS), table()).encoding.schema
    record = msgspec.json.decode(msgspec.json.encode(plain(Widened.of(schema), str)), type=Widened)
    record.check(restored := record.restored())
    assert restored == schema


def test_it_is_exported():
    frame = table()
    agreement = verify_sql(fitted(Hinges("x", KNOTS), frame), "sqlite", frame)
    assert agreement.n_rows == len(frame)


def test_a_kind_without_an_export_step_is_refused():
    @dataclass(frozen=True)
    class Square(Term):
        name = "x"

        def encode(self, rows):
            return [rows.columns["x"].values ** 2]

    with pytest.raises(ExportError, match="cannot express the term `x`"):
        model_sql(fitted(Square(), table()), "new", "sqlite")


@pytest.mark.parametrize("options", [{"C": 1.0}, {"C": 1.0, "l1_ratio": 1.0}])
def test_an_arrays_columns_are_not_named_to_fit_or_score(options):
    X = sparse.random_array(
        (60, 5000), density=0.01, random_state=np.random.default_rng(0), format="csr"
    )
    model = LogisticRegression(**options).fit(X, np.arange(60) % 2)
    model.predict_proba(X)
    schema = model.model_.encoding.schema
    assert (schema.terms, model.n_features_in_) == ((ArrayColumns(5000),), 5000)
    assert not {"names", "named", "numbers", "raw"}.intersection(vars(schema))
