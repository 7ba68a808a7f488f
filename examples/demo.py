"""From a raw file to a decision with reasons, on simulated loans. `make demo` runs it."""

import warnings
from pathlib import Path

import polars as pl

from oddsmith import AdditiveLogisticRegression, DataWarning, evaluate, monitor

FOLDER = Path(__file__).parent
MISS = 5  # What a bad loan costs, where turning a good one away costs 1.

print("1. FIT loans.csv, which is simulated. A first run compiles for some seconds.\n", flush=True)
with warnings.catch_warnings(action="ignore", category=DataWarning):  # The summary repeats them.
    model = AdditiveLogisticRegression(event="bad").fit(FOLDER / "loans.csv", "status")
print(model.summary())

rule = model.decide(costs={"bad": MISS})
later = pl.read_csv(FOLDER / "later_loans.csv")
metrics = evaluate(rule, later).metrics
share = (later["status"] == "bad").mean()
print(
    f"\n2. DECIDE. A bad loan costs {MISS} times a lost good one, "
    f"so refuse from a risk of {rule.threshold_:.1%}.\n"
    f"On {len(later):,} later loans, the AUC is {metrics['auc']:.2f} "
    f"({metrics['auc_low']:.2f} to {metrics['auc_high']:.2f}). "
    f"The cost is {metrics['cost']:.2f} a loan,\n"
    f"against {MISS * share:.2f} for accepting all, and {1 - share:.2f} for refusing all."
)

print("\n3. EXPLAIN each refusal.\n")
first = later.head(8)
print("loan_id  risk  decision  reasons")
for loan, (risk, _), action, reasons in zip(
    first["loan_id"],
    rule.predict_proba(first),
    rule.predict(first),
    rule.reasons(first, top=3).rows(),
    strict=True,
):
    answer = f"refuse    {', '.join(filter(None, reasons))}" if action == "bad" else "accept"
    print(f"{loan:<7}  {risk:4.0%}  {answer}")

print("\n4. WATCH. Next month's file has income by the month, and not by the year.")
for shift in monitor(rule, later.with_columns(pl.col("income") / 12)).shifts:
    print(f"Alert: {shift}.")

print("\nNext: docs/getting-started.md has the report, SQL, and the same as commands.")
