"""The choice of pairs, by the marginal likelihood that a table of each would add.

Every pair is screened on a small grid of the residuals, as in Lou and others (2013, Accurate
intelligible models with pairwise interactions). The best get grids as fine as their gain warrants.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from itertools import combinations

import numpy as np

from oddsmith.additive.axes import Axis, Knots, Levels
from oddsmith.additive.grid import Coarse, Grid
from oddsmith.additive.priors import Basis, Component, pair_basis, pair_component
from oddsmith.additive.search import VarianceSearch
from oddsmith.design.knots import spread
from oddsmith.optimize.smoothing import Evidence
from oddsmith.typedefs import Floats

_MOST_SCREENED = 40  # Columns, the most important.
_MOST_PREDICTORS = 9  # Those that screening reads.
_SIDES = (6, 9, 13, 20, 40)  # Knots or levels. With few sizes, pairs share their axes.
_CELLS, _MOST_CELLS = 8.0, 400  # A grid has so many cells for each gain**0.6, up to a limit.
_DECAY = 2.0
_MARGIN = 1.75  # In log marginal likelihood, over the price of the search.
_NEGLIGIBLE = 2e-4  # Of the log-likelihood.
_SPARE = 10  # Candidates beyond those wanted, as some will repeat others.
_TRIED = 4.0 ** np.arange(0, 4)  # Variances, over the inverse of the rows' information.


class Pairing:
    """`shares` has, for each column, those of the rows in the slots of its own axis."""

    def __init__(self, search: VarianceSearch, shares: Sequence[Floats]) -> None:
        self.search, self._shares = search, shares
        self._coarse = cache(self._coarsened)

    def listed(self, pairs: Sequence[tuple[int, int]]) -> list[Component]:
        """Those pairs of which neither column is constant."""
        varying = {each.axes[0].column for each in self.search.components}
        gains = {pair: self._screened(pair)[pair] for pair in pairs if varying.issuperset(pair)}
        return self._components(gains)[0] if gains else []

    def chosen(self, most: int) -> list[Component]:
        strengths: dict[int, float] = defaultdict(float)
        for each in self.search.components:
            strengths[each.axes[0].column] += round(max(each.gain, 0) + each.edf, 6)
        columns = sorted(strengths, key=lambda column: -strengths[column])[:_MOST_SCREENED]
        if len(columns) < 2:
            return []
        gains = self._screened(sorted(columns))
        believed = partial(_discoveries, len(gains), -_NEGLIGIBLE * self.search.ascent.point.loglik)
        best = sorted(gains, key=lambda pair: -gains[pair])[: most + _SPARE]
        if not (best := best[: believed([gains[pair] + 1 for pair in best])]):
            return []
        found = _distinct(*self._components({pair: gains[pair] for pair in best}))[:most]
        return found[: believed([each.gain for each in found])]

    def _screened(self, columns: Sequence[int]) -> dict[tuple[int, int], float]:
        """The gain of each pair of these columns, from the diagonal of its information."""
        search = self.search
        axes, bases = zip(*(self._coarse(column, _SIDES[0]) for column in columns), strict=True)
        shape = min(len(search.intercept), _MOST_PREDICTORS), max(axis.size for axis in axes)
        coarse = Coarse.of(axes, search.grid.columns)
        weights, *residuals = search.likelihood.crossed(search.grid, search.values, coarse, shape)
        firsts, seconds = np.triu_indices(len(axes), 1)
        margins = np.vstack([weights[0].sum(axis=1), weights[: len(axes) - 1].sum(axis=1)])
        roots = _turned(bases, margins / max(margins[0].sum(), 1e-300))
        left, right = roots[firsts].mT, roots[seconds]
        scores = (left @ np.array(residuals) @ right).reshape(shape[0], len(firsts), -1)
        information = (left**2 @ weights @ right**2).reshape(len(firsts), 1, -1)
        diagonal = search.ascent.coords.diagonal[:, :1]
        information = information * (diagonal / diagonal.sum())[: shape[0]]
        evidence = Evidence(scores.transpose(1, 0, 2), information, np.zeros(1, np.intp))
        unit = 2 * len(diagonal) / max(weights[0].sum(), 1e-12)
        gains = np.max([evidence.gains(variance * unit)[:, 0] for variance in _TRIED], axis=0)
        return dict(zip(combinations(columns, 2), gains.round(6).tolist(), strict=True))

    def _components(self, gains: dict[tuple[int, int], float]) -> tuple[list[Component], Floats]:
        """A component for each pair, with the prior that suits the present residuals; and the
        correlations of what they would add to the scores."""
        search, values = self.search, self.search.values
        found = [self._component(*pair, gain) for pair, gain in gains.items()]
        grid = Grid(search.grid.columns, [(each.axes[0], each.axes[1]) for each in found])
        _, gradient, bands, shares = search.likelihood.bands(search.grid, values, grid)
        fitted = np.zeros(gradient.shape)
        for at, each in enumerate(found, len(grid.columns)):
            span, gram = grid.spans[at], grid.gram(bands, at)
            fitted[:, span] = each.choose_prior([_DECAY], gram, gradient[:, span], shares)
        if sum(each.gain > _MARGIN for each in found) < 2:
            return found, np.eye(len(found))
        gram = search.likelihood.overlaps(search.grid, values, grid, fitted)
        sizes = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        return found, gram / np.outer(sizes, sizes)

    def _component(self, first: int, second: int, gain: float) -> Component:
        cells = min(_CELLS * max(gain, 0) ** 0.6, _MOST_CELLS)
        m, n = (int(np.count_nonzero(self._shares[column])) for column in (first, second))
        side = max((s for s in _SIDES if min(s, m) * min(s, n) <= cells), default=_SIDES[0])
        (a, a_basis), (b, b_basis) = self._coarse(first, side), self._coarse(second, side)
        return pair_component((a, b), a_basis, b_basis)

    def _coarsened(self, column: int, count: int) -> tuple[Axis, Basis]:
        fine, shares = self.search.grid.columns[column], self._shares[column]
        axis: Axis
        if isinstance(fine, Knots):
            axis = Knots(column, fine.values[spread(shares[:-1], count)], fine.is_stepped)
        else:  # The commonest keep a slot of their own. The last slot is for those unseen.
            ranks = np.argsort(np.argsort(-shares.round(12), kind="stable"))
            slots = np.minimum(ranks, count - 1)
            axis = Levels(column, np.where(shares > 0, slots, slots[shares > 0].max() + 1))
        cells, maps = axis.within(fine)
        coarse = np.bincount(cells, shares * (1 - maps[:, 0]), axis.size)
        coarse[1:] += np.bincount(cells, shares * maps[:, 0], axis.size)[:-1]
        return axis, pair_basis(axis, coarse.astype(float))


def _turned(bases: Sequence[Basis], margins: Floats) -> Floats:
    """Axes × slots × the priors' directions that are centred and orthogonal under `margins`."""
    roots = np.zeros((*margins.shape, max(len(basis.spreads) for basis in bases)))
    for root, basis in zip(roots, bases, strict=True):
        assert basis.columns is not None
        root[: len(basis.columns), : len(basis.spreads)] = basis.columns * basis.scales(_DECAY)
    roots -= margins[:, None] @ roots
    turned: Floats = roots @ np.linalg.eigh(roots.mT @ (roots * margins[..., None]))[1]
    return turned


def _distinct(found: Sequence[Component], correlations: Floats) -> list[Component]:
    """In order of gain, each one's less the share of it that earlier ones explain."""
    gains, left, chosen = np.array([each.gain for each in found]), correlations.copy(), []
    for _ in found:
        at = int((gains * left.diagonal()).round(4).argmax())
        if (share := left[at, at]) < 1e-3 or gains[at] <= 0:
            break
        found[at].gain *= share
        chosen.append(found[at])
        left -= np.outer(left[at], left[at]) / share
    return chosen


def _discoveries(n_tried: int, least: float, gains: Sequence[float]) -> int:
    """How many of some falling gains to believe, by the step-up rule of Benjamini and Hochberg."""
    bars = np.maximum(_MARGIN + np.log(n_tried / np.arange(1, len(gains) + 1)), least)
    return int(np.flatnonzero(np.array(gains) > bars).max(initial=-1)) + 1
