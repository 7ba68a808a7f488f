"""A logistic fit from start to end: is there an optimum, find it, and say what happened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.data.dataset import Dataset
from oddsmith.errors import (
    ConvergenceWarning,
    SeparationError,
    SeparationWarning,
    counted,
    listed,
)
from oddsmith.models.logistic import wide
from oddsmith.models.logistic.aliasing import find_aliased
from oddsmith.models.logistic.objective import Objective
from oddsmith.models.logistic.problem import Problem
from oddsmith.models.logistic.result import Iteration, LogisticFit, Method
from oddsmith.models.logistic.separation import (
    WELL_POSED,
    Separation,
    find_separation,
    moves_little,
    step_rules_out,
)
from oddsmith.models.logistic.settings import LogisticSettings
from oddsmith.models.logistic.solve import (
    Stage,
    Start,
    climb,
    climb_first_order,
    fit_samples,
    hessian_cost,
)
from oddsmith.notices import option, warn
from oddsmith.numeric.types import Floats, Mask
from oddsmith.optimize.ascent import Outcome

_TRIAL_STEPS = 8  # Most fits end within these; separated ones never do.


@dataclass
class _Survey:
    """What the first steps of an unpenalised fit found."""

    objective: Objective
    start: Start
    aliased: Mask | None = None
    separation: Separation | None = None
    outcome: Outcome | None = None  # Of the steps on all rows so far.


def fit_logistic(
    data: Dataset,
    settings: LogisticSettings,
    start: Floats | None = None,
    generator: np.random.Generator | None = None,
) -> LogisticFit:
    """Fit, from the coefficients `start` of an earlier fit if given. Only the stochastic solver
    draws from `generator`."""
    problem = Problem.of(data, settings)
    fitter = _Fitter(problem, data, start, generator)
    if settings.firth:
        return fitter.firth()
    if settings.penalised:
        ridge = problem.penalty_scale() ** 2 / settings.C
        return fitter.smooth(problem.objective(ridge), "penalty")
    return fitter.unpenalised()


@dataclass
class _Fitter:
    problem: Problem
    data: Dataset
    warm: Floats | None
    generator: np.random.Generator | None

    def unpenalised(self) -> LogisticFit:
        problem = self.problem
        if len(problem.origin) + problem.settings.fit_intercept >= problem.n_rows:
            return self._separated(Separation(tuple(range(len(problem.origin))), complete=True))
        objective = problem.objective()
        wide_data = hessian_cost(objective) == np.inf
        survey = self._survey_wide(objective) if wide_data else self._survey(objective)
        if survey.separation is not None:
            return self._separated(survey.separation)
        fit = self.smooth(survey.objective, "likelihood", survey.start, survey.outcome)
        return fit if survey.aliased is None else self._without(fit, survey.aliased)

    def smooth(
        self,
        objective: Objective,
        method: Method,
        start: Start | None = None,
        so_far: Outcome | None = None,
    ) -> LogisticFit:
        """Maximise an objective that is known to have a finite optimum."""
        problem, limit = self.problem, self.problem.settings.step_limit
        if problem.settings.solver != "newton":
            generator = self.generator or np.random.default_rng(0)
            outcome = climb_first_order(problem, objective, self._first(objective).coef, generator)
            return self._result(outcome, method)
        if start is None:
            start = self._first(objective)
            if problem.samples and hessian_cost(objective) < np.inf:
                start = self._better(start, fit_samples(problem, objective, start.coef).start)
        outcome = so_far or climb(problem, objective, start, limit)
        if so_far and not so_far.converged and len(so_far.steps) <= limit:
            resume = Start(so_far.coef, point=so_far.last)
            outcome = climb(problem, objective, resume, limit + 1 - len(so_far.steps))
            outcome = outcome._replace(steps=so_far.steps + outcome.steps[1:])
        return self._result(outcome, method, start.stages)

    def firth(self) -> LogisticFit:
        raise NotImplementedError

    def _first(self, objective: Objective) -> Start:
        """The warm start, unless it is worse than having no slopes at all."""
        null = self.problem.null_coef()
        if self.warm is None or self.warm.shape != null.shape:
            return Start(null)
        point = objective(self.problem.from_data(self.warm) * objective.free)
        counts = self.problem.counts
        present = counts.rows > 0
        floor = counts.weights[present] @ np.log(counts.shares[present])
        return Start(point.coef, point=point) if point.value > 1.01 * floor else Start(null)

    @staticmethod
    def _better(first: Start, sampled: Start) -> Start:
        """A warm start is nearer than a sample's optimum, but can use the sample's curvature."""
        return sampled if first.point is None else replace(first, curvature=sampled.curvature)

    def _survey(self, objective: Objective, aliased: Mask | None = None) -> _Survey:
        problem, start = self.problem, self._first(objective)
        if not objective.free.any():
            point = objective(start.coef)
            return _Survey(objective, start, aliased, outcome=Outcome(start.coef, True, [], point))
        if problem.samples:
            sampled, on_sample, hessian = fit_samples(problem, objective, start.coef)
        else:
            hessian = objective.hessian(start.coef)
        if aliased is None and hessian.factor.independence < WELL_POSED:
            aliased = find_aliased(problem)
            if aliased.any():
                return self._survey(problem.objective(aliased=aliased), aliased)
        survey = _Survey(
            objective, start, aliased if aliased is not None and aliased.any() else None
        )
        if problem.samples:
            survey.start, reached = self._better(start, sampled), sampled.coef
            finite = step_rules_out(problem, on_sample.rows, hessian, on_sample(reached).gradient)
        else:
            start.curvature = hessian.curvature()
            steps = min(_TRIAL_STEPS, problem.settings.step_limit)
            survey.outcome = trial = climb(problem, objective, start, steps)
            reached = trial.coef
            finite = trial.converged and self._trial_rules_out(objective, trial)
        if not finite:
            survey.separation = find_separation(problem, objective, reached)
        return survey

    def _trial_rules_out(self, objective: Objective, trial: Outcome) -> bool:
        hessian = objective.hessian(trial.last.coef)
        return step_rules_out(self.problem, objective.rows, hessian, trial.last.gradient)

    def _survey_wide(self, objective: Objective) -> _Survey:
        """With no Hessian there is no exact test: look at single terms, then at the climb."""
        problem, survey = self.problem, _Survey(objective, self._first(objective))
        if terms := wide.separating_terms(problem):
            survey.separation = Separation(terms, complete=False)
            return survey
        survey.outcome = trial = climb(problem, objective, survey.start, wide.TRIAL_STEPS)
        if trial.converged and moves_little(problem, problem.rows, trial.coef - trial.last.coef):
            warn(
                f"With {len(problem.origin):,} terms, aliased ones are not looked for, and a fit "
                f"with no penalty is likely to overfit. Use {_cross_validation()}."
            )
        else:
            survey.separation = Separation(tuple(range(len(problem.origin))), complete=False)
        return survey

    def _separated(self, separation: Separation) -> LogisticFit:
        problem, choice = self.problem, self.problem.settings.on_separation
        cause = self._cause(separation)
        is_wide = len(problem.origin) >= min(problem.n_rows - 1, wide.MANY_TERMS)
        firth = option("firth=True", "--firth")
        way_out = f"For inference, use {firth}."
        if is_wide or problem.shape[0] > 1:
            way_out = f"To choose the penalty from the data, use {_cross_validation()}."
            way_out += "" if is_wide else " Firth's method, for inference, takes two classes."
        if choice == "raise":
            raise SeparationError(f'{cause} Use a penalty, or on_separation="shrink". {way_out}')
        if choice == "firth":
            fit = self.firth()
            warn(f"{cause} Firth's method was used instead.", SeparationWarning)
        else:
            shrunk = "All slopes are shrunk toward 0 by a weak prior."
            warn(f"{cause} {shrunk} {way_out}", SeparationWarning)
            fit = self.smooth(problem.objective(problem.prior_ridge(problem.spread)), "shrunk")
        return replace(fit, separated=separation.terms)

    def _cause(self, separation: Separation) -> str:
        problem, terms = self.problem, self.data.terms
        names = listed(terms[index] for index in separation.terms)
        ending = "so no finite estimate exists."
        if len(terms) + problem.settings.fit_intercept >= problem.n_rows:
            sizes = f"{counted(len(terms), 'term')} for {counted(problem.n_rows, 'row')}"
            return f"With {sizes}, the classes are separated (by {names}), {ending}"
        verb = "separates" if len(separation.terms) == 1 else "separate"
        if not separation.complete:
            return f"{names} {verb} the classes in some rows, {ending}"
        alone = wide.separating_terms(problem) if len(separation.terms) > 1 else ()
        hint = (
            f" Check {listed(terms[index] for index in alone)}: enough on its own." if alone else ""
        )
        return f"{names} {verb} the classes completely, {ending}{hint}"

    def _without(self, fit: LogisticFit, aliased: Mask) -> LogisticFit:
        positions = tuple(np.flatnonzero(aliased).tolist())
        names = listed(self.data.terms[index] for index in positions)
        warn(
            f"Aliased, and given coefficient 0: {names} (a constant, or a combination of earlier terms)."
        )
        return replace(fit, aliased=positions)

    def _result(
        self, outcome: Outcome, method: Method, stages: Sequence[Stage] = ()
    ) -> LogisticFit:
        problem, n_iter = self.problem, max(len(outcome.steps) - 1, 0)
        if not outcome.converged:
            settings = problem.settings
            remedy = "Raise max_iter" if n_iter == settings.step_limit else "Raise tol"
            if settings.solver != "newton":
                rate = ", change learning_rate" if settings.learning_rate else ""
                remedy = f"Raise max_iter{rate}, or use the default solver"
            warn(
                f"The fit has not converged after {counted(n_iter, 'step')}. {remedy}.",
                ConvergenceWarning,
            )
        return LogisticFit(
            settings=problem.settings,
            coef=problem.to_data(outcome.coef),
            method=method,
            class_rates=problem.counts.shares,
            has_offset=problem.has_offset,
            loglik=outcome.steps[-1].loglik if outcome.steps else outcome.last.loglik,
            converged=outcome.converged,
            n_iter=n_iter,
            spread=problem.spread if problem.settings.solver == "stochastic_ascent" else None,
            history=_history(problem, [*stages, Stage(problem.n_rows, outcome.steps)]),
        )


def _history(problem: Problem, stages: Sequence[Stage]) -> list[Iteration]:
    return [
        Iteration(
            stage.n_rows,
            step.loglik / problem.total_weight,
            step.length,
            None if step.coef is None else problem.to_data(step.coef),
        )
        for stage in stages
        for step in stage.steps
    ]


def _cross_validation() -> str:
    return option("LogisticRegressionCV", "--penalty ridge")
