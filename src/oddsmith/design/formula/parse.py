"""Reading a formula. formulaic expands its operators into terms, and nothing is evaluated.

Wilkinson and Rogers (1973), Symbolic description of factorial models for analysis of variance.
"""

import ast
import keyword
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith import limits
from oddsmith.design.clean import as_numbers
from oddsmith.design.formula.expansion import bounded_parser
from oddsmith.design.formula.habits import (
    WORDS,
    Habits,
    equivalent,
    refuse_random_effects,
    respelled,
)
from oddsmith.design.learn import ProfilePlan
from oddsmith.design.settings import TermSettings
from oddsmith.errors import ParameterError, listed, require, suggestion
from oddsmith.io.columns import as_words, column_of
from oddsmith.io.inputs import Inputs
from oddsmith.io.table import Table
from oddsmith.notices import option

# Before parsing, each column is replaced by a stand-in for its position: any name is then allowed.
_WORD = re.compile(
    r"""`(?P<ticked>[^`]*)`|\bQ\((?P<quote>["'])(?P<quoted>.*?)(?P=quote)\)|"[^"]*"|'[^']*'|\^"""
    r"|(?<![\w.%])(?P<bare>[^\W\d][\w.]*+)(?!\s*(?:\(|=(?!=)))"
)
_STAND_IN = re.compile(r"_column(\d+)_")
_DOT = re.compile(r"(?<![\w.])\.(?![\w.])")
_DOT_POWER = re.compile(_DOT.pattern + r"\s*\)?\s*\*\*")  # A table may have only one column.
_COUNTS = re.compile(r"cbind\(\s*(_column(\d+)_)\s*,\s*_column(\d+)_\s*-\s*\1\s*\)\s*~")
_DEEPEST = 100  # Levels of a factor's syntax tree, which is walked by recursion.
CONSTANTS = {"pi": np.pi, "np.pi": np.pi, "True": 1.0, "False": 0.0}


