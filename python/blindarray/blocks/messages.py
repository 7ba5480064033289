"""Between plain fields and PMTs."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
import pmt

from ..detection.health import ChannelHealth
from ..detection.result import ImproperCount
from ..identification.result import Identification
from ..stream.detection_report import count_fields, health_fields
from ..stream.mixing_report import identification_of, mixing_fields, response_fields
from ..stream.reports import Fields
from ..stream.timeline import Stamp

_SCALARS = {bool: pmt.from_bool, int: pmt.from_long, float: pmt.from_double, str: pmt.intern}
_VECTORS = {"i": pmt.init_s32vector, "f": pmt.init_f64vector, "c": pmt.init_c32vector}
_symbol = cache(pmt.intern)  # of a key
_OWN_KEYS = ("powers", "sample_offset", "rx_time")  # of each mixing message


def to_pmt(value: Any, key: str = "") -> Any:
    """`pmt.to_pmt`, but for NumPy's types, empty arrays and the tuple of `rx_time` too."""
    if make := _SCALARS.get(type(value)):
        return make(value)
    if isinstance(value, np.ndarray):
        return _VECTORS[value.dtype.kind](value.size, value.ravel().tolist())
    if isinstance(value, np.generic):
        return to_pmt(value.item())
    if key == "rx_time":
        return pmt.make_tuple(pmt.from_uint64(value[0]), pmt.from_double(value[1]))
    if isinstance(value, list):
        vector = pmt.make_vector(len(value), pmt.PMT_NIL)
        for index, entry in enumerate(value):
            pmt.vector_set(vector, index, to_pmt(entry))
        return vector
    return _joined(value, pmt.make_dict())


def _joined(fields: Fields, entries: Any) -> Any:
    """`fields`, and then the dictionary `entries`, which must have none of their keys."""
    for name, value in reversed(fields.items()):  # a PMT dictionary prints its last entry first
        entries = pmt.acons(_symbol(name), to_pmt(value, name), entries)  # `dict_add` would search it each time
    return entries


def detection_message(count: ImproperCount, stamp: Stamp, num_samples: int, num_skipped: int) -> Any:
    """The `detection` dictionary."""
    fields = count_fields(count, stamp, num_samples) | {"num_skipped": num_skipped}
    return _joined(fields, _health_entries(count.health, stamp.rx_rate))


@lru_cache(8)
def _health_entries(health: ChannelHealth, sample_rate: float | None) -> Any:
    """Counts that flicker share their health."""
    return to_pmt(health_fields(health, sample_rate))


def mixing_message(fields: Fields, mixing: np.ndarray) -> Any:
    """The `mixing` PDU."""
    return pmt.cons(to_pmt(fields), to_pmt(mixing))


class MixingMessages:
    """Makes the `mixing` PDUs of a stream. Those of a steady stretch share all but a few entries."""

    def __init__(self, frame_len: int) -> None:
        self._frame_len = frame_len
        self._mixing: np.ndarray | None = None
        self._tuning: tuple = ()
        self._shared = self._matrix = pmt.PMT_NIL

    def of(self, result: Identification, stamp: Stamp, num_skipped: int) -> Any:
        tuning = (stamp.rx_rate, stamp.rx_freq, stamp.num_retunes, num_skipped)
        if result.mixing is not self._mixing or tuning != self._tuning:
            fields = mixing_fields(result, stamp, self._frame_len) | response_fields(result)
            shared = {key: value for key, value in fields.items() if key not in _OWN_KEYS}
            self._shared, self._matrix = to_pmt(shared | {"num_skipped": num_skipped}), to_pmt(result.mixing)
            self._mixing, self._tuning = result.mixing, tuning
        own = {"powers": result.powers, "sample_offset": stamp.sample_offset}
        own |= {"rx_time": stamp.rx_time} if stamp.rx_time else {}
        return pmt.cons(_joined(own, self._shared), self._matrix)


def mixing_parts(message: Any) -> tuple[Fields, Identification]:
    """The fields of a `mixing` message or tag, and the result that it carries."""
    try:
        fields = pmt.to_python(pmt.car(message))
        return fields, identification_of(fields, pmt.c32vector_elements(pmt.cdr(message)))
    except (RuntimeError, ValueError, TypeError, KeyError):
        raise ValueError("not a mixing message: a PDU with num_channels, num_sources and that many values") from None


def from_message(message: Any) -> Identification:
    """The result in a `mixing` message or tag. Its carrier offsets are in cycles a sample."""
    return mixing_parts(message)[1]
