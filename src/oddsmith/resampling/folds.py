"""Folds for cross-validation: stratified by class, whole groups together, the same on every run."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from oddsmith.design.arrays import checked_bounds
from oddsmith.design.dataset import Dataset
from oddsmith.design.weights import kind_of
from oddsmith.errors import DataError, counted
from oddsmith.matrix.block import Block, value_keys
from oddsmith.matrix.rows import Rows
from oddsmith.typedefs import Codes, Floats, Indices

_SEED = 0
_MOST_DRAWN = 10**9  # NumPy's limit for drawing without replacement.
_MOST_BALANCED_GROUPS = 2_000  # Each is placed by a search; smaller ones are dealt in turn.


def stratified_folds(data: Dataset, whole: Block, n_folds: int) -> Iterator[Floats]:
    """Each fold's test weights. Frequencies of shared features are divided case by case.

    Rows are first put in an order set by their values, so the order they came in changes nothing.
    """
    (order, keys), y, weight, group = (
        value_order(data, whole),
        whole.codes,
        whole.weight,
        whole.group,
    )
    if weight is not None:
        order = order[weight[order] > 0]
        asked = data.encoding.options.weight_kind
        divisible = group is None and _is_aggregated(keys[order], weight)
        if divisible and kind_of(data.rows, data.counts, asked) == "frequency":
            parts = np.zeros((len(y), n_folds))
            parts[order] = _divide_counts(y[order], weight[order], n_folds)
            return iter(parts.T)
    folds = np.full(len(y), -1)
    folds[order] = assign_folds(y[order], n_folds, None if group is None else group[order])
    return ((folds == fold) * whole.weights() for fold in range(n_folds))


def value_order(data: Dataset, whole: Block) -> tuple[Indices, Floats]:
    """An order that the rows' values set, and a key for each row's features."""
    keys, weight = _row_keys(data.rows), whole.weight
    extra = 0 if weight is None else np.e * weight / weight.max()
    return np.argsort(keys + np.pi * whole.codes + extra), keys


def assign_folds(y: Codes, n_folds: int, group: Indices | None = None) -> Indices:
    """Each row's fold, from 0 to `n_folds` − 1."""
    if group is None:
        _check_enough(len(y), "row", n_folds)
        return _dealt(y, n_folds)
    group = np.unique(group, return_inverse=True)[1]
    _check_enough(int(group.max()) + 1, "group", n_folds)
    return _group_folds(y, group, n_folds)[group]


def stored_group_folds(rows: Rows, n_folds: int) -> Codes:
    """Each stored row's fold. From the heaviest down, groups are dealt to and fro."""
    named, weights = map(np.concatenate, zip(*rows.map(_group_weights), strict=True))
    groups, position = np.unique(named, return_inverse=True)
    weights = np.bincount(position, weights)
    _check_enough(int(np.count_nonzero(weights)), "group", n_folds)
    folds, turn = np.empty(len(groups), np.int16), np.arange(len(groups)) % (2 * n_folds)
    folds[np.argsort(-weights, kind="stable")] = np.minimum(turn, 2 * n_folds - 1 - turn)
    return np.concatenate(list(rows.map(partial(_folds_of, groups, folds))))


def _group_weights(block: Block) -> tuple[Indices, Floats]:
    assert block.group is not None
    groups, position = np.unique(block.group, return_inverse=True)
    return groups, np.bincount(position, block.weights()).astype(np.float64)


def _folds_of(groups: Indices, folds: Codes, block: Block) -> Codes:
    assert block.group is not None
    return folds[np.searchsorted(groups, block.group)]


def _row_keys(rows: Rows) -> Floats:
    return np.concatenate(list(rows.map(partial(value_keys, checked_bounds(rows)))))


def _is_aggregated(keys: Floats, weight: Floats) -> bool:
    """Whether most rows share their features with another, and the weights are whole."""
    if (weight % 1).any() or not 1 < weight.max() < 2**53:
        return False
    repeats = np.unique(keys, return_counts=True)[1]
    return bool(repeats[repeats > 1].sum() > len(keys) / 2)


def _divide_counts(y: Codes, counts: Floats, n_folds: int) -> Floats:
    """Rows × folds counts for a table of counts, as if its cases had been listed one a row."""
    _check_enough(int(counts.sum()), "row", n_folds)
    generator, dealt = np.random.default_rng(_SEED), 0
    left, parts = counts.astype(np.int64), np.zeros((len(y), n_folds))
    for label in np.unique(y):
        rows = np.flatnonzero(y == label)
        size = int(left[rows].sum())
        for step in range(n_folds):
            share = size // n_folds + (step < size % n_folds)
            if size < _MOST_DRAWN:
                drawn = generator.multivariate_hypergeometric(left[rows], share)
            else:
                drawn = generator.binomial(left[rows], 1 / (n_folds - step))
            parts[rows, (dealt + step) % n_folds] = drawn
            left[rows] -= drawn
        dealt += size
    return parts


def _dealt(strata: Codes, n_folds: int) -> Indices:
    """Shuffle, then deal each stratum's members to the folds in turn."""
    order = np.random.default_rng(_SEED).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    folds = np.empty(len(strata), np.intp)
    folds[order] = np.arange(len(strata)) % n_folds
    return folds


def _group_folds(y: Codes, group: Indices, n_folds: int) -> Indices:
    """Each group's fold. From the largest down, a group goes where its classes are scarcest."""
    n_groups, n_classes = int(group.max()) + 1, int(y.max()) + 1
    share = 1 / np.bincount(y)[y]  # Of its class, which makes a rare class count as much.
    order = np.random.default_rng(_SEED).permutation(n_groups)
    order = order[np.argsort(-np.bincount(group, share)[order], kind="stable")]
    large, small = order[:_MOST_BALANCED_GROUPS], order[_MOST_BALANCED_GROUPS:]

    folds, a_class = np.empty(n_groups, np.intp), np.empty(n_groups, np.int16)
    a_class[group] = y
    folds[small] = _dealt(a_class[small], n_folds)
    rank = np.argsort(order)[group]
    placed = rank < len(large)
    cells = rank[placed] * n_classes + y[placed]
    loads = np.bincount(cells, share[placed], len(large) * n_classes).reshape(-1, n_classes)
    held = np.zeros((n_folds, n_classes))
    for index, load in zip(large, loads, strict=True):
        folds[index] = np.lexsort((held.sum(axis=1), held @ load))[0]
        held[folds[index]] += load
    return folds


def _check_enough(count: int, noun: str, n_folds: int) -> None:
    if count < n_folds:
        raise DataError(
            f"{n_folds} folds need at least {n_folds} {noun}s, and the data has "
            f"{counted(count, noun)}. Use fewer folds."
        )
