"""WiSARD's "auto" settings."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tallyfly.base import limits
from tallyfly.encoders import wiring
from tallyfly.encoders.tuples import ALL_WIRES, TupleEncoder
from tallyfly.errors import require, require_at_most
from tallyfly.planning.design import MOST_VOTE, TALLY_ENTRIES, Design, Shape, compact, power_of_two
from tallyfly.planning.importance import MOST_CUTS
from tallyfly.planning.memory import memory_fields
from tallyfly.planning.noise import MOST_ENTRIES, NoiseLevel
from tallyfly.plans.readout import Readout
from tallyfly.rows.labels import Label

_PILOT_RAMS = 64
_SHORT_TUPLE = 9
_SPARE = 1.1  # wires kept for each column, as weights are rounded
_MOST_MISSING_WIRES = ALL_WIRES // 4
_UNKNOWN_MISSING_WIRES = 3


class TupleDesign(Design):
    family = "wisard"
    decays = (0.0, 0.6)
    unit_parameters = ("n_rams",)
    fewest_units = _PILOT_RAMS

    def usual(self) -> Shape:
        d = self.summary.n_features
        if self.params["image_shape"]:
            is_minor = self.hints.beside_sliding  # then more RAMs only cost
            units = power_of_two(d * 4, 128, 256 if is_minor else 1024)
            tuple_size = 12 if d > 256 else 10
            width = 2**tuple_size
        else:
            units = self._rams_for_a_table
            tuple_size = 14 if self.knows_importance or d > 64 else 12
            if self._refines_a_risk:
                tuple_size = _SHORT_TUPLE
            width = power_of_two(self.hints.expected_rows or self.summary.n_rows or 1, 1024, 4096)
        while units > 128 and units * width * self.n_classes > TALLY_ENTRIES:
            units //= 2
        return Shape(units, width, tuple_size, emphasis=1.0)

    @property
    def _rams_for_a_table(self) -> int:
        """More RAMs steady a small or wide table, and refined weights make use of them. Otherwise they only cost."""
        if self.params["refine_rounds"]:
            return 1024
        return 512 if self.n_rows < 4000 or self.summary.n_features > 64 else 256

    @property
    def _refines_a_risk(self) -> bool:
        """Two classes mostly overlap. Weights then learn more from short tuples, whose cells many rows share."""
        return bool(self.params["refine_rounds"]) and self.n_classes == 2

    def variations(self) -> list[tuple[str, list[Any]]]:
        if not self.is_auto("tuple_size") or self.params["mapping"] or self._windowed:
            return []
        variations: list[tuple[str, list[Any]]] = []
        if self.is_fair_sample and not self._refines_a_risk:
            variations.append(("tuple_size", [_SHORT_TUPLE, 21]))
        if self._weighs:
            variations.append(("emphasis", [0.4]))
        return variations

    def for_noise(self, level: NoiseLevel) -> Shape:
        units = self.either("n_rams", None) or int(min(level.units(), 256))
        bits = math.log2(max(level.signal(units), 1))
        if self.summary.n_features <= 64 and not self._windowed:  # few features' bits overlap, so each says less
            bits += 0.6 + math.log2(self.n_classes) / 2
        else:
            bits = 1.5 * bits - 2.8
        room = math.log2(MOST_ENTRIES / (units * self.n_classes))
        tuple_size = max(2, min(round(bits), max(8, int(room)), 14))
        if self.is_auto("n_rams"):
            units = max(1, min(units, MOST_ENTRIES // (self.n_classes << tuple_size)))
        width = max(4, MOST_ENTRIES // (units * self.n_classes))
        return Shape(units, min(width, 2**14), tuple_size, emphasis=1.0)

    def for_bytes(self) -> Iterator[Shape]:
        sizes = (8, 5, 11, 14, 18) if self.trial else (8, 5, 2)
        return (replace(self.usual(), tuple_size=size, width=4096) for size in sizes)

    @property
    def _windowed(self) -> bool:
        return bool(self.params["image_shape"] and self.params["n_rams"] and not self.params["mapping"])

    @property
    def _is_free(self) -> bool:
        """Whether the wires may go to any feature, as often as suits."""
        return bool(self.params["n_rams"]) and not self.params["mapping"] and not self._windowed

    @property
    def _weighs(self) -> bool:
        """Whether informative features get more of the wires."""
        return self.knows_importance and self._is_free

    @cached_property
    def _thresholds(self) -> np.ndarray:
        """[feature, level], or one row for all."""
        thermometer = self.params["thermometer"]
        d = self.summary.n_features
        if thermometer is None:
            require(self.either("resolution", 1) == 1, "thermometer=None takes bits, so resolution must be 1")
            return np.array([[0.5]])
        usual = 2 if self.params["image_shape"] else power_of_two(2**15 / d, 4, 32)
        resolution = self.either("resolution", usual)
        require_at_most(d * resolution, limits.MAX_BITS, "features × resolution")
        if thermometer == "linear":
            return self.summary.linear_cuts(resolution)
        if self._windowed and self.is_auto("resolution") and self.summary.n_rows is None:
            return self.summary.linear_cuts(9)[:, [0, 2]]  # pixels crowd toward the low end of their bounds
        return self.summary.quantile_cuts(resolution)

    @cached_property
    def _listed_thresholds(self) -> tuple[Any, ...]:
        return compact(self._thresholds)

    @cached_property
    def _importance(self) -> np.ndarray:
        step = -(-self._thresholds.shape[1] // MOST_CUTS)
        cuts = self._thresholds[:, ::step]
        return self.importance(np.resize(cuts, (self.summary.n_features, cuts.shape[1])))

    def _weights(self, shape: Shape, n_wires: int) -> tuple[int, ...] | None:
        """Each feature's part of the wires. In a private plan, which is small, each column has one if all can."""
        is_even = not self._weighs and self.column_sizes.max() == 1
        if not self._is_free or (is_even and not self.hints.epsilon):
            return None
        weights = self._importance**shape.emphasis if self._weighs else self.weights_by_rule
        one_each = 1 / self.column_sizes
        if self.hints.epsilon and n_wires >= round(one_each.sum()):
            reserved = one_each * min(_SPARE, n_wires / one_each.sum())
            weights = reserved + weights / weights.sum() * max(n_wires - reserved.sum(), 0)
        return wiring.whole_weights(weights)

    @cached_property
    def _missing_levels(self) -> tuple[int, ...]:
        """A missing value reads as the median."""
        if self.params["thermometer"] is None:
            return (0,)
        return compact((self._thresholds < self.summary.medians[:, None]).sum(axis=1))

    @cached_property
    def _missing_wires(self) -> tuple[int, ...]:
        """Some wires tell it apart. If training shows no missing value, their RAMs find nothing and so say nothing."""
        if not self._is_free or self.params["thermometer"] is None or self.hints.epsilon:
            return (0,)
        parts = self.summary.missing_parts
        if parts is None:
            return (_UNKNOWN_MISSING_WIRES,)
        deviations = np.sqrt(parts * (1 - parts))  # of being missing; at most a half
        reads_as_no_category = (self.column_sizes > 1) & (self.summary.medians == 0)  # which tells it apart already
        deviations[reads_as_no_category] = 0
        return compact(np.ceil(2 * deviations * _MOST_MISSING_WIRES - 1e-9).astype(np.int64))

    def _sizes(self, shape: Shape, mapping: Any, pilot: bool) -> tuple[int, int | None]:
        """The tuple size, and the number of RAMs."""
        if mapping is not None:
            require(mapping and all(mapping), "mapping must have at least one tuple, and no empty one")
            return self.either("tuple_size", max(map(len, mapping))), self.either("n_rams", None) or len(mapping)
        n_rams = self.either("n_rams", shape.units)
        if pilot and n_rams:
            n_rams = min(n_rams, _PILOT_RAMS)
        return self.either("tuple_size", min(self._n_bits, shape.tuple_size)), n_rams

    @property
    def _n_bits(self) -> int:
        return self.summary.n_features * self._thresholds.shape[1]

    def _window_and_margin(self) -> tuple[int | None, int]:
        if not self._windowed:
            return None, 0
        sides = self.params["image_shape"][:2]
        if self.hints.epsilon or self.hints.max_share_bytes:  # cells are dear, and a subject is seldom at the edge
            return max(4, round(max(sides) / 4.3)), min(sides) // 7
        return max(4, round(max(sides) / 3.5)), 0

    def encoder(self, shape: Shape, pilot: bool = False) -> TupleEncoder:
        params = self.params
        mapping, owners = flat_mapping(params["mapping"], self.classes)
        tuple_size, n_rams = self._sizes(shape, mapping, pilot)
        total_rams = n_rams or -(-self._n_bits // tuple_size)
        room = TALLY_ENTRIES // (total_rams * self.n_classes)
        widest = 1 << max(3, room.bit_length() - 1)
        window, margin = self._window_and_margin()
        return TupleEncoder(
            n_features=self.summary.n_features,
            random_state=self.seed,
            thermometer=params["thermometer"],
            resolution=self._thresholds.shape[1],
            tuple_size=tuple_size,
            n_rams=n_rams,
            image_shape=params["image_shape"],
            window=window,
            margin=margin,
            ignore_zero=params["ignore_zero"],
            mapping=mapping,
            owners=owners,
            weights=self._weights(shape, total_rams * tuple_size),
            dealt=self._is_free and bool(self.hints.epsilon),
            thresholds=self._listed_thresholds,
            missing_levels=self._missing_levels,
            missing_wires=self._missing_wires,
            **memory_fields(params, tuple_size, min(shape.width, widest)),
        )

    def readouts(self, encoder: TupleEncoder) -> tuple[Readout, ...]:
        ample = self.trial and not self.trial.reach  # then the trial decides, and a pass over every row is saved
        is_wide_table = encoder.n_features > 64 and not ample and not self.same_units
        decay = Readout(kind="decay", decay=0.0, sharpness=6.0)
        if not encoder.image_shape:
            decay = replace(decay, sharpness=round(0.92 * self.n_columns ** (1 / 3), 2), most_vote=MOST_VOTE)
        return self._readouts_by_rule(
            n_units=encoder.total_rams,
            cells_per_unit=encoder.width or 2 ** min(encoder.tuple_size, 14),
            decay=decay,
            bayes_first=not encoder.image_shape and (self.n_classes == 2 or is_wide_table),
        )


def flat_mapping(mapping: Any, classes: tuple[Label, ...]) -> tuple[Any, tuple[int, ...] | None]:
    """All tuples in one list and, if each class has tuples of its own, the class of each."""
    if not isinstance(mapping, dict):
        return mapping, None
    # wisardpkg's labels are always strings, so its "3" may stand for the class 3.
    by_class: list[Any] = [mapping.get(label, mapping.get(str(label))) for label in classes]
    for label, tuples in zip(classes, by_class, strict=True):
        require(tuples, f"mapping has no tuples for the class {label!r}")
    if all(tuples == by_class[0] for tuples in by_class):
        return by_class[0], None
    owners = tuple(number for number, tuples in enumerate(by_class) for _ in tuples)
    return tuple(bits for tuples in by_class for bits in tuples), owners
