"""Sparse batches that are checked, and wait to be swept together.

A model is a value, so each new one copies vectors as long as the design is wide. With a million
hashed columns that costs many times what a small batch's sweep does.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.design.array_loading import labelled_array
from oddsmith.design.arrays import LARGEST_VALUE
from oddsmith.design.capacity import within_memory
from oddsmith.design.dataset import Dataset
from oddsmith.glm.result import LogisticFit
from oddsmith.glm.sparse_online import SparseBatch, continue_sparse, suits_sparse_sweep
from oddsmith.io.inputs import Inputs
from oddsmith.io.parts import Part
from oddsmith.matrix.block import stack
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.rows import MemoryRows
from oddsmith.matrix.sparse import Sparse
from oddsmith.models.model import Model
from oddsmith.models.profile import cases_in, profile_of
from oddsmith.models.spec import Spec

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings

_MOST_BATCHES = 1000


@dataclass(frozen=True)
class Backlog:
    start: Model[LogisticFit]
    counts: ClassCounts  # With the batches.
    batches: tuple[SparseBatch, ...] = ()
    last: Dataset | None = None
    earlier_cases: float = 0.0  # In the batches before the last.
    stored: int = 0

    @property
    def settings(self) -> "LogisticSettings":
        return self.start.fit.settings

    def with_batch(self, inputs: Inputs, generator: np.random.Generator) -> Self | None:
        encoding = self.start.encoding
        block = labelled_array(
            encoding.schema, encoding.classes, Part(inputs, None, 1), check=False
        )
        if not (isinstance(x := block.x, Sparse) and suits_sparse_sweep(x, self.settings)):
            return None
        own = ClassCounts.of(block, len(encoding.classes))
        if not (own.rows.any() and float(np.abs(x.values).max(initial=0)) < LARGEST_VALUE):
            return None
        counts = self.counts + own
        batch = SparseBatch.of(block, encoding.classes, counts, self.settings, generator)
        return replace(
            self,
            counts=counts,
            batches=(*self.batches, batch),
            last=Dataset(encoding, MemoryRows([block.take(np.arange(block.n_rows))]), own),
            earlier_cases=self.earlier_cases + (cases_in(self.last) if self.last else 0),
            stored=self.stored + len(x.values) + block.n_rows,
        )

    @property
    def is_full(self) -> bool:
        """Whether it takes about as much memory as the model."""
        return self.stored > self.start.encoding.schema.width or len(self.batches) >= _MOST_BATCHES

    def model(self) -> Model[LogisticFit]:
        """That which `partial_fit` would give, batch by batch."""
        return self.start if self.last is None else self._swept(self.last)

    @within_memory
    def _swept(self, last: Dataset) -> Model[LogisticFit]:
        start, profile = self.start, self.start.profile
        fit = continue_sparse(start.fit, start.encoding, self.batches, self.settings)
        ranges = stack([batch.block for batch in self.batches]).x.bounds()
        encoding = replace(start.encoding, schema=start.encoding.schema.widened(ranges))
        if profile is not None:
            profile = replace(profile, size=profile.size + self.earlier_cases)
            profile = profile_of(replace(last, encoding=encoding), fit, profile)
        return Model(encoding, self.counts, start.event, fit, profile=profile)


def queued(
    held: Model[LogisticFit] | Backlog,
    spec: Spec[LogisticFit],
    inputs: Inputs,
    classes: ArrayLike | None,
    generator: np.random.Generator,
) -> Backlog | None:
    """With one more sparse batch. None if that must be fitted, or refused, at once."""
    start = held.start if isinstance(held, Backlog) else held
    encoding = start.encoding
    if encoding.schema.ranges is None or start.fit.has_offset or start.decision is not None:
        return None
    if classes is not None and not np.array_equal(np.unique(classes), encoding.classes):
        return None
    if not isinstance(held, Backlog):
        held = Backlog(start, start.counts)
    is_same = spec.method == start.fit.settings and encoding.event(spec.event) == start.event
    return held.with_batch(inputs, generator) if is_same and start.fit.method == "online" else None
