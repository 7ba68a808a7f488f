"""Bayes decisions: from posteriors to the action of least expected cost.

With r the class rates that a model carries and π those where it is used, the corrected posterior is
p′ₖ ∝ pₖ·πₖ/rₖ, and the action taken is the a that minimises Σₖ costs[a, k]·p′ₖ.

Elkan (2001), The foundations of cost-sensitive learning, IJCAI; Chow (1970), On optimum recognition
error and reject tradeoff, IEEE Transactions on Information Theory 16.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np

from oddsmith.checks import check_fraction
from oddsmith.design.dataset import Dataset
from oddsmith.errors import DataError, ParameterError, listed
from oddsmith.kernels.codes import first_largest
from oddsmith.models.costs import (
    check_carried,
    complete_priors,
    cost_columns,
    cost_matrices,
    error_costs,
    finite_number,
)
from oddsmith.notices import option
from oddsmith.typedefs import Costs, Floats, Indices, Label, Labels, Priors

_FEW_ROWS = 2000


@dataclass(frozen=True)
class Decision:
    """A rule from corrected probabilities to actions. The actions are the classes, then abstaining.

    With a `threshold`, the event is chosen when its probability is at least that. Otherwise the
    least expected cost wins, and a tie goes to the first action, so never to abstaining.
    """

    event: int  # The position of the class that a threshold speaks of.
    costs: Floats  # actions × actual classes
    priors: Floats | None = None  # The class rates that probabilities are corrected to.
    shift: Floats | None = None  # log(π / r), added to the log posteriors; None with no priors.
    threshold: float | None = None
    abstain_label: Label = None  # It names the last row of `costs`, when that row is no class.
    # The columns that hold a cost for each row, in sorted order, and columns × actions × classes:
    # 1 where each is the cost. `costs` has 0 there.
    columns: tuple[str, ...] = ()
    cells: Floats | None = None

    @property
    def abstains(self) -> bool:
        return len(self.costs) > len(self.costs.T)

    @cached_property
    def has_costs(self) -> bool:
        """Whether the costs are more than a count of errors."""
        is_count = np.array_equal(self.costs, error_costs(self.costs.shape[1]))
        return bool(self.columns) or not is_count

    @property
    def cutoff(self) -> float | None:
        """For two classes, the event's probability above which it beats the other class."""
        if self.threshold is not None or self.costs.shape[1] > 2 or self.columns:
            return self.threshold
        event, other = self.event, 1 - self.event
        false_alarm = max(self.costs[event, other] - self.costs[other, other], 0.0)
        miss = max(self.costs[other, event] - self.costs[event, event], 0.0)
        return float(false_alarm / (false_alarm + miss))

    def expected_costs(self, probabilities: Floats, amounts: Floats | None = None) -> Floats:
        """Rows × actions, from rows × classes corrected probabilities and columns × rows costs."""
        expected: Floats = probabilities @ self.costs.T
        for cells, values in self._by_column(amounts):
            expected += probabilities @ cells.T * values[:, None]
        return expected

    def incurred(self, actions: Indices, y: Indices, amounts: Floats | None) -> Floats:
        """What each row's action costs, given its true class."""
        costs: Floats = self.costs[actions, y]
        for cells, values in self._by_column(amounts):
            costs += cells[actions, y] * values
        return costs

    def _by_column(self, amounts: Floats | None) -> Iterable[tuple[Floats, Floats]]:
        if self.cells is None:
            return ()
        if amounts is None:
            raise DataError(
                f"The decision takes each row's cost from {listed(self.columns)}, which the data "
                "lacks. Pass a table that has it, or give the cost as a number. Probabilities do "
                "not need it."
            )
        return zip(self.cells, amounts, strict=True)

    def actions(self, probabilities: Floats, amounts: Floats | None = None) -> Indices:
        """The position of each row's action."""
        if self.threshold is not None:
            is_event = probabilities[:, self.event] >= self.threshold
            return (is_event if self.event else ~is_event).astype(np.intp)
        if not self.has_costs:
            return most_probable(probabilities)
        return most_probable(-self.expected_costs(probabilities, amounts))

    def labels(self, classes: Labels) -> Labels:
        """The actions' labels. Objects hold them where one type would change a value."""
        if not self.abstains:
            return classes
        kinds = {classes.dtype.kind, np.asarray(self.abstain_label).dtype.kind}
        alike = len(kinds) == 1 and kinds < set("Uif")
        return np.array([*classes.tolist(), self.abstain_label], None if alike else object)

    def describe(self, classes: Labels) -> str:
        """The rule in plain words."""
        rule = "Predict the most probable class"
        if self.has_costs:
            rule = "Take the action of least expected cost"
        if self.columns:
            rule += f", with each row's own cost from {listed(self.columns)}"
        if self.abstains:
            rule += f", or answer `{self.abstain_label}` at a cost of {self.costs[-1, 0]:g}"
        elif self.cutoff is not None:
            reach = "exceeds" if self.threshold is None and self.event else "is at least"
            rule = f"Predict `{classes[self.event]}` when its probability {reach} {self.cutoff:.4g}"
        if self.priors is None:
            return f"{rule}."
        rates = (f"`{name}` {rate:.4g}" for name, rate in zip(classes, self.priors, strict=True))
        return f"{rule}. Probabilities are corrected to the class rates {', '.join(rates)}."


