"""Instruments. A new kind is one module with its settings and one line in `KINDS`."""

from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationInfo

from edge.sources.base import SourceSettings

KINDS = {
    "pcm": "edge.sources.pcm:PcmSettings",
    "iio": "edge.sources.iio:IioSettings",
    "mqtt_pcm": "edge.sources.mqtt_pcm:MqttPcmSettings",
    "mqtt": "edge.sources.mqtt_rows:MqttRowSettings",
    "modbus": "edge.sources.modbus:ModbusSettings",
    "opcua": "edge.sources.opcua:OpcUaSettings",
    "iec104": "edge.sources.iec104:Iec104Settings",
}


def source_settings(fields: Any, info: ValidationInfo) -> SourceSettings:
    """Validate a config table as its `kind` demands, importing only that kind's library."""
    kind = fields.get("kind") if isinstance(fields, dict) else None
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"a source is a table whose kind is one of {', '.join(KINDS)}")
    try:
        settings: type[SourceSettings] = resolve_name(KINDS[kind])
    except ModuleNotFoundError as error:
        raise ValueError(f"this source needs {error.name}; install the `{kind}` extra") from error
    return settings.model_validate(fields, context=info.context)
