import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.errors import DataError, ParameterError
from oddsmith.models.decision import DecisionOptions

TWO, THREE = np.array(["bad", "good"]), np.array(["a", "b", "c"])


def decide(classes=TWO, event=1, rates=None, **options):
    rates = np.full(len(classes), 1 / len(classes)) if rates is None else np.array(rates)
    return DecisionOptions(**options).decision(classes, event, rates, rates)


@pytest.mark.parametrize(("event", "expected"), [(0, 1 / 501), (1, 500 / 501)])
def test_costs_set_the_exact_threshold(event, expected):
    assert decide(event=event, costs={"bad": 500}).cutoff == pytest.approx(expected, rel=1e-15)


def test_gains_for_right_answers_move_the_threshold():
    assert decide(costs={("good", "good"): -3, ("good", "bad"): 0}).cutoff == 0.25


@given(st.integers(0, 1000))
def test_the_action_has_the_least_expected_cost(seed):
    generator = np.random.default_rng(seed)
    costs = {pair: generator.uniform(0, 9) for pair in itertools.permutations("abc", 2)}
    probabilities = generator.dirichlet(np.ones(3), 40)
    decision = decide(THREE, costs=costs, abstain_cost=2.0)
    for row, action in zip(probabilities, decision.actions(probabilities), strict=True):
        risks = [sum(costs.get((k, a), 0) * row[i] for i, k in enumerate("abc")) for a in "abc"]
        assert action == np.argmin([*risks, 2.0])


def test_a_pair_overrides_its_class_in_any_order():
    costs = decide(THREE, costs={("a", "c"): 2, "a": 7}).costs
    assert costs.tolist() == [[0, 1, 1], [7, 0, 1], [2, 1, 0]]


def test_ties():
    even = np.array([[0.5, 0.5]])
    assert decide().actions(even) == [0]
    assert decide(abstain_cost=0.5).actions(even) == [0]
    assert decide(threshold=0.5).actions(even) == [1]
    assert decide(event=0, threshold=0.5).actions(even) == [0]


def test_classes_left_out_of_priors_share_the_rest():
    decision = decide(THREE, rates=[0.5, 0.1, 0.4], priors={"a": 0.2})
    np.testing.assert_allclose(decision.priors, [0.2, 0.16, 0.64])
    np.testing.assert_allclose(np.exp(decision.shift), [0.4, 1.6, 1.6])


@pytest.mark.parametrize(
    ("classes", "label"),
    [([0, 1], "abstain"), ([0, 1], -1), ([False, True], -1), (["a", "b"], None), (["a", "b"], 9)],
)
def test_abstaining_keeps_every_label_as_it_is(classes, label):
    labels = decide(np.array(classes), abstain_cost=0.1, abstain_label=label).labels
    found = labels(np.array(classes)).tolist()
    assert [(type(v), v) for v in found] == [(type(v), v) for v in [*classes, label]]


@pytest.mark.parametrize(
    "options",
    [{}, {"threshold": 0.2}, {"costs": {"bad": 3}, "priors": [0.1, 0.9], "abstain_cost": 0.3}],
)
def test_options_can_be_read_back_from_a_decision(options):
    decision = decide(**options)
    np.testing.assert_equal(vars(decide(**vars(DecisionOptions.of(decision, TWO)))), vars(decision))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.2, "costs": {"bad": 2}}, "contradict"),
        ({"threshold": 0.2, "abstain_cost": 0.1}, "contradict"),
        ({"threshold": 1.2}, "from 0 to 1"),
        ({"threshold": 0.2, "classes": THREE}, "two classes"),
        ({"costs": {"bda": 2}}, "Did you mean `bad`"),
        ({"costs": {"bad": -2}}, "negative"),
        ({"costs": {"bad": np.nan}}, "finite"),
        ({"costs": {"bad": 0, "good": 0}}, "no error costs more"),
        ({"costs": [[0, 1], [1, 0]]}, "mapping"),
        ({"costs": {("bad", "good", "bad"): 1}}, "pair"),
        ({"priors": {"bad": 0.5, "good": 0.6}}, "add up to 1.1"),
        ({"priors": {"bad": 1}}, "no share for `good`"),
        ({"priors": {"bad": -0.1, "good": 1.1}}, "above 0"),
        ({"priors": {"bad": 0.1, "BAD": 0.1}}, "twice"),
        ({"priors": {"ugly": 0.1}}, "not one of the classes"),
        ({"priors": [0.2, 0.3, 0.5]}, "one rate for each"),
        ({"abstain_cost": -1}, "0 or more"),
        ({"abstain_cost": 0.1, "abstain_label": "bad"}, "also a class"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ParameterError, match=message):
        decide(**options)


def test_a_class_that_the_model_never_saw_cannot_be_corrected():
    with pytest.raises(DataError, match="`c` a rate of 0"):
        decide(THREE, rates=[0.5, 0.5, 0], priors=[0.3, 0.3, 0.4])
