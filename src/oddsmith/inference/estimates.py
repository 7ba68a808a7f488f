"""Until the estimators import from `inference.logistic`."""

from oddsmith.inference.logistic.estimates import Estimates

__all__ = ["Estimates"]
