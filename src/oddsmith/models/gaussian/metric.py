"""An inverse covariance, as the squared distance that it gives a deviation d:

‖scale∘d‖² + ‖added·d‖² − ‖removed·d‖².
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.data.dense import Dense
from oddsmith.data.design import Design
from oddsmith.models.gaussian.designs import shifted
from oddsmith.numeric import gaussian, quadratic
from oddsmith.numeric.types import Floats, Indices, Mask


@dataclass(frozen=True)
class Metric:
    """A full covariance has only `added`, a diagonal one only `scale`. Absent parts are None."""

    terms: Mask  # The terms whose density this is.
    log_determinant: float  # Of the covariance.
    scale: Floats | None = None  # One per term.
    added: Floats | None = None  # lines × terms
    removed: Floats | None = None  # lines × terms

    @property
    def log_peak(self) -> float:
        """The log density at the mean."""
        return float(-0.5 * (self.terms.sum() * np.log(2 * np.pi) + self.log_determinant))

    @property
    def factors(self) -> list[tuple[float, Floats]]:
        """The factors that are present, each with its sign."""
        signed = (1.0, self.added), (-1.0, self.removed)
        return [(sign, lines) for sign, lines in signed if lines is not None and len(lines)]

    def solve(self, deviations: Floats) -> Floats:
        """deviations·Σ⁻¹, for rows × terms of them."""
        out = np.zeros(deviations.shape) if self.scale is None else deviations * self.scale**2
        for sign, lines in self.factors:
            out += (sign * (deviations @ lines.T)) @ lines
        return out

    def norms(self, deviations: Floats) -> Floats:
        """The squared distance of each row of deviations."""
        return self.distances(Dense.of(deviations), np.zeros(deviations.shape[1]))

    def distances(self, x: Design, centre: Floats) -> Floats:
        """The squared distance of each row from the centre."""
        if not isinstance(x, Dense):
            return self._sparse_distances(x, centre)
        out, (values, start) = np.zeros(x.n_rows), x.for_kernels()
        if self.scale is not None:
            gaussian.add_scaled_squares(values, start, centre, self.scale, out)
        for sign, (panels, depths) in self._packed:
            quadratic.add_squared_products(values, start, centre, panels, depths, sign, out)
        return out

    def _sparse_distances(self, x: Design, centre: Floats) -> Floats:
        rows, shift = shifted(x, centre)
        centre, zeros = centre - shift, np.zeros(x.n_terms)
        pull = self.solve(centre[None])[0]
        out: Floats = rows.scores(np.r_[centre @ pull, -2 * pull][None], zeros)[0]
        if self.scale is not None:
            squared = replace(rows, values=rows.values**2)
            out += squared.scores(np.r_[0, self.scale**2][None], zeros)[0]
        elif self.added is not None and len(self.added) > rows.width:
            # A row's pairs of entries are then fewer than its products with the lines.
            gaussian.add_sparse_forms(rows.values, rows.columns, rows.starts, self._inverse, out)
            return out
        for sign, lines in self.factors:
            for line in lines:
                out += sign * rows.scores(np.concatenate(([0], line))[None], zeros)[0] ** 2
        return out

    @cached_property
    def _packed(self) -> list[tuple[float, tuple[Floats, Indices]]]:
        return [(sign, quadratic.pack_lines(lines)) for sign, lines in self.factors]

    @cached_property
    def _inverse(self) -> Floats:
        assert self.added is not None
        return self.added.T @ self.added
