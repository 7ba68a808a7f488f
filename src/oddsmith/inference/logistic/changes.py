"""What-if sums: the probabilities of a block, and their gradient, with one raw variable changed.

Each sum is classes × (1 + coefficients): Σ w·p, then its gradient. Of two classes, the second's.
A variable gives the sum at its base, and then each difference from that, or its derivative.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from oddsmith.design.columns import Category, Cleaned, Feature
from oddsmith.design.raw_design import raw_columns, rebuilt
from oddsmith.design.schema import Schema
from oddsmith.design.terms.plain import MissingIndicator
from oddsmith.inference.logistic.fitted import LinearPredictor
from oddsmith.inference.logistic.held_fills import knowing
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Design
from oddsmith.typedefs import Floats, Matrix

_NUDGE = 1e-5  # Standard deviations. It balances a central difference's two errors.


@dataclass(frozen=True)
class Variable:
    """A raw variable, and the values that it is set to: its levels' codes, or two numbers."""

    part: Feature | MissingIndicator
    terms: range  # Among those of the raw columns.
    values: tuple[float, ...]  # The base first. With none, it gives its derivative.
    deviation: float


def plain_changes(variables: list[Variable], predictor: LinearPredictor, block: Block) -> Floats:
    """Without a formula a change only shifts the scores, so no term is rebuilt."""
    numbers = [variable.terms.start + 1 for variable in variables if not variable.values]
    family, coef, origin = predictor
    unchanged = family.probability_sums(scores := predictor.scores(block), origin, block)
    derivatives, found = _derivatives(numbers, predictor, scores, unchanged, block), []
    for variable in variables:
        own = slice(variable.terms.start + 1, variable.terms.stop + 1)
        if not variable.values:
            found += [unchanged, next(derivatives)]
            continue
        others = coef.copy()
        others[:, own] = 0
        known = knowing(family, [variable.part.name], block)
        rest, settings = known.scores(others, origin), []
        for terms in _term_values(variable):
            terms = terms - origin[variable.terms]
            sums = family.probability_sums(rest + (coef[:, own] @ terms)[:, None], origin, known)
            gradient = _gradient(predictor, sums)
            gradient[..., own] = gradient[..., :1] * terms
            settings.append(sums)
        found += [settings[0], *(sums - settings[0] for sums in settings[1:])]
    return np.array(found)


def _derivatives(
    numbers: list[int], predictor: LinearPredictor, scores: Floats, unchanged: Floats, block: Block
) -> Iterator[Floats]:
    """A number shifts the scores along its slopes. The derivative is linear in those, so it is
    only taken along a basis of them: once in all for two classes."""
    family, coef, origin = predictor
    basis, mixes = np.linalg.qr(coef[:, numbers])
    by_shift = np.array(
        [family.probability_slopes(scores, v, origin, block) for v in basis.T[..., None]]
    )
    by_intercept = _gradient(predictor, unchanged)[..., 0]
    for position, mix in zip(numbers, mixes.T, strict=True):
        change = np.tensordot(mix, by_shift, 1)
        _gradient(predictor, change)[..., position] += by_intercept
        yield change


def _term_values(variable: Variable) -> Iterator[Floats]:
    codes = np.arange(1, len(variable.terms) + 1)
    for value in variable.values:
        yield (codes == value) * 1.0 if isinstance(variable.part, Category) else np.array([value])


def formula_changes(
    schema: Schema, variables: list[Variable], predictor: LinearPredictor, block: Block
) -> Floats:
    """`block` holds the design of `schema.raw`. The model's is rebuilt after each change."""
    rebuilders = _rebuilders(schema, predictor, block)
    by_run = (np.array([c for v in variables for c in r.changes(v)]) for r in rebuilders)
    return reduce(np.add, by_run)


