"""The user's signing key."""

import os
import sys
from pathlib import Path

import click
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edge.basics.files import write_atomically
from edge.errors import ValvewatchError


def config_folder() -> Path:
    return Path(click.get_app_dir("valvewatch"))


def key_path() -> Path:
    return config_folder() / "signing-key.pem"


def user_key() -> Ed25519PrivateKey:
    """The user's key, made on first use and readable by that user alone."""
    path = key_path()
    if not path.exists():
        _make_key(path)
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise ValvewatchError(f"{path} can be read by other users; run: chmod 600 {path}")
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise ValvewatchError(f"{path} is not an unencrypted Ed25519 key; restore it from a backup")
    return key


def _make_key(path: Path) -> None:
    """Of two first builds at once, one would otherwise sign with a key that the other replaces."""
    from filelock import FileLock

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if path.exists():
            return
        pem = Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        write_atomically(path, pem, mode=0o600)
    print(f"Made a new signing key: {path}. Back it up and keep it private.", file=sys.stderr)
