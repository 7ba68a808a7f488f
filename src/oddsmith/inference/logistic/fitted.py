"""A logistic model together with its training rows: what all inference starts from."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from oddsmith.design.dataset import Dataset
from oddsmith.design.trials import table_rows
from oddsmith.design.weights import WeightKind
from oddsmith.errors import ConvergenceWarning, ParameterError
from oddsmith.glm import LogisticFit
from oddsmith.glm.existence import survey
from oddsmith.glm.families import Family
from oddsmith.glm.firth_multistart import Multistart
from oddsmith.glm.firth_objective import FirthObjective
from oddsmith.glm.limit import Limit
from oddsmith.glm.optimum import Optimum
from oddsmith.glm.problem import Problem, class_factors
from oddsmith.glm.strategy import MOST_FACTORED
from oddsmith.inference.logistic.notes import PENALTY_NOTE
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Rows, changed
from oddsmith.models.model import Model, refuse_other_rows
from oddsmith.notices import collecting, warn
from oddsmith.typedefs import Floats, Mask

_HIGHER = 1e-3  # Of the objective. A smaller excess over the maximum changes no result.
DELICATE = 1e-8  # The independence below which a Gram matrix has lost half of its digits.


V = TypeVar("V", float, Floats)


class _HigherMaximumError(Exception):
    pass


@contextmanager
def reporting_higher_maximum() -> Iterator[None]:
    """Give up, with a warning, on meeting a point above the estimate: ratios to it are void."""
    try:
        yield
    except _HigherMaximumError:
        warn(
            "Other coefficients fit better than the estimates, so profile intervals and "
            "likelihood-ratio tests are left empty. Look for far-out values, such as 999 for a "
            "gap, and fit again.",
            ConvergenceWarning,
        )


class LinearPredictor(NamedTuple):
    """All that a statistic of a block needs of the fit. Its arrays are predictors × rows."""

    family: Family
    coef: Floats
    origin: Floats

    def scores(self, block: Block) -> Floats:
        return block.scores(self.coef, self.origin)

    def curvature(self, block: Block) -> Floats:
        return self.family.curvature(self.coef, self.origin, block)

    def residuals(self, block: Block) -> Floats:
        """y − p, with no weight."""
        residuals = self.scores(block)
        counted = None if block.sets is None else np.sign(block.weights())
        self.family.to_residuals(residuals, Block(block.x, block.y, counted, sets=block.sets))
        return residuals

    def projected(self, root: Floats, block: Block) -> Floats:
        """root·(I ⊗ x), for each row of a root over the flattened coefficients."""
        scores = block.x.matvec(root.reshape(-1, self.coef.shape[1]), self.origin)
        return scores.reshape(len(root), self.family.n_predictors, block.n_rows)


@dataclass(frozen=True)
class Fitted(Optimum):
    model: Model[LogisticFit]
    weight_kind: WeightKind
    inputs: Inputs | None = None  # What `data` was read from.
    threads: int = 1
    given: Dataset | None = None  # `data` before its gaps were filled and damped.

    @classmethod
    def of(
        cls,
        model: Model[LogisticFit],
        data: Dataset,
        weight_kind: WeightKind = "frequency",
        inputs: Inputs | None = None,
        threads: int = 1,
    ) -> Self:
        """Refuse rows that the model was not fitted on."""
        if model.fit.method == "online":
            raise ParameterError(
                "A summary needs the optimum on one set of rows, and `partial_fit` only moves "
                "toward it. Call `fit` on all the rows first."
            )
        given, data = data, model.fit.as_fitted(data)
        fitted = cls(model.fit, data, model, weight_kind, inputs, threads, given)
        plain = Optimum(model.fit, data) if model.fit.method == "limit" else fitted
        refuse_other_rows(model.count_mismatch(data) or plain.mismatch())
        return fitted

    @cached_property
    def limit(self) -> Limit | None:
        """Under separation, what the finite estimates came from. It is found again."""
        if self.fit.method != "limit" or self.fit.imputed:
            return None
        whole = self.whole
        return survey(whole, whole.from_data(self.fit.coef), self.data.encoding.schema).limit

    @property
    def problem(self) -> Problem:
        return self.limit.problem if self.limit else self.whole

    @property
    def estimated(self) -> Mask:
        """The free coefficients, and those that a limit holds still."""
        return self.free | self.limit.directions.pivots if self.limit else self.free

    @cached_property
    def informative_rows(self) -> Rows:
        """Those of `data` as the family takes them, without any separated pairs."""
        rows = self.data.rows
        if self.fit.family.couples_rows:
            rows = (
                self.whole.rows if self.unit == 1 else self.fit.settings.prepared(self.data)[2].rows
            )
        if self.limit is None:
            return rows
        return changed(rows, self.limit.directions.dropping(self.whole.family))

    @cached_property
    def units(self) -> Rows:
        """The same as independent units: a row of events out of trials is one."""
        rows = self.informative_rows
        return changed(rows, table_rows) if self.data.counts.table_rows else rows

    def with_prior(self, root: Floats, unit: float = 1.0) -> tuple[Floats, Floats | None]:
        """From a root of the finite estimates' covariance, one for all coefficients, and its rows
        that only the prior keeps finite. Those are taken at weights of `unit`."""
        if (limit := self.limit) is None:
            return root, root if self.fit.method in ("shrunk", "limit") else None
        posterior, cells = limit.posterior(self.data.weight_unit), self.estimated.ravel()
        hessian = limit.hessian(posterior, self.coef)
        opened = hessian.factor.inverse_lower @ hessian.basis
        # The open part follows the finite one, whichever coefficients were held for it.
        coupling = replace(posterior, free=self.estimated).information(self.coef)
        root = root - (root[:, cells] @ (coupling @ opened[:, cells].T)) @ opened
        opened *= math.sqrt(unit)
        return np.vstack([root, opened]), opened

    @property
    def predictor(self) -> LinearPredictor:
        return LinearPredictor(self.fit.family.with_odds(), self.coef, self.problem.origin)

    @cached_property
    def raw_rows(self) -> Rows:
        """The same rows with a plain term for each raw column, whatever the formula."""
        schema = self.model.encoding.schema
        return (self.given or self.data).rows if schema.is_raw else self.raw_rows_of(self.inputs)

    def raw_rows_of(self, inputs: Inputs | None) -> Rows:
        """From the training rows with other roles, such as another grouping."""
        assert inputs is not None
        with collecting():  # The summary has given them.
            model = replace(self.model, encoding=self.model.encoding.raw)
            return model.labelled(inputs, self.threads, as_fitted=True).rows

    @cached_property
    def multistart(self) -> Multistart | None:
        """The search for other maxima, which only Firth's objective has."""
        if isinstance(self.surface, FirthObjective):
            return Multistart(self.problem, self.surface, self.coef, self.surface.batch(self.coef))
        return None

    @property
    def is_delicate(self) -> bool:
        """Whether terms are so nearly collinear that no products of pairs of them may be formed."""
        return self.hessian.factor.independence < DELICATE

    @cached_property
    def whitener(self) -> Floats:
        """Its Gram matrix is H⁻¹, over the flattened coefficients; 0 where they are not free."""
        factor = self.hessian.factor
        if self.is_delicate and not factor.from_root and self.objective.can_decompose:
            factor = self.objective.root(self.coef).cholesky()
        inverse = factor.inverse_lower
        whitener = np.zeros((len(inverse), self.coef.size))
        whitener[:, self.free.ravel()] = inverse
        return whitener

    @cached_property
    def peak_value(self) -> float:
        """The maximum itself: the fit stopped just short of it."""
        return self.peak.value + self.newton_decrement / 2

    @cached_property
    def tolerance(self) -> float:
        """The Newton decrement at which a nested fit stops."""
        value, factor = self.peak.value, self.hessian.factor
        resolved = math.sqrt(factor.independence) if factor.from_root else factor.independence
        rounding = 1e-15 * abs(value) + 1e-14 / max(resolved, 1e-10)
        return max(self.problem.target(value), 1e-9, rounding)

    def losses(self, values: V) -> V:
        """How far these values of the surface lie below the maximum. See
        `reporting_higher_maximum` for one that lies above it."""
        if np.count_nonzero(values > self.peak_value + _HIGHER + 100 * self.tolerance):
            raise _HigherMaximumError
        return self.peak_value - values

    @property
    def sampling_unit(self) -> float:
        """What to divide the weights of `problem` by, for sampling weights to average 1."""
        return self.data.counts.mean_weight / self.unit if self.weight_kind == "sampling" else 1.0

    @property
    def class_factors(self) -> Floats:
        """From the weights of `data` to those of `problem`."""
        class_weight = self.model.fit.settings.class_weight
        return class_factors(class_weight or {}, self.model.classes, self.data.counts) / self.unit

    @cached_property
    def separated(self) -> tuple[int, ...]:
        """The terms that only a prior keeps finite. Firth's fit has not looked for them."""
        fit = self.model.fit
        if not fit.settings.firth:
            return fit.separated
        found = survey(self.problem, None, self.data.encoding.schema).separation
        return () if found is None else found.terms

    @cached_property
    def without_errors(self) -> str | None:
        """Why this fit has no standard errors, if it has none."""
        unknowns = int(np.count_nonzero(self.free))
        if self.model.fit.method == "penalty":
            return PENALTY_NOTE
        if unknowns > MOST_FACTORED:
            return (
                f"Standard errors are given for up to {MOST_FACTORED:,} estimates, and there are "
                f"{unknowns:,}."
            )
        return None if unknowns else "Nothing was estimated."
