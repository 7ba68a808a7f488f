"""From the search's last state to effects that can be read: centred tables, with their errors."""

import numpy as np

from oddsmith.additive.ascent import Ascent
from oddsmith.additive.axes import Knots
from oddsmith.additive.grid import Grid
from oddsmith.additive.priors import Kind
from oddsmith.additive.result import Effect
from oddsmith.typedefs import Floats

_VAGUE = 4.0  # The least variance of a line or of levels, over that which the data leaves.


def slot_weights(grid: Grid, bands: Floats) -> list[Floats]:
    """For each table, the row sums of its Gram matrix: the weight that each slot takes."""
    found = []
    for span, stride in zip(grid.spans, grid.strides, strict=True):
        own = bands[span]
        weights = own.sum(axis=1)
        for band, offset in enumerate((1, stride - 1, stride, stride + 1) if stride else (1,), 1):
            weights[offset:] += own[: len(own) - offset, band]
        found.append(weights)
    return found


def effects_of(
    ascent: Ascent, values: Floats, bands: Floats, unit: float
) -> tuple[Floats, tuple[Effect, ...]]:
    """The intercept and the effects, from scores × slots `values` and the rows' own bands. The
    pairs come in order of importance, without those that were dropped."""
    coords, grid = ascent.coords, ascent.coords.grid
    intercept, errors = values[:, 0].copy(), _errors(ascent)
    edf = np.bincount(coords.tables[1:], [c.edf for c in coords.components], len(grid.tables))
    kept = {each.axes for each in coords.components if each.variance}
    effects = []
    for at, (axes, rows) in enumerate(zip(grid.tables, slot_weights(grid, bands), strict=True)):
        table, shape = values[:, grid.spans[at]], (len(values), *(axis.size for axis in axes))
        mean = table @ rows / bands[0, 0]
        centred = table - mean[:, None]
        if len(axes) == 1:
            intercept += mean
            is_known = rows > 0
            is_known[:-1] |= isinstance(axes[0], Knots)
            table = centred * is_known
        elif axes not in kept:
            continue
        weighted = centred * rows if len(rows) > 1000 else centred @ grid.gram(bands, at)
        importance = float(np.sqrt(max(np.vdot(weighted, centred), 0) / bands[0, 0] / len(values)))
        tables = table.reshape(shape), errors[:, grid.spans[at]].reshape(shape)
        weights = unit * rows.reshape(shape[1:])
        effects.append(Effect(axes, *tables, weights, float(edf[at]), importance))
    n_columns = len(grid.columns)
    pairs = sorted(effects[n_columns:], key=lambda effect: -effect.importance)
    return intercept, (*effects[:n_columns], *pairs)


def _errors(ascent: Ascent) -> Floats:
    """Scores × slots posterior standard deviations (Wahba, 1983; Marra and Wood, 2012).

    An estimated variance may be near 0, and would then claim to know that an effect is absent. So
    each is raised here to one that the data could not have told from 0.
    """
    coords, contrasts = ascent.coords, ascent.likelihood.contrasts
    strongest = np.maximum.reduceat(coords.diagonal.mean(axis=0), coords.firsts)
    floors = np.array([0.0, *(_VAGUE if c.kind == Kind.PLAIN else 1 for c in coords.components)])
    floors = np.minimum(floors / np.maximum(strongest, 1e-300), 1.0)
    posterior = ascent.posterior_at(np.maximum(ascent.prior, floors[coords.owners]))
    outside = posterior.variances.copy()
    outside[:, posterior.core] = 0
    variances = coords.matrix.power(2) @ (contrasts**2 @ outside).T
    tables = np.r_[-1, coords.tables[coords.owners[ascent.core[1:]]]]
    for at in np.unique(tables[1:]).tolist():
        mine, span = np.flatnonzero(tables == at), coords.grid.spans[at]
        columns = coords.columns(ascent.core[mine], span.stop - span.start)
        variances[span] += posterior.core_variances(mine, columns, contrasts)
    errors: Floats = np.sqrt(np.maximum(variances.T, 0))
    return errors
