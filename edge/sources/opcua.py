"""Rows polled from an OPC UA server."""

import asyncio
import contextlib
import logging
import time
from typing import Self
from urllib.parse import urlsplit

from asyncua import Client, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from pydantic import Field, model_validator

from edge.mqtt.settings import read_password
from edge.records import ConfigPath
from edge.sources.base import MAX_COLUMNS, Source
from edge.sources.polled import PolledSettings

logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # a failure is reported once, by us


class Settings(PolledSettings):
    url: str
    nodes: dict[str, str] = Field(min_length=1, max_length=MAX_COLUMNS)  # column -> node id
    username: str | None = None
    password_file: ConfigPath | None = None
    cert_file: ConfigPath | None = None
    key_file: ConfigPath | None = None
    server_cert_file: ConfigPath | None = None
    application_uri: str = "urn:valvewatch:gateway"

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if "@" in self.url or urlsplit(self.url).scheme != "opc.tcp":
            raise ValueError("url must look like opc.tcp://HOST:4840, with no login in it")
        files = (self.cert_file, self.key_file, self.server_cert_file)
        if (any(files) or self.password_file) and not all(files):
            raise ValueError(
                "a secure channel, which a password needs, "
                "takes cert_file, key_file and server_cert_file"
            )
        for name, node in self.nodes.items():
            try:
                ua.NodeId.from_string(node)
            except ua.UaError:
                raise ValueError(f"nodes.{name} is not a node id such as ns=2;s=Tag") from None
        return self

    @property
    def name(self) -> str:
        return f"opcua {self.url}"

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(self.nodes)

    def open(self) -> "OpcUaSource":
        return OpcUaSource(self)


class OpcUaSource(Source):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._settings = settings

    def read(self) -> None:
        asyncio.run(self._session())

    async def _session(self) -> None:
        settings = self._settings
        client = Client(settings.url, timeout=settings.timeout)
        client.application_uri = settings.application_uri
        if settings.username:
            client.set_user(settings.username)
            client.set_password(read_password(settings.password_file) or "")
        if settings.cert_file:
            await client.set_security(
                SecurityPolicyBasic256Sha256,
                str(settings.cert_file),
                str(settings.key_file),
                server_certificate=str(settings.server_cert_file),
            )
        async with client:
            batch = await _nodes_per_read(client)
            while not self.stopping.is_set():
                due = time.monotonic() + settings.interval
                await self._poll(client, batch)
                while not self.stopping.is_set() and (left_s := due - time.monotonic()) > 0:
                    await asyncio.sleep(min(left_s, 0.2))

    async def _poll(self, client: Client, batch: int) -> None:
        nodes = [client.get_node(node) for node in self._settings.nodes.values()]
        readings: list[ua.DataValue] = []
        for start in range(0, len(nodes), batch):
            # `read_values` would hide the status codes.
            readings += await client.read_attributes(nodes[start : start + batch])
        values: dict[str, object] = {}
        doubtful = []
        for name, reading in zip(self._settings.nodes, readings, strict=True):
            value = reading.Value.Value if reading.Value else None
            if reading.StatusCode and not reading.StatusCode.is_good():
                doubtful.append(f"{name} is {reading.StatusCode.name}")
                value = None
            values[name] = value if isinstance(value, int | float | str) else None
        self.report(", ".join(doubtful[:5]) or None)
        self.deliver(values)


async def _nodes_per_read(client: Client) -> int:
    limit = ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead
    with contextlib.suppress(ua.UaStatusCodeError):  # the node is optional, and 0 is no limit
        return int(await client.get_node(limit).read_value() or MAX_COLUMNS)
    return MAX_COLUMNS
