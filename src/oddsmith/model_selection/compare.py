"""Which model to use: cross-validation on the same folds, and the uncertainty of each difference.

With d a held-out row's loss under a model less that under the best, the variance of mean(d) is
summed over rows, or over groups if there are any. Splits share training rows, which that sum cannot
see, so it is multiplied by 1 + all test rows / the mean training rows: 1 + k/(k − 1) for k folds.

Nadeau and Bengio (2003), Inference for the generalization error, Machine Learning 52.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith.design.dataset import Dataset, training_data
from oddsmith.design.settings import TermSettings
from oddsmith.document.results import Result, plain
from oddsmith.document.tree import Document, Node, Notes, TitledTable
from oddsmith.errors import DataError, ParameterError, counted, listed
from oddsmith.forks import require_polars
from oddsmith.gaussian import GaussianSettings
from oddsmith.glm import LogisticSettings
from oddsmith.io.inputs import Inputs, is_dask, is_table
from oddsmith.io.sources import whole_table
from oddsmith.metrics.evaluation import SAMPLING_NOTE, Evaluation
from oddsmith.model_selection.validation import Candidate, Judging, Trial, run_trials
from oddsmith.models.decision import DecisionOptions
from oddsmith.models.model import Fit
from oddsmith.models.spec import Method, Spec
from oddsmith.notices import warn
from oddsmith.resampling.loop import Resampling
from oddsmith.resampling.splits import ListedSplit, whole_block
from oddsmith.typedefs import Codes, Costs, CrossValidation, Floats, Indices, Label, Priors

METHODS: Mapping[str, Method[Fit]] = {
    "logistic": LogisticSettings(),
    "lda": GaussianSettings(),
    "qda": GaussianSettings(covariance="per_class"),
    "naive_bayes": GaussianSettings(covariance="per_class", shrinkage=1.0),
}
_NEGLIGIBLE = 1e-9  # A difference that is only the solvers' rounding.


def data_to_compare(inputs: Inputs, terms: TermSettings, threads: int) -> Dataset:
    """All rows, in memory. It warns as `fit` would."""
    require_polars("A comparison")
    if is_table(inputs.X) or is_dask(inputs.X):
        inputs = replace(inputs, X=whole_table(inputs.X))
    return training_data(inputs, terms, threads)


def compare_models(
    data: Dataset,
    models: Mapping[str, Candidate] | None = None,
    *,
    cv: CrossValidation = 5,
    event: Label | None = None,
    costs: Costs | None = None,
    priors: Priors | None = None,
) -> "Comparison":
    """Rank models by held-out log loss, or by cost if there are costs.

    With `priors`, probabilities are corrected to them and held-out rows are weighted to match.
    """
    if models is None:
        models = {name: Spec(data.encoding.options, method) for name, method in METHODS.items()}
    if not models:
        raise ParameterError("There are no models to compare. Name at least one.")
    position, options, target = data.encoding.event(event), None, None
    if costs is not None or priors is not None:
        options = DecisionOptions(costs, priors)
        target = options.before_fitting(data, position).priors
    resampling = Resampling.of(data, cv)
    tested = _Tested.of(resampling)
    trials = run_trials(resampling, models, position, options, target)
    failed = [trial for trial in trials if trial.failure]
    if len(failed) == len(trials):
        raise DataError(f"No model could be fitted. {failed[0].failure}") from failed[0].error
    for trial in failed:
        warn(f"{trial.failure} It is left unranked.")
    criterion = "log_loss" if costs is None else "cost"
    ranked = sorted(
        (trial for trial in trials if not trial.failure),
        key=lambda trial: (trial.metrics[criterion], trial.metrics["log_loss"]),
    )
    best = ranked[0].losses(criterion)
    differences = [
        _difference(trial.losses(criterion), best, tested, trial.judging) for trial in ranked
    ]
    return Comparison(
        table=_table(ranked, differences, failed, criterion),
        criterion=criterion,
        evaluations={trial.name: trial.evaluation for trial in ranked},
        winner=models[ranked[0].name],
        notes=[note for trial in trials for note in trial.notes],
        n_groups=tested.n_groups,
    )


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The result of `compare`. It prints as text and as HTML, and `to_dict` suits JSON.

    Attributes
    ----------
    table : DataFrame
        A row for each model, the best first. `difference` is its criterion less the best's, with
        `std_error` and the 95% interval `low` to `high`; `tied` says that the interval holds 0.
    best : str
    verdict : str
    evaluations : dict
        Each model's `Evaluation`, from its held-out probabilities.
    notes : list of str
        Failures, and the warnings given inside folds.
    """

    table: pl.DataFrame
    criterion: str
    evaluations: Mapping[str, Evaluation]
    winner: Candidate  # To fit it on all rows.
    notes: Sequence[str]
    n_groups: int | None

    @property
    def best(self) -> str:
        return str(self.table["model"][0])

    @property
    def event(self) -> Label:
        return self.evaluations[self.best].event

    @cached_property
    def verdict(self) -> str:
        require_polars("A comparison")
        best, *others = self.table.drop_nulls("difference").to_dicts()
        criterion = self.criterion.replace("_", " ")
        lowest = f"`{self.best}` has the lowest {criterion} ({best[self.criterion]:.4g})"
        if not others:
            return f"{lowest}, as the only model that was fitted."
        if tied := [other["model"] for other in others if other["tied"]]:
            return f"{lowest}, but the data cannot tell it apart from {listed(tied)}."
        second = others[0]
        return (
            f"{lowest} and is clearly the best: the next, `{second['model']}`, is worse by "
            f"{second['difference']:.3g} (95% interval {second['low']:.3g} to "
            f"{second['high']:.3g})."
        )

    def to_dict(self) -> dict[str, Any]:
        """The result as values that JSON can hold.

        Returns
        -------
        dict
        """
        evaluation = self.evaluations[self.best]
        content = {
            "best": self.best,
            "verdict": self.verdict,
            "criterion": self.criterion,
            "event": self.event,
            "n_obs": evaluation.n_obs,
            "sampling_weights": evaluation.sample is not None,
            "folds": evaluation.folds,
            "groups": self.n_groups,
            "table": self.table.to_dicts(),
            "notes": self.notes,
        }
        return {key: plain(value) for key, value in content.items()}

    @property
    def document(self) -> Document:
        names = [*self.table["model"], *self.evaluations[self.best].classes]
        return Document(list(self._nodes()), names)

    def _nodes(self) -> Iterator[Node]:
        evaluation = self.evaluations[self.best]
        groups = f" in {counted(self.n_groups, 'group')}" if self.n_groups else ""
        yield f"{evaluation.basis}{groups}. {evaluation.event_sentence}"
        if evaluation.decision is not None:
            weighted = "" if evaluation.decision.priors is None else " Rows are weighted to match."
            yield evaluation.decision.describe(evaluation.classes) + weighted
        if evaluation.sample is not None:
            yield SAMPLING_NOTE
        title = f"Models by {self.criterion.replace('_', ' ')}"
        yield TitledTable(title, self.table.drop("std_error", "tied"))
        yield self.verdict
        yield Notes(self.notes)


