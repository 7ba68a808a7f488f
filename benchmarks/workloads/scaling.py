"""Beyond memory: streamed files against reading them whole, and Dask against dask-ml."""

import atexit
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.cluster import two_workers
from benchmarks.harness import Contest, workload
from benchmarks.workloads import data
from oddsmith import DataFile, LogisticRegression


def _loss(X, y):
    def objective(model):
        scores = X @ np.ravel(model.coef_) + np.ravel(model.intercept_)[0]
        return float(np.logaddexp(0, np.where(y, -scores, scores)).sum())

    return objective


def _file(suffix, n_rows):
    X, y = data.normal(n_rows, 20)
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    path = Path(folder.name, f"rows.{suffix}")
    getattr(pl.from_numpy(X).with_columns(y=y), f"write_{suffix}")(path)

    def fit(stream):
        return lambda: LogisticRegression().fit(DataFile(path, stream=stream), "y")

    return Contest(fit(True), {"read whole": fit(False)}, _loss(X, y), input_bytes=X.nbytes)


@workload("streamed Parquet, 4M × 20", goal=0.5)
def parquet():
    return _file("parquet", 4_000_000)


@workload("streamed CSV, 1M × 20", goal=0.5)
def csv():
    return _file("csv", 1_000_000)


@workload("Dask array on two workers, 2M × 20", goal=5)
def cluster():
    """dask-ml is no dependency of the benchmarks: install it to see it here."""
    import dask.array as da
    from distributed import Client, wait

    workers = two_workers()
    client = Client(workers)
    atexit.register(workers.close)
    atexit.register(client.close)
    X, y = data.normal(2_000_000, 20, correlation=0.5)
    parts = client.persist([da.from_array(X, (250_000, 20)), da.from_array(y, 250_000)])
    wait(parts)
    return Contest(
        lambda: LogisticRegression().fit(*parts),
        _dask_ml(*parts),
        _loss(X, y),
        lambda: LogisticRegression(tol=1e-8).fit(X, y),
    )


def _dask_ml(X, y):
    try:
        from dask_ml.linear_model import LogisticRegression as Peer
    except ImportError:
        return {}
    return {
        f"dask-ml {solver}": lambda solver=solver: Peer(C=1e12, solver=solver).fit(X, y)
        for solver in ("lbfgs", "newton")
    }
