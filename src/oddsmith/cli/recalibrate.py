"""`oddsmith recalibrate`."""

from typing import Annotated

from oddsmith.cli import console, saved
from oddsmith.cli.options import Data, Json, ModelPath, Reading, check_outputs, flag
from oddsmith.cli.startup import start_with_model


def recalibrate(
    *,
    model_path: ModelPath,
    data: Data,
    output: Annotated[str, flag("NEW.json", "Save the recalibrated model.", "--output", "-o")],
    level_only: Annotated[
        bool, flag(None, "Keep the slope, which is safer on few rows.", "--no-slope")
    ] = False,
    target: saved.Target = None,
    weights: Annotated[
        str | None, flag("COL", "Each row's weight. By default, the column named at fit.")
    ] = None,
    trials: saved.Trials = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Fit a saved model's level and slope to newer labelled rows, and save the copy.

    \b
    Examples:
      oddsmith recalibrate model.json last_quarter.csv -o updated.json
    """
    check_outputs([output], [model_path, data])
    source = reading.open(data)
    model = start_with_model(model_path, "model_selection.recalibration", reading=source)
    from oddsmith.io.inputs import Inputs
    from oddsmith.kernels.threads import thread_count
    from oddsmith.model_selection.recalibration import recalibrated
    from oddsmith.present.overview import Overview
    from oddsmith.storage.model_file import write_model

    saved.check_target(model, target)
    inputs = Inputs(source, target, weights, trials=trials)
    model = recalibrated(model, inputs, thread_count(), slope=not level_only)
    write_model(model, output)
    console.note(f"Saved the model to {output}")
    console.print_result(Overview(model), as_json)
