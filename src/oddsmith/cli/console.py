"""What the command says: results on standard output, and all else on standard error."""

import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import typer

from oddsmith.errors import OddsmithError, OddsmithWarning
from oddsmith.notices import command_spelling, showing_progress

T = TypeVar("T")

_MISTAKE, _CLOSED_PIPE = 2, 141
_COMPILING = "Compiling for this machine, which takes a few seconds."
_KEPT = "Later runs reuse the result."
_NOT_KEPT = "To keep the result for later runs, set NUMBA_CACHE_DIR to a folder that you can write."


class _Voice:
    """Standard error. Notes wait for the results, so that they are what is left on the screen."""

    def __init__(self) -> None:
        self.warnings: dict[str, None] = {}
        self.notes: list[str] = []
        self.status: Any = None
        self.ending = 0  # The exit status of a command that makes no mistake.
        self.stack = ExitStack()  # What is undone when the command ends.

    def say(self, line: str) -> None:
        from oddsmith.document.formats import printable

        self.pause()
        print(printable(line), file=sys.stderr, flush=True)

    def progress(self, message: str) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        from oddsmith.document.formats import printable

        text = Text(printable(message), no_wrap=True, overflow="ellipsis")
        if self.status is None:
            self.status = Live(
                Spinner("line"), console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self.status.start()
        self.status.update(Spinner("line", text))

    def pause(self) -> None:
        """Take the progress line off the screen."""
        if self.status is not None:
            self.status.stop()
            self.status = None


_voice = _Voice()


def note(line: str) -> None:
    _voice.notes.append(line)


def end_with(status: int) -> None:
    _voice.ending = status


def leave_unsaid(notes: Iterable[str]) -> None:
    """Drop from the warnings so far each sentence that the result holds itself."""
    from oddsmith.inference.notes import unsaid

    said = list(notes)
    _voice.warnings = {
        rest if rest == text else f"Further to the summary's notes: {rest}": None
        for text in _voice.warnings
        for rest in unsaid([text], said)
    }


def print_result(result: Any, as_json: bool = False) -> None:
    """Print a result's own text, or else its `to_dict` as strict JSON, with the warnings."""
    from oddsmith.document.results import plain

    if as_json:
        content = plain(result.to_dict() | {"warnings": list(_voice.warnings)})
        result = json.dumps(content, indent=2, allow_nan=False)
    _voice.pause()
    print(result, flush=True)


def between_progress(results: Iterable[T]) -> Iterator[T]:
    """The same results, with no progress line on the screen while one is printed."""
    for result in results:
        _voice.pause()
        yield result


def announce_compiling() -> None:
    """From now until the command ends, say once why it waits for the compiler."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, compiling: Any) -> None:
            if not self.said:
                self.said = True
                kept = compiling.data["dispatcher"].stats.cache_path
                _voice.say(f"{_COMPILING} {_KEPT if kept else _NOT_KEPT}")

        def on_end(self, _: object) -> None:
            pass

    _voice.stack.enter_context(event.install_listener("numba:compile", Announcer()))


@contextmanager
def conversation() -> Iterator[None]:
    """Around a command: a user's mistake ends it with a message and status 2, and no traceback."""
    status = 0
    try:
        with _listening():
            yield
            sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        status, _voice.notes = _CLOSED_PIPE, []
    except (OddsmithError, MemoryError, OSError) as error:
        status = _MISTAKE
        note(f"Error: {_cause(error)}")
    lines = [*(f"Warning: {text}" for text in _voice.warnings), *_voice.notes]
    for line in ["", *lines] if lines and not status and sys.stdout.isatty() else lines:
        _voice.say(line)
    if status or _voice.ending:
        raise typer.Exit(status or _voice.ending)


def _cause(error: Exception) -> str:
    if isinstance(error, OddsmithError):
        return str(error)
    if not isinstance(error, OSError):
        return "There is not enough memory. Use fewer rows or columns, or a larger machine."
    _discard_output()
    return f"{error.filename or 'Cannot write the output'}: {error.strerror or error}."


@contextmanager
def _listening() -> Iterator[None]:
    _voice.warnings, _voice.notes, _voice.ending = {}, [], 0
    with _voice.stack as stack:
        stack.callback(_voice.pause)
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", OddsmithWarning)
        warnings.showwarning = lambda message, *_, **__: _voice.warnings.setdefault(str(message))
        stack.enter_context(command_spelling())
        stack.enter_context(showing_progress(_voice.progress if sys.stderr.isatty() else None))
        yield


def _discard_output() -> None:
    """Python flushes standard output again as it exits, which must not fail aloud."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
