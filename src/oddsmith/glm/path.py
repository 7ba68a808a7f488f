"""Fits along a grid of penalties, from the strongest down, each starting from those before it.

Friedman, Hastie and Tibshirani (2010), Regularization paths for generalized linear models.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from oddsmith.glm import strategy
from oddsmith.glm.families import Family
from oddsmith.glm.finish import finish
from oddsmith.glm.lasso import ProximalSolver, finest_target, sparsest
from oddsmith.glm.many_fits import scores_of_each
from oddsmith.glm.problem import Problem
from oddsmith.glm.row_space import RowSpace
from oddsmith.glm.solve import by_quasi_newton
from oddsmith.kernels.threads import single_threaded_blas
from oddsmith.matrix.block import Block, stack
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import MemoryRows, changed
from oddsmith.notices import progress, showing_progress
from oddsmith.optimize.ascent import ascend
from oddsmith.optimize.point import Outcome, Point, Tolerance
from oddsmith.optimize.proximal import working_set
from oddsmith.typedefs import Floats, Indices

_RTOL = 5e-8  # Of the objective, relative to its size.
_SPARE_TERMS = 150
_LONGEST_BATCH = 16
_CHECKED_AT_ONCE = 32  # Predictors, over all penalties.
_WIDEST_BATCH = 1.8  # The factor in C that one screening has to last.


class PathFit(NamedTuple):
    """The fit at one penalty."""

    coef: Floats  # About the problem's origin, until `Path.follow` hands it out.
    n_iter: int
    converged: bool
    correction: Floats | None = None  # The step to the dual point that proved it.


class Path:
    """`rtol` is the relative duality gap to reach; by default, the last digits on small data."""

    def __init__(self, problem: Problem, l1_ratio: float, rtol: float | None = None) -> None:
        self.l1_ratio, self.rtol, self.scale = l1_ratio, rtol, problem.penalty_scale
        self.problem = copy(problem)  # Which keeps the statistics and samples that it has cached.
        self.problem.settings = replace(problem.settings, C=1.0, l1_ratio=l1_ratio)

    def span(self) -> tuple[float, float]:
        """The values of C that give (nearly) no slopes, and nearly free ones."""
        problem = self.problem
        breadth = len(self.scale) / problem.n_rows
        if not self.l1_ratio:
            return self._ridge_span(max(breadth, 1.0))
        steepest = float((np.abs(self._null.gradient[:, 1:]) / self.scale).max(initial=0.0))
        if steepest <= 1e-14 * problem.total_weight * (problem.reach[1:] / self.scale).max(
            initial=0
        ):
            steepest = problem.total_weight  # No term ever enters.
        first = self.l1_ratio / steepest * (1 - 1e-10)
        return first, first * (1e2 if breadth > 1 else 1e4)

    def follow(self, Cs: Floats) -> list[PathFit]:
        """The fit at each C, in the order given and in the data's units."""
        order = np.argsort(Cs)
        fits = self._route()(Cs[order])
        found: list[PathFit] = []
        with single_threaded_blas():
            for C in Cs[order]:
                with showing_progress(None):
                    fit = next(fits)
                progress(f"Penalty {len(found) + 1} of {len(Cs)}: C = {C:.3g}")
                found.append(fit._replace(coef=self.problem.to_data(fit.coef)))
        return [found[rank] for rank in np.argsort(order)]

    def _route(self) -> Callable[[Floats], Iterator[PathFit]]:
        problem = self.problem
        if not problem.is_nonsmooth and strategy.suits_row_space(problem):
            return self._in_row_space
        if not problem.is_nonsmooth and strategy.suits_quasi_newton(problem, problem.objective()):
            return self._smooth
        if strategy.suits_joint_check(problem):
            return self._checked_together
        if not problem.is_nonsmooth:
            return self._smooth
        if strategy.suits_screening(problem):
            return self._screened
        return partial(self._extrapolating, self._solver, [(0.0, self._null.coef)])

    @cached_property
    def _solver(self) -> ProximalSolver:
        return ProximalSolver(self.problem, self.target)

    @cached_property
    def _null(self) -> Point:
        """The best fit with no slopes."""
        problem, coef = self.problem, self.problem.null_coef()
        if problem.has_offset and problem.settings.fit_intercept:
            bare = _with_terms(problem, np.arange(0))
            exact = replace(bare, settings=replace(problem.settings, tol=1e-9)).target
            solver = ProximalSolver(bare, exact)
            start = solver.likelihood(bare.null_coef())
            coef[:, :1] = solver.maximize(bare.penalty(np.zeros(0)), start).coef
        return self._solver.likelihood(coef)

    @cached_property
    def target(self) -> Tolerance:
        problem, rtol = self.problem, self.rtol or _RTOL
        if problem.settings.tol or (self.rtol is None and strategy.is_small(problem)):
            return finest_target(problem)
        return lambda value: 2 * rtol * abs(value)

    def _ridge_span(self, breadth: float) -> tuple[float, float]:
        """A ridge halves a slope where it equals the likelihood's curvature along that slope."""
        problem = self.problem
        shares, variance = problem.counts.shares, problem.column_stats.variance / self.scale**2
        variance = variance[variance > 0] if variance.any() else np.ones(1)
        unit = problem.total_weight * float(np.mean(shares * (1 - shares))) * breadth
        strongest = 30 * unit * float(variance.max())
        weakest = 1e-5 * unit * float(np.quantile(variance, 0.1))
        return 1 / strongest, 1 / weakest

    def _extrapolating(
        self,
        solver: ProximalSolver,
        trail: list[tuple[float, Floats]],
        Cs: Floats,
        guesses: Sequence[Floats] = (),
        positions: Indices | None = None,
    ) -> Iterator[PathFit]:
        """A guess costs a pass and saves a step, which pays where steps cost much more than
        passes. `trail` holds the latest values of C with their fits."""
        for index, C in enumerate(Cs):
            penalty = self.problem.elastic_net(C)
            penalty = penalty if positions is None else penalty.among(positions)
            guess = guesses[index] if index < len(guesses) else _extrapolated(trail, C)
            outcome = solver.maximize(penalty, solver.likelihood(guess))
            trail = [*trail[-1:], (C, outcome.coef)]
            yield _path_fit(outcome, sparsest(outcome.coef, penalty))

    def _checked_together(self, Cs: Floats) -> Iterator[PathFit]:
        """Where passes are dear, each fit starts at the last point that was evaluated."""
        solver, point = self._solver, self._null
        size = max(_CHECKED_AT_ONCE // self.problem.shape[0], 1)
        if strategy.suits_steering(solver.likelihood):
            solver.steer(point.coef)
        for batch in np.array_split(Cs, -(-len(Cs) // size)):
            penalties, proposals = [self.problem.elastic_net(C) for C in batch], []
            for penalty in penalties:
                proposals.append(solver.propose(penalty, point))
                point = proposals[-1].last
            outcomes = solver.accept_each(proposals, penalties)
            for outcome, penalty in zip(outcomes, penalties, strict=True):
                yield _path_fit(outcome, sparsest(outcome.coef, penalty))
            point = outcomes[-1].last

    def _screened(self, Cs: Floats) -> Iterator[PathFit]:
        """Fit a few penalties on the terms likely to matter, then check them all in one pass.

        From the first fit that lacked a term, the batch is taken up again with the next one.
        Tibshirani and others (2012), Strong rules for discarding predictors in lasso-type problems.
        """
        trail = [(float(Cs[0]), self._null.coef)]
        kkt_ratio = self.problem.elastic_net(Cs[0]).kkt_ratio(self._null.gradient)
        guesses: list[Floats] = []
        while len(Cs):
            reach = Cs[min(len(guesses), len(Cs) - 1)] * _WIDEST_BATCH
            batch = Cs[: min(int(np.searchsorted(Cs, reach, "right")), _LONGEST_BATCH)]
            used = np.any([coef for _, coef in trail] + guesses, axis=(0, 1))[None]
            positions = working_set(used, kkt_ratio, _SPARE_TERMS + int(used.sum()) // 2)
            if 2 * len(positions) > len(kkt_ratio):
                yield from self._extrapolating(self._solver, trail, Cs)
                return
            fits, kkt_ratios = self._among(positions, batch, trail, guesses)
            kkt_ratios[:, positions] = np.minimum(kkt_ratios[:, positions], 1)
            valid = int(np.append(kkt_ratios.max(axis=1) > 1, True).argmax())
            yield from fits[:valid]
            trail = [*trail, *((batch[at], fits[at].coef) for at in range(valid))][-2:]
            Cs, guesses = Cs[valid:], [fit.coef for fit in fits[valid:]]
            kkt_ratio = kkt_ratios[min(valid, len(batch) - 1) :].max(axis=0)

    def _among(
        self,
        positions: Indices,
        Cs: Floats,
        trail: list[tuple[float, Floats]],
        guesses: Sequence[Floats],
    ) -> tuple[list[PathFit], Floats]:
        """The fits that use only these positions, and how near every term is to entering each."""
        problem, part = self.problem, _with_terms(self.problem, positions[1:] - 1)
        rows = part.rows
        assert isinstance(problem.rows, MemoryRows) and isinstance(rows, MemoryRows)
        part.rows = MemoryRows.of(stack(rows.blocks), rows.threads)  # Fewer terms, fewer blocks.
        solver = ProximalSolver(part, self.target, every_term=True)
        trail = [(C, coef.take(positions, axis=1)) for C, coef in trail]
        guesses = [coef.take(positions, axis=1) for coef in guesses]
        fits = list(self._extrapolating(solver, trail, Cs, guesses, positions))
        found = np.array([fit.coef for fit in fits])
        steps = np.array([0 * s.coef if s.correction is None else s.correction for s in fits])
        residuals = rows.map(
            partial(_dual_residuals, problem.family, found, steps[..., 0], part.origin)
        )
        by_block = dict(zip(map(id, problem.rows.blocks), residuals, strict=True))
        gradients = problem.rows.sum(lambda b: b.x.rmatvec(by_block[id(b)], problem.origin))
        coefs = np.zeros((len(Cs), *problem.shape))
        coefs[..., positions] = found
        fits = [fit._replace(coef=coef) for fit, coef in zip(fits, coefs, strict=True)]
        steepest = np.abs(gradients).reshape(coefs.shape).max(axis=1)
        return fits, steepest * Cs[:, None] / (self.l1_ratio * np.r_[1.0, self.scale])

    def _in_row_space(self, Cs: Floats) -> Iterator[PathFit]:
        space = RowSpace.of(self.problem)
        smaller = Path(space.problem, 0.0)
        smaller.target = self.target
        fits = list(smaller._smooth(Cs))
        coefs = space.restored(np.array([fit.coef for fit in fits]))
        yield from (fit._replace(coef=coef) for fit, coef in zip(fits, coefs, strict=True))

    def _smooth(self, Cs: Floats) -> Iterator[PathFit]:
        """A ridge leaves no term out, so it needs no proximal steps."""
        problem, limit = self.problem, self.problem.settings.step_limit
        trail = [(0.0, problem.null_coef())]
        for C in Cs:
            objective, coef = problem.objective(problem.elastic_net(C)), _extrapolated(trail, C)
            proposal = by_quasi_newton(problem, objective, coef, self.target)
            if not (proposal and proposal.converged):
                start = proposal.last if proposal else objective(coef)
                newton = strategy.newton_direction(objective, None, start.coef)
                proposal = ascend(
                    objective, newton, start, self.target, limit, extent=problem.reach
                )
            outcome = finish(problem, objective, proposal, tolerance=self.target)
            trail = [trail[-1], (C, outcome.coef)]
            yield _path_fit(outcome, outcome.coef)


def _with_terms(problem: Problem, terms: Indices) -> Problem:
    return replace(
        problem,
        rows=changed(problem.rows, partial(_choose, terms)),
        bounds=Bounds(problem.bounds.low[terms], problem.bounds.high[terms]),
        origin=problem.origin[terms],
        blocks=(),
        box=None,
    )


def _choose(terms: Indices, block: Block) -> Block:
    return replace(block, x=block.x.choose(terms))


def _path_fit(outcome: Outcome, coef: Floats) -> PathFit:
    return PathFit(coef, len(outcome.steps) - 1, outcome.converged, outcome.correction)


def _extrapolated(trail: Sequence[tuple[float, Floats]], C: float) -> Floats:
    """Where the last two fits point, along 1/C. A slope that would change sign stops at zero."""
    (first_C, first), (last_C, last) = trail[0], trail[-1]
    if not (first_C and 1 / first_C > 1 / last_C):
        return last
    ahead = last + min((1 / last_C - 1 / C) / (1 / first_C - 1 / last_C), 1.0) * (last - first)
    ahead[:, 1:] *= ahead[:, 1:] * last[:, 1:] > 0
    return ahead


def _dual_residuals(
    family: Family, coefs: Floats, steps: Floats, origin: Floats, block: Block
) -> Floats:
    """If these give no other term a gradient above its penalty, the proofs hold for all terms."""
    scores = scores_of_each(coefs, origin, block)
    for one, step in zip(scores, steps, strict=True):
        change = family.intercept_change(step, family.to_curvature(one.copy(), block), block)
        family.to_residuals(one, block)
        one -= change
    return scores.reshape(-1, block.n_rows)
