"""A linear model's gaps as steps: their expected values, and the damping.

One gap, or several in a pattern that training often saw, has a regression of its own. Any other
pattern solves a small system for the factors, by Woodbury's identity.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from oddsmith.design.fills.conditional import GapPatterns
from oddsmith.glm import LogisticFit
from oddsmith.glm.damping import DAMPING, Damping
from oddsmith.models.model import Fit, Model, prior_shift
from oddsmith.storage.export.steps import Constant, Lookup, Named, Node, Sum, added, call
from oddsmith.storage.export.terms import Terms
from oddsmith.typedefs import Floats, Mask

_Estimate: TypeAlias = tuple[list[Node], Node]  # The unknown part of each score, and v.


def with_gaps(model: Model[Fit], terms: Terms, scores: list[Node]) -> list[Node]:
    """The scores, from those with the mean in each gap."""
    if model.encoding.schema.on_gap == "raise" and terms.inputs:
        gaps = Named("gaps", (added([terms.is_missing(name) for name in terms.inputs]),))
        return [call("unless", score, gaps) for score in scores]
    if (damping := damping_of(model)) is None:
        return scores
    return _damped(damping, terms, scores, prior_shift(model, len(scores)))


def damping_of(model: Model[Fit]) -> Damping | None:
    return model.fit.damping if isinstance(model.fit, LogisticFit) else None


def _damped(damping: Damping, terms: Terms, scores: Sequence[Node], shift: Floats) -> list[Node]:
    """The scores hold a decision's `shift`, which is not damped."""
    steps = _Steps(damping, terms)
    corrections, variance = steps.estimate()
    spread = Sum([Named("variance_from_gaps", (variance,))], np.array([DAMPING]), 1.0)
    divisor = Named("damping", (call("sqrt", spread),))
    out: list[Node] = []
    for score, correction, moved in zip(scores, corrections, shift.tolist(), strict=True):
        whole = Sum([score, Named("correction_for_gaps", (correction,))], np.ones(2), -moved)
        out.append(Sum([call("divide", whole, divisor)], np.ones(1), moved))
    return out


def _times(first: Node, second: Node) -> Node:
    return call("multiply", first, second)


