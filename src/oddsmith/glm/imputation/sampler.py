"""The imputations, from a Gibbs sampler that is compatible with the model of the outcome.

A gap is drawn from p(x | other columns)·p(y | all columns): the first factor proposes values, and
the second chooses among them and the present one. The second is the user's own model, so its
interactions, curves, offset and family all shape the draws.

Bartlett, Seaman, White and Carpenter (2015), Multiple imputation of covariates by fully conditional
specification: accommodating the substantive model. The choice is the iterated sampling importance
resampling of Andrieu, Lee and Vihola (2018).
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.design.columns import Values
from oddsmith.design.schema import Schema
from oddsmith.design.terms.plain import Linear
from oddsmith.design.terms.product import Expression, Product
from oddsmith.design.terms.term import Term
from oddsmith.glm.imputation.cases import Imputation, IncompleteCases, encoded
from oddsmith.glm.imputation.covariates import LevelModel, NumberModel, Regressors, levels_of
from oddsmith.glm.imputation.posterior import CoefSampler, Prior
from oddsmith.glm.problem import Problem
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import MemoryRows
from oddsmith.notices import progress
from oddsmith.typedefs import Floats, Indices

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings

_PROPOSALS = 4
_FIRST_SWEEPS = 6
_MEMORY = 0.2  # The correlation left between imputations. It costs 1% of a typical error.
_SLOWEST = 0.95
_ENOUGH_GAPS = 30  # To measure a column's correlation between sweeps.


def impute(
    cases: IncompleteCases, settings: "LogisticSettings", count: int, seed: int
) -> list[Imputation]:
    chain = _Chain(cases, settings, np.random.default_rng(seed))
    spacing = chain.spacing([chain.sweep() for _ in range(_FIRST_SWEEPS)])
    for _ in range(3 * spacing - _FIRST_SWEEPS):
        chain.sweep()
    imputations: list[Imputation] = []
    for index in range(count):
        progress(f"Imputing: {index + 1} of {count}")
        for _ in range(spacing):
            chain.sweep()
        imputations.append({name: chain.columns[name][at] for name, at in cases.gaps.items()})
    return imputations


@dataclass(frozen=True)
class _Column:
    name: str
    model: NumberModel | LevelModel
    schema: Schema  # Of just the terms that read it.
    touched: Indices  # Their positions in the design.
    labels: Indices  # Where each candidate's own class stands among classes × candidates.


class _Chain:
    def __init__(
        self, cases: IncompleteCases, settings: "LogisticSettings", generator: np.random.Generator
    ) -> None:
        self.cases, self.generator, schema = cases, generator, cases.schema
        self.columns = {name: values.copy() for name, values in cases.columns.items()}
        self.design = np.array(encoded(schema, self.columns).array().T, order="C")
        if (weight := cases.block.weight) is not None:  # They sum to Kish's effective size.
            weight = weight * (weight.sum() / (weight @ weight))
        self.block = replace(cases.block, x=Dense.of(self.design.T), weight=weight)
        # The draws must follow the data, and not a penalty or class weights.
        plain = replace(settings, class_weight=None, fit_intercept=True)
        problem = Problem.of(replace(cases.completed({}), rows=MemoryRows.of(self.block)), plain)
        covariance = np.atleast_2d(np.cov(self.design, aweights=weight, ddof=0))
        covariance *= np.outer(*2 * [problem.bounds.high > problem.bounds.low])
        prior = Prior.of(covariance, np.isin(np.arange(schema.width), schema.indicators))
        self.objective = problem.objective(prior.penalty(*problem.blocks), prior.aliased)
        self.posterior = CoefSampler(problem.null_coef())
        table = self._predictors()
        self.incomplete = [self._column(name, table) for name in cases.gaps]

    def sweep(self) -> list[Floats]:
        """Draw the outcome's coefficients, then each column's gaps."""
        coef = self.posterior.draw(self.objective, self.generator)
        return [column.model.accept(self._draw(column, coef)) for column in self.incomplete]

    def spacing(self, sweeps: list[list[Floats]]) -> int:
        """The sweeps between imputations. Parameters remember the last about as much as the share
        of incomplete cases. Values do too where like columns are missing together, which shows in
        how much further they move in two sweeps than in one."""
        gaps = self.cases.gaps.values()
        rate = len(np.unique(np.concatenate(list(gaps)))) / self.block.n_rows
        for trail in map(np.array, zip(*sweeps[1:], strict=True)):
            one, two = (float(np.mean((trail[lag:] - trail[:-lag]) ** 2)) for lag in (1, 2))
            if trail.shape[2] >= _ENOUGH_GAPS and one > 1e-12 * trail.var():
                rate = max(rate, two / one - 1)
        return max(math.ceil(math.log(_MEMORY) / math.log(min(rate, _SLOWEST))), 2)

    def _draw(self, column: _Column, coef: Floats) -> Values:
        gaps, touched, origin = column.model.gaps, column.touched, self.objective.origin
        present, shape = self.columns[column.name], (_PROPOSALS + 1, len(gaps))
        proposed = column.model.propose(_PROPOSALS, self.generator)
        candidates = np.concatenate([proposed.ravel(), present.take(gaps)])
        others = (name for name in column.schema.named if name != column.name)
        read = {name: np.tile(self.columns[name].take(gaps), shape[0]) for name in others}
        terms = encoded(column.schema, read | {column.name: candidates}, strict=False)
        own, rest = np.zeros((len(coef), 1 + len(touched))), coef.copy()
        own[:, 1:], rest[:, 1 + touched] = coef[:, 1 + touched], 0
        with np.errstate(all="ignore"):
            scores = terms.matvec(own, origin[touched])
            scores.reshape(-1, *shape)[:] += self.block.scores(rest, origin).take(gaps, 1)[:, None]
            likelihoods = self.objective.family.probabilities(scores).take(column.labels)
        # A value outside a transform's domain is never chosen, and the first fill only if all are.
        weights = (np.fmax(likelihoods, 1e-100) * np.isfinite(scores).all(axis=0)).reshape(shape)
        if self.posterior.draws == 1:
            weights[-1] = 1e-200
        for row in range(1, len(weights)):  # Several times as fast as cumsum.
            weights[row] += weights[row - 1]
        choice = (weights[:-1] <= weights[-1] * self.generator.random(len(gaps))).sum(axis=0)
        chosen = choice * len(gaps) + np.arange(len(gaps))
        self.design[touched[:, None], gaps] = terms.take(chosen).array().T
        values: Values = candidates.take(chosen)
        present[gaps] = values
        return values

    def _predictors(self) -> Regressors:
        """The raw columns, the offset, and a formula's terms that no gap touches."""
        schema, block = self.cases.schema, self.block
        parts = [np.ones((1, block.n_rows)), self.cases.block.x.array().T]
        if block.offset is not None:
            parts.append(block.offset[None])
        for term, span in () if schema.is_raw else schema.spans:
            if not (term.shares or self.cases.gaps.keys() & term.columns):
                parts.append(self.design[span.start : span.stop])
        values = np.ascontiguousarray(np.vstack(parts))
        values[1:][np.ptp(values[1:], axis=1) == 0] = 0
        is_indicator = np.isin(np.arange(len(values)), 1 + schema.raw.indicators)
        return Regressors(values, is_indicator, block.weight)

    def _column(self, name: str, table: Regressors) -> _Column:
        schema, gaps, values = self.cases.schema, self.cases.gaps[name], self.columns[name]
        position = list(schema.named).index(name)
        span = schema.raw.spans[position][1]
        own, terms = slice(1 + span.start, 1 + span.stop), schema.terms
        terms = tuple(term for term in terms if name in term.columns)
        read = {name, *(column for term in terms for column in term.columns)}
        features = tuple(feature for feature in schema.columns if feature.name in read)
        model: NumberModel | LevelModel
        if (levels := levels_of(schema.named[name], values, gaps)) is None:
            confined = not all(_is_straight(term) for term in terms)
            model = NumberModel(table, own, values, gaps, confined=confined)
        else:
            model = LevelModel(table, own, values, gaps, levels)
        codes = np.tile(self.block.codes.take(gaps), _PROPOSALS + 1).astype(np.intp)
        labels = codes * len(codes) + np.arange(len(codes))
        return _Column(name, model, Schema(features, terms), schema.touched[position], labels)


def _is_straight(term: Term) -> bool:
    """Whether it is a product of columns as they are."""
    if not isinstance(term, Product):
        return isinstance(term, Linear)
    numbers = (factor for factor in term.factors if isinstance(factor, Expression))
    return all(len(factor.program) == 1 and not factor.curves for factor in numbers)
