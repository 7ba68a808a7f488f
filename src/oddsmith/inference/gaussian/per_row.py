"""A Gaussian model row by row: Bayes' rule, and the flag of a row that is like no class."""

from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith.gaussian import GaussianFit
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.rows import Rows
from oddsmith.models.model import Model
from oddsmith.notices import collecting


def explanation(model: Model[GaussianFit], rows: Rows) -> pl.DataFrame:
    """Bayes' rule, with one line for each row and class."""
    logs = model.fit.log_likelihoods(rows)
    with np.errstate(over="ignore"):
        likelihoods = np.exp(logs.ravel())
    indices, positions = np.indices(logs.shape).reshape(2, -1)
    table = {
        "row": indices,
        "class": pl.Series(model.classes.tolist()).gather(positions),
        "prior": model.scorer.class_rates[positions],
        "likelihood": likelihoods,
        "log_likelihood": logs.ravel(),
    }
    if (temperature := model.fit.settings.temperature) != 1:
        table["tempered_log_likelihood"] = temperature * logs.ravel()
    return pl.DataFrame(table | {"posterior": model.probabilities(rows).ravel()})


def with_novelty(
    flags: pl.DataFrame, model: Model[GaussianFit], inputs: Inputs, threads: int = 1
) -> pl.DataFrame:
    """The encoding's flags for the given rows, and `unlike_every_class`."""
    if (schema := model.encoding.schema).on_gap == "raise":  # Flags report what scoring refuses.
        encoding = replace(model.encoding, schema=replace(schema, on_gap="indicator"))
        model = replace(model, encoding=encoding, fit=replace(model.fit, touched=schema.touched))
    with collecting():  # The flags themselves tell of unseen levels and missing values.
        unlike = model.fit.unlike_every_class(model.rows(inputs, threads))
    *marks, detail = flags.get_columns()
    rows = np.flatnonzero(unlike)
    notes = [
        f"{text}{'; ' * bool(text)}unlike every class" for text in detail.gather(rows).to_list()
    ]
    places = np.where(unlike, len(detail) + unlike.cumsum() - 1, np.arange(len(detail)))
    detail = detail.clone().append(pl.Series(notes, dtype=pl.String)).gather(places)
    return pl.DataFrame([*marks, pl.Series("unlike_every_class", unlike), detail])
