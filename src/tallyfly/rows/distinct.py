"""The distinct values of an array, by hashing."""

import math
import secrets

import numpy as np

from tallyfly.kernels.cpu import index as kernels


def secret_salt() -> np.uint64:
    """Affects only the order inside a table; being secret, it lets no file be made to collide."""
    return np.uint64(secrets.randbits(64) | 1)


def factorise(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of a flat array, by their bytes, and each value's position among them. No sorting."""
    values = np.ascontiguousarray(values)
    n = len(values)
    unit = np.dtype(f"u{math.gcd(values.itemsize, 4)}")
    words = np.array(values.view(unit).reshape(n, -1).T, np.uint32, order="C")
    distinct = np.empty_like(words)
    stops = np.empty(1, np.int64)
    kernels.deduplicate(words, np.array([0, n]), secret_salt(), distinct, stops)
    return np.array(distinct[:, : stops[0]].T, unit, order="C").view(values.dtype).ravel(), words[0]


def distinct_objects(objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `factorise`, by address: a few objects mostly recur in a column. Two that are only equal stay apart."""
    addresses, positions = factorise(np.frombuffer(objects.tobytes(), np.uintp))
    one_of_each = np.empty(len(addresses), np.intp)
    one_of_each[positions] = np.arange(len(objects))
    return objects[one_of_each], positions
