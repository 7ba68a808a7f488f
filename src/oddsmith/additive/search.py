"""The search for the priors' variances and decays, by the marginal likelihood of the working model.

Steps toward the mode alternate with updates of the variances (Wood and Fasiolo, 2017).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from oddsmith.additive.ascent import Ascent
from oddsmith.additive.frame import Frame
from oddsmith.additive.grid import Grid
from oddsmith.additive.likelihood import Likelihood
from oddsmith.additive.priors import Component, Kind
from oddsmith.optimize.smoothing import Evidence, pooled_update
from oddsmith.typedefs import Floats

_DOF = [3.0, 1.0, 1.0]  # By kind: how firmly a variance is drawn toward the typical one.
_LEAST, _MOST = 1e-9, 400.0  # Variances, in squared log-odds.
_INTERCEPT = 25.0
_LIFT = [1.0, 1.0, 0.0]
_TRUST = 2
_ENOUGH = 0.3
_FIRST=4
_UPDATES = 3
_STEPS = 5
_SETTLED = 0.003
_CLEAR = 3.0


@dataclass
class Search:
    """Components, and the intercept that goes with them."""

    likelihood: Likelihood
    grid: Grid
    components: list[Component]
    intercept: Floats
    typical: Floats  # Each kind's typical variance.
    n_steps: int = 0
    ascent: Ascent = field(init=False)

    @property
    def values(self) -> Floats:
        """Predictors × slots."""
        values = np.zeros((len(self.intercept), self.grid.size))
        values[:, 0] = self.intercept
        spans = dict(zip(self.grid.tables, self.grid.spans, strict=True))
        for each in self.components:
            if each.coef.any():
                columns = each.basis.columns
                values[:, spans[each.axes]] += (
                    each.coef if columns is None else each.coef @ columns.T
                )
        return values

    def begin(self) -> float:
        """Take the first steps, and give the log-likelihood before them."""
        self.reframe()
        before = self.ascent.point.loglik
        self.ascent.climb(_FIRST, _ENOUGH)
        self.record()
        return before

    def settle(self, most_rounds: int) -> None:
        for _ in range(most_rounds):
            self.reframe()
            before = self.ascent.point.loglik
            self.tune()
            if abs(self.ascent.point.loglik - before) < _SETTLED * abs(before):
                break

    def reframe(self, decays: Sequence[float] = ()) -> None:
        """Renew the Hessian at the present coefficients. Curves may take one of some `decays`."""
        values = self.values
        gradient, bands, shares = self.likelihood.bands(self.grid, values, self.grid)
        for each in self.components if decays else ():
            if each.kind == Kind.WIGGLE and each.gain > _CLEAR:
                at = each.axes[0].column
                gram, score = self.grid.gram(bands, at), gradient[:, self.grid.spans[at]]
                each.choose_prior(decays, gram, score, shares)
        frame = Frame(self.grid, self.components, bands, shares)
        prior = self._variances[frame.owners]
        self.ascent = Ascent(self.likelihood, frame, frame.read(self.intercept), prior)

    def tune(self) -> None:
        ascent, owners = self.ascent, self.ascent.frame.owners
        variances, kinds = self._variances, np.array([each.kind for each in self.components], int)
        for _ in range(_UPDATES):
            ascent.climb(_STEPS, _TRUST)
            squares, edf = self._evidence().moments(ascent.prior)
            fresh, self.typical = pooled_update(
                squares[1:], edf[1:], kinds, self.typical, np.array(_DOF), np.array(_LIFT)
            )
            self.typical = self.typical.clip(_LEAST, _MOST)
            variances[1:] = fresh.clip(_LEAST, _MOST)
            ascent.set_prior(variances[owners])
        ascent.climb(_STEPS, _ENOUGH)
        self.record(variances)

    def drop(self, components: Iterable[Component]) -> None:
        for each in components:
            each.variance = 0.0
        self.ascent.set_prior(self._variances[self.ascent.frame.owners])

    def record(self, variances: Floats | None = None) -> None:
        """Write the ascent's state to the components."""
        ascent, frame, evidence = self.ascent, self.ascent.frame, self._evidence()
        variances = self._variances if variances is None else variances
        found = variances, evidence.moments(ascent.prior)[1], evidence.gains(ascent.prior)
        for each, *numbers in zip(self.components, *(v[1:].tolist() for v in found), strict=True):
            each.variance, each.edf, each.gain = numbers
        frame.write(ascent.point.coef)
        self.intercept = ascent.point.coef[:, 0] - ascent.point.coef @ frame.means
        self.n_steps, ascent.n_steps = self.n_steps + ascent.n_steps, 0

    @property
    def _variances(self) -> Floats:
        return np.array([_INTERCEPT, *(each.variance for each in self.components)])

    def _evidence(self) -> Evidence:
        ascent = self.ascent
        move = ascent.direction(ascent.point)
        mode = ascent.point.coef + move.change * (move.ascent_slope < _TRUST)
        posterior = ascent.posterior.variances.reshape(mode.shape)
        return Evidence.of(mode, posterior, ascent.prior, ascent.frame.firsts)


