"""Recording how a party split its table, and scoring only by a split that was used."""

import warnings

from tallyfly.base.matching import listed, name_key
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.model.model import Model
from tallyfly.sharing.contribution import party_key
from tallyfly.sharing.split import Split
from tallyfly.tables.holdout import Holdout
from tallyfly.tables.selection import Selection


def split_of(selection: Selection) -> Split:
    if selection.holdout is None:
        return Split()
    return Split(selection.holdout.fraction, selection.person, selection.holdout.hashing)


def held_out_rows(model: Model, fraction: float, person: str | None, party: str | None) -> Holdout:
    """Refuses a split that would give rows which the model learned. One that was not recorded is taken on trust."""
    asked = Holdout(fraction, held_out=True)
    splits = _splits(model, party)
    matching = {who: split for who, split in splits.items() if split and _is_same(split, fraction, person)}
    unrecorded = [who for who, split in splits.items() if split is None]
    if not matching and not unrecorded:
        wanted = _in_words(Split(fraction, person))
        raise InvalidValueError(
            f"no party used {wanted}, so rows that the model learned would be scored; {_used(splits)}"
        )
    valid_for = list(matching) or unrecorded
    if len(valid_for) < len(splits):
        message = (
            f"the parties split their tables differently: these rows were kept back only by {listed(valid_for)}; "
            "give `party=` to be sure"
        )
        warnings.warn(message, TallyflyWarning, stacklevel=2)
    return Holdout(fraction, True, matching[valid_for[0]].hashing) if matching else asked


def _splits(model: Model, party: str | None) -> dict[str, Split | None]:
    if party is None or not model.contributions:
        return model.splits()
    named = {part.party: part.split for part in model.contributions if party_key(part.party) == party_key(party)}
    require(named, f"the model has no party {party!r}; it has {listed(part.party for part in model.contributions)}")
    return named


def _is_same(split: Split, fraction: float, person: str | None) -> bool:
    return split.fraction == fraction and name_key(split.person or "") == name_key(person or "")


def _used(splits: dict[str, Split | None]) -> str:
    by_words: dict[str, list[str]] = {}
    for who, split in splits.items():
        by_words.setdefault(_in_words(split or Split()), []).append(who)
    return "; ".join(f"{listed(who, 3)} used {words}" for words, who in list(by_words.items())[:5])


def _in_words(split: Split) -> str:
    if not split.fraction:
        return "no holdout"
    by_person = f"with `person={split.person!r}`" if split.person else "without `person=`"
    return f"`holdout={split.fraction:g}` {by_person}"
