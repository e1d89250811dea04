"""Wires sources, assets, the journal and the broker together, and runs them."""

import contextlib
import ctypes
import gc
import logging
import platform
import signal
import sys
import time
from functools import partial
from typing import TYPE_CHECKING

from edge.assets.asset import Asset
from edge.assets.lifecycle import Lifecycle, ModelLoader
from edge.basics.files import DRAFT_SUFFIX
from edge.basics.loop import Loop
from edge.config.gateway import Config
from edge.domain.messages import State
from edge.domain.status import Status
from edge.engine.saved import Output
from edge.errors import ValvewatchError
from edge.field import control
from edge.field.authentication import Authenticator
from edge.field.captures import CAPTURES_FOLDER, CaptureStore
from edge.field.fetching import HoursReader
from edge.field.handler import CommandHandler
from edge.field.remote import RemoteCommands
from edge.gateway.announced import Announced
from edge.gateway.backlog import Backlogs
from edge.gateway.status import asset_status, gateway_status
from edge.gateway.systemd import Notifier
from edge.journal.hours import HOURS_FILE, HourStore
from edge.journal.outbox import Outbox
from edge.journal.store import ADDRESS_KEY, JOURNAL_FILE
from edge.models.crashes import blamed_models, recording_crashes
from edge.mqtt.link import Link
from edge.mqtt.presence import Presence, will
from edge.sources.base import Source
from edge.sources.subscribed import subscribe

if TYPE_CHECKING:
    from edge.gateway.sinks import Sinks

log = logging.getLogger(__name__)

_START_PATIENCE_S = 5.0
_MIN_EXPIRY_S = 30
_M_ARENA_MAX = -8  # from malloc.h
_GLIBC = (
    ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None
)


