"""What all results share as plain fields, which messages and `analyze --json` both carry."""

import math
from typing import Any

import numpy as np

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


def json_ready(value: Any) -> Any:
    """`value` in JSON's types: a complex number is [real, imaginary], and what is not finite is null."""
    if isinstance(value, (np.ndarray, np.generic)):
        array = np.asarray(value)
        if array.dtype.kind == "c":
            array = np.stack([array.real, array.imag], axis=-1)
        is_ready = array.dtype.kind in "biuf" and np.isfinite(array).all()
        return array.tolist() if is_ready else json_ready(array.tolist())
    if isinstance(value, dict):
        return {key: json_ready(entry) for key, entry in value.items()}
    if isinstance(value, (list, tuple)):
        return [json_ready(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
