"""A model as steps: terms, scores, probabilities and the decision."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith.additive import AdditiveFit
from oddsmith.errors import ExportError, listed
from oddsmith.glm.result import ordinal_family
from oddsmith.models.decision import Decision
from oddsmith.models.model import Fit, Model, prior_shift
from oddsmith.models.score_form import Distance, ScoreForm
from oddsmith.notices import warn
from oddsmith.storage.export.cuts import class_scores
from oddsmith.storage.export.fills import damping_of, with_gaps
from oddsmith.storage.export.marginal import Coverage, MarginalSteps
from oddsmith.storage.export.reshaped import transformed, with_tails
from oddsmith.storage.export.steps import (
    Choice,
    Constant,
    Named,
    Node,
    NumberInput,
    ScoringGraph,
    Sum,
    added,
    call,
    unused,
)
from oddsmith.storage.export.tables import TableSteps
from oddsmith.storage.export.terms import Format, Terms
from oddsmith.typedefs import Label


class ScoringSteps(NamedTuple):
    """A graph, with the steps on the way that an explanation builds on."""

    graph: ScoringGraph
    terms: Terms
    offset: Node | None
    predictors: Sequence[Node]  # Before an ordinal model's cuts.
    scores: Sequence[Node]  # One for each class.


def scoring_graph(model: Model[Fit], target: Format) -> ScoringGraph:
    return scoring_steps(model, target).graph


def scoring_steps(model: Model[Fit], target: Format) -> ScoringSteps:
    _check_size(model.fit, target)
    _warn_of_notation(model)
    coverage = Coverage.of(model)
    tells_gaps = bool(coverage or damping_of(model)) or isinstance(model.fit, AdditiveFit)
    tells_gaps |= model.encoding.schema.on_gap == "raise"
    terms = Terms.of(model.encoding.schema, target, gaps=tells_gaps)
    ordinal = ordinal_family(model.fit)
    linear = replace(model, decision=None) if ordinal else model  # Its priors come after the cuts.
    inputs, scores = list(terms.inputs.values()), _scores(linear, terms, target, coverage)
    if (note := coverage.note if coverage else "") and model.encoding.schema.has_gaps:
        warn(note)
    amounts = [_amount(name, terms) for name in (model.decision.columns if model.decision else ())]
    inputs += [step for step in amounts if step not in inputs]
    if model.fit.has_offset:
        inputs.append(NumberInput(model.encoding.roles.offset or unused("offset", terms.inputs)))
        scores[-1] = call("add", scores[-1], inputs[-1])
    offset = inputs[-1] if model.fit.has_offset else None
    scores = predictors = with_gaps(linear, terms, scores)
    scores = class_scores(model, ordinal, scores) if ordinal else scores
    if not (inputs or target.is_for_reading):  # A graph needs an input to count the rows.
        inputs.append(NumberInput("rows"))
    decision, classes = model.decision, model.classes
    if len(scores) == 1:
        scores = [Constant(0.0), Named(f"log_odds_{classes[1]}", (scores[0],))]
    else:
        scores = [Named(f"score_{c}", (score,)) for c, score in zip(classes, scores, strict=True)]
    probabilities = _softmax(scores, classes.tolist())
    labels = _alike((decision.labels(classes) if decision else classes).tolist())
    choices = _choices(decision, labels, probabilities, amounts)
    graph = ScoringGraph(
        inputs, terms.matrix, classes.tolist(), labels, probabilities, choices, note
    )
    return ScoringSteps(graph, terms, offset, predictors, scores)


def _amount(name: str, terms: Terms) -> NumberInput:
    own = terms.inputs.get(name)
    return own if isinstance(own, NumberInput) else NumberInput(name)


def _warn_of_notation(model: Model[Fit]) -> None:
    """A database that holds 5% as 5 would be scored wrongly, and give no sign of it."""
    numbers = model.encoding.schema.numbers
    wanted = {
        "percent": "fractions (0.05 for 5%)",
        "formatted": "plain numbers (1200 for $1,200)",
        "compact": "dates (2024-03-02 for 20240302)",
    }
    needs = [
        f"{listed(names)} as {form}"
        for written, form in wanted.items()
        if (names := [number.name for number in numbers if number.written == written])
    ]
    if needs:
        warn(
            "An export does not read numbers as the training data wrote them. When you load the "
            f"rows to be scored, store {', and '.join(needs)}."
        )


def _count_weights(form: ScoreForm) -> int:
    count = np.count_nonzero(form.coef)
    for centre, _, factors in (*form.distances, *([form.tails.common] if form.tails else ())):
        count += len(centre) + sum(np.count_nonzero(factor) for _, factor in factors)
    return int(count)


def _check_size(fit: Fit, target: Format) -> None:
    if isinstance(fit, AdditiveFit):
        count = sum(effect.values.size for effect in fit.effects)
    else:
        count = _count_weights(fit.score_form)
    if count > target.most_weights:
        raise ExportError(
            f"The model has {count:,} weights, and the limit for {target.name} is "
            f"{target.most_weights:,}. Fit one with fewer terms, or with a shared covariance."
        )


def _scores(
    model: Model[Fit], terms: Terms, target: Format, coverage: Coverage | None
) -> list[Node]:
    """The log-odds, or each class's log posterior up to a constant."""
    if isinstance(model.fit, AdditiveFit):
        return _table_scores(model, TableSteps(model.fit, model.encoding.schema, terms))
    coef, origin, distances, transform, tails = model.fit.score_form
    constants, terms = coef[:, 0], transformed(terms, transform, model.encoding.schema)
    if tails is None:
        constants = constants + prior_shift(model, len(coef))
    else:
        tails = tails._replace(constants=tails.constants + prior_shift(model, len(tails.constants)))
    scores, is_one = [], len(coef) == 1 or ordinal_family(model.fit)
    for row, constant, label in zip(coef, constants, model.classes[-len(coef) :], strict=True):
        if target.is_for_reading:
            effects = terms.effects(row[1:], origin)
            scores.append(sum_of_effects(effects, constant, None if is_one else label))
        else:
            scores.append(terms.sum(row[1:], origin, constant))
    for k, distance in enumerate(distances):
        scores[k] = _less_half(scores[k], distance, terms)
    gaps = None if coverage is None else MarginalSteps(coverage, terms)
    if tails is None:
        return scores if gaps is None else gaps.normal_scores(scores)
    common = _less_half(Constant(0.0), tails.common, terms)
    if gaps is not None:
        return gaps.tailed_scores(tails, common, scores)
    return [with_tails(tails, k, common, score) for k, score in enumerate(scores)]


