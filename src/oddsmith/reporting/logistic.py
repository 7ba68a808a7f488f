"""A report on a logistic regression: its odds ratios, in words, a plot and a table."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from oddsmith.design.columns import Category
from oddsmith.design.terms.plain import MissingIndicator
from oddsmith.document.formats import number, p_value
from oddsmith.document.tree import Node, TitledTable
from oddsmith.errors import counted, listed
from oddsmith.inference.logistic.comparisons import CurveTerms
from oddsmith.inference.logistic.estimates import CUTPOINTS, cutpoints
from oddsmith.inference.logistic.notes import few_events, reading_notes
from oddsmith.plot import forest
from oddsmith.plot.curves import draw_odds_curve
from oddsmith.present.drawing.odds import Odds
from oddsmith.present.drawing.review import Review
from oddsmith.reporting.account import MOST_NAMED, Account, responses
from oddsmith.reporting.figures import HEIGHT, figure, gallery
from oddsmith.reporting.page import MOST_ROWS
from oddsmith.reporting.wording import rows

_ROWS_PER_TERM = 10  # Of the rarest class: the usual rule of thumb for a fit with no penalty.
_MOST_CURVES = 6
_HEADINGS = {
    "class": "Class",
    "term": "Term",
    "unit": "Per",
    "ratio": "Odds ratio",
    "low": "{:g}% low",
    "high": "{:g}% high",
    "p_value": "p-value",
    "estimate": "Estimate per 1",
    "std_error": "Std. error",
}


def account(review: Review) -> Account:
    odds = Odds.of(review.columns, review.summary)
    is_plain = odds.model.fit.family.n_sloped == 1 and review.columns.are_terms
    effects = [" ".join(_effects(review, odds))] if is_plain else []
    return Account(list(_cautions(review, odds)), [*effects, *_nodes(review, odds)])


def _effects(review: Review, odds: Odds) -> Iterator[str]:
    """The odds ratio of each important column's strongest term, which here means something."""
    model, ranked = odds.model, odds.strongest(odds.n_terms)
    owners = [review.columns.owners[term] for term in ranked["term"]]
    read = [own.columns if isinstance(own, MissingIndicator) else [own.name] for own in owners]
    firsts = [
        next((at for at, names in enumerate(read) if name in names), None)
        for name in review.columns.view.clear_columns()[:MOST_NAMED]
    ]
    strongest = ranked[[at for at in dict.fromkeys(firsts) if at is not None]]
    # The size of a separating term comes from the prior, so it is not quoted as a finding.
    unbounded = odds.separated if model.fit.method != "firth" else []
    is_clear = ((pl.col("low") > 1) | (pl.col("high") < 1)).fill_null(True)
    clear = strongest.filter(is_clear & ~pl.col("term").is_in(unbounded)).to_dicts()
    if clear:
        effects = "; ".join(
            _effect(review, row, odds.level, first=not at) for at, row in enumerate(clear)
        )
        event = (
            "a higher class"
            if model.fit.family.shares_slopes
            else f"`{model.classes[model.event]}`"
        )
        yield f"With the rest held fixed, the odds of {event} are multiplied {effects}."
    if names := [term for term in strongest["term"] if term in unbounded]:
        yield f"The data sets no limit on the effect of {listed(names)}."
    elif not clear:
        yield "No single term has a clear effect."


def _effect(review: Review, row: dict[str, Any], level: float, *, first: bool) -> str:
    ratio, term = f"by {number(row['ratio'], 3)}", row["term"]
    if row["low"] is not None:
        name = f"{100 * level:g}% interval " * first
        ratio += f" ({name}{number(row['low'], 3)} to {number(row['high'], 3)})"
    feature = review.columns.owners[term]
    if isinstance(feature, Category):
        return f"{ratio} for `{term}`, against `{feature.levels[0]}`"
    if isinstance(feature, MissingIndicator):
        return f"{ratio} where `{feature.columns[0]}` is missing"
    days = " days" if feature.source == "date" else ""
    return f"{ratio} for each rise of {row['unit']:,.10g}{days} in `{term}`"


def _cautions(review: Review, odds: Odds) -> Iterator[str]:
    model, n_terms = odds.model, odds.model.encoding.schema.width
    if model.fit.method == "penalty" and review.evaluation and review.evaluation.folds:
        yield "If the penalty was chosen on these rows, the figures are a little optimistic."
    if review.summary is not None:
        yield from (note.text for note in review.summary.design_notes if note.is_caution)
    if model.fit.family.shares_slopes:  # Every class informs the same slopes.
        return
    rarest = model.counts.cases(sampling=review.weight_kind == "sampling").min()
    is_unsaid = model.fit.method == "likelihood" and not few_events(model)
    if is_unsaid and rarest < _ROWS_PER_TERM * n_terms:
        yield (
            f"The rarest class has {rows(rarest)} for {counted(n_terms, 'term')}, so "
            "the estimates may be too large. A penalty or fewer columns would steady them."
        )


def _nodes(review: Review, odds: Odds) -> Iterator[Node]:
    yield " ".join(reading_notes(odds.model))
    yield "Odds ratios describe associations, and need not be causes."
    if not review.columns.are_terms:
        yield "A term of an interaction says little alone: read the curves."
    if review.summary is not None and review.summary.errors is not None:
        yield review.summary.error_note
    if review.summary is None and review.columns.view.has_intervals:
        yield "For intervals, make the report on the rows that the model was fitted on."
    figures = responses(review, MOST_NAMED)
    if len(odds.slopes):
        caption = "Right of the dotted line, a term raises the odds; left of it, it lowers them."
        height = max(forest.forest_height(odds), HEIGHT)
        figures.insert(0, figure(caption, forest.draw_forest, odds, height=height))
    if (summary := review.summary) is not None:
        for name in CurveTerms.of(odds.model.encoding.schema).columns[:_MOST_CURVES]:
            feature = review.columns.features[name]
            caption = f"The odds ratio along `{name}`, with the other columns held fixed."
            figures.append(figure(caption, draw_odds_curve, summary, feature))
    yield gallery(figures)
    yield _table(odds)
    if len(cuts := cutpoints(odds.model)):
        yield TitledTable(CUTPOINTS, cuts.rename(str.capitalize))
    if summary is not None:
        yield from (note.text for note in summary.design_notes if not note.is_caution)
    if summary is not None and len(tests := summary.joint_tests) and tests["p_value"].count():
        names = {"variable": "Variable", "p_value": "p-value", "test": "Test"}
        table = tests.select(*names).rename(names)
        yield TitledTable(
            "Joint tests, of all terms that hold a variable", table, {"p-value": p_value}
        )


def _table(odds: Odds) -> TitledTable:
    names = {column: heading.format(100 * odds.level) for column, heading in _HEADINGS.items()}
    shown, title = odds.listed(MOST_ROWS), "Terms"
    if len(shown) < len(odds.table):
        title = f"The strongest {shown['term'].n_unique()} of {odds.n_terms:,} terms"
    if (shown["unit"] == 1).all():
        shown, names["estimate"] = shown.drop("unit"), "Estimate"
    kept = (pl.col(c).alias(name) for c, name in names.items() if c in shown and shown[c].count())
    return TitledTable(title, shown.select(kept), {"p-value": p_value, "Per": "{:,.10g}".format})
