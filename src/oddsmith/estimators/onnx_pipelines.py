"""skl2onnx's converter: the graph of `to_onnx`, as one step of a pipeline's graph.

skl2onnx asks a model that it does not know for three hooks, so users have nothing to register.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from oddsmith.errors import ExportError, listed
from oddsmith.models.model import Fit, Model

_LEAST_OPSET, _LEAST_FOR_TEXT = 15, 20


class Convertible:
    """For a classifier that has a `model_`, or a decision on one."""

    def onnx_parser(self) -> Callable[..., list[Any]]:
        """For skl2onnx.

        Returns
        -------
        callable
            It declares the outputs.
        """
        from skl2onnx import update_registered_converter

        # Only a registered class may be given options.
        name, options = f"Oddsmith{type(self).__name__}", {"zipmap": [True, False]}
        update_registered_converter(type(self), name, _shapes, _convert, True, _parse, options)
        return partial(_outputs, model=self)

    def onnx_shape_calculator(self) -> Callable[[Any], None]:
        """For skl2onnx.

        Returns
        -------
        callable
            It sets the outputs' shapes.
        """
        return _shapes

    def onnx_converter(self) -> Callable[[Any, Any, Any], None]:
        """For skl2onnx.

        Returns
        -------
        callable
            It adds the model's nodes to the graph.
        """
        return _convert


def _parse(scope: Any, model: Any, inputs: list[Any], **_: object) -> list[Any]:
    operator = scope.declare_local_operator(f"Oddsmith{type(model).__name__}", model)
    operator.inputs = inputs
    operator.outputs.extend(outputs := _outputs(scope, model, inputs))
    return outputs


def _outputs(scope: Any, model: Any, inputs: list[Any]) -> list[Any]:
    """Named and typed as those of scikit-learn's own classifiers."""
    from skl2onnx.common import data_types as types

    fitted = _fitted(model)
    label, key = (
        types.Int64TensorType if _are_whole(labels) else types.StringTensorType
        for labels in (fitted.action_labels, fitted.classes)
    )
    if not scope.get_options(model, {"zipmap": True})["zipmap"]:
        is_double = any(isinstance(each.type, types.DoubleTensorType) for each in inputs)
        number = types.DoubleTensorType if is_double else types.FloatTensorType
        typed = {"label": label([None]), "probabilities": number([None, len(fitted.classes)])}
    else:
        maps = types.SequenceType(types.DictionaryType(key([None]), types.FloatTensorType()))
        typed = {"output_label": label([None]), "output_probability": maps}
    return [scope.declare_local_variable(name, kind) for name, kind in typed.items()]


def _shapes(_operator: Any) -> None:
    """The outputs have had their shapes from the start."""


def _fitted(estimator: Any) -> Model[Fit]:
    from oddsmith.estimators import foreign

    if not foreign.is_own(inner := foreign.wrapped(estimator)):
        raise ExportError(
            f"This decision wraps a {type(inner).__name__}, which is not an oddsmith model. "
            "Convert that alone, or make the decision the last step of the pipeline."
        )
    return estimator.model_  # type: ignore[no-any-return]


def _are_whole(labels: Any) -> bool:
    return all(isinstance(label, int | float) and label % 1 == 0 for label in labels.tolist())


def _convert(scope: Any, operator: Any, container: Any) -> None:
    import onnx
    from skl2onnx.common.data_types import SequenceType

    from oddsmith.storage.export.onnx_graph import model_onnx

    model, step = _fitted(operator.raw_operator), _Step(scope, container)
    graph, types = model_onnx(model).graph, onnx.TensorProto
    has_text = any(node.op_type == "RegexFullMatch" for node in graph.node)
    if container.target_opset < (least := _LEAST_FOR_TEXT if has_text else _LEAST_OPSET):
        raise ExportError(f"This model needs a target_opset of {least} or more.")
    names = step.fed(graph.input, operator.inputs, model.encoding.schema.input_names)
    for tensor in graph.initializer:
        names[tensor.name] = step.constant(onnx.numpy_helper.to_array(tensor))
    for node in graph.node:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        names[node.output[0]] = step.node(node.op_type, *map(names.get, node.input), **attributes)
    label, scores = operator.outputs
    prediction, probabilities = (names[output.name] for output in graph.output)
    label_type = types.INT64 if _are_whole(model.action_labels) else types.STRING
    container.add_node("Cast", prediction, label.full_name, to=label_type)
    if not isinstance(scores.type, SequenceType):
        number = scores.type.to_onnx_type().tensor_type.elem_type
        container.add_node("Cast", probabilities, scores.full_name, to=number)
        return
    classes = model.classes.tolist()
    keys: dict[str, Any] = {"classlabels_strings": [*map(str, classes)]}
    if _are_whole(model.classes):
        keys = {"classlabels_int64s": [*map(int, classes)]}
    rounded = step.node("Cast", probabilities, to=types.FLOAT)
    container.add_node("ZipMap", rounded, scores.full_name, op_domain="ai.onnx.ml", **keys)


class _Step:
    """Adds nodes to the pipeline's graph, under names that are free there."""

    def __init__(self, scope: Any, container: Any) -> None:
        self.scope, self.container = scope, container

    def node(self, operator: str, *inputs: str | None, **attributes: object) -> str:
        name: str = self.scope.get_unique_variable_name("oddsmith")
        self.container.add_node(operator, list(inputs), name, name=name, **attributes)
        return name

    def constant(self, value: Any) -> str:
        from onnx import helper

        name: str = self.scope.get_unique_variable_name("oddsmith")
        code = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.container.add_initializer(name, code, list(value.shape), value.ravel().tolist())
        return name

    def fed(self, wanted: Any, given: Any, columns: Sequence[str]) -> dict[str, str]:
        """Each of our graph's inputs: a variable of its name, or else a column by position."""
        from onnx import TensorProto

        named, fed, matrix = {each.raw_name: each.full_name for each in given}, {}, None
        for value in wanted:
            tensor = value.type.tensor_type
            is_matrix = len(tensor.shape.dim) == 2
            if not is_matrix and value.name in named and (len(given) > 1 or len(columns) == 1):
                flat = self.node("Reshape", named[value.name], self.constant(np.array([-1])))
                fed[value.name] = self.node("Cast", flat, to=tensor.elem_type)
            elif is_matrix or (value.name in columns and tensor.elem_type == TensorProto.DOUBLE):
                fed[value.name] = matrix = matrix or self._matrix(given, len(columns))
                if not is_matrix:
                    position = self.constant(np.array(columns.index(value.name)))
                    fed[value.name] = self.node("Gather", matrix, position, axis=1)
            else:
                raise ExportError(
                    f"The model needs the input `{value.name}`, and is given {listed(named)}. Give "
                    "each column as an input of its own, or encode text in an earlier step."
                )
        return fed

    def _matrix(self, given: Any, n_columns: int) -> str:
        from onnx import TensorProto

        widths = [(each.type.shape or [None])[-1] for each in given]
        if None not in widths and sum(widths) != n_columns:
            raise ExportError(
                f"The model was fitted on {n_columns} columns, and is given {sum(widths)}. Declare "
                "the inputs as they were at `fit`."
            )
        parts = [self.node("Cast", each.full_name, to=TensorProto.DOUBLE) for each in given]
        return self.node("Concat", *parts, axis=1)
