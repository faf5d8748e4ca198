"""Fit, refine and predict over Dask arrays and data frames. See docs/dask.md."""

from tallyfly.engines import require_extra

require_extra("dask", "distributed")

# These come after the check, which explains a missing Dask.
from tallyfly.engines.dask.answering import (  # noqa: E402
    decision_function,
    explain,
    novelty,
    predict,
    predict_log_proba,
    predict_proba,
)
from tallyfly.engines.dask.estimating import fit, refine  # noqa: E402

__all__ = ["decision_function", "explain", "fit", "novelty", "predict", "predict_log_proba", "predict_proba", "refine"]
