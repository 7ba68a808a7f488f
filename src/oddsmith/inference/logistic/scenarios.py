"""The training rows as they might have been: some columns set to one value, or one group alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl

from oddsmith.design.columns import Cleaned
from oddsmith.design.dataset import strata_of
from oddsmith.design.levels import number_in
from oddsmith.design.raw_design import raw_columns, rebuilt, stored
from oddsmith.design.schema import Schema
from oddsmith.document.formats import unused_header
from oddsmith.errors import DataError, ParameterError
from oddsmith.inference.logistic.covariates import ColumnReader, Covariates, Setting, crossed, shown
from oddsmith.inference.logistic.fitted import Fitted, LinearPredictor
from oddsmith.inference.logistic.held_fills import HeldFills, knowing
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import Design
from oddsmith.matrix.rows import Rows, Sums, changed
from oddsmith.notices import collecting
from oddsmith.typedefs import Floats, Mask

_MOST_GROUPS = 100


@dataclass(frozen=True)
class Scenario:
    raw: Schema
    rows: Rows  # In the design of `raw`.
    labels: Mapping[str, Any] = field(default_factory=dict)  # The cells that name it in a table.
    setting: Setting = field(default_factory=dict)
    members: Callable[[Block], Mask] | None = None
    fills: HeldFills | None = None

    def mean(self, statistic: Callable[[Block], Floats]) -> Floats | None:
        """Of a weighted sum. None if no row has weight."""
        each = partial(_sums, self.raw, self.setting, self.members, self.fills, statistic)
        total, weight = self.rows.sum(each)
        return np.asarray(total) / weight if weight else None


def scenarios(
    fitted: Fitted, known: Covariates, by: object, at: Mapping[str, Sequence[float]]
) -> list[Scenario]:
    whole = Scenario(known.schema.raw, fitted.raw_rows)
    groups = [whole] if by is None else list(_groups(whole, fitted, known, by))
    if fills := _held_fills(fitted):
        held = changed(groups[0].rows, fills.held)  # The groups share their rows.
        groups = [replace(group, rows=held, fills=fills) for group in groups]
    if clash := at.keys() & groups[0].labels:
        raise ParameterError(f"`{min(clash)}` is in both by and at. Leave it out of one.")
    return [
        replace(group, setting=setting, labels={**group.labels, **cells(known, setting)})
        for group in groups
        for setting in crossed(at)
    ]


def what_if(fitted: Fitted) -> LinearPredictor:
    """The predictor for the rows of `scenarios`."""
    fills = _held_fills(fitted)
    return fitted.predictor._replace(family=cast("Any", fills)) if fills else fitted.predictor


def _held_fills(fitted: Fitted) -> HeldFills | None:
    damping, schema = fitted.fit.damping, fitted.model.encoding.schema
    if damping is None or fitted.fit.damped_at is None:
        return None
    return HeldFills(damping, schema, partial(_terms, schema))


def _terms(schema: Schema, block: Block) -> Design:
    if schema.is_raw:
        return block.x
    return rebuilt(schema, raw_columns(schema.raw, block), block.n_rows)


def cells(known: Covariates, setting: Setting) -> dict[str, Any]:
    return {name: shown(known.features[name], value) for name, value in setting.items()}


def stacked(labels: Sequence[Mapping[str, Any]], tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The tables one below another, after columns that say which is which."""
    table, columns = pl.concat(tables), []
    owners = np.repeat(np.arange(len(tables)), [len(each) for each in tables])
    for name in labels[0]:
        header = unused_header(name, table.columns)
        columns.append(pl.Series(header, [own[name] for own in labels]).gather(owners))
    return pl.DataFrame([*columns, *table])


def _groups(whole: Scenario, fitted: Fitted, known: Covariates, by: object) -> Iterator[Scenario]:
    if isinstance(by, int) or (isinstance(by, str) and by in known.features):
        feature = known.feature(by)
        reader, levels = known.reader(feature.name), known.levels(feature, _MOST_GROUPS)
        if levels is None or len(levels) > _MOST_GROUPS:
            raise _too_many(feature.name)
        for level in [*levels, *[None] * bool(feature.n_missing)]:
            label = {feature.name: None if level is None else shown(feature, level)}
            yield replace(whole, labels=label, members=partial(_has_value, reader, level))
        return
    assert fitted.inputs is not None
    inputs, name = replace(fitted.inputs, strata=by), by if isinstance(by, str) else "group"
    rows = fitted.raw_rows_of(inputs)
    with collecting():  # The rows have been read once.
        names = strata_of(inputs, fitted.threads)
    if len(names) > _MOST_GROUPS:
        raise _too_many(name)
    for code, text in sorted(names.items(), key=lambda item: (number_in(item[1]) or 0, item[1])):
        yield replace(whole, rows=rows, labels={name: text}, members=partial(_in_stratum, code))


def _too_many(name: str) -> DataError:
    return DataError(
        f"`{name}` has more than {_MOST_GROUPS} values, so it cannot be `by`. Pass a vector of "
        "groups, or choose values with `at`."
    )


def _has_value(reader: ColumnReader, value: float | None, block: Block) -> Mask:
    values, is_known = reader(block)
    return ~is_known if value is None else is_known & (values == value)


def _in_stratum(code: int, block: Block) -> Mask:
    assert block.group is not None
    members: Mask = block.group[0] == code
    return members


def _sums(
    raw: Schema,
    setting: Setting,
    members: Callable[[Block], Mask] | None,
    fills: HeldFills | None,
    statistic: Callable[[Block], Floats],
    block: Block,
) -> Sums[Floats | float, float]:
    if members is not None:
        block = block.take(np.flatnonzero(members(block)))
    if not (weight := float(block.weights().sum())):
        return Sums((0.0, 0.0))
    if not setting:
        return Sums((statistic(block), weight))
    block = knowing(fills, setting, block)
    pieces = (run for run in runs(block, block.x.n_terms) if run.weights().any())
    return Sums((sum(statistic(_changed(raw, setting, run)) for run in pieces), weight))


def _changed(raw: Schema, setting: Setting, block: Block) -> Block:
    """A column that is set has no gaps any more."""
    columns, missing = raw_columns(raw, block), block.missing
    for name, value in setting.items():
        columns[name] = Cleaned(stored(raw.named[name], np.full(block.n_rows, value)))
    if missing is not None:
        missing = missing & np.array([name not in setting for name in raw.named])[:, None]
    return replace(block, x=rebuilt(raw, columns, block.n_rows), missing=missing)
