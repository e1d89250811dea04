"""The fleet as it is now. Only what was heard lately, over a working link, counts as live."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from pydantic import ValidationError

from edge.basics.clock import instant
from edge.domain.messages import ActiveAlarm, Code, State
from edge.domain.status import AssetStatus, Status
from edge.gateway.announced import Standing
from trainer.field.fleet import Fleet

Tone = Literal["ok", "idle", "warning", "alarm", "shelved", "dead"]

_MISSED_HEARTBEATS = 3
_SLACK_S = 2.0
_USUAL_HEARTBEAT_S = 2.0
# A code follows the newest input, before any delay. Only an alarm gives the tone `alarm`.
_DISPLAY: dict[Code, tuple[Tone, str]] = {
    Code.OFFLINE: ("dead", "offline"),
    Code.NORMAL: ("ok", "{state}"),
    Code.STOPPED: ("idle", "stopped"),
    Code.NO_MODEL: ("idle", "no model"),
    Code.STALE: ("warning", "stale input"),
    Code.SENSOR_FAULT: ("warning", "sensor fault"),
    Code.UNFAMILIAR: ("warning", "unfamiliar"),
    Code.STILL: ("warning", "commanded on, yet still"),
    Code.LIMIT: ("warning", "limit passed"),
    Code.FAULT: ("warning", "{state}"),
}


@dataclass(frozen=True)
class AssetView:
    name: str
    tone: Tone
    text: str
    # The rest is the last known, if `tone` is dead.
    alarms: Sequence[ActiveAlarm]
    shelved_until: str | None
    model: str | None
    status: AssetStatus | None


@dataclass(frozen=True)
class GatewayView:
    address: str
    trouble: str | None  # why nothing of it is live
    last_heard: str | None
    problems: tuple[str, ...]
    backlog: int
    assets: list[AssetView]


@dataclass(frozen=True)
class FleetView:
    broker: Literal["none", "lost", "connected"]
    problems: list[str]
    gateways: list[GatewayView]


@dataclass
class LastMessages:
    """One gateway's newest messages, each with its monotonic instant if that is known."""

    online: bool | None = None
    status: Status = field(default_factory=lambda: Status(online=False))  # never the bare will
    status_at: float | None = None
    states: dict[str, tuple[State, float | None]] = field(default_factory=dict)
    announced: dict[str, Sequence[ActiveAlarm]] = field(default_factory=dict)


class FleetMonitor:
    """Make it before the fleet is entered."""

    def __init__(self, fleet: Fleet | None) -> None:
        self._link = fleet.link if fleet else None
        self._last: dict[str, LastMessages] = {}
        if fleet:
            fleet.on_status = self._on_status
            fleet.link.subscribe(f"{fleet.topic}/+/state", self._on_state)
            fleet.link.subscribe(f"{fleet.topic}/+/announced", self._on_announced)

    def view(self, pulled: Iterable[tuple[str, str]]) -> FleetView:
        """`pulled` names the field folder's assets, which are listed even if never heard."""
        names: dict[str, list[str]] = {address: [] for address in list(self._last)}
        for address, name in pulled:
            names.setdefault(address, []).append(name)
        link, now = self._link, time.monotonic()
        cut_off = "no broker" if link is None else None if link.ready.is_set() else "broker lost"
        gateways = [
            _gateway_view(
                address, self._last.get(address, LastMessages()), names[address], cut_off, now
            )
            for address in sorted(names)
        ]
        if link is None:
            return FleetView("none", [], gateways)
        return FleetView("lost" if cut_off else "connected", link.problems, gateways)

    def status(self, address: str, name: str) -> AssetStatus | None:
        return self._last.get(address, LastMessages()).status.assets.get(name)

    def _on_status(self, address: str, status: Status | None, retained: bool) -> None:
        if status is None:
            self._last.pop(address, None)
            return
        heard = self._last.setdefault(address, LastMessages())
        heard.online, heard.status_at = status.online, _received_at(status.time, retained)
        if status.assets:
            heard.status = status

    def _on_state(self, topic: str, payload: bytes, retained: bool) -> None:
        _, station, gateway, name, _ = topic.split("/")
        try:
            state = State.model_validate_json(payload)
        except ValidationError:
            self._last.get(f"{station}/{gateway}", LastMessages()).states.pop(name, None)
            return
        heard = self._last.setdefault(f"{station}/{gateway}", LastMessages())
        heard.states[name] = (state, _received_at(state.time, retained))

    def _on_announced(self, topic: str, payload: bytes, _retained: bool) -> None:
        _, station, gateway, name, _ = topic.split("/")
        self._last.get(address := f"{station}/{gateway}", LastMessages()).announced.pop(name, None)
        with suppress(ValidationError):  # such as the empty message that clears one
            own = Standing.model_validate_json(payload)
            alarms = (*own.standing, *own.shelved)
            self._last.setdefault(address, LastMessages()).announced[name] = alarms