def _table_scores(model: Model[Fit], tables: TableSteps) -> list[Node]:
    constants = tables.fit.intercept + prior_shift(model, len(tables.fit.intercept))
    labels = [None] if len(constants) == 1 else model.classes.tolist()
    first, *others = (
        sum_of_effects(tables.effects(k), constants[k], label) for k, label in enumerate(labels)
    )
    return [tables.checked(first), *others]


def _less_half(score: Node, distance: Distance, terms: Terms) -> Node:
    centre, scale, factors = distance
    parts = [] if scale is None else [terms.sum(-0.5 * scale**2, centre, squared=True)]
    for sign, factor in factors:
        projections = [terms.sum(row, centre) for row in factor]
        parts.append(Sum(projections, np.full(len(factor), -0.5 * sign), squared=True))
    return added([score, *parts])


def sum_of_effects(
    effects: Iterable[tuple[str, Node]], constant: float, label: Label | None
) -> Node:
    """A score with a named step for each variable. `label` is its class, if there are several."""
    suffix = "" if label is None else f"_on_{label}"
    named = [Named(f"effect_{name}{suffix}", (effect,)) for name, effect in effects]
    return added(named, constant)


def _softmax(scores: Sequence[Node], classes: Sequence[Label]) -> list[Node]:
    """Less the largest score, nothing overflows. Rows that the model refuses get no value."""
    top = Named("top_score", (call("provided", call("largest", *scores), added(scores)),))
    odds = [
        Named(f"odds_{label}", (call("exp", call("subtract", score, top)),))
        for label, score in zip(classes, scores, strict=True)
    ]
    total = Named("total_odds", (added(odds),))
    return [
        Named(f"probability_{label}", (call("divide", value, total),))
        for label, value in zip(classes, odds, strict=True)
    ]


def _choices(
    decision: Decision | None,
    labels: Sequence[Label],
    probabilities: Sequence[Node],
    amounts: Sequence[Node],
) -> list[Choice]:
    if decision is not None and decision.threshold is not None:
        compared = probabilities[decision.event], Constant(decision.threshold)
        event, other = labels[decision.event], labels[1 - decision.event]
        return [Choice(event, *compared), Choice(other, *compared, below=True)]
    merits = probabilities
    if decision is not None and decision.has_costs:
        merits = [Sum(probabilities, -costs) for costs in decision.costs]
    if decision is not None and decision.cells is not None:
        for amount, cells in zip(amounts, decision.cells, strict=True):
            # A row whose cost is missing, infinite or negative gets no prediction.
            usable = call("unless", call("provided", amount, amount), call("less", amount, 0))
            merits = [
                call("subtract", merit, call("multiply", usable, Sum(probabilities, own)))
                for merit, own in zip(merits, cells, strict=True)
            ]
    best = call("largest", *merits)
    return [Choice(label, merit, best) for label, merit in zip(labels, merits, strict=True)]


def _alike(labels: list[Label]) -> Sequence[Label]:
    """Labels of one type that a column can hold, and perhaps None: if need be, as text."""
    kinds = {type(label) for label in labels if label is not None}
    is_long = any(isinstance(label, int) and abs(label) >= 2**63 for label in labels)
    fits = kinds in ({bool}, {float}, {int}) and not is_long
    return labels if fits else [None if label is None else str(label) for label in labels]
