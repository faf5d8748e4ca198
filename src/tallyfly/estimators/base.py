"""What every estimator does with its parameters and its input."""

import inspect
from functools import cache
from typing import Any, Self

import numpy as np
import sklearn.exceptions
from sklearn.base import BaseEstimator

from tallyfly.base.docstrings import documented
from tallyfly.errors import InvalidValueError, TallyflyError
from tallyfly.rows.column import Columns


class NotFittedError(TallyflyError, sklearn.exceptions.NotFittedError):
    pass


class Estimator(BaseEstimator):
    n_jobs: int | None
    device: str
    n_features_in_: int

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Stores `__init__`'s arguments untouched, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @classmethod
    @cache
    def _parameter_names(cls) -> tuple[str, ...]:
        return tuple(inspect.signature(cls).parameters)

    @documented()
    def set_params(self, **params: Any) -> Self:
        """Sets parameters. Those of the readout apply to a fitted model at once.

        Returns
        -------
        self
            This estimator.
        """
        names = self._parameter_names()
        if unknown := params.keys() - names:
            raise InvalidValueError(
                f"Invalid parameter {min(unknown)!r} for {type(self).__name__}; it takes {', '.join(names)}"
            )
        self.__dict__.update(params)
        return self

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _remember_features(self, n_features: int, columns: Columns | None) -> None:
        self.n_features_in_ = len(columns) if columns else n_features
        self.__dict__.pop("feature_names_in_", None)
        if columns:
            self.feature_names_in_ = np.array([column.name for column in columns], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
