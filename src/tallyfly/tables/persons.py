"""Reads the column that says whose each row is."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tallyfly.rows.people import person_spelling, spelled_in_several_ways
from tallyfly.tables.columns.fields import Fields
from tallyfly.tables.columns.policy import Policy

_WHOLE_UP_TO = {pa.float32(): 2**24, pa.float64(): 10**15}  # a workbook keeps 15 digits


class PersonReader:
    """Gives each row's id, or an empty text for a row that cannot be counted."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._doubtful: set[str] = set()

    def set_aside_doubtful(self, whole_column: Iterable[Fields]) -> None:
        """Leaves out every row of ids such as aB3 and Ab3, which may be one person's or two people's.

        Counting the first rows among them would let one spelling's removal admit the other's: twice the change that
        the noise covers. Counting each would do the same if they are one person. With neither counted, removing any
        of them changes at most one person's allowance of rows.
        """
        spellings = (person_spelling(text) for fields in whole_column for text in fields.ids)
        self._doubtful = spelled_in_several_ways(filter(None, spellings))

    def read(self, fields: Fields) -> np.ndarray:
        spellings = list(map(person_spelling, fields.ids))
        if "" in spellings:
            self._policy.refuse_value(fields, spellings.index(""), "names no person; every row needs one for `person=`")
        if self._doubtful:
            spellings = ["" if spelling in self._doubtful else spelling for spelling in spellings]
        return np.array(spellings, object)[fields.positions]

    def refuse_rounded(self, fields: Fields) -> None:
        """An id that has lost digits would put its person on either side of a holdout."""
        if most := _WHOLE_UP_TO.get(fields.array.type):
            is_rounded = np.abs(fields.array.to_numpy(zero_copy_only=False)) >= most
            if is_rounded.any():
                position = int(fields.positions[np.argmax(is_rounded)])
                fault = "has more digits than its type of number keeps, so it may have been rounded; save ids as text"
                self._policy.refuse_value(fields, position, fault)
