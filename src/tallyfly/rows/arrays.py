"""An array or a sparse matrix as `Rows`, and how to tell a data frame from one."""

from contextlib import suppress
from typing import Any

import numpy as np

from tallyfly.base.packages import needing_packages
from tallyfly.errors import InvalidTypeError
from tallyfly.rows.blocks import Rows, SparseRows


def is_frame(X: Any) -> bool:
    has_types = hasattr(type(X), "dtypes") or hasattr(X, "dtypes")  # the first spares listing them
    return has_types and hasattr(X, "shape") and hasattr(X, "columns")


def is_categorical(dtype: Any) -> bool:
    return type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def is_numeric(dtype: Any) -> bool:
    """Whether a pandas or a Polars type is of integers, floats or booleans."""
    if hasattr(dtype, "kind"):
        return dtype.kind in "biuf"
    return dtype.is_integer() or dtype.is_float() or str(dtype) == "Boolean"


def is_only_for_python(dtype: Any) -> bool:
    """Whether it is a type of Polars' that neither NumPy nor Arrow takes."""
    return type(dtype).__name__ in ("Object", "Int128", "UInt128")


def is_sparse(X: Any) -> bool:
    return hasattr(type(X), "tocsr")


def array_rows(X: Any) -> Rows:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    elif isinstance(X, list | tuple):
        X = _as_array(X)
    if isinstance(X, np.ndarray) and X.ndim == 1 and X.size:
        raise InvalidTypeError(  # scikit-learn checks for the words "Reshape your data"
            "X must be a table, [row, feature], and has one dimension. Reshape your data: give [row] for one row, "
            "or X.reshape(-1, 1) for one feature"
        )
    is_plain = isinstance(X, np.ndarray) or (is_sparse(X) and X.format == "csr")
    if not (is_plain and X.ndim == 2 and all(X.shape) and X.dtype.kind in "biuf"):
        X = _checked(X)
    return Rows(np.asarray(X), X.dtype) if isinstance(X, np.ndarray) else SparseRows(X, X.dtype)


def _as_array(rows: list[Any] | tuple[Any, ...]) -> Any:
    """If they are plain numbers; anything else is left for `_checked` to convert or refuse."""
    with suppress(ValueError):  # rows of unequal lengths
        if (array := np.asarray(rows)).dtype.kind in "biuf":
            return array
    return rows


def _checked(X: Any) -> Any:
    with needing_packages("an X that is not a table of numbers, [row, feature], with at least one of each,"):
        from sklearn.utils import check_array  # slow to import, and plain arrays do not need it

    try:
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        if X.dtype.kind in "mM":
            raise TypeError("it holds dates or durations")
        return X if X.dtype.kind in "biuf" else X.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidTypeError(f"X must be a table of numbers: {error}") from None
