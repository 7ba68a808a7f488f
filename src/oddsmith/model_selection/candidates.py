"""The models that `compare` knows by name, the simplest first."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.additive import AdditiveSettings
from oddsmith.design.settings import TermSettings
from oddsmith.gaussian import GaussianSettings
from oddsmith.gaussian.search import GaussianSearch
from oddsmith.glm import LogisticSettings
from oddsmith.matrix.block import Block
from oddsmith.metrics.totals import Forecast, Scored
from oddsmith.model_selection.cross_validation import Candidate
from oddsmith.model_selection.tune import Search
from oddsmith.models.decision import DecisionOptions
from oddsmith.models.model import Fit
from oddsmith.models.spec import Spec
from oddsmith.resampling.loop import Fold
from oddsmith.typedefs import Floats

BASE_RATE = "base_rate"

SPECS: Mapping[str, Callable[[TermSettings], Spec[Fit]]] = {
    BASE_RATE: lambda terms: Spec(
        replace(terms, formula="1", features=None, categorical=()), LogisticSettings()
    ),
    "logistic": lambda terms: Spec(terms, LogisticSettings()),
    "ridge": lambda terms: Spec(terms, LogisticSettings(standardize=True), Search()),
    "lda": lambda terms: Spec(terms, GaussianSettings()),
    "naive_bayes": lambda terms: Spec(
        terms, GaussianSettings(covariance="per_class", shrinkage=1.0)
    ),
    "qda": lambda terms: Spec(terms, GaussianSettings(covariance="per_class")),
    "additive": lambda terms: Spec(terms, AdditiveSettings()),
    "gda": lambda terms: Spec(terms, GaussianSettings(), GaussianSearch()),
}


def usual_names(formula: object, missing: object) -> list[str]:
    """The additive model learns its own terms, so it does not go with a formula. Only logistic
    regressions are pooled over imputations."""
    if missing == "multiple":
        return [BASE_RATE, "logistic", "ridge"]
    return [name for name in SPECS if formula is None or name != "additive"]


def candidate_named(name: str, terms: TermSettings) -> Candidate:
    return base_rate if name == BASE_RATE else SPECS[name](terms)


def base_rate(fold: Fold, event: int, options: DecisionOptions | None) -> Scored:
    """The training side's class shares, for every row. It needs no terms, so it suits any X."""
    data, test = fold.encoded()
    rates, decision = data.counts.shares, None
    if options is not None:
        decision = options.decision(data.encoding.classes, event, rates, rates)
        rates = rates if decision.priors is None else decision.priors
    return Scored(test, partial(_constant_forecast, rates), decision)


def _constant_forecast(rates: Floats, block: Block) -> Forecast:
    losses = -np.log(np.maximum(rates, 1e-300))
    return Forecast(np.tile(rates, (block.n_rows, 1)), losses[block.codes])
