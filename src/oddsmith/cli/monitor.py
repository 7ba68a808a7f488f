"""`oddsmith monitor`."""

from typing import Annotated

from oddsmith.cli import console
from oddsmith.cli.options import Data, Json, ModelPath, Reading, flag
from oddsmith.cli.startup import start_with_model

_ALERT = 3
_WEIGHTS = (
    "Each row's weight. By default, the column named at fit, if the file has it; '' for none."
)


def monitor(
    *,
    model_path: ModelPath,
    data: Data,
    weights: Annotated[str | None, flag("COL", _WEIGHTS)] = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Compare a file's columns with a model's training rows. The status is 3 on an alert.

    \b
    Examples:
      oddsmith monitor model.json next_month.csv
    """
    source = reading.open(data)
    model = start_with_model(model_path, "inference.monitoring", reading=source)
    from oddsmith.inference.monitoring import monitor_model
    from oddsmith.io.inputs import Inputs
    from oddsmith.kernels.threads import thread_count

    inputs = Inputs(source, weight=weights or None)
    if weights is None and (inputs := model.encoding.weighted_as_fitted(inputs)).weight:
        console.note(f"Weighted the rows by `{inputs.weight}`, as at fit.")
    monitoring = monitor_model(model, inputs, thread_count())
    console.print_result(monitoring, as_json)
    if monitoring.alerts:
        console.end_with(_ALERT)
