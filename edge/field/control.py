"""Local commands: a lock that says whether a gateway runs, and a socket to it if it does.

Whoever may write the state directory could replace the models anyway, so its permissions are the
only gate. Bundles are still verified.
"""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path

from edge.errors import ValvewatchError
from edge.field.commands import Action, Reply, Request
from edge.mqtt.messages import MAX_INPUT_BYTES

LOCAL = "local"
_ANSWER_S = 150.0
_LINUX = sys.platform == "linux"  # elsewhere only the demo runs a gateway, and it needs neither


@contextlib.contextmanager
def state_lock(state_dir: Path, patience_s: float = 0.0) -> Iterator[bool]:
    """Yield whether this process now owns the state directory."""
    state_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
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
                threading.Thread(target=answer, args=[listener.accept()], daemon=True).start()

    with _descriptor(state_dir) as folder:
        address = _address(folder)
        address.unlink(missing_ok=True)
        mask = os.umask(0o077)
        try:
            listener = Listener(str(address), backlog=8)
        finally:
            os.umask(mask)
        with listener:
            threading.Thread(target=accept, args=[listener], name="control", daemon=True).start()
            yield


@contextlib.contextmanager
def connected(state_dir: Path) -> Iterator[Callable[[Action], Reply]]:
    """Reach the gateway that holds the lock. ConnectionError means that it is not listening."""
    with _descriptor(state_dir) as folder:
        try:
            connection = Client(str(_address(folder)))
        except FileNotFoundError as error:
            raise ConnectionRefusedError from error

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
