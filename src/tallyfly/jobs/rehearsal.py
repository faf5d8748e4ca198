"""The whole protocol in one process, as an experiment."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from tallyfly.base.matching import listed
from tallyfly.errors import require
from tallyfly.model.classifier import Classifier
from tallyfly.model.making import model_of_total
from tallyfly.model.model import Model
from tallyfly.model.refinement.protocol import Participant, Problem, Request, digest_of
from tallyfly.plans.plan import Plan
from tallyfly.sharing.audit.auditor import Auditor
from tallyfly.sharing.key import Key
from tallyfly.sharing.merge import add_up
from tallyfly.sharing.release import Sender
from tallyfly.sharing.rounds import RoundSender
from tallyfly.sharing.sealing.envelopes import Envelopes
from tallyfly.sharing.sealing.sealed_sum import SealedSum
from tallyfly.sharing.share import Share
from tallyfly.sums.round_payload import RoundSums


class Rehearsal:
    """Parties' secret keys stay with them, so they count under `plan`, a copy that lists stand-ins for those."""

    def __init__(self, plan: Plan, epsilon: float | None, delta: float, keyholders: Sequence[Key]) -> None:
        protection = plan.protection
        require(all(isinstance(key, Key) for key in keyholders), "`keyholders=` takes the keyholders' secret Keys")
        require(
            len(keyholders) == len(protection.keyholders)
            and {key.public for key in keyholders} == set(protection.keyholders),
            f"`keyholders=` must be the plan's: {listed(key.name for key in protection.keyholders) or 'it has none'}",
        )
        self._real_plan = plan
        self._epsilon = epsilon
        self._delta = delta
        self._keyholders = keyholders
        self._stand_ins = {key.name: Key.generate(key.name) for key in protection.parties}
        with_stand_ins = replace(protection, parties=tuple(key.public for key in self._stand_ins.values()))
        self.plan = replace(plan, protection=with_stand_ins) if protection.parties else plan

    def merged(self, models: Iterable[tuple[str, Model]], will_refine: bool, allow_unusual: Sequence[str]) -> Model:
        plan = self.plan
        shares: Any = (model.share(self._sender(party)) for party, model in models)
        if plan.protection.is_sealed:
            shares = [self._opened(shares)]
        with closing(Auditor(plan, allow_unusual)) as auditor:
            total, contributions = add_up(shares, plan.fingerprint, plan.payload_kind, auditor=auditor)
        return model_of_total(self._real_plan, total, contributions, will_refine)

    def refined(
        self, model: Classifier, problem: Problem, parties: Mapping[str, Participant], n_rounds: int
    ) -> Classifier:
        """Each answer is sent as a share would be."""
        senders = {party: RoundSender(self.plan, self._sender(party)) for party in parties}

        def ask_all(request: Request) -> RoundSums:
            if not self.plan.protection.is_sealed:
                return problem.sum_of(list(parties.values()), request)
            kind = problem.kind.answering(digest_of(request.to_bytes()))
            number = request.asked.number
            answers = (
                senders[party].answer(kind, number, partial(own.answer, request)) for party, own in parties.items()
            )
            return self._opened(answers).decode()

        return model.set_weights(problem.solve(ask_all, n_rounds), n_rounds)

    def _sender(self, party: str) -> Sender:
        key = self._stand_ins.get(party)
        return Sender.checked(party, self._epsilon, self._delta, ledger=False, trust=self._keyholders, key=key)

    def _opened(self, shares: Iterable[Any]) -> Share:
        """Only one share's sums are in memory at a time."""
        total = SealedSum(self.plan)
        envelopes = []
        for share in shares:
            total.add(share)
            envelopes.append(Envelopes.of(self.plan, share))
        return total.opened([key.unseal(self.plan, envelopes) for key in self._keyholders])
