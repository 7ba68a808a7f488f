"""From rows to a fit, in one pass that gathers the moments and a bounded sample of the rows.

The sample is what is held out, to set the cutoff for unusual rows. Nearly singular moments take
one or two more passes, and a power transform two.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.design.capacity import within_memory
from oddsmith.design.dataset import Dataset
from oddsmith.errors import DataError, ParameterError
from oddsmith.gaussian.confidence import Confidence, judged
from oddsmith.gaussian.covariance import Diagonal, Form, Full, LowRank, SquareRoot
from oddsmith.gaussian.em import Em, sorting
from oddsmith.gaussian.estimation import estimate, fit_moments
from oddsmith.gaussian.expectation import expected_moments
from oddsmith.gaussian.gathering import block_moments
from oddsmith.gaussian.moments import Moments, Plan
from oddsmith.gaussian.novelty import Tail, held_out_distances, held_out_with_gaps
from oddsmith.gaussian.patterns import Touched, has_gaps, touched_in
from oddsmith.gaussian.pooling import best_pooling, sample_by_value
from oddsmith.gaussian.power_fit import learn_transform, survey
from oddsmith.gaussian.result import GaussianFit
from oddsmith.gaussian.roots import as_root, needs_root
from oddsmith.kernels.threads import single_threaded_blas
from oddsmith.matrix.block import Block, stack
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.forms import written_out_if_quicker
from oddsmith.matrix.rows import ChangedRows, MemoryRows, Rows, S, Sums, shared_sum, sharing_cores
from oddsmith.models.model import Model
from oddsmith.models.power import PowerTransform
from oddsmith.notices import collecting, option, progress, warn
from oddsmith.typedefs import Indices

if TYPE_CHECKING:
    from oddsmith.gaussian.settings import GaussianSettings

_SAMPLE_ROWS = 4096
_SAMPLE_CELLS = 1 << 21
_WHOLE_SAMPLE_CELLS = 1 << 17
_FEWEST_SAMPLE_ROWS = 200
_FEW_TERMS = 32  # BLAS factorises such a matrix on one thread anyway.
_GOLDEN = (5**0.5 - 1) / 2
# The numbers that the covariances may hold: by default, and when a shrinkage is asked for.
_QUICK_CELLS, _MOST_CELLS = 1 << 26, 1 << 28
_QUICK_WIDE_WORK = 4e10  # Rows² × terms, which is some seconds. Wide data has no exact fit to lose.


@within_memory
def fit_transformed(
    data: Dataset,
    settings: "GaussianSettings",
    continued: Model[GaussianFit] | None = None,
    *,
    scores_only: bool = False,
    transform: PowerTransform | None = None,
) -> GaussianFit:
    """`fit_gaussian` after any power transform. The first batch fixes that, unless it is given."""
    if continued is not None:
        if settings.power_transform != continued.fit.settings.power_transform:
            raise ParameterError(
                "power_transform cannot change between batches. Start again with `fit`."
            )
        transform = continued.fit.transform
    elif settings.power_transform and transform is None:
        progress("Choosing the power transform")
        with collecting():
            form = smallest_form(
                replace(settings, covariance="shared", pooling=0.0), data.counts, data.width
            )
        cases = data.in_units_of(data.weight_unit, lazily=True)
        transform = learn_transform(cases, *survey(cases, form))
    if transform is None:
        return fit_gaussian(data, settings, continued, scores_only=scores_only)
    if continued is not None:
        transform = replace(transform, is_of_first_batch=True)
    data = replace(data, rows=ChangedRows(data.rows, transform))
    fit = fit_gaussian(data, settings, continued, scores_only=scores_only)
    return fit.with_transform(transform)


def fit_gaussian(
    data: Dataset,
    settings: "GaussianSettings",
    continued: Model[GaussianFit] | None = None,
    *,
    scores_only: bool = False,
) -> GaussianFit:
    """Fit the rows of `data`, together with those that `continued` was fitted on.

    A fit for `scores_only` may lack the cutoff for unusual rows, and so needs no sample.
    """
    unit, earlier, rows, n_terms = data.weight_unit, None, data.rows, data.width
    if continued is not None:
        unit = (data.counts + continued.counts).unit(data.encoding.options.weight_kind)
        moments = continued.fit.moments.in_units_of(unit / continued.weight_unit)
        gaps = continued.fit.gaps and continued.fit.gaps.in_units_of(unit / continued.weight_unit)
        earlier = replace(continued.fit, moments=moments, gaps=gaps)
    data = data.in_units_of(unit, lazily=True)
    counts = data.counts if earlier is None else data.counts + earlier.moments.counts
    form = smallest_form(settings, counts, n_terms)
    if earlier is not None:
        form = _continued_form(form, earlier, settings)
    plan, touched = Plan(len(counts.rows), settings.per_class, form), _touched(data, earlier)
    is_quick = scores_only and form is not LowRank and settings.pooling != "auto"
    if is_quick and touched is None:
        moments = shared_sum(rows, plan, partial(block_moments, plan)).in_units_of(unit)
        return fit_moments(moments, settings, data.encoding, data.rows)
    progress("Gathering class moments")
    if touched is None:
        data = replace(data, rows=written_out_if_quicker(data.rows))
    plan, confidence = plan.comparing(n_terms), Confidence()
    with single_threaded_blas() if n_terms > _FEW_TERMS else sharing_cores(data.rows):
        if touched is None:
            fit, sample = _complete_fit(data, settings, plan, earlier)
        else:
            fit, sample = _fit_with_gaps(data, settings, plan, earlier, touched)
        if is_quick:
            return fit
        if form is LowRank:
            sample = sample.take(_stratified_picks(sample.n_rows, n_terms))
        if isinstance(sample.x, Coded) and sample.n_rows * n_terms <= _SAMPLE_CELLS:
            sample = replace(sample, x=Dense.of(sample.x.array()))  # Both checks read it so.
        if fit.gaps is None or touched is None:
            distances = held_out_distances(fit.normals, sample, data.case_weight)
        else:
            seen = fit.gaps.observed
            distances = held_out_with_gaps(fit.normals, seen, touched, sample, data.case_weight)
        if settings.temperature == 1 and not settings.has_tails:
            confidence = judged(fit.normals, touched, sample, distances, data.case_weight)
    if earlier is not None:
        share = float(earlier.moments.weights.sum() / (counts.weights.sum() or 1))
        confidence = confidence.after(earlier.confidence, share)
    # A later batch is measured against a better model, so it counts for more.
    masses = sample.weights()
    masses = masses * (counts.weights.sum() * data.counts.weights.sum() / (masses.sum() or 1))
    tail = Tail() if earlier is None else earlier.tail
    return fit.amended(settings, fit.priors, tail.with_rows(distances, masses), confidence)


def _complete_fit(
    data: Dataset, settings: "GaussianSettings", plan: Plan, earlier: GaussianFit | None
) -> tuple[GaussianFit, Block]:
    moments, sample = _gather(data, plan, partial(block_moments, plan))
    moments = _joined(moments, data.rows, earlier, settings)
    if settings.pooling == "auto":
        settings = _with_pooling(settings, moments, sample, data, block_moments)
    if plan.form is LowRank:
        moments = replace(moments, scatter=tuple(part.compacted() for part in moments.scatter))
    return estimate(moments, settings, data.encoding), sample


def _fit_with_gaps(
    data: Dataset,
    settings: "GaussianSettings",
    plan: Plan,
    earlier: GaussianFit | None,
    touched: Touched,
) -> tuple[GaussianFit, Block]:
    rows, sample = _gather(data, plan, sorting(data, plan, touched))
    em = Em(data, touched, rows, earlier)
    if settings.pooling == "auto":
        with collecting():  # The folds' gaps are filled by a fit that favours no pooling.
            pilot = em.fit(replace(settings, pooling=0.5))
        gather = partial(expected_moments, pilot.normals, touched)
        settings = _with_pooling(settings, pilot.moments, sample, data, gather)
    return em.fit(settings), sample


def _touched(data: Dataset, earlier: GaussianFit | None) -> Touched | None:
    """None unless there may be gaps to integrate out."""
    if (touched := touched_in(data.encoding)) is None or data.encoding.schema.has_gaps:
        return touched
    found = earlier is not None and (earlier.gaps is not None or any(data.rows.map(has_gaps)))
    return touched if found else None


def _with_pooling(
    settings: "GaussianSettings",
    moments: Moments,
    sample: Block,
    data: Dataset,
    gather: Callable[[Plan, Block], Moments],
) -> "GaussianSettings":
    progress("Cross-validating the pooling")
    if sample.n_rows != data.counts.rows.sum():
        size = _sample_size(max(data.width - len(moments.aliased), 1))
        sample = sample_by_value(data.rows, moments, size)
    pooling = best_pooling(moments, sample, settings, data.encoding, gather)
    return replace(settings, pooling=pooling)


def smallest_form(settings: "GaussianSettings", counts: ClassCounts, n_terms: int) -> Form:
    if settings.shrinkage == 1:
        return Diagonal
    wide = (n_rows := int(counts.rows.sum())) < n_terms
    cells = (len(counts.rows) if settings.per_class else 1) * n_terms * min(n_rows, n_terms)
    work = cells * n_rows * (3 if settings.per_class else 1) if wide else 0
    quick = cells <= _QUICK_CELLS and work <= _QUICK_WIDE_WORK
    if quick or (settings.shrinkage is not None and cells <= _MOST_CELLS):
        return LowRank if wide else Full
    cause = f"The covariances of {n_terms:,} terms in {n_rows:,} rows would hold {cells:,} numbers"
    diagonal = option("shrinkage=1", "--model naive-bayes")
    penalised = option("LogisticRegressionCV", "--model logistic --penalty ridge")
    if settings.shrinkage is not None:
        raise DataError(
            f"{cause}, and the limit is {_MOST_CELLS:,}. Use {diagonal}, which keeps only the "
            f"variances, or {penalised}."
        )
    warn(
        f"{cause}, so only the variances are kept (shrinkage 1). Ask for that with {diagonal}, "
        f"or use {penalised}."
    )
    return Diagonal


def _continued_form(form: Form, fit: GaussianFit, settings: "GaussianSettings") -> Form:
    if settings.pooling == "auto":
        raise ParameterError('pooling="auto" needs all rows at once. Give a number, or use `fit`.')
    earlier = fit.moments.plan
    lost = earlier.form is Diagonal and form is not Diagonal
    if lost and settings.shrinkage is None and fit.settings.shrinkage is None:
        warn('Earlier batches kept only the variances. Start with shrinkage="auto" for more.')
        form, lost = Diagonal, False
    if lost or (settings.per_class and not earlier.per_class):
        raise ParameterError(
            "The model did not keep the moments that these settings need. Continue with the "
            "earlier `covariance` and `shrinkage`, or start again with `fit`."
        )
    return Full if (form, earlier.form) == (LowRank, Full) else form


def _gather(data: Dataset, plan: Plan, statistic: Callable[[Block], S]) -> tuple[S, Block]:
    """The statistic, and a sample of the rows of positive weight. Wide data is its own sample."""
    if plan.form is LowRank:
        whole = stack(list(data.rows.map(_counted_rows)))
        return statistic(whole), whole
    picked = partial(_picked, _stratified_picks(data.rows.n_rows, data.width))
    if isinstance(data.rows, MemoryRows) and data.rows.whole:  # Its parts need no joining.
        return data.rows.sum(statistic), picked(data.rows.whole)[0]
    total, sample = data.rows.sum(partial(Sums.both, statistic, picked))
    return total, stack(sample)


def _picked(picks: Indices, block: Block) -> list[Block]:
    first, stop = picks.searchsorted(block.start), picks.searchsorted(block.start + block.n_rows)
    sample = block if stop - first == block.n_rows else block.take(picks[first:stop] - block.start)
    return [_counted_rows(sample)]


def _joined(
    batch: Moments, rows: Rows, earlier: GaussianFit | None, settings: "GaussianSettings"
) -> Moments:
    """The moments of these rows and the earlier ones, as roots if they need that."""
    if earlier is None:
        return as_root(batch, rows) if needs_root(batch, settings) else batch
    moments = earlier.moments.reduced(settings.per_class, batch.form) + batch
    if not needs_root(moments, settings):
        return moments
    return as_root(earlier.moments.reduced(settings.per_class, SquareRoot)) + as_root(batch, rows)


def _counted_rows(block: Block) -> Block:
    if block.weight is None or block.weight.all():
        return block
    return block.take(np.flatnonzero(block.weight))


def _sample_size(n_terms: int) -> int:
    return min(max(_SAMPLE_CELLS // n_terms, _FEWEST_SAMPLE_ROWS), _SAMPLE_ROWS)


def _stratified_picks(n_rows: int, n_terms: int) -> Indices:
    """One row from each of equal stretches, at a place that keeps step with no pattern."""
    size = min(_sample_size(n_terms), n_rows)
    if size == n_rows or n_rows * n_terms <= _WHOLE_SAMPLE_CELLS:
        return np.arange(n_rows)
    edges = np.arange(size + 1) * n_rows // size
    places = np.arange(size) * _GOLDEN
    picks: Indices = edges[:-1] + ((places - np.floor(places)) * np.diff(edges)).astype(np.int64)
    return picks
