"""From moments to a fit: aliased and shared terms, and the shrinkage that singularity needs."""

from typing import TYPE_CHECKING

import numpy as np

from oddsmith.design.dataset import Encoding
from oddsmith.design.describe import aliased_note
from oddsmith.errors import DataError, ParameterError, counted, listed
from oddsmith.gaussian.covariance import (
    LEAST_SHRINKAGE,
    Diagonal,
    LowRank,
    SingularError,
    SquareRoot,
)
from oddsmith.gaussian.moments import Moments
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.patterns import touched_in
from oddsmith.gaussian.result import GaussianFit
from oddsmith.gaussian.roots import as_root, needs_root
from oddsmith.matrix.rows import Rows
from oddsmith.notices import option, warn
from oddsmith.typedefs import Indices, Mask

if TYPE_CHECKING:
    from oddsmith.gaussian.settings import GaussianSettings

_MOSTLY = 0.95
_FEWEST_CONSTANT = 10  # So many columns that are constant in some class mark data as sparse.


def fit_moments(
    moments: Moments, settings: "GaussianSettings", encoding: Encoding, rows: Rows | None = None
) -> GaussianFit:
    """The fit that these moments give. They may hold more than the settings need.

    It has no held-out distances, and `pooling` must be a number: both take rows. Nearly singular
    moments are taken again from the `rows` that they came from, if those are given.
    """
    form = Diagonal if settings.shrinkage == 1 else moments.form
    moments = moments.reduced(settings.per_class, form)
    if needs_root(moments, settings):
        moments = as_root(moments, rows)
    return estimate(moments, settings, encoding)


def estimate(
    moments: Moments,
    settings: "GaussianSettings",
    encoding: Encoding,
    own_terms: Mask | None = None,
    singular: str | None = None,
) -> GaussianFit:
    """The fit, from moments in the very form that the settings and the data need.

    Moments that were completed by EM hide which terms are constant in a class, and that no exact
    fit exists. They come with their `own_terms`, and with the cause if they are `singular`.
    """
    _check(moments, settings, encoding)
    if len(aliased := moments.aliased):
        warn(aliased_note([encoding.schema.names[term] for term in aliased.tolist()], "left out"))
    if own_terms is None:
        own_terms = own_terms_of(moments, settings, encoding, aliased)
    own_terms[aliased] = False
    priors = settings.class_priors(encoding.classes, moments.weights)
    requested, pooling = (
        1 if moments.form is Diagonal else settings.shrinkage,
        float(settings.pooling),
    )
    shrinkage = 0.0 if requested == "auto" else float(requested or 0)
    choices = priors, own_terms, shrinkage, pooling
    fit = GaussianFit(settings, moments, *choices, aliased=aliased, touched=touched_in(encoding))
    if shrinkage >= LEAST_SHRINKAGE:
        return fit
    if requested == "auto":
        return fit.shrunk_by_oas()
    if (cause := singular or _singularity(fit, encoding)) is None:
        return fit
    fit = fit.shrunk_by_oas()
    way_out = option('shrinkage="auto"', "--shrinkage auto")
    warn(
        f"{cause}, so the covariance is singular. Used shrinkage {fit.shrinkage:.3g} toward its "
        f"diagonal. Pass {way_out} or a number to choose that yourself."
    )
    return fit


def _named(terms: Indices, encoding: Encoding) -> str:
    return listed(encoding.schema.names[term] for term in terms.tolist())


def own_terms_of(
    moments: Moments, settings: "GaussianSettings", encoding: Encoding, aliased: Indices
) -> Mask:
    """The terms for which a variance per class means something."""
    numbers: Mask = np.full(moments.means.shape[1], settings.per_class)
    if not settings.per_class:
        return numbers
    numbers[encoding.schema.indicators] = numbers[aliased] = False
    constant = numbers & moments.constant.any(axis=0)
    own_terms: Mask = numbers & ~constant
    # In sparse data a class's variance rests on a few stray values, and can be all but zero.
    is_wide = moments.rows.sum() < len(numbers) - len(aliased) and settings.shrinkage != 1
    if moments.zeros is not None and (is_wide or constant.sum() >= _FEWEST_CONSTANT):
        own_terms &= moments.zeros <= _MOSTLY * moments.weights.sum() * (1 + 1e-9)
    return own_terms


