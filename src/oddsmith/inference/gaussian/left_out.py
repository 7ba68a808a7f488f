"""How a Gaussian model, with its decision, does on each training row when fitted to the others."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from oddsmith.design.arrays import as_design
from oddsmith.design.dataset import Dataset
from oddsmith.document.formats import number
from oddsmith.document.results import Result
from oddsmith.document.tree import Document, TitledTable
from oddsmith.errors import counted
from oddsmith.gaussian import GaussianFit
from oddsmith.gaussian.leave_one_out import leave_one_out
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import MemoryRows
from oddsmith.metrics.evaluate import evaluate_scored
from oddsmith.metrics.evaluation import Evaluation
from oddsmith.metrics.totals import Scored, given_forecast
from oddsmith.models.model import Model, amounts_of
from oddsmith.typedefs import Codes, Floats


@dataclass(frozen=True, repr=False, eq=False)
class LeaveOneOut(Result):
    evaluation: Evaluation
    is_wide: bool

    @classmethod
    def of(cls, model: Model[GaussianFit], data: Dataset) -> Self:
        posteriors, decision = leave_one_out(model.fit, data), model.decision
        if decision is not None and decision.shift is not None:
            posteriors *= np.exp(decision.shift - decision.shift.max())
            posteriors /= posteriors.sum(axis=1, keepdims=True)
        codes, weights = map(np.concatenate, zip(*data.rows.map(_labels), strict=True))
        rows = MemoryRows.of(
            Block(as_design(posteriors), codes, weights, amounts=amounts_of(data.rows))
        )
        scored = Scored(rows, given_forecast, decision)
        sample = data.counts if data.has_sampling_weights else None
        judged = evaluate_scored(scored, model.classes, model.event, sample)
        return cls(judged, is_wide=data.width > len(codes))

    @property
    def errors(self) -> float:
        """The rows, or their weight, that get a wrong class. An abstention is no error."""
        answered = self.evaluation.totals.confusion[:, : len(self.evaluation.classes)]
        return float(answered.sum() - answered.trace())

    @property
    def document(self) -> Document:
        judged = self.evaluation
        part = f"{self.errors:,.0f} of" if judged.sample is None else "of the weight of"
        sentence = (
            f"Leave-one-out error: {self.errors / judged.total_weight:.1%} "
            f"({part} {counted(judged.n_obs, 'row')})."
        )
        if judged.decision is not None and judged.decision.has_costs:
            sentence += f" The mean cost is {number(judged.decision_metrics['cost'])}."
        if self.is_wide and self.errors:
            sentence += (
                " With more terms than rows it tends to be too high, as a row's own class is the "
                "one that loses a row. `oddsmith compare` takes rows from every class alike."
            )
        title = "Leave-one-out confusion (a column for each prediction)"
        return Document([sentence, TitledTable(title, judged.confusion)])

    def to_dict(self) -> dict[str, Any]:
        judged = self.evaluation
        return {
            "error_rate": self.errors / judged.total_weight,
            **judged.decision_metrics,
            "confusion": judged.to_dict()["confusion"],
        }


def _labels(block: Block) -> tuple[Codes, Floats]:
    return block.codes, block.weights()
