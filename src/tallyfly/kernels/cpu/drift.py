"""Follows each feature's centre and spread along a stream, and moves the rows back to where a plan expects them."""

from typing import NamedTuple

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel

LEAST_SPREAD = 1e-300
MOST_SPREAD = 1e300
LEAST_MEMORY = 32  # rows; fewer say too little about a spread
_LARGEST = float(np.finfo(np.float64).max)
_CLIP = 3.2  # spreads; a value further out pulls no harder
_TOLERANCE = 0.3  # of a spread; chance, or a shape that is not normal, makes a still stream seem to move so far
_TO_SPREAD = float(np.sqrt(np.pi / 2))  # from a normal variable's mean distance to its standard deviation
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Home(NamedTuple):
    """Where the plan expects each feature."""

    centres: np.ndarray
    spreads: np.ndarray
    margins: np.ndarray  # a narrow feature is stretched to its spread over this, to keep clear of the alarm


class Whereabouts(NamedTuple):
    """Where each feature has been of late."""

    centres: np.ndarray
    trends: np.ndarray  # how far the centres move with each value
    spreads: np.ndarray
    moving_spreads: np.ndarray  # of the values that differed from the one before
    marks: np.ndarray  # a byte of the last value's hash, which tells a repeat and keeps no row in the model


@helper
def _finite(value: float) -> float:
    return min(max(value, -_LARGEST), _LARGEST)


@helper
def _spread_in_use(home: Home, now: Whereabouts, feature: int) -> float:
    """Only values that move can show that a feature has narrowed. One that is rare, or stuck, must not be stretched."""
    narrowed = min(home.spreads[feature], now.moving_spreads[feature] * home.margins[feature])
    return max(now.spreads[feature], narrowed)


@helper
def _believed(usual: float, found: float, unit: float) -> float:
    """The usual value within the tolerance, the one found beyond twice that, and no step between."""
    belief = min(max(abs(found - usual) / (_TOLERANCE * unit) - 1, 0.0), 1.0)
    return (1 - belief) * usual + belief * found


@helper
def _believed_place(home: Home, centre: float, spread: float, feature: int) -> tuple[float, float]:
    usual_spread = home.spreads[feature]
    return _believed(home.centres[feature], centre, spread), _believed(usual_spread, spread, min(spread, usual_spread))


@helper
def _at_home(value: float, home: Home, centre: float, spread: float, feature: int) -> float:
    centre, spread = _believed_place(home, centre, spread, feature)
    return _finite(home.centres[feature] + (value - centre) / spread * home.spreads[feature])


@kernel
def believed_places(home: Home, now: Whereabouts, centres: np.ndarray, spreads: np.ndarray) -> None:
    """Writes the centres and spreads from which values are now moved home."""
    for feature in range(len(centres)):
        spread = _spread_in_use(home, now, feature)
        centres[feature], spreads[feature] = _believed_place(home, now.centres[feature], spread, feature)


@helper
def _toward(spread: float, distance: float, step: float) -> float:
    return min(max(spread + step * (_TO_SPREAD * distance - spread), LEAST_SPREAD), MOST_SPREAD)


@kernel
def bring_home(X: np.ndarray, home: Home, now: Whereabouts, n_seen: int, pace: float) -> None:
    """Moves the rows in place, each by what was known before it. A missing value stays so, and teaches nothing.

    Each row then pulls `now` toward itself by `pace`, or by an equal share while there have been few. 0 holds it still.
    """
    bits = X.view(np.uint64)
    for row in range(len(X)):
        step = max(pace, 1 / (LEAST_MEMORY + n_seen + row))
        for feature in range(X.shape[1]):
            value = X[row, feature]
            if value != value:
                continue
            mark = np.uint8(bits[row, feature] * _MIXER >> np.uint64(56))
            centre = now.centres[feature]
            spread = _spread_in_use(home, now, feature)
            X[row, feature] = _at_home(value, home, centre, spread, feature)
            if pace:
                pull = min(max(value - centre, -_CLIP * spread), _CLIP * spread)
                # Holt's smoothing, with gains (2 × pace, and its square) that settle soonest without swinging.
                now.centres[feature] = _finite(centre + ((step + pace) * pull + now.trends[feature]))
                now.trends[feature] = _finite(now.trends[feature] + pace * pace * pull)
                now.spreads[feature] = _toward(now.spreads[feature], abs(pull), step)
                if mark != now.marks[feature]:
                    now.moving_spreads[feature] = _toward(now.moving_spreads[feature], abs(pull), step)
                now.marks[feature] = mark