def _check(moments: Moments, settings: "GaussianSettings", encoding: Encoding) -> None:
    n_classes, n_terms = moments.means.shape
    if not moments.weights.any():
        raise DataError("Every weight is zero, so no rows count. Give some a positive weight.")
    if (settings.n_components or 0) > (most := min(n_classes - 1, n_terms)):
        raise ParameterError(
            f"n_components is {settings.n_components}, but {n_classes} classes and "
            f"{counted(n_terms, 'term')} have {counted(most, 'axis', 'axes')}. Ask for fewer."
        )
    spare = moments.weights - (moments.weights > 0)
    spare = spare if settings.per_class else spare.sum(keepdims=True)
    # A lone row's gaps have an expected scatter, which needs no divisor of its own.
    is_spread = settings.unbiased and moments.squares.any(axis=1) & (moments.rows > 1)
    if settings.unbiased and ((spare < 0) | ((spare == 0) & is_spread)).any():
        raise DataError(
            "unbiased=True takes one row from each class, but the weights sum to no more than "
            'that. Pass weight_kind="sampling", or use unbiased=False.'
        )
    if settings.per_class and (single := moments.rows == 1).any():
        warn(
            f"The class {listed(encoding.classes[single])} has only one row, and no covariance "
            "of its own, so all classes share one. Add rows, or merge rare classes."
        )


def want_of_rows(normals: Normals, encoding: Encoding) -> str | None:
    """Why no exact fit exists, if that shows without factorising."""
    moments = normals.moments
    n_rows, n_terms = int(moments.rows.sum()), len(normals.own_terms) - len(normals.aliased)
    if moments.form is LowRank or n_rows - np.count_nonzero(moments.rows) < n_terms:
        return f"{counted(n_rows, 'row is', 'rows are')} too few for {counted(n_terms, 'term')}"
    if len(moments.flat) and len(constant := np.setdiff1d(moments.flat, normals.aliased)):
        verb = "is" if len(constant) == 1 else "are"
        return f"{_named(constant, encoding)} {verb} constant within every class"
    small = (moments.rows > 0) & (moments.rows <= normals.own_terms.sum())
    if small.any() and not normals.pooling:
        return (
            f"The class {listed(encoding.classes[small])} has too few rows for "
            f"{counted(int(normals.own_terms.sum()), 'term')}"
        )
    return None


def _singularity(fit: GaussianFit, encoding: Encoding) -> str | None:
    """Why no exact fit exists, if none does."""
    if cause := want_of_rows(fit.normals, encoding):
        return cause
    try:
        if fit.moments.form is SquareRoot:
            _check_roots(fit)
        _ = fit.normals.shared, fit.normals.own  # They are factorised, and kept.
    except SingularError as error:
        verb = "is a combination" if len(error.terms) == 1 else "are combinations"
        position = error.position
        place = "every class" if position is None else f"the class `{encoding.classes[position]}`"
        return f"{_named(error.terms, encoding)} {verb} of other terms within {place}"
    return None


def _check_roots(fit: GaussianFit) -> None:
    """Raise `SingularError` for terms that are combinations within every class, or within one."""
    moments, own, shared = fit.moments, np.flatnonzero(fit.own_terms), fit.shared_terms
    if len(found := moments.dependent_within(np.union1d(own, shared))):
        raise SingularError(found)
    if fit.pooling or not len(own):
        return
    for k in np.flatnonzero(moments.weights).tolist():
        # In a small class, any column is a combination of the indicators. That harms no fit.
        terms = np.r_[shared[moments.squares[k, shared] > 0], own]
        terms = terms if moments.rows[k] > len(terms) else own
        found = SquareRoot(moments.scatter[k].values).dependent(terms, moments.rounding[k])
        if len(found := np.intersect1d(found, own)):
            raise SingularError(found, k)
