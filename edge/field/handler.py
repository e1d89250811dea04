"""Carries out commands, one at a time and off the main loop."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import assert_never

from edge.assets.lifecycle import Candidate, Lifecycle, ModelLoader
from edge.basics.loop import Loop
from edge.domain.status import Status
from edge.errors import ValvewatchError
from edge.field import commands as c
from edge.field.captures import CaptureStore
from edge.field.fetching import HoursReader, answer_fetch, read_history
from edge.journal.outbox import Outbox

log = logging.getLogger(__name__)


@dataclass
class CommandHandler:
    """`changed` asks for a new status."""

    lifecycles: Mapping[str, Lifecycle]
    loader: ModelLoader
    captures: CaptureStore
    outbox: Outbox
    hours: HoursReader
    loop: Loop
    status: Callable[[], Status]
    changed: Callable[[], None]

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._upload: tuple[str, bytearray] | None = None
        self._candidate: tuple[str, Candidate] | None = None  # an upload that is whole

    def drop_upload(self) -> None:
        self._upload = self._candidate = None

    def exclusively(self, job: Callable[[], object]) -> None:
        with self._lock:
            job()

    def reply(self, action: c.Action, by: str, data_bytes: int = c.CHUNK_BYTES) -> c.Reply:
        """`data_bytes` is the most that the reply may carry."""
        if isinstance(action, c.GetStatus):  # it must answer during a long install too
            return self._carry_out(action, by, data_bytes)
        try:
            with self._lock:
                return self._carry_out(action, by, data_bytes)
        except (ValvewatchError, OSError) as error:
            log.warning("%s was refused: %s", action.do, error)
            return c.Reply(ok=False, text=f"{action.do} refused: {error}")
        except Exception as error:  # no command may end the diagnosis
            log.exception("%s failed", action.do)
            return c.Reply(ok=False, text=f"{action.do} failed: {error!r}")

    def _carry_out(self, action: c.Action, by: str, data_bytes: int) -> c.Reply:
        match action:
            case c.Upload():
                return self._take_piece(action)
            case c.Install():
                try:
                    lifecycle = self._lifecycle(action.asset)
                    candidate = self._uploaded(action.sha256)
                    text = lifecycle.install(candidate, action.shadow, action.force, by)
                finally:
                    if not action.more:
                        self._candidate = None
                return self._changed(text)
            case c.Rollback():
                lifecycle = self._lifecycle(action.asset)
                if action.to not in (None, lifecycle.previous):
                    raise ValvewatchError(
                        f"the model before the one that {action.asset} runs now is not "
                        f"{action.to}; look at its status again"
                    )
                return self._changed(lifecycle.rollback(action.shadow, by))
            case c.Shelve():
                reporter = self._lifecycle(action.asset).asset.reporter
                shelve = partial(reporter.shelve, action.duration_s, action.reason, by)
                self.loop.call(lambda: shelve(time.monotonic()))
                until = reporter.shelf.until
                return self._changed(
                    f"{action.asset} is {f'shelved until {until}' if until else 'not shelved'}"
                )
            case c.Acknowledge():
                reporter = self._lifecycle(action.asset).asset.reporter
                names = self.loop.call(
                    lambda: reporter.acknowledge(action.alarm, by, time.monotonic())
                )
                return self._changed(f"acknowledged {', '.join(names) or 'nothing'}")
            case c.TakeCapture():
                asset = self._lifecycle(action.asset).asset
                id_ = self.loop.call(asset.engine.request_capture)
                if id_ is None:
                    raise ValvewatchError(f"{asset.name} has had no input yet")
                return c.Reply(text=id_)
            case c.ListAssets():
                names = [name for name in self.lifecycles if fnmatchcase(name, action.pattern)]
                if not names:
                    raise ValvewatchError(
                        f"no asset matches {action.pattern!r}; "
                        f"there are {', '.join(self.lifecycles)}"
                    )
                return c.Reply(assets=tuple(names))
            case c.ListCaptures() | c.ReadCapture():
                return answer_fetch(action, self.captures, data_bytes)
            case c.MarkPulled():
                for id_ in action.ids:
                    self.captures.mark_pulled(id_)
                return c.Reply()
            case c.ReadHistory():
                return self.outbox.read(partial(read_history, action, max_bytes=data_bytes))
            case c.ReadHours():
                if not action.offset:
                    self.loop.call(self._keep_summaries)
                return self.hours.read(action, data_bytes)
            case c.GetStatus():
                return c.Reply(status=self.loop.call(self.status))
            case _:
                assert_never(action)

    def _keep_summaries(self) -> None:
        for lifecycle in self.lifecycles.values():
            lifecycle.asset.engine.keep_summary()

    def _lifecycle(self, name: str) -> Lifecycle:
        if name not in self.lifecycles:
            raise ValvewatchError(
                f"there is no asset {name!r}; there are {', '.join(self.lifecycles)}"
            )
        return self.lifecycles[name]

    def _changed(self, text: str) -> c.Reply:
        self.outbox.await_commit()  # what a user is told must outlast a power cut
        log.info("%s", text)
        self.changed()
        return c.Reply(text=text)

    def _take_piece(self, piece: c.Upload) -> c.Reply:
        if piece.offset == 0:
            self._upload = (piece.sha256, bytearray())
        sha256, data = self._upload or ("", bytearray())
        if (sha256, len(data)) != (piece.sha256, piece.offset):
            raise ValvewatchError("another upload came between; try again")
        if len(data) + len(piece.data) > piece.size:
            raise ValvewatchError("it is longer than announced")
        data += piece.data
        return c.Reply()

    def _uploaded(self, sha256: str) -> Candidate:
        if self._upload and self._upload[0] == sha256:
            (_, data), self._upload, self._candidate = self._upload, None, None
            self._candidate = hashlib.sha256(data).hexdigest(), Candidate(bytes(data), self.loader)
        if self._candidate is None or self._candidate[0] != sha256:
            raise ValvewatchError("the bundle did not arrive whole; try again")
        return self._candidate[1]
