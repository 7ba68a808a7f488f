"""Until the estimators import from `inference.logistic`."""

from oddsmith.inference.logistic.summarize import summarize
from oddsmith.inference.logistic.summary import Summary

__all__ = ["Summary", "summarize"]
