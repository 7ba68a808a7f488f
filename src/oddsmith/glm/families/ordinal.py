"""The proportional-odds family: the log-odds of passing cut k is cₖ = x·β − θₖ.

The last predictor is that of the last cut, and has the slopes. The others have only intercepts:
how far their cuts' log-odds lie above the last's. With a and b the log-odds at the cuts below and
above a row's class, and δ = a − b its width, the row's probability factorises:

    σ(a) − σ(b) = σ(a)·σ(−b)·(1 − exp −δ)

So a row is two binomial pairs and a barrier on δ, and has three curvature weights, one for each.

McCullagh (1980), Regression models for ordinal data, JRSS B. Pratt (1981), Concavity of the log
likelihood, JASA.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith.glm.families.base import DualChange, Family, PerBlock, ValueAndGrad
from oddsmith.kernels import logit, ordinal
from oddsmith.kernels.compiled import optional
from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.sparse import Sparse
from oddsmith.models import posterior
from oddsmith.typedefs import Codes, Floats, Mask

_RULED_OUT = 1e4  # Log-odds. More would cost digits at the row's other cut.
_RAREST = 1e-12  # The share that an absent class starts with.


class _Sides(NamedTuple):
    """Some rows at the cuts below and above their classes. Each method uses up `logits`."""

    ranks: Codes
    logits: Floats  # 2 × rows
    weights: Floats  # Likewise, with 0 where there is no such cut.
    odds: Floats  # 1/(exp δ − 1)
    barrier: float

    def residuals(self) -> tuple[float, Floats, Floats, Floats]:
        """The log-likelihood, and its slopes along the latent score and the two cuts."""
        (below, above), loglik = self.logits, self.barrier
        for side, label in enumerate((1, 0)):
            labels = np.full(len(below), label, np.int16)
            loglik += logit.binary_link(self.logits[side], labels, self.weights[side])
        apart = self.weights[0] * self.odds
        return loglik, below + above, below + apart, above - apart

    def curvature(self) -> Floats:
        for logits, weights in zip(self.logits, self.weights, strict=True):
            logit.binary_variance(logits, weights)
        return np.vstack([self.logits, self.weights[0] * self.odds * (1 + self.odds)])


class Ordinal(Family):
    has_odds = shares_slopes = True

    def __init__(self, order: Sequence[int]) -> None:
        """`order` has the classes' positions, from the lowest class up."""
        self.order, self.n_predictors = np.array(order), len(order) - 1
        self.ranks = np.argsort(order).astype(np.int16)

    def null_intercepts(self, class_weights: Floats) -> Floats:
        weights = np.maximum(class_weights, _RAREST * class_weights.sum())[self.order]
        return _stepped(np.log(weights[::-1].cumsum()[-2::-1] / weights.cumsum()[:-1]))

    def cutpoints(self, coef: Floats) -> Floats:
        return -cumulative(coef[:, 0])

    def probabilities(self, scores: Floats) -> Floats:
        return np.exp(self.log_posteriors(scores))

    @np.errstate(divide="ignore", invalid="ignore")
    def log_posteriors(self, scores: Floats) -> Floats:
        logs = np.empty((len(self.order), scores.shape[1]))
        logs[:] = 0 * scores[-1]  # An infinite score is no score.
        for k, logits in enumerate(cumulative(scores)):
            fails, passes = posterior.log_probabilities(logits[None]).T
            logs[self.order[k]] += fails
            logs[self.order[k + 1]] += passes
        logs[self.order[1:-1]] += np.log(np.maximum(-np.expm1(-_widths(scores)), 1e-300))
        return logs

    def contrasts(self, by_class: Floats) -> Floats:
        ordered = by_class[self.order]
        above = np.maximum.accumulate(ordered[::-1])[-2::-1]
        return _stepped(above - np.maximum.accumulate(ordered)[:-1])

    def estimated(self, size: int) -> Mask:
        mask = np.zeros((self.n_predictors, size), bool)
        mask[:, 0] = mask[-1] = True
        return mask

    # Derivatives.

    def value_and_grad(self, coef: Floats, origin: Floats, block: Block) -> ValueAndGrad:
        sides, unit = self._sides_at(coef, origin, block)
        (loglik, latent, below, above), gradient = sides.residuals(), np.zeros(coef.shape)
        gradient[-1] = block.x.rmatvec(latent[None], origin)[0]
        gradient[:-1, 0] = self._totals(below, above, sides.ranks, unit)
        return ValueAndGrad(loglik, gradient)

    def to_residuals(self, scores: Floats, block: Block) -> float:
        sides = self._sides(scores, block)
        loglik, latent, below, above = sides.residuals()
        scores[:] = self._spread(latent, below, above, sides.ranks)
        return loglik

    def to_curvature(self, scores: Floats, block: Block) -> Floats:
        return self._sides(scores, block).curvature()

    def curvature(self, coef: Floats, origin: Floats, block: Block) -> Floats:
        return self._sides_at(coef, origin, block)[0].curvature()

    def variances(self, curvature_of: PerBlock, block: Block) -> Floats:
        """Only that of the predictor with the slopes."""
        return curvature_of(block)[:2].sum(axis=0, keepdims=True)  # type: ignore[no-any-return]

    def curvature_times(self, moves: Floats, curvature: Floats, block: Block) -> Floats:
        sides = self._sides(moves, block)
        below, above = sides.logits * curvature[:2]
        apart = (sides.logits[0] - sides.logits[1]) * curvature[2]
        moves[:] = self._spread(below + above, below + apart, above - apart, sides.ranks)
        return moves

    def loadings(self, curvature: Floats, block: Block) -> Floats:
        (below, above, width), none = np.sqrt(curvature), np.zeros(block.n_rows)
        parts = (below, below, none), (above, none, above), (none, width, -width)
        ranks = self.ranks.take(block.codes)
        return np.array([self._spread(latent, a, b, ranks) for latent, a, b in parts])

    def packed_information(
        self, coef: Floats, origin: Floats, _rough: bool, block: Block
    ) -> Floats:
        return self._packed(self.curvature(coef, origin, block), origin, block)

    def unpacked(self, packed: Floats) -> Floats:
        """Blocks add up only the estimated coefficients. The others get a curvature of 1."""
        estimated = self.estimated(len(packed) - self.n_predictors + 1).ravel()
        out = np.diag(np.where(estimated, 0.0, 1.0))
        out[np.ix_(estimated, estimated)] = packed
        return out

    def intercept_information(self, curvature_of: PerBlock, block: Block) -> Floats:
        curvature, units = curvature_of(block), np.eye(self.n_predictors)
        return np.array([self.intercept_change(u, curvature, block).sum(axis=1) for u in units])

    # Bounds for the acceptance check.

    def move_sizes(self, moves: Floats) -> Floats:
        return np.abs(cumulative(moves)).max(axis=0)  # type: ignore[no-any-return]

    def largest_move(self, change: Floats, reach: Floats, at: Floats | None) -> float:
        """The barrier's log curvature changes with δ at the rate 1 + 2b, which is below 1 + 2/δ."""
        if at is None:
            return math.inf
        moved = np.abs(_widths(change[:, 0]))
        if ((narrowest := _widths(at[:, 0]) - moved) <= 0).any():
            return math.inf
        of_pairs = float(self.move_sizes(change).dot(reach))
        return float((moved * (1 + 2 / narrowest)).max(initial=of_pairs))

    def dual_change(
        self, anchor: Floats, scores: Floats, moves: Floats, block: Block
    ) -> DualChange:
        """That of both pairs and the barrier, whose conjugate is b·log b − (1 + b)·log(1 + b)."""
        earlier, now = self._sides(anchor, block), self._sides(scores, block)
        changes = self._sides(moves, block).logits
        widths, total = np.abs(changes[0] - changes[1]), DualChange(0.0, 0.0)
        for side in zip(earlier.logits, now.logits, changes, now.weights, strict=True):
            total += DualChange(*logit.binary_dual_change(*side))
        before = earlier.odds * (1 + earlier.odds)
        before *= (before > logit.NEGLIGIBLE) & (now.weights[0] > 0)
        ratios = before / np.maximum(now.odds * (1 + now.odds), 1e-300)
        excess = float((before * widths**2 * np.maximum(ratios - 1, 0)) @ now.weights[0])
        return total + DualChange(excess, ((1 + 2 * now.odds) * ratios * widths).max(initial=0.0))

    # A row makes a pair with the cut on each side of its class. Others have margin and weight 0.

    def margins(self, coef: Floats, origin: Floats, block: Block) -> Floats:
        return cumulative(block.x.matvec(coef, origin)) * self._signs(block)

    def least_margins(self, coef: Floats, origin: Floats, block: Block) -> Floats:
        margins, paired = self.margins(coef, origin, block), self._signs(block) != 0
        return margins.min(axis=0, where=paired, initial=np.inf)  # type: ignore[no-any-return]

    def pair_probabilities(self, scores: Floats, block: Block) -> Floats:
        signs = self._signs(block)
        return _sigmoids(cumulative(scores) * signs)[0] * (signs != 0)  # type: ignore[no-any-return]

    def pair_sums(
        self, weights_of: PerBlock, origin: Floats, block: Block
    ) -> tuple[Floats, Floats]:
        weights = weights_of(block)
        signed = weights * self._signs(block)
        signed[-1] = signed.sum(axis=0)
        sums = block.x.rmatvec(signed, origin) * self.estimated(len(origin) + 1)
        return self._packed(self._by_side(weights, block), origin, block), sums

    def pair_loadings(self, weights_of: PerBlock, block: Block) -> Floats:
        return self.loadings(self._by_side(weights_of(block), block), block)[:2]

    def moves_against(self, lacking: Mask) -> Floats:
        """Only rows that are all of the lowest class, or all of the highest, can move."""
        held = self.ranks[~lacking].tolist()
        signs = [sign for sign, end in ((-1, 0), (1, self.n_predictors)) if held == [end]]
        return np.outer(signs, np.eye(self.n_predictors)[-1])

    def without_pairs(self, separated: Mask, block: Block) -> Block:
        signs = self._signs(block)
        is_left = ((signs != 0) & ~separated).any(axis=0)
        offset = block.with_offset(_stepped(_RULED_OUT * signs * (separated & is_left)))
        return replace(block, weight=block.weights() * is_left, offset=offset)

    # What inference needs, for each class.

    def log_odds(self, scores: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        from scipy.special import logsumexp  # Slow to import, and no fit needs it.

        logs, count = self.log_posteriors(scores.T).T, len(self.order)
        others = logsumexp(np.where(np.eye(count), -np.inf, logs[:, None]), axis=2)
        gradients = np.empty((len(scores), count, self.n_predictors))
        for k, rank in enumerate(self.ranks):
            sides = self._cuts(scores[:, -1], scores.T[:-1], np.full(len(scores), rank), None)
            gradients[:, k] = self._spread(*sides.residuals()[1:], sides.ranks).T
        gradients *= np.exp(-others.clip(-300))[..., None]
        return logs - others, np.vecdot(gradients @ covariances, gradients)

    def probability_sums(self, scores: Floats, origin: Floats, block: Block) -> Floats:
        fails, passes = _sigmoids(cumulative(scores))
        sums = self._by_class(passes, fails * passes, origin, block)
        sums[self.order[0], 0] += block.weights().sum()
        return sums

    def probability_slopes(
        self, scores: Floats, shift: Floats, origin: Floats, block: Block
    ) -> Floats:
        fails, passes = _sigmoids(cumulative(scores))
        rates = fails * passes * cumulative(shift)
        return self._by_class(rates, rates * (fails - passes), origin, block)

    def _by_class(self, values: Floats, slopes: Floats, origin: Floats, block: Block) -> Floats:
        """From each cut's values and their slopes along its log-odds, the totals and gradients of
        the differences between the cuts below and above each class."""
        count, weights = self.n_predictors, block.weights()
        gradients = np.zeros((count, count, len(origin) + 1))
        gradients[:, -1] = block.x.rmatvec(slopes * weights, origin)
        gradients[range(count), range(count), 0] = gradients[:, -1, 0]
        by_cut = np.column_stack([values @ weights, gradients.reshape(count, -1)])
        return -np.diff(by_cut, axis=0, prepend=0, append=0)[self.ranks]

    def _sides(self, scores: Floats, block: Block) -> _Sides:
        return self._cuts(scores[-1], scores[:-1], self.ranks.take(block.codes), block.weight)

    def _sides_at(self, coef: Floats, origin: Floats, block: Block) -> tuple[_Sides, Floats | None]:
        """The same with one product, and the constant column if it is not all ones."""
        latent, unit = block.x.matvec(coef[-1:], origin)[0], _constant(origin, block)
        steps, offset = coef[:-1, :1] if unit is None else coef[:-1, :1] * unit, block.offset
        if offset is not None:
            latent += offset if offset.ndim == 1 else offset[-1]
            steps = steps if offset.ndim == 1 else steps + offset[:-1]
        return self._cuts(latent, steps, self.ranks.take(block.codes), block.weight), unit

    def _cuts(self, latent: Floats, steps: Floats, ranks: Codes, weight: Floats | None) -> _Sides:
        latent, steps = np.ascontiguousarray(latent), np.ascontiguousarray(steps)
        out = np.empty((5, len(ranks)))
        barrier = ordinal.adjacent_cuts(latent, steps, ranks, optional(weight), out)
        return _Sides(ranks, out[:2], out[2:4], out[4], barrier)

    def _spread(self, latent: Floats, below: Floats, above: Floats, ranks: Codes) -> Floats:
        """Predictors × rows, from the values for the latent score and for each row's two cuts."""
        out = np.zeros((self.n_predictors, len(ranks)))
        ordinal.to_cuts(below, above, ranks, out[:-1])
        out[-1] = latent
        return out

    def _totals(self, below: Floats, above: Floats, ranks: Codes, unit: Floats | None) -> Floats:
        out = np.zeros((self.n_predictors - 1, 1))
        below, above = (below, above) if unit is None else (below * unit, above * unit)
        ordinal.to_cuts(below, above, ranks, out)
        return out[:, 0]

    def _packed(self, curvature: Floats, origin: Floats, block: Block) -> Floats:
        (below, above, width), count = curvature, self.n_predictors - 1
        ranks, unit = self.ranks.take(block.codes), _constant(origin, block)
        out = np.zeros(2 * [count + len(origin) + 1])
        out[count:, count:] = block.x.sandwich(below + above, origin)
        if count:
            spread = self._spread(below, below, above, ranks)
            if unit is not None:
                spread, width = spread * unit, width * unit**2
            out[:count, count:] = mixed = block.x.rmatvec(spread[:-1], origin)
            out[count:, :count] = mixed.T
            widths = np.bincount(ranks, width, count + 2)[1:-1]
            steps = np.eye(count) - np.eye(count, k=1)
            out[:count, :count] = np.diag(mixed[:, 0]) + steps.T * widths @ steps
        return out

    def _signs(self, block: Block) -> Floats:
        """Cuts × rows: 1 for the cut below a row's class, and −1 for that above."""
        beyond = self.ranks.take(block.codes) - np.arange(self.n_predictors)[:, None]
        return 1.0 * (beyond == 1) - (beyond == 0)  # type: ignore[no-any-return]

    def _by_side(self, weights: Floats, block: Block) -> Floats:
        """The weights of pairs, in the form of curvature weights."""
        signs = self._signs(block)
        sides = [(weights * (signs == sign)).sum(axis=0) for sign in (1, -1)]
        return np.array([*sides, np.zeros(block.n_rows)])


def cumulative(scores: Floats) -> Floats:
    """The log-odds of passing each cut, from the predictors along the first axis."""
    logits = scores.copy()
    logits[:-1] += scores[-1]
    return logits


def _stepped(logits: Floats) -> Floats:
    """The inverse of `cumulative`."""
    scores = logits.copy()
    scores[:-1] -= logits[-1]
    return scores


def _widths(scores: Floats) -> Floats:
    """Those of the classes between the lowest and the highest."""
    return -np.diff(scores[:-1], axis=0, append=0)


def _sigmoids(logits: Floats) -> Floats:
    """σ(−z) and σ(z), along a new first axis."""
    return posterior.probabilities(logits.reshape(1, -1)).T.reshape(2, *logits.shape)


def _constant(origin: Floats, block: Block) -> Floats | None:
    """The design's constant column, or None where it is known to hold ones."""
    if isinstance(block.x, Dense | Coded | Sparse):
        return None
    column: Floats = block.x.matvec(np.eye(1, len(origin) + 1), origin)[0]
    return column
