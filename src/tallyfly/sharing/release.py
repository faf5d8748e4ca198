"""Turning a party's sums into its share, clear, private or sealed."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tallyfly.base import limits
from tallyfly.errors import BudgetError, DrownedError, TallyflyWarning, require
from tallyfly.plans.drowning import SIZE_IT, drowning
from tallyfly.plans.parameters import checked, checked_names
from tallyfly.plans.plan import Plan
from tallyfly.plans.public_key import PublicKey, public_keys
from tallyfly.sharing.contribution import Contribution, party_key, require_party_name
from tallyfly.sharing.history import Follows
from tallyfly.sharing.key import signer_of
from tallyfly.sharing.ledger import Ledger
from tallyfly.sharing.sealing import consent
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sharing.sealing.opening import AnyShare
from tallyfly.sharing.sealing.seal import Origin
from tallyfly.sharing.sealing.sealed_share import SealedShare, sealed
from tallyfly.sharing.share import Share
from tallyfly.sharing.signing import Signer, require_may_sign
from tallyfly.sharing.since import Since
from tallyfly.sharing.spending import Release
from tallyfly.sharing.split import Split
from tallyfly.sharing.trace import Trace
from tallyfly.sums.classes import for_classes
from tallyfly.sums.differences import Learned, counts_of
from tallyfly.sums.payload import PayloadKind
from tallyfly.sums.privacy import MOST_DELTA, MOST_EPSILON, Privacy


@dataclass(frozen=True)
class Sender:
    """A party, and how it has chosen to send."""

    party: str
    privacy: Privacy | None = None
    version: int = 0
    ledger: Ledger | None = None  # None, with privacy or a seal: an experiment
    budget: float | None = None
    allow_noisy: bool = False
    allow_outside: tuple[str | int, ...] = ()
    trusted: tuple[PublicKey, ...] = ()  # keyholders, and perhaps parties: with any, it seals or sends nothing
    signer: Signer | None = None
    since: Since | None = None  # for an update
    state: str | None = None  # that a clear update leads to

    @classmethod
    def checked(
        cls,
        party: Any,
        epsilon: Any,
        delta: Any = 0.0,
        version: Any = 0,
        *,
        ledger: Any = None,
        budget: Any = None,
        allow_noisy: Any = False,
        allow_outside: Any = (),
        trust: Any = None,
        key: Any = None,
    ) -> "Sender":
        """The usual ledger is kept, unless `ledger` is another, or False."""
        party = checked("party", party)
        epsilon = checked("epsilon", epsilon)
        delta = checked("delta", delta)
        version = checked("version", version)
        budget = checked("budget", budget)
        require_party_name(party)
        require(isinstance(ledger, Ledger | bool | None), "ledger must be a tallyfly.Ledger, or False")
        book = ledger if isinstance(ledger, Ledger) else None
        exact = cls(party, None, version, trusted=public_keys(trust, "trust"), signer=signer_of(key))
        exact = replace(exact, allow_outside=checked_names("allow_outside", allow_outside))
        if epsilon is None:
            require(not delta and budget is None, "`delta=` and `budget=` are for a private share, with `epsilon=`")
            return replace(exact, ledger=book or Ledger()) if exact.trusted and ledger is not False else exact
        privacy = Privacy(epsilon, delta)
        if ledger is False:
            require(budget is None, "an experiment keeps no ledger, so it has no `budget=`")
            return replace(exact, privacy=privacy)
        require(
            privacy.protects,
            f"epsilon={epsilon:g} with delta={delta:g} would protect no one: the most are {MOST_EPSILON:g} and "
            f"{MOST_DELTA:g}, unless `ledger=False` declares an experiment",
        )
        allow_noisy = checked("allow_noisy", allow_noisy)
        return replace(exact, privacy=privacy, ledger=book or Ledger(), budget=budget, allow_noisy=allow_noisy)

    def following(self, since: Any, only_new: Any = False, new_people: Any = False) -> "Sender":
        """For an update, unless `since` is None. Version 0 then stands for the next."""
        require(
            isinstance(only_new, bool) and isinstance(new_people, bool), "only_new and new_people are True or False"
        )
        if since is None:
            require(
                not (only_new or new_people), "`only_new=True` and `new_people=True` are for an update, with `since=`"
            )
            return self
        require(self.privacy or not new_people, "`new_people=True` is for a private update, with `epsilon=`")
        followed = Since.checked(since, self.party, only_new, new_people)
        earlier = followed.follows.version
        version = checked("version", self.version or earlier + 1)
        require(version > earlier, f"{followed.title} has version {earlier}, so its update needs a higher `version=`")
        return replace(self, since=followed, version=version)

    @property
    def follows(self) -> Follows | None:
        return self.since.follows if self.since else None

    def followed_release(self) -> Release | None:
        """That of the share which its update follows, if the ledger has it."""
        follows = self.follows
        if follows is None or self.ledger is None:
            return None
        return self.ledger.release_behind(self.party, follows.version, follows.state)

    def followed_trace(self) -> Trace | None:
        followed = self.followed_release()
        return followed.trace if followed else None

    @property
    def is_clear(self) -> bool:
        """Whether its share has neither noise nor a seal, and so is the same each time."""
        return self.privacy is None and not self.trusted

    @property
    def is_experiment(self) -> bool:
        return not self.is_clear and self.ledger is None

    def require_agrees_with(self, plan: Plan) -> None:
        """About keys, and about the privacy that a sealed plan fixes."""
        protection = plan.protection
        consent.require_trusted(protection, self.trusted)
        require_may_sign(protection, self.party, self.signer.public if self.signer else None)
        if protection.is_sealed:
            consent.require_same_privacy(protection.privacy, self.privacy)
        if not set(self.trusted) <= set(protection.keyholders):  # it has confirmed some parties, and relies on that
            doubt = consent.unconfirmed_company(protection, self.party, self.trusted)
            require(not doubt, str(doubt))

    def require_can_send(self, plan: Plan) -> None:
        """What can be refused before any row is read."""
        self.require_agrees_with(plan)
        if self.since:
            self.since.plan_within(plan)
            self.since.require_like(self.privacy is not None, plan.protection.is_sealed)
        if self.privacy is None:
            return
        if self.since and self.since.has_spent and self.ledger and not self.followed_release():
            raise BudgetError(
                f"the ledger {self.ledger.path} does not have {self.since.title}, so what was spent is unknown; give "
                "the one that it used, as `ledger=`"
            )
        plan.payload_kind.noise(self.privacy)
        plan.require_public()
        entries = plan.layout.n_entries + plan.n_moments
        require(entries <= limits.MAX_NOISY_ENTRIES, f"{entries:,} counts are too many to add noise to; {SIZE_IT}")

    def require_not_drowned(self, plan: Plan, n_rows: int) -> None:
        """An experiment spends nothing, so it is only warned."""
        fault = self.privacy and not self.allow_noisy and drowning(plan, self.privacy, n_rows)
        if fault and self.is_experiment:
            warnings.warn(fault, TallyflyWarning, stacklevel=2)
        elif fault:
            raise DrownedError(f"{fault}; or spend it all the same with `allow_noisy=True`")

    def protecting(self, plan: Plan, rows_per_person: int | None) -> "Sender":
        """For sums with at most so many rows of each person; None protects a row."""
        if self.privacy is None:
            return self
        if fixed := plan.protection.privacy:
            consent.require_covered(fixed, rows_per_person)
            rows_per_person = fixed.rows_per_person
        return replace(self, privacy=replace(self.privacy, rows_per_person=rows_per_person))

    def with_least_noise(self, kind: PayloadKind[Any]) -> "Sender":
        """With no δ, which protects more, if that also takes less noise. It does where a row moves few sums."""
        if self.privacy is None:
            return self
        pure = replace(self.privacy, delta=0.0)
        is_quieter = 2 * pure.scale(kind.sensitivity) ** 2 <= kind.noise(self.privacy).variance
        return replace(self, privacy=pure) if is_quieter else self

    def release_of(self, plan: Plan, digest: str, split: Split | None = None, scored: str = "") -> Release:
        """What the ledger would record for the clear sums with this digest."""
        by_person = split if split and split.person else None
        wanted = Release(self.party, plan.fingerprint, self.version, self.privacy, digest, scored, by_person)
        if plan.added_classes:
            wanted = replace(wanted, widened_from=plan.original.fingerprint)
        followed = self.followed_release()
        return replace(wanted, follows=self.follows, parent=followed.key if followed else "")

    def release_of_rows(
        self, plan: Plan, sums: Learned, split: Split | None = None, trace: Trace | None = None
    ) -> Release:
        """Likewise for a model's sums, with what tells the ledger that it has met these rows."""
        kind = plan.payload_kind
        wanted = replace(self.release_of(plan, kind.digest(sums), split), trace=trace)
        if not kind.n_rows(sums):  # which many parties may have in common
            return replace(wanted, table=f"no rows of {party_key(self.party)}")
        if not plan.added_classes:
            return wanted
        class_rows = dict(zip(plan.classes or (), counts_of(sums).class_rows, strict=True))
        least = plan.with_only(label for label, n_rows in class_rows.items() if n_rows)  # that can hold these rows
        narrowed = for_classes(sums, plan.classes or (), least.classes or ())
        return replace(wanted, table=f"{least.fingerprint} {least.payload_kind.digest(narrowed)}")

    def releases_on_record(self, plan: Plan) -> list[Release]:
        """Those that are this release but for their sums, the earliest first."""
        wanted = self.release_of(plan, "")
        earlier = self.ledger.releases() if self.ledger else []
        return [release for release in earlier if replace(release, counts="") == wanted]

    def release_of_any_sums(self, plan: Plan) -> Release:
        """The latest on record, or else a new one."""
        earlier = self.releases_on_record(plan)
        return earlier[-1] if earlier else self.release_of(plan, "")

    def spend(self, wanted: Release, draw: Callable[[], AnyShare]) -> AnyShare:
        return self.ledger.release(wanted, self.budget, draw) if self.ledger else draw()

    def share_of(self, plan: Plan, sums: Any, split: Split | None, n_threads: int) -> AnyShare:
        """Unless it is clear, this is a new draw, so it belongs inside `spend`."""
        self.require_can_send(plan)
        assert not plan.protection.is_sealed or self.privacy == plan.protection.privacy
        return self.packed(plan, plan.payload_kind, sums, split, n_threads)

    def packed(self, plan: Plan, kind: PayloadKind[Any], sums: Any, split: Split | None, n_threads: int) -> AnyShare:
        """Likewise for sums of any kind, from a sender that agrees with the plan."""
        if plan.protection.is_sealed:
            return self._sealed(plan, kind, sums, split)
        share = self._unsealed(plan, kind, sums, split, n_threads)
        return share.signed_by(self.signer) if self.signer else share

    def _sealed(self, plan: Plan, kind: PayloadKind[Any], sums: Any, split: Split | None) -> SealedShare:
        if not self.is_experiment and (doubt := consent.unconfirmed_company(plan.protection, self.party, self.trusted)):
            warnings.warn(doubt, TallyflyWarning, stacklevel=2)
        key = self.signer.public if self.signer else None
        origin = Origin(party=self.party, version=self.version, key=key, split=split, follows=self.follows)
        vector = kind.to_vector(sums, self.privacy is not None)
        conditions = Conditions.of(plan, kind, self.privacy, self.is_experiment, kind.request)
        return sealed(plan, conditions, origin, vector, self.signer)

    def _unsealed(self, plan: Plan, kind: PayloadKind[Any], sums: Any, split: Split | None, n_threads: int) -> Share:
        """With privacy, all that it states comes from noisy sums."""
        if self.privacy:
            sums = kind.with_noise(sums, self.privacy, n_threads)
        n_rows = kind.n_rows(sums)
        contribution = Contribution(
            party=self.party,
            version=self.version,
            privacy=self.privacy,
            rows=None if self.privacy else n_rows,
            estimated_rows=n_rows if self.privacy else None,
            digest=kind.digest(sums),
            experiment=self.is_experiment,
            split=split,
            follows=self.follows,
            state=self.state,
        )
        return Share.of(kind, sums, plan.fingerprint, (contribution,), plan.added_classes)
