"""A model's raw columns as users speak of them: by name, and by values in their own units.

Inside, a value is a number, or the position of a level. A `Setting` gives some columns one each.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, partial
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from oddsmith.design.columns import Category, Cleaned, Feature, Number
from oddsmith.design.raw_design import rebuilt, stored
from oddsmith.design.schema import Schema
from oddsmith.design.terms.plain import MissingIndicator
from oddsmith.design.terms.product import Expression, Product
from oddsmith.design.terms.term import Term
from oddsmith.errors import ParameterError, suggestion
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Rows
from oddsmith.typedefs import Floats, Mask

Setting: TypeAlias = Mapping[str, float]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PERCENTILES = np.array([0.5, 0.05, 0.25, 0.75, 0.95])
_MOST_SETTINGS = 1_000


class ColumnReader(NamedTuple):
    """One raw column, back from a block of the design of `Schema.raw`."""

    index_: int
    selector: Floats
    is_category: bool

    def __call__(self, block: Block) -> tuple[Floats, Mask]:
        """Its values, which mean nothing in a gap, and the rows that have none."""
        values = block.x.matvec(self.selector, np.zeros(block.x.n_terms))[0]
        is_known = (
            np.ones(len(values), bool) if block.missing is None else ~block.missing[self.index_]
        )
        return (values.round() if self.is_category else values), is_known


@dataclass(frozen=True)
class Covariates:
    schema: Schema
    rows: Rows | None = None  # The training rows, in the design of `schema.raw`.
    _known: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    _bins: dict[str, Mapping[float, str]] = field(default_factory=dict)

    @property
    def features(self) -> Mapping[str, Feature]:
        return self.schema.raw.named

    @cached_property
    def spans(self) -> Sequence[tuple[Term, range]]:
        """The model's terms, without the markers of gaps. An array has one for each column."""
        spans = (self.schema.raw if self.schema.is_raw else self.schema).spans
        return [(term, span) for term, span in spans if span and type(term) is not MissingIndicator]

    def holding(self, names: Iterable[str]) -> list[tuple[Term, range]]:
        wanted = set(names)
        return [(term, span) for term, span in self.spans if not wanted.isdisjoint(term.columns)]

    def partners(self, name: str) -> list[str]:
        """The other columns on which this one's odds ratio depends."""
        columns = (column for term, _ in self.holding([name]) for column in term.columns)
        return [column for column in dict.fromkeys(columns) if column != name]

    # From what users say, and back.

    def feature(self, column: object) -> Feature:
        """By name or, as an array's columns are given, by position."""
        offered = self.schema.input_names
        if isinstance(column, Integral) and 0 <= int(column) < len(offered):
            column = offered[int(column)]
        if not isinstance(column, str) or column not in self.features:
            hint = suggestion(column, self.features)
            raise ParameterError(f"The model has no column `{column}`. {hint}")
        return self.features[column]

    def setting(self, role: str, given: object) -> Setting:
        """A whole row may hold other columns too, as it may when it is scored."""
        values = _mapping(role, given)
        names = self.features if self.features.keys() <= values.keys() else values
        pairs = ((self.feature(name), values[name]) for name in names)
        return {feature.name: coded(feature, value) for feature, value in pairs}

    def choices(self, role: str, given: object) -> dict[str, list[float]]:
        """From a mapping of columns to a value, or to several."""
        pairs = ((self.feature(name), values) for name, values in _mapping(role, given).items())
        return {feature.name: all_coded(feature, values) for feature, values in pairs}

    def described(self, setting: Setting) -> str:
        pairs = ((self.features[name], value) for name, value in setting.items())
        return ", ".join(f"{f.name} = {self.label(f, value)}" for f, value in pairs)

    def label(self, feature: Feature, value: float) -> str:
        return self.bins(feature).get(value) or spelled(feature, value)

    # What the training rows hold.

    def reader(self, name: str) -> ColumnReader:
        raw, index = self.schema.raw, list(self.features).index(name)
        span = next(span for part, span in raw.raw_spans if part is self.features[name])
        selector = np.zeros((1, 1 + raw.width))
        selector[0, 1 + span.start : 1 + span.stop] = np.arange(1, len(span) + 1)
        return ColumnReader(index, selector, isinstance(self.features[name], Category))

    def distribution(self, feature: Number) -> tuple[Floats, Floats]:
        """The distinct values, and the weight of each. Without rows, they are guessed."""
        if self.rows is None:
            count = 2 if (feature.low, feature.high) == (0, 1) else 101
            return np.unique(np.linspace(feature.low, feature.high, count), return_counts=True)  # type: ignore[return-value]
        if feature.name not in self._known:
            parts = self.rows.map(partial(_observed, self.reader(feature.name)))
            self._known[feature.name] = _merged(*np.hstack(list(parts)))
        return self._known[feature.name]

    def quantiles(self, feature: Number, shares: Floats) -> Floats:
        values, weights = self.distribution(feature)
        return values.take(np.searchsorted(weights.cumsum() / weights.sum(), shares - 1e-9))

    def levels(self, feature: Feature, most: int = 2) -> list[float] | None:
        """A category's levels, or a number's values if there are no more than `most`."""
        if isinstance(feature, Category):
            return [*range(len(feature.levels))]
        values, _ = self.distribution(feature)
        return values.tolist() if len(values) <= most else None

    def bins(self, feature: Feature) -> Mapping[float, str]:
        """If the model knows a number only by its `cut`: each interval, by its least value."""
        if feature.name not in self._bins:
            self._bins[feature.name] = self._found_bins(feature)
        return self._bins[feature.name]

    def _found_bins(self, feature: Feature) -> Mapping[float, str]:
        terms = [term for term, _ in self.holding([feature.name])]
        factors = [f for term in terms for f in factors_of(term) if feature.name in f.columns]
        cuts = {(f.program, f.bins) if getattr(f, "bins", ()) else None for f in factors}
        if len(cuts) != 1 or not isinstance(feature, Number) or not (cut := cuts.pop()):
            return {}
        if {*factors[0].columns} != {feature.name}:
            return {}
        values, _ = self.distribution(feature)
        counter = Product("", (Expression("", cut[0]),))
        schema, columns = Schema((feature,), (counter,)), {feature.name: Cleaned(values)}
        codes = rebuilt(schema, columns, len(values)).array()[:, 0].astype(np.intp)
        if (np.diff(codes) < 0).any():
            return {}
        firsts = np.unique(codes, return_index=True)[1]
        return {float(values[at]): _open_ended(cut[1][codes[at]]) for at in firsts}

    def steps(self, feature: Feature) -> list[float] | None:
        """A value for each of its intervals or levels, if it has any."""
        return [*self.bins(feature)] or self.levels(feature)

    def typical(self, feature: Feature) -> float:
        """The commonest level, the commoner of two values, or the mean."""
        if isinstance(feature, Category):
            return int(np.argmax(feature.shares))
        values, weights = self.distribution(feature)
        return float(
            values[weights.argmax()] if len(values) < 3 else np.average(values, 0, weights)
        )

    def points(self, feature: Feature) -> list[float]:
        """Values to compare, the reference first: levels, or the median and four percentiles."""
        if (steps := self.steps(feature)) is not None:
            return steps
        assert isinstance(feature, Number)
        found = self.quantiles(feature, _PERCENTILES)
        found = found if np.ptp(found) else np.append(found, [feature.low, feature.high])
        spread = float(np.ptp(found))
        sizes = (min(abs(value) or spread, spread) for value in found.tolist())
        pairs = zip(found.tolist(), sizes, strict=True)
        near = (round(value, 1 - math.floor(math.log10(size))) for value, size in pairs)
        return list(dict.fromkeys(min(max(value, feature.low), feature.high) for value in near))

    def differences(self, pairs: Sequence[tuple[Setting, Setting]]) -> Floats:
        """Pairs × terms: the design of the first row, less that of the second."""
        out = np.zeros((len(pairs), self.schema.width))
        changed = {name for a, b in pairs for name in (*a, *b) if a.get(name) != b.get(name)}
        if not (held := self.holding(changed)):
            return out
        names = dict.fromkeys(name for term, _ in held for name in term.columns)
        rows, features = [row for pair in pairs for row in pair], [self.features[n] for n in names]
        columns = {
            f.name: Cleaned(
                stored(f, [r[f.name] if f.name in r else self.typical(f) for r in rows])
            )
            for f in features
        }
        schema = replace(self.schema, columns=tuple(features), terms=tuple(t for t, _ in held))
        x = rebuilt(schema, columns, len(rows), "the values given").array()
        change = x[::2] - x[1::2]
        change[np.abs(change) < 1e-14 * np.abs(x).max(axis=0)] = 0
        out[:, [at for _, span in held for at in span]] = change
        return out


