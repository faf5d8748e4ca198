"""What a short run costs: commands on a small table, compiling on a new machine, and a device's disk and memory."""

import compileall
import os
import subprocess
import sys
import tempfile
from importlib import metadata, util
from pathlib import Path

import numpy as np
from cli_speed import TALLYFLY, apart, measure, write_long
from common import arguments, dataset, table
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parent.parent
IMPORTS = [sys.executable, "-c", "import numba, pyarrow.csv"]
FAMILIES = {"wisard": "WiSARD", "fly": "FlyNN"}
FIT = "fit small.csv --label label --model {0} -o {0}.tally"
PLAN = "plan small.csv --label label --model {0} -o {0}.json"
COMMANDS = {
    "share": "share {0}.json small.csv --party a --no-privacy -o {0}.share",
    "merge": "merge {0}.json {0}.share -o {0}.tally",
    "predict": "predict {0}.tally small.csv",
    "inspect": "inspect {0}.tally",
}
N_ROWS = 400
N_REPEATS = 3
ONE_ROW = "import numpy as np, tallyfly as tf; tf.load('model.tally'{}).predict(np.load('row.npy'))"
MODELS_OWN = """
import tracemalloc, numpy as np, tallyfly as tf
for is_measured in (False, True):  # the first time loads modules and kernels
    if is_measured:
        tracemalloc.start()
    model = tf.load("model.tally")
    model.predict(np.load("row.npy"))
print(f"{tracemalloc.get_traced_memory()[0] / 1e6:.0f} ({model.tally_.table.nbytes / 1e6:.0f})")
"""


def command_line(command, family):
    return TALLYFLY + command.format(family).split()


def median_of(command):
    """Seconds and peak megabytes."""
    seconds, _, megabytes = np.median([measure(command) for _ in range(N_REPEATS)], axis=0)
    return seconds, megabytes


def on_a_new_machine(command):
    """Seconds, with no kernel compiled. Those of later runs are kept where these were."""
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=os.getcwd())
    return measure(command)[0]


def first_runs():
    for family, name in FAMILIES.items():
        yield f"`fit`, {name}", f"{on_a_new_machine(command_line(FIT, family)):.1f}"
    yield "`warmup`", f"{on_a_new_machine([*TALLYFLY, 'warmup']):.1f}"


def short_commands():
    for family in FAMILIES:
        for command in (PLAN, *COMMANDS.values()):
            measure(command_line(command, family))
    for name, command in COMMANDS.items():
        imports, _ = median_of(IMPORTS)
        times = [median_of(command_line(command, family))[0] for family in FAMILIES]
        yield f"`{name}`", f"{imports:.2f}", *(f"{seconds:.2f} ({seconds / imports:.1f}×)" for seconds in times)


def needed_by(requirements):
    """The installed packages that these bring, without extras."""
    found = {}
    waiting = list(requirements)
    while waiting:
        requirement = Requirement(waiting.pop())
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        package = metadata.distribution(requirement.name)
        if package.name not in found:
            found[package.name] = package
            waiting += package.requires or []
    return found.values()


def installs():
    lines = (ROOT / "requirements-device.txt").read_text("utf-8").splitlines()
    small = [line for line in lines if not line.startswith("#")]
    for name, requirements in (("small", small), ("full", metadata.requires("tallyfly"))):
        packages = needed_by(requirements)
        paths = [Path(file.locate()) for package in packages for file in package.files]
        yield name, len(packages), f"{sum(path.stat().st_size for path in paths if path.exists()) / 1e6:,.0f}"


def save_model(name, folder):
    import tallyfly as tf  # not above, since a command's peak memory counts this process's

    X, y, X_test, _ = dataset(name, folder)
    tf.WiSARDClassifier().fit(X, y).save("model.tally")
    np.save("row.npy", X_test[:1])


def one_row(folder):
    for name in ("letter", "mnist"):
        apart(save_model, name, folder)
        found = [name, f"{os.path.getsize('model.tally') / 1e6:.1f}"]
        found.append(subprocess.check_output([sys.executable, "-c", MODELS_OWN], text=True).strip())
        for code in ("import numba", ONE_ROW.format(", tf.PlainModel"), ONE_ROW.format("")):
            seconds, megabytes = median_of([sys.executable, "-c", code])
            found.append(f"{megabytes:.0f} MB, {seconds:.2f} s")
        yield found


if __name__ == "__main__":
    parts = ["first", "commands", "install", "memory"]
    options = arguments(__doc__, only={"choices": parts, "nargs": "+", "default": parts})
    data = options.data and options.data.resolve()
    compileall.compile_dir(Path(util.find_spec("tallyfly").origin).parent, quiet=1)  # as pip does, unless editable
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        apart(write_long, "small.csv", "numbers", N_ROWS)
        if "first" in options.only:
            table(["on a new machine", "seconds"], first_runs())
        if "commands" in options.only:
            header = [f"on {N_ROWS} rows", "`import numba, pyarrow.csv` s"]
            table([*header, *(f"{name} s (target 3×)" for name in FAMILIES.values())], short_commands())
        if "install" in options.only:
            table(["install", "packages", "their MB"], installs())
        if "memory" in options.only:
            header = ["load a WiSARD, predict one row", "file MB", "MB that it holds (its full table)"]
            header += ["peak of `import numba` alone", "of `PlainModel`", "of an estimator"]
            table(header, one_row(data))
