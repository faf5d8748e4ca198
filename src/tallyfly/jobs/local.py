"""The empty model that both engines count into."""

from typing import Any

from tallyfly.errors import require
from tallyfly.plans.plan import Plan
from tallyfly.sums.tally import Tally


def model_of(plan: Plan, **params: Any) -> Any:
    """A model with no counts yet, so that `partial_fit` only adds, and neither refines nor calibrates."""
    estimator = plan.estimator(**params)
    require_additive(estimator)
    return estimator._adopt(plan, Tally(plan.layout))


def require_additive(estimator: Any) -> None:
    require(
        not estimator.get_params().get("recovery"),
        "a filter with recovery cannot be counted in parts: its weights depend on the rows' order; use recovery=0",
    )
