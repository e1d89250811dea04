"""The `[defaults]` table, which every asset inherits."""

from typing import Any

from pydantic import ValidationError

from edge.config.asset import AssetConfig
from edge.errors import ValvewatchError, place_of

_MAX_FILLED_BYTES = 32 * 2**20
_MAX_DEPTH = 10  # no key of an asset lies half as deep
_INHERITED = AssetConfig.model_fields.keys() - {"name", "slot"}


def with_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    """The config as if each asset had written out what it inherits."""
    fields = dict(fields)
    defaults, assets = fields.pop("defaults", {}), fields.get("asset")
    if not isinstance(defaults, dict):
        raise ValvewatchError("defaults: must be a table of keys")
    for key in defaults.keys() - _INHERITED:
        is_own = key in AssetConfig.model_fields
        cause = "each asset needs its own" if is_own else "unknown key; check its spelling"
        raise ValvewatchError(f"defaults.{key}: {cause}")
    if defaults and isinstance(assets, list):
        if len(str(_named(defaults, "n" * 64))) * len(assets) > _MAX_FILLED_BYTES:
            raise ValvewatchError(
                f"defaults: for {len(assets)} assets they come to over "
                f"{_MAX_FILLED_BYTES >> 20} MB; divide the assets among gateways"
            )
        fields["asset"] = [_filled(defaults, own) for own in assets]
    return fields


def places_in_defaults(error: ValidationError, fields: dict[str, Any]) -> dict[str, str]:
    """Where the mistakes were written that assets have only inherited."""
    places = {}
    for problem in error.errors():
        match problem["loc"]:
            case ("asset", int(at), str(key), *_) if key in fields.get("defaults", ()):
                if key not in fields["asset"][at]:
                    place = place_of(problem)
                    places[place] = place.replace(f"asset.{at}", "defaults", 1)
    return places


def _filled(defaults: dict[str, Any], asset: Any) -> Any:
    if not isinstance(asset, dict):
        return asset
    name = asset.get("name")
    return _merged(_named(defaults, name[:64] if isinstance(name, str) else "unnamed"), asset)


def _named(value: Any, name: str, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise ValvewatchError("defaults: its tables are nested deeper than any key of an asset")
    if isinstance(value, dict):
        return {key: _named(inner, name, depth + 1) for key, inner in value.items()}
    if isinstance(value, list):
        return [_named(inner, name, depth + 1) for inner in value]
    return value.replace("{name}", name) if isinstance(value, str) else value


def _merged(default: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, but a source that names its kind is whole. False drops a default."""
    merged = default | own
    for key in default.keys() & own.keys():
        if own[key] is False and not isinstance(default[key], bool):
            del merged[key]
        elif isinstance(default[key], dict) and isinstance(own[key], dict):
            is_whole = key in ("source", "running") and "kind" in own[key]
            merged[key] = own[key] if is_whole else _merged(default[key], own[key])
    return merged
