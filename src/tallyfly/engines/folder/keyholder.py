"""A keyholder. It opens only answers to the current request, and its ledger lets each be opened in one sum."""

from tallyfly.base import container
from tallyfly.engines.folder.place import Finished, Place, Round, suffix_of
from tallyfly.engines.folder.side import Side, Waiting
from tallyfly.errors import require
from tallyfly.plans.plan import Plan
from tallyfly.sharing.key import Key
from tallyfly.sharing.sealing.answer import genuine_answer
from tallyfly.sharing.sealing.envelopes import Envelopes, envelopes_in


class Keyholder(Side):
    def __init__(self, place: Place, plan: Plan, key: Key) -> None:
        super().__init__(place)
        require(key.public in plan.protection.keyholders, f"the key {key.public} is not one of this plan's keyholders")
        self._plan = plan
        self._key = key
        self._name = key.public.name

    def step(self) -> Waiting | None:
        current = self.place.current(self._plan.fingerprint)
        if isinstance(current, Finished):
            self.place.clear(suffix_of(self._name, "unseal"))
            return self.place.say("The refinement has finished.")
        if current is None:
            return Waiting("", f"a request in {self.place.folder}")
        number = current.asked.number
        if (envelopes := self._envelopes(current)) is None or not self._unseal(current, envelopes):
            return Waiting(current.envelopes, f"the coordinator's list of the answers in round {number}")
        self.place.say_once(f"Unsealed round {number}, for {len(envelopes.parties):,} answer(s).")
        return Waiting(current.digest, f"the coordinator to end round {number}")

    def _envelopes(self, current: Round) -> Envelopes | None:
        def understand(data: bytes) -> Envelopes:
            envelopes = envelopes_in(container.unwrap(data), current.envelopes)
            require(envelopes.conditions.request == current.digest, "it is for another request")
            return envelopes

        return self.place.read(current.envelopes, understand)

    def _unseal(self, current: Round, envelopes: Envelopes) -> bool:
        name = current.unseal(self._name)
        earlier = self.place.read(name, lambda data: genuine_answer(data, self._plan))
        if earlier and (earlier.keyholder, earlier.list_digest) == (self._key.public, envelopes.list_digest):
            return True
        unsealing = None
        with self.place.forgiving(current.envelopes):
            unsealing = self._key.unsealing(self._plan, envelopes)
        if unsealing is None:
            return False
        self.place.publish(name, unsealing.answer().to_bytes())
        self.place.clear(suffix_of(self._name, "unseal"), but=name)
        return True
