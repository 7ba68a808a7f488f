"""The two forms in which a column is held, whatever library it came from."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.errors import DataTypeError
from oddsmith.forks import polars_lost
from oddsmith.io.order import declared_order
from oddsmith.typedefs import Floats, Indices, Labels, Mask

_SHORT = 64  # Rows. Up to here a Python loop beats a call into Polars or pandas.
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Numbers:
    """Numbers, with NaN for a missing value. Dates are days since 1970, and durations are days."""

    values: NDArray[Any]
    source: Literal["number", "whole", "date"] = "number"

    @cached_property
    @np.errstate(invalid="ignore", over="ignore")
    def total(self) -> float:
        """The sum, which is finite only if every value is."""
        return float(np.add.reduce(self.values, None, np.float64))

    @property
    def missing(self) -> Mask | None:
        return None if self.values.dtype.kind != "f" or self.total == self.total else self._gaps

    @cached_property
    def _gaps(self) -> Mask | None:
        return any_of(np.isnan(self.values))

    def take(self, rows: Indices) -> Self:
        return replace(self, values=self.values.take(rows))


@dataclass(frozen=True)
class Words:
    """Each row's position among the spellings, or −1 if missing. Some spellings may be unused."""

    codes: Indices
    spellings: pl.Series
    source: Literal["text", "category", "ordered", "boolean", "number"] = "text"
    labels: Labels | None = None  # What the spellings stand for, where that is not Python text.

    def take(self, rows: Indices) -> Self:
        return replace(self, codes=self.codes.take(rows))

    def by_row(
        self, by_spelling: Sequence[object] | NDArray[Any], if_missing: object, dtype: type[Any]
    ) -> NDArray[Any]:
        """One value a row, from one value a spelling."""
        lookup = np.empty(len(by_spelling) + 1, dtype)
        lookup[:-1], lookup[-1] = by_spelling, if_missing
        return lookup.take(self.codes)

    def without(self, blank: Mask) -> Self:
        """With these spellings as missing values."""
        if not np.count_nonzero(blank):
            return self
        codes = np.where(blank, -1, np.arange(len(blank)))
        return replace(self, codes=self.by_row(codes, -1, np.int32))

    def counts(self, weight: Floats | None = None) -> NDArray[Any]:
        """The rows, or the weight, of each spelling."""
        return np.bincount(self.codes + 1, weight, len(self.spellings) + 1)[1:]


Column: TypeAlias = Numbers | Words


def any_of(mask: Mask) -> Mask | None:
    return mask if mask.any() else None


def spell(value: object) -> str:
    """A value as a level's name: 2.0 is "2"."""
    if isinstance(value, float | np.floating):
        whole = value.is_integer() and abs(float(value)) < 1e18
        return str(int(value)) if whole else str(value)
    return str(value)


def as_words(column: Column) -> Words:
    """A column as levels, even if it holds numbers."""
    if isinstance(column, Words):
        return column
    distinct = np.unique(column.values)
    distinct = distinct[distinct == distinct]
    codes = np.searchsorted(distinct, column.values)
    codes[codes == len(distinct)] = -1
    if column.source == "date":
        moments = np.round(distinct * 86_400e3).astype("datetime64[ms]")
        spellings = np.datetime_as_string(moments, unit="auto").tolist()
        return Words(codes, _text(spellings), "category", moments)
    return Words(codes, _text([spell(value) for value in distinct]), "number", distinct)


def column_of(vector: object, name: str) -> Column:
    """A Polars or pandas series, or anything that NumPy reads, as a column."""
    if type(vector) is np.ndarray:
        return _from_numpy(vector, name)
    if isinstance(vector, pl.Series):
        return _from_polars(vector, name)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(vector, pandas.Series | pandas.Index | pandas.Categorical):
        return _from_pandas(vector, name, pandas)
    return _from_numpy(np.asarray(vector), name)


def from_arrow(array: Any) -> pl.Series:
    """Polars would drop the order of a dictionary, so an ordered one becomes an Enum. It also lacks
    256-bit decimals, and time zones such as +05:30."""
    if str(array.type).startswith("decimal256"):
        array = array.cast("float64")
    elif re.fullmatch(r"[-+]\d\d:?(?!00)\d\d", getattr(array.type, "tz", None) or ""):
        array = array.cast(sys.modules["pyarrow"].timestamp(array.type.unit, "UTC"))
    if not (order := declared_order(array)):
        return pl.Series(array)
    text = pl.Series(array.cast(array.type.value_type)).cast(pl.String)
    return text.cast(pl.Enum(pl.Series(order).cast(pl.String)))


def _text(spellings: Sequence[object] | NDArray[np.str_]) -> pl.Series:
    return pl.Series(spellings, dtype=pl.String)


def _booleans(codes: Indices) -> Words:
    return Words(codes, _text(["False", "True"]), "boolean", np.array([False, True]))


