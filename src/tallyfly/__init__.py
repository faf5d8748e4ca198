"""Classification among parties that cannot pool their data."""

from importlib import import_module  # noqa: TID251 (the names below are imported for type checkers too)
from typing import TYPE_CHECKING, Any

from tallyfly.base.packages import needing_packages
from tallyfly.errors import (
    BudgetError,
    InvalidFileError,
    InvalidValueError,
    MergeError,
    MissingPackageError,
    TallyflyError,
    TallyflyWarning,
)

if TYPE_CHECKING:
    from tallyfly.estimators.additive import AdditiveClassifier
    from tallyfly.estimators.bloom_filter import FlyBloomFilter
    from tallyfly.estimators.entry import load, read_table
    from tallyfly.estimators.federating import federate
    from tallyfly.estimators.flyhash import FlyHash, winner_take_all
    from tallyfly.estimators.flynn import FlyNNClassifier
    from tallyfly.estimators.judging import calibrate, pool_scores, report
    from tallyfly.estimators.make_plan import make_plan
    from tallyfly.estimators.plain import PlainModel
    from tallyfly.estimators.refining import refine
    from tallyfly.estimators.wisard import WiSARDClassifier
    from tallyfly.plans.plan import Plan
    from tallyfly.plans.public_key import PublicKey
    from tallyfly.sharing.key import Key
    from tallyfly.sharing.ledger import Ledger
    from tallyfly.sharing.sealing.answer import Answer
    from tallyfly.sharing.sealing.envelopes import Envelopes
    from tallyfly.sharing.sealing.sealed_share import SealedShare
    from tallyfly.sharing.share import Share
    from tallyfly.tables.surveys import Survey, survey

__all__ = [
    "AdditiveClassifier",
    "Answer",
    "BudgetError",
    "Envelopes",
    "FlyBloomFilter",
    "FlyHash",
    "FlyNNClassifier",
    "InvalidFileError",
    "InvalidValueError",
    "Key",
    "Ledger",
    "MergeError",
    "MissingPackageError",
    "PlainModel",
    "Plan",
    "PublicKey",
    "SealedShare",
    "Share",
    "Survey",
    "TallyflyError",
    "TallyflyWarning",
    "WiSARDClassifier",
    "calibrate",
    "federate",
    "load",
    "make_plan",
    "pool_scores",
    "read_table",
    "refine",
    "report",
    "survey",
    "winner_take_all",
]

# Imported on first use: Numba and scikit-learn take over a second, which `tallyfly --help` must not pay.
_HOMES = {
    "AdditiveClassifier": "estimators.additive",
    "Answer": "sharing.sealing.answer",
    "Envelopes": "sharing.sealing.envelopes",
    "FlyBloomFilter": "estimators.bloom_filter",
    "FlyHash": "estimators.flyhash",
    "FlyNNClassifier": "estimators.flynn",
    "Key": "sharing.key",
    "Ledger": "sharing.ledger",
    "PlainModel": "estimators.plain",
    "Plan": "plans.plan",
    "PublicKey": "plans.public_key",
    "SealedShare": "sharing.sealing.sealed_share",
    "Share": "sharing.share",
    "Survey": "tables.surveys",
    "WiSARDClassifier": "estimators.wisard",
    "calibrate": "estimators.judging",
    "federate": "estimators.federating",
    "load": "estimators.entry",
    "make_plan": "estimators.make_plan",
    "pool_scores": "estimators.judging",
    "read_table": "estimators.entry",
    "refine": "estimators.refining",
    "report": "estimators.judging",
    "survey": "tables.surveys",
    "winner_take_all": "estimators.flyhash",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needing_packages(f"`tallyfly.{name}`"):
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
