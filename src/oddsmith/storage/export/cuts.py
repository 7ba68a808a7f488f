"""An ordinal model's classes as steps: log σ(a) + log σ(−b) + log(1 − exp −δ) for each."""

from collections.abc import Sequence

import numpy as np

from oddsmith.glm.families import Ordinal
from oddsmith.models.model import Fit, Model, prior_shift
from oddsmith.storage.export.steps import Constant, Named, Node, Sum, call


def class_scores(model: Model[Fit], family: Ordinal, predictors: Sequence[Node]) -> list[Node]:
    """Each class's log posterior, with any decision's shift."""
    labels, (*steps, last) = model.classes[family.order].tolist(), predictors
    last = Named(f"log_odds_above_{labels[-2]}", (last,))
    logits = [
        Named(f"log_odds_above_{label}", (call("add", last, step),))
        for label, step in zip(labels, steps, strict=False)
    ]
    parts: list[list[Node]] = [[] for _ in labels]
    for k, logit in enumerate([*logits, last]):
        flipped = call("negative", logit)
        tail = call("exp", call("negative", call("largest", logit, flipped)))
        shared = Named(f"tail_above_{labels[k]}", (call("log", call("add", 1, tail)),))
        parts[k] += [call("largest", logit, 0), shared]
        parts[k + 1] += [call("largest", flipped, 0), shared]
    for own, below, above in zip(parts[1:], steps, [*steps[1:], Constant(0.0)], strict=False):
        share = call("subtract", 1, call("exp", call("subtract", above, below)))
        own.append(call("negative", call("log", share)))
    shift = prior_shift(model, len(labels))
    return [
        Sum(parts[rank], -np.ones(len(parts[rank])), moved)
        for rank, moved in zip(family.ranks.tolist(), shift.tolist(), strict=True)
    ]
