"""The solvers' iterates, their suboptimality, and the log-likelihood around them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.design.dataset import Dataset
from oddsmith.errors import ParameterError, suggestion
from oddsmith.glm import LogisticFit
from oddsmith.glm.problem import Problem
from oddsmith.glm.result import Iteration
from oddsmith.inference.logistic.estimates import INTERCEPT
from oddsmith.model_selection.scorers import score_each
from oddsmith.models.model import Model
from oddsmith.typedefs import Floats

_RESOLUTION = 1e-15  # Of a mean log-likelihood, in float64.
_GRID = 45


class Surface(NamedTuple):
    x: Floats
    y: Floats
    drop: Floats  # y × x: how far the mean log-likelihood is below the grid's highest.
    sampled: bool


def suboptimality(models: Mapping[str, Model[LogisticFit]]) -> dict[str, Floats]:
    """At each step on all rows, how far the mean log-likelihood was from that at the optimum."""
    runs = {name: _steps(name, model.fit) for name, model in models.items()}
    top = best_model(list(models.values())).fit.history[-1].mean_loglik
    return {
        name: np.maximum([abs(top - step.mean_loglik) for step in steps], _RESOLUTION)
        for name, steps in runs.items()
    }


def best_model(models: Sequence[Model[LogisticFit]]) -> Model[LogisticFit]:
    """The model that came nearest to the optimum."""
    return max(models, key=lambda model: (model.fit.converged, model.fit.history[-1].mean_loglik))


def coefficient_positions(model: Model[LogisticFit], named: Sequence[str] | None) -> dict[str, int]:
    """Two coefficients by name: those given, or the first two slopes, or the intercept and one."""
    names = [INTERCEPT, *model.encoding.schema.names]
    if len(model.classes) > 2 or model.fit.settings.key != "logistic":
        raise ParameterError(
            "Paths are drawn for a logistic fit of two classes. Use `plot.convergence` for others."
        )
    named = names[:3][-2:] if named is None else named
    if isinstance(named, str) or len(named) != 2 or named[0] == named[1]:
        raise ParameterError(f"Name two different terms, not {named!r}.")
    for name in named:
        if name not in names:
            raise ParameterError(f"`{name}` is not a term of the model. {suggestion(name, names)}")
    return {name: names.index(name) for name in named}


def paths(models: Mapping[str, Model[LogisticFit]], positions: Sequence[int]) -> dict[str, Floats]:
    """2 × steps: the two coefficients at each step of each model."""
    if len({tuple(model.encoding.schema.names) for model in models.values()}) > 1:
        raise ParameterError("These models have different terms. Fit them to the same columns.")
    found = {}
    for name, model in models.items():
        if _steps(name, model.fit)[0].coef is None:
            raise ParameterError(
                f"`{name}` is too large to keep its coefficients at each step. Fit fewer columns, "
                "or use `plot.convergence`."
            )
        path = np.array([step.coef for step in model.fit.history])[:, 0, positions]
        found[name] = path[np.isfinite(path).all(axis=1)].T
    return found


def surface(
    model: Model[LogisticFit], data: Dataset, positions: Sequence[int], seen: Floats
) -> Surface:
    """The likelihood around the 2 × n points `seen`, with other coefficients as in the model."""
    problem, coef = Problem.of(model.fit.as_fitted(data), model.fit.settings), model.fit.coef
    low, high = seen.min(axis=1), seen.max(axis=1)
    extra = 0.3 * np.where(high > low, high - low, np.maximum(np.abs(high), 1e-3))
    x, y = np.linspace(low - extra, high + extra, _GRID).T
    grid = np.tile(coef, (_GRID**2, 1, 1))
    grid[:, 0, positions] = np.reshape(np.meshgrid(x, y), (2, -1)).T
    rows = problem.samples[-1].rows if problem.samples else problem.rows
    mean = score_each("neg_log_loss", problem.family, grid, rows, problem.counts.weights, 1)
    height = mean.reshape(_GRID, _GRID)
    return Surface(x, y, height.max() - height, bool(problem.samples))


def _steps(name: str, fit: LogisticFit) -> list[Iteration]:
    if not fit.history:
        raise ParameterError(
            f"`{name}` has no history, as after `load` or `partial_fit`. Draw it after `fit`."
        )
    return [step for step in fit.history if step.rows == fit.history[-1].rows]
