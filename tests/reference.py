"""The public data sets and the values that R computes from them, where they are at hand."""

import json
from pathlib import Path

import polars as pl
import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "reference"

needs_reference = pytest.mark.skipif(not FOLDER.is_dir(), reason="no reference data at hand")


def case_names(*kinds):
    """The cases of these kinds, for `parametrize`; one skipped entry when there are none."""
    names = [p.stem for kind in kinds for p in sorted(FOLDER.glob(f"expected/{kind}_*.json"))]
    return names or [pytest.param(None, marks=needs_reference)]


def load_case(name):
    return json.loads((FOLDER / "expected" / f"{name}.json").read_text(encoding="utf-8"))


def data_path(name):
    return FOLDER / "data" / name


def case_table(case, key="data"):
    """The complete rows of the columns that a case names, with its categories as text."""
    roles = [case[role] for role in ("target", "weights", "offset", "cluster") if case[role]]
    table = pl.read_csv(FOLDER / case[key], null_values=case["missing"], infer_schema_length=None)
    table = table.select(*case["features"], *roles).drop_nulls()
    return table.with_columns(pl.col(name).cast(pl.String) for name in case["categorical"])
