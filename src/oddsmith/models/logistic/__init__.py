"""Logistic regression, for two classes and more."""

from oddsmith.models.logistic.fit import fit_logistic
from oddsmith.models.logistic.result import LogisticFit
from oddsmith.models.logistic.settings import LogisticSettings

__all__ = ["LogisticFit", "LogisticSettings", "fit_logistic"]
