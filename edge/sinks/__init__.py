"""Servers that show each asset's state. A new kind is one module and one line in `KINDS`."""

from pkgutil import resolve_name
from typing import Any

from pydantic import TypeAdapter

from edge.sinks.base import SinkSettings

# By its table in the config: its settings, and the extra that has its library.
KINDS = {
    "iec104": ("edge.sinks.iec104:OutstationSettings", "iec104"),
    "modbus_server": ("edge.sinks.modbus:ModbusServerSettings", "modbus"),
}


def sink_settings(kind: str, fields: Any) -> SinkSettings:
    """Validate a config table, importing only that kind's library."""
    path, extra = KINDS[kind]
    try:
        settings = resolve_name(path)
    except ModuleNotFoundError as error:
        raise ValueError(f"[{kind}] needs {error.name}; install the `{extra}` extra") from error
    # As a dict, so that an error's place begins with the table's name.
    tables: TypeAdapter[dict[str, SinkSettings]] = TypeAdapter(dict[str, settings])  # type: ignore[valid-type]
    return tables.validate_python({kind: fields})[kind]
