"""`tallyfly share` on a folder of Parquet files, with one and with two one-thread workers capped at 1.5 GB."""

import argparse
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet
from common import table
from distributed import Client, LocalCluster

import tallyfly as tf
from tallyfly.engines.dask.runner import OnDask
from tallyfly.jobs import counting
from tallyfly.jobs.folders import FilePart, table_files
from tallyfly.sharing.release import Sender
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.selection import Selection

N_COLUMNS, N_CLASSES, FILE_ROWS = 20, 4, 10**6
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


def rows(n, seed):
    rng, centres = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(N_COLUMNS, N_CLASSES))
    y = rng.integers(N_CLASSES, size=n)
    values = rng.standard_normal((N_COLUMNS, n), np.float32) + centres.astype(np.float32)[:, y] / 2
    return pa.table({**{f"x{i}": column for i, column in enumerate(values)}, "label": y})


def count(client, plan, paths):
    parts = [part for path in paths for part in FilePart(path, Reading(), Selection(), None).split()]
    return counting.count(OnDask(client), parts, plan, plan.model_settings)[0]


def measure(plan, paths, n_workers):
    """Seconds, the largest worker's peak bytes, and the share."""
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, memory_limit="1.5GB", **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        count(client, plan, paths[:1] * 2 * n_workers)  # each worker imports and loads its kernels
        workers, peak, done = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()], [0], threading.Event()

        def watch():
            while not done.wait(0.1):
                peak[0] = max(peak[0], *(worker.memory_info().rss for worker in workers))

        threading.Thread(target=watch, daemon=True).start()
        start = time.perf_counter()
        model = count(client, plan, paths)
        seconds = time.perf_counter() - start
        done.set()
        assert all(worker.is_running() for worker in workers), "a worker passed its cap and was restarted"
    return seconds, peak[0], model.share(Sender("all"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=50, help="rows; each million takes 80 MB of disk")
    parser.add_argument("--model", choices=["wisard", "fly"], default="wisard")
    parser.add_argument("--folder", help="where to make the temporary folder")
    options = parser.parse_args()
    sample, n_rows = rows(20_000, 10**6).to_pandas(), options.millions * FILE_ROWS
    estimator = tf.WiSARDClassifier() if options.model == "wisard" else tf.FlyNNClassifier()
    plan = tf.make_plan(estimator, sample.drop(columns="label"), sample["label"])
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for i in range(options.millions):
            pyarrow.parquet.write_table(rows(FILE_ROWS, i), f"{folder}/{i:03}.parquet", use_dictionary=False)
        results = {n: measure(plan, table_files([Path(folder)]), n) for n in (1, 2)}
    assert results[1][2] == results[2][2] and results[1][2].contributions[0].rows == n_rows
    table(
        (f"workers ({n_rows:,} rows × {N_COLUMNS}, {options.model})", "s", "rows/s", "speed-up", "peak MB a worker"),
        [
            (n, f"{seconds:.1f}", f"{n_rows / seconds:,.0f}", f"{results[1][0] / seconds:.2f}×", f"{peak / 1e6:.0f}")
            for n, (seconds, peak, _) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
