"""Instruments. A new kind is one module with `Settings` and one line in `KINDS`."""

from importlib import import_module
from typing import Any

from pydantic import ValidationInfo

from edge.sources.base import SourceSettings

KINDS = {
    "pcm": "edge.sources.pcm",
    "iio": "edge.sources.iio",
    "mqtt_pcm": "edge.sources.mqtt_pcm",
    "mqtt": "edge.sources.mqtt_rows",
    "modbus": "edge.sources.modbus",
    "opcua": "edge.sources.opcua",
}


def source_settings(fields: Any, info: ValidationInfo) -> SourceSettings:
    """Validate a config table as its `kind` demands, importing only that kind's library."""
    kind = fields.get("kind") if isinstance(fields, dict) else None
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"a source is a table whose kind is one of {', '.join(KINDS)}")
    try:
        settings: type[SourceSettings] = import_module(KINDS[kind]).Settings
    except ModuleNotFoundError as error:
        raise ValueError(f"this source needs {error.name}; install the `{kind}` extra") from error
    return settings.model_validate(fields, context=info.context)
