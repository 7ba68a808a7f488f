"""A design held as compressed sparse rows. The origin enters by algebra, so zeros stay zeros."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.kernels import csr, gather
from oddsmith.kernels.few_rows import are_few, sized
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.typedefs import Floats, Indices, Matrix


@dataclass(frozen=True, slots=True)
class Sparse:
    """Row i holds `values[starts[i]:starts[i + 1]]`, in distinct `columns`."""

    values: Matrix
    columns: Indices
    starts: Indices
    n_terms: int

    @property
    def n_rows(self) -> int:
        return len(self.starts) - 1

    @property
    def width(self) -> float:
        return float(self.starts[-1] - self.starts[0]) / max(self.n_rows, 1)

    def matvec(self, coef: Floats, origin: Floats) -> Floats:
        out = np.empty((len(coef), self.n_rows))
        add_scores = _add_few_scores if are_few(self.n_rows, self.width) else csr.add_scores
        for vector, target in zip(coef, out, strict=True):
            target[:] = vector[0] - vector[1:] @ origin
            add_scores(self.values, self.columns, self.starts, vector[1:], target)
        return out

    def rmatvec(self, values: Floats, origin: Floats) -> Floats:
        out = np.zeros((len(values), self.n_terms + 1))
        for vector, target in zip(np.ascontiguousarray(values), out, strict=True):
            target[0] = vector.sum()
            csr.add_sums(self.values, self.columns, self.starts, vector, target[1:])
            target[1:] -= target[0] * origin
        return out

    def sandwich(self, weight: Floats, origin: Floats, *, rough: bool = False) -> Floats:  # noqa: ARG002
        out = np.zeros((self.n_terms + 1, self.n_terms + 1))
        csr.add_gram(self.values, self.columns, self.starts, weight, out)
        out[0] = out[:, 0] = self.rmatvec(weight[None], np.zeros(self.n_terms))[0]
        moved = np.flatnonzero(origin)
        out[moved + 1] -= np.outer(origin[moved], out[0])
        out[:, moved + 1] -= np.outer(out[:, 0], origin[moved])
        return out

    def sandwich_matvec(self, weight: Floats, origin: Floats, vector: Floats) -> Floats:
        """`sandwich` times a vector of coefficients, without forming it."""
        out, stored = np.zeros(self.n_terms + 1), (self.values, self.columns, self.starts)
        constant = float(vector[0] - vector[1:] @ origin)
        out[0] = csr.add_sandwich_matvec(*stored, weight, constant, vector[1:], out[1:])
        out[1:] -= out[0] * origin
        return out

    def squares(self, weight: Floats, origin: Floats) -> Floats:
        out = np.zeros(self.n_terms + 1)
        out[0] = weight.sum()
        csr.add_squares(self.values, self.columns, self.starts, weight, out[1:])
        if origin.any():
            out[1:] -= origin * (2 * self.rmatvec(weight[None], origin)[0, 1:] + out[0] * origin)
        return out

    def distances(self, scale: Floats, origin: Floats) -> Floats:
        out = np.full(self.n_rows, scale @ origin**2)
        add_distances = sized(csr.add_distances, self.n_rows, self.width)
        add_distances(self.values, self.columns, self.starts, scale, origin, out)
        return out

    def bounds(self) -> Bounds:
        low, high = np.full(self.n_terms, np.inf), np.full(self.n_terms, -np.inf)
        seen = np.zeros(self.n_terms, np.int64)
        widen_bounds = sized(csr.widen_bounds, self.n_rows, self.width)
        widen_bounds(self.values[self.stored], self.columns[self.stored], low, high, seen)
        zero = seen < self.n_rows
        return Bounds(
            np.minimum(low, 0, out=low, where=zero), np.maximum(high, 0, out=high, where=zero)
        )

    def cut(self, start: int, stop: int) -> Self:
        return replace(self, starts=self.starts[start : stop + 1])

    def take(self, rows: Indices) -> Self:
        sources = self.starts[rows]
        starts = _starts_of(self.starts[rows + 1] - sources)
        values = np.empty(starts[-1], self.values.dtype)
        columns = np.empty(starts[-1], self.columns.dtype)
        take_rows = sized(csr.take_rows, len(rows), self.width)
        take_rows(self.values, self.columns, sources, starts, values, columns)
        return replace(self, values=values, columns=columns, starts=starts)

    def choose(self, terms: Indices) -> Self:
        places = np.full(self.n_terms, -1, np.int32)
        places[terms] = np.arange(len(terms))
        stored = gather.choose_stored(self.values, self.columns, self.starts, places)
        return type(self)(*stored, len(terms))

    def stack(self, others: Sequence[Self]) -> Self:
        parts = (self, *others)
        return replace(
            self,
            values=np.concatenate([part.values[part.stored] for part in parts]),
            columns=np.concatenate([part.columns[part.stored] for part in parts]),
            starts=_starts_of(np.concatenate([np.diff(part.starts) for part in parts])),
        )

    def array(self) -> Floats:
        out = np.zeros((self.n_rows, self.n_terms))
        rows = np.repeat(np.arange(self.n_rows), np.diff(self.starts))
        out[rows, self.columns[self.stored]] = self.values[self.stored]
        return out

    @property
    def stored(self) -> slice:
        return slice(self.starts[0], self.starts[-1])


def _add_few_scores(
    values: Matrix, columns: Indices, starts: Indices, slopes: Floats, out: Floats
) -> None:
    stored, rows = slice(starts[0], starts[-1]), np.arange(len(out))
    products = values[stored] * slopes[columns[stored]]
    out += np.bincount(rows.repeat(starts[1:] - starts[:-1]), products, len(out))


def _starts_of(lengths: Indices) -> Indices:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=starts[1:])
    return starts
