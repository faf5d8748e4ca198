"""Leaving parties out of a merge, to validate on them or because they have withdrawn."""

from collections.abc import Sequence

from tallyfly.base.matching import listed
from tallyfly.errors import MergeError
from tallyfly.sharing.contribution import party_key
from tallyfly.sharing.parties import Listed


class LeftOut:
    def __init__(self, parties: Sequence[str] = ()) -> None:
        self._names = {party_key(party): party for party in parties}
        self._met: set[str] = set()

    def names(self, party: str) -> bool:
        """Whether the party is to be left out. If so, it has now been met."""
        key = party_key(party)
        if key in self._names:
            self._met.add(key)
        return key in self._names

    def covers(self, share: Listed) -> bool:
        """Whether all of the share is to be left out. Refuses if only some of it is."""
        named = [part for part in share.contributions if self._names and self.names(part.party)]
        if len(named) in (0, len(share.contributions)):
            return bool(named)
        party = named[0].party
        if named[0].opened:
            fault = (
                "it is in an opened sum, which cannot be taken apart; leave out every party of that sum, or have the "
                "others seal again, which spends their privacy again"
            )
        else:
            fault = "a sum cannot be taken apart, so merge the parties' own shares"
        raise MergeError(f"party {party!r} cannot be left out of {share.title}: {fault}", party=party)

    def require_all_met(self, kept: Sequence[Listed]) -> None:
        """A misspelt name would leave the party in, unnoticed."""
        if absent := [name for key, name in self._names.items() if key not in self._met]:
            parties = sorted({part.party for share in kept for part in share.contributions})
            raise MergeError(
                f"`leave_out=` names {listed(absent)}, but no share is theirs; here are {listed(parties, 10)}"
            )
        if self._names and not kept:
            raise MergeError("`leave_out=` leaves no share to merge")
