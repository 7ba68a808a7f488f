"""The normal priors whose sum is a table. Each has a fixed form, and one variance to be learnt.

A number has a straight line in its own units, a jump for its gaps, and a wiggle: cosines of the
knot's index, whose variance decays as a power of their frequency. A decay of 2 is a random walk,
and 4 an integrated one (Lang and Brezger, 2004, Bayesian P-splines). A category's levels are
independent. A pair's prior is the product of its axes'. All are centred on the training rows, and
scaled so that the variance is that of the effect over those rows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from oddsmith.additive.axes import Axis, Knots
from oddsmith.design.knots import DECAY, waves
from oddsmith.linalg import cholesky
from oddsmith.optimize.smoothing import Evidence
from oddsmith.typedefs import Floats

_MOST_ROTATED = 160  # Levels. With more, a level's own indicator serves as its direction.
_LOOSE = 1.0  # The prior precision of what lies beside a component.
_TRIED: Floats = np.geomspace(2.0**-18, 32, 24)  # Variances.
_ONE_GROUP = np.zeros(1, np.intp)
_RARE = 0.02  # The least variance by which an indicator is scaled.


class Kind(IntEnum):
    """The variances of one kind are drawn toward each other."""

    PLAIN = 0
    WIGGLE = 1
    PAIR = 2


class Basis(NamedTuple):
    columns: Floats | None  # Slots × functions. None stands for an indicator of each slot.
    frequencies: Floats
    spreads: Floats  # Each function's variance over the rows.

    def scales(self, decay: float) -> Floats:
        """The prior's standard deviations, for a variance of 1."""
        variances = self.frequencies**-decay
        scales: Floats = np.sqrt(variances / max(float(variances @ self.spreads), _RARE))
        return scales


@dataclass(eq=False)
class Component:
    """Its prior is spherical along its `directions`, which may turn without changing it."""

    axes: tuple[Axis, ...]  # Of its table.
    kind: Kind
    basis: Basis
    variance: float = 0.0
    decay: float = DECAY
    edf: float = 0.0
    gain: float = 0.0  # In log marginal likelihood, given the other components.
    coef: Floats | None = None  # Predictors × directions. None stands for zeros.
    directions: Floats = field(init=False)  # Directions × slots; of indicators, each one's value.

    def __post_init__(self) -> None:
        columns, scales = self.basis.columns, self.basis.scales(self.decay)
        self.directions = scales if columns is None else columns.T * scales[:, None]

    def turn(self, gram: Floats) -> None:
        """Make the directions orthogonal under the Gram matrix of its table, once centred."""
        weighted = self.directions @ gram
        means = weighted.sum(axis=1, keepdims=True) / max(float(gram.sum()), 1e-300)
        vectors = lapack.dsyevd((self.directions - means) @ weighted.T)[1]
        self.directions = vectors.T @ self.directions
        self.coef = None if self.coef is None else self.coef @ vectors

    def choose_prior(
        self, decays: Sequence[float], gram: Floats, score: Floats, shares: Floats
    ) -> Floats:
        """Take the decay and the variance that gain most, with other tables held, and give the
        predictors × slots values that would follow.

        `gram` and `score` are its table's, and `shares` each predictor's part in the former.
        """
        own = self.basis.columns
        assert own is not None
        if self.coef is not None:  # It gets back the residuals that it explains.
            score = score + shares[:, None] * (self.coef @ self.directions @ gram)
        others = _beside(self.axes)
        cross = gram @ others
        solved = cholesky(others.T @ cross + _LOOSE * np.eye(others.shape[1])).solve(cross.T @ own)
        columns = own - others @ solved
        information = columns.T @ gram @ columns + _LOOSE * solved.T @ solved
        self.gain, fitted, earlier = -np.inf, score, self.directions
        for decay in decays:
            scales = self.basis.scales(decay)
            values, vectors, _ = lapack.dsyevd(information * np.outer(scales, scales))
            table = (columns * scales) @ vectors
            evidence = Evidence(score @ table, np.outer(shares, np.maximum(values, 0)), _ONE_GROUP)
            gains = evidence.gains(_TRIED[:, None, None])[:, 0]
            if (gain := float(gains.max())) > self.gain + 1e-6:
                self.gain, self.decay, self.variance = gain, decay, float(_TRIED[gains.argmax()])
                fitted = evidence.score / (1 / self.variance + evidence.information) @ table.T
                self.directions = vectors.T @ (own * scales).T
        if self.coef is not None:
            new = self.directions
            self.coef = cholesky(new @ new.T).solve(new @ (self.coef @ earlier).T).T
        return fitted


