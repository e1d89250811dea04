"""The keys of the whole gateway, and reading the file."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    InstanceOf,
    ValidationError,
    model_validator,
)

from edge.basics.names import fold
from edge.basics.records import ConfigPath, Name, PositiveSeconds, Record, parse_toml
from edge.bundles.signatures import KEY_PATTERN
from edge.config.asset import AssetConfig
from edge.config.defaults import places_in_defaults, with_defaults
from edge.errors import ValvewatchError, explain
from edge.mqtt.settings import MqttSettings
from edge.mqtt.topics import base_topic

if TYPE_CHECKING:
    from edge.sinks.base import SinkSettings
else:
    SinkSettings = Record  # a gateway with no server loads none of them

MAX_CONFIG_BYTES = 4 * 2**20
_LEAST_HOURS_MB, _HOURS_MB_EACH = 1024, 20  # two years of a pump with four channels take 19


def _public_key(key: str) -> str:
    if not re.fullmatch(KEY_PATTERN, key.strip()):
        raise ValueError("paste the line that `valvewatch key` prints")
    return key.strip()


class Config(Record):
    station: Name
    gateway: Name
    state_dir: ConfigPath = Field(default=Path("state"), validate_default=True)
    trusted_keys: tuple[Annotated[str, AfterValidator(_public_key)], ...] = ()
    heartbeat: PositiveSeconds = 2.0
    journal_mb: float = Field(default=256.0, ge=0.1, le=1e6)
    captures_mb: float = Field(default=512.0, ge=0, le=1e6)
    hours_mb: float | None = Field(default=None, ge=0.1, le=1e6)
    mqtt: MqttSettings
    asset: tuple[AssetConfig, ...] = Field(min_length=1)
    sinks: tuple[InstanceOf[SinkSettings], ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _with_sinks(cls, fields: Any) -> Any:
        """Each has a table of its own, named for its kind."""
        if not isinstance(fields, dict) or fields.keys() <= cls.model_fields.keys():
            return fields
        from edge.sinks import KINDS, sink_settings

        sinks = [sink_settings(kind, fields[kind]) for kind in KINDS if kind in fields]
        return {key: own for key, own in fields.items() if key not in KINDS} | {"sinks": sinks}

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        names = [fold(asset.name) for asset in self.asset]
        if twice := [a.name for a in self.asset if names.count(fold(a.name)) > 1]:
            raise ValueError(f"two assets are named {twice[0]!r}")
        return self

    @property
    def hours_bytes(self) -> int:
        default_mb = max(_LEAST_HOURS_MB, _HOURS_MB_EACH * len(self.asset))
        return int((self.hours_mb or default_mb) * 1e6)

    @property
    def base_topic(self) -> str:
        return base_topic(self.station, self.gateway)


def read_config(path: Path) -> Config:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise ValvewatchError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MB; is it the config?")
    try:
        return parse_config(path.read_bytes(), path.absolute().parent)
    except ValvewatchError as error:
        raise ValvewatchError(f"{path}: {error}") from error


def parse_config(data: bytes, folder: Path) -> Config:
    """Relative paths start at `folder`."""
    fields = parse_toml(data)
    try:
        return Config.model_validate(with_defaults(fields), context={"folder": folder})
    except ValidationError as error:
        raise ValvewatchError(explain(error, places_in_defaults(error, fields))) from error
