"""Every choice among routes that differ only in speed. Each route ends in the acceptance check.

| Data  | Newton's step comes from                                                 |
|-------|--------------------------------------------------------------------------|
| tiny  | the exact Hessian, in one compiled loop                                  |
| small | the exact Hessian, at every step but the last                            |
| long  | a sample's Hessian, starting at the optimum of growing samples           |
| broad | the diagonal while that makes good progress, then the Hessian in float32 |
| wide  | conjugate gradients on Hessian-vector products                           |
| short | a matrix of rows × rows, where a ridge holds more terms than rows        |

Many classes with a ridge take L-BFGS steps instead, from each class's own block of the Hessian.

A penalty with kinks takes proximal Newton steps, whose curvature comes from

| small          | the exact Hessian, at every step                       |
| long           | a sample's Hessian, corrected along the way            |
| wide, streamed | the Hessian of a working set of terms                  |
| wide           | a copy of the working set's columns                    |
| many classes   | Hessian-vector products, and each class's own block    |

The last two serve elastic nets only. Costs are in passes: evaluations of the gradient on all rows.
`matrix.subsample` sizes the samples.
"""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import MemoryRows, Rows
from oddsmith.optimize.conjugate import ConjugateNewton
from oddsmith.optimize.newton import Curvature, Newton
from oddsmith.optimize.point import Direction
from oddsmith.typedefs import Floats, Mask

if TYPE_CHECKING:
    from oddsmith.glm.objective import Hessian, Objective
    from oddsmith.glm.problem import Problem

MOST_FACTORED = 5_000  # Unknowns. Past it, no Hessian is formed.
MOST_FUSED = 400  # Terms, with several classes. Past it, a tile outgrows the cache and BLAS wins.
MOST_WHOLE = 64  # Terms. Past it, the classes' blocks of a preconditioner share one covariance.
_MOST_SHARED = 2048  # Terms. Past it, the preconditioner is diagonal.
_MOST_PAIRED = 100  # Terms.
_ROUGH = 4  # Passes. A Hessian that costs more is formed in float32.
_DEAR = 8  # Passes. A Hessian that costs more is put off.
_DEAR_FOR_CLASSES = 25  # Passes. With a ridge and several classes, L-BFGS finishes sooner.
_VERY_DEAR = 60  # Passes. With a ridge, conjugate gradients finish sooner than this.
_SINGLE_DIGITS = 9  # Larger or smaller values and weights could leave the range of float32.
_MANY_CLASSES = 17
_MANY_LEVELS = 700
_PAIR_COST = 8  # Of a listed pair of a row and a class, against one in a dense pass.
_NEARLY_SEPARATED = 0.2  # Of the null log-likelihood. More leaves many rows on the wrong side.
_SMALL_CELLS = 500_000
_FEW_UNKNOWNS = 200
_MOST_COMPILED, _MOST_COMPILED_WORK = 56, 1e7  # Unknowns; rows × unknowns².
_ROWS_PER_UNKNOWN = 8  # From here on, a Hessian repays what it costs.
_QUICKLY_FACTORED = 1_000  # Unknowns.
_FEWEST_SCREENED = 1_500  # Terms.
_TERMS_PER_ROW = 4
_FEWEST_WIDE, _MOST_WIDE_ROWS = 60, 400  # Terms; rows.
_MOST_ROW_SPACE = 1_500  # Rows. Past it, the eigenvectors cost more than they save.
_MOST_SEARCH = 2e9  # Multiplications in one step of the exact search.
_MOST_GUIDED = 400  # Predictors, over all penalties.
_MOST_GUIDE_CELLS = 20_000_000  # Of the guide's Hessians.


def can_factor(objective: "Objective") -> bool:
    family, size = objective.family, objective.free.shape[1]
    return bool((family.n_sloped - family.n_reference) * (size - 1) <= MOST_FACTORED)


def hessian_cost(objective: "Objective") -> float:
    """Roughly, the passes that forming and factorising the Hessian is worth."""
    if not can_factor(objective):
        return math.inf
    rows, n_predictors = objective.rows, objective.family.n_sloped
    if not isinstance(rows, MemoryRows):
        return 1.0
    unknowns = n_predictors * objective.free.shape[1]
    x, n_rows = rows.blocks[0].x, rows.n_rows
    if n_rows * unknowns**2 < 2e6:
        return 0.0
    gram = 1.5 + x.width / (35 if isinstance(x, Dense) else 3)
    factor = unknowns**2 * (unknowns / 50 + 10) / (n_rows * (x.width + 4) * n_predictors)
    return float(gram * max(n_predictors - 1, 1) + factor)


