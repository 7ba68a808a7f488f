"""Run the command on simulated files that are larger than the memory it is allowed.

    python -m benchmarks.capped FOLDER [--rows 2500000 25000000] [--cap-mb 1000]

The cap is RLIMIT_DATA, so this is for Linux. Nothing tells the command to stream. Each file takes
about 170 bytes a row in FOLDER, and twice that in temporary space, and is deleted afterwards.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_BATCH = 250_000


def write(path, n_rows):
    """18 numbers, one of them with gaps, a category and the label."""
    import numpy as np
    import polars as pl
    import pyarrow.parquet as pq

    def batch(seed):
        random = np.random.default_rng(seed)
        X, region = random.normal(size=(_BATCH, 18)), random.choice(list("abcde"), _BATCH)
        y = random.logistic(size=_BATCH) < X @ np.linspace(-0.5, 0.5, 18) + (region == "c")
        X[random.random(_BATCH) < 0.01, 3] = np.nan
        return pl.from_numpy(X).fill_nan(None).with_columns(region=region, y=y.astype(np.int8))

    batches = map(batch, range(n_rows // _BATCH))
    if path.suffix == ".parquet":
        with pq.ParquetWriter(path, batch(0).to_arrow().schema) as writer:
            for frame in batches:
                writer.write_table(frame.to_arrow())
        return
    with path.open("wb") as file:
        for frame in batches:
            frame.write_csv(file, include_header=not file.tell(), float_precision=6)


def run(cap, *arguments):
    """The command's output, and its time and peak resident memory in words."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    start = time.perf_counter()
    command = [sys.executable, "-m", "oddsmith", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=limit) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"oddsmith {arguments[0]} failed with wait status {status}")
    seconds, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return output, f"{seconds:.0f} s ({busy:.0f} s of CPU), peak {usage.ru_maxrss * 1024e-6:.0f} MB"


def measure(folder, suffix, n_rows, cap):
    path, model = Path(folder, f"rows.{suffix}"), Path(folder, "model.json")
    # A child starts with its parent's peak memory, so the parent must stay small.
    code = "import sys; from benchmarks.capped import *; write(Path(sys.argv[1]), int(sys.argv[2]))"
    subprocess.run([sys.executable, "-c", code, path, str(n_rows)], check=True)
    print(f"{suffix}, {n_rows:,} rows, {path.stat().st_size / 1e9:.2f} GB", flush=True)
    print("  fit     ", run(cap, "fit", path, "--target", "y", "-o", model)[1], flush=True)
    output, cost = run(cap, "evaluate", model, path, "--json")
    print("  evaluate", cost, f"AUC {json.loads(output)['metrics']['auc']:.4f}", flush=True)
    print("  predict ", run(cap, "predict", model, path, "-o", Path(folder, "out.csv"))[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--rows", type=int, nargs="+", default=[2_500_000, 25_000_000])
    parser.add_argument("--formats", nargs="+", default=["csv", "parquet"])
    parser.add_argument("--cap-mb", type=int, default=1000)
    asked = parser.parse_args()
    for suffix in asked.formats:
        for n_rows in asked.rows:
            with tempfile.TemporaryDirectory(dir=asked.folder) as folder:
                measure(folder, suffix, n_rows, asked.cap_mb * 10**6)


if __name__ == "__main__":
    main()
