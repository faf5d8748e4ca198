"""How long the commands take: --help, the first run, a small table, and a large CSV against pandas.read_csv."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from common import arguments, table
from tables_common import penguins

TALLYFLY = [sys.executable, "-m", "tallyfly"]
READ_CSV = """
import sys, time, pandas
clock, cpu = time.perf_counter(), time.process_time()
pandas.read_csv(sys.argv[1])
print(time.perf_counter() - clock, time.process_time() - cpu)
"""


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


def line(what, target, arguments, repeats=1, env=None):
    seconds, cpu, megabytes = np.median([measure(TALLYFLY + arguments.split(), env) for _ in range(repeats)], axis=0)
    return what, f"{seconds:.2f}", f"{cpu:.2f}", f"{megabytes:.0f}", target


def write_table(path, n_rows, decimals):
    """A label, 17 numbers (one with gaps) and two categories."""
    rng, words = np.random.default_rng(0), np.array(["north", "east", "south", "west"])
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    writer = None
    for start in range(0, n_rows, 50_000):
        n = min(50_000, n_rows - start)
        y = rng.integers(4, size=n)
        columns = {f"x{i}": pa.array(rng.normal(y * (i % 3), 2).round(decimals)) for i in range(16)}
        columns["age"] = pa.array(rng.integers(100, size=n), mask=rng.random(n) < 0.1)
        columns |= {"site": words[rng.integers(4, size=n)], "ward": words[y // 2], "label": words[y]}
        piece = pa.table(columns)
        writer = writer or pyarrow.csv.CSVWriter(path, piece.schema, write_options=options)
        writer.write(piece)
    writer.close()


def small_table():
    share, predict = "share p.json penguins.csv --party a --no-privacy -o a.share", "predict m.tally penguins.csv"
    fit = "fit penguins.csv --label species -o m.tally"
    yield line("--help", "under 0.3 s", "--help", 7)
    for model in ("wisard", "fly"):
        cold = os.environ | {"NUMBA_CACHE_DIR": str(Path(model).resolve())}
        yield line(f"first fit ever, {model}", "under 20 s", f"{fit} --model {model}", env=cold)
        for warming in (f"plan penguins.csv --label species --model {model} -o p.json", share, predict):
            measure(TALLYFLY + warming.split(), cold)
        yield line(f"share on penguins, {model}", "under 3 s", share, 3, cold)
        yield line(f"predict on penguins, {model}", "under 3 s", predict, 3, cold)


def large_table(n_rows, decimals):
    write_table("large.csv", n_rows, decimals)
    write_table("sample.csv", 5000, decimals)
    pandas, cpu = map(float, subprocess.check_output([sys.executable, "-c", READ_CSV, "large.csv"]).split())
    yield f"pandas.read_csv on {n_rows:,} rows × 20 columns, {decimals} decimals", f"{pandas:.2f}", f"{cpu:.2f}", "", ""
    for model in ("wisard", "fly"):
        measure(TALLYFLY + f"plan sample.csv --label label --model {model} -o p.json".split())
        share = "share p.json {} --party a --no-privacy -o a.share"
        measure(TALLYFLY + share.format("sample.csv").split())
        yield line(
            f"share on the same, {model}", f"at most {2 * pandas:.2f} s, under 1,000 MB", share.format("large.csv")
        )
    yield line("survey on the same", "", "survey large.csv --label label --no-privacy -o a.survey")


if __name__ == "__main__":
    options = arguments(__doc__, rows={"type": int, "default": 5_000_000}, only={"choices": ["small", "large"]})
    birds = None if options.only == "large" else penguins(options.data)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        lines = []
        if birds is not None:
            birds.to_csv("penguins.csv", index=False)
            lines += small_table()
        if options.only != "small":
            for decimals in (4, 15):  # as people type them, and as programs write them
                lines += large_table(options.rows, decimals)
    table(["command", "seconds", "CPU seconds", "peak MB", "target"], lines)
