"""Every use of `cryptography`, which is imported late: fitting arrays must not need it."""

import secrets
from functools import cache
from typing import Any

import numpy as np

from tallyfly.errors import InvalidValueError
from tallyfly.plans.public_key import PublicKey

SEED_BYTES = 32
ENVELOPE_BYTES = 80  # HPKE's encapsulated key, the seed and a tag
SIGNATURE_BYTES = 64
_KEY_BYTES = 32
SECRET_BYTES = 2 * _KEY_BYTES
_SALT_BYTES = 16
_SCRYPT_COST = 2**17  # 128 MB
_STREAM_NONCE = bytes(16)  # each seed keys one stream only
_LOCK_NONCE = bytes(12)  # each salt gives a key that is used once


class Secret:
    """The secret half of a key: an Ed25519 key that signs, and an X25519 key that opens envelopes."""

    def __init__(self, raw: bytes) -> None:
        from cryptography.hazmat.primitives.asymmetric import ed25519, x25519

        self._signing = ed25519.Ed25519PrivateKey.from_private_bytes(raw[:_KEY_BYTES])
        self._opening = x25519.X25519PrivateKey.from_private_bytes(raw[_KEY_BYTES:])

    @classmethod
    def generate(cls) -> "Secret":
        return cls(secrets.token_bytes(SECRET_BYTES))

    def raw(self) -> bytes:
        return self._signing.private_bytes_raw() + self._opening.private_bytes_raw()

    def public(self, name: str) -> PublicKey:
        signing = self._signing.public_key().public_bytes_raw()
        sealing = self._opening.public_key().public_bytes_raw()
        return PublicKey(name=name, signing=signing.hex(), sealing=sealing.hex())

    def sign(self, message: bytes) -> bytes:
        return self._signing.sign(message)

    def seed_in(self, envelope: bytes, bound: bytes) -> bytes | None:
        """None unless the envelope was made for this key, and bound to exactly this."""
        from cryptography.exceptions import InvalidTag

        try:
            return _hpke().decrypt(envelope, self._opening, bound)
        except InvalidTag:
            return None


@cache
def _hpke() -> Any:
    from cryptography.hazmat.primitives import hpke

    return hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)


def envelope_for(keyholder: PublicKey, seed: bytes, bound: bytes) -> bytes:
    from cryptography.hazmat.primitives.asymmetric import x25519

    try:
        return _hpke().encrypt(seed, x25519.X25519PublicKey.from_public_bytes(bytes.fromhex(keyholder.sealing)), bound)
    except ValueError:
        raise InvalidValueError(f"nothing can be sealed to the key of {keyholder}; it must make another") from None


def is_signed(message: bytes, signature: bytes, signer: PublicKey) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric import ed25519

    try:
        ed25519.Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer.signing)).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def write_stream(seed: bytes, zeros: bytes, out: np.ndarray) -> None:
    """Fills `out` with the start of the seed's ChaCha20 stream. `zeros` is as long."""
    cipher, chacha = _chacha()
    cipher(chacha(seed, _STREAM_NONCE), None).encryptor().update_into(zeros, out.data)


@cache
def _chacha() -> tuple[Any, Any]:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

    return Cipher, algorithms.ChaCha20


def locked(data: bytes, passphrase: str) -> bytes:
    salt = secrets.token_bytes(_SALT_BYTES)
    return salt + _lock(passphrase, salt).encrypt(_LOCK_NONCE, data, None)


def unlocked(data: bytes, passphrase: str) -> bytes:
    from cryptography.exceptions import InvalidTag

    try:
        return _lock(passphrase, data[:_SALT_BYTES]).decrypt(_LOCK_NONCE, data[_SALT_BYTES:], None)
    except InvalidTag:
        raise InvalidValueError("the passphrase is wrong") from None


def _lock(passphrase: str, salt: bytes) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    stretching = Scrypt(salt, _KEY_BYTES, n=_SCRYPT_COST, r=8, p=1)
    return ChaCha20Poly1305(stretching.derive(passphrase.encode("utf-8", "surrogatepass")))
