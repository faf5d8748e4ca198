"""Builds exported headers into one program, and runs rows through it."""

import subprocess
from typing import NamedTuple

import numpy as np

WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wshadow",
    "-Wconversion",
    "-Wdouble-promotion",
    "-Wcast-qual",
    "-Werror",
]
SANITISED = ["gcc", "-std=c99", "-g", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
FUSED = ["g++", "-x", "c++", "-std=c++11", "-O2", "-march=native", "-ffp-contract=fast"]

_RUN = """
#include "name.h"
static void run_name(void) {
    name_value row[NAME_N_COLUMNS];
    while (fread(row, sizeof row, 1, stdin)) {
#ifdef NAME_N_CLASSES
        double out[NAME_N_CLASSES];
        put(name_predict(row));
        name_scores(row, out);
        fwrite(out, sizeof out, 1, stdout);
        name_probabilities(row, out);
        fwrite(out, sizeof out, 1, stdout);
#else
#ifdef NAME_THRESHOLD
        put(name_is_outlier(row));
#else
        put(0);
#endif
        put(name_score(row));
        put(name_novelty(row));
#endif
#ifdef NAME_N_SLOTS
        int32_t cells[NAME_N_SLOTS];
        name_cells(row, cells);
        for (int slot = 0; slot < NAME_N_SLOTS; slot++) put(cells[slot]);
#endif
    }
}
"""
_START = """
#include <stdio.h>
#include <string.h>
static void put(double value) { fwrite(&value, sizeof value, 1, stdout); }
"""


class Answers(NamedTuple):
    predicted: np.ndarray  # class numbers, or 1 for an outlier
    scores: np.ndarray
    probabilities: np.ndarray  # or novelty
    cells: np.ndarray  # [slot, row]


def build(folder, source, compiler=SANITISED):
    (folder / "main.c").write_text(source)
    program = folder / compiler[0]
    done = subprocess.run([*compiler, *WARNINGS, folder / "main.c", "-o", program], capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr[:3000]
    return program


def output_of(program, *arguments, given=b""):
    done = subprocess.run(
        [program, *arguments], input=given, capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    assert done.returncode == 0, done.stderr.decode()[:3000]
    return done.stdout


def build_all(folder, names, compiler=SANITISED):
    """Of the headers NAME.h in the folder."""
    runs = [_RUN.replace("name", name).replace("NAME", name.upper()) for name in names]
    calls = [f'if (!strcmp(words[n - 1], "{name}")) run_{name}();' for name in names]
    return build(folder, "\n".join([_START, *runs, "int main(int n, char **words) {", *calls, "}\n"]), compiler)


def answers(program, name, values, n_classes, dtype=np.float64):
    given = np.ascontiguousarray(values, dtype).tobytes()
    out = np.frombuffer(output_of(program, name, given=given)).reshape(len(values), -1)
    predicted, scores, probabilities, cells = np.split(out, [1, 1 + n_classes, 1 + 2 * n_classes], axis=1)
    return Answers(predicted[:, 0].astype(int), scores, probabilities, cells.T.astype(int))
