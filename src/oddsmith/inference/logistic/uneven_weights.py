"""Degrees of freedom for a design-based variance that rests on a few heavy rows.

Such a variance is as unsteady as one from a few clusters, and t on n − 1 degrees then covers 87% or
less. If a row adds a to a contrast's expected variance, Satterthwaite's degrees are (Σa)²/Σa².

Bell and McCaffrey (2002), Bias reduction in standard errors for linear regression with multi-stage
samples. Kish (1965), Survey Sampling, for the design effect.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.glm.families.conditional import set_starts
from oddsmith.inference.logistic.covariance import CoefCovariance
from oddsmith.inference.logistic.fitted import Fitted, LinearPredictor
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.typedefs import Floats

# Short of either, benchmarks/studies/design_intervals.py finds the usual degrees good enough.
_FEW_ROWS = 12  # Times the design effect.
_LARGE_DESIGN_EFFECT = 2.0


@dataclass(frozen=True, kw_only=True)
class _Satterthwaite(CoefCovariance):
    """`df` is that of the weights alone, for what has no contrast at hand."""

    fitted: Fitted
    design_df: int

    def degrees(self, contrasts: Floats) -> Floats:
        fitted = self.fitted
        moves = contrasts @ fitted.whitener.T
        moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), 1e-300)
        shares = partial(
            _shares, fitted.predictor, moves @ fitted.whitener, fitted.data.counts.mean_weight
        )
        total, squares = fitted.informative_rows.sum(shares)
        degrees: Floats = (total**2 / np.maximum(squares, 1e-300)).clip(1, self.design_df)
        return degrees


def allowing_for_weights(fitted: Fitted, covariance: CoefCovariance) -> CoefCovariance:
    """The same errors, with degrees of freedom for each contrast if the weights call for it."""
    if (fewer := with_fewer_degrees(fitted, covariance)) is covariance:
        return covariance
    return _Satterthwaite(**vars(fewer), fitted=fitted, design_df=covariance.df or 1)


def with_fewer_degrees(fitted: Fitted, covariance: CoefCovariance) -> CoefCovariance:
    """Those of the weights alone, if a few rows hold much of the weight."""
    if fitted.weight_kind != "sampling" or covariance.df is None:
        return covariance
    counts = fitted.data.counts
    squares, fourths = fitted.data.rows.sum(partial(_powers, counts.mean_weight)).tolist()
    heavy, design_effect = squares**2 / fourths, squares / counts.rows.sum()
    if heavy >= _FEW_ROWS * design_effect or design_effect <= _LARGE_DESIGN_EFFECT:
        return covariance
    note = (
        f"The weights are so uneven that the errors rest on about {heavy:.0f} rows. So each "
        "estimate has its own, fewer, degrees of freedom (Satterthwaite's), which widens its "
        "interval. Trimming the largest weights would narrow it."
    )
    df = min(covariance.df, round(heavy))
    return replace(covariance, df=df, notes=(*covariance.notes, note))


def _powers(unit: float, block: Block) -> Floats:
    squares = (block.weights() / unit) ** 2
    return np.array([squares.sum(), squares @ squares])


def _shares(predictor: LinearPredictor, directions: Floats, unit: float, block: Block) -> Floats:
    out = np.zeros((2, len(directions)))
    for run in runs(block, max(len(directions), 1) * predictor.family.n_predictors):
        curvature, weights = predictor.curvature(run), run.weights() / unit
        for at, moves in enumerate(predictor.projected(directions, run)):
            bent = predictor.family.curvature_times(moves.copy(), curvature, run)
            shares = (moves * bent).sum(axis=0) * weights
            shares = shares if run.sets is None else np.add.reduceat(shares, set_starts(run))
            out[:, at] += shares.sum(), shares @ shares
    return out
