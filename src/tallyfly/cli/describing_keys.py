"""Keys, signatures and sealing in plain words: above all, who must collude to learn what."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from tallyfly.base.matching import listed
from tallyfly.errors import require
from tallyfly.plans.plan import Plan
from tallyfly.plans.public_key import PublicKey
from tallyfly.sharing.key import KeyFile
from tallyfly.sharing.sealing.answer import Answer, is_signed
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sharing.sealing.envelopes import Envelopes
from tallyfly.sharing.sealing.sealed_share import SealedShare, require_unaltered
from tallyfly.sharing.signing import Signature
from tallyfly.sums.privacy import Privacy
from tallyfly.sums.round_payload import RoundKind

KINDS: dict[type, str] = {
    PublicKey: "public key",
    KeyFile: "secret key",
    SealedShare: "sealed share",
    Envelopes: "batch of envelopes",
    Answer: "keyholder's answer",
}
WHAT = {
    "public key": "a public key: the half of a key that plans list, and that parties trust.",
    "secret key": "a secret key, with which a party signs or a keyholder opens sums.",
    "sealed share": "a sealed share: a party's counts and sums, under a random mask for each keyholder.",
    "batch of envelopes": "a batch of envelopes: the part of sealed shares that a keyholder needs.",
    "keyholder's answer": "a keyholder's answer: its part in opening one sum of sealed shares.",
}


def reveals(held: Any) -> str:
    if isinstance(held, PublicKey):
        return "This key reveals only its name, which anyone can use: compare the fingerprint with its owner."
    if isinstance(held, KeyFile):
        lock = "and its passphrase " if held.has_passphrase else ""
        return f"Whoever has this file {lock}can sign as its owner, and take its owner's mask off any sealed share."
    if isinstance(held, Envelopes):
        return (
            "These envelopes reveal their parties' names and settings, and nothing of their rows, even to keyholders."
        )
    if isinstance(held, Answer):
        return (
            "This answer reveals nothing by itself. With its shares and the other keyholders' answers, it opens their "
            f"sum, {_opening_in_words(held.conditions)}."
        )
    conditions = held.seal.conditions
    words = (
        "This share reveals its party's name and settings, and nothing of its rows, not even their number, unless all "
        f"{conditions.n_keyholders} keyholders collude. Otherwise it is read only in a sum, "
        f"{_opening_in_words(conditions)}."
    )
    if conditions.payload == RoundKind.tag:
        return f"{words} It answers a round of refinement: any ε is for the party's share and all its rounds together."
    return words


def unit_in_words(rows_per_person: int | None) -> str:
    """What the noise protects."""
    return f"person of up to {rows_per_person:,} row(s)" if rows_per_person else "row"


def _noise_in_words(privacy: Privacy | None) -> str:
    if privacy is None:
        return "with no noise, so a party is hidden only among the others in that sum"
    if not privacy.protects:
        return "with too little noise to protect anyone"
    unit = unit_in_words(privacy.rows_per_person)
    return (
        f"with noise that limits what it tells about any one {unit} to ε = {privacy.epsilon:g}, δ = {privacy.delta:g}"
    )


def _opening_in_words(conditions: Conditions) -> str:
    if conditions.experiment:
        return "but as an experiment: any number of times, so that neither noise nor other parties hide anyone"
    return _noise_in_words(conditions.privacy)


def collusion(plan: Plan) -> list[str]:
    protection = plan.protection
    if not protection.is_sealed:
        return []
    names = listed((key.name for key in protection.keyholders), len(protection.keyholders))
    every = f"If all the keyholders ({names}) collude, and get a party's share, they can read its exact counts."
    if protection.privacy:
        return [
            every,
            "If even one is honest, everyone else together (the other keyholders, the other parties, and whoever "
            f"merges) can read a party's counts only once, {_noise_in_words(protection.privacy)}.",
            *_rounds_in_words(plan),
        ]
    return [
        every,
        f"If even one is honest, only exact sums of {protection.min_parties:,} or more listed parties can be read.",
        f"So {protection.min_parties - 1:,} of them who collude with whoever merges can read another's exact counts: "
        "make sure that each listed key is a real party's.",
    ]


def _rounds_in_words(plan: Plan) -> list[str]:
    rounds = plan.protection.rounds
    if rounds is None:
        return []
    return [
        f"That budget also covers {rounds.n_rounds} rounds of refinement, which take {rounds.percent}% of it. "
        "In each, a party seals sums of its rows' errors, and they are opened with noise in the same way."
    ]


def _key_facts(key: PublicKey) -> dict[str, str]:
    return {"name": key.name, "fingerprint": key.fingerprint}


def protection_facts(plan: Plan) -> dict[str, Any]:
    protection = plan.protection
    if not protection:
        return {}
    return {
        "keyholders": list(map(_key_facts, protection.keyholders)),
        "party_keys": list(map(_key_facts, protection.parties)),
        "min_parties": protection.min_parties,
        "privacy": protection.privacy and asdict(protection.privacy),
        "max_total_rows": protection.max_total_rows or None,
        "collusion": collusion(plan),
    }


def signature_facts(signature: Signature | None, message: Callable[[], bytes], title: str) -> dict[str, Any]:
    if signature is None:
        return {}
    require(signature.is_of(message()), f"{title} was altered after it was signed")
    return {"signed_by": _key_facts(signature.key)}


def facts(held: Any) -> dict[str, Any]:
    if isinstance(held, PublicKey):
        return _key_facts(held)
    if isinstance(held, KeyFile):
        return _key_facts(held.public) | {"ledger": held.ledger, "has_passphrase": held.has_passphrase}
    if isinstance(held, Envelopes):
        return _conditions_facts(held.conditions) | {"from": held.parties, "list": held.list_digest}
    if isinstance(held, Answer):
        require(is_signed(held), f"{held.title} was altered after it was signed")
        own = {"n_parties": held.n_parties, "list": held.list_digest, "signed_by": _key_facts(held.keyholder)}
        return _conditions_facts(held.conditions) | own
    require_unaltered(held)
    seal = held.seal
    own = {"private": held.is_private, "from": held.parties, "version": seal.origin.version}
    own |= {"follows": seal.origin.follows and asdict(seal.origin.follows)}
    return _conditions_facts(seal.conditions) | own | signature_facts(seal.signature, lambda: seal.message, seal.title)


def _conditions_facts(conditions: Conditions) -> dict[str, Any]:
    return {
        "fingerprint": conditions.plan,
        "added_classes": conditions.added_classes,
        "privacy": conditions.privacy and asdict(conditions.privacy),
        "n_keyholders": conditions.n_keyholders,
        "modulus_bits": conditions.bits,
        "experiment": conditions.experiment,
    }


def lines(facts: dict[str, Any]) -> Iterator[str]:
    """What `inspect` shows of these facts, for any kind of file."""
    if "name" in facts:
        yield f"Key: {_key_in_words(facts)}"
    if "ledger" in facts:
        yield f"Its ledger: {facts['ledger']}"
    if "from" in facts:
        version = f", version {facts['version']}" if "version" in facts else ""
        update = f", an update to version {facts['follows']['version']}" if facts.get("follows") else ""
        yield f"From: {listed(facts['from'], 30)}{version}{update}"
    if "n_parties" in facts:
        yield f"For: {facts['n_parties']:,} sealed share(s)"
    if "list" in facts:
        yield f"List: {facts['list'][:12]}"
    if "signed_by" in facts:
        yield f"Signed by: {_key_in_words(facts['signed_by'])}"
    yield from (f"Keyholder: {_key_in_words(key)}" for key in facts.get("keyholders", ()))
    yield from (f"Party's key: {_key_in_words(key)}" for key in facts.get("party_keys", ()))
    if facts.get("max_total_rows"):
        yield f"A sum has at least {facts['min_parties']:,} part(ies), and at most {facts['max_total_rows']:,} rows."
    yield from facts.get("collusion", ())


def _key_in_words(key: dict[str, Any]) -> str:
    return f"{key['name']}, fingerprint {key['fingerprint']}"
