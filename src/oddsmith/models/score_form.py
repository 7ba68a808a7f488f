"""A fit's scores as a formula, for an export to write out."""

from collections.abc import Sequence
from typing import NamedTuple

from oddsmith.models.power import PowerTransform
from oddsmith.typedefs import Floats


class Distance(NamedTuple):
    """With d = x − centre, the squared distance ‖scale∘d‖² + Σ sign·‖factor·d‖²."""

    centre: Floats
    scale: Floats | None
    factors: Sequence[tuple[float, Floats]]


class Tails(NamedTuple):
    """With D = common − 2·score, a score becomes constant − weight·log(1 + D/(dof − 2))."""

    dof: float
    weight: float
    common: Distance
    constants: Floats


class ScoreForm(NamedTuple):
    """Score k is coef[k]·(1, x − origin), less half of distances[k] if there are any.

    Any `transform` comes before that, and any `tails` after it.
    """

    coef: Floats
    origin: Floats
    distances: Sequence[Distance] = ()
    transform: PowerTransform | None = None
    tails: Tails | None = None
