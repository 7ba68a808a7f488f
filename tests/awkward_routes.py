"""Verdicts on each other route to a logistic fit, for the cases of `awkward`."""

import tempfile
import warnings
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from unittest import mock

import dask
import numpy as np
import polars as pl
from awkward import (
    Penalised,
    all_lines,
    is_full_rank,
    is_separated,
    log_likelihood,
    optimum_verdict,
    plain_design,
    residuals,
    verdict,
)
from dask import array
from scipy.linalg import solve_triangular
from scipy.special import softmax

from oddsmith import (
    ConvergenceWarning,
    DataFile,
    LogisticRegression,
    LogisticRegressionCV,
    OddsmithWarning,
    logistic_path,
)
from oddsmith.inference.logistic import profile_likelihood

Z_SQUARED = 3.841458820694124  # For 95%.


def worst(faults):
    """From a generator of verdicts, one verdict, in which a `ConvergenceWarning` counts."""

    @wraps(faults)
    def judge(case):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", OddsmithWarning)
            warnings.simplefilter("error", ConvergenceWarning)
            try:
                found = list(faults(case))
            except ConvergenceWarning as warning:
                return f"unconverged: {warning}"
        faulty = [one for one in found if one != "right"]
        return max(faulty, default="right" if found else "no such fit")  # "wrong" sorts last.

    return judge


def _penalty(case):
    """Cases with a penalty keep their kind of it. The others take the default, a scaled lasso."""
    ratio = case.options.get("l1_ratio", 0.0 if case.options else 1.0)
    return ratio, case.options.get("C") != 1.0


@worst
def path(case):
    ratio, standardize = _penalty(case)
    options = {"l1_ratio": ratio, "standardize": standardize}
    found = logistic_path(case.X, case.y, Cs=6, sample_weight=case.given_weight, **options)
    for C, intercept, slopes in zip(found.Cs, found.intercepts, found.coefs, strict=True):
        yield optimum_verdict(case.with_options(C=C, **options), all_lines(intercept, slopes), 1e-7)


@worst
def tuning(case):
    ratio, standardize = _penalty(case)
    options = {"l1_ratio": ratio, "standardize": standardize}
    folds = np.argsort(np.argsort(case.y, kind="stable")) % 3
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)]
    if np.bincount(case.y).min() < 3:
        return
    model = LogisticRegressionCV(Cs=4, l1_ratios=[ratio], cv=splits, standardize=standardize)
    model.fit(case.X, case.y, case.given_weight)
    chosen = case.with_options(C=model.C_, **options)
    yield optimum_verdict(chosen, all_lines(model.intercept_, model.coef_), 1e-7)
    for (training, held), coefs, scores in zip(
        splits, model.coefs_paths_, model.scores_, strict=True
    ):
        for C, coef, score in zip(model.Cs_, coefs[0], scores[0], strict=True):
            fold = case.among(training).with_options(C=C, **options)
            coef = all_lines(coef[:, -1], coef[:, :-1])
            yield optimum_verdict(fold, coef, 5e-7)
            yield _score_verdict(Penalised(fold), coef, case.among(held), score)


def _score_verdict(objective, coef, held, score):
    refit = objective.climb(objective.centred(coef))
    scores = refit[:, 0] + (held.X - objective.middle) @ refit[:, 1:].T
    expected = log_likelihood(scores, held.y, held.weight) / held.weight.sum()
    is_near = abs(score - expected) <= 1e-3 * max(abs(expected), 0.1)
    return "right" if is_near else f"score off by {score - expected:.3g} of {expected:.3g}"


def gradient_ascent(case):
    return _first_order(case, solver="gradient_ascent")


def stochastic_ascent(case):
    return _first_order(case, solver="stochastic_ascent", random_state=0)


def _first_order(case, **solver):
    ridge = {"C": case.options["C"]} if case.options else {}
    return verdict(case.with_options(**ridge, **solver))


