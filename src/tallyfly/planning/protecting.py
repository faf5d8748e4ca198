"""Plans whose shares are signed or sealed."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tallyfly.base import limits
from tallyfly.errors import InvalidValueError, require
from tallyfly.planning.hints import Hints
from tallyfly.planning.rounds import with_private_rounds
from tallyfly.plans.parameters import checked
from tallyfly.plans.plan import Plan
from tallyfly.plans.protection import Protection
from tallyfly.plans.public_key import PublicKey, public_keys
from tallyfly.sharing.sealing.sealed_share import most_file_bytes
from tallyfly.sums.privacy import Privacy

_ROOM = 100  # times the rows that are expected
_ROWS_IF_UNKNOWN = 10**9
_MOST_SHRINKINGS = 12


def protection_from(
    hints: Hints, keyholders: Any, parties: Any, min_parties: Any, rows_per_person: Any, max_total_rows: Any
) -> Protection:
    holders = _by_name(public_keys(keyholders, "keyholders"))
    signers = _by_name(public_keys(parties, "parties"))
    min_parties = checked("min_parties", min_parties)
    rows_per_person = checked("rows_per_person", rows_per_person)
    max_total_rows = checked("max_total_rows", max_total_rows)
    require(
        rows_per_person is None or (holders and hints.epsilon),
        "`rows_per_person=` is for a plan with `keyholders=` and `epsilon=`; under any other, each party chooses",
    )
    if not holders:
        require(max_total_rows is None, "`max_total_rows=` is for a plan with `keyholders=`")
        return Protection(parties=signers, min_parties=min_parties or 1)
    require(hints.epsilon or not hints.delta, "`delta=` needs `epsilon=`")
    privacy = Privacy(hints.epsilon, hints.delta, rows_per_person) if hints.epsilon else None
    usual_fewest = 1 if privacy else max(len(signers), 1)
    usual_rows = min(_ROOM * hints.expected_rows, limits.MAX_ROWS) if hints.expected_rows else _ROWS_IF_UNKNOWN
    return Protection(
        keyholders=holders,
        parties=signers,
        min_parties=min_parties or usual_fewest,
        privacy=privacy,
        max_total_rows=max_total_rows or usual_rows,
    )


def _by_name(keys: tuple[PublicKey, ...]) -> tuple[PublicKey, ...]:
    return tuple(sorted(keys, key=lambda key: key.name))


def protected_plan(plan_for: Callable[[Hints], Plan], hints: Hints, protection: Protection) -> Plan:
    if protection.privacy:
        hints = _for_keyholders_noise(hints, protection, protection.privacy)

    def made(hints: Hints) -> Plan:
        return with_private_rounds(replace(plan_for(hints), protection=protection), hints)

    if protection.is_sealed and hints.max_share_bytes:
        hints = _shrunk_to_fit(made, hints, hints.max_share_bytes)
    return made(hints)


def _for_keyholders_noise(hints: Hints, protection: Protection, privacy: Privacy) -> Hints:
    """One draw for each keyholder, however many parties. Hiding N rows of a person is like having 1/N of the rows."""
    n_rows = hints.expected_rows and max(hints.expected_rows // (privacy.rows_per_person or 1), 1)
    return replace(hints, expected_parties=len(protection.keyholders), expected_rows=n_rows)


def _shrunk_to_fit(made: Callable[[Hints], Plan], hints: Hints, allowed: int) -> Hints:
    """The planner reckons on sums that compress, which masked ones do not. So it is offered less, until they fit."""
    for _ in range(_MOST_SHRINKINGS):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a plan that may not be the one made
            n_bytes = most_file_bytes(made(hints))
        if n_bytes <= allowed:
            return hints
        offered = int((hints.max_share_bytes or allowed) * min(max(allowed / n_bytes, 0.5), 0.9))
        hints = replace(hints, max_share_bytes=max(offered, 1))
    raise InvalidValueError(f"no sealed share fits in `max_share_bytes={allowed}`; allow more")
