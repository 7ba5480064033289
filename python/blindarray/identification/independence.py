"""Whether the sources found are independent, as transmitters are.

A late echo, an array that moves, or a source that no column stands for all leave the spectral covariance plausible.
They show in the sources' estimates, as a correlation at some lag or frequency shift, or between the envelopes.
"""

from dataclasses import dataclass

import numpy as np

from ..dsp.compiled import kernel
from ..dsp.energy import energies, summed_power
from ..dsp.fft import aligned, fft, ifft
from ..dsp.moments import power
from .levels import FALSE_ALARMS, chi_square_limit
from .outputs import band_outputs, wiener_filters
from .spectra import bins_of
from .spectral_frame import SpectralFrame
from .waveforms import in_time, laid_out, power_of_two
from .whittle import Model

_TONAL_BINS = 32  # the strongest are left out, since any two tones are correlated
_HARMFUL = 0.1  # a squared correlation
_SHARED = 0.006  # the same, of two envelopes: each estimate then holds a few percent of one signal
_PIECE, _FEWEST_PIECES, _LAGS = 16, 32, 3  # samples of the decimated waveforms
_ROUND_BANDS = 16  # their number is rounded up to a multiple of this, since few shapes mean few FFT plans
_COPY = 0.25  # the same, for one source to be an image of another


@dataclass(frozen=True)
class Dependence:
    """What links the sources."""

    copies: frozenset[int] = frozenset()  # those that repeat a stronger source
    shared: bool = False  # two estimates hold the same signal, which neither stands for


def dependence(spectral: SpectralFrame, model: Model, *, only_copies: bool = False) -> Dependence:
    """Test each two sources whose bands overlap. They must come strongest first."""
    sources = model.sources
    if not (model.on_counts > 1).any():
        return Dependence()
    bins, band = bins_of(spectral.bands)
    places, widths = bins - spectral.bands[band, 0], spectral.bands[:, 1] - spectral.bands[:, 0]
    filters = wiener_filters(model)
    outputs = band_outputs(spectral, filters)
    expected = filters @ np.stack([source.columns * source.powers[:, None] for source in sources], axis=2)
    levels, on = np.einsum("kpp->pk", expected).real, np.array([source.on for source in sources])
    copies, shared = set[int](), False
    for first in range(len(sources) - 1):
        others = first + 1 + np.flatnonzero((on[first + 1 :] & on[first]).any(axis=1))
        if not len(others):
            continue
        # The model itself makes the estimates correlated, where sources are weak, alike or too many. Take that out.
        leaks = expected[:, others, first].T / (levels[first] + 1e-30)
        is_clean = power(leaks) @ levels[first] < _HARMFUL / 4 * levels[others].sum(axis=1)
        estimates = outputs[[first, *others]]
        estimates[1:] -= leaks.astype(np.complex64).repeat(widths, axis=1) * outputs[first]
        _remove_tones(estimates, energies(estimates))
        left = energies(estimates)
        is_modulated = np.minimum(left[0], left[1:]) > _HARMFUL / 4  # what is left of a tone is leakage
        shares = _share_at_a_lag(estimates, places, band, _COPY if only_copies else _HARMFUL) * is_modulated
        is_copy, shared = shares > _COPY, shared or bool(shares.any())
        is_clean &= is_modulated
        if is_clean.any():
            signals = in_time(estimates if is_clean.all() else estimates[[True, *is_clean]], bins)
            is_copy[is_clean] |= _is_shifted_copy(signals)
            shared = shared or (not only_copies and _share_an_envelope(signals, chi_square_limit(1)))
        copies.update(others[is_copy].tolist())
    return Dependence(frozenset(copies), shared)


