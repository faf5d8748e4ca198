"""Which folders compiled kernels are loaded from, shown by a small kernel in a folder of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tallyfly.kernels.cpu.cache import folders_for

pytestmark = pytest.mark.skipif(os.name != "posix", reason="modes")
NOBODY = 65534
KERNEL = """
from tallyfly.kernels.cpu.jit import kernel

@kernel
def twice(x):
    return 2 * x
"""
# Root can write anywhere, so a visitor gives that up. It compiles first, which imports the rest of Numba.
USE = f"""
import os, sys, numba, tallyfly.kernels.cpu.jit
numba.njit(lambda: 0)()
if sys.argv[1] == "visitor" and os.geteuid() == 0:
    os.setgroups([])
    os.setgid({NOBODY})
    os.setuid({NOBODY})
from small import twice
for argument in sys.argv[2:]:
    assert twice(eval(argument)) == 2 * eval(argument)
print(sum(twice.stats.cache_hits.values()))
"""


@pytest.fixture
def image():
    with tempfile.TemporaryDirectory() as name:  # another user cannot reach pytest's folders
        folder = Path(name).resolve()
        folder.chmod(0o755)
        (folder / "small.py").write_text(KERNEL)
        yield folder


def n_loaded(image, user, *arguments, **environment):
    """How many of the calls needed no compiling."""
    usual = {"NUMBA_CACHE_DIR": "", "HOME": str(image / "home"), "XDG_CACHE_HOME": str(image / "home/.cache")}
    command = [sys.executable, "-c", USE, user, *arguments]
    done = subprocess.run(command, cwd=image, env=os.environ | usual | environment, capture_output=True, umask=0o022)
    assert done.returncode == 0, done.stderr.decode()
    return int(done.stdout)


def make_read_only(image):
    for path in [image, *image.rglob("*")]:
        path.chmod(0o555)


@pytest.mark.parametrize("is_named", [False, True])
def test_a_warmed_cache_is_used_on_a_read_only_image(image, is_named):
    environment = {"NUMBA_CACHE_DIR": str(image / "kernels")} if is_named else {}
    assert n_loaded(image, "builder", "1", **environment) == 0
    make_read_only(image)
    os.utime(image / "small.py", (0, 0))
    files = set(image.rglob("*"))
    assert n_loaded(image, "visitor", "1", "1.5", **environment) == 1
    assert set(image.rglob("*")) == files


def test_what_the_image_lacks_is_kept_in_the_users_own_cache(image):
    n_loaded(image, "builder", "1")
    (image / "home").mkdir()
    make_read_only(image)
    (image / "home").chmod(0o700)
    if os.geteuid() == 0:
        os.chown(image / "home", NOBODY, NOBODY)
    assert n_loaded(image, "visitor", "1", "1.5") == 1
    assert n_loaded(image, "visitor", "1", "1.5") == 2


def test_processes_that_compile_different_types_write_no_file_in_common(image):
    """Or two that saved at once could leave one's code under the other's types."""
    names = []
    for argument in ("1", "1.5"):
        n_loaded(image, "builder", argument, NUMBA_CACHE_DIR=str(image / argument))
        names.append({path.name for path in (image / argument).rglob("*.nb?")})
    assert all(names) and not set.intersection(*names)


def test_nothing_is_loaded_from_a_folder_that_others_can_write(image):
    n_loaded(image, "builder", "1")
    (image / "__pycache__").chmod(0o777)
    assert n_loaded(image, "builder", "1") == 0


@pytest.mark.parametrize(("mode", "is_used"), [(0o755, True), (0o1777, True), (0o777, False)])
def test_a_folder_that_others_can_replace_is_not_used(image, monkeypatch, mode, is_used):
    shared = image / "shared"
    shared.mkdir()
    shared.chmod(mode)
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(shared))
    folders = folders_for(image / "small.py")
    assert any(folder.is_relative_to(shared) for folder in folders.readable) == is_used


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a folder away")
@pytest.mark.parametrize(("owner", "group", "mode"), [(NOBODY, 0, 0o755), (0, NOBODY, 0o775), (0, 0, 0o775)])
def test_a_folder_of_another_user_or_a_shared_group_is_not_used(image, monkeypatch, owner, group, mode):
    folder = image / "__pycache__"
    folder.mkdir()
    folder.chmod(mode)
    os.chown(folder, owner, group)
    monkeypatch.setenv("XDG_CACHE_HOME", str(image / "own"))
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    assert folder not in folders_for(image / "small.py").readable


def test_under_an_open_umask_kernels_are_kept_in_the_users_own_cache(image, monkeypatch):
    monkeypatch.setenv("HOME", str(image / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(image / "home/.cache"))
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    usual = os.umask(0)
    try:
        folders = folders_for(image / "small.py")
    finally:
        os.umask(usual)
    assert folders.readable == [folders.writable]
    assert folders.writable.is_relative_to(image / "home")
