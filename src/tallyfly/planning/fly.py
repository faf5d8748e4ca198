"""The Fly family's "auto" settings."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from tallyfly.encoders.fly import MAX_ACTIVATION, FlyEncoder
from tallyfly.kernels.cpu.features import LARGEST
from tallyfly.planning.design import TALLY_ENTRIES, USUAL_ROWS, Design, Shape, compact, power_of_two
from tallyfly.planning.noise import MOST_ENTRIES, NoiseLevel
from tallyfly.plans.families import FamilyName
from tallyfly.plans.readout import Readout

_CELLS = 2**15
_MANY_FEATURES = 40
_FAR = 2  # times as far from the centre as any value that the plan has seen


def hash_encoder(params: dict[str, Any], n_features: int, seed: int) -> FlyEncoder:
    """FlyHash's published defaults: 20 cells for each feature, each reading a tenth of them, and 5% active."""
    given = {name: params[name] for name in ("n_cells", "n_active", "fan_in", "signed") if params[name] != "auto"}
    n_cells = given.get("n_cells", max(2 * given.get("n_active", 0), min(max(20 * n_features, 256), _CELLS)))
    usual = {
        "n_cells": n_cells,
        "n_active": min(max(n_cells // 20, 1), 128),
        "fan_in": min(max(n_features // 10, min(6, (n_features + 1) // 2)), 1024),
        "signed": False,
    }
    return FlyEncoder(n_features=n_features, random_state=seed, **usual | given)


def _varied_features(spreads: np.ndarray) -> np.ndarray | None:
    """All but the dull features that together hold a twentieth of the variance, if there are any."""
    variances = np.sort(spreads**2)
    n_dull = np.sum((np.cumsum(variances) <= variances.sum() / 20) & (variances < variances.mean() / 2))
    lively = np.flatnonzero(spreads**2 >= variances[n_dull])
    return lively if len(lively) < len(spreads) else None


class FlyDesign(Design):
    family: ClassVar[FamilyName] = "fly"
    decays = (0.0, 0.4, 0.75, 0.92, 0.98)

    def usual(self) -> Shape:
        large = self.n_rows >= USUAL_ROWS and self.summary.n_features > _MANY_FEATURES
        units, width = (160, 400) if large else (128, 256) if self.n_rows > 2000 else (256, 128)
        width = max(8, min(width, TALLY_ENTRIES // (units * self.n_classes)))
        offset = 0.4 if self.summary.n_features <= _MANY_FEATURES else 0.0
        scale = not self.same_units  # scaling pixels would only magnify the dullest
        return Shape(units, width, emphasis=0.5 * scale, scale=scale, offset=offset)

    def variations(self) -> list[tuple[str, list[Any]]]:
        scaling: list[Any] = [("emphasis", [0.0, 0.5]), ("scale", [True, False])] if self._weighs else []
        narrower = [("fan_in", [6])] * (self.is_auto("fan_in") and self.summary.n_features > _MANY_FEATURES)
        return scaling + narrower + [("offset", [0.0, 0.4])] * self.is_auto("offset")

    def for_noise(self, level: NoiseLevel) -> Shape:
        units = power_of_two(1.7 * level.units(), 16, 256)
        units = max(1, min(units, MOST_ENTRIES // (8 * self.n_classes)))
        units = self.either("n_active", units)
        width = level.signal(units) * (2 if self.summary.n_features > _MANY_FEATURES else 0.4)
        most = max(2, MOST_ENTRIES // (units * self.n_classes))
        return replace(self.usual(), units=units, width=power_of_two(width, 8, min(most, 128)))

    def for_bytes(self) -> Iterator[Shape]:
        return (replace(self.usual(), units=_CELLS // width, width=width) for width in (128, 256, 32, 8))

    @property
    def _weighs(self) -> bool:
        return self.trial is not None and self.is_auto("scale") and self.params["center"] == "columns"

    @cached_property
    def _importance(self) -> np.ndarray:
        assert self.trial
        return self.trial.importance(self._cuts)

    @cached_property
    def _cuts(self) -> np.ndarray:
        return self.summary.quantile_cuts(11)

    def _standardising(self, shape: Shape) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each feature's centre, gain and reach, and its spread once scaled."""
        (centres, spreads), scale = self.summary.moments, self.either("scale", shape.scale)
        heavy = np.zeros(len(centres), bool)
        if scale and self.is_auto("scale") and self.params["center"] == "columns" and self.family == "fly":
            # A heavy tail would squeeze all other values together, so go by the middle two thirds and clip.
            middle = self._cuts[:, 9] / 2 - self._cuts[:, 1] / 2
            heavy = (middle > 0) & (spreads / 2 > middle)
            centres, spreads = np.where(heavy, self._cuts[:, 5], centres), np.where(heavy, middle, spreads)
        gains = 1 / np.where(spreads > 1e-300, spreads, 1) if scale else np.ones(len(centres))
        if self._weighs and shape.emphasis:
            gains = gains * np.sqrt(self._importance)
        scaled = np.minimum(spreads * gains, MAX_ACTIVATION)
        return centres, gains, np.where(heavy, 2 * scaled, LARGEST), scaled

    def encoder(self, shape: Shape, pilot: bool = False) -> FlyEncoder:
        d, center = self.summary.n_features, self.params["center"]
        centres, gains, reaches, spreads = self._standardising(shape)
        n_cells = self.either("n_cells", max(shape.width * shape.units, 2 * self.either("n_active", 0)))
        n_active = self.either("n_active", max(1, min(shape.units, n_cells // min(shape.width, 32))))
        shrink = min(n_active, max(1, n_cells // 4096)) if pilot else 1
        wired = (
            _varied_features(spreads)
            if d > _MANY_FEATURES and self.is_auto("fan_in") and self.family == "fly"
            else None
        )
        n_wired, spreads = (d, spreads) if wired is None else (len(wired), spreads[wired])
        fan_in = self.either(
            "fan_in", shape.fan_in or (8 if n_wired <= _MANY_FEATURES else 20 if wired is None else 12)
        )
        offset = float(self.either("offset", shape.offset) or 0)
        # With only bounds, the centres may be far from the means; equal numbers of + and - cancel what is left.
        unknown_means = self.summary.n_rows is None and d > _MANY_FEATURES
        return FlyEncoder(
            n_features=d,
            random_state=self.seed,
            n_cells=n_cells // shrink,
            n_active=n_active // shrink,
            fan_in=fan_in,
            signed=self.either("signed", "balanced" if unknown_means else True),
            repeats=-(-2 * fan_in // n_wired) if self.is_auto("fan_in") else 1,
            wired=None if wired is None else tuple(wired.tolist()),
            center=center,
            scale=bool(self.either("scale", shape.scale)),
            offset=offset,
            activation=min(math.sqrt(fan_in * np.mean(spreads**2)), MAX_ACTIVATION) if offset else 0.0,
            centres=compact(centres) if center == "columns" else (0.0,),
            gains=compact(gains),
            reaches=compact(reaches),
        )

    def readouts(self, encoder: FlyEncoder) -> tuple[Readout, ...]:
        # Centred on bounds alone, rows crowd into few cells, which soon hold every class.
        crowded = self.summary.n_rows is None and not (self.same_units and encoder.signed == "balanced")
        decay, bayes_first = Readout(kind="decay", decay=0.5, sharpness=4.0), crowded or self.n_classes == 2
        return self._readouts_by_rule(encoder.n_cells // encoder.n_active, decay, 2 / encoder.n_active, bayes_first)


class NoveltyDesign(FlyDesign):
    family = "novelty"

    def usual(self) -> Shape:
        # WTA ignores a row's length, so without offsets a row far out in a familiar direction would look familiar.
        units = 1024 if self.n_rows < 4000 else 512
        return replace(super().usual(), units=units, width=_CELLS // units, offset=1.2)

    def encoder(self, shape: Shape, pilot: bool = False) -> FlyEncoder:
        """Adds an alarm for rows far outside the range, whose direction alone may be that of a known outlier."""
        encoder = super().encoder(shape, pilot)
        with np.errstate(over="ignore"):
            extents = np.abs((np.array(self.summary.ranges) - encoder.centres) * encoder.gains).max(axis=0)
        if not (
            self.is_auto("offset") and encoder.center == "columns" and encoder.activation and 0 < extents.max() < 1e30
        ):
            return encoder
        reaches = _FAR * np.maximum(extents, np.median(extents[extents > 0]))
        alarm = min(2 * encoder.fan_in * float(reaches.max()) + 4 * encoder.activation, 1e37)
        return replace(encoder, reaches=compact(reaches), alarm=alarm)

    def readouts(self, encoder: FlyEncoder) -> tuple[Readout, ...]:
        others = (readout for readout in super().readouts(encoder) if readout.kind != "decay")
        return Readout(kind="decay", decay=0.5, decay_rows=32 * encoder.n_cells // encoder.n_active), *others
