"""Friedman's λ with the least log loss on held-out folds of all rows, or of a sample of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.design.dataset import Dataset, Encoding
from oddsmith.gaussian.estimation import fit_moments
from oddsmith.gaussian.gathering import block_moments
from oddsmith.gaussian.moments import Moments, Plan
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block, stack
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.rows import MemoryRows, Rows, whole_block
from oddsmith.models import posterior
from oddsmith.notices import collecting, showing_progress
from oddsmith.resampling.folds import assign_folds
from oddsmith.resampling.loop import Fold, Resampling
from oddsmith.resampling.splits import ListedSplit, Side
from oddsmith.typedefs import Floats, Indices

if TYPE_CHECKING:
    from oddsmith.gaussian.settings import GaussianSettings

_POOLINGS = (1.0, 0.95, 0.85, 0.7, 0.5, 0.3, 0.15, 0.05, 0.0)  # A tie goes to the simpler model.
_FOLDS = 5


def best_pooling(
    moments: Moments,
    sample: Block,
    settings: "GaussianSettings",
    encoding: Encoding,
    gather: Callable[[Plan, Block], Moments] = block_moments,
) -> float:
    rows, folds = MemoryRows.of(sample), _folds(moments, sample)
    tests = (np.equal(folds, fold) * sample.weights() for fold in np.unique(folds[folds >= 0]))
    splits = [ListedSplit(Side.of(test, sample)) for test in tests]
    data = Dataset(encoding, rows, ClassCounts.of(sample, len(moments.rows)))
    # The rows come at their own rates, and a fold may leave a class no row to spare.
    losses_in = partial(_losses, moments, gather, replace(settings, priors=None, unbiased=False))
    with collecting(), showing_progress(None):  # What holds for a fold is of no use to the user.
        losses = sum(Resampling(data, splits).run(losses_in), np.zeros(len(_POOLINGS)))
    return _POOLINGS[int(np.argmax(losses <= losses.min() + 1e-9 * sample.weights().sum()))]


def _losses(
    moments: Moments,
    gather: Callable[[Plan, Block], Moments],
    settings: "GaussianSettings",
    fold: Fold,
) -> Floats:
    (training, test), statistic = fold.encoded(), partial(gather, moments.plan)
    held = whole_block(test)
    if fold.resampling.data.rows.n_rows == moments.rows.sum():
        rest = statistic(whole_block(training.rows))
    else:
        rest = moments - statistic(held)
    fits = (fit_moments(rest, replace(settings, pooling=p), training.encoding) for p in _POOLINGS)
    logs = np.array([posterior.log_probabilities(fit.scores(held)) for fit in fits])
    losses: Floats = -logs[:, np.arange(held.n_rows), held.codes] @ held.weights()
    return losses


def _folds(moments: Moments, sample: Block) -> Indices:
    """Distinct rows are dealt out in the order of a standardised score, so that neither order nor
    units matter and equal rows stay together. A class too small to spare rows stays in every fit.
    """
    slopes, centre = _slopes(moments), moments.centre
    parts = (run.x.array() - centre for run in runs(sample, 4 * len(slopes), shortest=16))
    # Equal rows get the very same key, which a matrix product does not promise.
    keys = [np.multiply(part, slopes, order="C").sum(axis=1) for part in parts]
    pairs = np.c_[sample.codes, np.concatenate(keys)]
    distinct, places = np.unique(pairs, axis=0, return_inverse=True)
    y = distinct[:, 0].astype(np.int16)
    folds = assign_folds(y, min(_FOLDS, len(y)))
    return np.where(np.bincount(y)[y] > 2, folds, -1)[places]


def _slopes(moments: Moments) -> Floats:
    slopes = np.zeros(len(moments.centre))
    kept = np.delete(np.arange(len(slopes)), moments.aliased)
    slopes[kept] = np.cos(np.arange(len(kept))) / np.sqrt(moments.overall_variances[kept])
    return slopes


def sample_by_value(rows: Rows, moments: Moments, size: int) -> Block:
    """Up to `size` distinct rows, each with the weight of all its copies, whatever their order."""
    return rows.sum(partial(_BottomK.of, np.r_[0, _slopes(moments)], moments.centre, size)).block


@dataclass(frozen=True)
class _BottomK:
    """A bottom-k sample: the rows with the lowest hashes, the late digits of a standard score."""

    hashes: Floats
    block: Block
    size: int

    @classmethod
    def of(cls, slopes: Floats, centre: Floats, size: int, block: Block) -> "_BottomK":
        scores = block.x.matvec(slopes[None], centre)[0] + np.e * (block.codes + 1)
        counted = np.flatnonzero(block.weights())
        return cls._drawn((1e3 * scores % 1).round(11)[counted], block.take(counted), size)

    def __add__(self, other: "_BottomK") -> "_BottomK":
        hashes = np.concatenate([self.hashes, other.hashes])
        return self._drawn(hashes, stack([self.block, other.block]), self.size)

    @classmethod
    def _drawn(cls, hashes: Floats, block: Block, size: int) -> "_BottomK":
        distinct, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
        weight = np.bincount(places, block.weights())[:size].astype(np.float64)
        return cls(distinct[:size], replace(block.take(firsts[:size]), weight=weight), size)
