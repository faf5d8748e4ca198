"""Adapters that carry plans, shares and refinement over Flower and Dask. Each needs its own extra."""

from importlib.util import find_spec

from tallyfly.errors import TallyflyError, how_to_install


class EngineError(TallyflyError):
    """A run that its network, cluster or processes did not complete."""


def require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise EngineError(f"this needs the {extra} extra; {how_to_install(extra)}")
