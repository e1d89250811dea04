"""Runs a gateway's parts with no journal and no delays, and reports on each."""

import time
from collections.abc import Iterator
from functools import partial

from edge.assets.asset import Asset
from edge.assets.lifecycle import Lifecycle, ModelLoader
from edge.basics.loop import Loop
from edge.commissioning.broker import BrokerCheck
from edge.commissioning.line import Line
from edge.commissioning.sources import SourceCheck, listen
from edge.commissioning.values import live_values
from edge.config.asset import AlarmTiming, AssetConfig
from edge.config.gateway import Config
from edge.engine.saved import Output
from edge.errors import ValvewatchError
from edge.field import control
from edge.gateway.status import asset_status, gateway_status
from edge.sources.subscribed import SubscribedSource, subscribe


def check(config: Config, wait_s: float | None) -> Iterator[Line]:
    """`wait_s` is how long to wait for input: 0 reads none, and None waits as the gateway would."""
    output = Output(lambda *_: None, lambda _: None, {}, config.heartbeat)
    assets = [Asset(_without_delays(asset), output, lambda _: None) for asset in config.asset]
    yield Line(f"config: {config.station}/{config.gateway}, {len(assets)} asset(s)")
    loop, loader, broker = Loop(), ModelLoader(config.trusted_keys), BrokerCheck(config)
    statuses = {}
    for asset in assets:
        lifecycle = Lifecycle(asset, config, loader, loop)
        try:
            lifecycle.start(write=False)
        except (ValvewatchError, OSError) as error:
            asset.engine.model_problem = str(error)
        statuses[asset.name] = asset_status(asset, lifecycle, time.monotonic())
    in_use = _gateway_runs(config)
    if config.sinks:
        from edge.commissioning.servers import server_lines

        yield from server_lines(config, in_use)
    checks = {asset: [SourceCheck(asset, s, wait_s) for s in asset.sources] for asset in assets}
    all_checks = [each for own in checks.values() for each in own]
    for each in all_checks:
        if in_use and each.source.is_exclusive:  # a second reader would take its input
            each.unread = "the gateway is running; see `status`"
        elif wait_s == 0:
            each.unread = "--seconds is 0"
    # Subscribing shows a refusal, even with no time to listen.
    started = [x for x in all_checks if not x.unread or isinstance(x.source, SubscribedSource)]
    for each in started:
        each.source.start(partial(loop.post, partial(each.asset.take, each.source)))
    subscribe([each.source for each in started], broker.link)
    broker.link.start()
    try:
        yield from broker.lines(gateway_status(online=True, assets=statuses), in_use)
        for each in started:
            if isinstance(each.source, SubscribedSource) and not broker.link.session:
                each.unread = "there is no broker"
        listen(started, loop)
    finally:
        for each in started:
            each.source.stopping.set()
        broker.link.close()
        for each in started:
            each.source.join(0.5)
    for asset in assets:
        model = f"model {asset.reporter.model}: " if asset.engine.model else ""
        failed = asset.engine.model_problem is not None
        yield Line(f"{asset.name}: {model}{statuses[asset.name].origin}", failed)
        yield from (each.line() for each in checks[asset])
        if wait_s != 0:
            yield from live_values(asset)


def _without_delays(asset: AssetConfig) -> AssetConfig:
    """So that the engine's own rules say at once what the service would raise."""
    running = asset.running and asset.running.model_copy(update={"settle": 0.0})
    alarms = AlarmTiming(on_delay=0, off_delay=0, unfamiliar_delay=0)
    return asset.model_copy(update={"alarms": alarms, "running": running})


def _gateway_runs(config: Config) -> bool:
    if not config.state_dir.is_dir():
        return False
    with control.state_lock(config.state_dir) as owned:
        return not owned
