"""Value labels: whether a labelled column is a category, and which of its codes are no numbers.

Stata, SPSS and SAS store both categories and quantities as numbers with labels. Only a category
has a label for nearly every value.
"""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith.errors import DataError
from oddsmith.io.columns import Column, Words, spell
from oddsmith.notices import option
from oddsmith.typedefs import Floats

_PHRASE = (
    r"(?:refus\w*|declined|missing|unknown|inapp?(?:licable)?|skipped|omitted|non-?response"
    r"|(?:do not|don\W?t|does not|doesn\W?t) (?:know|apply)|prefer not|no (?:answer|response)"
    r"|not (?:sure|known|applicable|answered|asked|ascertained|available|stated|reported"
    r"|recorded|in universe))\b"
)
_MENTION = re.compile(rf"(?i)\b{_PHRASE}")
_NO_ANSWER = re.compile(
    rf"(?i)^\W*(?:\d+\W+)?(?:{_PHRASE}(?: to \w+| data| values?)?\s*(?:$|[^\w\s])"
    r"|(?:dk|na|n/a|dk/na|iap|niu)\W*$)"
)
_USUAL_GAP = re.compile(r"9+[5-9]|([678])\1+")
_SHORT_GAPS = (7, 8, 9)


@dataclass(frozen=True)
class ValueLabels:
    """Of a column of codes. Which codes are gaps follows from the labels alone, so that a file of
    one row is read as the training file was."""

    labels: Mapping[Any, str]
    levels: Mapping[Any, str]  # Of every code that has a label or occurs, in order.
    is_category: bool
    gaps: tuple[Any, ...] = ()  # Among numbers, these say that there was no answer.
    doubtful: tuple[Any, ...] = ()  # These look like such codes, but their labels do not say.

    @classmethod
    def of(cls, labels: Mapping[Any, str], present: Collection[Any]) -> Self:
        levels = {code: labels.get(code) or spell(code) for code in sorted({*labels, *present})}
        bare = [code for code in present if code not in labels and code != ""]
        if isinstance(next(iter(labels)), str):
            return cls(labels, levels, len(bare) <= len(labels))
        gaps = tuple(code for code in labels if _says_no_answer(code, labels))
        others = [code for code in labels if code not in gaps]
        doubtful = tuple(code for code in others if _looks_like_a_gap(code, labels, bare))
        named = [code for code in others if code in present and code not in doubtful]
        # Values between the labelled ones are the mark of a scale, so they count twice.
        low, high = min(named, default=0), max(named, default=0)
        against = len(bare) + sum(low < code < high for code in bare)
        return cls(labels, levels, not bare or len(named) > against, gaps, doubtful)

    def __or__(self, later: Self) -> Self:
        """Of a column of several files."""
        return replace(
            self,
            labels={**later.labels, **self.labels},
            levels={**later.levels, **self.levels},
            gaps=self.gaps + later.gaps,
            doubtful=self.doubtful + later.doubtful,
        )

    @property
    def are_numbers(self) -> bool:
        return not isinstance(next(iter(self.labels)), str)

    def as_levels(self, codes: pl.Series) -> pl.Series:
        if codes.dtype == pl.Null:
            return codes
        levels = pl.Enum(list(dict.fromkeys(self.levels.values())))
        known = pl.Series(list(self.levels), strict=False)
        words = list(self.levels.values())
        return codes.cast(known.dtype).replace_strict(known, words, return_dtype=levels)

    def as_values(self, codes: pl.Series) -> pl.Series:
        """As a fit takes them."""
        if self.is_category:
            return self.as_levels(codes)
        if not self.are_numbers:
            return self.as_levels(codes).cast(pl.String)
        if not self.gaps:
            return codes
        return codes.set(codes.cast(pl.Float64).is_in([*map(float, self.gaps)]), None)

    def cleaned(self, column: Column, markers: Sequence[str], name: str) -> Column:
        """A missing-value marker may be a code or its label."""
        marked = [c for c, text in self.labels.items() if text in markers or spell(c) in markers]
        if isinstance(column, Words):
            blank = {self.labels[code] for code in marked}
            return column.without(np.array([text in blank for text in column.spellings], bool))
        if marked:
            values = np.where(np.isin(column.values, marked), np.nan, column.values)
            column = replace(column, values=values)
        self._refuse_doubtful(column.values, name)
        return column

    def numbers(self, words: Words, name: str) -> Floats:
        """Each row's code, for a model that takes the column as numbers."""
        codes = {text: np.nan if code in self.gaps else code for code, text in self.levels.items()}
        by_spelling = [codes.get(text, np.nan) for text in words.spellings]
        values = words.by_row(by_spelling, np.nan, np.float64)
        self._refuse_doubtful(values, name)
        return values

    def _refuse_doubtful(self, values: Floats, name: str) -> None:
        for code in self.doubtful:
            if (values == code).any():
                label = self.labels[code]
                marker = spell(code) if "," in label else shlex.quote(label)
                gap = option(f"DataFile(path, na=[{label!r}])", f"--na={marker}")
                number = option("DataFile(path, value_labels=False)", "--no-value-labels")
                raise DataError(
                    f"`{name}` holds numbers, but {spell(code)} is labelled `{label}`, and may be "
                    f"no quantity. Read it as a gap with {gap}, or all codes as numbers with "
                    f"{number}."
                )


def _says_no_answer(code: float, labels: Mapping[Any, str]) -> bool:
    """As "Refused" does, but not 0 = "No teeth missing" or -5 = "Declined a lot"."""
    if _NO_ANSWER.match(labels[code]):
        return True
    return _MENTION.search(labels[code]) is not None and _is_usual_gap(code, labels)


def _is_usual_gap(code: float, labels: Mapping[Any, str]) -> bool:
    """As -1, 99 and 888 are, but not the -5 of a scale that ends at 5."""
    is_negative = code < 0 and (-code not in labels or code <= -7)
    return is_negative or _USUAL_GAP.fullmatch(spell(abs(code))) is not None


def _looks_like_a_gap(code: float, labels: Mapping[Any, str], bare: Sequence[float]) -> bool:
    """By its code or its words, unless the label restates the number, as in "99 or older"."""
    digits = spell(abs(code))
    if digits in re.findall(r"\d+", re.sub(r"^\W*\d+(?:[.:)\]]| [-=]) *(?=\D)", "", labels[code])):
        return False
    if code > 1 and _MENTION.search(labels[code]):
        return True
    if code in _SHORT_GAPS:  # Unless it is the end of a scale.
        is_end = code == max(labels) and sum(other < min(_SHORT_GAPS) for other in labels) == 1
        return len(bare) > 2 and max(bare) < code - 1 and not is_end
    return _is_usual_gap(code, labels)
