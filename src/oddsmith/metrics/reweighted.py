"""The main figures of the same scored rows under several weightings, with one sort for all."""

import numpy as np

from oddsmith.kernels.ranking import descending_order
from oddsmith.matrix.block import Block
from oddsmith.metrics.calibration import calibration_slope, log_odds
from oddsmith.metrics.ranks import Ranking
from oddsmith.metrics.totals import Scored
from oddsmith.typedefs import Floats


class Reweighted:
    def __init__(self, scored: Scored, block: Block, event: int, priors: Floats | None) -> None:
        """With `priors`, each weighting is scaled to those class rates."""
        forecast, self.y, self.priors = scored.forecaster(block), block.codes, priors
        probabilities, risks = forecast.probabilities, forecast.probabilities[:, event].copy()
        if probabilities.shape[1] == 2:
            errors = np.square(risks - (self.y == event))
        else:
            errors = np.square(probabilities - np.eye(probabilities.shape[1])[self.y]).sum(axis=1)
        self.by_row = {"brier": errors, "log_loss": forecast.losses}
        if (decision := scored.decision) is not None:
            actions = decision.actions(probabilities, block.amounts)
            self.by_row["cost"] = decision.incurred(actions, self.y, block.amounts)
        self.odds, self.order = log_odds(risks), np.empty(len(risks), np.int64)
        if not descending_order(risks, self.odds, self.order):
            self.order = np.argsort(-risks)
        self.is_event = (self.y == event).astype(np.int16)
        self.risks, self.events = risks.take(self.order), self.is_event.take(self.order) * 1.0
        differs, self.runs = self.risks[1:] != self.risks[:-1], None
        if not differs.all():
            self.runs = np.flatnonzero(np.r_[True, differs])
            self.risks = self.risks[self.runs]

    def under(self, weight: Floats) -> dict[str, float]:
        if self.priors is not None:
            weight = weight * (self.priors / np.bincount(self.y, weight))[self.y]
        ordered = weight.take(self.order)
        events = ordered * self.events
        sides = events, ordered - events
        if self.runs is not None:
            sides = np.add.reduceat(sides[0], self.runs), np.add.reduceat(sides[1], self.runs)
        ranking = Ranking(self.risks, *sides)
        auc, total = ranking.auc(), ranking.hits[-1] + ranking.alarms[-1]
        return {
            "auc": auc,
            "gini": 2 * auc - 1,
            "calibration_slope": calibration_slope(ranking, self.odds, self.is_event, weight),
            **{name: float(weight @ values / total) for name, values in self.by_row.items()},
        }
