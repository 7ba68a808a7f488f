"""Exports of ordinal and count models score as the models do. Simulated data."""

import polars as pl
import pytest
from studies import GRADES, MODELS, study

from oddsmith import OrdinalRegression


@pytest.mark.parametrize("gaps", [0.0, 0.2])
def test_an_ordinal_model_is_exported_with_its_offset_gaps_and_decision(agrees, gaps):
    table = study(gaps=gaps).with_columns(shift=pl.col("cases") / 5)
    model = MODELS["ordinal"](table, offset="shift")
    far = table.head(2).with_columns(dose=pl.Series([-900.0, 900.0]))
    rule = model.decide(priors=[0.1, 0.2, 0.3, 0.4], costs={"awful": 3})
    agrees(rule if gaps else model, pl.concat([table.head(40), far]))


def test_two_classes_in_reverse_order_and_counts_are_exported(agrees):
    table = study().filter(pl.col("grade").is_in(GRADES[:2]))
    agrees(OrdinalRegression(GRADES[:2], formula="dose * site").fit(table, "grade"), table)
    agrees(MODELS["counts"](table), table)
