"""A secret key, its file, and the ledger that it is tied to."""

import os
import stat
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NoReturn, Self

from tallyfly.base import files, records
from tallyfly.base.docstrings import documented
from tallyfly.base.records import Within
from tallyfly.errors import InvalidFileError, InvalidTypeError, TallyflyWarning, require
from tallyfly.plans import public_key
from tallyfly.plans.parameters import checked
from tallyfly.plans.plan import Plan, require_plan
from tallyfly.plans.public_key import PublicKey
from tallyfly.sharing import primitives
from tallyfly.sharing.sealing.answer import Answer
from tallyfly.sharing.sealing.envelopes import seals_in
from tallyfly.sharing.sealing.keyholder import Unsealing
from tallyfly.sharing.sealing.keyholder_ledger import KeyholderLedger
from tallyfly.sharing.signing import Signer

FORMAT = "tallyfly secret key"
FORMAT_VERSION = 1
PASSPHRASE_VARIABLE = "TALLYFLY_PASSPHRASE"


@dataclass(frozen=True)
class KeyFile:
    format: str
    version: int
    public: PublicKey
    ledger: str  # absolute, so that a copy of the key's folder does not make a second one
    has_passphrase: bool
    secret: Annotated[str, Within(pattern="([0-9a-f]{2})+")]

    @classmethod
    def of(cls, data: bytes) -> "KeyFile":
        found = records.format_of(data)
        require(found != public_key.FORMAT, "it is a public key, where the secret one is wanted: its name has no .pub")
        require(found == FORMAT, "it is not a tallyfly key, as `tallyfly keygen` writes")
        try:
            document = records.decode(data, cls)
        except records.MismatchError:  # its message would quote the secret
            raise InvalidFileError("it is damaged") from None
        files.require_version(document.version, FORMAT_VERSION)
        return document


