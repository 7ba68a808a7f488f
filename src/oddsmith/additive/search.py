"""The search for the priors' variances and decays, by the marginal likelihood of the working model.

Steps toward the mode alternate with updates of the variances (Wood and Fasiolo, 2017).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from oddsmith.additive.ascent import Ascent
from oddsmith.additive.coordinates import Coordinates
from oddsmith.additive.grid import Grid
from oddsmith.additive.likelihood import Likelihood
from oddsmith.additive.priors import Component, Kind
from oddsmith.optimize.point import Point
from oddsmith.optimize.smoothing import Evidence, pooled_update
from oddsmith.typedefs import Floats

# By kind. See `pooled_update`.
_DOF = np.array([3.0, 2.0, 1.0])  # For each predictor.
_LIFT = np.array([1.0, 0.5, 0.0])

_AMPLE = 4.0  # The variance of all of a kind, past which the lift fades.
_LEAST, _MOST = 1e-9, 400.0  # Variances, in squared log-odds.
_INTERCEPT = 25.0
_UPDATES = 3  # Of the variances, for each Hessian.
_STEPS = 5  # The most between two updates.
_NEAR, _NEARER = 2.0, 0.3  # Newton decrements: for an update, and for a new Hessian.
_MOST_ROUNDS = 4
_CORE = 100  # Directions, besides the lines.
_FAINT = 0.5  # Information over prior precision. With less, any directions will do.
_MUCH = 0.02  # Of the log-likelihood.
_CLEAR = 3.0  # The gain from which a wiggle chooses its decay.


@dataclass
class VarianceSearch:
    """Components, and the intercept that goes with them."""

    likelihood: Likelihood
    grid: Grid
    components: list[Component]
    intercept: Floats
    typical: Floats  # Each kind's typical variance.
    n_steps: int = 0
    ascent: Ascent = field(init=False)
    _coords: Coordinates | None = None

    @property
    def values(self) -> Floats:
        """Predictors × slots. Pairs that have just been added are 0."""
        values = np.zeros((len(self.intercept), self.grid.size))
        if (coords := self._coords) is not None:
            values[:, : coords.grid.size] = coords.values(coords.read(self.intercept))
        values[:, 0] = self.intercept
        return values

    def begin(self) -> float:
        """Take the first steps, and give the log-likelihood before them."""
        self._renew(_CORE // 3)
        before = self.ascent.point.loglik
        self.ascent.ascend(_STEPS - 1, _NEARER)
        self.record()
        return before

    def add(self, pairs: Sequence[Component]) -> None:
        if pairs:
            self.grid = Grid(self.grid.columns, [(each.axes[0], each.axes[1]) for each in pairs])
            self.components += pairs
            self.typical[Kind.PAIR] = np.median([each.variance for each in pairs])

    def _remove(self, pairs: Sequence[Component]) -> None:
        self.components = [each for each in self.components if each not in pairs]
        gone = {each.axes for each in pairs}
        self.grid = Grid(self.grid.columns, [axes for axes in self.grid.pairs if axes not in gone])
        self._coords = Coordinates(self.grid, self.components)

    def settle(
        self, tolerance: float, decays: Sequence[float] = (), least_gain: float = -np.inf
    ) -> None:
        """Tune, with a new Hessian each round, until one changes the log-likelihood by under a
        share of it. At the first the directions turn, and curves may take one of some `decays`.

        Pairs that gain under `least_gain` beside the others are removed on the way.
        """
        for done in range(_MOST_ROUNDS):
            self._renew(_CORE, None if done else decays)
            before = self.ascent.point.loglik
            self._tune()
            idle = [c for c in self.components if c.kind == Kind.PAIR and c.gain < least_gain]
            if idle and done < _MOST_ROUNDS - 1:
                self._remove(idle)
            elif abs(self.ascent.point.loglik - before) < tolerance * abs(before):
                break

    def _renew(self, core_size: int, decays: Sequence[float] | None = None) -> None:
        grid = self.grid
        loglik, gradient, bands, shares = self.likelihood.bands(grid, self.values, grid)
        for each in self.components if decays is not None else ():
            is_weak = each.variance * bands[0, 0] < _FAINT
            if is_weak or each.directions.ndim == 1 or len(each.directions) == 1:
                continue
            gram = grid.gram(bands, at := grid.numbers[each.axes])
            if decays and each.kind == Kind.WIGGLE and each.gain > _CLEAR:
                each.choose_prior(decays, gram, gradient[:, grid.spans[at]], shares)
            if each.coef is not None:  # A new pair's directions are those that chose it.
                each.turn(gram)
        if self._coords is None or decays is not None:
            self._coords = Coordinates(grid, self.components)
        (coords := self._coords).weigh(bands, shares)
        start = Point(coords.read(self.intercept), loglik, coords.rmatvec(gradient), loglik)
        prior = self._variances[coords.owners]
        self.ascent = Ascent(self.likelihood, coords, start, prior, core_size)

    def _tune(self) -> None:
        ascent, owners = self.ascent, self.ascent.coords.owners
        variances, kinds = self._variances, np.array([each.kind for each in self.components], int)
        for _ in range(_UPDATES):
            ascent.ascend(_STEPS, _NEAR)
            squares, edf = self._evidence().moments(ascent.prior)
            squares *= 1 + self._flattening()
            lift = _LIFT / (1 + np.bincount(kinds, variances[1:], len(Kind)) / _AMPLE)
            fresh, self.typical = pooled_update(
                squares[1:], edf[1:], kinds, self.typical, _DOF * len(self.intercept), lift
            )
            self.typical = self.typical.clip(_LEAST, _MOST)
            variances[1:] = fresh.clip(_LEAST, _MOST) * (variances[1:] > 0)
            ascent.set_prior(variances[owners])
        ascent.ascend(_STEPS, _NEARER)
        self.record(variances)

    def drop(self, components: Iterable[Component]) -> None:
        """Hold them at 0. If they did much, the others are tuned again."""
        for each in components:
            each.variance = 0.0
        before = self.ascent.point.loglik
        self.ascent.set_prior(self._variances[self.ascent.coords.owners])
        if before - self.ascent.point.loglik > _MUCH * abs(before):
            self._tune()

    def record(self, variances: Floats | None = None) -> None:
        """Write the ascent's state to the components."""
        ascent, coords, evidence = self.ascent, self.ascent.coords, self._evidence()
        variances = self._variances if variances is None else variances
        found = variances, evidence.moments(ascent.prior)[1], evidence.gains(ascent.prior)
        for each, *numbers in zip(self.components, *(v[1:].tolist() for v in found), strict=True):
            each.variance, each.edf, each.gain = numbers
        for each, first in zip(self.components, coords.firsts[1:].tolist(), strict=True):
            each.coef = ascent.point.coef[:, first : first + len(each.directions)]
        self.intercept = ascent.point.coef[:, 0] - ascent.point.coef @ coords.means
        self.n_steps, ascent.n_steps = self.n_steps + ascent.n_steps, 0

    @property
    def _variances(self) -> Floats:
        return np.array([_INTERCEPT, *(each.variance for each in self.components)])

    def _flattening(self) -> float:
        """What the update misses by holding the working weights fixed, as a share of |β|².

        Larger variances fit better, which lowers the weights, and so the price of each degree of
        freedom. It matters near separation, where the weights fall as the deviance does. With few
        classes it is damped, as the mode is then more confident than the posterior.
        """
        ascent = self.ascent
        penalty_grad = ascent.point.coef / np.where(ascent.prior > 0, ascent.prior, np.inf)
        penalty_grad[:, 0] = 0
        rise = float(penalty_grad.ravel() @ ascent.posterior.times(penalty_grad.ravel()))
        return (1 - 0.75 / len(penalty_grad)) * rise / max(-ascent.point.loglik, rise, 1e-300)

    def _evidence(self) -> Evidence:
        ascent = self.ascent
        move = ascent.direction(ascent.point)
        mode = ascent.point.coef + move.change * (move.ascent_slope < _NEAR)
        return Evidence.of(mode, ascent.posterior.variances, ascent.prior, ascent.coords.firsts)