def _received_at(stamp: str | None, retained: bool) -> float | None:
    """A retained message may be of any age, so it is as old as it says."""
    return instant(stamp) if retained else time.monotonic()


def _gateway_view(
    address: str, heard: LastMessages, pulled: Iterable[str], cut_off: str | None, now: float
) -> GatewayView:
    states, announced, status = dict(heard.states), dict(heard.announced), heard.status
    heartbeat_s = max((s.heartbeat_s for s, _ in states.values()), default=_USUAL_HEARTBEAT_S)

    def is_fresh(at: float | None) -> bool:
        timeout_s = _MISSED_HEARTBEATS * heartbeat_s + _SLACK_S
        return at is not None and -_SLACK_S <= now - at <= timeout_s

    trouble = cut_off
    if not (trouble or heard.online):
        trouble = "gateway not heard" if heard.online is None else "gateway offline"
    elif not (trouble or is_fresh(heard.status_at)):
        trouble = "gateway silent"
    assets = []
    for name in sorted({*(status.assets or [*states, *announced]), *pulled}):
        state, at = states.get(name, (None, None))
        own = status.assets.get(name)
        alarms: Sequence[ActiveAlarm] = own.alarms if own else ()
        said = own or state
        if not heard.online:
            alarms, said = _last_known(alarms, announced.get(name, ()), state), state or own
        shelved_until, model = (said.shelved_until, said.model) if said else (None, None)
        display: tuple[Tone, str] = ("dead", trouble or "not reported")
        if not trouble and state and is_fresh(at):
            display = _display(state, alarms, shelved_until is not None)
        assets.append(AssetView(name, *display, alarms, shelved_until, model, own))
    last_heard = status.time or max((s.time for s, _ in states.values()), default=None)
    return GatewayView(address, trouble, last_heard, status.problems, status.backlog, assets)


def _last_known(
    heard: Iterable[ActiveAlarm], announced: Iterable[ActiveAlarm], state: State | None
) -> list[ActiveAlarm]:
    """A will replaces the status, so what was `heard` in one may be old, or nothing.

    The broker still has the last `state`, and the alarms as they were when they were `announced`.
    """
    known = {a.alarm: a for a in heard if not state or f",{a.alarm}," in f",{state.alarms},"}
    for alarm in announced:
        if alarm.alarm not in known or known[alarm.alarm].since < alarm.since:
            known[alarm.alarm] = alarm
    if state and state.alarms and state.acknowledged:
        return [alarm.model_copy(update={"acknowledged": True}) for alarm in known.values()]
    return list(known.values())


def _display(state: State, alarms: Sequence[ActiveAlarm], is_shelved: bool) -> tuple[Tone, str]:
    """The tone follows the `alarms` that the page lists, so that its counts agree with them."""
    tone, text = _DISPLAY[state.code]
    text = text.format(state=state.state)
    loud = [alarm for alarm in alarms if alarm.severity != "low"]
    if state.code is Code.FAULT and state.state == "unknown":  # the alarm outlasts bad input
        text = "fault"
    elif state.code is Code.UNFAMILIAR and [alarm.alarm for alarm in alarms] == ["unlearned"]:
        text = "unlearned operating point"
    elif loud and tone != "warning":  # the gateway's own trouble has no code
        text = f"{loud[0].alarm.replace('_', ' ')} alarm"
    return "shelved" if is_shelved else "alarm" if loud else "warning" if alarms else tone, text
