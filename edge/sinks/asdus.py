"""What an IEC 104 outstation says, and what it makes of a master's requests."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hat.drivers.iec60870.encodings import iec104

from edge.sinks.base import ProtocolError
from edge.sinks.points import PointType, Value

Type, Cause = iec104.AsduType, iec104.CauseType

_ENCODER = iec104.Encoder()
_HEADER_BYTES = 6  # type, count, cause, originator and common address
_NEGATIVE, _TEST = 0x40, 0x80
_BROADCAST = 0xFFFF
_WHOLE_STATION = 20
_OBJECTS_EACH = 16  # floats with their times fill an ASDU at this
_ANSWERED = {type_.value for type_ in (Type.C_IC_NA, Type.C_CS_NA, Type.C_TS_TA)}
# The standard gives an interrogation's answers no time.
_TYPES = {
    PointType.FLAG: (Type.M_SP_NA, Type.M_SP_TB),
    PointType.INTEGER: (Type.M_ME_NB, Type.M_ME_TE),
    PointType.FLOAT: (Type.M_ME_NC, Type.M_ME_TF),
}


class Item(NamedTuple):
    address: int
    type: PointType
    value: Value
    unix_s: float


class Speaker(NamedTuple):
    """Encodes for one common address."""

    common_address: int
    local_time: bool

    def changes(self, items: Iterable[Item]) -> Iterator[bytes]:
        return self._data(items, iec104.Cause(Cause.SPONTANEOUS, False, False, 0))

    def answer(self, request: bytes, items: Iterable[Item]) -> Iterator[bytes]:
        """All but an interrogation of `items`, a clock's time and a test is sent back refused."""
        if len(request) < _HEADER_BYTES:
            raise ProtocolError("it sent an ASDU with no header")
        if request[0] not in _ANSWERED:
            yield _refusal(request, Cause.UNKNOWN_TYPE)
            return
        try:
            asdu, _ = _ENCODER.decode_asdu(request)
            (only,) = asdu.ios
            (element,) = only.elements
        except (IndexError, ValueError) as error:
            raise ProtocolError("it sent a malformed ASDU") from error

        def reply(cause: iec104.CauseType) -> bytes:
            own = asdu._replace(cause=asdu.cause._replace(type=cause), address=self.common_address)
            return bytes(_ENCODER.encode_asdu(own))

        if asdu.address not in (self.common_address, _BROADCAST):
            yield _refusal(request, Cause.UNKNOWN_ASDU_ADDRESS)
        elif asdu.cause.type is not Cause.ACTIVATION or asdu.cause.is_negative_confirm:
            yield _refusal(request, Cause.UNKNOWN_CAUSE)
        elif asdu.type is Type.C_TS_TA:
            yield reply(Cause.ACTIVATION_CONFIRMATION)
        elif asdu.type is Type.C_CS_NA:
            # Masters repeat one that is refused. The answer shows them the clock as it stays.
            now = element._replace(time=self._time(time.time()))
            asdu = asdu._replace(ios=[only._replace(elements=[now])])
            yield reply(Cause.ACTIVATION_CONFIRMATION)
        elif element.qualifier != _WHOLE_STATION:
            yield _refusal(request, Cause.ACTIVATION_CONFIRMATION)
        else:
            data = self._data(items, asdu.cause._replace(type=Cause.INTERROGATED_STATION))
            yield reply(Cause.ACTIVATION_CONFIRMATION)
            yield from data
            yield reply(Cause.ACTIVATION_TERMINATION)

    def _data(self, items: Iterable[Item], cause: iec104.Cause) -> Iterator[bytes]:
        """hat-drivers' own layer above sends each object in a frame of its own."""
        by_type: defaultdict[PointType, list[Item]] = defaultdict(list)
        for item in items:
            by_type[item.type].append(item)
        return (
            self._asdu(own[start : start + _OBJECTS_EACH], cause)
            for own in by_type.values()
            for start in range(0, len(own), _OBJECTS_EACH)
        )

    def _asdu(self, items: list[Item], cause: iec104.Cause) -> bytes:
        is_timed = cause.type is Cause.SPONTANEOUS
        type_ = _TYPES[items[0].type][is_timed]
        element = getattr(iec104, f"IoElement_{type_.name}")
        objects = [
            iec104.IO(
                item.address,
                [element(*_value_and_quality(item))],
                self._time(item.unix_s) if is_timed else None,
            )
            for item in items
        ]
        return bytes(_ENCODER.encode_asdu(iec104.ASDU(type_, cause, self.common_address, objects)))

    def _time(self, unix_s: float) -> iec104.Time:
        """CP56Time2a, which names no zone."""
        seconds, milliseconds = divmod(round(unix_s * 1000), 1000)
        at = time.localtime(seconds) if self.local_time else time.gmtime(seconds)
        return iec104.Time(
            size=iec104.TimeSize.SEVEN,
            milliseconds=at.tm_sec * 1000 + milliseconds,
            invalid=False,
            substituted=False,
            minutes=at.tm_min,
            summer_time=at.tm_isdst > 0,
            hours=at.tm_hour,
            day_of_week=at.tm_wday + 1,
            day_of_month=at.tm_mday,
            months=at.tm_mon,
            years=at.tm_year % 100,
        )


def _value_and_quality(item: Item) -> tuple[object, object]:
    number, *bits = item.value
    if item.type is PointType.FLAG:
        return iec104.SingleValue(int(number)), iec104.IndicationQuality(*bits, False, False)
    quality = iec104.MeasurementQuality(*bits, False, False, False)
    if item.type is PointType.INTEGER:
        return iec104.ScaledValue(int(number)), quality
    return iec104.FloatingValue(number), quality


def _refusal(request: bytes, cause: iec104.CauseType) -> bytes:
    """The request's own bytes, since its type may be one that cannot be decoded."""
    return request[:2] + bytes([request[2] & _TEST | _NEGATIVE | cause.value]) + request[3:]
