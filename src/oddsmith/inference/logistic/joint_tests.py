"""What each variable adds to the model, tested together with every term that holds it.

A main effect on its own is the effect where its partners are 0, so its test would change with
their origins. Nelder (1977), A reformulation of linear models, calls this marginality.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith.design.schema import Schema
from oddsmith.design.terms.plain import MissingIndicator
from oddsmith.inference.logistic.constrained import drop_at_zero
from oddsmith.inference.logistic.covariance import CoefCovariance
from oddsmith.inference.logistic.estimates import table_of
from oddsmith.inference.logistic.fitted import Fitted, reporting_higher_maximum
from oddsmith.inference.logistic.term_table import contrasts
from oddsmith.inference.wald import chi_square_tail
from oddsmith.linalg import Root
from oddsmith.notices import progress
from oddsmith.typedefs import Indices

_MOST_REFITTED = 2e7  # Tests × rows × estimates.


def hypotheses(schema: Schema) -> Mapping[str, Sequence[int]]:
    """For each raw column, interaction and marker of gaps, the design's columns that hold it."""
    if schema.is_raw:
        return schema.variables
    spans = [(term, span) for term, span in schema.spans if span]
    held = [(frozenset(t.columns), t.name, s) for t, s in spans if type(t) is not MissingIndicator]
    order = dict.fromkeys(name for term, _ in spans for name in term.columns)
    found = {name: [at for own, _, span in held if name in own for at in span] for name in order}
    for columns in dict.fromkeys(own for own, _, _ in held if len(own) > 1):
        name, *others = dict.fromkeys(name for own, name, _ in held if own == columns)
        name = ":".join(column for column in order if column in columns) if others else name
        found[name] = [at for own, _, span in held if own >= columns for at in span]
    found |= {schema.names[s[0]]: [*s] for t, s in spans if type(t) is MissingIndicator}
    return {name: terms for name, terms in found.items() if terms}


def variable_tests(
    fitted: Fitted, covariance: CoefCovariance, names: Collection[str] | None = None
) -> pl.DataFrame:
    """Likelihood-ratio tests, or Wald tests where the errors do not trust the likelihood."""
    fit, every = fitted.model.fit, hypotheses(fitted.model.encoding.schema)
    tested = {name: terms for name, terms in every.items() if names is None or name in names}
    positions = {name: _free_positions(fitted, terms) for name, terms in tested.items()}
    separated = set(covariance.untested)

    def test(name: str, own: Indices) -> tuple[float, float]:
        progress(f"Testing {name}")
        if not (len(own) and separated.isdisjoint(tested[name])):
            return math.nan, math.nan
        if not covariance.trusts_likelihood:
            return _wald(fitted, covariance, own)
        drop = drop_at_zero(fitted, contrasts(fitted, own))
        if fit.damped_at is not None:  # The fills lower it as they lower Wald's statistic.
            plain = replace(covariance, root=fitted.whitener)
            allowing, ignoring = (_wald(fitted, each, own)[0] for each in (covariance, plain))
            drop *= allowing / ignoring if ignoring else 1.0
        return drop, chi_square_tail(drop, len(own))

    results = np.full((len(tested), 2), np.nan)
    with reporting_higher_maximum():
        results[:] = np.reshape([test(*item) for item in positions.items()], results.shape)
    kind = "penalised " * (fit.method in ("firth", "shrunk")) + "likelihood ratio"
    kind = kind if covariance.trusts_likelihood else "Wald"
    return table_of(
        {
            "variable": pl.Series(list(tested), dtype=pl.String),
            "df": np.array([len(own) for own in positions.values()], np.int64),
            "statistic": results[:, 0].copy(),
            "p_value": results[:, 1].copy(),
            "test": pl.Series([kind] * len(tested), dtype=pl.String),
        }
    )


def printed_tests(fitted: Fitted, covariance: CoefCovariance) -> pl.DataFrame:
    """Those of the variables of several terms. On long data, where a refit for each would delay
    the printing and the two kinds of test agree, they are Wald's."""
    every = hypotheses(fitted.model.encoding.schema)
    names = {name for name, terms in every.items() if len(terms) > 1}
    if len(names) * fitted.problem.n_rows * fitted.coef.size > _MOST_REFITTED:
        covariance = replace(covariance, trusts_likelihood=False)
    return variable_tests(fitted, covariance, names)


def _free_positions(fitted: Fitted, terms: Sequence[int]) -> Indices:
    chosen = np.zeros(fitted.free.shape, bool)
    chosen[:, 1:][:, list(terms)] = True
    if smoothing := fitted.fit.smoothing:
        # Wiggles that the penalty has removed would only add degrees of freedom. Wood (2013), On
        # p-values for smooth components of an extended generalized additive model.
        for span, rank in zip(fitted.model.encoding.schema.wiggles, smoothing.ranks, strict=True):
            chosen[:, 1 + span.start + rank : 1 + span.stop] = False
    return np.flatnonzero(chosen & fitted.estimated)


def _wald(fitted: Fitted, covariance: CoefCovariance, positions: Indices) -> tuple[float, float]:
    """The test is the same for any basis of the terms, and this one is well conditioned."""
    rows = np.zeros((len(positions), fitted.coef.size))
    rows[:, positions] = Root.of(fitted.whitener[:, positions]).cholesky().inverse_lower
    return covariance.joint_test(rows @ fitted.coef.ravel(), rows)
