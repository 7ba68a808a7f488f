"""The fit of events out of trials, judged on the table's own rows.

McCullagh and Nelder (1989), Generalized Linear Models, sections 4.4 and 4.5.
"""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from oddsmith.design.terms.plain import Linear
from oddsmith.design.trials import table_rows
from oddsmith.errors import listed
from oddsmith.inference.logistic.fitted import Fitted, LinearPredictor
from oddsmith.inference.wald import chi_square_tail
from oddsmith.matrix.block import Block
from oddsmith.models import posterior
from oddsmith.notices import option
from oddsmith.typedefs import Floats, Indices

_UNLIKELY = 0.01
_ROUNDED = 0.0051  # A proportion to two decimals.
_MOST_SUMMED = 10_000  # Degrees of freedom. Past it, Wilson and Hilferty's cube root is as good.


def on_table_rows(fitted: Fitted, of_trials: Mapping[str, float]) -> dict[str, float]:
    """From the statistics of the trials one by one. McFadden's R² stays theirs, as it should not
    depend on how they are grouped."""
    counts, unit = fitted.data.counts, fitted.sampling_unit
    sums = fitted.data.rows.sum(partial(_sums, fitted.predictor)) / (unit * fitted.unit)
    total, constant, saturated, pearson = sums.tolist()
    n_obs = counts.table_rows if fitted.weight_kind == "sampling" else round(total)
    unknowns = of_trials["n_obs"] - of_trials["df_residual"]
    if fitted.fit.settings.class_weight is not None:  # They are not the table's likelihood.
        constant, saturated, pearson = 0.0, math.nan, math.nan
    n_trials = counts.trials if fitted.weight_kind == "sampling" else of_trials["n_obs"]
    loglik, df = of_trials["loglik"] + constant, n_obs - unknowns
    return dict(of_trials) | {
        "n_obs": n_obs,
        "n_trials": round(n_trials),
        "df_residual": df,
        "loglik": loglik,
        "deviance": float(np.maximum(of_trials["deviance"] + 2 * saturated, 0)),
        "null_deviance": of_trials["null_deviance"] + 2 * saturated,
        "aic": of_trials["aic"] - 2 * constant,
        "bic": of_trials["aic"] - 2 * constant + (math.log(n_obs) - 2) * unknowns,
        "dispersion": pearson * n_obs / total / df if df > 0 else math.nan,
    }


def share_gaps(fitted: Fitted) -> bool:
    """Whether some rows have gaps. A row's trials share the unknown value, and are dependent."""
    counts = fitted.data.counts
    return 0 < counts.table_rows < counts.trials and fitted.data.encoding.schema.has_gaps


def restated_counts(fitted: Fitted) -> str | None:
    """Such tables often hold the non-events, or the proportion, beside the events and trials."""
    schema = fitted.data.encoding.schema
    numbers = np.array([span.start for term, span in schema.spans if isinstance(term, Linear)])
    if not (fitted.data.counts.table_rows and len(numbers)):
        return None
    is_same = (fitted.data.rows.sum(partial(_unlike_counts, numbers)) == 0).any(axis=0)
    if not is_same.any():
        return None
    names = listed(schema.names[at] for at in numbers[is_same])
    return (
        f"The outcome is among the predictors: {names} holds the non-events or the proportion, "
        f"which biases every estimate. Leave it out with {option('exclude=', '--exclude')}."
    )


def _unlike_counts(numbers: Indices, block: Block) -> Indices:
    """For each column, the rows where it is not the non-events, and not the proportion."""
    rows = table_rows(block)
    assert rows.tally is not None
    (_, events, trials), x = rows.tally, rows.x.choose(numbers).array().T
    is_used, shares = rows.weights() > 0, events / np.maximum(trials, 1)
    unlike = x != trials - events, np.abs(x - shares) > np.minimum(_ROUNDED, shares / 2)
    counted: Indices = np.count_nonzero(np.array(unlike) & is_used, axis=-1)
    return counted


def overdispersion(statistics: Mapping[str, float]) -> str | None:
    """With one trial a row there can be none."""
    dispersion, df = statistics["dispersion"], statistics["df_residual"]
    if not (dispersion > 1 and statistics["n_trials"] > statistics["n_obs"]):
        return None
    if df <= _MOST_SUMMED:
        tail = chi_square_tail(dispersion * df, round(df))
    else:
        tail = math.erfc((dispersion ** (1 / 3) - 1 + 2 / (9 * df)) * math.sqrt(9 * df / 4)) / 2
    if tail > _UNLIKELY:
        return None
    return (
        f"The counts are overdispersed: they vary {dispersion:.2f} times as much as independent "
        f"trials would. So the errors are likely too small, by a factor of {dispersion**0.5:.2f}. "
        f"Add what the model lacks, or use {option('robust=True', '--robust')}."
    )


def residuals(predictor: LinearPredictor, rows: Block) -> tuple[Floats, Floats, Floats]:
    """Of a table's rows: the classes' probabilities, Pearson's residual, and the deviance."""
    assert rows.tally is not None
    (_, events, trials), logs = rows.tally, posterior.log_probabilities(predictor.scores(rows)).T
    cells, (q, p) = np.array([trials - events, events]), np.exp(logs)
    pearson = (cells[1] * q - cells[0] * p) / np.sqrt(np.maximum(trials * p * q, 1e-300))
    deviance = 2 * (_saturated(cells) - (cells * logs).sum(axis=0))
    return np.array([q, p]), pearson, deviance.clip(0)


def _saturated(cells: Floats) -> Floats:
    shares = np.divide(cells, cells.sum(axis=0), out=np.ones(cells.shape), where=cells > 0)
    return (cells * np.log(shares)).sum(axis=0)  # type: ignore[no-any-return]


def _sums(predictor: LinearPredictor, block: Block) -> Floats:
    """Of the weights, the binomial coefficients, the saturated fit and Pearson's statistic."""
    from scipy.special import gammaln

    rows = table_rows(block)
    assert rows.tally is not None
    _, events, trials = rows.tally
    cells = np.array([trials - events, events])
    ways = gammaln(trials + 1) - gammaln(cells + 1).sum(axis=0)
    terms = np.ones(rows.n_rows), ways, _saturated(cells), residuals(predictor, rows)[1] ** 2
    return np.array(terms) @ rows.weights()
