"""A model's file: its plan, its sums, who contributed, and any other learned arrays."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tallyfly.base import container
from tallyfly.errors import require
from tallyfly.model.calibration import Calibration
from tallyfly.plans.plan import Plan
from tallyfly.sharing.contribution import Contribution, stated_rows, total_noise
from tallyfly.sharing.split import Split
from tallyfly.sums.compact_tally import compact_tally
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.counts import Counts, Extent, RowCount
from tallyfly.sums.moment_payload import JointSums, exported
from tallyfly.sums.moments import Moments
from tallyfly.sums.tally_payload import TallyTotal

_EXTRA = "extra."


class Saved(NamedTuple):
    plan: Plan
    settings: dict[str, Any]
    tally: CountTable
    moments: Moments | None
    contributions: tuple[Contribution, ...]
    extras: container.Arrays
    split: Split | None
    n_forgotten: int
    calibration: Calibration | None = None


@dataclass(frozen=True)
class _Header:
    plan: Plan
    settings: dict[str, Any]
    extent: Extent
    contributions: tuple[Contribution, ...]
    extra_bytes: int
    split: Split | None = None
    n_forgotten: RowCount = 0
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        if self.calibration and self.plan.n_classes != 2:
            has_only_a_slope = not self.calibration.cut and not self.calibration.offset
            require(self.plan.classifies and has_only_a_slope, "its calibration is for two classes")


def write(saved: Saved) -> bytes:
    kind = saved.plan.payload_kind
    sums = exported(saved.tally, saved.moments)
    arrays = kind.to_arrays(sums) | {_EXTRA + name: array for name, array in saved.extras.items()}
    header = _Header(
        saved.plan,
        saved.settings,
        kind.extent(sums),
        saved.contributions,
        sum(x.nbytes + 256 for x in saved.extras.values()),
        saved.split,
        saved.n_forgotten,
        saved.calibration,
    )
    return container.wrap("model", header, container.pack(arrays))


def read(opened: container.Container) -> Saved:
    header = opened.header("model", _Header)
    kind = header.plan.payload_kind
    extent = header.extent
    noise = total_noise(header.contributions, kind)
    require(header.extra_bytes >= 0, "its arrays have a negative size")
    arrays = container.unpack(opened.payload, kind.most_bytes(extent, noise) + header.extra_bytes)
    sums = kind.from_arrays(arrays, extent, noise)
    counts, moments = sums if isinstance(sums, JointSums) else (sums, None)
    extras = {name.removeprefix(_EXTRA): array for name, array in arrays.items() if name.startswith(_EXTRA)}
    n_forgotten = header.n_forgotten
    if not n_forgotten and extent.class_rows is not None:  # a file that does not say may still show it
        n_forgotten = max(0, stated_rows(header.contributions) - sum(extent.class_rows))
    return Saved(
        header.plan,
        header.settings,
        compact_tally(counts) or _full_tally(counts),
        moments,
        header.contributions,
        extras,
        header.split,
        n_forgotten,
        header.calibration,
    )


def _full_tally(counts: Counts) -> CountTable:
    total = TallyTotal(counts.layout)
    total.add(counts)
    return total.tally(counts.noise)
