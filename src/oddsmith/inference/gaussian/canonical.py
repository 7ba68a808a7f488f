"""Canonical discriminant functions, and the classical tests of the classes' means and covariances.

They describe the rows, from the scatter W within classes and B between them. So priors, pooling and
shrinkage do not enter. Mardia, Kent and Bibby (1979), Multivariate Analysis, chapters 5 and 11.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from oddsmith.errors import counted
from oddsmith.gaussian import GaussianFit
from oddsmith.gaussian.covariance import Covariance, Diagonal, Full, LowRank, SingularError
from oddsmith.gaussian.moments import MOST_COMPARED_TERMS, Moments
from oddsmith.gaussian.normals import Normals
from oddsmith.models.model import Model
from oddsmith.notices import option
from oddsmith.typedefs import Floats, Indices

Test = dict[str, float]

_MOST_TERMS = 2000


class _UndefinedError(Exception):
    """Its text is the reason."""


class Canonical:
    """The eigenvalues and vectors of W⁻¹B."""

    def __init__(self, moments: Moments, aliased: Indices) -> None:
        n_terms = moments.means.shape[1]
        self.moments, self.terms = moments, np.delete(np.arange(n_terms), aliased)
        self.df_between = int(np.count_nonzero(moments.weights)) - 1
        self.df_within = float(moments.weights.sum()) - self.df_between - 1
        spare = min(moments.rows.sum() - self.df_between - 1, self.df_within)
        if moments.form is Diagonal:
            raise _UndefinedError("the model keeps no covariances")
        if self.df_between < 1 or not len(self.terms):
            raise _UndefinedError("they need two classes with rows, and a term that varies")
        if moments.form is LowRank or spare < len(self.terms):
            raise _UndefinedError(f"the rows are too few for {counted(len(self.terms), 'term')}")
        if n_terms > _MOST_TERMS:
            raise _UndefinedError(f"there are more than {_MOST_TERMS:,} terms")
        self.normals = Normals(moments, True, np.zeros(n_terms, bool), 0.0, 0.0, aliased)
        with _regular("the covariance within classes is singular"):
            is_root = moments.form is not Full and len(moments.dependent_within(self.terms))
            if is_root or np.isin(moments.flat, self.terms).any():
                raise SingularError(self.terms)
            whitening = self.normals.shared.added
        assert whitening is not None
        between = (moments.means - moments.centre) @ whitening.T
        self.whitening = whitening
        self.between = between * np.sqrt(moments.weights / self.df_within)[:, None]
        _, roots, axes = np.linalg.svd(self.between, full_matrices=False)
        count = min(self.df_between, len(self.terms))
        self.eigenvalues: Floats = roots[:count] ** 2
        raw = axes[:count] @ self.whitening
        self.raw: Floats = raw * np.sign(np.take_along_axis(raw, abs(raw).argmax(1)[:, None], 1))

    @property
    def correlations(self) -> Floats:
        return np.sqrt(self.eigenvalues / (1 + self.eigenvalues))

    @property
    def standardized(self) -> Floats:
        return self.raw * np.sqrt(self.normals.variances)

    @property
    def structure(self) -> Floats:
        """Each term's correlation with each function, within classes. NaN if it is aliased."""
        variances = np.where(self.normals.variances > 0, self.normals.variances, np.nan)
        return self.normals.pooled.times(self.raw) / np.sqrt(variances)

    @cached_property
    def wilks(self) -> Test:
        log = -float(np.log1p(self.eigenvalues).sum())
        test = _rao(log, len(self.terms), self.df_between, self.df_within)
        return {"lambda": float(np.exp(log)), **test}

    def removal(self, terms: Sequence[int]) -> Test:
        """Whether these terms tell the classes apart, given the others."""
        basis = np.linalg.qr(self.whitening[:, terms])[0]
        rest = self.between - self.between @ basis @ basis.T
        without = -float(np.log1p(np.linalg.svd(rest, compute_uv=False) ** 2).sum())
        log = min(-float(np.log1p(self.eigenvalues).sum()) - without, 0.0)
        df_error = self.df_within - (len(self.terms) - len(terms))
        test = _rao(log, len(terms), self.df_between, df_error)
        return {**test, "lambda_without": float(np.exp(without))}


