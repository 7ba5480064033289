"""The `band_survey` block."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pmt
from gnuradio import gr

from ..dsp import checks
from ..stream.emitter_report import packet_fields, update_fields
from ..stream.reports import place_fields
from ..survey.emitter import Emitter
from ..survey.result import Update
from ..survey.roster import MAX_EMITTERS
from ..survey.surveyor import Surveyor
from . import buffers
from .base import Guarded, RareLog, guarded
from .emitter_messages import EMITTERS, emitters_message
from .messages import to_pmt
from .tags import FrameClock, Place
from .worker import LiveWorker


class _Due(NamedTuple):
    """An update, and the index in its batch of the frame that completed it."""

    frame: int
    update: Update


class band_survey(Guarded, gr.sync_block):
    """Finds every emitter in the band, follows each under one id, and cuts out its bursts.

    `emitters` holds the latest list. With `live`, `num_skipped` counts the frames that were not looked at.
    """

    def __init__(
        self,
        num_channels: int,
        frame_len: int = checks.DEFAULT_FRAME_LEN,
        live: bool = False,
        sample_rate: float | None = None,
        frequency: float = 0,
    ) -> None:
        item = buffers.frame_type(num_channels, frame_len)
        self._channels, self._frame_len = item.shape
        self._surveyor = Surveyor(self._channels, sample_rate=sample_rate, frequency=frequency, bounded=True)
        self._worker = (
            LiveWorker(self._survey, buffers.frames_per_live_job(item)) if checks.flag("live", live) else None
        )
        gr.sync_block.__init__(self, "band_survey", [item], gr.py_io_signature(0, 1, [item]))
        self.set_tag_propagation_policy(gr.TPP_DONT)
        self.set_max_noutput_items(buffers.frames_per_batch(item))
        buffers.enlarge_outputs(self, 1, buffers.frames_per_buffer(item))
        self._lists, self._bursts, self._waterfall = map(self.add_outlet, ("emitters", "bursts", "waterfall"))
        self._clock, self._num_breaks = FrameClock(self._frame_len), 0
        self._log, self._num_saturated = RareLog(self.logger), 0
        self.emitters: tuple[Emitter, ...] = ()

    @property
    def num_skipped(self) -> int:
        return self._worker.num_skipped if self._worker else 0

    def set_sample_rate(self, sample_rate: float | None) -> None:
        """For a stream without `rx_rate` tags. A change counts as a retune."""
        self._surveyor.sample_rate = checks.optional_positive("sample_rate", sample_rate)

    def set_frequency(self, frequency: float) -> None:
        """For a stream without `rx_freq` tags. A change counts as a retune."""
        self._surveyor.frequency = checks.number("frequency", frequency)

    def begin(self) -> None:
        self._surveyor.wants_packets = self._bursts.is_connected

    @guarded
    def work(self, input_items: list[np.ndarray], output_items: list[np.ndarray]) -> int:
        frames, count = input_items[0], len(input_items[0])
        tags = self.get_tags_in_window(0, 0, count)
        places = self._clock.places(tags, self.nitems_read(0), count)
        # A large batch shows that frames come faster than they are taken. But a tag cannot wait for them.
        more_follows = 2 * count > self.max_noutput_items() and not output_items
        due = self._worker.offer(frames, places) if self._worker else self._survey(frames, places, more_follows)
        for frame, update in due:
            message = self._publish(update, bool(output_items))
            if output_items:  # A live update is of frames that have gone by, and serves from here on.
                self.add_item_tag(0, self.nitems_written(0) + (0 if self._worker else frame), EMITTERS, message)
        if output_items:
            output_items[0][:count] = frames
            shift = self.nitems_written(0) - self.nitems_read(0)
            for tag in tags:
                self.add_item_tag(0, tag.offset + shift, tag.key, tag.value, tag.srcid)
        return count

    def finish(self) -> None:
        for _, update in [*(self._worker.drain() if self._worker else ()), *self._due(self._surveyor.finish(), 0)]:
            self._publish(update)

    def _survey(self, frames: np.ndarray, places: list[Place], more_follows: bool = False) -> list[_Due]:
        due = []
        edges = [
            index
            for index, (before, place) in enumerate(pairwise(places), 1)
            if place.anchor is not before.anchor or place.samples_later != before.samples_later + self._frame_len
        ]
        for first, last in pairwise([0, *edges, len(frames)]):
            stamp = places[first].stamp
            if places[first].num_breaks != self._num_breaks:
                self._num_breaks = places[first].num_breaks
                due += self._due(self._surveyor.finish(), first)
            for update in self._surveyor.feed(frames[first:last], stamp, more_follows=more_follows):
                later = self._surveyor.completed_at - 1 - stamp.sample_offset
                due.append(_Due(first + int(np.clip(later // self._frame_len, 0, last - first - 1)), update))
        return due

    @staticmethod
    def _due(updates: Iterable[Update], frame: int) -> list[_Due]:
        return [_Due(frame, update) for update in updates]

    def _publish(self, update: Update, is_tagged: bool = False) -> Any:
        """Send what is listened to. Returns the `emitters` message, if that is or if it `is_tagged`."""
        self.emitters, rows, message = update.emitters, update.waterfall, None
        stamp = replace(update.stamp, rx_rate=update.sample_rate, rx_freq=update.tuning)
        here = stamp.at(update.start)
        self._num_saturated += update.saturated
        self._log.warn(self._num_saturated, f"too much on the air at once: emitters past {MAX_EMITTERS} are left out")
        if self._waterfall.is_connected:
            shape = dict(zip(("num_rows", "num_bins"), rows.levels_db.shape, strict=True))
            levels = pmt.init_f32vector(rows.levels_db.size, rows.levels_db.ravel().tolist())
            self._waterfall.publish(pmt.cons(to_pmt(shape | place_fields(here, update.stop - update.start)), levels))
        if is_tagged or self._lists.is_connected:
            fields = {"num_channels": self._channels, **update_fields(update, here), "num_skipped": self.num_skipped}
            self._lists.publish(message := emitters_message(fields, update.emitters))
        for packet in update.packets:
            self._bursts.publish(
                pmt.cons(to_pmt(packet_fields(packet, stamp.at(packet.start))), to_pmt(packet.samples))
            )
        return message
