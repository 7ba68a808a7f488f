"""Class rates in unlabelled rows, when only the rates differ from training.

With Lₖ = pₖ/rₖ a row's posterior over the rate that the model carries, the estimate maximises
Σ w·log(Σₖ πₖLₖ). That is the fixed point of EM; Newton steps reach it in a few passes, where EM can
need thousands.

Saerens, Latinne and Decaestecker (2002), Adjusting the outputs of a classifier to new a priori
probabilities, Neural Computation.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.errors import ConvergenceWarning, DataError
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import Rows, Sums, changed
from oddsmith.models import posterior
from oddsmith.models.costs import check_carried
from oddsmith.models.model import Fit, Model, finite_scores
from oddsmith.notices import warn
from oddsmith.typedefs import Floats, Label, Labels

_MOST_PASSES = 200
_TOLERANCE = 1e-10
_SMALLEST_RATE = 1e-12  # An absent class keeps this, so that the result is valid as priors.
_VAGUE = 0.5


def estimate_rates(model: Model[Fit], rows: Rows) -> dict[Label, float]:
    """Each class's rate among the rows."""
    scored = changed(rows, partial(_scored, model.fit))
    return rates_from_probabilities(
        scored, model.classes, model.fit.class_rates, model.encoding.options.weight_kind
    )


def rates_from_probabilities(
    rows: Rows, classes: Labels, carried: Floats, weight_kind: str = "auto"
) -> dict[Label, float]:
    """The same from rows whose columns are posteriors under the rates `carried`."""
    check_carried(classes, carried)
    rates, step, best = carried, np.zeros(len(classes)), -np.inf
    for _ in range(_MOST_PASSES):
        counts, total, products = rows.sum(partial(_likelihood_sums, (rates + step) / carried))
        if not (weight := float(counts.weights[0])):
            raise DataError("There are no rows of positive weight to estimate class rates from.")
        if (loglik := total / weight) < best - 1e-14:
            step /= 2
            continue
        rates, best = rates + step, loglik
        step = _newton_rates(rates, products / weight) - rates
        if np.abs(step).max() < _TOLERANCE:
            break
    else:
        warn("The class rates had not settled, so they are approximate.", ConvergenceWarning)
    unit = counts.unit(weight_kind)
    _warn_if_vague(rates, weight / unit, products / unit)
    return dict(zip(classes.tolist(), (rates + step).tolist(), strict=True))


def _likelihood_sums(ratios: Floats, block: Block) -> Sums[ClassCounts, float, Floats]:
    """With q a row's posterior under the trial rates: Σw, the log-likelihood, and Σ w·qqᵀ."""
    weight, joint = block.weights(), np.multiply(block.x.array().T, ratios[:, None], order="C")
    evidence = joint.sum(axis=0)
    joint *= np.sqrt(weight) / evidence
    counts = ClassCounts.of(replace(block, y=np.zeros(block.n_rows, np.int16)), 1)
    return Sums((counts, float(weight @ np.log(evidence)), joint @ joint.T))


def _scored(fit: Fit, block: Block) -> Block:
    return replace(block, x=Dense.of(posterior.probabilities(finite_scores(fit, block))))


def _newton_rates(rates: Floats, mean_products: Floats) -> Floats:
    """Maximise the quadratic model of mean log-likelihood − Σπ, whose optimum has Σπ = 1."""
    from scipy.optimize import nnls

    curvature = mean_products / np.outer(rates, rates)
    gradient = curvature @ rates - 1
    curvature += np.diag(1e-10 * curvature.diagonal() + 1e-10)
    floor = np.maximum(rates / 100, _SMALLEST_RATE)  # At 0 a row's likelihood could vanish.
    root = np.linalg.cholesky(curvature)
    target = np.linalg.solve(root, gradient) + root.T @ (rates - floor)
    moved: Floats = floor + nnls(root.T, target)[0]
    return moved / float(moved.sum())


def _warn_if_vague(rates: Floats, weight: float, products: Floats) -> None:
    """Warn if a move of two standard errors would change some rate by more than a half."""
    information, present = products / np.outer(rates, rates), rates > 1e-6
    centring = np.eye(present.sum()) - 1 / present.sum()
    curvatures = np.linalg.eigvalsh(centring @ information[np.ix_(present, present)] @ centring)[1:]
    # Raising an absent class's rate costs likelihood at once, and not only by its square.
    slopes = weight - information @ rates
    rising = slopes * _VAGUE + (information.diagonal() + 2 * slopes - weight) * _VAGUE**2 / 2
    drops = np.r_[curvatures * _VAGUE**2 / 2, rising[~present]]
    if drops.min() < 2:
        warn(
            "These rows say little about the class rates: there are too few of them, or the model "
            "barely tells the classes apart. Do not rely on the estimate."
        )
