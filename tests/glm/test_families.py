"""A likelihood is one class: the solver and its checks need no more."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from samples import simulated
from scipy import sparse
from scipy.special import log_ndtr, ndtr, ndtri
from scipy.stats import norm

from oddsmith import OddsmithError
from oddsmith.design.dataset import training_data
from oddsmith.design.settings import TermSettings
from oddsmith.glm import LogisticSettings
from oddsmith.glm.certificate import Minorant, first_order_bound, second_order_bound
from oddsmith.glm.existence import survey
from oddsmith.glm.families import Family
from oddsmith.glm.finish import finish
from oddsmith.glm.problem import Problem
from oddsmith.glm.solve import Start, maximize, propose
from oddsmith.inference.logistic.summarize import summarize
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.rows import MemoryRows
from oddsmith.model_selection.tune import Search
from oddsmith.models.fitting import fit
from oddsmith.models.spec import Spec
from oddsmith.storage.model_file import write_model


class Probit(Family):
    def null_intercepts(self, class_weights):
        return ndtri(class_weights[1:] / class_weights.sum())

    def probabilities(self, scores):
        return ndtr(np.r_[-scores, scores])

    def to_residuals(self, scores, block):
        margins, hazards = self._hazards(scores, block)
        scores[:] = block.weights() * (2 * block.codes - 1) * hazards
        return float(log_ndtr(margins[0]) @ block.weights())

    def to_curvature(self, scores, block):
        margins, hazards = self._hazards(scores, block)
        return block.weights() * hazards * (hazards + margins)

    def _hazards(self, scores, block):
        margins = scores * (2 * block.codes - 1)
        return margins, np.exp(norm.logpdf(margins) - log_ndtr(margins))


class ProbitSettings(LogisticSettings):
    def family(self, _n_classes):
        return Probit()


def probit_data(n_rows):
    draw = np.random.default_rng(0)
    X = draw.normal(size=(n_rows, 4)) * [1, 100, 0.01, 1] + [0, 0, 0, 50]
    return X, (X[:, :3] @ [0.8, -0.005, 30] + draw.normal(size=n_rows) > 0.3).astype(int)


def problem_of(X, y, weight=None):
    data = training_data(Inputs(X, y, weight), TermSettings())
    return Problem.of(data, ProbitSettings())


def fitted(problem):
    found = survey(problem, None)
    assert found.separation is None
    proposal = propose(problem, found.objective, found.start)
    return found.objective, finish(problem, found.objective, proposal, found.start.minorant)


@pytest.mark.parametrize(
    ("n_rows", "form", "distance"),
    [(400, np.asarray, 1e-7), (400, sparse.csr_array, 1e-7), (400_000, np.asarray, 1e-3)],
)
def test_a_probit_matches_statsmodels(n_rows, form, distance):
    X, y = probit_data(n_rows)
    problem = problem_of(form(X), y)
    objective, outcome = fitted(problem)
    expected = sm.Probit(y, sm.add_constant(X)).fit(disp=False, tol=1e-12)
    assert outcome.converged
    assert bool(problem.samples) == (n_rows > 400)
    assert (abs(problem.to_data(outcome.coef)[0] - expected.params) < distance * expected.bse).all()
    assert outcome.last.loglik == pytest.approx(expected.llf, rel=1e-10)
    variances = np.linalg.inv(objective.information(outcome.coef)).diagonal()
    assert_allclose(np.sqrt(variances[1:]), expected.bse[1:], rtol=1e-5)


def test_a_probit_is_a_model_like_any_other(tmp_path):
    X, y = probit_data(400)
    model = fit(Spec(TermSettings(), ProbitSettings()), Inputs(X, y))
    expected = sm.Probit(y, sm.add_constant(X)).fit(disp=False, tol=1e-12).predict()
    assert_allclose(model.probabilities(model.rows(Inputs(X)))[:, 1], expected, atol=1e-7)
    for needs_logit in (
        lambda: summarize(model, Inputs(X, y)),
        lambda: write_model(model, tmp_path / "model.json"),
        lambda: model.fit.score_form,
        lambda: fit(Spec(TermSettings(), ProbitSettings(firth=True)), Inputs(X, y)),
    ):
        with pytest.raises(OddsmithError, match="logit link"):
            needs_logit()


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_probit_is_penalised_and_tuned(l1_ratio):
    (X, y), cv = probit_data(400), [(np.arange(300), np.arange(300, 400))]
    search = Search(Cs=[1e-3, 1e6], l1_ratios=[l1_ratio], cv=cv)
    model = fit(Spec(TermSettings(), ProbitSettings(standardize=True), search), Inputs(X, y))
    plain = sm.Probit(y[:300], sm.add_constant(X[:300])).fit(disp=False).params
    expected = sm.Probit(y[300:], sm.add_constant(X[300:])).loglike(plain) / 100
    assert model.fit.converged
    assert model.tuned.scores.max() == pytest.approx(expected, rel=1e-5)


def test_weights_of_a_probit_count_cases():
    (X, y), weight = probit_data(400), np.arange(400) % 3
    problem = problem_of(X, y, weight)
    expected = sm.Probit(y.repeat(weight), sm.add_constant(X.repeat(weight, 0))).fit(disp=False)
    assert_allclose(problem.to_data(fitted(problem)[1].coef)[0], expected.params, rtol=1e-6)


def test_separation_of_a_probit_is_found():
    X, y = probit_data(400)
    X[:, 2] = y * (np.arange(400) < 20)
    assert survey(problem_of(X, y), None).separation.terms == (2,)


@pytest.mark.parametrize(
    ("settings", "n_classes"), [(ProbitSettings, 2), (LogisticSettings, 2), (LogisticSettings, 3)]
)
def test_the_bound_covers_what_is_left_with_any_hessian(settings, n_classes):
    data = training_data(Inputs(*simulated(300, 3, n_classes)), TermSettings())
    objective, outcome = fitted(Problem.of(data, settings()))
    draw, ratios = np.random.default_rng(0), []
    for size, staleness in product((1e-4, 0.01, 0.1, 1), (0, 0.02, 0.3)):
        away, stale = draw.normal(size=(2, *outcome.coef.shape)) * objective.free
        point = objective(outcome.coef + size * away)
        minorant = Minorant(objective.hessian(point.coef + staleness * stale))
        bound = second_order_bound(objective, minorant, point.coef, point.gradient, 1e9).bound
        read = second_order_bound(objective, minorant, point.coef, point.gradient, 0).bound
        ratios.append(min(bound, read) / (2 * (outcome.last.value - point.value)))
    assert min(ratios) >= 1
    assert ratios[0] < 1.1


def test_a_far_out_row_does_not_fool_the_check_of_a_probit():
    X, y = probit_data(400)
    X[y.argmax(), 0] = 1e12
    problem = problem_of(X, y)
    objective = problem.objective()
    early = maximize(problem, objective, Start(problem.null_coef()), 6)
    outcome, others = finish(problem, objective, early), np.arange(400) != y.argmax()
    expected = sm.Probit(y[others], sm.add_constant(X[others])).fit(disp=False)
    assert early.last.loglik < expected.llf - 10
    assert outcome.converged
    assert_allclose(problem.to_data(outcome.coef)[0], expected.params, rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_few_rows_can_carry_the_first_order_bound(n_classes):
    data = training_data(Inputs(*simulated(300, 3, n_classes)), TermSettings())
    problem = Problem.of(data, LogisticSettings(C=1e-3))
    penalty, objective = problem.elastic_net(), problem.objective(problem.elastic_net())
    best = finish(problem, objective, maximize(problem, objective, Start(problem.null_coef()), 50))
    few = replace(objective, rows=MemoryRows([data.rows.blocks[0].cut(0, 40)]))
    likelihood = replace(objective, penalty=None, free=np.ones(problem.shape, bool))
    for away in np.random.default_rng(0).normal(size=(10, *problem.shape)) * 1e-3:
        coef = problem.family.centred(best.coef + away)
        bound = first_order_bound(few, penalty, likelihood(coef), can_factor=True).bound
        assert 0 < 2 * (best.last.value - objective(coef).value) <= bound < np.inf
