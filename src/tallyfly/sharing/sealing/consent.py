"""What a party makes sure of before it seals. None of it depends on its rows."""

from collections.abc import Sequence

from tallyfly.base.matching import listed
from tallyfly.errors import InvalidValueError, require
from tallyfly.plans.protection import Protection
from tallyfly.plans.public_key import PublicKey
from tallyfly.sums.privacy import Privacy


def require_trusted(protection: Protection, trusted: Sequence[PublicKey]) -> None:
    """A plan's author could hold every key in it, or leave them out."""
    if not protection.is_sealed:
        require(not trusted, "`trust=` names a keyholder, but this plan has none, so the share would not be sealed")
        return
    holders = " and ".join(map(str, protection.keyholders))
    for key in trusted:
        is_listed = key in protection.keyholders or key == protection.party_keys.get(key.name)
        require(is_listed, f"the trusted key {key} is not among this plan's keyholders: {holders}")
    require(
        set(trusted) & set(protection.keyholders),
        f"this plan's shares are sealed to {holders}; name one that you trust with `trust=`, by a public key that you "
        "had from its owner",
    )


def unconfirmed_company(protection: Protection, party: str, trusted: Sequence[PublicKey]) -> str | None:
    """Why a sum with no noise could hold the party among invented others alone; None if it could not."""
    confirmed = set(trusted)
    others = [key.name for key in protection.parties if key.name != party and key not in confirmed]
    if not protection.is_sealed or protection.privacy or len(others) < protection.min_parties - 1:
        return None
    return (
        f"with no noise, this share could be opened among {listed(others)} alone, whose keys the plan's author could "
        "have made; confirm the parties' keys with their owners, and name those too with `trust=`"
    )


def require_same_privacy(fixed: Privacy | None, chosen: Privacy | None) -> None:
    if fixed is None:
        require(
            chosen is None,
            "this plan's keyholders add no noise, so it has no epsilon; agree to that with `epsilon=None`, or ask for "
            "a plan that has one",
        )
    elif chosen is None or (chosen.epsilon, chosen.delta) != (fixed.epsilon, fixed.delta):
        raise InvalidValueError(
            f"this plan fixes the privacy of every share; agree to it with `epsilon={fixed.epsilon}` and "
            f"`delta={fixed.delta}`"
        )


def require_covered(fixed: Privacy, rows_per_person: int | None) -> None:
    """The keyholders' noise must hide all the rows that the party counts of one person."""
    most = fixed.rows_per_person
    if most is None:
        require(
            rows_per_person in (None, 1),
            f"this plan's noise hides one row, not a person's {rows_per_person}; count one of each with "
            "`rows_per_person=1`, or ask for a plan that allows more",
        )
        return
    require(
        rows_per_person is not None and rows_per_person <= most,
        f"this plan's noise hides a person of up to {most:,} row(s), so say whose each row is with `groups=`, and "
        f"count no more than `rows_per_person={most}`",
    )
