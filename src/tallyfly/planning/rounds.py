"""Whether a sealed plan with noise keeps most of its budget for rounds of refinement."""

import math
import warnings
from dataclasses import replace

from tallyfly.errors import TallyflyWarning
from tallyfly.planning.hints import Hints
from tallyfly.plans.plan import Plan
from tallyfly.plans.rounds import ERROR_UNIT, FEATURE_UNIT, private_round_kind
from tallyfly.sums.privacy import Privacy, Sensitivity
from tallyfly.sums.round_payload import RoundsBudget

_ROUNDS_PERCENT = 80
_FEWEST_ROUNDS = 3  # fewer do not make up for what the one file loses
_LEAST_SIGNAL = 20.0  # rows, over the noise of the whole budget and the root of the number of weights
_CLIP_OF_TWO = 1.4  # hardly any error is longer, so a risk stays calibrated
_CLIP_OF_MANY = 0.4  # most errors are far shorter, and the noise is fitted to the longest


def with_private_rounds(plan: Plan, hints: Hints) -> Plan:
    privacy = plan.protection.privacy
    n_rounds = plan.model_settings.refine_rounds
    if privacy is None or not n_rounds:
        return plan
    if reason := _why_not(plan, privacy, hints, n_rounds):
        message = f"the plan spends all of its epsilon on the one file, and has no `refine_rounds=`: {reason}"
        warnings.warn(message, TallyflyWarning, stacklevel=2)
        return replace(plan, settings={name: each for name, each in plan.settings.items() if name != "refine_rounds"})
    clip = _CLIP_OF_TWO if plan.n_classes == 2 else _CLIP_OF_MANY
    budget = RoundsBudget(n_rounds=n_rounds, percent=_ROUNDS_PERCENT, length=round(clip * FEATURE_UNIT * ERROR_UNIT))
    plan = replace(plan, protection=replace(plan.protection, rounds=budget))
    plan.protection.bits_for(private_round_kind(plan), privacy)  # refuses now what no modulus would hold
    return plan


def _why_not(plan: Plan, privacy: Privacy, hints: Hints, n_rounds: int) -> str | None:
    if not privacy.delta:
        return "rounds need `delta=`"
    if not (plan.additive and plan.settings.get("additive", True)):
        return "rounds refine an additive part, and it has none"
    if n_rounds < _FEWEST_ROUNDS:
        return f"fewer than {_FEWEST_ROUNDS} rounds do not pay"
    for_a_row = replace(privacy, rows_per_person=None)  # the hints count people
    deviation = for_a_row.noise(Sensitivity.of_ones(1)).times(len(plan.protection.keyholders)).deviation
    n_weights = plan.additive.terms.n_terms * max(plan.n_classes - 1, 1)
    fewest = _LEAST_SIGNAL * deviation * math.sqrt(n_weights)
    if (hints.expected_rows or 0) < fewest:
        return f"rounds pay only from about `expected_rows={math.ceil(fewest * (privacy.rows_per_person or 1))}`"
    return None
