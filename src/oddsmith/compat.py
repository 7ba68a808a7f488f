"""What the oldest supported NumPy and SciPy lack. Each goes when its floor is raised."""

from typing import Any

import numpy as np

from oddsmith.typedefs import Floats


def matvec(matrices: Floats, vectors: Floats) -> Floats:
    """Each matrix of a stack times its vector. NumPy has this from 2.2."""
    return (matrices @ vectors[..., None])[..., 0]


def solve_triangular(triangle: Floats, right: Floats, **options: Any) -> Floats:
    """SciPy's, which refuses an empty system before 1.14."""
    from scipy import linalg  # Slow to import, and scoring seldom needs it.

    if not right.size:
        return np.empty(right.shape)
    return np.asarray(linalg.solve_triangular(triangle, right, **options))