def dominant_factor(objective: "Objective") -> tuple[int, Mask] | None:
    """A category that holds so many of the terms that its diagonal block is worth setting apart,
    and which terms those are."""
    rows, penalty = objective.rows, objective.penalty
    if not (_is_wide_and_binary(objective) and isinstance(rows, MemoryRows)):
        return None
    if not isinstance(x := rows.blocks[0].x, Coded) or (penalty and penalty.blocks):
        return None
    if not len(is_level := x.averages[:, 1:] > 0):
        return None
    factor = int(is_level.sum(axis=1).argmax())
    has_others = objective.free[0, np.r_[True, ~is_level[factor]]].any()
    is_centred = np.delete(objective.origin, x.number_terms).any()
    is_most = 3 * is_level[factor].sum() > 2 * x.n_terms
    return (factor, is_level[factor]) if is_most and has_others and not is_centred else None


def suits_free_terms(objective: "Objective") -> bool:
    """Whether so few terms are free that the Hessian is formed on a copy of those alone."""
    return _is_wide_and_binary(objective) and 0 < objective.free[0, 1:].mean() < 0.5


def _is_wide_and_binary(objective: "Objective") -> bool:
    family = objective.family
    is_plain = family.n_predictors == 1 and not (family.couples_rows or family.shares_slopes)
    return is_plain and len(objective.origin) >= _MANY_LEVELS


def hessian_at(objective: "Objective", coef: Floats) -> "Hessian":
    """In float32 where that pays."""
    return objective.hessian(coef, rough=suits_rough(objective))


def suits_rough(objective: "Objective") -> bool:
    return hessian_cost(objective) > _ROUGH


def newton_direction(objective: "Objective", first: Curvature | None, at: Floats) -> Direction:
    """`first` is a stand-in for the Hessian that is at hand."""
    cost = hessian_cost(objective)
    penalised = objective.penalty is not None
    by_products = first is None and (penalised or objective.family.n_sloped > 1)
    if cost == math.inf or (by_products and cost > _VERY_DEAR):
        return ConjugateNewton(objective.local_model)
    if first is None and penalised and cost > _DEAR:
        first = objective.local_model(at)[1]
    return Newton(partial(_curvature, objective, cost > _ROUGH), cost, first)


def _curvature(objective: "Objective", rough: bool, coef: Floats) -> Curvature:
    return objective.hessian(coef, rough=rough).curvature()


def suits_compiled_steps(objective: "Objective") -> bool:
    """Whether an exact Hessian at every step costs less than the calls that would spare some."""
    family = objective.family
    size = (family.n_sloped - family.n_reference) * objective.free.shape[1]
    cells = objective.rows.n_rows * size
    is_small = 0 < cells <= min(_SMALL_CELLS / 2, _MOST_COMPILED_WORK / size)
    return is_small and size <= _MOST_COMPILED and not objective.is_fixed


def suits_samples(problem: "Problem", objective: "Objective") -> bool:
    """Whether to start from the optimum of growing samples, and steer by their Hessian."""
    return can_factor(objective) and bool(problem.samples)


def suits_surrogate(problem: "Problem") -> bool:
    """Whether far-out rows curve the objective so that a sample models it better than a Hessian."""
    return problem.samples[-1].outlying


def suits_first_order_bound(objective: "Objective") -> bool:
    """Whether to try the bound that needs no Hessian, though there are others."""
    cost = hessian_cost(objective)
    return (
        objective.penalty is not None
        and cost > _DEAR
        and (cost < math.inf or suits_tree(objective))
    )


def correcting_rows(objective: "Objective") -> list[Rows]:
    """Rows on which that bound may correct its dual point. One block is nearly always enough."""
    rows = objective.rows
    if isinstance(rows, MemoryRows) and len(rows.blocks) > 2:
        return [MemoryRows(rows.blocks[:1]), rows]
    return [rows]


