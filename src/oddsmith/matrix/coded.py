"""A design of dense numbers and of categories that stay as codes.

Each category puts one code in each row. The code names a slot: a term's indicator, the base level
(which has no term), or the column's average level, which stands for the levels' training shares.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.kernels import levels
from oddsmith.kernels.few_rows import are_few, sized
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.sparse import Sparse
from oddsmith.typedefs import Floats, Indices, Matrix


@dataclass(frozen=True, slots=True)
class CodedCategory:
    """A category whose levels after the base are the terms from `first_term` on."""

    first_term: int
    shares: Floats  # One per level, the base first.


@dataclass(frozen=True, slots=True)
class Layout:
    """Where the numbers and the categories stand among the terms."""

    n_terms: int
    number_terms: Indices
    factors: tuple[CodedCategory, ...]

    def design(self, numbers: Matrix, codes: Sequence[Indices]) -> "Dense | Coded":
        """Join rows × numbers with each factor's codes: 0 to L − 1 are levels, L is the average."""
        if not self.factors:
            return Dense.of(numbers)
        n_terms, n_factors = self.n_terms, len(self.factors)
        slots = np.empty((len(numbers), n_factors), np.int32)
        averages = np.zeros((n_factors, n_terms + 1))
        for index, (factor, column) in enumerate(zip(self.factors, codes, strict=True)):
            first, shares = factor.first_term, factor.shares
            lookup = np.arange(first - 1, first + len(shares), dtype=np.int32)
            lookup[0], lookup[-1] = n_terms + n_factors, n_terms + index
            slots[:, index] = lookup.take(column)
            averages[index, first + 1 : first + len(shares)] = shares[1:]
        return Coded(Dense.of(numbers), slots, self.number_terms, averages)


