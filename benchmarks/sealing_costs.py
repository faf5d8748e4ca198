"""What sealing costs a party, a keyholder and whoever merges, in CPU time and bytes. Needs --data."""

import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import risk_tables
from common import arguments, dataset, table
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

import tallyfly as tf
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sharing.sealing.residues import Residues
from tallyfly.sums.vectors import drawn_noise

PRIVACY = {"epsilon": 1.0, "delta": 1e-6}
KEYHOLDERS = [tf.Key.generate("ethics"), tf.Key.generate("registry")]
MILLION = 10**6


def cpu_seconds(work, repeats=1):
    """The median, on all threads together."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times))


def cases(folder):
    """A name, a way to make a plan, and one party's rows."""
    X, y, schema = risk_tables.load(folder, "adult")
    sizes = {"expected_rows": len(X), "expected_parties": 2, **PRIVACY}
    yield "adult", partial(tf.make_plan, tf.WiSARDClassifier(), schema=schema, **sizes), X[::5], y[::5]
    for name, largest, shape, n_parties in [("letter", 15, None, 100), ("mnist", 255, (28, 28), 4)]:
        X, y, _, _ = dataset(name, folder)
        known = {"bounds": ([0] * X.shape[1], [largest] * X.shape[1]), "classes": np.unique(y)}
        sizes["expected_rows"] = len(X)
        planner = partial(tf.make_plan, tf.WiSARDClassifier(image_shape=shape), **known, **sizes)
        yield name, planner, X[::n_parties], y[::n_parties]


def party_row(name, planner, X, y, folder):
    """From rows in memory to a file on disk. Both plans have the same sums."""
    clear_plan, sealed_plan = planner(), planner(keyholders=KEYHOLDERS)
    numbers = count()

    def send(plan, **options):
        plan.estimator().fit(X, y).share("north", **options).save(folder / "north.share")

    seal = partial(send, sealed_plan, **PRIVACY, trust=KEYHOLDERS[0])

    def seal_and_record():
        seal(ledger=tf.Ledger(folder / f"{name}-{next(numbers)}.json"))

    figures = []
    for work in (partial(send, clear_plan, epsilon=None), partial(seal, ledger=False), seal_and_record):
        work()
        figures.append((cpu_seconds(work, 15), (folder / "north.share").stat().st_size))
    (clear, clear_bytes), (sealed, _), (recorded, sealed_bytes) = figures
    times = f"{clear * 1e3:.1f}", *(f"{each * 1e3:.1f} ({each / clear:.2f}×)" for each in (sealed, recorded))
    return [name, f"{len(X):,}", *times, f"{clear_bytes:,}", f"{sealed_bytes:,}"]


def cipher_seconds(n_bytes, n_streams):
    """ChaCha20 alone, making as many streams."""
    zeros, out = bytes(n_bytes), bytearray(n_bytes)

    def run():
        for _ in range(n_streams):
            Cipher(algorithms.ChaCha20(bytes(32), bytes(16)), None).encryptor().update_into(zeros, out)

    return cpu_seconds(run, 3)


def mask_seconds(conditions, n_streams):
    """A keyholder's loop over the seeds, once they are out of their envelopes."""
    masks = Residues(conditions)

    def run():
        for _ in range(n_streams):
            masks.add_stream(bytes(32))

    return cpu_seconds(run, 3)


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scale_rows(plan, X, y, n_shares, folder):
    local = plan.estimator().fit(X[:1], y[:1])
    paths = [folder / f"{number}.share" for number in range(n_shares)]
    for path in paths:
        path.write_bytes(local.share(f"device {path.stem}", **PRIVACY, trust=KEYHOLDERS[0], ledger=False).to_bytes())
    conditions = Conditions.of_counts(plan, experiment=True)
    n_masked = len(Residues(conditions).to_bytes())
    batches = []
    gathering = cpu_seconds(
        lambda: batches.extend(
            tf.Envelopes.of(plan, paths[at : at + 1000]).to_bytes() for at in range(0, n_shares, 1000)
        )
    )
    noise = cpu_seconds(lambda: drawn_noise(conditions.sections, conditions.privacy, 1), 3)
    answers = []
    unsealing = cpu_seconds(lambda: answers.append(KEYHOLDERS[0].unseal(plan, batches)))
    from_shares = cpu_seconds(lambda: answers.append(KEYHOLDERS[1].unseal(plan, paths)))
    merging = cpu_seconds(lambda: plan.merge([*paths, *answers]))
    masks, cipher = mask_seconds(conditions, n_shares), cipher_seconds(n_masked, n_shares)

    def timed(what, seconds, once=0.0):
        for_a_million = (seconds - once) / n_shares * MILLION + once
        return [what, f"{seconds:.2f} s", f"{for_a_million / 60:.1f} min"]

    def sized(what, n_bytes):
        return [what, f"{n_bytes / 1e6:,.1f} MB", f"{n_bytes / n_shares * MILLION / 1e9:,.2f} GB"]

    yield sized("sealed shares", sum(path.stat().st_size for path in paths))
    yield sized("their envelopes, to each keyholder", sum(map(len, batches)))
    yield timed("checking shares and gathering envelopes", gathering)
    yield timed("a keyholder, from envelopes", unsealing, noise)
    yield timed("a keyholder, from whole shares", from_shares, noise)
    yield timed("of which its noise", noise, noise)
    yield timed(f"and its masks, at {cipher / masks:.2f} of the cipher's own speed", masks)
    yield timed("the merge", merging)
    few, many = (peak_bytes(partial(KEYHOLDERS[0].check, plan, paths[:n])) for n in (n_shares // 10, n_shares))
    each = (many - few) / (n_shares - n_shares // 10)
    yield [f"a keyholder's memory, {each:.0f} bytes a share", f"{many / 1e6:.1f} MB", f"{each * MILLION / 1e6:.0f} MB"]


if __name__ == "__main__":
    options = arguments(__doc__, shares={"type": int, "default": 10_000})
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    with tempfile.TemporaryDirectory() as temporary:
        every = list(cases(options.data))
        header = ["a party", "rows", "clear, ms", "sealed, ms", "with a new ledger", "clear, bytes", "sealed, bytes"]
        table(header, (party_row(*case, Path(temporary)) for case in every))
        name, planner, X, y = every[0]
        rows = scale_rows(planner(keyholders=KEYHOLDERS), X, y, options.shares, Path(temporary))
        table([f"shares of {name}", f"{options.shares:,}, measured", "a million, extrapolated"], rows)
