"""Prior variances that maximise the marginal likelihood, in Laplace's approximation.

For coefficients β ~ N(0, τ), the update is τ ← |β|² / edf, where the effective degrees of freedom
are Σ (1 − posterior variance / τ). It is MacKay's (1992, Bayesian interpolation), and for one
penalty a term that of Fellner and Schall (Wood and Fasiolo, 2017, Biometrics 73).
"""

from typing import NamedTuple, Self

import numpy as np

from oddsmith.typedefs import Floats, Indices


class Evidence(NamedTuple):
    """What the data says of each coefficient, given the others' priors but not its own: it adds
    `score`·β − ½·`information`·β² to the log-likelihood (Tipping and Faul, 2003).

    Both are predictors × coefficients. The coefficients of a group share a prior variance, and
    each group begins at one of `firsts`.
    """

    score: Floats
    information: Floats
    firsts: Indices

    @classmethod
    def of(cls, coef: Floats, posterior: Floats, prior: Floats, firsts: Indices) -> Self:
        """From the mode, and each coefficient's variance after and before the data."""
        precision = 1 / np.where(prior > 0, posterior, np.inf)
        own = 1 / np.where(prior > 0, prior, np.inf)
        return cls(coef * precision, np.maximum(precision - own, 0), firsts)

    def moments(self, prior: Floats) -> tuple[Floats, Floats]:
        """Each group's |β|² and effective degrees of freedom, at each coefficient's `prior`."""
        posterior = prior / (1 + prior * self.information)
        return self._sums((self.score * posterior) ** 2), self._sums(posterior * self.information)

    def gains(self, prior: Floats) -> Floats:
        """The log marginal likelihood that each group adds."""
        ratio = prior * self.information
        return self._sums(self.score**2 * prior / (1 + ratio) - np.log1p(ratio)) / 2

    def _sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values.sum(axis=-2), self.firsts, axis=-1)


def pooled_update(
    squares: Floats, edf: Floats, kinds: Indices, typical: Floats, dof: Floats, lift: Floats
) -> tuple[Floats, Floats]:
    """Each group's new variance, and the new `typical` one of each kind.

    A variance has a scaled inverse chi-square prior about its kind's, on that kind's `dof` degrees
    of freedom. So groups of which the data says little borrow from the others. A kind's standard
    deviation has a prior that rises as the power `lift`, which keeps it off 0 (Chung and others,
    2013, Psychometrika 78). With both at 0 this is the plain update.
    """
    ratios = (squares / typical[kinds] + dof[kinds]) / np.maximum(edf + dof[kinds], 1e-300)
    found = np.bincount(kinds, squares / np.maximum(ratios, 1e-300), len(typical)) + lift * typical
    counts = np.bincount(kinds, edf, len(typical))
    typical = np.divide(found, counts, out=typical.copy(), where=counts > 1e-12)
    return ratios * typical[kinds], typical
