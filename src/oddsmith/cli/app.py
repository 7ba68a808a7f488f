"""The commands, gathered into one application."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from oddsmith import __version__
from oddsmith.cli.compare import compare
from oddsmith.cli.console import conversation
from oddsmith.cli.evaluate import evaluate
from oddsmith.cli.export import export
from oddsmith.cli.fit import fit
from oddsmith.cli.monitor import monitor
from oddsmith.cli.predict import predict
from oddsmith.cli.recalibrate import recalibrate
from oddsmith.cli.scorecard import scorecard
from oddsmith.cli.screen import screen
from oddsmith.cli.show import show
from oddsmith.cli.validate import validate

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"oddsmith {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    _version: Annotated[
        bool,
        typer.Option("--version", metavar=" ", callback=_print_version, help="Print the version."),
    ] = False,
) -> None:
    """Probabilities that you can defend, from a raw file to a decision.

    \b
    Examples:
      oddsmith fit loans.csv --target status -o model.json
      oddsmith predict model.json new_loans.csv --keep id -o scores.csv
    """


def _register(command: Callable[..., None]) -> None:
    """Add a command. A parameter whose type is a dataclass stands for the options in its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**arguments: Any) -> None:
        with conversation():
            for name, group in groups.items():
                arguments[name] = group(
                    **{option: arguments.pop(option) for option in members[name]}
                )
            command(**arguments)

    flat = [p for name in own for p in (members[name].values() if name in groups else [own[name]])]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    app.command(no_args_is_help=True)(run)


for _command in (
    screen,
    fit,
    predict,
    evaluate,
    validate,
    compare,
    monitor,
    recalibrate,
    show,
    scorecard,
    export,
):
    _register(_command)