def factors_of(term: Term) -> Sequence[Any]:
    return term.factors if isinstance(term, Product) else (term,)


def crossed(choices: Mapping[str, Sequence[float]]) -> list[Setting]:
    """Every combination of the values."""
    if (count := math.prod(map(len, choices.values()))) > _MOST_SETTINGS:
        raise ParameterError(
            f"These values make {count:,} combinations, and the limit is {_MOST_SETTINGS:,}. "
            "Give fewer."
        )
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]


def coded(feature: Feature, value: object) -> float:
    if isinstance(feature, Category):
        from oddsmith.design.formula.translate import level_of  # Most summaries need no formulas.

        if feature.source == "boolean" and value in (0, 1):
            value = bool(value)
        return feature.levels.index(level_of(feature, value))
    if feature.source == "date":
        return _days(feature, value)
    with suppress(TypeError, ValueError):
        if math.isfinite(number := float(value)):  # type: ignore[arg-type]
            return number
    raise ParameterError(f"`{feature.name}` needs a finite number, not {value!r}.")


def all_coded(feature: Feature, values: object) -> list[float]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    if not (found := [coded(feature, value) for value in (values if several else [values])]):  # type: ignore[attr-defined]
        raise ParameterError(f"No value is given for `{feature.name}`. Give at least one.")
    return found


