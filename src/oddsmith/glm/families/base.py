"""`Family`: all that the solvers know of a likelihood.

A row's log-likelihood is concave in its scores η = coef·x, and at most 0. With r = ∂ℓ/∂η its
residuals and W = −∂²ℓ/∂η² its curvature, both weighted,

    ∇ℓ = Σ r ⊗ x        −∇²ℓ = Σ W ⊗ x·xᵀ   (the observed information)

Coefficients are predictors × (1 + terms), and scores are predictors × rows.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oddsmith.errors import ParameterError
from oddsmith.kernels.logit import NEGLIGIBLE
from oddsmith.linalg import Root
from oddsmith.matrix.basis import runs, written_out
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Rows, remembered
from oddsmith.matrix.sparse import Sparse
from oddsmith.typedefs import Floats, Mask

if TYPE_CHECKING:
    from oddsmith.glm.families.logit import Logit

PerBlock = Callable[[Block], Floats]

_MOST_REMEMBERED = 1 << 25  # Curvature weights, beyond one a row.


class ValueAndGrad(NamedTuple):
    loglik: float
    gradient: Floats

    def __add__(self, other: "ValueAndGrad") -> "ValueAndGrad":  # type: ignore[override]
        return ValueAndGrad(self.loglik + other.loglik, self.gradient + other.gradient)


class DualChange(NamedTuple):
    """Twice the duality gap is at most (Newton decrement + `excess`) / (1 − `fall`)."""

    excess: float
    fall: float

    def __add__(self, other: "DualChange") -> "DualChange":  # type: ignore[override]
        return DualChange(self.excess + other.excess, float(np.maximum(self.fall, other.fall)))


class Family(ABC):
    """A family of one predictor, which rises with the second of two classes, needs only the
    abstract methods. Any other overrides the rest too, as `Multinomial` does."""

    n_predictors = 1
    n_reference = 0  # Leading predictors that are held at 0, as only differences from them matter.
    # Whether a move changes the logarithms of r and W by at most its size, which spares the
    # acceptance check reading rows. Bach (2010), Self-concordant analysis for logistic regression.
    is_self_concordant = False
    has_odds = False  # Whether the slopes are log odds ratios.
    shares_slopes = False  # Whether only the last predictor has slopes, which serve every class.
    couples_rows = False  # Whether a row's likelihood depends on the others of its matched set.

    @abstractmethod
    def null_intercepts(self, class_weights: Floats) -> Floats:
        """The intercepts that give the class shares."""

    @abstractmethod
    def probabilities(self, scores: Floats) -> Floats:
        """Classes × rows."""

    @abstractmethod
    def to_residuals(self, scores: Floats, block: Block) -> float:
        """Overwrite scores with r, and return the log-likelihood."""

    @abstractmethod
    def to_curvature(self, scores: Floats, block: Block) -> Floats:
        """The curvature weights: W itself, or what the methods below need to make it. It may
        overwrite the scores."""

    def log_posteriors(self, scores: Floats) -> Floats:
        """Scores in the form of `Scorer.scores`."""
        return np.log(np.maximum(self.probabilities(scores), 1e-300))

    def as_logit(self) -> "Logit":
        """For the work that holds only under the canonical link."""
        raise self.refusal()

    def with_odds(self) -> "Family":
        """For the work that reads the slopes as log odds ratios."""
        if not self.has_odds:
            raise self.refusal()
        return self

    def refusal(self) -> ParameterError:
        """Why the family lacks what was asked of it."""
        return ParameterError(f"This needs the logit link, which {type(self).__name__} lacks.")

    def event_sign(self, event: int) -> float:  # noqa: ARG002
        """−1 where the estimates speak of the class that is not the event."""
        return 1.0

    # What inference on probabilities needs.

    @property
    def by_class(self) -> bool:
        """Whether the methods below speak of every class, and not only of the second of two."""
        return bool(self.n_reference or self.shares_slopes)

    def log_odds(self, _scores: Floats, _covariances: Floats, /) -> tuple[Floats, Floats]:
        """Those of each class against the rest, and their variances by the delta method. Here the
        rows come first: scores are rows × predictors."""
        raise self.refusal()

    def probability_sums(self, _scores: Floats, _origin: Floats, _block: Block, /) -> Floats:
        """For each class, Σ w·p followed by its flattened gradient."""
        raise self.refusal()

    def probability_slopes(
        self, _scores: Floats, _shift: Floats, _origin: Floats, _block: Block, /
    ) -> Floats:
        """The derivative of `probability_sums`, as the scores move along `shift`."""
        raise self.refusal()

    # The layout of the coefficients.

    @property
    def n_sloped(self) -> int:
        """How many predictors have slopes."""
        return 1 if self.shares_slopes else self.n_predictors

    def estimated(self, size: int) -> Mask:
        """Predictors × `size`: the coefficients that the family has. The others stay at 0."""
        return np.ones((self.n_predictors, size), bool)

    def centred(self, coef: Floats) -> Floats:
        """Of the coefficients that give the same probabilities, those of least norm."""
        return coef

    def against_reference(self, coef: Floats) -> Floats:
        """Of the same, those that are 0 on the reference."""
        return coef

    def with_reference(self, gradient: Floats) -> Floats:
        """A gradient over every predictor, from one that is 0 on the reference."""
        return gradient

    def contrasts(self, by_class: Floats) -> Floats:
        """The move of the predictors that favours each class by so much."""
        return by_class[1:] - by_class[:1]

    # Derivatives.

    def value_and_grad(self, coef: Floats, origin: Floats, block: Block) -> ValueAndGrad:
        scores = block.scores(coef, origin)
        loglik = self.to_residuals(scores, block)
        return ValueAndGrad(loglik, block.x.rmatvec(scores, origin))

    def curvature(self, coef: Floats, origin: Floats, block: Block) -> Floats:
        return self.to_curvature(block.scores(coef, origin), block)

    def curvature_of(self, rows: Rows, coef: Floats, origin: Floats) -> PerBlock:
        """`curvature` for the blocks of `rows`, computed once unless there is too much to keep."""
        compute = partial(self.curvature, coef, origin)
        too_many = (self.n_predictors - 1) * rows.n_rows > _MOST_REMEMBERED
        return compute if too_many else remembered(rows, compute)

    def variances(self, curvature_of: PerBlock, block: Block) -> Floats:
        """The diagonal of W, as predictors × rows."""
        return curvature_of(block)

    def curvature_times(self, moves: Floats, curvature: Floats, _block: Block, /) -> Floats:
        """Overwrite moves of the scores with W·moves."""
        moves *= curvature
        return moves

    def loadings(self, curvature: Floats, _block: Block, /) -> Floats:
        """Vectors whose outer products sum to W, as vectors × predictors × rows."""
        return np.sqrt(curvature)[None]

    def information(self, rows: Rows, coef: Floats, origin: Floats, rough: bool = False) -> Floats:
        """−∇²ℓ, over the flattened coefficients. A `rough` one may be formed in float32."""
        return self.unpacked(rows.sum(partial(self.packed_information, coef, origin, rough)))

    def packed_information(self, coef: Floats, origin: Floats, rough: bool, block: Block) -> Floats:
        return block.x.sandwich(self.curvature(coef, origin, block)[0], origin, rough=rough)

    def unpacked(self, packed: Floats) -> Floats:
        """A matrix over the flattened coefficients, from the form in which blocks add it up."""
        return packed

    def information_times(
        self, vector: Floats, curvature_of: PerBlock, origin: Floats, block: Block
    ) -> Floats:
        """−∇²ℓ·vector, without forming the matrix."""
        curvature, x = curvature_of(block), block.x
        if self.n_predictors == 1 and isinstance(x, Sparse):
            return x.sandwich_matvec(curvature[0], origin, vector[0])[None]
        return x.rmatvec(self.curvature_times(x.matvec(vector, origin), curvature, block), origin)

    def information_root(self, coef: Floats, origin: Floats, free: Mask, block: Block) -> Root:
        """The QR factor whose square is −∇²ℓ over the free coefficients."""
        return kronecker_root(
            block, lambda run: self.loadings(self.curvature(coef, origin, run), run), origin, free
        )

    def intercept_information(self, curvature_of: PerBlock, block: Block) -> Floats:
        """Σ W."""
        return np.full((1, 1), curvature_of(block).sum())

    def intercept_change(self, step: Floats, curvature: Floats, block: Block) -> Floats:
        """W·step, for a step of the intercepts."""
        return self.curvature_times(step[:, None].repeat(block.n_rows, 1), curvature, block)

    # Bounds for the acceptance check; see `certificate`.

    def move_sizes(self, moves: Floats) -> Floats:
        """For each column of moves of the scores, the most that it changes any margin."""
        return np.abs(moves[0])  # type: ignore[no-any-return]

    def largest_move(self, change: Floats, reach: Floats, _at: Floats | None, /) -> float:
        """The most that a change of the coefficients, to or from `at`, can alter any row's log
        curvature. `reach` is the largest size of each column."""
        return float(self.move_sizes(change).dot(reach)) if self.is_self_concordant else math.inf

    def dual_change(
        self, anchor: Floats, scores: Floats, moves: Floats, block: Block
    ) -> DualChange:
        """Price the dual point r − W₀·moves, where W₀ is the curvature at the `anchor` scores.

        If W stays above ρ·W ≥ W/2 over twice the move t = W₀·moves/W, the residual reaches that
        point on the way, at a cost of at most W·t²/2ρ. Only the far end is tried, which is enough
        where W has a single peak or none.
        """
        earlier, now = (self.to_curvature(at.copy(), block) for at in (anchor, scores))
        ratios = earlier * (earlier > NEGLIGIBLE) / np.maximum(now, 1e-300)
        ahead = self.to_curvature(scores + 2 * ratios * moves, block)
        kept = float(np.min(ahead / now, where=ratios > 0, initial=1.0))
        excess = float((earlier * moves**2 * np.maximum(ratios - 1, 0)).sum())
        return DualChange(excess, 1 - kept if kept >= 0.5 else np.inf)

    def scaling_cost(self, coef: Floats, origin: Floats, block: Block) -> float:  # noqa: ARG002
        """A c such that shrinking the residuals by a share s adds at most c·s² to the gap."""
        return np.inf

    # A row and a wrong class make a pair; see `separation`. Pairs are laid out as scores are.

    def margins(self, coef: Floats, origin: Floats, block: Block) -> Floats:
        """How far the row's own class leads in each pair, with no offset."""
        scores = block.x.matvec(coef, origin)
        scores *= 2 * block.codes - 1
        return scores

    def least_margins(self, coef: Floats, origin: Floats, block: Block) -> Floats:
        """That of each row."""
        least: Floats = self.margins(coef, origin, block)[0]
        return least

    def pair_probabilities(self, scores: Floats, block: Block) -> Floats:
        """That of the wrong class in each pair."""
        first, second = self.probabilities(scores)
        wrong: Floats = np.where(block.codes, first, second)[None]
        return wrong

    def pair_sums(
        self, weights_of: PerBlock, origin: Floats, block: Block
    ) -> tuple[Floats, Floats]:
        """Σ u·a·aᵀ, packed, and Σ u·a, where u weighs a pair and aᵀ·coef is its margin."""
        weights, x = weights_of(block), block.x
        return x.sandwich(weights[0], origin), x.rmatvec(weights * (2.0 * block.codes - 1), origin)

    def pair_loadings(self, weights_of: PerBlock, block: Block) -> Floats:
        """As `loadings`, for Σ u·a·aᵀ."""
        return np.sqrt(weights_of(block))[None]

    def moves_against(self, lacking: Mask) -> Floats:
        """Moves × predictors: a basis of those that separate rows which lack these classes."""
        return self.against_reference(self.contrasts(-np.eye(len(lacking))[:, lacking])).T

    def without_pairs(self, separated: Mask, block: Block) -> Block:
        """The rows with the wrong class of these pairs ruled out."""
        return replace(block, weight=block.weights() * ~separated[0])


def kronecker_root(block: Block, loadings_of: PerBlock, origin: Floats, free: Mask) -> Root:
    """The QR factor of the vectors loading ⊗ x, over the free coefficients."""
    (predictors, terms), root = np.nonzero(free), None
    for run in runs(block, len(free) * len(terms), shortest=4 * len(terms) // len(free) + 1):
        vectors = loadings_of(run)[:, predictors] * written_out(run, origin).T[terms]
        stacked = np.hstack(list(vectors)).T
        part = Root.of(stacked[stacked.any(axis=1)])
        root = part if root is None else root + part
    assert root is not None
    return root
