"""Gaussian discriminant analysis: x given class k is normal, and Bayes' rule gives p(k | x)."""

from oddsmith.models.gaussian.estimation import fit_moments
from oddsmith.models.gaussian.fit import GaussianFit
from oddsmith.models.gaussian.fitting import fit_gaussian
from oddsmith.models.gaussian.gathering import block_moments
from oddsmith.models.gaussian.moments import Moments
from oddsmith.models.gaussian.settings import GaussianSettings, Plan, plan_moments

__all__ = [
    "GaussianFit",
    "GaussianSettings",
    "Moments",
    "Plan",
    "block_moments",
    "fit_gaussian",
    "fit_moments",
    "plan_moments",
]
