"""Merging many share files: memory, time against reading and decompressing them, and a million parties in a tree."""

import argparse
import hashlib
import math
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from common import table
from sklearn.datasets import make_classification

import tallyfly as tf
from tallyfly.base import container
from tallyfly.sums.privacy import Privacy

MILLION = 10**6


def write_shares(folder, plan, X, y, n_shares, rows_each, epsilon):
    plan.save(folder / "plan.json")
    picks = np.random.default_rng(0).integers(len(X), size=(n_shares, rows_each))
    with mock.patch.object(Privacy, "release", quickly_noised):
        for i, rows in enumerate(picks):
            local = plan.estimator().fit(X[rows], y[rows])
            local.share(f"party {i:07}", epsilon, ledger=False).save(folder / f"{i:07}.share")
    return sorted(folder.glob("*.share"))


def quickly_noised(privacy, table, sensitivity, n_threads):
    """The same distribution as a private share's, from NumPy: exact sampling would take a second for each."""
    up, down = np.random.default_rng().geometric(-math.expm1(-1 / privacy.scale(sensitivity)), (2, *table.shape))
    return table + up - down


def renamed(total, region):
    """The same sum, as if of other parties with other tables."""
    names = [f"{region}/{part.party}" for part in total.contributions]
    parts = tuple(
        replace(part, party=name, digest=hashlib.sha256(name.encode()).hexdigest()[: len(part.digest)])
        for part, name in zip(total.contributions, names, strict=True)
    )
    return replace(total, header=replace(total.header, contributions=parts))


def read_and_decompress(paths):
    """The least that any reader does: read, check the checksum, and expand the counts' arrays."""
    for path in paths:
        container.unpack(container.unwrap(path.read_bytes()).payload, 2**40)


def least_seconds(work, repeats=3):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def peak_megabytes(plan_file, paths):
    tf.load(plan_file).merge(paths)
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss starts from the parent's
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def in_a_fresh_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def summed(plan, paths):
    model = plan.merge(paths)
    return model.model_.total()


def tree(plan, paths, folder):
    """Two levels with one merge in each measured; the root's is measured on some of its sums and scaled up."""
    n_regions, n_tried = math.ceil(MILLION / len(paths)), 20
    region_seconds = least_seconds(lambda: summed(plan, paths).save(folder / "region.sum"), 1)
    region = tf.load(folder / "region.sum")
    for i in range(n_tried):
        renamed(region, f"region {i}").save(folder / f"{i}.sums")
    sums = list(folder.glob("*.sums"))
    root_seconds = least_seconds(lambda: plan.merge(sums).to_bytes(), 1) * n_regions / n_tried
    leaf_bytes, region_bytes = sum(path.stat().st_size for path in paths), (folder / "region.sum").stat().st_size
    return (
        f"{region_seconds:.1f}",
        f"{root_seconds:.0f}",
        f"{region_seconds + root_seconds:.0f}",
        f"{region_seconds * n_regions + root_seconds:,.0f}",
        f"{leaf_bytes * n_regions / 1e9:.1f}",
        f"{region_bytes * n_regions / 1e9:.2f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shares", type=int, default=1000)
    parser.add_argument("--tree", action="store_true", help="also extrapolate to a million parties")
    options = parser.parse_args()
    n = options.shares
    X, y = make_classification(50_000, 20, n_informative=12, n_classes=10, random_state=0)
    sized = {"epsilon": 1.0, "expected_rows": 1000 * n, "expected_parties": n}
    cases = {
        "WiSARD, exact": (tf.make_plan(tf.WiSARDClassifier(), X, y), None),
        "FlyNN, exact": (tf.make_plan(tf.FlyNNClassifier(), X, y), None),
        "WiSARD, ε = 1": (tf.make_plan(tf.WiSARDClassifier(), X, y, public=True, **sized), 1.0),
    }
    merges, trees = [], []
    for name, (plan, epsilon) in cases.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            paths = write_shares(folder, plan, X, y, n, 1000, epsilon)
            plan.merge(paths[:2])
            reading = least_seconds(lambda paths=paths: read_and_decompress(paths))
            merging = least_seconds(lambda plan=plan, paths=paths: plan.merge(paths), 2)
            peaks = [in_a_fresh_process(peak_megabytes, folder / "plan.json", paths[:k]) for k in (n // 10, n)]
            times = f"{reading:.2f}", f"{merging:.2f}", f"{merging / reading:.1f}×"
            merges.append((name, f"{paths[0].stat().st_size / 1e3:.0f}", *times, *(f"{peak:.0f}" for peak in peaks)))
            if options.tree:
                trees.append((name, *tree(plan, paths, folder)))
    memory = (f"peak MB, {k:,} shares" for k in (n // 10, n))
    table((f"{n:,} shares of 1,000 rows", "kB each", "read and decompress, s", "merge, s", "ratio", *memory), merges)
    columns = "one region, s", "root, s", "regions in parallel, s", "one machine, s", "GB to regions", "GB to root"
    if options.tree:
        table((f"a million parties, in regions of {n:,}", *columns), trees)


if __name__ == "__main__":
    main()
