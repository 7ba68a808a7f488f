"""The solvers at work."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from oddsmith.errors import counted
from oddsmith.glm import LogisticFit
from oddsmith.io.inputs import Inputs
from oddsmith.kernels.threads import thread_count
from oddsmith.models.model import Model
from oddsmith.plot import style
from oddsmith.plot.arguments import Estimators, model_of_kind, named_models
from oddsmith.plot.text import compact, short
from oddsmith.present.drawing import iterates
from oddsmith.typedefs import Data, Vector

_MOST_MARKED = 60  # Steps. More markers than this run together.


def convergence(models: Estimators, *, ax: Axes | None = None) -> Axes:
    """How far each step of each solver was from the optimum, on a log scale.

    Parameters
    ----------
    models : logistic regression, list of them, or mapping from name to one
        Fitted to the same rows.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [0, 1, 0, 1]
    >>> models = [LogisticRegression(solver=s).fit(X, y) for s in ("newton", "gradient_ascent")]
    >>> ax = plot.convergence(models)
    """
    named = _logistic_models(models)
    distances, ax = iterates.suboptimality(named), style.axes(ax)
    key: style.Key = []
    for position, (name, distance) in enumerate(distances.items()):
        (drawn,) = ax.plot(distance, **_look(position, len(distance)))
        key.append((_label(name, named[name].fit), drawn))
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    ax.set_ylim(low, high * (high / low) ** (0.09 * min(len(key), 5)))  # Room for the legend.
    style.log_ticks(ax.yaxis)
    if max(map(len, distances.values())) > _MOST_MARKED:
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set_xlim(left=-0.15)
        ax.xaxis.set_major_formatter(FuncFormatter(compact))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.legend(ax, key, "upper right")
    note = "The gap is in mean log-likelihood."
    return style.finish(ax, "Convergence", note, x="Steps on all rows", y="Gap to the optimum")


def solver_paths(
    models: Estimators,
    X: Data,
    y: Vector | None = None,
    *,
    terms: Sequence[str] | None = None,
    sample_weight: Vector | None = None,
    offset: Vector | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The solvers' steps in two coefficients, over the contours of the log-likelihood.

    Parameters
    ----------
    models : logistic regression, list of them, or mapping from name to one
        Of two classes, and small enough that `history_` holds coefficients.
    X, y, sample_weight, offset
        The rows that they were fitted to.
    terms : two names, optional
        By default the first two slopes, or `"(Intercept)"` and the only slope.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [0, 1, 0, 1]
    >>> models = [LogisticRegression(solver=s).fit(X, y) for s in ("newton", "gradient_ascent")]
    >>> ax = plot.solver_paths(models, X, y)
    """
    named = _logistic_models(models)
    chosen = iterates.coefficient_positions(next(iter(named.values())), terms)
    paths = iterates.paths(named, positions := list(chosen.values()))
    best = iterates.best_model(list(named.values()))
    data = best.labelled(Inputs(X, y, sample_weight, offset), thread_count(), as_fitted=True)
    surface, ax = (
        iterates.surface(best, data, positions, np.hstack([*paths.values()])),
        style.axes(ax),
    )
    if surface.drop.any():
        levels = surface.drop.max() * np.linspace(0.06, 1, 13) ** 2
        ax.contour(
            surface.x, surface.y, surface.drop, levels, colors="#BBBBBB", linewidths=0.7, zorder=1
        )
    key: style.Key = []
    for position, (name, path) in enumerate(paths.items()):
        (drawn,) = ax.plot(*path, **_look(position, path.shape[1]))
        key.append((_label(name, named[name].fit), drawn))
    ax.plot(*best.fit.coef[0, positions], "*", color=style.INK, ms=13, mec="white", zorder=4)
    ax.grid(False)
    ax.locator_params(nbins=6)
    style.legend(ax, key)
    note = f"Log-likelihood{' of a sample' if surface.sampled else ''}"
    note += ", other terms at their estimates." if best.fit.coef.size > 2 else " in contours."
    x_label, y_label = (short(name, 34) for name in chosen)
    return style.finish(ax, "Paths to the optimum", note, x=x_label, y=y_label)


def _logistic_models(models: Estimators) -> dict[str, Model[LogisticFit]]:
    named = named_models(
        models, lambda model: _solver(model_of_kind(model, LogisticFit, "solver").fit)
    )
    return {name: model_of_kind(model, LogisticFit, "solver") for name, model in named.items()}


def _solver(fit: LogisticFit) -> str:
    name, rate = fit.settings.solver.replace("_", " ").capitalize(), fit.settings.learning_rate
    return name if rate is None else f"{name}, rate {rate:g}"


def _label(name: str, fit: LogisticFit) -> str:
    ending = "" if fit.converged else ", unfinished"
    return f"{short(name, 32)}: {counted(fit.n_iter, 'step')}{ending}"


def _look(position: int, n_steps: int) -> dict[str, Any]:
    marks = {"marker": style.marker(position), "ms": 4, "lw": 1.4, "zorder": 3 - position / 100}
    return (
        style.line(position)
        | marks
        | {"markevery": slice(0, _MOST_MARKED if n_steps <= _MOST_MARKED else 10)}
    )
