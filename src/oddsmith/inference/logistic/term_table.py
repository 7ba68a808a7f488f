"""The table of terms: estimates with their errors, tests and intervals."""

import numpy as np
import polars as pl

from oddsmith.inference.logistic.covariance import CoefCovariance
from oddsmith.inference.logistic.estimates import Reported, odds, table_of, without_curve_ratios
from oddsmith.inference.logistic.fitted import Fitted
from oddsmith.inference.logistic.profile_likelihood import profile
from oddsmith.inference.wald import quantile, two_tails, untested
from oddsmith.matrix.basis import find_basis
from oddsmith.typedefs import Floats, Indices, Mask

_LEANING = 0.5  # A correlation.


def inferred(
    fitted: Fitted,
    covariance: CoefCovariance | None,
    values: Floats,
    rows: Floats,
    level: float,
    interval: str,
) -> dict[str, Floats]:
    """The columns of `wald` for the contrasts `rows`, with the kind of interval asked for."""
    if covariance is None:
        return untested(values)
    columns = covariance.wald(values, rows, level)
    if interval == "profile" and (known := ~np.isnan(columns["std_error"])).any():
        firth, free = fitted.model.fit.method == "firth", fitted.free.ravel()
        found = profile(fitted, rows[known] * free, quantile(level), with_tests=firth)
        held = (rows[known] * ~free) @ fitted.coef.ravel()
        columns["low"][known], columns["high"][known] = found.low + held, found.high + held
        widening = np.ones(len(held))
        if fitted.fit.damped_at is not None:  # The likelihood takes the fills as known.
            plain = np.linalg.norm(rows[known] @ fitted.whitener.T, axis=1)
            widening = columns["std_error"][known] / plain
            for end in ("low", "high"):
                columns[end][known] += (widening - 1) * (columns[end] - values)[known]
        if firth:
            columns["p_value"][known] = two_tails(np.sqrt(found.drops) / widening)
    return columns


def term_table(
    fitted: Fitted, covariance: CoefCovariance | None, level: float, interval: str
) -> pl.DataFrame:
    reported = Reported.of(fitted.model)
    values, known = reported.values, ~np.isnan(reported.values)
    columns = untested(values)
    if covariance is not None:
        rows = _reported_rows(fitted, reported, reported.positions[known])
        found = inferred(fitted, covariance, values[known], rows, level, interval)
        for name, column in (found | covariance.term_columns(rows)).items():
            columns.setdefault(name, np.full(len(values), np.nan))[known] = column
        if covariance.untested:
            by_prior = _set_by_prior(fitted, covariance, rows, reported.positions[known])
            for column in columns.values():
                column[np.flatnonzero(known)[by_prior]] = np.nan
    ratios = {
        "odds_ratio": odds(values),
        "odds_ratio_low": odds(columns["low"]),
        "odds_ratio_high": odds(columns["high"]),
    }
    table = table_of({**reported.labels, "estimate": values, **columns, **ratios})
    return without_curve_ratios(table, fitted.model, list(ratios))


def contrasts(fitted: Fitted, positions: Indices) -> Floats:
    """Each coefficient in the data's units, as a row over those about the origin."""
    out, at = np.zeros((len(positions), *fitted.coef.shape)), np.arange(len(positions))
    predictors, terms = np.unravel_index(positions, fitted.coef.shape)
    out[at, predictors, terms] = 1.0
    out[terms == 0, predictors[terms == 0], 1:] = -fitted.problem.origin
    return (out * fitted.estimated).reshape(len(positions), fitted.coef.size)


def are_open(open_root: Floats, rows: Floats) -> Mask:
    """The contrasts that move along a direction which only a prior keeps finite."""
    moves, sizes = np.abs(rows @ open_root.T), np.abs(rows) @ np.abs(open_root.T)
    return np.asarray(moves.sum(axis=1) > 1e-8 * sizes.sum(axis=1))


def inestimable(fitted: Fitted, rows: Floats) -> Mask:
    """The contrasts that no training rows determine, as for a cell of an interaction that holds no
    row. A column is not held to account for its aliased copy, which was simply left out."""
    shaped, aliased = rows.reshape(len(rows), *fitted.coef.shape), fitted.fit.aliased
    shaped = shaped[:, -fitted.fit.family.n_sloped :]
    involved = np.asarray(shaped[..., [1 + term for term in aliased]].any(axis=(1, 2)))
    if aliased and not (schema := fitted.model.encoding.schema).is_raw:
        involved |= any(len(t.columns) > 1 and {*aliased} & {*span} for t, span in schema.spans)
    if involved.any():
        basis = find_basis(fitted.whole.rows, fitted.problem.origin)
        scale = np.where(basis.lengths > 0, basis.lengths, basis.lengths[0])
        null, scaled = basis.null_space * scale, shaped / scale
        sizes = np.linalg.norm(scaled, axis=2)[..., None] * np.linalg.norm(null, axis=1)
        involved &= (np.abs(scaled @ null.T) > 1e-6 * sizes).any(axis=(1, 2))
    return involved


def covariance_table(
    fitted: Fitted, covariance: CoefCovariance, terms: pl.DataFrame
) -> pl.DataFrame:
    """A row and a column for each row of `terms`, and empty where that has no error."""
    reported = Reported.of(fitted.model)
    parts = covariance.root @ _reported_rows(fitted, reported, reported.positions).T
    parts[:, terms["std_error"].is_null().to_numpy()] = np.nan
    names = [":".join(map(str, row)) for row in zip(*reported.labels.values(), strict=True)]
    return table_of(dict(zip(names, parts.T @ parts, strict=True)))


def _reported_rows(fitted: Fitted, reported: Reported, positions: Indices) -> Floats:
    rows, size = reported.sign * contrasts(fitted, positions), fitted.coef.shape[1]
    if reported.base:
        rows -= contrasts(fitted, reported.base * size + positions % size)
    return rows


def _set_by_prior(
    fitted: Fitted, covariance: CoefCovariance, rows: Floats, positions: Indices
) -> Mask:
    """The separated terms, and the intercepts that move with them."""
    if covariance.open_root is not None:
        return are_open(covariance.open_root, rows)
    terms = positions % fitted.coef.shape[1]
    separated = np.isin(terms - 1, fitted.separated)
    if separated[terms > 0].all():
        return np.ones(len(terms), bool)
    whitened = rows @ fitted.whitener.T
    whitened /= np.linalg.norm(whitened, axis=1, keepdims=True)
    leaning = (np.abs(whitened @ whitened[separated].T) > _LEANING).any(axis=1)
    untested: Mask = separated | ((terms == 0) & leaning)
    return untested
