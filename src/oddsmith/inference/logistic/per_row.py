"""Intervals for predictions, and each training row's influence.

Both rest on Q = (I ⊗ x)ᵀ·V·(I ⊗ x), the covariance of a row's log-odds. With W its weighted
variance and r its weighted residual, the leverage is tr(W·Q). Leaving the row out moves its
residual to d = (I − W·Q)⁻¹·r, and Cook's distance is dᵀ·Q·d over the number of estimates.

Pregibon (1981), Logistic regression diagnostics, Annals of Statistics.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

from oddsmith.compat import matvec
from oddsmith.design.arrays import refuse_values
from oddsmith.design.trials import table_rows
from oddsmith.glm.families import Conditional
from oddsmith.glm.matched import by_set, set_counts, whole_sets
from oddsmith.inference.logistic import counts
from oddsmith.inference.logistic.covariance import CoefCovariance, beyond_prior
from oddsmith.inference.logistic.estimates import table_of
from oddsmith.inference.logistic.fill_errors import links_with_gaps
from oddsmith.inference.logistic.fitted import Fitted, LinearPredictor
from oddsmith.inference.wald import reach
from oddsmith.kernels.csr import quadratic_forms
from oddsmith.matrix.basis import runs, written_out
from oddsmith.matrix.block import Block
from oddsmith.matrix.compressed import with_constant
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import Rows, changed
from oddsmith.models import posterior
from oddsmith.typedefs import Floats

Forms = Callable[[Block], Floats]  # Q, as rows × predictors × predictors.
PerRow = Callable[[LinearPredictor, Forms, Block], Floats]  # Its second axis is the rows.


def prediction_intervals(
    fitted: Fitted, covariance: CoefCovariance, rows: Rows, level: float
) -> pl.DataFrame:
    """Wald intervals on the log-odds of each class against the rest, taken to probabilities."""
    classes, predictor = fitted.model.classes, fitted.predictor
    links, errors = _gather(
        rows, links_with_gaps(fitted, _links), predictor, _forms(fitted, covariance.root)
    )
    labels: dict[str, object] = {}
    if predictor.family.by_class:
        labels["row"] = np.repeat(np.arange(len(links)), len(classes))
        labels["class"] = classes.tolist() * len(links)
    links, errors = predictor.family.event_sign(fitted.model.event) * links.ravel(), errors.ravel()
    if covariance.open_root is not None:
        of_prior = _gather(
            rows, links_with_gaps(fitted, _links), predictor, _forms(fitted, covariance.open_root)
        )[1]
        errors = beyond_prior(errors, of_prior.ravel())
    elif covariance.untested:
        errors = np.full(len(links), np.nan)
    half = reach(errors, level, covariance.df)
    ends = {"probability": expit(links), "low": expit(links - half), "high": expit(links + half)}
    return table_of({**labels, **ends, "link": links, "link_std_error": errors})


def row_diagnostics(fitted: Fitted) -> pl.DataFrame:
    """These rest on the model's own covariance, whatever errors the summary gives."""
    kept, unit = fitted.data.kept, fitted.sampling_unit
    most = np.inf if fitted.weight_kind == "sampling" else 1.0
    cases = changed(fitted.data.rows, partial(_one_case, most, fitted.class_factors / unit))
    influence, forms = (
        partial(_influence, fitted.model.event),
        _forms(fitted, fitted.with_prior(fitted.whitener)[0] * unit**0.5),
    )
    if fitted.fit.family.couples_rows:
        found = _within_sets(fitted, most)
    elif kept is not None and fitted.data.counts.table_rows:
        influence = partial(_of_counts, fitted.model.event, most, fitted.class_factors / unit)
        found, kept = _gather(fitted.data.rows, influence, fitted.predictor, forms), kept[::2]
    else:
        found = _gather(cases, influence, fitted.predictor, forms)
    probability, leverage, pearson, deviance, cook = found
    with np.errstate(divide="ignore", invalid="ignore"):
        standardized = deviance / np.sqrt(1 - leverage / (len(fitted.model.classes) - 1))
    return table_of(
        {
            "row": np.arange(len(leverage)) if kept is None else kept.astype(np.int64),
            "probability": probability,
            "leverage": leverage,
            "pearson_residual": pearson,
            "deviance_residual": deviance,
            "standardized_residual": standardized,
            "cooks_distance": cook / np.count_nonzero(fitted.estimated),
        }
    )


def _of_counts(
    event: int, most: float, factors: Floats, predictor: LinearPredictor, forms: Forms, block: Block
) -> Floats:
    rows = table_rows(block)
    assert rows.tally is not None
    (_, events, trials), (chances, pearson, deviance) = (
        rows.tally,
        counts.residuals(predictor, rows),
    )
    totals = np.minimum(rows.weights(), most) * (factors @ [trials - events, events])
    sign, scale = 2 * event - 1, totals / np.maximum(trials, 1)
    leverage = totals * chances.prod(axis=0) * forms(rows)[:, 0, 0]
    return _of_one_number(chances[event], leverage, sign * pearson * scale**0.5, deviance * scale)


