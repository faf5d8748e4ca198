"""What a party gives as `since=`: the share that an update follows, or all its files so far."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tallyfly.base import files
from tallyfly.errors import InvalidValueError, require
from tallyfly.plans.plan import Plan
from tallyfly.sharing.contribution import party_key
from tallyfly.sharing.history import Follows
from tallyfly.sharing.parties import all_contributions, each_party_once
from tallyfly.sharing.sealing.opening import AnyShare, open_share
from tallyfly.sharing.sealing.sealed_share import SealedShare
from tallyfly.sharing.share import Share
from tallyfly.sharing.split import Split
from tallyfly.sharing.summand import Summand, plan_of
from tallyfly.sums.classes import for_classes
from tallyfly.sums.differences import Learned


@dataclass(frozen=True)
class Since:
    shares: tuple[AnyShare, ...]  # the one that is followed last
    only_new: bool = False  # the caller says that the rows at hand all came after it
    new_people: bool = False
    recounted: Learned | None = field(default=None, compare=False)  # the rows up to it, where a table still has them

    @classmethod
    def checked(cls, given: Any, party: str, only_new: bool, new_people: bool) -> "Since":
        is_one = not isinstance(given, Iterable) or files.is_source(given)
        shares = sorted(map(open_share, [given] if is_one else given), key=_version_of)
        require(shares, "`since=` needs the share that this one follows")
        for share in shares:
            is_own = list(map(party_key, share.parties)) == [party_key(party)]
            require(is_own, f"`since=` takes a share of party {party!r} alone, not {_title_of(share)}")
        return cls(tuple(shares), only_new, new_people)

    @property
    def last(self) -> AnyShare:
        return self.shares[-1]

    @property
    def title(self) -> str:
        return _title_of(self.last)

    @property
    def has_spent(self) -> bool:
        """Whether the last share is private, and no experiment."""
        last = self.last
        return last.is_private and (isinstance(last, SealedShare) or not last.contributions[0].experiment)

    @property
    def follows(self) -> Follows:
        last = self.last
        if isinstance(last, SealedShare):
            return Follows(_version_of(last), state_of(last), new_people=self.new_people)
        (part,) = last.contributions
        earlier_rows = part.follows.rows if part.follows else 0
        return Follows(part.version, part.last_state, earlier_rows + (part.rows or 0), self.new_people)

    def plan_within(self, plan: Plan) -> Plan:
        """The plan with just the classes that the last share has. Refuses one that is not of this plan's counts."""
        last = self.last
        if isinstance(last, SealedShare):
            last.seal.require_under(plan)
            last.seal.require_counts_under(plan)
            return last.seal.conditions.plan_within(plan, self.title)
        Summand.under(plan, last)
        return plan_of(self.title, last.fingerprint, last.added_classes, plan)

    def names(self, sums: Learned, state: str, plan: Plan) -> bool:
        """Whether the sums had this name, when the plan had only the classes of the last share."""
        narrow = self.plan_within(plan)
        then = for_classes(sums, plan.classes or (), narrow.classes or ())
        kind = narrow.payload_kind
        return kind.n_rows(then) == plan.payload_kind.n_rows(sums) and kind.digest(then).startswith(state)

    def require_like(self, is_private: bool, is_sealed: bool) -> None:
        last = self.last
        if isinstance(last, SealedShare):
            return
        (part,) = last.contributions
        require(not is_sealed, f"`since=` takes the party's own sealed share, and {self.title} is not sealed")
        if is_private and not part.privacy:
            raise InvalidValueError(
                f"{self.title} has exact counts, and an update to it must too; for a private one, send all the rows "
                "with no `since=`, or the new ones under another party's name"
            )
        require(
            is_private or not part.privacy, f"{self.title} is private, and an update to it must be too; give `epsilon=`"
        )

    def require_same_split(self, split: Split | None) -> None:
        """A model records one for each party, and scoring by it must meet no row that was learned."""
        last = self.last
        earlier = last.seal.origin.split if isinstance(last, SealedShare) else last.contributions[0].split
        require(
            split is None or earlier in (None, split),
            f"{self.title} held out other rows than its update would; give the `holdout=`, `person=` and `missing=` "
            "that it had, or send a whole share, with a higher `version=` and no `since=`",
        )

    def exact_sums(self, plan: Plan) -> Learned | None:
        """Of all the rows up to the last share, if they are at hand. No noisy or masked file is ever subtracted."""
        if self.recounted is not None:
            return self.recounted
        clear = [share for share in self.shares if isinstance(share, Share) and share.contributions[0].is_clear]
        starts_whole = not all(share.contributions[0].follows for share in clear)
        if len(clear) < len(self.shares) or not starts_whole:
            return None
        chain = each_party_once(clear)
        require(
            not _has_any_out(chain), f"`since=` takes files as they were sent, and {self.title} has had some taken out"
        )
        return plan.payload_kind.sum_of(Summand.under(plan, share).decode() for share in chain)


def state_of(share: AnyShare) -> str:
    """Of a party's own share."""
    return share.seal.state if isinstance(share, SealedShare) else share.contributions[0].last_state


def _has_any_out(shares: Sequence[Share]) -> bool:
    return any(step.is_taken_out for part in all_contributions(shares) for step in part.history)


def _version_of(share: AnyShare) -> int:
    return share.seal.origin.version if isinstance(share, SealedShare) else share.contributions[0].version


def _title_of(share: AnyShare) -> str:
    return share.seal.title if isinstance(share, SealedShare) else share.title
