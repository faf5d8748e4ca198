"""Exported headers: accuracy, flash and RAM on a Cortex-M4, and one row's time beside a forest's on this machine.

Needs gcc, emlearn, and Debian's gcc-arm-none-eabi and qemu-system-arm. Flash is the size of a whole firmware. RAM is
its data and the deepest that its stack went, in the emulator, with the row's own copy.
"""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import arguments, dataset, seconds, table
from sklearn.ensemble import RandomForestClassifier

import tallyfly as tf

with np.errstate():  # importing it makes every underflow in NumPy an error
    import emlearn

# The set, the model, `max_bytes` and the target.
CASES = [
    ("letter", "WiSARD", 128_000, "≥ .90 in 128 kB and 4 kB"),
    ("letter", "WiSARD", 48_000, ""),
    ("letter", "WiSARD", None, ""),
    ("letter", "FlyNN", 128_000, ""),
    ("mnist", "WiSARD", 64_000, "≥ .97 in 64 kB"),
    ("mnist", "WiSARD", 16_000, ""),
]
FAMILIES = {"WiSARD": tf.WiSARDClassifier, "FlyNN": tf.FlyNNClassifier}
ROWS_EMULATED = 300
M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os", "-std=c99"]
BARE = ["-ffreestanding", "-nostdlib", "-Wl,--section-start=.vectors=0,-Ttext=8,-Tbss=0x20000000", "-e", "reset"]
QEMU = ["qemu-system-arm", "-M", "mps2-an386", "-display", "none", "-serial", "none", "-monitor", "none"]

FIRMWARE = """
#define MODEL_VALUE uint8_t
#include "model.h"
#define STACK ((volatile uint32_t *)0x20000000)
#define STACK_WORDS 16384
#define ROWS ((const uint8_t *)0x21000000)

static void ask_host(int what, const void *about) {
    register int r0 __asm__("r0") = what;
    register const void *r1 __asm__("r1") = about;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void say(uint32_t number) {
    char text[6];
    for (int at = 3; at >= 0; at--, number /= 16) text[at] = "0123456789abcdef"[number % 16];
    text[4] = ' ';
    text[5] = 0;
    ask_host(4, text);
}

__attribute__((noinline)) static void work(void) {
    uint8_t row[MODEL_N_COLUMNS];
    for (int n = 0; n < N_ROWS; n++) {
        for (int at = 0; at < MODEL_N_COLUMNS; at++) row[at] = ROWS[n * MODEL_N_COLUMNS + at];
        say(model_predict(row));
    }
}

void reset(void) {
    *(volatile uint32_t *)0xE000ED88 |= 15 << 20; /* turns the FPU on */
    for (int at = 0; at < STACK_WORDS - 16; at++) STACK[at] = 0xDEADBEEF;
    work();
    int untouched = 0;
    while (STACK[untouched] == 0xDEADBEEF) untouched++;
    say(STACK_WORDS - untouched);
    ask_host(0x18, (void *)0x20026); /* exits */
}

__attribute__((section(".vectors"))) const void *const vectors[] = {(void *)(STACK + STACK_WORDS), (void *)reset};
"""
TIMER = """
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include "model.h"
static VALUE rows[N_ROWS][N_COLUMNS];
static volatile int32_t predicted[N_ROWS];

int main(void) {
    for (int at = 0; at < N_ROWS * N_COLUMNS; at++) rows[at / N_COLUMNS][at % N_COLUMNS] = SCALE * getchar();
    double best = 1e9;
    for (int pass = 0; pass < 5; pass++) {
        const clock_t start = clock();
        for (int n = 0; n < N_ROWS; n++) predicted[n] = PREDICT;
        const double took = (clock() - start) * 1e6 / CLOCKS_PER_SEC / N_ROWS;
        best = took < best ? took : best;
    }
    for (int n = 0; n < N_ROWS; n++) printf("%d ", predicted[n]);
    printf("%f", best);
}
"""


def new_folder(root):
    return Path(tempfile.mkdtemp(dir=root))


def build_timer(folder, X, value, call, scale=1):
    (folder / "timer.c").write_text(TIMER)
    macros = [f"-DN_ROWS={len(X)}", f"-DN_COLUMNS={X.shape[1]}", f"-DVALUE={value}", f"-DPREDICT={call}"]
    subprocess.run(["gcc", "-O2", "-w", f"-DSCALE={scale}", *macros, "timer.c", "-o", "timer"], cwd=folder, check=True)
    return folder / "timer"


