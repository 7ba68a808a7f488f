"""A design held as a NumPy array, which is never copied whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from oddsmith.kernels import logit, tiles
from oddsmith.kernels.few_rows import are_few
from oddsmith.kernels.gram import dense_gram
from oddsmith.kernels.scan import scan_columns, scan_rows
from oddsmith.matrix.design_matrix import Bounds, slices
from oddsmith.typedefs import Floats, Indices, Matrix

if TYPE_CHECKING:
    from oddsmith.matrix.scan import Scan

_NO_KEYS = np.empty(0, np.uint8)
_NARROW = 250  # Terms. Past it, BLAS forms a Gram matrix as soon as our kernel.
_TOO_FEW_FOR_SINGLE = 32  # Terms. With so few, reading the rows costs as much as the products.
_TYPES = np.empty(0), np.empty(0, np.float32)
_MANY_ROWS = 2000


@dataclass(frozen=True, slots=True)
class Dense:
    """The rows `start` to `stop` of an array of any numeric type and memory order."""

    values: Matrix
    start: int
    stop: int
    scan: "Scan | None" = None  # Of exactly these rows, so a part of them has none.

    @classmethod
    def of(cls, values: Matrix) -> Self:
        view = values.view()
        view.setflags(write=False)  # Numba compiles apart for writable arrays.
        return cls(view, 0, len(view))

    @property
    def n_rows(self) -> int:
        return self.stop - self.start

    @property
    def n_terms(self) -> int:
        return int(self.values.shape[1])

    @property
    def width(self) -> float:
        return self.n_terms

    def for_kernels(self) -> tuple[Matrix, int]:
        """A contiguous float array that holds these rows, and the position of the first."""
        if self._is_direct:
            return self.values, self.start
        return Dense.of(self.values[self.start : self.stop].astype(np.float64)).values, 0

    @property
    def _is_direct(self) -> bool:
        values = self.values
        return values.dtype.char in "df" and values.flags.forc and values.dtype.isnative

    def matvec(self, coef: Floats, origin: Floats) -> Floats:
        if are_few(self.stop - self.start, len(origin)):
            rows = self.values[self.start : self.stop] - origin[None]
            scores: Floats = coef[:, 1:].dot(rows.T) + coef[:, :1]
            return scores
        out = np.empty((len(coef), self.n_rows))
        if len(coef) == 1:
            logit.dense_scores(*self.for_kernels(), origin, coef[0], out[0])
            return out
        for run in self._runs():
            np.matmul(coef[:, 1:], self._from(origin, run).T, out=out[:, run])
        out += coef[:, :1]
        return out

    def rmatvec(self, values: Floats, origin: Floats) -> Floats:
        out = np.zeros((len(values), self.n_terms + 1))
        if len(values) == 1:
            logit.dense_sums(*self.for_kernels(), origin, values[0], out[0])
            return out
        out[:, 0] = values.sum(axis=1)
        for run in self._runs():
            out[:, 1:] += values[:, run] @ self._from(origin, run)
        return out

    def sandwich(self, weight: Floats, origin: Floats, *, rough: bool = False) -> Floats:
        out = np.zeros((self.n_terms + 1, self.n_terms + 1))
        if len(out) <= _NARROW:
            rough, weight = rough and len(out) > _TOO_FEW_FOR_SINGLE, np.ascontiguousarray(weight)
            least = 1e-16 * weight.max(initial=0.0) if rough else 0.0  # Subnormals are slow.
            dense_gram(*self.for_kernels(), origin, weight, least, _TYPES[rough], out)
            return out
        root = np.sqrt(weight)
        if rough:  # Subnormal numbers are slow.
            root[root < 1e-8 * root.max(initial=0.0)] = 0
        for run in self._runs(shortest=2 * self.n_terms):
            x, start = self.cut(run.start, run.stop).for_kernels()
            shape, dtype = (run.stop - run.start, len(out)), np.dtype("f" if rough else "d")
            scaled = np.empty(shape, dtype, "C" if x.flags.c_contiguous else "F")
            tiles.scale_rows(x, start, origin, root[run], scaled)
            out += scaled.T @ scaled
        return out

    def squares(self, weight: Floats, origin: Floats) -> Floats:
        out = np.zeros(self.n_terms + 1)
        out[0] = weight.sum()
        tiles.add_column_squares(*self.for_kernels(), origin, weight, out[1:])
        return out

    def distances(self, scale: Floats, origin: Floats) -> Floats:
        if are_few(self.n_rows, self.n_terms):
            return np.square(self.array() - origin) @ scale
        out = np.zeros(self.n_rows)
        tiles.add_row_squares(*self.for_kernels(), origin, scale, out)
        return out

    def bounds(self) -> Bounds:
        x, start = self.for_kernels()
        rows = x[start : start + self.n_rows]
        if x.flags.c_contiguous and rows.size and not are_few(*rows.shape):
            return Bounds(*scan_rows(x, start, self.n_rows, _NO_KEYS)[:2])
        low, high = rows.min(axis=0, initial=np.inf), rows.max(axis=0, initial=-np.inf)
        return Bounds(low.astype(np.float64), high.astype(np.float64))

    def summary(self, top_bytes: NDArray[np.uint8]) -> Floats:
        """See `scan_rows`. There must be rows and terms."""
        x, start = self.for_kernels()
        scan = scan_rows if x.flags.c_contiguous else scan_columns
        return scan(x, start, self.n_rows, top_bytes)

    def cut(self, start: int, stop: int) -> Self:
        return type(self)(self.values, self.start + start, self.start + stop)

    def take(self, rows: Indices) -> Self:
        x = self.values
        is_short = len(rows) < _MANY_ROWS and x.flags.c_contiguous
        if is_short or not self._is_direct or are_few(len(rows), self.n_terms):
            return self.of(x[self.start : self.stop][rows])
        picks = np.add(rows, self.start, dtype=np.intp)
        if x.flags.c_contiguous:
            out = np.empty((len(rows), self.n_terms), x.dtype)
            tiles.take_rows(x, picks, out)
            return self.of(out)
        out = np.empty((self.n_terms, len(rows)), x.dtype)
        tiles.take_columns(x.T, picks, out)
        return self.of(out.T)

    def choose(self, terms: Indices) -> Self:
        rows = self.values[self.start : self.stop]
        return self.of(rows.take(terms, axis=1) if rows.flags.c_contiguous else rows[:, terms])

    def stack(self, others: Sequence[Self]) -> Self:
        return self.of(np.concatenate([d.values[d.start : d.stop] for d in (self, *others)]))

    def array(self) -> Floats:
        return self.values[self.start : self.stop].astype(np.float64, copy=False)

    def _runs(self, shortest: int = 256) -> Iterator[slice]:
        return slices(self.n_rows, 2 * self.n_terms + 2, shortest)

    def _from(self, origin: Floats, run: slice) -> Floats:
        rows = self.cut(run.start, run.stop).array()
        return rows - origin if origin.any() else rows
