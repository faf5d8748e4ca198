"""Sizes a WiSARD's memory."""

import math
from typing import Any

from tallyfly.errors import require

_FILTER_SIZES = {"fpr", "capacity", "width", "depth"}, "capacity and fpr"
_SIZES = {  # the parameters that apply, and how a message names them
    "table": ({"width"}, "width"),
    "dict": (set(), "its addresses"),
    "count-min": ({"width", "depth"}, "depth and width"),
    "bloom": _FILTER_SIZES,
    "counting-bloom": _FILTER_SIZES,
}


def memory_fields(params: dict[str, Any], tuple_size: int, usual_width: int) -> dict[str, Any]:
    """The encoder's fields. `usual_width` is how many cells a RAM may have where the caller has not said."""
    memory = params["memory"]
    given = {name: params[name] for name in ("width", "depth", "fpr", "capacity") if params[name] != "auto"}
    applies, sized_by = _SIZES[memory]
    for name in sorted(given.keys() - applies):
        require(given[name] == 1, f"{name} does not apply to memory={memory!r}, which is sized by {sized_by}")
    if memory == "dict":
        return {"memory": memory, "width": None}
    if memory == "table":
        n_addresses = 2 ** min(tuple_size, 62)
        return {"memory": memory, "width": min(given.get("width", usual_width), n_addresses)}
    if memory == "count-min" or given.keys() & {"width", "depth"}:
        require(not given.keys() & {"fpr", "capacity"}, "give either fpr and capacity, or width and depth")
        return {"memory": memory, "width": max(1, usual_width // 2), "depth": 2} | given
    fpr = given.get("fpr", 0.05)
    capacity = given.get("capacity", max(1, usual_width // 4))
    depth = max(1, round(-math.log2(fpr)))
    # Each probe has its own partition, of which `capacity` addresses must fill at most fpr^(1/depth).
    width = math.ceil(-1 / math.expm1(math.log1p(-(fpr ** (1 / depth))) / capacity))
    return {"memory": memory, "width": width, "depth": depth, "fpr": fpr, "capacity": capacity}
