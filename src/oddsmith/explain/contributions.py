"""Contributions: a row's log-odds, split into those of the average training row and what each
variable adds. For a sum they are Shapley values, as in Štrumbelj and Kononenko (2010), JMLR."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from oddsmith.design.schema import distinct_names
from oddsmith.errors import DataError
from oddsmith.explain.importance import column_deviations, spreads
from oddsmith.explain.sums import ScoreSum, TermSum, score_sum
from oddsmith.gaussian import GaussianFit
from oddsmith.glm import LogisticFit
from oddsmith.glm.families import Ordinal
from oddsmith.glm.result import ordinal_family
from oddsmith.io.memory import obtainable_bytes
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import slices
from oddsmith.matrix.outputs import fill_rows
from oddsmith.matrix.rows import Rows
from oddsmith.models.decision import most_probable
from oddsmith.models.model import Fit, Model, finite_scores
from oddsmith.typedefs import Floats, Indices

_STEP = 1e-5  # Of an ordinal model's score, over which a slope is taken.


class Breakdown(NamedTuple):
    """Some rows' scores in parts. An ordinal model's are those of its latent score."""

    base: Floats
    parts: Floats  # variables × rows
    offset: Floats | None
    rivals: Indices  # 2 × rows, or 2 × 1: the class, and the class that it is against.
    log_odds: Floats


@dataclass(frozen=True)
class Explainer:
    model: Model[Fit]
    sum: ScoreSum

    @classmethod
    def of(cls, model: Model[Fit]) -> Self:
        return cls(model, score_sum(model))

    @cached_property
    def names(self) -> list[str]:
        """`base`, the variables, and any offset. A name that is taken gets a number."""
        offset = [self.model.encoding.roles.offset or "offset"] * self.model.fit.has_offset
        return list(distinct_names(("base", *self.sum.names, *offset)))

    @cached_property
    def ordinal(self) -> Ordinal | None:
        return ordinal_family(self.model.fit)

    @cached_property
    def shift(self) -> Floats:
        """What a decision's priors add to each class's score."""
        shift = self.model.decision.shift if self.model.decision else None
        return np.zeros(len(self.model.classes)) if shift is None else shift

    @cached_property
    def bearers(self) -> tuple[Indices, Floats] | None:
        """Where a gap's effect depends on the rest of the row: for each raw column, the variable
        that bears it, and its weight among several gaps. That is its importance."""
        fit, columns = self.model.fit, self.sum.columns
        is_filled = isinstance(fit, LogisticFit) and fit.fills is not None
        if not (columns and (is_filled or (isinstance(fit, GaussianFit) and fit.touched))):
            return None
        weights = column_deviations(self.model, spreads(self.model)._replace(is_shrunk=True))
        owners = np.zeros(len(weights), np.intp)
        for variable in sorted(range(len(columns)), key=lambda at: len(columns[at]))[::-1]:
            owners[list(columns[variable])] = variable
        return owners, weights + 1e-12

    def split(self, block: Block) -> Breakdown:
        """With more than two classes, of the most probable against the next."""
        model, scores = self.model, finite_scores(self.model.scorer, block)
        rivals = np.array([[model.event], [1 - model.event]])
        if len(model.classes) > 2:
            rivals = _two_best(scores)
        log_odds = scores[0] * (2 * model.event - 1) if len(scores) == 1 else _apart(scores, rivals)
        if len(model.classes) > 2 and self.ordinal is None:
            parts = self._between(block, rivals)
            base, sign = _apart((self.sum.constants + self.shift)[:, None], rivals), np.ones(1)
        else:
            ranks = np.arange(2) if self.ordinal is None else self.ordinal.ranks
            sign, parts = np.sign(_apart(ranks[:, None], rivals)), self.sum.parts(block, -1)
            if (sign < 0).any():
                parts *= sign
            base = sign * self.sum.constants[-1]
            base += 0 if self.ordinal else _apart(self.shift[:, None], rivals)
        found = Breakdown(
            base, parts, None if block.offset is None else sign * block.offset, rivals, log_odds
        )
        if block.missing is not None and self.bearers is not None:
            self._add_gaps(found, block, sign)
        return found

    def _between(self, block: Block, rivals: Indices) -> Floats:
        """The parts of one class's score less another's, for each row's own pair."""
        if isinstance(own := self.sum, TermSum) and own.is_straight:
            slopes = own.slopes.take(rivals[0], axis=0)
            slopes -= own.slopes.take(rivals[1], axis=0)
            slopes *= block.x.array() - own.mean
            return np.asarray(slopes.T)
        parts = np.zeros((len(own.names), block.n_rows))
        for k in np.unique(rivals).tolist():
            signs = 1.0 * (rivals[0] == k) - (rivals[1] == k)
            rows = np.flatnonzero(signs)
            parts[:, rows] += own.parts(block.take(rows), k) * signs[rows]
        return parts

    def _add_gaps(self, found: Breakdown, block: Block, sign: Floats) -> None:
        """What filling, damping or integrating changes is put down to the columns that lack."""
        assert block.missing is not None
        assert self.bearers is not None
        (owners, weights), total, fit = self.bearers, found.log_odds, self.model.fit
        if self.ordinal and isinstance(fit, LogisticFit):
            total = sign * fit.predictors(block)[-1]
        rest = total - found.base - found.parts.sum(axis=0)
        rest -= 0 if found.offset is None else found.offset
        rest /= np.maximum(weights @ block.missing, 1e-300)
        for column in np.flatnonzero(block.missing.any(axis=1)).tolist():
            rows = np.flatnonzero(block.missing[column])
            found.parts[owners[column], rows] += rest[rows] * weights[column]

    def write(self, block: Block, out: Floats) -> None:
        """Fill rows × `names`."""
        for run in slices(block.n_rows, len(self.names), shortest=1):
            found, part = self.split(block.cut(run.start, run.stop)), out[run]
            part[:, 0], part[:, 1 : 1 + len(found.parts)] = found.base, found.parts.T
            if found.offset is not None:
                part[:, -1] = found.offset
            if self.ordinal:
                self._rescale(self.ordinal, found, part)

    def _rescale(self, family: Ordinal, found: Breakdown, out: Floats) -> None:
        """The log-odds of two ordered classes rise with the latent score, but not in a line. So its
        parts are stretched alike: the rescale rule of Shrikumar et al. (2017), ICML."""

        def log_odds(moves: Floats) -> Floats:
            predictors = np.repeat(self.sum.constants[:, None], len(moves), axis=1)
            predictors[-1] += moves * np.sign(
                _apart(family.ranks.astype(np.intp)[:, None], found.rivals)
            )
            return _apart(family.log_posteriors(predictors) + self.shift[:, None], found.rivals)

        moves = out[:, 1:].sum(axis=1)
        base, steps = log_odds(0 * moves), np.where(np.abs(moves) < _STEP, _STEP, moves)
        out[:, 1:] *= ((log_odds(steps) - base) / steps)[:, None]
        out[:, 0] = base
        rest = found.log_odds - out.sum(axis=1)  # Damping draws the cuts together, too.
        out[:, 0] += rest


def _two_best(scores: Floats) -> Indices:
    """Each row's highest class and its next. Of equals, the first wins."""
    left, rows = np.array(scores.T, order="C"), np.arange(scores.shape[1])
    first = most_probable(left)
    left[rows, first] = -np.inf
    return np.array([first, most_probable(left)], np.intp)


def _apart(by_class: Floats | Indices, rivals: Indices) -> Floats:
    first, second = np.take_along_axis(by_class, rivals, axis=0)
    return np.asarray(first - second, np.float64)


def contributions(model: Model[Fit], rows: Rows) -> pl.DataFrame:
    """`base`, a column for each variable or pair, and any offset. A row sums to its log-odds."""
    explainer = Explainer.of(model)
    names = explainer.names
    if 16 * rows.n_rows * len(names) > obtainable_bytes():
        raise DataError(
            f"The contributions of {len(names):,} variables to {rows.n_rows:,} rows do not fit in "
            "memory. Pass fewer rows at a time, or ask for `reasons`."
        )
    return pl.from_numpy(fill_rows(rows, len(names), explainer.write), names, orient="row")
