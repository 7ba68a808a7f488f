"""Student's multivariate t with ν degrees of freedom, and the covariance Σ of a class's normal.

Its scale matrix is Σ·(ν − 2)/ν. In p terms, at the squared Mahalanobis distance D, the density is
Γ((ν + p)/2) / Γ(ν/2) · ((ν − 2)π)^(−p/2) · |Σ|^(−1/2) · (1 + D/(ν − 2))^(−(ν + p)/2).
Any of its margins is a t with the same ν, and at ν = ∞ it is the normal.
Kotz and Nadarajah (2004), Multivariate t Distributions and Their Applications.
"""

import math

import numpy as np

from oddsmith.typedefs import Floats, Indices


def log_densities(
    squared: Floats, log_determinants: Floats, dimensions: Indices | int, dof: float
) -> Floats:
    out = log_kernels(squared, log_determinants, dimensions, dof)
    if dof == math.inf:
        return np.subtract(out, dimensions * (math.log(2 * math.pi) / 2), out=out)
    from scipy.special import betaln, gammaln

    half = np.maximum(dimensions, 1) / 2  # The beta function keeps the digits of a large ν.
    peaks = gammaln(half) - betaln(half, dof / 2) - half * math.log((dof - 2) * math.pi)
    out += peaks * np.greater(dimensions, 0)
    return out


def log_kernels(
    squared: Floats, log_determinants: Floats, dimensions: Indices | int, dof: float
) -> Floats:
    """The log densities, less what is the same for all classes."""
    if dof < math.inf:
        squared = np.log1p(squared / (dof - 2)) * (dof + dimensions)
    return -0.5 * (squared + log_determinants)


def stretches(dof: float, count: int, generator: np.random.Generator) -> Floats:
    """What turns the deviations of normal rows into those of a t."""
    return np.sqrt((dof - 2) / generator.chisquare(dof, count))


def squared_radius(share: float, dimensions: int, dof: float) -> float:
    """The squared distance within which this share of a class lies."""
    from scipy.special import chdtri, fdtri

    if dof > 1e9:
        return float(chdtri(dimensions, 1 - share))
    return float(fdtri(dimensions, dof, share) * dimensions * (dof - 2) / dof)
