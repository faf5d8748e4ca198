"""After `warmup`, no command waits for the compiler."""

import gc
import importlib
import pkgutil
import re
import subprocess
import sys

from birds import birds, ok
from numba.core.registry import CPUDispatcher

from tallyfly.cli.kernel_calls import CALLS
from tallyfly.kernels import cpu
from tallyfly.kernels.cpu.cache import KernelCache

EVERY_FAMILY = [
    "fit birds.csv --label species --model {} -o own.tally",
    "predict own.tally birds.csv --novelty",
    "export own.tally -o model.h",
    "plan birds.csv --label species --model {} -o plan.json",
    "share plan.json birds.csv --party a --no-privacy -o a.share",
    "merge plan.json a.share -o model.tally",
    "inspect model.tally",
    "predict model.tally birds.csv",
    "plan birds.csv --label species --model {} --public --epsilon 10 --expected-rows 5000 -o plan.json",
    "share plan.json birds.csv --party a --epsilon 10 --experiment --allow-noisy -o a.share",
    "merge plan.json a.share --allow-noisy -o model.tally",
    "predict model.tally birds.csv",
]
CLASSIFIERS = [
    "predict own.tally birds.csv --proba --explain",
    "score own.tally birds.csv",
    "report own.tally -o r.html",
]
OTHERS = [
    "survey birds.csv --label species --no-privacy -o a.survey",
    "plan a.survey -o plan.json",
    "fit birds.csv --label species --set refine_rounds=3 -o own.tally",
    "predict own.tally birds.csv",
]


def commands():
    for family in ("wisard", "fly", "additive", "novelty"):
        for command in EVERY_FAMILY:
            if family != "additive" or "--novelty" not in command:
                yield command.format(family).replace("--label species --model novelty", "--model novelty")
        yield from CLASSIFIERS if family != "novelty" else ()
    yield from OTHERS


def kernels():
    """But for those that compiled code calls, which are kept inside their callers."""
    compiled = [each for each in gc.get_objects() if type(each) is CPUDispatcher]
    called = {name for each in compiled for name in each.__code__.co_names}
    return [each for each in compiled if isinstance(each._cache, KernelCache) and each.__name__ not in called]


def types_used():
    return {f"{kernel.__name__}{types}" for kernel in kernels() for types in kernel.signatures}


def print_what_is_missed():
    """Run in a process that has used no kernel yet."""
    for module in pkgutil.iter_modules(cpu.__path__):
        importlib.import_module(f"{cpu.__name__}.{module.name}")
    for call in CALLS:
        call()
    ready = types_used()
    print(*{kernel.__name__ for kernel in kernels()} - {name.partition("(")[0] for name in ready}, sep="\n")
    birds().to_csv("birds.csv", index=False)
    for command in commands():
        ok(*command.split())
    print(*types_used() - ready, sep="\n")


def test_the_command():
    assert re.fullmatch(r"The kernels are ready in .*\n", ok("warmup").err)


def test_it_calls_every_kernel_with_the_types_that_commands_do(tmp_path):
    done = subprocess.run([sys.executable, __file__], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not done.stdout.strip()


if __name__ == "__main__":
    print_what_is_missed()
