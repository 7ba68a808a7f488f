"""Training rows with gaps, made ready to impute: their raw columns, with a row for each case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from oddsmith import limits
from oddsmith.design.columns import Category, Cleaned, Values
from oddsmith.design.dataset import Dataset
from oddsmith.design.raw_design import rebuilt
from oddsmith.design.schema import Schema
from oddsmith.errors import DataError
from oddsmith.matrix.basis import find_basis
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Design
from oddsmith.matrix.rows import MemoryRows, Rows, gathered
from oddsmith.notices import option
from oddsmith.typedefs import Indices, Mask

Imputation: TypeAlias = Mapping[str, Values]  # For each column with gaps, the values in them.

_NEGLIGIBLE = 1e-6  # Of a standard deviation.


@dataclass(frozen=True)
class IncompleteCases:
    """Their order depends on their values alone, so the rows' own order changes no draw."""

    data: Dataset
    block: Block  # The labels and other vectors. Its design is that of the raw columns.
    columns: Mapping[str, Values]  # Numbers, or level codes.
    gaps: Mapping[str, Indices]

    @classmethod
    def of(cls, data: Dataset, raw: Rows, *, counted: bool) -> Self:
        """`raw` are the same rows under `schema.raw`. Where weights are `counted`, each of a row's
        cases needs its own draws."""
        schema = data.encoding.schema
        _check_size(schema, data.counts.weights.sum() if counted else data.rows.n_rows)
        whole, source = gathered(data.rows), gathered(raw)
        assert source.missing is not None
        x, columns, keys = source.x.array(), {}, []
        for (term, span), missing in zip(schema.raw.spans, source.missing, strict=True):
            own = x[:, span.start : span.stop]
            if isinstance(schema.named[term.name], Category):
                codes = (own @ np.arange(1.0, len(span) + 1)).astype(np.intp)
                columns[term.name] = np.where(missing, len(span) + 1, codes)
            else:
                columns[term.name] = own[:, 0]
            keys.append(np.where(missing, -np.inf, columns[term.name]))
        vectors = (whole.y, whole.offset, whole.weight, whole.group)
        order = _sorted(
            [*keys, *(key for v in vectors if v is not None for key in np.atleast_2d(v))]
        )
        copies = whole.weights()[order]
        order = order.repeat(copies.astype(np.intp) if counted else copies > 0)
        order = order[np.random.default_rng(0).permutation(len(order))]  # Ties follow no column.
        block = replace(whole, x=source.x, missing=None, tally=None).take(order)
        gaps = zip(columns, map(np.flatnonzero, source.missing[:, order]), strict=True)
        return cls(
            data,
            replace(block, weight=None) if counted else block,
            {name: values[order] for name, values in columns.items()},
            {name: rows for name, rows in gaps if len(rows)},
        )

    @cached_property
    def schema(self) -> Schema:
        """That of the completed rows."""
        schema = self.data.encoding.schema
        return replace(schema, columns=tuple(replace(c, n_missing=0) for c in schema.columns))

    def filled(self, imputation: Imputation) -> dict[str, Values]:
        columns = dict(self.columns)
        for name, values in imputation.items():
            columns[name] = columns[name].copy()
            columns[name][self.gaps[name]] = values
        return columns

    def completed(self, imputation: Imputation) -> Dataset:
        x = encoded(self.schema, self.filled(imputation))
        if not self._independent.all():  # A constant is aliased in every fit.
            x = Dense.of(x.array() * self._independent)
        rows = MemoryRows.of(replace(self.block, x=x), self.data.threads)
        return Dataset(replace(self.data.encoding, schema=self.schema), rows, self._counts)

    def stacked(self, imputations: Sequence[Imputation], schema: Schema) -> Rows:
        """Rows on which a sum is the mean of the completed rows' sums."""
        count, is_whole = len(imputations), np.ones(self.block.n_rows, bool)
        is_whole[np.concatenate(list(self.gaps.values()))] = False
        whole, others = np.flatnonzero(is_whole), np.flatnonzero(~is_whole)
        rows = np.concatenate([whole, np.tile(others, count)])
        columns = {name: values[rows] for name, values in self.columns.items()}
        for name, gaps in self.gaps.items():
            copies = columns[name][len(whole) :].reshape(count, -1)
            copies[:, others.searchsorted(gaps)] = [each[name] for each in imputations]
        block = self.block.take(rows)
        weight = block.weights() / np.where(is_whole[rows], 1, count)
        block = replace(block, x=encoded(schema, columns), weight=weight)
        return MemoryRows.of(block, self.data.threads)

    @cached_property
    def _independent(self) -> Mask:
        """False for a term that is a combination of earlier ones wherever all of them are known.
        Draws keep to such a relation only nearly, and their noise would be fitted."""
        x, schema = encoded(self.schema, self.columns).array(), self.schema
        unknown, independent = np.zeros(x.shape, bool), np.ones(schema.width, bool)
        for name, terms in zip(schema.named, schema.touched, strict=True):
            unknown[np.ix_(self.gaps.get(name, terms[:0]), terms)] = True
        if len(complete := x[~unknown.any(axis=1)]) <= 2 * schema.width:
            return independent
        origin = complete.mean(axis=0)
        basis = find_basis(MemoryRows.of(Block(Dense.of(complete))), origin)
        for term, vector in zip(
            np.flatnonzero(~basis.independent[1:]), basis.null_space, strict=True
        ):
            parts = np.abs(vector[1:]) * x.std(axis=0)
            known = ~unknown[:, parts > _NEGLIGIBLE * parts.max()].any(axis=1)
            residuals = (x[known] - origin) @ vector[1:] + vector[0]
            independent[term] = np.abs(residuals).max() >= _NEGLIGIBLE * parts.max()
        independent[[at for span in schema.wiggles for at in span]] = True
        return independent

    @cached_property
    def _counts(self) -> ClassCounts:
        return ClassCounts.of(self.block, len(self.data.encoding.classes))


def encoded(schema: Schema, columns: Mapping[str, Values], *, strict: bool = True) -> Design:
    cleaned = {name: Cleaned(values) for name, values in columns.items()}
    return rebuilt(schema, cleaned, len(next(iter(columns.values()))), 0, strict=strict)


def _sorted(keys: Sequence[Values]) -> Indices:
    """By the first key, then the next. Few rows tie on the first few, so only those go on."""
    order = np.arange(len(keys[0]))
    tied, runs = order.copy(), np.zeros(len(order), np.intp)
    for key in keys:
        values = key[order[tied]]
        by_value = np.lexsort((values, runs))
        order[tied], values = order[tied[by_value]], values[by_value]
        starts = np.r_[True, (values[1:] != values[:-1]) | (runs[1:] != runs[:-1]), True]
        shared = ~(starts[:-1] & starts[1:])
        if not shared.any():
            break
        tied, runs = tied[shared], starts[:-1].cumsum()[shared]
    return order


def _check_size(schema: Schema, n_cases: float) -> None:
    width = max(schema.width, schema.raw.width)
    if width > limits.MOST_IMPUTED_TERMS or n_cases * width > limits.MOST_IMPUTED_CELLS:
        auto = option('missing="auto"', "--missing auto")
        raise DataError(
            f"Multiple imputation takes up to {limits.MOST_IMPUTED_TERMS:,} terms and "
            f"{limits.MOST_IMPUTED_CELLS:,} cases × terms, and there are {n_cases:,.0f} cases of "
            f"{width:,} terms. Use fewer terms, or {auto}."
        )
