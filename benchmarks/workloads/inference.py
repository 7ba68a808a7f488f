"""A fit with its standard errors, and Firth's method with profile intervals. Simulated data."""

from functools import partial

import numpy as np
from scipy.special import expit, log_expit

from benchmarks.harness import Contest, workload
from oddsmith import LogisticRegression


def _simulated(n_rows, n_columns):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, n_columns))
    slopes = generator.normal(size=n_columns) / np.sqrt(n_columns)
    return X, (generator.random(n_rows) < expit(X @ slopes - 1)).astype(int)


def _loss(X, y, coef, firth=False):
    A = np.column_stack([np.ones(len(X)), X])
    scores = A @ coef
    loss = -log_expit(np.where(y, scores, -scores)).sum()
    if not firth:
        return loss
    return loss - np.linalg.slogdet(A.T * (expit(scores) * expit(-scores)) @ A).logabsdet / 2


def _summarized(X, y, **settings):
    terms = LogisticRegression(**settings).fit(X, y).summary(X, y).terms
    return terms["estimate"].to_numpy(), terms


@workload("Fit and standard errors, 1M × 20", 8)
def standard_errors():
    import statsmodels.api as sm

    X, y = _simulated(1_000_000, 20)
    with_constant = sm.add_constant(X)

    def logit(method):
        result = sm.Logit(y, with_constant).fit(method=method, disp=0)
        return result.params, result.bse

    return Contest(
        ours=partial(_summarized, X, y),
        peers={f"statsmodels {method}": partial(logit, method) for method in ("newton", "lbfgs")},
        objective=lambda result: _loss(X, y, result[0]),
        input_bytes=X.nbytes,
    )


def _firth(n_rows, n_columns, separated=False):
    """Ours also gives the penalised likelihood-ratio tests, so the peer is timed both ways."""
    from firthmodels import FirthLogisticRegression

    X, y = _simulated(n_rows, n_columns)
    if separated:  # A small group with no events.
        X[:, -1] = np.isin(np.arange(n_rows), np.flatnonzero(y == 0)[:10])

    def peer(backend, tests):
        model = FirthLogisticRegression(backend=backend).fit(X, y)
        intervals = (model.lrt() if tests else model).conf_int(method="pl")
        return np.r_[model.intercept_, model.coef_], intervals

    return Contest(
        ours=partial(_summarized, X, y, firth=True),
        peers={
            f"firthmodels {backend}{' with tests' * tests}": partial(peer, backend, tests)
            for backend, tests in [("numba", False), ("numba", True), ("numpy", False)]
        },
        objective=lambda result: _loss(X, y, result[0], firth=True),
        input_bytes=X.nbytes,
    )


for shape in [(200, 5), (500, 8), (1_000, 20), (20_000, 20)]:
    workload(f"Firth with profile intervals, {shape[0]:,} × {shape[1]}", 2)(partial(_firth, *shape))
workload("Firth with profile intervals, 500 × 8, one term separated", 2)(
    partial(_firth, 500, 8, separated=True)
)
