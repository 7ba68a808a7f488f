"""Matched sets, made ready for the conditional family and for the test of separation."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from oddsmith import limits
from oddsmith.design.dataset import Dataset
from oddsmith.errors import DataError, ParameterError, counted, listed
from oddsmith.glm.families import Binomial, Conditional
from oddsmith.glm.families.conditional import set_starts
from oddsmith.glm.open_directions import OpenDirections
from oddsmith.glm.problem import Problem
from oddsmith.kernels import conditional
from oddsmith.kernels.compiled import optional
from oddsmith.linalg import span
from oddsmith.matrix.block import Block, stack
from oddsmith.matrix.class_sums import class_sums
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import RUN_CELLS
from oddsmith.matrix.rows import MemoryRows, Rows, whole_block
from oddsmith.notices import option
from oddsmith.typedefs import Floats, Indices, Mask

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings

_FEWEST_SETS, _LARGEST_SET = 10, 12  # In larger ones, the bias is under a tenth.
_TIED = 1e-10  # Of scores up to about 1.
_NO_SET = -1  # That of the rows which add nothing to the likelihood.


def whole_sets(rows: Rows) -> Block:
    """All rows as one block, having checked that they are in memory and have sets."""
    if not isinstance(rows, MemoryRows):
        raise ParameterError(
            "A conditional model needs each group's rows together, so it neither streams nor runs "
            f"on Dask. {option('Pass a table in memory', 'Use --no-stream')}."
        )
    whole = whole_block(rows)
    if whole.sets is None:
        raise ParameterError(
            "A conditional model compares the rows within each matched set or choice. Name them "
            f"with {option('groups=', '--groups')}."
        )
    return whole


def set_counts(whole: Block) -> tuple[Indices, Indices]:
    """Each set's rows and events. A row of weight 0 is not counted."""
    assert whole.sets is not None
    used = None if whole.weight is None else whole.weight > 0
    events = whole.codes if used is None else whole.codes * used
    return np.bincount(whole.sets, used).astype(int), np.bincount(whole.sets, events).astype(int)


