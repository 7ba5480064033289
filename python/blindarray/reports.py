"""Results as plain fields. Messages and `analyze --json` both carry these; docs/messages.md lists them."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from .detection.improper import ImproperCount
from .geometry.directions import Bearings
from .identification.result import Identification
from .timeline import Stamp

Fields = dict[str, Any]
PLACE_KEYS = ("sample_offset", "num_samples", "num_retunes", "rx_time", "rx_rate", "rx_freq")


def place_fields(stamp: Stamp, num_samples: int) -> Fields:
    """Where in the stream a frame lies."""
    return {
        "sample_offset": stamp.sample_offset,
        "num_samples": num_samples,
        "num_retunes": stamp.num_retunes,
        **stamp.known(),
    }


def detection_fields(count: ImproperCount, stamp: Stamp, num_samples: int) -> Fields:
    """`count` must have its carriers in cycles a sample."""
    return {
        "count": count.count,
        "saturated": count.saturated,
        "rank": count.rank,
        "circularity": count.circularity,
        "carrier_offsets": count.carrier_offsets * (stamp.rx_rate or 1),
        **{
            name: np.array(values, float if name == "dc_level_db" else int)
            for name, values in asdict(count.health).items()
        },
        "health": count.health.describe(),
        **place_fields(stamp, num_samples),
    }


def mixing_fields(result: Identification, stamp: Stamp, num_samples: int) -> Fields:
    """All of `result` but the matrix."""
    return {
        "num_channels": len(result.mixing),
        "num_sources": result.num_sources,
        "method": result.method,
        "residual": result.residual,
        "reliable": result.reliable,
        "reason": result.reason,
        "source_ids": result.source_ids,
        "uncertainty": result.uncertainty,
        "powers": result.powers,
        "carrier_offsets": result.carrier_offsets * (stamp.rx_rate or 1),
        **place_fields(stamp, num_samples),
    }


def identification_of(fields: Mapping[str, Any], matrix: np.ndarray) -> Identification:
    """The inverse of `mixing_fields`, with the flat `matrix`. Only the matrix's shape must be there."""
    mixing = np.asarray(matrix, complex).reshape(fields["num_channels"], fields["num_sources"])
    sources = mixing.shape[1]

    def per_source(key: str, default: Any, dtype: type = float) -> np.ndarray:
        return np.broadcast_to(np.array(fields.get(key, default), dtype), sources).copy()

    return Identification(
        mixing,
        residual=fields.get("residual", np.nan),
        reliable=fields.get("reliable", True),
        reason=fields.get("reason", ""),
        uncertainty=per_source("uncertainty", 0),
        powers=per_source("powers", np.nan),
        carrier_offsets=per_source("carrier_offsets", np.nan) / fields.get("rx_rate", 1),
        source_ids=per_source("source_ids", range(sources), int),
        method=fields.get("method", ""),
    )


def bearing_fields(found: Bearings) -> Fields:
    """One entry for each source."""
    return {
        "bearings": found.angles,
        "fit": found.fit,
        "ambiguous": found.ambiguous.tolist(),
        "alternatives": [np.array(angles, float) for angles in found.alternatives],
        "bearing_reliable": found.reliable.tolist(),
        "bearing_reasons": list(found.reasons),
    }


def json_ready(value: Any) -> Any:
    """`value` in JSON's types: a complex number is [real, imaginary], and what is not finite is null."""
    if isinstance(value, np.ndarray | np.generic):
        value = np.asarray(value)
        return json_ready((np.stack([value.real, value.imag], axis=-1) if value.dtype.kind == "c" else value).tolist())
    if isinstance(value, dict):
        return {key: json_ready(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
