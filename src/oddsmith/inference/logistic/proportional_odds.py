"""An ordinal fit's cut points, and the test that one set of slopes serves every cut.

One step of Fisher scoring from the estimates gives each cut slopes of its own. Wald's test that
they are equal is then the score test, and it takes a sandwich as any other estimate does.

Peterson and Harrell (1990), Partial proportional odds models for ordinal response variables. Boos
(1992), On generalized score tests.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from oddsmith.glm.families import Ordinal
from oddsmith.glm.families.ordinal import cumulative
from oddsmith.inference.logistic.covariance import CoefCovariance, covariance
from oddsmith.inference.logistic.estimates import cutpoints, table_of
from oddsmith.inference.logistic.fitted import Fitted
from oddsmith.inference.logistic.joint_tests import hypotheses
from oddsmith.inference.logistic.pooling import PooledFitted, rubin
from oddsmith.inference.logistic.term_table import contrasts
from oddsmith.inference.wald import untested
from oddsmith.linalg import Root, span
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Sums
from oddsmith.typedefs import Floats

ALL = "(All terms)"
_MOST_TESTED = 2_000  # Cuts × terms.


def cutpoint_table(fitted: Fitted, errors: CoefCovariance | None, level: float) -> pl.DataFrame:
    known, size = cutpoints(fitted.model), fitted.coef.shape[1]
    values = known["estimate"].to_numpy()
    columns = untested(values)
    if errors is not None:
        rows = -cumulative(contrasts(fitted, size * np.arange(len(values))))
        columns = errors.wald(values, rows, level)
    return known.hstack(table_of({name: columns[name] for name in ("std_error", "low", "high")}))


def why_untested(fitted: Fitted) -> str | None:
    if fitted.problem.family.n_predictors < 2 or not fitted.free[-1, 1:].any():
        return "with one cut or no terms, there is nothing to test"
    if fitted.fit.method != "likelihood" or fitted.separated:
        return "the test needs the maximum-likelihood estimates"
    if fitted.coef.size > _MOST_TESTED:
        return f"it takes up to {_MOST_TESTED:,} cuts × terms, and there are {fitted.coef.size:,}"
    return None


def score_tests(fitted: Fitted, errors: CoefCovariance) -> pl.DataFrame:
    """Of all terms at once, then of each variable while the others have slopes for each cut."""
    if isinstance(fitted, PooledFitted):
        steps = [_step(one, errors) for one in fitted.each()]
        step, errors = np.mean([step for step, _ in steps], axis=0), rubin(steps, 1e9)
    else:
        step, errors = _step(fitted, errors)
    variables = hypotheses(fitted.model.encoding.schema)
    tested = {ALL: range(fitted.data.width), **(variables if len(variables) > 1 else {})}

    def test(terms: Sequence[int]) -> tuple[int, float, float]:
        chosen = np.zeros(fitted.coef.shape, bool)
        chosen[:-1, 1:][:, list(terms)] = True
        if not len(own := np.flatnonzero(chosen.ravel() & errors.root.any(axis=0))):
            return 0, np.nan, np.nan
        rows = np.zeros((len(own), len(step)))  # Any basis gives the same test.
        rows[:, own] = Root.of(errors.root[:, own]).cholesky().inverse_lower
        return len(own), *errors.joint_test(rows @ step, rows)

    df, statistic, p_value = map(np.array, zip(*map(test, tested.values()), strict=True))
    return table_of({"variable": [*tested], "df": df, "statistic": statistic, "p_value": p_value})


def _step(fitted: Fitted, errors: CoefCovariance) -> tuple[Floats, CoefCovariance]:
    """The flattened step, and its covariance of the same kind as the estimates'."""
    problem, (count, size) = fitted.problem, fitted.coef.shape
    assert isinstance(problem.family, Ordinal)
    gradient, by_cut = problem.rows.sum(
        partial(_score_and_information, problem.family, fitted.coef, problem.origin)
    )
    to_cuts = np.kron(cumulative(np.eye(count)), np.diag(fitted.free[-1]))
    whitener = span(to_cuts.T @ by_cut.reshape(count * size, -1) @ to_cuts).whitening
    relaxed = copy(fitted)
    vars(relaxed)["whitener"] = whitener
    found = covariance(relaxed, errors.kind)
    return whitener @ gradient.ravel() @ whitener, replace(found, notes=())


def _score_and_information(
    family: Ordinal, coef: Floats, origin: Floats, block: Block
) -> Sums[Floats, Floats]:
    """The gradient over all predictors' slopes, and the expected information over each cut's.

    With f = F·(1 − F) at the cuts, class k adds (fₖ₋₁·eₖ₋₁ − fₖ·eₖ)² / pₖ.
    """
    scores, weights = block.scores(coef, origin), block.weights()
    chances = np.maximum(family.probabilities(scores)[family.order], 1e-300)
    rates = chances.cumsum(axis=0)[:-1] * chances[::-1].cumsum(axis=0)[-2::-1]
    out = np.zeros(2 * coef.shape)
    for k, rate in enumerate(rates):
        own = rate / chances[k] + rate / chances[k + 1]
        out[k, :, k] = block.x.sandwich(weights * rate * own, origin)
        if k:
            shared = block.x.sandwich(weights * rates[k - 1] * rate / chances[k], origin)
            out[k, :, k - 1] = out[k - 1, :, k] = -shared
    family.to_residuals(scores, block)
    return Sums((block.x.rmatvec(scores, origin), out))
