"""Fixed beams in some of the bins: the power that each takes in, and the level that they leave over."""

# mypy: disable-error-code="no-untyped-def"

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..dsp.compiled import kernel
from ..dsp.moments import DYNAMIC_RANGE

ALLOWANCE = 4 * DYNAMIC_RANGE  # of a level, which goes with the beams since no column is exact


class Beams:
    """`weights`, (beams, channels, bins), for the bins from `low` on.

    The first `num_removed` are orthonormal over the noise, and noise takes their place in the levels.
    """

    def __init__(self, low: int, weights: np.ndarray, num_removed: int) -> None:
        self.layout = (low, weights.shape[2], len(weights), num_removed)
        self.planes = np.stack([weights.real, weights.imag], axis=2).astype(np.float32).ravel()

    def measure(self, values: np.ndarray, levels: np.ndarray) -> "Seen":
        """Of these spectra and their levels."""
        sweep = Sweep([self], len(values))
        sweep.take(values, levels, 0)
        return sweep.seen()[self]


class Seen(NamedTuple):
    """What one set of beams has measured."""

    left: np.ndarray  # (spectra, bins): the levels without the beams
    envelopes: np.ndarray  # (beams, spectra): each beam's mean power


class Sweep:
    """Measures all `sets` of beams in `num_spectra` spectra, which may come in any order and on any thread."""

    def __init__(self, sets: Sequence[Beams], num_spectra: int) -> None:
        self._sets, self._layouts = sets, np.array([beams.layout for beams in sets], np.int64).reshape(-1, 4)
        self._planes = np.concatenate([np.zeros(0, np.float32), *(beams.planes for beams in sets)])
        _, bins, beams, _ = self._layouts.sum(axis=0)
        self._left, self._envelopes = np.empty((num_spectra, bins), np.float32), np.empty((beams, num_spectra))

    def take(self, values: np.ndarray, levels: np.ndarray, first: int) -> None:
        """The spectra from number `first` on."""
        _sweep(values, levels, first, self._layouts, self._planes, ALLOWANCE, self._left, self._envelopes)

    def seen(self) -> dict[Beams, Seen]:
        """Once all spectra are taken."""
        found, at, row = {}, 0, 0
        for beams in self._sets:
            _, bins, count, _ = beams.layout
            found[beams] = Seen(self._left[:, at : at + bins], self._envelopes[row : row + count])
            at, row = at + bins, row + count
        return found


@kernel("void(c8[:, :, ::1], f4[:, ::1], i8, i8[:, ::1], f4[::1], f4, f4[:, ::1], f8[:, ::1])")
def _sweep(spectra, levels, first, layouts, planes, allowance, left, envelopes):
    channels = spectra.shape[1]
    real, imag = np.empty(spectra.shape[2], np.float32), np.empty(spectra.shape[2], np.float32)
    at = row = weight = 0
    for index in range(len(layouts)):
        low, bins, count = layouts[index, 0], layouts[index, 1], layouts[index, 2]
        for beam in range(count):
            share = np.float32((beam < layouts[index, 3]) / channels)
            kept = np.float32(1) - allowance * np.float32(beam == 0)
            for t in range(len(spectra)):
                for q in range(channels):
                    x, a = spectra[t, q, low:], planes[weight + 2 * q * bins :]
                    b = a[bins:]
                    for k in range(np.uint64(bins)):
                        real[k] = a[k] * x[k].real - b[k] * x[k].imag + (real[k] if q else np.float32(0))
                        imag[k] = a[k] * x[k].imag + b[k] * x[k].real + (imag[k] if q else np.float32(0))
                out, level, total = left[first + t, at:], levels[t, low:], np.float32(0)
                for k in range(np.uint64(bins)):
                    taken = real[k] * real[k] + imag[k] * imag[k]
                    total += taken
                    out[k] = max((out[k] if beam else level[k]) * kept - taken * share + share, np.float32(0))
                envelopes[row, first + t] = total / bins
            row, weight = row + 1, weight + 2 * channels * bins
        at += bins
