"""The demo's live table, filled from what arrives over MQTT."""

from collections import Counter, deque
from collections.abc import Mapping

from rich import box
from rich.table import Table
from rich.text import Text

from edge.domain.decision import UNKNOWN
from edge.domain.messages import SEVERITY_NAMES, Alarm, Diagnosis, State

_COLOURS = {"normal": "green", "stopped": "dim", "unfamiliar": "yellow", "sensor_fault": "yellow"}


class LiveTable:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._arrived: deque[tuple[str, bytes]] = deque()
        self._diagnoses: dict[str, Diagnosis] = {}
        self._alarms: dict[str, str] = {}

    def on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if payload and not retained:
            self._arrived.append((topic.rpartition("/")[2], payload))

    def news(self) -> list[str]:
        """Take in what has arrived, and return a line for each alarm."""
        lines = []
        while self._arrived:
            stream, payload = self._arrived.popleft()
            if stream == "diagnosis":
                diagnosis = Diagnosis.model_validate_json(payload)
                self._diagnoses[diagnosis.asset] = diagnosis
                self.counts[diagnosis.asset] += 1
            elif stream == "state":
                state = State.model_validate_json(payload)
                self._alarms[state.asset] = state.alarms.replace(",", " ")
            else:
                alarm = Alarm.model_validate_json(payload)
                what = f"{alarm.alarm} alarm {alarm.event}: {alarm.detail}"
                what += f" [{alarm.severity}]" * alarm.active
                lines.append(f"{alarm.time[11:19]} {alarm.asset}: {what}")
        return lines

    def render(self, injected: Mapping[str, str]) -> Table:
        table = Table(
            title="Diagnoses over MQTT (synthetic data)", box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0)
        )
        for header in ("asset", "injected", "diagnosis", "severity", "alarms"):
            table.add_column(header, min_width=19 if header in ("injected", "diagnosis") else None)
        for asset, condition in injected.items():
            if (diagnosis := self._diagnoses.get(asset)) is None:
                table.add_row(asset, condition, "waiting")
                continue
            said = diagnosis.state
            if said == UNKNOWN:
                said = diagnosis.finding or diagnosis.quality
            state = Text(said, _COLOURS.get(said, "bold red"))
            severity = SEVERITY_NAMES[diagnosis.severity] if diagnosis.severity else ""
            alarms = Text(self._alarms.get(asset, ""), "bold red")
            table.add_row(asset, condition, state, severity, alarms)
        return table
