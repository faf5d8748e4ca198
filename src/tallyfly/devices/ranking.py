"""The matrix that winner-take-all ranks, checked and converted alike for every device."""

from typing import Any, NoReturn

import numpy as np

from tallyfly.errors import InvalidValueError
from tallyfly.rows.arrays import is_sparse
from tallyfly.rows.blocks import read_only


def rankable_matrix(A: Any, k: int) -> Any:
    try:
        A = A.tocsr() if is_sparse(A) else np.asarray(A)
    except ValueError as error:
        raise InvalidValueError(f"A must be a matrix of real numbers: {error}") from None
    require_rankable(A.shape, A.dtype, k)
    return A


def require_rankable(shape: tuple[int, ...], dtype: np.dtype, k: int) -> None:
    if len(shape) != 2 or dtype.kind not in "biuf":
        raise InvalidValueError(f"A must be a matrix of real numbers, not an array of shape {shape} and type {dtype}")
    if k > shape[1]:
        raise InvalidValueError(f"k={k} is more than the {shape[1]} columns of A")


def refuse_nan(row: int) -> NoReturn:
    raise InvalidValueError(f"row {row} of A has a NaN, which cannot be ranked")


def comparable(A: Any) -> np.ndarray:
    """As float32, float64 or int64, with every comparison unchanged."""
    A = A.toarray() if is_sparse(A) else A
    if A.dtype.kind == "u" and A.dtype.itemsize == 8:
        A = (A ^ np.uint64(2**63)).view(np.int64)
    elif A.dtype.itemsize > 8:  # extended precision: rank by position among the distinct values
        A = np.where(np.isnan(A), np.nan, np.unique(A, return_inverse=True)[1].reshape(A.shape))
    return read_only(np.ascontiguousarray(A, _exact_type(A.dtype)))


def _exact_type(dtype: np.dtype) -> type:
    if dtype.kind == "f":
        return np.float32 if dtype.itemsize <= 4 else np.float64
    return np.float32 if dtype.itemsize <= 2 else np.int64
