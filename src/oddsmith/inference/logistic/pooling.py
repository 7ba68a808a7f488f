"""Inference after multiple imputation, by Rubin's rules: T = Ū + (1 + 1/m)·B.

Ū is the mean of the m fits' covariances, of whatever kind, and B is the covariance of their
estimates. Effects and risks follow by the delta method, as means over all the completed rows.

Barnard and Rubin (1999), Small-sample degrees of freedom with multiple imputation. Li, Raghunathan
and Rubin (1991), Large-sample significance levels from multiply imputed data.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.glm.imputation.cases import IncompleteCases
from oddsmith.glm.imputation.fit import Imputations
from oddsmith.inference.logistic.covariance import CoefCovariance, Errors, covariance
from oddsmith.inference.logistic.fitted import Fitted
from oddsmith.inference.logistic.goodness import fit_statistics
from oddsmith.inference.logistic.uneven_weights import with_fewer_degrees
from oddsmith.io.inputs import Inputs
from oddsmith.linalg import Root, span
from oddsmith.matrix.rows import Rows
from oddsmith.typedefs import Floats


@dataclass(frozen=True, kw_only=True)
class PooledCovariance(CoefCovariance):
    """`root` is that of Ū, followed by a row for each imputation."""

    n_imputations: int
    complete_df: float  # What the errors would have without gaps.

    def degrees(self, contrasts: Floats) -> Floats:
        share = self._share(contrasts)
        return 1 / (share**2 / (self.n_imputations - 1) + 1 / _observed(self.complete_df, share))

    def term_columns(self, contrasts: Floats) -> dict[str, Floats]:
        share = self._share(contrasts)
        return {"missing_information": share + (1 - share) * 2 / (self.degrees(contrasts) + 3)}

    def joint_test(self, values: Floats, contrasts: Floats) -> tuple[float, float]:
        """q times the statistic D1, which takes B as a multiple of Ū, since m is small."""
        from scipy.special import fdtrc

        if (count := len(values)) == 1:
            return super().joint_test(values, contrasts)
        within, between = np.split(self.root @ contrasts.T, [-self.n_imputations])
        rest = self.complete_df - (count - 1) * (self.df is not None)  # As for Hotelling's T².
        if rest <= 0 or not (basis := span(within.T @ within)).independent.all():
            return math.nan, math.nan
        rise = max(float(((between @ basis.whitening.T) ** 2).sum()) / count, 1e-100)
        statistic, t = float(values @ basis.solve(values)) / (1 + rise), count * (len(between) - 1)
        df = t * (1 + 1 / count) * (1 + 1 / rise) ** 2 / 2
        if t > 4:
            df = 4 + (t - 4) * (1 + (1 - 2 / t) / rise) ** 2
        df = 1 / (1 / df + 1 / float(_observed(rest, np.array(rise / (1 + rise)))))
        return statistic, float(fdtrc(count, df, statistic * rest / (self.complete_df * count)))

    def _share(self, contrasts: Floats) -> Floats:
        """Of each contrast's variance, what is due to the gaps."""
        squares = (contrasts @ self.root.T) ** 2
        totals = np.maximum(squares.sum(axis=1), 1e-300)
        share: Floats = squares[:, -self.n_imputations :].sum(axis=1) / totals
        return np.minimum(share, 1 - 1e-12)


def _observed(complete_df: float, share: Floats) -> Floats:
    return (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)


@dataclass(frozen=True)
class _Unimputed(CoefCovariance):
    def term_columns(self, contrasts: Floats) -> dict[str, Floats]:
        return {"missing_information": np.zeros(len(contrasts))}


