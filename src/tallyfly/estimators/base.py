"""What every estimator does with its parameters and its input's width."""

import inspect
from functools import cache
from typing import Any, Self

import numpy as np
import sklearn.exceptions
from sklearn.base import BaseEstimator

from tallyfly.devices import Cpu, open_device
from tallyfly.errors import InvalidValueError, TallyflyError
from tallyfly.plans import parameters
from tallyfly.rows.blocks import Rows
from tallyfly.rows.column import Columns


class NotFittedError(TallyflyError, sklearn.exceptions.NotFittedError):
    pass


class Estimator(BaseEstimator):
    """Checked parameters, a device, and rows of the width that was fitted."""

    n_jobs: int | None
    device: str
    n_features_in_: int

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Stores `__init__`'s arguments untouched, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}

    def _changed(self, *names: str) -> dict[str, Any]:
        """Those of the named parameters (or of all) that differ from their defaults, checked."""
        defaults = self._defaults()
        changed = {}
        for name in names or defaults:
            if name in defaults and name != "plan" and (value := getattr(self, name)) is not defaults[name]:
                value = parameters.checked(name, value)
                if value != defaults[name]:
                    changed[name] = value
        return changed

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self._defaults().keys():
            raise InvalidValueError(
                f"Invalid parameter {min(unknown)!r} for {type(self).__name__}; it takes {', '.join(self._defaults())}"
            )
        self.__dict__.update(params)
        return self

    def _params(self) -> dict[str, Any]:
        return self._defaults() | self._changed()

    def _param(self, name: str) -> Any:
        return parameters.checked(name, getattr(self, name))

    def _open_device(self) -> Cpu:
        return open_device(self._param("device"), self._param("n_jobs"))

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _require_width(self, rows: Rows, n_features: int) -> Rows:
        if rows.n_features != n_features:
            raise InvalidValueError(
                f"X has {rows.n_features} features, but {type(self).__name__} is expecting {n_features} features "
                "as input"
            )
        return rows

    def _remember_features(self, n_features: int, columns: Columns | None) -> None:
        self.n_features_in_ = len(columns) if columns else n_features
        self.__dict__.pop("feature_names_in_", None)
        if columns:
            self.feature_names_in_ = np.array([column.name for column in columns], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
