"""The search for the global maximum of Firth's objective, which need not be concave.

Let N = xᵀI⁻¹x be the variance of a row's log-odds at β₀. As log det is concave,

    f(β) ≤ ℓ(β) + ½·Σ w·N·p(1 − p) + a constant,

with equality at β₀, and this bound is concave if no N is above 2. A stationary point is then the
global maximum, under linear constraints too. So other maxima come from rows with a larger N, such
as far-out ones. The penalty rewards such a row for lying near the boundary, and each maximum holds
other rows there. The search draws them to the boundary or releases them, and ascends from there.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from oddsmith.compat import matvec
from oddsmith.glm.firth_objective import Batch, FirthObjective
from oddsmith.glm.problem import Problem
from oddsmith.matrix.basis import runs, written_out
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.typedefs import Floats, Indices, Mask

GLOBAL = 2.0  # The largest N that proves a maximum global.
MOST_RESTARTS = 10
BATCH_CELLS = 1 << 21
_HIGHER = 1e-4  # A smaller rise is no other maximum.
_SMALL_WORK = 2e7  # Rows × coefficients³. A larger model gets fewer starts.
_CANDIDATES = 400  # Rows.
_ALIKE = 0.9  # A correlation of two rows' log-odds.
_NUDGE, _FELT = 4.0, 0.3  # Log-odds.
_FARTHEST, _GONE = 10.0, 40.0  # Log-odds: one step's limit, for the rows that are not gone.
_MOST_STEPS = 40
_SETTLED = 1e-3  # A Newton decrement.
_HOPE = 30.0  # An ascent goes on while this many times its Newton decrement would win.


@dataclass(frozen=True)
class Multistart:
    problem: Problem
    firth: FirthObjective
    estimate: Floats
    at_estimate: Batch

    def is_in_doubt(self, uncertainty: float, whiteners: Floats) -> bool:
        """Whether to search from any of some points, whose largest N is `uncertainty`.

        A level with one class has an N just above 2, but no other row contests its term.
        """
        if not uncertainty > GLOBAL:
            return False
        if self._is_small and self.at_estimate.uncertainty > 2 * GLOBAL:
            return True
        return not self.firth.largest_variance(whiteners * self._numbers) <= 1

    @np.errstate(all="ignore")
    def higher(self, coefs: Floats, contrasts: Floats) -> dict[int, Floats]:
        """By their positions, for some rows of `coefs`, a higher point at which that row's
        `contrasts` (points × any number × coefficients) have the same values."""
        found = self._ascents(coefs, contrasts, _HIGHER)
        return {at: points[values.argmax(), None] for at, points, values in found if len(values)}

    @np.errstate(all="ignore")
    def rivals(self, depth: float) -> list[tuple[Floats, float]]:
        """Points at or near other maxima, at most `depth` below the estimate, with their values."""
        found = self._ascents(self.estimate, np.empty((1, 0, self.estimate.size)), -depth)
        return [pair for _, points, values in found for pair in zip(points, values, strict=True)]

    def _ascents(
        self, coefs: Floats, contrasts: Floats, least_rise: float
    ) -> Iterator[tuple[int, Floats, Floats]]:
        """For each point that is in doubt: its position, and the ends of the ascents that rise by
        enough, with their values."""
        values, _, whiteners, uncertainty = self.firth.batch(coefs)
        if not self.is_in_doubt(uncertainty, whiteners):
            return
        size = coefs.shape[1]
        at_once = max(BATCH_CELLS // (4 * self._count * size * max(size, _CANDIDATES)), 1)
        for some in np.split(np.arange(len(coefs)), range(at_once, len(coefs), at_once)):
            some = some[_variances(self._candidates[:, :-1], whiteners[some]).max(axis=1) > GLOBAL]
            if len(some):
                moves = self._departures(coefs[some], whiteners[some], contrasts[some])
                each = some.repeat(moves.shape[1])
                starts, bars = coefs[each] + np.concatenate(moves), values[each] + least_rise
                ends, reached = self._ascend(starts, contrasts[each], bars)
                for at in some.tolist():
                    high = (each == at) & (reached > bars)
                    yield at, ends[high], reached[high]

    @property
    def _is_small(self) -> bool:
        return self.problem.n_rows * self.estimate.size**3 <= _SMALL_WORK

    @property
    def _count(self) -> int:
        """The rows to release; twice as many are drawn. More terms allow more maxima."""
        return min(self.estimate.size + 1, 12) if self._is_small else 2

    @cached_property
    def _numbers(self) -> Mask:
        """The coefficients that are not those of indicators."""
        varied = self.problem.rows.sum(partial(_weight_between, self.problem.bounds)) > 0
        varied[self.problem.indicators] = False  # Even if imputing adds a third value.
        return np.append(True, varied)

    @cached_property
    def _candidates(self) -> Floats:
        """Rows that starts are made from, as the constant, the terms and the offset. Those of the
        first class are negated, so that a score is a margin."""
        thin = partial(_thinned, self.estimate[0], self.at_estimate.whiteners)
        parts = self.problem.rows.map(partial(_block_candidates, thin, self.problem.origin))
        return thin(np.concatenate(list(parts)))

    def _departures(self, coefs: Floats, whiteners: Floats, contrasts: Floats) -> Floats:
        """Moves to the starts, as points × starts × coefficients."""
        design, offset = self._candidates[:, :-1], self._candidates[:, -1]
        scores, variances = coefs @ design.T + offset, _variances(design, whiteners)
        conditional, count = _conditioned(contrasts, whiteners), self._count
        whitened = design @ conditional.mT
        leverages = variances / (2 + 2 * np.cosh(scores))
        is_contested = (_variances(design * self._numbers, whiteners) > 1) & (leverages > 1e-5)
        drawn = _unlike(whitened, variances - 4 * leverages, 2 * count)
        held = _unlike(whitened, np.tanh(leverages) + is_contested, count)
        at, conditional = np.arange(len(coefs))[:, None], conditional[:, None]
        draws = _unit_moves(conditional, design[drawn]) * -scores[at, drawn, None]
        nudges = _NUDGE * _unit_moves(conditional, design[held])
        # A far-out row is released by a move so long that ordinary rows feel it. Its direction is
        # taken after a nudge, where the row has too little weight to drag them along.
        nudged = self.firth.batch(np.concatenate(coefs[:, None] + 2 * nudges)).whiteners
        releases = _unit_moves(
            _conditioned(contrasts.repeat(count, 0), nudged), design[held.ravel()]
        )
        releases *= _FELT / _typical_small(np.abs(releases @ design.T))[:, None]
        moves = [draws, releases.reshape(nudges.shape)]
        if self._is_small:
            scalings = np.stack([-coefs, 3 * coefs, 4 * self.estimate - coefs], axis=1)
            for contrast in contrasts.swapaxes(0, 1)[:, :, None]:
                scalings -= (scalings @ contrast.mT) * _unit_moves(whiteners[:, None], contrast)
                whiteners = _conditioned(contrast, whiteners)
            moves += [nudges, scalings]
        return np.hstack(moves)

    def _ascend(self, coefs: Floats, contrasts: Floats, bars: Floats) -> tuple[Floats, Floats]:
        """Fisher scoring from all starts at once, each with a step that shrinks when it fails."""
        values, moves, decrements = self._scoring(coefs, contrasts)
        lengths = np.ones(len(coefs))
        for _ in range(_MOST_STEPS):
            hopeful = (decrements > _SETTLED) & (values + _HOPE * decrements > bars)
            if not len(active := (hopeful & (lengths > 1e-3)).nonzero()[0]):
                break
            trials = coefs[active] + lengths[active, None] * moves[active]
            found = self._scoring(trials, contrasts[active])
            rose = found[0] > values[active]
            for old, new in zip((coefs, values, moves, decrements), (trials, *found), strict=True):
                old[active[rose]] = new[rose]
            lengths[active] = np.minimum(lengths[active] * np.where(rose, 1.5, 1 / 3), 1.5)
        return coefs, values

    def _scoring(self, coefs: Floats, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        """Each point's value, its next move, and its Newton decrement."""
        values, gradients, whiteners, _ = self.firth.batch(coefs)
        whiteners, design = _conditioned(contrasts, whiteners), self._candidates[:, :-1]
        slopes = matvec(whiteners, gradients)
        moves = matvec(whiteners.mT, slopes)
        reach = np.abs(moves @ design.T) * (np.abs(coefs @ design.T) < _GONE) / _FARTHEST
        moves /= reach.max(axis=1, keepdims=True, initial=1.0)
        return np.where(np.isfinite(values), values, -np.inf), moves, np.vecdot(slopes, slopes)


