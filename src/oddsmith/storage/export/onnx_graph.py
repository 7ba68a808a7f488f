"""The scoring steps as an ONNX graph. Each step is a float64 vector, with NaN for no value."""

import itertools
from collections.abc import Hashable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from oddsmith import __version__
from oddsmith.errors import require
from oddsmith.models.model import Fit, Model
from oddsmith.storage.export.scoring_graph import scoring_graph
from oddsmith.storage.export.spellings import level_patterns, missing_pattern, value_keys
from oddsmith.storage.export.steps import (
    Call,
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
    unused,
)
from oddsmith.storage.export.terms import Format
from oddsmith.typedefs import Floats

if TYPE_CHECKING:
    from onnx import ModelProto

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "negative": "Neg",
    "minimum": "Min",
    "maximum": "Max",
    "largest": "Max",
    "absolute": "Abs",
    **{name: name.title() for name in ("log", "exp", "sqrt", "sign", "floor", "ceil")},
    **{name: name.title() for name in ("sin", "tanh")},
}
_TESTS = {
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "equal": "Equal",
    "is_missing": "IsNaN",
}
ONNX = Format("ONNX", {*_OPERATORS, *_TESTS, "not_equal", "cos"}, most_weights=50_000_000)
OUTPUTS = ("prediction", "probabilities")

_OPSET, _IR_VERSION = 20, 9  # The first to match text by regular expression.
_NO_LABEL = {str: "", bool: False, int: np.iinfo(np.int64).min, float: np.nan}


def model_onnx(model: Model[Fit]) -> "ModelProto":
    """A graph from the raw columns to `prediction` and `probabilities`."""
    onnx, scoring = require("onnx", "export"), scoring_graph(model, ONNX)
    graph = _Graph(onnx, scoring)
    proto: ModelProto = onnx.helper.make_model(
        graph.finished(),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="oddsmith",
        producer_version=__version__,
        doc_string=scoring.note,
    )
    classes = {f"class_{position}": str(label) for position, label in enumerate(scoring.classes)}
    onnx.helper.set_model_props(proto, classes)
    return proto


def input_names(scoring: ScoringGraph) -> dict[NumberInput | Level, str]:
    """Each input but an array's columns: under its column's name, unless an output has that."""
    taken = [*OUTPUTS, *(step.name for step in scoring.inputs)]
    return {
        step: unused(step.name, taken) if step.name in ("", *OUTPUTS) else step.name
        for step in scoring.inputs[len(scoring.matrix) :]
    }


