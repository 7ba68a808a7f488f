"""The options that several commands share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from oddsmith.errors import ParameterError

if TYPE_CHECKING:
    from oddsmith.design.settings import TermSettings
    from oddsmith.io.data_file import DataFile
    from oddsmith.io.inputs import Inputs
    from oddsmith.models.decision import DecisionOptions
    from oddsmith.models.model import Fit, Model
    from oddsmith.typedefs import Labels


def flag(metavar: str | None, text: str, *names: str, panel: str | None = None) -> Any:
    """An option. With no `metavar` it is a switch, which the help shows with no value."""
    return typer.Option(
        *names, metavar=metavar or " ", help=text, rich_help_panel=panel, show_default=False
    )


_DATA = (
    "A CSV, TSV, JSON lines, Parquet, Arrow, Excel, Stata, SPSS or SAS file, perhaps compressed; "
    "a folder of Parquet parts; a 'pattern*'; or - for standard input."
)
_READING, _COLUMNS, _DECISION = "Reading the file", "Columns", "Decision"
WEIGHT_KIND = "frequency (weights count cases), sampling (as in a survey) or auto."

WeightKind = Literal["auto", "frequency", "sampling"] | None
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA)]
ModelPath = Annotated[str, typer.Argument(metavar="MODEL.json", help="A saved model.")]
Formula = Annotated[
    str | None, flag("TERMS", 'Such as "age * sex + bs(dose, df=4)".', panel=_COLUMNS)
]
Json = Annotated[bool, flag(None, "Print the result as JSON.", "--json")]
Report = Annotated[str | None, flag("OUT.html", "Also write a one-page report.")]


@dataclass(frozen=True)
class Reading:
    separator: Annotated[str | None, flag("CHAR", "One character, or tab.", panel=_READING)] = None
    decimal: Annotated[str | None, flag("MARK", "The decimal mark: . or ,", panel=_READING)] = None
    encoding: Annotated[str | None, flag("NAME", "Such as cp1252.", panel=_READING)] = None
    na: Annotated[
        list[str] | None,
        flag("A,B", "What marks a gap, in place of NA, n/a, #N/A and ?", panel=_READING),
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, flag("dmy|mdy", "How to read 01/02/2024.", panel=_READING)
    ] = None
    sheet: Annotated[
        str | None, flag("NAME", "A workbook's sheet, or its number.", panel=_READING)
    ] = None
    header_line: Annotated[
        int | None, flag("N", "The line of the column names; 0 for none.", panel=_READING)
    ] = None
    value_labels: Annotated[
        bool,
        flag(
            None,
            "Apply the value labels of Stata, SPSS and SAS (the default), or read the codes.",
            "--value-labels/--no-value-labels",
            panel=_READING,
        ),
    ] = True
    catalog: Annotated[
        str | None, flag("FILE", "The .sas7bcat with a SAS file's labels.", panel=_READING)
    ] = None
    stream: Annotated[
        bool | None,
        flag(
            None,
            "Read in chunks, in bounded memory. By default, large data is streamed.",
            "--stream/--no-stream",
            panel=_READING,
        ),
    ] = None

    def open(self, path: str) -> "DataFile":
        from oddsmith.io.data_file import DataFile

        markers = self.na and [marker for item in self.na for marker in item.split(",")]
        return DataFile(path, **vars(replace(self, na=markers or None)))


@dataclass(frozen=True)
class Columns:
    target: Annotated[str, flag("COL", "The column of class labels.", "--target", "-t")]
    event: Annotated[
        str | None,
        flag("LABEL", "The class that results speak of. By default the second, in their order."),
    ] = None
    features: Annotated[
        list[str] | None, flag("A,B", "Use only these columns.", panel=_COLUMNS)
    ] = None
    exclude: Annotated[
        list[str] | None, flag("A,B", "Leave these columns out.", panel=_COLUMNS)
    ] = None
    categorical: Annotated[
        list[str] | None, flag("A,B", "Treat these columns as categories.", panel=_COLUMNS)
    ] = None
    weights: Annotated[
        str | None, flag("COL", "Each row's count, or its sampling weight.", panel=_COLUMNS)
    ] = None
    trials: Annotated[
        str | None,
        flag("COL", "The cases in each row. The target then counts their events.", panel=_COLUMNS),
    ] = None
    weight_kind: Annotated[WeightKind, flag("KIND", WEIGHT_KIND, panel=_COLUMNS)] = None
    missing: Annotated[
        Literal["auto", "multiple", "indicator", "drop", "raise"],
        flag(
            "HOW",
            "For gaps: auto (the default), multiple, indicator, drop or raise.",
            panel=_COLUMNS,
        ),
    ] = "auto"

    def check(self, formula: str | None) -> None:
        if formula is not None and (self.features or self.exclude):
            raise ParameterError(
                "--formula names its own columns. Leave out --features and --exclude."
            )

    def inputs(self, source: "DataFile") -> "Inputs":
        from oddsmith.io.inputs import Inputs

        return Inputs(source, self.target, self.weights, trials=self.trials)

    def options(self, source: "DataFile") -> "TermSettings":
        from oddsmith.design.settings import TermSettings

        features = column_names(self.features, source) if self.features else None
        if features == ():
            raise ParameterError("--features names no column. Name some, or leave it out.")
        categorical, exclude = (column_names(x, source) for x in (self.categorical, self.exclude))
        check_weighted(self.weight_kind, self.weights)
        kind = self.weight_kind or "auto"
        return TermSettings(
            features=features,
            exclude=exclude,
            categorical=categorical,
            missing=self.missing,
            weight_kind=kind,
        )


@dataclass(frozen=True)
class CostFlags:
    cost: Annotated[
        list[str] | None,
        flag(
            "LABEL=N",
            "The cost of getting this class wrong, or ACTUAL:PREDICTED=N for one error. "
            "N may name a column of each row's cost. Others cost 1. Repeatable.",
            panel=_DECISION,
        ),
    ] = None
    prior: Annotated[
        list[str] | None,
        flag("LABEL=P", "The class's rate where the model is used. Repeatable.", panel=_DECISION),
    ] = None

    def costs(self, classes: "Labels") -> dict[Any, float | str] | None:
        labels = [str(label).lower() for label in classes.tolist()]
        costs = _assignments("--cost", self.cost, "5", or_column=True)
        return {_cost_key(key, labels): cost for key, cost in costs.items()} or None

    def priced(self, inputs: "Inputs", source: "DataFile") -> "Inputs":
        """The inputs with the columns that hold costs, which the file must have."""
        from oddsmith.models.costs import cost_columns

        columns = cost_columns(_assignments("--cost", self.cost, "5", or_column=True))
        for name in (name for name in columns if not source.header.has(name)):
            raise ParameterError(
                "--cost needs a label and a number or a column, as in --cost yes=5, and there is "
                f"no column `{name}`. {source.header.hint(name, source.header.names)}"
            )
        return replace(inputs, amounts=columns)

    def priors(self) -> dict[str, float] | None:
        return _assignments("--prior", self.prior, "0.05") or None


@dataclass(frozen=True)
class Rule(CostFlags):
    threshold: Annotated[
        float | None, flag("T", "Predict the event from this probability up.", panel=_DECISION)
    ] = None
    abstain_cost: Annotated[
        float | None, flag("N", "Give no answer where each would cost more.", panel=_DECISION)
    ] = None

    def options(self, classes: "Labels") -> "DecisionOptions | None":
        from oddsmith.models.decision import DecisionOptions

        options = DecisionOptions(
            self.costs(classes), self.priors(), self.threshold, self.abstain_cost
        )
        return None if options == DecisionOptions() else options

    def applied(self, model: "Model[Fit]") -> "Model[Fit]":
        """The model with these options in place of the same parts of its own rule."""
        from oddsmith.models.decision import DecisionOptions

        if (asked := self.options(model.classes)) is None:
            return model
        if model.decision is None:
            return model.decide(asked)
        saved = DecisionOptions.of(model.decision, model.classes)
        if asked.threshold is not None:
            saved = replace(saved, costs=None, abstain_cost=None)
        elif asked.costs is not None or asked.abstain_cost is not None:
            saved = replace(saved, threshold=None)
        changes = {name: value for name, value in vars(asked).items() if value is not None}
        return model.decide(replace(replace(saved, **changes), abstain_label=saved.abstain_label))


def column_names(typed: Iterable[str] | None, source: "DataFile") -> tuple[str, ...]:
    """Names that were given one at a time or between commas. A name may hold a comma itself."""
    split = ([item] if source.header.has(item) else item.split(",") for item in typed or ())
    return tuple(dict.fromkeys(name for names in split for name in names if name.strip()))


def check_outputs(outputs: Iterable[str | None], inputs: list[str]) -> None:
    """Refuse, before any work, outputs that cannot be written or that would replace something."""
    from oddsmith.storage.output import as_path, check_output

    paths = [path for path in outputs if path is not None]
    for path in paths:
        if path == "-":
            raise ParameterError("This output cannot go to standard output. Give a file's name.")
        check_output(path, inputs)
    if len({as_path(path).resolve() for path in paths}) < len(paths):
        raise ParameterError(f"`{paths[0]}` is named for two outputs. Give each its own name.")


def check_weighted(kind: WeightKind, column: str | None) -> None:
    if kind not in (None, "auto") and column is None:
        raise ParameterError("--weight-kind needs weights. Name their column with --weights.")


def check_report(path: str | None) -> None:
    """Say that the report's extra is missing before the work, and not after it."""
    if path is not None:
        import_module("oddsmith.reporting")


