"""The families of model, and the parameters that each takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from tallyfly.base import records
from tallyfly.encoders.base import Encoder
from tallyfly.encoders.fly import FlyEncoder
from tallyfly.encoders.no_cells import NoCells
from tallyfly.encoders.tuples import TupleEncoder

FamilyName = Literal["wisard", "fly", "additive", "novelty"]
TERM_PARAMETERS = ("image_shape", "signal_shape")

_THIS_MACHINE = {"n_jobs": None, "device": "cpu"}  # no part of any file
_FLY = {
    "n_cells": "auto",
    "n_active": "auto",
    "fan_in": "auto",
    "signed": "auto",
    "center": "columns",
    "scale": "auto",
    "offset": "auto",
}
_TUPLES = {
    "tuple_size": "auto",
    "resolution": "auto",
    "thermometer": "distributive",
    "n_rams": "auto",
    "image_shape": None,
    "signal_shape": None,
    "mapping": None,
    "ignore_zero": False,
    "memory": "table",
    "width": "auto",
    "depth": "auto",
    "fpr": "auto",
    "capacity": "auto",
}
_CLASSIFIER = {
    "additive": "auto",
    "readout": "auto",
    "decay": "auto",
    "bleach": "auto",
    "class_prior": None,
    "refine_rounds": 0,
}
_ADDITIVE = {"image_shape": None, "signal_shape": None, "class_prior": None}
_FILTER = {"decay": "auto", "recovery": 0.0, "contamination": 0.05}
_EVERY_FAMILY = {"random_state": 0} | _THIS_MACHINE


@dataclass(frozen=True, eq=False)
class Family:
    name: FamilyName
    title: str  # in a sentence
    estimator_name: str
    classifies: bool  # if not, it counts every row as one class, to tell how new a row is
    encoder_record: type[Encoder]
    defaults: Mapping[str, Any]  # of every parameter

    @property
    def has_cells(self) -> bool:
        return self.encoder_record is not NoCells

    @cached_property
    def encoder_parameters(self) -> tuple[str, ...]:
        """Those that a plan fixes for every party."""
        fixed = *records.names_of(self.encoder_record), *TERM_PARAMETERS
        return tuple(name for name in self.defaults if name in fixed)

    @cached_property
    def model_parameters(self) -> tuple[str, ...]:
        """Those that can change on a model, with no rows counted again."""
        return tuple(name for name in self.defaults if name not in self.encoder_parameters)

    @cached_property
    def saved_parameters(self) -> tuple[str, ...]:
        """Those that files carry beside the encoder."""
        return tuple(name for name in self.model_parameters if name not in _THIS_MACHINE)


FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Family(
            name="wisard",
            title="WiSARD classifier",
            estimator_name="WiSARDClassifier",
            classifies=True,
            encoder_record=TupleEncoder,
            defaults=_TUPLES | _CLASSIFIER | _EVERY_FAMILY,
        ),
        Family(
            name="fly",
            title="FlyNN classifier",
            estimator_name="FlyNNClassifier",
            classifies=True,
            encoder_record=FlyEncoder,
            defaults=_FLY | _CLASSIFIER | _EVERY_FAMILY,
        ),
        Family(
            name="additive",
            title="purely additive classifier",
            estimator_name="AdditiveClassifier",
            classifies=True,
            encoder_record=NoCells,
            defaults=_ADDITIVE | _EVERY_FAMILY,
        ),
        Family(
            name="novelty",
            title="novelty detector",
            estimator_name="FlyBloomFilter",
            classifies=False,
            encoder_record=FlyEncoder,
            defaults=_FLY | _FILTER | _EVERY_FAMILY,
        ),
    )
}
