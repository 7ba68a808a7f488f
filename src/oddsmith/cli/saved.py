"""The columns that a saved model knows from its fit, and the options that replace them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from oddsmith.cli import console
from oddsmith.cli.options import flag
from oddsmith.errors import ParameterError

if TYPE_CHECKING:
    from oddsmith.io.inputs import Inputs
    from oddsmith.models.model import Fit, Model

_AS_FITTED = "By default, the column named at fit"

Target = Annotated[str | None, flag("COL", f"The labels. {_AS_FITTED}.", "--target", "-t")]
Trials = Annotated[str | None, flag("COL", f"The cases in each row. {_AS_FITTED}.")]
Weights = Annotated[
    str | None, flag("COL", f"Each row's weight. {_AS_FITTED}, if the file has it; '' for none.")
]


def check_target(model: "Model[Fit]", typed: str | None) -> None:
    if not typed and model.encoding.roles.target is None:
        raise ParameterError("The model does not know its target's column. Name it with --target.")


def weighted(model: "Model[Fit]", inputs: "Inputs", typed: str | None) -> "Inputs":
    """The inputs under the option `Weights`."""
    if typed is not None:
        return replace(inputs, weight=typed or None)
    if (inputs := model.encoding.weighted_as_fitted(inputs)).weight:
        console.note(f"Weighted the rows by `{inputs.weight}`, as at fit.")
    return inputs
