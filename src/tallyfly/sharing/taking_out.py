"""Taking a clear share or update out of a sum that it was merged into."""

from collections.abc import Sequence
from dataclasses import replace

from tallyfly.errors import InvalidValueError, MergeError
from tallyfly.sharing.contribution import Contribution, party_key
from tallyfly.sharing.history import MOST_STEPS
from tallyfly.sharing.parties import Listed
from tallyfly.sums.differences import Learned, counts_of, difference


def is_within(share: Listed, contributions: Sequence[Contribution]) -> bool:
    """Whether it was ever merged into these, as far as they remember."""
    held = {party_key(part.party): part for part in contributions}
    return all(_was_in(part, held.get(party_key(part.party))) for part in share.contributions)


def _was_in(part: Contribution, whole: Contribution | None) -> bool:
    steps = {replace(step, is_taken_out=False) for step in whole.steps} if whole else set()
    return steps.issuperset(part.steps)


def parties_without(share: Listed, contributions: Sequence[Contribution]) -> tuple[Contribution, ...]:
    """Each keeps its place and its versions, so that its next update fits and the old one is not let back in."""
    held = {party_key(part.party): part for part in contributions}
    for part in share.contributions:
        key = party_key(part.party)
        held[key] = _without(part, held.get(key), share.title)
    return tuple(held.values())


def _without(part: Contribution, whole: Contribution | None, title: str) -> Contribution:
    def refusal(fault: str) -> MergeError:
        return MergeError(f"{title} cannot be taken out: {fault}", party=part.party)

    if not part.is_clear:
        raise refusal("only a clear share can, since a model allows for all the noise that went in; merge the others")
    if whole is None or not whole.is_clear or not _was_in(part, whole):
        raise refusal(f"it is not one of the files that were merged, or not among its party's last {MOST_STEPS}")
    if not set(whole.steps).issuperset(part.steps):
        raise refusal("it has been already")
    if part.about_rows > whole.about_rows:
        raise refusal("it has more rows than its party has left")
    steps = tuple(replace(step, is_taken_out=True) if step in part.steps else step for step in whole.steps)
    return replace(whole, rows=whole.about_rows - part.about_rows, history=steps)


def sums_without(title: str, part: Learned, sums: Learned) -> Learned:
    try:
        counts_of(sums).layout.memory.require_can_forget()
        return difference(sums, part)
    except InvalidValueError as error:
        raise MergeError(f"{title} cannot be taken out: {error}") from None