def _within_sets(fitted: Fitted, most: float) -> Floats:
    """A row's leverage is the share of its variance, given its set, that the estimates take up."""
    predictor, unit, event = fitted.predictor, fitted.sampling_unit, fitted.model.event
    family, root = predictor.family, fitted.whitener * unit**0.5
    assert isinstance(family, Conditional)

    def of(block: Block) -> Floats:
        scores, weights = predictor.scores(block), np.minimum(block.weights(), most) / unit
        chances, alone = family.chances(scores, block), replace(block, weight=np.sign(weights))
        moves = family.curvature_times(predictor.projected(root, block)[:, 0], scores, alone)
        own = chances[block.codes, np.arange(block.n_rows)].clip(1e-300, 1)
        leverage = weights * (moves**2).sum(axis=0) / chances.prod(axis=0).clip(1e-300)
        pearson = np.where(block.codes == event, 1, -1) * np.sqrt(weights * (1 / own - 1))
        return _of_one_number(chances[event], leverage, pearson, -2 * weights * np.log(own))

    sizes, events = set_counts(whole := whole_sets(fitted.data.rows))
    order = by_set(whole, (events > 0) & (events < sizes))[0]
    return np.hstack(list(fitted.informative_rows.map(of)))[:, order.argsort()]


def _of_one_number(shown: Floats, leverage: Floats, pearson: Floats, deviance: Floats) -> Floats:
    cook = pearson**2 * leverage / (1 + 1e-14 - leverage) ** 2
    return np.array([shown, leverage, pearson, np.sign(pearson) * np.sqrt(deviance), cook])


def _one_case(most: float, class_factors: Floats, block: Block) -> Block:
    """A row of frequency 2 is two cases, and gets the diagnostics of either."""
    return replace(block, weight=np.minimum(block.weights(), most) * class_factors[block.codes])


def _gather(rows: Rows, statistic: PerRow, predictor: LinearPredictor, forms: Forms) -> Floats:
    return np.concatenate(list(rows.map(partial(_in_runs, statistic, predictor, forms))), axis=1)


def _in_runs(statistic: PerRow, predictor: LinearPredictor, forms: Forms, block: Block) -> Floats:
    count = predictor.family.n_predictors
    cells = count * (block.x.n_terms + 1 if isinstance(block.x, Dense) else count)
    return np.concatenate([statistic(predictor, forms, run) for run in runs(block, cells)], axis=1)


def _forms(fitted: Fitted, root: Floats) -> Forms:
    """V itself is the cheaper, where it keeps enough digits."""
    if fitted.is_delicate:
        return partial(_forms_by_root, fitted.predictor, root)
    return partial(_forms_by_matrix, fitted.predictor, root.T @ root)


def _forms_by_root(predictor: LinearPredictor, root: Floats, block: Block) -> Floats:
    pieces = runs(block, len(root) * predictor.family.n_predictors, shortest=64)
    parts = (predictor.projected(root, run) for run in pieces)
    return np.concatenate([np.einsum("rki,rji->ikj", part, part) for part in parts])


def _forms_by_matrix(predictor: LinearPredictor, matrix: Floats, block: Block) -> Floats:
    count, size = predictor.coef.shape
    out = np.empty((block.n_rows, count, count))
    if not isinstance(block.x, Dense):
        stored = with_constant(block.x, predictor.origin)
        quadratic_forms(stored.data, stored.indices, stored.indptr, matrix, out)
        return out
    design = written_out(block, predictor.origin).T
    for k in range(count):
        product = matrix[k * size :, k * size : (k + 1) * size] @ design
        product = product.reshape(count - k, *design.shape)
        out[:, k, k:] = out[:, k:, k] = np.einsum("kji,ji->ik", product, design)
    return out


def _links(predictor: LinearPredictor, forms: Forms, block: Block) -> Floats:
    """The log-odds and, by the delta method, their standard errors: each rows × predictors."""
    with np.errstate(invalid="ignore", over="ignore"):
        scores = predictor.scores(block).T
    if not np.isfinite(scores).all():
        refuse_values(block)
    links, variances = predictor.family.log_odds(scores, forms(block))
    return np.array([links, np.sqrt(variances.clip(0))])


def _influence(event: int, predictor: LinearPredictor, forms: Forms, block: Block) -> Floats:
    family, weights, covariances = predictor.family, block.weights(), forms(block)
    logs = posterior.log_probabilities(family.log_posteriors(predictor.scores(block)))
    own, identity = logs[np.arange(block.n_rows), block.codes], np.eye(family.n_predictors)
    curvature, residuals = predictor.curvature(block), (predictor.residuals(block) * weights).T
    columns = [family.curvature_times(q.copy(), curvature, block) for q in covariances.T]
    hats = np.array(columns).T
    # A row that alone fixes an estimate has leverage 1: its distance is huge, and no error.
    rests = identity * (1 + 1e-14) - hats
    if family.n_predictors == 1:
        shown, signs = logs[:, event], np.where(block.codes == event, 1.0, -1.0)
        moves = residuals / rests[:, 0]
    else:
        shown, signs = own, np.ones(len(own))
        moves = np.asarray(np.linalg.solve(rests, residuals[:, :, None])[:, :, 0])
    with np.errstate(over="ignore", invalid="ignore"):
        pearson = signs * np.sqrt(weights * np.expm1(-own))
    deviance = signs * np.sqrt(-2 * weights * own.clip(max=0))
    cook = np.vecdot(matvec(covariances, moves), moves)
    return np.array([np.exp(shown), np.trace(hats, axis1=1, axis2=2), pearson, deviance, cook])
