"""A logistic fit from start to end: choose the objective, maximise it, and say what happened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.design.capacity import within_memory
from oddsmith.design.dataset import Dataset
from oddsmith.errors import (
    ConvergenceWarning,
    DataError,
    OddsmithWarning,
    SeparationError,
    SeparationWarning,
)
from oddsmith.glm import messages
from oddsmith.glm.existence import Survey, survey
from oddsmith.glm.families import Binomial
from oddsmith.glm.finish import finish
from oddsmith.glm.firth import maximize_firth
from oddsmith.glm.lasso import maximize_nonsmooth
from oddsmith.glm.level_prior import narrowed
from oddsmith.glm.limit import Limit
from oddsmith.glm.matched import matched_as_levels
from oddsmith.glm.objective import Objective
from oddsmith.glm.problem import Problem, class_factors
from oddsmith.glm.result import Criterion, Iteration, LogisticFit
from oddsmith.glm.separation import Separation
from oddsmith.glm.smoothing import choose_smoothing, without_wiggles
from oddsmith.glm.solve import (
    Phase,
    Start,
    first_start,
    maximize_first_order,
    propose,
    sampled_start,
)
from oddsmith.matrix.forms import coded_if_quicker, written_out_if_quicker
from oddsmith.matrix.rows import sharing_cores
from oddsmith.notices import warn
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Outcome
from oddsmith.typedefs import Floats, Mask

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings


@within_memory
def fit_logistic(
    data: Dataset,
    settings: "LogisticSettings",
    start: Floats | None = None,
    generator: np.random.Generator | None = None,
) -> LogisticFit:
    """Fit, from the coefficients `start` of an earlier fit if given. Only the stochastic solver
    draws from `generator`."""
    # A prior weighs against cases, so sampling weights must average 1.
    if settings.firth or (data.encoding.schema.wiggles and not settings.penalised):
        data = data.in_units_of(data.weight_unit)
    problem = Problem.of(data := in_quickest_form(data, settings), settings)
    warm = problem.from_data(start) if start is not None and start.shape == problem.shape else None
    with sharing_cores(data.rows):
        return _Fitter(problem, data, warm, generator).fit()


def in_quickest_form(data: Dataset, settings: "LogisticSettings") -> Dataset:
    """For Newton's method on a smooth objective. The other routes choose by the form they get."""
    schema, rows = data.encoding.schema, data.rows
    if settings.solver != "newton" or settings.firth or settings.has_l1:
        return data
    if schema.has_gaps or (bounds := data.bounds or schema.ranges) is None:
        return data
    is_coded = not schema.takes_arrays and schema.layout.factors
    rows = written_out_if_quicker(rows) if is_coded else coded_if_quicker(rows, bounds)
    return data if rows is data.rows else replace(data, rows=rows)


