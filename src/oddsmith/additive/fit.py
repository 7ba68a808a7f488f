"""An additive fit from start to end: axes, curves, pairs, and the mode at the final variances."""

from typing import TYPE_CHECKING

import numpy as np

from oddsmith import limits
from oddsmith.additive.axes import Reader
from oddsmith.additive.columns import learn_reader
from oddsmith.additive.effects import effects_of, slot_weights
from oddsmith.additive.grid import Grid
from oddsmith.additive.likelihood import Likelihood
from oddsmith.additive.monotone import Cone, mended
from oddsmith.additive.pairs import Pairing
from oddsmith.additive.priors import Component, Kind, column_components
from oddsmith.additive.result import AdditiveFit
from oddsmith.additive.search import VarianceSearch
from oddsmith.design.capacity import within_memory
from oddsmith.design.dataset import Dataset
from oddsmith.errors import ConvergenceWarning, DataError
from oddsmith.kernels.threads import single_threaded_blas
from oddsmith.matrix.block import Block
from oddsmith.notices import progress, warn
from oddsmith.typedefs import Floats

if TYPE_CHECKING:
    from oddsmith.additive.settings import AdditiveSettings

_FIRST_VARIANCES = (4.0, 0.7, 0.5)  # By kind, to be shared out among the columns.
_DECAYS = (4.0, 2.0, 1.0)
_ROUGH, _SETTLED = 0.1, 0.01  # Before the choice of pairs, and after.
_AUTO_PAIRS = 20
_WORTH = 1.0  # The gain that a pair needs, once all are fitted together.
_STRAIGHT = 2.0  # The gain, in log marginal likelihood, that wiggles need between them.
_SLIGHT = 0.1  # A variance that is small enough for evidence so weak to rule it out.


@within_memory
def fit_additive(data: Dataset, settings: "AdditiveSettings", event: int) -> AdditiveFit:
    schema, rates = data.encoding.schema, data.counts.shares
    has_offset = _check(data)
    signs, listed = settings.signs(schema), settings.listed_pairs(schema)
    unit = 1.0
    if data.has_sampling_weights:  # They count as Kish's effective number of cases.
        unit = data.rows.sum(_squared_weights) / float(data.counts.weights.sum())
    data = data.in_units_of(unit)
    with single_threaded_blas():
        progress("Placing the knots")
        reader = learn_reader(data, stepped=settings.curves == "steps")
        search, shares = _started(data, reader, has_offset)
        progress("Fitting the curves")
        null_loglik = search.begin()
        search.settle(_ROUGH)
        if most := _AUTO_PAIRS if settings.most_pairs is None else settings.most_pairs:
            progress("Choosing pairs")
            pairing = Pairing(search, shares)
            search.add(pairing.listed(listed) if listed else pairing.chosen(most))
        search.settle(_SETTLED, _DECAYS, -np.inf if listed else _WORTH)
        search.drop(_idle(search, null_loglik, keeps_pairs=bool(listed)))
        ascent, contrasts = search.ascent, search.likelihood.contrasts
        if signs:
            rivals = contrasts[event] - np.delete(contrasts, event, 0) if len(rates) > 2 else None
            leads = contrasts * (2 * event - 1) if rivals is None else rivals
            ascent.confine(Cone(ascent.coords, signs, leads))
        outcome = ascent.finish()
        search.record()
        values = mended(search.grid, contrasts @ ascent.coords.values(outcome.coef), signs, event)
        bands = search.likelihood.row_bands(search.grid)
        intercept, effects = effects_of(ascent, values, bands, unit)
    ending = outcome.last.loglik * unit, outcome.converged, search.n_steps
    fit = AdditiveFit(settings, intercept, effects, reader.places, rates, has_offset, *ending)
    if not fit.converged:
        warn(fit.unconverged, ConvergenceWarning)
    return fit


def _check(data: Dataset) -> bool:
    """Refuse what cannot be fitted, and tell whether the rows have an offset."""
    n_classes = len(data.counts.rows)
    if (n_columns := len(data.encoding.schema.columns)) > limits.MOST_ADDITIVE_COLUMNS:
        raise DataError(
            f"There are {n_columns:,} columns, and an additive model takes at most "
            f"{limits.MOST_ADDITIVE_COLUMNS:,}. Select some, or use a penalised logistic model."
        )
    if (has_offset := data.holds_offset) and n_classes > 2:
        raise DataError(
            f"An offset adds to the log-odds of two classes, but there are {n_classes}. "
            "Leave it out."
        )
    return has_offset


def _squared_weights(block: Block) -> float:
    return float(block.weights() @ block.weights())


def _offset_total(block: Block) -> float:
    assert block.offset is not None
    return float(block.weights() @ block.offset.ravel())


def _started(
    data: Dataset, reader: Reader, has_offset: bool
) -> tuple[VarianceSearch, list[Floats]]:
    """The search at the base rates, and each column's shares of the rows in its slots."""
    likelihood, grid = Likelihood.of(data, reader), Grid(reader.axes)
    bands = likelihood.row_bands(grid)
    shares = [weights / bands[0, 0] for weights in slot_weights(grid, bands)]
    components = [each for found in map(column_components, reader.axes, shares) for each in found]
    typical = np.array(_FIRST_VARIANCES) / len(shares)
    for each in components:
        each.variance = typical[each.kind]
    logs = np.log(np.maximum(data.counts.shares, 1e-12))
    intercept = np.diff(logs) if len(logs) == 2 else logs @ likelihood.contrasts
    if has_offset:
        intercept -= data.rows.sum(_offset_total) / bands[0, 0]
    return VarianceSearch(likelihood, grid, components, intercept, typical), shares


def _idle(search: VarianceSearch, null_loglik: float, *, keeps_pairs: bool) -> list[Component]:
    """The components for which there is too little evidence."""
    components = search.components
    if search.ascent.point.loglik - null_loglik < sum(each.edf for each in components) + 1:
        return [each for each in components if not (keeps_pairs and each.kind == Kind.PAIR)]
    wiggles = [each for each in components if each.kind == Kind.WIGGLE]
    if sum(e.gain for e in wiggles) < _STRAIGHT and sum(e.variance for e in wiggles) < _SLIGHT:
        return wiggles
    return [each for each in wiggles if each.gain < 0 and each.variance < _SLIGHT / 20]
