"""A party's sums under every keyholder's mask."""

import secrets
from dataclasses import dataclass

import numpy as np

from tallyfly.base import container, files
from tallyfly.base.docstrings import documented
from tallyfly.errors import require
from tallyfly.plans.plan import AddedClasses, Plan
from tallyfly.sharing import primitives
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sharing.sealing.residues import Residues, n_bytes
from tallyfly.sharing.sealing.seal import Origin, Seal, binding_of, bound_to, digest_of, seal_bytes, signed_message
from tallyfly.sharing.signing import Signer
from tallyfly.sharing.split import Split

KIND = "sealed"


@dataclass(frozen=True)
class _Header:
    """All that is random comes after it, uncompressed, so that not even the file's size varies."""

    conditions: Conditions
    origin: Origin


@dataclass(frozen=True, repr=False)
class SealedShare:
    """What a party sends under a plan with keyholders. It can be read only in a sum, with every keyholder's `Answer`.

    Get one from an estimator's `share`, or from `load`.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> a, b = tf.Key.generate("ethics"), tf.Key.generate("registry")
    >>> known = {"bounds": ([4, 2, 1, 0], [8, 5, 7, 3]), "classes": [0, 1, 2], "expected_rows": 3000}
    >>> plan = tf.make_plan(tf.WiSARDClassifier(), epsilon=1.0, keyholders=[a.public, b.public], **known)
    >>> plan.estimator().fit(X, y).share("north", epsilon=1.0, trust=a.public, ledger=False).parties
    ('north',)
    """

    seal: Seal
    masked: bytes

    @property
    def fingerprint(self) -> str:
        """That of the plan under which it was counted."""
        return self.seal.conditions.plan

    @property
    def added_classes(self) -> AddedClasses:
        """Those that its plan had gained by `with_classes`. A plan needs them to merge it."""
        return self.seal.conditions.added_classes

    @property
    def parties(self) -> tuple[str, ...]:
        """Its party's name, alone."""
        return (self.seal.origin.party,)

    @property
    def is_private(self) -> bool:
        """Whether its keyholders will open it only once, and add noise, with an ε of at most 20."""
        return self.seal.conditions.is_private

    def to_bytes(self) -> bytes:
        """The share's file."""
        return container.wrap(KIND, _Header(self.seal.conditions, self.seal.origin), self.seal.data + self.masked)

    @documented()
    def save(self, path: files.Path) -> None:
        """Writes the share. If it is an experiment, only its owner can read it."""
        files.write(path, self.to_bytes(), public=not self.seal.conditions.experiment)

    def __repr__(self) -> str:
        return f"<SealedShare under plan {self.fingerprint[:12]}: {self.seal.title}>"


def sealed(
    plan: Plan, conditions: Conditions, origin: Origin, vector: np.ndarray, signer: Signer | None
) -> SealedShare:
    """Under fresh seeds, which are then forgotten."""
    keyholders = plan.protection.keyholders
    seeds = [secrets.token_bytes(primitives.SEED_BYTES) for _ in keyholders]
    residues = Residues(conditions)
    residues.add_vector(vector)
    for seed in seeds:
        residues.add_stream(seed)
    masked = residues.to_bytes()
    data = digest_of(masked)
    binding = binding_of(conditions, origin, data)
    for number, keyholder in enumerate(keyholders):
        data += primitives.envelope_for(keyholder, seeds[number], bound_to(binding, number))
    if signer:
        data += signer.secret.sign(signed_message(binding, data))
    return SealedShare(Seal(conditions, origin, data), masked)


def sealed_share_in(opened: container.Container, name: str) -> SealedShare:
    header = opened.header(KIND, _Header)
    conditions = header.conditions
    end = seal_bytes(conditions, header.origin)
    is_whole = len(opened.payload) == end + n_bytes(conditions.sections, conditions.bits)
    require(is_whole, "its sums are not of the size that it states")
    return SealedShare(Seal(conditions, header.origin, opened.payload[:end], name), opened.payload[end:])


def require_unaltered(share: SealedShare) -> None:
    if digest_of(share.masked) != share.seal.sums_digest:
        raise share.seal.refusal("was altered after it was sealed; ask its party for it again")


def most_file_bytes(plan: Plan) -> int:
    """Of a signed share, from a party whose name is no longer than a fingerprint."""
    conditions = Conditions.of_counts(plan, experiment=True)
    key = plan.protection.keyholders[0]
    origin = Origin(party=plan.fingerprint, version=2**62, key=key, split=Split(0.2, plan.fingerprint, "float32"))
    empty = container.wrap(KIND, _Header(conditions, origin), b"")
    return len(empty) + seal_bytes(conditions, origin) + n_bytes(conditions.sections, conditions.bits)
