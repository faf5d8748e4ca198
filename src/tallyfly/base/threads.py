"""One pool of threads for kernels that release the GIL."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores = cache(cpu_count)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(32, _cores()), "tallyfly")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core, -2 all but one, and so on."""
    if n_jobs is None:
        return _cores()
    return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


def pieces(span: slice, size: int) -> list[slice]:
    return [slice(start, min(span.stop, start + size)) for start in range(span.start, span.stop, size)]


def spans(total: int, size: int) -> list[slice]:
    return pieces(slice(0, total), size)


def even_spans(total: int, least: int, most: int, n_threads: int, multiple: int = 1) -> list[slice]:
    """Cuts work into equal spans of at most `most`, the same number for each thread unless that goes under `least`."""
    n_spans = -(-total // max(most, 1))
    n_spans = max(n_spans, min(-(-n_spans // n_threads) * n_threads, total // max(least, 1)), 1)
    return spans(total, max(1, -(-total // (n_spans * multiple))) * multiple)


def run(task: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> list[Result]:
    """`task` of each item, in order. After an error or Ctrl-C no item starts, and none is left running."""
    if n_threads == 1 or len(items) <= 1:
        return [task(item) for item in items]
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}
    queue = iter(range(len(items)))

    def drain() -> None:
        for i in queue:
            try:
                results[i] = task(items[i])
            except BaseException as error:
                failures[i] = error
            if failures:
                return

    helpers = [_pool().submit(drain) for _ in range(min(n_threads, len(items)) - 1)]
    try:
        drain()  # the caller works too, so a busy pool delays nothing
    finally:
        list(queue)
        wait([helper for helper in helpers if not helper.cancel()])
    if failures:
        raise failures[min(failures)]
    return [results[i] for i in range(len(items))]


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Makes each item on a thread while the one before is in use."""
    with ThreadPoolExecutor(1, "tallyfly-reader") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