def streamed(case):
    table = pl.DataFrame(case.X, orient="row").with_columns(y=case.y)
    weight = None if case.given_weight is None else "weight"
    table = table.with_columns(weight=case.weight) if weight else table
    with tempfile.TemporaryDirectory() as folder:
        for at, part in enumerate(table.iter_slices(len(table) // 3 + 1)):
            part.write_parquet(Path(folder, f"part{at}.parquet"))
        source = DataFile(f"{folder}/part*.parquet", stream=True)
        return verdict(case, lambda model: model.fit(source, "y", weight))


def on_dask(case):
    length = len(case.y) // 3 + 1
    X, y = array.from_array(case.X, (length, -1)), array.from_array(case.y, length)
    weight = None if case.given_weight is None else array.from_array(case.weight, length)
    with dask.config.set(scheduler="synchronous"):
        return verdict(case, lambda model: model.fit(X, y, weight))


class Surface:
    """The likelihood or Firth's objective, of the flat coefficients on the plain design."""

    def __init__(self, case, firth):
        self.case, self.firth = case, firth
        self.design, self.to_data = plain_design(case)

    def from_data(self, coef):
        coef = coef[1:].astype(np.longdouble) - coef[0]
        slopes = coef[:, 1:] @ self.case.mixing.T
        centre = np.median(self.case.plain, axis=0)
        scale = 1 / (self.to_data[1:, 1:] @ self.case.mixing.T).diagonal()
        return np.c_[coef[:, 0] + slopes @ centre, slopes * scale].astype(float).ravel()

    def _scores(self, coef):
        lines = coef.reshape(-1, self.design.shape[1])
        return (np.r_[0 * lines[:1], lines] @ self.design.T).T

    def value(self, coef):
        if self.firth:
            return self.at(coef)[0]
        return log_likelihood(self._scores(coef), self.case.y, self.case.weight)

    def at(self, coef):
        """The value, the gradient, and R, where RᵀR is the information."""
        design, y, weight = self.design, self.case.y, self.case.weight
        scores = self._scores(coef)
        chances = softmax(scores, axis=1)
        value = log_likelihood(scores, y, weight)
        pulls = residuals(chances, y)[:, 1:] * weight[:, None]
        if chances.shape[1] == 2:
            roots = design * np.sqrt(weight * chances.prod(axis=1))[:, None]
        else:
            each = [
                residuals(chances, 0 * y + k)[:, 1:] * np.sqrt(weight * p)[:, None]
                for k, p in enumerate(chances.T)
            ]
            roots = (np.array(each)[..., None] * design[:, None]).reshape(-1, len(coef))
        damping = 1e-7 * np.eye(len(coef)) * (not self.firth)  # For where the curvature underflows.
        upper = np.linalg.qr(np.r_[roots, damping], mode="r")
        if np.abs(upper.diagonal()).min() < 1e-100:
            return -np.inf, None, None
        if self.firth:
            leverages = (solve_triangular(upper, roots.T, trans="T") ** 2).sum(axis=0)
            value += np.log(np.abs(upper.diagonal())).sum()
            pulls += (leverages * (0.5 - chances[:, 1]))[:, None]
        return value, (pulls.T @ design).ravel(), upper

    def decrement(self, coef):
        _, gradient, upper = self.at(coef)
        return (solve_triangular(upper, gradient, trans="T") ** 2).sum()

    def climb(self, coef, contrasts):
        """The peak, and its value, among the coefficients that leave the contrasts as they are."""
        (value, gradient, upper), idle = self.at(coef), 0
        while value > -np.inf and idle < 25:
            step = solve_triangular(upper, solve_triangular(upper, gradient, trans="T"))
            for _ in range(2):  # The second removes the rounding of the first.
                step -= _shortest(upper, contrasts, contrasts @ step)
            if np.abs(self._scores(step)).max() < 1e-3:
                break
            for length in 0.5 ** np.arange(60):
                if (reached := self.value(coef + length * step)) >= value:
                    break
            else:
                break
            idle = 0 if reached > value + 1e-8 else idle + 1
            coef = coef + length * step
            value, gradient, upper = self.at(coef)
        return coef, value

    def best(self, coef, contrasts, goals, stages):
        """The highest value at which the contrasts reach their goals, followed out from `coef`."""
        for left in range(stages, 0, -1):
            changes = (goals - contrasts @ coef) / left
            moves = (
                _shortest(self.at(coef)[2], contrasts, changes),
                np.linalg.pinv(contrasts) @ changes,
            )
            start = coef + max(moves, key=lambda move: self.value(coef + move))
            coef, value = self.climb(start, contrasts)
            if value == -np.inf:
                break
        return value


def _shortest(upper, contrasts, changes):
    """The shortest move, in standard errors, that changes the contrasts by so much."""
    whitened = solve_triangular(upper, contrasts.T, trans="T")
    return solve_triangular(upper, np.linalg.pinv(whitened.T) @ changes)


def _two_classes(case):
    return replace(case, y=(case.y > case.y.max() // 2).astype(int))


@worst
def firth(case):
    case = _two_classes(case)
    model = LogisticRegression(firth=True).fit(case.X, case.y, case.given_weight)
    if not is_full_rank(case):
        return
    yield "aliasing invented" if model.aliased_terms_ else "right"
    surface = Surface(replace(case, weight=case.weight / case.weight.mean()), firth=True)
    coef = all_lines(model.intercept_, model.coef_)
    peak = surface.from_data(coef)
    distance = np.sqrt(surface.decrement(peak))
    yield "right" if distance <= 1e-3 else f"wrong by {distance:.3g} standard errors"
    unpenalised = Penalised(surface.case.with_options())
    released = unpenalised.climb(unpenalised.centred(coef))
    released[:, 0] -= released[:, 1:] @ unpenalised.middle
    excess = surface.value(surface.from_data(released)) - surface.value(peak)
    yield "right" if excess < 1e-3 else f"lower peak by {excess:.3g}"


@worst
def profile(case):
    case = case if case.y.max() < 3 else _two_classes(case)
    if is_full_rank(case) and not is_separated(case):
        yield from _drops(case, firth=False)


@worst
def firth_profile(case):
    if is_full_rank(case):
        yield from _drops(_two_classes(case), firth=True)


def _drops(case, firth):
    """Both ends of each interval, and each test. The weights count cases."""
    case = replace(case, weight=np.ceil(case.weight / case.weight.mean()))
    model = LogisticRegression(firth=firth, weight_kind="frequency")
    model.fit(case.X, case.y, case.given_weight)
    with mock.patch.object(profile_likelihood, "restart", wraps=profile_likelihood.restart) as spy:
        summary = model.summary(case.X, case.y, sample_weight=case.given_weight, interval="profile")
    surface = Surface(case, firth)
    peak = surface.from_data(all_lines(model.intercept_, model.coef_))
    contrasts = np.kron(np.eye(case.y.max()), surface.to_data.T)
    size, hints = len(surface.to_data), np.tile(peak, (3, len(peak), 1))
    if spy.called:  # The points at the low ends, the high ends and 0, which may be hard to find.
        fitted, _, _, coefs, _ = spy.call_args.args
        found = fitted.problem.to_data(coefs[:, None])
        hints.flat = [surface.from_data(all_lines(one[:, 0], one[:, 1:])) for one in found]
    judge = partial(_drop_verdict, surface, peak)
    for at, ends in enumerate(summary.terms.select("low", "high").rows()):
        for end, hint in zip(ends, hints[:2, at], strict=True):
            yield judge(hint, contrasts[[at]], end, Z_SQUARED, f"end {at}")
    for at, statistic in enumerate(summary.tests()["statistic"], 1):
        yield judge(hints[2, at], contrasts[at::size], 0.0, statistic, f"test {at}")


def _drop_verdict(surface, peak, hint, contrasts, goal, claimed, name):
    """A climb may fall short, so a drop that seems too large is sought again in other ways."""
    allowed, least = 1e-4 * max(claimed, 10), np.inf
    for start, stages in ((peak, 1), (0 * peak, 1), (peak, 6), (hint, 1)):
        least = min(least, 2 * (surface.value(peak) - surface.best(start, contrasts, goal, stages)))
        if least <= claimed + allowed:
            break
    if abs(least - claimed) <= allowed:
        return "right"
    return f"{'wrong' if least < claimed else 'unconfirmed'} by {least - claimed:.3g} at {name}"
