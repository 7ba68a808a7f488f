"""Contributions as steps, and the reasons and points that follow from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.explain.contributions import Explainer
from oddsmith.explain.points import Points
from oddsmith.explain.reasons import TICKS, most_ticks
from oddsmith.explain.sums import TableSum, TermSum
from oddsmith.storage.export.reshaped import transformed
from oddsmith.storage.export.scoring_graph import Described
from oddsmith.storage.export.steps import Constant, Named, Node, Sum, call
from oddsmith.storage.export.tables import TableSteps
from oddsmith.storage.export.terms import Terms
from oddsmith.typedefs import Floats

_LEAST_WEIGHT = 1e-13  # Below that of any gap.


class _Split(NamedTuple):
    parts: list[Node]
    offset: Node | None


def reason_steps(explainer: Explainer, described: Described, top: int) -> list[Node]:
    """For each place, the position of its variable. It has no value where there is no reason."""
    names, count = explainer.sum.names, len(explainer.sum.names)
    keys: list[Node] = []
    for at, part in enumerate(_split(explainer, described).parts):
        held = call("minimum", _sum([part], [TICKS], 0.5), most_ticks(count))
        keys.append(Named(f"strength_{names[at]}", (_sum([call("floor", held)], [count], -at),)))
    found, left = list[Node](), keys
    for place in range(1, min(top, count) + 1):
        best = Named(f"strength_of_reason_{place}", (call("largest", *left),))
        position = _sum([call("ceil", call("divide", best, count)), best], [count, -1])
        position = call("unless", position, call("less_equal", best, 0))
        found.append(Named(f"position_of_reason_{place}", (_if_scored(position, described),)))
        left = [call("multiply", key, call("less", key, best)) for key in keys]
    return found


def score_step(points: Points, described: Described) -> Node:
    parts, offset = _split(points.explainer, described)
    names, parts = points.explainer.names[1:], parts + ([offset] if offset else [])
    whole = [call("floor", _sum([part], [points.slope], 0.5)) for part in parts]
    named = [Named(f"points_{name}", (step,)) for name, step in zip(names, whole, strict=True)]
    total = _sum(named, np.ones(len(named)), points.base)
    total = call("divide", total, points.ticks) if points.decimals else total
    return _if_scored(total, described)


def _sum(steps: Sequence[Node], weights: Sequence[float] | Floats, constant: float = 0) -> Node:
    return Sum(steps, np.array(weights, np.float64), float(constant))


def _dot(first: Sequence[Node], second: Sequence[Node]) -> Node:
    return _sum(
        [call("multiply", *pair) for pair in zip(first, second, strict=True)], [1] * len(first)
    )


def _if_scored(step: Node, described: Described) -> Node:
    return call("provided", step, _sum(described.scores, [1] * len(described.scores)))


def _split(explainer: Explainer, described: Described) -> _Split:
    """As `Explainer.split`."""
    model, ordinal, scores = explainer.model, explainer.ordinal, described.scores
    constants, terms = explainer.sum.constants, described.terms
    by_score = _table_parts if isinstance(explainer.sum, TableSum) else _term_parts
    parts_of = by_score(explainer.sum, terms)  # type: ignore[arg-type]
    offset = described.offset
    if len(scores) == 2:
        sign = 2 * model.event - 1
        total = _sum(scores, [-sign, sign])
        shift = sign * (explainer.shift[1] - explainer.shift[0])
        sign *= 1 if ordinal is None else int(ordinal.ranks[1] - ordinal.ranks[0])
        parts = [_sum([part], [sign]) for part in parts_of[-1]]
        base: Node = Constant(float(sign * constants[-1] + shift))
        offset = offset and _sum([offset], [sign])
    elif ordinal is None:
        signs = _signs(scores, model.classes.tolist())
        parts = [_dot(signs, own) for own in zip(*parts_of, strict=True)]
        base, total = _sum(signs, constants + explainer.shift), _dot(signs, scores)
    else:
        signs = _signs(scores, model.classes.tolist())
        way = Named("direction", (call("sign", _sum(signs, ordinal.ranks.tolist())),))
        parts = [call("multiply", way, part) for part in parts_of[-1]]
        base, total = _sum([way], constants[-1:]), call("multiply", way, described.predictors[-1])
        offset = offset and call("multiply", way, offset)
    names = explainer.sum.names
    if explainer.bearers is not None:
        parts = [Named(f"part_{name}", (part,)) for name, part in zip(names, parts, strict=True)]
        others = [base, *parts, *([offset] if offset else [])]
        (owners, weights), gaps = explainer.bearers, [terms.is_missing(n) for n in terms.inputs]
        rest = _sum([total, *others], [1] + [-1] * len(others))
        rest = call("divide", rest, call("maximum", _sum(gaps, weights), _LEAST_WEIGHT))
        rest = Named("effect_of_gaps", (rest,))
        for at in np.unique(owners).tolist():
            share = call("multiply", rest, _sum(gaps, weights * (owners == at)))
            parts[at] = call("add", parts[at], share)
    named = zip(names, parts, strict=True)
    return _Split([Named(f"contribution_{name}", (part,)) for name, part in named], offset)


def _signs(scores: Sequence[Node], classes: Sequence[object]) -> list[Node]:
    """1 for the most probable class, −1 for the next, and else 0. Of equals, the first wins."""
    signs: list[Node] = []
    for k, own in enumerate(scores):
        ahead = [
            call("greater_equal" if j < k else "greater", other, own)
            for j, other in enumerate(scores)
            if j != k
        ]
        place = _sum(ahead, [1] * len(ahead))
        sign = call("subtract", call("equal", place, 0), call("equal", place, 1))
        signs.append(Named(f"side_{classes[k]}", (sign,)))
    return signs


def _term_parts(own: TermSum, terms: Terms) -> list[list[Node]]:
    """For each score, each variable's part."""
    terms, found = transformed(terms, own.transform, own.schema), list[list[Node]]()
    for k, slopes in enumerate(own.slopes):
        found.append([])
        for at in range(len(own.names)):
            shares = own.variables.members[[at]].toarray()[0]
            part = terms.sum(slopes * shares, own.mean)
            if own.curvatures is not None and (bends := own.curvatures[k] * shares).any():
                assert own.variance is not None
                curve = terms.sum(bends, own.mean, -float(bends @ own.variance), squared=True)
                part = call("add", part, curve)
            found[-1].append(part)
    return found


def _table_parts(own: TableSum, terms: Terms) -> list[list[Node]]:
    tables = TableSteps(own.fit, own.schema, terms)
    return [
        [_sum([tables.effect(effect, k)], [1], -effect.mean[k]) for effect in own.fit.effects]
        for k in range(len(own.constants))
    ]
