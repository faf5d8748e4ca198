"""What the search for "auto" settings needs from a family."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from tallyfly.base.limits import MAX_NOISY_ENTRIES, MAX_ROWS
from tallyfly.encoders.fly import FlyEncoder
from tallyfly.encoders.tuples import TupleEncoder
from tallyfly.planning.hints import Hints
from tallyfly.planning.importance import hedged
from tallyfly.planning.noise import NoiseLevel
from tallyfly.planning.summary import Summary
from tallyfly.planning.trial import Trial
from tallyfly.plans.families import FamilyName
from tallyfly.plans.parameters import seed_from
from tallyfly.plans.plan import Plan
from tallyfly.plans.readout import Readout
from tallyfly.rows.column import in_feature_order

Readouts = tuple[Readout, ...]
TALLY_ENTRIES = MAX_NOISY_ENTRIES  # the most cells × classes in a usual shape
USUAL_ROWS = 10_000  # assumed where nothing says how many rows will be counted
MOST_VOTE = 0.98
_SLIGHT_PSEUDO_COUNT = 0.002
_MOST_INDEPENDENT_COLUMNS = 512
_BAYES_TO_DECAY_SHARPNESS = 0.88
_PRIVATE_SHARPNESS = 4.5  # noise raises the pseudo-counts, which softens every vote


@dataclass(frozen=True)
class Shape:
    """The choices that "auto" makes. A parameter that the caller set takes the place of its choice."""

    units: int  # RAMs, or active cells
    width: int  # cells for each unit
    tuple_size: int = 0
    fan_in: int = 0  # 0: by the number of features
    emphasis: float = 0.0  # the power of a feature's importance that it is weighed by
    scale: bool = True
    offset: float = 0.0


class Design(ABC):
    family: ClassVar[FamilyName]
    decays: ClassVar[tuple[float, ...]]  # those worth trying
    unit_parameters: ClassVar[tuple[str, ...]] = ()  # those that fix the number of units
    fewest_units: ClassVar[int] = MAX_ROWS  # for cells that have little weight

    def __init__(self, params: dict[str, Any], summary: Summary, classes: Any, labels: Any, hints: Hints) -> None:
        self.params = params
        self.summary = summary
        self.classes = classes
        self.hints = hints
        self.n_classes = len(classes) if classes else 1
        self.n_rows = hints.expected_rows or summary.n_rows or USUAL_ROWS
        self.seed = seed_from(params["random_state"])
        self.trial = Trial.on(summary, labels, classes, self.seed, params["n_jobs"])

    @property
    def is_fair_sample(self) -> bool:
        """Whether the sizes that suit the sample will suit all the rows."""
        return self.trial is not None and self.n_rows <= (self.trial.reach or self.n_rows)

    @property
    def knows_importance(self) -> bool:
        return self.trial is not None or self.summary.importance is not None

    @cached_property
    def column_sizes(self) -> np.ndarray:
        """For each feature, how many its column has: a category has one for each value."""
        columns = self.summary.columns
        if not columns:
            return np.ones(self.summary.n_features, np.int64)
        sizes = [column.n_features for column in in_feature_order(columns)]
        return np.repeat(sizes, sizes)

    @property
    def weights_by_rule(self) -> np.ndarray:
        """Of features about which nothing is known. A column of many categories must not crowd out the numbers."""
        return 1 / np.sqrt(self.column_sizes)

    def importance(self, cuts: np.ndarray) -> np.ndarray:
        """Of each feature. A trial judges it by these [feature, cut] thresholds."""
        if self.trial:
            return self.trial.importance(cuts)
        assert self.summary.importance is not None
        return hedged(self.summary.importance)

    def is_auto(self, name: str) -> bool:
        return self.params.get(name, "auto") == "auto"

    def either(self, name: str, choice: Any) -> Any:
        return choice if self.is_auto(name) else self.params[name]

    def for_weight(self, shape: Shape, cells_weight: float) -> Shape:
        """With fewer units, where the cells are a small part of a blend.

        The chance in the wiring adds to the scores a variance of weight² ÷ units, which is kept under the usual one.
        """
        may_choose = all(map(self.is_auto, self.unit_parameters)) and not self.params.get("refine_rounds")
        if not (may_choose and self.is_fair_sample) or self.hints.max_share_bytes:
            return shape
        units = shape.units
        while units // 2 >= max(self.fewest_units, shape.units * cells_weight**2):
            units //= 2
        return replace(shape, units=units)

    @abstractmethod
    def usual(self) -> Shape:
        """The shape by rule."""

    @abstractmethod
    def variations(self) -> list[tuple[str, list[Any]]]:
        """Fields of the shape with other values to try, one field after another."""

    @abstractmethod
    def for_noise(self, level: NoiseLevel) -> Shape:
        """The shape by rule for private shares."""

    @abstractmethod
    def for_bytes(self) -> Iterator[Shape]:
        """Shapes whose `units` are to be cut until shares fit; the likeliest to serve comes first."""

    @abstractmethod
    def encoder(self, shape: Shape, pilot: bool = False) -> FlyEncoder | TupleEncoder:
        """A pilot has fewer units: enough to compare shapes, at a fraction of the cost."""

    @abstractmethod
    def readouts(self, encoder: Any) -> Readouts:
        """One of each kind by rule, the safest first."""

    def plan_of(self, encoder: FlyEncoder | TupleEncoder) -> Plan:
        """A plan to try things with."""
        return Plan(
            family=self.family,
            source="sample",
            classes=self.classes,
            readouts=self.readouts(encoder),
            settings={},
            columns=None,
            encoder=encoder,
        )

    @cached_property
    def spans(self) -> np.ndarray:
        """Half of each feature's range, so that none overflows."""
        lows, highs = self.summary.ranges
        return highs / 2 - lows / 2

    @property
    def has_full_span(self) -> np.ndarray:
        """Which features span about as much as any does."""
        return (self.spans > 0) & (self.spans >= self.spans.max() / 2)

    @cached_property
    def same_units(self) -> bool:
        """Whether most features that vary span about the same range, as pixels do."""
        return bool(2 * self.has_full_span.sum() > (self.spans > 0).sum())

    @property
    def n_columns(self) -> int:
        """For the sharpness by rule: the more columns, the less two units' votes repeat each other."""
        return min(len(self.summary.columns or ()) or self.summary.n_features, _MOST_INDEPENDENT_COLUMNS)

    def smoothing(self, n_rows: int) -> float:
        """Two classes are mostly a noisy outcome, for which a whole row is added to each count."""
        pseudo_count = 1.0 if self.n_classes == 2 else _SLIGHT_PSEUDO_COUNT
        return float(f"{min(max(pseudo_count * self.n_classes / n_rows, 1e-15), 1.0):.2g}")

    def _readouts_by_rule(self, n_units: int, cells_per_unit: int, decay: Readout, bayes_first: bool) -> Readouts:
        """Decay is the more accurate on clean data, and bayes the safer on noisy."""
        half_full = round(2 * self.n_classes * cells_per_unit / (1 - decay.decay))  # rows that leave few cells empty
        sharpness = _PRIVATE_SHARPNESS if self.hints.epsilon else _BAYES_TO_DECAY_SHARPNESS * decay.sharpness
        bayes = Readout(
            kind="bayes",
            smoothing=self.smoothing(self.n_rows),
            sharpness=float(f"{sharpness / n_units:.3g}"),
            prior_weight=1.0,
            levelled=True,
        )
        decay = replace(decay, decay_rows=min(half_full, MAX_ROWS), prior_weight=1.0, levelled=True)
        bleach = Readout(kind="bleach", sharpness=decay.sharpness)
        return (bayes, decay, bleach) if bayes_first else (decay, bayes, bleach)


def compact(values: np.ndarray) -> tuple[Any, ...]:
    """One entry if all features share it, which keeps a plan short."""
    if (values == values[0]).all():
        values = values[:1]
    entries = values.tolist()
    return tuple(map(tuple, entries) if values.ndim == 2 else entries)


def power_of_two(value: float, least: int, most: int) -> int:
    nearest = 2 ** round(math.log2(min(max(value, 1), most)))
    return min(max(nearest, least), most)
