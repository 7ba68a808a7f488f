"""Does the maximum-likelihood estimate exist? The first steps of the fit nearly always tell.

A well-posed Hessian on any rows rules out aliasing, and a small Newton step on any rows rules out
separation. Only when one of those fails is the exact search made. Levels that lack a class are set
aside first, so that the same steps already fit what is left.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.design.schema import Schema
from oddsmith.glm.limit import FEWEST_CASES, Limit
from oddsmith.glm.lone_levels import (
    LoneLevel,
    are_independent,
    lone_ends,
    lone_levels,
    open_directions,
)
from oddsmith.glm.matched import as_pairs, open_in_sets
from oddsmith.glm.objective import Hessian, Objective
from oddsmith.glm.open_directions import OpenDirections
from oddsmith.glm.problem import Problem, aliased_terms
from oddsmith.glm.quick_separation import (
    WELL_POSED,
    isolates_a_class,
    loosened,
    moves_little,
    separates_completely,
    separating_terms,
    stale_step_rules_out,
    step_rules_out,
)
from oddsmith.glm.separation import Separation, find_separation
from oddsmith.glm.solve import (
    Start,
    after,
    first_start,
    first_steps,
    fit_samples,
    maximize,
    propose,
    resume,
)
from oddsmith.glm.spanning_tree import tree_bound
from oddsmith.glm.strategy import (
    can_factor,
    hessian_at,
    suits_complete_search,
    suits_isolation,
    suits_prior_first,
    suits_rough,
    suits_tree,
)
from oddsmith.linalg import cholesky
from oddsmith.matrix.basis import weighted_gram
from oddsmith.optimize.point import Outcome
from oddsmith.typedefs import Floats, Mask

_TRIAL_STEPS = 8  # Most fits end within these; separated ones never do.
_CHEAP_STEPS = 14  # Compiled ones cost far less than the exact search.
_FURTHER_STEPS, _LONGEST_TRIAL = 3, 24
_MUCH = 0.02  # Of log-likelihood, at a mean weight of 1.
_WIDE_TRIAL_STEPS = 15


@dataclass
class Survey:
    objective: Objective  # Without the aliased terms.
    start: Start  # With the steps that were taken.
    aliased: Mask | None = None
    separation: Separation | None = None
    exact: bool = True  # False where there were too many terms to form a Hessian.
    limit: Limit | None = None  # If there is one, `objective` and `start` are its problem's.
    shrunk: Outcome | None = None  # A proposal under the problem's prior, if one was made.


def survey(problem: Problem, warm: Floats | None, schema: Schema | None = None) -> Survey:
    objective = problem.objective()
    if len(problem.origin) >= problem.n_rows:
        everything = _by_every_term(objective, complete=True)
        return Survey(objective, Start(problem.null_coef()), separation=everything)
    levels = [] if schema is None else lone_levels(problem, schema)
    if schema and _may_keep_limit(problem, objective) and (ends := lone_ends(problem, schema)):
        is_usable = are_independent(problem, levels + ends)
        if is_usable and (found := _survey_beyond(problem, levels + ends, warm)):
            return found
    if levels and not can_factor(objective):
        terms = _with_levels(separating_terms(problem), levels)
        separation = Separation(terms, False, levels=levels)
        return Survey(objective, Start(problem.null_coef()), separation=separation, exact=False)
    if levels and (found := _survey_beyond(problem, levels, warm)):
        return found
    found = _survey_all(problem, objective, warm)
    if found.separation is None:
        return found
    found.separation = replace(found.separation, levels=levels)
    return _at_limit(problem, found, found.separation.directions)


def _may_keep_limit(problem: Problem, objective: Objective) -> bool:
    """With more classes and few cases, so many ends lack a class that counting them is no help."""
    if objective.family.n_sloped == 1:
        return can_factor(objective)
    is_enough = problem.counts.rows.min() >= FEWEST_CASES * objective.free.sum() / 2
    return bool(is_enough) and can_factor(objective) and not suits_tree(objective)


def _survey_beyond(problem: Problem, levels: list[LoneLevel], warm: Floats | None) -> Survey | None:
    """Survey what the lone levels leave. None if one of them is aliased, and so cannot move."""
    lone = open_directions(problem, levels)
    limit = Limit(problem, lone, levels)
    if not limit.keeps_rows:
        objective = problem.objective()
        everything = replace(_by_every_term(objective, complete=True), levels=levels)
        return Survey(objective, Start(problem.null_coef()), separation=everything)
    rest = limit.problem
    found = _survey(rest, rest.objective(), None if warm is None else lone.closed(warm))
    if found.aliased is not None and lone.moved[:, 1:][:, found.aliased].any():
        return None
    more = found.separation or Separation((), False)
    separation = replace(more, terms=_with_levels(more.terms, levels), levels=levels)
    if found.separation is None:
        limit.aliased = found.aliased
        return replace(found, separation=separation, limit=limit)
    found.separation = separation
    return _at_limit(problem, found, more.directions and lone + more.directions)


def _with_levels(terms: tuple[int, ...], levels: list[LoneLevel]) -> tuple[int, ...]:
    return tuple(sorted({*terms, *(term for level in levels for term in level.terms)}))


def _at_limit(problem: Problem, found: Survey, directions: OpenDirections | None) -> Survey:
    assert found.separation is not None
    if directions is None or found.separation.complete or not problem.counts.rows.all():
        return found
    limit = Limit(problem, directions, found.separation.levels, found.aliased)
    objective = limit.problem.objective(aliased=found.aliased)
    reached = directions.closed((found.start.so_far or found.start).coef)
    return replace(found, objective=objective, start=Start(reached), limit=limit)


def _survey_all(problem: Problem, objective: Objective, warm: Floats | None) -> Survey:
    if warm is None and suits_prior_first(problem, objective):
        shrunk = propose(problem, problem.objective(problem.prior()), Start(problem.null_coef()))
        if suits_complete_search(problem, shrunk.last.loglik):
            aliased = None if _is_clearly_independent(problem) else aliased_terms(problem)
            kept = problem.objective(aliased=aliased)  # Or each Hessian would be singular.
            if separates_completely(problem, kept, loosened(problem, shrunk.coef)):
                separation = _by_every_term(kept, complete=True)
                return Survey(kept, Start(shrunk.coef), aliased, separation, shrunk=shrunk)
        warm = shrunk.coef
    if suits_tree(objective):
        return _survey_many_classes(problem, warm)
    if not can_factor(objective):
        return _survey_wide(problem, objective, first_start(problem, objective, warm))
    return _survey(problem, objective, warm)


def _by_every_term(objective: Objective, *, complete: bool) -> Separation:
    return Separation(tuple(np.flatnonzero(objective.free[-1, 1:]).tolist()), complete)


def _is_clearly_independent(problem: Problem) -> bool:
    gram = problem.rows.sum(partial(weighted_gram, problem.origin))
    return cholesky(gram).is_independent(WELL_POSED)


def _survey(
    problem: Problem, objective: Objective, warm: Floats | None, aliased: Mask | None = None
) -> Survey:
    found = Survey(objective, first_start(problem, objective, warm), aliased)
    start = found.start
    if objective.is_fixed:
        start.so_far = maximize(problem, objective, start, 0)._replace(converged=True)
        return found
    sampled = fit_samples(problem, objective, start.coef) if problem.samples else None
    limit = problem.settings.step_limit
    lead = None if sampled else first_steps(problem, objective, start, min(_CHEAP_STEPS, limit))
    hessian = sampled.hessian if sampled else _first_hessian(objective, start.coef, lead)
    is_idle = problem.held is not None and _has_idle_coefficient(objective, hessian)
    is_posed = hessian and not is_idle and hessian.factor.is_independent(WELL_POSED)
    doubtful = aliased is None and not is_posed
    if doubtful and (aliased := aliased_terms(problem.whole or problem)) is not None:
        return _survey(problem, problem.objective(aliased=aliased), warm, aliased)
    if hessian is None and problem.held is not None:
        is_idle = _has_idle_coefficient(objective, hessian_at(objective, start.coef))
    if sampled:
        found.start, point = start.or_sampled(sampled.start), sampled.point
        finite = step_rules_out(sampled.objective, sampled.hessian, point)
    else:
        start.so_far = _trial(problem, objective, start, lead)
        point = start.so_far.last
        # Whatever the verdict on a fit that is far from perfect, its next step needs that Hessian.
        finite = (start.so_far.converged or not suits_complete_search(problem, point.loglik)) and (
            stale_step_rules_out(objective, point)
            or step_rules_out(objective, hessian_at(objective, point.coef), point)
        )
    if finite and not is_idle:
        return found
    if problem.family.couples_rows:
        return replace(found, separation=_separation_in_sets(problem))
    is_near = suits_complete_search(problem, point.loglik)
    if is_near and separates_completely(problem, objective, point.coef):
        found.separation = _by_every_term(objective, complete=True)
    elif suits_isolation(problem, objective) and _isolates(problem, objective, point.coef):
        found.separation = _by_every_term(objective, complete=False)
    else:
        found.separation = find_separation(problem, objective, point.coef)
    return found


def _trial(problem: Problem, objective: Objective, start: Start, lead: Outcome | None) -> Outcome:
    """The first steps, and more for as long as they gain so much that no limit can be near."""
    limit, much = problem.settings.step_limit, _MUCH * problem.total_weight / problem.n_rows
    steps = min(max(_TRIAL_STEPS, len(lead.steps) if lead else 0), limit)
    trial = after(lead, problem, objective, start, steps)
    while not trial.converged and steps < min(len(trial.steps), limit, _LONGEST_TRIAL):
        before, now = (step.loglik for step in trial.steps[-2:])
        if now - before < much or suits_complete_search(problem, now):
            break
        trial = resume(problem, objective, trial, steps := min(steps + _FURTHER_STEPS, limit))
    return trial


def _first_hessian(objective: Objective, coef: Floats, lead: Outcome | None) -> Hessian | None:
    """None if it is ill-conditioned. Aliasing is then likely, and costs far less to find than
    the QR decomposition that would factorise it."""
    latest = objective.latest
    if lead and (len(lead.steps) == 1 or (latest and latest.factor.is_independent(WELL_POSED))):
        return latest
    if bordered := objective.bordered(coef):
        objective.latest = bordered
        return bordered
    rough = suits_rough(objective)
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = objective.information(coef, rough=rough)
    objective.latest = objective.factorised(matrix, coef, rough=rough)
    return objective.latest


def _has_idle_coefficient(objective: Objective, hessian: Hessian | None) -> bool:
    """Whether one moves no pair that is left, and so has only the floor for its curvature."""
    if hessian is None:
        return False
    reach = np.broadcast_to(objective.reach, objective.free.shape)[objective.free]
    return bool((hessian.factor.diagonal <= 1e-60 * reach**2).any())


def _separation_in_sets(problem: Problem) -> Separation | None:
    pairs = survey(as_pairs(problem), None)
    if (found := pairs.separation) is None:
        return None
    terms = tuple(term for term in found.terms if term < len(problem.origin))
    if found.directions is None:
        return Separation(terms, found.complete)
    directions = open_in_sets(problem, found.directions)
    n_free = np.count_nonzero(pairs.objective.free[:, : problem.shape[1]] | directions.pivots)
    return Separation(terms, len(directions.basis) == n_free, directions)


def _survey_many_classes(problem: Problem, warm: Floats | None) -> Survey:
    aliased = aliased_terms(problem)
    objective = problem.objective(aliased=aliased)
    found = Survey(objective, start := first_start(problem, objective, warm), aliased)
    trial = maximize(problem, objective, start, min(_TRIAL_STEPS, problem.settings.step_limit))
    if not trial.converged and _isolates(problem, objective, trial.last.coef):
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


def _isolates(problem: Problem, objective: Objective, coef: Floats) -> bool:
    """Whether one class is cut off, unless a limit may be kept, which needs the exact search."""
    may_keep = np.median(problem.counts.weights) >= FEWEST_CASES * objective.free.sum() / 2
    return not (may_keep and can_factor(objective)) and isolates_a_class(objective, coef)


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
