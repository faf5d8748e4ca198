"""Finding the header among a table's first rows."""

import re
from collections.abc import Iterable, Sequence

from tallyfly.base.matching import MISSING, name_key, tidy
from tallyfly.errors import InvalidValueError

HEAD_ROWS = 100  # the header must be among these
_NUMERIC = re.compile(r"[-+(]?[\d.,]*\d([eE][-+]?\d+)?\)?")


def names_found(row: Sequence[str], expected: Sequence[str]) -> int:
    return most_names_found([row], expected)


def most_names_found(rows: Iterable[Sequence[str]], expected: Sequence[str]) -> int:
    """In any one row."""
    keys = set(map(name_key, expected))
    most = 0
    for row in rows:
        if most == len(keys):
            break
        most = max(most, len(keys.intersection(map(name_key, row))))
    return most


def find_header(head: Sequence[Sequence[str]], expected: Sequence[str], where: str) -> int:
    """Of the rows down to the first full one with numbers, that with most `expected` names, then with most names."""
    rows = [[tidy(field) for field in row] for row in head]
    n_filled = [sum(map(bool, row)) for row in rows]
    if not any(n_filled):
        raise InvalidValueError(f"{where} is empty")
    numeric = [[field for field in row if _NUMERIC.fullmatch(field)] for row in rows]
    full = (i for i, n in enumerate(n_filled) if numeric[i] and n > 2 and 2 * n > max(n_filled))
    last_candidate = next(full, len(rows) - 1)
    candidates = [i for i in range(last_candidate + 1) if n_filled[i]]

    def merit(i: int) -> tuple[int, int, int]:
        names = set(rows[i]) - MISSING - set(numeric[i])
        unnamed_index = not rows[i][0] and n_filled[i] == len(rows[i]) - 1 > 1
        return names_found(rows[i], expected), len(names) + unnamed_index, -i

    best = max(candidates, key=merit)
    counts_up = numeric[best] == sorted(set(numeric[best]), key=lambda field: (len(field), field))
    is_mostly_numbers = 2 * len(numeric[best]) > n_filled[best]
    if is_mostly_numbers and not counts_up and not names_found(rows[best], expected):
        raise InvalidValueError(f"{where} has no header: row {best + 1} holds numbers; add a row of column names")
    return best
