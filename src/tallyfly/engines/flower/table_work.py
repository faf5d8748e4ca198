"""What a node with a table computes: its survey, its share, and its part of a round of refinement."""

from dataclasses import replace

import numpy as np

from tallyfly.base.matching import tidy
from tallyfly.base.threads import thread_count
from tallyfly.engines.flower.messages import Content, Refusal, Refused, field, pack_table, unpack_table
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.engines.flower.permission import permitted_plan, require_classes
from tallyfly.errors import BudgetError, TallyflyError, require
from tallyfly.jobs.local import model_of
from tallyfly.model.refinement import Support
from tallyfly.plans.plan import Plan
from tallyfly.rows.column import Column
from tallyfly.rows.people import People
from tallyfly.sharing import release
from tallyfly.sharing.ledger import Ledger, Release
from tallyfly.sharing.merge import add_up
from tallyfly.sharing.share import Share
from tallyfly.sums.privacy import Privacy
from tallyfly.tables.batches import Batches
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.table import Table
from tallyfly.tables.policy import LENIENT, STRICT
from tallyfly.tables.selection import Selection
from tallyfly.tables.surveys import fit_to_send, profile_table


def open_own_table(config: NodeConfig) -> Table:
    """Only the operator's names find the header: a plan's could be made to match a row."""
    table = open_table(config.table, replace(config.reading, infer=not config.privacy), config.names)
    table.find(config.names)
    return table


def _batches(config: NodeConfig, plan: Plan) -> Batches:
    table = open_own_table(config)
    aside = table.find(list(filter(None, [config.label, config.person])))
    unnamed = config.columns or [name for at, name in enumerate(table.names) if tidy(name) and at not in aside]
    columns = plan.columns or tuple(Column(name, "number") for name in unnamed)
    require(plan.columns or len(columns) == plan.encoder.n_features, "the plan has another number of columns")
    if config.columns and not set(table.find([column.name for column in columns])) <= set(table.find(config.columns)):
        raise Refused(Refusal.COLUMNS)  # two of the table's names differ only in case
    aliases = plan.label_column.aliases if plan.label_column else {}
    label = Column(config.label, "label", aliases=aliases) if plan.classes and config.label else None
    return Batches(
        table, columns, label, plan.classes or (), Selection(config.person), LENIENT if config.privacy else STRICT
    )


def survey(config: NodeConfig, labelled: bool) -> bytes:
    if labelled and not config.label:
        raise Refused(Refusal.NO_LABEL)
    table = open_own_table(config)
    used = table.find([*config.columns, *filter(None, [config.label if labelled else None])])
    table.names = [name if at in used else "" for at, name in enumerate(table.names)]  # a survey skips the unnamed
    found = profile_table(table, config.label if labelled else None, Choices())
    require_classes(config, list(found.label_counts))
    return fit_to_send(found).to_bytes()


def share(config: NodeConfig, request: Content) -> bytes:
    plan = permitted_plan(config, request.get("plan", b""))
    made = _private_share(config, plan, config.privacy) if config.privacy else _clear_share(config, plan)
    return made.to_bytes()


def _clear_share(config: NodeConfig, plan: Plan) -> Share:
    model = model_of(plan)
    for batch in _batches(config, plan):
        model.partial_fit(batch.X, batch.y)
    return model.share(config.party, None, version=config.version)


def _private_share(config: NodeConfig, plan: Plan, privacy: Privacy) -> Share:
    def draw() -> Share:
        model = model_of(plan)
        model._people = People(privacy.rows_per_person) if privacy.rows_per_person else None
        for batch in _batches(config, plan):
            model.partial_fit(batch.X, batch.y, groups=batch.persons)
        return release.private_share(plan, model.tally_, config.party, config.version, privacy, thread_count(None))

    # A release is known by all but its counts. Otherwise a repeat would tell, free of charge, whether they differ.
    ledger, wanted = Ledger(config.ledger), (config.party, plan.fingerprint, config.version, privacy)
    earlier = [old for old in ledger.releases() if (old.party, old.plan, old.version, old.privacy) == wanted]
    try:
        return ledger.release(earlier[-1] if earlier else Release(*wanted, ""), config.budget, draw)
    except BudgetError as error:
        raise Refused(Refusal.BUDGET, str(error)) from None


def product(config: NodeConfig, request: Content) -> bytes:
    plan = permitted_plan(config, request.get("plan", b""))
    try:
        total = Share.open(field(request, "total"))
        if total.header.extent.n_cells * plan.n_classes > config.max_counts:
            raise Refused(Refusal.TOO_LARGE)
        support = Support(plan, add_up([total], plan.fingerprint, plan.layout)[0])
        direction = unpack_table(field(request, "direction"), np.int32, support.shape, 2**31 // plan.layout.k)
    except TallyflyError as error:
        raise Refused(Refusal.BAD_REQUEST, str(error)) from None
    model, answer = model_of(plan), np.zeros(support.shape, np.int64)
    for batch in _batches(config, plan):
        model.partial_fit(batch.X, batch.y).refinement_party(support, batch.X, batch.y).answer(direction, answer)
    # This is the roll call, repeated in each round, since the table is read again each time.
    if model.share(config.party, None, version=config.version).contributions[0] not in total.contributions:
        raise Refused(Refusal.CHANGED)
    return pack_table(answer)
