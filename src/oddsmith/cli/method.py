"""The options that choose a model, and how it is fitted."""

import csv
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from oddsmith.cli.additive import interactions_of, monotone_of
from oddsmith.cli.folds import FoldFlags
from oddsmith.cli.options import Formula, flag
from oddsmith.errors import ParameterError

if TYPE_CHECKING:
    from oddsmith.design.dataset import Dataset
    from oddsmith.design.settings import TermSettings
    from oddsmith.inference.logistic.summary import Summary
    from oddsmith.io.inputs import Inputs
    from oddsmith.models.model import Fit, Model
    from oddsmith.models.spec import Spec

_PANEL, _INFERENCE = "Model", "Inference"
_LINEAR = ("logistic", "ordinal", "conditional")
_OF_SUMMARY = ("level", "interval", "robust", "strata")
_UNPENALISED = ("solver", "firth", "on_separation", "cluster", *_OF_SUMMARY)
_APPLIES_TO = {
    **dict.fromkeys(("penalty", *_UNPENALISED), _LINEAR),
    **dict.fromkeys(("solver", "firth"), ("logistic",)),
    "imputations": ("logistic", "ordinal"),
    "offset": (*_LINEAR, "additive"),
    "order": ("ordinal",),
    "groups": ("conditional", "auto"),
    **dict.fromkeys(("interactions", "monotone", "curves"), ("additive",)),
    "shrinkage": ("lda", "qda"),
    "pooling": ("qda",),
    **dict.fromkeys(("power_transform", "dof", "temperature"), ("lda", "qda", "naive-bayes")),
    "cv": ("auto", "gda"),
    "time": ("auto",),
    "leave_one_out": ("lda", "qda", "naive-bayes", "gda"),
    "normality": ("lda", "qda", "naive-bayes", "gda"),
}


