"""Ed25519 seals, which end a bundle or a command and cover every byte before them."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Collection
from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from edge.errors import ValvewatchError

KEY_PATTERN = r"^ed25519:[A-Za-z0-9_-]{43}=$"
_KEY_PREFIX = "ed25519:"
_KEY_BYTES, _SIGNATURE_BYTES = 52, 88
# The purpose is signed too, so that a command can never pass as a bundle.
Purpose = Literal["bundle", "command"]


def public_line(key: Ed25519PrivateKey) -> str:
    """The public half as `trusted_keys` lists it."""
    return _KEY_PREFIX + urlsafe_b64encode(key.public_key().public_bytes_raw()).decode()


def seal_size(purpose: Purpose) -> int:
    return len(_mark(purpose)) + _KEY_BYTES + _SIGNATURE_BYTES


def seal(content: bytes, purpose: Purpose, key: Ed25519PrivateKey) -> bytes:
    """content + mark + public key + the signature of all three."""
    signed = content + _mark(purpose) + public_line(key).encode()
    return signed + urlsafe_b64encode(key.sign(signed))


def claimed_signer(data: bytes) -> str:
    return data[:-_SIGNATURE_BYTES][-_KEY_BYTES:].decode("ascii", "replace")


def verify(data: bytes, purpose: Purpose, trusted_keys: Collection[str]) -> str:
    """The trusted key that sealed `data`."""
    signed, signature = data[:-_SIGNATURE_BYTES], data[-_SIGNATURE_BYTES:]
    if not signed.endswith(_mark(purpose), 0, -_KEY_BYTES):
        raise ValvewatchError(f"not a signed {purpose}: it is cut short, unsigned or another file")
    signer = claimed_signer(data)
    try:
        raw = urlsafe_b64decode(signature)
        # base64 has spare bits, and a flip in them must not pass either.
        if urlsafe_b64encode(raw) != signature:
            raise InvalidSignature
        key = urlsafe_b64decode(signer.removeprefix(_KEY_PREFIX))
        Ed25519PublicKey.from_public_bytes(key).verify(raw, signed)
    except (InvalidSignature, ValueError):
        raise ValvewatchError(
            f"the signature does not match: the {purpose} is damaged or was changed"
        ) from None
    if signer not in trusted_keys:
        raise UntrustedKeyError(f"the {purpose} is signed by {signer}, which is not a trusted key")
    return signer


class UntrustedKeyError(ValvewatchError):
    """Intact, but signed by a key that is not listed."""


def _mark(purpose: Purpose) -> bytes:
    return f"\nvalvewatch-{purpose}-1 ".encode()
