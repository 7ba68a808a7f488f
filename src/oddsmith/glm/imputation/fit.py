"""A fit to each imputation, and their mean.

Rubin (1987), Multiple Imputation for Nonresponse in Surveys.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Self

import numpy as np

from oddsmith import limits
from oddsmith.design.dataset import Dataset
from oddsmith.design.fills.learn import learn_fills
from oddsmith.design.weights import kind_of
from oddsmith.errors import OddsmithWarning, ParameterError
from oddsmith.glm.imputation.cases import Imputation, IncompleteCases
from oddsmith.glm.imputation.sampler import impute
from oddsmith.glm.optimum import Optimum
from oddsmith.glm.result import Imputed, LogisticFit, Smoothing
from oddsmith.matrix.rows import Rows
from oddsmith.models.spec import Run
from oddsmith.notices import collecting, progress, showing_progress, warn
from oddsmith.options import ImputationOptions

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings


@dataclass(frozen=True)
class Imputations:
    """Only the drawn values are held. A completed copy of the rows lasts for one fit."""

    cases: IncompleteCases
    settings: "LogisticSettings"
    seed: int
    draws: Sequence[Imputation]

    @classmethod
    def of(cls, cases: IncompleteCases, settings: "LogisticSettings", seed: int) -> Self:
        return cls(cases, settings, seed, impute(cases, settings, settings.imputations, seed))

    def fits(self) -> Iterator[tuple[Dataset, LogisticFit, list[OddsmithWarning]]]:
        run = Run(self.cases.data.threads, None, np.random.default_rng(self.seed))
        for index, draw in enumerate(self.draws):
            progress(f"Fitting imputation {index + 1} of {len(self.draws)}")
            data = self.cases.completed(draw)
            with collecting() as warnings, showing_progress(None):
                fit = self.settings.fit(data, run)
            if not fit.separated:
                run = run._replace(start=fit.warm_start)
            yield data, fit, warnings


def check_imputations(count: object) -> None:
    if not (isinstance(count, Integral) and 2 <= int(count) <= limits.MOST_IMPUTATIONS):
        raise ParameterError(
            f"imputations must be a whole number from 2 to {limits.MOST_IMPUTATIONS:,}, not "
            f"{count!r}."
        )


def imputes(data: Dataset, settings: "LogisticSettings") -> bool:
    if data.encoding.options.missing == "multiple":
        return data.encoding.schema.has_gaps
    if settings.imputations != ImputationOptions.imputations:
        warn('imputations has no effect without missing="multiple".', OddsmithWarning)
    return False


def fit_imputed(data: Dataset, raw: Rows, settings: "LogisticSettings", run: Run) -> LogisticFit:
    seed = 0 if run.generator is None else int(run.generator.integers(2**63))
    kind = kind_of(data.rows, data.counts, data.encoding.options.weight_kind)
    cases = IncompleteCases.of(data, raw, counted=kind == "frequency")
    fits, told = [], dict[type[OddsmithWarning], OddsmithWarning]()
    for _, fit, warnings in Imputations.of(cases, settings, seed).fits():
        fits.append(fit)
        told = {type(warning): warning for warning in warnings} | told
    separated = [fit for fit in fits if fit.separated]
    pooled = replace(
        (separated or fits)[0],
        coef=np.mean([fit.coef for fit in fits], axis=0),
        converged=all(fit.converged for fit in fits),
        n_iter=max(fit.n_iter for fit in fits),
        aliased=tuple(sorted({term for fit in fits for term in fit.aliased})),
        separated=tuple(sorted({term for fit in fits for term in fit.separated})),
        column_stats=None,
        fills=learn_fills(data),
        imputed=Imputed(seed, len(separated)),
    )
    if curves := [fit.smoothing for fit in fits if fit.smoothing]:
        ridge, edf, ranks = (np.mean(part, axis=0) for part in zip(*curves, strict=True))
        ranks = tuple(round(rank) for rank in ranks.tolist())
        pooled = replace(pooled, smoothing=Smoothing(ridge, tuple(edf.tolist()), ranks))
    for category, warning in told.items():
        warn(warning, category)
    # It identifies the rows, without the cost of imputing them again.
    return replace(pooled, loglik=Optimum(pooled, data).peak.loglik)
