"""Average marginal effects: the mean change in probability when one raw variable changes.

Errors come from the delta method, with the rows held as they are.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from oddsmith.design.columns import Category, Number
from oddsmith.design.schema import Schema
from oddsmith.errors import DataError
from oddsmith.inference.changes import Variable, formula_changes, plain_changes
from oddsmith.inference.covariance import CoefCovariance
from oddsmith.inference.estimates import table_of
from oddsmith.inference.fitted import Fitted
from oddsmith.inference.wald import untested
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.column_stats import ColumnStats, origin_for
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import Rows
from oddsmith.typedefs import Floats, Indices

_MOST_CELLS = 1 << 27


def marginal_effects(
    fitted: Fitted, covariance: CoefCovariance | None, level: float
) -> pl.DataFrame:
    model, coef, family = fitted.model, fitted.coef, fitted.fit.family.as_logit()
    schema = model.encoding.schema
    if coef.size**2 > _MOST_CELLS:
        raise DataError(
            f"Marginal effects take up to {_MOST_CELLS**0.5:,.0f} estimates, and there are "
            f"{coef.size:,}."
        )
    raw, rows = schema.raw, fitted.raw_rows
    changes = plain_changes if schema.is_raw else partial(formula_changes, schema)
    variables = _variables(raw, rows)
    sums = rows.sum(partial(changes, variables, fitted.predictor))
    sums = sums.reshape(-1, 1 + coef.size) / fitted.data.counts.weights.sum()
    values, gradients = family.event_sign(model.event) * sums[:, 0], sums[:, 1:]
    tested = covariance.wald(values, gradients, level) if covariance else untested(values)
    labels = [
        label for v in variables for label in _labels(v, raw) for _ in range(family.n_predictors)
    ]
    columns: dict[str, object] = {
        name: pl.Series([label[at] for label in labels], dtype=pl.String)
        for at, name in enumerate(("variable", "term", "contrast"))
    }
    if family.n_reference:
        columns["class"] = model.classes.tolist() * (len(labels) // family.n_predictors)
    table = table_of({**columns, "estimate": values, **tested})
    return _without_unknowns(table, fitted, covariance)


def _variables(raw: Schema, rows: Rows) -> list[Variable]:
    numbers = [(part, span[0]) for part, span in raw.raw_spans if isinstance(part, Number)]
    positions = np.array([at for _, at in numbers], np.intp)
    known = np.array([[part.low, part.high, part.fill] for part, _ in numbers]).reshape(-1, 3)
    known[[not part.n_missing for part, _ in numbers], 2] = np.nan
    varied = set(positions[rows.sum(partial(_other_values, positions, known)) > 0].tolist())
    origin = np.zeros(raw.width)
    origin[positions] = origin_for(Bounds(known[:, 0], known[:, 1]))
    deviations = np.sqrt(ColumnStats.of(rows, origin).variance)
    variables = []
    for part, span in raw.raw_spans:
        values: tuple[float, ...] = (0, 1)
        if isinstance(part, Category):
            values = tuple(range(len(part.levels)))
        elif isinstance(part, Number):
            values = () if span[0] in varied else (part.low, part.high)
        if span:
            variables.append(Variable(part, span, values, float(deviations[span[0]]) or 1.0))
    return variables


def _other_values(positions: Indices, known: Floats, block: Block) -> Floats:
    """For each number, above 0 if some row holds neither of its bounds nor its fill."""
    totals, undecided = np.zeros(len(positions)), np.arange(len(positions))
    head = min(block.n_rows, 64)  # It settles nearly every number that has many values.
    for run in chain([block.cut(0, head)], runs(block.cut(head, block.n_rows), len(positions) + 1)):
        if not len(undecided):
            break
        columns = run.x.choose(positions[undecided]).array()
        others = (columns != known[undecided].T[:, None]).all(axis=0)
        totals[undecided] = run.weights() @ others
        undecided = undecided[totals[undecided] == 0]
    return totals


def _labels(variable: Variable, raw: Schema) -> Iterator[tuple[str, str, str]]:
    part, terms = variable.part, [raw.names[position] for position in variable.terms]
    if isinstance(part, Category):
        for term, level in zip(terms, part.levels[1:], strict=True):
            yield part.name, term, f"{level} against {part.levels[0]}"
    elif not isinstance(part, Number):
        yield terms[0], terms[0], "missing against present"
    elif variable.values:
        yield part.name, terms[0], f"{part.high:g} against {part.low:g}"
    else:
        yield part.name, terms[0], "per unit"


def _without_unknowns(
    table: pl.DataFrame, fitted: Fitted, covariance: CoefCovariance | None
) -> pl.DataFrame:
    """Empty the rows of aliased terms, and the tests of terms that only the prior keeps finite."""
    fit, schema = fitted.model.fit, fitted.model.encoding.schema
    separated = set(covariance.untested if covariance else ())
    if not (separated or fit.aliased):
        return table
    aliased = pl.col("term").is_in([schema.names[term] for term in fit.aliased])
    untested = pl.col("term").is_in([schema.names[term] for term in separated])
    if not schema.is_raw:
        untested |= pl.col("variable").is_in(schema.columns_behind(separated))
    inferred = pl.col("std_error", "z", "p_value", "low", "high")
    table = table.with_columns(pl.when(~untested).then(inferred))
    numbers = pl.col("estimate", "std_error", "z", "p_value", "low", "high")
    return table.with_columns(pl.when(~aliased).then(numbers))
