"""Tests and intervals from an estimate and its standard error: normal, or Student's t."""

import math
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from oddsmith.typedefs import Floats

Degrees: TypeAlias = float | Floats | None  # Of freedom: for all, for each, or None for the normal.


def quantile(level: float) -> float:
    """How many standard errors a normal interval reaches to each side."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def reach(errors: Floats, level: float, df: Degrees = None) -> Floats:
    """Half the width of each interval."""
    if df is None:
        return quantile(level) * errors
    from scipy.special import stdtrit

    halves: Floats = -stdtrit(df, (1 - level) / 2) * errors
    return halves


def two_tails(z: Floats, df: Degrees = None) -> Floats:
    """The normal's need no scipy.special, whose import would slow every run of the command."""
    if df is None:
        return np.array([math.erfc(abs(value) / math.sqrt(2)) for value in z.tolist()])
    from scipy.special import stdtr

    tails: Floats = 2 * stdtr(df, -np.abs(z))
    return tails


def chi_square_tail(statistic: float, df: int) -> float:
    """A finite sum, for the same reason. Abramowitz and Stegun (1964), 26.4.4 and 26.4.5."""
    if not (half := statistic / 2) > 0:
        return 1.0 if half == 0 else math.nan
    powers = (df / 2 - step for step in range(1, df // 2 + 1))
    total = sum(math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return min(total + df % 2 * math.erfc(math.sqrt(half)), 1.0)


def wald(values: Floats, errors: Floats, level: float, df: Degrees = None) -> dict[str, Floats]:
    """The columns `std_error`, `z`, `p_value`, `low` and `high`."""
    z = np.divide(values, errors, out=np.full(len(values), np.nan), where=errors > 0)
    halves = reach(errors, level, df)
    return {
        "std_error": errors,
        "z": z,
        "p_value": two_tails(z, df),
        "low": values - halves,
        "high": values + halves,
    }


def untested(values: Floats) -> dict[str, Floats]:
    """The same columns, empty."""
    names = "std_error", "z", "p_value", "low", "high"
    return dict(zip(names, np.full((len(names), len(values)), np.nan), strict=True))
