"""Vibration as binary blocks over MQTT."""

from typing import Literal

from edge.domain.observations import Delivery, Gap, Samples
from edge.sources.frames import FrameSettings
from edge.sources.subscribed import SubscribedSource, Topic

COUNTER_BYTES = 8


class MqttPcmSettings(FrameSettings):
    topic: Topic
    # "counter": a little-endian uint64 leads each block and numbers its first frame.
    header: Literal["counter", "none"] = "counter"

    @property
    def name(self) -> str:
        return f"mqtt_pcm {self.topic}"

    def open(self) -> "MqttPcmSource":
        return MqttPcmSource(self)


class MqttPcmSource(SubscribedSource):
    def __init__(self, settings: MqttPcmSettings) -> None:
        super().__init__(settings, settings.topic)
        self._settings = settings
        self._header_bytes = COUNTER_BYTES if settings.header == "counter" else 0
        self._last: bytes | None = None
        self._expected: int | None = None

    def count(self, payload: bytes) -> int:
        return max((len(payload) - self._header_bytes) // self._settings.frame_bytes, 1)

    def parse(self, payload: bytes, arrived: float, retained: bool) -> list[Delivery]:
        frames = payload[self._header_bytes :]
        if retained:
            self.drop("retained", self.count(payload))
            return []
        if not frames or len(frames) % self._settings.frame_bytes:
            problem = f"a block of {len(payload)} bytes is not whole frames after its header"
            self.refuse("malformed", payload, problem)
            return [Gap()]
        deliveries: list[Delivery] = [Samples(self._settings.samples(frames), arrived)]
        if self._header_bytes:
            if payload == self._last:  # QoS 1 may deliver twice
                self.drop("repeated", self.count(payload))
                return []
            first = int.from_bytes(payload[:COUNTER_BYTES], "little")
            if self._expected not in (None, first):
                self._gaps += 1
                deliveries.insert(0, Gap())
            self._last, self._expected = payload, first + self.count(payload)
        self.problem = None
        return deliveries
