"""What all the envelopes of one sum have in common."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from tallyfly.base import limits, records
from tallyfly.base.records import Within
from tallyfly.errors import require, require_at_most
from tallyfly.plans.plan import AddedClasses, Plan
from tallyfly.plans.protection import MOST_KEYHOLDERS
from tallyfly.sharing.contribution import Digest
from tallyfly.sharing.header import kind_named
from tallyfly.sharing.summand import plan_of
from tallyfly.sums.payload import PayloadKind
from tallyfly.sums.privacy import Noise, Privacy
from tallyfly.sums.vectors import Section

_IN_WORDS = {
    "added_classes": "its classes, so it belongs in a sum of its own",
    "plan": "its plan",
    "protection": "its plan",
    "n_keyholders": "its keyholders",
    "payload": "its kind of sums",
    "request": "the request that it answers",
    "layout": "the shape of its sums",
    "privacy": "its privacy",
    "bits": "its modulus",
    "experiment": "whether it is an experiment",
}


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """Each envelope is bound to them, and a keyholder works out its noise from them alone."""

    plan: Digest
    added_classes: AddedClasses = ()  # of the plan
    protection: Annotated[str, Within(pattern="[0-9a-f]{64}")]
    n_keyholders: Annotated[int, Within(least=2, most=MOST_KEYHOLDERS)]
    payload: Annotated[str, Within(most=40)]
    layout: Any
    request: Annotated[str, Within(most=64)] = ""  # the digest of what the sums answer; empty for a party's counts
    privacy: Privacy | None
    bits: int  # of the modulus
    experiment: bool = False

    def __post_init__(self) -> None:
        require(self.bits in (32, 64), "its modulus must have 32 or 64 bits")
        record = kind_named(self.payload).layout_record
        if not isinstance(self.layout, record):
            object.__setattr__(self, "layout", records.conform(self.layout, record))
        require_at_most(sum(each.size for each in self.sections), limits.MAX_NOISY_ENTRIES, "its number of sums")

    @classmethod
    def of(
        cls, plan: Plan, kind: PayloadKind[Any], privacy: Privacy | None, experiment: bool, request: str = ""
    ) -> "Conditions":
        protection = plan.protection
        return cls(
            plan=plan.fingerprint,
            added_classes=plan.added_classes,
            protection=protection.digest,
            n_keyholders=len(protection.keyholders),
            payload=kind.tag,
            layout=kind.layout,
            request=request,
            privacy=privacy,
            bits=protection.bits_for(kind, privacy),
            experiment=experiment,
        )

    @classmethod
    def of_counts(cls, plan: Plan, experiment: bool) -> "Conditions":
        """Those of a party's share."""
        return cls.of(plan, plan.payload_kind, plan.protection.privacy, experiment)

    def plan_within(self, plan: Plan, title: str) -> Plan:
        """The plan with just the classes that these sums have."""
        return plan_of(title, self.plan, self.added_classes, plan)

    @cached_property
    def kind(self) -> PayloadKind[Any]:
        return kind_named(self.payload)(self.layout)

    @cached_property
    def sections(self) -> tuple[Section, ...]:
        return self.kind.sections(self.privacy is not None)

    @property
    def noise(self) -> Noise | None:
        """Of an opened sum."""
        return self.kind.noise(self.privacy).times(self.n_keyholders) if self.privacy else None

    @property
    def is_private(self) -> bool:
        """An experiment is not: it is opened any number of times, so its noise can be averaged away."""
        return self.privacy is not None and self.privacy.protects and not self.experiment

    def difference(self, other: "Conditions") -> str | None:
        return next((words for name, words in _IN_WORDS.items() if getattr(self, name) != getattr(other, name)), None)
