"""A party's job: read its table, check it, limit each person's rows, count, and release."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tallyfly.jobs.counting import count, read
from tallyfly.jobs.parts import TablePart
from tallyfly.jobs.runners import Here, Progress, Runner
from tallyfly.model.model import Model
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import Settings
from tallyfly.sharing.release import Sender
from tallyfly.sharing.share import Share
from tallyfly.tables.report import Report


class Sent(NamedTuple):
    share: Share
    report: Report
    n_counted: int  # fewer than the report's rows, if each person's were limited


@dataclass(frozen=True)
class PartyJob:
    plan: Plan
    parts: Sequence[TablePart]
    title: str  # of all the parts together
    sender: Sender
    rows_per_person: int | None = None
    settings: Settings | None = None  # by default, the plan's
    runner: Runner = field(default_factory=Here)

    def __post_init__(self) -> None:
        self.sender.require_can_send(self.plan)

    def check(self, advance: Progress) -> Report:
        """What `share` would find in the table, not yet judged."""
        return read(self._parts_to_read, self.plan, advance)

    def count(self) -> tuple[Model, Report]:
        settings = self.settings or self.plan.model_settings
        model, report = count(self.runner, self._parts_to_read, self.plan, settings, self.rows_per_person)
        report.judge(self.title)
        return model, report

    def share(self) -> Sent:
        """For a party whose own people see any refusal."""
        model, report = self.count()
        return Sent(model.share(self.sender), report, model.n_rows)

    def share_on_request(self) -> Share:
        """For a party that answers others, who see every refusal.

        A private release is then known by all but its sums. Otherwise a repeat would tell, free of charge, whether
        they differ.
        """
        if self.sender.privacy is None:
            return self.share().share
        sender = self.sender.protecting(self.rows_per_person)

        def draw() -> Share:
            model, _ = self.count()
            return sender.share_of(self.plan, model.sums(), model.device.n_threads)

        return sender.spend(sender.release_of_any_sums(self.plan), draw)

    @property
    def _parts_to_read(self) -> Sequence[TablePart]:
        """If one row could settle how others are read, it would move more sums than the noise covers."""
        if self.sender.privacy is None:
            return self.parts
        return [part.inferring_nothing() for part in self.parts]
