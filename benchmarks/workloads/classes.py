"""Many classes, many levels, many rows, and batches of hashed words. All data is simulated."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import linear_model
from sklearn.metrics import log_loss

from benchmarks.harness import Contest, workload
from benchmarks.peers import fits, loss, peers
from benchmarks.workloads.data import clusters, embeddings, hashed_words, labels, normal
from oddsmith import LogisticRegression

_SOLVERS = ("lbfgs", "newton-cg")


def ridge(simulate, C):
    """At their default tolerance the peers stop short, so tighter ones run too."""
    X, y = simulate()
    contest = fits(X, y, C, _SOLVERS)
    for solver in _SOLVERS:
        for tol in (1e-5, 1e-6):
            peer = linear_model.LogisticRegression(C=C, solver=solver, tol=tol, max_iter=1000)
            contest.peers[f"scikit-learn {solver}, tol={tol:g}"] = partial(peer.fit, X, y)
    return contest


for C in (1, 100):
    workload(f"Embeddings, 20k × 384 float32, 100 classes, C={C}", goal=3)(
        partial(ridge, partial(embeddings, 20_000, 384, 100), C)
    )
workload("250 classes, 30k × 12, C=1", goal=3)(
    partial(ridge, partial(clusters, 30_000, 12, 250), 1)
)


@workload("Embeddings, 4k × 384 float32, 10 classes, separated", goal=1)
def separated():
    """No optimum exists. A peer counts if it leaves at most 1e-3 of the null model's loss."""
    X, y = embeddings(4_000, 384, 10)
    most = 1e-3 * len(y) * np.log(10)
    found = peers(X, y, np.inf, _SOLVERS)
    return Contest(
        lambda: LogisticRegression().fit(X, y),
        {name: fit for name, fit in found.items() if loss(X, y, np.inf, fit()) <= most},
        input_bytes=X.nbytes,
    )


@workload("1,000 classes, 20k × 16, nearly separated, C=100", goal=0.1)
def nearly_separated():
    """Against our own fit of classes that overlap."""
    apart, mixed = (clusters(20_000, 16, 1_000, spread=spread) for spread in (3, 1))
    return Contest(
        lambda: LogisticRegression(C=100).fit(*apart),
        {"oddsmith, overlapping, C=1": lambda: LogisticRegression(C=1).fit(*mixed)},
    )


@workload("partial_fit, 200 batches of 100 rows × 2²⁰ hashed columns", goal=1)
def batches():
    """The time includes scoring 2,000 new rows. Ours is accurate if its loss there is the least."""
    X, y = hashed_words(22_000, 2**20)
    parts = [(X[at : at + 100], y[at : at + 100]) for at in range(0, 20_000, 100)]
    new = X[20_000:]

    def learn(kind, **options):
        model = kind(random_state=0, **options)
        for part in parts:
            model.partial_fit(*part, classes=[0, 1])
        return model.predict_proba(new)

    ours = partial(learn, LogisticRegression, solver="stochastic_ascent")
    theirs = partial(learn, linear_model.SGDClassifier, loss="log_loss")
    bar = log_loss(y[20_000:], theirs())
    return Contest(ours, {"SGDClassifier": theirs}, lambda p: max(log_loss(y[20_000:], p), bar))


def with_levels(n_rows, n_levels):
    generator = np.random.default_rng(0)
    numbers, codes = generator.normal(size=(n_rows, 5)), generator.integers(n_levels, size=n_rows)
    table = pd.DataFrame(numbers, columns=list("abcde"))
    table["kind"] = pd.Categorical.from_codes(codes, [f"v{k:04}" for k in range(n_levels)])
    scores = numbers @ generator.normal(size=5) * 0.4 + generator.normal(size=n_levels)[codes] / 2
    return table, labels(scores, generator)


@workload("4,000 levels against 400, 200k rows", goal=0.1)
def levels():
    many, few = with_levels(200_000, 4_000), with_levels(200_000, 400)
    return Contest(
        lambda: LogisticRegression().fit(*many),
        {"oddsmith, 400 levels": lambda: LogisticRegression().fit(*few)},
    )


@workload("predict_proba, 10M × 20 against 1M", goal=1 / 12)
def long_predictions():
    model = LogisticRegression().fit(*normal(10_000, 20))
    X = np.random.default_rng(1).standard_normal((10_000_000, 20))
    return Contest(
        partial(model.predict_proba, X), {"oddsmith, 1M": partial(model.predict_proba, X[: 10**6])}
    )
