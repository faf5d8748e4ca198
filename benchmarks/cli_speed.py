"""The commands on large CSV files, against pandas.read_csv. Only the commands' times include starting Python."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import arguments, table

TALLYFLY = [sys.executable, "-m", "tallyfly"]
# The better of two, since the first may take twice as long to be given its memory.
READ_CSV = """
import sys, timeit, pandas
print(min(timeit.repeat(lambda: pandas.read_csv(sys.argv[1]), repeat=2, number=1)))
"""
KINDS = {
    "numbers": "17 numbers of 4 decimals, 3 texts",
    "digits": "17 numbers in full, 3 texts",
    "texts": "6 numbers, 14 texts",
    "quotes": "6 numbers, 14 quoted texts",
    "people": "an id for every 3 rows, 6 numbers, 13 texts",
}
BLOCK_ROWS = 250_000  # a longer file repeats them, with other ids
BLOCK_MARK = "@"
SHARE = "share {}.json {}.csv --party a --no-privacy -o a.share"


def measure(command, env=None):
    """Seconds on the clock, seconds of CPU, and peak megabytes (never below this process's own)."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as talk:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=talk, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            talk.seek(0)
            raise SystemExit(talk.read().decode())
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def run(command):
    """Seconds and peak megabytes."""
    seconds, _, megabytes = measure(TALLYFLY + command.split())
    return seconds, megabytes


def read_csv_seconds(name):
    return float(subprocess.check_output([sys.executable, "-c", READ_CSV, name]))


def columns_of(kind, n):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=n)
    words = np.array([f"{side} {place}" for place in ("ward", "clinic", "outreach") for side in "ABCDEFGH"])
    n_numbers = 17 if kind in ("numbers", "digits") else 6
    columns = {"patient_id": [f"P{BLOCK_MARK}x{i // 3}" for i in range(n)]} if kind == "people" else {}
    columns["age"] = np.ma.array(rng.integers(100, size=n), mask=rng.random(n) < 0.1)
    for i in range(1, n_numbers):
        values = rng.normal(y * (i % 3), 2)
        columns[f"x{i}"] = values if kind == "digits" else values.round(4)
    for i in range(len(columns), 19):
        columns[f"c{i}"] = words[(y * (i % 3) + rng.integers(i, size=n)) % len(words)]
    return columns | {"label": np.array(["north", "east", "south", "west"])[y]}


def csv_of(columns, quoting="none"):
    import pyarrow.csv

    sink = pyarrow.BufferOutputStream()
    pyarrow.csv.write_csv(pyarrow.table(columns), sink, pyarrow.csv.WriteOptions(quoting_style=quoting))
    return sink.getvalue().to_pybytes()


def write_long(name, kind, n_rows):
    height = min(n_rows, BLOCK_ROWS)
    header, block = csv_of(columns_of(kind, height), "needed" if kind == "quotes" else "none").split(b"\n", 1)
    with open(name, "wb") as file:
        file.write(header + b"\n")
        for i in range(n_rows // height):
            file.write(block.replace(BLOCK_MARK.encode(), b"%d" % i))


def write_wide(name, n_rows, n_columns):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=n_rows)
    columns = {f"x{i}": rng.normal(y * (i % 3) / 10).round(4) for i in range(n_columns)}
    with open(name, "wb") as file:
        file.write(csv_of(columns | {"label": y}))


def apart(write, *details):
    """In a process of its own, since a command's peak memory counts this one's."""
    with ProcessPoolExecutor(1) as process:
        process.submit(write, *details).result()


def shares(kind, n_rows):
    apart(write_long, "sample.csv", kind, 5000)
    apart(write_long, "long.csv", kind, n_rows)
    pandas = read_csv_seconds("long.csv")
    found = [KINDS[kind], f"{os.path.getsize('long.csv') / 1e6:,.0f}", f"{pandas:.1f}"]
    for model in ("wisard", "fly"):
        run(f"plan sample.csv --label label --model {model} -o {model}.json")
        seconds, megabytes = run(SHARE.format(model, "long"))
        found += [f"{seconds:.1f} ({seconds / pandas:.2f}×)", f"{megabytes:.0f}"]
    return found


def wide_plans():
    apart(write_wide, "wide.csv", 10_000, 5000)
    pandas = read_csv_seconds("wide.csv")
    for model in ("wisard", "fly"):
        seconds, megabytes = run(f"plan wide.csv --label label --model {model} -o wide.json")
        yield model, f"{pandas:.1f}", f"{seconds:.1f} ({seconds / pandas:.2f}×)", f"{megabytes:.0f}"


def fits(most_rows):
    for n_rows in (most_rows // 5, most_rows):
        apart(write_long, "long.csv", "numbers", n_rows)
        seconds, megabytes = run("fit long.csv --label label -o m.tally")
        yield f"{n_rows:,}", f"{read_csv_seconds('long.csv'):.1f}", f"{seconds:.1f}", f"{megabytes:.0f}"


def compile_kernels():
    apart(write_long, "long.csv", "numbers", BLOCK_ROWS)
    for model in ("wisard", "fly"):
        run(f"fit long.csv --label label --model {model} -o m.tally")


if __name__ == "__main__":
    parts = [*KINDS, "wide", "fit"]
    options = arguments(
        __doc__, rows={"type": int, "default": 5_000_000}, only={"choices": parts, "nargs": "+", "default": parts}
    )
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        compile_kernels()
        if kinds := [kind for kind in KINDS if kind in options.only]:
            header = [f"`share` of {options.rows:,} rows", "file MB", "`read_csv` s"]
            header += ["WiSARD s (target 1.5×)", "peak MB", "FlyNN s (target 2.5×)", "peak MB"]
            table(header, (shares(kind, options.rows) for kind in kinds))
        if "wide" in options.only:
            table(["`plan` of 10,000 × 5,000", "`read_csv` s", "seconds (target 3×)", "peak MB"], wide_plans())
        if "fit" in options.only:
            table(["`fit` of so many rows", "`read_csv` s", "seconds", "peak MB (target: flat)"], fits(options.rows))
