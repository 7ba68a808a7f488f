"""How deep code speaks to the user: warnings, progress, and the spelling of options.

The listeners are context variables, so fits on different threads do not hear each other.
"""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar

from oddsmith.errors import DataWarning, OddsmithWarning

T = TypeVar("T")

_collector: ContextVar[list[OddsmithWarning] | None] = ContextVar("collector", default=None)
_progress: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)
_in_command: ContextVar[bool] = ContextVar("in_command", default=False)
# For each line of the user's code: the warning filters, and the topics that it was warned of.
_told: dict[tuple[str, int], tuple[tuple[object, ...], frozenset[object]]] = {}


class Recurring(str):
    """A message that every request to a service could bring.

    Python shows a warning once for each text and line, but forgets whenever any library enters
    `catch_warnings`. This is shown once for each topic and line, unless a filter says "always" or
    "error".
    """

    @property
    def topics(self) -> Iterable[object]:
        return [str(self)]


def warn(message: object, category: type[OddsmithWarning] = DataWarning) -> None:
    """Give a warning that points at the user's own line, unless warnings are being collected.

    A message that holds counts is an object that adds, so that data in parts can warn once. One
    that has `topics` is treated as `Recurring`.
    """
    collected = _collector.get()
    if collected is not None:
        collected.append(category(message))
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("oddsmith.", "sklearn.")):
        frame, level = frame.f_back, level + 1
    if frame is None or not (topics := frozenset(getattr(message, "topics", ()))):
        warnings.warn(str(message), category, stacklevel=level)
        return
    place = frame.f_code.co_filename, frame.f_lineno
    filters, told = _told.get(place, ((), frozenset()))
    told = told if filters == tuple(warnings.filters) else frozenset()
    if not topics <= told:
        registry: dict[Any, Any] = {}
        warnings.warn_explicit(
            str(message), category, *place, frame.f_globals.get("__name__"), registry
        )
        if registry.keys() - {"version"}:  # The filters say not to show it again.
            _told[place] = tuple(warnings.filters), told | topics


def warn_again(collected: Iterable[OddsmithWarning]) -> None:
    """Give warnings that were held back by `collecting`."""
    for warning in collected:
        warn(warning.args[0], type(warning))


def progress(message: str, *values: object) -> None:
    """Say what is under way, if anyone listens. Only then are any `values` formatted into it."""
    if listener := _progress.get():
        listener(message.format(*values) if values else message)


def option(in_python: str, in_command: str) -> str:
    """An option as the user would type it: `option("firth=True", "--firth")`."""
    return in_command if _in_command.get() else in_python


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def collecting() -> Iterator[list[OddsmithWarning]]:
    """Gather warnings in a list instead of giving them."""
    collected: list[OddsmithWarning] = []
    with _setting(_collector, collected):
        yield collected


def showing_progress(listener: Callable[[str], None] | None) -> AbstractContextManager[None]:
    return _setting(_progress, listener)


def command_spelling() -> AbstractContextManager[None]:
    """Make messages name options as the command spells them."""
    return _setting(_in_command, True)
