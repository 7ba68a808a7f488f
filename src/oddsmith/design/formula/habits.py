"""R's spellings. Each is put into the formula's own, or refused with its equivalent here."""

import ast
import re
from collections.abc import Callable

from oddsmith.errors import ParameterError
from oddsmith.notices import option

WORDS = {"TRUE": "True", "FALSE": "False", "T": "True", "F": "False", "Inf": "1e999"}
WORDS |= dict.fromkeys(("inf", "np.inf"), "1e999")

_QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
_PACKAGE = r"\b(?:base|stats|splines|rms|Hmisc|mgcv|survival)::"
_SPELLINGS = re.compile(rf"{_QUOTED}|{_PACKAGE}|\b(?:as|is|Boundary|include)\.\w+(?=\s*[(=])")
_RANDOM_EFFECT = re.compile(r"(?<![\w)])\([^()|]*\|\|?[^()|]*\)")
_STRATA = re.compile(r"\bstrata\(\s*(`[^`]*`|[\w.]+)\s*\)")
_SYNONYMS = {
    "as_factor": "C",
    "factor": "C",
    "relevel": "C",
    "catg": "C",
    "as_numeric": "I",
    "asis": "I",
    "pol": "poly",
}


def respelled(text: str) -> str:
    """Without packages' names, and with no dot in a name that Python's parser could not take."""

    def spelling(found: re.Match[str]) -> str:
        if found[0][0] in "`\"'":
            return found[0]
        return "" if found[0].endswith("::") else found[0].replace(".", "_")

    return _SPELLINGS.sub(spelling, text)


def strata_in(formula: object) -> str | None:
    """The column of the formula's `strata(column)`."""
    found = _STRATA.search(formula) if isinstance(formula, str) else None
    return found and found[1].strip("`")


def refuse_random_effects(masked: str, shown: Callable[[str], str]) -> None:
    """A `|` between terms, in brackets that belong to no call."""
    for found in _RANDOM_EFFECT.finditer(masked):
        before = masked[: found.start()]
        if before.count("(") == before.count(")"):
            raise ParameterError(
                f"`{shown(found[0])}` is a random effect, and those are not fitted. For errors "
                f"that allow for the groups, use {_cluster()}. To compare rows only within them, "
                f"use {conditional()}."
            )


def conditional() -> str:
    return option("ConditionalLogisticRegression with groups=", "--model conditional --groups")


def _cluster() -> str:
    return option("summary(..., cluster=)", "--cluster")


def equivalent(function: str) -> str | None:
    """For a function that a formula cannot call, what does its work."""
    additive = option("AdditiveLogisticRegression", "--model additive")
    smooth = "For a penalised curve, write s(x)."
    surface = f"For a smooth table of two columns use {additive}, or write ns(a, 3) * ns(b, 3)."
    ordered = "Write C(x): every category is compared with a base level."
    return {
        "Surv": "Times to an event are not modelled. With a row for each person and period, fit "
        f"the event on C(period). For matched sets, use {conditional()}.",
        "cluster": f"For clustered errors, use {_cluster()}.",
        "weights": f"Give weights by {option('sample_weight=', '--weights')}.",
        "offset": f"It must be a term of its own, or be given by {option('offset=', '--offset')}.",
        "strata": f"For matched sets, use {conditional()}. To adjust for a few strata, write "
        f"C(column); for a survey's, use {option('summary(..., strata=)', '--strata')}.",
        "cbind": "Make a column of the totals, and fit the events with "
        f"{option('trials=', '--trials')}. Or write cbind(events, total - events).",
        "ifelse": "A comparison is 0 or 1, so write I((x > 0) * a + (x <= 0) * b).",
        "interaction": "Write a:b.",
        "is_na": "A column with enough gaps gets the term `column[missing]` by itself.",
        "lsp": "For a linear spline, write bs(x, knots=[...], degree=1).",
        "cc": "For a cycle, write sin(2 * pi * x / period) + cos(2 * pi * x / period).",
        "qcut": "Give the edges: cut(x, [40, 60]).",
        "cut2": "Write cut(x, [40, 60], right=False).",
        **dict.fromkeys(("pspline", "lo", "pb"), smooth),
        **dict.fromkeys(("te", "ti", "t2"), surface),
        **dict.fromkeys(("ordered", "as_ordered", "as_character", "scored"), ordered),
    }.get(function)


class Habits(ast.NodeTransformer):
    """Rewrites one factor."""

    def visit_Call(self, call: ast.Call) -> ast.expr:
        self.generic_visit(call)
        name = ast.unparse(call.func)
        if name == "c" and not call.keywords:
            return ast.List(call.args, ast.Load())
        if name == "relevel":
            _check_reference([*call.args[1:], *(word.value for word in call.keywords)])
        if name == "pol" and len(call.args) == 1 and not call.keywords:
            call.args.append(ast.Constant(2))
        if name == "pol":
            call.keywords.append(ast.keyword("raw", ast.Constant(value=True)))
        call.func = ast.Name(_SYNONYMS[name], ast.Load()) if name in _SYNONYMS else call.func
        match call:
            case ast.Call(ast.Name("C"), [ast.Call(ast.Name("C"), [column], []), *rest]):
                call.args = [column, *rest]
        call.keywords = [new for word in call.keywords for new in _keywords(word)]
        return call


def _keywords(word: ast.keyword) -> list[ast.keyword]:
    match word:
        case ast.keyword("Boundary_knots", ast.List([low, high])):
            return [ast.keyword("lower_bound", low), ast.keyword("upper_bound", high)]
        case ast.keyword("breaks" | "bins", edges):
            return [ast.keyword("edges", edges)]
        case ast.keyword("levels", ast.List([first, *_])):  # Only the base matters.
            return [ast.keyword("base", first)]
    return [word]


def _check_reference(arguments: list[ast.expr]) -> None:
    match arguments:
        case [ast.Constant(int() as number)] if not isinstance(number, bool):
            raise ParameterError(
                f"In R, relevel takes {number} as the level's position. Name the level itself, in "
                'quotes: relevel(x, ref="b").'
            )
