"""Sees that an alarm which was raised is either still active or announced as cleared.

Each asset's saved state does that over an ordinary restart. Two cases are left. An asset may have
left the config. And the journal may not know all that subscribers were told, because it was
unwritable, lost or restored; so the broker retains each asset's standing alarms too.
"""

import contextlib
import logging
import queue
import secrets
import threading
from collections.abc import Callable, Sequence

from edge.basics.clock import utc_text
from edge.basics.records import Name
from edge.config.gateway import Config
from edge.domain.decision import UNKNOWN, Quality
from edge.domain.messages import ActiveAlarm, Alarm, Code, Message, State
from edge.domain.outgoing import ALARMS_KEY, JournalEntry, Tier
from edge.engine.alarms import SavedAlarms
from edge.journal.outbox import Outbox
from edge.journal.store import Stored
from edge.mqtt.link import Link

log = logging.getLogger(__name__)

_TOPIC = "announced"
_FORMER_EXPIRY_S = 3600  # for what is retained of an asset that has left the config


class Standing(Message):
    """Retained on `<asset>/announced`: the alarms that stand after the message `epoch`, `last`."""

    asset: Name
    run: str  # tells this process's own from an earlier one's
    epoch: str
    last: int
    standing: tuple[ActiveAlarm, ...]
    shelved: tuple[ActiveAlarm, ...] = ()  # active under a shelf, so perhaps never announced


