"""The table for a paper: each column's events, and its crude and adjusted odds ratios."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from oddsmith.design.columns import Category, Feature, Number
from oddsmith.document.cells import defused
from oddsmith.document.formats import number
from oddsmith.document.results import Result
from oddsmith.document.tree import Document, Notes, TitledTable
from oddsmith.errors import DataError, ParameterError
from oddsmith.inference.logistic.comparisons import ValuePair, along, subgroups
from oddsmith.inference.logistic.covariates import ColumnReader, Covariates, Setting, spelled
from oddsmith.inference.logistic.crude import crude
from oddsmith.inference.logistic.joint_tests import hypotheses, variable_tests
from oddsmith.inference.logistic.notes import reading_notes
from oddsmith.inference.logistic.odds_ratios import OddsRatios
from oddsmith.inference.notes import quotable, unsaid
from oddsmith.matrix.block import Block
from oddsmith.notices import progress
from oddsmith.typedefs import Floats

Line = dict[str, Any]

_REFERENCE, _SEPARATED = "1 (reference)", "†"
_MOST_COLUMNS = 500


class OddsTable(Result, pl.DataFrame):  # type: ignore[misc]
    """A Polars DataFrame of text, which prints whole, with its title and notes.

    Attributes
    ----------
    title : str
    notes : sequence of str
    """

    title: str = ""
    notes: Sequence[str] = ()
    _quoted: Sequence[object] = ()

    __str__ = Result.__repr__

    @property
    def document(self) -> Document:
        return Document([TitledTable(self.title, self), Notes(self.notes)], self._quoted)

    def to_html(self) -> str:
        """The table and its notes, as a fragment of HTML.

        Returns
        -------
        str
        """
        return self._repr_html_() + "\n"

    def to_csv(self) -> str:
        """The table without its notes. No text in it is a spreadsheet formula.

        Returns
        -------
        str
        """
        return defused(self).write_csv()


def odds_table(
    adjusted: OddsRatios,
    units: Mapping[str, float],
    per: object,
    at: object,
    title: str,
    notes: Sequence[str],
) -> OddsTable:
    known, fitted = adjusted.known, adjusted.fitted
    if not known.spans:
        raise ParameterError("The model has only an intercept, and no odds ratios. Use `terms`.")
    if len(known.features) > _MOST_COLUMNS:
        raise DataError(
            f"A table takes up to {_MOST_COLUMNS} columns, and the model has "
            f"{len(known.features):,}. Use `terms`."
        )
    tests = {} if adjusted.covariance is None else _joint_p_values(adjusted)
    maker = _Maker(adjusted, units, _steps(known, per), known.choices("at", at), tests)
    used = dict.fromkeys(name for term, _ in known.spans for name in term.columns)
    parts = [maker.lines(known.features[name]) for name in used]
    interactions = [
        {"variable": name, "level": "interaction", "joint p": _p_value(p)}
        for name, p in tests.items()
        if name not in known.features
    ]
    classes = adjusted.equations.classes
    lines = [
        {"class": str(label) if classes else None} | line
        for at_class, label in enumerate(classes or [None])
        for line in [*(line for part in parts for line in part[at_class]), *interactions]
    ]
    ratio = f"OR ({100 * adjusted.level:g}% CI)" if adjusted.covariance else "OR"
    headers = {name: name for name in ("class", "variable", "level", "where", "events / n")}
    headers |= {
        "crude": f"crude {ratio}",
        "adjusted": f"adjusted {ratio}",
        "p": "p",
        "joint p": "joint p",
    }
    if fitted.fit.family.shares_slopes:
        headers["events / n"] = "n"
    columns = (
        pl.Series(h, [line.get(key) for line in lines], pl.String) for key, h in headers.items()
    )
    table = OddsTable([column for column in columns if column.count()])
    table.title, table._quoted = title, tuple(quotable(fitted.model))
    table.notes = unsaid([" ".join(_reading_notes(adjusted, table, lines)), *notes])
    return table


@dataclass(frozen=True)
class _Maker:
    adjusted: OddsRatios
    units: Mapping[str, float]
    steps: Mapping[str, float]
    at: Mapping[str, Sequence[float]]
    tests: Mapping[str, float]

    def lines(self, feature: Feature) -> list[list[Line]]:
        """For each class. Where partners make subgroups, the adjusted ratios follow in lines of
        their own."""
        progress("Fitting {} alone", feature.name)
        known, name = self.adjusted.known, feature.name
        where = subgroups(known, name, self.at)
        is_chosen = isinstance(feature, Number) and (name in self.steps or name in self.at)
        levels = None if is_chosen else known.steps(feature)
        labels, values, reference = self._rows(feature, levels, where)
        alone = along(name, values, reference, [{}])
        within = along(name, values, reference, where)
        crudes = _cells(crude(self.adjusted, feature), alone, len(self._events))
        ratios = _cells(self.adjusted, within, len(self._events))
        counts = self._counts(feature, levels)
        found, is_ordinal = [], self.adjusted.fitted.fit.family.shares_slopes
        for event, own_crudes, own_ratios in zip(self._events, crudes, ratios, strict=True):
            tallies = [_tally(row, None if is_ordinal else event) for row in counts]
            lines: list[Line] = [
                {"level": label, "crude": cell}
                for label, (cell, _) in zip(labels, own_crudes, strict=True)
            ]
            for index, (each, (cell, p)) in enumerate(zip(within, own_ratios, strict=True)):
                is_reference = each.value == each.reference
                line = {"adjusted": cell, "p": p if levels or len(values) == 1 else None}
                line["where"] = None if is_reference else known.described(each.where) or None
                if len(where) == 1 or is_reference:
                    lines[index % len(values)] |= line
                else:
                    lines.append({"level": labels[index % len(values)], **line})
            if not levels and len(values) > 1:
                lines.insert(0, {"level": "curve"})
            for line, tally in zip(lines, tallies[:-1], strict=False):
                line["events / n"] = tally
            if counts[-1].any():
                lines.append({"level": "(missing)", "events / n": tallies[-1]})
            lines[0]["joint p"] = _p_value(self.tests.get(name, math.nan))
            found.append([{"variable": name} | line for line in lines])
        return found

    @property
    def _events(self) -> Sequence[int]:
        equations = self.adjusted.equations
        return (
            equations.predictors.tolist()
            if equations.classes
            else [self.adjusted.fitted.model.event]
        )

    def _rows(
        self, feature: Feature, levels: list[float] | None, where: Sequence[Setting]
    ) -> tuple[list[str], list[float], float]:
        """The lines' labels and values, and the reference."""
        known, name = self.adjusted.known, feature.name
        if levels is not None:
            return [known.label(feature, level) for level in levels], levels, levels[0]
        assert isinstance(feature, Number)
        if not _is_straight(known, feature, where):
            if name in self.steps:
                raise ParameterError(
                    f"`{name}` is not a straight line in this model, so it has no odds ratio per "
                    f'unit. Choose values, the reference first, as in at={{"{name}": [50, 70]}}.'
                )
            points = list(dict.fromkeys(self.at.get(name, ())))
            points = (
                points
                if len(points) > 1
                else list(dict.fromkeys([*points, *known.points(feature)]))
            )
            return [spelled(feature, value) for value in sorted(points)], sorted(points), points[0]
        step = self.steps.get(name, self.units.get(name, 1.0))
        days = " days" * (feature.source == "date")
        return [f"per {step:,.12g}{days}"], [feature.low + step], feature.low

    def _counts(self, feature: Feature, levels: list[float] | None) -> Floats:
        """(Each level, or all known values; then the gaps) × classes."""
        fitted, known = self.adjusted.fitted, self.adjusted.known
        assert known.rows is not None
        count = partial(_count, known.reader(feature.name), levels, len(fitted.model.classes))
        return known.rows.sum(partial(count, fitted.weight_kind == "sampling"))


