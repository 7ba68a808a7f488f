"""Plots of fitted models and of their results, in one colour-blind-safe style.

Each takes `ax=` and returns Matplotlib axes. None changes Matplotlib's global settings.
"""

# ruff: noqa: E402
from oddsmith.errors import require

require("matplotlib", "plot")

from oddsmith.plot.along import bayes_rule, probability
from oddsmith.plot.classes import discriminants, normality
from oddsmith.plot.curves import odds_curve
from oddsmith.plot.effects import shapes
from oddsmith.plot.forest import odds_ratios
from oddsmith.plot.judging import calibration_curve, gains, ks, net_benefit, segments, validation
from oddsmith.plot.monitoring import shifts
from oddsmith.plot.penalty import penalty_path
from oddsmith.plot.performance import (
    calibration,
    comparison,
    confusion,
    cost,
    precision_recall,
    roc,
)
from oddsmith.plot.regions import boundaries, boundary
from oddsmith.plot.solvers import convergence, solver_paths
from oddsmith.plot.waterfall import contributions

__all__ = [
    "bayes_rule",
    "boundaries",
    "boundary",
    "calibration",
    "calibration_curve",
    "comparison",
    "confusion",
    "contributions",
    "convergence",
    "cost",
    "discriminants",
    "gains",
    "ks",
    "net_benefit",
    "normality",
    "odds_curve",
    "odds_ratios",
    "penalty_path",
    "precision_recall",
    "probability",
    "roc",
    "segments",
    "shapes",
    "shifts",
    "solver_paths",
    "validation",
]
