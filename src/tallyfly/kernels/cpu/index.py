"""The dict memory's index: an open-addressing table for each RAM, so that threads never share one.

tables[ram, place] is a cell + 1, or 0 if free; keys[word, cell] is the cell's address. Addresses to look up are laid out
[word, entry], and RAM r has the entries from starts[r] to starts[r + 1].
"""

import numpy as np

from tallyfly.kernels.cells import IGNORED, UNSEEN
from tallyfly.kernels.cpu.jit import helper, kernel

_FIRST_NEW = IGNORED - 1  # a RAM's i-th new address is marked _FIRST_NEW - i until it has a cell
_ONE = np.uint64(1)


@helper
def _home(addresses: np.ndarray, entry: int, salt: int, mask: int) -> int:
    h = np.uint64(addresses[0, entry]) * salt
    for word in range(1, len(addresses)):
        h = ((h >> np.uint64(32)) + (h << np.uint64(32)) + np.uint64(addresses[word, entry])) * salt
    return (((h ^ (h >> np.uint64(29))) * salt) >> np.uint64(32)) & mask


@helper
def _same(addresses: np.ndarray, entry: int, others: np.ndarray, other: int) -> bool:
    same = addresses[0, entry] == others[0, other]
    for word in range(1, len(addresses)):
        same &= addresses[word, entry] == others[word, other]
    return same


@helper
def _enter(addresses: np.ndarray, entry: int, cell: int, tables: np.ndarray, ram: int, salt: int) -> None:
    mask = np.uint64(tables.shape[1] - 1)
    place = _home(addresses, entry, salt, mask)
    while tables[ram, place]:
        place = (place + _ONE) & mask
    tables[ram, place] = cell + 1


@helper
def _find(addresses: np.ndarray, entry: int, tables: np.ndarray, ram: int, keys: np.ndarray, salt: int) -> int:
    mask = np.uint64(tables.shape[1] - 1)
    place = _home(addresses, entry, salt, mask)
    held = tables[ram, place]
    while held and not _same(addresses, entry, keys, np.uint64(held - 1)):
        place = (place + _ONE) & mask
        held = tables[ram, place]
    return held - 1


@kernel
def look_up(
    addresses: np.ndarray,
    starts: np.ndarray,
    tables: np.ndarray,
    keys: np.ndarray,
    salt: int,
    ignore_zero: bool,
    cells: np.ndarray,
) -> None:
    zero = np.zeros((len(addresses), 1), addresses.dtype)
    for ram in range(len(tables)):
        for entry in range(np.uint64(starts[ram]), np.uint64(starts[ram + 1])):
            cell = _find(addresses, entry, tables, ram, keys, salt) if tables.shape[1] > 1 else UNSEEN
            cells[entry] = IGNORED if ignore_zero and _same(addresses, entry, zero, 0) else cell


@kernel
def number_unseen(addresses: np.ndarray, starts: np.ndarray, salt: int, cells: np.ndarray, n_new: np.ndarray) -> None:
    """Marks each RAM's distinct unseen addresses in order of first appearance, and counts them."""
    size = 2
    for ram in range(len(n_new)):
        while size < 2 * (starts[ram + 1] - starts[ram]):
            size *= 2
    firsts, mask = np.full(size, -1, np.int32), np.uint64(size - 1)
    for ram in range(len(n_new)):
        start, n = starts[ram], 0
        for entry in range(np.uint64(start), np.uint64(starts[ram + 1])):
            if cells[entry] != UNSEEN:
                continue
            place = _home(addresses, entry, salt, mask)
            # What an earlier RAM left in `firsts` lies before `start`, so it reads as free.
            first = firsts[place]
            while first >= start and not _same(addresses, entry, addresses, np.uint64(first)):
                place = (place + _ONE) & mask
                first = firsts[place]
            if first >= start:
                cells[entry] = cells[np.uint64(first)]
            else:
                firsts[place], cells[entry] = entry, _FIRST_NEW - n
                n += 1
        n_new[ram] = n


@kernel
def enter_new(
    addresses: np.ndarray,
    starts: np.ndarray,
    first_cells: np.ndarray,
    tables: np.ndarray,
    keys: np.ndarray,
    salt: int,
    cells: np.ndarray,
) -> None:
    """Gives each RAM's marked addresses the cells from first_cells[ram] up to first_cells[ram + 1]."""
    for ram in range(len(tables)):
        base, end = first_cells[ram], first_cells[ram + 1]
        source = np.empty(end - base + 1, np.uint32)
        for entry in range(np.uint64(starts[ram]), np.uint64(starts[ram + 1])):
            new = _FIRST_NEW - cells[entry]
            source[np.uint64(max(new + 1, 0))] = entry
            cells[entry] = base + new if new >= 0 else cells[entry]
        for cell in range(base, end):
            for word in range(len(addresses)):
                keys[word, cell] = addresses[word, source[cell - base + 1]]
            _enter(keys, np.uint64(cell), cell, tables, ram, salt)


@kernel
def move_to(old_tables: np.ndarray, keys: np.ndarray, salt: int, tables: np.ndarray) -> None:
    for ram in range(len(tables)):
        for held in old_tables[ram]:
            if held:
                _enter(keys, np.uint64(held - 1), held - 1, tables, ram, salt)
