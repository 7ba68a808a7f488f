"""Each column with gaps, given the other columns. These models propose values; see `sampler`."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from oddsmith.design.columns import Category, Values
from oddsmith.glm.families import logit_family
from oddsmith.glm.imputation.posterior import CoefSampler, Prior
from oddsmith.glm.objective import Objective
from oddsmith.linalg import cholesky, span
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import MemoryRows
from oddsmith.typedefs import Floats, Indices, Mask

FEW_VALUES = 4  # A number with no more is drawn as a category is.
_CASES_PER_PREDICTOR = 4
_MOST_UNKNOWNS = 500  # Of a category's model.
_SHIFTS = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01)  # Standard deviations.
_CLEAR_GAIN = 5.0  # Of log-likelihood, for a logarithm to replace the number as it is.
_NEIGHBOURS, _FEWEST_NEIGHBOURS = 1 / 8, 60
_SLOTS = 4  # A case of mean weight has so many places among the donors.


@dataclass
class Regressors:
    """A constant, and what the models read. Here a matrix is predictors × cases."""

    values: Floats
    is_indicator: Mask
    weight: Floats | None

    def __post_init__(self) -> None:
        self.weights = np.ones(self.values.shape[1]) if self.weight is None else self.weight
        self.centres = np.r_[0, np.average(self.values[1:], 1, self.weights)]
        self.values -= self.centres[:, None]
        self.gram: Floats = self.values * self.weights @ self.values.T

    def write(self, own: slice, rows: Indices | slice, values: Floats) -> None:
        self.values[own, rows] = values - self.centres[own, None]
        changed = self.values[own] if self.weight is None else self.values[own] * self.weight
        self.gram[own] = changed @ self.values.T
        self.gram[:, own] = self.gram[own].T

    def without(self, rows: Indices) -> Floats:
        """The Gram matrix of the other cases."""
        values = self.values[:, rows]
        gram: Floats = self.gram - values * self.weights[rows] @ values.T
        return gram

    def chosen(self, own: slice, gaps: Indices, most: int) -> Indices:
        """The constant and the other predictors or, if they are too many, the most correlated."""
        gram = self.without(gaps)
        others = np.r_[: own.start, own.stop : len(gram)]
        others = others[span(gram[np.ix_(others, others)]).independent][1:]
        most = min(most, (len(self.weights) - len(gaps)) // _CASES_PER_PREDICTOR)
        if len(others) > most:
            scatter = gram - np.outer(gram[0], gram[0]) / gram[0, 0]
            squares = (scatter[own, others] ** 2).sum(axis=0) / scatter.diagonal()[others]
            ranks = (-np.round(squares / (squares.max() or 1), 9)).argsort(kind="stable")
            others = np.sort(others[ranks[:most]])
        return np.append(0, others)


@dataclass(frozen=True)
class LogScale:
    """log(sign·(x − edge) + shift), on which a skewed number is nearly normal; or x as it is."""

    sign: float = 0.0
    edge: float = 0.0
    shift: float = 0.0

    def to(self, x: Floats) -> Floats:
        return np.log1p(self.sign * (x - self.edge) / self.shift) if self.sign else x

    def back(self, z: Floats) -> Floats:
        return self.edge + self.sign * self.shift * np.expm1(np.minimum(z, 50)) if self.sign else z

    @staticmethod
    def best(x: Floats, predictors: Floats, weight: Floats) -> "LogScale":
        """By the likelihood of the regression, as in Box and Cox (1964)."""
        deviation, sign = float(x.std()), float(np.sign(((x - x.mean()) ** 3).sum()))
        edge = float(x.min() if sign > 0 else x.max())
        scales = [
            LogScale(),
            *(LogScale(sign, edge, shift * deviation) for shift in _SHIFTS if sign),
        ]
        z, weighted = np.array([scale.to(x) for scale in scales]), predictors * weight
        coef = cholesky(weighted @ predictors.T).solve(weighted @ z.T)
        squares = np.maximum((z - coef.T @ predictors) ** 2 @ weight, 1e-300)
        logliks = -weight.sum() / 2 * np.log(squares)
        logliks[1:] -= (z[1:] + np.log([[scale.shift] for scale in scales[1:]])) @ weight
        logliks[0] += _CLEAR_GAIN
        return scales[int(logliks.argmax())]


class NumberModel:
    """Bayesian linear regression, with the residuals of cases that have a like prediction. Those
    follow skewed and unequal errors, and some curvature.

    Schenker and Taylor (1996), Partially parametric techniques for multiple imputation.
    """

    def __init__(
        self, table: Regressors, own: slice, values: Floats, gaps: Indices, *, confined: bool
    ) -> None:
        """Draws are `confined` to the observed range where a formula transforms them."""
        self.table, self.own, self.gaps = table, own, gaps
        self.used = table.chosen(own, gaps, len(table.gram))
        self.observed = np.delete(np.arange(len(values)), gaps)
        known, predictors = values[self.observed], table.values[self.used]
        self.scale = LogScale.best(
            known, predictors[:, self.observed], table.weights[self.observed]
        )
        distinct = np.unique(known)
        self.grid = distinct if 2 * len(distinct) <= len(known) else None  # Counts, scores.
        self.range = distinct[[0, -1]] if confined or self.scale.sign else None
        latent = self.scale.to(values)
        table.centres[own] = latent.mean()
        table.write(own, slice(None), latent)
        self.donors: Indices | None = None

    def propose(self, count: int, generator: np.random.Generator) -> Values:
        """Count × gaps values. The first call reads only the observed ones."""
        table, at, used, gaps = self.table, self.own.start, self.used, self.gaps
        gram = table.without(gaps) if self.donors is None else table.gram
        factor, coef = cholesky(gram[used][:, used]), np.zeros((2, len(gram)))
        coef[0, used] = factor.solve(gram[at, used])
        cases = gram[0, 0]
        spread = math.sqrt(cases / generator.chisquare(max(cases - len(used), 2)))
        coef[1, used] = lapack.dtrtrs(factor.lower, generator.standard_normal(len(used)), 1, 1)[0]
        means, noise = coef @ table.values
        residuals = table.values[at] - means
        if self.donors is None:
            self._find_neighbours(means)
            residuals[gaps] = residuals[generator.choice(self.observed, len(gaps))]
        assert self.donors is not None
        slots = self.first + generator.integers(self.window, size=(count, len(gaps)))
        latent = residuals.take(self.donors.take(slots)) * spread
        deviation = spread * math.sqrt(residuals**2 @ table.weights / table.gram[0, 0])
        latent += means.take(gaps) + deviation * noise.take(gaps) + table.centres[at]
        values = self.scale.back(latent)
        if self.grid is not None:
            return self.grid.take(((self.grid[1:] + self.grid[:-1]) / 2).searchsorted(values))
        return values if self.range is None else values.clip(*self.range)

    def accept(self, values: Values) -> Floats:
        """Take these values, and give them as the other models read them."""
        self.table.write(self.own, self.gaps, read := self.scale.to(values)[None])
        return read

    def _find_neighbours(self, means: Floats) -> None:
        """Put the cases in the order of their predictions, each as often as its weight asks."""
        size = math.sqrt(self.table.gram[self.own.start, self.own.start] / self.table.gram[0, 0])
        order = np.round(means / size, 6).argsort(kind="stable")
        n_slots, ends = _SLOTS * len(order), self.table.weights[order].cumsum()
        ends *= n_slots / ends[-1]
        self.donors = order[ends.searchsorted(np.arange(n_slots) + 0.5)]
        self.window = min(int(max(_NEIGHBOURS * n_slots, _SLOTS * _FEWEST_NEIGHBOURS)), n_slots)
        places = np.empty(len(order), np.intp)
        places[order] = ends.round()
        self.first = (places[self.gaps] - self.window // 2).clip(0, n_slots - self.window)


class LevelModel:
    """Bayesian logistic or multinomial regression."""

    def __init__(
        self, table: Regressors, own: slice, values: Values, gaps: Indices, levels: Values
    ) -> None:
        self.table, self.own, self.gaps, self.levels = table, own, gaps, levels
        self.codes = levels.searchsorted(values).clip(max=len(levels) - 1).astype(np.int16)
        self.family = logit_family(max(len(levels), 2))
        self.used = table.chosen(own, gaps, _MOST_UNKNOWNS // len(levels))[1:]
        self.free = np.ones((self.family.n_predictors, 1 + len(self.used)), bool)
        self.free[: self.family.n_reference] = False
        self.posterior = CoefSampler(np.zeros(self.free.shape))

    def propose(self, count: int, generator: np.random.Generator) -> Values:
        """Count × gaps values. The first call reads only the observed ones."""
        table, used, origin = self.table, self.used, np.zeros(len(self.used))
        if len(self.levels) == 1:
            return np.full((count, len(self.gaps)), self.levels[0])
        block = Block(Dense.of(table.values[used].T), self.codes, table.weight)
        if not self.posterior.draws:
            block = replace(block, weight=table.weights.copy())
            block.weights()[self.gaps] = 0
            covariance = table.gram[np.ix_(used, used)] / table.gram[0, 0]
            prior = Prior.of(covariance, table.is_indicator[used])
            self.penalty, self.free[:, 1:] = prior.penalty(), self.free[:, 1:] & ~prior.aliased
        rows, reach = MemoryRows.of(block), np.ones(1 + len(used))
        objective = Objective(self.family, rows, origin, reach, self.free, self.penalty)
        coef = self.posterior.draw(objective, generator)
        ends = self.family.probabilities(block.x.take(self.gaps).matvec(coef, origin)).cumsum(0)
        draws = generator.random((count, 1, len(self.gaps)))
        return np.asarray(self.levels.take((draws > ends[:-1]).sum(axis=1)))

    def accept(self, values: Values) -> Floats:
        """Take these values, and give them as the other models read them."""
        self.codes[self.gaps] = self.levels.searchsorted(values).clip(max=len(self.levels) - 1)
        is_category = self.levels.dtype.kind == "i"
        read = 1.0 * (values == self.levels[1:, None]) if is_category else values[None]
        self.table.write(self.own, self.gaps, read)
        return read


def levels_of(feature: object, values: Values, gaps: Indices) -> Values | None:
    """What a column is drawn from, if it is drawn as a category."""
    if isinstance(feature, Category):
        return np.arange(len(feature.levels))
    distinct = np.unique(np.delete(values, gaps))
    return distinct if len(distinct) <= FEW_VALUES else None
