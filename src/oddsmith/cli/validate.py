"""`oddsmith validate`."""

import inspect
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import typer

from oddsmith.cli import console, saved
from oddsmith.cli.method import MethodFlags
from oddsmith.cli.options import Columns, Json, Reading, Rule, flag
from oddsmith.cli.startup import start, start_with_model
from oddsmith.errors import ParameterError

if TYPE_CHECKING:
    from oddsmith.io.data_file import DataFile
    from oddsmith.io.inputs import Inputs
    from oddsmith.models.model import Fit
    from oddsmith.models.spec import Spec

_FILES = "The training file. Before it may come a saved model, whose settings are then used."
_OF_FIT_ALONE = {"level", "interval", "robust", "cluster", "strata", "leave_one_out", "normality"}
_OF_FIT_ALONE |= {"groups", "time"}


@dataclass(frozen=True)
class _Columns(Columns):
    target: Annotated[
        str, flag("COL", "The labels. A saved model knows them.", "--target", "-t")
    ] = ""


@dataclass(frozen=True)
class _Method(MethodFlags):
    """The options of `fit` that change the model."""

    __signature__ = inspect.Signature(
        [
            p
            for p in inspect.signature(MethodFlags).parameters.values()
            if p.name not in _OF_FIT_ALONE
        ]
    )


def validate(
    *,
    files: Annotated[list[str], typer.Argument(metavar="[MODEL.json] DATA", help=_FILES)],
    resamples: Annotated[int, flag("N", "How many. By default 200.")] = 200,
    seed: Annotated[int, flag("N", "Of the draws. By default 0.", "--seed", "--random-state")] = 0,
    groups: Annotated[str | None, flag("COL", "Draw whole groups, such as patients.")] = None,
    as_json: Json = False,
    columns: _Columns,
    method: _Method,
    rule: Rule,
    reading: Reading,
) -> None:
    """Correct a model's figures on its training rows for optimism, by the bootstrap.

    \b
    Examples:
      oddsmith validate model.json loans.csv
      oddsmith validate visits.csv -t relapse --penalty lasso --groups patient
    """
    if len(files) > 2:
        raise ParameterError("Name the training file, and perhaps a saved model before it.")
    source = reading.open(files[-1])
    if len(files) == 1:
        spec, inputs = _described(source, columns, method)
        inputs = rule.priced(inputs, source)
    elif method != _Method() or columns != _Columns(columns.target):
        raise ParameterError(
            "A saved model has its own columns and settings. Leave out the options of `fit`, or "
            "the model file."
        )
    else:
        spec, inputs = _saved(files[0], source, columns.target, groups, rule)
    from oddsmith.kernels.threads import thread_count
    from oddsmith.model_selection.optimism import check_request, rows_to_resample, validate_spec

    check_request(resamples, seed, spec)
    data = rows_to_resample(replace(inputs, group=groups), spec.terms, thread_count())
    if len(files) == 1:
        spec = replace(spec, decision=rule.options(data.encoding.classes))
    console.print_result(validate_spec(spec, data, resamples, seed), as_json)


def _described(
    source: "DataFile", columns: Columns, method: MethodFlags
) -> tuple["Spec[Fit]", "Inputs"]:
    if not columns.target:
        raise ParameterError("Name the labels with --target, or a saved model before the file.")
    columns.check(method.formula)
    if not method.is_conditional:
        method.check()
    start("model_selection.optimism", reading=source)
    spec = method.spec(replace(columns.options(source), formula=method.formula), columns.event)
    if spec is None:
        raise ParameterError(
            "--model auto chooses by cross-validation, which `oddsmith compare` shows. Name one "
            "model to validate."
        )
    return spec, replace(columns.inputs(source), offset=method.offset)


def _saved(
    path: str, source: "DataFile", target: str, groups: str | None, rule: Rule
) -> tuple["Spec[Fit]", "Inputs"]:
    model = rule.applied(start_with_model(path, "model_selection.optimism", reading=source))
    from oddsmith.io.inputs import Inputs
    from oddsmith.model_selection.optimism import named_as_fitted

    saved.check_target(model, target)
    inputs = named_as_fitted(model, Inputs(source, target or None, group=groups))
    return model.spec, model.with_costs(inputs)
