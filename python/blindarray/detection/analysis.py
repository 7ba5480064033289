"""What the detector knows of a frame. Each part is worked out when it is first asked for."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..dsp.image_refinement import refined
from ..dsp.imbalance import Balanced, balance
from ..dsp.moments import frame_moments, whitening
from .delays import aligned, channel_delays
from .health import MAX_SKEW, ChannelHealth, channel_health, frame_health
from .ideal import IdealCounts, ideal_counts
from .receiver import MAX_SEARCH_RANK, Search, search_frames
from .result import DetectorSettings, ImproperCount


class BatchAnalysis:
    """The analyses of complex64 `frames`, (frames, channels, samples), which must stay unchanged meanwhile.

    The `moments` of all frames are taken at once. The costly parts are made for the frames that are asked, and are
    the same bit for bit whether those are asked singly or together.
    """

    def __init__(self, frames: np.ndarray, settings: DetectorSettings) -> None:
        self.settings, self.is_ideal = settings, settings.model == "ideal"
        self.moments = frame_moments(frames, remove_mean=not self.is_ideal)
        self.num_samples = frames.shape[2]
        self.max_rank = np.minimum(self.moments.rank, min(self.num_samples // 3, settings.max_rank or frames.shape[1]))
        self.usable = self.max_rank > 0
        self._corrected: dict[int, Balanced] = {}  # each a batch of one
        self._searches: dict[int, Search] = {}

    def __len__(self) -> int:
        return len(self.usable)

    def __getitem__(self, index: int) -> "FrameAnalysis":
        return FrameAnalysis(self, range(len(self.usable))[index])

    def search_together(self, indices: range) -> list["FrameAnalysis"]:
        """The frames at `indices`, already searched. That is several times quicker than one by one."""
        if any(index not in self._searches for index in indices):
            part = slice(indices.start, indices.stop)
            balanced = balance(self.moments[part])
            searches = search_frames(balanced, self.max_rank[part], self.settings)
            for k, (index, search) in enumerate(zip(indices, searches, strict=True)):
                self._corrected.setdefault(index, balanced[k : k + 1])
                self._searches[index] = _with_channels_in_step(search, self.moments.frames[index], self.settings)
        return [self[index] for index in indices]

    @cached_property
    def ideal(self) -> IdealCounts:
        """The counts of ``model="ideal"``."""
        return ideal_counts(self.moments, self.max_rank, self.settings.method, self.settings.pfa)

    @cached_property
    def counts(self) -> np.ndarray:
        """(frames,); -1 for a frame that is unusable."""
        if self.is_ideal:
            return self.ideal.counts
        return np.array([frame.num_improper for frame in self.search_together(range(len(self)))], int)

    def circularity(self) -> np.ndarray:
        """The largest coefficients, (frames, channels), padded with zeros."""
        if self.is_ideal:
            return self.ideal.circularity
        padded: np.ndarray = np.zeros(self.moments.mean.shape)
        for row, frame in zip(padded, self.search_together(range(len(self))), strict=True):
            strongest = frame.search.circularity[: len(row)]
            row[: len(strongest)] = strongest
        return padded

    @cached_property
    def symptoms(self) -> list[tuple[int, int]]:
        """For each frame, something cheap that changes when a channel dies or is duplicated."""
        dead = self.moments.dead
        return list(zip(self.moments.rank.tolist(), (dead @ np.arange(1, dead.shape[1] + 1)).tolist(), strict=True))


class FrameAnalysis:
    """What the detector knows of one frame. It is a view of its batch, which keeps the costly parts."""

    def __init__(self, batch: BatchAnalysis, index: int) -> None:
        self._batch, self._index, self.num_samples = batch, index, batch.num_samples

    @property
    def usable(self) -> bool:
        """False if the frame is constant or not finite."""
        return self._batch.usable.item(self._index)

    @property
    def samples(self) -> np.ndarray:
        """As delivered, (channels, samples)."""
        return self._batch.moments.frames[self._index]

    @property
    def mean(self) -> np.ndarray:
        """(channels,)."""
        return self._batch.moments.mean[self._index]

    @property
    def covariance(self) -> np.ndarray:
        """As delivered but for the mean: (channels, channels). It costs nothing more."""
        return self._batch.moments.covariance[self._index]

    @property
    def rank(self) -> int:
        """The number of independent, working channels."""
        return self._batch.moments.rank.item(self._index)

    @property
    def whitener(self) -> np.ndarray:
        """Of `covariance`: (rank, channels)."""
        moments = self._batch.moments[self._index : self._index + 1]
        return np.ascontiguousarray(whitening(moments.values, moments.vectors, moments.rank)[0, : self.rank])

    @property
    def symptoms(self) -> tuple[int, int]:
        """Something cheap that changes when a channel dies or is duplicated."""
        return self._batch.symptoms[self._index]

    @cached_property
    def health(self) -> ChannelHealth:
        if self._batch.is_ideal:
            return frame_health(self.samples)
        return channel_health(self._batch.moments[self._index : self._index + 1])

    @property
    def eigenvalues(self) -> np.ndarray:
        """Of the covariance without DC and IQ image, falling: (channels,)."""
        return self._refined.values[0]

    @property
    def eigenvectors(self) -> np.ndarray:
        """(channels, components)."""
        return self._refined.vectors[0]

    @property
    def image(self) -> np.ndarray:
        """Each channel's IQ image e, where the channel delivers `s + e conj(s)`."""
        return self._refined.image[0]

    def filtered(self, filters: np.ndarray) -> np.ndarray:
        """`filters` (rows, channels) applied to the frame without its DC and IQ image: (rows, samples)."""
        return self._refined.filtered(slice(None), filters[None])[0]

    @property
    def search(self) -> Search:
        """The improper sources."""
        batch, index = self._batch, self._index
        if index not in batch._searches:
            (search,) = search_frames(self._balanced, batch.max_rank[index : index + 1], batch.settings)
            batch._searches[index] = _with_channels_in_step(search, self.samples, batch.settings)
        return batch._searches[index]

    @property
    def num_improper(self) -> int:
        """-1 if the frame is unusable."""
        if self._batch.is_ideal:
            return self._batch.ideal.counts.item(self._index)
        return len(self.search.transmitters) if self.usable else -1

    @property
    def improper_columns(self) -> np.ndarray:
        """(channels, improper sources)."""
        return self.search.mixing

    @cached_property
    def carrier_offsets(self) -> np.ndarray:
        """Of the improper sources, in cycles a sample."""
        search = self.search
        if search.delays is None:
            return search.carriers(self._balanced.filtered(slice(None), search.beamformers[None])[0])
        return search.carriers(search.beamformers @ aligned(self.filtered(np.eye(len(self.samples))), search.delays))

    def result(self, sample_rate: float | None = None, *, health: ChannelHealth | None = None) -> ImproperCount:
        """What `count_improper` gives. A recent frame's `health` spares the look at this one's."""
        count, health = self.num_improper, health or self.health
        if count < 0:
            return ImproperCount(count, health=health)
        if self._batch.is_ideal:
            rank = self._batch.ideal.ranks.item(self._index)
            saturated = count == self._batch.max_rank.item(self._index) - 1
            circularity = self._batch.ideal.circularity[self._index, :rank]
            return ImproperCount(count, circularity, rank, np.zeros(count), saturated, health)
        search, carriers = self.search, self.carrier_offsets * (sample_rate or 1)
        # Whitened columns crowd together past 2 * rank - 1 sources, and one component tells none apart.
        saturated = count >= min(2 * search.rank - 1, MAX_SEARCH_RANK)
        return ImproperCount(count, search.circularity, search.rank, carriers, saturated, health)

    @cached_property
    def _refined(self) -> Balanced:
        return refined(self._balanced)

    @property
    def _balanced(self) -> Balanced:
        """The quicker correction, which is enough for the search."""
        if self._index not in self._batch._corrected:
            self._batch._corrected[self._index] = balance(self._batch.moments[self._index : self._index + 1])
        return self._batch._corrected[self._index]


def _with_channels_in_step(search: Search, samples: np.ndarray, settings: DetectorSettings) -> Search:
    """A channel later than any echo makes a source look like two on one carrier: align and search again."""
    if all(transmitter.shared_line is None for transmitter in search.transmitters):
        return search
    delays = channel_delays(samples)
    if np.ptp(delays) < MAX_SKEW / 2:
        return search
    in_step = BatchAnalysis(aligned(samples, delays)[None], settings)
    (found,) = search_frames(balance(in_step.moments), in_step.max_rank, settings)
    return replace(found, delays=delays) if 0 < len(found.transmitters) < len(search.transmitters) else search


def analyse_frame(frame: np.ndarray) -> FrameAnalysis:
    """The analysis of one complex64 `frame`, (channels, samples), with the default settings."""
    return BatchAnalysis(frame[None], DetectorSettings())[0]