class Announced:
    """`recall` gets an asset's name and the alarms that its saved state lacks, which may be none.

    The asset takes those as active, and announces all its active alarms again.
    """

    def __init__(
        self,
        config: Config,
        link: Link,
        outbox: Outbox,
        recall: Callable[[str, Sequence[ActiveAlarm]], None],
    ) -> None:
        self._config, self._link, self._outbox, self._recall = config, link, outbox, recall
        self._names = {asset.name for asset in config.asset}
        self._run = secrets.token_hex(4)
        self._saved: dict[str, SavedAlarms] = {}
        for key, text in list(outbox.restored.items()):
            name, _, rest = key.partition("/")
            if rest == ALARMS_KEY:
                try:
                    self._saved[name] = SavedAlarms.model_validate_json(text)
                except ValueError:
                    log.error("%s: its saved alarms are damaged", name)
                    del outbox.restored[key]
        self._heard: queue.Queue[Standing] = queue.Queue()
        self._recalled: set[str] = set()
        self._former: dict[str, Sequence[ActiveAlarm]] = {}  # known only to the broker
        self._alone_since: float | None = None
        self._lock = threading.Lock()  # the journal's thread keeps the rest up to date
        self._standing = {
            name: {alarm.alarm: alarm for alarm in saved.announced}
            for name, saved in self._saved.items()
        }
        self._shelved: dict[str, tuple[ActiveAlarm, ...]] = {}
        self._newest: dict[tuple[str, str], bytes] = {}  # by asset and alarm
        self._last = {
            topic.partition("/")[0]: (epoch, seq)
            for (topic, epoch), seq in outbox.restored_numbers.items()
            if topic.endswith("/alarm") and seq
        }

    def start(self) -> None:
        """Call before the link and the journal's thread start."""
        self._link.subscribe(f"{self._config.base_topic}/+/{_TOPIC}", self._on_standing, echo=False)
        self._outbox.on_alarm = self._on_alarm
        for name, saved in self._saved.items():
            if saved.active or saved.announced:
                self._retain(name)  # the broker may have lost its copy, or hold an old shelf's
                if name not in self._names:
                    self._clear_former(name, saved.announced)

    def show_shelved(self, name: str, alarms: tuple[ActiveAlarm, ...]) -> None:
        """For a console, should the gateway die."""
        if alarms != self._shelved.get(name, ()):
            with self._lock:
                self._shelved[name] = alarms
                self._retain(name)

    def tick(self, now: float, is_contested: bool) -> None:
        while not self._heard.empty():
            self._compare(self._heard.get())
        # An asset that we never had may be that of another gateway under our name.
        if is_contested or not self._link.session:
            self._alone_since = None
        elif self._alone_since is None:
            self._alone_since = now
        elif now - self._alone_since > 2 * self._config.heartbeat + 2:
            while self._former:
                self._clear_former(*self._former.popitem())

    def _on_standing(self, _: str, payload: bytes, retained: bool) -> None:
        with contextlib.suppress(ValueError):
            if retained and (standing := Standing.model_validate_json(payload)).run != self._run:
                self._heard.put(standing)

    def _compare(self, heard: Standing) -> None:
        name, saved = heard.asset, self._saved.get(heard.asset)
        is_known = heard.last <= self._outbox.restored_numbers.get(
            (f"{name}/alarm", heard.epoch), 0
        )
        if name in self._recalled or (is_known and saved):
            return
        self._recalled.add(name)
        # As after a whole disk's image was restored: what we have raised since looks like a repeat.
        is_reused = not is_known and heard.epoch == self._outbox.restored.get("epoch")
        if is_reused:
            self._outbox.leave_epoch(heard.epoch)
        own = saved.announced if saved else ()
        known = {(alarm.alarm, alarm.since) for alarm in own}
        lacking = [a for a in heard.standing if (a.alarm, a.since) not in known]
        if lacking:
            log.warning("%s: the broker remembers alarms that the journal does not", name)
        if name in self._names and (lacking or own or is_reused):
            self._recall(name, lacking)
        elif lacking:
            self._former[name] = lacking

    def _clear_former(self, name: str, alarms: Sequence[ActiveAlarm]) -> None:
        log.warning("%s has left the config, so its alarms are cleared", name)
        for alarm in alarms:
            cleared = Alarm(
                **alarm.model_dump(), time=utc_text(), asset=name, event="cleared", active=False
            )
            self._outbox.add(JournalEntry(f"{name}/alarm", cleared, Tier.ALARM))
        self._outbox.add(None, {f"{name}/{ALARMS_KEY}": SavedAlarms().model_dump_json()})
        self._show_unwatched(name)

    def _on_alarm(self, message: Stored, is_sent: bool) -> None:
        """An alarm stands from before it is raised until after it is cleared."""
        if not message.topic.endswith("/alarm"):
            return
        alarm = Alarm.model_validate_json(message.payload)
        name, key = alarm.asset, (alarm.asset, alarm.alarm)
        with self._lock:
            standing = self._standing.setdefault(name, {})
            if not is_sent:
                self._newest[key], self._last[name] = message.payload, (alarm.epoch, alarm.seq)
                standing[alarm.alarm] = ActiveAlarm.model_validate(alarm.model_dump())
            elif not alarm.active and self._newest.get(key) == message.payload:
                standing.pop(alarm.alarm, None)
            else:
                return
            self._retain(name)
        if name not in self._names:  # it may have been cleared in an outage, a restart ago
            self._show_unwatched(name)

    def _retain(self, name: str) -> None:
        epoch, last = self._last.get(name, ("", 1))
        standing = tuple(self._standing.get(name, {}).values())
        message = Standing(
            asset=name,
            run=self._run,
            epoch=epoch,
            last=last,
            standing=standing,
            shelved=self._shelved.get(name, ()),
        )
        expiry_s = None if standing or name in self._names else _FORMER_EXPIRY_S
        topic = f"{self._config.base_topic}/{name}/{_TOPIC}"
        self._link.retain(topic, message.encode(), qos=1, expiry_s=expiry_s)

    def _show_unwatched(self, name: str) -> None:
        """A last state, since an HMI would ignore the empty message that deletes one."""
        now = utc_text()
        state = State(
            asset=name,
            code=Code.OFFLINE,
            severity=0,
            state=UNKNOWN,
            quality=Quality.STALE,
            since=now,
            time=now,
            heartbeat=0,
            heartbeat_s=self._config.heartbeat,
            machine_alarm=False,
            instrument_alarm=False,
            alarms="",
            acknowledged=True,
            shelved=False,
            shelved_until=None,
            model=None,
        )
        topic = f"{self._config.base_topic}/{name}/state"
        self._link.retain(topic, state.encode(), qos=1, expiry_s=_FORMER_EXPIRY_S)
