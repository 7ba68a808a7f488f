"""The envelope of a model file: JSON text with a format, a version and a checksum."""

import hashlib
import json
from typing import Any

from oddsmith import __version__
from oddsmith.errors import ModelFileError
from oddsmith.storage.output import PathLike, as_path, write_whole

FORMAT = "oddsmith model"
VERSION = 1
MOST_BYTES = 1 << 30
MOST_VALUES = 20_000_000  # Parsed JSON takes many times the memory of its text.

_WAY_OUT = "Restore it from a copy, or fit the model again."
_HEAD_BYTES = 1 << 12


def write_document(content: dict[str, Any], path: PathLike) -> None:
    head = {"format": FORMAT, "version": VERSION, "written_by": f"oddsmith {__version__}"}
    document = head | {"checksum": checksum(head | content)} | content
    data = f"{_laid_out(document)}\n".encode(errors="backslashreplace")
    _check_size(path, len(data), data)
    write_whole(path, data)


def read_document(path: PathLike) -> dict[str, Any]:
    """The content of a file that is ours, of this version, and as it was written."""
    data = _read_bytes(path)
    try:
        document = json.loads(data)
        is_ours = isinstance(document, dict) and document.get("format") == FORMAT
        intact = is_ours and document.get("checksum") == checksum(document)
    except RecursionError:
        raise _foreign(path, "it is nested too deeply") from None
    except ValueError as error:
        if FORMAT.encode() in data[:_HEAD_BYTES]:
            raise damaged(path, f"it is cut short or is not valid JSON ({error})") from None
        raise _foreign(path, "it is not JSON" if data else "it is empty") from None
    if not is_ours:
        raise _foreign(path, f'it lacks "format": "{FORMAT}"')
    if type(version := document.get("version")) is not int or version < 1:
        raise damaged(path, "it has no valid version")
    if version > VERSION:
        raise ModelFileError(
            f"`{path}` is in format version {version}, from a newer oddsmith, and this release "
            f"reads version {VERSION}. Upgrade oddsmith."
        )
    if not intact:
        raise damaged(path, "its checksum does not match, so it was edited after it was saved")
    return {
        k: v
        for k, v in document.items()
        if k not in ("format", "version", "written_by", "checksum")
    }


def checksum(document: dict[str, Any]) -> str:
    """A digest of the values, which spacing, line ends and the order of keys do not change."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"


def damaged(path: PathLike, fault: object) -> ModelFileError:
    return ModelFileError(f"The model file `{path}` is damaged: {fault}. {_WAY_OUT}")


def _foreign(path: PathLike, fault: str) -> ModelFileError:
    return ModelFileError(
        f"`{path}` is not an oddsmith model file: {fault}. Give a file that was written by "
        "`oddsmith fit -o` or `oddsmith.save`."
    )


def _read_bytes(path: PathLike) -> bytes:
    source, data = as_path(path), bytearray()
    try:
        _check_size(path, source.stat().st_size)
        with source.open("rb") as file:  # In pieces, because a pipe has no size to check.
            while len(data) <= MOST_BYTES and (piece := file.read(1 << 20)):
                data += piece
    except OSError as error:
        raise ModelFileError(
            f"Cannot read the model file `{path}`: {error.strerror or error}. Check the path."
        ) from error
    _check_size(path, len(data), data)
    return bytes(data)


def _check_size(path: PathLike, size: int, data: bytes | bytearray = b"") -> None:
    if size > MOST_BYTES or sum(map(data.count, (b",", b"[", b"{"))) > MOST_VALUES:
        raise ModelFileError(
            f"`{path}` is too large for a model file: the limits are {MOST_BYTES >> 30} GiB and "
            f"{MOST_VALUES:,} values. Check the path, or fit a model with fewer terms."
        )


def _laid_out(value: Any, indent: str = "") -> str:
    """Indented JSON, with each list of plain values and each short object on one line."""
    is_object = isinstance(value, dict)
    if not (
        is_object or (isinstance(value, list) and any(isinstance(v, list | dict) for v in value))
    ):
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    inner = indent + "  "
    if is_object:
        items = [f"{_laid_out(key)}: {_laid_out(item, inner)}" for key, item in value.items()]
    else:
        items = [_laid_out(item, inner) for item in value]
    opening, closing = "{}" if is_object else "[]"
    if sum(map(len, items)) < 60 and not any("\n" in item for item in items):
        return opening + ", ".join(items) + closing
    return f"{opening}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{closing}"
