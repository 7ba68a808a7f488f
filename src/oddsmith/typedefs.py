"""Names for the types that every layer passes around."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from os import PathLike
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.floating[Any]]  # float32 or float64, as the user gave it
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.int16]  # positions in the sorted classes
LinearMap: TypeAlias = Callable[[Floats], Floats]
Labels: TypeAlias = NDArray[Any]
Label: TypeAlias = Hashable  # A class, as the user names it.
ByClass: TypeAlias = Mapping[Any, float]  # Keyed by `Label`, which a mapping cannot say.
Priors: TypeAlias = ByClass | Iterable[float]


@runtime_checkable
class Splitter(Protocol):
    """A cross-validator of scikit-learn."""

    def split(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, /
    ) -> Iterable[tuple[Indices, Indices]]: ...


CrossValidation: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]


class Frame(Protocol):
    """A table of pandas, Polars, Arrow or Dask."""

    @property
    def columns(self) -> object: ...


class Shaped(Protocol):
    """A sparse matrix, a series or a Dask array."""

    @property
    def shape(self) -> object: ...


class Probabilistic(Protocol):
    """A classifier of any library."""

    @property
    def predict_proba(self) -> Callable[..., ArrayLike]: ...

    @property
    def classes_(self) -> ArrayLike: ...


# What users pass: X, a value for each row or a column's name, and costs by class or by pair.
Data: TypeAlias = ArrayLike | Shaped | Frame | PathLike[str]
Vector: TypeAlias = ArrayLike | Shaped
Costs: TypeAlias = Mapping[Any, float | str]  # A cost may be the name of a column.
Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"
