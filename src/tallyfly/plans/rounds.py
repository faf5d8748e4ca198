"""What a plan says of refinement."""

from tallyfly.errors import InvalidValueError
from tallyfly.plans.plan import Plan
from tallyfly.sums.round_payload import RoundKind, RoundLayout

FEATURE_UNIT = 2**10  # the usual length of a row's features in a private round
ERROR_UNIT = 2**12  # a probability of 1


def agreed_rounds(plan: Plan) -> int:
    """Under a plan with noise, just those that its budget pays for."""
    protection = plan.protection
    if protection.privacy is None:
        return plan.model_settings.refine_rounds
    return protection.rounds.n_rounds if protection.rounds else 0


def private_round_kind(plan: Plan) -> RoundKind:
    """A slope for each term and class, and for each class's baseline."""
    budget = plan.protection.rounds
    if budget is None or plan.additive is None:
        raise InvalidValueError(
            "this plan spends all of its epsilon on the one file, so it has no rounds; a plan has them if it is made "
            "with `refine_rounds=`, `delta=` and enough `expected_rows=` for them to pay"
        )
    height = plan.additive.terms.n_terms + 1
    return RoundKind(RoundLayout(height=height, width=plan.n_classes, largest=budget.length, budget=budget))
