"""Gaussian discriminant analysis as a `Method`: its checked options, and their fits."""

import math
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from oddsmith.checks import check_choice, check_count, check_flag, check_fraction, check_positive
from oddsmith.design.dataset import Dataset
from oddsmith.design.settings import GapRule
from oddsmith.errors import ParameterError
from oddsmith.gaussian.fit import fit_transformed
from oddsmith.gaussian.result import GaussianFit
from oddsmith.models.costs import complete_priors
from oddsmith.models.model import Fit, Model
from oddsmith.models.spec import Run
from oddsmith.options import GaussianOptions, Settings
from oddsmith.typedefs import Floats, Labels, Priors


@dataclass(kw_only=True)
class GaussianSettings(GaussianOptions, Settings):
    gap_rule: ClassVar[GapRule] = "marginal"
    is_conditional: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_choice("covariance", self.covariance, ("shared", "per_class"))
        check_flag("unbiased", self.unbiased)
        if self.shrinkage is not None:
            _check_fraction_or_auto("shrinkage", self.shrinkage)
        _check_fraction_or_auto("pooling", self.pooling)
        if self.pooling != 0 and not self.per_class:
            raise ParameterError(
                "pooling moves each class's own covariance toward the shared one. "
                'Use it with covariance="per_class".'
            )
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        check_flag("power_transform", self.power_transform)
        check_positive("temperature", self.temperature)
        check_positive("dof", self.dof, infinite=True)
        if self.dof <= 2:
            raise ParameterError(
                f"dof must be above 2, not {self.dof:g}: with fewer, a t has no covariance to fit. "
                "3 gives very heavy tails."
            )
        if self.priors is not None:
            self.priors = _plain_priors(self.priors)

    def fit(self, data: Dataset, run: Run) -> GaussianFit:
        return fit_transformed(data, self, scores_only=run.in_fold)

    def partial_fit(self, batch: Dataset, earlier: Model[Fit] | None, _run: Run) -> GaussianFit:
        return fit_transformed(batch, self, cast("Model[GaussianFit] | None", earlier))

    @property
    def per_class(self) -> bool:
        return self.covariance == "per_class"

    @property
    def has_tails(self) -> bool:
        """Whether a t takes the normal's place."""
        return self.dof < math.inf

    def class_priors(self, classes: Labels, weights: Floats) -> Floats:
        """One prior a class. A class that has no rows yet gets none."""
        if self.priors is None:
            return weights / float(weights.sum())
        priors = complete_priors(self.priors, classes, np.maximum(weights, 1e-300)) * (weights > 0)
        return priors / float(priors.sum())


def _check_fraction_or_auto(name: str, value: object) -> None:
    if isinstance(value, str):
        check_choice(name, value, ("auto",))
    else:
        check_fraction(name, value)


def _plain_priors(priors: Priors) -> Priors:
    try:
        if hasattr(priors, "items"):
            return {label: float(value) for label, value in priors.items()}
        return tuple(float(value) for value in priors)
    except (TypeError, ValueError):
        raise ParameterError(
            f"priors must be a mapping or a sequence of probabilities, not {priors!r}."
        ) from None