@dataclass(frozen=True)
class MethodFlags:
    model: Annotated[
        str,
        flag(
            "NAME",
            "logistic (the default), ordinal, conditional, "
            "additive, lda, qda, naive-bayes, gda (the tuned Gaussian "
            "model), or auto for the best of them in cross-validation.",
            panel=_PANEL,
        ),
    ] = "logistic"
    formula: Formula = None
    order: Annotated[
        str | None, flag("A,B,C", "For ordinal: the classes, from the lowest up.", panel=_PANEL)
    ] = None
    groups: Annotated[
        str | None,
        flag("COL", "For conditional: the matched sets. For auto: rows of one fold.", panel=_PANEL),
    ] = None
    penalty: Annotated[
        str | None,
        flag("KIND", "ridge, lasso or elastic-net, tuned by cross-validation.", panel=_PANEL),
    ] = None
    offset: Annotated[
        str | None, flag("COL", "A column to add to the second class's log-odds.", panel=_PANEL)
    ] = None
    firth: Annotated[
        bool, flag(None, "Firth's method, for separated or scarce data.", "--firth", panel=_PANEL)
    ] = False
    on_separation: Annotated[
        Literal["shrink", "firth", "raise"] | None,
        flag("HOW", "If no estimate exists: shrink (the default), firth or raise.", panel=_PANEL),
    ] = None
    solver: Annotated[
        str | None,
        flag("NAME", "newton (the default), gradient-ascent or stochastic-ascent.", panel=_PANEL),
    ] = None
    imputations: Annotated[
        int | None, flag("N", "With --missing multiple, how many. By default 20.", panel=_PANEL)
    ] = None
    interactions: Annotated[
        list[str] | None,
        flag(
            "PAIRS",
            "For additive: auto (the default), a most, or pairs like a:b,c:d.",
            panel=_PANEL,
        ),
    ] = None
    monotone: Annotated[
        list[str] | None,
        flag(
            "COL=1", "For additive: the event never falls (1) or rises (-1) with COL.", panel=_PANEL
        ),
    ] = None
    curves: Annotated[
        Literal["smooth", "steps"] | None,
        flag("KIND", "For additive: smooth (the default) or steps.", panel=_PANEL),
    ] = None
    shrinkage: Annotated[
        str | None, flag("S", "0 to 1, or auto: toward a diagonal covariance.", panel=_PANEL)
    ] = None
    pooling: Annotated[
        str | None, flag("P", "0 to 1, or auto: toward the shared covariance.", panel=_PANEL)
    ] = None
    power_transform: Annotated[
        bool,
        flag(
            None,
            "Bring a Gaussian model's numbers nearer to normal.",
            "--power-transform",
            panel=_PANEL,
        ),
    ] = False
    dof: Annotated[
        float | None, flag("N", "Above 2: Student's t in place of the normal.", panel=_PANEL)
    ] = None
    temperature: Annotated[
        float | None, flag("T", "A power on the likelihoods. Below 1 is less sure.", panel=_PANEL)
    ] = None
    leave_one_out: Annotated[
        bool,
        flag(None, "Add a Gaussian model's leave-one-out error.", "--leave-one-out", panel=_PANEL),
    ] = False
    normality: Annotated[
        bool,
        flag(None, "Add tests that each class is normal.", "--normality", panel=_PANEL),
    ] = False
    cv: Annotated[int | None, flag("K", "For auto and gda: the number of folds.", panel=_PANEL)] = (
        None
    )
    time: Annotated[
        str | None,
        flag("COL", "For auto: fit each fold on earlier rows alone.", panel=_PANEL),
    ] = None
    level: Annotated[
        float | None, flag("P", "The intervals' level. By default 0.95.", panel=_INFERENCE)
    ] = None
    interval: Annotated[
        Literal["wald", "profile", "satterthwaite"] | None,
        flag(
            "KIND",
            "wald, profile (the default for Firth), or satterthwaite for few clusters.",
            panel=_INFERENCE,
        ),
    ] = None
    robust: Annotated[
        bool, flag(None, "Sandwich (HC0) standard errors.", "--robust", panel=_INFERENCE)
    ] = False
    cluster: Annotated[
        str | None, flag("COL", "Cluster the standard errors by this column.", panel=_INFERENCE)
    ] = None
    strata: Annotated[
        str | None, flag("COL", "A survey's strata, for design-based errors.", panel=_INFERENCE)
    ] = None

    def check(self) -> None:
        """Refuse mistaken options before the data is read."""
        name, _, penalty = self._name, self._solver, self._penalty
        for option, models in _APPLIES_TO.items():
            if self._is_given(option) and name not in models:
                raise ParameterError(
                    f"{_spelled(option)} does not apply to --model {name}. Leave it "
                    f"out, or use --model {' or '.join(models)}."
                )
        if penalty and (others := [_spelled(o) for o in _UNPENALISED if self._is_given(o)]):
            raise ParameterError(f"{others[0]} does not go with --penalty. Leave one out.")
        if self.is_conditional and self.groups is None and "strata(" not in (self.formula or ""):
            raise ParameterError("--model conditional needs the matched sets. Add --groups COL.")
        if self.firth and self.on_separation:
            raise ParameterError("--on-separation does not go with --firth. Leave one out.")
        if self.interval == "profile" and (self.robust or self.cluster or self.strata):
            raise ParameterError(
                "--strata, --robust and --cluster need --interval wald. Leave one out."
            )
        if self.level is not None and not 0 < self.level < 1:
            raise ParameterError(f"--level must be between 0 and 1, like 0.95, not {self.level:g}.")
        _fraction("--shrinkage", self.shrinkage)
        _fraction("--pooling", self.pooling)
        if self.dof is not None and not self.dof > 2:
            raise ParameterError(f"--dof must be above 2, like 5, not {self.dof:g}.")
        if self.temperature is not None and not 0 < self.temperature < float("inf"):
            raise ParameterError(f"--temperature must be above 0, not {self.temperature:g}.")
        interactions_of(self.interactions)
        monotone_of(self.monotone)
        self.folds.check()

    @property
    def folds(self) -> FoldFlags:
        return FoldFlags(self.cv, self.groups, self.time)

    @property
    def is_conditional(self) -> bool:
        return self._name == "conditional"

    @property
    def sets(self) -> str | None:
        return self.groups if self.is_conditional else None

    def spec(self, terms: "TermSettings", event: str | None) -> "Spec[Fit] | None":
        """None stands for the choice by cross-validation."""
        from oddsmith.gaussian import GaussianSettings
        from oddsmith.glm import LogisticSettings
        from oddsmith.glm.designs import METHODS, OrdinalSettings
        from oddsmith.models.spec import Spec

        if (name := self._name) == "auto":
            return None
        if name == "additive":
            from oddsmith.additive import AdditiveSettings

            additive = AdditiveSettings(
                interactions=interactions_of(self.interactions),
                monotone=monotone_of(self.monotone),
                curves=self.curves or AdditiveSettings.curves,
            )
            return Spec(terms, additive, event=event)
        if name == "gda":
            from oddsmith.gaussian.search import GaussianSearch

            return Spec(terms, GaussianSettings(), GaussianSearch(cv=self.cv or 5), event)
        if name not in _LINEAR:
            shrinkage = 1.0 if name == "naive-bayes" else _fraction("--shrinkage", self.shrinkage)
            gaussian = GaussianSettings(
                covariance="shared" if name == "lda" else "per_class",
                shrinkage=shrinkage,
                pooling=_fraction("--pooling", self.pooling) or 0.0,
                power_transform=self.power_transform,
                dof=self.dof or GaussianSettings.dof,
                temperature=self.temperature or GaussianSettings.temperature,
            )
            return Spec(terms, gaussian, event=event)
        count = LogisticSettings.imputations if self.imputations is None else self.imputations
        method: Any = METHODS[name]
        if self.order is not None:
            order = [
                label.strip() for label in next(csv.reader([self.order], skipinitialspace=True))
            ]
            method = partial(OrdinalSettings, order=order)
            event = method().event_for(event)
        if self._penalty is None:
            how = self.on_separation or LogisticSettings.on_separation
            logistic = method(
                solver=self._solver, firth=self.firth, on_separation=how, imputations=count
            )
            return Spec(terms, logistic, event=event)
        from oddsmith.model_selection.tune import PENALTIES, Search

        search = Search(l1_ratios=PENALTIES[self._penalty])
        return Spec(terms, method(standardize=True, imputations=count), search, event)

    def summary(self, model: "Model[Fit]", inputs: "Inputs", data: "Dataset") -> "Summary | None":
        from oddsmith.kernels.threads import thread_count
        from oddsmith.present.views import view_of

        asked = {name: getattr(self, name) for name in _OF_SUMMARY if self._is_given(name)}
        return view_of(model).summary(inputs, data=data, threads=thread_count(), **asked)

    def _is_given(self, option: str) -> bool:
        return getattr(self, option) is not getattr(MethodFlags, option)

    @property
    def _name(self) -> str:
        return _choice(
            "--model",
            self.model,
            (*_LINEAR, "additive", "lda", "qda", "naive-bayes", "gda", "auto"),
        )

    @property
    def _solver(self) -> str:
        solvers = ("newton", "gradient-ascent", "stochastic-ascent")
        return _choice("--solver", self.solver or "newton", solvers).replace("-", "_")

    @property
    def _penalty(self) -> str | None:
        kinds = ("ridge", "lasso", "elastic-net")
        return None if self.penalty is None else _choice("--penalty", self.penalty, kinds)


def _spelled(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _choice(name: str, typed: str, choices: tuple[str, ...]) -> str:
    """Python's spelling, with underscores, is as good as the command's."""
    from oddsmith.checks import check_choice

    check_choice(name, spelled := typed.lower().replace("_", "-"), choices)
    return spelled


def _fraction(name: str, typed: str | None) -> float | str | None:
    from oddsmith.checks import check_fraction

    if typed is None or typed == "auto":
        return typed
    try:
        check_fraction(name, float(typed))
    except ValueError:
        raise ParameterError(f"{name} must be from 0 to 1, or auto, not `{typed}`.") from None
    return float(typed)
