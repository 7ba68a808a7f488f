"""Operations on a series of text: by a Python loop, or by a Polars query if the series is long.

The loop is quicker on a few values, and is all that a forked process has. Patterns keep to the
syntax that both engines share.
"""

import re
import unicodedata
from collections.abc import Callable, Collection
from typing import Literal

import numpy as np
import polars as pl

from oddsmith.forks import polars_lost
from oddsmith.io.spelling import OUTER_SPACES
from oddsmith.typedefs import Mask

FEW_SPELLINGS = 1000


def by_loop(text: pl.Series) -> bool:
    return len(text) < FEW_SPELLINGS or polars_lost()


def trimmed(text: pl.Series) -> pl.Series:
    if by_loop(text):
        return _each(lambda value: value.strip(OUTER_SPACES), text)
    return text.str.strip_chars(OUTER_SPACES)


def folded(text: pl.Series) -> pl.Series:
    text = trimmed(text)
    return _each(str.lower, text) if by_loop(text) else text.str.to_lowercase()


def normalized(text: pl.Series, form: Literal["NFC", "NFKC"]) -> pl.Series:
    if by_loop(text):
        return _each(lambda value: unicodedata.normalize(form, value), text)
    is_ascii = text.str.len_bytes().sum() == text.str.len_chars().sum()
    return text if is_ascii else text.str.normalize(form)


def replaced(text: pl.Series, pattern: str, template: str) -> pl.Series:
    r"""Every match is replaced. In the template, \1 is the first group."""
    if by_loop(text):
        substitute = re.compile(pattern).sub
        return _each(lambda value: substitute(template, value), text)
    return text.str.replace_all(pattern, re.sub(r"\\(\d)", r"${\1}", template))


def matching(text: pl.Series, pattern: str) -> Mask:
    if by_loop(text):
        search = re.compile(pattern).search
        return np.array([search(value) is not None for value in text.to_list()], bool)
    return text.str.contains(pattern).to_numpy()


def among(text: pl.Series, values: Collection[str]) -> Mask:
    if by_loop(text):
        return np.array([value in values for value in text.to_list()], bool)
    return text.is_in(list(values)).fill_null(False).to_numpy()


def trims_to(text: pl.Series, values: Collection[str]) -> Mask:
    if by_loop(text):
        return np.array([value.strip(OUTER_SPACES) in values for value in text.to_list()], bool)
    return among(trimmed(text), values)


def groups(text: pl.Series, pattern: str) -> dict[str, pl.Series]:
    """What each named group matched, or null."""
    if not by_loop(text):
        return text.str.extract_groups(pattern).struct.unnest().to_dict()
    compiled = re.compile(pattern)
    found = [compiled.search(value) for value in text.to_list()]
    return {
        name: pl.Series([match and match[name] for match in found], dtype=pl.String)
        for name in compiled.groupindex
    }


def _each(change: Callable[[str], str], text: pl.Series) -> pl.Series:
    return pl.Series(list(map(change, text.to_list())), dtype=pl.String)
