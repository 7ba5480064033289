"""Channels that share nothing with the rest: a bare antenna port, or a radio that runs on its own."""

import numpy as np
from scipy.special import chdtri

from ..dsp.compiled import kernel
from ..dsp.fft import fft
from ..dsp.moments import power
from .order_statistics import quantile
from .views import FALSE_ALARM, MISTAKEN_CAUSE, Views

_FLOOR_QUANTILE = 0.25
_QUIET, _LOUD = 2, 4  # a band's power over the channel's floor


def unrelated_channels(views: Views) -> tuple[np.ndarray, np.ndarray]:
    """The channels that give only noise, and those that have the others' signals but are not synchronised with them.

    The second kind is further out of step than can be measured, or off in both time and frequency.
    """
    bands, blocks = views.bands, views.frequency
    count, channels, length = bands.bins.shape
    coherence = coherences(bands.covariances)
    # Narrow signals pass this more often than noise does, which errs toward finding no fault.
    linked = coherence.sum(axis=0) > chdtri(2 * count, FALSE_ALARM) * blocks.redundancy / (2 * length)
    noise_only, adrift = np.zeros((2, channels), bool)
    if linked.all():
        return noise_only, adrift
    linked |= np.eye(channels, dtype=bool)
    for _ in range(channels.bit_length()):
        linked = linked @ linked
    floors = quantile(blocks.powers.T, _FLOOR_QUANTILE)
    loud = blocks.powers.max(axis=0) > _LOUD * floors
    main = linked[(linked.sum(axis=1) + loud / 2).argmax()]
    if main.all() or (main.sum() == 1 and not loud.any()):
        return noise_only, adrift

    # The signal over the noise in each band of the main group. Medians keep a spur from counting as a signal.
    contrast = quantile(blocks.powers.reshape(count, -1, channels).swapaxes(1, 2), 0.5) / floors
    strongest = (coherence - np.eye(channels))[:, main][:, :, main].max(axis=2)
    shared, visible = quantile(strongest / (1 - strongest), 0.5), quantile(contrast[:, main], 0.5)
    for channel in np.flatnonzero(~main):
        quiet = contrast[:, channel] < _QUIET
        snr = np.maximum(shared, (visible - 1) * (quiet & (visible > _LOUD)))
        own = np.maximum(coherence[:, channel, main].mean(axis=1), 1 / length)
        # A Gaussian column has an entry this weak with a chance of about channels * own / snr.
        if channels * (snr @ own) < MISTAKEN_CAUSE * (snr @ snr):
            (noise_only if quiet[snr.argmax()] and linked[channel].sum() == 1 else adrift)[channel] = True
    for group in np.unique(linked[loud & ~main & ~adrift & ~noise_only], axis=0):
        adrift[group] |= _hear_the_same(blocks.values[main], blocks.values[group], blocks.redundancy)
    return noise_only, adrift


@kernel("f8[:, :, ::1](c16[:, :, ::1])")
def coherences(covariances: np.ndarray) -> np.ndarray:
    """|r_ij|² / (r_ii r_jj) for each of the `covariances`; zero for a channel without power."""
    out = np.zeros(covariances.shape)
    for k in range(len(out)):
        for i in range(out.shape[1]):
            for j in range(out.shape[1]):
                value, scale = covariances[k, i, j], covariances[k, i, i].real * covariances[k, j, j].real
                if scale > 0:
                    out[k, i, j] = (value.real**2 + value.imag**2) / scale
    return out


def _hear_the_same(these: np.ndarray, those: np.ndarray, redundancy: float) -> bool:
    """Whether two groups' spectra (channels, bins) have one fine structure, which a delay keeps and an offset moves."""
    spectra = np.array([power(these).sum(axis=0), power(those).sum(axis=0)]) + np.finfo(np.float32).tiny
    later = np.roll(spectra, 2, axis=1)  # under the taper, nearer bins are not independent
    first, second = fft((spectra - later) / (spectra + later))
    correlation = fft(first * second.conj()).real
    return bool(correlation.max() ** 2 > chdtri(1, FALSE_ALARM / len(correlation)) * redundancy * correlation.var())
