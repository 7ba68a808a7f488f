"""The steps of a power transform, and of Student's tails."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddsmith.design.schema import Schema
from oddsmith.models.power import PowerTransform
from oddsmith.models.score_form import Tails
from oddsmith.storage.export.steps import Named, Node, Sum, call
from oddsmith.storage.export.terms import Terms


def transformed(terms: Terms, transform: PowerTransform | None, schema: Schema) -> Terms:
    """Dropped terms stay as they are, as they have no weight."""
    if transform is None:
        return terms
    numbers = list(terms.numbers)
    for at, term in enumerate(transform.terms.tolist()):
        place, scale = int(terms.positions.searchsorted(term)), transform.scales[at]
        u = call("divide", call("subtract", numbers[place], transform.origins[at]), scale)
        base, power = call("add", call("maximum", u, 0), 1), transform.powers[at]
        curve = call("power", base, power) if power else call("log", base)
        weights = np.sign(scale) * np.array([1 / (power or 1), 1])
        centres = np.array([float(power > 0), 0])
        value = Sum([curve, call("minimum", u, 0)], weights, -transform.shifts[at], centres)
        numbers[place] = Named(f"transformed_{schema.names[term]}", (value,))
    return replace(terms, numbers=numbers)


def with_tails(tails: Tails, position: int, common: Node, score: Node) -> Node:
    """A class's score, from the plain one and minus half of the common distance."""
    log = log_distance(tails, [common, score])
    return Sum([log], np.array([-tails.weight]), float(tails.constants[position]))


def log_distance(tails: Tails, parts: Sequence[Node]) -> Node:
    """log(1 + D/(dof − 2)), from the parts of −D/2."""
    ratio = Sum(parts, np.full(len(parts), -2 / (tails.dof - 2)))
    return call("log", call("add", call("maximum", ratio, 0), 1))
