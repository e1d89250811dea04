"""Puts the `status` message together."""

import platform
from typing import Any

from edge import __version__
from edge.assets.asset import Asset
from edge.assets.lifecycle import Lifecycle
from edge.basics.clock import utc_text
from edge.bundles.manifest import BUNDLE_FORMAT
from edge.domain.status import AssetStatus, Status


def gateway_status(**fields: Any) -> Status:
    versions = {
        "valvewatch": __version__,
        "python": platform.python_version(),
        "machine": platform.machine(),
        "bundle_format": str(BUNDLE_FORMAT),
    }
    return Status(time=utc_text(), versions=versions, **fields)


def asset_status(asset: Asset, lifecycle: Lifecycle, now: float) -> AssetStatus:
    reporter, model = asset.reporter, asset.engine.model
    return AssetStatus(
        kind=asset.config.input_type,
        state=reporter.state,
        quality=reporter.verdict.quality,
        model=reporter.model,
        classes=model.bundle.manifest.classes.names if model else (),
        origin=lifecycle.origin,
        previous=lifecycle.previous,
        shadow=asset.engine.input.runners.shadow_status(),
        diagnosed=reporter.diagnosed,
        alarms=tuple(reporter.alarms.active.values()),
        shelved_until=reporter.shelf.until,
        shelf_reason=reporter.shelf.reason,
        sources=asset.source_statuses(now),
    )
