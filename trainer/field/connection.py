"""From a workstation's config file and options to a `Fleet`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from codegen.keys import config_folder, user_key
from edge.basics.records import parse_toml
from edge.errors import ValvewatchError
from edge.mqtt.settings import MqttSettings
from trainer.field.fleet import Fleet


class NoBrokerError(ValvewatchError):
    """Neither an option nor a file names one."""


def open_fleet(config: Path | None, mqtt: Mapping[str, Any], gateway: str | None) -> Fleet:
    """`mqtt` overrides the file's `[mqtt]`. A gateway's own config will do, and then names it."""
    path, fields = config or config_folder() / "workstation.toml", {}
    # The default file's login belongs to its own broker, and goes to no other.
    if config or (path.exists() and "url" not in mqtt):
        try:
            fields = parse_toml(path.read_bytes())
        except ValvewatchError as error:
            raise ValvewatchError(f"{path}: {error}") from error
    given = {key: v.absolute() if isinstance(v, Path) else v for key, v in mqtt.items()}
    given = {**fields.get("mqtt", {}), **given}
    if "url" not in given:
        raise NoBrokerError(f"name the broker with --broker URL, or under [mqtt] in {path}")
    if gateway is None and {"station", "gateway"} <= fields.keys():
        gateway = f"{fields['station']}/{fields['gateway']}"
    settings = MqttSettings.model_validate(given, context={"folder": path.absolute().parent})
    return Fleet(settings, user_key(), gateway)
