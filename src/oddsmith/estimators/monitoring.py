"""`monitor`."""

from oddsmith.errors import ParameterError
from oddsmith.estimators.evaluation import own_model
from oddsmith.estimators.foreign import threads_of
from oddsmith.inference.monitoring import Monitoring, monitor_model
from oddsmith.io.inputs import Inputs
from oddsmith.typedefs import Data, Probabilistic, Vector


def monitor(model: Probabilistic, X: Data, *, sample_weight: Vector | None = None) -> Monitoring:
    """Compare new rows with a model's training rows, column by column. It needs no labels.

    Parameters
    ----------
    model : classifier
        A fitted oddsmith model, or a `BayesDecision` on one.
    X : array, table or path
    sample_weight : vector or column name, optional
        By default, the column that was named at `fit`, if X has it.

    Returns
    -------
    Monitoring
        With `table`, `score_psi` and `alerts`.

    Examples
    --------
    >>> birds = pl.read_csv("examples/penguins.csv", null_values="NA").drop_nulls()
    >>> model = LogisticRegression().fit(birds, "sex")
    >>> monitor(model, birds.with_columns(pl.col("body_mass_g") / 1000)).alerts
    ['body_mass_g']
    """
    if (own := own_model(model)) is None:
        raise ParameterError(
            f"monitor needs an oddsmith model: a {type(model).__name__} keeps no profile of its "
            "training rows. In a pipeline, pass its last step, and the rows as that step gets them."
        )
    inputs = own.encoding.weighted_as_fitted(Inputs(X, weight=sample_weight))
    return monitor_model(own, inputs, threads_of(model))
