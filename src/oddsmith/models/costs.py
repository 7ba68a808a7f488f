"""Costs and priors as users give them, by label, checked and turned into arrays."""

import math
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.design.labels import check_pairs, class_position
from oddsmith.errors import DataError, ParameterError, listed
from oddsmith.notices import option
from oddsmith.typedefs import Costs, Floats, Indices, Label, Labels, Priors

_PRIOR_SLACK = 1e-6
_NUMBER = re.compile(r"[\s\d.,+\-$%]*(e[+\-]?\d+)?")


def error_costs(n_classes: int) -> Floats:
    check_pairs(n_classes, "table of costs")
    return 1 - np.eye(n_classes)


def cost_columns(by_label: object) -> tuple[str, ...]:
    """The columns that some costs name. What is written as a number names none."""
    values = by_label.values() if isinstance(by_label, Mapping) else ()
    return tuple(sorted({v for v in values if isinstance(v, str) and not _NUMBER.fullmatch(v)}))


def cost_matrices(by_label: Costs | None, classes: Labels) -> tuple[Floats, Indices]:
    """Predicted × actual costs, and likewise positions among `cost_columns`, or −1. A listed pair
    overrides the cost of its actual class."""
    name, costs = option("costs", "--cost"), error_costs(len(classes))
    columns, named = cost_columns(by_label), np.full(costs.shape, -1)
    if by_label is None:
        return costs, named
    if not isinstance(by_label, Mapping):
        raise ParameterError(
            f"{name} must be a mapping, {{actual: cost}} or {{(actual, predicted): cost}}, "
            f"not a {type(by_label).__name__}."
        )
    for key, value in sorted(by_label.items(), key=lambda item: isinstance(item[0], tuple)):
        column = columns.index(value) if isinstance(value, str) and value in columns else -1
        cost = 0.0 if column >= 0 else finite_number(value, f"The cost of `{key}`")
        if not isinstance(key, tuple):
            actual = _position(classes, key, name)
            cells: tuple[Any, int] = np.arange(len(classes)) != actual, actual
        elif len(key) == 2:
            cells = _position(classes, key[1], name), _position(classes, key[0], name)
        else:
            raise ParameterError(f"In {name}, the key {key!r} must be a pair (actual, predicted).")
        costs[cells], named[cells] = cost, column
    regret = costs - costs.diagonal()
    if (rewarded := ((costs < 0) & (regret < 0)).any(axis=0)).any():
        raise ParameterError(
            f"In {name}, getting {listed(classes[rewarded])} wrong has a negative cost, which "
            "rewards the error. Give a cost of 0 or more."
        )
    if not ((regret > 0) | (named >= 0)).any():
        raise ParameterError(f"In {name}, no error costs more than a right answer. Raise one.")
    return costs, named


def complete_priors(stated: Priors, classes: Labels, shares: Floats, name: str = "") -> Floats:
    """A rate for every class. Those that a mapping leaves out divide the rest by `shares`."""
    name, priors = name or option("priors", "--prior"), np.zeros(len(classes))
    if hasattr(stated, "items"):  # A mapping, or a pandas series.
        pairs = stated.items()
    else:
        if np.shape(cast("ArrayLike", stated)) != classes.shape:
            raise ParameterError(
                f"{name} must be a mapping from class to rate, or one rate for each of "
                f"{listed(classes)}, not {stated!r}."
            )
        pairs = zip(classes.tolist(), stated, strict=True)
    for label, value in pairs:
        position, rate = (
            _position(classes, label, name),
            finite_number(value, f"The prior of `{label}`"),
        )
        if not 0 < rate <= 1:
            raise ParameterError(
                f"In {name}, `{label}` has {rate:g}. A prior must be above 0 and below 1."
            )
        if priors[position]:
            raise ParameterError(f"In {name}, `{classes[position]}` is given twice. Keep one.")
        priors[position] = rate
    left_out, total = priors == 0, float(priors.sum())
    if not left_out.any():
        if abs(total - 1) > _PRIOR_SLACK:
            raise ParameterError(f"In {name}, the rates add up to {total:.7g}. Make them sum to 1.")
        return priors / total
    if total >= 1 or not shares[left_out].all():
        raise ParameterError(
            f"In {name}, the rates add up to {total:.7g} and leave no share for "
            f"{listed(classes[left_out])}. Give every class a rate above 0, summing to 1."
        )
    priors[left_out] = (1 - total) * shares[left_out] / shares[left_out].sum()
    return priors


def check_carried(classes: Labels, carried: Floats) -> None:
    if not (seen := carried > 0).all():
        raise DataError(
            f"The model gives {listed(classes[~seen])} a rate of 0, which no prior can correct. "
            "Fit it with rows of every class, and with priors and class weights above 0."
        )


def _position(classes: Labels, label: Label, name: str) -> int:
    try:
        return class_position(classes, label, f"In {name}, the label")
    except DataError as error:
        raise ParameterError(str(error)) from None


def finite_number(value: object, name: str) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and math.isfinite(value)):
        raise ParameterError(f"{name} must be a finite number, not {value!r}.")
    return float(value)
