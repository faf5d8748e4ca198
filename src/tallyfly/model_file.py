"""A model's file: its plan, its tally, who contributed, and any other learned arrays."""

from typing import Any, NamedTuple

import msgspec

from tallyfly.counts import Counts, Extent
from tallyfly.io import container
from tallyfly.plan import Plan
from tallyfly.share import Contribution
from tallyfly.tally import Tally

_EXTRA = "extra."


class Saved(NamedTuple):
    plan: Plan
    settings: dict[str, Any]
    tally: Tally
    contributions: tuple[Contribution, ...]
    extras: container.Arrays


class _Header(msgspec.Struct, forbid_unknown_fields=True):
    plan: Plan
    settings: dict[str, Any]
    extent: Extent
    contributions: tuple[Contribution, ...]


def write(saved: Saved) -> bytes:
    counts = saved.tally.export()
    arrays = counts.to_arrays() | {_EXTRA + name: array for name, array in saved.extras.items()}
    header = _Header(saved.plan, saved.settings, counts.extent, saved.contributions)
    return container.seal("model", header, container.pack(arrays))


def read(envelope: container.Envelope) -> Saved:
    header = envelope.header("model", _Header)
    layout, extent = header.plan.layout, header.extent
    most_extra = 16 * extent.n_cells * layout.n_classes
    arrays = container.unpack(envelope.payload, Counts.most_bytes(layout, extent) + most_extra)
    counts = Counts.from_arrays(arrays, layout, extent)
    tally = Tally(layout)
    tally.absorb(counts)
    extras = {name.removeprefix(_EXTRA): array for name, array in arrays.items() if name.startswith(_EXTRA)}
    return Saved(header.plan, header.settings, tally, header.contributions, extras)
