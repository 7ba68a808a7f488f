"""A logistic model's title, and the notes on it that need no data."""

from collections.abc import Iterable, Iterator

import numpy as np

from oddsmith.design.columns import Category
from oddsmith.design.describe import training_notes
from oddsmith.errors import counted
from oddsmith.glm import LogisticFit, messages
from oddsmith.glm.families import Binomial, Ordinal
from oddsmith.glm.gaps import gap_notes
from oddsmith.glm.result import Cause
from oddsmith.inference.notes import Note, recalibration_notes, unsaid
from oddsmith.models.model import Model
from oddsmith.notices import option

PENALTY_NOTE = (
    "The penalty pulls the estimates toward 0 by an unknown amount, so they have no standard "
    "errors or p-values."
)
_METHODS = {
    "likelihood": "maximum likelihood",
    "penalty": "penalised likelihood",
    "smooth": "maximum likelihood, with penalised curves",
    "limit": "maximum likelihood, with separated terms shrunk",
    "shrunk": "shrunk by a weak prior",
    "firth": "Firth's penalised likelihood",
    "online": "stochastic ascent on batches",
}
_MOST_BASES = 20
_FEW_EVENTS = 5  # Of the rarest class, for each slope.


def model_name(model: Model[LogisticFit]) -> str:
    if (key := model.fit.settings.key) != "logistic":
        return f"{key.capitalize()} logistic regression"
    return "Logistic regression" if len(model.classes) == 2 else "Multinomial logistic regression"


def penalty_name(fit: LogisticFit) -> str:
    return {0.0: "Ridge", 1.0: "Lasso"}.get(fit.settings.l1_ratio, "Elastic-net")


def title(model: Model[LogisticFit]) -> str:
    target = model.encoding.roles.target
    method = _METHODS[model.fit.method] + ", then recalibrated" * bool(model.recalibration)
    return f"{model_name(model)}{f' of {target}' if target else ''} ({method})"


def reading_notes(model: Model[LogisticFit]) -> list[str]:
    """What the estimates are the log-odds of, and against which levels."""
    classes = model.classes
    if isinstance(family := model.fit.family, Ordinal):
        order = " < ".join(f"`{label}`" for label in classes[family.order].tolist())
        notes = [f"Order: {order}. Estimates are the log-odds of a higher class, at every cut."]
    elif len(classes) == 2:
        event, other = classes[model.event], classes[1 - model.event]
        notes = [f"Event: `{event}`. Estimates are its log-odds against `{other}`."]
        if family.couples_rows:
            notes[0] = f"{notes[0][:-1]}, within a group."
        elif model.counts.table_rows and model.event:
            notes = ["Estimates are the log-odds that a trial is an event."]
        if model.event == 0:
            notes[0] += " It sorts first, so they are the model's coefficients negated."
    else:
        base = classes[model.encoding.ranked[0]]
        notes = [f"Estimates are the log-odds of each class against `{base}`."]
    features = model.encoding.schema.columns
    if bases := [f"{f.name} = {f.levels[0]}" for f in features if isinstance(f, Category)]:
        more = len(bases) - _MOST_BASES
        rest = f"; and {more:,} more" if more > 0 else ""
        notes.append(f"Base levels: {'; '.join(bases[:_MOST_BASES])}{rest}.")
    return notes


def fit_notes(model: Model[LogisticFit]) -> Iterator[Note]:
    """What a reader must know of how the estimates came about."""
    yield from recalibration_notes(model)
    yield from (Note(text, is_caution=True) for text in _cautions(model))
    yield from (Note(text, is_caution=True) for text in gap_notes(model.fit, model.encoding.schema))
    if model.encoding.schema.wiggles:
        yield Note(_curves_note(model))
    if model.fit.has_offset:
        whose = "a higher class" if model.fit.family.shares_slopes else f"`{model.classes[1]}`"
        yield Note(f"An offset is added to the log-odds of {whose}.")


def _curves_note(model: Model[LogisticFit]) -> str:
    fit, schema = model.fit, model.encoding.schema
    if fit.smoothing is None:
        return "Under your penalty, the smoothness of s() is not chosen: it has a fixed weak one."
    lines = fit.family.n_sloped - fit.family.n_reference
    curves = zip(schema.terms[-len(schema.wiggles) :], fit.smoothing.edf, strict=True)
    sizes = ", ".join(f"{lines + edf:.1f} for `{term.name}`" for term, edf in curves)
    return f"The marginal likelihood chose the effective degrees of freedom: {sizes}."


def closing_notes(model: Model[LogisticFit], opening: Iterable[str], *last: str) -> list[str]:
    """What was done to the data and to the fit, if the opening has not said it."""
    notes = [*training_notes(model.encoding.schema), *(note.text for note in fit_notes(model))]
    return unsaid([*notes, *last], opening)


def few_events(model: Model[LogisticFit]) -> str | None:
    """Vittinghoff and McCulloch (2007), Relaxing the rule of ten events per variable, find bias
    and poor coverage to be common below 5."""
    fit, counts = model.fit, model.counts
    sizes = counts.cases(sampling=model.has_sampling_weights)
    n_slopes, rarest = model.encoding.schema.width - len(fit.aliased), int(sizes.argmin())
    if fit.method not in ("likelihood", "limit") or sizes[rarest] >= _FEW_EVENTS * n_slopes:
        return None
    if fit.family.shares_slopes and sizes.sum() - sizes.max() >= _FEW_EVENTS * n_slopes:
        return None  # Every class informs the same slopes.
    remedy = option("firth=True", "--firth") if isinstance(fit.family, Binomial) else "a penalty"
    return (
        f"There are few events for each coefficient: {counted(sizes[rarest], 'case')} of "
        f"`{model.classes[rarest]}` for {counted(n_slopes, 'slope')}. Odds ratios then tend to "
        f"lie too far from 1, and tests may mislead. Consider fewer terms, or {remedy}."
    )


def _cautions(model: Model[LogisticFit]) -> Iterator[str]:
    fit, terms, settings = model.fit, model.encoding.schema.names, model.fit.settings
    if not fit.converged and fit.method != "online":
        yield f"{messages.unconverged(settings, fit.n_iter)} Until then, do not rely on it."
    if fit.method == "penalty":
        scale = ", on standardised columns" if settings.standardize else ""
        kept = int(np.count_nonzero(fit.coef[:, 1:].any(axis=0)))
        leaves = f" It leaves {counted(kept, 'term')} of {len(terms):,}." * (kept < len(terms))
        yield f"{penalty_name(fit)} penalty with C = {settings.C:.4g}{scale}.{leaves}"
        yield PENALTY_NOTE
    if fit.separated:
        schema = model.encoding.schema
        cause = messages.cause_sentence(fit.cause or Cause(fit.separated), schema)
        yield f"{cause} {messages.remedy(fit, schema)}"
    if fit.imputed and fit.separated:
        count = f"{fit.imputed.n_separated} of the {settings.imputations}"
        yield f"The classes are separated in {count} imputations."
    if fit.aliased:
        yield messages.aliased([terms[term] for term in fit.aliased], fit.family)
    if model.recalibration:
        return
    if few := few_events(model):
        yield few
    if settings.class_weight is not None:
        moved = "intercept" if model.scorer is not fit else "intercept and the probabilities"
        yield f"Class weights have moved the {moved} away from the classes' real rates."