def suits_tree(objective: "Objective") -> bool:
    """Whether there are so many classes that the Hessian of every two is best avoided."""
    n_classes, size = objective.free.shape
    if n_classes < _MANY_CLASSES or not objective.family.n_reference:
        return False
    is_uniform = bool((objective.free[1:] == objective.free[-1]).all())
    fits = is_uniform and n_classes * size**2 <= MOST_FACTORED**2
    return fits and not objective.is_fixed and hessian_cost(objective) > _VERY_DEAR


def suits_class_blocks(objective: "Objective") -> bool:
    """Whether a preconditioner of one block a class costs only a few passes."""
    n_classes, size = objective.family.n_sloped, objective.free.shape[1]
    rows = objective.rows
    # A dense Gram matrix runs at the full speed of BLAS, which a pass for few classes does not.
    worth = n_classes * (20 if _is_dense(rows) else 1)
    is_narrow = size <= min(20 * worth, _MOST_SHARED)
    return bool(n_classes > 1 and is_narrow and size**2 <= rows.n_rows * worth)


def _is_dense(rows: Rows) -> bool:
    return isinstance(rows, MemoryRows) and isinstance(rows.blocks[0].x, Dense)


def suits_likely_classes(objective: "Objective") -> bool:
    """Whether products may leave out the classes that rows have ruled out. It copies those rows."""
    rows, (n_classes, size) = objective.rows, objective.free.shape
    is_many = objective.family.n_reference > 0 and n_classes >= max(_MANY_CLASSES, size)
    return is_many and _is_dense(rows) and rows.n_rows * size <= _MOST_GUIDE_CELLS


def has_few_likely(objective: "Objective", n_pairs: int) -> bool:
    return _PAIR_COST * n_pairs <= objective.rows.n_rows * len(objective.free)


def suits_whole_blocks(objective: "Objective") -> bool:
    """Whether those blocks are formed whole, or share one covariance."""
    return len(objective.origin) <= MOST_WHOLE


def suits_quasi_newton(problem: "Problem", objective: "Objective") -> bool:
    """Whether there are so many classes and terms that passes in float32 beat any Newton step."""
    rows = objective.rows
    if not (objective.family.n_reference and isinstance(rows, MemoryRows) and _is_dense(rows)):
        return False
    if hessian_cost(objective) <= _DEAR_FOR_CLASSES or not suits_class_blocks(objective):
        return False
    sizes = np.append(objective.reach[objective.reach > 0], problem.total_weight / problem.n_rows)
    in_range = bool((np.abs(np.log10(sizes)) < _SINGLE_DIGITS).all())
    return in_range and all(map(_fits_float32, rows.blocks))


def _fits_float32(block: Block) -> bool:
    """The terms' ranges say nothing of rows without weight."""
    if block.offset is not None or block.weight is None or block.weight.all():
        return block.offset is None
    bounds = block.x.bounds()
    return bool(np.abs([bounds.low, bounds.high]).max() < 100.0**_SINGLE_DIGITS)


def suits_woodbury(objective: "Objective") -> bool:
    """Whether a matrix of rows × rows is so much the smaller that Newton's step comes from it."""
    rows, penalty, n_terms = objective.rows, objective.penalty, len(objective.origin)
    if not (penalty and _is_dense(rows) and objective.family.n_predictors == 1):
        return False
    is_wide = n_terms >= _FEWEST_WIDE and rows.n_rows <= min(0.8 * n_terms, _MOST_WIDE_ROWS)
    is_plain = objective.positions is None and not (objective.family.couples_rows or penalty.blocks)
    fits = rows.n_rows * n_terms <= _MOST_GUIDE_CELLS
    return is_wide and is_plain and fits and bool(penalty.ridge[1:].all())


def suits_prior_first(problem: "Problem", objective: "Objective") -> bool:
    """Whether rows are so few for each coefficient that complete separation is likely, and the fit
    that would follow it is the quickest way to find it."""
    is_thin = problem.n_rows <= _ROWS_PER_UNKNOWN * objective.free.size
    return (
        is_thin and problem.settings.solver == "newton" and suits_quasi_newton(problem, objective)
    )


def suits_pair_products(n_terms: int, count: int) -> bool:
    """Whether so many Gram matrices come sooner from the products of pairs of columns."""
    return n_terms <= _MOST_PAIRED and count >= 2 + n_terms // 6


def suits_isolation(problem: "Problem", objective: "Objective") -> bool:
    """Whether the exact search for separation is so dear that a lone class is looked for first."""
    work = problem.n_rows * len(objective.free) * float(objective.free.sum()) ** 2
    return objective.family.n_reference > 0 and problem.held is None and work > _MOST_SEARCH


