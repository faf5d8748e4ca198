"""The dict memory's index: an open-addressing table for each RAM, so that threads never share one.

tables[ram, place] is tag << 32 | cell + 1, or 0 if free. The tag is the address itself or, if that has several
words, a hash of it, to be confirmed against keys[word, cell]. Addresses come laid out [word, entry], and RAM r has
the entries from starts[r] to starts[r + 1].
"""

from typing import Any

import numpy as np

from tallyfly.kernels.cells import IGNORED, UNSEEN
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned
from tallyfly.kernels.cpu.vectors import prefetch

_ONE, _HALF, _LOW = np.uint64(1), np.uint64(32), np.uint64(2**32 - 1)
_AHEAD = np.uint64(16)  # entries


@helper
def _scramble(value: Any, salt: Any) -> Any:
    value *= salt
    return ((value ^ (value >> _HALF)) * salt) >> _HALF


@helper
def _tag(addresses: np.ndarray, entry: Any, salt: Any) -> Any:
    tag = np.uint64(addresses[0, entry])
    if len(addresses) > 1:
        for word in range(1, len(addresses)):
            tag = _scramble(tag << _HALF | np.uint64(addresses[word, entry]), salt)
    return tag


@helper
def _place(
    table: np.ndarray, floor: Any, tag: Any, addresses: np.ndarray, entry: Any, keys: np.ndarray, salt: Any
) -> Any:
    """Where the address is, or the free place where it belongs. Cells below `floor` count as free."""
    mask = np.uint64(len(table) - 1)
    place = _scramble(tag, salt) & mask
    while table[place] & _LOW > floor:
        if table[place] >> _HALF == tag:
            same = True
            if len(addresses) > 1:
                for word in range(len(addresses)):
                    same &= addresses[word, entry] == keys[word, (table[place] & _LOW) - _ONE]
            if same:
                break
        place = (place + _ONE) & mask
    return place


@helper
def _enter(table: np.ndarray, held: Any, salt: Any) -> None:
    mask = np.uint64(len(table) - 1)
    place = _scramble(held >> _HALF, salt) & mask
    while table[place]:
        place = (place + _ONE) & mask
    table[place] = held


@kernel
def look_up(
    addresses: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    tables: np.ndarray,
    keys: np.ndarray,
    salt: Any,
    ignore_zero: bool,
    cells: np.ndarray,
    n_unseen: np.ndarray,
) -> None:
    for ram in range(len(tables)):
        table, n = tables[ram], 0
        for entry in range(np.uint64(starts[ram]), np.uint64(stops[ram])):
            coming = _tag(addresses, min(entry + _AHEAD, np.uint64(stops[ram] - 1)), salt)
            prefetch(table, _scramble(coming, salt) & np.uint64(len(table) - 1))
            place = _place(table, np.uint64(0), _tag(addresses, entry, salt), addresses, entry, keys, salt)
            cell: Any = np.int64(table[place] & _LOW) - 1
            if ignore_zero:
                lit = 0
                for word in range(len(addresses)):
                    lit |= addresses[word, entry]
                cell = cell if lit else IGNORED
            cells[entry] = cell
            n += cell == UNSEEN
        n_unseen[ram] = n


@kernel
def deduplicate(addresses: np.ndarray, starts: np.ndarray, salt: Any, distinct: np.ndarray, stops: np.ndarray) -> None:
    """Lists each RAM's distinct addresses in distinct[:, starts[ram] : stops[ram]].

    Word 0 of each address is replaced by its position in `distinct`.
    """
    size = 2
    for ram in range(len(stops)):
        while size < 2 * (starts[ram + 1] - starts[ram]):
            size *= 2
    table = aligned(size, np.uint64)
    table[:] = 0  # only once: what an earlier RAM left lies below this one's start
    for ram in range(len(stops)):
        start = stop = np.uint64(starts[ram])
        for entry in range(start, np.uint64(starts[ram + 1])):
            tag = _tag(addresses, entry, salt)
            place = _place(table, start, tag, addresses, entry, distinct, salt)
            if table[place] & _LOW <= start:
                for word in range(len(addresses)):
                    distinct[word, stop] = addresses[word, entry]
                stop += _ONE
                table[place] = tag << _HALF | stop
            addresses[0, entry] = (table[place] & _LOW) - _ONE
        stops[ram] = stop


@kernel
def deduplicate_short(addresses: np.ndarray, starts: np.ndarray, distinct: np.ndarray, stops: np.ndarray) -> None:
    """`deduplicate` for addresses of at most 16 bits, which need no hashing."""
    table = aligned(2**16, np.uint32)
    table[:] = 0
    for ram in range(len(stops)):
        start = stop = np.uint32(starts[ram])
        for entry in range(np.uint64(start), np.uint64(starts[ram + 1])):
            address = np.uint16(addresses[0, entry])
            if table[address] <= start:
                distinct[0, stop] = address
                table[address] = stop = np.uint32(stop + 1)
            addresses[0, entry] = table[address] - 1
        stops[ram] = stop


@kernel
def enter_unseen(
    addresses: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    first_cells: np.ndarray,
    tables: np.ndarray,
    keys: np.ndarray,
    salt: Any,
    cells: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Gives the unseen of these distinct addresses the cells from first_cells[ram] up; turns positions into cells."""
    for ram in range(len(tables)):
        table, cell = tables[ram], np.uint64(first_cells[ram])
        for entry in range(np.uint64(starts[ram]), np.uint64(stops[ram])):
            if cells[entry] == UNSEEN:
                for word in range(len(addresses)):
                    keys[word, cell] = addresses[word, entry]
                cells[entry] = cell
                cell += _ONE
                _enter(table, _tag(addresses, entry, salt) << _HALF | cell, salt)
        for entry in range(np.uint64(starts[ram]), np.uint64(starts[ram + 1])):
            positions[entry] = cells[positions[entry]]


@kernel
def move_to(old_tables: np.ndarray, salt: Any, tables: np.ndarray) -> None:
    for ram in range(len(tables)):
        table = tables[ram]
        for held in old_tables[ram]:
            if held:
                _enter(table, held, salt)
