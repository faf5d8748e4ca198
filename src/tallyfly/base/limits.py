"""Sizes past which input is refused, all well above real use."""

from tallyfly.errors import InvalidValueError

MAX_FEATURES = 2**20
MAX_CLASSES = 2**16
MAX_CELLS = 2**31 - 2**16  # cells are int32
MAX_FLY_CELLS = 2**22
MAX_RAMS = 2**18
MAX_DEPTH = 32
MAX_WIRES = 2**26  # cells × fan-in, or RAMs × tuple size
MAX_BITS = 2**24  # features × thermometer resolution
MAX_ROWS = 2**48  # sums of this many stay exact in float64
MAX_ROWS_PER_PERSON = 2**20
MAX_NOISY_ENTRIES = 2**26  # cells × classes in a private share
MAX_NOISY_COUNT = 2**55
MAX_ENTRIES = 2**34  # cells × classes
MAX_FILE_BYTES = 2**32
MAX_HEADER_BYTES = 2**27
FREE_EXPANSION = 2**23  # the bytes that any file may expand to
MAX_EXPANSION = 100  # and so many more for each of its own

_ALWAYS_FITS = 2**28


def require_memory(n_bytes: int, what: str, remedy: str) -> None:
    """Refuses up front, since the system grants a huge allocation and kills the process when it is filled."""
    if n_bytes <= _ALWAYS_FITS:
        return
    import psutil

    available = psutil.virtual_memory().available
    if n_bytes > available:
        raise InvalidValueError(
            f"{what} is too large for memory: it needs {n_bytes / 1e9:,.1f} GB and {available / 1e9:,.1f} GB is free; "
            f"{remedy}"
        )
