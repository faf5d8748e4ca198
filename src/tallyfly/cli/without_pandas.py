"""Where pandas is installed, Arrow imports it to make its first array, which is a fifth of a short command's time."""

import functools
import sys
from typing import Any

from tallyfly.cli.options import Command


class _NoPandas:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def without_pandas(command: Command) -> Command:
    """Arrow looks for pandas once, so it is hidden just then. Dask can still import it."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        if "pandas" not in sys.modules:
            import pyarrow

            sys.meta_path.insert(0, _NoPandas)
            try:
                pyarrow.array([])
            finally:
                sys.meta_path.remove(_NoPandas)
        command(**arguments)

    return run
