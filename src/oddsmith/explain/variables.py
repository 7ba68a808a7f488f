"""Variables: what a score is split among. All terms that read the same columns make one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from oddsmith.design.schema import Schema
from oddsmith.design.terms.plain import MissingIndicator
from oddsmith.typedefs import Indices


@dataclass(frozen=True)
class Variables:
    names: Sequence[str]
    columns: Sequence[tuple[int, ...]]  # The raw columns that each reads.
    members: csr_array  # Variables × terms: each one's share of the term.

    @classmethod
    def of(cls, schema: Schema) -> Self:
        """A marker of gaps belongs to the columns that it marks, in equal shares."""
        names, width = schema.column_names, schema.width
        if schema.takes_arrays:
            own = np.arange(width)
            return cls(names, [(at,) for at in range(width)], _members(own, own, width, width))
        places = {name: at for at, name in enumerate(names)}
        found: dict[tuple[int, ...], tuple[int, str]] = {}
        variables, terms = list[int](), list[int]()
        for term, span in schema.spans:
            read = sorted(places[name] for name in term.columns)
            for key in zip(read) if isinstance(term, MissingIndicator) else [tuple(read)]:
                name = names[key[0]] if len(key) == 1 else term.name
                variables += [found.setdefault(key, (len(found), name))[0]] * len(span)
                terms += span
        members = _members(
            np.array(variables, np.intp), np.array(terms, np.intp), len(found), width
        )
        return cls([name for _, name in found.values()], list(found), members)

    def terms(self, variable: int) -> Indices:
        first, stop = self.members.indptr[variable : variable + 2]
        return np.asarray(self.members.indices[first:stop], np.intp)


def _members(variables: Indices, terms: Indices, height: int, width: int) -> csr_array:
    shares = 1 / np.bincount(terms, minlength=width)[terms]
    return csr_array((shares, (variables, terms)), shape=(height, width))
