"""Probabilistic classification: logistic regression, Gaussian discriminants, Bayes decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oddsmith import forks  # noqa: F401  It must be there before any fork.
from oddsmith.errors import (
    ConvergenceWarning,
    DataError,
    DataWarning,
    ExportError,
    MissingExtraError,
    ModelFileError,
    OddsmithError,
    OddsmithWarning,
    OutputError,
    ParameterError,
    SeparationError,
    SeparationWarning,
)

if TYPE_CHECKING:
    from oddsmith.estimators.additive import AdditiveLogisticRegression
    from oddsmith.estimators.comparison import compare
    from oddsmith.estimators.decision import BayesDecision
    from oddsmith.estimators.designs import ConditionalLogisticRegression, OrdinalRegression
    from oddsmith.estimators.evaluation import estimate_priors, evaluate
    from oddsmith.estimators.export import to_onnx, to_sql
    from oddsmith.estimators.gaussian import GaussianDiscriminantAnalysis
    from oddsmith.estimators.gaussian_tuning import GaussianDiscriminantAnalysisCV
    from oddsmith.estimators.logistic import LogisticRegression
    from oddsmith.estimators.monitoring import monitor
    from oddsmith.estimators.persistence import load, save
    from oddsmith.estimators.report import report
    from oddsmith.estimators.screening import screen
    from oddsmith.estimators.tuning import LogisticRegressionCV, logistic_path
    from oddsmith.estimators.validation import validate
    from oddsmith.io.data_file import DataFile

__version__ = "0.2.0"

# Loaded on first use, so that the command never pays for importing scikit-learn.
_HOMES = {
    "DataFile": "io.data_file",
    "AdditiveLogisticRegression": "estimators.additive",
    "BayesDecision": "estimators.decision",
    "GaussianDiscriminantAnalysis": "estimators.gaussian",
    "GaussianDiscriminantAnalysisCV": "estimators.gaussian_tuning",
    "LogisticRegression": "estimators.logistic",
    "LogisticRegressionCV": "estimators.tuning",
    "OrdinalRegression": "estimators.designs",
    "ConditionalLogisticRegression": "estimators.designs",
    "logistic_path": "estimators.tuning",
    "compare": "estimators.comparison",
    "estimate_priors": "estimators.evaluation",
    "evaluate": "estimators.evaluation",
    "load": "estimators.persistence",
    "monitor": "estimators.monitoring",
    "screen": "estimators.screening",
    "report": "estimators.report",
    "save": "estimators.persistence",
    "to_onnx": "estimators.export",
    "to_sql": "estimators.export",
    "validate": "estimators.validation",
}

__all__ = [
    "AdditiveLogisticRegression",
    "BayesDecision",
    "ConditionalLogisticRegression",
    "ConvergenceWarning",
    "DataError",
    "DataFile",
    "DataWarning",
    "ExportError",
    "GaussianDiscriminantAnalysis",
    "GaussianDiscriminantAnalysisCV",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MissingExtraError",
    "ModelFileError",
    "OddsmithError",
    "OddsmithWarning",
    "OrdinalRegression",
    "OutputError",
    "ParameterError",
    "SeparationError",
    "SeparationWarning",
    "compare",
    "estimate_priors",
    "evaluate",
    "load",
    "logistic_path",
    "monitor",
    "report",
    "save",
    "screen",
    "to_onnx",
    "to_sql",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("oddsmith.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")
    return getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "plot"]
