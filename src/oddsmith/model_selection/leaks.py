"""What to say first of a model that reads a column which may give the outcome away."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from oddsmith.design.dataset import Dataset, Encoding, training_data
from oddsmith.errors import OddsmithError, listed
from oddsmith.inference.notes import Note
from oddsmith.io.inputs import Inputs, is_table
from oddsmith.model_selection.screening import screen_data
from oddsmith.models.model import Fit, Model
from oddsmith.models.spec import Run, Spec
from oddsmith.notices import collecting, option, showing_progress

_MOST_COLUMNS = 2000
_MOST_REASONS = 4
_FOLDED_ROWS = 20_000  # On more, one fit flatters itself too little to pay for five.


def leak_notes(model: Model[Fit], data: Dataset, inputs: Inputs | None = None) -> list[Note]:
    """A caution, or none. Pass the `inputs` of rows that were not loaded for training."""
    return leak_notes_for(model.spec, model.encoding, model.event, data, inputs)


def leak_notes_for(
    spec: Spec[Fit], encoding: Encoding, event: int, data: Dataset, inputs: Inputs | None = None
) -> list[Note]:
    """The same for a model that need not have been fitted."""
    inputs = data.source.inputs if data.source else inputs
    inputs, schema = inputs and encoding.roles.added_to(inputs), data.encoding.schema
    if len(schema.columns) > _MOST_COLUMNS:
        return []
    with collecting(), showing_progress(None):
        if not schema.is_raw:
            if inputs is None:
                return []
            data = data.encoding.raw.labelled(inputs, data.threads, as_fitted=True)
        if not (suspects := screen_data(data).suspects):
            return []
        without = ""
        if inputs is not None:
            without = _without(spec, event, encoding.with_trials(inputs), data, suspects)
    is_one = len(suspects) == 1
    it, which = ("it", "it") if is_one else ("them", "each")
    reasons = [f"`{name}`: {why}." for name, why in suspects.items()][:_MOST_REASONS]
    way = option("`exclude`", "--exclude") if schema.is_raw else "the formula"
    sentences = [
        f"{'Does' if is_one else 'Do'} {listed(suspects)} give the outcome away?",
        *reasons,
        without and f"Without {it}, {without}.",
        f"If {which} is known before the outcome is, all is well. If not, the model will do worse "
        f"in use than it does here: leave {it} out, through {way}.",
    ]
    return [Note(" ".join(filter(None, sentences)), is_caution=True)]


def _without(
    spec: Spec[Fit], event: int, inputs: Inputs, data: Dataset, suspects: Collection[str]
) -> str:
    """How well the same kind of model does on the other columns, if that can be found."""
    from oddsmith.metrics.evaluate import evaluate_model
    from oddsmith.model_selection.cross_validation import run_trials
    from oddsmith.models.fitting import fit
    from oddsmith.resampling.loop import Resampling

    names = data.encoding.schema.column_names
    if not (kept := tuple(name for name in names if name not in suspects)):
        return "no column is left"
    terms = replace(spec.terms, formula=None)
    form = "" if spec.terms.formula is None else ", as plain terms"
    if terms.missing == "multiple":
        terms = replace(terms, missing="auto")
    if is_table(inputs.X):
        levels = tuple(c.name for c in data.encoding.schema.categories if c.name in kept)
        terms = replace(terms, features=kept, exclude=(), categorical=levels)
    elif isinstance(inputs.X, np.ndarray) and not terms.categorical:
        inputs = replace(inputs, X=inputs.X[:, [name in kept for name in names]])
    else:
        return ""
    spec = replace(spec, terms=terms, tuning=None, decision=None)
    try:
        rest = training_data(inputs, terms, data.threads)
        if rest.rows.n_rows > _FOLDED_ROWS:
            plain = fit(spec, rest, Run(data.threads, in_fold=True))
            evaluation, how = evaluate_model(plain, inputs, data.threads), "on these rows"
        else:
            (trial,) = run_trials(Resampling.of(rest, 5), [("model", spec)], event, None)
            if trial.error:
                return ""
            evaluation, how = trial.evaluation, "cross-validated"
    except OddsmithError:
        return ""
    if len(evaluation.classes) == 2:
        return f"the AUC is {evaluation.headline['auc']:.2f} ({how}{form})"
    return f"{evaluation.totals.accuracy:.0%} of rows get the right class ({how}{form})"
