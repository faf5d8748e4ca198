"""The ways from a plan or a tally to a model that both engines take."""

from typing import Any

from tallyfly.encoders.spec import require
from tallyfly.plan import Plan
from tallyfly.tally import Tally


def model_of(plan: Plan, tally: Tally | None = None, **params: Any) -> Any:
    """A one-pass model with these counts, or with none yet, to which `partial_fit` only adds."""
    estimator = plan.estimator(**params)
    require_additive(estimator)
    return estimator._adopt(plan, tally or Tally(plan.layout))


def require_additive(estimator: Any) -> None:
    require(
        not estimator.get_params().get("recovery"),
        "a filter with recovery cannot be counted in parts: its weights depend on the rows' order; use recovery=0",
    )