@dataclass
class _Fitter:
    problem: Problem
    data: Dataset
    warm: Floats | None
    generator: np.random.Generator | None

    def fit(self) -> LogisticFit:
        problem, settings = self.problem, self.problem.settings
        if settings.l1_ratio and not settings.penalised:
            warn("l1_ratio has no effect, as there is no penalty. Set C, too.", OddsmithWarning)
        if matched := matched_as_levels(self.data, settings):
            warn(matched)
        if settings.firth:
            return self.firth()
        if problem.is_nonsmooth:
            return _result(problem, maximize_nonsmooth(problem, self.warm), "penalty")
        if problem.blocks and self.data.encoding.schema.wiggles and not settings.penalised:
            return self.curved()
        if settings.penalised or problem.blocks:
            return self.smooth(problem.objective(problem.elastic_net()), "penalty")
        return self.unpenalised()

    def unpenalised(self) -> LogisticFit:
        found = survey(self.problem, self.warm, self.data.encoding.schema)
        if found.separation is not None:
            return self._separated(found, found.separation)
        fit = self.smooth(found.objective, "likelihood", found.start)
        if not found.exact:
            warn(messages.unchecked(self.problem))
        return self._noting(fit, found.aliased)

    def curved(self) -> LogisticFit:
        """The curves' penalties keep their wiggles finite, so only the other terms are surveyed."""
        problem, plain = self.problem, without_wiggles(self.data)
        schema, choice = plain.encoding.schema, problem.settings.on_separation
        found = survey(free := Problem.of(plain, problem.settings), None, schema)
        aliased, prior = np.zeros(len(problem.origin), bool), np.zeros(problem.shape[1])
        aliased[: plain.width] = False if found.aliased is None else found.aliased
        separated, cause = tuple[int, ...](), None
        if separation := found.separation:
            separated, cause = separation.terms, messages.cause_of(separation)
            opening = messages.separated(free, cause, schema)
            if choice != "shrink":
                raise SeparationError(f'{opening} With s(), use on_separation="shrink".')
            own = 1 + np.array(separated, np.intp)
            prior[own] = free.prior().ridge[own]
        wiggles = self.data.encoding.schema.wiggles
        smoothing, coef = choose_smoothing(problem, wiggles, prior, aliased)
        objective = problem.objective(Penalty.of_ridge(smoothing.ridge), aliased)
        fit = self.smooth(objective, "smooth", Start(coef))
        fit = replace(fit, smoothing=smoothing, separated=separated, cause=cause)
        if separation:
            warn(f"{opening} {messages.remedy(fit, schema)}", SeparationWarning)
        return self._noting(fit, aliased if aliased.any() else None)

    def smooth(
        self, objective: Objective, method: Criterion, start: Start | None = None
    ) -> LogisticFit:
        """Maximise an objective that is known to have a finite optimum."""
        problem = self.problem
        settings = problem.settings
        if settings.solver == "newton":
            start = start or sampled_start(problem, objective, self.warm)
            proposal = propose(problem, objective, start)
            outcome = finish(problem, objective, proposal, start.minorant)
            return _result(problem, outcome, method, start.phases)
        coef = first_start(problem, objective, self.warm).coef
        outcome = self._first_order(problem, objective, coef)
        if outcome.converged or settings.learning_rate is None:  # A rate that fails is reported.
            outcome = finish(problem, objective, outcome)
        return _result(problem, outcome, method)

    def _first_order(self, problem: Problem, objective: Objective, coef: Floats) -> Outcome:
        generator = self.generator or np.random.default_rng(0)
        return maximize_first_order(problem, objective, coef, generator)

    def firth(self) -> LogisticFit:
        problem = self.problem
        if not isinstance(problem.family.as_logit(), Binomial):
            raise DataError(messages.firth_needs_two(problem))
        outcome, aliased = maximize_firth(problem)
        return self._noting(_result(problem, outcome, "firth"), aliased)

    def _separated(self, found: Survey, separation: Separation) -> LogisticFit:
        whole, schema = self.problem, self.data.encoding.schema
        choice, cause = whole.settings.on_separation, messages.cause_of(separation)
        opening = messages.separated(whole, cause, schema)
        if choice == "raise":
            raise SeparationError(f"{opening} {messages.after_refusal(whole)}")
        if choice == "shrink" and found.limit and found.limit.has_enough_cases(self._case_weights):
            fit = self._at_limit(found, found.limit)
        else:
            if (unit := self.data.weight_unit) != 1:  # As for Firth's prior.
                self.problem = Problem.of(self.data.in_units_of(unit), whole.settings)
            so_far = found.shrunk if self.problem is whole else None
            fit = self.firth() if choice == "firth" else self._shrunk(so_far)
        fit = replace(fit, separated=separation.terms, cause=cause)
        remedy = messages.remedy(fit, schema)
        warn(f"{opening} {remedy}{messages.way_out(whole, fit)}", SeparationWarning)
        return fit

    @property
    def _case_weights(self) -> Floats | None:
        data, class_weight = self.data, self.problem.settings.class_weight or {}
        if data.has_sampling_weights:
            return None
        return class_factors(class_weight, data.encoding.classes, data.counts)

    def _at_limit(self, found: Survey, limit: Limit) -> LogisticFit:
        problem, objective, start = limit.problem, found.objective, found.start
        if problem.settings.solver != "newton":
            proposal = self._first_order(problem, objective, problem.null_coef())
        else:
            if start.so_far is None and start.minorant is None:
                start = sampled_start(problem, objective, start.coef)
            proposal = propose(problem, objective, start)
        outcome = limit.maximize(objective, proposal, start.minorant, self.data.weight_unit)
        fit = _result(self.problem, limit.with_whole_loglik(outcome), "limit", start.phases)
        return self._noting(fit, found.aliased)

    def _shrunk(self, so_far: Outcome | None) -> LogisticFit:
        problem = self.problem
        start = so_far and Start(so_far.coef, so_far=so_far)
        fit = self.smooth(objective := problem.objective(problem.prior()), "shrunk", start)
        if not fit.converged:
            return fit
        scale, self.warm = narrowed(problem, objective, problem.from_data(fit.coef))
        if scale == 1:
            return fit
        fit = self.smooth(problem.objective(problem.prior(scale)), "shrunk")
        return replace(fit, level_scale=scale)

    def _noting(self, fit: LogisticFit, aliased: Mask | None) -> LogisticFit:
        if aliased is None:
            return fit
        positions = tuple(np.flatnonzero(aliased).tolist())
        warn(messages.aliased([self.data.names[index] for index in positions], self.problem.family))
        return replace(fit, aliased=positions)


def _result(
    problem: Problem, outcome: Outcome, method: Criterion, phases: Sequence[Phase] = ()
) -> LogisticFit:
    n_iter = len(outcome.steps) - 1
    if not outcome.converged:
        warn(messages.unconverged(problem.settings, n_iter), ConvergenceWarning)
    return LogisticFit(
        settings=problem.settings,
        coef=problem.to_data(outcome.coef),
        method=method,
        class_rates=problem.counts.weights / problem.total_weight,
        has_offset=problem.has_offset,
        loglik=outcome.steps[-1].loglik,
        converged=outcome.converged,
        n_iter=n_iter,
        column_stats=problem.column_stats
        if problem.settings.solver == "stochastic_ascent"
        else None,
        history=_history(problem, [*phases, Phase(problem.n_rows, outcome.steps)]),
    )


def _history(problem: Problem, phases: Sequence[Phase]) -> list[Iteration]:
    steps = [(phase.n_rows, step) for phase in phases for step in phase.steps]
    trail = [step.coef for _, step in steps]
    if all(coef is not None for coef in trail):
        trail = list(problem.to_data(np.array(trail)))
    else:
        trail = [None] * len(steps)
    return [
        Iteration(n_rows, step.loglik / problem.total_weight, step.length, coef)
        for (n_rows, step), coef in zip(steps, trail, strict=True)
    ]