class Key:
    """A secret key. A party signs with one, and a keyholder opens sums of sealed shares with one.

    Make one with `Key.generate`, or open one with `Key.load`. It is tied to one ledger, of all that it has opened.

    Examples
    --------
    >>> import tallyfly as tf
    >>> key = tf.Key.generate("ethics")
    >>> key.save("ethics.key")
    >>> tf.Key.load("ethics.key").public == tf.load("ethics.key.pub")
    True
    """

    _signer: Signer
    _ledger: KeyholderLedger

    @classmethod
    def _of(cls, secret: primitives.Secret, name: str, ledger: Path | None) -> Self:
        key = cls()
        key._signer = Signer(secret.public(name), secret)
        key._ledger = KeyholderLedger(key.public, ledger)
        return key

    @classmethod
    @documented(name="key name")
    def generate(cls, name: str) -> Self:
        """A new key, from the system's randomness. Until it is saved, its ledger is in memory."""
        return cls._of(primitives.Secret.generate(), checked("party", name), None)

    @classmethod
    @documented(source="key file", ledger="keyholder ledger")
    def load(cls, source: files.Source, passphrase: str | None = None, *, ledger: files.Path | None = None) -> Self:
        """Opens a saved key."""
        data = files.read(source)
        name = files.name_of(source)
        with files.blame(name):
            document = KeyFile.of(data)
            secret = primitives.Secret(_raw_secret(document, passphrase))
            key = cls._of(secret, document.public.name, _ledger_path(document, ledger))
            require(key.public == document.public, "it is damaged")
        if _others_can_read(source):
            warnings.warn(f"others can read the secret key {name}; chmod 600 it", TallyflyWarning, stacklevel=2)
        return key

    @property
    def public(self) -> PublicKey:
        """The half to give to whoever makes the plan, and to the parties that will trust it."""
        return self._signer.public

    @property
    def signer(self) -> Signer:
        """For tallyfly's own use. What signs."""
        return self._signer

    @documented(path="key path")
    def save(self, path: files.Path, passphrase: str | None = None) -> None:
        """Writes the key for its owner alone, and never over another file.

        Beside it go PATH.pub, the public half, and, the first time, PATH.ledger.
        """
        files.require_path(path)
        require(passphrase is None or (isinstance(passphrase, str) and passphrase), "a passphrase must be some text")
        files.require_new(path)
        public_path = f"{os.fspath(path)}.pub"
        if not os.path.isfile(public_path) or files.read(public_path) != self.public.to_bytes():
            files.require_new(public_path)  # it may be one that was confirmed by telephone
        if self._ledger.path is None:
            self._ledger.move_to(Path(f"{os.fspath(path)}.ledger").resolve())
        raw = self._signer.secret.raw()
        secret = primitives.locked(raw, passphrase) if passphrase else raw
        document = KeyFile(FORMAT, FORMAT_VERSION, self.public, str(self._ledger.path), bool(passphrase), secret.hex())
        files.create(path, records.encode(document) + b"\n")
        self.public.save(public_path)

    @documented(plan="sealed plan", shares="sealed shares")
    def unseal(self, plan: Plan, shares: Any) -> Answer:
        """This keyholder's part in opening the sum of the shares, with the full noise that the plan fixes.

        Every keyholder must be given the same shares. Each is opened in one sum only: the same shares again get the
        same answer, and any other list that holds one of them is refused.

        Returns
        -------
        Answer
            For `Plan.merge`, beside the shares and the other keyholders' answers.
        """
        return self.unsealing(plan, shares).answer()

    @documented(plan="sealed plan", shares="sealed shares")
    def check(self, plan: Plan, shares: Any) -> str:
        """Refuses whatever `unseal` would, but opens nothing. If every keyholder checks first, a refusal loses nothing.

        Returns
        -------
        str
            The digest of the list, which must be the same for every keyholder.
        """
        unsealing = self.unsealing(plan, shares)
        unsealing.check()
        return unsealing.list_digest

    @documented(plan="sealed plan", shares="sealed shares")
    def unsealing(self, plan: Plan, shares: Any) -> Unsealing:
        """For tallyfly's own use. The shares, checked."""
        require_plan(plan)
        return Unsealing(plan, seals_in(shares), self._signer, self._ledger)

    def require_sound_ledger(self) -> None:
        """For tallyfly's own use."""
        self._ledger.require_sound()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError("a secret key cannot be pickled; save it, and load it where it is needed")

    def __repr__(self) -> str:
        return f"<Key {self.public}>"


def _raw_secret(document: KeyFile, passphrase: str | None) -> bytes:
    raw = bytes.fromhex(document.secret)
    if document.has_passphrase:
        passphrase = passphrase or os.environ.get(PASSPHRASE_VARIABLE)
        require(isinstance(passphrase, str), f"it has a passphrase; give that, or set {PASSPHRASE_VARIABLE}")
        raw = primitives.unlocked(raw, str(passphrase))
    require(len(raw) == primitives.SECRET_BYTES, "it is damaged")
    return raw


def _ledger_path(document: KeyFile, moved_to: files.Path | None) -> Path:
    recorded = Path(document.ledger).absolute()
    if moved_to is None:
        return recorded
    files.require_path(moved_to)
    moved = Path(moved_to).expanduser().resolve()
    is_a_second = os.path.exists(recorded) and recorded.resolve() != moved
    require(not is_a_second, f"its ledger is still at {recorded}, and a key has only one; leave out `ledger=`")
    return moved


def _others_can_read(source: files.Source) -> bool:
    if os.name != "posix" or not isinstance(source, str | os.PathLike):
        return False
    return bool(os.stat(source).st_mode & (stat.S_IRGRP | stat.S_IROTH))


def signer_of(key: Any) -> Signer | None:
    """From None, a `Key` or its file."""
    if key is None:
        return None
    held = Key.load(key) if files.is_source(key) else key
    if not isinstance(held, Key):
        raise InvalidTypeError(f"`key=` takes a party's secret Key, or its path, not a {type(key).__name__}")
    return held.signer