def _share_at_a_lag(spectra: np.ndarray, places: np.ndarray, band: np.ndarray, least: float) -> np.ndarray:
    """The most of each later row of `spectra` that the first surely explains at one lag; 0 unless over `least`.

    Each bin has its place in its `band`. The bands add in power, since the phase of a response is free in each.
    """
    bands, width = -(-int(band[-1] + 1) // _ROUND_BANDS) * _ROUND_BANDS, power_of_two(int(places.max()) + 1)
    cells = laid_out(spectra, band * width + places, bands * width, np.ones(len(spectra))).reshape(-1, bands, width)
    cells[0] *= (1 / np.sqrt(energies(cells[0]) + 1e-20)).astype(np.float32)[:, None]
    observed = _cross_power(cells, width)
    if observed.max() <= least:
        return np.zeros(len(observed))
    # By chance, the signals correlate as far as their envelopes overlap at that lag.
    envelopes = fft(power(ifft(cells)))
    chance = fft(envelopes[0].conj() * envelopes[1:]).real.clip(0) * width
    chance = np.maximum(chance, np.roll(chance[..., ::-1], 1, axis=-1))
    excess = observed - chance.sum(axis=1)
    # A weighted sum of exponential variables has this bound on its tail (Laurent and Massart 2000).
    level = np.log(width / FALSE_ALARMS)
    limit = np.sqrt(2 * level * (chance**2).sum(axis=1)) + level * chance.max(axis=1)
    return (excess * (excess > np.maximum(limit, least))).max(axis=1)


def _is_shifted_copy(signals: np.ndarray) -> np.ndarray:
    """Whether each later row of `signals` is surely, and for a large part, the first at some frequency shift."""
    length = power_of_two(signals.shape[1])
    products, sizes = _cross_power(signals[:, None], length), energies(signals)
    peaks = products.max(axis=1)
    is_sure = peaks > 2 * np.log(length / FALSE_ALARMS) * np.einsum("pn->p", products) / length
    return is_sure & (peaks > _COPY * sizes[0] * sizes[1:])


def _cross_power(rows: np.ndarray, length: int) -> np.ndarray:
    """|FFT(u* v)|² for the first u of `rows` (rows, parts, values) and each later v, summed over the parts."""
    count, parts, size = rows.shape
    products = aligned((count - 1, parts, length))
    np.multiply(rows[0].conj(), rows[1:], out=products[..., :size])
    products[..., size:] = 0
    return summed_power(fft(products))


@kernel("void(c8[:, ::1], f8[::1])")
def _remove_tones(spectra: np.ndarray, totals: np.ndarray) -> None:
    """Scale `spectra` (rows, bins), whose energies are `totals`, to unit energy, and clear their strongest bins."""
    sizes, strongest = np.empty(spectra.shape[1], np.float32), np.empty(_TONAL_BINS, np.float32)  # those rise
    for row in range(len(spectra)):
        values, gain = spectra[row], np.float32(1 / np.sqrt(totals[row] + 1e-30))
        for n in range(len(values)):
            sizes[n] = values[n].real * values[n].real + values[n].imag * values[n].imag
        strongest.fill(0)
        for size in sizes:
            if size > strongest[0]:
                at = 1
                while at < _TONAL_BINS and strongest[at] < size:
                    strongest[at - 1] = strongest[at]
                    at += 1
                strongest[at - 1] = size
        limit = strongest[0]
        for n in range(len(values)):
            kept = gain if sizes[n] < limit else np.float32(0)
            values[n] = complex(kept * values[n].real, kept * values[n].imag)


@kernel("b1(c8[:, ::1], f8)")
def _share_an_envelope(signals: np.ndarray, limit: float) -> bool:
    """Whether the quick changes in the power of the first of `signals` are correlated with those of a later one.

    The sum is judged against the scatter of its own pieces, by the χ² `limit`, since bursts make the samples unequal.
    """
    pieces = signals.shape[1] // _PIECE - 1
    if pieces < _FEWEST_PIECES:
        return False
    changes = np.empty((2, _PIECE, pieces + 1), np.float32)  # of the first and of another; pieces lie side by side
    means, sums, first_energy = np.empty(pieces + 1, np.float32), np.empty(pieces, np.float32), 0.0
    for row in range(len(signals)):
        own, values, energy = changes[min(row, 1)], signals[row], 0.0
        means.fill(0)
        for n in range(_PIECE):
            for k in range(np.uint64(pieces + 1)):
                value = values[k * np.uint64(_PIECE) + np.uint64(n)]
                own[n, k] = size = value.real * value.real + value.imag * value.imag
                means[k] += size * np.float32(1 / _PIECE)
        for n in range(_PIECE):
            for k in range(np.uint64(pieces + 1)):
                own[n, k] = change = own[n, k] - means[k]
                energy += change * change
        if row == 0:
            first_energy = energy
            continue
        for lag in range(2 * _LAGS + 1):
            sums.fill(0)
            for n in range(_PIECE):
                first = changes[0, (_LAGS + n) % _PIECE, (_LAGS + n) // _PIECE :]
                second = own[(lag + n) % _PIECE, (lag + n) // _PIECE :]
                for k in range(len(sums)):
                    sums[k] += first[k] * second[k]
            total = scatter = 0.0
            for k in range(len(sums)):
                total, scatter = total + sums[k], scatter + np.float64(sums[k]) ** 2
            if total**2 > max(limit * scatter, _SHARED * first_energy * energy):
                return True
    return False
