"""From a block's samples to its spectra and levels, in the background while the block before it is surveyed."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..dsp import channeliser
from ..dsp.fft import aligned
from .covariances import measure_levels
from .fixed_beams import Sweep
from .sharing import SharedMap

BLOCK_HOPS = 256
ROW_SPECTRA = 16  # in a row of the waterfall; the last row takes the remainder too
OCCUPIED = 1.3  # the level from which a bin holds a signal


class Block(NamedTuple):
    """`length` samples from the stream's sample `start`, which lies at `lead` in `x`, (channels, samples).

    `x` also holds up to a hop on each side, and ends at `end`.
    """

    x: np.ndarray
    end: int
    lead: int
    start: int
    length: int


class Transform(NamedTuple):
    """A block, its channels' means, and the room for its `values` and `levels` as `Spectra` has them."""

    block: Block
    dc: np.ndarray
    values: np.ndarray
    levels: np.ndarray


class Transformer:
    """Has room for two blocks, so each stays valid until the next but one."""

    def __init__(self, num_channels: int, size: int) -> None:
        self._hop, spectra = size // 2, BLOCK_HOPS + 1
        self._rooms = [(aligned((spectra, num_channels, size)), aligned((spectra, size), np.float32)) for _ in range(2)]
        self._scratch = [aligned((2, 2 * ROW_SPECTRA, num_channels, size)) for _ in range(2)]  # one a thread
        self._helper = ThreadPoolExecutor(1, "blindarray")

    def room_for(self, block: Block, dc: np.ndarray) -> Transform:
        self._rooms.reverse()
        (values, levels), count = self._rooms[0], -(-block.length // self._hop) + 1
        return Transform(block, dc, values[:count], levels[:count])

    def fill(
        self, transform: Transform, weights: np.ndarray, image: np.ndarray | None, sweep: Sweep | None = None
    ) -> SharedMap:
        """Start on the levels, and first on the spectra if the IQ `image` is given. A `sweep` gets them too.

        The results are, for each row of the waterfall, the sum of its levels and how often each bin was occupied.
        """
        count = len(transform.values)
        edges = [*range(0, max(count - ROW_SPECTRA, 1), ROW_SPECTRA), count]
        rows = [slice(*edge) for edge in pairwise(edges)]
        return SharedMap(self._helper, partial(self._fill_row, transform, weights, image, sweep), rows)

    def _fill_row(
        self, transform: Transform, weights: np.ndarray, image: np.ndarray | None, sweep: Sweep | None, row: slice
    ) -> np.ndarray:
        block, values, levels = transform.block, transform.values[row], transform.levels[row]
        if image is not None:
            scratch, centre = self._scratch.pop(), block.lead + row.start * self._hop
            try:
                channeliser.transform(block.x, block.end, centre, transform.dc, image, scratch, values)
            finally:
                self._scratch.append(scratch)
        sums = np.zeros((2, levels.shape[1]), np.float32)
        measure_levels(values, weights, OCCUPIED, levels, *sums)
        if sweep:
            sweep.take(values, levels, row.start)
        return sums
