"""Reasons: the variables that push a row most toward the event.

Contributions are compared to nine decimals, and a tie goes to the earlier variable. So a database,
which rounds in its own way, gives the same reasons.
"""

from functools import partial

import numpy as np
import polars as pl

from oddsmith.checks import check_count
from oddsmith.errors import ParameterError
from oddsmith.explain.contributions import Explainer
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import slices
from oddsmith.matrix.rows import Rows
from oddsmith.models.model import fill_rows
from oddsmith.typedefs import Indices

MOST_REASONS = 100
TICKS = 1e9  # In one unit of log-odds.


def reason_names(top: int, option: str = "top", least: int = 1) -> list[str]:
    check_count(option, top, least)
    if top > MOST_REASONS:
        raise ParameterError(
            f"{option} is {top:,}, and the limit is {MOST_REASONS}. Ask for fewer."
        )
    return [f"reason_{place + 1}" for place in range(top)]


def most_ticks(n_variables: int) -> float:
    """Up to here, a float holds both a contribution's ticks and its variable's position."""
    return float(2**52 // max(n_variables, 1))


def reasons(explainer: Explainer, rows: Rows, top: int) -> pl.DataFrame:
    """`reason_1` and on. They are null once no further variable pushes toward the event."""
    names, variables = reason_names(top), pl.Series([*explainer.sum.names, None], dtype=pl.String)
    found = fill_rows(rows, top, partial(_write, explainer), np.uint32)
    return pl.DataFrame({name: variables.gather(found[:, at]) for at, name in enumerate(names)})


def _write(explainer: Explainer, block: Block, out: Indices) -> None:
    count = len(explainer.sum.names)
    out[:] = count
    for run in slices(block.n_rows, count + 1, shortest=1) if count else ():
        keys = explainer.split(block.cut(run.start, run.stop)).parts
        keys *= TICKS
        keys += 0.5
        np.floor(keys.clip(0, most_ticks(count), out=keys), out=keys)
        keys *= count
        keys -= np.arange(count, dtype=np.float64)[:, None]
        rows = np.arange(keys.shape[1])
        for places in out[run].T[:count]:
            best = keys.max(axis=0)
            variables = (np.ceil(best / count) * count - best).astype(np.intp)
            places[:] = np.where(best > 0, variables, count)
            keys[variables, rows] = 0
