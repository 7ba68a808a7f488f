"""The totals of each segment of the rows. A block holds its rows' segments as strata."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from oddsmith.errors import ParameterError
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import Sums
from oddsmith.metrics.totals import Forecast, Forecaster, Scored, Totals, judge
from oddsmith.models.decision import Decision
from oddsmith.notices import option
from oddsmith.typedefs import Floats

MOST_SEGMENTS = 1000


@dataclass(frozen=True)
class Segments:
    by_code: dict[int, Sums[Totals, ClassCounts]]

    def __add__(self, other: Self) -> "Segments":
        both = self.by_code.keys() & other.by_code.keys()
        added = {code: self.by_code[code] + other.by_code[code] for code in both}
        return Segments(self.by_code | other.by_code | added)


def segment_totals(
    scored: Scored,
    names: Mapping[int, str],
    n_classes: int,
    event: int,
    sampling: bool,
    scale: Floats | None,
) -> dict[str | None, Sums[Totals, ClassCounts]]:
    """By name, in order, and last those of the rows with a gap. Only the event is ranked."""
    if len(names) > MOST_SEGMENTS:
        raise ParameterError(
            f"{option('by', '--by')} has {len(names):,} distinct values, and the most is "
            f"{MOST_SEGMENTS:,}. Group them first, as ages into bands."
        )
    ranked = {event: scored.digits(n_classes, event)[event]}
    work = partial(_block_segments, scored.forecaster, scored.decision, ranked, sampling, scale)
    found = {names.get(code): sums for code, sums in scored.rows.sum(work).by_code.items()}
    order = [*_in_order(name for name in found if name is not None), None]
    return {name: found[name] for name in order if name in found and found[name][1].rows.any()}


def _in_order(names: Iterable[str]) -> list[str]:
    ordered = sorted(names)
    with suppress(ValueError):
        ordered = sorted(ordered, key=float)
    return ordered


def _block_segments(
    forecaster: Forecaster,
    decision: Decision | None,
    ranked: dict[int, int | None],
    sampling: bool,
    scale: Floats | None,
    block: Block,
) -> Segments:
    assert block.group is not None
    forecast, order = forecaster(block), np.argsort(block.group[0], kind="stable")
    codes, starts = np.unique(block.group[0][order], return_index=True)
    bare, found = replace(block, x=Dense.of(np.empty((block.n_rows, 0)))), {}
    for code, rows in zip(codes.tolist(), np.split(order, starts[1:]), strict=False):
        part, own = bare.take(rows), Forecast(forecast.probabilities[rows], forecast.losses[rows])
        totals = judge(part, own, decision, ranked, sampling, scale)[0]
        found[code] = Sums((totals, ClassCounts.of(part, own.probabilities.shape[1])))
    return Segments(found)
