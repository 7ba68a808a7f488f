"""The one resampling loop. All that a fold's fit learns comes from its training side.

That includes fill values, levels and knots. Only where every fold would learn the same terms do
the folds share the encoded rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import ClassVar, Self, TypeVar

import numpy as np

from oddsmith.design.arrays import block_bounds
from oddsmith.design.dataset import Dataset, training_data
from oddsmith.design.schema import Schema
from oddsmith.design.settings import TermSettings
from oddsmith.errors import DataError, ParameterError
from oddsmith.io.inputs import Inputs, rows_of
from oddsmith.kernels.threads import map_in_order
from oddsmith.matrix.block import Block, stack
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.rows import MemoryRows, Piece, Rows, shared_sum, whole_block
from oddsmith.notices import collecting, progress
from oddsmith.resampling.periods import TimeSplits
from oddsmith.resampling.splits import ListedSplit, Side, Split, StoredSplit, make_splits
from oddsmith.typedefs import CrossValidation, Floats, Indices

T = TypeVar("T")


@dataclass(frozen=True)
class Resampling:
    data: Dataset
    splits: Sequence[Split]
    time: str | None = None  # What put the splits in order.
    doing: ClassVar[str] = "Cross-validating: fold"

    @classmethod
    def of(cls, data: Dataset, cv: CrossValidation | TimeSplits) -> Self:
        return cls(data, make_splits(data, cv), cv.name if isinstance(cv, TimeSplits) else None)

    def run(self, work: Callable[["Fold"], T], *, side_by_side: bool = False) -> list[T]:
        """The work's result on each fold. `side_by_side`, the folds share the threads out."""
        count, threads = len(self.splits), self.data.threads
        at_once = min(threads, count) if side_by_side else 1
        if at_once > 1:
            _ = self.pieces, self.shares_terms  # Made once, with all the threads.

        def one(index: int) -> T:
            progress(f"{self.doing} {index + 1} of {count}")
            return work(Fold(self, index, threads // at_once))

        if at_once == 1:
            return [one(index) for index in range(count)]
        return list(map_in_order(one, range(count), at_once))

    @cached_property
    def test_weights(self) -> Floats:
        """Each row's weight on the test sides of all splits together, for rows in memory."""
        n_rows = self.data.rows.n_rows
        tests = (s.test.weights(n_rows) for s in self.splits if isinstance(s, ListedSplit))
        return sum(tests, np.zeros(n_rows))

    @cached_property
    def pieces(self) -> Sequence[Piece] | None:
        """Each split's test rows, if its training rows are just those of the others."""
        tests = [s.test for s in self.splits if isinstance(s, ListedSplit) and s.training is None]
        if len(tests) < len(self.splits) or not self._may_share_terms:
            return None
        whole, threads = whole_block(self.data.rows), self.data.threads
        if not np.array_equal(self.test_weights, whole.weights()):
            return None
        at_once = threads if whole.n_rows * whole.x.width > 1 << 18 else 1
        return list(map_in_order(lambda side: Piece(side.copied(whole, threads)), tests, at_once))

    @cached_property
    def shares_terms(self) -> bool:
        """Whether the terms of all rows are those that each fold would learn."""
        schema = self.data.encoding.schema
        if not (self._can_relearn and self._may_share_terms):
            return self._may_share_terms
        if not any(term.is_indicator for term in schema.terms):
            return True
        sides = (self.sides(index, self.data.threads)[0] for index in range(len(self.splits)))
        return all(holds_every_level(schema, rows) for rows in sides)

    def sides(self, index: int, threads: int) -> tuple[Rows, Rows]:
        """A split's training and test rows, under the terms of all rows."""
        if self.pieces is None:
            return self.splits[index].sides(self.data.rows, threads)
        others = [*self.pieces[:index], *self.pieces[index + 1 :]]
        blocks = [block for piece in others for block in piece.rows.blocks if block.n_rows]
        blocks = blocks or [others[0].rows.blocks[0]]
        if len(blocks) <= len(others):  # Too small to be worth a call each.
            training = MemoryRows.of(stack(blocks), threads)
        else:
            starts = accumulate((block.n_rows for block in blocks), initial=0)
            numbered = [replace(b, start=at) for b, at in zip(blocks, starts, strict=False)]
            training = MemoryRows(numbered, threads)
        return replace(training, pieces=others), replace(self.pieces[index].rows, threads=threads)

    @property
    def _can_relearn(self) -> bool:
        data = self.data
        return bool(data.source and (data.mask or isinstance(data.rows, MemoryRows)))

    @property
    def _may_share_terms(self) -> bool:
        return self.data.encoding.schema.learns_only_levels or not self._can_relearn


@dataclass(frozen=True)
class Fold:
    resampling: Resampling
    index: int
    threads: int
    _encoded: list[tuple[TermSettings, tuple[Dataset, Rows]]] = field(default_factory=list)

    def encoded(self, terms: TermSettings | None = None) -> tuple[Dataset, Rows]:
        """The training data, and the test rows under its encoding. By default, the terms are learnt
        with the settings of all rows."""
        data = self.resampling.data
        terms = terms or data.encoding.options
        if terms.missing != "auto" or not data.encoding.schema.has_gaps:
            terms = terms.under(data.encoding.options.gap_rule)  # The rule changes no term.
        for settings, found in self._encoded:
            if settings == terms:
                return found
        sides = self._shared(data) if self._shares(terms) else self.relearnt(terms)
        self._encoded.append((terms, sides))
        return sides

    def inputs(self, take: Callable[[Indices], object]) -> tuple[Inputs, Inputs]:
        """Each side as a user would pass it. `take` gives the rows of X at some positions."""
        data, split = self.resampling.data, self.resampling.splits[self.index]
        assert isinstance(split, ListedSplit)
        whole, amounts = whole_block(data.rows), data.source.inputs.amounts if data.source else ()

        def as_given(side: Side) -> Inputs:
            vectors = whole.offset, whole.group, whole.sets
            offset, group, sets = (v if v is None else v[side.rows] for v in vectors)
            group = group if side.group is None else side.group
            X = take(side.rows if data.kept is None else data.kept[side.rows])
            labels = data.encoding.classes[whole.codes[side.rows]]
            return Inputs(X, labels, side.weight, offset, group, sets=sets, amounts=amounts)

        return as_given(split.training_side(whole)), as_given(split.test)

    def _shares(self, terms: TermSettings) -> bool:
        return terms == self.resampling.data.encoding.options and self.resampling.shares_terms

    def _shared(self, data: Dataset) -> tuple[Dataset, Rows]:
        """Both sides, under the encoding that `data` has for all rows."""
        split, source, mask = self.resampling.splits[self.index], None, None
        if data.mask and isinstance(split, StoredSplit):
            rows, test = split.sides(data.rows, self.threads)
            source, mask = data.source, data.mask.narrowed(split.trains_on)
        else:
            rows, test = self.resampling.sides(self.index, self.threads)
        counts = ClassCounts.over(rows, len(data.encoding.classes))
        bounds, encoding = shared_sum(rows, "bounds", block_bounds), data.encoding
        return Dataset(encoding, rows, counts, None, 0, bounds, data.has_offset, source, mask), test

    def relearnt(self, terms: TermSettings) -> tuple[Dataset, Rows]:
        """As `encoded`, but with the rows in their order, and a source that can be split again.

        Each column keeps the kind that it has in all rows, or the test side could be refused.
        """
        data, split = self.resampling.data, self.resampling.splits[self.index]
        if data.source is None or (isinstance(split, StoredSplit) and self._shares(terms)):
            return self._shared(data)
        inputs = data.source.inputs
        schema, exclude = data.encoding.schema, (*terms.exclude, *inputs.named_columns)
        words = [f.name for f in schema.categories if f.source == "text"]
        is_own = terms == data.encoding.options.under(terms.gap_rule)
        if is_own and terms.formula is None:
            exclude += tuple(c.name for c in schema.left_out if c.reason != "unnamed")
        terms = replace(terms, categorical=(*terms.categorical, *words), exclude=exclude)
        if terms.formula is not None and not terms.all_categories:
            terms = replace(terms, all_categories=tuple(schema.categories))
        try:
            with collecting():  # The user was told about all rows at once.
                if isinstance(split, StoredSplit):
                    return self._shared(data.relearnt(terms, split.trains_on))
                training, test = self.inputs(partial(rows_of, inputs.X))
                learnt = training_data(training, terms, self.threads, data.encoding.classes)
                if order := data.encoding.order:
                    learnt = replace(learnt, encoding=replace(learnt.encoding, order=order))
                test = replace(test, group=None)
                return learnt, learnt.encoding.labelled(test, self.threads).rows
        except (DataError, ParameterError):
            if not is_own:
                raise
            # All rows bear these terms, so the side is too poor for them: no column varies, or a
            # curve has too few distinct values.
            return self._shared(data)


def holds_every_level(schema: Schema, rows: Rows) -> bool:
    if not (spans := [span for term, span in schema.spans if term.is_indicator]):
        return True
    sums = shared_sum(rows, "terms", _term_counts)
    levels = [sums[span.start + 1 : span.stop + 1] for span in spans]
    return all(counts.all() and counts.sum() < sums[0] for counts in levels)


def _term_counts(block: Block) -> Floats:
    sums: Floats = block.x.rmatvec(np.sign(block.weights())[None], np.zeros(block.x.n_terms))[0]
    return sums
