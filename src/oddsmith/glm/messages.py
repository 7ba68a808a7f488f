"""What a logistic fit tells the user when it is not the plain maximum-likelihood one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oddsmith.design.describe import aliased_note
from oddsmith.errors import counted, listed
from oddsmith.glm.families import Binomial, Family, Logit
from oddsmith.glm.problem import Problem
from oddsmith.glm.quick_separation import separating_terms
from oddsmith.glm.separation import Separation
from oddsmith.notices import option

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings

_MANY_TERMS = 1_000


def separated(problem: Problem, separation: Separation, terms: Sequence[str]) -> str:
    cause, choice = _cause(problem, separation, terms), problem.settings.on_separation
    if choice == "firth":
        return f"{cause} Firth's method was used instead."
    if len(terms) >= min(problem.n_rows - 1, _MANY_TERMS):
        way_out = f"To choose a penalty from the data, use {_cross_validation()}."
    elif not isinstance(problem.family, Logit):
        way_out = f"For another penalty, use {option('C', '--penalty')}."
    elif not isinstance(problem.family, Binomial):
        way_out = (
            f"To choose a penalty from the data, use {_cross_validation()}. "
            "Firth's method, for inference, takes two classes."
        )
    else:
        way_out = f"For inference, use Firth's method ({option('firth=True', '--firth')})."
    if choice == "raise":
        return f'{cause} For prediction, use a penalty or on_separation="shrink". {way_out}'
    return f"{cause} All slopes are shrunk toward 0 by a weak prior. {way_out}"


def _cause(problem: Problem, separation: Separation, terms: Sequence[str]) -> str:
    names, ending = listed(terms[index] for index in separation.terms), "no finite estimate exists."
    if len(terms) >= problem.n_rows:
        sizes = f"{counted(len(terms), 'term')} for {counted(problem.n_rows, 'row')}"
        return f"With {sizes} ({names}), the classes are separated, so {ending}"
    verb = "separates" if len(separation.terms) == 1 else "separate"
    if not separation.complete:
        return f"{names} {verb} the classes in some rows, so {ending}"
    cause = f"{names} {verb} the classes completely, so {ending}"
    if len(separation.terms) > 1 and (alone := separating_terms(problem)):
        cause += f" One term is enough to cause it: {listed(terms[index] for index in alone)}."
    return cause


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
