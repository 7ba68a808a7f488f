"""A model along one or two directions.

A Gaussian model is seen through its margin: Bayes' rule is applied to the classes' normals along
those directions. A logistic model has no margin, and nor has any model along columns that a formula
transforms. It is then cut: other columns take typical values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, cast

import numpy as np

from oddsmith.design.columns import Number
from oddsmith.errors import ParameterError, suggestion
from oddsmith.gaussian.result import CanonicalAxes, GaussianFit
from oddsmith.models import posterior
from oddsmith.models.costs import error_costs
from oddsmith.models.decision import Decision
from oddsmith.models.model import Fit, Model
from oddsmith.present.drawing.columns import Column, ModelColumns, SampledRows
from oddsmith.present.drawing.margins import Margin
from oddsmith.typedefs import Floats, Indices

AXES = "axes"
_MARGIN = 0.06  # Of a column's range, on either side.
_REACH = 3.3  # Standard deviations around each class, along a discriminant axis.
_MOST_CELLS = 4_000_000
_MOST_POINTS = 1500


class PlotRange(NamedTuple):
    """An axis of a plot."""

    name: str
    low: float
    high: float
    is_date: bool = False

    @classmethod
    def of(cls, column: Number, margin: float) -> Self:
        extra = margin * (column.high - column.low)
        return cls(column.name, column.low - extra, column.high + extra, column.source == "date")

    def grid(self, size: int) -> Floats:
        return np.linspace(self.low, self.high, size)


@dataclass(frozen=True)
class Slice:
    columns: ModelColumns
    spans: Sequence[PlotRange]
    directions: Floats  # One for each span, over the terms of `columns.rows`.
    origin: Floats
    along: Literal["columns", "axes", "terms"] = "columns"  # The last two: over the model's terms.

    @classmethod
    def of(cls, columns: ModelColumns, named: Column | Sequence[Column] | None, count: int) -> Self:
        """Along the named columns, the discriminant axes, or whichever shows the model best."""
        axes = columns.view.axes
        n_axes = 0 if axes is None else np.count_nonzero(axes.shares)
        asked = isinstance(named, str) and named == AXES and AXES not in columns.features
        if asked and n_axes < count:
            raise ParameterError(
                f"This plot needs {count} of the discriminant axes, and the model has {n_axes}: a "
                "shared covariance gives one fewer than there are classes. Name columns instead."
            )
        hides_columns = len(columns.features) > count or len(columns.positions) < count
        if axes and (asked or (named is None and n_axes >= count and hides_columns)):
            return cls._on_axes(columns, axes, count)
        names = [named] if isinstance(named, str | int | np.integer) else named
        chosen = cast("list[Number]", columns.choose(names, count, numeric=True))
        directions = columns.directions(chosen)
        margin = _MARGIN if columns.are_terms else 0  # A formula's log may end with the range.
        spans = [PlotRange.of(feature, margin) for feature in chosen]
        return cls(columns, spans, directions, np.zeros(directions.shape[1]))

    @classmethod
    def for_densities(cls, columns: ModelColumns, named: Column | None) -> Self:
        """A line along which the classes are normal: of a formula, that is a term or an axis."""
        view, schema = columns.view, columns.model.encoding.schema
        if columns.are_terms or (named == AXES and AXES not in schema.names):
            return cls.of(columns, named, 1)
        if named is None and view.axes is not None and view.axes.shares[0]:
            return cls._on_axes(columns, view.axes, 1)
        normals = view.normals
        assert normals is not None
        usable = np.setdiff1d(np.flatnonzero(normals.variances), schema.indicators)
        usable = usable[np.argsort(-normals.moments.between_shares[usable], kind="stable")]
        terms = {schema.names[term]: term for term in usable.tolist()}
        if not terms:
            raise ParameterError("The formula has no numeric term. Try `plot.probability`.")
        if (name := next(iter(terms)) if named is None else columns.name_of(named)) not in terms:
            raise ParameterError(
                f"The classes are normal in the formula's numeric terms, and `{name}` is not one. "
                f"{suggestion(name, terms)}"
            )
        direction, origin = np.eye(1, schema.width, terms[name]), np.zeros(schema.width)
        margin = cls(columns, [], direction, origin, "terms").margin
        assert margin is not None
        ends = margin.around(np.array([[-_REACH, _REACH]]))
        return cls(columns, [PlotRange(name, ends.min(), ends.max())], direction, origin, "terms")

    @classmethod
    def _on_axes(cls, columns: ModelColumns, axes: CanonicalAxes, count: int) -> Self:
        normals = columns.view.normals
        assert normals is not None
        centres = axes.scaling[:count] @ (normals.means - axes.centre).T
        spans = [
            PlotRange(
                f"{name} ({share:.0%} of the separation)", at.min() - _REACH, at.max() + _REACH
            )
            for name, share, at in zip(axes.names, axes.shares, centres, strict=False)
        ]
        return cls(columns, spans, axes.scaling[:count], axes.centre, "axes")

    @property
    def model(self) -> Model[Fit]:
        return self.columns.model

    @property
    def note(self) -> str:
        """What became of the rest of the model."""
        offset = " Offset 0." if self.model.fit.has_offset else ""
        if self.along == "terms":
            return "Other terms averaged out." if len(self.origin) > 1 else ""
        if self.along == "axes":
            hidden = min(len(self.model.classes) - 1, len(self.origin)) > len(self.spans)
            return "Other axes averaged out." if hidden else ""
        if len(self.columns.features) == len(self.spans):
            return offset.strip()
        return "Other columns averaged out." if self.margin else self.columns.held_note + offset

    @cached_property
    def margin(self) -> Margin | None:
        normals = self.columns.view.normals
        if normals is None or (self.along == "columns" and not self.columns.are_terms):
            return None
        fit = cast("GaussianFit", self.model.fit)
        transform, terms = fit.transform, self.directions.argmax(axis=1)
        if transform is None or self.along == "axes":
            return Margin.of(normals, self.directions, self.origin, fit.settings.dof)
        if np.isin(terms, transform.dropped).any():
            return None
        margin = Margin.of(normals, self.directions, self.origin, fit.settings.dof)
        return replace(margin, transform=transform.of_terms(terms))

    @cached_property
    def points(self) -> SampledRows | None:
        """Given rows, without those whose missing value in a drawn column was filled."""
        of_terms = self.along != "columns"
        axes = self.columns.view.axes if self.along == "axes" else None
        found = self.columns.points(
            self.directions,
            self.origin,
            _MOST_POINTS,
            of_terms=of_terms,
            prepare=axes.prepare if axes else None,
        )
        if found is None or of_terms:
            return found
        features = cast("list[Number]", [self.columns.features[span.name] for span in self.spans])
        fills = np.array([[feature.fill if feature.n_missing else np.nan] for feature in features])
        real = (found.values != fills).all(axis=0)
        return SampledRows(found.values[:, real], found.y[real], found.n_rows)

    def ellipses(self) -> dict[int, Floats]:
        """By class: the model's own normals or, if it has none, those of the drawn rows."""
        if self.margin is not None:
            return dict(enumerate(self.margin.ellipses()))
        if self.points is None:
            return {}
        groups = {int(k): self.points.values[:, self.points.y == k] for k in set(self.points.y)}
        return {
            k: Margin(rows.mean(axis=1)[None], np.cov(rows)[None]).ellipses()[0]
            for k, rows in sorted(groups.items())
            if rows.shape[1] > 2 and np.ptp(rows, axis=1).all()
        }

    def posteriors(self, size: int) -> Floats:
        """Classes × size (× size) probabilities on a grid, the first span running fastest."""
        shape = (size,) * len(self.spans)
        if self.margin is None:
            scores = self._cut_scores(size)
        else:
            priors = np.log(np.maximum(self.model.scorer.class_rates, 1e-300))
            temperature = cast("GaussianFit", self.model.fit).settings.temperature
            scores = temperature * self.margin.log_densities(self._mesh(size)) + priors[:, None]
        return posterior.probabilities(scores.reshape(len(scores), -1)).T.reshape(-1, *shape)

    def densities(self, size: int) -> Floats:
        """Classes × size: a Gaussian model's p(x | class) along the one span."""
        if self.margin is None:
            raise ParameterError(
                f"`{self.spans[0].name}` was left out, as a combination of other columns, so it "
                "has no density. Name another column."
            )
        return np.exp(self.margin.log_densities(self._mesh(size)))

    def _mesh(self, size: int) -> Floats:
        mesh = np.meshgrid(*(span.grid(size) for span in self.spans))
        return np.reshape(mesh, (len(self.spans), -1))

    def _cut_scores(self, size: int) -> Floats:
        """Scores on as fine a grid as memory allows. Between its knots they are taken as linear."""
        width = len(self.columns.features) + len(self.model.classes)
        knots = int(np.clip((_MOST_CELLS / width) ** (1 / len(self.spans)), 2, size))
        varied = dict(zip((span.name for span in self.spans), self._mesh(knots), strict=True))
        scores = self.columns.scores(varied).reshape(-1, *(knots,) * len(self.spans))
        offsets = np.linspace(0, knots - 1, size) - np.arange(knots)[:, None]
        between: Floats = np.maximum(1 - np.abs(offsets), 0)
        return scores @ between if len(self.spans) == 1 else between.T @ scores @ between