@dataclass(frozen=True, kw_only=True)
class PooledFitted(Fitted):
    """`data` are the rows as they were given, and `raw_rows` all the completed ones."""

    imputations: Imputations

    @cached_property
    def raw_rows(self) -> Rows:
        cases = self.imputations.cases
        return cases.stacked(self.imputations.draws, cases.schema.raw)

    def raw_rows_of(self, inputs: Inputs | None) -> Rows:
        rows = super().raw_rows_of(inputs)
        cases = IncompleteCases.of(replace(self.data, rows=rows), rows, counted=_is_counted(self))
        return cases.stacked(self.imputations.draws, cases.schema.raw)

    def each(self) -> Iterator[Fitted]:
        for data, fit, _ in self.imputations.fits():
            model = replace(self.model, encoding=data.encoding, counts=data.counts, fit=fit)
            yield Fitted(fit, data, model, self.weight_kind, None, self.threads)


def pooled(
    fitted: Fitted, kind: Errors
) -> tuple[Fitted, CoefCovariance | None, Mapping[str, float]]:
    """What a summary needs under missing="multiple". The imputations are made again."""
    if (imputed := fitted.fit.imputed) is None:
        plain = None if fitted.without_errors else _Unimputed(**vars(_errors(fitted, kind)))
        return fitted, plain, fit_statistics(fitted)
    cases = IncompleteCases.of(fitted.data, fitted.raw_rows, counted=_is_counted(fitted))
    if fitted.data.counts.table_rows and kind in ("robust", "design"):
        kind = "cluster"  # The cases of one row of counts are a group.
    given = {name: getattr(fitted, name) for name in fitted.__dataclass_fields__}
    imputations = Imputations.of(cases, fitted.fit.settings, imputed.seed)
    whole, statistics, estimates = PooledFitted(**given, imputations=imputations), [], []
    for one in whole.each():
        statistics.append(fit_statistics(one))
        if not (fitted.without_errors or one.without_errors):
            estimates.append(about(fitted.problem.origin, one, _errors(one, kind)))
    means = {name: _mean([each[name] for each in statistics]) for name in statistics[0]}
    is_whole = len(estimates) == len(statistics)
    return whole, rubin(estimates, means["df_residual"]) if is_whole else None, means


def about(origin: Floats, fitted: Fitted, errors: CoefCovariance) -> tuple[Floats, CoefCovariance]:
    """The flattened coefficients and their covariance, about another origin."""

    def moved(rows: Floats) -> Floats:
        shaped = rows.reshape(-1, *fitted.coef.shape).copy()
        shaped[..., 0] += shaped[..., 1:] @ (origin - fitted.problem.origin)
        return shaped.reshape(len(shaped), -1)

    opened = None if errors.open_root is None else moved(errors.open_root)
    return moved(fitted.coef)[0], replace(errors, root=moved(errors.root), open_root=opened)


def rubin(estimates: Sequence[tuple[Floats, CoefCovariance]], df_residual: float) -> CoefCovariance:
    count, first = len(estimates), estimates[0][1]
    coefs = np.array([coef for coef, _ in estimates])
    within = Root.of(np.vstack([errors.root for _, errors in estimates])).upper / math.sqrt(count)
    between = (coefs - coefs.mean(axis=0)) * math.sqrt((1 + 1 / count) / (count - 1))
    note = (
        f"Estimates and errors are pooled over {count} imputations by Rubin's rules, with Barnard "
        "and Rubin's degrees of freedom. The likelihood and its statistics are means over them."
    )
    opened = [errors.open_root for _, errors in estimates if errors.open_root is not None]
    total = replace(
        first,
        root=np.vstack([within, between]),
        untested=tuple(sorted({term for _, errors in estimates for term in errors.untested})),
        open_root=np.vstack(opened) / math.sqrt(count) if opened else None,
        notes=(*first.notes, note),
        trusts_likelihood=False,
    )
    df = first.df or max(df_residual, 1)
    return PooledCovariance(**vars(total), n_imputations=count, complete_df=df)


def _errors(fitted: Fitted, kind: Errors) -> CoefCovariance:
    return with_fewer_degrees(fitted, covariance(fitted, kind))


def _is_counted(fitted: Fitted) -> bool:
    return fitted.weight_kind == "frequency"


def _mean(values: Sequence[float]) -> float:
    return values[0] if len(set(values)) == 1 else float(np.mean(values))
