"""The base of every record that is stored or sent, and the field types of configs."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

from edge.errors import ValvewatchError


class Record(BaseModel):
    """Frozen, and strict about keys. Validators are built on first use, for a quick start."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


class Part(Record):
    """Later releases add fields, so readers skip those they do not know."""

    model_config = ConfigDict(
        extra="ignore", serialize_by_alias=True, json_schema_serialization_defaults_required=True
    )


class Versioned(BaseModel, defer_build=True):
    """Any stored record, of which only the format is read."""

    format: int


def require_format(found: int, newest: int, what: object) -> None:
    """Refuse what a later release stored, before its fields are read."""
    if found > newest:
        raise ValvewatchError(f"{what} has format {found}; upgrade valvewatch")


def parse_toml(data: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ValvewatchError(f"not TOML in UTF-8: {error}") from error


def checked_name(name: str) -> str:
    """A name becomes one topic level and one folder, so it may hold nothing that either reads."""
    plain = name.replace("-", "a").replace("_", "a").replace(".", "a")
    if not (plain.isalnum() and name[0].isalnum() and len(name.encode()) <= 64):
        raise ValueError("use up to 64 letters, digits, '-', '_' and '.', a letter or digit first")
    return name


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    if str(path) == "-" or not info.context:
        return path
    return Path(info.context["folder"], path)


Name = Annotated[str, AfterValidator(checked_name)]
ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
# These bounds override a field's own `Field(le=...)`, so a field with tighter ones is a `float`.
Seconds = Annotated[float, Field(ge=0, le=1e9)]
PositiveSeconds = Annotated[float, Field(gt=0, le=1e9)]