def _rao(log_lambda: float, n_terms: int, df_between: int, df_error: float) -> Test:
    """Rao's (1951) F for Wilks' lambda. It is exact for up to two terms, or three classes."""
    from scipy.special import fdtrc

    df1, squares = n_terms * df_between, n_terms**2 + df_between**2 - 5
    power = np.sqrt((df1**2 - 4) / squares) if squares > 0 else 1.0
    df2 = float((df_error - (n_terms - df_between + 1) / 2) * power - df1 / 2 + 1)
    f = float(np.expm1(-log_lambda / power) * df2 / df1)
    return {"f": f, "df1": df1, "df2": df2, "p_value": float(fdtrc(df1, df2, f))}


def _box_m(canonical: Canonical, labels: Sequence[object]) -> Test:
    """Box's (1949) test that the classes have one covariance."""
    from scipy.special import chdtrc

    moments, n_terms = canonical.moments, len(canonical.terms)
    present, kept = np.flatnonzero(moments.weights), canonical.normals.variances > 0
    dfs, logs = moments.weights[present] - 1, []
    if len(small := present[np.minimum(moments.rows[present] - 1, dfs) < n_terms]):
        terms = counted(n_terms, "term")
        raise _UndefinedError(f"the class `{labels[small[0]]}` has too few rows for {terms}")
    scatter: Sequence[Covariance] = moments.scatter
    if len(scatter) == 1:
        if moments.by_class is None:
            per_class = option('covariance="per_class"', "--model qda")
            raise _UndefinedError(
                f"each class's covariance was not kept, as is usual past {MOST_COMPARED_TERMS} "
                f"terms, or with many classes or levels. A fit with {per_class} has it"
            )
        scatter = list(map(Full, moments.by_class))
    for k in present.tolist():
        with _regular(f"the covariance of the class `{labels[k]}` is singular"):
            part = scatter[k].reduced(Full)
            if (part.variances <= 1e-20 * canonical.normals.variances)[kept].any():
                raise SingularError(canonical.terms)
            logs.append(part.precision(0, part.variances, kept).log_determinant)
    pooled = canonical.normals.shared.log_determinant
    m = max(float(dfs @ (pooled - np.array(logs) + n_terms * np.log(dfs))), 0.0)
    factor = (2 * n_terms**2 + 3 * n_terms - 1) / (6 * (n_terms + 1) * canonical.df_between)
    chi_square = m * float(1 - factor * ((1 / dfs).sum() - 1 / dfs.sum()))
    df = canonical.df_between * n_terms * (n_terms + 1) // 2
    return {"m": m, "chi_square": chi_square, "df": df, "p_value": float(chdtrc(df, chi_square))}


@contextmanager
def _regular(reason: str) -> Iterator[None]:
    try:
        yield
    except SingularError:
        raise _UndefinedError(reason) from None


@dataclass
class Findings:
    """What exists of these statistics for one model, and notes on the rest."""

    canonical: Canonical | None = None
    tests: dict[str, Test] = field(default_factory=dict)
    removals: dict[str, Test] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, model: Model[GaussianFit]) -> "Findings":
        self, fit = cls(), model.fit
        with self._unless("No canonical functions, Wilks' lambda, Box's M or F to remove"):
            self.canonical = Canonical(fit.moments, fit.aliased)
            with self._unless("No Wilks' lambda, Box's M or F to remove"):
                tested = self._tested(model, self.canonical)
                self.tests["wilks"] = tested.wilks
                self.removals = _removals(tested, model.encoding.schema.variables)
                with self._unless("No Box's M"):
                    self.tests["box_m"] = _box_m(tested, model.classes.tolist())
        return self

    def _tested(self, model: Model[GaussianFit], whole: Canonical) -> Canonical:
        """Filled gaps would count as evidence, so only complete rows are tested."""
        if model.has_sampling_weights:
            raise _UndefinedError("they do not hold for sampling weights")
        if (gaps := model.fit.gaps) is None or not gaps.incomplete:
            return whole
        try:
            if gaps.complete is None:
                raise _UndefinedError
            tested = Canonical(gaps.complete, model.fit.aliased)
        except _UndefinedError:
            raise _UndefinedError("the rows without gaps do not suffice for them") from None
        rows = counted(int(gaps.complete.rows.sum()), "row")
        self.notes.append(f"The tests are of the {rows} without gaps.")
        return tested

    @contextmanager
    def _unless(self, absence: str) -> Iterator[None]:
        try:
            yield
        except _UndefinedError as reason:
            self.notes.append(f"{absence}: {reason}.")


def _removals(canonical: Canonical, variables: Mapping[str, Sequence[int]]) -> dict[str, Test]:
    kept = set(canonical.terms.tolist())
    spans = {name: [term for term in span if term in kept] for name, span in variables.items()}
    return {name: canonical.removal(span) for name, span in spans.items() if span}
