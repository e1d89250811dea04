"""Vibration from a FIFO, stdin, a command, or a file replayed in real time."""

import contextlib
import os
import re
import subprocess
import time
from pathlib import Path
from typing import IO, Self

from pydantic import Field, model_validator

from edge.basics.records import ConfigPath
from edge.errors import ValvewatchError
from edge.sources.frames import FrameSettings
from edge.sources.streaming import StreamSource

_REPLAY_BLOCK_S = 0.05
_OVERRUN = re.compile("over-?run", re.IGNORECASE)  # how arecord and sox own up to lost samples
_UNTRANSLATED = {"LC_ALL": "C", "LANGUAGE": "C"}


class PcmSettings(FrameSettings):
    path: ConfigPath | None = None  # "-" is stdin
    command: tuple[str, ...] | None = Field(default=None, min_length=1)
    loop: bool = False

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.path is None) == (self.command is None):
            raise ValueError("give either path or command")
        return self

    @property
    def name(self) -> str:
        return f"pcm {self.command[0] if self.command else self.path}"

    @property
    def repeats(self) -> bool:
        return self.loop

    def open(self) -> "PcmSource":
        return PcmSource(self)


class PcmSource(StreamSource):
    def __init__(self, settings: PcmSettings) -> None:
        super().__init__(settings)
        self._settings = settings
        self._complaint = ""
        self._held = contextlib.ExitStack()  # closes the FIFO

    def read(self) -> None:
        path = self._settings.path
        if path is None:
            self._command(self._settings.command or ())
        elif str(path) == "-":
            for block in self.frames(0, self._settings.frame_bytes, lambda _: False):
                self.emit(self._settings.samples(block))
            self._finish("stdin was closed")
        elif path.is_file():
            self._replay(path)
        else:
            self._pipe(path)

    def _pipe(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        # A writer that opens between our close and our next open would get EPIPE, so the
        # descriptor of the last round is closed only now.
        self._held.close()
        self._held.callback(os.close, descriptor)
        self.problem = None
        opened = os.fstat(descriptor)

        def replaced(_: float) -> bool:
            return not os.path.samestat(opened, path.stat())

        empty = True
        for block in self.frames(descriptor, self._settings.frame_bytes, replaced):
            self.emit(self._settings.samples(block))
            empty = False
        if self.stopping.wait(0.05 * empty):
            self._held.close()

    def _command(self, command: tuple[str, ...]) -> None:
        self._complaint = ""
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **_UNTRANSLATED},
        ) as child:
            assert child.stdout and child.stderr
            errors = child.stderr
            os.set_blocking(errors.fileno(), False)

            def hung(silent_s: float) -> bool:
                self._listen(errors)
                return silent_s > self.max_age_s

            try:
                for block in self.frames(child.stdout.fileno(), self._settings.frame_bytes, hung):
                    overran = self._listen(errors)
                    self.emit(self._settings.samples(block))
                    if overran:  # the block may be from either side of the loss
                        self.gap()
                self._listen(errors)
            finally:
                child.kill()
        if not self.stopping.is_set():
            raise ValvewatchError(f"the command stopped sending. {self._complaint}".strip())

    def _listen(self, errors: IO[bytes]) -> bool:
        """Whether the command has just reported an overrun."""
        if text := (errors.read() or b"").decode(errors="replace").strip():
            self._complaint = text.splitlines()[-1][:200]
        if overran := bool(_OVERRUN.search(text)):
            self.gap()
        return overran

    def _replay(self, path: Path) -> None:
        settings = self._settings
        block_bytes = max(round(settings.rate * _REPLAY_BLOCK_S), 1) * settings.frame_bytes
        due = time.monotonic()
        with path.open("rb") as file:
            if file.read(4) == b"RIFF":
                raise ValvewatchError("this is a WAV file, and a pcm source takes bare samples")
            file.seek(0)
            while len(block := file.read(block_bytes)) >= settings.frame_bytes:
                count = len(block) // settings.frame_bytes
                due += count / settings.rate
                if self.stopping.wait(due - time.monotonic()):
                    return
                self.emit(settings.samples(block[: count * settings.frame_bytes]))
            if file.tell() < settings.frame_bytes:
                raise ValvewatchError("the file is empty")
        if not settings.loop:
            self._finish("the file has ended")

    def _finish(self, problem: str) -> None:
        if not self.stopping.is_set():
            self.has_ended = True
            self.report(problem)
            self.gap()
            self.stopping.wait()
