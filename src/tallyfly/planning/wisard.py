"""Settles the WiSARD parameters."""

import math
from typing import Any

import numpy as np

from tallyfly import limits
from tallyfly.encoders.spec import require, require_at_most
from tallyfly.encoders.tuples import TupleSpec
from tallyfly.labels import Label
from tallyfly.planning.fly import _either, compact
from tallyfly.planning.summary import Summary

_TALLY_ENTRIES = 2**26  # what a default width keeps cells × classes under
_SIZED_BY = {
    "table": {"width"},
    "dict": set(),
    "count-min": {"width", "depth"},
    "bloom": {"fpr", "capacity", "width", "depth"},
    "counting-bloom": {"fpr", "capacity", "width", "depth"},
}


def tuple_spec(params: dict[str, Any], summary: Summary, classes: tuple[Label, ...], seed: int) -> TupleSpec:
    thermometer, image_shape = params["thermometer"], params["image_shape"]
    require(thermometer or params["resolution"] in ("auto", 1), "thermometer=None takes bits, so resolution must be 1")
    resolution = _either(params["resolution"], 1 if thermometer is None else 4 if image_shape else 16)
    n_bits = summary.n_features * resolution
    require_at_most(n_bits, limits.MAX_BITS, "features × resolution")
    mapping, owners = flat_mapping(params["mapping"], classes)
    if mapping is None:
        tuple_size = _either(params["tuple_size"], min(n_bits, 24 if image_shape else 16))
        n_rams = _either(params["n_rams"], 512)
    else:
        require(mapping and all(mapping), "mapping must have at least one tuple, and no empty one")
        tuple_size = _either(params["tuple_size"], max(map(len, mapping)))
        n_rams = _either(params["n_rams"], None) or len(mapping)
    windowed = image_shape and n_rams and mapping is None
    return TupleSpec(
        n_features=summary.n_features,
        random_state=seed,
        thermometer=thermometer,
        resolution=resolution,
        tuple_size=tuple_size,
        n_rams=n_rams,
        image_shape=image_shape,
        window=max(3, round(max(image_shape[:2]) / 3.1)) if windowed else None,
        ignore_zero=params["ignore_zero"],
        mapping=mapping,
        owners=owners,
        thresholds=compact(_thresholds(thermometer, summary, resolution)),
        **_memory(params, tuple_size, (n_rams or -(-n_bits // tuple_size)) * len(classes)),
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


def _thresholds(thermometer: str | None, summary: Summary, resolution: int) -> np.ndarray:
    if thermometer is None:
        return np.array([[0.5]])
    return summary.linear_cuts(resolution) if thermometer == "linear" else summary.quantile_cuts(resolution)


def _memory(params: dict[str, Any], tuple_size: int, n_tables: int) -> dict[str, Any]:
    memory = params["memory"]
    given = {name for name in ("width", "depth", "fpr", "capacity") if params[name] != "auto"}
    if params["depth"] == 1:
        given.discard("depth")
    for name in sorted(given - _SIZED_BY[memory]):
        sizes = " and ".join(sorted(_SIZED_BY[memory] - {"width", "depth"} or _SIZED_BY[memory])) or "its addresses"
        require(False, f"{name} does not apply to memory={memory!r}, which is sized by {sizes}")
    affordable = 1 << max(4, min(12, (_TALLY_ENTRIES // n_tables).bit_length() - 1))
    if memory == "dict":
        return {"memory": memory, "width": None}
    if memory == "table":
        return {"memory": memory, "width": min(_either(params["width"], affordable), 2 ** min(tuple_size, 62))}
    if memory == "count-min" or given & {"width", "depth"}:
        require(not given & {"fpr", "capacity"}, "give either fpr and capacity, or width and depth")
        return {
            "memory": memory,
            "width": _either(params["width"], affordable // 2),
            "depth": _either(params["depth"], 2),
        }
    fpr, capacity = _either(params["fpr"], 0.05), _either(params["capacity"], affordable // 4)
    depth = max(1, round(-math.log2(fpr)))
    # Each probe has its own partition, of which `capacity` addresses must fill at most fpr^(1/depth).
    width = math.ceil(-1 / math.expm1(math.log1p(-(fpr ** (1 / depth))) / capacity))
    return {"memory": memory, "width": width, "depth": depth, "fpr": fpr, "capacity": capacity}
