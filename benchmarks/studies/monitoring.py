"""How often `monitor` alerts, and scoring warns, on simulated batches: like ones, and gross shifts.

Each table cycles through nine kinds of column. A shift blanks one column, or multiplies or divides
one number by 12.

    python benchmarks/studies/monitoring.py [TRAINING_SETS]
"""

import sys
import warnings

import numpy as np
import polars as pl

from oddsmith import LogisticRegression, monitor
from oddsmith.models.gross_shifts import FEWEST_ROWS

ZIPF = 1 / np.arange(1, 41) / (1 / np.arange(1, 41)).sum()
KINDS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(10, 1, n),
    "heavy": lambda rng, n: rng.standard_t(3, n),
    "count": lambda rng, n: rng.poisson(2, n),
    "flag": lambda rng, n: (rng.random(n) < 0.3) * 1,
    "zeros": lambda rng, n: rng.lognormal(5, 1, n) * (rng.random(n) < 0.2),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.2, np.nan, rng.normal(50, 10, n)),
    "few levels": lambda rng, n: rng.choice(list("abc"), n, p=[0.7, 0.25, 0.05]),
    "many levels": lambda rng, n: np.char.add("l", rng.choice(40, n, p=ZIPF).astype(str)),
}
SHAPES = [(100, 9), (1000, 9), (20_000, 9), (1000, 180)]  # Training rows, and columns.
BATCHES = [5, 20, 50, 200, 1000, 5000]


def table(rng, n_rows, copies):
    columns = {
        f"{kind} {i}": draw(rng, n_rows) for i in range(copies) for kind, draw in KINDS.items()
    }
    return pl.DataFrame(columns).fill_nan(None)


def warning(model, rows):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict_proba(rows)
    return "".join(
        str(w.message).partition("Check")[0] for w in caught if "unlike" in str(w.message)
    )


def shifts():
    for name in (f"{kind} 0" for kind in KINDS):
        yield name, pl.lit(None).alias(name)
        if "levels" not in name:
            yield from ((name, pl.col(name) * 12), (name, pl.col(name) / 12))


def study(n_rows, n_columns, repeats, batches=BATCHES, like=4, seed=0):
    """For each size of batch, the shares of like batches and of shifts that were named."""
    rng, found = np.random.default_rng(seed), []
    for repeat in range(repeats):
        with warnings.catch_warnings(action="ignore"):
            model = LogisticRegression(C=0.01, standardize=True, missing="indicator")
            model.fit(table(rng, n_rows, n_columns // 9), np.arange(n_rows) % 2)
        for size in batches:
            for _ in range(like):
                rows = table(rng, size, n_columns // 9)
                warns = bool(warning(model, rows)) if size >= FEWEST_ROWS else None
                found.append((size, "like", bool(monitor(model, rows).alerts), warns))
            for name, change in shifts() if repeat % 10 == 0 else ():
                shifted = rows.with_columns(change)
                warns = f"`{name}`" in warning(model, shifted) if size >= FEWEST_ROWS else None
                found.append((size, "shifted", name in monitor(model, shifted).alerts, warns))
    schema = {"batch": int, "rows": str, "alerts": bool, "warns": bool}
    results = pl.DataFrame(found, schema, orient="row").group_by("rows", "batch")
    return results.agg(pl.len(), pl.mean("alerts", "warns")).sort("rows", "batch")


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 40
    for n_rows, n_columns in SHAPES:
        print(f"{n_rows:,} training rows, {n_columns} columns")
        with pl.Config(tbl_rows=-1, tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True):
            print(study(n_rows, n_columns, repeats if n_columns < 100 else repeats // 4))