def _conditioned(contrasts: Floats, whiteners: Floats) -> Floats:
    """The whiteners of the covariances that are left when each point's contrasts are known."""
    for contrast in contrasts.swapaxes(0, 1)[..., None]:
        normal = whiteners @ contrast
        whiteners = whiteners - normal * (normal.mT @ whiteners / (normal.mT @ normal))
    return whiteners


def _unit_moves(whiteners: Floats, rows: Floats) -> Floats:
    """The shortest moves, in standard errors, that raise these rows' log-odds by 1."""
    whitened = matvec(whiteners, rows)
    moves: Floats = matvec(whiteners.mT, whitened) / np.vecdot(whitened, whitened)[..., None]
    return moves


def _typical_small(sizes: Floats) -> Floats:
    """Along the last axis, the geometric mean of the sizes that are far below 1."""
    is_small = (sizes > 0) & (sizes < 0.2)
    means: Floats = np.exp(np.log(sizes).sum(axis=-1, where=is_small) / is_small.sum(axis=-1))
    return means


def _variances(design: Floats, whiteners: Floats) -> Floats:
    whitened = design @ whiteners.mT
    variances: Floats = np.vecdot(whitened, whitened)
    return variances


def _unlike(whitened: Floats, merits: Floats, count: int) -> Indices:
    """For each point, the rows of most merit, passing over those that move with an earlier one."""
    directions, chosen = whitened / np.linalg.norm(whitened, axis=2, keepdims=True), []
    for _ in range(count):
        chosen.append(np.nan_to_num(merits, nan=-np.inf).argmax(axis=1))
        correlations = matvec(directions, directions[np.arange(len(merits)), chosen[-1]])
        merits = np.where(np.abs(correlations) > _ALIKE, -np.inf, merits)
    return np.stack(chosen, axis=1)


