"""What a logistic fit tells the user when it is not the plain maximum-likelihood one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from oddsmith.design.columns import Category
from oddsmith.design.describe import aliased_note
from oddsmith.design.schema import Schema
from oddsmith.design.terms.term import Term
from oddsmith.errors import counted, listed
from oddsmith.glm.families import Binomial, Family, Logit
from oddsmith.glm.problem import Problem
from oddsmith.glm.quick_separation import separating_terms
from oddsmith.glm.result import Cause, LogisticFit
from oddsmith.glm.separation import Separation
from oddsmith.notices import option

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings

_MANY_TERMS = 1_000
_MOST_NAMED, _MOST_OF_COLUMN = 8, 3


def cause_of(separation: Separation) -> Cause:
    bases = [level for level in separation.levels if level.factor.is_category and not level.level]
    innocent = {term for base in bases for term in base.terms}
    innocent -= {level.terms[0] for level in separation.levels if level.level}
    terms = tuple(term for term in separation.terms if term not in innocent)
    return Cause(terms, tuple(base.terms[0] for base in bases), separation.complete)


def separated(problem: Problem, cause: Cause, schema: Schema) -> str:
    """The cause, and what only the rows can add to it."""
    sentence = cause_sentence(cause, schema)
    if schema.width >= problem.n_rows:
        sizes = f"{counted(schema.width, 'term')} for {counted(problem.n_rows, 'row')}"
        return f"There are {sizes}. {sentence}"
    alone = separating_terms(problem) if cause.complete and len(cause.terms) > 1 else ()
    if not schema.takes_arrays:  # Any rare level would be named, and hide a number that leaks.
        alone = tuple(np.intersect1d(np.array(alone, int), schema.layout.number_terms).tolist())
    if alone:
        return f"{sentence} One term is enough to cause it: {_named(Cause(alone), schema)[0]}."
    return sentence


def cause_sentence(cause: Cause, schema: Schema) -> str:
    names, count = _named(cause, schema)
    verb, whose = ("separates", "it") if count == 1 else ("separate", "them")
    where = "completely" if cause.complete else "in some rows"
    return f"{names} {verb} the classes {where}, so no finite estimate exists for {whose}."


def _named(cause: Cause, schema: Schema) -> tuple[str, int]:
    """By column, with numbers first: a number that separates is often a leak. And how many."""
    if schema.takes_arrays:
        return listed(schema.names[term] for term in cause.terms), len(cause.terms)
    blamed, count = set(cause.terms), len(cause.terms) + len(cause.bases)
    most, groups = _MOST_NAMED if count <= _MOST_NAMED else _MOST_OF_COLUMN, []
    for term, span in sorted(schema.spans, key=lambda pair: pair[0].is_indicator):
        names = [f"`{schema.names[at]}`" for at in span if at in blamed]
        if span and term.shares and span[0] in cause.bases:
            names.insert(0, f"`{term.name}[{_category(schema, term).levels[0]}]` (the base level)")
        if len(names) > most + 1:
            names[most:] = [f"{len(names) - most:,} more of `{term.name}`"]
        groups += [names] if names else []
    if len(groups) > _MOST_NAMED:
        groups[_MOST_NAMED - 1 :] = [[f"{len(groups) - _MOST_NAMED + 1:,} more columns"]]
    *others, last = [name for names in groups for name in names] or ["The intercept"]
    return f"{', '.join(others)} and {last}" if others else last, count


def _category(schema: Schema, term: Term) -> Category:
    return cast("Category", schema.named[term.columns[0]])


def remedy(fit: LogisticFit, schema: Schema) -> str:
    """What a separated fit did."""
    if fit.method == "firth":
        return "Firth's method was used instead."
    shrunk = (
        "What has no finite estimate is shrunk by a weak prior, and has no p-value or interval."
    )
    if fit.method == "smooth":
        return shrunk
    if fit.method != "limit":
        levels = " Levels got a narrower one, without which the model was worse than chance."
        return (
            "All slopes are shrunk toward 0 by a weak prior, so there are no p-values or "
            f"intervals.{levels * (fit.level_scale < 1)}"
        )
    text = f"{shrunk} The rest is the maximum-likelihood fit to the rows that are not separated."
    bases = fit.cause.bases if fit.cause else ()
    if columns := [term.name for term, span in schema.spans if span and span[0] in bases]:
        text += (
            f" Every level of {listed(columns)} is compared with the base, so to get their "
            "intervals choose another, with C(column, base=...) in a formula."
        )
    if isinstance(fit.family, Binomial):
        text += f" For an interval on every term, use {_firth()}."
    return text


def after_refusal(problem: Problem) -> str:
    return f'For prediction, use a penalty or on_separation="shrink". {_advice(problem)}'


def way_out(problem: Problem, fit: LogisticFit) -> str:
    return f" {_advice(problem)}" * (fit.method == "shrunk")


def _advice(problem: Problem) -> str:
    tuning = f"To choose a penalty from the data, use {_cross_validation()}."
    if not isinstance(problem.family, Logit):
        return f"For another penalty, use {option('C', '--penalty')}."
    if len(problem.origin) >= min(problem.n_rows - 1, _MANY_TERMS):
        return tuning
    if not isinstance(problem.family, Binomial):
        return f"{tuning} Firth's method, for inference, takes two classes."
    return f"For inference, use {_firth()}."


def _firth() -> str:
    return f"Firth's method ({option('firth=True', '--firth')})"


def aliased(names: Sequence[str], family: Family | None = None) -> str:
    note = aliased_note(names, "given the coefficient 0")
    if family is not None and family.couples_rows:
        note += " Only differences within a group count, so matching removes what its rows share."
    return note


def unchecked(problem: Problem) -> str:
    return (
        f"With {len(problem.origin):,} terms, aliased ones are not looked for, and a fit with no "
        f"penalty is likely to overfit. Use {_cross_validation()}."
    )


def firth_needs_two(problem: Problem) -> str:
    return (
        f"Firth's method takes two classes, and the target has {len(problem.counts.rows)}. Fit one "
        "class against the rest, or leave Firth out: separated data then gets the shrunk fit."
    )


def unconverged(settings: "LogisticSettings", n_iter: int) -> str:
    remedy = "Look for far-out values, such as 999999999 for a gap, or use a penalty"
    if n_iter == settings.max_iter:
        remedy = "Raise max_iter"
    if settings.solver != "newton":
        rate = ", change learning_rate" if settings.learning_rate else ""
        remedy = option(f"Raise max_iter{rate}, or use the default solver", "Leave --solver out")
    return f"The fit has not converged after {counted(n_iter, 'step')}. {remedy}."


def _cross_validation() -> str:
    return option("LogisticRegressionCV", "--penalty ridge")
