"""Simulates the loans that the demo and the manual use.

python examples/make_loans.py examples
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

N_EARLIER, N_LATER = 3000, 1000


def loans(n_rows):
    generator = np.random.default_rng(7)
    age = (21 + generator.gamma(2.5, 7, n_rows)).clip(max=78).astype(int)
    income = generator.lognormal(10.4 + 0.008 * np.minimum(age, 55), 0.45).round(-2)
    amount = (income**0.6 * generator.lognormal(2.6, 0.5, n_rows)).round(-2)
    years_in_job = ((age - 20) * generator.beta(1, 3, n_rows)).astype(int)
    late_payments = generator.poisson(generator.gamma(0.5, 1.2, n_rows))
    owns = generator.random(n_rows) < age / 90
    home = np.where(owns, "own", generator.choice(["rent", "family"], n_rows, p=[0.8, 0.2]))
    purpose = generator.choice(
        ["car", "repairs", "debts", "business"], n_rows, p=[0.4, 0.3, 0.2, 0.1]
    )
    log_odds = (
        -1.3
        + 1.5 * np.log(amount / income / 0.2)
        + 1.3 * np.sqrt(np.minimum(late_payments, 4))
        - 0.25 * np.minimum(years_in_job, 6)
        + 0.12 * np.maximum(30 - age, 0)
        - 0.7 * owns
        + 0.8 * np.isin(purpose, ["debts", "business"])
    )
    is_bad = generator.logistic(size=n_rows) < log_odds - 0.6
    stated = np.where(generator.random(n_rows) < 0.04, np.nan, income)
    return pl.DataFrame(
        {
            "loan_id": np.arange(n_rows) + 10_001,
            "amount": amount.astype(int),
            "income": pl.Series(stated).fill_nan(None).cast(pl.Int64),
            "age": age,
            "years_in_job": years_in_job,
            "late_payments": late_payments,
            "home": home,
            "purpose": purpose,
            "status": np.where(is_bad, "bad", "good"),
        }
    )


if __name__ == "__main__":
    folder, table = Path(sys.argv[1]), loans(N_EARLIER + N_LATER)
    table[:N_EARLIER].write_csv(folder / "loans.csv")
    table[N_EARLIER:].write_csv(folder / "later_loans.csv")
