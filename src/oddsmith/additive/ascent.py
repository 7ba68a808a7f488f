"""The posterior mode at given variances: L-BFGS from an approximate inverse Hessian, and its proof.

Nocedal and Wright (2006), Numerical Optimization, algorithm 7.4. The secant pairs are those of the
likelihood alone, so they stay true when the variances change.
"""

from collections import deque
from functools import partial

import numpy as np

from oddsmith.additive.coordinates import Coordinates, Posterior
from oddsmith.additive.likelihood import Likelihood
from oddsmith.additive.monotone import Cone
from oddsmith.optimize.acceptance import Certificate, Limits, Stage, accept
from oddsmith.optimize.line_search import line_search
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Move, Outcome, Point, Step
from oddsmith.typedefs import Floats

_MEMORY = 24
_MOST_STEPS = 500
_TOLERANCE = 1e-6  # Of the objective: twice what may remain to be gained.


class Ascent:
    """The intercept has a prior too, which is centred on its latest value and so does not bind."""

    def __init__(
        self,
        likelihood: Likelihood,
        coords: Coordinates,
        start: Point,
        prior: Floats,
        core_size: int,
    ) -> None:
        """`start` is a point of the likelihood alone."""
        self.likelihood, self.coords = likelihood, coords
        self.core = coords.core(prior, core_size)
        self.information = coords.information(likelihood, coords.values(start.coef), self.core)
        self.cone: Cone | None = None
        self.n_steps = 0
        self._secants: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
        self._latest = start
        self.set_prior(prior)

    def set_prior(self, prior: Floats) -> None:
        """A direction whose variance is 0 is set to 0, and stays there."""
        self.prior, self._free = prior, prior > 0
        if self._latest.coef[:, ~self._free].any():
            self._latest = self._unpenalised(self.likelihood, self._latest.coef * self._free)
            self._secants.clear()
        self.posterior = self.posterior_at(prior)
        self._penalty = Penalty.of_ridge(1 / np.where(self._free, prior, np.inf))
        self._centre = np.zeros(self._latest.coef.shape)
        self._centre[:, 0] = self._latest.coef[:, 0]
        self.point = self._penalised(self._latest)

    def posterior_at(self, prior: Floats) -> Posterior:
        return self.coords.posterior(self.core, self.information, prior)

    def objective(self, likelihood: Likelihood, coef: Floats) -> Point:
        return self._penalised(self._unpenalised(likelihood, coef))

    def _unpenalised(self, likelihood: Likelihood, coef: Floats) -> Point:
        loglik, gradient = likelihood.gradient(self.coords.grid, self.coords.values(coef))
        return Point(coef, loglik, self.coords.rmatvec(gradient), loglik)

    def _penalised(self, point: Point) -> Point:
        penalty_grad = self._penalty.quadratic_grad(shift := point.coef - self._centre)
        value = point.loglik - float(np.vdot(shift, penalty_grad)) / 2
        return Point(point.coef, value, (point.gradient - penalty_grad) * self._free, point.loglik)

    def _reach(self, point: Point) -> None:
        if point.coef is not self._latest.coef:
            gradient = point.gradient + self._penalty.quadratic_grad(point.coef - self._centre)
            change, fall = point.coef - self._latest.coef, self._latest.gradient - gradient
            self._secants.append((change.ravel(), (fall * self._free).ravel()))
            self._latest = point._replace(gradient=gradient)
            self.n_steps += 1
        self.point = point

    def _solve(self, vectors: Floats) -> Floats:
        """The inverse Hessian's estimate, times one flat vector or each of several."""
        ridge, kept = self._penalty.separable(len(self._centre))[1], []
        for change, fall in reversed(self._secants):
            fall = fall + ridge * change
            if (curvature := change @ fall) > 0:
                share = vectors @ change / curvature
                vectors = vectors - np.multiply.outer(share, fall)
                kept.append((change, fall / curvature, share))
        out = self.posterior.times(vectors)
        for change, fall, share in reversed(kept):
            out += np.multiply.outer(share - out @ fall, change)
        return out

    def direction(self, point: Point, _target: float = 0.0) -> Move:
        self._reach(point)
        change = self._solve(point.gradient.ravel()).reshape(point.coef.shape)
        if self.cone is not None:
            change = self.cone.projected(point.coef + change, self._solve) - point.coef
        return Move(change, float(np.vdot(point.gradient, change)), np.inf)

    def ascend(self, most_steps: int, enough: float) -> None:
        """Step until the Newton decrement's estimate is under `enough`."""
        for _ in range(most_steps):
            move = self.direction(self.point)
            if move.ascent_slope < enough or not self._step(move):
                return

    def _step(self, move: Move) -> bool:
        reached, _ = line_search(partial(self.objective, self.likelihood), self.point, move, None)
        if reached is not None:
            self._reach(reached)
        return reached is not None

    def confine(self, cone: Cone) -> None:
        """From here on, keep the coefficients in the cone."""
        self.cone = cone
        inside = self.point.coef + self.direction(self.point).change
        self._reach(self.objective(self.likelihood, inside))

    def certify(self, point: Point, _tolerance: float = 0.0) -> Certificate:
        """The duality gap. The objective curves at least as much as the priors do, so twice the
        gain that is left is at most gᵀ·prior·g. It needs no Hessian."""
        move = self.direction(point)
        gradient, slack = point.gradient, 0.0
        if self.cone is not None:
            gradient = gradient + self.cone.push
            slack = 2 * abs(float(np.vdot(self.cone.push, point.coef)))
        return Certificate(float((gradient**2 @ self.prior).sum()) + slack, move.change)

    def finish(self) -> Outcome:
        """Propose the mode from the rounded positions, and accept it on the exact ones."""
        while self.n_steps < _MOST_STEPS:
            bound, step, _ = self.certify(self.point)
            move = Move(step, float(np.vdot(self.point.gradient, step)), np.inf)
            if bound < _tolerance(self.point.value) / 2 or not self._step(move):
                break
        exact = partial(self.objective, self.likelihood.exact)
        point = exact(self.point.coef)
        proposal = Outcome(point.coef, False, [Step.to(point, 0.0)], point)
        stage = Stage(self.certify, _tolerance, safe=True)
        return accept(exact, proposal, [stage], Limits(_MOST_STEPS, _tolerance(point.value)))


def _tolerance(value: float) -> float:
    return _TOLERANCE * (abs(value) + 1)
