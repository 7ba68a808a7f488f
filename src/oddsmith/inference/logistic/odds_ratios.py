"""Odds ratios between two rows, with their errors: what a spline's coefficients cannot say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from oddsmith.inference.logistic.comparisons import Equations, ValuePair, along, labelled, subgroups
from oddsmith.inference.logistic.covariance import CoefCovariance
from oddsmith.inference.logistic.covariates import Covariates, Setting, all_coded, coded, shown
from oddsmith.inference.logistic.estimates import odds, table_of
from oddsmith.inference.logistic.fitted import Fitted
from oddsmith.inference.logistic.scenarios import cells, stacked
from oddsmith.inference.logistic.term_table import are_open, inestimable, inferred
from oddsmith.inference.wald import untested
from oddsmith.typedefs import Floats

_TESTS = ("z", "p_value")


@dataclass(frozen=True)
class OddsRatios:
    fitted: Fitted
    covariance: CoefCovariance | None
    level: float
    interval: str
    known: Covariates

    @cached_property
    def equations(self) -> Equations:
        return Equations.of(self.fitted.model)

    def between(self, pairs: Sequence[tuple[Setting, Setting]]) -> dict[str, Floats]:
        """`estimate`, the log odds ratio, and the columns of `wald`: by class, then by pair."""
        fitted, covariance, equations = self.fitted, self.covariance, self.equations
        changes, count = self.known.differences(pairs), len(equations.predictors)
        values = (equations.slopes @ changes.T).ravel()
        rows = np.zeros((count, len(changes), *fitted.coef.shape))
        rows[np.arange(count), :, equations.predictors, 1:] = equations.sign * changes
        if equations.base is not None:
            rows[:, :, equations.base, 1:] = -changes
        values[inestimable(fitted, rows.reshape(len(values), fitted.coef.size))] = np.nan
        rows = (rows * fitted.estimated).reshape(len(values), fitted.coef.size)
        columns, chosen = untested(values), rows.any(axis=1) & ~np.isnan(values)
        if covariance is not None:
            if covariance.open_root is not None:
                chosen &= ~are_open(covariance.open_root, rows)
            else:
                chosen &= ~np.tile(changes[:, list(covariance.untested)].any(axis=1), count)
            found = inferred(
                fitted, covariance, values[chosen], rows[chosen], self.level, self.interval
            )
            is_same = np.tile(~changes.any(axis=1), count)
            for name, column in columns.items():
                column[chosen], column[is_same] = found[name], np.nan if name in _TESTS else 0
        return {"estimate": values, **columns}

    def of(self, comparisons: Sequence[ValuePair]) -> pl.DataFrame:
        columns = self.between([comparison.rows for comparison in comparisons])
        return labelled(self.known, comparisons, self.equations.classes, columns)

    def contrast(self, a: object, b: object) -> Mapping[Any, Any]:
        found = self.between([(self.known.setting("a", a), self.known.setting("b", b))])
        columns = _as_ratios(found)
        each = [
            dict(zip(columns, row, strict=True))
            for row in np.transpose([*columns.values()]).tolist()
        ]
        classes = self.equations.classes
        return dict(zip(classes, each, strict=True)) if classes else each[0]

    def curve(self, column: object, values: object, reference: object, at: object) -> pl.DataFrame:
        known, classes = self.known, self.equations.classes
        feature, choices = known.feature(column), known.choices("at", at)
        points, where = known.points(feature), subgroups(known, feature.name, choices)
        base = points[0] if reference is None else coded(feature, reference)
        points = sorted(points) if values is None else all_coded(feature, values)
        tables = []
        for setting in where:
            found = self.between([c.rows for c in along(feature.name, points, base, [setting])])
            labels = {"class": [label for label in classes for _ in points]} if classes else {}
            cell = [shown(feature, value) for value in points] * max(len(classes), 1)
            tables.append(table_of({**labels, "value": cell, **_as_ratios(found)}))
        return stacked([cells(known, setting) for setting in where], tables)


def _as_ratios(found: Mapping[str, Floats]) -> dict[str, Floats]:
    return {
        "odds_ratio": odds(found["estimate"]),
        "low": odds(found["low"]),
        "high": odds(found["high"]),
        "p_value": found["p_value"],
        "log_odds_ratio": found["estimate"],
        "log_std_error": found["std_error"],
    }
