"""Kernels of the proportional-odds likelihood; see `glm.families.ordinal`."""

import math

import numpy as np

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Codes, Floats


@kernel
def adjacent_cuts(
    latent: Floats, steps: Floats, ranks: Codes, weight: Floats, out: Floats
) -> float:
    """Fill `out` with each row's log-odds at the cuts below and above its class, their weights, and
    the odds b = 1/(exp δ − 1) of its width δ. Return Σ w·log(1 − exp −δ).

    `steps` has a line for each cut but the last, and a column for each row, or one for all.
    """
    last, stride, loglik = len(steps), int(steps.shape[1] > 1), 0.0
    widths, odds, logs = np.full(last + 2, np.nan), np.zeros(last + 2), np.zeros(last + 2)
    for i in range(latent.size):
        k, w = np.intp(ranks[i]), weight[i] if weight.size else 1.0
        below = steps[k - 1, i * stride] if 0 < k <= last else 0.0
        above = steps[k, i * stride] if k < last else 0.0
        if 0 < k <= last and below - above != widths[k]:  # Most rows repeat their class's width.
            widths[k] = below - above
            odds[k] = 1 / math.expm1(widths[k]) if widths[k] > 0 else 0.0
            logs[k] = -math.log1p(odds[k]) if widths[k] > 0 else -np.inf
        out[0, i], out[1, i] = latent[i] + below, latent[i] + above
        out[2, i], out[3, i], out[4, i] = w * (k > 0), w * (k <= last), odds[k]
        loglik += w * logs[k] if w else 0.0
    return loglik


@kernel
def to_cuts(below: Floats, above: Floats, ranks: Codes, out: Floats) -> None:
    """Add each row's two values to the lines of `out` for the cuts below and above its class, where
    it has such lines. With one column, it gets their totals."""
    count, stride = len(out), int(out.shape[1] > 1)
    for i in range(ranks.size):
        k = np.intp(ranks[i])
        if 0 < k <= count:
            out[k - 1, i * stride] += below[i]
        if k < count:
            out[k, i * stride] += above[i]
