"""Tables for the tests of exports."""

from datetime import date, timedelta

import numpy as np
import polars as pl
from samples import simulated


def loans(n_classes=2, n_rows=400, seed=0):
    """Simulated: every kind of column, and gaps in most."""
    X, y = simulated(n_rows, 6, n_classes, seed)
    generator = np.random.default_rng(seed)

    def gappy(values, share=0.1):
        gaps = generator.random(n_rows) < share
        return [None if gap else value for value, gap in zip(list(values), gaps, strict=True)]

    frame = pl.DataFrame(
        {
            "income": gappy((5e4 + 1e4 * X[:, 0]).tolist()),
            "age": gappy((40 + 8 * X[:, 1]).astype(int).tolist(), 0.01),
            "job": gappy(
                np.array(["Clerk", "Ärztin", "self employed"])[
                    np.digitize(X[:, 2], [-0.5, 0.5])
                ].tolist()
            ),
            "owner": gappy((X[:, 3] > 0).tolist()),
            "grade": gappy(np.digitize(X[:, 4], [-1, 0, 1]).tolist()),
            "opened": gappy([date(2020, 1, 1) + timedelta(int(300 * x)) for x in X[:, 5]]),
        }
    )
    return frame, np.array(["bad", "good", "late"])[y]


def next_month():
    frame = loans(n_rows=60, seed=1)[0]
    jobs = [
        " CLERK\t",
        "äRZTIN\xa0",
        "\r\nSelf Employed",
        "pilot",
        "",
        "  ",
        None,
        "cler",
        "clerk.",
    ]
    return frame.with_columns(
        job=pl.Series(jobs + frame["job"].to_list()[len(jobs) :]),
        grade=frame["grade"].scatter(0, 7).scatter(1, -3),
        income=frame["income"].scatter(2, np.nan),
    )


def named(X):
    return pl.DataFrame(X, schema=[f"x{position}" for position in range(X.shape[1])])
