"""The coordinator. Its state is saved before anything that follows from it is published, so a kill loses nothing."""

from dataclasses import dataclass
from pathlib import Path

from tallyfly.base import container, files, limits
from tallyfly.base.matching import listed
from tallyfly.engines.folder.place import REQUEST, Finished, Place, Round
from tallyfly.engines.folder.side import Side, Waiting
from tallyfly.errors import require
from tallyfly.model.classifier import Classifier
from tallyfly.model.refinement.protocol import digest_of
from tallyfly.sharing.rounds import require_answers
from tallyfly.sharing.sealing.answer import Answer, genuine_answer
from tallyfly.sharing.sealing.envelopes import Envelopes
from tallyfly.sharing.sealing.opening import AnyShare, open_share
from tallyfly.sharing.sealing.sealed_share import SealedShare
from tallyfly.sharing.sealing.sealed_sum import SealedSum
from tallyfly.sharing.share import Share
from tallyfly.sums.round_payload import RoundSums

_NAMES_SHOWN = 10


@dataclass(frozen=True)
class _State:
    run: str
    n_rounds: int
    chosen: tuple[str, ...]  # the parties in this round's sum, once that is settled


class Coordinator(Side):
    def __init__(self, place: Place, model: Classifier, n_rounds: int, output: Path, state: Path) -> None:
        super().__init__(place)
        require(model.contributions, "rounds are among the parties of a merged model, and this one was not merged")
        self._model = model.unrefined_copy()
        self._plan = model.plan
        self._problem = self._model.agreed_problem()
        self._solver = self._problem.solver(n_rounds)
        self._n_rounds = n_rounds
        self._output = output
        self._state = state
        self._model_file = self._model.to_bytes()
        self._run = digest_of(self._model_file)
        self._counted = {part.party: part for part in model.contributions}
        self._answers: dict[str, AnyShare] = {}
        self._chosen: tuple[str, ...] = ()
        if state.exists():
            self._resume()

    def _resume(self) -> None:
        with container.opening(self._state) as opened:
            saved = opened.header("state", _State)
            if (saved.run, saved.n_rounds) != (self._run, self._n_rounds):
                return self.place.say(f"note: {self._state} is of another model or number of rounds; starting afresh")
            self._solver.restore(opened.payload)
        self._chosen = saved.chosen
        self.place.say(f"Going on from {self._state}.")

    def _save(self) -> None:
        saved = _State(self._run, self._n_rounds, self._chosen)
        files.write(self._state, container.wrap("state", saved, self._solver.to_bytes()))

    def step(self) -> Waiting | None:
        while request := self._solver.request:
            current = Round.of(request.in_run(self._run).to_bytes())
            self.place.publish(current.model, self._model_file)
            self.place.publish(REQUEST, current.data)
            found = self._sum(current)
            if isinstance(found, Waiting):
                return found
            self._solver.step(found)
            self._answers = {}
            self._chosen = ()
            self._save()
            self.place.clear(".envelopes")
            self.place.say(f"Refined: round {request.asked.number} of at most {self._n_rounds}.")
        self._model.set_weights(self._solver.weights(), self._n_rounds).save(self._output)
        self.place.publish(REQUEST, container.wrap("finished", Finished(self._plan.fingerprint), b""))
        self._say_outcome()
        return None

    def _say_outcome(self) -> None:
        weights = self._solver.weights()
        if weights.values.any():
            self.place.say(f"Wrote {self._output}: the refined model. {self._state} is no longer needed.")
        else:
            self.place.say(f"Wrote {self._output}: the rounds did not help, so it predicts as the one-file model does.")

    def _sum(self, current: Round) -> RoundSums | Waiting:
        if late := [party for party in self._chosen or self._counted if not self._has_answered(party, current)]:
            return _waiting("the answer", late, current)
        shares = [self._answers[party] for party in self._chosen or self._counted]
        if self._plan.protection.is_sealed:
            return self._opened([share for share in shares if isinstance(share, SealedShare)], current)
        return self._problem.kind.sum_of(share.decode() for share in shares if isinstance(share, Share))

    def _has_answered(self, party: str, current: Round) -> bool:
        def understand(data: bytes) -> AnyShare:
            share = open_share(data)
            require_answers(share, self._plan, self._problem.kind.answering(current.digest), self._counted[party])
            return share

        if party not in self._answers and (share := self.place.read(current.answer(party), understand)):
            self._answers[party] = share
        return party in self._answers

    def go_on_without(self) -> bool:
        """Only with noise: an exact round needs every row."""
        protection = self._plan.protection
        if self._chosen or not protection.privacy or len(self._answers) < protection.min_parties:
            return False
        late = [party for party in self._counted if party not in self._answers]
        self.place.say(f"This round goes on without {listed(late, _NAMES_SHOWN)}.")
        self._choose(tuple(party for party in self._counted if party in self._answers))
        return True

    def _choose(self, parties: tuple[str, ...]) -> None:
        """Keyholders open an answer in one sum only, so the list must outlast a kill."""
        self._chosen = parties
        self._save()

    def _opened(self, shares: list[SealedShare], current: Round) -> RoundSums | Waiting:
        if not self._chosen:
            self._choose(tuple(self._counted))
        envelopes = Envelopes.of(self._plan, shares)
        self.place.publish(current.envelopes, envelopes.to_bytes())
        unsealed = {key.name: self._unsealed(key.name, current, envelopes) for key in self._plan.protection.keyholders}
        if late := [name for name, answer in unsealed.items() if answer is None]:
            return _waiting("the unsealing", late, current)
        total = SealedSum(self._plan)
        for share in shares:
            total.add(share)
        sums: RoundSums = total.opened([answer for answer in unsealed.values() if answer], limits.MAX_ROWS).decode()
        return sums

    def _unsealed(self, keyholder: str, current: Round, envelopes: Envelopes) -> Answer | None:
        def understand(data: bytes) -> Answer:
            answer = genuine_answer(data, self._plan)
            is_wanted = (answer.keyholder.name, answer.list_digest) == (keyholder, envelopes.list_digest)
            require(is_wanted, "it is another keyholder's, or for other answers")
            return answer

        return self.place.read(current.unseal(keyholder), understand)


def _waiting(what: str, late: list[str], current: Round) -> Waiting:
    return Waiting(what + current.digest, f"{what} of {listed(late, _NAMES_SHOWN)} in round {current.asked.number}")
