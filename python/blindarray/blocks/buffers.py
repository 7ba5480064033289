"""Buffer sizes. GNU Radio's default of 64 KiB would have Python called for every few frames."""

import math
from typing import Any

import numpy as np

from .. import checks

# In complex values, all channels together.
_FRAME_BUFFER_VALUES = 2**22
_SAMPLE_BUFFER_VALUES = 2**21
_PAGE_BYTES = 4096
_MAX_BUFFER_BYTES = 2**30


def frame_type(num_channels: Any, frame_len: Any) -> np.dtype:
    """The stream item that holds a frame, if GNU Radio can make a buffer of such items."""
    shape = checks.frame_shape(num_channels, frame_len)
    item = np.dtype((np.complex64, shape))
    # A buffer is a whole number of pages and of items, so an odd size multiplies it by up to 512.
    if math.lcm(item.itemsize, _PAGE_BYTES) > _MAX_BUFFER_BYTES:
        raise ValueError(f"frame_len {shape[1]} would need a buffer of over 1 GiB; use a multiple of 512")
    return item


def frames_per_buffer(item: np.dtype) -> int:
    """A multiple of what GNU Radio would round to, which spares the user its warning."""
    granule = _PAGE_BYTES // math.gcd(item.itemsize, _PAGE_BYTES)
    return granule * math.ceil(max(4, _FRAME_BUFFER_VALUES // math.prod(item.shape)) / granule)


def frames_per_batch(item: np.dtype) -> int:
    """How many frames to work on at once: half a buffer, while the block upstream fills the other half."""
    return max(1, _FRAME_BUFFER_VALUES // 2 // math.prod(item.shape))


def samples_per_buffer(num_channels: int) -> int:
    """For each of `num_channels` sample streams."""
    return 2 ** int(math.log2(_SAMPLE_BUFFER_VALUES / max(num_channels, 4)))


def enlarge_outputs(block: Any, num_ports: int, items: int) -> None:
    """The one-argument form of `set_min_output_buffer` does not reach every port."""
    for port in range(num_ports):
        block.set_min_output_buffer(port, items)
