"""A node's table, of which a plan can reach only what the operator has named."""

from dataclasses import dataclass, replace

from tallyfly.base.matching import tidy
from tallyfly.engines.flower.messages import Refusal, Refused
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.errors import require
from tallyfly.jobs.parts import Take, feed_batches
from tallyfly.plans.plan import Plan
from tallyfly.rows.column import Column, Columns
from tallyfly.tables.batches import Batches
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.columns.policy import LENIENT, STRICT
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import Table
from tallyfly.tables.report import Report
from tallyfly.tables.selection import Selection
from tallyfly.tables.surveys import Survey, profile_table


@dataclass(frozen=True)
class OwnTable:
    config: NodeConfig
    reading: Reading

    @classmethod
    def of(cls, config: NodeConfig) -> "OwnTable":
        return cls(config, config.reading)

    def inferring_nothing(self) -> "OwnTable":
        return replace(self, reading=replace(self.reading, infer=False))

    def open(self) -> Table:
        """Only the operator's names find the header: a plan's could be made to match a row."""
        table = open_table(self.config.table, self.reading, self.config.names)
        table.find(self.config.names)
        return table

    def feed(self, plan: Plan, take: Take) -> Report:
        config = self.config
        table = self.open()
        label = None
        if plan.classifies and config.label:
            label = replace(plan.label_column or Column(config.label, "label"), name=config.label)
        policy = LENIENT if config.hides_its_rows else STRICT  # a refusal would answer a question without noise
        selection = Selection(config.person, finds_persons=config.allow_refinement)
        batches = Batches(table, self._columns(table, plan), label, plan.classes or (), selection, policy)
        return feed_batches(batches, take)

    def survey(self, choices: Choices, labelled: bool) -> Survey:
        label = self.config.label if labelled else None
        table = self.open()
        used = table.find([*self.config.columns, *filter(None, [label])])
        table.names = [name if at in used else "" for at, name in enumerate(table.names)]  # a survey skips the unnamed
        return profile_table(table, label, choices)

    def _columns(self, table: Table, plan: Plan) -> Columns:
        config = self.config
        columns = plan.columns
        if columns is None:
            columns = tuple(Column(name, "number") for name in self._feature_names(table))
            require(len(columns) == plan.encoder.n_features, "the plan has another number of columns")
        wanted = table.find([column.name for column in columns])
        if config.columns and not set(wanted) <= set(table.find(config.columns)):
            raise Refused(Refusal.COLUMNS)  # two of the table's names differ only in case
        return columns

    def _feature_names(self, table: Table) -> list[str]:
        if self.config.columns:
            return list(self.config.columns)
        aside = table.find(self.config.not_features)
        return [name for at, name in enumerate(table.names) if tidy(name) and at not in aside]
