"""What is wrong with a frame's channels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dsp.moments import DYNAMIC_RANGE, Moments, frame_moments, power
from .clipping import clipping_channels
from .delays import delays_in
from .phase_slopes import phase_slopes
from .quadrature import iq_delayed_channels, mirrored_channels
from .spurs import spurs
from .unrelated import coherences, unrelated_channels
from .views import Views, frame_views

MAX_SKEW = 25  # samples between channels that cables and filters may account for; beyond it, streams are out of step

_DUPLICATE_RESIDUE = 1e-8  # the share of a channel's power that its twin does not explain
_SAME_RADIO = 0.2  # of the largest offset, or of a turn in the frame: less is taken for an error of the fit
_WORDING = {
    "dead": "dead",
    "duplicated": "duplicated",
    "clipping": "clipping",
    "mirrored": "mirrored spectrum",
    "out_of_step": "out of step",
    "off_frequency": "frequency offset",
    "iq_delayed": "I/Q delay",
    "spurs": "spur",
    "noise_only": "only noise",
    "unsynchronised": "not synchronised",
}
FAULTS = tuple(_WORDING)
MEASURES = ("dc_level_db", "delays", "frequency_offsets", "spur_frequencies")


@dataclass(frozen=True)
class ChannelHealth:
    """Channel numbers by fault, and measures with an entry for each channel. Frequencies are in cycles a sample.

    Attributes
    ----------
    dead, duplicated
        Constant, or 50 dB under the strongest; a multiple of an earlier channel.
    clipping
        Samples are piled up at the largest value.
    dc_level_db
        Relative to the rest of the channel's power.
    delays, frequency_offsets
        How many samples late, and how much higher in frequency, than the median channel; zeros where none shows.
    mirrored, iq_delayed
        Conjugated; Q is later or earlier than I.
    spurs, spur_frequencies
        It has a line that no other channel has; where that is, or NaN.
    noise_only, unsynchronised
        It shares nothing with the other channels, and lacks their signals or has them.
    """

    dead: tuple[int, ...] = ()
    duplicated: tuple[int, ...] = ()
    clipping: tuple[int, ...] = ()
    dc_level_db: tuple[float, ...] = ()
    delays: tuple[float, ...] = ()
    frequency_offsets: tuple[float, ...] = ()
    mirrored: tuple[int, ...] = ()
    iq_delayed: tuple[int, ...] = ()
    spurs: tuple[int, ...] = ()
    spur_frequencies: tuple[float, ...] = ()
    noise_only: tuple[int, ...] = ()
    unsynchronised: tuple[int, ...] = ()

    @property
    def out_of_step(self) -> tuple[int, ...]:
        """The channels with a delay of more than `MAX_SKEW` samples."""
        return tuple(channel for channel, delay in enumerate(self.delays) if abs(delay) > MAX_SKEW)

    @property
    def off_frequency(self) -> tuple[int, ...]:
        """The channels with a frequency offset."""
        return tuple(channel for channel, offset in enumerate(self.frequency_offsets) if offset)

    @property
    def misleads(self) -> bool:
        """Whether a fault could make the count or the columns of these samples wrong."""
        return bool(self.out_of_step) or self.misleads_once_aligned

    @property
    def misleads_once_aligned(self) -> bool:
        """The same after `delays` are undone. Dead and duplicated channels do no harm, since they add no axis."""
        return any(getattr(self, name) for name in FAULTS if name not in ("dead", "duplicated", "out_of_step"))

    def describe(self) -> str:
        """The faults in words; empty if there are none. It has no measures, so it holds still while they do not."""
        faults = {words: getattr(self, name) for name, words in _WORDING.items()}
        return "; ".join(f"{words}: channel {', '.join(map(str, at))}" for words, at in faults.items() if at)


def frame_health(frame: np.ndarray) -> ChannelHealth:
    """The health of `frame`, (channels, samples), where nothing else needs its moments."""
    return channel_health(frame_moments(np.ascontiguousarray(frame[None])))


def channel_health(moments: Moments) -> ChannelHealth:
    """The health of a batch of one frame, whose mean was removed."""
    if not moments.finite[0]:
        return ChannelHealth()
    frame, dead = moments.frames[0], moments.dead[0]
    channel_power = np.where(dead, np.inf, moments.covariance[0].diagonal().real)
    twins = coherences(moments.covariance[:1])[0] > 1 - _DUPLICATE_RESIDUE
    duplicated = (twins.argmax(axis=1) < np.arange(len(frame))) & ~dead
    found = {
        "dead": dead,
        "duplicated": duplicated,
        "clipping": clipping_channels(frame) & ~dead,
        "dc_level_db": 10 * np.log10(np.maximum(power(moments.mean[0]) / channel_power, 1e-12)),
        "delays": np.zeros(len(frame)),
        "frequency_offsets": np.zeros(len(frame)),
        "spur_frequencies": np.full(len(frame), np.nan),
    }
    working = ~(dead | duplicated)
    if (views := frame_views(frame if working.all() else frame[working])) is not None:
        for name, values in _between_channels(views, found["clipping"][working]).items():
            found.setdefault(name, np.zeros(len(frame), bool))[working] = values
    found["spurs"] = ~np.isnan(found["spur_frequencies"])
    fields: dict[str, Any] = {
        name: tuple((values if name in MEASURES else values.nonzero()[0]).tolist()) for name, values in found.items()
    }
    return ChannelHealth(**fields)


def _between_channels(views: Views, clipping: np.ndarray) -> dict[str, np.ndarray]:
    """The faults that show by comparing channels. One that would pass for the later ones ends the search."""
    if (mirrored := mirrored_channels(views)).any():
        return {"mirrored": mirrored}
    delays, views = delays_in(views)
    found = {"delays": delays, "iq_delayed": iq_delayed_channels(views)}
    turns = phase_slopes(views.time)
    # The share of the channels' power that leaves the column.
    if turns.any() and (2 * np.pi) ** 2 / 12 * turns.var() > DYNAMIC_RANGE:
        turns[np.abs(turns) < _SAME_RADIO * min(np.abs(turns).max(), 1)] = 0
        return found | {"frequency_offsets": turns / views.time.values.shape[1]}
    found["noise_only"], found["unsynchronised"] = unrelated_channels(views)
    if found["noise_only"].any() or found["unsynchronised"].any():
        return found
    return found | {"spur_frequencies": np.where(clipping, np.nan, spurs(views))}
