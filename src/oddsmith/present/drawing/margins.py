"""Along directions D, class k is normal, or a t, with mean D·μₖ and covariance D·Σₖ·Dᵀ."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.student import log_densities, squared_radius
from oddsmith.matrix.dense import Dense
from oddsmith.models.power import PowerTransform
from oddsmith.typedefs import Floats


@dataclass(frozen=True)
class Margin:
    """Each class's distribution along some directions."""

    means: Floats  # classes × directions
    covariances: Floats  # classes × directions × directions
    dof: float = np.inf
    transform: PowerTransform | None = None  # Of the directions, before the distribution holds.

    @classmethod
    def of(cls, normals: Normals, directions: Floats, origin: Floats, dof: float = np.inf) -> Self:
        covariances = [normals.covariance(k, directions) for k in range(len(normals.means))]
        return cls((normals.means - origin) @ directions.T, np.array(covariances), dof)

    @cached_property
    def roots(self) -> Floats:
        """Cholesky factors, kept finite where two directions coincide."""
        jitter = 1e-10 * np.eye(self.means.shape[1]) * self.covariances
        return np.linalg.cholesky(self.covariances + jitter).astype(np.float64)

    def log_densities(self, points: Floats) -> Floats:
        """Classes × points, from directions × points."""
        jacobians: Floats | float = 0.0
        if self.transform is not None:
            x = Dense.of(points.T)
            jacobians = self.transform.log_jacobian(x, None, self.transform.dropped)
            points = self.transform.design(x).array().T
        whitened = np.linalg.inv(self.roots) @ (points - self.means[..., None])
        logs = 2 * np.log(self.roots.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        return log_densities((whitened**2).sum(axis=1), logs, len(points), self.dof) + jacobians

    def ellipses(self) -> Floats:
        """Classes × 2 × points: the outlines that hold 95% of each class."""
        turn, radius = np.linspace(0, 2 * np.pi, 181), np.sqrt(squared_radius(0.95, 2, self.dof))
        return self.around(radius * np.cos([turn, turn - np.pi / 2]))

    def around(self, deviations: Floats) -> Floats:
        """Classes × directions × points, from standardised directions × points."""
        points: Floats = self.means[..., None] + self.roots @ deviations
        if self.transform is not None:
            for lines in points:
                self.transform.undone(lines.T)
        return points
