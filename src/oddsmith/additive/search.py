"""The search for the priors' variances and decays, by the marginal likelihood of the working model.

Steps toward the mode alternate with updates of the variances (Wood and Fasiolo, 2017).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from oddsmith.additive.ascent import Ascent
from oddsmith.additive.frame import Frame, rotation
from oddsmith.additive.grid import Grid
from oddsmith.additive.likelihood import Likelihood
from oddsmith.additive.priors import Component, Kind
from oddsmith.optimize.smoothing import Evidence, pooled_update
from oddsmith.typedefs import Floats

_DOF = [2.0, 1.0, 0.01]  # By kind: how firmly a variance is drawn toward the typical one.
_LEAST, _MOST = 1e-9, 400.0  # Variances, in squared log-odds.
_INTERCEPT = 25.0
_INNER = 4
_UPDATES = 2
_STEPS = 3
_SETTLED = 0.003
_TRIED = 4.0 ** np.arange(-9, 3, 0.5)
_ONE_GROUP = np.zeros(1, np.intp)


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
            if each.kind == Kind.WIGGLE and each.gain > 3:
                choose_prior(each, decays, self.grid, (gradient, bands, shares))
        frame = Frame(self.grid, self.components, bands, shares)
        prior = self._variances[frame.owners]
        self.ascent = Ascent(self.likelihood, frame, frame.read(self.intercept), prior)

    def tune(self) -> None:
        ascent, owners = self.ascent, self.ascent.frame.owners
        variances, kinds = self._variances, np.array([each.kind for each in self.components], int)
        for _ in range(_UPDATES):
            evidence = self._evidence()
            for _ in range(_INNER):
                squares, edf = evidence.moments(variances[owners])
                fresh, self.typical = pooled_update(
                    squares[1:], edf[1:], variances[1:], kinds, self.typical, np.array(_DOF)
                )
                variances[1:] = fresh.clip(_LEAST, _MOST) * (variances[1:] > 0)
            ascent.set_prior(variances[owners])
            ascent.climb(_STEPS, 0.3)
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
        mode = ascent.point.coef + ascent.direction(ascent.point).change
        posterior = ascent.posterior.variances.reshape(mode.shape)
        return Evidence.of(mode, posterior, ascent.prior, ascent.frame.firsts)


def choose_prior(
    component: Component, decays: Sequence[float], grid: Grid, found: tuple[Floats, Floats, Floats]
) -> None:
    """Give it the decay and the variance that gain most, with all other components held.
    `found` is from `Likelihood.bands`."""
    (gradient, bands, shares), at = found, grid.tables.index(component.axes)
    assert component.basis.columns is not None
    score = gradient[:, grid.spans[at]]
    if component.coef.any():  # Give it back the part of the residuals that it explains.
        score = score + shares[:, None] * (
            component.coef @ component.basis.columns.T @ grid.gram(bands, at)
        )
    component.gain = -np.inf
    for decay in decays:
        turned = rotation(component, component.basis.scales(decay), grid, bands, at)
        scores = score @ turned.table.T - np.outer(score.sum(axis=1), turned.means)
        evidence = Evidence(scores, np.outer(shares, turned.information), _ONE_GROUP)
        gains = evidence.gains(_TRIED[:, None, None])[:, 0]
        if (gain := float(gains.max())) > component.gain + 1e-6:
            component.gain, component.decay = gain, decay
            component.variance = float(_TRIED[gains.argmax()])