def timed(timer, X):
    """The predictions, and the microseconds for one row."""
    *predicted, took = subprocess.check_output([timer], input=X.tobytes()).split()
    return np.array(predicted).astype(int), float(took)


def sizes_of(program):
    """Bytes of flash and of RAM."""
    text, data, zeros = map(int, subprocess.check_output(["size", program]).splitlines()[1].split()[:3])
    return text + data, data + zeros


def on_a_cortex_m4(folder, X):
    """The predictions, and the bytes of flash and of RAM."""
    (folder / "firmware.c").write_text(FIRMWARE)
    (folder / "rows").write_bytes(X.tobytes())
    subprocess.run([*M4, *BARE, f"-DN_ROWS={len(X)}", "firmware.c", "-o", "firmware", "-lgcc"], cwd=folder, check=True)
    board = [*QEMU, "-semihosting", "-kernel", "firmware", "-device", "loader,file=rows,addr=0x21000000"]
    said = subprocess.run(board, cwd=folder, capture_output=True, check=True, timeout=100).stderr
    *predicted, stack_words = (int(word, 16) for word in said.split())
    flash, ram = sizes_of(folder / "firmware")
    return predicted, flash, ram + 4 * stack_words


def forest_timer(folder, data):
    """emlearn's quickest form: inline code, on 16-bit integers."""
    scale = 128  # emlearn drops a threshold's fraction
    forest = RandomForestClassifier(100, random_state=0).fit(data[0].astype(np.int16) * scale, data[1])
    emlearn.convert(forest, method="inline").save(file=folder / "model.h", name="forest", include_proba=False)
    return build_timer(folder, data[2], "int16_t", "forest_predict(rows[n], N_COLUMNS)", scale)


def main(root, options):
    sets = {name: dataset(name, options.data) for name in ("letter", "mnist")}
    models = {}
    built = []
    with ThreadPoolExecutor(1) as beside:  # a forest takes gcc a minute
        forests = {name: beside.submit(forest_timer, new_folder(root), sets[name]) for name in options.forests}
        for name, family, max_bytes, _ in CASES:
            X, y, X_test, _ = sets[name]
            if (name, family) not in models:
                shape = {"image_shape": (28, 28)} if name == "mnist" else {}
                models[name, family] = FAMILIES[family](**shape).fit(X, y)
            folder = new_folder(root)
            models[name, family].export(folder / "model.h", max_bytes=max_bytes)
            timer = build_timer(folder, X_test, "double", "model_predict(rows[n])")
            built.append((timer, *on_a_cortex_m4(folder, X_test[:ROWS_EMULATED])))

    rows = []
    for (name, family, max_bytes, target), (timer, emulated, flash, ram) in zip(CASES, built, strict=True):
        _, _, X, y = sets[name]
        model = models[name, family]
        predicted, took = timed(timer, X)
        assert predicted[:ROWS_EMULATED].tolist() == emulated
        assert max_bytes is None or flash <= max_bytes
        exporting = seconds(lambda: model.export(root / "timed.h", max_bytes=max_bytes), 1)  # noqa: B023
        accuracies = f"{model.score(X, y):.3f}", f"{np.mean(predicted == y):.3f}"
        title = f"{name}, {family}, {f'`max_bytes={max_bytes}`' if max_bytes else 'whole'}"
        sizes = f"{flash / 1e3:,.1f}", f"{ram / 1e3:.1f}"
        rows.append([title, *accuracies, *sizes, f"{took:.1f}", f"{exporting:.1f}", target])
    for name, forest in forests.items():
        _, _, X, y = sets[name]
        predicted, took = timed(forest.result(), X)
        size = f"{sizes_of(forest.result())[0] / 1e3:,.0f} on this machine"
        figures = f"{np.mean(predicted == y):.3f}", size, "", f"{took:.1f}"
        rows.append([f"{name}, emlearn's forest of 100 trees", "", *figures, "", "a row takes us no longer"])
    header = ["", "accuracy in Python", "in C", "flash, kB", "RAM, kB", "one row, µs", "export, s", "target"]
    table(header, rows)


if __name__ == "__main__":
    wanted = {"nargs": "*", "default": ["letter"], "help": "the sets to time a forest on; mnist's takes minutes"}
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), arguments(__doc__, forests=wanted))
