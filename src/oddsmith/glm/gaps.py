"""A fit under missing="auto": fill the gaps, then fit and damp in turn until both have settled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.design.arrays import checked_bounds
from oddsmith.design.columns import Number
from oddsmith.design.dataset import Dataset
from oddsmith.design.fills.learn import learn_fills
from oddsmith.design.fills.model import Fills
from oddsmith.design.schema import Schema
from oddsmith.errors import ConvergenceWarning, OddsmithWarning, listed
from oddsmith.glm.damping import Damping, filled
from oddsmith.glm.families import Family
from oddsmith.glm.fit import fit_logistic, in_quickest_form
from oddsmith.glm.online import continue_logistic
from oddsmith.glm.result import LogisticFit
from oddsmith.matrix.basis import weighted_gram
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.column_stats import ColumnStats, origin_for
from oddsmith.matrix.rows import Rows, changed
from oddsmith.notices import collecting, warn_again
from oddsmith.optimize.fixed_point import fixed_point
from oddsmith.typedefs import Floats, Indices, LinearMap

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings

UNSETTLED = (
    "The damping of the rows with gaps did not settle, as happens when the complete rows are "
    "almost separated. Its first value was kept."
)
_MOST_ROUNDS = 30
_FEW_KNOWN = 30  # Rows. So few may well be separated.
_SOURCE_C, _SOURCE_TOL = 0.25, 1e-3  # Of the ridge fit that gives an unpenalised one its damping.
_RIDGE: dict[str, Any] = {"l1_ratio": 0.0, "standardize": True, "firth": False, "solver": "newton"}
_RIDGE |= dict.fromkeys(("learning_rate", "max_iter", "tol"))
_UNSETTLED = 0.01  # The last round's typical move of the log-odds.
_TOL, _TOL_WHEN_LONG, _LONG = 1e-7, 1e-4, 20_000  # Of the log-odds; and cases.


def fills_gaps(data: Dataset) -> bool:
    """An array can hold no gap under missing="auto", then or later."""
    schema = data.encoding.schema
    return schema.on_gap == "expected" and schema.width > 0 and not schema.from_array


def with_expected_values(data: Dataset) -> Dataset:
    """The rows filled but not damped, as they are for a path of penalties."""
    is_needed = fills_gaps(data) and data.encoding.schema.has_gaps
    return filled(data, learn_fills(data)) if is_needed else data


def sides_with_expected_values(training: Dataset, test: Rows) -> tuple[Dataset, Rows]:
    """The same for a fold, whose test rows teach nothing."""
    if not fills_gaps(training) or (fills := learn_fills(training)) is None:
        return training, test
    return filled(training, fills), changed(test, partial(fills.filled, None, training=False))


def fit_with_gaps(
    data: Dataset,
    settings: "LogisticSettings",
    start: Floats | None,
    generator: np.random.Generator | None,
) -> LogisticFit:
    data = data if data.bounds else replace(data, bounds=checked_bounds(data.rows))
    fills = learn_fills(data := in_quickest_form(data, settings))
    if fills is None or not data.encoding.schema.has_gaps:
        return replace(fit_logistic(data, settings, start, generator), fills=fills)
    may_separate = not (settings.penalised or settings.firth)
    if may_separate and len(levels := _levels_with_gaps(data)):
        # A gap's small expected share in a separated level would hide the separation, and then
        # decide the level's estimate.
        with collecting():
            found = fit_logistic(data, replace(settings, on_separation="shrink"), start)
        if len(found.separated) < data.width:
            fills = fills.flattened(levels[np.isin(levels, found.separated)])
        start = found.warm_start if settings.solver == "newton" and found.converged else start
    data, source = filled(data, fills), None
    if not settings.penalised:
        # An overfitted slope would damp its rows, which leaves it the freer to overfit.
        ridge = replace(settings, C=_SOURCE_C / data.weight_unit, **_RIDGE)
        source = _Rounds(data, ridge, None, fills, None).settled(None, _SOURCE_TOL)[0].coef
    is_long = data.counts.weights.sum() > _LONG * data.weight_unit
    tol = max(_TOL_WHEN_LONG if is_long else _TOL, settings.tol or 0)
    fit, warnings = _Rounds(data, settings, generator, fills, source).settled(start, tol)
    warn_again(warnings)
    return fit


def gap_notes(fit: LogisticFit, schema: Schema) -> Iterator[str]:
    """Where the fit departed from the rule."""
    if fit.fills is None or fit.damped_at is None:
        return
    flat = fit.fills.touched[[column.n_missing > 0 for column in schema.columns]].any(axis=0)
    flat &= fit.fills.scale == 0
    if names := [schema.names[at] for at in np.flatnonzero(flat).tolist() if at not in fit.aliased]:
        yield (
            f"In {listed(names)} a gap takes the mean, as it does in any term that separates the "
            "classes or that other columns determine."
        )
    moves = (fit.coef - fit.damped_at)[:, 1:]
    if fit.converged and (moves @ fit.fills.covariance * moves).sum() > _UNSETTLED**2:
        yield UNSETTLED


def _levels_with_gaps(data: Dataset) -> Indices:
    """The terms that gaps touch, and that mark a level or hold a number of few values."""
    schema, found = data.encoding.schema, list[Indices]()
    assert data.bounds is not None
    stats = ColumnStats.of(data.rows, origin_for(data.bounds))
    greatest = (data.bounds.high - stats.mean) * (stats.mean - data.bounds.low)
    for column, terms in zip(schema.columns, schema.touched, strict=True):
        if column.n_missing > max(data.rows.n_rows - _FEW_KNOWN, 0):
            found.append(terms)
        elif column.n_missing and isinstance(column, Number):
            known = 1 - column.n_missing / data.rows.n_rows
            found.append(terms[stats.variance[terms] > 0.9 * known * greatest[terms]])
        elif column.n_missing:
            found.append(np.intersect1d(terms, schema.indicators))
    return np.concatenate(found)


@dataclass
class _Rounds:
    data: Dataset  # Filled.
    settings: "LogisticSettings"
    generator: np.random.Generator | None
    fills: Fills
    source: Floats | None  # Without it, the damping follows the estimates.
    fits: list[tuple[LogisticFit, list[OddsmithWarning]]] = field(default_factory=list)

    def settled(
        self, start: Floats | None, tol: float
    ) -> tuple[LogisticFit, list[OddsmithWarning]]:
        first = self._fit(self.source, start)
        if not first.converged:
            if first.damped_at is None:
                self._round(first.coef)
            return self.fits[-1]
        if not fixed_point(self._round, first.coef, self._size_of_moves(), tol, _MOST_ROUNDS)[1]:
            del self.fits[2:]
            self.fits[-1][1].append(ConvergenceWarning(UNSETTLED))
        fits, warnings = [fit for fit, _ in self.fits], self.fits[-1][1]
        return _as_one(fits), warnings

    def _round(self, coef: Floats) -> Floats | None:
        fit = self._fit(coef, coef)
        return fit.coef if fit.converged else None

    def _fit(self, damped_at: Floats | None, start: Floats | None) -> LogisticFit:
        data = self.data
        with collecting() as warnings:
            if damped_at is not None:
                data = Damping(self.fills, self._family, damped_at, self.source).applied(data)
            fit = fit_logistic(data, self.settings, start, self.generator)
        fit = replace(fit, fills=self.fills, damped_at=damped_at, damped_by=self.source)
        self.fits.append((fit, warnings))
        return fit

    @cached_property
    def _family(self) -> Family:
        with collecting():  # Each fit gives the same warnings.
            return self.settings.prepared(self.data)[1]

    def _size_of_moves(self) -> LinearMap:
        """A move of the coefficients, scaled to have the length of the scores' typical move."""
        assert self.data.bounds is not None
        origin = origin_for(self.data.bounds)
        gram = self.data.rows.sum(partial(weighted_gram, origin))
        scale = np.sqrt(np.maximum(gram.diagonal() / gram[0, 0], 1e-300))
        values, vectors = np.linalg.eigh(gram / gram[0, 0] / np.outer(scale, scale))
        root = scale[:, None] * ((vectors * np.sqrt(values.clip(0))) @ vectors.T)
        root[1:] += np.outer(origin, root[0])
        return lambda move: move @ root


