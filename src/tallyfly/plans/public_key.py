"""The public half of a key: what a plan lists, and what people compare by telephone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from tallyfly.base import files, records
from tallyfly.base.docstrings import documented
from tallyfly.base.records import Within
from tallyfly.errors import InvalidTypeError, require

FORMAT = "tallyfly public key"
FORMAT_VERSION = 1
OwnerName = Annotated[str, Within(least=1, most=200)]  # of a party or a keyholder
_KeyBytes = Annotated[str, Within(pattern="[0-9a-f]{64}")]
_GROUP = 4  # digits that are read out together
_FINGERPRINT_DIGITS = 40


@dataclass(frozen=True, kw_only=True, repr=False)
class PublicKey:
    """The half of a `Key` that anyone may have. Get one from `Key.public`, or from `load`.

    Attributes
    ----------
    name : str
        Its owner's. Anyone can make a key of any name, so compare the `fingerprint`.

    Examples
    --------
    >>> import tallyfly as tf
    >>> public = tf.Key.generate("ethics").public
    >>> tf.load(public.to_bytes()) == public
    True
    """

    name: OwnerName
    signing: _KeyBytes  # Ed25519
    sealing: _KeyBytes  # X25519

    def __post_init__(self) -> None:
        is_plain = self.name.isprintable() and self.name == self.name.strip()
        require(is_plain, f"a key's name must be printable, with no space at either end, not {self.name!r}")

    @cached_property
    def fingerprint(self) -> str:
        """Ten groups of four digits, to compare with its owner by telephone. It covers the name too."""
        digits = records.digest(self)[:_FINGERPRINT_DIGITS]
        return " ".join(digits[at : at + _GROUP] for at in range(0, len(digits), _GROUP))

    def to_bytes(self) -> bytes:
        """The public key's file."""
        return records.encode(_PublicKeyFile(FORMAT, FORMAT_VERSION, self.fingerprint, self), indent=1) + b"\n"

    @documented()
    def save(self, path: files.Path) -> None:
        """Writes the public key, for `tallyfly.load`."""
        files.write(path, self.to_bytes(), public=True)

    def __str__(self) -> str:
        return f"{self.name!r} ({self.fingerprint})"

    def __repr__(self) -> str:
        return f"<PublicKey {self}>"


@dataclass(frozen=True)
class _PublicKeyFile:
    format: str
    version: int
    fingerprint: str
    key: PublicKey


def public_key_in(data: bytes) -> PublicKey:
    require(not data.startswith(files.SECRET_KEY), "it is a secret key, which stays with its owner; use the .pub file")
    require(records.format_of(data) == FORMAT, "it is not a tallyfly public key, as `tallyfly keygen` writes")
    document = records.decode(data, _PublicKeyFile)
    files.require_version(document.version, FORMAT_VERSION)
    require(document.fingerprint == document.key.fingerprint, "it was edited or damaged; ask its owner for it again")
    return document.key


def public_keys(given: Any, option: str) -> tuple[PublicKey, ...]:
    """From None, one or several of: a public key, its file, and a whole `Key`."""
    if given is None:
        return ()
    several = given if isinstance(given, list | tuple | set | frozenset) else [given]
    return tuple(_public_key(each, option) for each in several)


def _public_key(given: Any, option: str) -> PublicKey:
    if files.is_source(given):
        data = files.read(given)
        with files.blame(files.name_of(given)):
            return public_key_in(data)
    key = getattr(given, "public", given)
    if not isinstance(key, PublicKey):
        raise InvalidTypeError(f"`{option}=` takes public keys, or their paths, not a {type(given).__name__}")
    return key
