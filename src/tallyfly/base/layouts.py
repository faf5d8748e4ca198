"""The order in memory in which NumPy works fastest on scores."""

import numpy as np

_FEW_CLASSES = 7  # NumPy sums so few one after another in either order, so no result depends on it


def along_rows(scores: np.ndarray) -> np.ndarray:
    """The same [row, class] values, laid out so that NumPy's inner loops are long and not over two or three classes."""
    return np.asfortranarray(scores) if scores.shape[-1] <= _FEW_CLASSES else scores
