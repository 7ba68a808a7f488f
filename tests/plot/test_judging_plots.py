"""The plots of an evaluation show its numbers."""

import numpy as np
import pytest

from oddsmith import evaluate, plot


def test_the_gap_that_is_drawn_is_ks():
    rng = np.random.default_rng(0)
    result = evaluate(p := rng.random(200), y=rng.random(200) < p)
    low, high = plot.ks(result).lines[-1].get_ydata()
    assert abs(high - low) == pytest.approx(result.metrics["ks"])


def test_eight_classes_show_shares():
    y = np.arange(80) % 8
    ax = plot.confusion(evaluate(np.eye(8)[np.where(np.arange(80) < 16, 0, y)], y=y))
    assert {text.get_text() for text in ax.texts if text.get_gid() != "note"} == {
        "0",
        "20%",
        "80%",
        "100%",
    }
