"""What a node with a table computes: its survey, its share, and its part of a round of refinement."""

from tallyfly.engines.flower.messages import Content, Refusal, Refused, field
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.engines.flower.own_table import OwnTable
from tallyfly.engines.flower.permission import permitted_plan, require_classes
from tallyfly.errors import BudgetError, DrownedError, TallyflyError, require
from tallyfly.jobs.answering import Respondent
from tallyfly.jobs.party import PartyJob
from tallyfly.model.classifier import Classifier
from tallyfly.model.making import model_of_total
from tallyfly.model.refinement.protocol import Request
from tallyfly.plans.plan import Plan
from tallyfly.sharing.merge import add_up
from tallyfly.sharing.share import Share
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.surveys import fit_to_send


def survey(config: NodeConfig, labelled: bool) -> bytes:
    if labelled and not config.label:
        raise Refused(Refusal.NO_LABEL)
    found = OwnTable.of(config).survey(Choices(), labelled)
    require_classes(config, list(found.label_counts))
    return fit_to_send(found).to_bytes()


def share(config: NodeConfig, request: Content) -> bytes:
    plan = permitted_plan(config, request.get("plan", b""))
    try:
        return _job(config, plan).share_on_request(config.expected_rows).to_bytes()
    except BudgetError as error:
        raise Refused(Refusal.BUDGET, str(error)) from None
    except DrownedError as error:
        raise Refused(Refusal.DROWNED, str(error)) from None


def _job(config: NodeConfig, plan: Plan) -> PartyJob:
    return PartyJob(plan, [OwnTable.of(config)], str(config.table), config.sender(), config.most_rows_each)


def slopes(config: NodeConfig, request: Content) -> bytes:
    plan = permitted_plan(config, request.get("plan", b""))
    try:
        model = _model_to_refine(plan, Share.open(field(request, "total")), config.max_counts)
        problem = model.problem()
        asked = Request.from_bytes(field(request, "request"), problem.kind)
    except TallyflyError as error:
        raise Refused(Refusal.BAD_REQUEST, str(error)) from None
    answer = Respondent([OwnTable.of(config)], model, problem).answer(asked)
    # In each round, since the table is read again each time.
    own = _job(config, plan).share_on_request(config.expected_rows)
    if not isinstance(own, Share) or own.contributions[0] not in model.contributions:
        raise Refused(Refusal.CHANGED)
    return problem.kind.pack(answer)


def _model_to_refine(plan: Plan, total: Share, max_counts: int) -> Classifier:
    total.require_adds_to(plan.fingerprint, plan.payload_kind)
    if total.header.extent.n_cells * plan.n_classes > max_counts:
        raise Refused(Refusal.TOO_LARGE)
    require(plan.classifies, "a novelty model cannot be refined")
    model = model_of_total(plan, *add_up([total], plan.fingerprint, plan.payload_kind), will_refine=True)  # not signed
    assert isinstance(model, Classifier)
    return model
