"""Scores of many fits on the same held-out rows, under scikit-learn's names. Higher is better."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from oddsmith.checks import check_choice
from oddsmith.glm.families import Family
from oddsmith.glm.many_fits import scores_of_each
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Rows
from oddsmith.metrics.totals import Forecast, Scored, Totals, judge
from oddsmith.models import posterior
from oddsmith.models.model import Model
from oddsmith.resampling.loop import Fold
from oddsmith.typedefs import Floats

ModelScorer: TypeAlias = Callable[[Model[Any]], float]
# A built-in score's name, or what gives a fold the scorer of its held-out rows.
Scoring: TypeAlias = str | Callable[[Fold], ModelScorer]


def _mean(values: Floats) -> float:
    """Over the classes for which there is a value."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else np.nan


def _recalls(totals: Totals) -> Floats:
    recalls: Floats = totals.confusion.diagonal() / totals.confusion.sum(axis=1)
    return recalls


def _precisions(totals: Totals) -> Floats:
    precisions: Floats = totals.confusion.diagonal() / totals.confusion.sum(axis=0)
    return np.nan_to_num(precisions)


def _f1s(totals: Totals) -> Floats:
    confusion = totals.confusion
    scores: Floats = 2 * confusion.diagonal() / (confusion.sum(axis=0) + confusion.sum(axis=1))
    return scores


def _auc(totals: Totals) -> float:
    return _mean(np.array([tally.ranking().auc() for tally in totals.tallies.values()]))


def _average_precision(totals: Totals) -> float:
    return _mean(np.array([t.ranking().average_precision() for t in totals.tallies.values()]))


# Each takes the totals and the event's position.
_SCORES: dict[str, Callable[[Totals, int], float]] = {
    "neg_brier_score": lambda totals, _: -totals.brier,
    "accuracy": lambda totals, _: totals.accuracy,
    "balanced_accuracy": lambda totals, _: _mean(_recalls(totals)),
    "precision": lambda totals, event: _precisions(totals)[event],
    "recall": lambda totals, event: _recalls(totals)[event],
    "f1": lambda totals, event: _f1s(totals)[event],
    "f1_macro": lambda totals, _: _mean(_f1s(totals)),
    "roc_auc": lambda totals, _: _auc(totals),
    "roc_auc_ovr": lambda totals, _: _auc(totals),
    "average_precision": lambda totals, _: _average_precision(totals),
}
BUILT_IN = ("neg_log_loss", *_SCORES)
_RANKED = ("roc_auc", "roc_auc_ovr", "average_precision")
_MOST_PREDICTORS = 32  # Scored in one read, which bounds a block's temporaries.


def check_scoring(scoring: object) -> None:
    if not callable(scoring):
        check_choice("scoring", scoring, BUILT_IN)


def score_each(
    scoring: str, family: Family, coefs: Floats, rows: Rows, weights: Floats, event: int
) -> Floats:
    """The score of each of fits × predictors × (1 + terms) coefficients, or NaN.

    `weights` is each class's total weight in the rows.
    """
    if not weights.any():
        return np.full(len(coefs), np.nan)
    if scoring == "neg_log_loss":
        logliks: Floats = rows.sum(partial(_logliks, family, coefs))
        return logliks / float(weights.sum())
    if scoring in _RANKED:
        totals = (
            Scored(rows, partial(_forecast, family, c)).totals(len(weights), event) for c in coefs
        )
    else:
        totals = (rows.sum(partial(_unranked_totals, family, coef)) for coef in coefs)
    with np.errstate(invalid="ignore"):
        return np.array([_SCORES[scoring](total, event) for total in totals])


def _logliks(family: Family, coefs: Floats, block: Block) -> Floats:
    origin, step = np.zeros(coefs.shape[2] - 1), max(_MOST_PREDICTORS // coefs.shape[1], 1)
    return np.array(
        [
            family.to_residuals(scores, block)
            for first in range(0, len(coefs), step)
            for scores in scores_of_each(coefs[first : first + step], origin, block)
        ]
    )


def _forecast(family: Family, coef: Floats, block: Block) -> Forecast:
    """Without the rows' log losses, which none of the other scores reads."""
    scores = block.scores(coef, np.zeros(coef.shape[1] - 1))
    return Forecast(posterior.probabilities(family.log_posteriors(scores)), np.zeros(block.n_rows))


def _unranked_totals(family: Family, coef: Floats, block: Block) -> Totals:
    return judge(block, _forecast(family, coef, block), None, {})[0]
