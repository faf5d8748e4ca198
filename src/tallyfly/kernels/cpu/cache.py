"""Where compiled kernels are kept.

Numba's own cache will not read a folder that it cannot write, so an image that was warmed and then made read-only
would compile again in every process. It also runs whatever it finds in a folder that anyone can write, and two
processes that save at once can leave one's code under the other's types. This one has Numba's folders and files, and
differs in those three things.
"""

import hashlib
import inspect
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from numba.core import caching, config
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

_ROOT = 0
_AS_UMASK_ALLOWS = 0o777
_OWNER_ONLY = 0o700


class Folders(NamedTuple):
    readable: list[Path]
    writable: Path | None  # the last of them, if any can be written


class KernelCache(caching.NullCache):
    """Loads from the first folder that has the kernel, and saves to the writable one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _folders(self) -> Folders:
        """Not at import, since a run calls few of the kernels."""
        return folders_for(Path(inspect.getfile(self._function)))

    @cached_property
    def _caches(self) -> dict[Path, Any]:
        return {folder: _cache_class(folder)(self._function) for folder in self._folders.readable}

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba's own cache also imports all that compiling needs, and SciPy with it
        for each in self._caches.values():
            with suppress(OSError):  # a file that only its owner may read
                if (compiled := each._load_overload(signature, context)) is not None:
                    return compiled
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._folders.writable is not None:
            with suppress(OSError):  # a full disk costs only the next process's time
                self._caches[self._folders.writable].save_overload(signature, compiled)


@cache
def folders_for(source: Path) -> Folders:
    """Those that can be trusted, in Numba's order, as far as the first that can be written."""
    readable: list[Path] = []
    for place, mode in _candidates(source):
        folder = Path(os.path.realpath(place))
        with suppress(OSError):
            for path in (*reversed(folder.parents), folder):
                path.mkdir(mode, exist_ok=True)
        if _is_trusted(folder, source):
            readable.append(folder)
            if _is_writable(folder):
                return Folders(readable, folder)
    return Folders(readable, None)


def _candidates(source: Path) -> list[tuple[Path, int]]:
    """Each with the mode to make it with. The user's own is closed, so that it can be trusted under any umask."""
    if not source.is_file():  # in an archive, so that a change to it would go unnoticed
        return []
    own_name = caching._CacheLocator.get_suitable_cache_subpath(str(source))
    beside_source = source.parent / "__pycache__"
    users_own = Path(AppDirs("numba", appauthor=False).user_cache_dir, own_name)
    candidates = [(beside_source, _AS_UMASK_ALLOWS), (users_own, _OWNER_ONLY)]
    if config.CACHE_DIR:
        candidates.insert(0, (Path(config.CACHE_DIR, own_name), _AS_UMASK_ALLOWS))
    return candidates


def _is_writable(folder: Path) -> bool:
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _is_trusted(folder: Path, source: Path) -> bool:
    """Whether no one can change the folder but this user, root, and those who could change the source anyway."""
    if os.name != "posix":  # no modes to go by
        return folder.is_dir()
    above_source = source.resolve().parents
    try:
        owners = {os.geteuid(), _ROOT, source.stat().st_uid}
        way_down = [parent for parent in reversed(folder.parents) if parent not in above_source]
        for path in (*way_down, folder):
            status = path.stat()
            keeps_entries = path != folder and status.st_mode & stat.S_ISVTX  # as /tmp does
            if status.st_uid not in owners or (_others_can_write(path) and not keeps_entries):
                return False
            if stat.S_IMODE(status.st_mode) == _OWNER_ONLY:  # no one else can reach what is inside
                return folder.is_dir()
    except (OSError, KeyError):  # no such folder, or a group with no name
        return False
    return True


def _others_can_write(path: Path) -> bool:
    """Many systems give each user a group of the same name, which may write whatever the user makes."""
    status = path.stat()
    if status.st_mode & stat.S_IWOTH:
        return True
    if status.st_mode & stat.S_IWGRP:
        return status.st_gid == _ROOT or path.group() != path.owner()
    return False


class _FilesOfEachKey:
    """In place of one index for all of a function's types, which numbers their files in the order of saving."""

    def __init__(self, folder: Path, name: str, source_stamp: bytes) -> None:
        self._folder = folder
        self._name = name
        self._source_stamp = source_stamp

    def load(self, key: Any) -> Any:
        return self._files_of(key).load(key)

    def save(self, key: Any, data: Any) -> None:
        self._files_of(key).save(key, data)

    def _files_of(self, key: Any) -> caching.IndexDataCacheFile:
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:12]
        return caching.IndexDataCacheFile(str(self._folder), f"{self._name}-{digest}", self._source_stamp)


@cache
def _cache_class(folder: Path) -> type:
    """Numba's cache of one function, held to this folder. It takes its locator from a class attribute."""

    class Locator(caching._CacheLocator):
        def __init__(self, function: Callable[..., Any], source: str) -> None:
            self._line = function.__code__.co_firstlineno
            self._py_file = source  # Numba names it in warnings

        @classmethod
        def from_function(cls, function: Callable[..., Any], source: str) -> "Locator":
            return cls(function, source)

        def get_cache_path(self) -> str:
            return str(folder)

        def get_source_stamp(self) -> bytes:
            """Older versions of Numba go by the file's time, which the layers of an image may round."""
            return hashlib.sha256(Path(self._py_file).read_bytes()).digest()

        def get_disambiguator(self) -> str:
            return str(self._line)

    class Implementation(caching.CompileResultCacheImpl):
        _locator_classes = (Locator,)

    class FolderCache(caching.FunctionCache):
        _impl_class = Implementation

        def __init__(self, function: Callable[..., Any]) -> None:
            super().__init__(function)
            self._cache_file = _FilesOfEachKey(folder, self._impl.filename_base, self._impl.locator.get_source_stamp())

    return FolderCache
