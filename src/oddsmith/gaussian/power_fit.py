"""The choice of each term's power and scale, from sums over all rows.

It has the greatest likelihood, Jacobian included, if the term is normal in each class. A term that
gains little is left as it is. The scales are fractions of the distance from the origin to the mean,
so units do not matter.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.design.arrays import block_bounds
from oddsmith.design.dataset import Dataset
from oddsmith.errors import DataError
from oddsmith.gaussian.covariance import Form
from oddsmith.gaussian.gathering import block_moments
from oddsmith.gaussian.moments import Moments, Plan
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.patterns import Touched, has_gaps, touched_in, unknown_terms
from oddsmith.gaussian.roots import as_root, needs_root
from oddsmith.kernels.power import add_power_sums
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.compressed import as_scipy
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import Sums
from oddsmith.matrix.sparse import Sparse
from oddsmith.models.power import PowerTransform
from oddsmith.notices import option
from oddsmith.options import GaussianOptions
from oddsmith.typedefs import Floats, Indices

MOST_CELLS = 1 << 19  # Classes × terms. Each takes 67 sums.
_EXACT = GaussianOptions()
_SCALES = np.array([0.3, 0.1, 0.03, 0.003])
_POWERS = np.arange(8) / 8
_LEAST_GAIN = 2.0  # Akaike's price for two parameters.
_LENT_ROWS = 10  # Of the pooled variance, to that of each class.
_SPIKE = 0.01  # With more of the rows at the origin, the least scale would only set them apart.
_RESOLVED = 1e-10  # Of a mean square. A variance below it is lost in rounding.


def survey(data: Dataset, form: Form) -> tuple[Bounds, Moments]:
    """The ranges and pooled moments of the rows as they are, with fills in their gaps."""
    statistic = partial(block_moments, Plan(len(data.counts.rows), False, form))
    bounds, moments = data.rows.sum(partial(Sums.both, block_bounds, statistic))
    return bounds, as_root(moments, data.rows) if needs_root(moments, _EXACT) else moments


def fits_in_memory(data: Dataset) -> bool:
    return len(data.counts.rows) * data.width <= MOST_CELLS


def learn_transform(data: Dataset, bounds: Bounds, moments: Moments) -> PowerTransform:
    """From the `survey` of rows whose weights count cases."""
    if not fits_in_memory(data):
        raise DataError(
            f"A power transform takes at most {MOST_CELLS:,} terms times classes, and these rows "
            f"have {data.width:,} terms. Use fewer, or leave out "
            f"{option('power_transform', '--power-transform')}."
        )
    low, high, mean = bounds.low, bounds.high, moments.centre
    # The widest variance in a range is that of two values, which a transform would only stretch.
    numbers = moments.overall_variances < (1 - 1e-9) * (mean - low) * (high - mean)
    numbers[data.encoding.schema.indicators] = numbers[moments.aliased] = False
    terms = np.flatnonzero(numbers)
    origins = np.where(mean - low <= (1 + 1e-9) * (high - mean), low, high)[terms]
    units, touched = mean[terms] - origins, touched_in(data.encoding)
    sums = data.rows.sum(partial(_sums, len(moments.rows), terms, origins, units, touched))
    scales, powers, gains = _best(*sums)
    kept = gains > _LEAST_GAIN
    terms, zeros = terms[kept], np.zeros(np.count_nonzero(kept))
    parts = origins[kept], (scales * units)[kept], powers[kept], zeros
    transform = PowerTransform(terms, *parts, *_combinations(data, moments, terms))
    return replace(transform, shifts=transform.values(zeros) * ((low <= 0) & (high >= 0))[terms])


def _combinations(data: Dataset, moments: Moments, terms: Indices) -> tuple[Indices, Floats]:
    """The numbers that are combinations of others, and those combinations."""
    aliased, centre = moments.aliased, moments.centre
    slopes = Normals(moments, False, np.zeros(len(centre), bool), 0, 0, aliased).alias_slopes
    if slopes is None or not len(terms):
        return np.empty(0, np.int64), np.empty((0, len(centre) + 1))
    chosen = np.isin(aliased, np.setdiff1d(data.encoding.schema.layout.number_terms, moments.fixed))
    aliased, slopes = aliased[chosen], slopes[chosen]
    return aliased, np.c_[centre[aliased] - slopes @ centre, slopes]


def _sums(
    n_classes: int,
    terms: Indices,
    origins: Floats,
    units: Floats,
    touched: Touched | None,
    block: Block,
) -> Sums[Floats, Floats]:
    """Of d = (x − origin)/unit, by term and class: Σw, Σw·d, Σw·d² and the weight at d = 0; then
    the power sums of d plus each scale."""
    plain, shape = np.zeros((4, len(terms) * n_classes)), (len(terms), n_classes)
    powers = np.zeros((len(_SCALES), plain.shape[1], 2, len(_POWERS)))
    shortest = int(32 * n_classes * max(len(terms) / (block.x.width + 1), 1))
    for run in runs(block, 4 * int(block.x.width) + 1, shortest) if len(terms) else ():
        counted = np.flatnonzero(run.weights())
        run = run.take(counted[np.argsort(run.codes[counted], kind="stable")])
        values, weight, starts = _entries(run, terms, n_classes)
        if touched is not None and has_gaps(run):
            weight[unknown_terms(run, touched)[terms].ravel()] = 0
        sizes, filled = np.diff(starts[::n_classes]), starts[:-1] < starts[1:]
        values = np.abs((values - origins.repeat(sizes)) / units.repeat(sizes))
        parts = weight, weight * values, weight * values**2, weight * (values == 0)
        for total, part in zip(plain, parts, strict=True):
            total[filled] += np.add.reduceat(part, starts[:-1][filled])
        for scale, out in zip(_SCALES, powers, strict=True):
            shifted = values + scale
            add_power_sums(shifted, np.log(shifted), weight, starts, out)
    return Sums((plain.reshape(4, *shape), powers.reshape(len(_SCALES), *shape, 2, len(_POWERS))))


def _entries(block: Block, terms: Indices, n_classes: int) -> tuple[Floats, Floats, Indices]:
    """Values and weights by term and then class, and where each such run starts. The rows come
    sorted by class. The zeros that a sparse run skips are one entry."""
    weight, x = block.weights(), block.x.choose(terms)
    if not isinstance(x, Sparse):
        sizes = np.tile(np.bincount(block.codes, minlength=n_classes), len(terms))
        return x.array().ravel("F"), np.tile(weight, len(terms)), np.r_[0, sizes.cumsum()]
    stored = as_scipy(x).tocsc().tocoo()
    places, size = stored.col * n_classes + block.codes[stored.row], len(terms) * n_classes
    skipped = np.tile(np.bincount(block.codes, weight, n_classes), len(terms))
    skipped -= np.bincount(places, weight[stored.row], size)
    starts = np.r_[0, np.bincount(places, minlength=size).cumsum()]
    values = np.insert(stored.data.astype(np.float64), starts[:-1], 0)
    weight = np.insert(weight[stored.row], starts[:-1], skipped.clip(0))
    return values, weight, starts + np.arange(size + 1)


@np.errstate(divide="ignore", invalid="ignore")
def _best(plain: Floats, powers: Floats) -> tuple[Floats, Floats, Floats]:
    """Each term's scale and power, and what they add to its log-likelihood."""
    weights, sums, squares = plain[0], *np.moveaxis(powers, (3, 4), (0, 2))
    logs, total = sums[:, :1].sum(axis=-1), weights.sum(axis=-1)
    slopes = np.log(np.where(_POWERS, _POWERS, 1))[:, None] * total + (_POWERS[:, None] - 1) * logs
    untransformed = _log_likelihoods(*plain[:3, None, None])
    own, gains = slopes + _log_likelihoods(weights, sums, squares) - untransformed
    # One variance for all classes predicts better, but would bend normal classes of unlike spread.
    gains[~(own > _LEAST_GAIN) | np.isnan(gains)] = -np.inf
    gains[-1, :, plain[3].sum(axis=-1) > _SPIKE * total] = -np.inf
    gains = gains.reshape(len(_SCALES) * len(_POWERS), len(total))
    scales, places = np.divmod(gains.argmax(axis=0), len(_POWERS))
    return _SCALES[scales], _POWERS[places], gains.max(axis=0)


def _log_likelihoods(weights: Floats, sums: Floats, squares: Floats) -> Floats:
    """With a variance for each class (the last axis), and with one for all. It is NaN where the
    classes hardly vary."""
    scatter = np.maximum(squares - sums**2 / np.where(weights > 0, weights, 1), 0)
    within = scatter.sum(axis=-1, keepdims=True)
    within[within <= _RESOLVED * squares.sum(axis=-1, keepdims=True)] = np.nan
    pooled = within / weights.sum(axis=-1, keepdims=True)
    variances = (scatter + _LENT_ROWS * pooled) / (weights + _LENT_ROWS)
    return np.array([(weights * np.log(v)).sum(axis=-1) / -2 for v in (variances, pooled)])
