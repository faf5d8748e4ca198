"""Fit, refine and predict over Dask arrays and data frames. See docs/dask.md."""

from tallyfly.engines import require_extra

require_extra("dask", "distributed")

from tallyfly.engines.dask.estimating import (  # noqa: E402 (after the check, which explains a missing Dask)
    decision_function,
    fit,
    novelty,
    predict,
    predict_log_proba,
    predict_proba,
    refine,
)

__all__ = ["decision_function", "fit", "novelty", "predict", "predict_log_proba", "predict_proba", "refine"]
