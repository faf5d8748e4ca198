"""Runs a task for each part on Dask, and adds the results in a tree."""

import logging
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import dask
import distributed
from dask.delayed import Delayed

from tallyfly.engines import EngineError
from tallyfly.jobs.runners import Result

_FAN_IN = 4
_CONNECT_SECONDS = 15


def held(value: Any) -> Any:
    """In the graph once, however many tasks use it. Unlike scattered data, it outlives any worker."""
    if isinstance(value, Delayed):
        return value
    return dask.delayed(value, name=f"tallyfly-input-{uuid.uuid4().hex}", traverse=False)


class OnDask:
    n_jobs: int | None = 1  # Dask runs a task on each of its threads

    def __init__(self, client: distributed.Client | None = None) -> None:
        """With no client, the current one or else Dask's threads."""
        self._client = client

    def total(
        self, task: Callable[..., Result], parts: Sequence[Any], add: Callable[[list[Result]], Result], *shared: Any
    ) -> Result:
        inputs = list(map(held, shared))
        level = [dask.delayed(task, pure=False)(part, *inputs) for part in map(held, parts)]
        while len(level) > 1:
            groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
            level = [dask.delayed(add, pure=False)(group) if len(group) > 1 else group[0] for group in groups]
        with _explained():
            return level[0].compute(scheduler=self._client)

    def each(self, task: Callable[..., Result], parts: Sequence[Any], *shared: Any) -> Iterator[Result]:
        """`task(part, *shared)` for each part, in order. Only a few run ahead, so results do not pile up."""
        client = self._client or distributed.get_client()
        coming = deque[distributed.Future]()
        with _explained():
            inputs = client.compute(list(map(held, shared)))
            most = 2 * max(1, sum(client.nthreads().values()))
            for part in parts:
                coming.append(client.submit(task, part, *inputs, pure=False))
                if len(coming) > most:
                    yield coming.popleft().result()
            while coming:
                yield coming.popleft().result()


@contextmanager
def _explained() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # see `held`
        try:
            yield
        except distributed.KilledWorker:
            raise EngineError("workers kept dying on one part; give them more memory, or use smaller parts") from None
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise EngineError(f"the Dask scheduler was lost, or cancelled the work: {error}") from None


@contextmanager
def connected(address: str, say: Callable[[str], None]) -> Iterator[OnDask]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # a failure is reported once, by whoever catches it
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise EngineError(f"cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        if not client.nthreads():
            say(f"note: the scheduler at {address} has no workers yet; waiting for one")
        try:
            yield OnDask(client)
        except ModuleNotFoundError as error:
            raise EngineError(f"the scheduler and every worker need this version of tallyfly: {error}") from None
