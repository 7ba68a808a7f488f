"""The binomial and multinomial families, with their canonical links.

    r = w·(y − p)        W = w·(diag p − p·pᵀ)

McCullagh and Nelder (1989), Generalized Linear Models, chapters 4 and 5.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from oddsmith.glm.families.base import DualChange, Family, PerBlock, ValueAndGrad
from oddsmith.glm.products import grams
from oddsmith.glm.strategy import MOST_FUSED
from oddsmith.kernels import logit
from oddsmith.kernels.compiled import optional
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.models import posterior
from oddsmith.typedefs import Codes, Floats, Indices, Mask

_PAIRS_AT_ONCE = 512
_RULED_OUT = -1e150  # Below the score of any value that is accepted.
_RAREST = 1e-12  # The share that an absent class starts with.


@cache
def logit_family(n_classes: int) -> "Logit":
    return Binomial() if n_classes == 2 else Multinomial(n_classes)


class Logit(Family):
    """Here a dual point is a set of probabilities p′, and the duality gap is Σ w·KL(p′ ‖ p).

    With t = (p′ − p)/p, twice that is at most Σ w·p·t² / (1 − max(−t)).
    """

    has_odds = is_self_concordant = True

    def probabilities(self, scores: Floats) -> Floats:
        return np.ascontiguousarray(posterior.probabilities(scores).T)

    def log_posteriors(self, scores: Floats) -> Floats:
        return scores

    def as_logit(self) -> "Logit":
        return self

    @np.errstate(over="ignore", divide="ignore")
    def scaling_cost(self, coef: Floats, origin: Floats, block: Block) -> float:
        """Pearson's statistic."""
        own = self.probabilities(block.scores(coef, origin))[_own(block)]
        return float(np.minimum(1 / own - 1, 1e200) @ block.weights())

    def event_sign(self, event: int) -> float:
        return -1.0 if event == 0 and not self.n_reference else 1.0