def _from_numpy(values: NDArray[Any], name: str) -> Column:
    kind = values.dtype.kind
    if kind in "iuf":
        return Numbers(values)
    if kind == "b":
        return _booleans(values.astype(np.int8))
    if kind == "M":
        return Numbers((values.astype("datetime64[us]") - np.datetime64(0, "us")) / _DAY, "date")
    if kind == "m":
        return Numbers(values / _DAY)
    if kind in "US":
        words = _from_text(_text(values.astype(str)))
        return replace(words, labels=np.array(words.spellings.to_list(), values.dtype))
    if kind in "OT":
        return _from_objects(*_factorize(values.tolist(), name))
    raise _unusable(name, values.dtype)


def _factorize(values: list[object], name: str) -> tuple[Indices, list[object]]:
    seen: dict[object, int] = {}
    try:
        codes = [seen.setdefault(value, len(seen)) for value in values]
    except TypeError as error:
        raise _unusable(name, "lists or other collections") from error
    return np.array(codes, np.intp), list(seen)


def _is_missing(value: object) -> bool:
    return value is None or str(value != value) != "False"  # pandas.NA is not even unequal.


def _from_objects(codes: Indices, distinct: list[object]) -> Column:
    """Python objects are taken for what they all are: booleans, numbers, or else text."""
    if all(type(value) is str for value in distinct):
        return Words(codes, _text(distinct))
    present = np.array([not _is_missing(value) for value in distinct])
    codes = np.append(np.where(present, present.cumsum() - 1, -1), -1).take(codes)
    distinct = [value for value, known in zip(distinct, present, strict=True) if known]
    words = Words(codes, _text([spell(value) for value in distinct]))
    if all(isinstance(value, str) for value in distinct):
        return words
    if all(isinstance(value, bool | np.bool_) for value in distinct):
        return _booleans(words.by_row(distinct, -1, np.int8))
    if all(isinstance(value, Real) or type(value).__name__ == "Decimal" for value in distinct):
        whole = all(isinstance(value, int | np.integer) for value in distinct)
        return Numbers(words.by_row(distinct, np.nan, np.float64), "whole" if whole else "number")
    return replace(words, labels=np.fromiter(distinct, object, len(distinct)))


def _from_pandas(series: Any, name: str, pandas: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        labels = dtype.categories.to_numpy()
        codes = getattr(series, "array", series).codes.astype(np.int32)
        spellings = _text([label if type(label) is str else spell(label) for label in labels])
        return Words(codes, spellings, "ordered" if dtype.ordered else "category", labels)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(series.to_numpy(), name)
    if isinstance(dtype, pandas.ArrowDtype):
        return _from_polars(from_arrow(series.array.__arrow_array__()), name)
    if dtype.kind in "iuf":
        if not series.hasnans:
            return Numbers(np.asarray(series.to_numpy()))
        values = series.to_numpy(np.float64, na_value=np.nan)
        return Numbers(values, "number" if dtype.kind == "f" else "whole")
    if dtype.kind == "M":
        return _from_numpy(series.array.tz_convert(None).to_numpy(), name)
    if isinstance(dtype, pandas.PeriodDtype):
        return _from_numpy(series.array.to_timestamp().to_numpy(), name)
    if len(series) <= _SHORT:
        return _from_objects(*_factorize(series.tolist(), name))
    try:
        codes, distinct = series.factorize()
    except TypeError as error:
        raise _unusable(name, "lists or other collections") from error
    return _from_objects(codes, distinct.tolist())


def _from_polars(series: pl.Series, name: str) -> Column:
    dtype = series.dtype
    if dtype.is_float():
        return Numbers(series.to_numpy())
    if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
        values = series.cast(pl.Float64) if series.has_nulls() else series
        return Numbers(values.to_numpy(), "whole")
    if dtype == pl.String:
        return _from_text(series)
    if dtype.is_numeric() or dtype == pl.Null:
        return Numbers(series.cast(pl.Float64).to_numpy())
    if dtype == pl.Boolean:
        return _booleans(_codes(series))
    if isinstance(dtype, pl.Enum):
        return Words(_codes(series), dtype.categories, "ordered")
    if dtype == pl.Categorical:
        return replace(_from_text(series.cast(pl.String)), source="category")
    if dtype == pl.Time:
        return _from_polars(series.cast(pl.Duration("us")), name)
    if dtype.is_temporal():
        return _from_numpy(series.to_numpy(), name)
    raise _unusable(name, dtype)


def _from_text(series: pl.Series) -> Words:
    if len(series) <= _SHORT or polars_lost():
        seen: dict[str, int] = {}
        texts = series.to_list()
        found = [-1 if text is None else seen.setdefault(text, len(seen)) for text in texts]
        return Words(np.array(found, np.intp), _text(list(seen)))
    spellings = pl.Categories.random()  # Its own, so that codes count from 0.
    coded = series.cast(pl.Categorical(spellings))  # Polars forgets them once no series holds them.
    codes = _codes(coded)
    return Words(codes, _text([str(spellings[code]) for code in range(codes.max() + 1)]))


def _codes(series: pl.Series) -> Indices:
    codes = series.to_physical().cast(pl.Int32).to_numpy()  # Floats, if there are nulls.
    return np.fmax(codes, -1).astype(np.int32) if series.has_nulls() else codes


def _unusable(name: str, what: object) -> DataTypeError:
    return DataTypeError(
        f"`{name}` holds {what}, not numbers, text, booleans or dates. Convert or remove it."
    )
