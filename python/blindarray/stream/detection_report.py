"""The fields of a `detection` message."""

import numpy as np

from ..detection.health import FAULTS, ChannelHealth
from ..detection.result import ImproperCount
from .reports import Fields, place_fields
from .timeline import Stamp


def count_fields(count: ImproperCount, stamp: Stamp, num_samples: int) -> Fields:
    """All but the health. `count` must have its carriers in cycles a sample."""
    return {
        "count": count.count,
        "saturated": count.saturated,
        "rank": count.rank,
        "circularity": count.circularity,
        "carrier_offsets": count.carrier_offsets * (stamp.rx_rate or 1),
        **place_fields(stamp, num_samples),
    }


def health_fields(health: ChannelHealth, sample_rate: float | None) -> Fields:
    rate = sample_rate or 1
    return {
        **{name: np.array(getattr(health, name), int) for name in FAULTS},
        "dc_level_db": np.array(health.dc_level_db, float),
        "delays": np.array(health.delays, float),
        "frequency_offsets": np.array(health.frequency_offsets, float) * rate,
        "spur_frequencies": np.array(health.spur_frequencies, float) * rate,
        "misleads": health.misleads,
        "health": health.describe(),
    }
