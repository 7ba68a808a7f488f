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
from oddsmith.explain.sums import TermSum
from oddsmith.kernels.few_rows import sized
from oddsmith.kernels.reasons import strongest
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import slices
from oddsmith.matrix.outputs import fill_rows
from oddsmith.matrix.rows import Rows
from oddsmith.models.model import finite_scores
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
    own, model, count = explainer.sum, explainer.model, len(explainer.sum.names)
    rank = sized(strongest, block.n_rows, count)
    if not count:
        out[:] = 0
    elif _is_direct(explainer, block):
        assert isinstance(own, TermSum)
        for run in slices(block.n_rows, count, shortest=1):
            part = block.cut(run.start, run.stop)
            finite_scores(model.fit, part)
            ticks = own.slopes[0] * (TICKS if model.event else -TICKS)
            rank(part.x.array(), own.mean, ticks, most_ticks(count), out[run])
    else:
        for run in slices(block.n_rows, count, shortest=1):
            parts = explainer.split(block.cut(run.start, run.stop)).parts
            rank(parts.T, np.zeros(count), np.full(count, TICKS), most_ticks(count), out[run])


def _is_direct(explainer: Explainer, block: Block) -> bool:
    """Whether the kernel can work the contributions out, so that they need not be stored."""
    if not (isinstance(own := explainer.sum, TermSum) and own.is_straight):
        return False
    return len(own.slopes) == 1 and explainer.ordinal is None and block.missing is None
