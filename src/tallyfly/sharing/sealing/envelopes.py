"""The seals of many shares in one small file, which is all that a keyholder needs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

from tallyfly.base import container, files
from tallyfly.base.docstrings import documented
from tallyfly.base.records import Within
from tallyfly.errors import InvalidFileError, InvalidTypeError, require
from tallyfly.plans.plan import Plan
from tallyfly.sharing.contribution import Contribution, party_key
from tallyfly.sharing.sealing import sealed_share
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sharing.sealing.roll import Roll, first_repeat, in_order, list_digest
from tallyfly.sharing.sealing.seal import Origin, Seal, seal_bytes
from tallyfly.sharing.sealing.sealed_share import SealedShare, require_unaltered

KIND = "envelope"


@dataclass(frozen=True)
class _Header:
    conditions: Conditions
    origins: Annotated[tuple[Origin, ...], Within(least=1)]


@dataclass(frozen=True, repr=False)
class Envelopes:
    """Sealed shares without their masked sums: a few hundred bytes of each, and all that `Key.unseal` needs.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> a, b = tf.Key.generate("ethics"), tf.Key.generate("registry")
    >>> known = {"bounds": ([4, 2, 1, 0], [8, 5, 7, 3]), "classes": [0, 1, 2], "expected_rows": 3000}
    >>> plan = tf.make_plan(tf.WiSARDClassifier(), epsilon=1.0, keyholders=[a.public, b.public], **known)
    >>> share = plan.estimator().fit(X, y).share("north", epsilon=1.0, trust=a.public, ledger=False)
    >>> a.unseal(plan, tf.Envelopes.of(plan, [share])).n_parties
    1
    """

    conditions: Conditions
    origins: tuple[Origin, ...]
    data: bytes  # each seal's, in turn
    name: str = field(default="", compare=False)  # where it came from, for error messages

    @classmethod
    @documented(plan="sealed plan", shares="sealed shares", onto="model so far")
    def of(cls, plan: Plan, shares: Any, onto: Any = None) -> "Envelopes":
        """Checks each share as `merge` will, and keeps its envelopes. A sum may be made of several such batches."""
        roll = Roll(plan)
        merged = None if onto is None else _parties_in(onto)
        origins = []
        data = bytearray()
        for seal in seals_in(shares):
            roll.add(seal)
            if merged is not None:
                _require_next(seal, merged.get(party_key(seal.origin.party)))
            origins.append(seal.origin)
            data += seal.data
        if (twice := first_repeat(roll.party_marks)) is not None:
            raise roll.refusal(twice, "is given twice, or beside another from that party; give one for each party")
        return cls(roll.conditions, tuple(origins), bytes(data))

    @property
    def parties(self) -> tuple[str, ...]:
        """The names of the parties whose envelopes these are."""
        return tuple(origin.party for origin in self.origins)

    @property
    def list_digest(self) -> str:
        """That of the answers to these shares, and no others."""
        return list_digest(in_order(b"".join(seal.mark for seal in self)))

    def __iter__(self) -> Iterator[Seal]:
        start = 0
        for origin in self.origins:
            end = start + seal_bytes(self.conditions, origin)
            yield Seal(self.conditions, origin, self.data[start:end], self.name)
            start = end

    def to_bytes(self) -> bytes:
        """Their file."""
        return container.wrap(KIND, _Header(self.conditions, self.origins), self.data)

    @documented()
    def save(self, path: files.Path) -> None:
        """Writes the envelopes, to send to each keyholder."""
        files.write(path, self.to_bytes(), public=True)

    def __repr__(self) -> str:
        return f"<Envelopes of {len(self.origins):,} share(s) under plan {self.conditions.plan[:12]}>"


def _parties_in(model: Any) -> dict[str, Contribution]:
    parts = getattr(getattr(model, "model_", model), "contributions", ())
    require(parts, "`onto=` takes a merged model")
    return {party_key(part.party): part for part in parts}


def _require_next(seal: Seal, merged: Contribution | None) -> None:
    """One share that does not fit the model would lose the whole sum, once that is opened."""
    follows = seal.origin.follows
    if merged is None and follows:
        raise seal.refusal("is an update, and the model does not have its party; leave it out")
    if merged and not (follows and merged.leads_to(follows)):
        raise seal.refusal(
            f"does not follow that party's version {merged.version}, which the model has; leave it out, and have the "
            "party send its change since that version"
        )


def envelopes_in(opened: container.Container, name: str) -> Envelopes:
    header = opened.header(KIND, _Header)
    stated = sum(seal_bytes(header.conditions, origin) for origin in header.origins)
    require(len(opened.payload) == stated, "its envelopes are not all there")
    return Envelopes(header.conditions, header.origins, opened.payload, name)


def seals_in(given: Any) -> Iterator[Seal]:
    """Of sealed shares and of `Envelopes`, or of their files: one or several, each read when its turn comes."""
    is_one = isinstance(given, SealedShare | Envelopes) or not isinstance(given, Iterable) or files.is_source(given)
    sources = [given] if is_one else given
    for source in sources:
        held = _opened(source) if files.is_source(source) else source
        if isinstance(held, SealedShare):
            require_unaltered(held)
            yield held.seal
        elif isinstance(held, Envelopes):
            yield from held
        else:
            raise InvalidTypeError(f"expected sealed shares, their envelopes or their paths, not {held!r:.80}")


def _opened(source: files.Source) -> SealedShare | Envelopes:
    name = files.name_of(source, unnamed="")
    with container.opening(source) as opened:
        if opened.kind == KIND:
            return envelopes_in(opened, name)
        if opened.kind == sealed_share.KIND:
            return sealed_share.sealed_share_in(opened, name)
        raise InvalidFileError(f"it is {opened.what}, where a sealed share or envelopes are wanted")