def _weight_between(bounds: Bounds, block: Block) -> Floats:
    """For each term, the weight of the rows that hold neither of its bounds."""
    total = np.zeros(len(bounds.low))
    for run in runs(block, len(total) + 1):
        x = run.x.array()
        total += run.weights() @ ((x > bounds.low) & (x < bounds.high))
    return total


def _block_candidates(thin: Callable[[Floats], Floats], origin: Floats, block: Block) -> Floats:
    tables = []
    for run in runs(block, len(origin) + 2, shortest=10 * _CANDIDATES):
        offset = np.zeros(run.n_rows) if run.offset is None else run.offset
        table = np.column_stack([written_out(run, origin), offset])
        table *= 2.0 * run.codes[:, None] - 1
        tables.append(thin(table[run.weights() > 0]))
    return thin(np.concatenate(tables))


@np.errstate(over="ignore")
def _thinned(coef: Floats, whitener: Floats, table: Floats) -> Floats:
    """All of the rows with the largest N or leverage, and ever fewer of the others."""
    if len(table) <= _CANDIDATES:
        return table
    variances = _variances(table[:, :-1], whitener)[0]
    order = np.argsort([-variances, -variances / np.cosh(table @ np.append(coef, 1))])
    ranks = np.geomspace(1, len(table), _CANDIDATES // 2).astype(np.intp) - 1
    return table.take(np.unique(order[:, ranks]), axis=0)
