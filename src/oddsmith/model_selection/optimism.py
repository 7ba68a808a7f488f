"""The bootstrap correction for optimism.

The whole fit is repeated on each resample. A figure's optimism is its mean on the resamples that
the fits saw, less its mean for the same fits on the original rows.

Efron (1983), Estimating the error rate of a prediction rule, JASA 78. Harrell, Lee and Mark (1996),
Multivariable prognostic models, Statistics in Medicine 15.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from oddsmith.checks import check_count
from oddsmith.design.dataset import Dataset, training_data
from oddsmith.design.settings import TermSettings
from oddsmith.design.weights import sample_counts
from oddsmith.document.results import Result, plain
from oddsmith.document.tree import Document, Notes, TitledTable
from oddsmith.errors import DataError, OddsmithWarning, ParameterError, counted
from oddsmith.forks import require_polars
from oddsmith.glm.families.conditional import only_within_groups
from oddsmith.glm.nearby import Nearby
from oddsmith.io.inputs import Inputs, is_dask, is_table
from oddsmith.io.sources import as_file, whole_table
from oddsmith.matrix.rows import whole_block
from oddsmith.metrics.evaluation import needs_weighting
from oddsmith.metrics.reweighted import Reweighted
from oddsmith.metrics.totals import Scored
from oddsmith.models.fitting import fit
from oddsmith.models.model import Fit, Model
from oddsmith.models.spec import Run, Spec
from oddsmith.notices import collecting, option, showing_progress
from oddsmith.resampling.bootstrap import Bootstrap, Resamples
from oddsmith.resampling.fold_warnings import first_of_each_kind
from oddsmith.resampling.loop import Fold, holds_every_level
from oddsmith.typedefs import Floats, Label

MOST_RESAMPLES = 100_000
_PARCELS = 60  # The usual numbers of folds divide it.
_NEARLY_PERFECT = 0.99

Refit: TypeAlias = Callable[[Fold], Scored]  # Fit to a resample, and score the original rows.


def rows_to_resample(inputs: Inputs, terms: TermSettings, threads: int) -> Dataset:
    """In memory, as each is fitted hundreds of times."""
    require_polars("The bootstrap")
    if is_table(X := as_file(inputs.X)) or is_dask(X):
        inputs = replace(inputs, X=whole_table(X))
    return training_data(inputs, terms, threads)


def validate_spec(spec: Spec[Fit], data: Dataset, resamples: int, seed: int | None) -> "Validation":
    """`data` has the terms of `spec`."""
    model = fit(spec, data, Run(data.threads))
    parcels, tuning = 0, spec.tuning and spec.tuning.for_other_rows()
    if tuning is not None:
        parcels = max(_PARCELS, getattr(tuning, "cv", None) or 0)
    spec = replace(spec, terms=data.encoding.options, tuning=tuning)
    refit = partial(_refitted, spec, model, Nearby.of(model.fit, data))
    scored = Scored.of(model, data.rows)
    return bootstrap(data, scored, model.event, refit, resamples, seed, parcels=parcels)


def named_as_fitted(model: Model[Fit], inputs: Inputs) -> Inputs:
    """Columns that were named at `fit` keep their roles."""
    if model.recalibration is not None:
        raise ParameterError(
            "The bootstrap repeats a fit, and this model was then recalibrated on other rows. "
            f"Judge it on new rows, with {option('`evaluate`', '`oddsmith evaluate`')}."
        )
    if isinstance(inputs.group, str) and inputs.group in model.encoding.schema.column_names:
        raise ParameterError(
            f"`{inputs.group}` is a feature of the model, so it cannot name the groups too. Fit "
            "the model without it."
        )
    if not is_table(inputs.X):
        return inputs
    return model.encoding.with_trials(model.encoding.roles.added_to(inputs))


def check_request(resamples: int, seed: int | None, spec: Spec[Fit] | None = None) -> None:
    if spec is not None and spec.method.is_conditional:
        raise only_within_groups()
    check_count(name := option("resamples", "--resamples"), resamples, least=2)
    if resamples > MOST_RESAMPLES:
        raise ParameterError(f"{name} can be at most {MOST_RESAMPLES:,}, not {resamples:,}.")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        name = option("random_state", "--seed")
        raise ParameterError(f"{name} must be a whole number of 0 or more, not {seed!r}.")


def _refitted(spec: Spec[Fit], original: Model[Fit], nearby: Nearby | None, fold: Fold) -> Scored:
    data, test = fold.relearnt(spec.terms) if spec.tuning else fold.encoded()
    if test is fold.resampling.data.rows and not holds_every_level(data.encoding.schema, data.rows):
        data, test = fold.relearnt(spec.terms)
    start = original.start_for(data)
    if nearby is not None and test is fold.resampling.data.rows:
        start = nearby.start(data.rows)
    return Scored.of(fit(spec, data, Run(start=start, in_fold=True)), test)


class _Outcome(NamedTuple):
    figures: Floats | None  # On the resample, then on the original rows.
    notices: Sequence[OddsmithWarning] = ()
    failure: str = ""


def bootstrap(
    data: Dataset,
    scored: Scored,
    event: int,
    refit: Refit,
    resamples: int,
    seed: int | None,
    *,
    parcels: int = 0,
    as_copies: bool = False,
) -> "Validation":
    """`scored` has the rows of `data` under the fit to all of them."""
    whole, counts = whole_block(data.rows), data.counts
    sample = sample_counts(data.rows, counts, data.encoding.options.weight_kind)
    priors = scored.decision.priors if scored.decision else None
    if priors is not None and not needs_weighting(counts, sample, priors):
        priors = None
    seed = int(np.random.default_rng().integers(2**63) if seed is None else seed)
    kinds = {"sampling": sample is not None, "as_copies": as_copies}
    loop = Bootstrap(data, Resamples.of(data, resamples, seed, parcels=parcels, **kinds))
    used, given = whole.weights() > 0, whole.weights()

    def judged(scored: Scored, *weights: Floats) -> list[dict[str, float]]:
        rows = slice(None) if scored.rows.n_rows == whole.n_rows else used
        figures = Reweighted(scored, whole_block(scored.rows), event, priors)
        return [figures.under(weight[rows]) for weight in weights]

    def one(fold: Fold) -> _Outcome:
        side = loop.training(fold.index)
        drawn = np.bincount(side.rows, side.weight, whole.n_rows).astype(np.float64, copy=False)
        if not np.bincount(whole.codes, drawn, len(counts.rows))[counts.rows > 0].all():
            return _Outcome(None, failure="A class was not drawn.")
        try:
            with collecting() as notices, showing_progress(None):
                both = judged(refit(fold), drawn, given)
        except (ValueError, ArithmeticError) as error:
            return _Outcome(None, failure=str(error).strip().partition("\n")[0])
        return _Outcome(np.array([list(figures.values()) for figures in both]), notices)

    (apparent,), outcomes = judged(scored, given), loop.run(one)
    kept = [outcome.figures for outcome in outcomes if outcome.figures is not None]
    if len(kept) < max(resamples / 2, 2):
        cause = next(outcome.failure for outcome in outcomes if outcome.failure)
        raise DataError(
            f"Only {len(kept)} of {resamples} resamples could be fitted. {cause} Merge rare "
            "classes, or use a simpler model."
        )
    notes = list(_notes(outcomes, apparent))
    if priors is not None:
        notes.append("Rows are weighted to the priors.")
    drawn_from = counted(counts.cases(sampling=sample is not None).sum(), "row")
    if data.is_grouped and whole.group is not None:
        drawn_from = counted(len(np.unique(whole.group[used])), "group")
    label = data.encoding.classes.tolist()[event]
    return Validation(apparent, np.array(kept), label, drawn_from, notes)


def _notes(outcomes: Sequence[_Outcome], apparent: dict[str, float]) -> Iterator[str]:
    if failures := [outcome.failure for outcome in outcomes if outcome.figures is None]:
        yield f"Left out {counted(len(failures), 'resample')} with no fit. {failures[0]}"
    for notice, count in first_of_each_kind(outcome.notices for outcome in outcomes):
        yield f"In {counted(count, 'resample')}: {notice}"
    if apparent["auc"] > _NEARLY_PERFECT:
        yield (
            "The fit is nearly perfect on its own rows. The bootstrap corrects too little for a "
            "model that can memorise them, so confirm it by cross-validation, with "
            f"{option('`compare`', '`oddsmith compare`')}."
        )


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Result):
    """The result of `validate`. It prints as text and as HTML, and `to_dict` suits JSON.

    Attributes
    ----------
    apparent, optimism, corrected : dict
        Each metric on the training rows, what that flatters it by, and the difference.
    table : DataFrame
        A row for each metric, with its means on the resamples (`training`) and on the original
        rows (`test`), and the `monte_carlo_error` that more resamples would reduce.
    resamples : int
        Those that could be fitted.
    notes : list of str
    """

    apparent: dict[str, float]
    figures: Floats  # Resamples × (on the resample, on the original rows) × metrics.
    event: Label
    drawn_from: str
    notes: list[str]

    @property
    def resamples(self) -> int:
        return len(self.figures)

    @property
    def optimism(self) -> dict[str, float]:
        return self._column("optimism")

    @property
    def corrected(self) -> dict[str, float]:
        return self._column("corrected")

    @cached_property
    def table(self) -> pl.DataFrame:
        require_polars("The table of a validation")
        lines = []
        for (name, apparent), pairs in zip(self.apparent.items(), self.figures.T, strict=True):
            known = pairs[:, np.isfinite(pairs).all(axis=0)]  # A slope may not exist.
            training = test = error = math.nan
            if (count := known.shape[1]) >= max(self.resamples / 2, 2):
                training, test = known.mean(axis=1)
                error = np.std(known[0] - known[1], ddof=1) / math.sqrt(count)
            optimism = training - test
            lines.append((name, apparent, training, test, optimism, apparent - optimism, error))
        names = ("apparent", "training", "test", "optimism", "corrected", "monte_carlo_error")
        schema = {"metric": str, **dict.fromkeys(names, float)}
        return pl.DataFrame(lines, schema, orient="row").fill_nan(None)

    def to_dict(self) -> dict[str, Any]:
        """The figures and notes, as values that JSON can hold.

        Returns
        -------
        dict
        """
        columns = {name: self._column(name) for name in self.table.columns[1:]}
        content = {"event": self.event, "resamples": self.resamples, **columns, "notes": self.notes}
        return plain(content)

    @property
    def document(self) -> Document:
        opening = (
            f"Bootstrap validation: the whole fit was repeated on {self.resamples:,} resamples of "
            f"{self.drawn_from}. The event is `{self.event}`. The corrected figures are those to "
            "expect on new rows of the same kind."
        )
        table = TitledTable("Metrics", self.table.drop("training", "test"))
        return Document([opening, table, Notes(self.notes)], [self.event])

    def _column(self, name: str) -> dict[str, float]:
        return dict(zip(self.apparent, self.table[name].to_numpy().tolist(), strict=True))
