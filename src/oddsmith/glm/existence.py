"""Does the maximum-likelihood estimate exist? The first steps of the fit nearly always tell.

A well-posed Hessian on any rows rules out aliasing, and a small Newton step on any rows rules out
separation. Only when one of those fails is the exact search made.
"""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.glm.matched import as_pairs
from oddsmith.glm.objective import Objective
from oddsmith.glm.problem import Problem
from oddsmith.glm.quick_separation import (
    WELL_POSED,
    isolates_a_class,
    moves_little,
    separates_completely,
    separating_terms,
    stale_step_rules_out,
    step_rules_out,
)
from oddsmith.glm.separation import Separation, find_separation
from oddsmith.glm.solve import Start, first_start, fit_samples, maximize, resume
from oddsmith.glm.spanning_tree import tree_bound
from oddsmith.glm.strategy import can_factor, hessian_at, suits_complete_search, suits_tree
from oddsmith.matrix.basis import find_basis
from oddsmith.typedefs import Floats, Mask

_TRIAL_STEPS = 8  # Most fits end within these; separated ones never do.
_WIDE_TRIAL_STEPS = 15


@dataclass
class Survey:
    objective: Objective  # Without the aliased terms.
    start: Start  # With the steps that were taken.
    aliased: Mask | None = None
    separation: Separation | None = None
    exact: bool = True  # False where there were too many terms to form a Hessian.


def survey(problem: Problem, warm: Floats | None) -> Survey:
    objective = problem.objective()
    if len(problem.origin) >= problem.n_rows:
        everything = _by_every_term(objective, complete=True)
        return Survey(objective, Start(problem.null_coef()), separation=everything)
    if suits_tree(objective):
        return _survey_many_classes(problem, warm)
    if not can_factor(objective):
        return _survey_wide(problem, objective, first_start(problem, objective, warm))
    return _survey(problem, objective, warm)


def _by_every_term(objective: Objective, *, complete: bool) -> Separation:
    return Separation(tuple(np.flatnonzero(objective.free[-1, 1:]).tolist()), complete)


def aliased_terms(problem: Problem) -> Mask | None:
    origin, intercept = problem.origin, problem.settings.fit_intercept
    if intercept:
        stats = problem.column_stats
        origin = np.where(stats.mean**2 > 4 * stats.variance, stats.mean, 0.0)
    aliased = ~find_basis(problem.rows, origin, intercept=intercept).independent[1:]
    return aliased if aliased.any() else None


def _survey(
    problem: Problem, objective: Objective, warm: Floats | None, aliased: Mask | None = None
) -> Survey:
    found = Survey(objective, first_start(problem, objective, warm), aliased)
    start = found.start
    if objective.is_fixed:
        start.so_far = maximize(problem, objective, start, 0)._replace(converged=True)
        return found
    sampled = fit_samples(problem, objective, start.coef) if problem.samples else None
    hessian = sampled.hessian if sampled else hessian_at(objective, start.coef)
    doubtful = aliased is None and not hessian.factor.is_independent(WELL_POSED)
    if doubtful and (aliased := aliased_terms(problem)) is not None:
        return _survey(problem, problem.objective(aliased=aliased), warm, aliased)
    if sampled:
        found.start, point = start.or_sampled(sampled.start), sampled.point
        finite = step_rules_out(sampled.objective, hessian, point)
    else:
        steps = min(_TRIAL_STEPS, problem.settings.step_limit)
        start.so_far = maximize(problem, objective, start, steps)
        point = start.so_far.last
        finite = start.so_far.converged and (
            stale_step_rules_out(objective, point)
            or step_rules_out(objective, hessian_at(objective, point.coef), point)
        )
    if finite:
        return found
    if problem.family.couples_rows:
        return replace(found, separation=_separation_in_sets(problem))
    is_near = suits_complete_search(problem, point.loglik)
    if is_near and separates_completely(problem, objective, point.coef):
        found.separation = _by_every_term(objective, complete=True)
    else:
        found.separation = find_separation(problem, objective, point.coef)
    return found


def _separation_in_sets(problem: Problem) -> Separation | None:
    if (found := survey(as_pairs(problem), None).separation) is None:
        return None
    return replace(found, terms=tuple(term for term in found.terms if term < len(problem.origin)))


def _survey_many_classes(problem: Problem, warm: Floats | None) -> Survey:
    aliased = aliased_terms(problem)
    objective = problem.objective(aliased=aliased)
    found = Survey(objective, start := first_start(problem, objective, warm), aliased)
    trial = maximize(problem, objective, start, min(_TRIAL_STEPS, problem.settings.step_limit))
    if not trial.converged and isolates_a_class(objective, trial.last.coef):
        return replace(found, separation=_by_every_term(objective, complete=False))
    if not (trial.converged or separating_terms(problem)):
        limit = min(_TRIAL_STEPS + _WIDE_TRIAL_STEPS, problem.settings.step_limit)
        trial = resume(problem, objective, trial, limit)
    start.so_far = trial
    if tree_bound(objective, objective(trial.coef)).bound < np.inf:
        return found
    if can_factor(objective):
        return _survey(problem, objective, warm, aliased)
    return _survey_wide(problem, objective, first_start(problem, objective, warm))


def _survey_wide(problem: Problem, objective: Objective, start: Start) -> Survey:
    """With no Hessian there is no exact test: look at single terms, then at Newton's steps."""
    if problem.family.couples_rows:
        return Survey(objective, start, separation=_separation_in_sets(problem), exact=False)
    terms = separating_terms(problem)
    if not terms:
        start.so_far = trial = maximize(problem, objective, start, _WIDE_TRIAL_STEPS)
        if trial.converged and moves_little(objective, trial.coef - trial.last.coef):
            return Survey(objective, start, exact=False)
    separation = Separation(terms or tuple(range(len(problem.origin))), complete=False)
    return Survey(objective, start, separation=separation, exact=False)
