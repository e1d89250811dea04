"""Local commands: a lock that says whether a gateway runs, and a socket to it if it does.

Whoever may write the state directory could replace the models anyway, so its permissions are the
only gate. Bundles are still verified. Where the disk takes no socket, one without a file is used;
that has no permissions, so each end checks the other's user.
"""

import contextlib
import os
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path

from edge.basics.files import make_folder
from edge.errors import ValvewatchError
from edge.field.commands import Action, Reply, Request
from edge.mqtt.topics import MAX_INPUT_BYTES

LOCAL = "local"
_ANSWER_S = 150.0
_LINUX = sys.platform == "linux"  # elsewhere only the demo runs a gateway, and it needs neither


@contextlib.contextmanager
def state_lock(state_dir: Path, patience_s: float = 0.0) -> Iterator[bool]:
    """Yield whether this process now owns the state directory."""
    make_folder(state_dir, 0o750)
    if not _LINUX:
        yield True
        return
    import fcntl

    with _descriptor(state_dir) as folder:
        deadline, owned = time.monotonic() + patience_s, False
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                owned = True
            if owned or time.monotonic() >= deadline:
                break
            time.sleep(0.05)
        yield owned


@contextlib.contextmanager
def serving(state_dir: Path, reply: Callable[[Action, str], Reply]) -> Iterator[None]:
    """Answer local commands. The caller holds the lock."""
    if not _LINUX:
        yield
        return

    def answer(connection: Connection) -> None:
        with connection, contextlib.suppress(EOFError, OSError, ValueError):
            while True:
                request = Request.model_validate_json(connection.recv_bytes(MAX_INPUT_BYTES))
                connection.send_bytes(reply(request.action, LOCAL).encode())

    def accept(listener: Listener) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection = listener.accept()
                if has_file or _is_trusted(connection, folder):
                    threading.Thread(target=answer, args=[connection], daemon=True).start()
                else:
                    connection.close()

    with _descriptor(state_dir) as folder:
        try:
            listener, has_file = _listen_on_file(_address(folder)), True
        except OSError:
            listener, has_file = Listener(_fileless_address(folder), "AF_UNIX", backlog=8), False
        try:
            threading.Thread(target=accept, args=[listener], name="control", daemon=True).start()
            yield
        finally:
            with contextlib.suppress(OSError):  # the disk may have turned read-only
                listener.close()


@contextlib.contextmanager
def connected(state_dir: Path) -> Iterator[Callable[[Action], Reply]]:
    """Reach the gateway that holds the lock. ConnectionError means that it is not listening."""
    with _descriptor(state_dir) as folder:
        try:
            connection = Client(str(_address(folder)))
        except (FileNotFoundError, ConnectionError):
            connection = Client(_fileless_address(folder), "AF_UNIX")
            if not _is_trusted(connection, folder):
                connection.close()
                raise ValvewatchError(f"run this as the owner of {state_dir}") from None

    def ask(action: Action) -> Reply:
        try:
            connection.send_bytes(Request(id="0" * 16, to="", nonce="", action=action).encode())
            if connection.poll(_ANSWER_S):
                return Reply.model_validate_json(connection.recv_bytes())
        except (EOFError, OSError):
            pass
        raise ValvewatchError("the gateway stopped or did not answer; see `valvewatch-edge status`")

    with connection:
        yield ask


def _listen_on_file(address: Path) -> Listener:
    address.unlink(missing_ok=True)
    mask = os.umask(0o077)
    try:
        return Listener(str(address), backlog=8)
    finally:
        os.umask(mask)


def _is_trusted(connection: Connection, folder: int) -> bool:
    """Whether the other end is run by root, by us, or by the state directory's owner."""
    with socket.socket(fileno=os.dup(connection.fileno())) as sock:
        credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    _, user, _ = struct.unpack("iII", credentials)
    return user in (0, os.geteuid(), os.fstat(folder).st_uid)


def _fileless_address(folder: int) -> str:
    found = os.fstat(folder)
    return f"\0valvewatch-{found.st_dev}-{found.st_ino}"


def _address(folder: int) -> Path:
    # A socket's path may have only 108 bytes, which a deep state directory would pass.
    return Path(f"/proc/self/fd/{folder}/control.sock")


@contextlib.contextmanager
def _descriptor(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
