"""Takes note of each share as it is added, and then warns of the parties that stand out, or refuses them."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tallyfly.base import blas
from tallyfly.encoders.curves import CurveCircuit
from tallyfly.errors import MergeError, TallyflyWarning
from tallyfly.plans.plan import Plan
from tallyfly.sharing.audit import findings, profiles
from tallyfly.sharing.audit.correlations import Correlations
from tallyfly.sharing.audit.findings import FLOOD, Finding
from tallyfly.sharing.audit.gauges import SURE, gauge_for
from tallyfly.sharing.audit.panel import Panel
from tallyfly.sharing.contribution import Contribution, party_key
from tallyfly.sharing.parties import Listed
from tallyfly.sums.moment_payload import JointSums, JointTotal
from tallyfly.sums.moments import Moments
from tallyfly.sums.payload import Total
from tallyfly.sums.privacy import Noise

_FEWEST_TO_REFUSE = 3  # of two that disagree, either may be right
_MOST_WARNINGS = 10


class _Unit(NamedTuple):
    """What is judged as one: a share or a sum, with the updates to it."""

    title: str
    contributions: tuple[Contribution, ...]


class Auditor:
    """A sum of several parties is judged as one. An earlier model is only a witness: its shares were judged then."""

    def __init__(self, plan: Plan, allowed: Sequence[str] = ()) -> None:
        self._plan = plan
        self._allowed = set(map(party_key, allowed))
        circuit = plan.additive.circuit if plan.additive else None
        self._correlations = Correlations(circuit) if isinstance(circuit, CurveCircuit) else None
        self._shelf = profiles.Shelf()
        self._rows: dict[tuple[Contribution, ...], tuple[float, float]] = {}  # and how far noise may have moved them

    def close(self) -> None:
        self._shelf.close()

    def note(self, contributions: tuple[Contribution, ...], sums: Any) -> None:
        if isinstance(sums, JointSums):
            with blas.one_thread():
                products = self._correlations.products(sums.moments) if self._correlations else None
            profile = profiles.of_moments(sums.moments, products)
        else:
            profile = profiles.of_counts(sums)
        self._keep(contributions, profile)

    def _keep(self, contributions: tuple[Contribution, ...], profile: profiles.Profiles) -> None:
        self._shelf.put(contributions, profile)
        self._rows[contributions] = profile.rows.sum(), SURE * np.sqrt(profile.noise[0, 0] * profile.rows.size)

    def judge(
        self, offers: Sequence[Listed], total: Total[Any], noise: Noise | None, models: Sequence[Listed] = ()
    ) -> None:
        moments = total.moments(noise) if isinstance(total, JointTotal) else None
        judged = self._units([offer for offer in offers if offer not in models])
        shares = [*judged, *models]
        found = {
            at: faults
            for at, faults in self.findings(shares, moments).items()
            if at < len(judged) and not self._allows(shares[at])
        }
        for at, faults in found.items():
            if len(shares) >= _FEWEST_TO_REFUSE and any(fault.is_blatant for fault in faults):
                raise _refusal(shares[at], faults)
        for at in list(found)[:_MOST_WARNINGS]:
            doubt = "" if len(shares) >= _FEWEST_TO_REFUSE else " (with two shares, the fault may be the other's)"
            warnings.warn(_in_words(shares[at], found[at]) + doubt, TallyflyWarning, stacklevel=2)
        if len(found) > _MOST_WARNINGS:
            warnings.warn(f"{len(found) - _MOST_WARNINGS:,} more parties stand out less", TallyflyWarning, stacklevel=2)

    def _units(self, offers: Sequence[Listed]) -> list[Listed]:
        """A party has one voice, however many updates it sends."""
        groups: dict[frozenset[str], list[Listed]] = defaultdict(list)
        for offer in offers:
            groups[frozenset(party_key(part.party) for part in offer.contributions)].append(offer)
        return [self._together(group) if len(group) > 1 else group[0] for group in groups.values()]

    def _together(self, offers: Sequence[Listed]) -> Listed:
        contributions = tuple(part for offer in offers for part in offer.contributions)
        self._keep(contributions, self._shelf.total([offer.contributions for offer in offers]))
        return _Unit(f"{offers[-1].title}, with the {len(offers) - 1:,} file(s) before it,", contributions)

    def findings(self, shares: Sequence[Listed], moments: Moments | None) -> dict[int, list[Finding]]:
        """By the position of the share, the furthest out first. `moments` are those of all of them together."""
        if len(shares) < 2:
            return {}
        keys = [share.contributions for share in shares]
        n_rows, doubts = np.array([self._rows[key] for key in keys]).T
        are_whole = np.array([not all(part.follows for part in key) for key in keys])
        floods = _floods(n_rows, doubts, np.array(list(map(_n_parties, shares))), are_whole)
        found = {at: [flood] for at, flood in floods.items()}
        if self._plan.layout.one_bit and moments is None:  # bits do not grow with the rows, so they have no mean
            return found
        with blas.one_thread():
            gauge = gauge_for(self._plan, moments)
            for outlier in Panel(gauge, self._shelf, keys, n_rows).outliers():
                faults = findings.of_outlier(self._plan, gauge, outlier, outlier.at in floods)
                if len(shares) >= _FEWEST_TO_REFUSE or outlier.measures.labels.least()[0] > 1:
                    found.setdefault(outlier.at, []).extend(faults)  # two sites differ with no one to say how usually
        return found

    def _allows(self, share: Listed) -> bool:
        return any(party_key(part.party) in self._allowed for part in share.contributions)


def _n_parties(share: Listed) -> int:
    return len({party_key(part.party) for part in share.contributions})


def _floods(n_rows: np.ndarray, doubts: np.ndarray, n_parties: np.ndarray, are_whole: np.ndarray) -> dict[int, Finding]:
    """The share, if there is one, that surely outweighs all the rest, with far more rows for each party in it."""
    at = int(np.argmax(n_rows - doubts))
    least = n_rows[at] - doubts[at]
    is_other = np.arange(len(n_rows)) != at
    is_usual = is_other & are_whole  # an update says nothing of how many rows a party has
    if not is_usual.any():
        return {}
    most_each = np.median((n_rows + doubts)[is_usual] / n_parties[is_usual])
    if least <= n_rows[is_other].sum() or least / n_parties[at] <= FLOOD * max(most_each, FLOOD):
        return {}
    return {at: findings.of_size(n_rows[at], max(np.median(n_rows[is_usual] / n_parties[is_usual]), 1))}


def _in_words(share: Listed, faults: list[Finding]) -> str:
    return f"{share.title} stands out: " + "; and ".join(fault.words for fault in faults)


def _refusal(share: Listed, faults: list[Finding]) -> MergeError:
    party = share.contributions[0].party
    is_alone = _n_parties(share) == 1
    remedy = "leave it out" if is_alone else "merge its parties' own shares to find which it is"
    return MergeError(
        f"{_in_words(share, faults)}; {remedy} or, if its rows are right, give `allow_unusual={party!r}`",
        party=party if is_alone else None,
    )
