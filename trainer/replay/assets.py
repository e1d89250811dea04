"""The assets of a replay: a gateway's own settings, with the history as their only source."""

import re
from dataclasses import dataclass, field

from edge.basics.names import fold
from edge.config.asset import AssetConfig
from edge.config.gateway import Config
from edge.errors import ValvewatchError
from edge.sources.base import SignalSettings, SourceSettings

MAX_ASSETS = 2000
_NAME_BYTES = 56


class TableSettings(SourceSettings):
    kind: str = "table"

    @property
    def name(self) -> str:
        return "the table"


class RunColumnSettings(TableSettings):
    """A run signal that a table holds. Each value stands until another comes."""

    column: str
    max_age: float = 1e12

    @property
    def name(self) -> str:
        return f"the column {self.column}"

    @property
    def column_names(self) -> tuple[str, ...]:
        return (self.column,)


@dataclass
class AssetSettings:
    """`asset` names the config's asset whose limits and delays all get."""

    config: Config | None = None
    asset: str | None = None
    _names: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.asset and self.config:
            self._template(self.asset)

    def of(self, machine: str | None, fallback: str) -> AssetConfig:
        """For a value of the group column or, with None, for the history's only machine."""
        template = self._template(self.asset or machine)
        name = self._folder_name(machine or (template.name if template else self.asset) or fallback)
        if template is None:
            return AssetConfig.model_construct(name=name, source=(), group=machine)
        return template.model_copy(update={"name": name, "group": machine or template.machine})

    def _template(self, name: str | None) -> AssetConfig | None:
        if self.config is None:
            return None
        assets = self.config.asset
        for asset in assets:
            if fold(name or "") in (fold(asset.name), fold(asset.machine)):
                return asset
        if len(assets) == 1 and not self.asset:
            return assets[0]
        problem = f"the config has no asset {name!r}" if name else "the config has several assets"
        names = ", ".join(asset.name for asset in assets[:12]) + ", ..." * (len(assets) > 12)
        raise ValvewatchError(f"{problem}; choose one of {names} with --asset")

    def _folder_name(self, text: str) -> str:
        """A machine's name as an asset may have it."""
        if len(self._names) >= MAX_ASSETS:
            raise ValvewatchError(f"there are over {MAX_ASSETS:,} machines; is --group right?")
        plain = re.sub(r"[^\w.-]+", "_", text).lstrip("_.-") or "asset"
        name = stem = plain.encode()[:_NAME_BYTES].decode(errors="ignore")
        while fold(name) in self._names:
            name = f"{stem}-{len(self._names) + len(name) - len(stem)}"
        self._names.add(fold(name))
        return name


def stated_max_age_s(config: AssetConfig) -> float | None:
    """The longest that the config lets a source of rows be silent, if it says."""
    stated = (
        source.max_age
        for source in config.source
        if "max_age" in source.model_fields_set and not isinstance(source, SignalSettings)
    )
    return max(stated, default=None)
