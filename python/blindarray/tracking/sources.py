"""Follow the sources from frame to frame, with no more work than each frame needs.

A frame that resembles the last one fitted is only counted into a steady stretch, which is fitted as a whole when it
ends. One that differs is refitted from the known sources. Only if those do not explain it are they searched for anew.
"""

from typing import Any

import numpy as np

from ..detection.analysis import FrameAnalysis, analyse_frame
from ..dsp import checks
from ..identification.doubts import IMPRECISE, Doubt
from ..identification.estimate import FrameEstimate, estimate_frame, refit_frames
from ..identification.result import Identification
from ..identification.settings import IdentifySettings, given_count
from .steady import BandResemblance, Resemblance, SteadyStretch
from .tracks import Tracks

DEFAULT_MEMORY = 100  # frames

_SEARCH_EVERY = 32  # fits; the receiver's health and the count are then checked in full
_MOST_POOLED = 2**17  # samples
_MOST_FRAMES_CROWDED = 4  # with no dimension free of sources, a weak newcomer hardly changes the covariance
_THINNING = 12  # once the memory is full, a stretch is so many times as long as its pooled part


class SourceTracker:
    """Identify frame after frame, each from the last estimate, and average each source's column.

    Evidence fades with a time constant of `memory` fitted frames, or sooner if the source moves.
    """

    def __init__(
        self,
        num_channels: int,
        num_sources: Any = None,
        settings: IdentifySettings | None = None,
        memory: float = DEFAULT_MEMORY,
    ) -> None:
        checks.channel_count(num_channels)
        self.settings = settings or IdentifySettings()
        self.set_num_sources(num_sources)
        self.set_memory(memory)
        self._tracks, self._num_retunes = Tracks(), 0
        self._reset()

    def set_num_sources(self, num_sources: Any) -> None:
        """A whole number, or ``None`` or ``"auto"`` to count them."""
        self._count = given_count(num_sources)

    def set_memory(self, memory: float) -> None:
        """In frames; 1 keeps nothing but the ids."""
        self._memory = checks.whole_number("memory", memory, 1)

    def _reset(self) -> None:
        self._tracks.clear()
        self._last: FrameEstimate | None = None
        self._stretch: SteadyStretch | None = None
        self._bands: BandResemblance | None = None  # guards a long stretch of sources that fill every dimension
        self._state: tuple[int | None, Doubt, list[int]] | None = None  # the count given, the doubts and the ids
        self._steady_for = 0  # frames
        self._until_search = 0  # fits

    def update(self, frame: np.ndarray) -> Identification:
        """The estimate after one more complex64 `frame`, (channels, samples)."""
        return self.advance(analyse_frame(frame))

    def advance(self, frame: FrameAnalysis, given_count: int | None = None, num_retunes: int = 0) -> Identification:
        """The estimate after `frame`, which must be of the receiver model.

        `given_count` overrides the number of sources. When `num_retunes` changes, the tracker starts afresh.
        """
        if num_retunes != self._num_retunes:
            self._num_retunes = num_retunes
            self._reset()
        count = self._count if given_count is None else min(int(given_count), checks.MAX_SOURCES)
        if self._state is None or count != self._state[0]:
            self._until_search, self._stretch = 0, None
        elif self._bands and not (frame.usable and self._bands.holds_for(frame)):
            self._until_search, self._stretch, self._steady_for = 0, None, 0
        stretch, estimate, frames, fitted = self._stretch, None, 1, 1
        if stretch is not None and (result := stretch.admit(frame)):
            if not stretch.is_full:
                return result
            estimate, frames = self._refit(frame, stretch.frames), len(stretch)
            fitted = 1 if estimate is None else len(stretch.frames)
        elif self._memory > 1:
            estimate = self._refit(frame, [frame.samples])
        if estimate is None:
            estimate, self._until_search = estimate_frame(frame, count, self.settings), _SEARCH_EVERY
        self._last, self._bands = estimate, None
        is_usable = Doubt.UNUSABLE not in estimate.result.doubts
        result = self._tracks.merge(estimate.result, frames, fitted, self._memory, lenient=count is None and is_usable)

        state = (count, result.doubts & ~IMPRECISE, result.source_ids.tolist())
        is_steady = state == self._state and estimate.result.num_sources == result.num_sources
        self._state = state
        self._steady_for = self._steady_for + frames if is_steady and not self._tracks.are_moving else 0
        self._stretch = self._next_stretch(frame, estimate, result)
        return result

    def _refit(self, newest: FrameAnalysis, frames: list[np.ndarray]) -> FrameEstimate | None:
        self._until_search -= 1
        if self._until_search < 0 or self._last is None or not newest.usable:
            return None
        return refit_frames(frames, newest, self._last)

    def _next_stretch(
        self, frame: FrameAnalysis, estimate: FrameEstimate, result: Identification
    ) -> SteadyStretch | None:
        """The longer a scene has been steady, the more frames are pooled before the next fit."""
        if estimate.sources is None:
            return None
        pooled = min(self._steady_for // 2, self._memory // 4, max(_MOST_POOLED // frame.num_samples, 1))
        length, is_crowded = pooled, estimate.sources.is_crowded
        if self._steady_for > self._memory:
            length, pooled = 4 * pooled, -(-4 * pooled // _THINNING)
        elif is_crowded:
            length = min(length, _MOST_FRAMES_CROWDED)
        pooled = min(pooled, _MOST_FRAMES_CROWDED) if is_crowded else pooled
        if length < 2:
            return None
        if is_crowded and length > pooled:
            self._bands = BandResemblance(frame)
        return SteadyStretch(Resemblance(frame, estimate.sources, result), result, length, pooled)
