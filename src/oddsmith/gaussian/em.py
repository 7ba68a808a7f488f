"""Maximum likelihood on the observed values, by EM with Anderson acceleration.

The M-step is the ordinary fit to the expected moments, with its shrinkage and pooling. So a fit
with gaps is still just its moments. Diagonal covariances need no steps. Wide data has no maximum:
it keeps the observed means and variances, and the correlations with each gap at its class's mean.

Dempster, Laird and Rubin (1977), JRSS B. Little and Rubin (2019), Statistical Analysis with Missing
Data, chapter 11. Earlier batches keep their expected moments, as in Neal and Hinton (1998).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from oddsmith.design.dataset import Dataset
from oddsmith.errors import ConvergenceWarning, counted, listed
from oddsmith.gaussian.combinations import Aliases, Judge
from oddsmith.gaussian.covariance import (
    LEAST_EIGENVALUE,
    LEAST_SHRINKAGE,
    Diagonal,
    Full,
    LowRank,
    SingularError,
    SquareRoot,
)
from oddsmith.gaussian.estimation import estimate, own_terms_of, want_of_rows
from oddsmith.gaussian.expectation import ByPattern, Filler, with_scatter
from oddsmith.gaussian.moments import Moments, Plan
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.observed import Gaps, Observed
from oddsmith.gaussian.patterns import Gapped, PatternCounts, Touched
from oddsmith.gaussian.result import GaussianFit
from oddsmith.gaussian.roots import as_root, needs_root
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import MemoryRows
from oddsmith.notices import progress, warn
from oddsmith.optimize.fixed_point import Anderson
from oddsmith.typedefs import Floats, Indices, Mask

if TYPE_CHECKING:
    from oddsmith.gaussian.settings import GaussianSettings

MOST_STEPS = 500
_PATIENCE = 100  # The steps in which an exact fit must gain a digit.
_PAST_CELLS = 1 << 24  # Of the earlier steps that are kept, to leap from.
_TOLERANCE = 1e-10  # Of a step, in standard deviations.
_ROOM, _STREAMED_ROOM = 1 << 26, 1 << 22  # Cells of rare patterns. More are read at each step.

_Outcome: TypeAlias = Literal["converged", "weak", "slow"]


def sorting(data: Dataset, plan: Plan, touched: Touched) -> Callable[[Block], ByPattern]:
    """The statistic of the one pass that most data needs."""
    room = _ROOM if isinstance(data.rows, MemoryRows) else _STREAMED_ROOM
    return partial(ByPattern.of, plan, touched, room)


@dataclass(frozen=True)
class Em:
    data: Dataset
    touched: Touched
    sorted: ByPattern
    earlier: GaussianFit | None = None

    def fit(self, settings: "GaussianSettings") -> GaussianFit:
        """`pooling` must be a number."""
        encoding, filled, cause = self.data.encoding, self._joined(self._filled), None
        if not filled.weights.any():
            return estimate(filled, settings, encoding)
        if filled.form is Full:
            moments, own_terms, cause = self._maximum(settings)
        else:
            own_terms = own_terms_of(self._seen, settings, encoding, filled.fixed)
            closed = self._independent if filled.form is Diagonal else self._stretched
            moments = closed(own_terms)
        if needs_root(moments, settings):
            moments = as_root(moments)
        fit = estimate(moments, settings, encoding, own_terms, cause)
        if not (self.gaps.incomplete or self.gaps.blank):
            return fit
        return replace(fit, gaps=replace(self.gaps, complete=self._complete()))

    def _complete(self) -> Moments | None:
        """The moments of all complete rows so far, unless they would give some row away."""
        if (moments := self.sorted.complete).form is not Full:
            return None
        if (earlier := self.earlier) is not None:
            before = earlier.gaps.complete if earlier.gaps else earlier.moments
            if before is None:
                return None
            moments += before.reduced(moments.plan.per_class, Full)
        return None if np.isin(moments.rows, (1, 2)).any() else moments

    @cached_property
    def gaps(self) -> Gaps:
        if (earlier := self.earlier) is None:
            return self.sorted.gaps
        none = PatternCounts(self.sorted.gaps.patterns.packed[:, :0], np.empty(0, np.int64))
        before = earlier.gaps or Gaps(Observed.of_moments(earlier.moments), none, 0, 0)
        return before + self.sorted.gaps

    def _expected(self, filler: Filler) -> Moments:
        return self.sorted.expected(filler, self.data.rows, self.touched, self.data.threads)

    def _joined(self, batch: Moments) -> Moments:
        if self.earlier is None:
            return batch
        before = self.earlier.moments.reduced(batch.plan.per_class, batch.form)
        return (as_root(before) if batch.form is SquareRoot else before) + batch

    @cached_property
    def _filled(self) -> Moments:
        """Of this batch, with each gap at its class's mean."""
        return self._expected(Filler.by_means(self.gaps.observed.centres))

    @cached_property
    def _seen(self) -> Moments:
        """With the squares of the observed values alone."""
        filled, observed = self._joined(self._filled), self.gaps.observed
        means, squares = observed.centres * (filled.weights > 0)[:, None], observed.squares
        return replace(filled, means=means, scatter=tuple(map(Diagonal, squares)), errors=None)

    def _lacking(self, own_terms: Mask) -> Floats:
        """What the squares of `_filled` lack."""
        lacking = self._filled.weights[:, None] - self.sorted.gaps.observed.weights
        return self.gaps.observed.lacking_squares(lacking, own_terms)

    def _independent(self, own_terms: Mask) -> Moments:
        seen, observed = self._seen, self.gaps.observed
        lacking = observed.lacking_squares(seen.weights[:, None] - observed.weights, own_terms)
        return with_scatter(seen, list(map(Diagonal, lacking)))

    def _stretched(self, own_terms: Mask) -> Moments:
        squares, lacking = self._filled.squares, self._lacking(own_terms)
        squares, lacking = (np.where(own_terms, v, v.sum(axis=0)) for v in (squares, lacking))
        stretches = np.sqrt(1 + lacking / np.where(squares > 0, squares, np.inf))
        parts = zip(self._filled.scatter, stretches, strict=True)
        moments = replace(self._filled, scatter=tuple(LowRank(s.values * by) for s, by in parts))
        moments = self._joined(moments)
        return replace(moments, scatter=tuple(part.compacted() for part in moments.scatter))

    def _start(self, own_terms: Mask) -> Moments:
        lacking = list(map(Diagonal, self._lacking(own_terms)))
        return self._joined(with_scatter(self._filled, lacking))

    def _maximum(self, settings: "GaussianSettings") -> tuple[Moments, Mask, str | None]:
        """The moments, the terms that are a class's own, and why they need shrinkage if they do."""
        encoding, filled, complete = self.data.encoding, self._filled, self.sorted.complete
        earlier = None if self.earlier is None else self.earlier.moments
        earlier = earlier and earlier.reduced(settings.per_class, SquareRoot)
        judge = Judge(self.data.rows, self.touched, filled.plan, earlier)
        proposers = [self._joined(filled)]
        if complete.rows.sum() > filled.means.shape[1]:
            proposers.append(complete)
        fixed, aliases, cause = proposers[0].fixed, Aliases(), None
        found = judge.aliases(proposers, fixed)
        while True:
            aliases |= found
            aliased = np.union1d(fixed, np.array(list(aliases), np.int64))
            own_terms = own_terms_of(self._seen, settings, encoding, aliased)
            start = self._start(own_terms)
            model = _Model(own_terms, settings.shrinkage or 0, float(settings.pooling), aliased)
            if model.is_exact and (cause := want_of_rows(model.normals(start), encoding)):
                break
            moments, outcome = self._iterated(start, model)
            if outcome != "weak" or not (found := judge.aliases([moments], aliased)):
                if outcome != "converged" and model.is_exact:
                    moments, cause = self._rescued(moments, model, judge, outcome)
                    outcome = "converged"
                break
        if cause:
            model = replace(model, shrinkage="auto")
            moments, outcome = self._iterated(start, model)
        if outcome != "converged":
            warn(
                f"EM had not settled after {MOST_STEPS} steps, so the estimates are approximate. "
                "Leave out the columns that have the fewest values.",
                ConvergenceWarning,
            )
        return _with_aliases(self._neutral(moments, model), aliases), own_terms, cause

    def _rescued(
        self, moments: Moments, model: "_Model", judge: Judge, outcome: _Outcome
    ) -> tuple[Moments, str | None]:
        """A nearly singular covariance is either true, and needs roots, or has no maximum."""
        if outcome == "weak":
            kept = np.setdiff1d(np.arange(len(model.own_terms)), model.aliased)
            own = kept[model.own_terms[kept] & (model.pooling == 0)]
            if terms := judge.collapsed(moments, np.setdiff1d(kept, own), own):
                names = listed(self.data.names[term] for term in terms)
                return moments, (
                    f"The observed values leave {names} no variance beyond what other terms explain"
                )
            statistic = sorting(self.data, moments.plan._replace(form=SquareRoot), self.touched)
            roots = replace(self, sorted=self.data.rows.sum(statistic))
            moments, outcome = roots._iterated(roots._start(model.own_terms), model)
        rows = counted(int(self.sorted.complete.rows.sum()), "complete row")
        cause = f"EM found no maximum of the likelihood, with {rows}"
        return moments, None if outcome == "converged" else cause

    def _iterated(self, start: Moments, model: "_Model") -> tuple[Moments, _Outcome]:
        chart, sizes = _Chart(start), list[float]()
        past = Anderson(int(np.clip(_PAST_CELLS // chart.area.size, 2, 8)))
        current, normals, is_leap = start, model.factorised(start), False
        while True:
            if normals is None or (_is_weak(normals) and not is_leap):
                return current, "weak"
            progress("EM step {}", len(sizes) + 1)
            image = self._joined(self._expected(Filler.of(normals)))
            point, before = chart.point(image), chart.point(current)
            size = float(np.abs(move := point - before).max())
            if _has_settled(size, normals, image, model):
                return image, "converged"
            if len(sizes) == MOST_STEPS or (model.is_exact and _has_stalled(sizes)):
                return image, "slow"
            if sizes and size > 2 * sizes[-1]:
                past.forget()
            sizes.append(size)
            leap = past.next(point, move) if start.form is Full and not _is_weak(normals) else None
            # A leap against EM's own step would find saddles too.
            is_leap = leap is not None and not (model.maximises and (leap - before) @ move <= 0)
            current = chart.moments(leap) if leap is not None and is_leap else image
            if (normals := model.factorised(current)) is None and is_leap:
                past.forget()
                current, normals, is_leap = image, model.factorised(image), False

    def _neutral(self, moments: Moments, model: "_Model") -> Moments:
        """No likelihood settles a mean of which a class has no value. It is put where the class's
        other terms lead one to expect it, so that it adds no evidence."""
        unseen = (self.gaps.observed.weights == 0) & (moments.weights > 0)[:, None]
        if not unseen.any():
            return moments
        pooled = replace(model, own_terms=np.zeros_like(model.own_terms)).normals(moments)
        means = moments.means.copy()
        for k in np.flatnonzero(unseen.any(axis=1)).tolist():
            if (weights := moments.weights * ~unseen[:, unseen[k]].any(axis=1)).any():
                row, anchor = Gapped.alike(means[[k]], unseen[k]), means[weights.argmax()]
                centre = anchor + weights @ (moments.means - anchor) / weights.sum()
                Filler.of(pooled).conditionals[0].fill(row, centre[None])
                means[k] = row.x[0]
        return replace(moments, means=means)


@dataclass(frozen=True)
class _Model:
    """The M-step."""

    own_terms: Mask
    shrinkage: float | str
    pooling: float
    aliased: Indices

    @property
    def is_exact(self) -> bool:
        return not isinstance(self.shrinkage, str) and self.shrinkage < LEAST_SHRINKAGE

    @property
    def maximises(self) -> bool:
        """Whether every step raises the likelihood."""
        n_terms = len(self.own_terms) - len(self.aliased)
        return self.is_exact and not self.pooling and self.own_terms.sum() in (0, n_terms)

    def normals(self, moments: Moments) -> Normals:
        given = 0.0 if isinstance(self.shrinkage, str) else self.shrinkage
        normals = Normals(moments, False, self.own_terms, given, self.pooling, self.aliased)
        if isinstance(self.shrinkage, str):
            return replace(normals, shrinkage=normals.oas_shrinkage())
        return normals

    def factorised(self, moments: Moments) -> Normals | None:
        """None unless the covariances are positive definite."""
        if (moments.squares < 0).any():
            return None
        try:
            _ = (normals := self.normals(moments)).conditionals
        except SingularError:
            return None
        return normals


class _Chart:
    """Moments as a point that is free of units."""

    def __init__(self, origin: Moments) -> None:
        self.origin = origin
        within = origin.squares.sum(axis=0) / origin.weights.sum()
        self.unit = np.sqrt(np.where(within > 0, within, 1))
        weights = origin.weights if origin.plan.per_class else origin.weights.sum(keepdims=True)
        self.area = np.multiply.outer(np.where(weights, weights, 1), np.outer(self.unit, self.unit))

    def point(self, moments: Moments) -> Floats:
        scatter = np.array([part.reduced(Full).values for part in moments.scatter])
        means = (moments.means - self.origin.means) / self.unit
        return np.concatenate([means, scatter / self.area], None)

    def moments(self, point: Floats) -> Moments:
        means, scatter = np.split(point, [self.origin.means.size])
        means = self.origin.means + means.reshape(self.origin.means.shape) * self.unit
        parts = tuple(map(Full, scatter.reshape(self.area.shape) * self.area))
        return replace(self.origin, means=means, scatter=parts)


def _inflation(normals: Normals) -> float:
    """The most by which other terms divide a term's variance."""
    own = [normals.class_variances(k) for k in range(len(normals.own))] or [normals.variances]
    return float((np.array([part.diagonal for part in normals.conditionals]) * own).max())


def _is_weak(normals: Normals) -> bool:
    """Whether a covariance is too nearly singular to be held as a matrix."""
    is_exact = normals.shrinkage < LEAST_SHRINKAGE
    return is_exact and normals.moments.form is Full and _inflation(normals) * LEAST_EIGENVALUE > 1


def _has_settled(size: float, normals: Normals, image: Moments, model: _Model) -> bool:
    """A variance that heads for zero moves by little, but its logarithm does not."""
    tolerance = _TOLERANCE + _noise(normals)
    if size > tolerance or (after := model.factorised(image)) is None:
        return False
    drift = np.abs(after.log_determinants - normals.log_determinants).max()
    return bool(drift <= tolerance * len(image.centre))


def _has_stalled(sizes: list[float]) -> bool:
    """So it goes on the way to a singular covariance, which EM may take very long to reach."""
    return len(sizes) > _PATIENCE and min(sizes[-_PATIENCE:]) > min(sizes[:-_PATIENCE]) / 10


def _noise(normals: Normals) -> float:
    """The size of step that rounding alone may give."""
    sharpest = np.sqrt(np.max([part.diagonal for part in normals.conditionals], axis=0))
    far = (sharpest * np.abs(normals.means).max(axis=0)).max()
    inflation = _inflation(normals)
    return 2e-15 * float(far + (inflation if normals.moments.form is Full else np.sqrt(inflation)))


def _with_aliases(moments: Moments, aliases: Aliases) -> Moments:
    """The moments as roots in which these terms are exactly their combinations."""
    if not aliases:
        return moments
    zeroed = tuple(part.total([(1, part)]).zeroed(np.array([*aliases])) for part in moments.scatter)
    moments = as_root(replace(moments, scatter=zeroed))
    for term, (slopes, level) in reversed(aliases.items()):
        moments = moments.with_combinations(np.array([term]), slopes[None], np.array([level]))
    return moments
