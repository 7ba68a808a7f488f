"""The additive logistic model: a curve for each number, shrunk levels, and tables for pairs."""

from oddsmith.additive.result import AdditiveFit, Effect
from oddsmith.additive.settings import AdditiveSettings

__all__ = ["AdditiveFit", "AdditiveSettings", "Effect"]
