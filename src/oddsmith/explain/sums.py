"""A model's scores as sums: a constant, and a part for each variable that averages 0 in training.

A linear or Gaussian model's gap stands at the training average here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias, cast

import numpy as np

from oddsmith.additive import AdditiveFit, Effect
from oddsmith.additive.grid import Grid
from oddsmith.design.schema import Schema
from oddsmith.errors import ParameterError
from oddsmith.explain.averages import guessed_moments, held_moments
from oddsmith.explain.variables import Variables
from oddsmith.gaussian import GaussianFit
from oddsmith.glm import LogisticFit
from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.models.model import Fit, Model
from oddsmith.models.power import PowerTransform
from oddsmith.typedefs import Floats

_SUMS = "Logistic, ordinal and additive models, LDA and naive Bayes have them."


@dataclass(frozen=True)
class TermSum:
    """With d = term − mean, each term adds slope·d + curvature·(d² − variance)."""

    schema: Schema
    variables: Variables
    constants: Floats
    mean: Floats
    slopes: Floats  # scores × terms
    curvatures: Floats | None = None  # Likewise. A category's terms have none.
    variance: Floats | None = None
    transform: PowerTransform | None = None

    @property
    def names(self) -> Sequence[str]:
        return self.variables.names

    @property
    def columns(self) -> Sequence[tuple[int, ...]]:
        return self.variables.columns

    @property
    def is_straight(self) -> bool:
        """Whether each part is just a column's deviation times its slope."""
        return self.schema.is_plain and self.transform is None and self.curvatures is None

    def parts(self, block: Block, score: int) -> Floats:
        """Variables × rows."""
        x = block.x if self.transform is None else self.transform.design(block.x)
        terms = x.number_terms if isinstance(x, Coded) else slice(None)
        given = (x.numbers if isinstance(x, Coded) else x).array().T
        values = np.subtract(given, self.mean[terms, None], order="C")
        squares = 0.0 if self.variance is None else values**2 - self.variance[terms, None]
        values *= self.slopes[score, terms, None]
        if self.curvatures is not None:
            values += squares * self.curvatures[score, terms, None]
        if not isinstance(x, Coded):
            return values if self.schema.is_plain else np.asarray(self.variables.members @ values)
        out: Floats = self._number_members @ values
        slopes = self.slopes[score]
        by_slot = np.concatenate([slopes, x.averages[:, 1:] @ slopes, [0]])
        for codes, (variable, span) in zip(x.slots.T, self._categories, strict=True):
            out[variable] += by_slot.take(codes) - slopes[span] @ self.mean[span]
        return out

    @cached_property
    def _number_members(self) -> Floats:
        return cast("Floats", self.variables.members[:, self.schema.layout.number_terms])

    @cached_property
    def _categories(self) -> list[tuple[int, slice]]:
        members = self.variables.members.tocsc()
        ends = (
            (f.first_term, f.first_term + len(f.shares) - 1) for f in self.schema.layout.factors
        )
        return [(members.indices[members.indptr[first]], slice(first, end)) for first, end in ends]


@dataclass(frozen=True)
class TableSum:
    schema: Schema
    fit: AdditiveFit

    @cached_property
    def names(self) -> Sequence[str]:
        return [":".join(self.schema.column_names[at] for at in own) for own in self.columns]

    @cached_property
    def columns(self) -> Sequence[tuple[int, ...]]:
        return [effect.columns for effect in self.fit.effects]

    @cached_property
    def constants(self) -> Floats:
        return self.fit.intercept + sum(effect.mean for effect in self.fit.effects)

    def parts(self, block: Block, score: int) -> Floats:
        positions, out = self.fit.reader.positions(block), np.empty((len(self.names), block.n_rows))
        for part, columns, (grid, values) in zip(out, self.columns, self._tables, strict=True):
            part[:] = grid.scores(positions.take(columns, axis=1), values[score, None])
        return out

    @cached_property
    def _tables(self) -> list[tuple[Grid, Floats]]:
        return [self._alone(effect) for effect in self.fit.effects]

    def _alone(self, effect: Effect) -> tuple[Grid, Floats]:
        """A model of just this effect, less its mean."""
        fine = [replace(self.fit.reader.axes[c], column=at) for at, c in enumerate(effect.columns)]
        own = [replace(axis, column=at) for at, axis in enumerate(effect.axes)]
        grid = Grid(fine, [(own[0], own[1])] if len(own) > 1 else [])
        values = np.zeros((len(effect.values), grid.size))
        values[:, 0], values[:, grid.spans[-1]] = (
            -effect.mean,
            effect.values.reshape(len(values), -1),
        )
        return grid, values


ScoreSum: TypeAlias = TermSum | TableSum


def score_sum(model: Model[Fit]) -> ScoreSum:
    """Of the fit's own scores, without offset, priors or cuts. Other models are refused."""
    fit, schema = model.fit, model.encoding.schema
    if isinstance(fit, AdditiveFit):
        return TableSum(schema, fit)
    if isinstance(fit, GaussianFit):
        return _gaussian_sum(schema, fit)
    assert isinstance(fit, LogisticFit)
    if fit.family.with_odds().couples_rows:
        raise ParameterError(
            "A conditional logistic regression gives a row no log-odds apart from its group, so it "
            f"has no contributions, reasons or points. {_SUMS}"
        )
    linear = cast("Model[LogisticFit]", model)
    if (moments := held_moments(linear)) is None and (schema.takes_arrays or not schema.is_raw):
        what = "an array's columns" if schema.takes_arrays else "its formula's terms"
        raise ParameterError(
            f"This model was saved in format 1, which lacks the training averages of {what}. "
            "Contributions, reasons and points are measured from those, so fit it again."
        )
    mean, slopes = (moments or guessed_moments(linear)).mean, fit.coef[:, 1:]
    return TermSum(schema, Variables.of(schema), fit.coef[:, 0] + slopes @ mean, mean, slopes)


def _gaussian_sum(schema: Schema, fit: GaussianFit) -> TermSum:
    scoring, variance = fit.scoring, fit.moments.overall_variances
    is_mixed = any(factor.any() for own in scoring.precisions for _, factor in own.factors)
    if fit.settings.has_tails or is_mixed:
        raise ParameterError(
            f"{fit.name} has a score that is no sum over its columns, so it has no contributions, "
            f"reasons or points. {_SUMS}"
        )
    constants, slopes = scoring.coef[:, 0], scoring.coef[:, 1:]
    found = TermSum(schema, Variables.of(schema), constants, scoring.origin, slopes)
    if scoring.precisions:
        scales = [0 * variance if own.scale is None else own.scale for own in scoring.precisions]
        curvatures = -scoring.temperature / 2 * np.array(scales) ** 2
        apart = scoring.centres - scoring.origin
        constants = constants + (curvatures * (apart**2 + variance)).sum(axis=1)
        parts = [constants, slopes - 2 * curvatures * apart, curvatures]
        constants, slopes, curvatures = (np.diff(p, axis=0) if len(p) == 2 else p for p in parts)
        found = replace(found, constants=constants, slopes=slopes, curvatures=curvatures)
        found = replace(found, variance=variance)
    return replace(found, transform=fit.transform)
