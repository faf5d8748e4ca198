"""Score files, checked and added up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any, NamedTuple

from tallyfly.base import files
from tallyfly.base.matching import loose, name_key
from tallyfly.errors import MergeError
from tallyfly.judging.binned import Binned
from tallyfly.judging.outcomes import Outcomes
from tallyfly.judging.results import Results, results_of
from tallyfly.model.classifier import Classifier
from tallyfly.plans.plan import Plan
from tallyfly.sharing.contribution import Contribution, total_noise
from tallyfly.sharing.gathering import require_signed_share
from tallyfly.sharing.leaving_out import LeftOut
from tallyfly.sharing.parties import all_contributions, each_party_once, require_different_tables
from tallyfly.sharing.sealing.opening import SentSource, open_sent, opened_sums
from tallyfly.sharing.sealing.seal import Seal
from tallyfly.sharing.share import Share
from tallyfly.sums.score_payload import ScoreKind, ScoreLayout


class Site(NamedTuple):
    """One party or, if they were sealed, the parties of one sum."""

    parties: tuple[str, ...]
    outcomes: Outcomes


@dataclass
class Division:
    """The groups of one column, over the parties that gave them."""

    column: str
    parties: list[str] = field(default_factory=list)
    _are_fixed: bool = False
    _counts: dict[str, tuple[str, Binned]] = field(default_factory=dict)  # each with its name, by loose spelling

    def add(self, parties: Sequence[str], groups: dict[str, Binned], are_fixed: bool) -> None:
        keys = set(map(loose, groups))
        self._are_fixed |= are_fixed
        if self._counts and self._are_fixed and keys != set(self._counts):
            raise MergeError(f"its groups of {self.column!r} are not the others'; every party must use the same")
        self.parties += parties
        for name, counts in groups.items():
            first_name, earlier = self._counts.get(loose(name), (name, None))
            self._counts[loose(name)] = first_name, earlier + counts if earlier else counts

    def outcomes(self) -> dict[str, Outcomes]:
        return {name: counts.outcomes() for name, counts in self._counts.values()}


@dataclass(frozen=True)
class Pool:
    contributions: tuple[Contribution, ...]
    whole: Outcomes
    sites: list[Site]
    divisions: list[Division]
    is_before_calibration: bool  # whether they are the scores of the model as it was before it was calibrated

    @property
    def not_held_out(self) -> list[str]:
        """The parties that scored a whole table."""
        return [part.party for part in self.contributions if not (part.split and part.split.fraction)]

    def under(self, model: Classifier, outcomes: Outcomes) -> Outcomes:
        """A correction of two classes only moves each bin, so it needs no new score files."""
        calibration = model.calibration
        if not (calibration and self.is_before_calibration) or outcomes.contest:
            return outcomes
        corrected = outcomes.rankings[1].corrected(calibration.slope, calibration.offset)
        return Outcomes.of_two(corrected, calibration.cut, outcomes.crowding)

    def results(self, model: Classifier, positive: Any) -> Results:
        def of(outcomes: Outcomes) -> Results:
            return results_of(self.under(model, outcomes), model.classes.tolist(), model.positive_class(positive))

        return of(self.whole) | {
            "private": self.is_private,
            "scored_before_calibration": self.is_before_calibration,
            "sites": [{"parties": list(site.parties), **of(site.outcomes)} for site in self.sites],
            "divisions": [
                {
                    "by": division.column,
                    "parties": division.parties,
                    "groups": {name: of(outcomes) for name, outcomes in division.outcomes().items()},
                }
                for division in self.divisions
            ],
        }

    @property
    def is_private(self) -> bool:
        return all(part.is_private for part in self.contributions)


def pooled(model: Classifier, sources: Iterable[SentSource]) -> Pool:
    """Each party counts once. Sealed files need their keyholders' answers beside them."""
    shares = _score_files(model.plan, list(sources))
    digest = model.digest()
    earlier = model.with_calibration(None).digest() if model.calibration else None
    is_before_calibration = all(getattr(share.header.layout, "model", "") == earlier for share in shares)
    for share in shares:
        _require_of_model(share, model.plan, earlier if earlier and is_before_calibration else digest)
    shares = each_party_once(shares)
    for kind in {share.header.kind for share in shares}:
        require_different_tables([share for share in shares if share.header.kind == kind], kind, Share.decode)
    whole = None
    sites = []
    divisions: dict[str, Division] = {}
    for share in shares:
        layout: ScoreLayout = share.header.layout
        values = share.decode().values
        with files.blame(share.title, MergeError):
            noise = total_noise(share.contributions, share.header.kind)
            groups = [Binned.of(layout, counts, noise, _crowding(share)) for counts in values]
            own = reduce(add, groups)
            whole = whole + own if whole else own
            if layout.by:
                division = divisions.setdefault(name_key(layout.by), Division(layout.by))
                division.add(share.parties, dict(zip(layout.groups, groups, strict=True)), layout.are_fixed)
        sites.append(Site(share.parties, own.outcomes()))
    if whole is None:
        raise MergeError("there are no score files")
    return Pool(all_contributions(shares), whole.outcomes(), sites, list(divisions.values()), is_before_calibration)


def _crowding(share: Share) -> float:
    """A private file says only how many rows a person may have."""
    limits = [part.privacy.rows_per_person or 1 for part in share.contributions if part.privacy]
    return max([share.header.layout.crowding, *limits])


def _score_files(plan: Plan, sources: Sequence[SentSource]) -> list[Share]:
    if plan.protection.is_sealed:
        return opened_sums(plan, sources, None, LeftOut(), _require_sealed_scores)
    shares = []
    for held in map(open_sent, sources):
        if not isinstance(held, Share):
            raise MergeError(f"{held!r} is of a sealed plan, and this model's has no keyholders")
        require_signed_share(plan, held)
        shares.append(held)
    return shares


def _require_sealed_scores(seal: Seal, plan: Plan) -> None:
    if seal.conditions.payload != ScoreKind.tag:
        raise seal.refusal("is a share, where a score file is wanted")


def _require_of_model(share: Share, plan: Plan, digest: str) -> None:
    if share.header.payload != ScoreKind.tag:
        raise MergeError(f"{share.title} is a share, where a score file is wanted", party=share.sole_party)
    layout: ScoreLayout = share.header.layout
    if (share.fingerprint, layout.n_classes, layout.model) != (plan.fingerprint, plan.n_classes, digest):
        raise MergeError(
            f"{share.title} has the scores of another model: {layout.model[:12]}, not {digest[:12]}; every party must "
            "score the same model's file, with the same settings",
            party=share.sole_party,
        )
