"""From a factor's syntax tree to its steps. Only the forms that are listed here are understood."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from oddsmith.design.columns import Category, Number, union
from oddsmith.design.formula.bins import cut
from oddsmith.design.formula.habits import equivalent
from oddsmith.design.formula.parse import CONSTANTS, Parsed, function_name, is_category
from oddsmith.design.formula.smooth import s
from oddsmith.design.formula.transforms import BASES, RESCALINGS, Argument, learnt
from oddsmith.design.terms.product import Dummies, Expression, Factor
from oddsmith.design.terms.program import OPERATIONS, Instruction, Program
from oddsmith.design.terms.term import CleanTable
from oddsmith.errors import ParameterError, suggestion
from oddsmith.io.columns import spell
from oddsmith.io.spelling import fold
from oddsmith.typedefs import Floats

_OPERATORS: Mapping[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_ALIASES = {"abs": "absolute", "pmin": "minimum", "pmax": "maximum", "asinh": "arcsinh"}
_FUNCTIONS = {name: name for name in OPERATIONS} | _ALIASES


@dataclass(frozen=True)
class Translator:
    parsed: Parsed
    rows: CleanTable
    weight: Floats
    wiggles: list[Expression] = field(default_factory=list)  # Of each `s` that was met.

    def factor(self, node: ast.expr) -> Factor:
        call = node if isinstance(node, ast.Call) else None
        column = self.parsed.column(call.args[0] if call and is_category(call) else node)
        if column is not None and isinstance(feature := self.rows.features[column], Category):
            return Dummies(feature)
        name = self.parsed.shown(node)
        if call and (basis := BASES.get(function_name(call) or "")):
            steps = self._first_argument(call)
            return Expression(name, steps, learnt(basis, call, self._argument(name, steps), name))
        if call and function_name(call) == "cut":
            x = Expression(name, self._first_argument(call))
            number = self.rows.features.get(self.parsed.column(call.args[0]) or "")
            return learnt(cut, call, (x, number if isinstance(number, Number) else None), name)
        if call and function_name(call) == "s":
            x = Expression(name, self._first_argument(call))
            line, wiggles = learnt(s, call, (x, self._argument(name, x.program)), name)
            self.wiggles.append(wiggles)
            return line
        return Expression(name, self._steps(node))

    def _steps(self, node: ast.expr) -> Program:
        if (column := self.parsed.column(node)) is not None:
            return (self._input(column),)
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
                return (Instruction("number", value=float(value)),)
            case ast.Name() | ast.Attribute() if ast.unparse(node) in CONSTANTS:
                return (Instruction("number", value=CONSTANTS[ast.unparse(node)]),)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return self._applied(_OPERATORS[type(op)], operand)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self._applied(_OPERATORS[type(op)], left, right)
            case ast.BinOp(left, ast.BitAnd(), right) if self._is_condition(node):
                return self._applied("multiply", left, right)
            case ast.BinOp(left, ast.BitOr(), right) if self._is_condition(node):
                neither = (*_negated(self._steps(left)), *_negated(self._steps(right)))
                return _negated((*neither, Instruction("multiply")))
            case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return self._comparison(_OPERATORS[type(op)], left, right)
            case ast.Call():
                return self._call(node)
        raise ParameterError(
            f"A formula cannot hold `{self.parsed.shown(node)}`. Inside a term, use columns, "
            "numbers, + - * / **, comparisons such as (a > 0) & (b < 1), and functions such as "
            "log."
        )

    def _is_condition(self, node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
            return self._is_condition(node.left) and self._is_condition(node.right)
        feature = self.rows.features.get(self.parsed.column(node) or "")
        is_boolean = feature is not None and feature.source == "boolean"
        return is_boolean or isinstance(node, ast.Compare)

    def _applied(self, operation: str, *arguments: ast.expr) -> Program:
        return (*(step for node in arguments for step in self._steps(node)), Instruction(operation))

    def _input(self, column: str) -> Instruction:
        feature = self.rows.features[column]
        if not isinstance(feature, Category):
            return Instruction("column", column)
        if feature.source == "boolean" and "True" in feature.levels:
            return Instruction("level", column, "True")
        raise ParameterError(
            f"The formula calculates with `{column}`, which is a category. Use it as a term of its "
            f'own, or compare it with a level: I({column} == "{feature.levels[-1]}").'
        )

    def _comparison(self, operation: str, left: ast.expr, right: ast.expr) -> Program:
        for one, other in ((left, right), (right, left)):
            feature = self.rows.features.get(self.parsed.column(one) or "")
            matches = operation in ("equal", "not_equal") and isinstance(other, ast.Constant)
            if matches and isinstance(feature, Category):
                level = named_level(self.parsed, feature, ast.literal_eval(other))
                is_held = level in feature.levels
                shown = level if is_held else feature.levels[0]
                steps: Program = (Instruction("level", feature.name, shown),)
                if not is_held:
                    steps += Instruction("number", value=0.0), Instruction("multiply")
                return steps if operation == "equal" else _negated(steps)
        return self._applied(operation, left, right)

    def _call(self, call: ast.Call) -> Program:
        function, shown = function_name(call) or "", self.parsed.shown(call)
        if function in RESCALINGS:
            steps = self._first_argument(call)
            return (
                *steps,
                *learnt(RESCALINGS[function], call, self._argument(shown, steps), shown),
            )
        if function != "I" and function not in _FUNCTIONS:
            raise _unknown(call, shown)
        count = 1 if function == "I" else OPERATIONS[_FUNCTIONS[function]].nin
        if function == "log" and len(call.args) + len(call.keywords) == 2 and call.args:
            x, base = (
                self._applied("log", n) for n in (*call.args, *(w.value for w in call.keywords))
            )
            return (*x, *base, Instruction("divide"))
        if len(call.args) != count or call.keywords:
            wanted = "one argument" if count == 1 else "two arguments"
            raise ParameterError(f"In the formula's `{shown}`, `{function}` takes {wanted}.")
        if function == "I":
            return self._steps(call.args[0])
        return self._applied(_FUNCTIONS[function], *call.args)

    def _first_argument(self, call: ast.Call) -> Program:
        if not call.args:
            raise ParameterError(f"The formula's `{self.parsed.shown(call)}` needs a column first.")
        return self._steps(call.args[0])

    def _argument(self, name: str, steps: Program) -> Argument:
        [values] = (expression := Expression(name, steps)).encode(self.rows)
        missing = [self.rows.columns[column].missing for column in expression.columns]
        unusable = union([*missing, self.weight == 0], len(values))
        if unusable.all():
            unusable = self.weight == 0
        weight = self.weight[~unusable]
        # Such weights count no rows, so their scale must not matter.
        if self.parsed.options.weight_kind == "sampling" or (weight % 1).any():
            weight = weight / weight.mean()
        return Argument(np.asarray(values[~unusable]), weight)


def level_of(category: Category, value: object) -> str:
    """The level that a formula spells as `value`."""
    position = category.positions.get(fold(spell(value)))
    if position is None:
        hint = suggestion(value, category.levels)
        raise ParameterError(f"`{category.name}` has no level `{value}`. {hint}")
    return category.levels[position]


def named_level(parsed: Parsed, category: Category, value: object) -> str:
    """As `level_of`, but it may be a level that only the rows of other folds hold."""
    whole = next((c for c in parsed.options.all_categories if c.name == category.name), category)
    level = level_of(whole, value)
    position = category.positions.get(fold(level))
    return level if position is None else category.levels[position]


def _negated(condition: Program) -> Program:
    return (Instruction("number", value=1.0), *condition, Instruction("subtract"))


def _unknown(call: ast.Call, shown: str) -> ParameterError:
    function = function_name(call) or ""
    if function in (*BASES, "cut", "s") or is_category(call):
        return ParameterError(
            f"The formula's `{shown}` makes several terms, so it cannot stand inside a function."
        )
    if instead := equivalent(function):
        return ParameterError(f"A formula cannot hold `{shown}`. {instead}")
    known = [
        "C",
        "I",
        "cut",
        *BASES,
        *RESCALINGS,
        *(f for f in _FUNCTIONS if f not in _OPERATORS.values()),
    ]
    return ParameterError(f"A formula cannot call `{function}`. {suggestion(function, known)}")
