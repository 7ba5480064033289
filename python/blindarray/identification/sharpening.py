"""Tell apart sources whose spectra are alike, by their higher-order statistics.

Flat ones are fitted to all the slices (flat.py). Those that vary are extracted by a space-time filter (extraction.py).
"""

from dataclasses import replace

import numpy as np

from .adequacy import explains_the_bands
from .cycles import Cycles
from .doubts import Doubt
from .extraction import extracted
from .flat import follow_flat
from .moves import parallel_pairs
from .sources import Sources, from_flat, from_model
from .uncertainty import spectral_variances

_UNKNOWN = 0.25  # an uncertainty that says nothing
_SHARP = 0.015  # an uncertainty that is not worth improving on


def sharpened(found: Sources, cycles: Cycles, from_slices: Sources | None = None, thorough: bool = True) -> Sources:
    """`found`, or the same sources with better columns. `from_slices` saves fitting them if they are at hand."""
    spectral, model = found.spectral, found.model
    group = _confused(found)
    if not group:
        return found
    if not model.is_flat:
        found = _extracted(found, group)
        if len(found) < len(model) or found.typical_error < 4 * _SHARP:
            return found
    if from_slices is None or len(model) < model.channels:
        from_slices = from_flat(spectral, follow_flat(spectral, cycles, found.columns, len(model)), thorough)
    if not (model.is_flat or (from_slices.is_distinct and explains_the_bands(from_slices.model))):
        return found
    flat = replace(from_slices, count_fault=Doubt.NONE, needs_slices=False)
    return min(found, flat, key=lambda either: either.typical_error)


def _confused(found: Sources) -> list[int]:
    """The sources that the spectra leave mixed with others, and those others."""
    model = found.model
    # A source that varies can pass for two that fade into each other, with no sign of that near either solution.
    if model.is_full or (not model.is_flat and parallel_pairs(model)):
        return list(range(len(model)))
    if (found.uncertainty < _SHARP).all():
        return []
    confusion = spectral_variances(model, found.spectral.to_antennas) * (1 - np.eye(len(model)))
    is_confused = confusion.sum(axis=1) > _SHARP**2
    return np.flatnonzero(is_confused | (confusion[is_confused] > _SHARP**2 / len(model)).any(axis=0)).tolist()


def _extracted(found: Sources, group: list[int]) -> Sources:
    """Under a far stronger source a column stays unknown, and extracting it only adds noise; then `found` stays."""
    other = from_model(found.spectral, extracted(found.spectral, found.model, group))
    gain = np.minimum(found.uncertainty, _UNKNOWN).mean() - np.minimum(other.uncertainty, _UNKNOWN).mean()
    is_shorter = other.model.description_length < found.model.description_length
    return other if is_shorter or other.uncertainty.max() < _UNKNOWN or gain > _UNKNOWN / 4 else _credited(found, other)


def _credited(found: Sources, other: Sources) -> Sources:
    """`found`, with what the extraction in `other` has shown of their number."""
    is_pure = len(other) == len(found) and all(source.is_pure for source in other.model.sources)
    return replace(found, model=found.model.with_sources([replace(s, is_pure=is_pure) for s in found.model.sources]))
