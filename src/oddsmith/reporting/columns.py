"""The table of columns. What was done about gaps, dates and spellings is in the notes instead."""

import polars as pl

from oddsmith.design.columns import Category, Feature
from oddsmith.document.tree import Section, TitledTable
from oddsmith.errors import counted
from oddsmith.present.drawing.review import Review
from oddsmith.reporting.wording import percent

_MOST_COLUMNS, _MOST_LEVELS = 30, 4
_WRITTEN = {"percent": ", where 5% is 0.05", "compact": ", written as YYYYMMDD"}
_ORDERS = {None: "", "dmy": ", day first", "mdy": ", month first"}


def section(review: Review) -> Section:
    features, shares = review.columns.features, review.columns.view.importances()
    names = sorted(shares, key=lambda name: -shares[name])[:_MOST_COLUMNS]
    lines = [(name, shares[name], _kind(features[name])) for name in names]
    table = pl.DataFrame(lines, {"Column": str, "Importance": float, "Kind": str}, orient="row")
    reading = "A column's importance is its share of how far the columns move the score."
    if len(names) < len(shares):
        reading += f" These are the first {len(names)} of {len(shares):,}."
    return Section("The columns", [reading, TitledTable("", table, {"Importance": percent})])


def _kind(feature: Feature) -> str:
    if isinstance(feature, Category):
        shown = [*feature.levels[:_MOST_LEVELS], *["…"] * (len(feature.levels) > _MOST_LEVELS)]
        return f"{counted(len(feature.levels), 'level')}: {', '.join(shown)}"
    kind = "date" if feature.source == "date" else "number"
    return kind + _ORDERS[feature.date_order] + _WRITTEN.get(feature.written, "")
