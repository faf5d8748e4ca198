"""A keyholder's answer: the sum of its masks over one list of shares, less its noise."""

from dataclasses import dataclass, field

from tallyfly.base import container, files
from tallyfly.base.docstrings import documented
from tallyfly.errors import MergeError, require
from tallyfly.plans.plan import Plan
from tallyfly.plans.public_key import PublicKey
from tallyfly.sharing import primitives
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sharing.sealing.residues import n_bytes
from tallyfly.sharing.sealing.roll import list_digest
from tallyfly.sharing.sealing.seal import MARK_BYTES
from tallyfly.sharing.signing import Signer, message_of

KIND = "unseal"


@dataclass(frozen=True)
class _Header:
    conditions: Conditions
    keyholder: PublicKey


@dataclass(frozen=True, repr=False)
class Answer:
    """One keyholder's part in opening one list of sealed shares. Give it to `Plan.merge`, with those shares.

    Get one from `Key.unseal`, or from `load`.

    Attributes
    ----------
    keyholder : PublicKey
        Who made it, and signed it.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> a, b = tf.Key.generate("ethics"), tf.Key.generate("registry")
    >>> known = {"bounds": ([4, 2, 1, 0], [8, 5, 7, 3]), "classes": [0, 1, 2], "expected_rows": 3000}
    >>> plan = tf.make_plan(tf.WiSARDClassifier(), epsilon=1.0, keyholders=[a.public, b.public], **known)
    >>> share = plan.estimator().fit(X, y).share("north", epsilon=1.0, trust=a.public, ledger=False)
    >>> a.unseal(plan, [share]).n_parties
    1
    """

    conditions: Conditions
    keyholder: PublicKey
    marks: bytes  # of the shares, in order
    values: bytes
    signature: bytes
    name: str = field(default="", compare=False)  # where it came from, for error messages

    @property
    def n_parties(self) -> int:
        """How many shares it is for."""
        return len(self.marks) // MARK_BYTES

    @property
    def list_digest(self) -> str:
        """Equal for two answers exactly when they are for the same shares."""
        return list_digest(self.marks)

    @property
    def title(self) -> str:
        """For tallyfly's own use. Its name in messages."""
        whose = f"the answer of {self.keyholder.name!r}"
        return f"{self.name} ({whose})" if self.name else whose

    def to_bytes(self) -> bytes:
        """The answer's file."""
        return container.wrap(KIND, _Header(self.conditions, self.keyholder), self.signature + self.values + self.marks)

    @documented()
    def save(self, path: files.Path) -> None:
        """Writes the answer. Unless its shares are private, only its owner can read it."""
        files.write(path, self.to_bytes(), public=self.conditions.is_private)

    def __repr__(self) -> str:
        return f"<Answer of {self.keyholder.name!r} for {self.n_parties:,} share(s), list {self.list_digest[:12]}>"


def _message(conditions: Conditions, keyholder: PublicKey, marks: bytes, values: bytes) -> bytes:
    return message_of("answer", _Header(conditions, keyholder), marks, values)


def signed_answer(conditions: Conditions, marks: bytes, values: bytes, signer: Signer) -> Answer:
    signature = signer.secret.sign(_message(conditions, signer.public, marks, values))
    return Answer(conditions, signer.public, marks, values, signature)


def answer_in(opened: container.Container, name: str) -> Answer:
    header = opened.header(KIND, _Header)
    conditions = header.conditions
    start = primitives.SIGNATURE_BYTES
    end = start + n_bytes(conditions.sections, conditions.bits)
    marks = opened.payload[end:]
    require(marks and len(marks) % MARK_BYTES == 0, "it is not of the size that it states")
    return Answer(conditions, header.keyholder, marks, opened.payload[start:end], opened.payload[:start], name)


def is_signed(answer: Answer) -> bool:
    message = _message(answer.conditions, answer.keyholder, answer.marks, answer.values)
    return primitives.is_signed(message, answer.signature, answer.keyholder)


def require_genuine(answer: Answer, plan: Plan) -> None:
    if answer.conditions.plan != answer.conditions.plan_within(plan, answer.title).fingerprint:
        raise MergeError(f"{answer.title} is for the shares of another plan, {answer.conditions.plan[:12]}")
    if answer.keyholder not in plan.protection.keyholders:
        raise MergeError(f"{answer.title} is signed by {answer.keyholder}, which is not one of the plan's keyholders")
    if not is_signed(answer):
        raise MergeError(f"{answer.title} was altered after it was signed; its keyholder can give it again")


def genuine_answer(data: bytes, plan: Plan) -> Answer:
    answer = answer_in(container.unwrap(data), "")
    require_genuine(answer, plan)
    return answer
