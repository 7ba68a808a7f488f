"""`report`."""

import os
from typing import Any

from oddsmith.errors import ParameterError
from oddsmith.estimators.evaluation import own_model
from oddsmith.estimators.foreign import threads_of
from oddsmith.io.data_file import DataFile
from oddsmith.io.inputs import Inputs
from oddsmith.model_selection.compare import Comparison
from oddsmith.present.views import view_of
from oddsmith.storage.output import PathLike
from oddsmith.typedefs import Data, Probabilistic, Vector


def report(
    model: Probabilistic | Comparison,
    X: Data | None = None,
    y: Vector | None = None,
    path: PathLike | None = None,
    *,
    sample_weight: Vector | None = None,
    offset: Vector | None = None,
    trials: Vector | None = None,
    weight_kind: str | None = None,
    level: float | None = None,
    interval: str | None = None,
    robust: bool = False,
    cluster: Vector | None = None,
    strata: Vector | None = None,
) -> None:
    """Write one HTML file that opens with the findings in plain words, then tables and plots.

    The file needs no network and holds no rows. Given the rows that the model was fitted on, its
    performance is cross-validated. Given other rows, it is measured on those.

    Parameters
    ----------
    model : fitted model, decision, or the result of `compare`
        A comparison needs only `path`.
    X : array, table or path
    y : vector or column name, optional
        By default, the column that was named at `fit`.
    path : str or Path
    sample_weight, offset, trials : vector or column name, optional
    weight_kind : {"auto", "frequency", "sampling"}, optional
        By default the model's.
    level, interval, robust, cluster, strata : optional
        As in `summary`, for the estimates of a logistic model on its training rows.

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> model = LogisticRegression().fit(birds, "sex")
    >>> report(model.decide(costs={"male": 2}), birds, "sex", "sex.html")
    """
    from oddsmith.reporting import report_comparison, report_model  # They need the `plot` extra.

    if path is None:
        raise ParameterError('Name the file to write, as in path="report.html".')
    asked: dict[str, Any] = {"level": level, "interval": interval, "robust": robust or None}
    asked = {
        name: value for name, value in (asked | {"strata": strata}).items() if value is not None
    }
    if isinstance(model, Comparison):
        if asked or any(
            each is not None for each in (X, y, sample_weight, offset, trials, cluster, weight_kind)
        ):
            raise ParameterError("A comparison has its rows already. Pass only path=.")
        report_comparison(model, path)
        return
    if (own := own_model(model)) is None:
        raise ParameterError(
            f"A report describes an oddsmith model, not a {type(model).__name__}. Report on the "
            "result of `compare`, which takes any classifier."
        )
    if X is None:
        raise ParameterError("A report needs rows. Pass the training rows, or held-out ones, as X.")
    if isinstance(X, str | os.PathLike) and not isinstance(X, DataFile):
        X = DataFile(X)  # It is then read only once.
    inputs = own.encoding.weighted_as_fitted(
        Inputs(X, y, sample_weight, offset, cluster, weight_kind, trials=trials)
    )
    threads, summary = threads_of(model), None
    if asked or cluster is not None:
        summary = view_of(own).summary(inputs, threads=threads, **asked)
        if summary is None:
            raise ParameterError(
                "A Gaussian model has no standard errors. Leave out level, interval, robust, "
                "cluster and strata."
            )
    report_model(own, inputs, path, threads, summary=summary)