def _count(
    reader: ColumnReader, levels: list[float] | None, n_classes: int, is_sampled: bool, block: Block
) -> Floats:
    (values, is_known), size = reader(block), len(levels or [0])
    places = np.searchsorted(levels[1:], values, "right") if levels else 0
    cells = np.where(is_known, places, size) * n_classes + block.codes
    weights = block.weights() > 0 if is_sampled else block.weights()
    if is_sampled and block.tally is not None:
        weights = weights * np.where(block.codes, block.tally[1], block.tally[2] - block.tally[1])
    return np.bincount(cells, weights, (size + 1) * n_classes).reshape(-1, n_classes).astype(float)


def _tally(by_class: Floats, event: int | None) -> str:
    total = f"{by_class.sum():,.10g}"
    return total if event is None else f"{by_class[event]:,.10g} / {total}"


def _is_straight(known: Covariates, feature: Number, where: Sequence[Setting]) -> bool:
    values = np.unique([feature.low, *known.points(feature), feature.high])
    rows = [each.rows for each in along(feature.name, values[1:].tolist(), values[0], where)]
    rates = known.differences(rows).reshape(len(where), len(values) - 1, known.schema.width)
    rates /= (values[1:] - values[0])[:, None]
    return np.allclose(rates, rates[:, -1:], rtol=1e-7, atol=0)


