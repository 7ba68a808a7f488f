"""The power T on the likelihoods that gives held-out rows the least log loss.

The loss is convex in T, so Newton's method within a bracket finds it. Rows that are all classed
rightly would send T to infinity, so a T above 1 pays a penalty, and a total loss
below two nats earns nothing, unless the margins are so wide that an error is out of reach.
Guo, Pleiss, Sun and Weinberger (2017), On calibration of modern neural networks, scale by 1/T.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from oddsmith.kernels import logit
from oddsmith.typedefs import Codes, Floats, Indices

ABSENT = -1e100  # The log prior of a class that a fold's training rows lack.
_LOWEST, _HIGHEST = 1e-4, 100.0
_PENALTY = 4.0  # Nats, times (T − 1)².
_LEAST_LOSS = 2.0  # Nats in all. Any n rows may miss a kind of error that comes once in n.
_NATS_AN_ERROR, _SUREST = 2.0, 1e-3  # For each error that the margins foretell, and at the least.
_FEWEST_MARGINS = 8
_MOST_STEPS = 30


class Tempered(NamedTuple):
    objective: float  # The total loss, with the penalty.
    loss: float
    temperature: float


@dataclass(frozen=True)
class Labelled:
    """Held-out rows. Each class's log prior is measured from that of the row's own class."""

    own: Indices  # Of each row's class, in a flat array of classes × rows.
    weight: Floats
    offsets: Floats  # classes × rows

    @classmethod
    def of(cls, y: Codes, weight: Floats, log_priors: Floats) -> Self:
        own = y.astype(np.intp) * len(y) + np.arange(len(y))
        return cls(own, weight, log_priors - log_priors.take(own))

    def moderated(self, logs: Floats, found: Tempered) -> Tempered:
        """The same, unless a lower temperature has the least loss that counts."""
        if found.loss >= _LEAST_LOSS:
            return found
        logs, low, high = logs - logs.take(self.own), _LOWEST, found.temperature
        least = min(_NATS_AN_ERROR * self._errors_foretold(logs) + _SUREST, _LEAST_LOSS)
        if found.loss >= least:
            return found
        for _ in range(_MOST_STEPS):
            at = math.sqrt(low * high)
            loss = float(logit.softmax(logs * at + self.offsets) @ self.weight)
            low, high = (at, high) if loss > least else (low, at)
        return Tempered(found.objective, loss, at)

    def _errors_foretold(self, logs: Floats) -> float:
        """How many of n such rows would have a margin below 0, if the lowest √n margins have an
        exponential tail (peaks over a threshold; Davison and Smith, 1990, JRSS B)."""
        rivals = np.where(self.offsets > ABSENT / 2, logs, -np.inf)
        rivals.put(self.own, -np.inf)
        margins = -rivals.max(axis=0)
        order = np.argsort(margins)
        margins, weight = margins[order], self.weight[order]
        totals = weight.cumsum()
        count = max(math.sqrt(totals[-1]), _FEWEST_MARGINS)
        last = int(totals.searchsorted(count + 1e-6))
        if last == len(margins) or not 0 < margins[last] < math.inf:
            return math.inf
        spread = (margins[last] - margins[:last]) @ weight[:last] / count
        return count * math.exp(-margins[last] / spread) if spread > 0 else math.inf

    def tempered(self, logs: Floats, start: float, tolerance: float) -> Tempered:
        """For classes × rows log-likelihoods. `tolerance` is the loss that may be left to gain."""
        logs, low, high, at = logs - logs.take(self.own), _LOWEST, _HIGHEST, start
        for _ in range(_MOST_STEPS):
            scores = logs * at
            scores += self.offsets
            loss, excess = float(logit.softmax(scores) @ self.weight), max(at - 1, 0)
            found = Tempered(max(loss, _LEAST_LOSS) + _PENALTY * excess**2, loss, at)
            scores *= logs
            means = scores.sum(axis=0)
            slope = float(means @ self.weight) + 2 * _PENALTY * excess
            bend = float((np.einsum("ij,ij->j", scores, logs) - means**2) @ self.weight)
            step = -slope / (max(bend, 1e-300) + 2 * _PENALTY * (at >= 1))
            low, high = (low, at) if slope > 0 else (at, high)
            if abs(slope) * min(abs(step) / 2, high - low) <= tolerance:
                break
            at = min(max(at + step, at / 8), 8 * at)
            at = at if low < at < high else math.sqrt(low * high)
        return found if math.isfinite(loss) else Tempered(math.inf, math.inf, start)
