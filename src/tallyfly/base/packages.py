"""What is said when a package is missing, as most are from the small install in docs/devices.md."""

from collections.abc import Iterator
from contextlib import contextmanager

from tallyfly.errors import MissingPackageError

_PACKAGE_OF_MODULE = {"sklearn": "scikit-learn", "python_calamine": "python-calamine"}


@contextmanager
def needing_packages(work: str, otherwise: str = "") -> Iterator[None]:
    """Around the imports that this work needs."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or __package__).partition(".")[0]
        if module == "tallyfly" or isinstance(error, MissingPackageError):
            raise
        package = _PACKAGE_OF_MODULE.get(module, module)
        remedy = ", ".join(filter(None, [f"run `pip install {package}`", otherwise]))
        raise MissingPackageError(f"{work} needs {package}, which is not installed; {remedy}", name=module) from None
