"""The folds of a search for a penalty: a path on each one's training rows, scored on the rest."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from oddsmith.design.dataset import Dataset
from oddsmith.glm.cv_warm_start import UnevenFolds, guided_paths
from oddsmith.glm.gaps import fills_gaps, fit_with_gaps, sides_with_expected_values
from oddsmith.glm.path import Path, PathFit
from oddsmith.glm.problem import Problem, weigh_classes, with_every_class
from oddsmith.glm.strategy import is_small, suits_guide
from oddsmith.kernels.threads import single_threaded_blas
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.rows import MemoryRows, Rows, changed
from oddsmith.model_selection.scorers import ModelScorer, Scoring, score_each
from oddsmith.models.model import Model
from oddsmith.models.spec import Run
from oddsmith.notices import collecting, progress, showing_progress
from oddsmith.resampling.loop import Fold, Resampling
from oddsmith.typedefs import Floats, Indices, Mask

_RTOL = 5e-7  # Of a fold's objective. Scores differ between penalties by far more.
_RTOL_WHEN_SMALL = 1e-12
_MOST_DAMPED = 5  # Penalties. Damping costs several fits for each, and moves all scores alike.
_SIDE_BY_SIDE = (50_000, 20_000_000)  # Cells. Less holds the GIL; more is too much to copy.


class FoldPaths(NamedTuple):
    """The first four begin l1_ratios × Cs."""

    scores: Floats
    coefs: Floats  # For the terms of all rows.
    n_iter: Indices
    converged: Mask
    unseen: Mask  # The classes that were held out, but not trained on.


@dataclass(frozen=True)
class PenaltyGrid:
    data: Dataset
    problem: Problem  # Of all rows.
    ratios: Floats
    Cs: Floats
    scoring: Scoring
    event: int

    def run(self, resampling: Resampling) -> list[FoldPaths]:
        if callable(self.scoring):  # The user's code runs on one thread, and in order.
            return resampling.run(self._paths)
        rows, guided = self.data.rows, self._guided(resampling)
        fewest, most = _SIDE_BY_SIDE
        cells = rows.n_rows * rows.blocks[0].x.width if isinstance(rows, MemoryRows) else 0
        return guided or resampling.run(self._paths, side_by_side=fewest < cells < most)

    def _guided(self, resampling: Resampling) -> list[FoldPaths] | None:
        if not (suits_guide(self.problem, len(self.Cs)) and resampling.shares_terms):
            return None
        parts = [piece.rows for piece in resampling.pieces or ()]
        if not (parts and all(self._counts(part).rows.all() for part in parts)):
            return None
        progress(f"Cross-validating: all {len(parts)} folds at once")
        with suppress(UnevenFolds), showing_progress(None), single_threaded_blas():
            found = guided_paths(self.problem, parts, self.ratios, self.Cs, _RTOL)
            seen = np.ones(len(self.data.encoding.classes), bool)
            return [self._scored(*pair, seen) for pair in zip(found, parts, strict=True)]
        return None

    def _paths(self, fold: Fold) -> FoldPaths:
        training, test = fold.encoded()
        seen = training.counts.rows > 0
        if not seen.all():
            training = with_every_class(training)
        has_gaps = self.data.encoding.schema.has_gaps and fills_gaps(training)
        is_short = self.Cs.size * self.ratios.size <= _MOST_DAMPED
        with showing_progress(None):
            if callable(self.scoring):
                found = self._one_by_one(training, self.scoring(fold), self._unseen(test, seen))
            elif has_gaps and is_short and not self.problem.family.couples_rows:
                found = self._damped(training, test, seen)
            else:
                sides = sides_with_expected_values(training, test) if has_gaps else (training, test)
                found = self._followed(*sides, seen)
        if np.count_nonzero(seen) < 2:  # Its fits differ only by what the traces taught them.
            found.scores[:] = found.scores[0, self.Cs.argmin()]
        if fold.resampling.shares_terms:
            return found
        return found._replace(coefs=_for_terms(self.data.names, training.names, found.coefs))

    def _one_by_one(self, training: Dataset, scorer: ModelScorer, unseen: Mask) -> FoldPaths:
        """A scorer of the user's takes whole models."""
        found, start = [], None
        for ratio, C in product(self.ratios.tolist(), self.Cs.tolist()):
            settings = replace(self.problem.settings, C=C, l1_ratio=ratio)
            with collecting():  # The search tells of unconverged fits.
                fit = settings.fit(training, Run(training.threads, start, in_fold=True))
            score = scorer(Model(training.encoding, training.counts, self.event, fit))
            found.append((score, start := fit.coef, fit.n_iter, fit.converged))
        shape = len(self.ratios), len(self.Cs)
        by_fit = map(np.array, zip(*found, strict=True))
        scores, coefs, n_iter, converged = (v.reshape(*shape, *v.shape[1:]) for v in by_fit)
        return FoldPaths(scores, coefs, n_iter, converged, unseen)

    def _unseen(self, held: Rows, seen: Mask) -> Mask:
        return (self._counts(held).weights > 0) & ~seen

    def _damped(self, training: Dataset, test: Rows, seen: Mask) -> FoldPaths:
        found, start = [], None
        for ratio, C in product(self.ratios.tolist(), self.Cs.tolist()):
            with collecting():  # The search tells of unconverged fits.
                fit = fit_with_gaps(
                    training, replace(self.problem.settings, C=C, l1_ratio=ratio), start, None
                )
            assert fit.damping is not None
            held, start = changed(test, fit.damping.for_scoring), fit.coef
            found.append(self._scored([[PathFit(fit.coef, fit.n_iter, fit.converged)]], held, seen))
        *by_fit, unseen = map(np.array, zip(*found, strict=True))
        shape = len(self.ratios), len(self.Cs)
        scores, coefs, n_iter, converged = (v.reshape(*shape, *v.shape[3:]) for v in by_fit)
        return FoldPaths(scores, coefs, n_iter, converged, unseen[0])

    def _followed(self, training: Dataset, test: Rows, seen: Mask) -> FoldPaths:
        problem = Problem.of(training, self.problem.settings)
        if problem.family.couples_rows:
            test = problem.settings.prepared(replace(training, rows=test))[2].rows
        rtol = _RTOL_WHEN_SMALL if is_small(problem) else _RTOL
        paths = [Path(problem, ratio, rtol).follow(self.Cs) for ratio in self.ratios]
        return self._scored(paths, test, seen)

    def _scored(self, paths: Sequence[Sequence[PathFit]], held: Rows, seen: Mask) -> FoldPaths:
        weights = self._counts(held).weights
        assert isinstance(self.scoring, str)
        # The log loss of a class that was never seen is infinite at any penalty.
        counted = seen | (self.scoring != "neg_log_loss")
        if not counted.all():
            held = changed(held, partial(weigh_classes, counted.astype(float)))
        coefs, n_iter, converged = (
            np.array([[fit[field] for fit in path] for path in paths]) for field in range(3)
        )
        score = partial(score_each, self.scoring, self.problem.family)
        scores = [score(each, held, weights * counted, self.event) for each in coefs]
        return FoldPaths(np.array(scores), coefs, n_iter, converged, (weights > 0) & ~seen)

    def _counts(self, rows: Rows) -> ClassCounts:
        return ClassCounts.over(rows, len(self.data.encoding.classes))


def _for_terms(terms: Sequence[str], own: Sequence[str], coefs: Floats) -> Floats:
    """A fold's coefficients, with 0 for each term that it lacks."""
    positions = {name: at for at, name in enumerate(own, 1)}
    padded = np.concatenate([coefs, np.zeros_like(coefs[..., :1])], axis=-1)
    return padded[..., [0, *(positions.get(name, -1) for name in terms)]]
