"""The bootstrap as splits: each trains on a resample, and is tested on all the rows.

What is drawn is a group, a case of a row that has a frequency, or else a row. Rows are first put in
an order set by their values, so the order they came in changes nothing.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np

from oddsmith.design.dataset import Dataset
from oddsmith.errors import DataError, counted
from oddsmith.matrix.rows import Piece, Rows, whole_block
from oddsmith.resampling.folds import stratified_folds, value_order
from oddsmith.resampling.loop import Resampling
from oddsmith.resampling.splits import ListedSplit, Side
from oddsmith.typedefs import Floats, Indices

_FEWEST_GROUPS = 5


@dataclass(frozen=True)
class Resamples(Sequence[ListedSplit]):
    """Each is drawn when it is asked for, from a seed of its own."""

    everything: Side
    pool: Side  # What is drawn from. A row may be in it several times, with a part of its cases.
    units: Indices | None  # For each of those, the group or row that is drawn; None draws cases.
    as_copies: bool  # Whether a row that is drawn twice is there twice, or has twice the weight.
    seed: int
    size: int
    _last: threading.local = field(default_factory=threading.local)  # A fold asks several times.

    @classmethod
    def of(
        cls, data: Dataset, count: int, seed: int, *, sampling: bool, parcels: int, as_copies: bool
    ) -> "Resamples":
        """With `parcels`, the cases are dealt into so many groups before any is drawn. Folds inside
        a resample keep groups whole, and so hold all copies of a case on one side."""
        whole = whole_block(data.rows)
        order, weight = value_order(data, whole)[0], whole.weights()
        order = order[weight[order] > 0]
        rows, weights, group = order, weight[order], None
        if parcels and whole.group is None:
            rows, weights, group = _in_parcels(data, order, parcels)
        units = None
        if whole.group is not None and (data.is_grouped or sampling):
            units = np.unique(whole.group[rows], return_inverse=True)[1]
            if (n_groups := int(units.max()) + 1) < _FEWEST_GROUPS:
                raise DataError(
                    f"The bootstrap draws whole groups, and the data has only "
                    f"{counted(n_groups, 'group')}. It needs at least {_FEWEST_GROUPS}."
                )
        elif sampling or (weights == 1).all():
            units = np.arange(len(rows))
        pool = Side(rows, None if (weights == 1).all() else weights, group)
        return cls(Side.of(weight, whole), pool, units, as_copies or sampling, seed, count)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        if getattr(self._last, "index", None) != index:
            self._last.split, self._last.index = self._drawn(range(self.size)[index]), index
        return self._last.split

    def _drawn(self, index: int) -> ListedSplit:
        rows, weight, group = self.pool
        generator = np.random.default_rng([self.seed, index])
        if self.units is None:
            assert weight is not None
            times, weight = generator.multinomial(round(weight.sum()), weight / weight.sum()), None
        else:
            size = int(self.units.max()) + 1
            times = np.bincount(generator.integers(size, size=size), None, size).take(self.units)
        drawn = np.flatnonzero(times > 0)
        if self.as_copies:
            drawn = drawn.repeat(times[drawn])
            weight = None if weight is None else weight[drawn]
        else:
            weight = times[drawn].astype(float) * (1 if weight is None else weight[drawn])
        side = Side(rows[drawn], weight, None if group is None else group[drawn])
        return ListedSplit(self.everything, side)


def _in_parcels(data: Dataset, order: Indices, count: int) -> tuple[Indices, Floats, Indices]:
    whole = whole_block(data.rows)
    try:
        parcels = [Side.of(each[order], whole) for each in stratified_folds(data, whole, count)]
    except DataError:  # There are so few rows that each can be a parcel.
        return order, whole.weights()[order], np.arange(len(order))
    weights = [np.ones(len(side.rows)) if side.weight is None else side.weight for side in parcels]
    numbers = np.arange(count).repeat([len(side.rows) for side in parcels])
    return order[np.concatenate([side.rows for side in parcels])], np.concatenate(weights), numbers


@dataclass(frozen=True)
class Bootstrap(Resampling):
    """Resamples are too many to hold, so nothing is worked out for all of them in advance."""

    doing = "Validating: resample"

    @cached_property
    def pieces(self) -> Sequence[Piece] | None:
        return None

    @cached_property
    def shares_terms(self) -> bool:
        """As if every resample held every level. See `holds_every_level`."""
        return self._may_share_terms

    def sides(self, index: int, threads: int) -> tuple[Rows, Rows]:
        return self.training(index).copied(whole_block(self.data.rows), threads), self.data.rows

    def training(self, index: int) -> Side:
        return cast("ListedSplit", self.splits[index]).training_side(whole_block(self.data.rows))
