"""A party's side of the rounds of refinement, for rows that are read in parts."""

from collections.abc import Sequence

from tallyfly.errors import BudgetError
from tallyfly.jobs.parts import Chunk, Part
from tallyfly.model.classifier import Classifier
from tallyfly.model.making import new_model
from tallyfly.model.refinement.protocol import KEPT_BYTES, Participant, Problem, Request
from tallyfly.rows.people import People, admit
from tallyfly.sums.round_payload import RoundSums
from tallyfly.tables.inputs import rows_under


class Respondent(Participant):
    """Answers from the rows that `count` would take. If they fit in `KEPT_BYTES`, they are read and encoded once.

    It keeps all or none, so that no answer mixes two readings of a table that may have changed between them.
    Given `paid_for`, the digest of a private share's clear sums, it answers from no other rows.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        model: Classifier,
        problem: Problem,
        rows_per_person: int | None = None,
        paid_for: str | None = None,
    ) -> None:
        self.model = model
        self.problem = problem
        self._parts = parts
        self._rows_per_person = rows_per_person
        self._paid_for = paid_for
        self._kept: list[Participant] | None = None
        self._may_fit = True

    def answer(self, request: Request) -> RoundSums:
        if self._kept is not None:
            return self.problem.sum_of(self._kept, request)
        model = self.model
        total = self.problem.kind.new_total()
        people = People(self._rows_per_person) if self._rows_per_person else None
        kept: list[Participant] = []
        n_bytes = 0
        recounted = new_model(model.plan, model.settings) if self._paid_for else None

        def take(chunk: Chunk) -> None:
            nonlocal n_bytes
            rows = rows_under(model.plan, model.device, chunk.X)
            n_bytes += len(rows) * (self.problem.row_bytes + 8 * rows.n_features)
            self._may_fit &= n_bytes <= KEPT_BYTES
            admission = admit(people, True, chunk.persons if people else None, self._rows_per_person, rows)
            labels = None if chunk.y is None else admission.of(chunk.y)
            if recounted:
                recounted.learn(admission.rows, labels)
            participant = model.participant(self.problem, admission.rows, labels)
            if self._may_fit:
                kept.append(participant)
            else:
                kept.clear()
            total.add(participant.answer(request))
            admission.commit()

        for part in self._parts:
            part.feed(model.plan, take)
        if recounted and model.plan.payload_kind.digest(recounted.sums()) != self._paid_for:
            raise BudgetError(
                "the table has changed since it was checked, and the share paid for no other rows; put back the table "
                "that it had, and answer again"
            )
        if self._may_fit:
            self._kept = kept
        return total.export()
