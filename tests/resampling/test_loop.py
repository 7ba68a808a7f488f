"""A fold learns its terms from its own training rows."""

import numpy as np
import polars as pl
import pytest

from oddsmith import ParameterError
from oddsmith.design.dataset import training_data
from oddsmith.design.settings import TermSettings
from oddsmith.io.inputs import Inputs
from oddsmith.model_selection.compare import resampling_to_compare
from oddsmith.resampling.loop import Fold

TABLE = pl.DataFrame(
    {"x": np.arange(60.0) ** 2, "site": ["a", "b"] * 29 + ["rare"] * 2, "y": [0, 0, 1] * 20}
)


def fold_without_the_rare_level(formula):
    cv = [(np.arange(40), np.arange(40, 60))]
    return Fold(
        resampling_to_compare(Inputs(TABLE, "y"), TermSettings(formula=formula), 1, cv), 0, 1
    )


def design(data):
    return np.vstack([block.x.array() for block in data.rows.blocks])


@pytest.mark.parametrize(
    ("term", "expected"),
    [('C(site, base="rare")', [1, 0] * 20), ('I(site == "rare")', 0), ('I(site != "rare")', 1)],
)
def test_a_formula_may_name_a_level_that_a_fold_lacks(term, expected):
    training, _ = fold_without_the_rare_level(f"ns(x, df=3) + {term}").encoded()
    alone = training_data(Inputs(TABLE[:40], "y"), TermSettings(formula="ns(x, df=3)"))
    assert design(training)[:, :3] == pytest.approx(design(alone))
    assert (design(training)[:, 3] == expected).all()


def test_a_level_that_no_row_has_is_still_refused_in_a_fold():
    with pytest.raises(ParameterError, match="has no level `rarer`"):
        fold_without_the_rare_level("x + site").encoded(TermSettings(formula='I(site == "rarer")'))
