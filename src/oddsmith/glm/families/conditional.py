"""The conditional family: each matched set's events, given how many it has.

It has one predictor and no intercept. The rows of a set are coupled, so W is no diagonal, and a
block must hold whole sets, each with its rows adjacent: see `glm.matched`.

Cox (1970), The Analysis of Binary Data. Breslow and Day (1980), The Analysis of Case-Control
Studies, chapter 7.
"""

from dataclasses import replace

import numpy as np

from oddsmith.errors import ParameterError
from oddsmith.glm.families.base import DualChange, Family, PerBlock
from oddsmith.kernels import conditional
from oddsmith.kernels.compiled import optional
from oddsmith.kernels.logit import NEGLIGIBLE
from oddsmith.linalg import Root
from oddsmith.matrix.block import Block
from oddsmith.notices import option
from oddsmith.typedefs import Floats, Indices, Mask

_RULED_OUT = 1e4  # Log-odds.


def only_within_groups() -> ParameterError:
    return ParameterError(
        "A conditional model has no intercept, so a row has a probability only against the others "
        "of its group. Risks, decisions, evaluation, comparison, plots of probabilities, the "
        "report and the exports need each row's own. Use the summary's odds ratios, "
        f"{option('`predict_proba(X, groups=)`', '`oddsmith predict`')}, or a logistic model."
    )


class Conditional(Family):
    """The curvature weights are the scores themselves."""

    has_odds = couples_rows = is_self_concordant = True

    def __init__(self, most_events: int = 1) -> None:
        """`most_events` is the most rows that the rarer class has in any set."""
        self.most_events = most_events

    def null_intercepts(self, _class_weights: Floats) -> Floats:
        return np.zeros(1)

    def probabilities(self, _scores: Floats) -> Floats:
        raise self.refusal()

    def refusal(self) -> ParameterError:
        return only_within_groups()

    def event_sign(self, event: int) -> float:
        return 1.0 if event else -1.0

    def chances(self, scores: Floats, block: Block) -> Floats:
        """Classes × rows, given the number of events in each set."""
        return _within(scores, block)[1]

    def to_residuals(self, scores: Floats, block: Block) -> float:
        loglik, (first, second), _ = _within(scores, block)
        scores[0] = np.where(block.codes, first, -second)
        if block.weight is not None:
            scores *= block.weight
        return loglik

    def to_curvature(self, scores: Floats, _block: Block) -> Floats:
        return scores

    def variances(self, curvature_of: PerBlock, block: Block) -> Floats:
        chances = self.chances(curvature_of(block), block)
        return chances[:1] * chances[1:] * block.weights()

    def curvature_times(self, moves: Floats, curvature: Floats, block: Block) -> Floats:
        moves[:] = _within(curvature, block, moves.T)[2].T
        return moves

    def packed_information(
        self, coef: Floats, origin: Floats, _rough: bool, block: Block
    ) -> Floats:
        """The constant moves no probability, and gets a curvature of 1."""
        out = np.eye(len(origin) + 1)
        out[1:, 1:] = _gram(block.scores(coef, origin), block.x.array(), block)
        return out

    def information_root(self, coef: Floats, origin: Floats, free: Mask, block: Block) -> Root:
        """Formed on an orthonormal basis of the terms, so that collinear ones keep their digits."""
        scores, columns = block.scores(coef, origin), block.x.array()[:, free[0, 1:]]
        roots = np.sqrt(self.variances(lambda _: scores, block)).T
        basis, upper = np.linalg.qr(columns * roots)
        basis = np.divide(basis, roots, out=np.zeros(basis.shape), where=roots > 1e-50)
        values, vectors = np.linalg.eigh(_gram(scores, basis, block))
        rows = np.sqrt(values.clip(0))[:, None] * vectors.T @ upper
        return Root.of(np.pad(rows, ((0, 0), (int(free[0, 0]), 0))))

    def move_sizes(self, moves: Floats) -> Floats:
        """Two subsets' totals differ by that of so many swaps."""
        return 2 * self.most_events * np.abs(moves[0])  # type: ignore[no-any-return]

    def dual_change(
        self, anchor: Floats, scores: Floats, moves: Floats, block: Block
    ) -> DualChange:
        """As for a multinomial whose classes are a set's subsets. Rows that were certain at the
        anchor are the same in every subset that counts."""
        starts, (_, chances, products) = set_starts(block), _within(anchor, block, moves.T)
        doubtful = chances.min(axis=0) > NEGLIGIBLE
        events = np.add.reduceat(doubtful * chances[1], starts)
        swaps = np.rint(np.minimum(events, np.add.reduceat(doubtful, starts) - events))

        def ranges(values: Floats) -> Floats:
            highest = np.maximum.reduceat(np.where(doubtful, values, -np.inf), starts)
            lowest = np.minimum.reduceat(np.where(doubtful, values, np.inf), starts)
            return swaps * (highest - lowest).clip(0)  # type: ignore[no-any-return]

        drifts = ranges(scores[0] - anchor[0])
        if anchor is not scores:  # Subsets that were ruled out may since have taken a share.
            lost = np.where(chances[0] < chances[1], *self.chances(scores, block)) * ~doubtful
            drifts -= np.log(1 - np.add.reduceat(lost, starts).clip(max=1))
        variances = np.add.reduceat(products[:, 0] * moves[0], starts).clip(0)
        fall = (np.exp(drifts) * ranges(moves[0])).max(initial=0.0)
        return DualChange(float(variances @ np.expm1(drifts)), float(fall))

    # A row's pairs, with each row of the other class in its set, count as one.

    def pair_probabilities(self, scores: Floats, block: Block) -> Floats:
        first, second = self.chances(scores, block)
        wrong: Floats = np.where(block.codes, first, second)[None]
        return wrong

    def without_pairs(self, separated: Mask, block: Block) -> Block:
        shift = _RULED_OUT * separated * (2.0 * block.codes - 1)
        return replace(block, offset=block.with_offset(shift)[0])


def set_starts(block: Block) -> Indices:
    assert block.sets is not None
    return np.flatnonzero(np.r_[block.n_rows > 0, block.sets[1:] != block.sets[:-1]])


def _within(
    scores: Floats, block: Block, moves: Floats | None = None
) -> tuple[float, Floats, Floats]:
    """The log-likelihood, the classes' chances, and W·moves for moves that are rows × columns."""
    assert block.sets is not None
    moves = np.empty((block.n_rows, 0)) if moves is None else np.ascontiguousarray(moves).view()
    moves.flags.writeable = False  # Numba compiles apart for writable arrays.
    out, rows = np.empty(moves.shape), (block.codes, block.sets, optional(block.weight))
    return *conditional.within_sets(scores[0], *rows, moves, out), out


def _gram(scores: Floats, columns: Floats, block: Block) -> Floats:
    product = columns.T @ _within(scores, block, columns)[2]
    return (product + product.T) / 2
