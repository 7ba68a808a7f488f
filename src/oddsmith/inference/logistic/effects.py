"""Standardised risks and average marginal effects: the mean probability when one raw variable is
set to a value in every row, and its differences and ratios.

Errors come from the delta method, with the rows held as they are. Graubard and Korn (1999),
Predictive margins with survey data.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from oddsmith.checks import check_choice
from oddsmith.design.columns import Category, Number
from oddsmith.design.schema import Schema
from oddsmith.errors import DataError, ParameterError
from oddsmith.inference.logistic.changes import Variable, formula_changes, plain_changes, risk_sums
from oddsmith.inference.logistic.covariance import CoefCovariance
from oddsmith.inference.logistic.covariates import Covariates, all_coded, shown
from oddsmith.inference.logistic.estimates import odds, table_of
from oddsmith.inference.logistic.fitted import Fitted
from oddsmith.inference.logistic.odds_ratios import OddsRatios
from oddsmith.inference.logistic.scenarios import Scenario, scenarios, stacked, what_if
from oddsmith.inference.logistic.term_table import inestimable
from oddsmith.inference.wald import untested
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.column_stats import ColumnStats, origin_for
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import Rows
from oddsmith.typedefs import Floats, Indices

_MOST_CELLS = 1 << 27


def marginal_effects(ratios: OddsRatios, scale: str, by: object, at: object) -> pl.DataFrame:
    check_choice("scale", scale, ("difference", "ratio"))
    fitted, schema = ratios.fitted, ratios.known.schema
    if fitted.coef.size**2 > _MOST_CELLS:
        raise DataError(
            f"Marginal effects take up to {_MOST_CELLS**0.5:,.0f} estimates, and there are "
            f"{fitted.coef.size:,}."
        )
    cases = scenarios(fitted, ratios.known, by, ratios.known.choices("at", at))
    variables = _variables(schema.raw, fitted.raw_rows)
    if not schema.is_raw:
        variables = [replace(v, values=(*_bins(v, ratios.known),) or v.values) for v in variables]
    changes = plain_changes if schema.is_raw else partial(formula_changes, schema)
    found = _means(cases, partial(changes, variables, what_if(fitted)))
    tables = [_effects(ratios, variables, means, scale == "ratio") for _, means in found]
    return stacked([labels for labels, _ in found], tables)


def risks(
    ratios: OddsRatios, column: object, values: object, by: object, at: object
) -> pl.DataFrame:
    fitted, known = ratios.fitted, ratios.known
    feature, choices = known.feature(column), known.choices("at", at)
    if values is not None and feature.name in choices:
        raise ParameterError(f"`{feature.name}` has values twice. Leave it out of at.")
    bins = known.bins(feature) if values is None and feature.name not in choices else {}
    points = choices.pop(feature.name, None) or sorted(known.points(feature))
    points = points if values is None else all_coded(feature, values)
    cases = [
        replace(case, setting={**case.setting, feature.name: value})
        for case in scenarios(fitted, known, by, choices)
        for value in points
    ]
    found = _means(cases, partial(risk_sums, known.schema, what_if(fitted)))
    sums = _of_event(fitted, np.array([means for _, means in found]))
    count, (estimates, gradients) = sums.shape[1], _split(sums)
    estimates[inestimable(fitted, gradients)] = np.nan
    tested = _tested(ratios, estimates, gradients)
    if (errors := ratios.covariance) and errors.untested and errors.open_root is None:
        tested = untested(estimates)  # As for predictions.
    columns = {
        "variable": [feature.name] * len(estimates),
        "value": [bins.get(v) or shown(feature, v) for v in points for _ in range(count)]
        * (len(sums) // len(points)),
        **({"class": fitted.model.classes.tolist() * len(sums)} if count > 1 else {}),
        "estimate": estimates,
        "std_error": np.where(np.isnan(estimates), np.nan, tested["std_error"]),
        **{end: tested[end].clip(0, 1) for end in ("low", "high")},
    }
    return stacked([labels for labels, _ in found], list(table_of(columns).iter_slices(count)))


def _means(
    cases: Sequence[Scenario], statistic: Callable[[Block], Floats]
) -> list[tuple[Mapping[str, object], Floats]]:
    """Of the scenarios that hold any row."""
    found = ((case.labels, case.mean(statistic)) for case in cases)
    return [(labels, means) for labels, means in found if means is not None]


def _of_event(fitted: Fitted, sums: Floats) -> Floats:
    """From the mean probability of the second of two classes, with its gradient."""
    if fitted.fit.family.event_sign(fitted.model.event) > 0:
        return sums
    return np.eye(1, sums.shape[-1]) - sums


def _split(sums: Floats) -> tuple[Floats, Floats]:
    flat = sums.reshape(-1, sums.shape[-1])
    return flat[:, 0].copy(), flat[:, 1:]


def _tested(ratios: OddsRatios, values: Floats, gradients: Floats) -> dict[str, Floats]:
    covariance = ratios.covariance
    return covariance.wald(values, gradients, ratios.level) if covariance else untested(values)


def _effects(
    ratios: OddsRatios, variables: Sequence[Variable], sums: Floats, as_ratios: bool
) -> pl.DataFrame:
    fitted, model, family = ratios.fitted, ratios.fitted.model, ratios.fitted.fit.family
    labels = [label for variable in variables for label in _labels(variable, ratios.known)]
    sizes = np.array([max(len(variable.values) - 1, 1) for variable in variables], np.intp)
    sums = (
        sums.reshape(len(labels) + len(sizes), -1, 1 + fitted.coef.size)
        if labels
        else np.empty((0, 1, 1 + fitted.coef.size))
    )
    starts, count = np.cumsum(sizes + 1) - sizes - 1, sums.shape[1]
    values, gradients = _split(family.event_sign(model.event) * np.delete(sums, starts, axis=0))
    if as_ratios:
        bases, of_bases = _split(_of_event(fitted, sums[starts.repeat(sizes)]))
        values = values / bases
        gradients = (gradients - values[:, None] * of_bases) / bases[:, None]
        is_step = np.array([bool(v.values) for v in variables], bool).repeat(sizes * count)
        gradients[is_step] /= 1 + values[is_step, None]
        values[is_step] = np.log1p(values[is_step])
    numbers = {"estimate": values, **_tested(ratios, values, gradients)}
    if as_ratios:
        numbers |= {name: odds(numbers[name]) for name in ("estimate", "low", "high")}
    columns: dict[str, object] = {
        name: pl.Series([label[at] for label in labels for _ in range(count)], dtype=pl.String)
        for at, name in enumerate(("variable", "term", "contrast"))
    }
    if count > 1:
        columns["class"] = model.classes.tolist() * len(labels)
    return _without_unknowns(table_of(columns | numbers), fitted, ratios.covariance)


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


def _bins(variable: Variable, known: Covariates) -> Mapping[float, str]:
    is_made = isinstance(variable.part, Number) and not known.schema.is_raw
    bins = known.bins(known.features[variable.part.name]) if is_made else {}
    return bins if len(bins) > 1 else {}


def _labels(variable: Variable, known: Covariates) -> Iterator[tuple[str, str, str]]:
    part, terms = variable.part, [known.schema.raw.names[position] for position in variable.terms]
    if bins := [*_bins(variable, known).values()]:
        for interval in bins[1:]:
            yield part.name, f"{part.name}[{interval}]", f"{interval} against {bins[0]}"
    elif isinstance(part, Category):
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
