"""The notes on how a Gaussian model came about."""

from collections.abc import Iterator

from oddsmith.design.describe import aliased_note
from oddsmith.document.formats import number
from oddsmith.errors import counted, listed
from oddsmith.gaussian import GaussianFit
from oddsmith.gaussian.confidence import Confidence
from oddsmith.gaussian.covariance import LowRank
from oddsmith.inference.notes import (
    Note,
    recalibration_notes,
)
from oddsmith.models.model import Model
from oddsmith.notices import option

TOO_SURE = "The probabilities are far too sure"


def fit_notes(model: Model[GaussianFit]) -> Iterator[Note]:
    """What a reader must know of how the covariance came about."""
    fit, terms, settings = model.fit, model.encoding.schema.names, model.fit.settings
    yield from recalibration_notes(model)
    estimate = "Sample" if settings.has_tails else "Maximum-likelihood"
    estimate = "Unbiased" if settings.unbiased else estimate
    estimate = "Regularised" if 0 < fit.shrinkage < 1 or fit.pooling else estimate
    kind = "variances" if fit.shrinkage == 1 else "covariance"
    place = "for each class" if settings.per_class else "shared by all classes"
    yield Note(f"{estimate} {kind}, {place}.")
    if settings.shrinkage is None and fit.shrinkage:
        how = "was singular or too large" if fit.shrinkage == 1 else "was singular"
        used = f" Used shrinkage {fit.shrinkage:.3g} toward its diagonal."
        yield Note(f"The covariance {how}.{used}", is_caution=True)
    if fit.shrinkage == 1:
        yield Note("The terms are taken as independent within each class.", is_caution=True)
    elif fit.shrinkage and settings.shrinkage is not None:
        how = "" if fit.shrinkage == settings.shrinkage else ", by the OAS estimate"
        yield Note(f"Shrinkage {number(fit.shrinkage, 3)} toward the diagonal{how}.")
    if settings.pooling:
        how = ", by cross-validation" if settings.pooling == "auto" else ""
        yield Note(f"Pooling {fit.pooling:g} toward the shared covariance{how}.")
    if settings.per_class and len(shared := fit.shared_terms):
        names = listed((terms[term] for term in shared.tolist()), 5)
        yield Note(f"Shared, as indicators or (nearly) constant in some class: {names}.")
    yield from _reshaping_notes(model)
    if fit.gaps is not None and fit.gaps.blank:
        yield Note(f"Left out {counted(fit.gaps.blank, 'row')} with no value at all.")
    if fit.gaps is not None and fit.gaps.incomplete and fit.moments.form is LowRank:
        yield Note("In data this wide, correlations are taken with each gap at its class's mean.")
    if model.tuning is None and fit.confidence.is_too_sure:
        yield Note(_too_sure(fit.confidence), is_caution=True)
    if aliased := [terms[term] for term in fit.aliased.tolist()]:
        yield Note(aliased_note(aliased, "left out"), is_caution=True)


def _too_sure(held_out: Confidence) -> str:
    found, expected = (
        100 * v / held_out.weight for v in (held_out.errors, held_out.expected_errors)
    )
    promise = f"{expected:.2g}%" if expected >= 0.1 else "under 0.1%"
    tuned = option("GaussianDiscriminantAnalysisCV", "--model gda")
    return (
        f"{TOO_SURE} (overconfident): about {found:.0f}% of held-out rows "
        f"are misclassified, where they promise {promise}. Use {tuned}, which is tuned on held-out "
        "rows."
    )


def _reshaping_notes(model: Model[GaussianFit]) -> Iterator[Note]:
    settings, transform = model.fit.settings, model.fit.transform
    if transform is not None:
        source = ", learnt from the first batch," * transform.is_of_first_batch
        changed = counted(len(transform.terms), "term")
        scale = " Means and coefficients are those of the transformed terms."
        yield Note(
            f"A power transform{source} changed {changed}.{scale * bool(transform.terms.size)}"
        )
    if settings.has_tails:
        yield Note(f"Each class is Student's t, with {settings.dof:g} degrees of freedom.")
    if settings.temperature != 1:
        yield Note(f"The likelihoods are raised to the power {settings.temperature:g}.")
    if model.tuning is not None:
        yield Note(
            "Cross-validation chose the transform, pooling, shrinkage, tails and temperature."
        )
