"""Rows between the header and the data: a survey's questions, Qualtrics' ImportId row, or units."""

import re
import warnings
from collections.abc import Sequence

from tallyfly.base.matching import MISSING, listed, loose, tidy
from tallyfly.errors import TallyflyWarning
from tallyfly.tables.formats.table import Table

_MOST = 3  # such rows
_JUDGED = 40  # rows under the header
_LEAST_TO_JUDGE = 3  # values beneath them
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:.*""")
_QUANTITY = re.compile(r"[\W\d]*\d[\W\d]*([eT][\W\d]+Z?)?")  # a number, a date or a time, with any signs


def count_extra_headings(table: Table, head: Sequence[Sequence[str]], header: int) -> int:
    """How many rows under the header are to be skipped, with a note. Without `infer`, no row can show that of one."""
    rows = [[tidy(field) for field in row] for row in head[header + 1 : header + 1 + _JUDGED]]
    n_extra = _count_of_qualtrics(rows)
    if table.reading.infer and not n_extra:
        n_extra = _count_unlike_data(rows, MISSING.union(table.reading.missing))
    if not n_extra:
        return 0
    first = header + 2
    which = f"row {first}" if n_extra == 1 else f"rows {first} to {first + n_extra - 1}"
    finding = f"{table.title} has more headings in {which} ({listed(filter(None, rows[0]), 3)})"
    if not table.reading.infer:
        table.policy.refuse(f"{finding}; delete them, since a private share skips no row for what another holds")
        return 0
    warnings.warn(f"{finding}, which are skipped", TallyflyWarning, stacklevel=2)
    return n_extra


def _count_of_qualtrics(rows: Sequence[Sequence[str]]) -> int:
    """Its headings end with a row of ids, which follows the questions."""
    for count, row in enumerate(rows[:2], 1):
        if any(row) and all(map(_IMPORT_ID.fullmatch, filter(None, row))):
            return count
    return 0


def _count_unlike_data(rows: Sequence[Sequence[str]], missing: frozenset[str]) -> int:
    count = 0
    while count < min(_MOST, len(rows)) and _is_heading(rows[count], rows[_MOST:], missing):
        count += 1
    return count


def _is_heading(row: Sequence[str], data: Sequence[Sequence[str]], missing: frozenset[str]) -> bool:
    """It has no number and no value of the data's, and it either asks questions or has words above numbers."""
    texts = {at: text for at, text in enumerate(row) if text not in missing and not _is_sign(text)}
    if len(texts) < 2 or len(data) < _LEAST_TO_JUDGE or any(map(_QUANTITY.fullmatch, texts.values())):
        return False
    is_above_numbers = False
    for at, text in texts.items():
        values = [other[at] for other in data if at < len(other) and other[at] not in missing]
        if loose(text) in map(loose, values):
            return False
        is_above_numbers |= len(values) >= _LEAST_TO_JUDGE and all(map(_QUANTITY.fullmatch, values))
    return is_above_numbers or (_is_questions(list(texts.values())) and not any(map(_is_questions, data)))


def _is_sign(text: str) -> bool:
    """Such as a dash or a workbook's error, which a row of data may have in place of a number."""
    return text.startswith(("#", ".")) or set(text) <= set("-–—*")


def _is_questions(row: Sequence[str]) -> bool:
    return 2 * sum(len(text) > 1 and text.endswith("?") for text in row) >= max(len(row), 2)
