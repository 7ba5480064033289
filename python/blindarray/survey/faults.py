"""Spot checks for the receiver's faults that make false emitters."""

import numpy as np

from ..detection.health import frame_health
from ..dsp import channeliser
from ..dsp.checks import DEFAULT_FRAME_LEN, MIN_FRAME_LEN
from ..tracking.emitters import Track, overlap
from .band import Band
from .spectra import Spectra

_BLOCKS_BETWEEN_CHECKS = 4
_MOST_PLACES = 4  # in the band, at which the radios are compared
_PLACE_BINS = 64
_SAME_OFFSETS = 0.1  # of their size

# The survey itself copes with spurs, and with channels that hear nothing.
_MISLEADING = frozenset({"clipping", "mirrored", "out_of_step", "off_frequency", "iq_delayed", "unsynchronised"})


def has_misleading_fault(band: Band, block: np.ndarray) -> bool:
    """Of the block that `band` has just surveyed, whose samples are `block`."""
    if (band.has_fault or band.block % _BLOCKS_BETWEEN_CHECKS == 0) and _shows_at_both_ends(block):
        return True
    heard = [track for track in band.roster.tracks if track.heard]
    is_suspect = band.has_fault or any(track.first_block == band.block for track in heard)
    return is_suspect and _radios_drift_apart(band.spectra, heard)


def _shows_at_both_ends(block: np.ndarray) -> bool:
    """Whether one such fault shows at both ends of `block`, (channels, samples). One end alone may be chance."""
    faults = _MISLEADING if block.shape[1] >= MIN_FRAME_LEN else frozenset()
    for frame in (block[:, :DEFAULT_FRAME_LEN], block[:, -DEFAULT_FRAME_LEN:]):
        if faults:
            health = frame_health(frame)
            faults = frozenset(fault for fault in faults if getattr(health, fault))
    return bool(faults)


def _radios_drift_apart(spectra: Spectra, heard: list[Track]) -> bool:
    """Whether the channels differ in frequency, which turns every column so that it passes for several emitters.

    One frame of a busy band does not show that, but the whole block of one emitter does. Movement turns a column too,
    but not alike for two emitters, and one that moves is followed as a single track.
    """
    places: list[Track] = []
    seen: list[np.ndarray] = []
    for track in sorted(heard, key=lambda track: -track.mean_peak):
        if any(overlap(track.band, other.band) > 0 for other in places):
            continue
        places.append(track)
        if (offsets := _frequency_offsets(spectra, track)).any():
            if any(np.linalg.norm(offsets - other) < _SAME_OFFSETS * np.linalg.norm(other) for other in seen):
                return True
            seen.append(offsets)
        if len(places) == _MOST_PLACES:
            break
    return len(seen) == len(places) == 1 < len(heard)


def _frequency_offsets(spectra: Spectra, track: Track) -> np.ndarray:
    """Of each channel, as the health check finds them in the bins around `track`."""
    gains = np.ones((spectra.num_channels, min(_PLACE_BINS, spectra.size)))
    y = channeliser.samples_of(channeliser.cut(spectra.values, int(sum(track.core)) // 4 * 2, gains), spectra.size)
    return np.array(frame_health(y).frequency_offsets if y.shape[1] >= MIN_FRAME_LEN else ())
