"""Whether each class is normal in the numeric terms, by Mardia's multivariate tests.

With z a row whitened by its class's own mean and covariance, the skewness is Σ (mean of zₐz_bz_c)²
and the kurtosis is the mean of ‖z‖⁴. The tests take the corrections for small samples.
Mardia (1970), Biometrika; Mardia (1974), Sankhyā B.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from oddsmith.design.dataset import Dataset
from oddsmith.errors import DataError
from oddsmith.gaussian import GaussianFit
from oddsmith.gaussian.covariance import SquareRoot
from oddsmith.gaussian.gathering import block_moments
from oddsmith.gaussian.moments import Moments, Plan
from oddsmith.gaussian.patterns import unknown_terms
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import slices
from oddsmith.matrix.rows import ChangedRows, Rows, Sums
from oddsmith.models.model import Model
from oddsmith.typedefs import Floats, Indices

MOST_TERMS, MOST_SKEWED_TERMS = 1000, 64  # The skewness costs rows × terms³.
_COLUMNS = ("skewness", "skewness_p_value", "kurtosis", "normal_kurtosis", "kurtosis_p_value")


class _Whitening(NamedTuple):
    position: int
    mean: Floats
    scale: Floats  # 1/SD, or 0 for a term that is constant in the class.
    matrix: Floats  # rank × terms

    @classmethod
    def of(cls, moments: Moments, k: int) -> Self | None:
        """None if the class has no rows to spare."""
        root, weight, squares = moments.scatter[k].values, moments.weights[k], moments.squares[k]
        terms = np.flatnonzero(squares > moments.rounding[k])
        if not len(terms) or min(moments.rows[k], weight) < len(terms) + 3:
            return None
        scale = np.zeros(len(squares))
        scale[terms] = np.sqrt(weight / squares[terms])
        terms = np.setdiff1d(terms, SquareRoot(root).dependent(terms, moments.rounding[k]))
        matrix = np.zeros((len(terms), len(squares)))
        matrix[:, terms] = np.linalg.inv(np.linalg.qr(root[:, terms], "r")).T * np.sqrt(weight)
        return cls(k, moments.means[k], scale, matrix)

    def deviations(self, block: Block) -> tuple[Floats, Floats]:
        """Those of the class's rows, and their weights."""
        rows = block.take(np.flatnonzero(block.codes == self.position))
        return rows.x.array() - self.mean, rows.weights()

    def sums(self, block: Block) -> Sums[Floats, Floats, Floats]:
        """Weighted sums: of ‖z‖⁴, of zₐz_bz_c, and of each term's third and fourth powers."""
        (d, weight), rank = self.deviations(block), len(self.matrix)
        z, standard = d @ self.matrix.T, d * self.scale
        cubes = np.zeros((rank * rank, rank) if rank <= MOST_SKEWED_TERMS else 0)
        for run in slices(len(z) if cubes.size else 0, rank * rank, shortest=256):
            pairs = (z[run, None] * z[run, :, None]).reshape(-1, rank * rank)
            cubes += pairs.T @ (z[run] * weight[run, None])
        squares = standard * standard
        powers = np.array([weight @ (squares * standard), weight @ (squares * squares)])
        return Sums((weight @ np.vecdot(z, z) ** 2, cubes, powers))


