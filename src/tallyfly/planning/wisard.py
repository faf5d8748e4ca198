"""WiSARD's "auto" settings."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tallyfly.base import limits
from tallyfly.encoders import wiring
from tallyfly.encoders.tuples import TupleEncoder
from tallyfly.errors import require, require_at_most
from tallyfly.planning.design import TALLY_ENTRIES, Design, Shape, compact, power_of_two
from tallyfly.planning.memory import memory_fields
from tallyfly.planning.noise import MOST_ENTRIES, NoiseLevel
from tallyfly.plans.readout import Readout
from tallyfly.rows.labels import Label

_PILOT_RAMS = 64


class TupleDesign(Design):
    family = "wisard"
    decays = (0.0, 0.6)

    def usual(self) -> Shape:
        d = self.summary.n_features
        if self.params["image_shape"]:
            units, tuple_size = power_of_two(d * 4, 128, 1024), 12 if d > 256 else 10
            width = 2**tuple_size
        else:
            # More RAMs steady a small or wide table, and refined weights make use of them. Otherwise they only cost.
            units = 1024 if self.params["refine_rounds"] else 512 if self.n_rows < 4000 or d > 64 else 256
            tuple_size = 14 if self.trial or d > 64 else 12
            width = power_of_two(self.hints.expected_rows or self.summary.n_rows or 1, 1024, 4096)
        while units > 128 and units * width * self.n_classes > TALLY_ENTRIES:
            units //= 2
        return Shape(units, width, tuple_size, emphasis=1.0)

    def variations(self) -> list[tuple[str, list[Any]]]:
        if not self.is_auto("tuple_size") or self.params["mapping"] or self._windowed:
            return []
        return [("tuple_size", [9, 21])] * self.is_fair_sample + [("emphasis", [0.4])] * self._weighs

    def for_noise(self, level: NoiseLevel) -> Shape:
        units = self.either("n_rams", None) or int(np.clip(level.units(), 8, 256))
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
    def _weighs(self) -> bool:
        """Whether informative features get more of the wires."""
        return bool(self.trial and self.params["n_rams"] and not self.params["mapping"] and not self._windowed)

    @cached_property
    def _thresholds(self) -> np.ndarray:
        """[feature, level], or one row for all."""
        thermometer, d = self.params["thermometer"], self.summary.n_features
        if thermometer is None:
            require(self.either("resolution", 1) == 1, "thermometer=None takes bits, so resolution must be 1")
            return np.array([[0.5]])
        usual = 2 if self.params["image_shape"] else power_of_two(2**15 / d, 4, 32)
        resolution = self.either("resolution", usual)
        require_at_most(d * resolution, limits.MAX_BITS, "features × resolution")
        if self._windowed and self.is_auto("resolution") and thermometer != "linear" and self.summary.n_rows is None:
            return self.summary.linear_cuts(9)[:, [0, 2]]  # pixels crowd toward the low end of their bounds
        return (
            self.summary.linear_cuts(resolution) if thermometer == "linear" else self.summary.quantile_cuts(resolution)
        )

    @property
    def _is_sparing(self) -> bool:
        return self._windowed and bool(self.hints.epsilon or self.hints.max_share_bytes)

    @cached_property
    def _listed_thresholds(self) -> tuple[Any, ...]:
        return compact(self._thresholds)

    @cached_property
    def _importance(self) -> np.ndarray:
        assert self.trial
        cuts = self._thresholds[:, :: -(-self._thresholds.shape[1] // 16)]
        return self.trial.importance(np.resize(cuts, (self.summary.n_features, cuts.shape[1])))

    def encoder(self, shape: Shape, pilot: bool = False) -> TupleEncoder:
        params, resolution = self.params, self._thresholds.shape[1]
        n_bits, image_shape = self.summary.n_features * resolution, params["image_shape"]
        mapping, owners = flat_mapping(params["mapping"], self.classes)
        if mapping is None:
            tuple_size, n_rams = (
                self.either("tuple_size", min(n_bits, shape.tuple_size)),
                self.either("n_rams", shape.units),
            )
            n_rams = min(n_rams, _PILOT_RAMS) if pilot and n_rams else n_rams
        else:
            require(mapping and all(mapping), "mapping must have at least one tuple, and no empty one")
            tuple_size = self.either("tuple_size", max(map(len, mapping)))
            n_rams = self.either("n_rams", None) or len(mapping)
        n_tables = (n_rams or -(-n_bits // tuple_size)) * self.n_classes
        side = max(image_shape[:2], default=0) if self._windowed else 0
        weights = wiring.whole_weights(self._importance**shape.emphasis) if self._weighs else None
        return TupleEncoder(
            n_features=self.summary.n_features,
            random_state=self.seed,
            thermometer=params["thermometer"],
            resolution=resolution,
            tuple_size=tuple_size,
            n_rams=n_rams,
            image_shape=image_shape,
            window=max(4, round(side / (4.3 if self._is_sparing else 3.5))) if side else None,
            margin=min(image_shape[:2], default=0) // 7 if self._is_sparing else 0,  # a subject is seldom at the edge
            ignore_zero=params["ignore_zero"],
            mapping=mapping,
            owners=owners,
            weights=weights,
            thresholds=self._listed_thresholds,
            **memory_fields(
                params, tuple_size, min(shape.width, 1 << max(3, (TALLY_ENTRIES // n_tables).bit_length() - 1))
            ),
        )

    def readouts(self, encoder: TupleEncoder) -> tuple[Readout, ...]:
        ample = self.trial and not self.trial.reach  # then the trial decides, and a pass over every row is saved
        noisy = not encoder.image_shape and (
            self.n_classes == 2 or (encoder.n_features > 64 and not ample and not self.same_units)
        )
        decay = Readout(kind="decay", decay=0.0, sharpness=6.0 if encoder.image_shape else 4.0)
        return self._readouts_by_rule(
            encoder.width or 2 ** min(encoder.tuple_size, 14), decay, 3 / encoder.total_rams, noisy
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
