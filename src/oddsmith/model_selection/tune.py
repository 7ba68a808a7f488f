"""The path of fits over a grid of penalties, and the choice of one by cross-validation."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.checks import check_choice, check_count, check_fraction, check_positive
from oddsmith.design.capacity import check_memory, within_memory
from oddsmith.design.dataset import Dataset
from oddsmith.errors import ConvergenceWarning, DataError, ParameterError, counted, listed
from oddsmith.glm import LogisticSettings
from oddsmith.glm.gaps import with_expected_values
from oddsmith.glm.path import Path
from oddsmith.glm.problem import Problem
from oddsmith.model_selection.fold_paths import PenaltyGrid
from oddsmith.model_selection.scorers import check_scoring
from oddsmith.models.model import Fit
from oddsmith.models.spec import Method
from oddsmith.notices import warn
from oddsmith.options import SearchOptions, Settings
from oddsmith.resampling.loop import Resampling
from oddsmith.resampling.splits import check_cv
from oddsmith.typedefs import Floats, Indices, Labels, Mask

PENALTIES = {"ridge": (0.0,), "lasso": (1.0,), "elastic-net": (0.1, 0.5, 0.9)}
MOST_CS = 10_000


@dataclass(kw_only=True)
class Search(SearchOptions, Settings):
    """The choice of `C` and `l1_ratio` for a logistic fit, on held-out rows."""

    def __post_init__(self) -> None:
        _check_Cs(self.Cs)
        for ratio in _values("l1_ratios", self.l1_ratios):
            check_fraction("Each of l1_ratios", ratio)
        self.cv = SearchOptions.cv if self.cv is None else self.cv
        check_cv(self.cv)
        check_scoring(self.scoring)
        check_choice("rule", self.rule, ("best", "1se"))

    @property
    def score_name(self) -> str:
        return self.scoring if isinstance(self.scoring, str) else "custom_score"

    def for_other_rows(self) -> "Search":
        return self if isinstance(self.cv, Integral) else replace(self, cv=SearchOptions.cv)

    def tune(self, method: Method[Fit], data: Dataset, event: int) -> "SearchResult":
        assert isinstance(method, LogisticSettings)
        return _search(data, replace(method, C=math.inf, l1_ratio=0.0), self, event)


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """The result of `logistic_path`.

    Attributes
    ----------
    Cs : ndarray of shape (Cs,)
    coefs : ndarray of shape (Cs, 1, terms) or (Cs, classes, terms)
        One `coef_` for each C, in the data's units.
    intercepts : ndarray of shape (Cs, 1) or (Cs, classes)
    terms : sequence of str
    classes : ndarray
    l1_ratio : float
    scale : ndarray of shape (terms,)
        What the penalty multiplied each slope by: its term's standard deviation, or 1.
    order : tuple of int
        The classes' positions in the order that the target declared, if it did.
    """

    Cs: Floats
    coefs: Floats
    intercepts: Floats
    terms: Sequence[str]
    classes: Labels
    l1_ratio: float
    scale: Floats
    order: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return (
            f"PenaltyPath({counted(len(self.Cs), 'value')} of C from {self.Cs.min():.3g} to "
            f"{self.Cs.max():.3g}, {counted(len(self.terms), 'term')}, l1_ratio={self.l1_ratio:g})"
        )


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The record of a search. Its arrays begin folds × l1_ratios × Cs."""

    method: LogisticSettings
    scoring: str
    Cs: Floats
    l1_ratios: Floats
    scores: Floats
    coefs: Floats  # Then predictors × (1 + terms).
    n_iter: Indices
    chosen: tuple[int, int]  # Positions among the ratios and the values of C.

    @property
    def start(self) -> Floats:
        start: Floats = self.coefs[0][self.chosen]
        return start

    def describe(self) -> str:
        ratio, C = self.l1_ratios[self.chosen[0]], self.Cs[self.chosen[1]]
        name = {0: "ridge", 1: "lasso"}.get(ratio, f"elastic-net (l1_ratio = {ratio:g})")
        scoring, scores = self.scoring, self.scores[:, *self.chosen]
        if np.isnan(scores).all():
            return f"No fold could be scored, so the {name} penalty is the strongest: C = {C:.3g}."
        score = np.nanmean(scores)
        if scoring.startswith("neg_"):
            scoring, score = scoring.removeprefix("neg_"), -score
        return (
            f"{len(self.scores)}-fold cross-validation chose the {name} penalty at C = {C:.3g}, "
            f"with a held-out {scoring.replace('_', ' ')} of {score:.4f}."
        )


