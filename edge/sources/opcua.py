"""Rows polled from an OPC UA server."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self, TypeVar
from urllib.parse import urlsplit

from asyncua import Client, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from asyncua.crypto.uacrypto import CertProperties
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from pydantic import Field, model_validator

from edge.basics.records import ConfigPath
from edge.domain.observations import MAX_COLUMNS
from edge.errors import ValvewatchError
from edge.mqtt.settings import read_password
from edge.sources.base import Source
from edge.sources.polled import PolledSettings

logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # a failure is reported once, by us

T = TypeVar("T")
_DEFAULT_URI = "urn:valvewatch:gateway"
_TOO_MUCH = (
    ua.StatusCodes.BadTooManyOperations,
    ua.StatusCodes.BadRequestTooLarge,
    ua.StatusCodes.BadResponseTooLarge,
    ua.StatusCodes.BadEncodingLimitsExceeded,
)


class OpcUaSettings(PolledSettings):
    url: str
    nodes: dict[str, str] = Field(min_length=1, max_length=MAX_COLUMNS)  # column -> node id
    username: str | None = None
    password_file: ConfigPath | None = None
    cert_file: ConfigPath | None = None
    key_file: ConfigPath | None = None
    server_cert_file: ConfigPath | None = None
    application_uri: str | None = None  # by default the one in cert_file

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
    def __init__(self, settings: OpcUaSettings) -> None:
        super().__init__(settings)
        self._settings = settings
        self._batch = len(settings.nodes)  # nodes in one read

    def read(self) -> None:
        asyncio.run(self._session())

    async def _session(self) -> None:
        settings = self._settings
        # The watchdog gives a server only its own interval to answer.
        client = Client(settings.url, settings.timeout, watchdog_intervall=settings.timeout)
        client.application_uri = settings.application_uri or _DEFAULT_URI
        if settings.username:
            client.set_user(settings.username)
            client.set_password(read_password(settings.password_file) or "")
        if settings.cert_file and settings.key_file and settings.server_cert_file:
            own, certificate = _certificate(settings.cert_file)
            client.application_uri = settings.application_uri or _uri_in(certificate)
            await client.set_security(
                SecurityPolicyBasic256Sha256,
                own,
                _key(settings.key_file),
                server_certificate=_certificate(settings.server_cert_file)[0],
            )
        async with client:
            self._batch = min(self._batch, await _nodes_per_read(client))
            while not self.stopping.is_set():
                due = time.monotonic() + settings.interval
                await self._poll(client)
                while not self.stopping.is_set() and (left_s := due - time.monotonic()) > 0:
                    await asyncio.sleep(min(left_s, 0.2))

    async def _read(self, client: Client) -> list[ua.DataValue]:
        """A server may have limits that it does not advertise, so reads shrink until they fit."""
        nodes = [client.get_node(node) for node in self._settings.nodes.values()]
        readings: list[ua.DataValue] = []
        while batch := nodes[len(readings) : len(readings) + self._batch]:
            try:
                found = await client.read_attributes(batch)  # `read_values` hides the status codes
            except ua.UaStatusCodeError as error:
                if error.code not in _TOO_MUCH or len(batch) == 1:
                    raise
                self._batch = len(batch) // 2
                continue
            if len(found) != len(batch):
                raise ValvewatchError(f"asked for {len(batch)} values and got {len(found)}")
            readings += found
        return readings

    async def _poll(self, client: Client) -> None:
        readings = await self._read(client)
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


def _certificate(path: Path) -> tuple[CertProperties, x509.Certificate]:
    loaders = x509.load_pem_x509_certificate, x509.load_der_x509_certificate
    return _load(path, "a certificate", *loaders)


def _key(path: Path) -> CertProperties:
    loaders = serialization.load_pem_private_key, serialization.load_der_private_key
    pem, der = (partial(loader, password=None) for loader in loaders)
    return _load(path, "a private key without a passphrase", pem, der)[0]


def _load(
    path: Path, what: str, from_pem: Callable[[bytes], T], from_der: Callable[[bytes], T]
) -> tuple[CertProperties, T]:
    """asyncua would go by the file's name, and names no file in its errors."""
    data = path.read_bytes()
    is_pem = b"-----BEGIN " in data
    try:
        parsed = (from_pem if is_pem else from_der)(data)
    except (ValueError, TypeError):
        raise ValvewatchError(f"{path} must be {what}, in PEM or DER") from None
    return CertProperties(data, "pem" if is_pem else "der"), parsed


def _uri_in(certificate: x509.Certificate) -> str:
    """Servers refuse a client whose application URI is not that of its certificate."""
    with contextlib.suppress(x509.ExtensionNotFound, IndexError):
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return names.get_values_for_type(x509.UniformResourceIdentifier)[0]
    return _DEFAULT_URI
