"""The `improper_detector` block."""

from dataclasses import replace
from typing import Any

import numpy as np
from gnuradio import gr

from ..detection.analysis import BatchAnalysis
from ..detection.following import Follower
from ..detection.result import DetectorSettings, ImproperCount
from ..dsp import checks
from ..stream.announcer import DEFAULT_HOLD, Announcer
from ..stream.timeline import Stamp
from . import buffers
from .base import Guarded, guarded
from .messages import detection_message
from .tags import FrameClock, Place
from .worker import LiveWorker

_CACHED_BYTES = 2**22

Outcome = tuple[np.ndarray, np.ndarray, list[tuple[ImproperCount, Stamp]]]  # counts, circularity, news


class improper_detector(Guarded, gr.sync_block):
    """Counts the improper sources (BPSK, ASK, AM, MSK, OQPSK, tones) in each frame.

    With `live`, the outputs repeat the newest result, and `num_skipped` counts the frames not looked at.
    """

    def __init__(
        self,
        num_channels: int,
        frame_len: int = checks.DEFAULT_FRAME_LEN,
        method: str = "mdl",
        pfa: float = 1e-3,
        model: str = "receiver",
        max_rank: int | None = None,
        hold: int = DEFAULT_HOLD,
        live: bool = False,
    ) -> None:
        item = buffers.frame_type(num_channels, frame_len)
        channels, self._frame_len = item.shape
        self._settings = DetectorSettings(method, pfa, max_rank, model)
        self._announcer = Announcer(hold)
        self._worker = LiveWorker(self._count, buffers.frames_per_live_job(item)) if checks.flag("live", live) else None
        outputs = gr.py_io_signature(0, 2, [np.int32, (np.float32, (channels,))])
        gr.sync_block.__init__(self, "improper_detector", [item], outputs)
        self.set_max_noutput_items(buffers.frames_per_batch(item))
        self._outlet, self._clock = self.add_outlet("detection"), FrameClock(self._frame_len)
        self._newest: tuple[Any, Any] = (-1, 0)
        self._follower, self._followed_settings = Follower(), self._settings

    @property
    def num_skipped(self) -> int:
        return self._worker.num_skipped if self._worker else 0

    def set_method(self, method: str) -> None:
        self._settings = replace(self._settings, method=method)

    def set_pfa(self, pfa: float) -> None:
        self._settings = replace(self._settings, pfa=pfa)

    def set_model(self, model: str) -> None:
        self._settings = replace(self._settings, model=model)

    def set_max_rank(self, max_rank: int | None) -> None:
        self._settings = replace(self._settings, max_rank=max_rank)

    def set_hold(self, hold: int) -> None:
        self._announcer.set_hold(hold)

    @guarded
    def work(self, input_items: list[np.ndarray], output_items: list[np.ndarray]) -> int:
        frames = input_items[0]
        count = len(frames)
        places = self._clock.places(self.get_tags_in_window(0, 0, count), self.nitems_read(0), count)
        outcomes = self._worker.offer(frames, places) if self._worker else self._count(frames, places)
        self._publish(outcomes)
        if self._worker and outcomes:
            self._newest = outcomes[-1][0][-1], outcomes[-1][1][-1]
        for port, output in enumerate(output_items):
            output[:count] = self._newest[port] if self._worker else np.concatenate([part[port] for part in outcomes])
        return count

    def finish(self) -> None:
        if self._worker:
            self._publish(self._worker.drain())

    def _count(self, frames: np.ndarray, places: list[Place]) -> list[Outcome]:
        """The receiver model reads a frame twice, so it takes only as many at once as stay in the cache."""
        step = len(frames) if self._settings.model == "ideal" else max(_CACHED_BYTES // frames[0].nbytes, 1)
        return [self._count_batch(frames[i : i + step], places[i : i + step]) for i in range(0, len(frames), step)]

    def _count_batch(self, frames: np.ndarray, places: list[Place]) -> Outcome:
        batch, announced = BatchAnalysis(frames, self._settings), []
        if batch.settings != self._followed_settings:
            self._follower, self._followed_settings = Follower(), batch.settings
        counts, circularity = (batch.counts, batch.circularity()) if batch.is_ideal else self._follower.follow(batch)
        if self._outlet.is_connected:
            news = self._announcer.news_in(batch, [place.num_retunes for place in places], counts.tolist())
            announced = [(result, places[index].stamp) for index, result in news]
        return counts, circularity, announced

    def _publish(self, outcomes: list[Outcome]) -> None:
        for _, _, announced in outcomes:
            for result, stamp in announced:
                self._outlet.publish(detection_message(result, stamp, self._frame_len, self.num_skipped))
