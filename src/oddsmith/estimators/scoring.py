"""The methods that give a result for each row: lazy if X is a Dask collection, and else scored
without compiling if the rows are few."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar

from oddsmith.io.inputs import Inputs, is_dask
from oddsmith.io.parts import Part
from oddsmith.kernels.few_rows import is_scoring
from oddsmith.models.gross_shifts import unwatched

M = TypeVar("M", bound=Callable[..., Any])


def scoring_method(method: M) -> M:
    @wraps(method)
    def either(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if not is_dask(X):
            # As `scoring` does, whose call would show in one row's time.
            token = is_scoring.set(True)
            try:
                return method(self, X, *args, **options)
            finally:
                is_scoring.reset(token)
        from oddsmith.io.cluster.lazy import lazily

        model = copy(self)  # A later `fit` must not change what has been asked for.
        if hasattr(model, "n_jobs"):
            model.n_jobs = 1  # Dask runs the partitions side by side.
        inputs = Inputs(X, offset=options.pop("offset", None))
        return lazily(partial(_on_partition, model, method.__name__, args, options), inputs)

    return either  # type: ignore[return-value]


def _on_partition(model: Any, name: str, args: Any, options: Any, part: Part) -> Any:
    inputs = part.inputs
    offset = {} if inputs.offset is None else {"offset": inputs.offset}
    with unwatched():  # A partition of sorted rows is unlike the whole.
        return getattr(model, name)(inputs.X, *args, **options, **offset)