@dataclass(frozen=True)
class Parsed:
    """A formula's terms, each a tuple of its factors' syntax trees."""

    text: str
    names: Sequence[str]
    terms: tuple[tuple[ast.expr, ...], ...]
    inputs: Inputs  # With the target that the left-hand side names.
    options: TermSettings  # With the formula's columns as the features.
    offered: tuple[str, ...]
    keys: frozenset[str] = frozenset()  # The columns that may be keys, and that only `.` names.

    @classmethod
    def of(cls, table: Table, inputs: Inputs, options: TermSettings) -> Self:
        text = _checked(options.formula)
        masked = _WORD.sub(lambda word: _stand_in(word, table), respelled(text))
        shown = partial(_typed, table.names)
        refuse_random_effects(masked.rpartition("~")[2], shown)
        exclude = options.exclude
        if counted := _COUNTS.match(masked):  # cbind(events, total - events)
            total, masked = table.names[int(counted[3])], f"{counted[1]} ~{masked[counted.end() :]}"
            inputs, exclude = _with_role(inputs, "trials", total, table), (*exclude, total)
        left, right = _sides(masked, text)
        if left:
            inputs, target = _with_target(left, table, inputs)
            exclude += (target,) if target else ()
        plan = ProfilePlan.of(table, inputs, replace(options, exclude=exclude))
        available = [f"_column{table.position(name)}_" for name in plan.columns]
        parsed = cls(
            text, table.names, _terms(right, text, available, shown), inputs, options, plan.offered
        )
        parsed = parsed._with_offset(table)._without_strata()
        keys = plan.keys - {table.names[int(at)] for at in _STAND_IN.findall(right)}
        return replace(parsed, options=parsed._narrowed(), keys=keys)

    def column(self, node: ast.AST) -> str | None:
        """The column, if the node is just that."""
        found = _STAND_IN.fullmatch(node.id) if isinstance(node, ast.Name) else None
        return self.names[int(found[1])] if found else None

    def columns(self, node: ast.AST) -> list[str]:
        return [name for part in ast.walk(node) if (name := self.column(part)) is not None]

    def shown(self, node: ast.AST) -> str:
        text = ast.unparse(node).replace("1e309", "inf")
        return _STAND_IN.sub(lambda found: self.names[int(found[1])], text)

    def _with_offset(self, table: Table) -> Self:
        """The term `offset(column)` gives that column its role, as `offset=` would."""
        calls = [t[0] for t in self.terms if len(t) == 1 and function_name(t[0]) == "offset"]
        if not calls:
            return self
        match calls:
            case [ast.Call(_, [argument], [])] if name := self.column(argument):
                inputs = _with_role(self.inputs, "offset", name, table)
            case _:
                raise ParameterError(
                    "A formula takes one offset, which is just a column. Compute "
                    f"{listed(self.shown(call) for call in calls)} beforehand, and name that "
                    f"column in offset() or in {option('offset=', '--offset')}."
                )
        terms = tuple(t for t in self.terms if t != (calls[0],) and not self._is_just(t, name))
        offered = tuple(other for other in self.offered if other != name)
        return replace(self, terms=terms, inputs=inputs, offered=offered)

    def _without_strata(self) -> Self:
        """A conditional model has taken `strata(column)` as its groups."""
        sets = self.inputs.sets
        calls = [t for t in self.terms if len(t) == 1 and function_name(t[0]) == "strata"]
        if sets is None or not calls:
            return self
        named = [name for (call,) in calls for name in self.columns(call)]
        if len(named) != 1 or (isinstance(sets, str) and sets != named[0]):
            raise ParameterError(
                f"The formula's strata are {listed(named)}. Name just the column of the groups."
            )
        terms = (t for t in self.terms if t not in calls and not self._is_just(t, named[0]))
        return replace(self, terms=tuple(terms))

    def _is_just(self, term: tuple[ast.expr, ...], name: str) -> bool:
        """Whether `.` has brought this column in."""
        return len(term) == 1 and self.column(term[0]) == name and bool(_DOT.search(self.text))

    def _narrowed(self) -> TermSettings:
        factors = [factor for term in self.terms for factor in term]
        used = {name for factor in factors for name in self.columns(factor)}
        if barred := used.difference(self.offered):
            raise ParameterError(
                f"The formula uses `{min(barred)}`, which is the target, weight, offset or "
                "grouping, or is not among the features. Remove it from the formula."
            )
        if not used and (self.terms or not re.search(r"\b1\b|offset\(", self.text)):
            raise ParameterError(
                f"The formula `{self.text}` uses no column. For the intercept alone, write 1."
            )
        marked = [self.column(f.args[0]) for f in factors if is_category(f) and f.args]  # type: ignore[attr-defined]
        return replace(
            self.options,
            features=tuple(name for name in self.offered if name in used) or None,
            categorical=(*self.options.categorical, *filter(None, marked)),
        )


def function_name(node: ast.expr) -> str | None:
    """What a call calls, without NumPy's prefix."""
    if not isinstance(node, ast.Call):
        return None
    return ast.unparse(node.func).removeprefix("np.").removeprefix("numpy.")


def is_category(node: ast.expr) -> bool:
    return function_name(node) == "C"


def _checked(formula: object) -> str:
    if not isinstance(formula, str):
        raise ParameterError(f'formula must be text such as "age * sex", not {formula!r}.')
    if len(formula) > limits.MOST_FORMULA_CHARACTERS:
        raise ParameterError(
            f"The formula has {len(formula):,} characters, and the limit is "
            f"{limits.MOST_FORMULA_CHARACTERS:,}. `.` stands for all columns."
        )
    return formula.strip()


def _stand_in(word: re.Match[str], table: Table) -> str:
    name = word["ticked"] or word["quoted"] or word["bare"]
    if name is None:
        return "**" if word[0] == "^" else word[0]
    if table.has(name):
        return f"_column{table.position(name)}_"
    if word["bare"] and (name in CONSTANTS or keyword.iskeyword(name)):
        return name
    if word["bare"] in WORDS:
        return WORDS[name]
    if "~" in word.string[word.end() :]:
        return re.sub(r"\W", "_", name)
    hint = suggestion(name, table.names)
    if word["bare"] and any(name in other and not other.isidentifier() for other in table.names):
        hint += " Put a name that has spaces or signs between backticks."
    raise ParameterError(f"The formula names `{name}`, but there is no such column. {hint}")


def _sides(masked: str, text: str) -> tuple[str, str]:
    left, tilde, right = masked.partition("~")
    if not tilde or re.search("[\"']", left):
        return "", masked
    if left.strip() and not re.fullmatch(r"[\w.]+", left.strip()):
        instead = equivalent(left.partition("(")[0].strip()) or "Or leave it out."
        raise ParameterError(
            f"The left-hand side of `{text}` must be just the target's name. {instead}"
        )
    return left.strip(), right


