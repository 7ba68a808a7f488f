"""`to_sql` and `to_onnx`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from oddsmith.errors import ExportError, ParameterError
from oddsmith.estimators import foreign
from oddsmith.estimators.evaluation import own_model
from oddsmith.models.model import Fit, Model
from oddsmith.present.scorecard import Scorecard
from oddsmith.storage.export.onnx_graph import model_onnx
from oddsmith.storage.export.sql import kept_columns, model_sql
from oddsmith.typedefs import Probabilistic

if TYPE_CHECKING:
    from onnx import ModelProto


def to_sql(
    model: Probabilistic | Scorecard,
    *,
    table: str | Sequence[str],
    dialect: str,
    keep: str | Iterable[str] = (),
    reasons: int = 0,
) -> str:
    """A SELECT that scores a table's raw columns as the model does.

    Parameters
    ----------
    model : estimator
        One of oddsmith's fitted classifiers, or a `BayesDecision` on one; or a scorecard.
    table : str or sequence of str
        The table or view, such as ``"loans"`` or ``"sales.loans"``, or the parts of its name.
    dialect : str
        "duckdb", "sqlite", "postgres" or "mysql" (also "mariadb"), which are tested by running
        them; or "tsql", "bigquery", "snowflake", "redshift", "spark" or "databricks", which are
        only generated.
    keep : str or list of str, optional
        Columns to pass through, such as a key. SQL promises no order of rows.
    reasons : int, default 0
        Add so many of the model's `reasons`.

    Returns
    -------
    str
        A query for the kept columns, `prediction`, `p_<class>` for each class, and any
        `reason_1` and on. That of a scorecard has the kept columns and `score`.

    Examples
    --------
    >>> model = LogisticRegression().fit("examples/penguins.csv", "sex")
    >>> query = to_sql(model, table="penguins", dialect="postgres", keep=["island"])
    """
    if isinstance(model, Scorecard):
        if reasons:
            raise ParameterError(
                "Reasons come with the model's query. Pass the model, not its card."
            )
        return model.to_sql(table=table, dialect=dialect, keep=keep)
    return model_sql(_exportable(model), table, dialect, kept_columns(keep), reasons)


def to_onnx(model: Probabilistic) -> "ModelProto":
    """An ONNX graph that scores raw columns as the model does, in float64.

    Parameters
    ----------
    model : estimator
        One of oddsmith's fitted classifiers, or a `BayesDecision` on one.

    Returns
    -------
    onnx.ModelProto
        Its inputs are one vector a column: strings for text, with "" if missing, and else float64,
        with NaN. A model that was fitted on an array takes the matrix `X`. Its outputs are
        `prediction` and `probabilities`, as rows × `classes_`.

    Examples
    --------
    >>> import onnxruntime
    >>> model = LogisticRegression().fit([[1], [2], [3], [4]], ["no", "yes", "no", "yes"])
    >>> session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    >>> prediction, probabilities = session.run(None, {"X": np.array([[4.0]])})
    """
    return model_onnx(_exportable(model))


def _exportable(estimator: Probabilistic) -> Model[Fit]:
    if (model := own_model(estimator)) is None:
        inner = foreign.wrapped(estimator)
        raise ExportError(
            f"A {type(inner).__name__} is not an oddsmith model, so it cannot be exported. Fit "
            "oddsmith's LogisticRegression or GaussianDiscriminantAnalysis on the raw columns."
        )
    return model
