"""Each training row's posterior under the fit to the others. Priors and any transform are kept.

Where there is no closed form (shrinkage between 0 and 1 moves every variance, and a row may be all
that keeps a covariance regular), the fit is made again from its moments, less the row.

With gaps, few rows are fitted again by EM. Of many, the row's expected moments are taken out, and
the other rows' gaps stay filled as they were.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.design.dataset import Dataset, Encoding
from oddsmith.gaussian.covariance import Full, LowRank, SquareRoot
from oddsmith.gaussian.downdates import Deletion, Formula, closed_form
from oddsmith.gaussian.em import Em, sorting
from oddsmith.gaussian.estimation import fit_moments
from oddsmith.gaussian.expectation import Filler, completed
from oddsmith.gaussian.gathering import block_moments
from oddsmith.gaussian.marginal import ClassDistances
from oddsmith.gaussian.patterns import Touched, unknown_terms
from oddsmith.gaussian.result import GaussianFit
from oddsmith.kernels.threads import single_threaded_blas
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import slices
from oddsmith.matrix.outputs import fill_rows
from oddsmith.matrix.rows import ChangedRows, MemoryRows, gathered
from oddsmith.models import posterior
from oddsmith.models.model import refuse_other_rows
from oddsmith.notices import collecting, showing_progress
from oddsmith.typedefs import Floats

_MOST_REFITTED, _MOST_REFIT_WORK = 1000, 1e9  # Rows, and (rows × terms)².


def leave_one_out(fit: GaussianFit, data: Dataset) -> Floats:
    """Rows × classes posteriors. Of a row with a frequency above 1, one copy is left out."""
    refuse_other_rows(fit.mismatch(data))
    if fit.transform is not None:
        data, fit = (
            replace(data, rows=ChangedRows(data.rows, fit.transform)),
            fit.with_transform(None),
        )
    case = data.case_weight
    if data.has_sampling_weights:
        data = data.in_units_of(float(data.counts.weights.sum() / fit.moments.weights.sum()))
    if fit.gaps is not None and fit.touched is not None:
        with single_threaded_blas():
            return _with_gaps(fit, fit.touched, data, case)
    whole = gathered(data.rows) if fit.moments.form is LowRank else None
    refit = partial(_refitted, fit, data.encoding, whole, case)
    with single_threaded_blas():
        return fill_rows(data.rows, len(fit.priors), partial(_write, fit, case, refit))


def _with_gaps(fit: GaussianFit, touched: Touched, data: Dataset, case: float) -> Floats:
    n_rows, form = data.rows.n_rows, fit.moments.form
    is_few = n_rows <= _MOST_REFITTED and (n_rows * data.width) ** 2 <= _MOST_REFIT_WORK
    if form is not LowRank and not is_few:
        write = partial(_write_with_gaps, fit, touched, data.encoding, case)
        return fill_rows(data.rows, len(fit.priors), write)
    whole, out = gathered(data.rows), np.empty((n_rows, len(fit.priors)))
    settings = replace(fit.settings, pooling=fit.pooling)
    plan = fit.moments.plan._replace(form=Full if form is SquareRoot else form)
    for row in range(n_rows):
        weight = whole.weights().copy()
        weight[row] -= min(weight[row], case)
        others = replace(data, rows=MemoryRows([rest := replace(whole, weight=weight)]))
        with collecting(), showing_progress(None):
            other = Em(others, touched, sorting(others, plan, touched)(rest)).fit(settings)
        out[row] = _posteriors(other, fit.priors, whole.cut(row, row + 1))
    return out


def _write_with_gaps(
    fit: GaussianFit, touched: Touched, encoding: Encoding, case: float, block: Block, out: Floats
) -> None:
    """Each row is left out as EM completed it. An offset takes back what its fills would tell."""
    if fit.shrinkage and not fit.settings.shrinkage:
        fit = fit.amended(replace(fit.settings, shrinkage="auto"), fit.priors, fit.tail)
    filled = completed(Filler.of(fit.normals), touched, block)
    with_gaps, without = (posterior.log_probabilities(fit.scores(b)).T for b in (block, filled))
    weight = block.weights() * ~unknown_terms(block, touched).all(axis=0)
    filled = replace(filled, weight=weight, offset=with_gaps - without)
    _write(fit, case, partial(_refitted, fit, encoding, None, case), filled, out)


def _write(
    fit: GaussianFit, case: float, refit: Callable[[Block], Floats], block: Block, out: Floats
) -> None:
    out[:] = np.nan
    if formula := closed_form(fit):
        for run in slices(block.n_rows, block.x.n_terms // 2 + 4):
            out[run] = _by_formula(fit, case, formula, block.cut(run.start, run.stop))
    for row in np.flatnonzero(np.isnan(out[:, 0])).tolist():
        out[row] = refit(block.cut(row, row + 1))


def _by_formula(fit: GaussianFit, case: float, formula: Formula, block: Block) -> Floats:
    scores = np.full((len(fit.priors), block.n_rows), np.nan)
    for k in np.flatnonzero(np.bincount(block.codes)).tolist():
        weight, ours = fit.moments.weights[k], np.flatnonzero(block.codes == k)
        if fit.moments.rows[k] > 1 and weight > 2 * fit.settings.unbiased:
            removed = np.minimum(block.weights()[ours], case)
            deviations = np.subtract(block.x.take(ours).array(), fit.normals.means[k], order="C")
            left = Deletion(k, deviations, removed, weight / (weight - removed))
            found = ClassDistances(*formula(fit.normals, left), fit.normals.dimensions)
            scores[:, ours] = fit.joint(found)
    if block.offset is not None:
        scores += block.offset
    unknown = np.isnan(scores).any(axis=0)
    scores[:, unknown] = 0
    out = posterior.probabilities(scores)
    out[unknown] = np.nan
    return out


def _refitted(
    fit: GaussianFit, encoding: Encoding, whole: Block | None, case: float, row: Block
) -> Floats:
    """A low-rank root cannot lose a row quickly, so wide data comes `whole`."""
    removed, plan = np.minimum(row.weights(), case), fit.moments.plan
    if whole is None:
        part = block_moments(plan, replace(row, weight=removed))
        moments = fit.moments - replace(part, rows=part.rows * (row.weights()[0] <= case))
    else:
        weight = whole.weights().copy()
        weight[row.start - whole.start] -= removed[0]
        moments = block_moments(plan, replace(whole, weight=weight))
    with collecting():  # The fit to all rows has said what there is to say.
        other = fit_moments(moments, replace(fit.settings, pooling=fit.pooling), encoding)
    return _posteriors(other, fit.priors, row)


def _posteriors(fit: GaussianFit, priors: Floats, row: Block) -> Floats:
    scores = fit.amended(fit.settings, priors * (fit.moments.weights > 0), fit.tail).scores(row)
    if row.offset is not None:
        scores = posterior.log_probabilities(scores).T + row.offset
    return posterior.probabilities(scores)
