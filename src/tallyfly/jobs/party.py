"""A party's job: read its table, check it, limit each person's rows, count, and release."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tallyfly.base.progress import Progress
from tallyfly.errors import TallyflyWarning
from tallyfly.jobs.answering import Respondent
from tallyfly.jobs.counting import count, read
from tallyfly.jobs.parts import TablePart
from tallyfly.jobs.recounting import with_sent_rows
from tallyfly.jobs.runners import Here, Runner
from tallyfly.model.classifier import Classifier
from tallyfly.model.model import Model
from tallyfly.model.refinement.protocol import Problem
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import Settings
from tallyfly.sharing.release import Sender
from tallyfly.sharing.sealing.opening import AnyShare
from tallyfly.sharing.share import Share
from tallyfly.tables.report import Report


class Shared(NamedTuple):
    share: AnyShare
    report: Report
    n_counted: int  # fewer than the report's rows, if each person's were limited
    n_sent: int  # fewer still, in an update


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
        self.sender.protecting(self.plan, self.rows_per_person)  # refuses more than a sealed plan's noise hides

    def check(self, advance: Progress) -> tuple[Report, np.ndarray | None]:
        """What `share` would find in the table, not yet judged."""
        return read(self._parts_to_read, self.plan, advance)

    def count(self) -> tuple[Model, Report]:
        settings = self.settings or self.plan.model_settings
        model, report = count(self.runner, self._parts_to_read, self.plan, settings, self.rows_per_person)
        self.judge(report)
        return model, report

    def judge(self, report: Report) -> None:
        report.judge(self.title)
        report.require_one_row_each(self.title)

    def share(self) -> Shared:
        """For a party whose own people see any refusal."""
        model, report = self.count()
        sender = with_sent_rows(self.sender, self._parts_to_read, self.plan, model.settings, self.rows_per_person)
        share = model.share(sender)
        return Shared(share, report, model.n_rows, _rows_in(share, sender, model))

    def share_on_request(self, expected_rows: int) -> AnyShare:
        """For a party that answers others, who see every refusal. So none may depend on rows that it hides.

        A private release is then known by all but its sums: otherwise a repeat would tell, free of charge, whether
        they differ. And the plan is judged by `expected_rows`, a public figure.
        """
        if self.sender.is_clear:
            return self.share().share
        sender = self.sender.protecting(self.plan, self.rows_per_person)
        drawn = []

        def draw() -> AnyShare:
            sender.require_not_drowned(self.plan, expected_rows)
            model, _ = self.count()
            drawn.append(sender.share_of(self.plan, model.sums(), model.split, model.device.n_threads))
            return drawn[0]

        share = sender.spend(sender.release_of_any_sums(self.plan), draw)
        if not drawn:
            message = (
                f"this is the share stored for version {sender.version}, and {self.title} was not read again; "
                "if it has changed, raise `version=`, which spends epsilon again"
            )
            warnings.warn(message, TallyflyWarning, stacklevel=2)
        return share

    def respondent(self, model: Classifier, problem: Problem, counts: str) -> Respondent:
        """Its rows' side of a refinement. `counts` is the digest of the sums that `count` gave."""
        paid_for = counts if self.sender.privacy else None
        return Respondent(self._parts_to_read, model, problem, self.rows_per_person, paid_for)

    @property
    def _parts_to_read(self) -> Sequence[TablePart]:
        """If one row could settle how others are read, it would move more sums than the noise covers."""
        if self.sender.privacy is None:
            return self.parts
        return [part.inferring_nothing() for part in self.parts]


def _rows_in(share: AnyShare, sender: Sender, model: Model) -> int:
    """Exactly, though a private or sealed share does not say."""
    if isinstance(share, Share) and sender.is_clear:
        return share.contributions[0].about_rows
    if sender.since is None or sender.since.only_new or sender.since.recounted is None:
        return model.n_rows
    return model.n_rows - model.plan.payload_kind.n_rows(sender.since.recounted)
