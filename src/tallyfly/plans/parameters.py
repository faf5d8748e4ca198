"""What each parameter may be. A name means the same wherever it appears."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from numbers import Integral
from typing import Annotated, Any, Literal

import numpy as np

from tallyfly.base import limits, records
from tallyfly.base.records import Within
from tallyfly.encoders.base import Positive, Seed
from tallyfly.encoders.tuples import MemoryName, Position
from tallyfly.errors import InvalidValueError
from tallyfly.plans.public_key import OwnerName
from tallyfly.plans.readout import Kind
from tallyfly.rows.labels import Label
from tallyfly.sums.privacy import Delta, Epsilon, RowsPerPerson

Auto = Literal["auto"]
Weight = Annotated[float, Within(least=0, most=1e300)]
Tuples = tuple[tuple[Position, ...], ...]

_PARTY_NAMES = (tuple[str, ...], "a party's name, or a list of names")
_COUNT = Positive, "a positive integer"
_COUNT_OR_AUTO = Positive | Auto, "a positive integer or 'auto'"
_RULES: dict[str, tuple[Any, str]] = {
    "n_cells": _COUNT_OR_AUTO,
    "n_active": _COUNT_OR_AUTO,
    "fan_in": _COUNT_OR_AUTO,
    "signed": (bool | Literal["balanced", "auto"], "True, False, 'balanced' or 'auto'"),
    "center": (Literal["columns", "rows"] | None, "'columns', 'rows' or None"),
    "scale": (bool | Auto | None, "True, False or 'auto'"),
    "offset": (Annotated[float, Within(least=0, most=1e6)] | bool | Auto | None, "a number from 0 to 1e6, or 'auto'"),
    "tuple_size": _COUNT_OR_AUTO,
    "resolution": _COUNT_OR_AUTO,
    "thermometer": (Literal["distributive", "linear"] | None, "'distributive', 'linear' or None"),
    "n_rams": (Positive | Auto | None, "a positive integer, 'auto' or None"),
    "image_shape": (tuple[Positive, ...] | None, "(height, width), (height, width, channels) or None"),
    "signal_shape": (tuple[Positive, Positive] | None, "(channels, steps) or None"),
    "additive": (bool | Auto, "True, False or 'auto'"),
    "mapping": (Tuples | dict[Any, Tuples] | None, "a list of bit numbers for each RAM, or such a list for each class"),
    "ignore_zero": (bool, "True or False"),
    "memory": (MemoryName, "'table', 'dict', 'bloom', 'counting-bloom' or 'count-min'"),
    "width": _COUNT_OR_AUTO,
    "depth": (
        Annotated[int, Within(least=1, most=limits.MAX_DEPTH)] | Auto,
        f"from 1 to {limits.MAX_DEPTH}, or 'auto'",
    ),
    "fpr": (Annotated[float, Within(least=1e-9, below=1)] | Auto, "a rate from 1e-9 to below 1, or 'auto'"),
    "capacity": (Annotated[int, Within(least=1, most=limits.MAX_CELLS)] | Auto, "a positive integer or 'auto'"),
    "readout": (Kind | Auto, "'decay', 'bleach', 'bayes' or 'auto'"),
    "decay": (Annotated[float, Within(least=0, below=1)] | Auto, "a number from 0 to below 1, or 'auto'"),
    "bleach": (
        Annotated[int, Within(least=1, most=limits.MAX_ROWS)] | Literal["rising", "auto"],
        "a positive integer, 'rising' or 'auto'",
    ),
    "class_prior": (
        Literal["uniform", "empirical"] | tuple[Weight, ...] | dict[Any, Weight] | None,
        "None, 'uniform', 'empirical', or a weight of 0 or more for each class",
    ),
    "refine_rounds": (Annotated[int, Within(least=0, most=1000)], "an integer from 0 to 1000"),
    "recovery": (Annotated[float, Within(least=0, most=1)], "a number from 0 to 1"),
    "contamination": (Annotated[float, Within(above=0, most=0.5)], "a fraction above 0, at most 0.5"),
    "random_state": (Seed | None, "an integer from 0, a NumPy generator or None"),
    "n_jobs": (int | None, "an integer other than 0, or None"),
    "device": (Literal["cpu", "cuda"], "'cpu' or 'cuda'"),
    "k": _COUNT,
    "rounds": (Annotated[int, Within(least=1, most=1000)], "an integer from 1 to 1000"),
    "rows_per_person": (RowsPerPerson | None, "a positive integer"),
    "budget": (Epsilon | None, "a total epsilon above 0, or None"),
    "max_rows": (Positive | None, "a positive integer or None"),
    "min_parties": (Positive | None, "a positive integer or None"),
    "max_total_rows": (Annotated[int, Within(least=1, most=limits.MAX_ROWS)] | None, "a positive integer or None"),
    "expected_rows": (Annotated[int, Within(least=1, most=limits.MAX_ROWS)] | None, "a positive integer or None"),
    "expected_parties": (Positive | None, "a positive integer or None"),
    "epsilon": (Epsilon | None, "finite and above 0, or None for no privacy"),
    "delta": (Delta, "from 0 to below 1"),
    "max_bytes": (Positive | None, "a positive integer or None"),
    "max_share_bytes": (Positive | None, "a positive integer or None"),
    "threshold": (Annotated[float, Within(above=0, below=1)] | None, "a probability above 0 and below 1"),
    "sensitivity": (Annotated[float, Within(above=0, below=1)] | None, "a fraction above 0 and below 1"),
    "public": (bool, "True or False"),
    "allow_outside": (tuple[str | int, ...], "a column's name or number, or a list of them"),
    "allow_unusual": _PARTY_NAMES,
    "leave_out": _PARTY_NAMES,
    "allow_noisy": (bool, "True or False"),
    "party": (OwnerName, "a name of 1 to 200 characters"),
    "version": (Annotated[int, Within(least=0, most=2**63 - 1)], "an integer, 0 or more"),
}


def _plain(value: Any) -> Any:
    """With NumPy's types replaced by Python's."""
    if value is None or type(value) in Label.__args__:
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value


def checked(name: str, value: Any) -> Any:
    """The value in its one plain form: Python scalars, tuples and dicts."""
    return _checked_scalar(name, value) if isinstance(value, Label | None) else _checked(name, value)


def checked_names(name: str, value: Any) -> tuple[Any, ...]:
    """For a parameter that takes one name, several, or None."""
    if value is None:
        return ()
    return checked(name, list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value])


def _checked(name: str, value: Any) -> Any:
    if name == "random_state" and isinstance(value, np.random.RandomState | np.random.Generator):
        return value
    kind, wanted = _RULES[name]
    is_zero_jobs = name == "n_jobs" and isinstance(value, Integral) and value == 0
    if not is_zero_jobs:
        with suppress(records.MismatchError):
            return records.conform(_plain(value), kind)
    raise InvalidValueError(f"{name} must be {wanted}, not {repr(value)[:80]}")


_checked_scalar = lru_cache(1024, typed=True)(_checked)  # every call of `predict` checks a few


def seed_from(random_state: Any) -> int:
    if isinstance(random_state, int):
        return random_state
    source = np.random.default_rng() if random_state is None else random_state
    return int.from_bytes(source.bytes(4), "little")
