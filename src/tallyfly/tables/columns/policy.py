"""What a reading does with a value or a table that does not fit: refuse it, or carry on without it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tallyfly.errors import InvalidValueError
from tallyfly.tables.columns.fields import Fields


class Policy(ABC):
    """`STRICT` or `LENIENT`."""

    @abstractmethod
    def ids_to_vet(self, whole_column: Iterable[Fields]) -> Iterable[Fields]:
        """What of a column of people's ids must be seen before any row is counted."""

    @abstractmethod
    def fixed_options(self, decimal: str | None) -> dict[str, Any]:
        """The reading options that it overrides, given the decimal mark that was asked for."""

    @abstractmethod
    def legible(self, array: pa.Array) -> pa.Array:
        """A column's fields, as they are to be read."""

    @abstractmethod
    def amounts_at_once(self, fields: Fields, is_date: bool) -> np.ndarray | None:
        """Every field's number or date, or None if they must be read one by one."""

    @abstractmethod
    def unlabelled_rows_to_use(self, values: np.ndarray) -> np.ndarray:
        """A mask over values[column, row], where no label says which rows are real."""

    @abstractmethod
    def refuse(self, message: str) -> None:
        """Raises, or returns so that the caller carries on."""

    @abstractmethod
    def refuse_value(self, fields: Fields, position: int, fault: str) -> None:
        """Like `refuse`, for one of the fields' distinct texts."""


@dataclass(frozen=True)
class Strict(Policy):
    """For whoever sees the refusal and can mend the table."""

    def ids_to_vet(self, whole_column: Iterable[Fields]) -> Iterable[Fields]:
        return ()  # doubtful ids are refused as the rows are counted

    def fixed_options(self, decimal: str | None) -> dict[str, Any]:
        return {}

    def legible(self, array: pa.Array) -> pa.Array:
        return array

    def amounts_at_once(self, fields: Fields, is_date: bool) -> np.ndarray | None:
        return fields.plain_dates() if is_date else fields.plain_numbers()

    def unlabelled_rows_to_use(self, values: np.ndarray) -> np.ndarray:
        return np.ones(values.shape[1], bool)

    def refuse(self, message: str) -> None:
        raise InvalidValueError(message)

    def refuse_value(self, fields: Fields, position: int, fault: str) -> None:
        raise fields.refusal(position, fault) from None


@dataclass(frozen=True)
class Lenient(Policy):
    """For a private node that answers a coordinator: no value is refused, and no row bears on how another is read.

    A refusal would answer a question about the rows with no noise. A convention guessed from one row, such as the
    decimal mark, would let that row change more counts than the noise covers.
    """

    def ids_to_vet(self, whole_column: Iterable[Fields]) -> Iterable[Fields]:
        return whole_column

    def fixed_options(self, decimal: str | None) -> dict[str, Any]:
        return {"decimal": decimal or ".", "infer": False}

    def legible(self, array: pa.Array) -> pa.Array:
        is_opaque = pa.types.is_nested(array.type) or "binary" in str(array.type)  # only some bytes are text
        return pa.nulls(len(array), pa.string()) if is_opaque else array

    def amounts_at_once(self, fields: Fields, is_date: bool) -> np.ndarray | None:
        """Only the column's type decides. Whether Arrow can convert text would depend on every row."""
        if pa.types.is_string(fields.values.type):
            return None
        if is_date:
            return fields.plain_dates()
        if pa.types.is_floating(fields.values.type):
            values = fields.array.cast(pa.float64()).to_numpy(zero_copy_only=False)
            return np.where(np.isinf(values), np.nan, values)
        return fields.plain_numbers()

    def unlabelled_rows_to_use(self, values: np.ndarray) -> np.ndarray:
        return ~np.isnan(values).all(axis=0)

    def refuse(self, message: str) -> None:
        pass

    def refuse_value(self, fields: Fields, position: int, fault: str) -> None:
        pass


STRICT = Strict()
LENIENT = Lenient()
