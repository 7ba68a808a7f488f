"""The rounds of a fit on a two-worker cluster: each one's time, and the bytes out and back.

python -m benchmarks.traffic [--rows 2000000] [--partitions 8]
"""

import argparse
import pickle
import time

import dask.array as da
from distributed import Client, wait

from benchmarks.cluster import two_workers
from oddsmith import GaussianDiscriminantAnalysis, LogisticRegression


class Metered(Client):
    """Counts the pickled work and results, without Dask's own messages."""

    def start_log(self):
        self.log, self.sent, self.since = [], 0, time.perf_counter()

    def map(self, function, first, *others, **options):
        works = [item for item in first if hasattr(item, "work")] or [function] * len(first)
        self.sent += sum(len(pickle.dumps(work)) for work in works)
        return super().map(function, first, *others, **options)

    def gather(self, futures, **options):
        results = super().gather(futures, **options)
        seconds = time.perf_counter() - self.since
        self.log.append((seconds, self.sent, len(pickle.dumps(results))))
        self.sent, self.since = 0, time.perf_counter()
        return results


def simulated(client, n_rows, n_partitions):
    random, length = da.random.default_rng(0), n_rows // n_partitions
    X = random.normal(size=(n_rows, 20), chunks=(length, 20))
    y = random.logistic(size=n_rows, chunks=length) < X[:, :9].sum(axis=1) / 2
    wait(parts := client.persist([X, y]))
    return parts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--partitions", type=int, default=8)
    asked = parser.parse_args()
    cluster = two_workers()
    with cluster, Metered(cluster) as client:
        X, y = simulated(client, asked.rows, asked.partitions)
        for model in (LogisticRegression(), GaussianDiscriminantAnalysis()):
            for _ in range(2):  # The first fit loads the kernels on the workers.
                client.start_log()
                model.fit(X, y)
            print(type(model).__name__)
            for seconds, sent, received in client.log:
                print(f"  {seconds:7.3f} s {sent:>12,} bytes out {received:>12,} back", flush=True)


if __name__ == "__main__":
    main()
