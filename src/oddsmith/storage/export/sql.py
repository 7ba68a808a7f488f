"""The scoring steps as a SELECT."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise, zip_longest

import numpy as np

from oddsmith.errors import ParameterError
from oddsmith.explain.contributions import Explainer
from oddsmith.explain.points import PointScale
from oddsmith.explain.reasons import reason_names
from oddsmith.models.model import Fit, Model
from oddsmith.notices import option
from oddsmith.storage.export.dialects import PATTERNS, dialect_named
from oddsmith.storage.export.explained import reason_steps, score_step
from oddsmith.storage.export.query import LINE_BREAK, Query, Sql, check_distinct, combined
from oddsmith.storage.export.scoring_graph import scoring_steps
from oddsmith.storage.export.spellings import foreign_capitals, text_keys, value_keys
from oddsmith.storage.export.steps import (
    Call,
    Choice,
    Constant,
    Level,
    Lookup,
    Named,
    Node,
    NumberInput,
    Piecewise,
    Position,
    ScoringGraph,
    Sum,
    in_order,
)
from oddsmith.storage.export.terms import Format

SQL = Format("SQL", {*PATTERNS, "divide"}, most_weights=1_000_000, is_for_reading=True)

_RUN = 50  # Operands in one sum or call. Databases limit the depth of a chain, and arguments.
_MOST_BARE = 5_000  # Weights. SQLite compares each bare constant with all the others.
_MOST_NAMED = 500  # Each takes a column, and databases limit those.
_WIDEST = 80  # Characters in a sum or a CASE, past which each part has a line.
_BOOLEANS = {
    "True": ("true", "1", "1.0", "t", "yes", "y"),
    "False": ("false", "0", "0.0", "f", "no", "n"),
}
_NAME_PART = re.compile(r'"((?:[^"]|"")+)"(?=\.|\Z)|([^.]+)')


def model_sql(
    model: Model[Fit],
    table: str | Sequence[str],
    dialect: str,
    keep: Sequence[str] = (),
    reasons: int = 0,
) -> str:
    """A SELECT of the kept columns, `prediction`, `p_<class>` for each class, and any reasons."""
    titles = reason_names(reasons, option("reasons", "--reasons"), least=0)
    explainer, steps = Explainer.of(model) if titles else None, scoring_steps(model, SQL)
    scoring, labels = steps.graph, [f"p_{label}" for label in steps.graph.classes]
    query = _query(scoring, table, dialect, keep, ["prediction", *labels, *titles])
    kept = {name: query.column(name) for name in keep}
    places = reason_steps(explainer, steps, reasons) if explainer else []
    writer = _Writer(query, [*scoring.results, *places])
    outputs = {"prediction": writer.prediction(scoring.choices)}
    outputs |= {
        name: writer.values[p] for name, p in zip(labels, scoring.probabilities, strict=True)
    }
    for title, place in zip_longest(titles, places):
        outputs[title] = writer.name_at(place, explainer.sum.names if explainer else ())
    return _noted(query.select(kept | writer.if_readable(outputs)), scoring)


def points_sql(
    points: PointScale, table: str | Sequence[str], dialect: str, keep: Sequence[str]
) -> str:
    """A SELECT of the kept columns and `score`."""
    steps = scoring_steps(points.explainer.model, SQL)
    query, score = _query(steps.graph, table, dialect, keep, ["score"]), score_step(points, steps)
    kept, writer = {name: query.column(name) for name in keep}, _Writer(query, [score])
    outputs = kept | writer.if_readable({"score": writer.values[score]})
    return _noted(query.select(outputs), steps.graph)


def kept_columns(keep: str | Iterable[str]) -> list[str]:
    kept = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
    if not all(isinstance(name, str) and name for name in kept):
        raise ParameterError(f"keep must list the names of columns, not {keep!r}.")
    return list(dict.fromkeys(kept))


def _query(
    scoring: ScoringGraph, table: object, dialect: str, keep: Sequence[str], own: Sequence[str]
) -> Query:
    target, parts = dialect_named(dialect), _table_parts(table)
    names = dict.fromkeys([*(step.name for step in scoring.inputs), *keep])
    check_distinct(names, target)
    check_distinct([*keep, *own], target)
    return Query(target, parts, names)


def _noted(select: str, scoring: ScoringGraph) -> str:
    return select + (f"\n/* {scoring.note} */" if scoring.note else "")


def _table_parts(table: object) -> Sequence[str]:
    if isinstance(table, str):
        table = [plain or quoted.replace('""', '"') for quoted, plain in _NAME_PART.findall(table)]
    if not (table and isinstance(table, list | tuple) and all(isinstance(p, str) for p in table)):
        raise ParameterError('The table needs a name, such as "loans" or "sales.loans".')
    return table


def _needs(step: Node) -> Sequence[Node]:
    if isinstance(step, Sum):
        return [step.arguments[position] for position in np.flatnonzero(step.weights).tolist()]
    return step.arguments


def _title(step: Node) -> str | None:
    match step:
        case Named(name):
            return name
        case Level():
            return f"level_{step.name}"
        case NumberInput(name):
            return f"number_{name}"
        case Call("fill", [NumberInput(name), _]):
            return f"filled_{name}"
    return None


def _joined(parts: Sequence[str], joint: str = "") -> str:
    line = (joint if "," in joint else f" {joint}").join(parts)
    return line if len(line) <= _WIDEST else f"{LINE_BREAK}{joint}".join(parts)


class _Writer:
    def __init__(self, query: Query, results: Sequence[Node]) -> None:
        self.query, self.dialect = query, query.dialect
        self.values: dict[Node, Sql] = {}
        self._tests: dict[Level, list[str]] = {}
        self._unreadable: list[Sql] = []  # For each number or date, 1 if its text is neither.
        steps = in_order(results, _needs)
        uses = Counter(results) + Counter(other for step in steps for other in _needs(step))
        is_short = sum(isinstance(step, Named) for step in steps) <= _MOST_NAMED
        weights = sum(np.count_nonzero(step.weights) for step in steps if isinstance(step, Sum))
        self._hides_weights = self.dialect.name == "sqlite" and weights > _MOST_BARE
        for step in steps:
            value = self._value(step)
            if uses[step] > 1 or (is_short and isinstance(step, Named)):
                self.values[step] = query.stored(value, _title(step))
            else:
                self.values[step] = query.shallow(value)

    def prediction(self, choices: Sequence[Choice]) -> Sql:
        cases, parts = [], []
        for choice in choices:
            value, bar = self.values[choice.value], self.values[choice.bar]
            label = self.dialect.literal(choice.label)
            cases.append(
                f"WHEN {value.text} {'<' if choice.below else '>='} {bar.text} THEN {label}"
            )
            parts += [value, bar]
        prediction = combined(_joined(["CASE", *cases, "END"]), parts)
        is_float = isinstance(choices[0].label, float)
        return self._apply("double", prediction) if is_float else prediction

    def if_readable(self, outputs: dict[str, Sql]) -> dict[str, Sql]:
        if not self._unreadable:
            return outputs
        count = self.query.stored(self._grouped(self._unreadable, "+ ", "({0})"), "unreadable")
        return {name: self._apply("unless", value, count) for name, value in outputs.items()}

    def name_at(self, position: Node | None, names: Sequence[str]) -> Sql:
        if position is None:
            return self._apply("text", Sql("NULL"))
        key = self._stored(position)
        cases = [f"WHEN {at} THEN {self.dialect.literal(name)}" for at, name in enumerate(names)]
        return combined(_joined([f"CASE {key.text}", *cases, "END"]), [key])

    def _value(self, step: Node) -> Sql:
        match step:
            case Constant(value):
                return Sql(self.dialect.literal(value))
            case NumberInput():
                return self._number(step)
            case Level():
                return self._key(step)
            case Position((source,), keys):
                key = self.query.stored(self.values[source])
                cases = (f"WHEN {self.dialect.literal(v)} THEN {at}" for at, v in enumerate(keys))
                return combined(f"CASE {key.text} {' '.join(cases)} END", [key])
            case Lookup():
                return self._lookup(step)
            case Piecewise():
                return self._piecewise(step)
            case Sum():
                return self._sum(step)
            case Named(_, (argument,)):
                return self.values[argument]
        assert isinstance(step, Call)
        arguments = [self.values[argument] for argument in step.arguments]
        if step.operation == "largest":
            return self._grouped(arguments, self.dialect.comma, self.dialect.pattern("largest"))
        if not any(argument.columns for argument in arguments):  # Literals alone may be decimals.
            arguments = [self._apply("double", argument) for argument in arguments]
        return self._apply(step.operation, *arguments)

    def _apply(self, operation: str, *arguments: Sql) -> Sql:
        pattern = self.dialect.pattern(operation)
        parts = [
            self.query.stored(argument) if pattern.count(f"{{{at}}}") > 1 else argument
            for at, argument in enumerate(arguments)
        ]
        return combined(pattern.format(*(part.text for part in parts)), parts)

    def _listed(self, values: Iterable[object]) -> str:
        return ", ".join(map(self.dialect.literal, values))

    def _number(self, step: NumberInput) -> Sql:
        column, markers = self.query.column(step.name), Sql(self._listed(step.markers))
        value = self._apply("date" if step.source == "date" else "number", column, markers)
        if step.source == "text" or self.dialect.is_lenient:
            text = f"LOWER({self._apply('trim', self._apply('text', column)).text})"
        if step.source == "text":
            cast = f"CASE WHEN {text} NOT IN ({markers.text}) THEN {value.text} END"
            value = combined(cast, [value])
        if self.dialect.is_lenient:
            gaps = self._listed(dict.fromkeys([*step.markers, "nan"]))
            test = f"CASE WHEN {value.text} IS NULL AND {text} NOT IN ({gaps}) THEN 1 ELSE 0 END"
            self._unreadable.append(combined(test, [value]))
        return self._without(value, step.numeric_markers)

    def _without(self, value: Sql, markers: Sequence[object]) -> Sql:
        if not markers:
            return value
        value = self.query.stored(value)
        text = f"CASE WHEN {value.text} NOT IN ({self._listed(markers)}) THEN {value.text} END"
        return combined(text, [value])

    def _key(self, step: Level) -> Sql:
        """What a level is recognised by: a number or folded text, and NULL for a missing value."""
        if step.category.source == "number" and not step.is_text:
            return self._number(
                NumberInput(step.name, "number", step.markers or ("",), step.numeric_markers)
            )
        key = self.query.column(step.name)
        key = self._apply("boolean", key) if step.category.source == "boolean" else key
        key = self._apply("trim", self._apply("text", key))
        key = self._without(key, step.markers)
        for pair in foreign_capitals(text_keys(step.category) if step.is_text else ()):
            key = self.query.shallow(combined(f"REPLACE({key.text}, {self._listed(pair)})", [key]))
        return self._apply("key", key)

    def _stored(self, step: Node) -> Sql:
        value = self.values[step] = self.query.stored(self.values[step], _title(step))
        return value

    def _lookup(self, step: Lookup) -> Sql:
        key, *factors = map(self._stored, step.arguments)
        values = [
            self._line(value, zip(slopes, (factor.text for factor in factors), strict=True))
            for value, *slopes in zip(step.values, *step.slopes, strict=True)
        ]
        tests, default = [f"= {position}" for position in range(len(values))], values[-1]
        if isinstance(source := step.arguments[0], Level):
            tests, default = [*self._level_tests(source), "", "IS NULL"], values[-2]
        cases = [case for case in zip(tests, values, strict=True) if case[1] != default]
        return self._case(key, cases, default, factors)

    def _piecewise(self, step: Piecewise) -> Sql:
        x, knots = self._stored(step.arguments[0]), list(map(self.dialect.literal, step.knots))
        lines = [
            self._line(value, [(slope, f"({x.text} - {knot})")])
            for knot, value, slope in zip(knots, step.values, [*step.slopes, 0], strict=True)
        ]
        below = [self._line(step.values[0]), *lines]
        cases = [
            (f"< {knot}", line)
            for knot, (line, after) in zip(knots, pairwise(below), strict=True)
            if line != after
        ]
        return self._case(x, [("IS NULL", self._line(step.missing)), *cases], lines[-1])

    def _line(self, value: float, products: Iterable[tuple[float, str]] = ()) -> str:
        literal = self.dialect.literal
        rises = (f" + {literal(float(slope))} * {text}" for slope, text in products if slope)
        return literal(float(value)) + "".join(rises)

    def _case(
        self, key: Sql, cases: Sequence[tuple[str, str]], default: str, others: Sequence[Sql] = ()
    ) -> Sql:
        lines = [f"WHEN {key.text} {test} THEN {value}" for test, value in cases]
        text = _joined(["CASE", *lines, f"ELSE {default} END"]) if lines else default
        return self._apply("double", combined(text, [key, *others]))

    def _level_tests(self, step: Level) -> list[str]:
        if step not in self._tests:
            keys: Iterable[Sequence[object]]
            if step.category.source == "boolean":
                keys = [_BOOLEANS[level] for level in step.category.levels]
            elif step.is_text:
                keys = text_keys(step.category)
            else:
                keys = value_keys(step.category)
            forms = ("= {}", "IN ({})")
            self._tests[step] = [forms[len(key) > 1].format(self._listed(key)) for key in keys]
        return self._tests[step]

    def _sum(self, step: Sum) -> Sql:
        parts = [Sql(self.dialect.literal(float(step.constant)))] if step.constant else []
        for position in np.flatnonzero(step.weights).tolist():
            part, weight = self.values[step.arguments[position]], step.weights[position]
            if step.centres is not None and step.centres[position]:
                part = self._apply(
                    "subtract", part, Sql(self.dialect.literal(step.centres[position]))
                )
            if step.squared:
                part = self._apply("power", part, Sql("2"))
            if weight != 1:
                factor = self.dialect.literal(weight)
                if self._hides_weights and part.columns and not part.depth:
                    factor = f"IFNULL({factor}, {part.text})"
                part = Sql(f"{factor} * {part.text}", part.columns, part.depth)
            parts.append(part)
        total = self._grouped(parts or [Sql("0")], "+ ", "({0})", alone=False)
        return total if total.columns else self._apply("double", total)

    def _grouped(self, parts: list[Sql], joint: str, pattern: str, *, alone: bool = True) -> Sql:
        """The parts joined in runs, and those in turn. With `alone`, one part needs no pattern."""
        if len(parts) > _RUN:
            runs = (parts[first : first + _RUN] for first in range(0, len(parts), _RUN))
            return self._grouped(
                [self._grouped(run, joint, pattern) for run in runs], joint, pattern
            )
        if len(parts) == 1 and alone:
            return parts[0]
        return combined(pattern.format(_joined([part.text for part in parts], joint)), parts)