class Gateway:
    """The caller holds the state directory's lock. Without `serve` it only takes commands."""

    def __init__(self, config: Config) -> None:
        self.config, self.loop = config, Loop()
        address, state_dir = f"{config.station}/{config.gateway}", config.state_dir
        self.link = Link(config.mqtt, f"valvewatch/{address}", will(config.base_topic))
        self.presence = Presence(self.link, config.base_topic, config.heartbeat)
        self.outbox = Outbox(
            state_dir / JOURNAL_FILE,
            int(config.journal_mb * 1e6),
            self.link,
            config.base_topic,
            self.loop.idle,
        )
        self.outbox.add(None, {ADDRESS_KEY: address})
        self.captures = CaptureStore(
            state_dir / CAPTURES_FOLDER, int(config.captures_mb * 1e6), self.loop.idle
        )
        self.hours = HourStore(state_dir / HOURS_FILE, config.hours_bytes)
        self.authenticator = Authenticator(address, config.trusted_keys, time.monotonic())
        self._announced = Announced(
            config, self.link, self.outbox, lambda name, told: self.assets[name].engine.recall(told)
        )
        self._backlogs = Backlogs(config.mqtt, f"valvewatch/{address}", self.link, self.outbox)
        output = Output(
            self.outbox.add, self._show, self.outbox.restored, config.heartbeat, self.hours.keep
        )
        self.assets = {a.name: Asset(a, output, self.captures.add) for a in config.asset}
        loader = ModelLoader(config.trusted_keys)
        self.lifecycles = {
            name: Lifecycle(asset, config, loader, self.loop) for name, asset in self.assets.items()
        }
        self.commands = CommandHandler(
            self.lifecycles,
            loader,
            self.captures,
            self.outbox,
            HoursReader(self.hours),
            self.loop,
            self.status,
            self._renew_status,
        )
        self._remote = RemoteCommands(
            self.commands, self.authenticator, self.link, self.presence, config.base_topic
        )
        self._sinks: Sinks | None = None
        self._threads = [
            self.outbox.thread,
            self._remote.thread,
            self.link.thread,
            self.hours.thread,
        ]
        self._status_due_at = 0.0
        self._serving = False
        self._blamed: dict[str, str] = {}
        self._notifier = Notifier()

    def tidy_up(self) -> None:
        """Deal with what the last run left: half-written files, and the record of a crash."""
        with contextlib.suppress(OSError):  # a read-only disk must not stop the diagnosis
            self._blamed = blamed_models(self.config.state_dir)
            for draft in self.config.state_dir.rglob(f".*{DRAFT_SUFFIX}"):
                draft.unlink()

    def load_models(self, lenient: bool = False, write: bool = True) -> None:
        """If `lenient`, a bad seed is no error, since the command at hand may well replace it."""
        for name, lifecycle in self.lifecycles.items():
            try:
                lifecycle.start(self._blamed.get(name), write)
            except (ValvewatchError, OSError) as error:
                if not lenient:
                    raise
                self.assets[name].engine.model_problem = str(error)

    def serve(self) -> None:
        """Run until `loop.stop`."""
        if self.config.sinks:
            from edge.gateway.sinks import Sinks

            self._sinks = Sinks(self.config, self.outbox)
        self._serving = True
        for name, asset in self.assets.items():
            log.info("%s: model %s, %s", name, asset.reporter.model, self.lifecycles[name].origin)
            for source in asset.sources:
                source.start(partial(self.loop.post, partial(self._take, asset, source)))
            subscribe(asset.sources, self.link)
        self.link.on_session = self._on_session
        self._backlogs.start([s for asset in self.assets.values() for s in asset.data_sources])
        self._announced.start()
        for thread in (self.outbox.thread, self._remote.thread, self.hours.thread):
            thread.start()
        self._tick(time.monotonic())  # so that current state is there to go out first
        self.link.start()
        for sink in self._sinks.sinks if self._sinks else ():
            self._threads.append(sink.thread)
            sink.thread.start()
        self._notifier.send("READY=1")
        try:
            self.loop.run(self._tick)
        finally:
            self._notifier.send("STOPPING=1")
            self._finish()

    def _renew_status(self) -> None:
        self._status_due_at = 0.0

    def _on_session(self) -> None:
        self._renew_status()  # the new connection may take less, or more
        self.outbox.wake()

    def _take(self, asset: Asset, source: Source) -> None:
        asset.take(source)
        runners = asset.engine.input.runners
        while runners.failures:
            role, error = runners.failures.popitem()
            log.error("%s: the %s model failed", asset.name, role, exc_info=error)
            if model := runners.model(role):
                cause = f"{type(error).__name__}: {error}"
                asset.use(role, None)  # it goes on measuring while its replacement loads
                fail = partial(self.lifecycles[asset.name].fail, role, model.bundle.id, cause)
                self._remote.post(partial(self.commands.exclusively, fail))

    def _tick(self, now: float) -> None:
        self._announced.tick(now, self.presence.is_contested)
        self._backlogs.tick(now, self.presence.is_contested)
        for asset in self.assets.values():
            if asset.engine.needs_tick(now):
                asset.engine.tick(now, self.outbox.problem)
        if self._sinks:
            self._sinks.tick(now)
        self.authenticator.renew_if_due(now)
        if now >= self._status_due_at:
            self._status_due_at = now + self.config.heartbeat
            self.presence.publish(self.status())
            if _GLIBC:  # it would keep what a bundle or a capture once took
                _GLIBC.malloc_trim(0)
        for thread in self._threads:
            if thread.ident and not thread.is_alive():
                raise RuntimeError(f"the {thread.name} thread has died")
        self._notifier.feed_watchdog(now)

    def _show(self, state: State) -> None:
        # Under MQTT 5 the broker forgets the state of a gateway that has died.
        expiry_s = max(round(5 * state.heartbeat_s), _MIN_EXPIRY_S) if state.code else None
        topic = f"{self.config.base_topic}/{state.asset}/state"
        self.link.retain(topic, state.encode(), expiry_s=expiry_s)
        asset = self.assets[state.asset]
        shelved = asset.reporter.alarms.active.values() if state.shelved else ()
        self._announced.show_shelved(state.asset, tuple(shelved))
        if self._sinks:
            self._sinks.show(state, asset)

    def status(self) -> Status:
        outbox, now = self.outbox, time.monotonic()
        problems = [*self.presence.problems, *self._backlogs.problems]
        problems += filter(None, [outbox.problem, self.hours.problem])
        problems += [f"a corrupt journal was set aside as {name}" for name in outbox.set_aside]
        lost = {"captures": self.captures.dropped, "commands": self._remote.refused}
        if self._sinks:
            problems += self._sinks.problems
            lost |= self._sinks.dropped
        return gateway_status(
            online=self._serving,
            epoch=outbox.epoch,
            nonce=self.authenticator.nonce if self._serving else None,
            backlog=outbox.backlog,
            dropped=outbox.dropped | lost,
            problems=tuple(problems),
            assets={n: asset_status(a, self.lifecycles[n], now) for n, a in self.assets.items()},
        )

    def _finish(self) -> None:
        """Diagnose what was taken, commit it, and tell subscribers that nothing is watched."""
        self._backlogs.close()  # first, so that the broker keeps what we no longer take
        sources = [source for asset in self.assets.values() for source in asset.sources]
        for source in sources:
            source.stopping.set()
        self.loop.drain()
        deadline = time.monotonic() + 0.5
        for source in sources:
            source.join(max(deadline - time.monotonic(), 0))
        self.loop.drain()
        for asset in self.assets.values():
            asset.engine.close(time.monotonic())
        if self._sinks:
            self._sinks.close()  # before the journal, which keeps what masters are owed
        self.outbox.close()
        self.captures.close()
        self.hours.close()
        self._serving = False
        self.presence.publish(self.status())
        self.link.close()


def run(config: Config) -> None:
    """Run a gateway until SIGTERM or SIGINT."""
    with control.state_lock(config.state_dir, _START_PATIENCE_S) as owned:
        if not owned:
            raise ValvewatchError(f"another gateway is running in {config.state_dir}")
        gateway = Gateway(config)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: gateway.loop.stop())
        with contextlib.ExitStack() as extras:

            def use(extra: contextlib.AbstractContextManager[None]) -> None:
                try:
                    extras.enter_context(extra)
                except OSError as error:  # a full or read-only disk must not stop the diagnosis
                    log.error("%s cannot be written: %s", config.state_dir, error)

            gateway.tidy_up()
            use(recording_crashes(config.state_dir))
            gateway.load_models()
            _tune_process()
            use(control.serving(config.state_dir, gateway.commands.reply))
            gateway.serve()


def _tune_process() -> None:
    gc.collect()
    gc.freeze()  # full collections would otherwise walk every imported object
    sys.setswitchinterval(0.001)  # a message crosses three threads on its way out
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)  # threads take turns anyway, and each heap costs megabytes
