"""The steps that integrate gaps out of a Gaussian model, for the patterns that an export covers.

A row is first scored with whatever stands in its gaps M. With P a class's precision and
g = (P·d)_M, its squared distance is then too long by gᵀP_MM⁻¹g, and its log determinant too small
by log |P_MM|. Under a shared covariance, what differs by class is linear in g.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oddsmith.errors import counted
from oddsmith.gaussian import GaussianFit
from oddsmith.gaussian.covariance import Diagonal
from oddsmith.matrix.block import Block
from oddsmith.models.model import Fit, Model
from oddsmith.models.score_form import Tails
from oddsmith.storage.export.reshaped import log_distance
from oddsmith.storage.export.steps import Constant, Lookup, Named, Node, Position, Sum, added, call
from oddsmith.storage.export.terms import Terms
from oddsmith.typedefs import Floats, Indices, Mask

MOST_WEIGHTS = 100_000  # That gaps may add.
_MOST_COLUMNS = 1_500  # Of one stage of a query, which PostgreSQL can hold.
_FIRST_PATTERNS = 32  # The commonest come before single gaps that training never saw.
_MOST_CANCELLED = 1e6  # The ratio by which a correction may exceed the result.


class _Pattern(NamedTuple):
    columns: tuple[int, ...]
    terms: Indices
    inverses: Floats  # P_MM⁻¹, for each precision.


@dataclass(frozen=True)
class Coverage:
    """The patterns of gaps that an export scores."""

    fit: GaussianFit
    names: Sequence[str]  # Of the raw columns.
    hidden: dict[int, Indices]  # For each raw column that counts, the terms that its gap hides.

    @classmethod
    def of(cls, model: Model[Fit]) -> Self | None:
        """None if the export scores every row as it stands."""
        if not isinstance(fit := model.fit, GaussianFit) or fit.touched is None:
            return None
        counts = fit.normals.variances > 0
        hidden = {at: terms[counts[terms]] for at, terms in enumerate(fit.touched)}
        hidden = {at: terms for at, terms in hidden.items() if len(terms)}
        return cls(fit, model.encoding.schema.column_names, hidden) if hidden else None

    def covers(self, block: Block) -> Mask:
        if block.missing is None:
            return np.ones(block.n_rows, bool)
        known, columns = {(), *(p.columns for p in self.patterns)}, np.array([*self.hidden])
        found, places = np.unique(block.missing[columns].T, axis=0, return_inverse=True)
        return np.array([tuple(columns[row].tolist()) in known for row in found], bool)[places]

    @property
    def note(self) -> str:
        """Which rows get no score, if any."""
        n_columns, n_single = len(self.hidden), sum(len(p.columns) == 1 for p in self.patterns)
        if len(self.patterns) + 1 == 2**n_columns:
            return ""
        share = "any one column" if n_single == n_columns else f"one of {n_single:,} of the columns"
        kinds = [f"a gap in {share}"] * bool(n_single)
        if several := len(self.patterns) - n_single:
            kinds.append(f"{counted(several, 'pattern')} of several gaps that training had")
        return (
            f"The export scores complete rows{', and those with ' * bool(kinds)}"
            f"{' or '.join(kinds)}. A row with other gaps gets NULL (NaN in ONNX). For an export "
            'that scores every row, fit with missing="indicator" (--missing indicator).'
        )

    @cached_property
    def patterns(self) -> list[_Pattern]:
        """As many as there is room for, the likeliest first."""
        fit, normals, out = self.fit, self.fit.normals, []
        n_terms, n_matrices = len(normals.variances), max(len(normals.own), 1)
        length = 1 if fit.moments.form is Diagonal else n_terms
        n_effects = len(fit.priors) if normals.shared.terms.any() and len(fit.priors) > 2 else 1
        weights, columns = MOST_WEIGHTS, _MOST_COLUMNS - (n_effects + 1) * len(self.hidden)
        used = np.zeros(n_terms, bool)
        for pattern in dict.fromkeys(self._candidates()):
            terms = np.unique(np.concatenate([self.hidden[at] for at in pattern]))
            new, size = n_matrices * np.count_nonzero(~used[terms]), len(terms)
            cost = new * length + len(fit.priors) * (size + 1) + n_matrices * size * (size + 1) // 2
            if cost <= weights and new <= columns and (found := self._inverses(terms)) is not None:
                weights, columns, used[terms] = weights - int(cost), columns - int(new), True
                out.append(_Pattern(pattern, terms, found))
        return out

    def _candidates(self) -> Iterator[tuple[int, ...]]:
        seen: list[tuple[int, ...]] = []
        if self.fit.gaps is not None:
            columns = np.array([*self.hidden])
            masks = self.fit.gaps.patterns.missing(len(self.names))[columns].T
            seen = [tuple(columns[mask].tolist()) for mask in masks if mask.any()]
        yield from seen[:_FIRST_PATTERNS]
        yield from ((column,) for column in self.hidden)
        yield from seen[_FIRST_PATTERNS:]

    def precision(self, terms: Indices) -> Floats:
        """These rows of each precision."""
        normals = self.fit.normals
        unit = np.zeros((len(terms), len(normals.variances)))
        unit[np.arange(len(terms)), terms] = 1
        shared = normals.shared.solve(unit)
        return np.array([shared + own.solve(unit) for own in normals.own] or [shared])

    def _inverses(self, terms: Indices) -> Floats | None:
        """None where columns are so nearly collinear that the steps would lose their digits."""
        blocks = self.precision(terms)[..., terms]
        diagonals = blocks.diagonal(axis1=1, axis2=2)
        area = np.sqrt(diagonals[:, None] * diagonals[..., None])
        excess = (diagonals * self.fit.moments.overall_variances[terms]).max()
        if np.linalg.eigvalsh(blocks / area).min() * _MOST_CANCELLED < 1:
            return None
        if (self.fit.normals.own or self.fit.score_form.tails) and excess > _MOST_CANCELLED:
            return None
        inverses: Floats = np.linalg.inv(blocks / area) / area
        return inverses


class MarginalSteps:
    """What each of a score's parts changes by, as steps. Complete rows change by nothing."""

    def __init__(self, coverage: Coverage, terms: Terms) -> None:
        self.coverage, self.terms, self.normals = coverage, terms, coverage.fit.normals
        count, self.temperature = len(coverage.hidden), coverage.fit.settings.temperature
        # Where a bit for each column would overflow, random weights collide under once in 1e9.
        random = np.random.default_rng(0).integers(1, 2**52 // count, count)
        weights = (2 ** np.arange(count) if count <= 52 else random).astype(np.float64)
        codes = dict(zip(coverage.hidden, weights, strict=True))
        keys = [sum(codes[column] for column in pattern.columns) for pattern in coverage.patterns]
        key = Sum([terms.is_missing(coverage.names[column]) for column in codes], weights)
        found = Position((Named("gaps", (key,)),), np.array([*keys, 0.0]))
        self.found = Named("gap_pattern", (found,))
        self.position = call("fill", self.found, len(keys))
        self._pulls: dict[tuple[int, int], Node] = {}

    def normal_scores(self, scores: Sequence[Node]) -> list[Node]:
        out, power = [], self.temperature
        for k, score in enumerate(scores):
            change = self._score(k if len(scores) > 1 else None)
            change = added([change, self._log_peak(k)]) if self.normals.own else change
            change = Named(f"for_gaps_{k}" if len(scores) > 1 else "for_gaps", (change,))
            out.append(self._covered(Sum([score, change], np.array([1, power]))))
        return out

    def tailed_scores(self, tails: Tails, common: Node, scores: Sequence[Node]) -> list[Node]:
        """Student's t in fewer terms has the same degrees of freedom, and a lesser exponent."""
        out, power = [], self.temperature
        lacking = self._by_pattern([len(pattern.terms) for pattern in self.coverage.patterns])
        weight = Sum([lacking], np.array([-power / 2]), tails.weight)
        common = common if self.normals.own else added([common, self._half_square(0)])
        for k, score in enumerate(scores):
            decay = call("multiply", weight, log_distance(tails, [common, score, self._score(k)]))
            total = Sum([decay, self._log_peak(k)], np.array([-1, power]), tails.constants[k])
            out.append(self._covered(total))
        return out

    def _covered(self, score: Node) -> Node:
        return call("provided", score, self.found)

    def _log_peak(self, position: int) -> Node:
        """Of a class's own covariance, up to what is the same for all classes."""
        patterns = self.coverage.patterns if self.normals.own else []
        logs = [0.5 * np.linalg.slogdet(pattern.inverses[position])[1] for pattern in patterns]
        return self._by_pattern(logs)

    def _score(self, position: int | None) -> Node:
        """Of −½·a class's distance, less what all classes share. None stands for the log-odds."""
        if self.normals.own and position is not None:
            return self._half_square(position)
        slopes, patterns = self.normals.shared_coef[:, 1:], self.coverage.patterns
        signs = [(-1, 0), (1, 1)] if position is None else [(1, position)]
        table: dict[int, Floats] = {}
        gains = np.zeros(len(patterns))
        for at, (_, terms, (inverse,)) in enumerate(patterns):
            for sign, k in signs:
                moves = inverse @ slopes[k, terms]
                gains[at] += 0.5 * sign * slopes[k, terms] @ moves
                for term, move in zip(terms.tolist(), moves, strict=True):
                    table.setdefault(term, np.zeros(len(patterns)))[at] -= sign * move
        return added([self._by_pattern(gains), *self._products(0, table)])

    def _half_square(self, position: int) -> Node:
        patterns = self.coverage.patterns
        tables: dict[int, dict[int, Floats]] = {}
        for at, (_, terms, inverses) in enumerate(patterns):
            for a, b in zip(*np.tril_indices(len(terms)), strict=True):
                if value := inverses[position, a, b] / (1 + (a == b)):
                    table = tables.setdefault(int(terms[a]), {})
                    table.setdefault(int(terms[b]), np.zeros(len(patterns)))[at] = value
        sums = {term: added(self._products(position, table)) for term, table in tables.items()}
        return added([call("multiply", v, self._pull(position, term)) for term, v in sums.items()])

    def _products(self, position: int, table: dict[int, Floats]) -> list[Node]:
        pairs = ((self._by_pattern(v), self._pull(position, term)) for term, v in table.items())
        return [call("multiply", *pair) for pair in pairs]

    def _pull(self, position: int, term: int) -> Node:
        """One entry of g."""
        if (position, term) not in self._pulls:
            normals, row = self.normals, self.coverage.precision(np.array([term]))[position, 0]
            centre = normals.means[position] if normals.own else normals.moments.centre
            self._pulls[position, term] = self.terms.sum(row, centre)
        return self._pulls[position, term]

    def _by_pattern(self, values: Sequence[float] | Floats) -> Node:
        return Lookup((self.position,), np.r_[values, 0.0]) if len(values) else Constant(0.0)
