"""The model file: the record of a model, and the parameters of its estimator, as JSON."""

from numbers import Integral

import msgspec
from msgspec.structs import replace

from oddsmith.errors import ModelFileError
from oddsmith.models.model import Fit, Model
from oddsmith.storage import values
from oddsmith.storage.envelope import damaged, read_document, write_document
from oddsmith.storage.migrations import Json, from_format_1
from oddsmith.storage.output import PathLike
from oddsmith.storage.records.base import Options, Record, need, plain
from oddsmith.storage.records.model import ModelRecord

FAULTS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError)


class EstimatorRecord(Record, frozen=True):
    """The Python parameters that the model does not imply, such as `n_jobs`."""

    parameters: Options = msgspec.field(default_factory=dict)
    decision_parameters: Options = msgspec.field(default_factory=dict)


class _Content(msgspec.Struct):
    estimator: EstimatorRecord
    model: ModelRecord


def write_model(
    model: Model[Fit], path: PathLike, estimator: EstimatorRecord | None = None
) -> None:
    """Write a model whole, or leave `path` as it was."""
    record = ModelRecord.of(model)
    if tuning := record.spec.tuning:
        tuning = {name: option for name, option in tuning.items() if can_hold(name, option.value)}
    record = replace(record, spec=replace(record.spec, tuning=tuning), fit=record.fit.abridged())
    try:
        record.check(model)
        parts = {"estimator": estimator or EstimatorRecord(), "model": record}
        content = {"estimates": _estimates(record, model)} | plain(parts, values.write)
    except FAULTS as fault:
        raise ModelFileError(
            f"This model cannot be saved: {worded(fault)}. Fit it with other labels or options."
        ) from fault
    write_document(content, path)


def can_hold(name: str, option: object) -> bool:
    """No file holds an object, such as a random generator, nor splits, which name training rows."""
    try:
        values.write_any(option)
    except TypeError:
        return False
    return name != "cv" or isinstance(option, Integral | None)


def read_model(path: PathLike) -> Model[Fit]:
    return saved_in(read_document(path), path)[0]


def saved_in(document: Json, path: PathLike) -> tuple[Model[Fit], EstimatorRecord]:
    """The checked model, and what else its estimator had."""
    try:
        if document["version"] == 1:
            document = from_format_1(document)
        content = msgspec.convert(document, _Content, dec_hook=values.read)
        content.model.check(model := content.model.restored())
        estimates = (None, _estimates(content.model, model))
        need(document.get("estimates") in estimates, "estimates", "differs from the model")
    except (msgspec.ValidationError, *FAULTS) as fault:
        raise damaged(path, worded(fault)) from fault
    return model, content.estimator


def worded(fault: BaseException) -> str:
    text = f"{fault} is not known, or is missing" if type(fault) is KeyError else str(fault)
    cause, _, place = text.partition(" - at `$.")  # As msgspec gives the place.
    cause = cause[:200].rstrip(".")
    return f"at `{place}, {cause[:1].lower()}{cause[1:]}" if place else cause


def _estimates(record: ModelRecord, model: Model[Fit]) -> dict[str, dict[str, float]] | None:
    """Each term beside its estimate, for people. It repeats the model, unless that is large."""
    if record.fit.estimates is None:
        return None
    title, first_names, rows = record.fit.estimates
    if rows.size > values.LONGEST_LIST:
        return None
    names = [*first_names, *model.encoding.schema.names]
    labels = getattr(model.fit.settings, "order", None) or model.classes.tolist()
    return {
        f"{title} {label!s}": dict(zip(names, row, strict=True))
        for label, row in zip(labels[-len(rows) :], rows.tolist(), strict=True)
    }