def _with_target(left: str, table: Table, inputs: Inputs) -> tuple[Inputs, str | None]:
    found = _STAND_IN.fullmatch(left)
    column = table.names[int(found[1])] if found else None
    if inputs.y is None:
        return replace(inputs, y=column or left), column
    if isinstance(inputs.y, str):
        target = f"`{inputs.y}`"
        agrees = column == table.names[table.position(inputs.y)]
    else:
        name = getattr(inputs.y, "name", None)
        target = f"`{name}`" if name else "another vector"
        agrees = _follows_from(inputs.y, table, column) if column else _may_be(name, left)
    if not agrees:
        raise ParameterError(
            f"The formula's left-hand side is `{column or left}`, but the target is {target}. "
            "Make them the same, or give only the right-hand side."
        )
    return inputs, column


def _may_be(name: object, left: str) -> bool:
    return not (isinstance(name, str) and name) or left in (name, re.sub(r"\W", "_", name))


def _follows_from(y: ArrayLike, table: Table, column: str) -> bool:
    """Whether rows that agree in the column agree in y."""
    if np.shape(y) != (table.n_rows,):
        return True  # Reading the target will say what is wrong with it.
    named, labels = as_words(table.column(column)).codes, as_words(column_of(y, "y")).codes
    by_name = np.zeros(named.max(initial=0) + 2, labels.dtype)
    by_name[named] = labels
    return bool((by_name[named] == labels).all())


def _with_role(inputs: Inputs, role: str, name: str, table: Table) -> Inputs:
    if (given := getattr(inputs, role)) is None:
        return replace(inputs, **{role: name})
    if not _is_column(given, table, name):
        raise ParameterError(
            f"The formula takes `{name}` as the {role}, and another is given too. Keep one."
        )
    return inputs


def _is_column(given: ArrayLike, table: Table, name: str) -> bool:
    if isinstance(given, str):
        return table.position(given) == table.position(name)
    values = as_numbers(table.column(name), table, name).values
    return np.shape(given) == values.shape and np.allclose(np.asarray(given, float), values)


def _typed(names: Sequence[str], masked: str) -> str:
    """With each column as a user would write it."""

    def typed(found: re.Match[str]) -> str:
        name = names[int(found[1])]
        return name if name.replace(".", "_").isidentifier() else f"`{name}`"

    return _STAND_IN.sub(typed, masked)


def _depth(node: ast.AST) -> int:
    return 1 + max(map(_depth, ast.iter_child_nodes(node)), default=0)


def _terms(
    right: str, text: str, available: list[str], shown: Callable[[str], str]
) -> tuple[tuple[ast.expr, ...], ...]:
    formulaic = require("formulaic", "formula")
    context = {"__formulaic_variables_available__": available}
    try:
        formula = formulaic.Formula.from_spec(
            " ".join(right.split("\n")),
            parser=bounded_parser(None if _DOT_POWER.search(right) else shown),
            context=context,
        )
        if not isinstance(formula, formulaic.SimpleFormula):
            raise SyntaxError("It may have one `~`, and no `|` between terms.")
        terms = [tuple(ast.parse(f.expr, mode="eval").body for f in t.factors) for t in formula]
        if any(_depth(factor) > _DEEPEST for term in terms for factor in term):
            raise SyntaxError(f"a term chains more than {_DEEPEST} operations")
        terms = [tuple(Habits().visit(factor) for factor in term) for term in terms]
    except ParameterError:
        raise
    except (formulaic.errors.FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        cause = _STAND_IN.sub("...", str(getattr(error, "msg", error)).partition("\n")[0])
        raise ParameterError(
            f"The formula `{text[:200]}` cannot be read: {cause.rstrip('.')}. An example is "
            "`age * sex + log(income)`."
        ) from None
    varying = [term for term in terms if not all(isinstance(f, ast.Constant) for f in term)]
    if len(varying) == len(terms):
        way_out = option(" To fit without one, pass fit_intercept=False.", "")
        raise ParameterError(
            f"A formula cannot remove the intercept: take `- 1` or `0` out of `{text}`.{way_out}"
        )
    return tuple(varying)
