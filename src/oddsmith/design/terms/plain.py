"""The terms that columns become without a formula."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from oddsmith.design.columns import Category, Feature, Values, union
from oddsmith.design.terms.term import CleanTable, Term


@dataclass(frozen=True)
class Linear(Term):
    """A number as it is."""

    column: str
    width = 1

    @property
    def name(self) -> str:
        return self.column

    def encode(self, rows: CleanTable) -> Iterable[Values]:
        return (rows.columns[self.column].values,)


@dataclass(frozen=True)
class Categorical(Term):
    """Treatment contrasts: an indicator for each level after the base. They stay as codes."""

    category: Category
    is_indicator = True

    @property
    def name(self) -> str:
        return self.category.name

    @property
    def names(self) -> Sequence[str]:
        return [f"{self.name}[{level}]" for level in self.category.levels[1:]]

    @property
    def width(self) -> int:
        return len(self.category.levels) - 1

    @property
    def shares(self) -> Sequence[float]:
        return self.category.shares

    def encode(self, rows: CleanTable) -> Iterable[Values]:
        return (rows.columns[self.name].values,)


@dataclass(frozen=True)
class MissingIndicator(Term):
    """1 where any of some columns is missing. In training, they were missing in the same rows."""

    marked: tuple[str, ...]
    is_indicator = True

    @property
    def name(self) -> str:
        return f"{self.marked[0]}[missing]"

    @property
    def columns(self) -> Sequence[str]:
        return self.marked

    def encode(self, rows: CleanTable) -> Iterable[Values]:
        return (union([rows.columns[name].missing for name in self.marked], rows.source.n_rows),)


@dataclass(frozen=True)
class ArrayColumns(Term):
    """All the columns of an array as one term, since there may be millions."""

    count: int
    name = "X"

    @property
    def names(self) -> Sequence[str]:
        return [f"x{index}" for index in range(self.count)]

    columns = names

    @property
    def width(self) -> int:
        return self.count

    def encode(self, rows: CleanTable) -> Iterable[Values]:
        return (column.values for column in rows.columns.values())


def plain_terms(
    features: Iterable[Feature], indicators: Iterable[MissingIndicator] = ()
) -> Iterator[Term]:
    """A term for each column. An indicator stands after the first column that it marks."""
    following = {term.marked[0]: term for term in indicators}
    for feature in features:
        name = feature.name
        yield Categorical(feature) if isinstance(feature, Category) else Linear(name)
        if name in following:
            yield following[name]