def _as_one(fits: Sequence[LogisticFit]) -> LogisticFit:
    """The last fit, with the steps of all."""
    steps = [step for fit in fits[1:] if fit.n_iter for step in fit.history[-fit.n_iter :]]
    n_iter = sum(fit.n_iter for fit in fits)
    return replace(fits[-1], n_iter=n_iter, history=[*fits[0].history, *steps])


def continue_with_gaps(
    earlier: LogisticFit | None,
    batch: Dataset,
    counts: ClassCounts,
    settings: "LogisticSettings",
    generator: np.random.Generator,
) -> LogisticFit:
    """`partial_fit`: the batch joins the moments, and is damped by the estimates so far."""
    fills = learn_fills(batch, None if earlier is None else earlier.fills)
    if fills is not None and np.any(seen := batch.rows.sum(_gap_counts)):
        rows = changed(batch.rows, partial(fills.filled, np.flatnonzero(seen)))
        batch = replace(batch, rows=rows, bounds=None, has_offset=bool(batch.has_offset))
        if earlier is not None:
            batch = Damping(fills, earlier.family, earlier.coef).applied(batch)
    return replace(continue_logistic(earlier, batch, counts, settings, generator), fills=fills)


def _gap_counts(block: Block) -> Indices:
    return np.zeros(1, np.intp) if block.missing is None else block.missing.sum(axis=1)