class _Graph:
    def __init__(self, onnx: ModuleType, scoring: ScoringGraph) -> None:
        self.onnx, self.scoring, self.inputs = onnx, scoring, input_names(scoring)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.values: dict[Node, str] = {}
        self.matrices: dict[Hashable, str] = {id(scoring.matrix): "X"} if scoring.matrix else {}
        taken = set(self.inputs.values())
        self.names = (name for n in itertools.count() if (name := f"s{n}") not in taken)
        first = "X" if scoring.matrix else next(iter(self.inputs.values()))
        self.rows = self.node("Shape", first, end=1)
        for step in in_order(scoring.results, self._needs):
            self.values[step] = self._value(step)

    def finished(self) -> Any:
        scoring, values = self.scoring, self.values
        kind = type(scoring.choices[0].label)
        labels = [_NO_LABEL[kind] if c.label is None else c.label for c in scoring.choices]
        table = np.array([*labels, _NO_LABEL[kind]], object if kind is str else None)
        chosen = self.constant(len(labels), np.int64)
        for position, choice in reversed(list(enumerate(scoring.choices))):
            test = "Less" if choice.below else "GreaterOrEqual"
            holds = self.node(test, values[choice.value], values[choice.bar])
            chosen = self.node("Where", holds, self.constant(position, np.int64), chosen)
        self.node("Gather", self.constant(table, table.dtype), chosen, output=OUTPUTS[0])
        self.node("Identity", self._matrix(scoring.probabilities), output=OUTPUTS[1])
        inputs = [self._typed("X", float, len(scoring.matrix))] if scoring.matrix else []
        for step, name in self.inputs.items():
            inputs.append(
                self._typed(name, object if isinstance(step, Level) and step.is_text else float)
            )
        outputs = [
            self._typed(OUTPUTS[0], table.dtype),
            self._typed(OUTPUTS[1], float, len(scoring.classes)),
        ]
        return self.onnx.helper.make_graph(self.nodes, "oddsmith", inputs, outputs, self.constants)

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: object) -> str:
        name = output or next(self.names)
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float64) -> str:
        name = next(self.names)
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def _typed(self, name: str, dtype: DTypeLike, *width: int) -> Any:
        code = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, code, ["rows", *width])

    def _cast(self, name: str, to: str = "DOUBLE") -> str:
        return self.node("Cast", name, to=getattr(self.onnx.TensorProto, to))

    def _needs(self, step: Node) -> Sequence[Node]:
        unread = isinstance(step, Sum) and not step.weights.any()
        return () if unread or step.arguments is self.scoring.matrix else step.arguments

    def _value(self, step: Node) -> str:
        match step:
            case Constant(value):
                return self.constant(value)
            case NumberInput() if step not in self.inputs:
                place = self.constant(self.scoring.matrix.index(step), np.int64)
                return self.node("Gather", "X", place, axis=1)
            case NumberInput():
                return self._without(self.inputs[step], step.numeric_markers)
            case Level():
                return self._text_position(step) if step.is_text else self._value_position(step)
            case Position((source,), keys):
                return self._search(self.values[source], [*zip(keys, itertools.count())], np.nan)
            case Lookup((position, *factors), values, slopes):
                at, others = self.values[position], [self.values[factor] for factor in factors]
                return self._line(self._cast(at, "INT64"), values, slopes, others)
            case Piecewise():
                return self._piecewise(step)
            case Sum():
                return self._sum(step)
            case Named(_, (argument,)):
                return self.values[argument]
        assert isinstance(step, Call)
        return self._call(step.operation, *(self.values[other] for other in step.arguments))

    def _line(
        self, at: str, values: Floats, slopes: Sequence[Floats] = (), factors: Sequence[str] = ()
    ) -> str:
        total = self.node("Gather", self.constant(values), at)
        for slope, factor in zip(slopes, factors, strict=True):
            total = self.node("Add", total, self.node("Mul", self._line(at, slope), factor))
        return total

    def _piecewise(self, step: Piecewise) -> str:
        x, axis, knots = self.values[step.arguments[0]], self.constant([1], np.int64), step.knots
        inside = self.node(
            "Min", self.node("Max", x, self.constant(knots[0])), self.constant(knots[-1])
        )
        edges = self.constant(np.r_[knots[1:], np.nan])  # Never empty.
        passed = self.node("GreaterOrEqual", self.node("Unsqueeze", x, axis), edges)
        at = self.node("ReduceSum", self._cast(passed, "INT64"), axis, keepdims=0)
        distance = self.node("Sub", inside, self._line(at, knots))
        value = self._line(at, step.values, [np.append(step.slopes, 0)], [distance])
        return self.node("Where", self.node("IsNaN", x), self.constant(step.missing), value)

    def _call(self, operation: str, *arguments: str) -> str:
        if operation == "cos":  # As 1 − 2·sin²(x/2): ONNX Runtime 1.25 has no float64 Cos.
            sine = self.node("Sin", self.node("Mul", arguments[0], self.constant(0.5)))
            return self.node(
                "Sub", self.constant(1), self.node("Mul", sine, self.node("Add", sine, sine))
            )
        if operation in _OPERATORS:
            return self.node(_OPERATORS[operation], *arguments)
        if operation in _TESTS:
            return self._cast(self.node(_TESTS[operation], *arguments))
        x, y = arguments
        if operation == "not_equal":
            return self._cast(self.node("Not", self.node("Equal", x, y)))
        if operation == "fill":
            return self.node("Where", self.node("IsNaN", x), y, x)
        if operation == "unless":
            return self.node(
                "Where", self.node("Equal", y, self.constant(0)), x, self.constant(np.nan)
            )
        finite = self.node("Less", self.node("Abs", y), self.constant(np.inf))
        return self.node("Where", finite, x, self.constant(np.nan))

    def _without(self, value: str, markers: Sequence[float]) -> str:
        for marker in markers:
            marked = self.node("Equal", value, self.constant(marker))
            value = self.node("Where", marked, self.constant(np.nan), value)
        return value

    def _text_position(self, step: Level) -> str:
        text, unseen = self.inputs[step], len(step.category.levels)
        position = self.constant(unseen)
        for pattern, amount in level_patterns(step.category):
            found = self._cast(self.node("RegexFullMatch", text, pattern=pattern))
            position = self.node("Sub", position, self.node("Mul", found, self.constant(amount)))
        if not step.markers:
            return position
        missing = self.node("RegexFullMatch", text, pattern=missing_pattern(step.markers))
        return self.node("Where", missing, self.constant(unseen + 1), position)

    def _value_position(self, step: Level) -> str:
        value = self._without(self.inputs[step], step.numeric_markers)
        pairs = [(key, at) for at, keys in enumerate(value_keys(step.category)) for key in keys]
        position = self._search(value, pairs, unseen := len(step.category.levels))
        return self.node("Where", self.node("IsNaN", value), self.constant(unseen + 1), position)

    def _search(self, value: str, pairs: Sequence[tuple[float, int]], otherwise: float) -> str:
        """The position that is paired with a value, by binary search."""
        bits = (len(pairs) - 1).bit_length()
        padded = np.pad(sorted(pairs), ((0, 2**bits - len(pairs)), (0, 0)), mode="edge")
        keys, found = self.constant(padded[:, 0]), self.constant(0, np.int64)
        for bit in reversed(range(bits)):
            further = self.node("Add", found, self.constant(2**bit, np.int64))
            reached = self.node("GreaterOrEqual", value, self.node("Gather", keys, further))
            found = self.node("Where", reached, further, found)
        known = self.node("Equal", value, self.node("Gather", keys, found))
        position = self.node("Gather", self.constant(padded[:, 1]), found)
        return self.node("Where", known, position, self.constant(otherwise))

    def _sum(self, step: Sum) -> str:
        if not step.weights.any():
            return self.node("Expand", self.constant(step.constant), self.rows)
        matrix = self._matrix(step.arguments)
        if step.centres is not None and step.centres.any():
            key = matrix, step.centres.tobytes()
            if key not in self.matrices:
                self.matrices[key] = self.node("Sub", matrix, self.constant(step.centres))
            matrix = self.matrices[key]
        matrix = self.node("Mul", matrix, matrix) if step.squared else matrix
        total = self.node("MatMul", matrix, self.constant(step.weights[:, None]))
        total = self.node("Squeeze", total, self.constant([1], np.int64))
        return self.node("Add", total, self.constant(step.constant)) if step.constant else total

    def _matrix(self, steps: Sequence[Node]) -> str:
        """Rows × steps, made once for all the sums that share the sequence."""
        if id(steps) not in self.matrices:
            axis = self.constant([1], np.int64)
            vectors = (self.node("Expand", self.values[step], self.rows) for step in steps)
            columns = [self.node("Unsqueeze", vector, axis) for vector in vectors]
            self.matrices[id(steps)] = self.node("Concat", *columns, axis=1)
        return self.matrices[id(steps)]
