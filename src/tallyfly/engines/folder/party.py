"""A party. Its table is judged before any request is read, so that no request can turn a refusal into an answer."""

from dataclasses import replace
from functools import partial

from tallyfly.base import container
from tallyfly.engines.folder.place import REQUEST, Finished, Place, Round, suffix_of
from tallyfly.engines.folder.side import Side, Waiting
from tallyfly.errors import InvalidValueError, require
from tallyfly.jobs.answering import Respondent
from tallyfly.jobs.party import PartyJob
from tallyfly.model.classifier import Classifier
from tallyfly.model.making import opened_model
from tallyfly.model.refinement.protocol import Request, digest_of
from tallyfly.sharing.contribution import party_key
from tallyfly.sharing.ledger import Ledger
from tallyfly.sharing.rounds import RoundSender
from tallyfly.sharing.sealing.opening import open_share
from tallyfly.sharing.sealing.sealed_share import SealedShare


class Party(Side):
    def __init__(self, place: Place, job: PartyJob) -> None:
        super().__init__(place)
        require(job.plan.classifies, "a novelty model cannot be refined")
        self._job = job
        self._name = job.sender.party
        counted, _ = job.count()
        self._counts = job.plan.payload_kind.digest(counted.sums())
        sender = job.sender.protecting(job.plan, job.rows_per_person)
        self._sender = RoundSender(job.plan, sender, counted.split, self._counts)
        if sender.is_experiment:
            self._require_no_real_share()
        self._opened: dict[str, Respondent] = {}  # the latest run's
        self._answered: dict[str, bytes] = {}  # the latest request's

    def _require_no_real_share(self) -> None:
        """The model says so too, but that is the coordinator's word."""
        own = party_key(self._name), self._job.plan.original.fingerprint
        is_real = any((party_key(release.party), release.original_plan) == own for release in Ledger().releases())
        require(
            not is_real,
            f"{self._name!r} has sent a real share under this plan, and an experiment's answers protect no one; "
            "leave out `ledger=False`",
        )

    def step(self) -> Waiting | None:
        current = self.place.current(self._job.plan.fingerprint)
        suffix = suffix_of(self._name, "answer")
        if isinstance(current, Finished):
            self.place.clear(suffix)
            return self.place.say("The refinement has finished.")
        answer = None if current is None else self._answered.get(current.digest) or self._answer(current)
        if current is None or answer is None:
            return Waiting("", f"a request in {self.place.folder} that this party can answer")
        self._answered = {current.digest: answer}
        self.place.publish(current.answer(self._name), answer)
        self.place.clear(suffix, but=current.answer(self._name))
        self.place.say_once(f"Answered round {current.asked.number}.")
        return Waiting(current.digest, f"the coordinator to end round {current.asked.number}")

    def _answer(self, current: Round) -> bytes | None:
        if (understood := self._understood(current)) is None:
            return None
        respondent, request = understood
        if self._job.sender.is_experiment and (earlier := self._in_folder(current)):
            return earlier  # no ledger has kept it, and keyholders may have opened it
        slopes = partial(respondent.answer, request)
        number = request.asked.number
        answer = self._sender.answer(respondent.problem.kind.answering(current.digest), number, slopes)
        if isinstance(answer, SealedShare) and answer.seal.conditions.request != current.digest:
            self.place.say_once(f"note: round {number} was answered for another request, and is spent")
            return None
        return answer.to_bytes()

    def _in_folder(self, current: Round) -> bytes | None:
        def understand(data: bytes) -> bytes:
            require(open_share(data).parties == (self._name,), "it is another party's")
            return data

        return self.place.read(current.answer(self._name), understand)

    def _understood(self, current: Round) -> tuple[Respondent, Request] | None:
        run = current.asked.run
        if run not in self._opened and (opened := self.place.read(current.model, partial(self._open, run=run))):
            self._opened = {run: opened}
        if run in self._opened:
            respondent = self._opened[run]
            with self.place.forgiving(REQUEST):
                return respondent, Request.from_bytes(current.data, respondent.problem.kind)
        return None

    def _open(self, data: bytes, run: str) -> Respondent:
        require(digest_of(data) == run, "it is not the model of the request, or not all of it yet")
        plan = self._job.plan
        sent = opened_model(container.unwrap(data))
        is_ours = sent.plan.fingerprint == plan.fingerprint and sent.plan.protection == plan.protection
        if not (is_ours and isinstance(sent, Classifier)):
            raise InvalidValueError(f"it is under another plan than {plan.fingerprint[:12]}")
        self._require_own_share(sent)
        # Rows are read as the party's own plan says: a fingerprint does not cover the label's column.
        sent.plan = replace(sent.plan, columns=plan.columns, label_column=plan.label_column)
        return self._job.respondent(sent, sent.agreed_problem(), self._counts)

    def _require_own_share(self, model: Classifier) -> None:
        sender = self._job.sender
        part = next((part for part in model.contributions if part.party == self._name), None)
        if part is None:
            raise InvalidValueError(f"it has no share of {self._name!r}")
        whose = f"its share of {self._name!r}"
        require(part.version == sender.version, f"{whose} has `version={part.version}`, not {sender.version}")
        require(part.experiment or not sender.is_experiment, f"{whose} is real, and this is an experiment")
        if sender.is_clear:  # whoever has the digest has had the exact counts already
            is_own = self._counts.startswith(part.last_state) and not any(step.is_taken_out for step in part.steps)
            require(is_own, f"{whose} is not the clear share of {self._job.title}")