def risk_sums(schema: Schema, predictor: LinearPredictor, block: Block) -> Floats:
    """With no change. `block` holds the design of `schema.raw`."""
    if schema.is_raw:
        return predictor.family.probability_sums(predictor.scores(block), predictor.origin, block)
    return reduce(np.add, (each.unchanged_sums for each in _rebuilders(schema, predictor, block)))


def _rebuilders(schema: Schema, predictor: LinearPredictor, block: Block) -> Iterator["_Rebuilder"]:
    if block.weight is not None and not block.weight.all():
        block = block.take(np.flatnonzero(block.weight))
    for run in runs(block, max(predictor.coef.size, block.x.n_terms)):
        yield _Rebuilder(schema, raw_columns(schema.raw, run), predictor, run)


@dataclass(frozen=True)
class _Rebuilder:
    schema: Schema
    columns: dict[str, Cleaned]
    predictor: LinearPredictor
    block: Block

    def changes(self, variable: Variable) -> list[Floats]:
        part, n_rows = variable.part, self.block.n_rows
        if variable.values:
            kind = np.intp if isinstance(part, Category) else np.float64
            known = replace(self, block=knowing(self.predictor.family, [part.name], self.block))
            blocks = (known._at(part, np.full(n_rows, v, kind)) for v in variable.values)
            family, coef, origin = self.predictor
            base, *others = (
                family.probability_sums(b.scores(coef, origin), origin, b) for b in blocks
            )
            return [base, *(sums - base for sums in others)]
        values = self.columns[part.name].values
        # A small value gets a small step, which keeps it inside the domain of a logarithm.
        size = np.clip(np.abs(values), 1e-4 * variable.deviation, variable.deviation)
        step = np.minimum(_NUDGE * size, np.where(values == 0, np.inf, np.abs(values) / 2))
        step = np.maximum(step, 4 * np.spacing(np.abs(values)))
        above, below = values + step, values - step
        higher, lower = (_numbers(self._at(part, moved).x) for moved in (above, below))
        return [
            self.unchanged_sums,
            self._by_chain_rule((higher - lower) / (above - below)[:, None]),
        ]

    @cached_property
    def unchanged_sums(self) -> Floats:
        block, scores = self._unchanged
        return self.predictor.family.probability_sums(scores, self.predictor.origin, block)

    def _by_chain_rule(self, rates: Floats) -> Floats:
        """From the derivatives of the terms that are numbers. Only those are found by differences,
        as a step that is small for a column may be huge for the log-odds."""
        (block, scores), own = self._unchanged, 1 + self.schema.layout.number_terms
        moving = rates.any(axis=0)
        own, rates = own[moving], rates[:, moving]
        (family, coef, origin), of_rates = self.predictor, replace(block, x=Dense.of(rates))
        change = family.probability_slopes(scores, coef[:, own] @ rates.T, origin, block)
        direct = family.probability_sums(scores, np.zeros(len(own)), of_rates)
        _gradient(self.predictor, change)[..., own] += _gradient(self.predictor, direct)[..., 1:]
        return change

    @cached_property
    def _unchanged(self) -> tuple[Block, Floats]:
        block = self._rebuilt({})
        return block, self.predictor.scores(block)

    def _at(self, part: Feature | MissingIndicator, values: Floats) -> Block:
        if isinstance(part, MissingIndicator):
            changed = {
                name: replace(self.columns[name], missing=values > 0) for name in part.columns
            }
        else:
            changed = {part.name: replace(self.columns[part.name], values=values)}
        return self._rebuilt(changed)

    def _rebuilt(self, changed: dict[str, Cleaned]) -> Block:
        block = self.block
        x = rebuilt(self.schema, self.columns | changed, block.n_rows, block.start)
        return replace(block, x=x)


def _numbers(x: Design) -> Matrix:
    return (x.numbers if isinstance(x, Coded) else x).array()


def _gradient(predictor: LinearPredictor, sums: Floats) -> Floats:
    """A view of the gradient in `sums`, as classes × predictors × (1 + terms)."""
    return sums[:, 1:].reshape(len(sums), predictor.family.n_predictors, -1)
