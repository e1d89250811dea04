"""Rows from an MQTT topic: a JSON object of column -> value, or one bare value."""

import json
from typing import Any

from edge.basics.clock import CLOCK_SLACK_S, instant
from edge.basics.names import fold
from edge.domain.observations import MAX_COLUMNS, TIME_KEYS, Delivery, Row
from edge.sources.base import SourceSettings
from edge.sources.subscribed import SubscribedSource, Topic

MAX_DEPTH = 8
MAX_TEXT = 200


class MqttRowSettings(SourceSettings):
    topic: Topic
    column: str | None = None  # the name of a payload that is one bare value
    columns: tuple[str, ...] = ()
    partial: bool = False

    @property
    def name(self) -> str:
        return f"mqtt {self.topic}"

    @property
    def column_names(self) -> tuple[str, ...]:
        return (self.column,) if self.column else self.columns

    @property
    def merges(self) -> bool:
        return self.partial

    def open(self) -> "MqttRowSource":
        return MqttRowSource(self)


class MqttRowSource(SubscribedSource):
    def __init__(self, settings: MqttRowSettings) -> None:
        super().__init__(settings, settings.topic)
        self._column = settings.column

    def parse(self, payload: bytes, arrived: float, retained: bool) -> list[Delivery]:
        try:
            values = self._values(payload)
        except RecursionError:
            self.refuse("too_deep", payload, f"a message is nested over {MAX_DEPTH} deep")
            return []
        except ValueError as error:
            self.refuse("malformed", payload, f"a message is not a JSON row: {error}")
            return []
        self.problem = None
        if not retained:
            return [Row(values, arrived)]
        stamps = (instant(v) for key, v in values.items() if fold(key) in TIME_KEYS)
        at = next(stamps, None)
        known = at is not None and at <= arrived + CLOCK_SLACK_S
        return [Row(values, at if known else None, live=False)]

    def _values(self, payload: bytes) -> dict[str, object]:
        if self._column and not payload.lstrip().startswith((b"{", b"[")):
            return {self._column: payload.decode().strip().strip('"')[:MAX_TEXT]}
        values = json.loads(payload)
        if not isinstance(values, dict):
            raise ValueError("it must be an object of column -> value")
        if len(values) > MAX_COLUMNS:
            raise ValueError(f"it has over {MAX_COLUMNS} columns")
        if b"\\u" in payload or not payload.isascii():
            json.dumps(values, ensure_ascii=False).encode()  # refuses half a surrogate pair
        if max(map(len, values), default=0) > MAX_TEXT:
            raise ValueError(f"a column's name is over {MAX_TEXT} characters")
        for key, value in [entry for entry in values.items() if type(entry[1]) is not float]:
            if isinstance(value, dict | list):
                _check_depth(value, 2)
                values[key] = None
            elif isinstance(value, str):
                values[key] = value[:MAX_TEXT]
            elif isinstance(value, int) and value.bit_length() > 64:
                values[key] = None
        return values


def _check_depth(value: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError  # as the JSON parser does, only later
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, dict | list):
            _check_depth(inner, depth + 1)
