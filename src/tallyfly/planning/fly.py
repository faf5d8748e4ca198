"""The Fly family's "auto" settings."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tallyfly.encoders.fly import MAX_ACTIVATION, FlyEncoder
from tallyfly.kernels.cpu.drift import LEAST_SPREAD, MOST_SPREAD
from tallyfly.kernels.cpu.features import LARGEST
from tallyfly.planning.design import MOST_VOTE, TALLY_ENTRIES, USUAL_ROWS, Design, Shape, compact, power_of_two
from tallyfly.planning.noise import MOST_ENTRIES, NoiseLevel
from tallyfly.plans.families import FamilyName
from tallyfly.plans.readout import Readout
from tallyfly.plans.settings import READOUT_PARAMETERS

_CELLS = 2**15
_FEW_FEATURES = 40
_MANY_FEATURES = 80
_BRANCHES = 4
_LONGEST_BRANCH = 8  # features, which bounds the cost
_CLUSTERS_PER_WINNER = 8  # at least, or winning would say too little about a row
_PUBLISHED_CHOICES = ("fan_in", "signed", *READOUT_PARAMETERS)
_FAR = 2  # times as far from the centre as any value that the plan has seen


def hash_encoder(params: dict[str, Any], n_features: int, seed: int) -> FlyEncoder:
    """FlyHash's published defaults: 20 cells for each feature, each reading a tenth of them, and 5% active."""
    given = {name: params[name] for name in ("n_cells", "n_active", "fan_in", "signed") if params[name] != "auto"}
    usual_cells = min(max(20 * n_features, 256), _CELLS)
    n_cells = given.get("n_cells", max(2 * given.get("n_active", 0), usual_cells))
    least_fan_in = min(6, (n_features + 1) // 2)
    usual = {
        "n_cells": n_cells,
        "n_active": min(max(n_cells // 20, 1), 128),
        "fan_in": min(max(n_features // 10, least_fan_in), 1024),
        "signed": False,
    }
    return FlyEncoder(n_features=n_features, random_state=seed, **usual | given)


def _varied_features(spreads: np.ndarray, dull_part: float) -> np.ndarray | None:
    """All but the dull features that together hold that part of the variance, if there are any."""
    variances = np.sort(spreads**2)
    is_dull = (np.cumsum(variances) <= variances.sum() * dull_part) & (variances < variances.mean() / 2)
    varied = np.flatnonzero(spreads**2 >= variances[is_dull.sum()])
    return varied if len(varied) < len(spreads) else None


def _features_for_one_strong(spreads: np.ndarray) -> float:
    """Their number over their effective number: 1 if their spreads are all alike."""
    if not spreads.any():
        return 1.0
    variances = (spreads / spreads.max()) ** 2
    return float(np.mean(variances**2) / np.mean(variances) ** 2)


def _wideness(n_features: int) -> float:
    """From 0 for a table of a few columns to 1 for an image or an embedding. Settings move with it by degrees."""
    return min(max(math.log(n_features / _FEW_FEATURES, _MANY_FEATURES / _FEW_FEATURES), 0.0), 1.0)


class _Scaling(NamedTuple):
    """One of each for every feature."""

    centres: np.ndarray
    gains: np.ndarray
    reaches: np.ndarray
    spreads: np.ndarray  # once scaled


class FlyDesign(Design):
    family: ClassVar[FamilyName] = "fly"
    decays = (0.0, 0.4, 0.75, 0.92, 0.98)

    @property
    def _wideness(self) -> float:
        return _wideness(self.summary.n_features)

    def _by_width(self, if_narrow: float, if_wide: float) -> float:
        return round(if_narrow + self._wideness * (if_wide - if_narrow), 3)

    def usual(self) -> Shape:
        if self.n_rows >= USUAL_ROWS:
            units = 16 * round(self._by_width(8, 10))
            width = 16 * round(self._by_width(16, 25))
        elif self.n_rows > 2000:
            units = 128
            width = 256
        else:
            units = 256
            width = 128
        width = max(8, min(width, TALLY_ENTRIES // (units * self.n_classes)))
        offset = self._by_width(0.4, 0.0)
        scale = not self.same_units or self._is_ruled_by_tails  # scaling pixels would only magnify the dullest
        return Shape(units, width, emphasis=0.5 if scale else self._emphasis_of_pixels, scale=scale, offset=offset)

    @property
    def _emphasis_of_pixels(self) -> float:
        """Where most features tell something, weighing them only distorts the row. A trial finds out for itself."""
        importance = self.summary.importance
        if importance is None:
            return 0.0
        part_that_tells = importance.mean() ** 2 / np.mean(importance**2)
        return round(max(0.5 - float(part_that_tells), 0.0), 2)

    def variations(self) -> list[tuple[str, list[Any]]]:
        variations: list[tuple[str, list[Any]]] = []
        if self._weighs:
            variations += [("emphasis", [0.0, 0.5]), ("scale", [True, False])]
        if self.is_auto("fan_in") and self._wideness:
            variations.append(("fan_in", [6]))
        if self.is_auto("offset"):
            variations.append(("offset", [0.0] if self._wideness < 0.5 else [0.4]))
        return variations

    def for_noise(self, level: NoiseLevel) -> Shape:
        units = power_of_two(1.7 * level.units(), 16, 256)
        units = max(1, min(units, MOST_ENTRIES // (8 * self.n_classes)))
        units = self.either("n_active", units)
        width = level.signal(units) * self._by_width(0.4, 2)
        most = max(2, MOST_ENTRIES // (units * self.n_classes))
        return replace(self.usual(), units=units, width=power_of_two(width, 8, min(most, 128)))

    def for_bytes(self) -> Iterator[Shape]:
        return (replace(self.usual(), units=_CELLS // width, width=width) for width in (128, 256, 32, 8))

    @property
    def _weighs(self) -> bool:
        return self.knows_importance and self.is_auto("scale") and self.params["center"] == "columns"

    @cached_property
    def _importance(self) -> np.ndarray:
        return self.importance(self._cuts)

    @cached_property
    def _cuts(self) -> np.ndarray:
        return self.summary.quantile_cuts(11)

    @cached_property
    def _middle_spreads(self) -> np.ndarray:
        """Half the range of each feature's middle two thirds."""
        return self._cuts[:, 9] / 2 - self._cuts[:, 1] / 2

    @cached_property
    def _has_heavy_tail(self) -> np.ndarray:
        _, spreads = self.summary.moments
        return (self._middle_spreads > 0) & (spreads / 2 > self._middle_spreads)

    @property
    def _is_ruled_by_tails(self) -> bool:
        """Whether a few far values, such as a code of 9999, are all that makes the features' ranges alike."""
        return bool(self._has_heavy_tail[self.has_full_span].mean() > 0.5)

    @cached_property
    def _stretches(self) -> np.ndarray:
        """Gains that give a narrow feature, which may be in other units, the range or spread of the widest ones.

        One that nearly never leaves its usual value, such as a pixel in a corner, stays as it is.
        """
        _, spreads = self.summary.moments
        full = self.has_full_span
        is_still = (self._middle_spreads == 0) & (spreads < self.spans / 5)
        narrow = ~full & ~is_still & (spreads > 1e-300)
        stretches = np.ones(len(spreads))
        if narrow.any():
            with np.errstate(over="ignore"):
                to_span = np.median(self.spans[full]) / self.spans[narrow]
                to_spread = np.median(spreads[full]) / spreads[narrow]
            stretches[narrow] = np.clip(np.minimum(to_span, to_spread), 1, 1e300)
        return stretches

    def _scaling(self, shape: Shape) -> _Scaling:
        centres, spreads = self.summary.moments
        scale = self.either("scale", shape.scale)
        heavy = np.zeros(len(centres), bool)
        if scale and self.is_auto("scale") and self.params["center"] == "columns" and self.family == "fly":
            # A heavy tail would squeeze all other values together, so go by the middle two thirds and clip.
            heavy = self._has_heavy_tail
            centres = np.where(heavy, self._cuts[:, 5], centres)
            spreads = np.where(heavy, self._middle_spreads, spreads)
        gains = np.ones(len(centres))
        if scale:
            gains /= np.where(spreads > 1e-300, spreads, 1)
        elif self.is_auto("scale"):
            gains *= self._stretches
        if self._weighs and shape.emphasis:
            gains *= np.round(self._importance**shape.emphasis, 6)
        elif self.is_auto("scale") and not self.knows_importance and self.family == "fly":
            gains *= np.sqrt(self.weights_by_rule)
        scaled = np.minimum(spreads * gains, MAX_ACTIVATION)
        return _Scaling(centres, gains, np.where(heavy, 2 * scaled, LARGEST), scaled)

    def _sizes(self, shape: Shape, pilot: bool) -> tuple[int, int, int]:
        """The numbers of cells, of active ones, and of branches."""
        n_cells = self.either("n_cells", max(shape.width * shape.units, 2 * self.either("n_active", 0)))
        n_active = self.either("n_active", max(1, min(shape.units, n_cells // min(shape.width, 32))))
        branches = self._branches(n_cells, n_active)
        shrink = min(n_active, max(1, n_cells // 4096)) if pilot else 1
        return (n_cells >> branches) // shrink << branches, n_active // shrink, branches

    def _branches(self, n_cells: int, n_active: int) -> int:
        """They spare most of the sums, but a caller who chooses the wiring or the readout wants the published cells.

        Under noise the cells are few, and quick as they are.
        """
        if self.family != "fly" or self.hints.epsilon or not all(map(self.is_auto, _PUBLISHED_CHOICES)):
            return 0
        n_clusters, n_left = divmod(n_cells, 2**_BRANCHES)
        return _BRANCHES if not n_left and n_clusters >= _CLUSTERS_PER_WINNER * n_active else 0

    def _fan_in(self, shape: Shape, spreads: np.ndarray, branches: int) -> int:
        """`spreads` are those of the wired features."""
        most = 20 if len(spreads) == self.summary.n_features else 12
        fan_in = shape.fan_in or 8 + (most - 8) * _wideness(len(spreads))
        if not branches:
            return round(fan_in)
        # The sign of a branch with only faint features would split a cell's rows at random.
        fan_in = max(fan_in, branches * min(_features_for_one_strong(spreads), _LONGEST_BRANCH))
        step = 2 * branches if self._balance else branches  # only an even branch can be balanced
        return step * round(fan_in / step)

    @property
    def _balance(self) -> float:
        """With only bounds, the centres may be far from the means; equal numbers of + and - cancel what is left.

        They also cancel the features' sum, which is the greater loss the fewer the features are. Bounds that are
        centred on 0 are taken at their word.
        """
        if self.summary.n_rows is not None or not self.is_auto("signed"):
            return 0.0
        centres, _ = self.summary.moments
        return round(self._wideness * float(np.mean(centres != 0)), 2)

    def encoder(self, shape: Shape, pilot: bool = False) -> FlyEncoder:
        scaling = self._scaling(shape)
        n_cells, n_active, branches = self._sizes(shape, pilot)
        wired = None
        if self.is_auto("fan_in") and self.family == "fly":
            wired = _varied_features(scaling.spreads, self._by_width(0.01, 0.05))
        spreads = scaling.spreads if wired is None else scaling.spreads[wired]
        fan_in = self.either("fan_in", self._fan_in(shape, spreads, branches))
        offset = float(self.either("offset", shape.offset) or 0)
        balance = self._balance
        center = self.params["center"]
        return FlyEncoder(
            n_features=self.summary.n_features,
            random_state=self.seed,
            n_cells=n_cells,
            n_active=n_active,
            fan_in=fan_in,
            branches=branches,
            signed=self.either("signed", "balanced" if balance == 1 else True),
            balance=0.0 if balance == 1 else balance,
            repeats=-(-2 * fan_in // len(spreads)) if self.is_auto("fan_in") else 1,
            wired=None if wired is None else tuple(wired.tolist()),
            center=center,
            scale=bool(self.either("scale", shape.scale)),
            offset=offset,
            activation=min(math.sqrt(fan_in * np.mean(spreads**2)), MAX_ACTIVATION) if offset else 0.0,
            centres=compact(scaling.centres) if center == "columns" else (0.0,),
            gains=compact(scaling.gains),
            reaches=compact(scaling.reaches),
        )

    def readouts(self, encoder: FlyEncoder) -> tuple[Readout, ...]:
        # Centred on bounds alone, rows crowd into few cells, which soon hold every class.
        crowded = self.summary.n_rows is None and not (self.same_units and self._wideness > 0.25)
        return self._readouts_by_rule(
            n_units=encoder.n_active,
            cells_per_unit=encoder.n_cells // encoder.n_active,
            decay=Readout(kind="decay", decay=0.5, sharpness=round(1.35 * self.n_columns**0.2, 2), most_vote=MOST_VOTE),
            bayes_first=crowded or self.n_classes == 2,
        )


class NoveltyDesign(FlyDesign):
    family = "novelty"

    def usual(self) -> Shape:
        # WTA ignores a row's length, so without offsets a row far out in a familiar direction would look familiar.
        units = 1024 if self.n_rows < 4000 else 512
        return replace(super().usual(), units=units, width=_CELLS // units, offset=1.2)

    def encoder(self, shape: Shape, pilot: bool = False) -> FlyEncoder:
        """Adds an alarm for rows far outside the range, whose direction alone may be that of a known outlier."""
        encoder = super().encoder(shape, pilot)
        if encoder.center == "columns":
            encoder = replace(encoder, spreads=compact(self._spreads_to_keep(shape)))
        with np.errstate(over="ignore"):
            extents = np.abs((np.array(self.summary.ranges) - encoder.centres) * encoder.gains).max(axis=0)
        has_offsets = self.is_auto("offset") and encoder.activation
        if not (has_offsets and encoder.center == "columns" and 0 < extents.max() < 1e30):
            return encoder
        reaches = _FAR * np.maximum(extents, np.median(extents[extents > 0]))
        alarm = min(2 * encoder.fan_in * float(reaches.max()) + 4 * encoder.activation, 1e37)
        return replace(encoder, reaches=compact(reaches), alarm=alarm)

    def _spreads_to_keep(self, shape: Shape) -> np.ndarray:
        """In each feature's own unit. One that has never varied is given a typical one."""
        scaling = self._scaling(shape)
        varies = scaling.spreads > 0
        typical = np.median(scaling.spreads[varies]) if varies.any() else 1.0
        return np.clip(np.where(varies, scaling.spreads, typical) / scaling.gains, LEAST_SPREAD, MOST_SPREAD)

    def readouts(self, encoder: FlyEncoder) -> tuple[Readout, ...]:
        others = (readout for readout in super().readouts(encoder) if readout.kind != "decay")
        return Readout(kind="decay", decay=0.5, decay_rows=32 * encoder.n_cells // encoder.n_active), *others