class Binomial(Logit):
    """One predictor: the log-odds of the second class."""

    def null_intercepts(self, class_weights: Floats) -> Floats:
        first, second = class_weights.tolist()
        return np.array([math.log(max(second, _RAREST * first) / max(first, _RAREST * second))])

    def value_and_grad(self, coef: Floats, origin: Floats, block: Block) -> ValueAndGrad:
        if not isinstance(block.x, Dense):
            return super().value_and_grad(coef, origin, block)
        (x, start), gradient = block.x.for_kernels(), np.zeros(coef.shape)
        y, weight, offset = block.codes, optional(block.weight), optional(block.offset)
        loglik = logit.binary_pass(x, start, origin, coef[0], y, weight, offset, gradient[0])
        return ValueAndGrad(loglik, gradient)

    def to_residuals(self, scores: Floats, block: Block) -> float:
        return logit.binary_link(scores[0], block.codes, optional(block.weight))

    def to_curvature(self, scores: Floats, block: Block) -> Floats:
        logit.binary_variance(scores[0], optional(block.weight))
        return scores

    def dual_change(
        self, anchor: Floats, scores: Floats, moves: Floats, block: Block
    ) -> DualChange:
        return DualChange(
            *logit.binary_dual_change(anchor[0], scores[0], moves[0], block.weights())
        )

    def log_odds(self, scores: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        return scores, covariances[:, 0]

    def probability_sums(self, scores: Floats, origin: Floats, block: Block) -> Floats:
        q, p = posterior.probabilities(scores).T
        events = p if block.weight is None else p * block.weight
        return np.append(events.sum(), block.x.rmatvec((events * q)[None], origin))[None]

    def probability_slopes(
        self, scores: Floats, shift: Floats, origin: Floats, block: Block
    ) -> Floats:
        q, p = self.probabilities(scores)
        rates = q * p * shift * block.weights()
        return np.append(rates.sum(), block.x.rmatvec(rates * (q - p), origin))[None]


class Multinomial(Logit):
    """A predictor for each class, of which the first is the reference. The curvature weights are
    the probabilities, and a row's pair with its own class has margin and weight 0."""

    n_reference = 1

    def __init__(self, n_classes: int) -> None:
        self.n_predictors = n_classes

    def null_intercepts(self, class_weights: Floats) -> Floats:
        logs = np.log(np.maximum(class_weights, _RAREST * class_weights.sum()))
        return logs - logs[:1]  # type: ignore[no-any-return]

    def centred(self, coef: Floats) -> Floats:
        return coef - coef.mean(axis=-2, keepdims=True)  # type: ignore[no-any-return]

    def against_reference(self, coef: Floats) -> Floats:
        return coef - coef[:1]

    def with_reference(self, gradient: Floats) -> Floats:
        return np.vstack([-gradient[1:].sum(axis=0), gradient[1:]])

    def contrasts(self, by_class: Floats) -> Floats:
        return by_class

    def value_and_grad(self, coef: Floats, origin: Floats, block: Block) -> ValueAndGrad:
        n_classes, size = coef.shape
        if not (isinstance(block.x, Dense) and size <= MOST_FUSED and block.offset is None):
            return super().value_and_grad(coef, origin, block)
        (x, start), y, weight = block.x.for_kernels(), block.codes, optional(block.weight)
        padded, gradient = np.zeros((2, n_classes + n_classes % 2, size + -size % 4))
        padded[:n_classes, :size] = coef
        loglik = logit.softmax_pass(x, start, origin, n_classes, padded, y, weight, gradient)
        return ValueAndGrad(loglik, gradient[:n_classes, :size])

    def to_residuals(self, scores: Floats, block: Block) -> float:
        return logit.softmax_link(scores, block.codes, optional(block.weight))

    def to_curvature(self, scores: Floats, _block: Block) -> Floats:
        logit.softmax(scores)
        return scores

    def variances(self, curvature_of: PerBlock, block: Block) -> Floats:
        probabilities = curvature_of(block)
        return probabilities * (1 - probabilities) * block.weights()

    def curvature_times(self, moves: Floats, curvature: Floats, block: Block) -> Floats:
        logit.softmax_change(moves, curvature, block.weights())
        return moves

    def loadings(self, curvature: Floats, block: Block) -> Floats:
        """diag p − p·pᵀ = Σ pₖ·(eₖ − p)(eₖ − p)ᵀ"""
        deviations = np.eye(self.n_predictors)[..., None] - curvature
        return np.sqrt(curvature * block.weights())[:, None] * deviations

    def packed_information(self, coef: Floats, origin: Floats, rough: bool, block: Block) -> Floats:
        def factors(run: Block) -> tuple[Floats, Floats]:
            probabilities = self.curvature(coef, origin, run)
            return probabilities * (run.weights() / 2), probabilities

        return self._pair_grams(block, factors, origin, rough)

    def unpacked(self, packed: Floats) -> Floats:
        """Σ (eₖ − eⱼ)(eₖ − eⱼ)ᵀ ⊗ the matrix of classes k and j."""
        n_classes, size = self.n_predictors, packed.shape[1]
        (firsts, seconds), every = _class_pairs(n_classes), np.arange(n_classes)
        out = np.zeros((n_classes, size, n_classes, size))
        out[firsts, :, seconds] = out[seconds, :, firsts] = np.negative(packed, out=packed)
        out[every, :, every] = -out.sum(axis=2)
        return out.reshape(n_classes * size, -1)

    def intercept_information(self, curvature_of: PerBlock, block: Block) -> Floats:
        scaled = curvature_of(block) * np.sqrt(block.weights())
        products: Floats = -(scaled @ scaled.T)
        np.fill_diagonal(products, 0)
        products -= np.diag(products.sum(axis=0))
        return products

    def move_sizes(self, moves: Floats) -> Floats:
        return np.ptp(moves, axis=0)  # type: ignore[no-any-return]

    def dual_change(
        self, anchor: Floats, scores: Floats, moves: Floats, block: Block
    ) -> DualChange:
        earlier, weight, excess = self.probabilities(anchor), block.weights(), 0.0
        moves -= np.einsum("ki,ki->i", earlier, moves)
        moves *= (earlier > logit.NEGLIGIBLE) & (weight > 0)
        if anchor is not scores:
            ratios = earlier / np.maximum(self.probabilities(scores), 1e-300)
            excess = float((earlier * moves**2 * np.maximum(ratios - 1, 0)).sum(0) @ weight)
            moves *= ratios
        return DualChange(excess, -float(moves.min(initial=0.0)))

    def margins(self, coef: Floats, origin: Floats, block: Block) -> Floats:
        scores = block.x.matvec(coef, origin)
        return scores[_own(block)] - scores

    def least_margins(self, coef: Floats, origin: Floats, block: Block) -> Floats:
        margins = self.margins(coef, origin, block)
        margins[_own(block)] = np.inf
        return margins.min(axis=0)  # type: ignore[no-any-return]

    def pair_probabilities(self, scores: Floats, block: Block) -> Floats:
        probabilities = self.probabilities(scores)
        probabilities[_own(block)] = 0
        return probabilities

    def pair_sums(
        self, weights_of: PerBlock, origin: Floats, block: Block
    ) -> tuple[Floats, Floats]:
        own, residuals = np.eye(self.n_predictors), -weights_of(block)
        grams = self._pair_grams(block, lambda run: (own[:, run.codes], weights_of(run)), origin)
        residuals[_own(block)] = -residuals.sum(axis=0)
        return grams, block.x.rmatvec(residuals, origin)

    def pair_loadings(self, weights_of: PerBlock, block: Block) -> Floats:
        own = np.eye(self.n_predictors)
        return np.sqrt(weights_of(block))[:, None] * (own[:, block.codes] - own[..., None])

    def without_pairs(self, separated: Mask, block: Block) -> Block:
        return replace(block, offset=block.with_offset(np.where(separated, _RULED_OUT, 0.0)))

    def log_odds(self, scores: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        from scipy.special import logsumexp, softmax  # Slow to import, and no fit needs it.

        own = np.eye(self.n_predictors)
        others = np.where(own, -np.inf, scores[:, None, :])
        gradients = own - softmax(others, axis=2)
        return scores - logsumexp(others, axis=2), np.vecdot(gradients @ covariances, gradients)

    def probability_sums(self, scores: Floats, origin: Floats, block: Block) -> Floats:
        p = self.probabilities(scores)
        weighted = p * block.weights()
        return _with_gradients(weighted, lambda k: weighted[k] * p[:k], origin, block)

    def probability_slopes(
        self, scores: Floats, shift: Floats, origin: Floats, block: Block
    ) -> Floats:
        p = self.probabilities(scores)
        rates = p * (shift - (p * shift).sum(axis=0)) * block.weights()
        return _with_gradients(rates, lambda k: rates[k] * p[:k] + p[k] * rates[:k], origin, block)

    def _pair_grams(
        self,
        block: Block,
        factors: Callable[[Block], tuple[Floats, Floats]],
        origin: Floats,
        rough: bool = False,
    ) -> Floats:
        """A Gram matrix for each two classes k < j. With u and v the classes × rows `factors` of
        some rows, its weights are uₖ·vⱼ + uⱼ·vₖ."""
        size, (firsts, seconds) = block.x.n_terms + 1, _class_pairs(self.n_predictors)
        packed = np.zeros((len(firsts), size, size))
        for run in runs(block, 3 * len(firsts), shortest=max(8 * size, 256)):
            u, v = factors(run)
            for start in range(0, len(firsts), _PAIRS_AT_ONCE):
                some = slice(start, start + _PAIRS_AT_ONCE)
                weights = u[firsts[some]] * v[seconds[some]]
                weights += u[seconds[some]] * v[firsts[some]]
                packed[some] += grams(run.x, weights, origin, rough=rough)
        return packed


def _with_gradients(
    values: Floats, pairs: Callable[[int], Floats], origin: Floats, block: Block
) -> Floats:
    """The sums of each class's `values`, and their gradients. `pairs(k)` is how fast those of
    class k fall as each earlier class's score rises, and the other way round."""
    own, gradients = np.arange(len(values)), np.zeros((len(values), len(values), len(origin) + 1))
    for k in range(1, len(values)):
        gradients[k, :k] = gradients[:k, k] = -block.x.rmatvec(pairs(k), origin)
    gradients[own, own] = -gradients.sum(axis=1)
    return np.column_stack([values.sum(axis=1), gradients.reshape(len(values), -1)])


@lru_cache(1)  # On small data, listing them takes longer than a Gram matrix.
def _class_pairs(n_classes: int) -> tuple[Indices, Indices]:
    return np.triu_indices(n_classes, 1)


def _own(block: Block) -> tuple[Codes, Indices]:
    """The index of each row's own class, in a classes × rows array."""
    return block.codes, np.arange(block.n_rows)