@dataclass(frozen=True)
class _Steps:
    damping: Damping
    terms: Terms

    @cached_property
    def slopes(self) -> Floats:
        """What all classes share moves no probability."""
        return self.damping.family.centred(self.damping.coef)[:, 1:]

    @cached_property
    def missing(self) -> list[Node]:
        return [Named(f"gap_{name}", (self.terms.is_missing(name),)) for name in self.terms.inputs]

    @cached_property
    def count(self) -> Node:
        return Named("gaps", (added(self.missing),))

    @cached_property
    def unknown(self) -> list[Node]:
        """For each group of terms, 1 if it is unknown."""
        fills, found = self.damping.fills, list[Node]()
        for group in fills.groups:
            own = [self.missing[at] for at in np.flatnonzero(fills.touched[:, group[0]])]
            found.append(call("largest", *own) if len(own) > 1 else [*own, Constant(0.0)][0])
        return found

    @cached_property
    def deviations(self) -> list[Node]:
        """Each term, as the design holds it, less its mean."""
        terms, mean = self.terms, self.damping.fills.mean
        pairs = zip(terms.positions.tolist(), terms.numbers, strict=True)
        found = {at: call("subtract", step, mean[at]) for at, step in pairs}
        for level, span in terms.categories:
            shares = level.category.shares
            for code, at in enumerate(span, 1):
                values = np.r_[np.arange(len(shares)) == code, shares[code], shares[code]]
                found[at] = call("subtract", Lookup((level,), values), mean[at])
        return [found[at] for at in range(len(mean))]

    @cached_property
    def known(self) -> list[Node]:
        """The same, but 0 where it is unknown."""
        found = list(self.deviations)
        for group, unknown in zip(self.damping.fills.groups, self.unknown, strict=True):
            is_known = call("subtract", 1, unknown)
            for at in group.tolist():
                found[at] = _times(is_known, found[at])
        return found

    def estimate(self) -> _Estimate:
        """What to add to each score, and v."""
        fills, is_one = self.damping.fills, call("equal", self.count, 1)
        singles = self._regressions(np.eye(len(self.missing), dtype=bool))
        cases = [(is_one, self._mixed(list(zip(self.missing, singles, strict=True))))]
        for pattern, found in zip(fills.patterns, self._regressions(fills.patterns), strict=True):
            lead = Sum([*self.missing, self.count], np.r_[2.0 * pattern, -1])
            cases.append((call("equal", lead, pattern.sum()), found))
        has_gap = call("greater", self.count, 0)
        if len(self.missing) > 1:
            is_rare = call("subtract", has_gap, added([case for case, _ in cases]))
            cases.append((is_rare, self._by_factors()))
        held = [
            call("subtract", Sum(self.known, own), Sum(self.deviations, own)) for own in self.slopes
        ]
        return self._mixed([*cases, (has_gap, (held, Constant(0.0)))])

    def _mixed(self, cases: Sequence[tuple[Node, _Estimate]]) -> _Estimate:
        """The sum of those estimates whose flag is 1."""
        *parts, variance = (
            added([_times(flag, [*found, v][at]) for flag, (found, v) in cases])
            for at in range(len(self.slopes) + 1)
        )
        return parts, variance

    def _regressions(self, patterns: Mask) -> Iterator[_Estimate]:
        fills = self.damping.fills
        for pattern in patterns:
            gaps, parts = GapPatterns.of(pattern[:, None], fills.touched), list[Node]()
            for batch in gaps.batches:
                weights = batch.regressions(fills.precision)[0] * fills.inverse_scale
                weights[:, batch.terms[0]] = 0
                slopes = (self.slopes * fills.scale)[:, batch.terms[0]]
                if len(weights) < len(slopes):  # The classes share the filled terms.
                    terms = [Sum(self.known, own) for own in weights]
                    parts = [Sum(terms, own) for own in slopes]
                else:
                    parts = [Sum(self.known, own) for own in slopes @ weights]
            variance = gaps.variances(fills.precision, self.damping.slopes)[0]
            yield parts or [Constant(0.0)] * len(self.slopes), Constant(float(variance))

    def _by_factors(self) -> _Estimate:
        """With F the loadings and N the noise, the factors have the precision A = I + FᵀN⁻¹F and
        the mean A⁻¹FᵀN⁻¹z, both over the known terms."""
        fills, slopes = self.damping.fills, self.slopes * self.damping.fills.scale
        (loadings, noise), size = fills.factors, fills.factors.loadings.shape[1]
        weighted = np.linalg.solve(noise, loadings)
        members = np.array([np.isin(range(len(noise)), group) for group in fills.groups], float)
        known = [call("subtract", 1, unknown) for unknown in self.unknown]
        # The lower triangle of A, then a row for the right-hand side, and one for each score.
        rows: list[list[Node]] = [
            [
                Sum(known, members @ (loadings[:, i] * weighted[:, j]), float(i == j))
                for j in range(i + 1)
            ]
            for i in range(size)
        ]
        rows.append([Sum(self.known, own * fills.inverse_scale) for own in weighted.T])
        rows += [[Sum(self.unknown, members @ (own * f)) for f in loadings.T] for own in slopes]
        for i in range(size):  # Gaussian elimination.
            for row in rows[i + 1 :]:
                for j in range(i + 1, len(row)):
                    change = call("divide", _times(row[i], rows[j][i]), rows[i][i])
                    row[j] = call("subtract", row[j], change)

        def form(first: list[Node], second: list[Node]) -> Node:
            products = (_times(a, b) for a, b in zip(first, second, strict=True))
            return added([call("divide", step, rows[i][i]) for i, step in enumerate(products)])

        own_noise = Sum(self.unknown, members @ (slopes @ noise * slopes).sum(axis=0))
        variances = [own_noise, *(form(row, row) for row in rows[size + 1 :])]
        variance = Sum(variances, np.full(len(variances), self.damping.pair_share))
        return [form(row, rows[size]) for row in rows[size + 1 :]], variance