def _steps(known: Covariates, per: object) -> dict[str, float]:
    if per is not None and not isinstance(per, Mapping):
        raise ParameterError('per maps columns to units, as in per={"age": 10}.')
    steps = {}
    for column, step in (per or {}).items():
        if isinstance(feature := known.feature(column), Category):
            raise ParameterError(f"`{column}` has levels, and no units. Leave it out of per.")
        if not (isinstance(step, Real) and math.isfinite(step) and step):
            raise ParameterError(
                f"The unit of `{column}` must be a number other than 0, not {step!r}."
            )
        steps[feature.name] = float(step)
    return steps


def _joint_p_values(adjusted: OddsRatios) -> dict[str, float]:
    """Of each interaction, and each column that is more than one plain term."""
    assert adjusted.covariance is not None
    known, count = adjusted.known, len(adjusted.equations.predictors)
    every = hypotheses(known.schema).items()
    plain = {term.name for term, _ in known.spans}.intersection(known.features)
    names = {name for name, terms in every if len(terms) * count > 1 or name not in plain}
    names -= {term.name for term in known.schema.missing_indicators}
    tests = variable_tests(adjusted.fitted, adjusted.covariance, names)
    return dict(tests.select("variable", pl.col("p_value").fill_null(math.nan)).rows())


def _cells(
    ratios: OddsRatios | None, comparisons: Sequence[ValuePair], n_classes: int
) -> list[list[tuple[str | None, str | None]]]:
    """For each class and comparison, "OR (low to high)" and its p-value."""
    if ratios is None:
        return [[(None, None)] * len(comparisons)] * n_classes
    found = ratios.between([each.rows for each in comparisons])
    changes = ratios.known.differences([each.rows for each in comparisons])
    is_separated = [bool(change[list(ratios.fitted.fit.separated)].any()) for change in changes]
    numbers = np.transpose([found[name] for name in ("estimate", "low", "high", "p_value")])
    return [
        list(map(_cell, comparisons, is_separated, own))
        for own in numbers.reshape(n_classes, len(comparisons), 4).tolist()
    ]


def _cell(
    comparison: ValuePair, is_separated: bool, numbers: list[float]
) -> tuple[str, str | None]:
    estimate, low, high, p = numbers
    if comparison.value == comparison.reference:
        return _REFERENCE, None
    if math.isnan(estimate):
        return "not estimable", None
    if math.isnan(low + high):
        return _ratio(estimate) + f" {_SEPARATED}" * is_separated, None
    return f"{_ratio(estimate)} ({_ratio(low)} to {_ratio(high)})", _p_value(p)


def _ratio(log: float) -> str:
    """Two decimals, or more where those would leave one digit."""
    value = math.exp(min(log, 700.0))
    return f"{value:.2f}" if 0.1 <= value < 1000 else number(value, 2 if value < 1 else 3)


def _p_value(value: float) -> str | None:
    return None if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _reading_notes(adjusted: OddsRatios, table: OddsTable, lines: Sequence[Line]) -> Iterator[str]:
    fitted, known = adjusted.fitted, adjusted.known
    where = ", on the rows where it is known" * any(f.n_missing for f in known.features.values())
    where = ", pooled over the imputations" if fitted.fit.imputed else where
    classes, base = fitted.model.classes, adjusted.equations.base
    if base is not None:
        yield f"Odds ratios are of each class against `{classes[base]}`."
    elif fitted.fit.family.shares_slopes:
        yield reading_notes(fitted.model)[0].replace("Estimates are the log-odds", "Odds are those")
    else:
        yield f"The event is `{classes[fitted.model.event]}`."
    yield f"A crude odds ratio is that of the variable alone{where}."
    yield "An adjusted one holds all the others fixed."
    if (errors := adjusted.covariance) and "joint p" in table.columns:
        kind = "likelihood-ratio" if errors.trusts_likelihood else "Wald"
        yield f"A joint p is the {kind} test of all terms that hold the variable."
    if fitted.weight_kind == "sampling":
        yield "Events and n count rows, without their weights."
    if any(_SEPARATED in (line.get(key) or "") for line in lines for key in ("crude", "adjusted")):
        yield f"{_SEPARATED} The classes are separated here, so the size rests on a prior."
