"""A power transform of each number, which makes the classes more nearly normal.

With u = (x − origin)/scale, it is ((1 + u)^λ − 1)/λ, or log(1 + u) at λ = 0: that of Yeo and
Johnson (2000), Biometrika. The origin is the end of the training range on the short-tailed side,
so u ≥ 0 in training, and beyond that end the transform goes on as u itself. With λ from 0 to 1 it
maps the whole line onto itself, so a density of the result is a density of x.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.compressed import as_scipy
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Design, slices
from oddsmith.matrix.sparse import Sparse
from oddsmith.typedefs import Floats, Indices, Mask

_Which = Indices | slice
_ALL = slice(None)


@dataclass(frozen=True)
class PowerTransform:
    """Each of `terms` becomes sign(scale)·(its transform) − shift. Other terms stay as they are.

    A term that is a combination of others would no longer be one, so it is `dropped`: set to 0.
    """

    terms: Indices
    origins: Floats
    scales: Floats  # Negative where the long tail is on the left.
    powers: Floats
    shifts: Floats  # They keep 0 at 0 where it is in range, so that sparse rows stay sparse.
    dropped: Indices
    combinations: Floats  # dropped × (1 + terms): each as a sum of the untransformed terms.
    is_of_first_batch: bool = False  # Whether the model has rows that it was not learnt from.

    @np.errstate(invalid="ignore", over="ignore")  # What is no number is refused by its score.
    def values(self, x: Floats, at: _Which = _ALL) -> Floats:
        """The transform of x, whose last axis runs over `terms[at]`."""
        u, powers = (x - self.origins[at]) / self.scales[at], self.powers[at]
        logs = np.log1p(np.maximum(u, 0))
        out = np.minimum(u, 0, out=u)
        out += logs * (powers == 0)
        logs *= powers
        out += np.divide(np.expm1(logs, out=logs), np.where(powers, powers, 1), out=logs)
        out *= np.sign(self.scales[at])
        out -= self.shifts[at]
        return out

    def log_slopes(self, x: Floats, at: _Which = _ALL) -> Floats:
        """The logarithm of the derivative of `values`."""
        logs = np.log1p(np.maximum((x - self.origins[at]) / self.scales[at], 0))
        slopes: Floats = logs * (self.powers[at] - 1) - np.log(np.abs(self.scales[at]))
        return slopes

    @np.errstate(over="ignore")
    def originals(self, z: Floats, at: _Which = _ALL) -> Floats:
        """The inverse of `values`. What would overflow is held to the largest float."""
        g, powers = (z + self.shifts[at]) * np.sign(self.scales[at]), self.powers[at]
        above = np.maximum(g, 0)
        logs = np.where(powers, np.log1p(powers * above) / np.where(powers, powers, 1), above)
        u = np.expm1(logs) + np.minimum(g, 0)
        x: Floats = np.nan_to_num(self.origins[at] + self.scales[at] * u)
        return x

    def log_jacobian(self, x: Design, unknown: Mask | None, aliased: Indices) -> Floats:
        """Each row's Σ log slope, without the `unknown` (terms × rows) or `aliased` terms."""
        out, counted = np.empty(x.n_rows), np.isin(self.terms, aliased, invert=True)
        for run in slices(x.n_rows, 4 * len(self.terms) + 1):
            slopes = self.log_slopes(x.cut(run.start, run.stop).choose(self.terms).array())
            if unknown is not None:
                slopes[unknown[self.terms, run].T] = 0
            out[run] = slopes @ counted
        return out

    def undone(self, rows: Floats) -> Floats:
        """Rows × terms in their own units again, written over `rows`."""
        rows[:, self.terms] = self.originals(rows[:, self.terms])
        rows[:, self.dropped] = rows @ self.combinations[:, 1:].T + self.combinations[:, 0]
        return rows

    def of_terms(self, terms: Indices) -> "PowerTransform":
        """That of rows which hold just these terms. None of them may be dropped."""
        places = np.flatnonzero(np.isin(terms, self.terms))
        at = self.terms.searchsorted(terms[places])
        parts = self.origins[at], self.scales[at], self.powers[at], self.shifts[at]
        return PowerTransform(places, *parts, places[:0], np.empty((0, 1 + len(terms))))

    def __call__(self, block: Block) -> Block:
        return replace(block, x=self.design(block.x))

    def design(self, x: Design) -> Design:
        if isinstance(x, Sparse):
            return self._sparse(x)
        if isinstance(x, Coded):
            terms, dropped = (x.number_terms.searchsorted(t) for t in (self.terms, self.dropped))
            return replace(x, numbers=self._dense(x.numbers, terms, dropped))
        return self._dense(x, self.terms, self.dropped)

    def _dense(self, x: Design, terms: Indices, dropped: Indices) -> Dense:
        out = np.empty((x.n_rows, x.n_terms), order="F")
        for run in slices(x.n_rows, 4 * x.n_terms + 1):
            out[run] = x.cut(run.start, run.stop).array()
            out[run, terms] = self.values(out[run, terms])
        if len(dropped):
            out[:, dropped] *= 0  # A NaN must still be noticed.
        return Dense.of(out)

    def _sparse(self, x: Sparse) -> Sparse:
        values, columns = x.values[x.stored].astype(np.float64), x.columns[x.stored]
        starts, at_zero = x.starts - x.starts[0], np.zeros(x.n_terms)
        at_zero[self.terms] = self._at_zero
        if len(moved := np.flatnonzero(at_zero)):  # Their zeros must be stored from now on.
            rows = as_scipy(x).tolil()
            rows[:, moved] = 1
            rows = rows.tocsr()
            values, columns, starts = rows.data.astype(np.float64), rows.indices, rows.indptr
            values[at_zero[columns] != 0] = x.choose(moved).array().ravel()
        chosen = np.isin(columns, self.terms)
        values[chosen] = self.values(values[chosen], self.terms.searchsorted(columns[chosen]))
        values[np.isin(columns, self.dropped)] *= 0
        return Sparse(values, columns, starts.astype(np.int64), x.n_terms)

    @cached_property
    def _at_zero(self) -> Floats:
        return self.values(np.zeros(len(self.terms)))