@within_memory
def penalty_path(data: Dataset, settings: LogisticSettings, Cs: int | ArrayLike) -> PenaltyPath:
    """The fits under `settings` at each of `Cs`, which is a count or the values."""
    _check_Cs(Cs)
    path = Path(Problem.of(with_expected_values(data), settings), settings.l1_ratio)
    grid = _grid(Cs, [path])
    check_memory(data, len(grid))
    fits = path.follow(grid)
    _warn_of_unconverged(np.array([fit.converged for fit in fits]))
    coefs, classes = np.array([fit.coef for fit in fits]), data.encoding.classes
    slopes, intercepts = coefs[..., 1:], coefs[..., 0]
    labels = list(data.names), classes
    return PenaltyPath(
        grid, slopes, intercepts, *labels, path.l1_ratio, path.scale, data.encoding.order
    )


@within_memory
def _search(data: Dataset, settings: LogisticSettings, search: Search, event: int) -> SearchResult:
    ratios = np.array(_values("l1_ratios", search.l1_ratios), float)
    resampling = Resampling.of(data, search.cv)
    problem = Problem.of(with_expected_values(data), settings)
    Cs = _grid(search.Cs, [Path(problem, ratio) for ratio in ratios])
    check_memory(data, len(resampling.splits) * len(ratios) * len(Cs))
    folds = PenaltyGrid(data, problem, ratios, Cs, search.scoring, event).run(resampling)
    scores, coefs, n_iter, converged, unseen = (np.array(part) for part in zip(*folds, strict=True))
    _warn_of_unconverged(converged)
    if unseen.any():
        rare = listed(data.encoding.classes[unseen.any(axis=0)])
        warn(
            f"Some folds had no training rows of {rare}, and could not predict it. Merge or remove "
            "so rare a class, or shuffle the folds."
        )
    is_blind = unseen.any(axis=1).all() and np.isnan(scores).all()  # No penalty could be judged.
    chosen = (0, int(Cs.argmin())) if is_blind else _choose(scores, Cs, search)
    settings = replace(settings, C=float(Cs[chosen[1]]), l1_ratio=float(ratios[chosen[0]]))
    return SearchResult(settings, search.score_name, Cs, ratios, scores, coefs, n_iter, chosen)


def _choose(scores: Floats, Cs: Floats, search: Search) -> tuple[int, int]:
    """The best mean score, or the strongest penalty within one standard error of it."""
    scores = scores[~np.isnan(scores).any(axis=(1, 2))]
    if not len(scores):
        raise DataError(
            f"No fold holds the classes that {search.score_name} needs. Use fewer folds, or "
            'scoring="neg_log_loss".'
        )
    means = scores.mean(axis=0)
    ratio, best = np.unravel_index(means.argmax(), means.shape)
    allowance = 1e-12 * abs(means[ratio, best])  # Ties go to the simpler model.
    if search.rule == "1se" and len(scores) > 1:
        allowance += scores[:, ratio, best].std(ddof=1) / np.sqrt(len(scores))
    good = means[ratio] >= means[ratio, best] - allowance
    return int(ratio), int(np.where(good, Cs, np.inf).argmin())


def _grid(Cs: object, paths: Sequence[Path]) -> Floats:
    if not isinstance(Cs, Integral):
        return np.array(_values("Cs", Cs), float)
    firsts, lasts = zip(*(path.span() for path in paths), strict=True)
    return np.geomspace(min(firsts), max(lasts), int(Cs))


def _check_Cs(Cs: object) -> None:
    if isinstance(Cs, Integral):
        check_count("Cs, as a count,", Cs)
        count = int(Cs)
    else:
        for C in (values := _values("Cs, if it is no count,", Cs)):
            check_positive("Each of Cs", C)
        count = len(values)
    if count > MOST_CS:
        raise ParameterError(
            f"Cs asks for {count:,} fits, and the limit is {MOST_CS:,}. Use fewer."
        )


def _values(name: str, values: object) -> list[float]:
    is_list = np.iterable(values) and not isinstance(values, str)
    if not (is_list and isinstance(values, Collection) and len(values)):
        raise ParameterError(f"{name} must be a list of numbers, such as [0.5], not {values!r}.")
    return list(values)


def _warn_of_unconverged(converged: Mask) -> None:
    if not converged.all():
        warn(
            f"{np.count_nonzero(~converged):,} of the {converged.size:,} fits along the path have "
            "not converged. Raise max_iter, or leave out the largest values of C.",
            ConvergenceWarning,
        )