@dataclass(frozen=True)
class DecisionOptions:
    """What the user asked for, with classes named by their labels."""

    costs: Costs | None = None
    priors: Priors | None = None
    threshold: float | None = None
    abstain_cost: float | None = None
    abstain_label: Label = "abstain"

    @classmethod
    def of(cls, decision: Decision, classes: Labels) -> Self:
        """The options that make this decision again."""
        labels, costs = classes.tolist(), decision.costs
        unusual = np.argwhere(costs[: len(labels)] != error_costs(len(labels)))
        pairs: dict[Label, float | str] = {
            (labels[k], labels[a]): float(costs[a, k]) for a, k in unusual
        }
        for column, a, k in () if decision.cells is None else np.argwhere(decision.cells):
            pairs[labels[k], labels[a]] = decision.columns[column]
        priors = None
        if decision.priors is not None:
            priors = dict(zip(labels, decision.priors.tolist(), strict=True))
        abstaining = (float(costs[-1, 0]), decision.abstain_label) if decision.abstains else ()
        return cls(pairs or None, priors, decision.threshold, *abstaining)

    def decision(self, classes: Labels, event: int, carried: Floats, shares: Floats) -> Decision:
        """The rule for a model that carries the rates `carried` and was trained on `shares`."""
        threshold = self._checked_threshold(len(classes))
        (costs, named), label = cost_matrices(self.costs, classes), None
        if self.abstain_cost is not None:
            costs = np.vstack([costs, np.full(len(classes), self._checked_abstain_cost(classes))])
            label = self.abstain_label
            label = label.item() if isinstance(label, np.generic) else label
        rule = Decision(event, costs, threshold=threshold, abstain_label=label)
        if columns := cost_columns(self.costs):
            cells = np.zeros((len(columns), *costs.shape))
            cells[:, : len(classes)] = named == np.arange(len(columns))[:, None, None]
            rule = replace(rule, columns=columns, cells=cells)
        if self.priors is None:
            return rule
        check_carried(classes, carried)
        priors = complete_priors(self.priors, classes, shares)
        return replace(rule, priors=priors, shift=np.log(priors) - np.log(carried))

    def before_fitting(self, data: Dataset, event: int) -> Decision:
        """The rule at the rows' own class rates. It finds a mistake before the long part."""
        return self.decision(data.encoding.classes, event, data.counts.shares, data.counts.shares)

    def _checked_threshold(self, n_classes: int) -> float | None:
        if self.threshold is None:
            return None
        name, costs = option("threshold", "--threshold"), option("costs", "--cost")
        check_fraction(name, self.threshold)
        if self.costs is not None or self.abstain_cost is not None:
            other = option("abstain_cost", "--abstain-cost") if self.costs is None else costs
            raise ParameterError(
                f"{name} and {other} contradict each other: costs set the threshold themselves. "
                "Give one of the two."
            )
        if n_classes > 2:
            raise ParameterError(
                f"{name} needs two classes, and the model has {n_classes}. Use {costs} instead."
            )
        return float(self.threshold)

    def _checked_abstain_cost(self, classes: Labels) -> float:
        name = option("abstain_cost", "--abstain-cost")
        cost, label = finite_number(self.abstain_cost, name), self.abstain_label
        if cost < 0:
            raise ParameterError(f"{name} must be 0 or more, not {cost:g}.")
        if not (label is None or isinstance(label, str | Real | np.bool_)):
            raise ParameterError(f"abstain_label must be text, a number or None, not {label!r}.")
        if label in classes.tolist() or str(label) in map(str, classes.tolist()):
            raise ParameterError(f"abstain_label `{label}` is also a class. Choose another label.")
        return cost


def most_probable(probabilities: Floats) -> Indices:
    """Each row's first largest column."""
    if probabilities.shape[1] == 2:  # NumPy's argmax is slow on short rows.
        return (probabilities[:, 1] > probabilities[:, 0]).astype(np.intp)
    if len(probabilities) < _FEW_ROWS:  # They are not worth compiling for.
        return np.asarray(probabilities.argmax(axis=1))
    return first_largest(np.ascontiguousarray(probabilities))


def shifted(scores: Floats, shift: Floats) -> Floats:
    """Add a shift per class, in place, to 1 × rows log-odds or to classes × rows log scores."""
    scores += shift[1] - shift[0] if len(scores) == 1 else shift[:, None]
    return scores