def _beside(axes: tuple[Axis, ...]) -> Floats:
    """Slots × functions that others supply: a line beside a wiggle, and margins beside a pair."""
    if len(axes) == 2:
        a, b = (np.eye(axis.size) for axis in axes)
        return np.hstack([a.repeat(len(b), axis=0), np.tile(b, (len(a), 1))])
    assert isinstance(axes[0], Knots)
    line = np.append((axes[0].values - axes[0].values[0]) / np.ptp(axes[0].values), 0)
    return np.column_stack([np.full(len(line), 10.0), 10 * line])


def column_components(axis: Axis, shares: Floats) -> list[Component]:
    """`shares` are those of the rows in each slot."""
    if not isinstance(axis, Knots):
        found = [(Kind.PLAIN, _levels(shares))] if np.count_nonzero(shares) > 1 else []
    else:
        found = []
        if len(axis.values) > 1:
            line = (axis.values - axis.values[0]) / (axis.values[-1] - axis.values[0])
            found.append((Kind.PLAIN, _line(line, shares)))
        if len(axis.values) > 2:
            found.append((Kind.WIGGLE, _cosines(shares)))
        if 0 < shares[-1] < 1:
            found.append((Kind.PLAIN, _gap(shares)))
    return [Component((axis,), kind, basis) for kind, basis in found]


def pair_basis(axis: Axis, shares: Floats) -> Basis:
    """An axis's factor in a pair's prior."""
    if not isinstance(axis, Knots):
        return _levels(shares)
    cosines, gap = _cosines(shares), _gap(shares)
    if not shares[-1]:
        return cosines
    both: Iterable[Any] = zip(cosines, gap, strict=True)
    return Basis(*(np.concatenate(parts, axis=-1) for parts in both))


def pair_component(axes: tuple[Axis, Axis], first: Basis, second: Basis) -> Component:
    assert first.columns is not None
    assert second.columns is not None
    columns = first.columns[:, None, :, None] * second.columns[:, None]
    basis = Basis(
        columns.reshape(axes[0].size * axes[1].size, -1),
        np.outer(first.frequencies, second.frequencies).ravel(),
        np.outer(first.spreads, second.spreads).ravel(),
    )
    return Component(axes, Kind.PAIR, basis)


def _centred(functions: Floats, shares: Floats, frequencies: Floats) -> Basis:
    """Functions of a number, less their means. They are 0 at a gap."""
    columns, known = np.zeros((len(shares), len(frequencies))), shares[:-1]
    columns[:-1] = functions - known @ functions / (known.sum() or 1)
    return Basis(columns, frequencies, shares @ columns**2)


def _line(values: Floats, shares: Floats) -> Basis:
    basis = _centred(values[:, None], shares, np.ones(1))
    if len(values) == 2:
        return basis
    assert basis.columns is not None
    return Basis(basis.columns / np.sqrt(basis.spreads), basis.frequencies, np.ones(1))


def _cosines(shares: Floats) -> Basis:
    cosines, frequencies = waves(len(shares) - 1)
    return _centred(cosines, shares, frequencies)


def _gap(shares: Floats) -> Basis:
    column = np.full((len(shares), 1), -shares[-1])
    column[-1] += 1
    return Basis(column, np.ones(1), shares @ column**2)


def _levels(shares: Floats) -> Basis:
    if len(shares) > _MOST_ROTATED:
        return Basis(None, np.ones(len(shares)), shares * (1 - shares))
    seen = shares > 0
    columns = (np.eye(len(shares)) - shares)[:, seen] * seen[:, None]
    return Basis(columns, np.ones(columns.shape[1]), (shares * (1 - shares))[seen])
