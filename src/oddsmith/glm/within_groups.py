"""A conditional model's predictions: which row of each group is the event, if one is."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from oddsmith.design.arrays import refuse_values
from oddsmith.glm.matched import whole_sets
from oddsmith.glm.result import LogisticFit
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import MemoryRows, Rows
from oddsmith.models.gross_shifts import watched_rows
from oddsmith.models.model import Model
from oddsmith.typedefs import Floats, Indices


@dataclass(frozen=True)
class WithinGroups:
    log_probabilities: Floats  # rows × classes
    actions: Indices  # Each row's predicted class.

    @classmethod
    def of(cls, model: Model[LogisticFit], inputs: Inputs, threads: int = 1) -> Self:
        if inputs.sets is None:
            inputs = replace(inputs, sets=model.encoding.roles.sets)
        whole = whole_sets(rows := watched_rows(model, inputs, threads))
        if whole.missing is not None:  # A set's gaps damp all its rows.
            rows = MemoryRows([whole])
        sets = whole.sets
        assert sets is not None
        scores = cls.utilities(model, rows) * model.fit.family.event_sign(model.event)
        highest = np.full(sets.max(initial=0) + 1, -np.inf)
        np.maximum.at(highest, sets, scores)
        behind = scores - highest[sets]
        odds, is_top = np.exp(behind), behind == 0
        # The likeliest rows are added apart, so that their complement keeps its digits.
        tops, rest = (np.bincount(sets, part)[sets] for part in (is_top, odds * ~is_top))
        with np.errstate(divide="ignore"):
            others = np.log(np.where(is_top, tops - 1 + rest, tops + rest - odds))
        logs = np.column_stack([others, behind]) - np.log1p(tops - 1 + rest)[:, None]
        return cls(logs if model.event else logs[:, ::-1], (is_top == model.event).astype(np.intp))

    @staticmethod
    def utilities(model: Model[LogisticFit], rows: Rows) -> Floats:
        """Each row's score for the second class."""
        return np.concatenate(list(rows.map(partial(_scores, model.fit))))


@np.errstate(invalid="ignore", over="ignore")
def _scores(fit: LogisticFit, block: Block) -> Floats:
    scores: Floats = fit.predictors(block)[0]
    if not np.isfinite(scores).all():
        refuse_values(block)
    return scores
