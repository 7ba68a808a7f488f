"""The choice of a transform, pooling, shrinkage, tails and temperature, by held-out log loss.

A candidate is a view of the rows, a pooling and a shrinkage. Its held-out distances give the loss
at every `dof` and temperature. The search moves one step at a time along each grid while the loss
falls, so it factorises about a tenth of the candidates.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from numbers import Integral
from typing import NamedTuple

import numpy as np

from oddsmith.design.capacity import within_memory
from oddsmith.design.dataset import Dataset
from oddsmith.design.settings import GapRule
from oddsmith.errors import DataError
from oddsmith.gaussian.covariance import Diagonal, Form, Full, LowRank, SingularError, SquareRoot
from oddsmith.gaussian.estimation import own_terms_of
from oddsmith.gaussian.expectation import expected_moments
from oddsmith.gaussian.fit import fit_gaussian, fit_transformed, smallest_form
from oddsmith.gaussian.gathering import block_moments
from oddsmith.gaussian.held_out import Folds, Representation, Sides, in_memory_if_short
from oddsmith.gaussian.marginal import ClassDistances, class_distances
from oddsmith.gaussian.moments import Moments, Plan
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.patterns import Touched, touched_in
from oddsmith.gaussian.power_fit import fits_in_memory, learn_transform, survey
from oddsmith.gaussian.result import GaussianFit
from oddsmith.gaussian.settings import GaussianSettings
from oddsmith.gaussian.student import log_kernels
from oddsmith.gaussian.temperature import ABSENT, Labelled, Tempered
from oddsmith.gaussian.wide_folds import Products, wide_distances, wide_products
from oddsmith.kernels.threads import single_threaded_blas
from oddsmith.matrix.rows import ChangedRows
from oddsmith.models.model import Fit, Model
from oddsmith.models.power import PowerTransform
from oddsmith.models.spec import Method, Run
from oddsmith.notices import collecting, progress
from oddsmith.options import FoldOptions, Settings
from oddsmith.resampling.splits import check_cv
from oddsmith.typedefs import Floats, Indices

_POOLINGS = (1.0, 0.9, 0.7, 0.45, 0.2, 0.05, 0.01, 0.0)
_SHRINKAGES = (0.0, 0.003, 0.015, 0.06, 0.2, 0.5, 0.85, 0.99)
_LIGHTEST, *_DOFS = 200.0, 50.0, 15.0, 6.0, 3.0  # The first stands in for the normal.
_NEARLY_NORMAL, _CLEAR_GAIN = 5000.0, 3.0  # A dof that must beat the lightest by so many nats.
_RARITY = 3.0  # Normal rows look otherwise less often than e to the minus this.
_DOUBT, _LEAST_POOLING = 2.0, 0.005  # Nats for each factor of e, and what 0 counts as.
_LEAST_GAIN = 0.1  # Nats, for a step to be taken.
_STARTS = 3  # The first candidates, which try every dof.
_KEPT_PRODUCTS = 4
_ROUGH, _FINE = 0.02, 1e-9  # Nats that a temperature may leave: in the search, and at its end.
_MOST_OWN_CELLS = 1 << 23  # In one fold's covariances, for those of each class to be tried.

COLUMNS = ("power_transform", "pooling", "shrinkage", "dof", "temperature", "log_loss")


@dataclass(kw_only=True)
class GaussianSearch(FoldOptions, Settings):
    def __post_init__(self) -> None:
        self.cv = FoldOptions.cv if self.cv is None else self.cv
        check_cv(self.cv)

    def for_other_rows(self) -> "GaussianSearch":
        return self if isinstance(self.cv, Integral) else GaussianSearch()

    def tune(self, method: Method[Fit], data: Dataset, _event: int, /) -> "GaussianChoice":
        assert isinstance(method, GaussianSettings)
        with collecting(), single_threaded_blas():  # The fit to all rows says what there is to say.
            return _search(in_memory_if_short(data), method, self)


@dataclass(frozen=True, eq=False)
class GaussianChoice:
    """The record of a search. It is also the `Method` chosen, which knows its transform."""

    settings: GaussianSettings
    tried: Floats  # A row of `COLUMNS` for each candidate, the chosen one first.
    n_folds: int
    transform: PowerTransform | None = None

    start = None
    is_conditional = False

    @property
    def method(self) -> "GaussianChoice":
        return self

    @property
    def gap_rule(self) -> GapRule:
        return self.settings.gap_rule

    def fit(self, data: Dataset, run: Run) -> GaussianFit:
        return fit_transformed(
            data, self.settings, scores_only=run.in_fold, transform=self.transform
        )

    def partial_fit(self, batch: Dataset, earlier: Model[Fit] | None, run: Run) -> GaussianFit:
        return self.settings.partial_fit(batch, earlier, run)

    def describe(self) -> str:
        transformed, pooling, shrinkage, dof, temperature, loss = self.tried[0]
        tails = "normal tails" if dof == math.inf else f"t tails with {dof:g} degrees of freedom"
        return (
            f"{self.n_folds}-fold cross-validation chose {'a' if transformed else 'no'} power "
            f"transform, pooling {pooling:g}, shrinkage {shrinkage:g}, {tails} and temperature "
            f"{temperature:g}, with a held-out log loss of {loss:.4f}."
        )


@within_memory
def _search(data: Dataset, settings: GaussianSettings, search: GaussianSearch) -> GaussianChoice:
    sides, cases = Sides.of(data, search.cv), data.in_units_of(data.weight_unit, lazily=True)
    form = smallest_form(GaussianSettings(), data.counts, data.width)
    progress("Choosing the power transform")
    bounds, raw = survey(cases, form)
    transforms: list[PowerTransform | None] = [None]
    if fits_in_memory(data) and len((learnt := learn_transform(cases, bounds, raw)).terms):
        transforms.append(learnt)
    plan = _plan(data, raw, form)
    progress("Gathering the moments of the folds")
    views = sides.gather(data.rows, [_view(data, plan, transform) for transform in transforms])
    grid = _Grid.of(data, views, raw.aliased)
    best = grid.descend()
    tried = [grid.row(best, _FINE), *(grid.row(at) for at in grid.ranked() if at != best)]
    _, pooling, shrinkage, dof, temperature, _ = tried[0]
    chosen = replace(
        settings,
        covariance="shared" if pooling == 1 else "per_class",
        pooling=pooling % 1,
        shrinkage=shrinkage or None,
        power_transform=bool(best.view),
        dof=dof,
        temperature=temperature,
    )
    return GaussianChoice(chosen, np.array(tried), len(sides.tests), transforms[best.view])


def _plan(data: Dataset, raw: Moments, form: Form) -> Plan:
    n_classes, n_terms = raw.means.shape
    cells = n_classes * n_terms * min(n_terms, int(raw.rows.sum()))
    if raw.form is SquareRoot and form is Full and not data.encoding.schema.has_gaps:
        try:  # Roots are slow, and only needed where the terms that are kept are nearly collinear.
            plain = raw.reduced(per_class=False, form=Full)
            _ = Normals(plain, False, np.zeros(n_terms, bool), 0, 0, raw.aliased).shared
        except SingularError:
            kept = np.setdiff1d(np.arange(n_terms), np.union1d(raw.aliased, raw.flat))
            form = Full if len(raw.dependent_within(kept)) else SquareRoot
    return Plan(n_classes, form is not Diagonal and cells <= _MOST_OWN_CELLS, form)


def _view(data: Dataset, plan: Plan, transform: PowerTransform | None) -> Representation:
    """Gaps are filled for the folds' moments by one fit to all rows."""
    if (touched := touched_in(data.encoding)) is None or not data.encoding.schema.has_gaps:
        return Representation(transform, partial(block_moments, plan))
    filling = GaussianSettings(shrinkage=1 if plan.form is Diagonal else "auto")
    if plan.per_class:
        filling = replace(filling, covariance="per_class", pooling=0.5)
    rows = data if transform is None else replace(data, rows=ChangedRows(data.rows, transform))
    normals = fit_gaussian(rows, filling, scores_only=True).normals
    return Representation(transform, partial(expected_moments, normals, touched, plan))


