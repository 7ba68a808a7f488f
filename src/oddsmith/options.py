"""Every option of a model, declared once with its default.

An estimator inherits its parameters from these classes, unchecked, as scikit-learn requires. The
matching settings class inherits the same fields and checks them. `LogisticRegression` and the other
estimators document the meaning of each.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass
from functools import wraps
from inspect import signature
from typing import Any, ClassVar, ParamSpec, Self, TypeVar

from numpy.typing import ArrayLike

from oddsmith.typedefs import ByClass, CrossValidation, Label, Priors

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(kw_only=True, eq=False, repr=False)
class TermOptions:
    """How columns become terms, and what weights mean."""

    formula: str | None = None
    features: Iterable[str] | None = None
    exclude: Iterable[str] | None = None
    categorical: Iterable[str | int] | int | None = None
    missing: str = "auto"
    weight_kind: str = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class FitOptions:
    """What the fits of all families share, whoever chooses the penalty."""

    standardize: bool = False
    tol: float | None = None
    max_iter: int | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class WeightingOptions:
    class_weight: ByClass | str | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class LikelihoodOptions(WeightingOptions, FitOptions):
    fit_intercept: bool = True


@dataclass(kw_only=True, eq=False, repr=False)
class PenaltyOptions(FitOptions):
    C: float = math.inf
    l1_ratio: float = 0.0
    on_separation: str = "shrink"


@dataclass(eq=False, repr=False)
class OrderOptions:
    order: Sequence[Label] | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class ImputationOptions:
    imputations: int = 20


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticOptions(PenaltyOptions, ImputationOptions, LikelihoodOptions):
    firth: bool = False
    solver: str = "newton"
    learning_rate: float | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class SearchOptions:
    """The choice of a penalty by cross-validation."""

    Cs: int | ArrayLike = 20
    l1_ratios: Sequence[float] = (0.0,)
    cv: CrossValidation = 5
    scoring: str | Callable[..., Any] = "neg_log_loss"
    rule: str = "best"


@dataclass(kw_only=True, eq=False, repr=False)
class GaussianOptions:
    covariance: str = "shared"
    priors: Priors | None = None
    shrinkage: float | str | None = None
    pooling: float | str = 0.0
    unbiased: bool = False
    n_components: int | None = None
    power_transform: bool = False
    dof: float = math.inf
    temperature: float = 1.0


@dataclass(kw_only=True, eq=False, repr=False)
class FoldOptions:
    cv: CrossValidation = 5


@dataclass(kw_only=True, eq=False, repr=False)
class AdditiveOptions:
    interactions: str | int | Sequence[Sequence[str | int]] = "auto"
    monotone: Mapping[Any, int] | None = None
    curves: str = "smooth"


@dataclass(kw_only=True, eq=False, repr=False)
class RunOptions:
    """How the work is done. No result depends on these."""

    n_jobs: int | None = None
    verbose: bool = False


class Settings:
    """Options that have been checked. Treat them as frozen, and change them by `replace`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @classmethod
    def of(cls, options: object) -> Self:
        """From those of its fields that an estimator has."""
        values = vars(options)
        return cls(**{name: values[name] for name in cls.__dataclass_fields__ if name in values})


def with_options(*groups: type) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Let a function's `**options` take just the fields of these groups, and list them."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        own = signature(function)
        named = {name: p for name, p in own.parameters.items() if p.kind != p.VAR_KEYWORD}
        others = [p for group in groups for p in signature(group).parameters.values()]
        parameters = [*named.values(), *(p for p in others if p.name not in named)]
        whole = own.replace(parameters=parameters)

        @wraps(function)
        def checked(*arguments: P.args, **options: P.kwargs) -> R:
            whole.bind(*arguments, **options)
            return function(*arguments, **options)

        vars(checked)["__signature__"] = whole
        return checked

    return decorate