@dataclass(frozen=True)
class Normality:
    model: Model[GaussianFit]
    terms: Indices
    rows: Rows  # Those that have all of `terms`, in these alone, after any power transform.
    is_sampled: bool

    @classmethod
    def of(cls, model: Model[GaussianFit], data: Dataset) -> Self:
        fit, schema = model.fit, model.encoding.schema
        terms = np.setdiff1d(np.arange(schema.width), np.r_[schema.indicators, fit.aliased])
        if not 0 < len(terms) <= MOST_TERMS:
            raise DataError(
                f"Normality is checked for 1 to {MOST_TERMS:,} numeric terms, and the model has "
                f"{len(terms):,}. Fit one to the numeric columns in question."
            )
        rows = data.in_units_of(data.weight_unit, lazily=True).rows
        rows = ChangedRows(rows, partial(_complete, model, terms))
        return cls(model, terms, rows, data.has_sampling_weights)

    @cached_property
    def moments(self) -> Moments:
        plan = Plan(len(self.model.classes), True, SquareRoot)
        return self.rows.sum(partial(block_moments, plan))

    @cached_property
    def _whitenings(self) -> list[_Whitening]:
        found = (_Whitening.of(self.moments, k) for k in range(len(self.model.classes)))
        return [whitening for whitening in found if whitening is not None]

    def table(self) -> pl.DataFrame:
        names, classes = self.model.encoding.schema.names, self.model.classes.tolist()
        lines: list[dict[str, object]] = [{} for _ in classes]
        totals = self.rows.sum(partial(Sums.of, [each.sums for each in self._whitenings]))
        for each, (fourths, cubes, powers) in zip(self._whitenings, totals, strict=True):
            n, rank = float(self.moments.weights[each.position]), len(each.matrix)
            skewness = float(np.vdot(cubes, cubes)) / n**2 if cubes.size else np.nan
            line = dict(zip(_COLUMNS, _mardia(skewness, float(fourths) / n, n, rank), strict=True))
            if self.is_sampled:
                line = {key: value for key, value in line.items() if "p_value" not in key}
            departures = (powers[0] / n) ** 2 + (powers[1] / n - 3) ** 2 / 4  # Jarque and Bera's.
            worst = self.terms[np.where(each.scale > 0, departures, -1).argmax()]
            lines[each.position] = {"terms": rank, **line, "least_normal": names[worst]}
        kinds = {"terms": int, **dict.fromkeys(_COLUMNS, float), "least_normal": str}
        opening = pl.DataFrame({"class": classes, "rows": self.moments.rows})
        results = pl.DataFrame({key: [line.get(key) for line in lines] for key in kinds}, kinds)
        return opening.hstack(results.fill_nan(None))

    def quantiles(self, most: int) -> dict[int, Floats]:
        """By class, up to `most` distances in a normal sample, and their matches among the rows.

        In a normal sample of n, a squared distance is (n − 1) times a beta variable.
        """
        from scipy.special import betaincinv

        out, blocks = {}, list(self.rows.map(partial(_distances, self._whitenings)))
        for at, each in enumerate(self._whitenings):
            squared, weight = np.hstack([block[at] for block in blocks])
            order, n, rank = np.argsort(squared), weight.sum(), len(each.matrix)
            shares = (weight[order].cumsum() - weight[order] / 2) / n
            # The tail, where departures show, keeps every row.
            from_top = np.array([f(1, len(order), most // 2) for f in (np.geomspace, np.linspace)])
            kept = len(order) - np.unique(from_top.round().astype(np.intp))
            expected = (n - 1) * betaincinv(rank / 2, (n - rank - 1) / 2, shares[kept])
            out[each.position] = np.sqrt([expected, squared[order[kept]]])
        return out


def _complete(model: Model[GaussianFit], terms: Indices, block: Block) -> Block:
    unknown = unknown_terms(block, model.encoding.schema.touched)
    block = block.take(np.flatnonzero(~unknown[terms].any(axis=0) & (block.weights() > 0)))
    x = model.fit.transformed(block).x.choose(terms)
    return replace(block, x=x if isinstance(x, Dense) else Dense.of(x.array()), missing=None)


def _distances(whitenings: list[_Whitening], block: Block) -> list[Floats]:
    pairs = ((each.deviations(block), each.matrix) for each in whitenings)
    return [np.array([((d @ matrix.T) ** 2).sum(axis=1), weight]) for (d, weight), matrix in pairs]


def _mardia(skewness: float, kurtosis: float, n: float, p: int) -> tuple[float, ...]:
    from scipy.special import chdtrc, ndtr

    chi_square = skewness * (p + 1) * (n + 1) * (n + 3) / (6 * ((n + 1) * (p + 1) - 6))
    mean = p * (p + 2) * (n - 1) / (n + 1)
    variance = 8 * p * (p + 2) * (n - 3) * (n - p - 1) * (n - p + 1)
    z = (kurtosis - mean) / np.sqrt(variance / ((n + 1) ** 2 * (n + 3) * (n + 5)))
    skewed = float(chdtrc(p * (p + 1) * (p + 2) / 6, chi_square))
    return skewness, skewed, kurtosis, mean, float(2 * ndtr(-abs(z)))
