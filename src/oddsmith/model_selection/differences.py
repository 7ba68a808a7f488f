"""By how much one model's held-out loss exceeds another's, and how surely.

With d a held-out row's loss under a model less that under the best, the variance of mean(d) is
summed over rows, or over groups if there are any. Splits share training rows, which that sum cannot
see, so it is multiplied by 1 + all test rows / the mean training rows: 1 + k/(k − 1) for k folds.

Nadeau and Bengio (2003), Inference for the generalization error, Machine Learning 52.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from oddsmith.errors import ParameterError
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import MemoryRows, whole_block
from oddsmith.model_selection.cross_validation import Trial
from oddsmith.resampling.loop import Resampling
from oddsmith.resampling.splits import ListedSplit
from oddsmith.typedefs import Floats, Indices

NEGLIGIBLE = 1e-9  # A difference that is only the solvers' rounding.


class Difference(NamedTuple):
    difference: float
    std_error: float
    low: float
    high: float
    tied: bool


@dataclass(frozen=True)
class HeldOut:
    """The units of `Trial.losses`: the test rows of all splits or, beyond memory, their bins."""

    weight: Floats
    factor: Floats | float  # On each weight, to match the priors.
    cluster: Indices | None  # If there are none, a weight counts independent cases.
    overlap: float  # The factor on the variance of a mean over them.

    @classmethod
    def of(cls, trial: Trial) -> Self:
        judging = trial.judging
        resampling, splits = judging.resampling, judging.resampling.splits
        rows = resampling.data.rows
        if not isinstance(rows, MemoryRows):
            sides = [[side.sum(_weight) for side in split.sides(rows, 1)] for split in splits]
            trained, tested = np.sum(sides, axis=0)
            weight = trial.bin_weights
            return cls(weight, 1.0, np.arange(len(weight)), 1 + tested * len(splits) / trained)
        whole, listed = whole_block(rows), [s for s in splits if isinstance(s, ListedSplit)]
        trained = sum(split.training_weights(whole).sum() for split in listed)
        tests = np.concatenate([split.test.rows for split in listed])
        weight = np.concatenate([s.test.weights(whole.n_rows)[s.test.rows] for s in listed])
        cluster = None if judging.sample is None else np.arange(len(tests))
        if whole.group is not None:
            cluster = np.unique(whole.group[tests], return_inverse=True)[1]
        factor = 1.0 if judging.scale is None else judging.scale[whole.codes[tests]]
        return cls(weight, factor, cluster, 1 + weight.sum() * len(splits) / trained)

    def difference(self, losses: Floats, best: Floats) -> Difference:
        mean, error, reach = self._mean(losses - best)
        # One disastrous row widens the interval as fast as it raises the mean, and would excuse a
        # bad model. Capping such rows can only lower the mean, so a bound on that holds too.
        capped, _, capped_reach = self._mean(np.minimum(losses - best, np.ptp(best)))
        low = max(mean - reach, capped - capped_reach)
        return Difference(mean, error, low, mean + reach, tied=not low > NEGLIGIBLE)

    def _mean(self, differences: Floats) -> tuple[float, float, float]:
        """The mean, its standard error, and the reach of its 95% interval."""
        from scipy.special import stdtrit

        weight, factor = self.weight, self.factor
        total = float((weight * factor).sum())
        mean = float((weight * factor) @ differences) / total
        centred = factor * (differences - mean)
        units, squares = float(weight.sum()), float(weight @ centred**2)
        if self.cluster is not None:
            totals = np.bincount(self.cluster, weight * centred)
            units, squares = len(totals), float(totals @ totals)
        if units <= 1:
            return mean, math.nan, math.nan
        error = math.sqrt(self.overlap * squares * units / (units - 1)) / total
        return mean, error, error * float(stdtrit(units - 1, 0.975))


def check_held_out_once(resampling: Resampling) -> None:
    if not isinstance(rows := resampling.data.rows, MemoryRows):
        return
    whole = whole_block(rows)
    given = [s for s in resampling.splits if isinstance(s, ListedSplit) and s.training]
    is_repeated = (resampling.test_weights > whole.weights() * (1 + 1e-9)).any()
    if is_repeated or any(s.training_weights(whole)[s.test.rows].any() for s in given):
        raise ParameterError(
            "cv must hold each row out once at most, and never train on a row that it "
            "holds out. Use a number of folds, or a splitter such as StratifiedKFold, "
            "GroupKFold or TimeSeriesSplit."
        )


def _weight(block: Block) -> float:
    return float(block.weights().sum())
