"""The options of `fit` that ask for more tables from the summary."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from oddsmith.cli import console
from oddsmith.cli.options import flag
from oddsmith.errors import ParameterError

if TYPE_CHECKING:
    from oddsmith.inference.logistic.summary import Summary
    from oddsmith.present.overview import Extra

_PANEL = "Tables"
_WRITERS = {".md": "to_markdown", ".html": "to_html", ".csv": "to_csv", ".txt": "__str__"}
_NEEDS = {
    "per": ("table",),
    "by": ("risks", "effects"),
    "at": ("table", "risks", "effects", "curve"),
    "against": ("contrast",),
}
_PAGE = '<!doctype html>\n<meta charset="utf-8">\n<title>Odds ratios</title>\n'


@dataclass(frozen=True)
class TableFlags:
    table: Annotated[
        str | None,
        flag(
            "FILE",
            "Crude and adjusted odds ratios for a paper: .md, .html, .csv, .txt, or - to print.",
            panel=_PANEL,
        ),
    ] = None
    per: Annotated[
        list[str] | None, flag("COL=N", "A unit in that table, as in age=10.", panel=_PANEL)
    ] = None
    risks: Annotated[
        list[str] | None, flag("COL", "Standardised risks along this column.", panel=_PANEL)
    ] = None
    effects: Annotated[
        Literal["difference", "ratio"] | None,
        flag("SCALE", "Each column's risk difference or ratio.", panel=_PANEL),
    ] = None
    curve: Annotated[
        list[str] | None, flag("COL", "Odds ratios along this column.", panel=_PANEL)
    ] = None
    by: Annotated[
        str | None, flag("COL", "Risks and effects for each group.", "--by", panel=_PANEL)
    ] = None
    at: Annotated[
        list[str] | None,
        flag("COL=A,B", "Values to set a column to, as in age=50,70.", "--at", panel=_PANEL),
    ] = None
    contrast: Annotated[
        str | None, flag("ROW", "The odds ratio of a row, such as age=70,sex=f.", panel=_PANEL)
    ] = None
    against: Annotated[
        str | None, flag("ROW", "The row to compare with. By default a typical one.", panel=_PANEL)
    ] = None
    covariance: Annotated[
        bool, flag(None, "The estimates' covariance.", "--covariance", panel=_PANEL)
    ] = False

    @property
    def path(self) -> str | None:
        return None if self.table == "-" else self.table

    def check(self) -> None:
        for name, others in _NEEDS.items():
            if getattr(self, name) and not any(getattr(self, other) for other in others):
                raise ParameterError(f"--{name} needs --{' or --'.join(others)}. Add one.")
        if self.path is not None and Path(self.path).suffix.lower() not in _WRITERS:
            raise ParameterError(
                f"--table writes {', '.join(_WRITERS)}, not `{self.path}`. Choose another name, "
                "or - to print it."
            )

    def made(self, summary: "Summary | None") -> list["Extra"]:
        """The tables to print. One that has a file is written to it."""
        if not (asked := [each.name for each in fields(self) if getattr(self, each.name)]):
            return []
        if summary is None or not hasattr(summary, "ratios"):
            raise ParameterError(
                f"--{asked[0]} needs the summary of a logistic model. Leave it out, or change "
                "--model; for weights of no clear kind, add --weight-kind."
            )
        return list(self._tables(summary))

    def _tables(self, summary: "Summary") -> Iterator["Extra"]:
        import polars as pl

        from oddsmith.present.overview import Extra

        given = _pairs(summary, "--at", self.at or [])
        at = {name: _values(summary, name, text) for name, text in given.items()}
        if self.contrast:
            rows = {"--contrast": [self.contrast], "--against": [*filter(None, [self.against])]}
            found = summary.contrast(*(_pairs(summary, *pair) for pair in rows.items()))
            lines = [{"class": k, **v} for k, v in found.items() if isinstance(v, dict)]
            title = f"Odds of {self.contrast}, against {self.against or 'a typical row'}"
            yield Extra("contrast", title, pl.DataFrame(lines or [dict(found)]).fill_nan(None))
        for name in self.curve or ():
            own, others = at.get(name), {k: v for k, v in at.items() if k != name}
            table = summary.curve(name, own, reference=own and own[0], at=others)
            yield Extra(f"curve of {name}", f"Odds ratios along {name}", table)
        for name in self.risks or ():
            table = summary.risks(name, by=self.by, at=at)
            yield Extra(f"risks of {name}", f"Standardised risks along {name}", table)
        if self.effects:
            table = summary.effects(self.effects, self.by, at)
            yield Extra("effects", f"Risk {self.effects}s", table)
        if self.covariance:
            table = summary.covariance
            yield Extra("covariance", "Covariance, with rows in the columns' order", table)
        if self.table:
            per = {k: _unit(v) for k, v in _pairs(summary, "--per", self.per or []).items()}
            paper = summary.table(per, at=at)
            if self.path is None:
                yield Extra("table", "Odds ratios", paper, paper.notes[:1])
            else:
                _write(paper, self.path)


def _write(table: Any, path: str) -> None:
    from oddsmith.storage.output import write_whole

    suffix = Path(path).suffix.lower()
    text = getattr(table, _WRITERS[suffix])().rstrip("\n") + "\n"
    write_whole(path, _PAGE * (suffix == ".html") + text)
    console.note(f"Wrote the table to {path}")


def _pairs(summary: "Summary", option: str, typed: list[str]) -> dict[str, Any]:
    """The parts of "a=1,b=x". A name or a value may hold a comma or an equals sign itself."""
    known, found = summary.ratios.known, {}
    names = "|".join(map(re.escape, sorted(known.features, key=len, reverse=True)))
    for text in typed:
        first, *rest = re.split(rf"(?:^|,)\s*({names})\s*=", text)
        if first or not rest:
            if "=" in first:
                known.feature(first.partition("=")[0])  # Names the closest column.
            raise ParameterError(f"{option} needs COLUMN=VALUE, not `{text}`.")
        for name, value in zip(rest[::2], rest[1::2], strict=True):
            if name in found:
                raise ParameterError(f"In {option}, `{name}` is given twice. Keep one.")
            found[name] = value.strip()
    return found


def _values(summary: "Summary", name: str, text: str) -> list[str]:
    levels = getattr(summary.ratios.known.features[name], "levels", ())
    return [text] if text in levels else [value.strip() for value in text.split(",")]


def _unit(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ParameterError(f"--per needs a number, as in age=10, not `{text}`.") from None
