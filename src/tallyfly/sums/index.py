"""The dict memory: an exact index from (RAM, address) to a cell, which grows as addresses arrive."""

from collections.abc import Callable, Iterator

import numpy as np

from tallyfly.base import limits, threads
from tallyfly.errors import InvalidValueError
from tallyfly.kernels.cpu import index as kernels
from tallyfly.rows.distinct import secret_salt

_LEAST_TASK = 2**19  # addresses
Reserve = Callable[[int], None]  # hears the new number of cells before any is in use


class Index:
    """Addresses come as [word, entry], with RAM r's entries from starts[r] to starts[r + 1]."""

    def __init__(self, n_rams: int, n_bits: int, ignore_zero: bool) -> None:
        self.n_cells = 0
        self._is_short = n_bits <= 16
        self._ignore_zero = ignore_zero
        self._keys = np.zeros((-(-n_bits // 32), 0), np.uint32)
        self._tables = np.zeros((n_rams, 1), np.uint64)
        self._held = np.zeros(n_rams, np.int64)
        self._salt = secret_salt()

    def _each_ram(self, task: Callable[[slice, slice], None], work: int, n_threads: int) -> None:
        n_rams = len(self._held)
        parts = threads.even_spans(n_rams, _LEAST_TASK * n_rams // max(work, 1), n_rams, n_threads)
        threads.run(lambda rams: task(rams, slice(rams.start, rams.stop + 1)), parts, n_threads)

    def look_up(self, addresses: np.ndarray, starts: np.ndarray, n_threads: int) -> np.ndarray:
        cells = np.empty(addresses.shape[1], np.int32)
        n_unseen = np.empty_like(self._held)

        def find(rams: slice, edges: slice) -> None:
            held = self._tables[rams], self._keys, self._salt
            kernels.look_up(addresses, starts[edges], starts[1:][rams], *held, self._ignore_zero, cells, n_unseen[rams])

        self._each_ram(find, len(cells), n_threads)
        return cells

    def insert(self, addresses: np.ndarray, starts: np.ndarray, reserve: Reserve, n_threads: int) -> np.ndarray:
        """The addresses' cells, written over them."""
        return self._insert(addresses, starts, self._ignore_zero, reserve, n_threads)

    def insert_keys(self, keys: np.ndarray, starts: np.ndarray, reserve: Reserve) -> np.ndarray:
        """A cell for every one of a file's addresses."""
        return self._insert(keys.copy("C"), starts, False, reserve, 1)

    def _insert(
        self, addresses: np.ndarray, starts: np.ndarray, ignore_zero: bool, reserve: Reserve, n_threads: int
    ) -> np.ndarray:
        scratch = np.empty((len(addresses) + 1, addresses.shape[1]), np.uint32)
        cells = scratch[0].view(np.int32)
        distinct = scratch[1:]
        stops = np.empty_like(self._held)
        n_new = np.empty_like(self._held)

        def find(rams: slice, edges: slice) -> None:
            if self._is_short:
                kernels.deduplicate_short(addresses, starts[edges], distinct, stops[rams])
            else:
                kernels.deduplicate(addresses, starts[edges], self._salt, distinct, stops[rams])
            held = self._tables[rams], self._keys, self._salt
            kernels.look_up(distinct, starts[edges], stops[rams], *held, ignore_zero, cells, n_new[rams])

        def enter(rams: slice, edges: slice) -> None:
            held = self._tables[rams], self._keys, self._salt
            kernels.enter_unseen(distinct, starts[edges], stops[rams], firsts[rams], *held, cells, addresses[0])

        self._each_ram(find, len(cells), n_threads)
        firsts = self.n_cells + np.append(0, np.cumsum(n_new))
        n_cells = int(firsts[-1])
        held = self._held + n_new
        if n_cells > limits.MAX_CELLS:
            raise InvalidValueError(f"a dict memory holds at most {limits.MAX_CELLS:,} addresses; use `memory='table'`")
        reserve(n_cells)
        self._make_room(n_cells, int(held.max()), n_threads)
        self.n_cells = n_cells
        self._held = held
        self._each_ram(enter, len(cells), n_threads)
        return addresses[0].view(np.int32)

    def _make_room(self, n_cells: int, most_held: int, n_threads: int) -> None:
        if n_cells > self._keys.shape[1]:
            keys = np.zeros((len(self._keys), max(n_cells, self._keys.shape[1] * 3 // 2)), np.uint32)
            keys[:, : self.n_cells] = self._keys[:, : self.n_cells]
            self._keys = keys
        if 2 * most_held > self._tables.shape[1]:
            shape = len(self._held), 1 << (2 * most_held - 1).bit_length()
            limits.require_memory(8 * shape[0] * shape[1], "the dict memory's index", "use `memory='table'`")
            tables = np.zeros(shape, np.uint64)

            def move(rams: slice, _: slice) -> None:
                kernels.move_to(self._tables[rams], self._salt, tables[rams])

            self._each_ram(move, self.n_cells, n_threads)
            self._tables = tables

    def cells_by_ram(self) -> Iterator[np.ndarray]:
        return (table[table > 0].astype(np.uint32) - 1 for table in self._tables)

    def sorted_cells(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells where `wanted` is true, ordered by RAM and address; their keys; and each RAM's start."""
        by_ram = []
        for held in self.cells_by_ram():
            cells = held[wanted[held]]
            keys = self._keys[:, cells]
            by_ram.append(cells[np.argsort(keys[0]) if len(keys) == 1 else np.lexsort(keys)])
        order = np.concatenate(by_ram)
        return order, self._keys.take(order, 1), np.append(0, np.cumsum([len(cells) for cells in by_ram]))
