"""The record of a model's profile of its training rows."""

from typing import Self

import numpy as np

from oddsmith.design.schema import Schema
from oddsmith.kernels.bins import N_BINS, N_CELLS
from oddsmith.models.profile import MOST_SCORES, Bins, Profile
from oddsmith.models.raw_columns import RawColumns
from oddsmith.storage.records.base import FloatArray, Record, check_rates, check_shape, need


class BinsRecord(Record, frozen=True):
    edges: FloatArray
    shares: FloatArray
    size: float

    def restored(self) -> Bins:
        return Bins(np.array(self.edges, order="C"), np.array(self.shares, order="C"), self.size)

    def check(self, part: str, count: int) -> None:
        check_shape(f"{part}.edges", (count, N_BINS + 1), self.edges)
        check_shape(f"{part}.shares", (count, N_CELLS), self.shares)
        need((np.abs(self.edges) < 1e300).all(), f"{part}.edges", "is out of range")
        need((np.diff(self.edges) >= 0).all(), f"{part}.edges", "is not in order")
        need(0 < self.size < 1e300, f"{part}.size", "is out of range")
        for shares in self.shares:
            check_rates(f"{part}.shares", N_CELLS, shares)


class ProfileRecord(Record, frozen=True):
    numbers: BinsRecord | None
    levels: tuple[FloatArray, ...]
    scores: BinsRecord | None
    size: float

    @classmethod
    def of(cls, profile: Profile) -> Self:
        numbers, scores = (bins and BinsRecord(*bins) for bins in (profile.numbers, profile.scores))
        return cls(numbers, profile.levels, scores, profile.size)

    def restored(self) -> Profile:
        numbers, scores = (None if b is None else b.restored() for b in (self.numbers, self.scores))
        return Profile(numbers, self.levels, scores, self.size)

    def check(self, schema: Schema, n_classes: int) -> None:
        raw = RawColumns.of(schema)
        need(0 < self.size < 1e300, "profile.size", "is out of range")
        need(len(self.levels) == len(raw.categories), "profile.levels", "does not suit the columns")
        for shares, (_, _, n_levels) in zip(self.levels, raw.categories, strict=True):
            check_rates("profile.levels", n_levels + 2, shares)
        if self.numbers is not None:
            self.numbers.check("profile.numbers", len(raw.numbers))
        if self.scores is not None:
            self.scores.check("profile.scores", min(n_classes - 1, MOST_SCORES))