@dataclass(frozen=True, slots=True)
class Coded:
    numbers: Dense
    slots: Indices  # rows × factors. After the terms' come the averages', then one for all bases.
    number_terms: Indices
    averages: Floats  # averages × (1 + terms): what each average slot stands for

    @property
    def n_rows(self) -> int:
        return len(self.slots)

    @property
    def n_terms(self) -> int:
        return int(self.averages.shape[1]) - 1

    @property
    def n_slots(self) -> int:
        return sum(self.averages.shape)

    @property
    def width(self) -> float:
        return self.numbers.width + int(self.slots.shape[1])

    @property
    def levels(self) -> Sparse:
        """Rows × slots, with a 1 for each code."""
        slots, starts = self.slots.ravel(), np.arange(self.n_rows + 1) * self.slots.shape[1]
        return Sparse(np.ones(slots.size, np.float32), slots, starts, self.n_slots)

    def matvec(self, coef: Floats, origin: Floats) -> Floats:
        own, slopes = np.empty((len(coef), len(self.number_terms) + 1)), coef[:, 1:]
        own[:, 0], own[:, 1:] = coef[:, 0], slopes.take(self.number_terms, axis=1)
        number_origin, level_origin = self._origins(origin)
        if level_origin is not None:
            own[:, 0] -= slopes @ level_origin
        out = self.numbers.matvec(own, number_origin)
        by_slot = np.zeros((len(coef), self.n_slots))
        by_slot[:, : self.n_terms], by_slot[:, self.n_terms : -1] = slopes, coef @ self.averages.T
        for k in range(len(coef)):
            if are_few(self.n_rows, self.width):
                out[k] += by_slot[k].take(self.slots).sum(axis=1)
            else:
                levels.add_scores(self.slots, by_slot[k], out[k])
        return out

    def rmatvec(self, values: Floats, origin: Floats) -> Floats:
        number_origin, level_origin = self._origins(origin)
        out, own = self._slot_sums(values), self.numbers.rmatvec(values, number_origin)
        out[:, 0] = own[:, 0]
        out = self._to_terms(out)
        out[:, self.number_terms + 1] = own[:, 1:]
        if level_origin is not None:
            out[:, 1:] -= out[:, :1] * level_origin
        return out

    def sandwich(self, weight: Floats, origin: Floats, *, rough: bool = False) -> Floats:
        number_origin, level_origin = self._origins(origin)
        own = self.numbers.sandwich(weight, number_origin, rough=rough)
        out, size = np.zeros((self.n_slots + self.slots.shape[1],) * 2), self.n_slots
        numbers = *self.numbers.for_kernels(), number_origin, self.number_terms
        levels.gram(self.slots, size, *numbers, np.ascontiguousarray(weight), own, out)
        out = self._to_terms(self._to_terms(out[: size + 1, : size + 1]).T).T
        if level_origin is not None:
            moved = np.flatnonzero(level_origin)
            out[moved + 1] -= np.outer(level_origin[moved], out[0])
            out[:, moved + 1] -= np.outer(out[:, 0], level_origin[moved])
        return out

    def squares(self, weight: Floats, origin: Floats) -> Floats:
        counts, own = self._slot_sums(weight[None])[0], origin[self.number_terms]
        plain, averaged = counts[: self.n_terms + 1], counts[self.n_terms + 1 : -1]
        out: Floats = plain + averaged @ self.averages**2
        numbers = self.numbers.squares(weight, own)
        out[1:] -= origin * (2 * (plain + averaged @ self.averages)[1:] - numbers[0] * origin)
        out[0], out[self.number_terms + 1] = numbers[0], numbers[1:]
        return out

    def distances(self, scale: Floats, origin: Floats) -> Floats:
        out = self.numbers.distances(scale[self.number_terms], origin[self.number_terms])
        scale, shares = scale.copy(), self.averages[:, 1:]
        scale[self.number_terms] = 0
        out += scale @ origin**2
        averaged = shares * (shares - 2 * origin) @ scale
        by_slot = np.concatenate([scale * (1 - 2 * origin), averaged, [0]])
        sized(levels.add_scores, self.n_rows, self.width)(self.slots, by_slot, out)
        return out

    def bounds(self) -> Bounds:
        low, high, numbers = np.zeros(self.n_terms), np.ones(self.n_terms), self.numbers.bounds()
        is_known = self.averages[:, 1:].sum(axis=0) > 0
        if np.count_nonzero(is_known) + len(self.number_terms) < self.n_terms:
            # A level that had no training rows may have none here, and its term is then constant.
            counts = self._slot_sums(np.ones((1, self.n_rows)))[0, 1 : self.n_terms + 1]
            high[~is_known & (counts == 0)] = 0
        low[self.number_terms], high[self.number_terms] = numbers.low, numbers.high
        return Bounds(low, high)

    def cut(self, start: int, stop: int) -> Self:
        return self._with(self.numbers.cut(start, stop), self.slots[start:stop])

    def take(self, rows: Indices) -> Self:
        return self._with(self.numbers.take(rows), self.slots.take(rows, axis=0))

    def choose(self, terms: Indices) -> Self:
        places = np.full(self.n_slots, len(terms) + len(self.averages), np.int32)
        places[terms] = np.arange(len(terms))
        places[self.n_terms :] = np.arange(len(terms), len(terms) + len(self.averages) + 1)
        number_terms = places[self.number_terms].astype(np.intp)
        kept = np.flatnonzero(number_terms < len(terms))
        averages = self.averages.take(np.concatenate([[0], terms + 1]), axis=1)
        numbers = self.numbers.choose(kept)
        return type(self)(numbers, places.take(self.slots), number_terms[kept], averages)

    def stack(self, others: Sequence[Self]) -> Self:
        numbers = self.numbers.stack([other.numbers for other in others])
        return self._with(numbers, np.concatenate([x.slots for x in (self, *others)]))

    def array(self) -> Floats:
        """In Fortran order, as a table's numbers are, so that whole columns are copied."""
        lines, n_terms = np.zeros((self.n_terms, self.n_rows)), self.n_terms
        mark = sized(levels.mark, self.n_rows, self.width)
        if mark(self.slots, self.n_slots - 1, lines):
            rows, factors = np.nonzero((self.slots >= n_terms) & (self.slots < self.n_slots - 1))
            np.add.at(lines.T, rows, self.averages[self.slots[rows, factors] - n_terms, 1:])
        lines[self.number_terms] = self.numbers.array().T
        return lines.T

    def _with(self, numbers: Dense, slots: Indices) -> Self:
        return type(self)(numbers, slots, self.number_terms, self.averages)

    def _origins(self, origin: Floats) -> tuple[Floats, Floats | None]:
        """That of the numbers; and by term that of the levels, which seldom have any."""
        own = origin.take(self.number_terms)
        if np.count_nonzero(origin) == np.count_nonzero(own):
            return own, None
        others = origin.copy()
        others[self.number_terms] = 0
        return own, others

    def _slot_sums(self, values: Floats) -> Floats:
        """Vectors × (1 + slots), with nothing yet for the constant."""
        out = np.zeros((len(values), self.n_slots + 1))
        for k in range(len(values)):
            levels.add_sums(self.slots, np.ascontiguousarray(values[k]), out[k, 1:])
        return out

    def _to_terms(self, by_slot: Floats) -> Floats:
        """Share the average slots out among their levels, in place, and drop the extra slots."""
        out, averaged = by_slot[:, : self.n_terms + 1], by_slot[:, self.n_terms + 1 : -1]
        if np.count_nonzero(averaged):
            out += averaged @ self.averages
        return out
