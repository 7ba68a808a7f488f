"""Terms that are combinations of others, in rows with gaps.

A scatter that is nearly singular proposes a combination. It is judged on the rows that have all of
its terms, from a root of their scatter, as complete data is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from oddsmith.compat import solve_triangular
from oddsmith.gaussian.covariance import Full, SquareRoot
from oddsmith.gaussian.gathering import block_moments
from oddsmith.gaussian.moments import Moments, Plan
from oddsmith.gaussian.patterns import Touched, unknown_terms
from oddsmith.gaussian.roots import as_root
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Rows, Sums
from oddsmith.typedefs import Floats, Indices

_NEARLY = 1e-5  # The share of a term's variance, left by earlier terms, that raises a suspicion.
_INVOLVED = 1e-3  # The standardised slope from which a term is part of a combination.

Aliases = dict[int, tuple[Floats, float]]  # A term's slopes on all terms, and its intercept.


@dataclass(frozen=True)
class Judge:
    rows: Rows
    touched: Touched
    plan: Plan
    earlier: Moments | None  # Of earlier batches, which must agree.

    def aliases(self, proposers: Sequence[Moments], known: Indices) -> Aliases:
        """Further terms that are a combination of earlier ones, in all rows that can tell."""
        circuits: dict[bytes, Indices] = {}
        found = Aliases()
        for moments in proposers:
            terms = np.setdiff1d(np.flatnonzero(moments.overall_variances), known)
            between = (moments.means - moments.centre) * np.sqrt(moments.weights)[:, None]
            total = sum(part.values for part in moments.scatter) + Full.of_rows(between).values
            circuits |= {terms.tobytes(): terms for terms in _circuits(total, terms)}
        for terms, moments in self._observed(list(circuits.values())):
            *others, last = terms.tolist()
            is_sound = last not in found and found.keys().isdisjoint(others)
            enough = moments.rows.sum() > len(terms)
            if is_sound and enough and moments.aliased.tolist() == [len(others)]:
                root, slopes = moments.overall.values, np.zeros(proposers[0].means.shape[1])
                basis, triangle = np.linalg.qr(root[:, :-1])
                slopes[others] = solve_triangular(triangle, basis.T @ root[:, -1])
                found[last] = slopes, moments.centre[-1] - slopes[others] @ moments.centre[:-1]
        return found

    def collapsed(self, moments: Moments, shared: Indices, own: Indices) -> list[int]:
        """The terms that the observed values leave no variance of their own, in some class."""
        pooled = np.sum([part.values for part in moments.scatter], axis=0)
        suspects = [(terms, -1) for terms in _circuits(pooled, np.union1d(shared, own))]
        for k in np.flatnonzero(moments.weights).tolist() if len(own) else ():
            order = np.r_[shared[moments.squares[k, shared] > 0], own]
            found = _circuits(moments.scatter[k].values, order)
            suspects += [(terms, k) for terms in found if np.isin(terms, own).any()]
        out = set()
        judged = self._observed([terms for terms, _ in suspects])
        for (terms, seen), (_, k) in zip(judged, suspects, strict=True):
            places, sizes = np.arange(len(terms)), seen.rows if k < 0 else seen.rows[k : k + 1]
            if k < 0:
                seen, k = seen.reduced(per_class=False, form=SquareRoot), 0
            root = SquareRoot(seen.scatter[k].values)
            few = sizes.sum() - np.count_nonzero(sizes) < len(terms)
            if few or len(root.dependent(places, seen.rounding[k])):
                out.add(int(terms[-1]))
        return sorted(out)

    def _observed(self, sets: list[Indices]) -> Iterator[tuple[Indices, Moments]]:
        """Each set of terms, with the roots of the rows that have them all."""
        if not sets:
            return
        plan = self.plan._replace(form=SquareRoot)
        totals = self.rows.sum(partial(_observed_roots, plan, self.touched, sets))
        for terms, moments in zip(sets, totals, strict=True):
            yield terms, moments if self.earlier is None else _chosen(self.earlier, terms) + moments


def _circuits(scatter: Floats, terms: Indices) -> list[Indices]:
    """For each of `terms` that earlier ones nearly explain, it and those, in ascending order."""
    terms = terms[scatter.diagonal()[terms] > 0]
    scale = 1 / np.sqrt(scatter.diagonal()[terms])
    correlations = scatter[np.ix_(terms, terms)] * scale * scale[:, None]
    if not len(terms):
        return []
    root, failed = lapack.dpotrf(correlations + 1e-11 * np.eye(len(terms)))
    is_weak = root.diagonal() ** 2 < _NEARLY
    if failed:
        is_weak[failed - 1 :] = np.arange(len(terms) - failed + 1) == 0
    out = []
    for at in np.flatnonzero(is_weak).tolist():
        strong = np.flatnonzero(~is_weak[:at])
        slopes = solve_triangular(root[np.ix_(strong, strong)], root[strong, at])
        out.append(np.sort(terms[np.r_[strong[np.abs(slopes) > _INVOLVED], at]]))
    return out


def _observed_roots(
    plan: Plan, touched: Touched, sets: list[Indices], block: Block
) -> "Sums[*tuple[Moments, ...]]":
    unknown, out = unknown_terms(block, touched), []
    for terms in sets:
        part = replace(block, x=block.x.choose(terms), missing=None)
        out.append(block_moments(plan, part.take(np.flatnonzero(~unknown[terms].any(axis=0)))))
    return Sums(out)


def _chosen(moments: Moments, terms: Indices) -> Moments:
    roots = as_root(moments)
    scatter = tuple(SquareRoot.of_rows(part.values[:, terms]) for part in roots.scatter)
    errors = None if roots.errors is None else roots.errors[:, terms]
    return Moments(roots.rows, roots.weights, roots.means[:, terms], scatter, None, errors)
