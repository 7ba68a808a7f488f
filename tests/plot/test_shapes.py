"""The pictures of an additive model hold its own numbers."""

import numpy as np
import polars as pl
import pytest

from oddsmith import AdditiveLogisticRegression, LogisticRegression, ParameterError, plot


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    a, b, kind = (
        random.uniform(-2, 2, 3000),
        random.uniform(-2, 2, 3000),
        random.integers(3, size=3000),
    )
    y = random.logistic(size=3000) < a**2 - 1 + a * b + kind - 1
    return pl.DataFrame({"a": a, "b": b, "kind": np.array(["p", "q", "r"])[kind], "y": y})


@pytest.mark.parametrize("event", [False, True])
def test_curves_levels_and_heat_are_the_models(table, event):
    model = AdditiveLogisticRegression(event=event, interactions=[("a", "b")]).fit(table, "y")
    curve, levels, pair = plot.shapes(model, ["a", "kind", ("a", "b")])
    np.testing.assert_allclose(curve.lines[0].get_xydata(), model.shape("a")["value", "effect"])
    np.testing.assert_allclose(levels.lines[0].get_xdata(), model.shape("kind")["effect"])
    heat = pair.collections[0].get_array() * (1 if event else -1)
    assert min(heat[0, 0], heat[-1, -1]) > 2
    assert max(heat[0, -1], heat[-1, 0]) < -2


def test_other_models_are_refused_by_name(table):
    with pytest.raises(ParameterError, match="has no shapes"):
        plot.shapes(LogisticRegression().fit(table, "y"))
