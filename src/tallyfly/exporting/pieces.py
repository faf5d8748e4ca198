"""A header is made of pieces: each a template of C, with the constant tables that it reads."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

_C_TYPES = {"float32": "float", "float64": "double"}
_WHOLE_TYPES = (np.uint8, np.int8, np.uint16, np.int16, np.int32)
_ALIGNMENT = 8
_PER_LINE = 16


@dataclass(frozen=True)
class Table:
    """Numbers that C reads through a function, which leaves their storage free to be the narrowest that is exact."""

    values: np.ndarray
    may_pack: bool = False  # several to a byte, which is slower to read

    @property
    def c_type(self) -> str:
        """In which they are read. Whole numbers are int32_t, unless they were given as unsigned words."""
        dtype = self.values.dtype
        is_word = dtype.kind == "u" and dtype.itemsize >= 4
        return c_type_of(dtype) if is_word or dtype.kind == "f" else "int32_t"

    @cached_property
    def constant(self) -> str | None:
        """Their one value, if they do not differ."""
        values = self.values.ravel()
        if not len(values):
            return "0"
        return literals(values[:1])[0] if (values == values[0]).all() else None

    @cached_property
    def is_identity(self) -> bool:
        values = self.values.ravel()
        return values[0] == 0 and np.array_equal(values, np.arange(len(values)))

    @cached_property
    def lowest(self) -> int:
        return int(self.values.min())

    @cached_property
    def packed_bits(self) -> int | None:
        """Of each value less the lowest."""
        if not self.may_pack:
            return None
        span = int(self.values.max()) - self.lowest
        return next((bits for bits in (1, 2, 4) if span < 2**bits), None)

    @cached_property
    def stored(self) -> np.ndarray:
        values = self.values.ravel()
        if self.constant or self.is_identity:
            return values[:0]
        if self.packed_bits:
            bits = (values - self.lowest).astype(np.uint8)[:, None] >> np.arange(self.packed_bits, dtype=np.uint8) & 1
            return np.packbits(bits, bitorder="little")
        return _narrowest(values)

    @property
    def n_bytes(self) -> int:
        return -(-self.stored.nbytes // _ALIGNMENT) * _ALIGNMENT

    @property
    def stored_type(self) -> str:
        return c_type_of(self.stored.dtype)

    def lines(self) -> str:
        texts = literals(self.stored)
        return ",\n".join(",".join(texts[at : at + _PER_LINE]) for at in range(0, len(texts), _PER_LINE))


@dataclass(frozen=True)
class Piece:
    template: str
    code_bytes: int  # at least what its functions take on a Cortex-M4; benchmarks/export.py compares
    tables: dict[str, Table] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # for the template

    @property
    def table_bytes(self) -> int:
        return sum(table.n_bytes for table in self.tables.values())


def bytes_of(pieces: list[Piece]) -> int:
    return sum(piece.code_bytes + piece.table_bytes for piece in pieces)


def tables(**arrays: Any) -> dict[str, Table]:
    return {name: Table(np.asarray(values)) for name, values in arrays.items()}


def c_type_of(dtype: np.dtype) -> str:
    return _C_TYPES.get(dtype.name, f"{dtype.name}_t")


def literals(values: np.ndarray) -> list[str]:
    """Decimal, since C++ had no hexadecimal floats before 2017. Each reads back as the same number."""
    if values.dtype == np.float32:
        return [f"{value:.8e}f" for value in values.tolist()]
    if values.dtype.kind == "u" and values.dtype.itemsize >= 4:
        return [f"{value}u" for value in values.tolist()]
    return list(map(repr, (values.astype(int) if values.dtype == bool else values).tolist()))


def _narrowest(values: np.ndarray) -> np.ndarray:
    low = values.min().item()
    high = values.max().item()
    is_real = values.dtype.kind == "f"
    if not is_real or (values == np.rint(values)).all():
        for dtype in _WHOLE_TYPES:
            limits = np.iinfo(dtype)
            if limits.min <= low and high <= limits.max:
                return values.astype(dtype)
    if not is_real:
        return values
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if (single == values).all() else values
