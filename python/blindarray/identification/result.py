"""What an identification gives."""

from dataclasses import dataclass

import numpy as np

from .slices import unit_columns


@dataclass(frozen=True)
class Identification:
    """An estimate of the mixing matrix. Arrays other than `mixing` have one entry for each source.

    Attributes
    ----------
    mixing
        (channels, sources). Columns have unit norm, and in each the first entry that is at least half as
        large as the largest is real and positive.
    residual
        The share of the evidence's norm that the columns leave unexplained, from 0 to 1.
    reliable
        False if the data does not support the estimate; `reason` then says why.
    uncertainty
        The expected error of each column, relative to its norm; 1 where nothing is known.
    powers
        Mean power at an antenna, in the input's units squared.
    carrier_offsets
        In cycles a sample; NaN for a source that is not improper.
    source_ids
        Numbers that stay with the sources while they are tracked.
    """

    mixing: np.ndarray
    residual: float
    reliable: bool
    reason: str
    uncertainty: np.ndarray
    powers: np.ndarray
    carrier_offsets: np.ndarray
    source_ids: np.ndarray
    method: str

    @property
    def num_sources(self) -> int:
        return self.mixing.shape[1]

    @property
    def improper(self) -> np.ndarray:
        """Which sources are improper at their own carrier."""
        return np.isfinite(self.carrier_offsets)


def no_sources(num_channels: int, method: str, reason: str = "") -> Identification:
    """An estimate without columns; it is unreliable if there is a `reason`."""
    empty = np.zeros(0)
    mixing = np.zeros((num_channels, 0), complex)
    return Identification(mixing, 1.0, not reason, reason, empty, empty, empty, np.zeros(0, int), method)


def standard_columns(columns: np.ndarray) -> np.ndarray:
    """`columns` with the norm and phase that `Identification.mixing` promises."""
    size = np.abs(columns)
    reference = columns[(size >= size.max(axis=0) / 2).argmax(axis=0), np.arange(columns.shape[1])]
    return unit_columns(columns * np.exp(-1j * np.angle(reference)))
