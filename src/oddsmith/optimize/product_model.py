"""The quadratic of a proximal Newton step for many predictors, from products H·v and their blocks.

A step on every block alone tells which coefficients are zero. Conjugate gradients then place the
others together, and the next step on the blocks mends any signs that this overturned.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from oddsmith.optimize.conjugate import conjugate_gradients
from oddsmith.optimize.matrix_model import maximum
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Point
from oddsmith.typedefs import Floats, LinearMap

_MOST_ROUNDS = 6
_SHRINKAGE = 0.01  # Of the gain so far. A round that adds less is the last.
_DAMPING = 1e-13  # It keeps a step finite where terms repeat each other.


class ProductModel:
    """`curvature_at` gives the product with H, and each predictor's block on its diagonal."""

    def __init__(self, curvature_at: Callable[[Floats], tuple[LinearMap, Floats]]) -> None:
        self._curvature_at = curvature_at

    def maximize(
        self, point: Point, penalty: Penalty, _target: float, whole: Floats
    ) -> tuple[Floats, float]:
        times, blocks = self._curvature_at(whole)
        gradient = point.gradient - point.gradient.mean(axis=0)  # A common slope is rounding.
        coef, slope, best, most = point.coef, gradient, point.coef, -np.inf
        for _ in range(_MOST_ROUNDS):
            coef = penalty.recentred(_by_blocks(blocks, point, coef, slope, penalty))
            change = coef - point.coef
            product = times(change)
            rise = penalty.ascent_slope(point.coef, gradient, coef)
            rise -= float(np.vdot(change, product + penalty.ridge * change)) / 2
            settled = most > 0 and abs(rise - most) < _SHRINKAGE * most
            if rise > most:
                best, most = coef, rise
            if settled:
                break
            change = _on_face(times, blocks, coef, gradient - product, penalty)
            coef, slope = penalty.recentred(coef + change), gradient - product - times(change)
        return best, max(penalty.ascent_slope(point.coef, gradient, best), 0.0)


def _by_blocks(
    blocks: Floats, point: Point, coef: Floats, slope: Floats, penalty: Penalty
) -> Floats:
    each = (point._replace(coef=coef[[k]], gradient=slope[[k]]) for k in range(len(coef)))
    return np.vstack([maximum(b, own, penalty) for b, own in zip(blocks, each, strict=True)])


def _on_face(
    times: LinearMap, blocks: Floats, coef: Floats, slope: Floats, penalty: Penalty
) -> Floats:
    """Roughly, the best move of the coefficients that are not zero, were their signs to hold."""
    face, terms = penalty.face(coef), np.arange(coef.shape[1])
    on_face = blocks * face[:, None] * face[..., None]
    on_face[:, terms, terms] *= 1 + _DAMPING
    on_face[:, terms, terms] += penalty.ridge + ~face + 1e-150
    solve = partial(np.einsum, "kij,kj->ki", np.linalg.inv(on_face))
    return conjugate_gradients(
        lambda vector: (times(vector) + penalty.ridge * vector) * face,
        solve,
        penalty.kkt_residual(coef, slope) * face,
        lambda size: _SHRINKAGE * size,
    )[0]
