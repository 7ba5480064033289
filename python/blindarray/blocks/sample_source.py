"""What the simulator and the replay share: a source of tagged samples, a stream for each channel."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gnuradio import gr

from . import buffers
from .base import DONE, Guarded, guarded
from .tags import add_tags


class SampleSource(Guarded, gr.sync_block):
    """`read(start, count)` gives (channels, samples). It is always asked for the same pieces, so runs are identical."""

    def __init__(
        self,
        name: str,
        num_channels: int,
        num_samples: float,
        read: Callable[[int, int], np.ndarray],
        marks: Sequence[tuple[int, dict[str, Any]]],
        piece_len: int,
        repeat: bool = False,
    ) -> None:
        gr.sync_block.__init__(self, name, None, [np.complex64] * num_channels)
        buffers.enlarge_outputs(self, num_channels, buffers.samples_per_buffer(num_channels))
        self._num_samples, self._read, self._all_marks, self._piece_len, self._repeat = (
            num_samples,
            read,
            marks,
            piece_len,
            repeat,
        )
        self._position, self._marks = 0, deque(marks)
        self._piece: np.ndarray = np.zeros((num_channels, 0), np.complex64)

    @guarded
    def work(self, input_items: list[np.ndarray], output_items: list[np.ndarray]) -> int:
        if self._position == self._num_samples:
            if not self._repeat:
                return DONE
            self._position, self._marks = 0, deque([(0, {"gap": True}), *self._all_marks])
        if not self._piece.size:
            self._piece = self._read(self._position, int(min(self._piece_len, self._num_samples - self._position)))
        count = min(self._piece.shape[1], len(output_items[0]))
        for output, samples in zip(output_items, self._piece, strict=True):
            output[:count] = samples[:count]
        while self._marks and self._marks[0][0] < self._position + count:
            offset, values = self._marks.popleft()
            for port in range(len(output_items)):
                add_tags(self, port, self.nitems_written(port) + offset - self._position, values)
        self._position, self._piece = self._position + count, self._piece[:, count:]
        return count
