"""The steps that score a row, as the nodes of a graph. Each gives one float64 a row.

A step is known by its identity, so one that several others use is computed once.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddsmith.design.columns import Category
from oddsmith.document.formats import unused_header
from oddsmith.typedefs import Floats, Label


class Node:
    arguments: Sequence["Node"]


class Leaf(Node):
    arguments = ()


@dataclass(frozen=True, eq=False)
class Constant(Leaf):
    value: float


@dataclass(frozen=True, eq=False)
class NumberInput(Leaf):
    """A column's number, or days since 1970. A missing one is NULL or NaN."""

    name: str
    source: Literal["number", "text", "date"] = "number"
    markers: tuple[str, ...] = ("",)  # Spellings of a missing value, in lower case.
    numeric_markers: tuple[float, ...] = ()  # Numbers that mark a missing value.


@dataclass(frozen=True, eq=False)
class Level(Leaf):
    """A column's level, which only `Lookup` reads."""

    category: Category
    markers: tuple[str, ...] = ()  # Spellings of a missing value.
    numeric_markers: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        return self.category.name

    @property
    def is_text(self) -> bool:
        """Whether levels are told apart as text. Whole numbers that no float holds are."""
        if self.category.source == "number":
            return any(abs(float(level)) >= 2**53 for level in self.category.levels)
        return self.category.source == "text"


@dataclass(frozen=True, eq=False)
class Lookup(Node):
    """The value at a position. For a `Level`: each level's, an unseen one's, then a null's.

    Each argument after the position is added, times its slope at that position.
    """

    arguments: tuple[Node, ...]
    values: Floats
    slopes: Sequence[Floats] = ()


@dataclass(frozen=True, eq=False)
class Piecewise(Node):
    """From each knot to the next, value + slope·(x − knot). It is flat beyond the knots."""

    arguments: tuple[Node]
    knots: Floats
    values: Floats
    slopes: Floats  # One fewer.
    missing: float  # Where x has no value.


@dataclass(frozen=True, eq=False)
class Position(Node):
    """Where a number stands among `keys`. One that is not among them has no value."""

    arguments: tuple[Node]
    keys: Floats


@dataclass(frozen=True, eq=False)
class Sum(Node):
    """constant + Σ weight·(argument − centre), with each difference squared if `squared`."""

    arguments: Sequence[Node]
    weights: Floats
    constant: float = 0.0
    centres: Floats | None = None
    squared: bool = False


@dataclass(frozen=True, eq=False)
class Call(Node):
    """One of a formula's operations, in which a comparison gives 0 or 1, or else one of these:

    `fill(x, y)` is y where x has no value, `is_missing(x)` is 1 there, `provided(x, y)` is x
    where y is finite and else has no value, `unless(x, y)` is the same where y is 0, and `largest`
    takes any number of arguments.
    """

    operation: str
    arguments: Sequence[Node]


@dataclass(frozen=True, eq=False)
class Named(Node):
    """Its argument, on a line of its own in SQL, so that a reviewer can follow the query."""

    name: str
    arguments: tuple[Node]


@dataclass(frozen=True)
class Choice:
    """Predict `label` if `value` is at least `bar`, or with `below`, if it is under it."""

    label: Label
    value: Node
    bar: Node
    below: bool = False


@dataclass(frozen=True)
class ScoringGraph:
    inputs: Sequence[NumberInput | Level]
    matrix: Sequence[Node]  # The inputs that are an array's columns, if the model took an array.
    classes: Sequence[Label]
    labels: Sequence[Label]  # Of the model's actions, all of one type.
    probabilities: Sequence[Node]
    choices: Sequence[Choice]  # The first that holds is taken. None does in a row with no score.
    note: str = ""  # On the rows that the model scores, and these steps do not.

    @property
    def results(self) -> list[Node]:
        compared = [step for choice in self.choices for step in (choice.value, choice.bar)]
        return [*self.probabilities, *compared]


def call(operation: str, *arguments: Node | float) -> Node:
    return Call(operation, [a if isinstance(a, Node) else Constant(float(a)) for a in arguments])


def weighted(steps: Sequence[Node], weights: Sequence[float] | Floats, constant: float = 0) -> Node:
    return Sum(steps, np.array(weights, np.float64), float(constant))


def added(steps: Sequence[Node], constant: float = 0.0) -> Node:
    return Sum(steps, np.ones(len(steps)), constant)


def unused(name: str, taken: Iterable[str]) -> str:
    """For an input, which needs a name."""
    return unused_header(name, {"", *taken})


def in_order(results: Iterable[Node], needs: Callable[[Node], Sequence[Node]]) -> list[Node]:
    """The results and all that they need, each after the steps that `needs(step)` gives."""
    done: dict[Node, None] = {}
    stack = [(step, False) for step in results][::-1]
    while stack:
        step, ready = stack.pop()
        if ready:
            done[step] = None
        elif step not in done:
            stack.append((step, True))
            stack += [(other, False) for other in reversed(needs(step)) if other not in done]
    return list(done)
