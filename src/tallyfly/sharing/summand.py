"""What a merge adds: a share, or the sums of an earlier model, laid out for the plan's classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tallyfly.base.matching import listed
from tallyfly.errors import InvalidValueError, MergeError
from tallyfly.plans.plan import AddedClasses, Plan
from tallyfly.sharing.contribution import Contribution
from tallyfly.sharing.share import Share
from tallyfly.sums.classes import for_classes


@dataclass(frozen=True)
class Summand:
    title: str
    contributions: tuple[Contribution, ...]
    decode: Callable[[], Any]
    is_model: bool = False

    @classmethod
    def of(cls, share: Share) -> "Summand":
        return cls(share.title, share.contributions, share.decode)

    @classmethod
    def under(cls, plan: Plan, share: Share) -> "Summand":
        """Refuses a share that is of neither the plan nor a narrower one."""
        narrow = plan_of(share.title, share.fingerprint, share.header.added_classes, plan, share.sole_party)
        share.require_adds_to(narrow.fingerprint, narrow.payload_kind)
        return cls.of(share).widened(narrow, plan)

    @property
    def sole_party(self) -> str | None:
        return self.contributions[0].party if len(self.contributions) == 1 else None

    def widened(self, narrow: Plan, wide: Plan) -> "Summand":
        if narrow.classes == wide.classes:
            return self

        def decode() -> Any:
            seed = [part.digest for part in self.contributions]
            return for_classes(self.decode(), narrow.classes or (), wide.classes or (), seed)

        return Summand(self.title, self.contributions, decode, self.is_model)


def plan_of(title: str, fingerprint: str, added: AddedClasses, plan: Plan, party: str | None = None) -> Plan:
    """The plan with just the classes that a file was counted with. The caller compares the fingerprints."""
    if fingerprint == plan.fingerprint:
        return plan
    lacking = sorted(set(added).difference(plan.classes or ()), key=str)
    if lacking and comes_from(plan, added, fingerprint):
        raise MergeError(
            f"{title} has classes that were added to this plan since: {listed(lacking)}; add them here too, with "
            "`with_classes`",
            party=party,
        )
    narrow = plan.with_only(added)
    return narrow if narrow.fingerprint == fingerprint else plan


def comes_from(plan: Plan, added: AddedClasses, fingerprint: str) -> bool:
    """Whether a file's plan is this one but for the classes added to either."""
    try:
        return plan.original.with_classes(added).fingerprint == fingerprint
    except InvalidValueError:
        return False
