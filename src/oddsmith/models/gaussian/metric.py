"""An inverse covariance, as the squared distance that it gives a deviation d:

‖scale∘d‖² + ‖added·d‖² − ‖removed·d‖².
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.data.dense import Dense
from oddsmith.data.design import Design
from oddsmith.models.gaussian.designs import runs, shifted
from oddsmith.numeric import gaussian
from oddsmith.numeric.types import Floats, Mask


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
        out = np.zeros(len(deviations))
        if self.scale is not None:
            gaussian.add_scaled_squares(deviations, self.scale, out)
        for sign, lines in self.factors:
            gaussian.add_squared_columns(lines @ deviations.T, sign, out)
        return out

    def distances(self, x: Design, centre: Floats) -> Floats:
        """The squared distance of each row from the centre."""
        if not isinstance(x, Dense):
            return self._sparse_distances(x, centre)
        out = np.empty(x.n_rows)
        for run in runs(x.n_rows, x.n_terms, shortest=64 if self.factors else 1):
            deviations = np.empty((run.stop - run.start, x.n_terms))
            gaussian.subtract_centre(*x.cut(run.start, run.stop).for_kernels(), centre, deviations)
            out[run] = self.norms(deviations)
        return out

    def _sparse_distances(self, x: Design, centre: Floats) -> Floats:
        rows, shift = shifted(x, centre)
        centre, zeros = centre - shift, np.zeros(x.n_terms)
        pull = self.solve(centre[None])[0]
        out = rows.scores(np.r_[centre @ pull, -2 * pull][None], zeros)[0]
        if self.scale is None:
            gaussian.add_sparse_forms(rows.values, rows.columns, rows.starts, self._inverse, out)
            return out
        squared = replace(rows, values=rows.values**2)
        out += squared.scores(np.r_[0, self.scale**2][None], zeros)[0]
        for sign, lines in self.factors:
            for line in lines:
                out += sign * rows.scores(np.concatenate(([0], line))[None], zeros)[0] ** 2
        return out

    @cached_property
    def _inverse(self) -> Floats:
        assert self.added is not None
        return self.added.T @ self.added
