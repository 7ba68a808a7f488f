"""Scored rows: kept columns, `prediction`, `p_<class>`, any axes and reasons, and `flags`."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from oddsmith.errors import DataError, ParameterError, counted, listed
from oddsmith.explain.contributions import Explainer
from oddsmith.explain.reasons import reason_names, reasons
from oddsmith.glm import LogisticFit
from oddsmith.glm.within_groups import WithinGroups
from oddsmith.io.inputs import Inputs
from oddsmith.io.table import Table
from oddsmith.models.model import Fit, Model, amounts_of
from oddsmith.notices import progress
from oddsmith.present.views import view_of
from oddsmith.typedefs import Labels


def scored_table(
    model: Model[Fit],
    table: Table,
    keep: Sequence[str] = (),
    threads: int = 1,
    *,
    axes: bool = False,
    top: int = 0,
) -> pl.DataFrame:
    """One row for each of the table's, in order. `flags` is null where there are none."""
    kept = {series.name: series for series in map(table.typed, keep)}
    names = [f"p_{label}" for label in model.classes.tolist()]
    view = view_of(model)
    projection = view.axes if axes else None
    if axes and projection is None:
        raise ParameterError("Only LDA has axes. Leave --axes out, or fit with --model lda.")
    names += projection.names if projection else []
    titles = reason_names(top, "--reasons", least=0)
    explainer, why = Explainer.of(model) if titles else None, dict[str, pl.Series]()
    if taken := [name for name in kept if name in ("prediction", "flags", *names, *titles)]:
        raise DataError(
            f"The output has its own {listed(taken)}, so that column cannot be kept. Rename it."
        )
    progress(f"Scoring {counted(table.n_rows, 'row')}")
    inputs = Inputs(table)
    if model.fit.settings.is_conditional and model.decision is None:
        within = WithinGroups.of(cast("Model[LogisticFit]", model), inputs, threads)
        numbers, actions = [*np.exp(within.log_probabilities).T], within.actions
    else:
        rows = model.rows(model.with_costs(inputs), threads)
        probabilities = model.probabilities(rows)
        numbers, actions = [*probabilities.T], model.actions(probabilities, amounts_of(rows))
        if projection is not None:
            numbers += [*projection.project(rows).T]
        if explainer is not None:
            why = reasons(explainer, rows, top).to_dict()
    scores = {
        "prediction": _series(model.action_labels).gather(actions),
        **dict(zip(names, numbers, strict=True)),
        **why,
        "flags": view.flags(inputs, threads)["detail"].replace("", None),
    }
    return pl.DataFrame(kept | scores)


def _series(labels: Labels) -> pl.Series:
    """Numbers stay numbers. Other labels are spelled as in the names of the probabilities."""
    if labels.dtype.kind in "iuf":
        return pl.Series(labels.tolist())
    return pl.Series([None if label is None else str(label) for label in labels.tolist()])
