"""Whether a node may count under a plan. All of it is decided before any row is read."""

from tallyfly.base.matching import loose, name_key
from tallyfly.engines.flower.messages import Refusal, Refused
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.errors import TallyflyError
from tallyfly.plans.plan import Plan

MAX_PLAN_BYTES = 2**24
MAX_FEATURES = 2**16
MAX_WIRES = 2**24  # the work for each row


def permitted_plan(config: NodeConfig, data: bytes) -> Plan:
    plan = _listed_plan(config, data)
    _require_allowed(plan, config)
    sender = config.sender()
    try:
        sender.require_agrees_with(plan)
        sender = sender.protecting(plan, config.most_rows_each)
    except TallyflyError as error:
        raise Refused(Refusal.UNTRUSTED, str(error)) from None
    try:
        sender.require_can_send(plan)
    except TallyflyError as error:
        raise Refused(Refusal.NOT_PRIVATE, str(error)) from None
    return plan


def plan_to_open(config: NodeConfig, data: bytes) -> Plan:
    if not config.keyholder_key:
        raise Refused(Refusal.NO_KEY)
    return _listed_plan(config, data)


def _listed_plan(config: NodeConfig, data: bytes) -> Plan:
    if len(data) > MAX_PLAN_BYTES:
        raise Refused(Refusal.TOO_LARGE)
    try:
        plan = Plan.from_bytes(data)
    except TallyflyError as error:
        raise Refused(Refusal.BAD_REQUEST, str(error)) from None
    _require_modest(plan, config.max_counts)
    if config.plans and plan.fingerprint not in config.plans:
        raise Refused(Refusal.PLAN, f"its fingerprint is {plan.fingerprint}")
    return plan


def _require_modest(plan: Plan, max_counts: int) -> None:
    layout = plan.layout
    if plan.encoder.n_wires > MAX_WIRES or plan.encoder.n_features > MAX_FEATURES:
        raise Refused(Refusal.TOO_LARGE)
    counts = (layout.n_cells or layout.k) * layout.n_classes + plan.n_moments
    if counts > max_counts:
        raise Refused(Refusal.TOO_LARGE, f"it has {counts:,} counts, and max_counts is {max_counts:,}")


def _require_allowed(plan: Plan, config: NodeConfig) -> None:
    if config.columns:
        allowed = set(map(name_key, config.columns))
        if others := [column.name for column in plan.columns or () if name_key(column.name) not in allowed]:
            raise Refused(Refusal.COLUMNS, repr(others[0]))
    if not plan.classifies:
        return
    if not config.label:  # a fingerprint does not cover the label's column
        raise Refused(Refusal.NO_LABEL)
    if config.classes or not config.plans:
        aliases = plan.label_column.aliases if plan.label_column else ()
        require_classes(config, [*map(str, plan.classes or ()), *aliases])


def require_classes(config: NodeConfig, used: list[str]) -> None:
    allowed = set(map(loose, config.classes))
    if others := [text for text in used if loose(text) not in allowed]:
        raise Refused(Refusal.CLASSES, f"{others[0]!r} is not in classes")
