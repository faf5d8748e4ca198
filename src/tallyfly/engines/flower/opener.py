"""The coordinator's part in opening sealed shares. Each sum has a folder, so that a restart keeps its list."""

from collections.abc import Callable
from pathlib import Path

from tallyfly.base import container, files
from tallyfly.base.matching import listed
from tallyfly.engines import EngineError
from tallyfly.engines.flower.messages import Content, field
from tallyfly.engines.flower.received import Received
from tallyfly.engines.flower.roster import Roster
from tallyfly.errors import InvalidValueError, require
from tallyfly.plans.plan import Plan
from tallyfly.sharing.sealing.answer import Answer, genuine_answer
from tallyfly.sharing.sealing.envelopes import Envelopes, seals_in
from tallyfly.sharing.sealing.opening import open_sent
from tallyfly.sharing.sealing.seal import Seal

_LIST = "list.envelopes"  # written last: from then on, a keyholder may have answered for it


class Opener:
    def __init__(self, plan: Plan, roster: Roster, received: Received, say: Callable[[str], None]) -> None:
        self._plan = plan
        self._roster = roster
        self._received = received
        self._say = say

    def to_merge(self, shares: dict[str, Path]) -> list[Path]:
        """The sealed shares and answers of every sum. Parties that no earlier sum holds make a new one."""
        seals = {party: next(seals_in(path)) for party, path in shares.items()}
        current = {seal.mark for seal in seals.values()}
        folders = []
        late = dict(shares)
        for list_file in self._received.sums(self._plan.fingerprint).glob(f"*/{_LIST}"):
            earlier = list(seals_in(list_file))
            if any(seal.mark in current for seal in earlier):  # otherwise all its parties have sealed again, or gone
                folders.append(list_file.parent)
                self._keep_to(earlier, seals, late)
        self._leave_out_experiments(seals, late)
        n_opened = sum(len(list(seals_in(folder / _LIST))) for folder in folders)
        if envelopes := self._accepted(late, n_opened):
            folders.append(self._new_sum(envelopes, late))
        return [path for folder in sorted(folders) for path in self._answered(folder)]

    def _keep_to(self, earlier: list[Seal], seals: dict[str, Seal], late: dict[str, Path]) -> None:
        for seal in earlier:
            party = seal.origin.party
            if late.pop(party, None) and seals[party].mark != seal.mark:
                self._say(f"The new share of {party!r} is not used: its old one is in a sum with others that stand.")

    def _leave_out_experiments(self, seals: dict[str, Seal], late: dict[str, Path]) -> None:
        experiments = [party for party in late if seals[party].conditions.experiment]
        if len(experiments) < len(seals):
            for party in experiments:
                del late[party]
                self._roster.leave_out(party, "its share is an experiment, and the others are not")

    def _accepted(self, late: dict[str, Path], n_opened: int) -> Envelopes | None:
        """Drops from `late` each share that a keyholder would refuse, before any has opened one."""
        fewest = self._plan.protection.min_parties
        while True:
            if len(late) < fewest and n_opened:
                for party in sorted(late):
                    self._roster.leave_out(party, f"it is late, and a second sum needs {fewest:,} parties")
                self._roster.require_quorum(n_opened)
                return None
            self._roster.require_quorum(n_opened + len(late))
            if len(late) < fewest:
                raise EngineError(
                    f"the plan opens no sum of fewer than {fewest:,} parties, and {len(late):,} have sent"
                )
            envelopes = Envelopes.of(self._plan, list(late.values()))
            replies = self._ask(list(self._roster.keyholders), envelopes.to_bytes(), check=b"yes")
            refused = {_unopened(reply): keyholder for keyholder, reply in replies.items() if _unopened(reply) in late}
            if not refused:
                return envelopes
            for party, keyholder in refused.items():
                del late[party]
                self._roster.leave_out(party, f"keyholder {keyholder!r} will not open its share")

    def _ask(self, keyholders: list[str], envelopes: bytes, **more: bytes) -> dict[str, Content]:
        request = {"ask": b"unseal", "plan": self._plan.to_bytes(), "envelopes": envelopes, **more}
        return dict(self._roster.ask(request, {name: self._roster.keyholders[name] for name in keyholders}))

    def _new_sum(self, envelopes: Envelopes, shares: dict[str, Path]) -> Path:
        folder = self._received.sums(self._plan.fingerprint) / envelopes.list_digest[:12]
        with files.access("make", folder):
            folder.mkdir(0o700, exist_ok=True)
        for path in shares.values():
            files.write(folder / path.name, container.read(path))
        envelopes.save(folder / _LIST)
        files.sync_folder(folder)
        files.sync_folder(folder.parent)
        return folder

    def _answered(self, folder: Path) -> list[Path]:
        """Keyholders elsewhere go first: those here have checked the list, so then no refusal can lose the sum."""
        missing = self._missing(folder)
        if all(name in self._roster.keyholders for name in missing):
            for keyholder, reply in self._ask(missing, container.read(folder / _LIST)).items():
                self._keep_answer(keyholder, reply, folder)
        if missing := self._missing(folder):
            absent = [name for name in missing if name not in self._roster.keyholders]
            reasons = "".join(
                f" ({name!r}: {self._roster.faults[name]})" for name in absent if name in self._roster.faults
            )
            raise EngineError(
                f"the shares are gathered, and need the answer of {listed(absent)}{reasons}; have each run "
                f"`tallyfly unseal` on {folder / _LIST}, put their .unseal files beside it, and run this again"
            )
        return sorted([*folder.glob("*.share"), *folder.glob("*.unseal")])

    def _missing(self, folder: Path) -> list[str]:
        held = map(open_sent, folder.glob("*.unseal"))
        answered = {answer.keyholder for answer in held if isinstance(answer, Answer)}
        return [key.name for key in self._plan.protection.keyholders if key not in answered]

    def _keep_answer(self, keyholder: str, reply: Content, folder: Path) -> None:
        try:
            require("unopened" not in reply, f"it will not open the share of {_unopened(reply)!r:.220}")
            answer = genuine_answer(field(reply, "answer"), self._plan)
            require((answer.keyholder.name, answer.list_digest[:12]) == (keyholder, folder.name), "it is another's")
        except InvalidValueError as error:
            self._roster.leave_out(keyholder, f"it gave no valid answer: {str(error)[:400]}")
        else:
            files.write(folder / f"{files.name_for(keyholder)}.unseal", reply["answer"])
            self._say(f"Received the answer of keyholder {keyholder!r}.")


def _unopened(reply: Content) -> str:
    return reply.get("unopened", b"").decode(errors="replace")
