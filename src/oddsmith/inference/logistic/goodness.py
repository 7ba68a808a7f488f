"""How well the whole model fits."""

import math
from collections.abc import Mapping

import numpy as np

from oddsmith.glm.finish import finish
from oddsmith.glm.matched import set_counts, whole_sets
from oddsmith.glm.solve import Start, maximize
from oddsmith.inference.logistic.counts import on_table_rows
from oddsmith.inference.logistic.fitted import Fitted


def fit_statistics(fitted: Fitted) -> Mapping[str, float]:
    """AIC and BIC count parameters against a true likelihood, so a penalty, class weights or
    sampling weights leave them NaN. Sampling weights are scaled to sum to the number of rows."""
    fit, counts, unit = fitted.model.fit, fitted.data.counts, fitted.sampling_unit
    sampling = fitted.weight_kind == "sampling"
    loglik, null = fitted.peak.loglik / unit, _null_loglik(fitted) / unit
    n_obs = float(counts.cases(sampling=sampling).sum())
    n_obs = int(n_obs) if n_obs.is_integer() else n_obs
    unknowns = math.nan if fit.method == "penalty" else int(np.count_nonzero(fitted.estimated))
    if fit.smoothing:  # Wiggles count by their effective degrees of freedom.
        first = 1 + fitted.model.encoding.schema.wiggles[0].start
        unknowns = int(np.count_nonzero(fitted.free[:, :first])) + sum(fit.smoothing.edf)
    charged = unknowns if fit.settings.class_weight is None and not sampling else math.nan
    statistics = {
        "n_obs": n_obs,
        "df_residual": n_obs * (fit.family.n_sloped - fit.family.n_reference) - unknowns,
        "loglik": loglik,
        "deviance": -2 * loglik,
        "null_deviance": -2 * null,
        "aic": 2 * charged - 2 * loglik,
        "bic": math.log(n_obs) * charged - 2 * loglik,
        "pseudo_r2": 1 - loglik / null if null else math.nan,
    }
    if fit.method == "firth":
        statistics["penalized_loglik"] = fitted.peak.value / unit
    if fit.family.couples_rows:
        statistics["null_loglik"] = null
        statistics["n_groups"] = int(np.count_nonzero(set_counts(whole_sets(fitted.data.rows))[0]))
    return on_table_rows(fitted, statistics) if counts.table_rows else statistics


def _null_loglik(fitted: Fitted) -> float:
    """That of the model with no slopes. It keeps the offset, and the intercept if there is one."""
    problem, intercept = fitted.whole, fitted.whole.settings.fit_intercept
    weights = problem.counts.weights
    if not (problem.has_offset or problem.family.couples_rows):
        shares = problem.counts.shares if intercept else 1 / len(weights)
        return float(weights @ np.log(np.where(weights > 0, shares, 1.0)))
    objective = problem.objective(aliased=np.ones(len(problem.origin), bool))
    if not intercept:
        return objective(problem.null_coef()).loglik
    proposal = maximize(problem, objective, Start(problem.null_coef()), 200)
    return finish(problem, objective, proposal).last.loglik
