"""A model's raw columns: their typical values, which matter most, and rows made up from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import TypeAlias

import numpy as np

from oddsmith.design.columns import Category, Feature, Number
from oddsmith.design.dataset import Dataset, Encoding
from oddsmith.design.schema import Schema
from oddsmith.design.terms.plain import MissingIndicator
from oddsmith.errors import ParameterError, counted, suggestion
from oddsmith.explain.made_up import made_up
from oddsmith.io.inputs import Inputs
from oddsmith.kernels.threads import thread_count
from oddsmith.matrix.block import Block
from oddsmith.matrix.column_stats import ColumnStats
from oddsmith.matrix.design_matrix import Design
from oddsmith.matrix.rows import Rows
from oddsmith.models.model import Fit, Model
from oddsmith.notices import collecting
from oddsmith.present.views import View, view_of
from oddsmith.typedefs import Codes, Floats

Column: TypeAlias = str | int  # A name or a position.


@dataclass(frozen=True)
class SampledRows:
    """Some of the given rows, seen along a few directions."""

    values: Floats  # directions × rows
    y: Codes
    n_rows: int  # Of all that were given.


@dataclass(frozen=True)
class ModelColumns:
    model: Model[Fit]
    inputs: Inputs | None = None
    threads: int | None = None
    data: Dataset | None = None  # The given rows, if the model has encoded them already.

    @cached_property
    def view(self) -> View[Fit]:
        return view_of(self.model)

    @property
    def schema(self) -> Schema:
        """The model's, without any formula."""
        return self.model.encoding.schema.raw

    @cached_property
    def are_terms(self) -> bool:
        """Whether the model's terms are those of `schema`: no formula has made others of them."""
        return self.schema.names == self.model.encoding.schema.names

    @cached_property
    def owners(self) -> dict[str, Feature | MissingIndicator]:
        """The column, or the marker of missing values, that each term of `schema` comes from."""
        return {self.schema.names[at]: part for part, span in self.schema.raw_spans for at in span}

    @property
    def features(self) -> Mapping[str, Feature]:
        return self.schema.named

    @cached_property
    def positions(self) -> dict[str, int]:
        """Where each numeric column stands among the terms of `rows`."""
        return {
            part.name: span[0] for part, span in self.schema.raw_spans if isinstance(part, Number)
        }

    @cached_property
    def rows(self) -> Rows | None:
        """The given rows with one term for each number, whatever formula the model has."""
        if not self.are_terms:
            return self._encoded(self.model.encoding.raw)
        return self._encoded(self.model.encoding) if self.data is None else self.data.rows

    @cached_property
    def stats(self) -> ColumnStats:
        """Of the terms of `rows`. Where nothing better is known, it is guessed from the ranges."""
        if self.are_terms and (known := self.view.term_stats) is not None:
            return known
        mean, deviation = np.zeros((2, self.schema.width))
        for part, span in self.schema.raw_spans:
            if isinstance(part, Number):
                mean[span], deviation[span] = (part.low + part.high) / 2, (part.high - part.low) / 4
            elif isinstance(part, Category):
                mean[span] = part.shares[1:]
                deviation[span] = np.sqrt(mean[span] * (1 - mean[span]))
        return (
            ColumnStats(1.0, mean, deviation**2)
            if self.rows is None
            else ColumnStats.of(self.rows, mean)
        )

    @cached_property
    def typical(self) -> dict[str, float]:
        """Each number's mean, and the position of each category's commonest level."""
        return {name: self._typical(feature) for name, feature in self.features.items()}

    @property
    def held_note(self) -> str:
        """Where the columns that are not drawn stand."""
        guessed = self.inputs is None and any(np.isnan(n.fill) for n in self.schema.numbers)
        where = "mid-range" if guessed and self.view.term_stats is None else "mean"
        mixed = len(self.positions) < len(self.features)
        return f"Other columns at their {where}{' or commonest level' if mixed else ''}."

    @cached_property
    def ranked(self) -> list[str]:
        """The columns that vary, the most important first."""
        strengths = self.view.importances()
        names = [name for name, f in self.features.items() if _varies(f)]
        return sorted(names, key=lambda name: -strengths[name])

    def choose(self, named: Sequence[Column] | None, count: int, *, numeric: bool) -> list[Feature]:
        """The columns that the user named, by name or position, or else the strongest."""
        kind = "numeric column" if numeric else "column"
        usable = [name for name in self.ranked if name in self.positions or not numeric]
        if named is None:
            if not self.ranked:
                raise ParameterError(
                    "No column of the model varies, so every row has the same probability, and "
                    "there is nothing to draw it against. Add a column to the model."
                )
            if len(usable) < count:
                raise ParameterError(
                    f"This plot needs {counted(count, f'varying {kind}')}, and the model has "
                    f"{len(usable)}. Try `plot.probability`."
                )
            return [f for name, f in self.features.items() if name in usable[:count]]
        names = [self.name_of(each) for each in named]
        if len(names) != count or len(set(names)) != count:
            raise ParameterError(f"Name {counted(count, f'different {kind}')}, not {named!r}.")
        for name in names:
            if name not in usable:
                raise ParameterError(
                    f"`{name}` is not a varying {kind} of the model. {suggestion(name, usable)}"
                )
        return [self.features[name] for name in names]

    def made_up(self, varied: Mapping[str, Floats]) -> Inputs:
        """Rows as a user would pass them, typical in all columns but these. Any offset is 0."""
        n_rows = len(next(iter(varied.values())))
        values = np.tile(np.array([*self.typical.values()], np.float64)[:, None], n_rows)
        for at, name in enumerate(self.features):
            if name in varied:
                values[at] = varied[name]
        return made_up(self.model, values)

    def scores(self, varied: Mapping[str, Floats]) -> Floats:
        """The model's scores of the rows that `made_up` gives."""
        return np.hstack(list(self.model.rows(self.made_up(varied)).map(self.model.scorer.scores)))

    def directions(self, features: Sequence[Feature]) -> Floats:
        """Directions × terms: the unit vectors that pick these numeric columns out of `rows`."""
        vectors = np.zeros((len(features), self.schema.width))
        vectors[range(len(features)), [self.positions[feature.name] for feature in features]] = 1
        return vectors

    def points(
        self,
        directions: Floats,
        origin: Floats,
        most: int,
        *,
        of_terms: bool = False,
        prepare: Callable[[Block], Block] | None = None,
    ) -> SampledRows | None:
        """About `most` of the given rows, picked at random but alike each time.

        The directions are over the terms of `rows` or, with `of_terms`, over the model's own.
        """
        if (rows := self._encoded(self.model.encoding) if of_terms else self.rows) is None:
            return None
        pick = partial(_some_points, prepare, directions, origin, most / max(rows.n_rows, 1))
        values, y = zip(*rows.map(pick), strict=True)
        return SampledRows(np.hstack(values), np.concatenate(y), rows.n_rows)

    def _encoded(self, encoding: Encoding) -> Rows | None:
        if (inputs := self.inputs) is None:
            return None
        inputs = replace(inputs, y=encoding.roles.target) if inputs.y is None else inputs
        with collecting():  # What was done to the rows is for `fit` and `evaluate` to say.
            return encoding.labelled(inputs, thread_count(self.threads)).rows

    def _typical(self, feature: Feature) -> float:
        if isinstance(feature, Category):
            return int(np.argmax(feature.shares))
        known = np.isfinite(feature.fill)
        return feature.fill if known else float(self.stats.mean[self.positions[feature.name]])

    def name_of(self, column: Column) -> str:
        offered = self.schema.input_names
        if isinstance(column, Integral) and 0 <= int(column) < len(offered):
            return offered[int(column)]
        return str(column)


def project(x: Design, directions: Floats, origin: Floats) -> Floats:
    """Directions × rows values of direction·(x − origin)."""
    return x.matvec(np.insert(directions, 0, 0, axis=1), origin)


def _varies(feature: Feature) -> bool:
    return feature.high > feature.low if isinstance(feature, Number) else len(feature.levels) > 1


def _some_points(
    prepare: Callable[[Block], Block] | None,
    directions: Floats,
    origin: Floats,
    share: float,
    block: Block,
) -> tuple[Floats, Codes]:
    picked = some_rows(share, block)
    return project((prepare(picked) if prepare else picked).x, directions, origin), picked.codes


def some_rows(share: float, block: Block) -> Block:
    """About this share of the rows that have weight, picked at random but alike each time."""
    draws = np.random.default_rng(block.start).random(block.n_rows)
    return block.take(np.flatnonzero((draws < share) & (block.weights() > 0)))
