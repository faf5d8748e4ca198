"""Results go to stdout and talk to stderr. Text from files is never taken as markup or control codes."""

import json
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from tallyfly.base.text import printable
from tallyfly.cli.flags import with_flags
from tallyfly.errors import TallyflyWarning


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def relay(message: str) -> None:
    """One of the library's, which names options as Python does."""
    say(with_flags(message))


def show(line: str = "") -> None:
    print(printable(line))


def show_json(result: Any) -> None:
    print(json.dumps(result, indent=1))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str, to: TextIO | None = None) -> None:
    """`align` has < or > for each column; its last stands for the rest."""
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, align.ljust(len(header), align[-1]), strict=False)
        padded = (f"{cell:{side}{width - cell_len(cell) + len(cell)}}" for cell, width, side in cells)
        print("  ".join(padded).rstrip(), file=to)


@contextmanager
def progress(doing: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the part that is done. The bar shows only on a terminal."""
    parts = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    quiet = not sys.stderr.isatty()
    with Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False, disable=quiet) as bar:
        task = bar.add_task(printable(doing), total=1)
        yield lambda done: bar.update(task, completed=done)


def watched(batches: Iterable[Any], doing: str) -> Iterator[Any]:
    with progress(doing) as advance:
        for batch in batches:
            yield batch
            advance(batch.done)


@contextmanager
def showing_notes() -> Iterator[None]:
    """Turns warnings into notes, each said once, and says why a first run waits."""
    from numba.core import event

    said = set()

    def note(message: object, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            relay(f"note: {message}")

    class Compiling(event.Listener):
        def on_start(self, _: object) -> None:
            note("compiling for this machine, which takes some seconds; later runs reuse the result")

        def on_end(self, _: object) -> None:
            pass

    with warnings.catch_warnings(), event.install_listener("numba:compile", Compiling()):
        warnings.simplefilter("always", TallyflyWarning)
        warnings.showwarning = note
        yield
