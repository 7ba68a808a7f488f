"""The additive model's options, as they are typed."""

from collections.abc import Sequence

from oddsmith.errors import ParameterError

_SIGNS = {"1": 1, "+1": 1, "up": 1, "-1": -1, "down": -1}


def interactions_of(typed: Sequence[str] | None) -> str | int | list[list[str]]:
    items = _items(typed)
    if not items or items == ["auto"]:
        return "auto"
    if len(items) == 1 and items[0].isdecimal():
        return int(items[0])
    pairs = [[name.strip() for name in item.split(":")] for item in items]
    if any(len(pair) != 2 for pair in pairs):
        raise ParameterError(
            f"--interactions takes auto, a number, or pairs like age:sex, not `{','.join(items)}`."
        )
    return pairs


def monotone_of(typed: Sequence[str] | None) -> dict[str, int] | None:
    signs = {}
    for item in _items(typed):
        name, _, sign = item.rpartition("=")
        if not name or sign.strip().lower() not in _SIGNS:
            raise ParameterError(f"--monotone takes COL=1 or COL=-1, not `{item}`.")
        signs[name.strip()] = _SIGNS[sign.strip().lower()]
    return signs or None


def _items(typed: Sequence[str] | None) -> list[str]:
    return [item.strip() for text in typed or () for item in text.split(",") if item.strip()]
