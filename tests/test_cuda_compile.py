"""What the simulator cannot show: the kernels' types and instructions, and what happens with no GPU."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
needs_numba_cuda = pytest.mark.skipif(not find_spec("numba_cuda"), reason="numba-cuda is not installed")


def python(*arguments):
    """The output of a process that has neither the simulator nor a GPU."""
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "CUDA_VISIBLE_DEVICES": "-1"}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=[75, 90])
def compiled(request, tmp_path_factory):
    """(architecture, {name: PTX})."""
    folder = tmp_path_factory.mktemp("ptx")
    python(TESTS / "cuda_ptx.py", str(request.param), folder)
    return request.param, {path.stem: path.read_text() for path in folder.iterdir()}


@needs_numba_cuda
def test_every_kernel_compiles(compiled):
    architecture, listings = compiled
    assert all(f".target sm_{architecture}" in ptx for ptx in listings.values())
    entries = re.findall(r"\.entry (\w+)", "".join(listings.values()))
    for path in (TESTS.parent / "src/tallyfly/kernels/cuda").glob("*.py"):
        for name in re.findall(r"@kernel\(.*\)\s+def (\w+)", path.read_text()):
            assert any(path.stem in entry and name in entry for entry in entries), f"cuda_ptx.py lacks {name}"


@needs_numba_cuda
def test_arithmetic_rounds_as_the_cpus(compiled):
    """A `mul` with no stated rounding may yet be fused by the assembler."""
    for name, ptx in compiled[1].items():
        loose = re.findall(r"\bfma\.\S+|\bmul\.f\d+|\S+\.ftz\S*|\S+\.approx\S*", ptx)
        if name == "sum_votes":  # its logarithm has these, but the products before and after it are rounded
            assert ptx.count("mul.rn.f64") >= 4
        else:
            assert not loose, name


@needs_numba_cuda
def test_selection_stays_in_registers_and_shared_memory(compiled):
    for name, ptx in compiled[1].items():
        if name.startswith(("fly", "winners")):
            assert not re.search(r"\.local|\bcall\b", ptx), name
    fly = compiled[1]["fly_shared"]
    assert "add.f32" in fly and ".f64" not in fly
    assert "st.shared.f32" in fly and "st.global.f32" not in fly


def test_the_cpu_never_imports_cuda():
    script = """
import sys, numpy as np, tallyfly as tf
tf.WiSARDClassifier(n_rams=2).fit(np.eye(3), [0, 1, 0]).predict(np.eye(3))
print([name for name in sys.modules if name.startswith(("numba.cuda", "numba_cuda", "tallyfly.kernels.cuda"))])
"""
    assert python("-c", script).strip() == "[]"


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ("sys.modules['numba_cuda'] = None", r"needs numba-cuda, which is not installed.*\.\[cuda\]"),
        pytest.param("", "needs an NVIDIA GPU", marks=needs_numba_cuda),
    ],
)
def test_cuda_says_what_is_missing(setup, cause):
    script = f"""
import sys, tallyfly as tf
{setup}
try:
    tf.winner_take_all([[1, 2]], 1, device="cuda")
except tf.TallyflyError as error:
    print(error)
"""
    assert re.search(cause, python("-c", script))
