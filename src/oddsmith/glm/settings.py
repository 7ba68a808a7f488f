"""Logistic regression as a `Method`: its checked options, and the fits that they lead to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np

from oddsmith.checks import (
    check_choice,
    check_count,
    check_flag,
    check_fraction,
    check_positive,
)
from oddsmith.design.dataset import Dataset
from oddsmith.design.settings import GapRule, needs_all_rows
from oddsmith.errors import ParameterError
from oddsmith.glm.families import Family, logit_family
from oddsmith.glm.fit import fit_logistic
from oddsmith.glm.gaps import continue_with_gaps, fills_gaps, fit_with_gaps
from oddsmith.glm.imputation.fit import check_imputations, fit_imputed, imputes
from oddsmith.glm.online import continue_logistic
from oddsmith.glm.result import LogisticFit
from oddsmith.glm.term_moments import term_moments
from oddsmith.models.model import Fit, Model
from oddsmith.models.spec import Run
from oddsmith.options import LogisticOptions, Settings

_STEP_LIMITS = {"newton": 200, "gradient_ascent": 100_000, "stochastic_ascent": 5_000}


@dataclass(kw_only=True)
class LogisticSettings(LogisticOptions, Settings):
    gap_rule: ClassVar[GapRule] = "expected"
    is_conditional: ClassVar[bool] = False
    key: ClassVar[str] = "logistic"  # The name in the command and in a model file.

    def __post_init__(self) -> None:
        check_positive("C", self.C, infinite=True)
        check_fraction("l1_ratio", self.l1_ratio)
        for name in ("standardize", "fit_intercept", "firth"):
            check_flag(name, getattr(self, name))
        check_choice("solver", self.solver, _STEP_LIMITS)
        check_choice("on_separation", self.on_separation, ("shrink", "firth", "raise"))
        if isinstance(self.class_weight, Mapping):
            for label, weight in self.class_weight.items():
                if weight != 0:
                    check_positive(f"The class_weight of `{label}`, if it is not 0,", weight)
        elif self.class_weight is not None:
            check_choice("class_weight, if it is no mapping,", self.class_weight, ("balanced",))
        for name in ("learning_rate", "tol"):
            if getattr(self, name) is not None:
                check_positive(name, getattr(self, name))
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter)
        if self.imputations is not LogisticOptions.imputations:
            check_imputations(self.imputations)
        self._check_together()

    def family(self, n_classes: int) -> Family:
        return logit_family(n_classes)

    def prepared(self, data: Dataset) -> tuple["LogisticSettings", Family, Dataset]:
        """The settings as these rows complete them, the family, and the rows as it takes them."""
        return self, self.family(len(data.counts.rows)), data

    def fit(self, data: Dataset, run: Run) -> LogisticFit:
        fit = self._estimated(data, run)
        if run.in_fold or (fit.fills is not None and not data.encoding.schema.has_gaps):
            return fit
        return replace(fit, term_moments=term_moments(data))

    def _estimated(self, data: Dataset, run: Run) -> LogisticFit:
        if imputes(data, self) and (raw := data.raw_rows()):
            return fit_imputed(data, raw, self, run)
        # A fit that may stop short would keep something of the rows that its start had seen.
        is_exact = self.solver == "newton" and not (self.max_iter or self.tol)
        start = run.start if is_exact or not run.in_fold else None
        fit = fit_with_gaps if fills_gaps(data) else fit_logistic
        return fit(data, self, start, run.generator)

    def partial_fit(self, batch: Dataset, earlier: Model[Fit] | None, run: Run) -> LogisticFit:
        if batch.encoding.options.missing == "multiple":
            raise needs_all_rows("`partial_fit` takes them in batches")
        counts = batch.counts if earlier is None else earlier.counts + batch.counts
        fit = cast("LogisticFit | None", earlier and earlier.fit)
        advance = continue_with_gaps if fills_gaps(batch) else continue_logistic
        return advance(fit, batch, counts, self, run.generator or np.random.default_rng(0))

    @property
    def penalised(self) -> bool:
        return math.inf > self.C

    @property
    def has_l1(self) -> bool:
        return self.penalised and self.l1_ratio > 0

    @property
    def step_limit(self) -> int:
        return self.max_iter or _STEP_LIMITS[self.solver]

    def _check_together(self) -> None:
        if self.learning_rate is not None and self.solver == "newton":
            raise ParameterError(
                "Newton's method has no learning_rate. Leave it out, or choose "
                'solver="gradient_ascent" or "stochastic_ascent".'
            )
        if self.firth and self.penalised:
            raise ParameterError("Firth's method is a penalty of its own. Leave out C, or firth.")
        if self.solver != "newton" and (self.firth or self.has_l1):
            method = "Firth's method" if self.firth else "An L1 penalty"
            raise ParameterError(
                f"{method} needs Newton's method. Leave the solver at its default."
            )