def _assignments(
    name: str, typed: list[str] | None, example: str, *, or_column: bool = False
) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for item in (part for text in typed or () for part in _listed_assignments(text)):
        label, _, number = item.rpartition("=")  # A label may hold "=", as in <=50K.
        try:
            value: float | str = float(number if label else "")
        except ValueError:
            if not (or_column and label and (value := number) and re.match(r"[^\W\d]", number)):
                raise ParameterError(
                    f"{name} needs a label and a number, as in {name} yes={example}, not `{item}`."
                ) from None
        if label in values:
            raise ParameterError(f"In {name}, `{label}` is given twice. Keep one.")
        values[label] = value
    return values


def _listed_assignments(text: str) -> list[str]:
    """The parts of "a=1,b=2". Any other comma belongs to a label, or is a mistake."""
    return re.sub(r"(=[\w.]+) *, *(?=.+=)", "\\1\0", text).split("\0")


def _cost_key(typed: str, labels: list[str]) -> str | tuple[str, str]:
    """A class, or a pair of them. A label may hold a colon itself."""
    cuts = [(typed[:at], typed[at + 1 :]) for at, sign in enumerate(typed) if sign == ":"]
    if typed.lower() in labels or not cuts:
        return typed
    return max(cuts, key=lambda pair: sum(part.lower() in labels for part in pair))
