"""Recording how a party split its table, and scoring only by a split that was used."""

import warnings
from collections.abc import Sequence

from tallyfly.base.matching import listed, name_key
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.model.model import Model
from tallyfly.sharing.contribution import party_key
from tallyfly.sharing.split import Split
from tallyfly.tables.holdout import Holdout
from tallyfly.tables.selection import Selection


def split_of(selection: Selection, missing: Sequence[str]) -> Split:
    holdout = selection.holdout
    if holdout is None:
        return Split()
    return Split(holdout.fraction, selection.person, holdout.hashing, _codes(selection.person, missing))


def _codes(person: str | None, missing: Sequence[str]) -> tuple[str, ...]:
    return () if person else tuple(sorted(set(missing)))


def held_out_rows(
    model: Model, fraction: float, person: str | None, missing: Sequence[str], party: str | None
) -> Holdout:
    """Refuses a split that would give rows which the model learned. One that was not recorded is taken on trust."""
    asked = Holdout(fraction, held_out=True)
    wanted = Split(fraction, person, missing=_codes(person, missing))
    splits = _splits(model, party)
    matching = {who: split for who, split in splits.items() if split and _is_same(split, wanted)}
    unrecorded = [who for who, split in splits.items() if split is None]
    if not matching and not unrecorded:
        raise InvalidValueError(
            f"no party used {_in_words(wanted)}, so rows that the model learned would be scored; {_used(splits)}"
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


def _is_same(used: Split, wanted: Split) -> bool:
    same_person = name_key(used.person or "") == name_key(wanted.person or "")
    return same_person and (used.fraction, used.missing) == (wanted.fraction, wanted.missing)


def _used(splits: dict[str, Split | None]) -> str:
    by_words: dict[str, list[str]] = {}
    for who, split in splits.items():
        by_words.setdefault(_in_words(split or Split()), []).append(who)
    return "; ".join(f"{listed(who, 3)} used {words}" for words, who in list(by_words.items())[:5])


def _in_words(split: Split) -> str:
    if not split.fraction:
        return "no holdout"
    by_person = f"with `person={split.person!r}`" if split.person else "without `person=`"
    codes = "".join(f", `missing={code!r}`" for code in split.missing)
    return f"`holdout={split.fraction:g}` {by_person}{codes}"