def arranged(data: Dataset) -> tuple[Conditional, Dataset]:
    """The rows in blocks of whole sets, with each term less its mean in the set.

    That changes no probability, and makes a term that is constant within sets a column of zeros.
    Rows that add nothing get weight 0, and come first.
    """
    whole = whole_sets(data.rows)
    if len(classes := data.encoding.classes) != 2:
        raise DataError(
            f"A conditional model takes two classes, and the target has {len(classes):,}: "
            f"{listed(classes)}. For choices, give each option a row, and mark the chosen ones."
        )
    sizes, events = set_counts(whole)
    rarer = np.minimum(events, sizes - events)
    _check_sizes(sizes, events, rarer)
    order, sets, weight = by_set(whole, rarer > 0)
    none = Dense.of(np.empty((whole.n_rows, 0)))
    ordered = replace(whole, x=none, weight=weight, sets=sets, missing=None).take(order)
    starts = set_starts(ordered)
    _check_weights(ordered, starts)
    x, first = (whole.x if isinstance(whole.x, Dense) else Dense.of(whole.x.array())).for_kernels()
    # A block stays in the cache from one product to the next.
    length = max(RUN_CELLS // (x.shape[1] + 4), 4 * x.shape[1])
    edges = starts[np.unique(starts // length, return_index=True)[1]].tolist()
    pieces = MemoryRows([*map(ordered.cut, edges, [*edges[1:], whole.n_rows])], data.threads)

    def centred(block: Block) -> Block:
        assert block.sets is not None
        own = order[block.start - ordered.start :][: block.n_rows] + first
        out = np.empty((block.n_rows, x.shape[1]))
        conditional.centre(x, own, block.sets, optional(block.weight), out)
        return replace(block, x=Dense.of(out))

    rows = MemoryRows(list(pieces.map(centred)), data.threads)
    bounds = rows.sum(lambda block: block.x.bounds())
    return Conditional(int(rarer.max())), replace(data, rows=rows, bounds=bounds)


def by_set(whole: Block, has_contrast: Mask) -> tuple[Indices, Indices, Floats | None]:
    """The order of `arranged`, and each row's set and weight there."""
    sets, weight = whole.sets, whole.weight
    assert sets is not None
    if weight is not None or not has_contrast.all():
        weight = whole.weights() * has_contrast[sets]
        sets = np.where(weight > 0, sets, _NO_SET)
    return np.argsort(sets, kind="stable"), sets, weight


def matched_as_levels(data: Dataset, settings: "LogisticSettings") -> str | None:
    """A warning, if an unpenalised fit has a category whose levels look like matched sets.

    Neyman and Scott (1948), Consistent estimates based on partially consistent observations.
    """
    schema, counts = data.encoding.schema, data.counts
    if schema.takes_arrays or settings.penalised or len(counts.rows) != 2 or counts.table_rows:
        return None
    n_cases = counts.cases(sampling=data.has_sampling_weights).sum()
    fewest = max(_FEWEST_SETS, n_cases / _LARGEST_SET)
    small = [(t, own) for t, own in schema.spans if t.shares and len(own) + 1 >= fewest]
    if not small or settings.is_conditional or settings.firth:
        return None
    sums = data.rows.sum(partial(class_sums, 2))
    for term, own in small:
        levels = sums[:, own.start + 1 : own.stop + 1]
        levels = np.rint(np.column_stack([sums[:, 0] - levels.sum(axis=1), levels]))
        rarer = levels[counts.rows.argmin()]
        is_even = (rarer == np.median(rarer)).mean() >= 0.8 or levels.sum(axis=0).mean() <= 6
        if is_even and levels.all(axis=0).mean() >= 0.95:
            name = term.columns[0]
            how = f'ConditionalLogisticRegression with groups="{name}"'
            return (
                f"`{name}` looks like matched sets: its {len(rarer):,} levels have few rows each, "
                "and hold both classes. A coefficient for each set biases the other odds ratios "
                "away from 1, up to their squares. Use the conditional model: "
                f"{option(how, f'--model conditional --groups {name}')}."
            )
    return None


def _check_sizes(sizes: Indices, events: Indices, rarer: Indices) -> None:
    if not rarer.any():
        some, full = int(np.count_nonzero(sizes)), np.count_nonzero(events)
        raise DataError(
            f"No group holds both classes, so there is no contrast to learn from: of "
            f"{counted(some, 'group')}, {full:,} hold only the second and {some - full:,} only "
            "the first. Check that the groups are the matched sets, not the rows or the outcome."
        )
    deviations = np.sqrt(np.minimum(rarer, sizes / 4))
    band = 2 * (conditional.BAND_DEVIATIONS * deviations + conditional.BAND_COUNTS)
    if (cells := sizes * np.minimum(rarer, band)).max() > limits.MOST_SET_CELLS:
        at = cells.argmax()
        raise DataError(
            f"A group has {sizes[at]:,} rows, {rarer[at]:,} of them in its rarer class, which is "
            "past the limit of the exact likelihood. With groups so large, a logistic model with "
            "the group as a category gives the same estimates."
        )


def _check_weights(ordered: Block, starts: Indices) -> None:
    if (weight := ordered.weight) is None:
        return
    low, high = np.minimum.reduceat(weight, starts), np.maximum.reduceat(weight, starts)
    if (uneven := high > low * (1 + 1e-9)).any():
        at = uneven.argmax()
        raise DataError(
            f"A conditional model weighs whole groups, but one has the weights {low[at]:g} and "
            f"{high[at]:g}. Give a group's rows one weight. To count a row twice, repeat it."
        )


def open_in_sets(problem: Problem, of_pairs: OpenDirections) -> OpenDirections:
    """The open directions of `as_pairs`, without the sets' own intercepts."""
    basis = of_pairs.basis[:, 0, : problem.shape[1]]
    scaled = basis * problem.reach
    own = span(scaled @ scaled.T).independent
    basis, scaled = basis[own], scaled[own]
    shares = np.random.default_rng(0).uniform(1, 2, len(basis)) / np.abs(scaled).sum(axis=1)
    test = partial(_without_a_tie, shares @ basis)
    return OpenDirections(basis[:, None], span(scaled.T @ scaled).independent[None], (test,))


def _without_a_tie(generic: Floats, block: Block) -> Mask:
    """The rows that a generic open direction parts from every row of the other class."""
    assert block.sets is not None
    scores = block.x.array() @ generic[1:]
    order = np.lexsort((scores, block.sets))
    is_new = (np.diff(block.sets[order]) != 0) | (np.diff(scores[order]) > _TIED)
    ties = np.empty(block.n_rows, np.intp)
    ties[order] = np.r_[0, is_new.cumsum()]
    events = np.bincount(ties, block.codes)
    is_alone: Mask = (events % np.bincount(ties) == 0)[ties] & (block.weights() > 0)
    return is_alone[None]


def as_pairs(problem: Problem) -> Problem:
    """A binomial problem that the same directions separate.

    Its rows are the differences between each event and each other row of its set. A set with too
    many pairs keeps its rows, and gets an intercept of its own, after the terms.
    """
    assert isinstance(problem.rows, MemoryRows)
    whole, n_terms = stack(problem.rows.blocks), len(problem.origin)
    whole = whole.take(np.flatnonzero(whole.weights()))
    x, y, starts = whole.x.array(), whole.codes, set_starts(whole)
    sizes, events = np.diff(starts, append=len(y)), np.add.reduceat(y, starts, dtype=int)
    pairs = events * (sizes - events)
    largest = np.argsort(-pairs, kind="stable")
    n_rows = pairs.sum() + np.r_[0, (sizes - pairs)[largest].cumsum()]
    kept = largest[: (n_rows * (n_terms + 1.0 + np.arange(len(n_rows))) ** 2).argmin()]
    sets = np.arange(len(starts)).repeat(sizes)
    paired = ~np.isin(sets, kept)
    cases, controls = np.flatnonzero(paired & (y == 1)), np.flatnonzero(paired & (y == 0))
    rivals = (sizes - events)[sets[cases]]
    shifts = np.searchsorted(sets[controls], sets[cases]) - (rivals.cumsum() - rivals)
    differences: Floats = x[cases.repeat(rivals)]
    differences -= x[controls[shifts.repeat(rivals) + np.arange(rivals.sum())]]
    differences[1::2] *= -1  # So that there are two classes.
    design = np.block(
        [
            [differences, np.zeros((len(differences), len(kept)))],
            [x[~paired], sets[~paired, None] == kept],
        ]
    )
    labels = np.r_[1 - np.arange(len(differences)) % 2, y[~paired]].astype(np.int16)
    block = Block(Dense.of(design), labels)
    return replace(
        problem,
        family=Binomial(),
        rows=MemoryRows.of(block, problem.rows.threads),
        counts=problem.counts.of(block, 2),
        bounds=block.x.bounds(),
        origin=np.zeros(design.shape[1]),
        has_offset=False,
    )