@dataclass(frozen=True)
class _Tested:
    """The test rows of all splits, one after another."""

    y: Codes
    weight: Floats
    group: Indices | None
    overlap: float  # The factor on the variance of a mean over them.

    @classmethod
    def of(cls, resampling: Resampling) -> Self:
        whole = whole_block(resampling.data.rows)
        splits = [split for split in resampling.splits if isinstance(split, ListedSplit)]
        is_repeated = (resampling.test_weights > whole.weights() * (1 + 1e-9)).any()
        trained = 0.0
        for split in splits:
            training = split.training_weights(whole)
            trained += float(training.sum())
            if is_repeated or (split.training and training[split.test.rows].any()):
                raise ParameterError(
                    "cv must hold each row out once at most, and never train on a row that it "
                    "holds out. Use a number of folds, or a splitter such as StratifiedKFold, "
                    "GroupKFold or TimeSeriesSplit."
                )
        rows = np.concatenate([split.test.rows for split in splits])
        weight = np.concatenate([s.test.weights(whole.n_rows)[s.test.rows] for s in splits])
        group = None if whole.group is None else whole.group[rows]
        return cls(whole.codes[rows], weight, group, 1 + weight.sum() * len(splits) / trained)

    @cached_property
    def n_groups(self) -> int | None:
        return None if self.group is None else len(np.unique(self.group))


def _difference(
    losses: Floats, best: Floats, tested: _Tested, judging: Judging
) -> dict[str, float | bool]:
    """By how much a model's mean loss exceeds the best's, and how surely."""
    mean, error, reach = _mean(losses - best, tested, judging)
    # One disastrous row widens the interval as fast as it raises the mean, and would excuse a bad
    # model. Capping such rows can only lower the mean, so a bound on the capped mean holds too.
    capped, _, capped_reach = _mean(np.minimum(losses - best, np.ptp(best)), tested, judging)
    low, high = max(mean - reach, capped - capped_reach), mean + reach
    tied = not low > _NEGLIGIBLE
    return {"difference": mean, "std_error": error, "low": low, "high": high, "tied": tied}


def _mean(differences: Floats, tested: _Tested, judging: Judging) -> tuple[float, float, float]:
    """The mean over held-out rows, its standard error, and the reach of its 95% interval."""
    from scipy.special import stdtrit

    y, weight, group = tested.y, tested.weight, tested.group
    factor = 1.0 if judging.scale is None else judging.scale[y]
    total = float((weight * factor).sum())
    mean = float((weight * factor) @ differences) / total
    centred = factor * (differences - mean)
    units: float
    if group is not None:
        units, squares = tested.n_groups or 0, (np.bincount(group, weight * centred) ** 2).sum()
    elif judging.sample is not None:
        units, squares = len(weight), ((weight * centred) ** 2).sum()
    else:
        units, squares = float(weight.sum()), float(weight @ centred**2)
    if units <= 1:
        return mean, math.nan, math.nan
    error = math.sqrt(tested.overlap * squares * units / (units - 1)) / total
    return mean, error, error * float(stdtrit(units - 1, 0.975))


def _table(
    ranked: Sequence[Trial],
    differences: Sequence[dict[str, Any]],
    failed: Sequence[Trial],
    criterion: str,
) -> pl.DataFrame:
    shown = dict.fromkeys([criterion, "log_loss", "brier", "accuracy", "auc"])
    rows = [
        {"model": trial.name, **{name: trial.metrics[name] for name in shown}, **difference}
        for trial, difference in zip(ranked, differences, strict=True)
    ]
    return pl.DataFrame([*rows, *({"model": trial.name} for trial in failed)]).fill_nan(None)
