"""Contributions as steps, and the reasons and points that follow from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.explain.contributions import Explainer
from oddsmith.explain.points import PointScale
from oddsmith.explain.reasons import TICKS, most_ticks
from oddsmith.explain.sums import TableSum, TermSum
from oddsmith.storage.export.reshaped import transformed
from oddsmith.storage.export.scoring_graph import ScoringSteps
from oddsmith.storage.export.steps import Constant, Named, Node, added, call, weighted
from oddsmith.storage.export.tables import TableSteps
from oddsmith.storage.export.terms import Terms

_LEAST_WEIGHT = 1e-13  # Below that of any gap.


class _Split(NamedTuple):
    parts: list[Node]
    offset: Node | None


def reason_steps(explainer: Explainer, scoring: ScoringSteps, top: int) -> list[Node]:
    """For each place, the position of its variable. It has no value where there is no reason."""
    names, count = explainer.sum.names, len(explainer.sum.names)
    keys: list[Node] = []
    for at, part in enumerate(_split(explainer, scoring).parts):
        held = call("minimum", weighted([part], [TICKS], 0.5), most_ticks(count))
        keys.append(
            Named(f"strength_{names[at]}", (weighted([call("floor", held)], [count], -at),))
        )
    found, left = list[Node](), keys
    for place in range(1, min(top, count) + 1):
        best = Named(f"strength_of_reason_{place}", (call("largest", *left),))
        position = weighted([call("ceil", call("divide", best, count)), best], [count, -1])
        position = call("unless", position, call("less_equal", best, 0))
        found.append(Named(f"position_of_reason_{place}", (_if_scored(position, scoring),)))
        left = [call("multiply", key, call("less", key, best)) for key in keys]
    return found


def score_step(points: PointScale, scoring: ScoringSteps) -> Node:
    parts, offset = _split(points.explainer, scoring)
    names, parts = points.explainer.names[1:], parts + ([offset] if offset else [])
    whole = [call("floor", weighted([part], [points.slope], 0.5)) for part in parts]
    named = [Named(f"points_{name}", (step,)) for name, step in zip(names, whole, strict=True)]
    total = added(named, float(points.base))
    total = call("divide", total, points.ticks) if points.decimals else total
    return _if_scored(total, scoring)


def _dot(first: Sequence[Node], second: Sequence[Node]) -> Node:
    return added([call("multiply", *pair) for pair in zip(first, second, strict=True)])


def _if_scored(step: Node, scoring: ScoringSteps) -> Node:
    return call("provided", step, added(scoring.scores))


def _split(explainer: Explainer, scoring: ScoringSteps) -> _Split:
    """As `Explainer.split`."""
    model, ordinal, scores = explainer.model, explainer.ordinal, scoring.scores
    constants, terms = explainer.sum.constants, scoring.terms
    by_score = _table_parts if isinstance(explainer.sum, TableSum) else _term_parts
    parts_of = by_score(explainer.sum, terms)  # type: ignore[arg-type]
    offset = scoring.offset
    if len(scores) == 2:
        sign = 2 * model.event - 1
        total = weighted(scores, [-sign, sign])
        shift = sign * (explainer.shift[1] - explainer.shift[0])
        sign *= 1 if ordinal is None else int(ordinal.ranks[1] - ordinal.ranks[0])
        parts = [weighted([part], [sign]) for part in parts_of[-1]]
        base: Node = Constant(float(sign * constants[-1] + shift))
        offset = offset and weighted([offset], [sign])
    elif ordinal is None:
        signs = _signs(scores, model.classes.tolist())
        parts = [_dot(signs, own) for own in zip(*parts_of, strict=True)]
        base, total = weighted(signs, constants + explainer.shift), _dot(signs, scores)
    else:
        signs = _signs(scores, model.classes.tolist())
        way = Named("direction", (call("sign", weighted(signs, ordinal.ranks.tolist())),))
        parts = [call("multiply", way, part) for part in parts_of[-1]]
        base, total = weighted([way], constants[-1:]), call("multiply", way, scoring.predictors[-1])
        offset = offset and call("multiply", way, offset)
    names = explainer.sum.names
    if explainer.bearers is not None:
        parts = [Named(f"part_{name}", (part,)) for name, part in zip(names, parts, strict=True)]
        others = [base, *parts, *([offset] if offset else [])]
        (owners, weights), gaps = explainer.bearers, [terms.is_missing(n) for n in terms.inputs]
        rest = weighted([total, *others], [1] + [-1] * len(others))
        rest = call("divide", rest, call("maximum", weighted(gaps, weights), _LEAST_WEIGHT))
        rest = Named("effect_of_gaps", (rest,))
        for at in np.unique(owners).tolist():
            share = call("multiply", rest, weighted(gaps, weights * (owners == at)))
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
        place = added(ahead)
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
        [weighted([tables.effect(effect, k)], [1], -effect.mean[k]) for effect in own.fit.effects]
        for k in range(len(own.constants))
    ]
