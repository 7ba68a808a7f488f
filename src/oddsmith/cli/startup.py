"""Loading the numerical libraries takes as long as reading a large file, so both go at once."""

import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from oddsmith.cli import console
from oddsmith.io.style import FileStyle
from oddsmith.notices import collecting, warn_again

if TYPE_CHECKING:
    from oddsmith.io.data_file import DataFile
    from oddsmith.models.model import Fit, Model


def start(*modules: str, reading: "DataFile | None" = None, numba: bool = True) -> None:
    """Import these modules of oddsmith and start Numba, while the file is read."""
    # An import may silence all warnings for a moment, so the reader's are held until the end.
    with ThreadPoolExecutor(1) as background, collecting() as notices:
        loaded = background.submit(_load, modules, numba)
        if reading is not None and not reading.is_streamed:
            _ = reading.table
        loaded.result()
    if not gc.isenabled():  # `main` paused it for the imports, and they hold no garbage.
        gc.freeze()
        gc.enable()
    warn_again(notices)
    console.announce_compiling()


def start_with_model(
    path: str, *modules: str, reading: "DataFile | None" = None, numba: bool = True
) -> "Model[Fit]":
    """As `start`. A file that is no model is refused before any data is read."""
    from oddsmith.storage.envelope import read_document

    content = read_document(path)
    if reading is not None:
        reading._expect(_file_style(content))
    start("storage.model_file", *modules, reading=reading, numba=numba)
    from oddsmith.storage.model_file import saved_in

    return saved_in(content, path)[0]


def _file_style(content: dict[str, Any]) -> FileStyle | None:
    """Ahead of the model, whose modules load while the file is read. Its check names any fault."""
    import msgspec

    with suppress(LookupError, TypeError, msgspec.ValidationError):
        return msgspec.convert(content["model"]["schema"]["file_style"], FileStyle)
    return None


def _load(modules: tuple[str, ...], numba: bool) -> None:
    from oddsmith.kernels.compiled import warm_up

    if numba:
        warm_up()
    for module in modules:
        import_module(f"oddsmith.{module}")