def shown(feature: Feature, value: float) -> str | float | datetime:
    """For a table's cell."""
    if isinstance(feature, Category):
        return feature.levels[int(value)]
    if feature.source == "date":
        return (_EPOCH + timedelta(value)).replace(tzinfo=None)
    return float(value)


def spelled(feature: Feature, value: float) -> str:
    cell = shown(feature, value)
    return f"{cell:,.10g}" if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")


def _open_ended(interval: str) -> str:
    low, high = interval[1:-1].split(", ")
    if low == "-inf":
        return f"{'≤' if interval[-1] == ']' else '<'} {high}"
    return f"{'≥' if interval[0] == '[' else '>'} {low}" if high == "inf" else interval


def _days(feature: Number, value: object) -> float:
    try:
        moment = datetime.fromisoformat(
            value.isoformat() if isinstance(value, date) else str(value)
        )
    except ValueError:
        raise ParameterError(
            f"`{feature.name}` needs a date, such as 2024-03-31, not {value!r}."
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(1)


def _mapping(role: str, given: object) -> Mapping[Any, object]:
    if getattr(given, "ndim", 0) == 1 and hasattr(given, "to_dict"):  # A row of a pandas frame.
        given = given.to_dict()
    if given is not None and not isinstance(given, Mapping):
        raise ParameterError(
            f'{role} maps columns to values, as in {{"age": 50}}, and is no {type(given).__name__}.'
        )
    return given or {}


def _observed(reader: ColumnReader, block: Block) -> Floats:
    (values, is_known), weights = reader(block), block.weights()
    is_used = is_known & (weights > 0)
    return np.array(_merged(values[is_used], weights[is_used]))


def _merged(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    distinct, codes = np.unique(values, return_inverse=True)
    return distinct, np.bincount(codes, weights).astype(np.float64)
