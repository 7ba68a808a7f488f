"""`oddsmith screen`."""

from oddsmith.cli import console
from oddsmith.cli.options import Columns, Data, Json, Reading
from oddsmith.cli.startup import start
from oddsmith.errors import ParameterError


def screen(*, data: Data, columns: Columns, as_json: Json = False, reading: Reading) -> None:
    """Judge each column by itself, and ask about any that may give the outcome away.

    \b
    Examples:
      oddsmith screen loans.csv --target status
    """
    if columns.event is not None:
        raise ParameterError("A column's AUC is the same for either event. Leave --event out.")
    source = reading.open(data)
    start("model_selection.screening", reading=source)
    from oddsmith.kernels.threads import thread_count
    from oddsmith.model_selection.screening import screen_inputs

    screening = screen_inputs(columns.inputs(source), columns.options(source), thread_count())
    console.print_result(screening, as_json)