def suits_complete_search(problem: "Problem", loglik: float) -> bool:
    """Whether a fit is so near perfect that complete separation is worth looking for first."""
    return loglik >= _NEARLY_SEPARATED * problem.null_loglik


def is_small(problem: "Problem") -> bool:
    """Whether a few more passes, for the last digits, would go unnoticed."""
    rows = problem.rows
    width = rows.blocks[0].x.width if isinstance(rows, MemoryRows) else len(problem.origin)
    return rows.n_rows * width <= _SMALL_CELLS


def suits_products(problem: "Problem") -> bool:
    """Whether there are so many classes that only each one's own block is worth forming."""
    n_predictors, size = problem.shape
    fits = n_predictors > 2 and size - 1 <= MOST_WHOLE and not (problem.blocks or problem.box)
    return fits and suits_tree(problem.objective())


def suits_columns(problem: "Problem") -> bool:
    """Whether sweeps over the columns would beat a Hessian."""
    rows, size, unknowns = problem.rows, problem.shape[1], math.prod(problem.shape)
    if not isinstance(rows, MemoryRows) or unknowns <= _FEW_UNKNOWNS:
        return False
    if problem.family.shares_slopes or problem.family.couples_rows:
        return False
    x = rows.blocks[0].x
    stored = rows.n_rows * (x.width if isinstance(x, Dense) else 4 * x.width)
    is_wide = unknowns > MOST_FACTORED or stored < _ROWS_PER_UNKNOWN * unknowns * size
    return is_wide and not (problem.blocks or problem.box or suits_products(problem))


def suits_fallback(n_predictors: int, size: int, stored: int) -> bool:
    """Whether a working set's Hessian is affordable, should sweeps over its columns crawl."""
    most = max(math.sqrt(50 * n_predictors * stored), _QUICKLY_FACTORED)
    return n_predictors * size <= min(most, MOST_FACTORED)


def suits_joint_check(problem: "Problem") -> bool:
    """Whether passes are so dear that a path's proposals are evaluated many in one read."""
    is_plain = suits_columns(problem) or (problem.blocks and not problem.is_nonsmooth)
    return not is_plain and hessian_cost(problem.objective()) > 0


def suits_steering(likelihood: "Objective") -> bool:
    """Whether a path starts with a sample's Hessian. A cheap one may as well be exact."""
    return hessian_cost(likelihood) > _DEAR


def suits_renewal(likelihood: "Objective", n_fits: int) -> bool:
    """Whether a new Hessian costs less than the reads that an old one needs to bound these fits."""
    return 2 * hessian_cost(likelihood) < n_fits


def suits_screening(problem: "Problem") -> bool:
    """Whether a path is fitted on a copy of the terms that are likely to matter. A sparse design
    keeps most of its entries in those, so it gains only if most terms have next to none."""
    rows, n_terms = problem.rows, len(problem.origin)
    if not (isinstance(rows, MemoryRows) and n_terms >= _FEWEST_SCREENED):
        return False
    x = rows.blocks[0].x
    return (isinstance(x, Dense) or 4 * n_terms > rows.n_rows * x.width) and suits_columns(problem)


def suits_row_space(problem: "Problem") -> bool:
    """Whether to restate a ridge on as many terms as rows. Unequal scales would cost digits."""
    rows, settings = problem.rows, problem.settings
    return (
        isinstance(rows, MemoryRows)
        and isinstance(rows.blocks[0].x, Dense)
        and settings.standardize
        and settings.fit_intercept
        and rows.n_rows <= min(len(problem.origin) / _TERMS_PER_ROW, _MOST_ROW_SPACE)
        and suits_columns(problem)
        and bool(problem.column_stats.variance.any())
    )


def suits_guide(problem: "Problem", n_penalties: int) -> bool:
    """Whether the folds of a search start from one rough path on all rows."""
    return (
        isinstance(problem.rows, MemoryRows)
        and problem.settings.class_weight is None
        and not problem.family.couples_rows
        and not (is_small(problem) or suits_columns(problem) or problem.blocks or problem.box)
        and n_penalties * problem.shape[0] <= _MOST_GUIDED
        and n_penalties * math.prod(problem.shape) ** 2 <= _MOST_GUIDE_CELLS
    )
