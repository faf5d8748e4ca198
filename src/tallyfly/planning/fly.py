"""Settles the Fly parameters."""

from typing import Any

import numpy as np

from tallyfly.encoders.fly import MAX_ACTIVATION, FlySpec
from tallyfly.planning.summary import Summary


def _either(value: Any, rule: Any) -> Any:
    return rule if value == "auto" else value


def compact(values: np.ndarray) -> tuple[Any, ...]:
    """One entry if all features share it, which keeps a plan short."""
    entries = (values[:1] if (values == values[0]).all() else values).tolist()
    return tuple(map(tuple, entries) if values.ndim == 2 else entries)


def hash_spec(params: dict[str, Any], n_features: int, seed: int) -> FlySpec:
    """The published defaults: 20 cells for each feature, each reading a tenth of them, and 5% active."""
    least_cells = 0 if params["n_active"] == "auto" else 2 * params["n_active"]
    n_cells = _either(params["n_cells"], max(least_cells, min(max(20 * n_features, 256), 2**15)))
    return FlySpec(
        n_features=n_features,
        random_state=seed,
        n_cells=n_cells,
        n_active=_either(params["n_active"], min(max(n_cells // 20, 1), 128)),
        fan_in=_either(params["fan_in"], min(max(n_features // 10, min(6, (n_features + 1) // 2)), 1024)),
        signed=_either(params["signed"], False),
    )


def fly_spec(params: dict[str, Any], summary: Summary, seed: int, offset: float) -> FlySpec:
    d, (means, deviations) = summary.n_features, summary.moments
    center, scale = params["center"], bool(_either(params["scale"], True))
    gains = 1 / np.where(deviations > 1e-300, deviations, 1) if scale else np.ones(d)
    fan_in = _either(params["fan_in"], 20 if d > 40 else 8)
    least_cells = 0 if params["n_active"] == "auto" else 2 * params["n_active"]
    n_cells = _either(params["n_cells"], max(least_cells, 16384))
    offset = float(_either(params["offset"], offset) or 0)
    return FlySpec(
        n_features=d,
        random_state=seed,
        n_cells=n_cells,
        n_active=_either(params["n_active"], min(max(n_cells // 16, 1), 32)),
        fan_in=fan_in,
        signed=_either(params["signed"], True),
        repeats=-(-2 * fan_in // d) if params["fan_in"] == "auto" else 1,
        center=center,
        scale=scale,
        offset=offset,
        activation=min(float(np.sqrt(fan_in * np.mean((deviations * gains) ** 2))), MAX_ACTIVATION) if offset else 0.0,
        centres=compact(means) if center == "columns" else (0.0,),
        gains=compact(gains),
    )
