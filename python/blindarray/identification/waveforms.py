"""Parts of a spectrum as waveforms, and whether those are Gaussian."""

import numpy as np

from ..dsp.compiled import kernel
from ..dsp.energy import energies
from ..dsp.fft import aligned, transform_into
from ..dsp.moments import power

_MOST_SAMPLES = 2**14
_DEVIATIONS = 4
_BURSTY = 0.3  # κ² over its variance; noise times a signal has less


def in_time(outputs: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """`outputs` (rows, bins) at those `bins` as waveforms of unit energy, less the tapered ends."""
    length = power_of_two(int(bins[-1] - bins[0]) + 1)
    spectra = laid_out(outputs, bins - bins[0], length, 1 / np.sqrt(length * (energies(outputs) + 1e-30)))
    waveforms, ends = aligned(spectra.shape), length // 10
    transform_into(spectra, waveforms, "FFTW_BACKWARD")
    return waveforms[:, ends : min(length - ends, ends + _MOST_SAMPLES)].copy()


def laid_out(rows: np.ndarray, places: np.ndarray, length: int, gains: np.ndarray) -> np.ndarray:
    """`rows` times their `gains`, at `places` among zeros and ready for a transform: (rows, length)."""
    out = aligned((len(rows), length))
    out.view(np.float32).fill(0)
    _place(np.ascontiguousarray(rows, np.complex64), places, gains.astype(np.float32), out)
    return out


@kernel("void(c8[:, ::1], i8[::1], f4[::1], c8[:, ::1])")
def _place(rows: np.ndarray, places: np.ndarray, gains: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        values, target, gain = rows[row], out[row], gains[row]
        for n in range(len(places)):
            target[np.uint64(places[n])] = complex(gain * values[n].real, gain * values[n].imag)


def power_of_two(least: int) -> int:
    """Few lengths mean few FFT plans."""
    return 1 << (least - 1).bit_length()


def is_sub_gaussian(waveforms: np.ndarray, num_bins: float) -> bool:
    """Whether uncorrelated `waveforms` (rows, samples) together have a kurtosis surely under that of noise.

    For Q rows of noise, E‖y‖⁴ is Q(Q + 1), with a variance of twice that over N (Mardia 1970, "Measures of multivariate
    skewness and kurtosis with applications").
    """
    sizes, expected = _unit_powers(waveforms).sum(axis=0), len(waveforms) * (len(waveforms) + 1)
    deviation = np.sqrt(2 * expected / min(0.8 * num_bins, len(sizes)))
    return bool(np.mean(sizes**2) < expected - _DEVIATIONS * deviation)


def is_bursty(waveform: np.ndarray) -> bool:
    """Whether `waveform`, (1, samples), switches on and off."""
    sizes = _unit_powers(waveform)
    fourth, sixth = np.mean(sizes**2), np.mean(sizes**3)
    return bool(fourth > 3 and (fourth - 2) ** 2 > _BURSTY * (sixth - fourth**2))


def _unit_powers(waveforms: np.ndarray) -> np.ndarray:
    sizes = power(waveforms).astype(float)
    return sizes / (sizes.mean(axis=1, keepdims=True) + 1e-300)
