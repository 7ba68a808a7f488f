"""`screen`."""

from collections.abc import Sequence

import polars as pl

from oddsmith.design.settings import TermSettings
from oddsmith.io.inputs import Inputs
from oddsmith.kernels.threads import thread_count
from oddsmith.model_selection.screening import screen_inputs
from oddsmith.typedefs import Data, Vector


def screen(
    X: Data,
    y: Vector,
    *,
    sample_weight: Vector | None = None,
    trials: Vector | None = None,
    exclude: Sequence[str] | str = (),
    categorical: Sequence[str | int] | str = (),
    weight_kind: str = "auto",
) -> pl.DataFrame:
    """How well each column tells the classes apart by itself, and whether it does so too well.

    Parameters
    ----------
    X : array, table or path
    y : vector or column name
    sample_weight, trials : vector or column name, optional
    exclude, categorical, weight_kind : optional
        As in the estimators.

    Returns
    -------
    polars.DataFrame
        A row for each column that a model would read, with any suspects first: `column`, `auc`,
        `information_value`, `gaps` (their share), `gives_away`, and the `reason` for that.

    Examples
    --------
    >>> screen("examples/penguins.csv", "sex")["gives_away"].any()
    False
    """
    terms = TermSettings(exclude=exclude, categorical=categorical, weight_kind=weight_kind)  # type: ignore[arg-type]
    return screen_inputs(Inputs(X, y, sample_weight, trials=trials), terms, thread_count()).table
