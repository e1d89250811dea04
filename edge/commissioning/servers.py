"""Whether the servers for SCADA can listen, and every asset has its addresses."""

from collections.abc import Iterator

from edge.commissioning.line import Line
from edge.config.gateway import Config
from edge.errors import ValvewatchError
from edge.gateway.sinks import point_blocks


def server_lines(config: Config, in_use: bool) -> Iterator[Line]:
    """`in_use` if the gateway is running, and so holds the ports."""
    try:
        count = sum(len(block.points) for block in point_blocks(config, write=False))
        yield Line(f"points: {count}; `valvewatch-edge points` lists them")
    except ValvewatchError as error:
        yield Line(f"points: {error}", failed=True)
    for sink in config.sinks:
        if in_use:
            yield Line(f"{sink.name}: not tried, since the gateway is running; see `status`")
            continue
        try:
            sink.bind().close()
            allowed = ", ".join(map(str, sink.allow)) or "this machine"
            yield Line(f"{sink.name}: can listen, for {allowed}")
        except OSError as error:
            yield Line(str(error), failed=True)
