"""The odds ratios of a logistic model, as a forest plot."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from oddsmith.checks import check_count
from oddsmith.errors import ParameterError
from oddsmith.forks import require_polars
from oddsmith.glm import LogisticFit
from oddsmith.inference.logistic.summary import Summary
from oddsmith.plot import style
from oddsmith.plot.arguments import Estimator, inputs_of, model_of_kind, summary_of
from oddsmith.plot.text import crowded, distinct, odds_title
from oddsmith.present.drawing.columns import ModelColumns
from oddsmith.present.drawing.odds import Odds
from oddsmith.typedefs import Data, Vector

_MOST_TERMS = 25
_LARGEST, _WIDEST = 1e100, 1e12  # A log axis needs finite ratios, and intervals that end.


def odds_ratios(
    model: Estimator | Summary,
    X: Data | None = None,
    y: Vector | None = None,
    *,
    most: int = _MOST_TERMS,
    sample_weight: Vector | None = None,
    offset: Vector | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A forest plot of odds ratios, each per a unit that suits its column.

    Parameters
    ----------
    model : fitted logistic regression, or its summary
        A summary's level and kind of interval are used.
    X, y, sample_weight, offset : optional
        The training rows, from which a model's 95% intervals come.
    most : int, default 25
        Of more terms, the strongest are drawn.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> model = LogisticRegression().fit(birds, "sex")
    >>> ax = plot.odds_ratios(model.summary(birds, interval="profile"))
    """
    require_polars("A plot")
    check_count("most", most)
    inputs = inputs_of(X, y, sample_weight, offset)
    if isinstance(model, Summary):
        if inputs is not None:
            raise ParameterError("A summary has its rows already. Leave X and y out.")
        odds = Odds.of(ModelColumns(model.model), model)
    else:
        own = model_of_kind(model, LogisticFit, "odds ratios")
        odds = Odds.of(ModelColumns(own, inputs), summary_of(own, inputs))
    if odds.slopes.is_empty():
        raise ParameterError("Every slope is 0, so there is nothing to draw. Weaken the penalty.")
    return draw_forest(style.axes(ax, (6.2, forest_height(odds, most))), odds, most)


def forest_height(odds: Odds, most: int = _MOST_TERMS) -> float:
    """In inches."""
    drawn = odds.drawn(most)
    several = "class" in drawn
    return max(1.4 + 0.3 * several + 0.13 * drawn["term"].n_unique() + 0.09 * len(drawn), 2.6)


def draw_forest(ax: Axes, odds: Odds, most: int = _MOST_TERMS) -> Axes:
    model, drawn = odds.model, odds.drawn(most)
    ratio = pl.col("ratio").clip(_LARGEST**-1, _LARGEST)
    drawn = drawn.with_columns(ratio, pl.col("low", "high").clip(ratio / _WIDEST, ratio * _WIDEST))
    series = drawn.partition_by("class") if "class" in drawn else [drawn]
    rows, key = np.arange(len(series[0])), []
    ax.set_xscale("log")
    ax.axvline(1, **style.guide())
    classes = crowded(model.classes, 14)
    for position, part in enumerate(series):
        ends = part.select("low", "high").to_numpy().T
        # A class keeps the colour that it has in other plots, where the first class counts too.
        look = model.encoding.ranked[position + 1] if "class" in drawn else 0
        dots = style.dots(ax, style.dodged(rows, position, len(series)), part["ratio"], ends, look)
        key.append((classes[look], dots))
    separated = set(odds.separated)
    names = series[0].select(pl.coalesce(pl.col("^brief$"), "term"), "unit")
    style.name_rows(ax, distinct([_label(n, unit, separated) for n, unit in names.rows()], 24))
    style.log_ticks(ax.xaxis)
    if len(series) > 1:
        style.legend(ax, key, "top")
    notes = [f"{100 * odds.level:g}% intervals."] if drawn["low"].count() else []
    if len(rows) < (n_terms := odds.n_terms):
        notes.append(f"The strongest {len(rows)} of {n_terms:,} terms.")
    if "class" in drawn and len(series) < len(model.classes) - 1:
        notes.append(f"The first {len(series) + 1} of {len(model.classes):,} classes.")
    if separated.intersection(drawn["term"]):
        notes.append("†\N{NO-BREAK SPACE}has no finite estimate.")
    return style.finish(ax, odds_title(model), " ".join(notes), x="Odds ratio (log scale)")


def _label(term: str, unit: float, separated: set[str]) -> str:
    per = "" if unit == 1 else f", per {unit:,.12g}"
    return f"{term}{per}{' †' if term in separated else ''}"
