"""A fitted Gaussian model: log p(k | x) = log φₖ + T·log p(x | k), up to a constant."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.design.arrays import refuse_values
from oddsmith.design.dataset import Dataset
from oddsmith.gaussian.confidence import Confidence
from oddsmith.gaussian.covariance import Diagonal
from oddsmith.gaussian.expectation import ByPattern
from oddsmith.gaussian.gathering import block_moments
from oddsmith.gaussian.marginal import (
    ClassDistances,
    as_if_complete,
    class_distances,
    expected_terms,
)
from oddsmith.gaussian.moments import Moments
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.novelty import Tail
from oddsmith.gaussian.observed import Gaps, Observed
from oddsmith.gaussian.patterns import Touched, has_gaps, unknown_terms
from oddsmith.gaussian.precision import Precision, mahalanobis
from oddsmith.gaussian.student import log_densities, log_kernels, stretches
from oddsmith.kernels import logit
from oddsmith.kernels.threads import single_threaded_blas
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import Design
from oddsmith.matrix.outputs import fill_rows
from oddsmith.matrix.rows import ChangedRows, Rows
from oddsmith.models import posterior
from oddsmith.models.power import PowerTransform
from oddsmith.models.score_form import Distance, ScoreForm, Tails
from oddsmith.typedefs import Floats, Indices, Mask

if TYPE_CHECKING:
    from oddsmith.gaussian.settings import GaussianSettings

_UNJUDGED = Confidence()
_LOG_OF_ZERO = -1e100  # Finite, so that log probabilities are.
_NEAR = 1e3  # Scores whose parts are no larger lose under 1e-12 to rounding.


@dataclass(frozen=True)
class Discriminants:
    """score = coef·(1, x − origin) − ½T·(the squared Mahalanobis distance from the class's centre).

    Without precisions, two classes have one row of `coef`: the log-odds of the second.
    """

    origin: Floats
    coef: Floats  # predictors × (1 + terms)
    centres: Floats  # classes × terms
    precisions: tuple[Precision, ...]  # One a class, or none when the boundaries are straight.
    temperature: float = 1.0

    def scores(self, x: Design) -> Floats:
        if not self.precisions:
            return x.matvec(*self._linear)
        out = mahalanobis(self.precisions, self.centres, x)
        out *= -0.5 * self.temperature
        out += x.matvec(*self._linear) if self._is_sloped else self.coef[:, :1]
        return out

    @property
    def plain_coef(self) -> Floats:
        """`coef` for (1, x), without the origin."""
        coef = self.coef.copy()
        coef[:, 0] -= coef[:, 1:] @ self.origin
        return coef

    @cached_property
    def _linear(self) -> tuple[Floats, Floats]:
        return _from_zero(self.coef, self.origin)

    @cached_property
    def _is_sloped(self) -> bool:
        return bool(self.coef[:, 1:].any())


@dataclass(frozen=True)
class CanonicalAxes:
    """Fisher's (1936) axes: score = scaling·(x − centre), with unit variance within classes."""

    centre: Floats
    scaling: Floats  # axes × terms
    shares: Floats  # Each axis's share of the trace.
    prepare: Callable[[Block], Block] | None = None  # What rows go through before they are placed.

    @property
    def names(self) -> list[str]:
        return [f"LD{axis + 1}" for axis in range(len(self.shares))]

    def project(self, rows: Rows) -> Floats:
        """Rows × axes coordinates."""
        coef, origin = _from_zero(np.insert(self.scaling, 0, 0, axis=1), self.centre)
        rows = rows if self.prepare is None else ChangedRows(rows, self.prepare)
        return _by_row(rows, len(coef), partial(Block.scores, coef=coef, origin=origin))


def _from_zero(coef: Floats, origin: Floats) -> tuple[Floats, Floats]:
    """The same, measured from 0, which saves a copy of the rows, unless it costs digits."""
    if (np.abs(coef[:, 1:]) @ np.abs(origin)).max() > _NEAR:
        return coef, origin
    coef = coef.copy()
    coef[:, 0] -= coef[:, 1:] @ origin
    return coef, np.zeros(len(origin))


@dataclass(frozen=True)
class GaussianFit:
    """The moments and the choices made. All else is derived from them on first use."""

    settings: "GaussianSettings"
    moments: Moments
    priors: Floats
    own_terms: Mask  # The terms that have a covariance per class.
    shrinkage: float
    pooling: float
    tail: Tail = field(default_factory=Tail)
    aliased: Indices = field(default_factory=lambda: np.empty(0, np.int64))  # Terms left out.
    touched: Touched | None = None  # None unless gaps are integrated out.
    gaps: Gaps | None = None  # Of the training rows, if they had any to integrate out.
    transform: PowerTransform | None = None  # The moments are those of the rows after it.
    confidence: Confidence = _UNJUDGED

    has_offset = False
    warm_start = None

    @property
    def class_rates(self) -> Floats:
        return self.priors

    @property
    def name(self) -> str:
        if self.settings.has_tails:
            return "Discriminant analysis with t tails"
        if not self.settings.per_class:
            return "Linear discriminant analysis"
        return "Gaussian naive Bayes" if self.shrinkage == 1 else "Quadratic discriminant analysis"

    @property
    def shared_terms(self) -> Indices:
        """The terms that follow the pooled covariance."""
        return np.setdiff1d(np.flatnonzero(~self.own_terms), self.aliased)

    @property
    def log_priors(self) -> Floats:
        return np.log(
            self.priors, out=np.full(len(self.priors), _LOG_OF_ZERO), where=self.priors > 0
        )

    @cached_property
    def normals(self) -> Normals:
        unbiased, own_terms = self.settings.unbiased, self.own_terms
        return Normals(
            self.moments, unbiased, own_terms, self.shrinkage, self.pooling, self.aliased
        )

    @cached_property
    def scoring(self) -> Discriminants:
        """The scores of transformed rows, were the tails normal."""
        temperature = self.settings.temperature
        with single_threaded_blas():  # The same bits come out whatever the thread count.
            coef, precisions = self.normals.shared_coef * temperature, self.normals.own
        coef[:, 0] += self.log_priors
        if precisions:
            coef[:, 0] += [temperature * precision.log_peak for precision in precisions]
        elif len(coef) == 2:
            coef = coef[1:] - coef[:1]
        return Discriminants(self.moments.centre, coef, self.normals.means, precisions, temperature)

    @cached_property
    def axes(self) -> CanonicalAxes:
        """The first `n_components` axes, for a shared covariance."""
        means, origin = self.scoring.centres, self.scoring.origin
        centre = origin + self.priors @ (means - origin)
        between = (means - centre) * np.sqrt(self.priors)[:, None]
        solved = self.normals.shared.solve(between)
        spectrum, axes = np.linalg.eigh(solved @ between.T)
        spectrum = np.where(spectrum > 1e-14 * spectrum[-1], spectrum, 0)[::-1]
        scaling = axes.T[::-1] @ solved / np.sqrt(np.where(spectrum > 0, spectrum, np.inf))[:, None]
        scaling *= np.sign(np.take_along_axis(scaling, np.abs(scaling).argmax(1)[:, None], 1))
        n_terms = max(len(centre) - len(self.aliased), 1)
        count = self.settings.n_components or min(len(means) - 1, n_terms)
        return CanonicalAxes(centre, scaling[:count], spectrum[:count] / (spectrum.sum() or 1))

    @property
    def projection(self) -> CanonicalAxes:
        """The axes, for placing rows. A gap takes its expected value, given the row."""
        is_plain = self.touched is None and self.transform is None
        return self.axes if is_plain else replace(self.axes, prepare=self._expected)

    @property
    def cutoff(self) -> float:
        """The squared distance beyond which a row is unlike a class."""
        return self.tail.cutoff(int(np.count_nonzero(self.normals.variances)))

    def amended(
        self,
        settings: "GaussianSettings",
        priors: Floats,
        tail: Tail,
        confidence: Confidence = _UNJUDGED,
    ) -> "GaussianFit":
        """A copy that keeps the factorised covariances."""
        fit = replace(self, settings=settings, priors=priors, tail=tail, confidence=confidence)
        vars(fit)["normals"] = self.normals
        return fit

    def rescaled(self, shifts: Floats, slope: float) -> "GaussianFit":
        """The shifts go into the priors, and the slope into the temperature."""
        logs = slope * self.log_priors + (np.r_[0, shifts] if len(shifts) == 1 else shifts)
        settings = replace(self.settings, temperature=slope * self.settings.temperature)
        return self.amended(settings, posterior.probabilities(logs[:, None])[0], self.tail)

    def with_transform(self, transform: PowerTransform | None) -> "GaussianFit":
        fit = replace(self, transform=transform)
        vars(fit)["normals"] = self.normals
        return fit

    def transformed(self, block: Block) -> Block:
        """The rows in the terms of `normals`."""
        return block if self.transform is None else self.transform(block)

    def shrunk_by_oas(self) -> "GaussianFit":
        """A copy with the estimated shrinkage, which keeps the pooled covariance."""
        fit = replace(self, shrinkage=self.normals.oas_shrinkage())
        vars(fit.normals)["pooled"] = self.normals.pooled
        return fit

    @property
    def score_form(self) -> ScoreForm:
        scoring, normals, dof = self.scoring, self.normals, self.settings.dof
        classes, temperature = (
            zip(scoring.centres, scoring.precisions, strict=False),
            scoring.temperature,
        )
        if not self.settings.has_tails:
            distances = [_distance(centre, own, temperature) for centre, own in classes]
            return ScoreForm(scoring.coef, scoring.origin, distances, self.transform)
        constants = self.log_priors - temperature / 2 * normals.log_determinants
        common = _distance(scoring.origin, normals.shared)
        tails = Tails(dof, temperature * (dof + normals.dimensions) / 2, common, constants)
        distances = [_distance(centre, own) for centre, own in classes]
        return ScoreForm(normals.shared_coef, scoring.origin, distances, self.transform, tails)

    def mismatch(self, data: Dataset) -> str | None:
        own, rows = (
            self.moments,
            ChangedRows(data.rows, self.transform) if self.transform else data.rows,
        )
        plan, known = own.plan._replace(form=Diagonal), Observed.of_moments(own)
        if self.gaps is None or self.touched is None:
            given = Observed.of_moments(rows.sum(partial(block_moments, plan)))
        else:
            known = self.gaps.observed
            given = rows.sum(partial(ByPattern.of, plan, self.touched, 0)).gaps.observed
        unit = given.weights.sum() / known.weights.sum() if data.has_sampling_weights else 1.0
        slack = 1e-6 * np.sqrt(own.overall_variances) + 1e-14 * np.abs(own.means)
        same = np.allclose(given.weights, unit * known.weights, rtol=1e-9, atol=0)
        if same and (np.abs(given.means - known.means) <= slack).all():
            return None
        return "the classes' sizes or means differ"

    def scores(self, block: Block) -> Floats:
        if self.settings.has_tails:
            return self.joint(self.class_distances(block))
        out = self.scoring.scores(self.transformed(block).x)
        if self.touched is not None and block.missing is not None:
            rows = np.flatnonzero(block.missing.any(axis=0))
            out[:, rows] = self.joint(self.class_distances(block.take(rows)), pair=len(out) == 1)
        return out

    def joint(self, class_distances: ClassDistances, *, pair: bool = False) -> Floats:
        """Classes × rows log posteriors, each row's up to a constant; or a `pair`'s log-odds."""
        out = log_kernels(*class_distances, self.settings.dof) * self.settings.temperature
        out += self.log_priors[:, None]
        return out[1:] - out[:1] if pair else out

    def class_distances(self, block: Block) -> ClassDistances:
        return class_distances(self.normals, self.transformed(block), self.touched)

    def distances(self, rows: Rows) -> Floats:
        """Rows × classes squared Mahalanobis distances."""
        return _by_row(rows, len(self.priors), self._distances)

    def log_likelihoods(self, rows: Rows) -> Floats:
        """Rows × classes log p(x | k)."""
        return _by_row(rows, len(self.priors), self._log_likelihoods)

    def log_evidence(self, rows: Rows) -> Floats:
        """Each row's log p(x)."""
        return _by_row(rows, 1, self._log_evidence)[:, 0]

    def unlike_every_class(self, rows: Rows) -> Mask:
        return np.concatenate(list(rows.map(self._least_distances))) > self.cutoff

    def sample(self, count: int, generator: np.random.Generator) -> tuple[Floats, Indices]:
        """Rows × terms drawn from the model, and the position of each row's class."""
        codes = generator.choice(len(self.priors), size=count, p=self.priors)
        rows = np.empty((count, len(self.own_terms)))
        for position, size in zip(*np.unique(codes, return_counts=True), strict=True):
            rows[codes == position] = self.normals.draw(int(position), int(size), generator)
        if self.settings.has_tails:
            means = self.normals.means[codes]
            rows = means + (rows - means) * stretches(self.settings.dof, count, generator)[:, None]
        return rows if self.transform is None else self.transform.undone(rows), codes

    def _expected(self, block: Block) -> Block:
        if self.touched is None or not has_gaps(block):
            return self.transformed(block)
        posteriors = posterior.probabilities(self.scores(block))
        x = expected_terms(self.normals, self.transformed(block), self.touched, posteriors)
        return replace(block, x=x, missing=None)

    def _distances(self, block: Block) -> Floats:
        return self.class_distances(block).squared

    def _least_distances(self, block: Block) -> Floats:
        squared, _, dimensions = self.class_distances(block)
        least = squared[self.moments.weights > 0].min(axis=0)
        return as_if_complete(least, dimensions, self.normals.dimensions, self.settings.dof)

    def _log_likelihoods(self, block: Block) -> Floats:
        out = log_densities(*self.class_distances(block), self.settings.dof)
        if self.transform is not None:
            is_marginal = self.touched is not None and has_gaps(block)
            unknown = unknown_terms(block, self.touched or ()) if is_marginal else None
            out += self.transform.log_jacobian(block.x, unknown, self.aliased)
        return out

    def _log_evidence(self, block: Block) -> Floats:
        joint = self._log_likelihoods(block) + self.log_priors[:, None]
        return logit.softmax(joint)[None] if np.isfinite(joint).all() else joint


def _distance(centre: Floats, precision: Precision, times: float = 1.0) -> Distance:
    scale, root = precision.scale, np.sqrt(times)
    factors = [(sign, root * factor) for sign, factor in precision.factors]
    return Distance(centre, None if scale is None else root * scale, factors)


def _by_row(rows: Rows, n_columns: int, function: Callable[[Block], Floats]) -> Floats:
    return fill_rows(rows, n_columns, partial(_write, function))


@np.errstate(invalid="ignore", over="ignore")
def _write(function: Callable[[Block], Floats], block: Block, out: Floats) -> None:
    if not np.isfinite(values := function(block)).all():
        refuse_values(block)
    out[:] = values.T
