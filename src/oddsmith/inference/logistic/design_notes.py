"""What a summary says of a study's design: ordered classes, matched sets or a table of counts."""

from collections.abc import Iterator, Mapping

import polars as pl

from oddsmith.document.formats import p_value
from oddsmith.errors import counted, listed
from oddsmith.glm.matched import matched_as_levels, set_counts, whole_sets
from oddsmith.inference.logistic.counts import overdispersion, restated_counts, share_gaps
from oddsmith.inference.logistic.covariance import CoefCovariance
from oddsmith.inference.logistic.few_clusters import too_narrow
from oddsmith.inference.logistic.fitted import Fitted
from oddsmith.inference.logistic.proportional_odds import why_untested
from oddsmith.inference.notes import Note
from oddsmith.notices import option

_UNLIKELY = 0.05


def design_notes(
    fitted: Fitted,
    errors: CoefCovariance | None,
    statistics: Mapping[str, float],
    parallel: pl.DataFrame,
) -> Iterator[Note]:
    """`parallel` has the tests of proportional odds, if there are any."""
    family, data = fitted.fit.family, fitted.data
    is_trusted = errors is not None and errors.kind == "model"
    if "dispersion" in statistics and is_trusted and (spread := overdispersion(statistics)):
        yield Note(spread, is_caution=True)
    if restated := restated_counts(fitted):
        yield Note(restated, is_caution=True)
    if errors is not None and share_gaps(fitted):
        yield Note("A row's trials share its gaps, so the errors take the row as their unit.")
    if errors is not None and (narrow := too_narrow(fitted, errors)):
        yield Note(narrow, is_caution=True)
    if matched := matched_as_levels(data, fitted.fit.settings):
        yield Note(matched, is_caution=True)
    if family.couples_rows:
        sizes, events = set_counts(whole_sets(data.rows))
        if (idle := (sizes > 0) & (events % sizes.clip(1) == 0)).any():
            yield Note(
                f"There is no contrast in {counted(int(idle.sum()), 'group')} "
                f"({counted(int(sizes[idle].sum()), 'row')}): a group of one class adds nothing to "
                "the estimates."
            )
    if family.shares_slopes and family.n_predictors > 1:
        yield _verdict(fitted, parallel)


def _verdict(fitted: Fitted, tests: pl.DataFrame) -> Note:
    if tests.is_empty() or tests["p_value"][0] is None:
        cause = why_untested(fitted) or "there are too few clusters, or no errors"
        return Note(f"The proportional odds assumption is not tested: {cause}.")
    (_, _, _, p), *variables = tests.rows()
    shown = p_value(p)
    result = f"score test, p {shown if shown.startswith('<') else f'= {shown}'}"
    if p >= _UNLIKELY:
        return Note(f"The data does not contradict the proportional odds assumption ({result}).")
    uneven = [name for name, _, _, own in variables if own is not None and own < _UNLIKELY]
    return Note(
        f"The proportional odds assumption is in doubt ({result}): the odds ratios"
        f"{f' of {listed(uneven)}' if uneven else ''} differ from cut to cut, and those shown are "
        "averages. On many rows the test finds even slight differences. To see their size, fit "
        f"{option('LogisticRegression', '--model logistic')} to the same classes.",
        is_caution=True,
    )