def actions(model: Model[Fit], posteriors: Floats) -> Indices:
    """The action at each point of a grid."""
    flat = posteriors.reshape(len(posteriors), -1).T
    return _decision(model).actions(flat).reshape(posteriors.shape[1:])


def switches(model: Model[Fit], grid: Floats, posteriors: Floats) -> Floats:
    """The places along a line at which the action changes."""
    changes = np.flatnonzero(np.diff(actions(model, posteriors)))
    middles: Floats = (grid[changes] + grid[changes + 1]) / 2
    return middles


def leads(model: Model[Fit], posteriors: Floats) -> dict[int, Floats]:
    """For each action that is taken somewhere but not everywhere, how far it beats the next."""
    decision = _decision(model)
    if decision.threshold is not None:
        found = {decision.event: posteriors[decision.event] - decision.threshold}
    else:
        costs = np.tensordot(decision.costs, posteriors, 1)
        least, second = np.sort(costs, axis=0)[:2]
        found = {a: np.where(cost == least, second, least) - cost for a, cost in enumerate(costs)}
    return {action: lead for action, lead in found.items() if lead.min() < 0 < lead.max()}


def _decision(model: Model[Fit]) -> Decision:
    """Costs that vary by row make no one boundary, so that of the probabilities is drawn."""
    if model.decision and not model.decision.columns:
        return model.decision
    return Decision(model.event, error_costs(len(model.classes)))
