"""The dict memory: an exact index from (RAM, address) to a cell, which grows as addresses arrive."""

import secrets
from collections.abc import Callable

import numpy as np

from tallyfly import limits, threads
from tallyfly.errors import InvalidValueError
from tallyfly.kernels.cpu import index as kernels

_LEAST_TASK = 2**14  # addresses


class Index:
    """Addresses come as [word, entry], with RAM r's entries from starts[r] to starts[r + 1]."""

    def __init__(self, n_rams: int, n_words: int) -> None:
        self.n_cells = 0
        self._keys = np.zeros((n_words, 0), np.uint32)
        self._tables = np.zeros((n_rams, 1), np.int32)
        self._held = np.zeros(n_rams, np.int64)
        self._salt = np.uint64(
            secrets.randbits(64) | 1
        )  # affects only the tables' order; no file can be made to collide

    def _each_ram(self, task: Callable[[slice, slice], None], work: int, n_threads: int) -> None:
        n_rams = len(self._held)
        parts = threads.even_spans(n_rams, _LEAST_TASK * n_rams // max(work, 1), n_rams, n_threads)
        threads.run(lambda rams: task(rams, slice(rams.start, rams.stop + 1)), parts, n_threads)

    def look_up(self, addresses: np.ndarray, starts: np.ndarray, ignore_zero: bool) -> np.ndarray:
        cells = np.empty(addresses.shape[1], np.int32)
        kernels.look_up(addresses, starts, self._tables, self._keys, self._salt, ignore_zero, cells)
        return cells

    def insert(
        self,
        addresses: np.ndarray,
        starts: np.ndarray,
        ignore_zero: bool,
        reserve: Callable[[int], None],
        n_threads: int,
    ) -> np.ndarray:
        """The addresses' cells. `reserve` hears the new number of cells before any new one can be looked up."""
        cells, n_new = np.empty(addresses.shape[1], np.int32), np.empty_like(self._held)

        def find(rams: slice, edges: slice) -> None:
            kernels.look_up(addresses, starts[edges], self._tables[rams], self._keys, self._salt, ignore_zero, cells)
            kernels.number_unseen(addresses, starts[edges], self._salt, cells, n_new[rams])

        def enter(rams: slice, edges: slice) -> None:
            kernels.enter_new(
                addresses, starts[edges], firsts[edges], self._tables[rams], self._keys, self._salt, cells
            )

        self._each_ram(find, len(cells), n_threads)
        firsts = self.n_cells + np.append(0, np.cumsum(n_new))
        n_cells, held = int(firsts[-1]), self._held + n_new
        if n_cells > limits.MAX_CELLS:
            raise InvalidValueError(f"a dict memory holds at most {limits.MAX_CELLS:,} addresses; use memory='table'")
        reserve(n_cells)
        self._make_room(n_cells, int(held.max()), n_threads)
        self.n_cells, self._held = n_cells, held
        self._each_ram(enter, len(cells), n_threads)
        return cells

    def _make_room(self, n_cells: int, most_held: int, n_threads: int) -> None:
        if n_cells > self._keys.shape[1]:
            keys = np.zeros((len(self._keys), max(n_cells, self._keys.shape[1] * 3 // 2)), np.uint32)
            keys[:, : self.n_cells] = self._keys[:, : self.n_cells]
            self._keys = keys
        if 2 * most_held > self._tables.shape[1]:
            shape = len(self._held), 1 << (2 * most_held - 1).bit_length()
            limits.require_memory(4 * shape[0] * shape[1], "the dict memory's index", "use memory='table'")
            tables = np.zeros(shape, np.int32)

            def move(rams: slice, _: slice) -> None:
                kernels.move_to(self._tables[rams], self._keys, self._salt, tables[rams])

            self._each_ram(move, self.n_cells, n_threads)
            self._tables = tables

    def sorted_cells(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells where `wanted` is true, ordered by RAM and address; their keys; and each RAM's start."""
        by_ram = []
        for table in self._tables:
            cells = table[table > 0] - 1
            cells = cells[wanted[cells]]
            keys = self._keys[:, cells]
            by_ram.append(cells[np.argsort(keys[0]) if len(keys) == 1 else np.lexsort(keys)])
        order = np.concatenate(by_ram)
        return order, self._keys.take(order, 1), np.append(0, np.cumsum([len(cells) for cells in by_ram]))