def _downhill(loss: Callable[[int], float], at: int, size: int) -> int:
    """The position on a grid at which steps from `at` stop lowering the loss."""
    for step in (1, -1):
        while 0 <= at + step < size and loss(at + step) < loss(at) - _LEAST_GAIN:
            at += step
    return at


class _Place(NamedTuple):
    """Positions in the grids."""

    view: int
    pooling: int
    shrinkage: int


class _Outcome(NamedTuple):
    tempered: Tempered
    dof: float
    logs: Floats  # The held-out log-likelihoods.


@dataclass
class _Grid:
    fits: Sequence[Sequence[Normals]]  # By view and fold.
    views: Sequence[Folds]
    labelled: Labelled
    touched: Touched | None
    poolings: Sequence[float]
    shrinkages: Sequence[float]
    found: dict[_Place, _Outcome | None] = field(default_factory=dict)
    products: dict[tuple[int, int], list[list[Products] | None]] = field(default_factory=dict)
    tails: int = 0  # The position of the last candidate's best dof.
    starts: dict[float, float] = field(default_factory=dict)  # The last temperature at each dof.

    @classmethod
    def of(cls, data: Dataset, views: Sequence[Folds], aliased: Indices) -> "_Grid":
        (training, tests, whole), encoding = views[0], data.encoding
        settings = GaussianSettings(covariance="per_class" if whole.plan.per_class else "shared")
        own = [own_terms_of(v.whole, settings, encoding, aliased) for v in views]

        def normals(view: int, moments: Moments) -> Normals:
            left_out = np.union1d(aliased, moments.aliased)
            own_terms = own[view] & own_terms_of(moments, settings, encoding, left_out)
            return Normals(moments, False, own_terms, 0.0, 0.0, left_out)

        usable = [at for at, part in enumerate(training) if part.weights.any()]
        views = [v._replace(tests=[v.tests[at] for at in usable]) for v in views]
        y = np.concatenate([tests[at].codes for at in usable] or [np.empty(0, np.int16)])
        seen = np.array([training[at].weights > 0 for at in usable]).T
        seen = seen.repeat([tests[at].n_rows for at in usable], axis=-1)
        if not len(y):
            raise DataError("No split of cv has both training and held-out rows. Check cv.")
        # A row whose class the fold never saw cannot be scored.
        weight = np.concatenate([tests[at].weights() for at in usable]) * seen[y, np.arange(len(y))]
        priors = np.log(np.maximum(data.counts.shares, 1e-300))[:, None]
        shrinkages = (1.0,) if whole.form is Diagonal else _SHRINKAGES
        return cls(
            [[normals(v, view.training[at]) for at in usable] for v, view in enumerate(views)],
            views,
            Labelled.of(y, weight, np.where(seen | (weight == 0), priors, ABSENT)),
            touched_in(encoding),
            _POOLINGS if any(map(np.any, own)) else _POOLINGS[:1],
            shrinkages,
        )

    def descend(self) -> _Place:
        sizes = _Place(len(self.views), len(self.poolings), len(self.shrinkages))
        whole = self.views[0].whole
        is_wide = whole.form is Diagonal or whole.weights.sum() < len(whole.centre)
        middle = (0, min(5, sizes.shrinkage - 1)) if is_wide else (min(2, sizes.pooling - 1), 3)
        starts = [_Place(view, *middle) for view in range(sizes.view)]
        # Any shrinkage hides a signal that lies between nearly collinear terms.
        at, before = min(starts if is_wide else [*starts, _Place(0, 0, 0)], key=self.loss), None
        while at != before:
            before = at
            for axis in ("pooling", "shrinkage", "view"):
                along = partial(self._loss_along, at, axis)
                at = at._replace(
                    **{axis: _downhill(along, getattr(at, axis), getattr(sizes, axis))}
                )
        return at

    def _loss_along(self, at: _Place, axis: str, position: int) -> float:
        return self.loss(at._replace(**{axis: position}))

    def loss(self, at: _Place) -> float:
        if at not in self.found:
            progress(f"Cross-validating: candidate {len(self.found) + 1}")
            self.found[at] = None
            if self.shrinkages[at.shrinkage] or self.views[0].whole.form is not LowRank:
                with suppress(SingularError):
                    self.found[at] = self._outcome(at)
        if (found := self.found[at]) is None:
            return math.inf
        # Rounding must not break a tie, as it would make units matter.
        return round(found.tempered.objective + self._doubt(self.poolings[at.pooling]), 5)

    def _doubt(self, pooling: float) -> float:
        """A penalty on a pooling that lends the smallest class less than a row. So few held-out
        rows cannot show how wrong that class's own covariance may be."""
        weights = self.views[0].whole.weights
        lent = max(pooling, _LEAST_POOLING) * weights[weights > 0].min()
        return _DOUBT * max(-math.log(lent), 0) * (pooling < 1)

    def ranked(self) -> list[_Place]:
        return sorted((at for at, found in self.found.items() if found), key=self.loss)

    def row(self, at: _Place, tolerance: float | None = None) -> list[float]:
        found = self.found[at]
        assert found is not None
        tempered, pooling = found.tempered, self.poolings[at.pooling]
        if tolerance:
            tempered = self.labelled.tempered(found.logs, tempered.temperature, tolerance)
            tempered = self.labelled.moderated(found.logs, tempered)
        loss = tempered.loss / (float(self.labelled.weight.sum()) or 1)
        temperature = float(f"{tempered.temperature:.3g}")
        return [at.view, pooling, self.shrinkages[at.shrinkage], found.dof, temperature, loss]

    def _outcome(self, at: _Place) -> _Outcome:
        parts = [np.broadcast_arrays(*part) for part in self._class_distances(at)]
        squared, logs, dimensions = np.concatenate(parts, axis=-1)
        dofs = math.inf if self._look_normal(squared, dimensions) else _LIGHTEST, *_DOFS

        @cache
        def with_dof(position: int) -> _Outcome:
            kernels = log_kernels(squared, logs, dimensions, dof := dofs[position])
            tempered = self.labelled.tempered(kernels, self.starts.get(dof, 0.7), _ROUGH)
            self.starts[dof] = tempered.temperature
            return _Outcome(tempered, dof, kernels)

        def objective(position: int) -> float:
            return round(with_dof(position).tempered.objective, 5)

        if len(self.found) <= _STARTS:
            self.tails = min(range(len(dofs)), key=objective)
        self.tails = _downhill(objective, self.tails, len(dofs))
        found = with_dof(self.tails)
        if found.dof == _LIGHTEST:
            # A rare level or a spike puts a row far from all classes, and tails mute its evidence.
            kernels = log_kernels(squared, logs, dimensions, _NEARLY_NORMAL)
            lighter = self.labelled.tempered(kernels, found.tempered.temperature, _ROUGH)
            if lighter.objective < found.tempered.objective - _CLEAR_GAIN:
                return _Outcome(lighter, _NEARLY_NORMAL, kernels)
        return found

    def _class_distances(self, at: _Place) -> Iterator[ClassDistances]:
        """Of each fold's held-out rows."""
        shrinkage, pooling = self.shrinkages[at.shrinkage], self.poolings[at.pooling]
        tests, key = self.views[at.view].tests, (at.view, at.pooling)
        fits = [base.with_choices(shrinkage, pooling) for base in self.fits[at.view]]
        self.products[key] = self.products.pop(key, []) or list(map(wide_products, fits, tests))
        if len(self.products) > _KEPT_PRODUCTS:
            del self.products[next(iter(self.products))]
        for normals, test, wide in zip(fits, tests, self.products[key], strict=True):
            yield (
                wide_distances(wide, shrinkage)
                if wide
                else class_distances(normals, test, self.touched)
            )

    def _look_normal(self, squared: Floats, dimensions: Floats) -> bool:
        """Whether no row is further from its class than χ² allows (Laurent and Massart, 2000).

        If one is, a wilder one may come, and under a normal its loss has no bound.
        """
        own, weight = self.labelled.own, self.labelled.weight
        counts, level = dimensions.take(own), math.log1p(weight.sum()) + _RARITY
        bounds = counts + 2 * np.sqrt(counts * level) + 2 * level
        return not weight @ (squared.take(own) > bounds)
