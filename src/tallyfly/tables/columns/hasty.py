"""A short cut for a sample, whose profiles only have to tell each column's kind and whether it is an identifier."""

from dataclasses import dataclass

import numpy as np

from tallyfly.tables.columns import identifiers
from tallyfly.tables.columns.by_class import RowLabels
from tallyfly.tables.columns.fields import Fields
from tallyfly.tables.columns.profile import Profile


class TooHasty(Exception):
    """The table must be profiled again, in full."""


@dataclass
class HastyProfile(Profile):
    """If the column starts as plain numbers, it keeps no texts, and stops counting once nothing more can matter."""

    has_only_numbers: bool = False
    is_settled: bool = False

    def read(self, fields: Fields, labels: RowLabels | None = None) -> None:
        if not (self.has_only_numbers or self._may_start(fields)):
            return super().read(fields)
        numbers = fields.plain_numbers()
        if self.has_only_numbers and numbers is None:
            raise TooHasty
        if self.is_settled:
            return None
        if numbers is None or (not self.has_only_numbers and np.isnan(numbers).all()):
            return super().read(fields)
        self.has_only_numbers = True
        self.texts = None
        fractions = numbers[np.floor(numbers) < numbers]
        self._add_numbers(fractions[:1] if len(fractions) else numbers, None)
        self.is_settled = identifiers.cannot_be_serial(self)
        return None

    def _may_start(self, fields: Fields) -> bool:
        is_open = not (self.categorical or fields.values.type == "bool" or self.n_present)
        return is_open and not identifiers.may_name_an_id(self.name)
