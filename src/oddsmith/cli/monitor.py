"""`oddsmith monitor`."""

from oddsmith.cli import console, saved
from oddsmith.cli.options import Data, Json, ModelPath, Reading
from oddsmith.cli.startup import start_with_model

_ALERT = 3


def monitor(
    *,
    model_path: ModelPath,
    data: Data,
    weights: saved.Weights = None,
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

    inputs = saved.weighted(model, Inputs(source), weights)
    monitoring = monitor_model(model, inputs, thread_count())
    console.print_result(monitoring, as_json)
    if monitoring.alerts:
        console.end_with(_ALERT)
